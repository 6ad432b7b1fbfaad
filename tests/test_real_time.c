/* test_real_time.c: a stream's calls never allocate, lock or enter the kernel.
 * The linker puts the wrappers below in the library's way. */
#include "support/child.h"
#include "support/harness.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* volatile, since compilers know that malloc touches no variable of ours */
static volatile long allocations, other_calls;

/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the linker's names */
#define WRAP_ALLOCATOR(name, parameters, arguments)                                                \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters                                                                 \
    {                                                                                              \
        allocations++;                                                                             \
        return __real_##name arguments;                                                            \
    }
WRAP_ALLOCATOR(malloc, (size_t bytes), (bytes))
WRAP_ALLOCATOR(calloc, (size_t count, size_t bytes), (count, bytes))
WRAP_ALLOCATOR(realloc, (void *old, size_t bytes), (old, bytes))
WRAP_ALLOCATOR(aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes))

#define WRAP_LOCK(name)                                                                            \
    int __real_##name(pthread_mutex_t *mutex);                                                     \
    int __wrap_##name(pthread_mutex_t *mutex)                                                      \
    {                                                                                              \
        other_calls++;                                                                             \
        return __real_##name(mutex);                                                               \
    }
WRAP_LOCK(pthread_mutex_lock)
WRAP_LOCK(pthread_mutex_trylock)

void __real_free(void *memory);
void __wrap_free(void *memory)
{
    other_calls++;
    __real_free(memory);
}
/* NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses) */

enum { WIDTH = 160, STEPS = 50, CELLS = 2, MOST_STREAMS = 3 * CELLS * MOST_DEVICES };

static float parameters[1 << 19], input[STEPS * WIDTH], output[STEPS * WIDTH];
static float hidden[2 * WIDTH], cell[2 * WIDTH];
static anyrnn_layer_options layers[CELLS];
static anyrnn_stream *streams[MOST_STREAMS];
static size_t stream_count;

static void create_streams(void)
{
    static const anyrnn_type weights[] = {ANYRNN_FLOAT32, ANYRNN_FLOAT16, ANYRNN_INT8};
    device_list cpus = {0};
    open_each_isa(&cpus, 1);
    for (stream_count = 0; stream_count < cpus.count * 3 * CELLS; stream_count++) {
        size_t i = stream_count / CELLS;
        anyrnn_network_options options = {sizeof options, describe_device(cpus.devices[i / 3]).isa,
                                          weights[i % 3]};
        anyrnn_network *network;
        ASSERT_OK(anyrnn_network_create(&layers[stream_count % CELLS], parameters, &options,
                                        &network, &test_error));
        malloc_trim(0); /* or the stream would get pages that compiling has touched */
        ASSERT_OK(anyrnn_stream_create(network, &streams[stream_count], &test_error));
        anyrnn_network_destroy(network);
    }
    close_devices(&cpus);
}

static void destroy_streams(void)
{
    for (size_t i = 0; i < stream_count; i++)
        anyrnn_stream_destroy(streams[i]);
}

/* Asserts nothing itself, since that might allocate. */
static bool make_every_call(void)
{
    bool ok = true;
    for (size_t i = 0; i < stream_count; i++) {
        ok &= anyrnn_stream_run(streams[i], 1, input, output, &test_error) == ANYRNN_OK;
        ok &= anyrnn_stream_run(streams[i], STEPS, input, output, &test_error) == ANYRNN_OK;
        ok &= anyrnn_stream_get_state(streams[i], hidden, cell, NULL) == ANYRNN_OK;
        ok &= anyrnn_stream_set_state(streams[i], hidden, cell, NULL) == ANYRNN_OK;
        ok &= anyrnn_stream_run(streams[i], -1, input, output, &test_error) != ANYRNN_OK;
        anyrnn_stream_reset(streams[i]);
    }
    return ok && output[STEPS * WIDTH - 1] != 0;
}

TEST(calls_neither_allocate_nor_lock)
{
    allocations = other_calls = 0;
    create_streams();
    assert_true(allocations > 0 && other_calls > 0); /* the wrappers work */
    allocations = other_calls = 0;
    bool ok = make_every_call();
    assert_int_equal(allocations + other_calls, 0);
    assert_true(ok);
    destroy_streams();
}

static void call_where_the_kernel_kills(void *unused)
{
    (void)unused;
    struct sock_filter only_exit[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
    struct sock_fprog filter = {COUNT_OF(only_exit), only_exit};
    assert_int_equal(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    assert_int_equal(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
    _exit(make_every_call() ? EXIT_SUCCESS : EXIT_FAILURE);
}

TEST(calls_make_no_system_call)
{
    skip_under_sanitizer("address", "the sanitizer makes system calls of its own");
    skip_under_sanitizer("thread", "the sanitizer makes system calls of its own");
    create_streams();
    run_in_child(call_where_the_kernel_kills, NULL);
    destroy_streams();
}

static long page_faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

/* Other streams go first, to bring in this program's own pages and the C library's. */
TEST(the_first_calls_of_a_stream_find_its_pages_there)
{
    skip_under_sanitizer("address", "the sanitizer maps pages of its own");
    skip_under_sanitizer("thread", "the sanitizer maps pages of its own");
    create_streams();
    assert_true(make_every_call());
    /* A busy kernel may move a page at any time. A page of ours would be missing on every try. */
    enum { TRIES = 3 };
    anyrnn_stream *earlier[TRIES * MOST_STREAMS] = {0}; /* kept, so that memory is fresh */
    long faults = 1;
    for (size_t tried = 0; tried < TRIES && faults > 0; tried++) {
        for (size_t i = 0; i < stream_count; i++)
            earlier[tried * MOST_STREAMS + i] = streams[i];
        create_streams();
        long before = page_faults();
        bool ok = make_every_call();
        faults = page_faults() - before;
        assert_true(ok);
    }
    assert_int_equal(faults, 0);
    for (size_t i = 0; i < COUNT_OF(earlier); i++)
        anyrnn_stream_destroy(earlier[i]);
    destroy_streams();
}

int main(void)
{
    for (size_t i = 0; i < COUNT_OF(parameters); i++)
        input[i % COUNT_OF(input)] = parameters[i] = (float)(i * 7919 % 201) / 1000 - 0.1F;
    anyrnn_function *normed;
    anyrnn_source source = {.size = sizeof source};
    ASSERT_OK(anyrnn_cell_source("layernorm_lstm", &source.text, &test_error));
    ASSERT_OK(anyrnn_function_parse(&source, &normed, &test_error));
    layers[0] = layers[1] = (anyrnn_layer_options){sizeof *layers, .input_size = WIDTH,
                                                   .hidden_size = WIDTH, .layers = 2};
    layers[1].function = normed;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_neither_allocate_nor_lock),
        cmocka_unit_test(calls_make_no_system_call),
        cmocka_unit_test(the_first_calls_of_a_stream_find_its_pages_there),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    anyrnn_function_destroy(normed);
    return failures;
}
