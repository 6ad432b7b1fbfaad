/* test_schedules.c: each schedule can be forced, repeats bit for bit, and keeps to the device. */
#include "gpu.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const schedules[] = {"block", "cluster", "grid", "steps"};

static bool is_on_this_device(const char *schedule)
{
    gpu_open();
    return strcmp(schedule, "cluster") != 0 || gpu_attribute(CUDA_HAS_CLUSTERS);
}

static anyrnn_layer *create_under(const char *allowed, const layer_problem *problem)
{
    anyrnn_device *device = open_gpu((anyrnn_device_options){.schedules = allowed});
    anyrnn_layer *layer = create_layer(problem, device);
    anyrnn_device_close(device);
    return layer;
}

/* Small enough for one block, and wide enough to be shared among several. */
static layer_case middling_case(void)
{
    return (layer_case){.options = {.input_size = 9, .hidden_size = 72},
                        .steps = 7,
                        .batch = 3,
                        .features = WITH_RAGGED};
}

static void assert_solved_under(const char *allowed, layer_case spec)
{
    layer_problem *problem = problem_create(spec);
    anyrnn_layer *layer = create_under(allowed, problem);
    assert_layer_solves(layer, problem);
    anyrnn_layer_destroy(layer);
    problem_destroy(problem);
}

static emulator_counts launches_under(const char *allowed, size_t steps)
{
    layer_case spec = middling_case();
    spec.steps = steps;
    emulator_counts before = *gpu.counts;
    assert_solved_under(allowed, spec);
    return (emulator_counts){
        .launches = gpu.counts->launches - before.launches,
        .cluster_launches = gpu.counts->cluster_launches - before.cluster_launches,
        .cooperative_launches = gpu.counts->cooperative_launches - before.cooperative_launches};
}

TEST(the_schedule_asked_for_is_the_one_launched)
{
    needs_emulator("it counts the launches of each kind");
    for (size_t i = 0; i < COUNT_OF(schedules); i++) {
        emulator_counts brief = launches_under(schedules[i], 7);
        emulator_counts longer = launches_under(schedules[i], 14);
        assert_int_equal(brief.cluster_launches > 0, strcmp(schedules[i], "cluster") == 0);
        assert_int_equal(brief.cooperative_launches > 0, strcmp(schedules[i], "grid") == 0);
        assert_int_equal(longer.launches >= brief.launches + 7, strcmp(schedules[i], "steps") == 0);
    }
}

static layer_trial train_under(const char *allowed, const layer_problem *problem, anyrnn_tape *tape)
{
    anyrnn_layer *layer = create_under(allowed, problem);
    layer_trial trial = trial_prepare(problem, tape);
    assert_trial_runs(&trial, layer);
    anyrnn_layer_destroy(layer);
    return trial;
}

/* The emulator runs the blocks and warps of each launch in a new order. */
TEST(each_schedule_repeats_bit_for_bit)
{
    layer_problem *problem = problem_create(middling_case());
    anyrnn_tape *tape = create_tape();
    for (size_t i = 0; i < COUNT_OF(schedules); i++) {
        if (!is_on_this_device(schedules[i]))
            continue;
        layer_trial first = train_under(schedules[i], problem, tape);
        assert_trial_correct(&first);
        for (int repeat = 0; repeat < 5; repeat++) {
            layer_trial again = train_under(schedules[i], problem, tape);
            assert_same_bits(&first, &again);
            trial_release(&again);
        }
        trial_release(&first);
    }
    anyrnn_tape_destroy(tape);
    problem_destroy(problem);
}

