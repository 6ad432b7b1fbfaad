/* exchange.cuh: how the threads of a team show each other their columns and partial sums.
 *
 * Each exchange in a step has a *mailbox* in every member's shared memory. Threads put their
 * pieces, and then the whole block posts and waits; work between those two hides behind the
 * delivery. */
#pragma once
#include "rows.cuh"

enum schedule { BLOCK, CLUSTER, GRID };

/* Mailboxes start on a line, since copies into any other place are several times slower. */
enum { CACHE_LINE = 128 };

/* A grid's team has an *office* in global memory, which is cleared before a call's first chunk: a
 * line with a counter and where that stood after the last launch, then two copies of each mailbox.
 *
 * A counter takes three trips to memory: to finish the pieces, to raise it, and to copy them. With
 * TAGS there is one. Each word travels with the number of its round, so the copies are twice as
 * large, and readers poll the words themselves. */
template <class L> struct channel {
    char *office;
    u32 posted = 0; /* by all members together; it may wrap around */
    static constexpr bool COUNTS = L::SCHEDULE == (int)GRID && !L::TAGS;

    DEVICE channel(const seat<L> &at, char *offices) : office(offices + at.team * L::OFFICE_BYTES)
    {
        if (COUNTS)
            posted = ((u32 *)office)[1];
    }

    DEVICE void leave(const seat<L> &at) const
    {
        if (COUNTS && at.member == 0 && at.thread == 0)
            ((u32 *)office)[1] = posted;
        if (L::SCHEDULE == (int)CLUSTER)
            meet();
    }

    /* After the mailboxes are made. */
    DEVICE void meet() const
    {
#if __CUDA_ARCH__ >= 900
        if constexpr (L::SCHEDULE == (int)CLUSTER)
            return sync_cluster();
#endif
        sync_block();
    }
};

/* A line with two bells and then COPIES of BYTES lie at PLACE in shared memory. Each round brings
 * ROWS of FILLED bytes, PITCH apart; the others stay 0. A sender is at most one round ahead of any
 * reader. */
template <class L, int PLACE, int BYTES, int COPIES, int ROWS, int FILLED, int PITCH>
struct mailbox {
    static constexpr int SCHEDULE = L::SCHEDULE, TAGS = L::TAGS, SENT = ROWS * FILLED;
    channel<L> &team;
    u32 round = 0;
    const char *arrived;

    static DEVICE u64 *bell(int copy) { return (u64 *)(shared_memory() + PLACE) + copy; }
    DEVICE char *inbox() const
    {
        return shared_memory() + PLACE + CACHE_LINE + round % COPIES * BYTES;
    }

    DEVICE char *outbox() const
    {
        return SCHEDULE == GRID
                   ? team.office + CACHE_LINE + (1 + TAGS) * (2 * PLACE + round % 2 * BYTES)
                   : inbox();
    }

    /* Cleared memory has 0. An earlier chunk left its last two, which are above 2. */
    DEVICE u32 tag() const { return round + 1; }

    template <int COUNT> DEVICE void put_tagged(int offset, const u32 (&words)[COUNT]) const
    {
        UNROLLED
        for (int i = 0; i < COUNT; i++)
            publish((u64 *)(outbox() + 2 * offset) + i, (u64)tag() << 32 | words[i]);
    }

    DEVICE mailbox(channel<L> &shared) : team(shared)
    {
        for (int i = thread_index(); i < COPIES * BYTES / 16; i += L::THREADS)
            ((packet *)inbox())[i] = {};
#if __CUDA_ARCH__ >= 900
        if (SCHEDULE == CLUSTER && thread_index() < COPIES) {
            create_bell(bell(thread_index()));
            arm_bell(bell(thread_index()), SENT);
        }
#endif
    }

    /* SHARERS adjacent lanes have the same pieces, and share out the members. A send can only be
     * skipped by a branch, which nothing overlaps, so pieces that are ready together go together.
     */
    template <int SHARERS, class Piece, int COUNT>
    DEVICE void broadcast(int offset, int stride, const Piece (&pieces)[COUNT], bool has_them)
    {
#if __CUDA_ARCH__ >= 900
        UNROLLED
        for (int first = 0; first < L::MEMBERS; first += SHARERS) {
            int member = first + thread_index() % SHARERS;
            if (!has_them || member >= L::MEMBERS)
                break;
            UNROLLED
            for (int i = 0; i < COUNT; i++)
                send(member, (Piece *)(inbox() + offset + i * stride), pieces[i], bell(round % 2));
        }
#endif
    }

    DEVICE void post()
    {
        sync_block();
        if (team.COUNTS && thread_index() == 0)
            raise_counter((u32 *)team.office);
    }

