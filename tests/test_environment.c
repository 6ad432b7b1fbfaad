/* test_environment.c: the environment variables, the options that override them, and the log.
 *
 * Whatever opens the default device runs in a child, since that may read the environment once. */
#include "support/child.h"
#include "support/harness.h"

#include <stdlib.h>
#include <string.h>

static int clear_environment(__attribute__((unused)) void **state)
{
    static const char *const names[] = {"ANYRNN_DEVICE", "ANYRNN_THREADS", "ANYRNN_ISA",
                                        "ANYRNN_LOG"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        unsetenv(names[i]);
    return 0;
}

/* Two forward calls and a backward one, on the default device if `options` is NULL. */
static void make_three_calls(void *options)
{
    anyrnn_device *device = NULL;
    if (options)
        ASSERT_OK(anyrnn_device_open(options, &device, &test_error));
    layer_problem *problem = problem_create(small_case());
    assert_layer_solves(create_layer(problem, device), problem);
}

static void make_calls_and_mistakes(void *options)
{
    make_three_calls(options);
    anyrnn_layer_options empty = {.size = sizeof empty};
    anyrnn_layer *layer = NULL;
    assert_int_equal(anyrnn_layer_create(NULL, &empty, &layer, NULL), ANYRNN_INVALID_ARGUMENT);
}

static void assert_silent(child_output output)
{
    assert_string_equal(output.out, "");
    assert_string_equal(output.err, "");
}

static void assert_three_log_lines(child_output output)
{
    static const char start[] = "anyrnn: cpu";
    assert_string_equal(output.out, "");
    int lines = 0;
    for (const char *line = strtok(output.err, "\n"); line; line = strtok(NULL, "\n")) {
        if (strncmp(line, start, strlen(start)) != 0 || !strstr(line, "lstm"))
            fail_test("the log line \"%s\" lacks the device or the cell", line);
        lines++;
    }
    assert_int_equal(lines, 3);
}

TEST(nothing_is_printed_unasked)
{
    assert_silent(run_in_child(make_calls_and_mistakes, NULL));
    setenv("ANYRNN_LOG", "0", 1);
    assert_silent(run_in_child(make_three_calls, NULL));
}

TEST(the_log_has_a_line_for_each_call)
{
    anyrnn_device_options logging = {.size = sizeof logging, .log = 1};
    assert_three_log_lines(run_in_child(make_three_calls, &logging));
    setenv("ANYRNN_LOG", "1", 1);
    assert_three_log_lines(run_in_child(make_three_calls, NULL));
    anyrnn_device_options quiet = {.size = sizeof quiet, .log = -1};
    assert_silent(run_in_child(make_three_calls, &quiet));
}

static void assert_opens(const anyrnn_device_options *options, const char *isa, int64_t threads)
{
    anyrnn_device *device = NULL;
    ASSERT_OK(anyrnn_device_open(options, &device, &test_error));
    anyrnn_device_info info = describe_device(device);
    assert_string_equal(info.name, "cpu");
    assert_string_equal(info.isa, isa);
    assert_int_equal(info.threads, threads);
    anyrnn_device_close(device);
}

TEST(variables_set_the_defaults)
{
    setenv("ANYRNN_DEVICE", "cpu", 1);
    setenv("ANYRNN_ISA", "portable", 1);
    setenv("ANYRNN_THREADS", "7", 1);
    assert_opens(NULL, "portable", 7);
    assert_opens(&(anyrnn_device_options){.size = sizeof(anyrnn_device_options)}, "portable", 7);
}

TEST(options_override_the_variables)
{
    setenv("ANYRNN_DEVICE", "abacus", 1);
    setenv("ANYRNN_ISA", "beads", 1);
    setenv("ANYRNN_THREADS", "7", 1);
    anyrnn_device_options options = {
        .size = sizeof options, .name = "cpu", .isa = "portable", .threads = 3};
    assert_opens(&options, "portable", 3);
}

TEST(the_default_is_the_best_instruction_set)
{
    anyrnn_device *device = open_cpu(NULL, 1);
    anyrnn_device_info info = describe_device(device);
    assert_int_equal(strcspn(info.isas, " "), strlen(info.isa));
    assert_memory_equal(info.isas, info.isa, strlen(info.isa));
#if defined(__x86_64__)
    bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    assert_int_equal(strstr(info.isas, "avx2") != NULL, has_avx2);
    assert_true(!strstr(info.isas, "avx512") || __builtin_cpu_supports("avx512f"));
#elif defined(__aarch64__)
    assert_string_equal(info.isa, "neon");
#endif
    assert_true(strlen(info.description) > 0);
    assert_string_equal(anyrnn_device_name(0), "cpu");
    assert_null(anyrnn_device_name(-1));
    assert_null(anyrnn_device_name(INT32_MAX));
    anyrnn_device_close(device);
}

static void create_layer_on_unknown_device(__attribute__((unused)) void *context)
{
    anyrnn_layer_options options = {.size = sizeof options, .input_size = 1, .hidden_size = 1};
    anyrnn_layer *layer = NULL;
    assert_int_not_equal(anyrnn_layer_create(NULL, &options, &layer, &test_error), ANYRNN_OK);
    assert_non_null(strstr(test_error.message, "abacus"));
}

TEST(no_other_device_is_used_in_silence)
{
    setenv("ANYRNN_DEVICE", "abacus", 1);
    assert_silent(run_in_child(create_layer_on_unknown_device, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(nothing_is_printed_unasked, clear_environment),
        cmocka_unit_test_setup(the_log_has_a_line_for_each_call, clear_environment),
        cmocka_unit_test_setup(variables_set_the_defaults, clear_environment),
        cmocka_unit_test_setup(options_override_the_variables, clear_environment),
        cmocka_unit_test_setup(the_default_is_the_best_instruction_set, clear_environment),
        cmocka_unit_test_setup(no_other_device_is_used_in_silence, clear_environment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
