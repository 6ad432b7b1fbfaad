/* rows.cuh: how a kernel's threads hold rows of values, and move them to and from memory.
 *
 * A *team* of MEMBERS blocks takes ROWS rows at a time. Each member has a slice of every value's
 * columns, and deals a row of that to LANES threads, VECTOR adjacent columns at a time. A kernel's
 * layout, L, names these numbers. Every thread of a row holds a value of width 1. */
#pragma once
#include "numbers.cuh"
#include "tokens.h"

namespace drawing
{
typedef u64 uint64_t;
typedef u32 uint32_t;
typedef int int32_t;
#include "random.h"
} // namespace drawing

/* Named as macros, since a standard header may have its own. */
#define int64_t i64
#define uint64_t u64
#include "integers.h"

/* An argument is an address, NULL for zeros or for an output that isn't wanted, or else a number.
 */
template <int COUNT> struct arguments {
    scan_arguments scan;
    char *arrays[COUNT];
};

#define EACH(value)                                                                                \
    UNROLLED                                                                                       \
    for (int i = 0; i < (int)(sizeof(value) / sizeof(real)); i++)

template <class L> struct seat {
    int thread = thread_index(), lane = thread % L::LANES, row = thread / L::LANES;
    int member = block_index() % L::MEMBERS;
    i64 team = block_index() / L::MEMBERS, teams = block_count() / L::MEMBERS;
    bool has_row = L::ROWS * L::LANES == L::THREADS || row < L::ROWS;
    bool works = L::ROWS * L::LANES == L::THREADS ||
                 thread / 32 * 32 < L::ROWS * L::LANES; /* the same across a warp */
};

/* A thread's columns of the values of one width. */
template <class L, i64 WIDTH, i64 SLICE> struct columns {
    static constexpr int VECTOR = L::VECTOR, STRIDE = L::LANES * VECTOR;
    static constexpr int OWNED = WIDTH == 1 ? VECTOR : (SLICE + STRIDE - 1) / STRIDE * VECTOR;
    static constexpr int COUNT = WIDTH == 1 ? 1 : OWNED;
    static constexpr i64 ALL = WIDTH;
    int lane_first; /* within the slice */
    i64 first;

    DEVICE columns(const seat<L> &at)
        : lane_first(at.lane * VECTOR), first(at.member * SLICE + lane_first)
    {
    }
    static DEVICE constexpr int offset(int i) { return i / VECTOR * STRIDE + i % VECTOR; }
    DEVICE bool is_in_slice(int i) const
    {
        return SLICE % STRIDE == 0 || lane_first + offset(i) < SLICE;
    }
    DEVICE i64 owned(int i) const { return first + offset(i); }
    DEVICE bool owns(int i) const
    {
        return is_in_slice(i) && (L::MEMBERS * SLICE == WIDTH || owned(i) < WIDTH);
    }
    /* The columns that all of a row's lanes in one of its warps own. */
    static DEVICE int owned_by(int member, int warp)
    {
        constexpr int SPAN = least<int>(L::LANES, 32) * VECTOR;
        int count = 0, left = least<int>(SLICE, WIDTH - member * SLICE) - warp * SPAN;
        UNROLLED
        for (int i = 0; i < OWNED; i += VECTOR, left -= STRIDE)
            count += left < 0 ? 0 : least(left, SPAN);
        return count;
    }
    static DEVICE real share_of(int member, int warp)
    {
        int count = owned_by(member, warp);
        return count ? 1 / (real)count : 0;
    }
    /* As `owned` and `owns`, but every thread sees a single column. */
    DEVICE i64 seen(int i) const { return WIDTH == 1 ? 0 : owned(i); }
    DEVICE bool sees(int i) const { return WIDTH == 1 || owns(i); }
};

/* RUN elements that move as one. They stay in whole words until they are needed, since taking them
 * apart would wait for the load. */
template <class T, int RUN> struct run {
    typedef typename T::bits bits;
    static constexpr int BYTES = RUN * sizeof(bits), WORDS = (BYTES + 3) / 4;
    struct alignas(BYTES < 4 ? 4 : BYTES) block {
        u32 words[WORDS];
    } held;

    DEVICE void read(const void *from)
    {
        if constexpr (BYTES < 4)
            held.words[0] = *(const bits *)from;
        else
            held = *(const block *)from;
    }

    DEVICE void write(void *to) const
    {
        if constexpr (BYTES < 4)
            *(bits *)to = held.words[0];
        else
            *(block *)to = held;
    }

    DEVICE real get(int i) const
    {
        if constexpr (sizeof(bits) == 8)
            return T::decode(held.words[2 * i] | (u64)held.words[2 * i + 1] << 32);
        else if constexpr (sizeof(bits) == 2)
            return T::decode(held.words[i / 2] >> i % 2 * 16);
        else
            return T::decode(held.words[i]);
    }

    /* In ascending order. */
    DEVICE void set(int i, real x)
    {
        bits encoded = T::encode(x);
        if constexpr (sizeof(bits) == 8)
            held.words[2 * i] = encoded, held.words[2 * i + 1] = encoded >> 32;
        else if constexpr (sizeof(bits) == 2)
            held.words[i / 2] = i % 2 ? held.words[i / 2] | (u32)encoded << 16 : encoded;
        else
            held.words[i] = encoded;
    }
};