    template <int FIRST, int END> DEVICE void start_copies() const
    {
        for (int i = FIRST / 16 + thread_index(); i < END / 16; i += L::THREADS)
            start_copy((packet *)inbox() + i, (const packet *)outbox() + i);
    }

    /* A thread asks for all its words at once, and then again for those that weren't there. */
    DEVICE void take_tagged() const
    {
        constexpr int WORDS = SENT / 4, TAKEN = (WORDS + L::THREADS - 1) / L::THREADS;
        u64 pairs[TAKEN];
        UNROLLED
        for (int i = 0; i < TAKEN; i++)
            pairs[i] = (u64)(takes_word(i) ? ~tag() : tag()) << 32;
        for (;; yield()) {
            UNROLLED
            for (int i = 0; i < TAKEN; i++)
                if (pairs[i] >> 32 != tag())
                    pairs[i] = poll((const u64 *)outbox() + place_of_word(i));
            bool has_all = true;
            UNROLLED
            for (int i = 0; i < TAKEN; i++)
                has_all &= pairs[i] >> 32 == tag();
            if (has_all)
                break;
        }
        UNROLLED
        for (int i = 0; i < TAKEN; i++)
            if (takes_word(i))
                ((u32 *)inbox())[place_of_word(i)] = (u32)pairs[i];
        sync_block();
    }

    static DEVICE bool takes_word(int i)
    {
        return (i + 1) * L::THREADS <= SENT / 4 || i * L::THREADS + thread_index() < SENT / 4;
    }

    static DEVICE int place_of_word(int i)
    {
        constexpr u32 ROW = FILLED / 4, GAP = (PITCH - FILLED) / 4;
        u32 word = i * L::THREADS + thread_index();
        return word + (ROW % L::THREADS == 0 ? i * L::THREADS : word) / ROW * GAP;
    }

    /* With a counter, only the EARLY bytes are there before wait_for_rest. */
    template <int EARLY = BYTES> DEVICE void wait()
    {
        if constexpr (TAGS != 0) {
            take_tagged();
        } else if constexpr (SCHEDULE == GRID) {
            team.posted += L::MEMBERS;
            while (thread_index() == 0 &&
                   (int)(read_counter((u32 *)team.office) - team.posted) < 0) {
            }
            sync_block();
            start_copies<0, EARLY>();
            wait_for_rest();
            start_copies<EARLY, BYTES>();
        }
#if __CUDA_ARCH__ >= 900
        if constexpr (SCHEDULE == CLUSTER) {
            await_bell(bell(round % 2), round / 2 % 2);
            if (thread_index() == L::THREADS - 1)
                arm_bell(bell(round % 2), SENT);
        }
#endif
        arrived = inbox();
        round++;
    }

    static DEVICE void wait_for_rest()
    {
        finish_copies();
        sync_block();
    }
};

/* ---- The terms of a product, as type T. Terms take whole multiples of 8 columns, ending in zeros.
 */

/* Where a lane has half a word, the even lanes get their neighbours' halves too. */
template <class T, int RUN> DEVICE run<T, RUN> in_whole_words(run<T, RUN> part)
{
    if constexpr (run<T, RUN>::BYTES == 2)
        part.held.words[0] |= shuffle_xor(part.held.words[0], 1) << 16;
    return part;
}

/* Gives each of the lanes that have parts of one packet the whole of it. */
template <class T, int RUN> DEVICE packet gather_packet(run<T, RUN> part)
{
    constexpr int BYTES = run<T, RUN>::BYTES, SHARERS = 16 / BYTES;
    part = in_whole_words(part);
    int first_lane = thread_index() % 32 / SHARERS * SHARERS;
    packet whole;
    UNROLLED
    for (int w = 0; w < 4; w++) {
        u32 word = part.held.words[w % run<T, RUN>::WORDS];
        whole.words[w] = SHARERS == 1 ? word : shuffle(word, first_lane + w * 4 / BYTES);
    }
    return whole;
}

template <class T, int RUN, class C>
DEVICE run<T, RUN> run_from(const real (&value)[C::COUNT], int first, const C &own)
{
    run<T, RUN> part;
    UNROLLED
    for (int j = 0; j < RUN; j++)
        part.set(j, C::ALL % 8 == 0 || own.owns(first + j) ? value[(first + j) % C::COUNT] : 0);
    return part;
}

