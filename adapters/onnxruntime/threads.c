/* threads.c: a parallel region, in OpenMP's sense, on top of ONNX Runtime's parallel loop.
 *
 * A region's threads wait for each other, but a loop's iterations may run one after another, and
 * the runtime doesn't tell how many threads it has. So a region starts with a roll call: it waits
 * briefly for as many threads as came last time, and then runs on those that are there. */
#include "threads.h"

#include "clock.h"

enum { PATIENCE_NS = 500000 }; /* enough to wake sleeping threads */

typedef struct region {
    void (*work)(void *);
    void *argument;
    int expected;
    long long serial;
    atomic_int arrived; /* latecomers too */
    atomic_int members; /* 0 until the roll call is over */
} region;

static atomic_llong regions_started;

static _Thread_local struct {
    borrowed_threads *session;
    const OrtKernelContext *context;
    long long last_region;
    int number, count;
} self;

static int call_roll(region *team)
{
    int64_t deadline = nanoseconds() + PATIENCE_NS;
    while (!atomic_load(&team->members)) {
        int arrived = atomic_load(&team->arrived);
        if (arrived >= team->expected || nanoseconds() > deadline)
            atomic_compare_exchange_strong(&team->members, &(int){0}, arrived);
    }
    return atomic_load(&team->members);
}

static void join(void *argument, size_t iteration)
{
    (void)iteration;
    region *team = argument;
    if (self.last_region == team->serial)
        return;
    self.last_region = team->serial;
    self.number = atomic_fetch_add(&team->arrived, 1);
    self.count = call_roll(team);
    if (self.number < self.count)
        team->work(team->argument);
}

static void run_region(void (*work)(void *), void *argument, unsigned threads, unsigned flags)
{
    (void)flags;
    int seen = atomic_load(&self.session->last_seen);
    region team = {.work = work,
                   .argument = argument,
                   .expected = seen > 0 && seen < (int)threads ? seen : (int)threads,
                   .serial = atomic_fetch_add(&regions_started, 1) + 1};
    /* The loop fails only if `join` throws. */
    ort.ReleaseStatus(ort.KernelContext_ParallelFor(self.context, join, threads, 0, &team));
    int arrived = atomic_load(&team.arrived);
    /* A small region that was full says nothing about the threads that it didn't ask for. */
    if (arrived < (int)threads || (seen > 0 && arrived > seen))
        atomic_store(&self.session->last_seen, arrived);
}

static int thread_count(void)
{
    return self.count;
}

static int thread_number(void)
{
    return self.number;
}

void borrow_threads(anyrnn_device_options *options)
{
    options->openmp_parallel = run_region;
    options->openmp_thread_count = thread_count;
    options->openmp_thread_number = thread_number;
}

void lend_threads(borrowed_threads *session, const OrtKernelContext *context)
{
    self.session = session;
    self.context = context;
}