TEST(no_schedule_hangs_on_nan)
{
    layer_case spec = middling_case();
    spec.features = 0;
    layer_problem *problem = problem_create(spec);
    for (size_t i = 0; i < problem->counts[INPUT]; i++)
        problem->values[INPUT][i] = NAN;
    anyrnn_tape *tape = create_tape();
    for (size_t i = 0; i < COUNT_OF(schedules); i++) {
        if (!is_on_this_device(schedules[i]))
            continue;
        anyrnn_layer *layer = create_under(schedules[i], problem);
        layer_trial trial = trial_prepare(problem, tape);
        buffer_fill(trial.value_buffers[OUTPUT], problem->values[OUTPUT]); /* not NaN yet */
        assert_trial_runs(&trial, layer);
        const double *output = buffer_values(&trial.heap, trial.value_buffers[OUTPUT]);
        for (size_t j = 0; j < problem->counts[OUTPUT]; j++)
            assert_true(isnan(output[j]));
        trial_release(&trial);
        anyrnn_layer_destroy(layer);
    }
    anyrnn_tape_destroy(tape);
    problem_destroy(problem);
}

static void assert_unfit(const char *allowed, layer_case spec)
{
    layer_problem *problem = problem_create(spec);
    anyrnn_device *device = open_gpu((anyrnn_device_options){.schedules = allowed});
    test_verdict verdict = {0};
    trial_check_device(problem, device, &verdict);
    if (!verdict.unfit)
        fail_test("expected a call that fits no schedule, and got \"%s\"", verdict.failure);
    anyrnn_device_close(device);
    problem_destroy(problem);
}

TEST(a_call_that_fits_no_schedule_is_refused)
{
    layer_case spec = {.options = {.input_size = 2, .hidden_size = 600}, .steps = 2, .batch = 1};
    assert_unfit("block", spec);
    assert_solved_under("block,steps", spec);
}

/* A step's product is cut along its depth, here with a few columns left over both ways. */
TEST(a_deep_product_of_few_rows_is_right_step_by_step)
{
    assert_solved_under(
        "steps", (layer_case){.options = {.cell = ANYRNN_GRU, .input_size = 2, .hidden_size = 257},
                              .steps = 3,
                              .batch = 2});
}

/* On tensor cores, only the backward pass is deep enough, and only if its parts are aligned. */
TEST(a_deep_product_of_few_rows_is_right_on_tensor_cores)
{
    layer_case spec = {
        .options = {.type = ANYRNN_FLOAT16, .input_size = 2}, .steps = 3, .batch = 2};
    for (spec.options.hidden_size = 512; spec.options.hidden_size <= 516;
         spec.options.hidden_size += 2)
        assert_solved_under("steps", spec);
}

/* Its weight gradients wait for the input's gradient. */
TEST(a_large_layer_is_right_on_few_rows)
{
    assert_solved_under(
        "steps",
        (layer_case){.options = {.input_size = 1024, .hidden_size = 256}, .steps = 2, .batch = 2});
}

/* Halves of words, padding between rows, and a last member with fewer columns. */
TEST(a_grid_tags_few_terms_and_counts_many)
{
    layer_case spec = {.options = {.type = ANYRNN_FLOAT16, .input_size = 2, .hidden_size = 301},
                       .steps = 4,
                       .batch = 5};
    assert_solved_with("grid", spec, " tagged", 1);
    spec.options.type = ANYRNN_FLOAT32;
    spec.batch = 8 * (size_t)gpu_attribute(CUDA_PROCESSORS);
    assert_solved_with("grid", spec, "threads=256 (", 1);
}

/* The backward pass has too many terms for tags, and too few rows to deliver them in two parts. */
TEST(a_grid_with_few_rows_leaves_no_copy_in_flight)
{
    assert_solved_under(
        "grid",
        (layer_case){.options = {.input_size = 2, .hidden_size = 400}, .steps = 2, .batch = 3});
}

TEST(an_unknown_schedule_is_refused)
{
    gpu_open();
    anyrnn_device *device = NULL;
    anyrnn_device_options options = {.size = sizeof options, .name = "cuda"};
    options.schedules = "grid,warp";
    ASSERT_INVALID(anyrnn_device_open(&options, &device, &test_error), "warp");
    options.schedules = NULL;
    setenv("ANYRNN_SCHEDULES", "lattice", 1);
    ASSERT_INVALID(anyrnn_device_open(&options, &device, &test_error), "lattice");
}