/* Successive terms of one width. `start` is in bytes: their first column, in this thread's row. */
template <class T, class Mailbox, class L, class C, class... Terms>
DEVICE void put_terms(Mailbox &box, int start, const C &own, const seat<L> &at,
                      const Terms &...terms)
{
    constexpr int ELEMENT = sizeof(typename T::bits), RUN = least(C::VECTOR, 16 / ELEMENT);
    constexpr int PADDED = (C::ALL + 7) / 8 * 8;
    UNROLLED
    for (int i = 0; i < C::OWNED; i += RUN) {
        int column = own.owned(i), offset = start + column * ELEMENT;
        bool has_them = at.has_row && own.is_in_slice(i) && column < PADDED;
        if constexpr (Mailbox::SCHEDULE == CLUSTER) {
            const packet packets[] = {gather_packet(run_from<T, RUN>(terms, i, own))...};
            box.template broadcast<16 / (RUN * ELEMENT)>(offset & ~15, PADDED * ELEMENT, packets,
                                                         has_them);
        } else if constexpr (Mailbox::TAGS != 0) {
            const run<T, RUN> runs[] = {in_whole_words(run_from<T, RUN>(terms, i, own))...};
            UNROLLED
            for (int t = 0; t < sizeof...(terms); t++)
                if (has_them && offset % 4 == 0)
                    box.put_tagged(offset + t * PADDED * ELEMENT, runs[t].held.words);
        } else {
            const run<T, RUN> runs[] = {run_from<T, RUN>(terms, i, own)...};
            UNROLLED
            for (int t = 0; t < sizeof...(terms); t++)
                if (has_them)
                    runs[t].write(box.outbox() + offset + t * PADDED * ELEMENT);
        }
    }
}

/* ---- Partial results of reductions: one from each warp of a row, in each member. */

template <class L> struct parts {
    static constexpr int SHARERS = least<int>(L::LANES, 32), WARPS = L::LANES / SHARERS;
    static constexpr int COUNT = L::MEMBERS * WARPS;

    static DEVICE int first_of(int reduction, const seat<L> &at)
    {
        return (reduction * L::ROWS + (at.has_row ? at.row : 0)) * COUNT;
    }
};

template <class Mailbox, class L>
DEVICE void put_part(Mailbox &box, int reduction, real part, const seat<L> &at)
{
    typedef parts<L> P;
    int index = P::first_of(reduction, at) + at.member * P::WARPS + at.lane / P::SHARERS;
    u32 words[sizeof(real) / 4];
    UNROLLED
    for (int i = 0; i < sizeof(real) / 4; i++)
        words[i] = bits_of(part) >> 32 * i;
    if constexpr (Mailbox::SCHEDULE == CLUSTER)
        box.template broadcast<P::SHARERS>(index * sizeof(real), 4, words, at.has_row);
    else if (!at.has_row || at.lane % P::SHARERS != 0)
        return;
    else if constexpr (Mailbox::TAGS != 0)
        box.put_tagged(index * sizeof(real), words);
    else
        ((real *)box.outbox())[index] = part;
}

/* Merges part(index) over all the parts. Every thread does so in the same order, and so gets the
 * same bits. */
template <class By, class L, class Part> DEVICE real merge_each(const seat<L> &at, Part part)
{
    typedef parts<L> P;
    constexpr int READERS = P::COUNT <= 16 ? 1 : P::SHARERS;
    real merged = By::neutral();
    UNROLLED
    for (int first = 0; first < P::COUNT; first += READERS) {
        int index = first + at.lane % READERS;
        merged = By::merge(merged, index < P::COUNT ? part(index) : By::neutral());
    }
    return merge_lanes<By, READERS>(merged);
}

template <class By, class Mailbox, class L>
DEVICE real merge_parts(const Mailbox &box, int reduction, const seat<L> &at)
{
    const real *all = (const real *)box.arrived + parts<L>::first_of(reduction, at);
    return merge_each<By>(at, [&](int index) INLINED { return all[index]; });
}

/* Each warp's spread is about its own mean. The distances of those from the row's make up the rest.
 * `total` has been merged from the reduction `sum`. */
template <class C, class Mailbox, class L>
DEVICE real merge_spreads(const Mailbox &box, int reduction, real total, int sum, const seat<L> &at)
{
    typedef parts<L> P;
    const real *spreads = (const real *)box.arrived + P::first_of(reduction, at);
    const real *sums = (const real *)box.arrived + P::first_of(sum, at);
    real mean = total * (1 / (real)C::ALL);
    return merge_each<by_sum>(at, [&](int index) INLINED {
        int member = index / P::WARPS, warp = index % P::WARPS;
        real distance = do_multiply_add(sums[index], C::share_of(member, warp), -mean);
        return do_multiply_add(distance * C::owned_by(member, warp), distance, spreads[index]);
    });
}
