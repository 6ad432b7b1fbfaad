/* tokens.cuh: finds a token by its number, or by its row and step. I is the type that counts them:
 * int in resident kernels, where every instruction adds to the time of a step, and otherwise i64.
 */
#pragma once
#include "numbers.cuh"

enum token_form { DENSE, RAGGED, RAGGED_WITH_RESETS };

/* A kernel computes only the fields that it uses. */
template <class I> struct token_of {
    bool is_real;
    I slot; /* its row in arrays of tokens */
    I row, time, position;
    I place, length; /* among its row's tokens, in the order of time */
    I stride;        /* from its slot to that of the row's next token */
    I step_slot;     /* its row in arrays that hold two steps */
    u32 gaps[2];     /* before and after it */
};

/* One row's tokens. A row past the batch has none. */
template <class I> struct sequence {
    bool is_real;
    I row, first_slot, stride, length;
    I first_step, end_step; /* of the chunk. Steps count from the row's own start, the loop's way */
};

template <int FORM, class I>
DEVICE sequence<I> sequence_of(const scan_arguments &scan, i64 row, bool has_row)
{
    if (!has_row || row >= scan.batch)
        return {};
    if (FORM == DENSE)
        return {true,
                (I)row,
                (I)(scan.is_batch_major ? row * scan.steps : row),
                (I)(scan.is_batch_major ? 1 : scan.batch),
                (I)scan.steps,
                (I)scan.first_step,
                (I)scan.end_step};
    I length = scan.starts[row + 1] - scan.starts[row];
    return {true, (I)row, (I)scan.starts[row], 1, length, 0, length};
}

template <int FORM> DEVICE int latest_end(const scan_arguments &scan, i64 first_row, int rows)
{
    int latest = FORM == DENSE ? scan.end_step : 0;
    ROLLED
    for (int r = 0; FORM != DENSE && r < rows; r++) {
        int end = sequence_of<FORM, int>(scan, first_row + r, true).end_step;
        latest = end > latest ? end : latest;
    }
    return latest;
}

/* Where a row's states wait for this chunk, or for a later one. */
template <class I>
DEVICE i64 carry_slot(const scan_arguments &scan, const sequence<I> &s, int chunks_on)
{
    return s.row + (scan.chunk + chunks_on) % 2 * scan.batch;
}

template <int FORM, class I> DEVICE void find_gaps(token_of<I> &t, const scan_arguments &scan)
{
    if (FORM == RAGGED_WITH_RESETS && t.is_real) {
        t.gaps[0] = scan.gaps[(i64)t.slot + t.row];
        t.gaps[1] = scan.gaps[(i64)t.slot + t.row + 1];
    }
}

/* Only DENSE tokens get their time and position, which would otherwise put a lookup into every
 * step. All but the multiples of `step` can be worked out before a loop over the steps. */
template <int FORM, class I>
DEVICE token_of<I> token_at(const scan_arguments &scan, const sequence<I> &s, I step)
{
    I first_place = scan.reverse ? s.length - 1 : 0, sign = scan.reverse ? -1 : 1;
    I place = first_place + step * sign;
    I slot = (s.first_slot + first_place * s.stride) + step * (sign * s.stride);
    token_of<I> t = {step >= s.first_step && step < s.end_step,
                     slot,
                     s.row,
                     place,
                     slot,
                     place,
                     s.length,
                     s.stride};
    t.step_slot = s.row + (step & 1) * (I)scan.batch;
    find_gaps<FORM>(t, scan);
    return t;
}

template <int FORM> DEVICE i64 token_end(const scan_arguments &scan)
{
    return FORM == DENSE ? scan.end_token : scan.starts[scan.batch];
}

template <int FORM> DEVICE token_of<i64> token_numbered(const scan_arguments &scan, i64 slot)
{
    token_of<i64> t = {slot < token_end<FORM>(scan), slot};
    if (FORM == DENSE) {
        i64 inner = scan.is_batch_major ? scan.steps : scan.batch;
        t.row = scan.is_batch_major ? slot / inner : slot % inner;
        t.time = t.place = scan.is_batch_major ? slot % inner : slot / inner;
        t.position = slot;
        t.length = scan.steps;
        t.stride = scan.is_batch_major ? 1 : scan.batch;
    } else if (t.is_real) {
        token_origin origin = scan.origins[slot];
        sequence<i64> s = sequence_of<FORM, i64>(scan, origin.row, true);
        t = {true, slot, s.row, origin.time, origin.position, slot - s.first_slot, s.length, 1};
        find_gaps<FORM>(t, scan);
    }
    return t;
}

/* Whether a state that travels in this direction comes to the token from another. */
template <class I> DEVICE bool has_neighbour(const token_of<I> &t, bool reverse)
{
    return t.is_real && t.place != (reverse ? t.length - 1 : 0);
}

template <class I> DEVICE I neighbour_slot(const token_of<I> &t, bool reverse)
{
    return t.slot + (reverse ? t.stride : -t.stride);
}

/* The gap that the loop's states cross before their first step, and after a token. */
template <class I> DEVICE u32 entry_gap(const scan_arguments &scan, const sequence<I> &s)
{
    return s.is_real ? scan.gaps[(i64)s.first_slot + s.row + (scan.reverse ? s.length : 0)] : 0;
}

template <class I> DEVICE u32 exit_gap(const scan_arguments &scan, const token_of<I> &t)
{
    return scan.reverse ? t.gaps[0] : t.gaps[1];
}

DEVICE bool is_cut(u32 gap, bool ignores_first_reset)
{
    return gap & (ignores_first_reset ? GAP_HAS_RESET : GAP_HAS_RESET | GAP_HAS_FIRST_RESET);
}
