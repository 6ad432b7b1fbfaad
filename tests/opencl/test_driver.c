/* test_driver.c: what the OpenCL device asks of its driver, and what it makes of the answers.
 *
 * The library's calls of dlsym come here, so that the tests can watch the driver and change it. */
#include "device/opencl/vendor.h"
#include "support/child.h"
#include "support/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration */
#define DECLARE_REAL(result, name, parameters) result(*name) parameters;
static struct {
    OPENCL_FUNCTIONS(DECLARE_REAL)
} real;

static struct {
    const char *hidden_function;
    int made_up_platforms; /* -1 for none at all */
    bool poses_as_card, lacks_float64, breaks_builds, breaks_launches;
    uint64_t largest_buffer;
    size_t uploaded, downloaded;
} driver;

/* Two to a platform. Being too old, they give their names in an error. */
static const struct made_up_device {
    const char *name;
    uint64_t type;
    uint32_t is_integrated;
} made_up[] = {{"processor", OPENCL_DEVICE_TYPE_CPU, 1},
               {"integrated", OPENCL_DEVICE_TYPE_GPU, 1},
               {"accelerator", 8, 0},
               {"card", OPENCL_DEVICE_TYPE_GPU, 0}};

static int spy_clGetPlatformIDs(uint32_t room, opencl_handle *platforms, uint32_t *count)
{
    if (driver.made_up_platforms == 0)
        return real.clGetPlatformIDs(room, platforms, count);
    for (*count = 0; (int)*count < driver.made_up_platforms; ++*count)
        platforms[*count] = (void *)&made_up[(size_t)2 * *count];
    return 0;
}

static int spy_clGetDeviceIDs(opencl_handle platform, uint64_t types, uint32_t room,
                              opencl_handle *devices, uint32_t *count)
{
    if (driver.made_up_platforms == 0)
        return real.clGetDeviceIDs(platform, types, room, devices, count);
    devices[0] = platform;
    devices[1] = (struct made_up_device *)platform + 1;
    *count = 2;
    return 0;
}

static int describe_made_up(const struct made_up_device *device, uint32_t what, size_t room,
                            void *value)
{
    if (what == OPENCL_DEVICE_TYPE)
        memcpy(value, &device->type, sizeof device->type);
    if (what == OPENCL_DEVICE_HOST_UNIFIED_MEMORY)
        memcpy(value, &device->is_integrated, sizeof device->is_integrated);
    if (what == OPENCL_DEVICE_NAME || what == OPENCL_DEVICE_VERSION)
        snprintf(value, room, "%s", what == OPENCL_DEVICE_NAME ? device->name : "OpenCL 1.1 old");
    return 0;
}

/* The limits of the card that the estimates are fitted to. */
static void pose_as_card(uint32_t what, void *value)
{
    if (what == OPENCL_DEVICE_TYPE)
        *(uint64_t *)value = OPENCL_DEVICE_TYPE_GPU;
    if (what == OPENCL_DEVICE_VENDOR_ID)
        *(uint32_t *)value = 0x10de;
    if (what == OPENCL_DEVICE_MAX_COMPUTE_UNITS)
        *(uint32_t *)value = 132;
    if (what == OPENCL_DEVICE_LOCAL_MEM_SIZE)
        *(uint64_t *)value = 48 << 10;
}

static int spy_clGetDeviceInfo(opencl_handle device, OPENCL_INFO)
{
    if (driver.made_up_platforms != 0)
        return describe_made_up(device, what, room, value);
    int result = real.clGetDeviceInfo(device, what, room, value, bytes);
    if (driver.poses_as_card)
        pose_as_card(what, value);
    if (what == OPENCL_DEVICE_DOUBLE_FP_CONFIG && driver.lacks_float64)
        memset(value, 0, sizeof(uint64_t));
    if (what == OPENCL_DEVICE_MAX_MEM_ALLOC_SIZE && driver.largest_buffer)
        memcpy(value, &driver.largest_buffer, sizeof(uint64_t));
    return result;
}

static int spy_clGetPlatformInfo(opencl_handle platform, OPENCL_INFO)
{
    return driver.made_up_platforms ? 0
                                    : real.clGetPlatformInfo(platform, what, room, value, bytes);
}