/* In this order, the part that changes from step to step takes one instruction. */
template <class T, class Byte>
DEVICE Byte *element_at(Byte *array, i64 start, i64 first_column, int offset)
{
    constexpr int BYTES = sizeof(typename T::bits);
    return array + (start * BYTES + first_column * BYTES) + offset * BYTES;
}

/* A thread's part of a row, on its way from memory. `start` counts elements. */
template <class T, int RUN, class C> struct fetched {
    run<T, RUN> runs[C::COUNT / RUN] = {};

    DEVICE void fetch(const char *array, i64 start, const C &own, bool is_there)
    {
        UNROLLED
        for (int i = 0; i < C::COUNT; i += RUN)
            if (is_there && own.sees(i))
                runs[i / RUN].read(element_at<T>(array, start, own.seen(0), C::offset(i)));
    }

    static DEVICE void announce(const char *array, i64 start, const C &own, bool is_there)
    {
        UNROLLED
        for (int i = 0; i < C::COUNT; i += C::VECTOR)
            if (is_there && own.sees(i))
                prefetch(element_at<T>(array, start, own.seen(0), C::offset(i)));
    }

    DEVICE void unpack(real (&value)[C::COUNT]) const
    {
        EACH (value)
            value[i] = runs[i / RUN].get(i % RUN);
    }
};

/* Gives zeros if the row is not there. */
template <class T, int RUN, class C>
DEVICE void load(real (&value)[C::COUNT], const char *array, i64 start, const C &own, bool is_there)
{
    fetched<T, RUN, C> row;
    row.fetch(array, start, own, is_there);
    row.unpack(value);
}

template <class T, int RUN, class C>
DEVICE void store(char *array, i64 start, const real (&value)[C::COUNT], const C &own,
                  bool is_there)
{
    UNROLLED
    for (int i = 0; i < C::COUNT; i += RUN) {
        run<T, RUN> encoded;
        UNROLLED
        for (int j = 0; j < RUN; j++)
            encoded.set(j, value[i + j]);
        if (is_there && own.owns(i))
            encoded.write(element_at<T>(array, start, own.first, C::offset(i)));
    }
}

/* To an array that the caller may leave out, or have added to. */
template <class T, int RUN, class C>
DEVICE void output(char *array, bool adds, i64 start, const real (&value)[C::COUNT], const C &own,
                   bool is_there)
{
    real sum[C::COUNT];
    EACH (sum)
        sum[i] = value[i];
    if (adds) {
        load<T, RUN>(sum, array, start, own, is_there && array && own.owns(0));
        EACH (sum)
            sum[i] += value[i];
    }
    store<T, RUN>(array, start, sum, own, is_there && array);
}

/* Fills the columns from `first` up to `end` with a stored row's, from `start` on. */
template <class T, class C>
DEVICE void load_columns(real (&value)[C::COUNT], i64 first, i64 end, const char *array, i64 start,
                         const C &own, bool is_there)
{
    EACH (value)
        if (is_there && own.sees(i) && own.seen(i) >= first && own.seen(i) < end)
            value[i] = T::decode(((const typename T::bits *)array)[start + own.seen(i) - first]);
}

/* The formula of docs/graph.md. */
template <class C>
DEVICE void draw(real (&value)[C::COUNT], const char *seed, u64 stream, u64 row, i64 first_column,
                 const C &own)
{
    u64 key = drawing::ar_random_row_key(seed ? *(const u64 *)seed : 0, stream, row);
    EACH (value)
        value[i] = drawing::ar_random_uniform(key, (u32)(first_column + own.seen(i)));
}

/* ---- Reductions along a row begin with the lanes of one warp; exchange.cuh does the rest. */

template <class By, class L, class C>
DEVICE real reduce_in_warp(const real (&value)[C::COUNT], const C &own)
{
    real merged = By::neutral();
    EACH (value)
        merged = By::merge(merged, own.owns(i) ? value[i] : By::neutral());
    return merge_lanes<By, least<int>(L::LANES, 32)>(merged);
}

/* The sum of (value - mean)^2 + extra, about the mean of the warp's own columns, which add up to
 * `sum`. */
template <class L, class C, int EXTRAS>
DEVICE real spread_in_warp(real sum, const real (&value)[C::COUNT], const real (&extra)[EXTRAS],
                           const C &own, const seat<L> &at)
{
    real mean = sum * C::share_of(at.member, at.lane / 32);
    real squares[C::COUNT];
    EACH (squares)
        squares[i] = do_multiply_add(value[i] - mean, value[i] - mean, extra[i % EXTRAS]);
    return reduce_in_warp<by_sum, L>(squares, own);
}

/* For a row too long for registers. Subtotals keep the rounding error from growing with it. */
template <class By, class T, class L>
DEVICE real reduce_stored_in_warp(const char *array, i64 start, i64 width, const seat<L> &at,
                                  bool is_there)
{
    constexpr i64 STRETCH = 256 * L::LANES;
    real merged = is_there ? By::neutral() : 0;
    for (i64 first = 0; is_there && first < width; first += STRETCH) {
        real part = By::neutral();
        for (i64 column = first + at.lane; column < least(first + STRETCH, width);
             column += L::LANES)
            part = By::merge(part, T::decode(((const typename T::bits *)array)[start + column]));
        merged = By::merge(merged, part);
    }
    return merge_lanes<By, least<int>(L::LANES, 32)>(merged);
}
