/* grid.c: runs a launch. The blocks of a cooperative grid or of a cluster live together, and others
 * one at a time, in a shuffled order. */
#include "grid.h"

#include <stdio.h>
#include <sys/mman.h>

enum { MOST_RESIDENT = 512, SHARED_CAPACITY = 256 * 1024, SHARED_ALIGNMENT = 128, MARGIN = 1024 };
/* The compiler refuses frames near this size. The odd part spreads stacks over the cache's sets. */
enum { STACK_BYTES = 256 * 1024 + 576 };

const launch *running_launch;
static block *resident[MOST_RESIDENT];

static block *create_block(void)
{
    block *made = emulator_allocate(sizeof *made);
    char *shared = reserve(SHARED_CAPACITY + 2 * SHARED_REACH) + SHARED_REACH;
    protect(shared, SHARED_CAPACITY, true);
    made->shared_end = shared + SHARED_CAPACITY;
    size_t stack_bytes = (size_t)STACK_BYTES * MOST_WARPS * LANES;
    made->stacks = reserve(stack_bytes);
    protect(made->stacks, stack_bytes, true);
    madvise(made->stacks, stack_bytes, MADV_NOHUGEPAGE);
    return made;
}

/* ---- Barriers. As on the hardware, a thread that has exited counts as arrived. */

static bool open_if_full(barrier *at)
{
    if (at->arrived < at->expected)
        return false;
    at->arrived = 0;
    wake_all(&at->waiters);
    return true;
}

void arrive(barrier *at, const char *name)
{
    at->arrived++;
    if (open_if_full(at))
        give_way();
    else
        wait_among(&at->waiters, name);
}

static void withdraw(barrier *from)
{
    from->expected--;
    open_if_full(from);
}

/* ---- A block's life */

static void check_exit(const block *of)
{
    const char *end = of->shared + running_launch->shared_bytes;
    REQUIRE(is_spoiled(of->shared - MARGIN, MARGIN), "the block wrote before its shared memory");
    REQUIRE(is_spoiled(end, of->shared_end - end),
            "the block wrote past its %u bytes of shared memory", running_launch->shared_bytes);
    require_nothing_in_flight(of);
}

static void run_thread(void)
{
    running_launch->kernel->entry->run(running_launch + 1);
    REQUIRE(running->copies.count == 0, "a thread exited before its copies had finished");
    block *own = running->warp->block;
    withdraw(&own->all_threads);
    withdraw(&own->cluster[0]->whole_cluster);
    if (own->all_threads.expected == 0)
        check_exit(own);
    suspend(NULL);
}

static void start_threads(block *in, uint32_t index)
{
    for (uint32_t thread = 0; thread < running_launch->threads; thread++) {
        warp *own = &in->warps[thread / LANES];
        if (thread % LANES == 0) {
            own->block = in;
            own->priority = draw(PRIORITIES);
        }
        fiber *made = &own->lanes[thread % LANES];
        made->warp = own;
        made->place = (thread_place){(int)thread, index, running_launch->blocks, in->shared};
        made->idle_polls = 0;
        made->copies.count = 0;
        start_fiber(made, in->stacks + (size_t)(thread + 1) * STACK_BYTES, run_thread);
    }
}

static void start_block(uint32_t slot, uint32_t index)
{
    const launch *of = running_launch;
    if (!resident[slot])
        resident[slot] = create_block();
    block *made = resident[slot];
    size_t bytes = of->shared_bytes + -(size_t)of->shared_bytes % SHARED_ALIGNMENT;
    made->shared = made->shared_end - bytes;
    emulator_spoil(made->shared - MARGIN, MARGIN + bytes);
    made->priority = draw(PRIORITIES);
    made->all_threads = (barrier){.expected = of->threads};
    made->whole_cluster = (barrier){.expected = of->threads * of->cluster};
    made->cluster = &resident[slot - slot % of->cluster];
    made->bell_count = 0;
    start_threads(made, index);
}

/* ---- The grid */

static bool all_exited(uint32_t count)
{
    for (uint32_t slot = 0; slot < count; slot++) {
        if (resident[slot]->all_threads.expected > 0)
            return false;
    }
    return true;
}

static const char *awaited_by(const block *in, uint32_t thread)
{
    return in->warps[thread / LANES].lanes[thread % LANES].awaits;
}

static void print_waits(const block *in)
{
    uint32_t first = 0;
    for (uint32_t thread = 1; thread <= running_launch->threads; thread++) {
        const char *awaits = awaited_by(in, first);
        if (thread < running_launch->threads && awaited_by(in, thread) == awaits)
            continue;
        fprintf(stderr, "block %u, threads %u to %u: %s\n", in->warps[0].lanes[0].place.block,
                first, thread - 1, awaits ? awaits : "exited");
        first = thread;
    }
}

static void run_together(uint32_t first, uint32_t count)
{
    for (uint32_t slot = 0; slot < count; slot++)
        start_block(slot, first + slot);
    do
        run_ready_fibers();
    while (wake_pollers());
    if (all_exited(count))
        return;
    for (uint32_t slot = 0; slot < count; slot++)
        print_waits(resident[slot]);
    emulator_fault("kernel %s: deadlock", running_launch->kernel->name);
}

void run_grid(const launch *of)
{
    uint32_t together = of->cooperative ? of->blocks : of->cluster;
    REQUIRE(together <= MOST_RESIDENT && of->shared_bytes <= SHARED_CAPACITY - MARGIN,
            "%s is too large for the emulator", of->kernel->name);
    running_launch = of;
    uint64_t groups = of->blocks / together;
    uint64_t group = draw((uint32_t)groups);
    const uint64_t strides[] = {1, groups - 1, 2147483659 /* a prime above any count */};
    uint64_t stride = strides[draw(3)];
    for (uint64_t done = 0; done < groups; done++, group = (group + stride) % groups)
        run_together((uint32_t)group * together, together);
    running_launch = NULL;
}