static opencl_handle spy_clCreateContext(const intptr_t *properties, uint32_t count,
                                         const opencl_handle *devices, opencl_notice *notice,
                                         void *context, int *result)
{
    return driver.made_up_platforms
               ? devices[0]
               : real.clCreateContext(properties, count, devices, notice, context, result);
}

static int spy_clBuildProgram(opencl_handle program, uint32_t count, const opencl_handle *devices,
                              const char *options, opencl_built *built, void *context)
{
    char changed[400]; /* the guard of a file that all kernels need */
    snprintf(changed, sizeof changed, "%s -DAR_GPU_ARGUMENTS_H", options);
    return real.clBuildProgram(program, count, devices, driver.breaks_builds ? changed : options,
                               built, context);
}

static int spy_clEnqueueNDRangeKernel(opencl_handle queue, opencl_handle kernel, uint32_t axes,
                                      const size_t *offsets, const size_t *threads,
                                      const size_t *block_threads, OPENCL_EVENTS)
{
    return real.clEnqueueNDRangeKernel(queue, kernel, driver.breaks_launches ? 0 : axes, offsets,
                                       threads, block_threads, awaited_count, awaited, event);
}

static int spy_clEnqueueWriteBuffer(opencl_handle queue, opencl_handle buffer, uint32_t waits,
                                    size_t offset, size_t bytes, const void *from, OPENCL_EVENTS)
{
    driver.uploaded += bytes;
    return real.clEnqueueWriteBuffer(queue, buffer, waits, offset, bytes, from, awaited_count,
                                     awaited, event);
}