static int restore_environment(__attribute__((unused)) void **state)
{
    static const char *const names[] = {"ANYRNN_SCHEDULES", "EMULATOR_CLUSTER",
                                        "EMULATOR_PROCESSORS", "EMULATOR_SHARED_BYTES"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        unsetenv(names[i]);
    return 0;
}

/* The emulator aborts on a launch that is too much for its device. */
TEST(the_choice_keeps_to_the_limits_of_the_device)
{
    needs_emulator("it changes the device's limits");
    static const char *const limits[][2] = {{"EMULATOR_CLUSTER", "2"},
                                            {"EMULATOR_CLUSTER", "0"},
                                            {"EMULATOR_SHARED_BYTES", "49152"},
                                            {"EMULATOR_PROCESSORS", "1"}};
    layer_case spec = {
        .options = {.input_size = 3, .hidden_size = 200, .direction = ANYRNN_BIDIRECTIONAL},
        .steps = 4,
        .batch = 3};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        setenv(limits[i][0], limits[i][1], 1);
        assert_solved_under(NULL, spec);
    }
    assert_unfit("cluster", middling_case());
}

/* With operands of 11 digits, the error would be a hundred times float32's tolerance. */
TEST(tf32_is_used_only_when_asked_for)
{
    gpu_open();
    layer_case spec = middling_case();
    spec.tf32 = true;
    layer_problem *problem = problem_create(spec);
    for (int64_t tf32 = 0; tf32 <= (gpu_attribute(CUDA_MAJOR) >= 8); tf32++) {
        anyrnn_device *device = open_gpu((anyrnn_device_options){.tf32 = tf32});
        test_verdict verdict = {.tf32 = tf32};
        trial_check_device(problem, device, &verdict);
        ASSERT_PASSED(&verdict);
        assert_int_equal(verdict.worst[RESULT_VALUE] > 1e-5, tf32);
        anyrnn_device_close(device);
    }
    problem_destroy(problem);
}

/* The small loops over all layers' parameters must not end up in one kernel with too many
 * arguments. */
TEST(a_very_deep_stack_has_a_schedule)
{
    anyrnn_device *device = open_gpu((anyrnn_device_options){0});
    anyrnn_layer_options options = {.size = sizeof options,
                                    .input_size = 8,
                                    .hidden_size = 8,
                                    .layers = 600,
                                    .peepholes = true};
    anyrnn_layer *layer = NULL;
    ASSERT_OK(anyrnn_layer_create(device, &options, &layer, &test_error));
    anyrnn_call call = {.size = sizeof call, .steps = 2, .batch = 1, .tape = create_tape()};
    anyrnn_report report = {.size = sizeof report};
    ASSERT_OK(anyrnn_layer_explain(layer, &call, &report, &test_error));
    anyrnn_tape_destroy(call.tape);
    anyrnn_layer_destroy(layer);
    anyrnn_device_close(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_very_deep_stack_has_a_schedule),
        cmocka_unit_test(the_schedule_asked_for_is_the_one_launched),
        cmocka_unit_test(each_schedule_repeats_bit_for_bit),
        cmocka_unit_test(no_schedule_hangs_on_nan),
        cmocka_unit_test(a_call_that_fits_no_schedule_is_refused),
        cmocka_unit_test(a_deep_product_of_few_rows_is_right_step_by_step),
        cmocka_unit_test(a_deep_product_of_few_rows_is_right_on_tensor_cores),
        cmocka_unit_test(a_large_layer_is_right_on_few_rows),
        cmocka_unit_test(a_grid_tags_few_terms_and_counts_many),
        cmocka_unit_test(a_grid_with_few_rows_leaves_no_copy_in_flight),
        cmocka_unit_test_teardown(an_unknown_schedule_is_refused, restore_environment),
        cmocka_unit_test_teardown(the_choice_keeps_to_the_limits_of_the_device,
                                  restore_environment),
        cmocka_unit_test(tf32_is_used_only_when_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
