/* test_threads.c: the library among the host's threads, forks, affinity and floating-point mode. */
#include "support/child.h"
#include "support/harness.h"

#include <dirent.h>
#include <fenv.h>
#include <float.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

enum { CALLERS = 4, CALLS_EACH = 2 };

typedef struct caller {
    void (*call)(struct caller *);
    const layer_problem *problem;
    const anyrnn_layer *layer;
    anyrnn_device *device;
    test_verdict verdict;
} caller;

static void *keep_calling(void *context)
{
    caller *self = context;
    for (int i = 0; i < CALLS_EACH; i++)
        self->call(self);
    return NULL;
}

static void assert_callers_agree(caller model)
{
    caller callers[CALLERS];
    pthread_t threads[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        callers[i] = model;
        assert_int_equal(pthread_create(&threads[i], NULL, keep_calling, &callers[i]), 0);
    }
    for (int i = 0; i < CALLERS; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    for (int i = 0; i < CALLERS; i++)
        ASSERT_PASSED(&callers[i].verdict);
}

static void call_shared_layer(caller *self)
{
    trial_check_layer(self->problem, self->layer, &self->verdict);
}

static void call_own_layer(caller *self)
{
    trial_check_device(self->problem, self->device, &self->verdict);
}

/* No call comes first, so the threads also race for whatever the layer prepares on first use. */
static void assert_layer_can_be_shared(layer_case spec)
{
    layer_problem *problem = problem_create(spec);
    anyrnn_device *device = open_tested_device(2);
    anyrnn_layer *layer = create_layer(problem, device);
    assert_callers_agree((caller){.call = call_shared_layer, .problem = problem, .layer = layer});
    anyrnn_layer_destroy(layer);
    anyrnn_device_close(device);
    problem_destroy(problem);
}

TEST(threads_share_a_frozen_layer)
{
    layer_case spec = wide_case();
    spec.features |= WITH_FROZEN;
    assert_layer_can_be_shared(spec);
}

TEST(threads_share_a_training_layer)
{
    assert_layer_can_be_shared(tall_case());
}

TEST(threads_share_the_default_device)
{
    layer_problem *problem = problem_create(tall_case());
    assert_callers_agree((caller){.call = call_own_layer, .problem = problem});
    problem_destroy(problem);
}

static void call_and_clean_up(void *context)
{
    caller *self = context;
    assert_layer_solves(self->layer, self->problem);
    call_own_layer(self);
    ASSERT_PASSED(&self->verdict);
    anyrnn_layer_destroy((anyrnn_layer *)self->layer);
    anyrnn_device_close(self->device);
}

static void skip_under_thread_sanitizer(void)
{
    skip_under_sanitizer("thread", "it can't start threads in the child of a threaded process");
}

TEST(a_forked_child_goes_on_with_the_same_objects)
{
    skip_under_thread_sanitizer();
    layer_problem *problem = problem_create(wide_case());
    caller inherited = {.problem = problem, .device = open_cpu(NULL, 3)};
    inherited.layer = create_layer(problem, inherited.device);
    assert_layer_solves(inherited.layer, problem); /* starts the workers, which the child lacks */
    run_in_child(call_and_clean_up, &inherited);
    call_and_clean_up(&inherited);
    problem_destroy(problem);
}

#ifdef __linux__
static void assert_all_threads_within(const cpu_set_t *allowed)
{
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks)
        fail_test("can't list this process's threads");
    for (const struct dirent *task = readdir(tasks); task; task = readdir(tasks)) {
        cpu_set_t actual;
        pid_t id = (pid_t)strtol(task->d_name, NULL, 10);
        assert_int_equal(sched_getaffinity(id, sizeof actual, &actual), 0);
        assert_true(CPU_EQUAL(&actual, allowed));
    }
    closedir(tasks);
}

static void run_on_one_processor(void *problem)
{
    cpu_set_t allowed;
    unsetenv("ANYRNN_THREADS");
    assert_int_equal(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    assert_int_equal(describe_device(open_cpu(NULL, 0)).threads, CPU_COUNT(&allowed));

    CPU_ZERO(&allowed);
    CPU_SET(sched_getcpu(), &allowed);
    assert_int_equal(sched_setaffinity(0, sizeof allowed, &allowed), 0);
    assert_int_equal(describe_device(open_cpu(NULL, 0)).threads, 1);
    /* More threads than processors must still finish, and stay where they are allowed. */
    assert_layer_solves(create_layer(problem, open_cpu(NULL, 8)), problem);
    assert_all_threads_within(&allowed);
}

TEST(the_affinity_mask_is_respected)
{
    skip_under_thread_sanitizer();
    layer_problem *problem = problem_create(wide_case());
    run_in_child(run_on_one_processor, problem);
    problem_destroy(problem);
}
#endif

static bool flushes_to_zero(void)
{
    volatile float least = FLT_MIN;
    volatile float half = least / 2;
    return half == 0;
}

static void assert_mode_kept(const layer_trial *trial, const anyrnn_layer *layer)
{
    int rounding = fegetround();
    bool flushing = flushes_to_zero();
    volatile float one = 1;
    volatile float third = one / 3; /* the vector unit has a rounding mode of its own */
    assert_trial_runs(trial, layer);
    assert_int_equal(fegetround(), rounding);
    assert_int_equal(flushes_to_zero(), flushing);
    assert_true(one / 3 == third);
}

TEST(the_floating_point_mode_is_left_as_found)
{
    layer_problem *problem = problem_create(wide_case());
    anyrnn_layer *layer = create_layer(problem, NULL);
    layer_trial trial = trial_prepare(problem, create_tape());
    fenv_t original;
    fegetenv(&original);
    assert_false(flushes_to_zero());
    assert_mode_kept(&trial, layer);
    fesetround(FE_TOWARDZERO);
#ifdef __SSE__
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
#endif
    assert_mode_kept(&trial, layer);
    fesetenv(&original);
    assert_trial_correct(&trial);
    anyrnn_tape_destroy(trial.call.tape);
    trial_release(&trial);
    anyrnn_layer_destroy(layer);
    problem_destroy(problem);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_the_default_device),
        cmocka_unit_test(threads_share_a_frozen_layer),
        cmocka_unit_test(threads_share_a_training_layer),
        cmocka_unit_test(a_forked_child_goes_on_with_the_same_objects),
#ifdef __linux__
        cmocka_unit_test(the_affinity_mask_is_respected),
#endif
        cmocka_unit_test(the_floating_point_mode_is_left_as_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