static int spy_clEnqueueReadBuffer(opencl_handle queue, opencl_handle buffer, uint32_t waits,
                                   size_t offset, size_t bytes, void *to, OPENCL_EVENTS)
{
    driver.downloaded += bytes;
    return real.clEnqueueReadBuffer(queue, buffer, waits, offset, bytes, to, awaited_count, awaited,
                                    event);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
void *__real_dlsym(void *library, const char *name);
void *__wrap_dlsym(void *library, const char *name)
{
#define SPY(function)                                                                              \
    {                                                                                              \
#function, &real.function, (void *)spy_##function                                          \
    }
    const struct {
        const char *name;
        void *real, *spy;
    } spies[] = {SPY(clGetPlatformIDs),       SPY(clGetPlatformInfo),    SPY(clGetDeviceIDs),
                 SPY(clGetDeviceInfo),        SPY(clCreateContext),      SPY(clBuildProgram),
                 SPY(clEnqueueNDRangeKernel), SPY(clEnqueueWriteBuffer), SPY(clEnqueueReadBuffer)};
    void *found = __real_dlsym(library, name);
    for (size_t i = 0; i < COUNT_OF(spies); i++) {
        if (strcmp(name, spies[i].name) == 0) {
            memcpy(spies[i].real, &found, sizeof found);
            return spies[i].spy;
        }
    }
    return driver.hidden_function && strcmp(name, driver.hidden_function) == 0 ? NULL : found;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static anyrnn_status try_open(const char *name, const char *schedules, anyrnn_device **device)
{
    anyrnn_device_options options = {.size = sizeof options, .name = name, .schedules = schedules};
    return anyrnn_device_open(&options, device, &test_error);
}

/* ---- Finding devices, which a process does once */

static void open_among_made_up(__attribute__((unused)) void *context)
{
    static const char *const expected[][2] = {
        {"opencl", "card () has OpenCL 1.1, expected OpenCL 1.2"},
        {"opencl:1", "integrated"},
        {"opencl:2", "accelerator"},
        {"opencl:3", "processor"},
        {"opencl:4", "a number under 4"}};
    driver.made_up_platforms = 2;
    anyrnn_device *device;
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        ASSERT_UNSUPPORTED(try_open(expected[i][0], NULL, &device), expected[i][1]);
    int count = 0;
    while (anyrnn_device_name(count))
        count++;
    assert_string_equal(anyrnn_device_name(count - 4), "opencl:0");
    assert_string_equal(anyrnn_device_name(count - 1), "opencl:3");
}

static void open_without_platforms(__attribute__((unused)) void *context)
{
    driver.made_up_platforms = -1;
    ASSERT_UNSUPPORTED(try_open("opencl", NULL, &(anyrnn_device *){0}),
                       "no OpenCL device was found");
}

static void open_with_old_loader(__attribute__((unused)) void *context)
{
    driver.hidden_function = "clEnqueueFillBuffer";
    ASSERT_UNSUPPORTED(try_open("opencl", NULL, &(anyrnn_device *){0}),
                       "has no clEnqueueFillBuffer");
}

TEST(the_devices_of_all_platforms_are_listed_with_gpus_first)
{
    run_in_child(open_among_made_up, NULL);
}

TEST(a_missing_driver_is_named)
{
    run_in_child(open_without_platforms, NULL);
    run_in_child(open_with_old_loader, NULL);
}

/* ---- Calls */

enum {
    STEPS = 5,
    BATCH = 3,
    WIDTH = 8,
    SEQUENCE = STEPS * BATCH * WIDTH,
    WEIGHTS = 2 * WIDTH * (WIDTH + 1)
};

static float input[SEQUENCE], output[SEQUENCE], parameters[WEIGHTS], gradient[WEIGHTS];
static anyrnn_device *device;
static anyrnn_layer *layer;

static anyrnn_call open_layer(anyrnn_type type, const char *schedules)
{
    anyrnn_layer_options options = {.size = sizeof options,
                                    .cell = ANYRNN_RNN_TANH,
                                    .type = type,
                                    .input_size = WIDTH,
                                    .hidden_size = WIDTH};
    ASSERT_OK(try_open("opencl", schedules, &device));
    ASSERT_OK(anyrnn_layer_create(device, &options, &layer, &test_error));
    return (anyrnn_call){.size = sizeof(anyrnn_call),
                         .steps = STEPS,
                         .batch = BATCH,
                         .input = input,
                         .output = output,
                         .parameters = parameters};
}

static int close_layer(__attribute__((unused)) void **state)
{
    anyrnn_layer_destroy(layer);
    anyrnn_device_close(device);
    layer = NULL;
    device = NULL;
    memset(&driver, 0, sizeof driver);
    return 0;
}

TEST(frozen_parameters_are_uploaded_once)
{
    anyrnn_call call = open_layer(ANYRNN_FLOAT32, NULL);
    ASSERT_OK(anyrnn_layer_freeze(layer, parameters, &test_error));
    call.parameters = NULL;
    for (int i = 0; i < 3; i++)
        ASSERT_OK(anyrnn_layer_forward(layer, &call, &test_error));
    assert_int_equal(driver.uploaded, sizeof parameters + 3 * sizeof input);
    assert_int_equal(driver.downloaded, 3 * sizeof output);
}

TEST(the_tape_stays_on_the_device)
{
    anyrnn_call call = open_layer(ANYRNN_FLOAT32, NULL);
    call.tape = create_tape();
    ASSERT_OK(anyrnn_layer_forward(layer, &call, &test_error));
    assert_int_equal(driver.downloaded, sizeof output);
    driver.uploaded = driver.downloaded = 0;
    anyrnn_gradients gradients = {
        .size = sizeof gradients, .output = output, .parameters = gradient};
    ASSERT_OK(anyrnn_layer_backward(layer, &call, &gradients, &test_error));
    assert_in_range(driver.uploaded, sizeof output,
                    sizeof output + sizeof input + sizeof parameters);
    assert_int_equal(driver.downloaded, sizeof gradient);
    anyrnn_tape_destroy(call.tape);
}

TEST(a_failed_build_gives_the_log_and_can_be_tried_again)
{
    anyrnn_call call = open_layer(ANYRNN_FLOAT32, NULL);
    driver.breaks_builds = true;
    ASSERT_REFUSED(anyrnn_layer_forward(layer, &call, &test_error), ANYRNN_DEVICE_FAILED,
                   "unknown type name");
    driver.breaks_builds = false;
    ASSERT_OK(anyrnn_layer_forward(layer, &call, &test_error));
}

TEST(a_failed_launch_is_an_error_and_leaves_the_device_usable)
{
    anyrnn_call call = open_layer(ANYRNN_FLOAT32, NULL);
    driver.breaks_launches = true;
    ASSERT_REFUSED(anyrnn_layer_forward(layer, &call, &test_error), ANYRNN_DEVICE_FAILED,
                   "clEnqueueNDRangeKernel failed with OpenCL error -53");
    driver.breaks_launches = false;
    ASSERT_OK(anyrnn_layer_forward(layer, &call, &test_error));
}

TEST(a_device_without_float64_refuses_it)
{
    driver.lacks_float64 = true;
    anyrnn_call call = open_layer(ANYRNN_FLOAT64, NULL);
    call.steps = 1;
    ASSERT_UNSUPPORTED(anyrnn_layer_forward(layer, &call, &test_error), "the type is float64");
}

TEST(a_device_without_float64_runs_float32)
{
    driver.lacks_float64 = true;
    ASSERT_OK(try_open("opencl", NULL, &device));
    layer_case spec = small_case();
    spec.features |= WITH_LENGTHS;
    layer_problem *problem = problem_create(spec);
    layer = create_layer(problem, device);
    assert_layer_solves(layer, problem);
    problem_destroy(problem);
}

TEST(scratch_past_the_largest_buffer_is_out_of_memory)
{
    driver.largest_buffer = sizeof input;
    anyrnn_call call = open_layer(ANYRNN_FLOAT32, NULL);
    ASSERT_REFUSED(anyrnn_layer_forward(layer, &call, &test_error), ANYRNN_OUT_OF_MEMORY,
                   "expected at most 480 in one buffer");
}

TEST(schedules_that_wait_between_blocks_are_refused)
{
    anyrnn_call call = open_layer(ANYRNN_FLOAT32, "cluster,grid");
    ASSERT_UNSUPPORTED(anyrnn_layer_forward(layer, &call, &test_error),
                       "fits none of the schedules");
}

static bool runs_in_one_launch(int64_t width)
{
    layer_case spec = {
        .options = {.input_size = 1, .hidden_size = width}, .steps = STEPS, .batch = BATCH};
    layer_problem *problem = problem_create(spec);
    anyrnn_layer *sized = create_layer(problem, device);
    int found = count_plan_lines(sized, spec, "recurrence: block");
    anyrnn_layer_destroy(sized);
    problem_destroy(problem);
    return found > 0;
}

/* Weights that outgrow the registers and the near cache still cost less than a launch. */
TEST(a_card_keeps_an_lstm_in_one_launch_up_to_256_units)
{
    driver.poses_as_card = true;
    ASSERT_OK(try_open("opencl", NULL, &device));
    for (int64_t width = 96; width <= 256; width += 16)
        assert_true(runs_in_one_launch(width));
    assert_false(runs_in_one_launch(500));
}

/* Threads walk unequal numbers of chunks, forwards and backwards. */
TEST(weights_that_outgrow_the_registers_match_the_reference)
{
    ASSERT_OK(try_open("opencl", "block", &device));
    layer_problem *problem = problem_create((layer_case){
        .options = {.input_size = 3, .hidden_size = 73}, .steps = STEPS, .batch = 1, .seed = 1});
    layer = create_layer(problem, device);
    assert_layer_solves(layer, problem);
    problem_destroy(problem);
}

TEST(a_launch_takes_no_host_arrays)
{
    anyrnn_call call = open_layer(ANYRNN_FLOAT32, NULL);
    call.launch = &(anyrnn_launch){.size = sizeof(anyrnn_launch)};
    ASSERT_INVALID(anyrnn_layer_forward(layer, &call, &test_error), "is in host memory");
}

int main(void)
{
#define CALL_TEST(name) cmocka_unit_test_teardown(name, close_layer)
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_devices_of_all_platforms_are_listed_with_gpus_first),
        cmocka_unit_test(a_missing_driver_is_named),
        CALL_TEST(frozen_parameters_are_uploaded_once),
        CALL_TEST(the_tape_stays_on_the_device),
        CALL_TEST(a_failed_build_gives_the_log_and_can_be_tried_again),
        CALL_TEST(a_failed_launch_is_an_error_and_leaves_the_device_usable),
        CALL_TEST(a_device_without_float64_refuses_it),
        CALL_TEST(a_device_without_float64_runs_float32),
        CALL_TEST(scratch_past_the_largest_buffer_is_out_of_memory),
        CALL_TEST(schedules_that_wait_between_blocks_are_refused),
        CALL_TEST(a_card_keeps_an_lstm_in_one_launch_up_to_256_units),
        CALL_TEST(weights_that_outgrow_the_registers_match_the_reference),
        CALL_TEST(a_launch_takes_no_host_arrays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
