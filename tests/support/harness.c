/* harness.c: the assertions and devices that every test program needs. */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

anyrnn_error test_error;

void fail_test(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    fail();
    abort();
}

void assert_ok_at(anyrnn_status status, const char *file, int line)
{
    if (status != ANYRNN_OK)
        fail_test("%s:%d: status %d: %s", file, line, (int)status, test_error.message);
}

void assert_passed_at(const test_verdict *verdict, const char *file, int line)
{
    if (!verdict_passed(verdict))
        fail_test("%s:%d: %s", file, line, verdict->failure);
}

void assert_refused_at(anyrnn_status status, anyrnn_status expected, const char *words,
                       const char *file, int line)
{
    anyrnn_error error = test_error;
    test_error = (anyrnn_error){0}; /* so that the next refusal must write its own */
    if (status != expected || error.status != expected || !strstr(error.message, words))
        fail_test("%s:%d: status %d and \"%s\", expected status %d and \"%s\"", file, line,
                  (int)status, error.message, (int)expected, words);
}

void skip_under_sanitizer(const char *sanitizer, const char *reason)
{
    if (strstr(SANITIZERS, sanitizer)) {
        print_message("Not under the %s sanitizer: %s\n", sanitizer, reason);
        skip();
    }
}

anyrnn_device *open_cpu(const char *isa, int32_t threads)
{
    anyrnn_device_options options = {
        .size = sizeof options, .name = "cpu", .isa = isa, .threads = threads};
    anyrnn_device *device = NULL;
    ASSERT_OK(anyrnn_device_open(&options, &device, &test_error));
    return device;
}

anyrnn_device_info describe_device(const anyrnn_device *device)
{
    anyrnn_device_info info = {.size = sizeof info};
    ASSERT_OK(anyrnn_device_describe(device, &info, &test_error));
    return info;
}

bool testing_a_gpu(void)
{
    const char *name = getenv("ANYRNN_DEVICE");
    return name && *name && strcmp(name, "cpu") != 0;
}

anyrnn_device *open_tested_device(int32_t threads)
{
    if (!testing_a_gpu())
        return open_cpu(NULL, threads);
    anyrnn_device *device = NULL;
    ASSERT_OK(anyrnn_device_open(NULL, &device, &test_error));
    return device;
}

void needs_cpu(const char *reason)
{
    if (testing_a_gpu()) {
        print_message("Not on a GPU: %s\n", reason);
        skip();
    }
}

void needs_hardware(const char *reason)
{
    anyrnn_device *device = open_tested_device(0);
    const char *description = describe_device(device).description;
    bool emulated = strstr(description, "Emulated") || strstr(description, "Portable Computing");
    anyrnn_device_close(device);
    if (emulated) {
        print_message("Needs a real GPU: %s\n", reason);
        skip();
    }
}

bool is_in_this_part(size_t example)
{
    const char *text = getenv("TEST_PART");
    if (!text)
        return true;
    char *slash = NULL;
    size_t part = strtoul(text, &slash, 10);
    size_t parts = *slash == '/' ? strtoul(slash + 1, NULL, 10) : 0;
    if (parts == 0)
        fail_test("TEST_PART is '%s', expected I/N", text);
    return example % parts == part % parts;
}

void open_each_isa(device_list *list, int32_t threads)
{
    anyrnn_device *any = open_cpu(NULL, 1);
    char isas[128];
    snprintf(isas, sizeof isas, "%s", describe_device(any).isas);
    anyrnn_device_close(any);
    assert_non_null(strstr(isas, "portable"));
    for (const char *isa = strtok(isas, " "); isa; isa = strtok(NULL, " ")) {
        assert_true(list->count < MOST_DEVICES);
        anyrnn_device *device = open_cpu(isa, threads);
        list->devices[list->count++] = device;
        assert_string_equal(describe_device(device).isa, isa);
        assert_int_equal(describe_device(device).threads, threads);
    }
}

void open_tested_devices(device_list *list, int32_t threads)
{
    if (testing_a_gpu())
        list->devices[list->count++] = open_tested_device(threads);
    else
        open_each_isa(list, threads);
}

void close_devices(device_list *list)
{
    while (list->count > 0)
        anyrnn_device_close(list->devices[--list->count]);
}

anyrnn_tape *create_tape(void)
{
    anyrnn_tape *tape = NULL;
    ASSERT_OK(anyrnn_tape_create(&tape, &test_error));
    return tape;
}

anyrnn_layer *create_layer(const layer_problem *problem, anyrnn_device *device)
{
    test_verdict verdict = {0};
    anyrnn_layer *layer = trial_create_layer(problem, device, &verdict);
    ASSERT_PASSED(&verdict);
    return layer;
}

void assert_layer_solves(const anyrnn_layer *layer, const layer_problem *problem)
{
    test_verdict verdict = {0};
    trial_check_layer(problem, layer, &verdict);
    ASSERT_PASSED(&verdict);
}

void assert_devices_solve(const layer_problem *problem)
{
    device_list list = {0};
    open_tested_devices(&list, 2);
    for (size_t i = 0; i < list.count; i++) {
        test_verdict verdict = {0};
        trial_check_device(problem, list.devices[i], &verdict);
        if (!verdict_passed(&verdict))
            fail_test("%s: %s", describe_device(list.devices[i]).isa, verdict.failure);
    }
    close_devices(&list);
}

void assert_trial_runs(const layer_trial *trial, const anyrnn_layer *layer)
{
    test_verdict verdict = {0};
    trial_run(trial, layer, &verdict);
    ASSERT_PASSED(&verdict);
}

void assert_trial_correct(layer_trial *trial)
{
    test_verdict verdict = {0};
    trial_judge(trial, &verdict);
    ASSERT_PASSED(&verdict);
}

void assert_same_bits(const layer_trial *a, const layer_trial *b)
{
    for (array_role role = 0; role < ARRAY_ROLES; role++) {
        test_buffer first = (role < OUTPUT ? a->gradient_buffers : a->value_buffers)[role];
        test_buffer second = (role < OUTPUT ? b->gradient_buffers : b->value_buffers)[role];
        assert_memory_equal(first.data, second.data, buffer_bytes(first));
    }
}

void count_text(void *context, const char *line)
{
    text_count *count = context;
    count->lines += strstr(line, count->text) != NULL;
    for (; (line = strstr(line, count->text)); line++)
        count->matches++;
}

int count_plan_lines(const anyrnn_layer *layer, layer_case spec, const char *text)
{
    text_count count = {.text = text};
    anyrnn_call call = {
        .size = sizeof call, .steps = (int64_t)spec.steps, .batch = (int64_t)spec.batch};
    anyrnn_report report = {.size = sizeof report, .print = count_text, .context = &count};
    ASSERT_OK(anyrnn_layer_explain(layer, &call, &report, &test_error));
    return count.lines;
}

layer_case wide_case(void)
{
    return (layer_case){
        .options = {.input_size = 20, .hidden_size = 300, .layers = 2, .dropout = 0.25},
        .steps = 8,
        .batch = 9,
        .features = WITH_RAGGED,
        .seed = 1,
    };
}

layer_case tall_case(void)
{
    layer_case spec = wide_case();
    spec.options.hidden_size = 40;
    spec.batch = 200;
    return spec;
}

layer_case small_case(void)
{
    return (layer_case){.options = {.input_size = 4, .hidden_size = 6}, .steps = 5, .batch = 3};
}
