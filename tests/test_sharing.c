/* test_sharing.c: threads that help each other, on a machine that seems to have many processors. */
#include "base/sharing.h"
#include "support/harness.h"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>

/* ---- The offers themselves */

enum { HELPERS = 3, PIECES = 37, ROUNDS = 200 };

typedef struct tally {
    atomic_int helped;
    int runs[PIECES]; /* plain, so that ThreadSanitizer checks the handing over */
} tally;

static work_offer offers[HELPERS + 1];
static atomic_bool is_over;

static void *keep_helping(__attribute__((unused)) void *context)
{
    offer_list list = {offers, HELPERS + 1, 0};
    while (!atomic_load(&is_over))
        if (!ar_help(&list))
            sched_yield();
    return NULL;
}

/* The owner stays in its first piece until it has had help. */
static void count_piece(const void *context, int64_t piece, bool is_helper)
{
    tally *counts = (tally *)context;
    counts->runs[piece]++;
    if (is_helper)
        atomic_fetch_add_explicit(&counts->helped, 1, memory_order_relaxed);
    while (atomic_load_explicit(&counts->helped, memory_order_relaxed) == 0)
        sched_yield();
}

TEST(each_piece_is_done_once_before_the_owner_goes_on)
{
    pthread_t helpers[HELPERS];
    for (int i = 0; i < HELPERS; i++)
        assert_int_equal(pthread_create(&helpers[i], NULL, keep_helping, NULL), 0);
    for (int round = 0; round < ROUNDS; round++) {
        int count = 2 + round % (PIECES - 1);
        tally counts = {0};
        ar_do_pieces(&offers[round % (HELPERS + 1)], count, count_piece, &counts);
        for (int piece = 0; piece < PIECES; piece++)
            assert_int_equal(counts.runs[piece], piece < count);
    }
    atomic_store(&is_over, true);
    for (int i = 0; i < HELPERS; i++)
        assert_int_equal(pthread_join(helpers[i], NULL), 0);
}

/* ---- Products. Who gets a piece is a race, so the linker's --wrap lets a test decide. */

static enum { BY_RACE, ALL_BY_OWNER, ALL_AS_HELPER } dealing;
static atomic_int offered;

__typeof__(ar_do_pieces) real_do_pieces __asm__("__real_ar_do_pieces");
__typeof__(ar_do_pieces) deal_pieces __asm__("__wrap_ar_do_pieces");

void deal_pieces(work_offer *offer, int64_t count, piece_work *work, const void *context)
{
    if (dealing == BY_RACE) {
        real_do_pieces(offer, count, work, context);
        return;
    }
    atomic_fetch_add(&offered, 1);
    bool is_helper = dealing == ALL_AS_HELPER;
    for (int64_t i = 0; i < count; i++)
        work(context, is_helper ? count - 1 - i : i, is_helper);
}

static void assert_help_changes_no_bits(const layer_problem *problem, anyrnn_device *device)
{
    anyrnn_layer *layer = create_layer(problem, device);
    anyrnn_tape *tape = create_tape();
    layer_trial alone = trial_prepare(problem, tape);
    dealing = ALL_BY_OWNER;
    atomic_store(&offered, 0);
    assert_trial_runs(&alone, layer);
    assert_true(atomic_load(&offered) > 0);
    assert_trial_correct(&alone);
    for (int i = 0; i < 2; i++) {
        dealing = i == 0 ? ALL_AS_HELPER : BY_RACE;
        layer_trial helped = trial_prepare(problem, tape);
        assert_trial_runs(&helped, layer);
        assert_same_bits(&alone, &helped);
        trial_release(&helped);
    }
    trial_release(&alone);
    anyrnn_tape_destroy(tape);
    anyrnn_layer_destroy(layer);
}

static void assert_help_changes_no_bits_on_any_isa(layer_case spec, int32_t threads)
{
    layer_problem *problem = problem_create(spec);
    device_list list = {0};
    open_each_isa(&list, threads);
    for (size_t i = 0; i < list.count; i++)
        assert_help_changes_no_bits(problem, list.devices[i]);
    close_devices(&list);
    problem_destroy(problem);
}

TEST(a_team_helps_its_members)
{
    assert_help_changes_no_bits_on_any_isa(wide_case(), 3);
}

/* The directions' input gradients are also summed by a loop without states, in slices. */
TEST(directions_and_lanes_help_each_other)
{
    layer_case spec = {
        .options = {.input_size = 70, .hidden_size = 72, .direction = ANYRNN_BIDIRECTIONAL},
        .steps = 40,
        .batch = 26,
        .features = WITH_RAGGED,
        .seed = 2};
    assert_help_changes_no_bits_on_any_isa(spec, 2);
    assert_help_changes_no_bits_on_any_isa(spec, 5);
}

/* ---- Every thread here seems to run on one processor. */

enum { SHARED_PROCESSOR = 1 };
static pthread_t host_thread;
static atomic_int moves, returns, host_changes;

int same_processor(void) __asm__("__wrap_sched_getcpu");
int note_affinity(pid_t task, size_t size,
                  const cpu_set_t *mask) __asm__("__wrap_sched_setaffinity");

int same_processor(void)
{
    return SHARED_PROCESSOR;
}

int note_affinity(pid_t task, size_t size, const cpu_set_t *mask)
{
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    atomic_fetch_add(&host_changes, task != 0 || pthread_equal(pthread_self(), host_thread));
    atomic_fetch_add(&returns, CPU_EQUAL_S(size, mask, &allowed));
    CPU_CLR(SHARED_PROCESSOR, &allowed);
    atomic_fetch_add(&moves, CPU_EQUAL_S(size, mask, &allowed));
    return 0;
}

TEST(a_worker_leaves_its_wakers_processor_and_keeps_its_mask)
{
    layer_problem *problem = problem_create(wide_case());
    anyrnn_device *device = open_cpu(NULL, 3);
    anyrnn_layer *layer = create_layer(problem, device);
    assert_layer_solves(layer, problem);
    anyrnn_layer_destroy(layer);
    anyrnn_device_close(device); /* which ends the workers */
    problem_destroy(problem);
    assert_true(atomic_load(&moves) >= 2);
    assert_int_equal(atomic_load(&returns), atomic_load(&moves));
    assert_int_equal(atomic_load(&host_changes), 0);
}

/* ---- Workers that a call doesn't need */

enum { STARTED = 6, NEEDED = 2, SMALL_CALLS = 2000 };

static void note_sleeps(void *sleeps, int index, __attribute__((unused)) int count)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    ((long *)sleeps)[index] = usage.ru_nvcsw;
}

/* One that is woken in vain goes to sleep again, and the system counts that. */
TEST(a_call_leaves_the_other_workers_asleep)
{
    static const lent_threads none;
    long before[STARTED], between[NEEDED], after[STARTED];
    ar_pool_enter();
    ar_parallel(&none, STARTED, note_sleeps, before);
    for (int call = 0; call < SMALL_CALLS; call++)
        ar_parallel(&none, NEEDED, note_sleeps, between);
    ar_parallel(&none, STARTED, note_sleeps, after);
    ar_pool_leave();
    for (int i = NEEDED; i < STARTED; i++)
        assert_in_range(after[i] - before[i], 0, 20);
}

int main(void)
{
    host_thread = pthread_self();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_worker_leaves_its_wakers_processor_and_keeps_its_mask),
        cmocka_unit_test(a_call_leaves_the_other_workers_asleep),
        cmocka_unit_test(each_piece_is_done_once_before_the_owner_goes_on),
        cmocka_unit_test(a_team_helps_its_members),
        cmocka_unit_test(directions_and_lanes_help_each_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
