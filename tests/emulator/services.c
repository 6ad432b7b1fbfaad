/* services.c: the table that kernels call, with its counters and asynchronous copies. */
#include "grid.h"
#include "numbers.h"

#include <stdlib.h>

/* ---- Deliveries */

size_t shared_offset(const char *what, const void *address, size_t bytes)
{
    size_t offset = (uintptr_t)address - (uintptr_t)running->place.shared;
    size_t limit = running_launch->shared_bytes;
    REQUIRE(offset < limit && bytes <= limit - offset,
            "%s at byte %td of shared memory is outside the launch's %zu", what, (ptrdiff_t)offset,
            limit);
    REQUIRE(offset % bytes == 0, "%s at byte %zu of shared memory is misaligned", what, offset);
    return offset;
}

void post(deliveries *among, char *to, const void *value, uint32_t bytes, uint32_t phase)
{
    if (among->count == among->capacity) {
        among->capacity = 2 * among->capacity + 4;
        delivery *longer = realloc(among->list, among->capacity * sizeof *longer);
        REQUIRE(longer, "the host has no memory left");
        among->list = longer;
    }
    delivery *made = &among->list[among->count++];
    *made = (delivery){.to = to, .bytes = bytes, .phase = phase};
    memcpy(made->value, value, bytes);
    emulator_spoil(to, bytes);
}

void land(deliveries *among, uint32_t phase)
{
    size_t landed = 0;
    for (; landed < among->count && among->list[landed].phase < phase; landed++)
        memcpy(among->list[landed].to, among->list[landed].value, among->list[landed].bytes);
    among->count -= landed;
    if (landed)
        memmove(among->list, among->list + landed, among->count * sizeof *among->list);
}

static void start_copy(void *shared, const void *global)
{
    enum { PACKET = 16 };
    shared_offset("a copy", shared, PACKET);
    REQUIRE((uintptr_t)global % PACKET == 0, "a copy from %p is misaligned", global);
    emulator_require_memory("a copy into shared memory", global, PACKET);
    post(&running->copies, shared, global, PACKET, 0);
}

static void finish_copies(void)
{
    land(&running->copies, 1);
}

/* ---- Counters. A thread that keeps reading while none is raised is polling, and sleeps. It may be
 * mistaken for that, so a deadlock is declared only after waking it many times in vain. */

enum { FREE_POLLS = 4, MOST_VAIN_WAKINGS = 1000 };
static fiber *pollers;
static uint32_t raises, vain_wakings;

static void raise_counter(unsigned *global)
{
    emulator_require_memory("a counter", global, sizeof *global);
    ++*global;
    raises++;
    vain_wakings = 0;
    wake_all(&pollers);
    give_way();
}

static unsigned read_counter(const unsigned *global)
{
    if (running->raises_seen != raises)
        running->idle_polls = 0;
    else if (++running->idle_polls > FREE_POLLS)
        wait_among(&pollers, "read_counter");
    running->raises_seen = raises;
    return *global;
}

/* It wakes nobody, so that senders get as far ahead of readers as they can. */
static void publish(unsigned long long *global, unsigned long long value)
{
    REQUIRE((uintptr_t)global % sizeof value == 0, "a word published at %p is misaligned",
            (void *)global);
    emulator_require_memory("a published word", global, sizeof value);
    *global = value;
    vain_wakings = 0;
}

static void yield(void)
{
    wait_among(&pollers, "poll");
}

bool wake_pollers(void)
{
    vain_wakings = pollers ? vain_wakings + 1 : 0;
    if (!pollers || vain_wakings > MOST_VAIN_WAKINGS)
        return false;
    wake_all(&pollers);
    return true;
}

/* ---- The rest */

static const thread_place *place(void)
{
    return &running->place;
}

static void sync_block(void)
{
    arrive(&running->warp->block->all_threads, "sync_block");
}

static void sync_cluster(void)
{
    arrive(&running->warp->block->cluster[0]->whole_cluster, "sync_cluster");
}

const kernel_services services = {
    .place = place,
    .sync_block = sync_block,
    .sync_cluster = sync_cluster,
    .shuffle = shuffle,
    .mma = mma,
    .raise_counter = raise_counter,
    .read_counter = read_counter,
    .publish = publish,
    .yield = yield,
    .start_copy = start_copy,
    .finish_copies = finish_copies,
    .create_bell = create_bell,
    .arm_bell = arm_bell,
    .await_bell = await_bell,
    .send = send_to_member,
    .from_float16 = from_float16,
    .to_float16 = to_float16,
    .to_bfloat16 = to_bfloat16,
    .to_tf32 = to_tf32,
    .rough_tanh = rough_tanh,
    .quick_exp2 = quick_exp2,
    .quick_reciprocal = quick_reciprocal,
    .fault = emulator_fault,
};
