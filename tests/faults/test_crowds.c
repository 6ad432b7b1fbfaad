/* test_crowds.c: many threads on one layer, and two processes on one cache of kernels. */
#include "device/gpu/cache.h"
#include "process.h"
#include "support/harness.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* ---- Threads. There are more of them than the CPU device keeps workspaces for. */

enum { THREADS = 20, ROUNDS = 2 };

typedef struct caller {
    pthread_t thread;
    layer_problem *problem;
    test_verdict verdict;
} caller;

static anyrnn_layer *layer;
static pthread_barrier_t start;

static void *keep_calling(void *context)
{
    caller *self = context;
    pthread_barrier_wait(&start);
    for (int i = 0; i < ROUNDS; i++)
        trial_check_layer(self->problem, layer, &self->verdict);
    anyrnn_device_close(open_cpu(NULL, 2)); /* the pool counts its users */
    return NULL;
}

/* Returns whether the first caller's steps are shared by a team of threads. */
static bool share_a_layer(const layer_case *specs, unsigned count)
{
    static caller callers[THREADS];
    for (unsigned i = 0; i < count; i++)
        callers[i] = (caller){.problem = problem_create(specs[i])};
    anyrnn_device *device = open_cpu(NULL, 3);
    layer = create_layer(callers[0].problem, device);
    anyrnn_device_close(device);
    pthread_barrier_init(&start, NULL, count);
    for (unsigned i = 0; i < count; i++)
        assert_int_equal(pthread_create(&callers[i].thread, NULL, keep_calling, &callers[i]), 0);
    for (unsigned i = 0; i < count; i++)
        assert_int_equal(pthread_join(callers[i].thread, NULL), 0);
    for (unsigned i = 0; i < count; i++) {
        ASSERT_PASSED(&callers[i].verdict);
        problem_destroy(callers[i].problem);
    }
    pthread_barrier_destroy(&start);

    bool has_team = count_plan_lines(layer, specs[0], "team=3") > 0;
    anyrnn_layer_destroy(layer);
    return has_team;
}

/* Each has its own sizes, layout and data, so they race to compile and then to share each program.
 * The larger calls also compete for the pool. */
TEST(threads_with_calls_of_all_kinds_share_a_layer)
{
    layer_case specs[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        layer_case *spec = &specs[i];
        *spec = tall_case();
        spec->options.hidden_size = 24;
        spec->steps = 1 + i % 7;
        spec->batch = i % 5 == 0 ? 48 : 1 + i;
        spec->layout = (anyrnn_layout)(i % 3);
        spec->features = (i % 2 ? WITH_RAGGED : WITH_LENGTHS) | (i % 4 ? 0 : WITH_EVALUATION);
        spec->seed = i;
    }
    share_a_layer(specs, THREADS);
}

TEST(threads_share_a_layer_whose_steps_are_split)
{
    layer_case spec = wide_case();
    spec.options.layers = 1;
    spec.steps = spec.batch = 4;
    assert_true(share_a_layer((layer_case[]){spec, spec}, 2));
    spec.features |= WITH_FROZEN;
    assert_true(share_a_layer((layer_case[]){spec, spec}, 2));
}

/* ---- Processes */

static void run_in_two_processes(void (*body)(int which))
{
    pid_t children[2];
    fflush(NULL);
    for (int i = 0; i < 2; i++) {
        children[i] = fork();
        if (children[i] == 0) {
            setenv("CMOCKA_TEST_ABORT", "1", 1);
            body(i);
            _exit(EXIT_SUCCESS);
        }
    }
    int statuses[2] = {-1, -1};
    for (int i = 0; i < 2; i++)
        if (children[i] > 0)
            waitpid(children[i], &statuses[i], 0);
    assert_int_equal(statuses[0] | statuses[1], 0);
}

enum { KEYS = 2, REWRITES = 20, READS_EACH = 20, IMAGE_BYTES = 50000 };

/* The two write different images, so a mixture would show. Once there, an entry never goes. */
static void rewrite_and_read(int which)
{
    static char images[2][IMAGE_BYTES + 1];
    memset(images[1], 1, sizeof images[1]);
    for (uint64_t i = 0; i < REWRITES; i++) {
        cache_key key = {{i % KEYS}};
        ar_write_cache("new/cache", key, images[which], IMAGE_BYTES + which);
        for (int j = 0; j < READS_EACH; j++) {
            size_t bytes = 0;
            char *found = ar_read_cache("new/cache", key, &bytes);
            assert_non_null(found);
            assert_in_range(bytes, IMAGE_BYTES, IMAGE_BYTES + 1);
            assert_int_equal(memcmp(found, images[bytes - IMAGE_BYTES], bytes), 0);
            free(found);
        }
    }
}

TEST(an_entry_of_the_cache_is_whole_while_processes_replace_it)
{
    run_in_two_processes(rewrite_and_read);
    assert_int_equal(count_files("new/cache/*"), KEYS);
}

static void infer(__attribute__((unused)) int which)
{
    layer_case spec = small_case();
    spec.options.cell = ANYRNN_RNN_TANH;
    layer_problem *problem = problem_create(spec);
    layer_trial trial = trial_prepare(problem, NULL);
    assert_trial_runs(&trial, create_layer(problem, NULL));
    assert_trial_correct(&trial);
}

TEST(processes_fill_an_empty_cache_together_and_then_use_it)
{
    if (!testing_a_gpu()) {
        print_message("Needs ANYRNN_DEVICE to name a GPU\n");
        skip();
    }
    setenv("ANYRNN_CACHE", "new/cache", 1);
    run_in_two_processes(infer);
    size_t entries = count_files("new/cache/*.kernels");
    assert_true(entries > 0);
    run_in_two_processes(infer);
    assert_int_equal(count_files("new/cache/*"), entries);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(an_entry_of_the_cache_is_whole_while_processes_replace_it),
        IN_FOLDER(processes_fill_an_empty_cache_together_and_then_use_it),
        cmocka_unit_test(threads_with_calls_of_all_kinds_share_a_layer),
        cmocka_unit_test(threads_share_a_layer_whose_steps_are_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
