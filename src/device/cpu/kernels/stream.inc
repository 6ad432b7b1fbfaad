/* stream.inc: the kernels of streams, which take one row at a time. Besides what body.inc lists,
 * the instruction set's file provides:
 *
 *   STREAM_KERNELS           the table's name
 *   PANEL_LINES, BLOCK_ROWS  a product holds one row of two panels, or BLOCK_ROWS of one
 *   load_halves(address)     a vector from float16
 *   PAIRED_COLUMNS           how int8 weights are laid out
 *
 * and add_pairs(sums, address, pair), which adds to each lane two int8 times two int16, as they lie
 * in `pair`'s memory. */
#include "device/cpu/stream.h"

#include "stream_product.inc"

INLINE void map_row(vector_function *function, const stream_action *action, char *memory,
                    int64_t row)
{
    const stream_place *in = action->operands;
    const char *a = memory + ar_row_offset(&in[0], row);
    const char *b = memory + ar_row_offset(&in[1], row);
    const char *c = memory + ar_row_offset(&in[2], row);
    char *out = memory + ar_row_offset(&action->result, row);
    const char *end = out + action->lines * LINE;
    int64_t advances[] = {in[0].advance, in[1].advance, in[2].advance};
    do {
        _Pragma("GCC unroll 2") for (int v = 0; v < LINE_VECTORS; v++)
            store(out, v, function(load(a, v), load(b, v), load(c, v), action->mix.function));
        a += advances[0];
        b += advances[1];
        c += advances[2];
        out += LINE;
    } while (out < end);
}

#define DEFINE_ROUTINE(name, expression)                                                           \
    DEFINE_FUNCTION(name, expression)                                                              \
    static void run_##name(const stream_action *action, char *memory, int64_t row)                 \
    {                                                                                              \
        map_row(evaluate_##name, action, memory, row);                                             \
    }
ELEMENTWISE(DEFINE_ROUTINE)
DEFINE_ROUTINE(rare, lane_by_lane(rare, a, b))

static void mix_columns(const stream_action *action, char *memory, int64_t row)
{
    mix_row(&action->mix, memory + ar_row_offset(&action->result, row),
            memory + ar_row_offset(&action->operands[0], row),
            memory + ar_row_offset(&action->operands[1], row));
}

static stream_routine *routine_for(int function)
{
    switch (function) {
        ELEMENTWISE(ROUTINE_CASE)
    default:
        return ar_mixes_columns(function) ? mix_columns : run_rare;
    }
}

const stream_kernels STREAM_KERNELS = {routine_for,
                                       quantise,
                                       {one_row_FLOAT32, first_rows_FLOAT32},
                                       {one_row_FLOAT16, first_rows_FLOAT16},
                                       {one_row_INT8, first_rows_INT8},
                                       PANEL_LINES,
                                       PAIRED_COLUMNS};
