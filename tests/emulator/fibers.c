/* fibers.c: switches between a kernel's threads. The warp with the highest priority runs until all
 * its lanes wait, so some warps and blocks get as far ahead as the kernel's barriers allow. */
#include "grid.h"

enum { MOST_READY_WARPS = 1 << 14, SAVED_REGISTERS = 6 };

fiber *running;
static void *host_stack_pointer;
static warp *ready_warps[MOST_READY_WARPS];
static size_t ready_count;
static bool last_lane_first;

/* Unlike swapcontext, this makes no system call. It is written for x86-64. */
void switch_stacks(void **save, void *resume);
__asm__(".pushsection .text\n"
        ".globl switch_stacks\n"
        ".hidden switch_stacks\n"
        ".type switch_stacks, @function\n"
        "switch_stacks:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi)\n"
        "mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "ret\n"
        ".popsection");

void start_fiber(fiber *thread, char *stack_top, void (*body)(void))
{
    uintptr_t *top = (uintptr_t *)stack_top;
    top[-1] = 0; /* where a debugger's backtrace ends */
    top[-2] = (uintptr_t)body;
    thread->stack_pointer = top - 2 - SAVED_REGISTERS;
    make_ready(thread->warp, 1U << lane_of(thread));
}

void make_ready(warp *in, uint32_t lanes)
{
    in->ready |= lanes;
    if (in->listed)
        return;
    REQUIRE(ready_count < MOST_READY_WARPS, "the grid is too large for the emulator");
    in->listed = true;
    ready_warps[ready_count++] = in;
}

static uint32_t rank_of(const warp *candidate)
{
    return candidate->block->priority * PRIORITIES + candidate->priority;
}

static void reshuffle(warp *chosen)
{
    chosen->priority = draw(PRIORITIES);
    if (draw(8) == 0)
        chosen->block->priority = draw(PRIORITIES);
}

static warp *pick_warp(void)
{
    warp *best = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < ready_count; i++) {
        warp *each = ready_warps[i];
        each->listed = each->ready != 0;
        if (!each->listed)
            continue;
        ready_warps[kept++] = each;
        if (!best || rank_of(each) > rank_of(best))
            best = each;
    }
    ready_count = kept;
    if (best && draw(8) == 0)
        reshuffle(best);
    last_lane_first = draw(2);
    return best;
}

/* Leaves the caller's stack for a ready lane of `in`, or for the host if that is NULL. */
static void switch_to(warp *in, void **save)
{
    fiber *previous = running;
    running = NULL;
    if (in) {
        int lane = last_lane_first ? 31 - __builtin_clz(in->ready) : __builtin_ctz(in->ready);
        in->ready &= ~(1U << lane);
        running = &in->lanes[lane];
    }
    if (running != previous)
        switch_stacks(save, running ? running->stack_pointer : host_stack_pointer);
}

void run_ready_fibers(void)
{
    switch_to(pick_warp(), &host_stack_pointer);
}

void suspend(const char *awaits)
{
    running->awaits = awaits;
    switch_to(running->warp->ready ? running->warp : pick_warp(), &running->stack_pointer);
}

void wait_among(fiber **waiters, const char *awaits)
{
    running->next_waiter = *waiters;
    *waiters = running;
    suspend(awaits);
}

void wake_all(fiber **waiters)
{
    for (fiber *each = *waiters; each; each = each->next_waiter)
        make_ready(each->warp, 1U << lane_of(each));
    *waiters = NULL;
}

void give_way(void)
{
    if (draw(2))
        return;
    make_ready(running->warp, 1U << lane_of(running));
    switch_to(pick_warp(), &running->stack_pointer);
}
