/* tokens.cuh: finds a token by its number, or by its row and step. */
#pragma once
#include "numbers.cuh"

enum token_form { DENSE, RAGGED, RAGGED_WITH_RESETS };

/* A kernel computes only the fields that it uses. */
struct token {
    bool is_real;
    i64 slot; /* its row in arrays of tokens */
    i64 row, time, position;
    i64 place, length; /* among its row's tokens, in the order of time */
    i64 stride;        /* from its slot to that of the row's next token */
    i64 step_slot;     /* its row in arrays that hold two steps */
    u32 gaps[2];       /* before and after it */
};

/* One row's tokens. A row past the batch has none. */
struct sequence {
    bool is_real;
    i64 row, first_slot, stride, length;
};

template <int FORM> DEVICE sequence sequence_of(const scan_arguments &scan, i64 row, bool has_row)
{
    if (!has_row || row >= scan.batch)
        return {};
    if (FORM != DENSE)
        return {true, row, scan.starts[row], 1, scan.starts[row + 1] - scan.starts[row]};
    if (scan.is_batch_major)
        return {true, row, row * scan.steps, 1, scan.steps};
    return {true, row, row, scan.batch, scan.steps};
}

template <int FORM> DEVICE i64 longest_of(const scan_arguments &scan, i64 first_row, int rows)
{
    i64 longest = FORM == DENSE ? scan.steps : 0;
    ROLLED
    for (int r = 0; FORM != DENSE && r < rows; r++) {
        i64 length = sequence_of<FORM>(scan, first_row + r, true).length;
        longest = length > longest ? length : longest;
    }
    return longest;
}

template <int FORM> DEVICE void find_gaps(token &t, const scan_arguments &scan)
{
    if (FORM == RAGGED_WITH_RESETS && t.is_real) {
        t.gaps[0] = scan.gaps[t.slot + t.row];
        t.gaps[1] = scan.gaps[t.slot + t.row + 1];
    }
}

/* Steps count from the row's own start, in the loop's direction. Only DENSE tokens get their time
 * and position, which would otherwise put a lookup into every step. */
template <int FORM> DEVICE token token_at(const scan_arguments &scan, const sequence &s, i64 step)
{
    i64 place = scan.reverse ? s.length - 1 - step : step;
    i64 slot = s.first_slot + place * s.stride;
    token t = {(u64)step < (u64)s.length, slot, s.row, place, slot, place, s.length, s.stride};
    t.step_slot = s.row + (step & 1) * scan.batch;
    find_gaps<FORM>(t, scan);
    return t;
}

template <int FORM> DEVICE i64 token_count(const scan_arguments &scan)
{
    return FORM == DENSE ? scan.tokens : scan.starts[scan.batch];
}

template <int FORM> DEVICE token token_numbered(const scan_arguments &scan, i64 slot)
{
    token t = {slot < token_count<FORM>(scan), slot};
    if (FORM == DENSE) {
        i64 inner = scan.is_batch_major ? scan.steps : scan.batch;
        t.row = scan.is_batch_major ? slot / inner : slot % inner;
        t.time = t.place = scan.is_batch_major ? slot % inner : slot / inner;
        t.position = slot;
        t.length = scan.steps;
        t.stride = scan.is_batch_major ? 1 : scan.batch;
    } else if (t.is_real) {
        token_origin origin = scan.origins[slot];
        sequence s = sequence_of<FORM>(scan, origin.row, true);
        t = {true, slot, s.row, origin.time, origin.position, slot - s.first_slot, s.length, 1};
        find_gaps<FORM>(t, scan);
    }
    return t;
}

/* Whether a state that travels in this direction comes to the token from another. */
DEVICE bool has_neighbour(const token &t, bool reverse)
{
    return t.is_real && t.place != (reverse ? t.length - 1 : 0);
}

DEVICE i64 neighbour_slot(const token &t, bool reverse)
{
    return reverse ? t.slot + t.stride : t.slot - t.stride;
}

/* The gap that the loop's states cross before their first step, and after a token. */
DEVICE u32 entry_gap(const scan_arguments &scan, const sequence &s)
{
    return s.is_real ? scan.gaps[s.first_slot + s.row + (scan.reverse ? s.length : 0)] : 0;
}

DEVICE u32 exit_gap(const scan_arguments &scan, const token &t)
{
    return scan.reverse ? t.gaps[0] : t.gaps[1];
}

DEVICE bool is_cut(u32 gap, bool ignores_first_reset)
{
    return gap & (ignores_first_reset ? GAP_HAS_RESET : GAP_HAS_RESET | GAP_HAS_FIRST_RESET);
}
