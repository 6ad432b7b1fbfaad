/* tokens.h: finds a token by its number, or by its row and step. `counter` is the type that counts
 * them: int in resident kernels, where every instruction adds to the time of a step, else i64. */

enum token_form { DENSE, RAGGED, RAGGED_WITH_RESETS };

/* A kernel computes only the fields that it uses. */
typedef struct token {
    bool is_real;
    counter slot; /* its row in arrays of tokens */
    counter row, time, position;
    counter place, length; /* among its row's tokens, in the order of time */
    counter stride;        /* from its slot to that of the row's next token */
    counter step_slot;     /* its row in arrays that hold two steps */
    u32 gaps[2];           /* before and after it */
} token;

/* One row's tokens. A row past the batch has none. */
typedef struct sequence {
    bool is_real;
    counter row, first_slot, stride, length;
    counter first_step,
        end_step; /* of the chunk. Steps count from the row's own start, the loop's way */
} sequence;

DEVICE sequence sequence_of(int form, const scan_arguments *scan, i64 row, bool has_row)
{
    sequence s = {false};
    if (!has_row || row >= scan->batch)
        return s;
    s.is_real = true;
    s.row = row;
    if (form == DENSE) {
        s.first_slot = scan->is_batch_major ? row * scan->steps : row;
        s.stride = scan->is_batch_major ? 1 : scan->batch;
        s.length = scan->steps;
        s.first_step = scan->first_step;
        s.end_step = scan->end_step;
    } else {
        s.first_slot = AT(i64, scan->starts)[row];
        s.stride = 1;
        s.length = s.end_step = AT(i64, scan->starts)[row + 1] - AT(i64, scan->starts)[row];
    }
    return s;
}

DEVICE int latest_end(int form, const scan_arguments *scan, i64 first_row, int rows)
{
    int latest = form == DENSE ? scan->end_step : 0;
    ROLLED
    for (int r = 0; form != DENSE && r < rows; r++) {
        int end = sequence_of(form, scan, first_row + r, true).end_step;
        latest = end > latest ? end : latest;
    }
    return latest;
}

/* Where a row's states wait for this chunk, or for a later one. */
DEVICE i64 carry_slot(const scan_arguments *scan, sequence s, int chunks_on)
{
    return s.row + (scan->chunk + chunks_on) % 2 * scan->batch;
}

DEVICE token with_gaps(int form, const scan_arguments *scan, token t)
{
    if (form == RAGGED_WITH_RESETS && t.is_real) {
        t.gaps[0] = AT(unsigned char, scan->gaps)[(i64)t.slot + t.row];
        t.gaps[1] = AT(unsigned char, scan->gaps)[(i64)t.slot + t.row + 1];
    }
    return t;
}

/* Only DENSE tokens get their time and position, which would otherwise put a lookup into every
 * step. All but the multiples of `step` can be worked out before a loop over the steps. */
DEVICE token token_at(int form, const scan_arguments *scan, sequence s, counter step)
{
    counter first_place = scan->reverse ? s.length - 1 : 0, sign = scan->reverse ? -1 : 1;
    counter place = first_place + step * sign;
    counter slot = (s.first_slot + first_place * s.stride) + step * (sign * s.stride);
    token t = {step >= s.first_step && step < s.end_step,
               slot,
               s.row,
               place,
               slot,
               place,
               s.length,
               s.stride};
    t.step_slot = s.row + (step & 1) * (counter)scan->batch;
    return with_gaps(form, scan, t);
}

DEVICE i64 token_end(int form, const scan_arguments *scan)
{
    return form == DENSE ? scan->end_token : AT(i64, scan->starts)[scan->batch];
}

DEVICE token token_numbered(int form, const scan_arguments *scan, counter slot)
{
    token t = {slot < token_end(form, scan), slot};
    if (form == DENSE) {
        i64 inner = scan->is_batch_major ? scan->steps : scan->batch;
        t.row = scan->is_batch_major ? slot / inner : slot % inner;
        t.time = t.place = scan->is_batch_major ? slot % inner : slot / inner;
        t.position = slot;
        t.length = scan->steps;
        t.stride = scan->is_batch_major ? 1 : scan->batch;
    } else if (t.is_real) {
        token_origin origin = AT(token_origin, scan->origins)[slot];
        sequence s = sequence_of(form, scan, origin.row, true);
        token found = {true,
                       slot,
                       s.row,
                       (counter)origin.time,
                       (counter)origin.position,
                       slot - s.first_slot,
                       s.length,
                       1};
        t = with_gaps(form, scan, found);
    }
    return t;
}

/* Whether a state that travels in this direction comes to the token from another. */
DEVICE bool has_neighbour(token t, bool reverse)
{
    return t.is_real && t.place != (reverse ? t.length - 1 : 0);
}

DEVICE counter neighbour_slot(token t, bool reverse)
{
    return t.slot + (reverse ? t.stride : -t.stride);
}

/* The gap that the loop's states cross before their first step, and after a token. */
DEVICE u32 entry_gap(const scan_arguments *scan, sequence s)
{
    return s.is_real ? AT(unsigned char,
                          scan->gaps)[(i64)s.first_slot + s.row + (scan->reverse ? s.length : 0)]
                     : 0;
}

DEVICE u32 exit_gap(const scan_arguments *scan, token t)
{
    return scan->reverse ? t.gaps[0] : t.gaps[1];
}

DEVICE bool is_cut(u32 gap, bool ignores_first_reset)
{
    return gap & (ignores_first_reset ? GAP_HAS_RESET : GAP_HAS_RESET | GAP_HAS_FIRST_RESET);
}
