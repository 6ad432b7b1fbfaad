/* bells.c: mbarriers that count bytes, and the sends between the blocks of a cluster. A send spoils
 * its target at once, and lands only when the receiver has awaited its phase. */
#include "grid.h"

#include <string.h>

enum { MOST_BYTES_DUE = (1 << 20) - 1 };
/* A bell's own 8 bytes hold this plus its number, so overwriting them shows. */
static const uint64_t bell_tag = 0x7ff9be117ff90000;

static bell *bell_at(block *in, const void *address)
{
    uint64_t tag;
    memcpy(&tag, in->shared + shared_offset("a bell", address, sizeof tag), sizeof tag);
    REQUIRE(tag - bell_tag < in->bell_count, "a bell was not created yet, or was overwritten");
    return &in->bells[tag - bell_tag];
}

void create_bell(void *address)
{
    block *own = running->warp->block;
    shared_offset("a bell", address, sizeof bell_tag);
    REQUIRE(own->bell_count < MOST_BELLS, "more bells than the emulator's %d", MOST_BELLS);
    uint64_t tag = bell_tag + own->bell_count;
    memcpy(address, &tag, sizeof tag);
    bell *made = &own->bells[own->bell_count++];
    *made = (bell){.sent = made->sent};
}

static void count_bytes(bell *of, int64_t change)
{
    of->bytes_due += change;
    REQUIRE(of->bytes_due >= -MOST_BYTES_DUE && of->bytes_due <= MOST_BYTES_DUE,
            "a bell's count of bytes overflows");
    if (!of->armed || of->bytes_due != 0)
        return;
    of->armed = false;
    of->phase++;
    wake_all(&of->waiters);
    give_way();
}

void arm_bell(void *address, unsigned bytes)
{
    bell *own = bell_at(running->warp->block, address);
    REQUIRE(!own->armed, "a bell was armed twice in phase %u, with %ld bytes due", own->phase,
            (long)own->bytes_due);
    own->armed = true;
    count_bytes(own, bytes);
}

void await_bell(void *address, unsigned parity)
{
    bell *own = bell_at(running->warp->block, address);
    REQUIRE(parity <= 1, "the parity %u is not 0 or 1", parity);
    while (own->phase % 2 == parity)
        wait_among(&own->waiters, own->armed ? "await_bell" : "await_bell, begun before arm_bell");
    land(&own->sent, own->phase);
}

void send_to_member(int member, void *to, const void *value, unsigned bytes, void *address)
{
    REQUIRE(member >= 0 && (uint32_t)member < running_launch->cluster,
            "a send to member %d of a cluster of %u", member, running_launch->cluster);
    block *receiver = running->warp->block->cluster[member];
    REQUIRE(receiver->all_threads.expected > 0, "a send to member %d, which has exited", member);
    bell *rung = bell_at(receiver, address);
    char *target = receiver->shared + shared_offset("a send", to, bytes);
    post(&rung->sent, target, value, bytes, rung->phase);
    count_bytes(rung, -(int64_t)bytes);
}

void require_nothing_in_flight(const block *exiting)
{
    for (uint32_t i = 0; i < exiting->bell_count; i++)
        REQUIRE(exiting->bells[i].sent.count == 0,
                "the block has exited without awaiting %zu sends to it",
                exiting->bells[i].sent.count);
}
