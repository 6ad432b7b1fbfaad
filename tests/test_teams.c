/* test_teams.c: random layers large enough for many threads, on a machine that seems to have them.
 */
#include "cases/catalog.h"
#include "support/child.h"
#include "support/harness.h"

#include <string.h>

enum { RANDOM_LAYERS = 40, FIRST_SEED = 1000 };

typedef struct logged_job {
    layer_case spec;
    int32_t threads;
} logged_job;

static void train_with_a_log(void *context)
{
    const logged_job *job = context;
    anyrnn_device_options options = {
        .size = sizeof options, .name = "cpu", .threads = job->threads, .log = 1};
    anyrnn_device *device = NULL;
    ASSERT_OK(anyrnn_device_open(&options, &device, &test_error));
    layer_problem *problem = problem_create(job->spec);
    assert_layer_solves(create_layer(problem, device), problem);
}

static void assert_every_call_logs(logged_job job, const char *team)
{
    child_output output = run_in_child(train_with_a_log, &job);
    assert_true(strlen(output.err) > 0);
    for (const char *line = strtok(output.err, "\n"); line; line = strtok(NULL, "\n"))
        if (!strstr(line, team))
            fail_test("expected %s: %s", team, line);
}

/* If this fails, support/roomy_machine.c has stopped working, and other tests cover less. */
TEST(every_call_gets_a_full_team)
{
    assert_every_call_logs((logged_job){wide_case(), 5}, "team=5");
}

/* 200 columns are 13 lines, so the busiest of 8 members has 2, as does the busiest of 7. */
TEST(a_brief_step_drops_members_that_would_only_wait)
{
    layer_case spec = {.options = {.input_size = 200, .hidden_size = 200}, .steps = 8, .batch = 1};
    assert_every_call_logs((logged_job){spec, 8}, "team=7");
}

static layer_case enlarged(uint64_t seed)
{
    layer_case spec = catalog_random(seed);
    test_draws draws = {.seed = seed};
    anyrnn_layer_options *options = &spec.options;
    options->hidden_size = 150 + (int64_t)draw_below(&draws, 180);
    options->input_size = options->skip_input ? options->hidden_size : options->input_size;
    options->projection_size *= 3;
    options->layers = 1 + options->layers % 2;
    spec.batch *= 1 + draw_below(&draws, 2);
    return spec;
}

TEST(random_wide_layers_match_the_reference)
{
    static const int32_t thread_counts[] = {3, 4, 6, 7, 8, 16};
    for (uint64_t seed = FIRST_SEED; seed < FIRST_SEED + RANDOM_LAYERS; seed++) {
        if (!is_in_this_part(seed))
            continue;
        int32_t threads = thread_counts[seed % COUNT_OF(thread_counts)];
        layer_problem *problem = problem_create(enlarged(seed));
        anyrnn_device *device = open_cpu(NULL, threads);
        test_verdict verdict = {0};
        trial_check_device(problem, device, &verdict);
        char name[200];
        catalog_describe(&problem->spec, name, sizeof name);
        if (!verdict_passed(&verdict))
            fail_test("%s, %d threads: %s (seed %d)", name, threads, verdict.failure, (int)seed);
        anyrnn_device_close(device);
        problem_destroy(problem);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_call_gets_a_full_team),
        cmocka_unit_test(a_brief_step_drops_members_that_would_only_wait),
        cmocka_unit_test(random_wide_layers_match_the_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
