/* stream_product.inc: a stream's rows times panels of float32, float16 or int8. A result is summed
 * in the same order in every tile, so its bits don't depend on how a sequence is split. */

enum { PANEL_VECTORS = PANEL_LINES * LINE_VECTORS, PANEL_COLUMNS = PANEL_LINES * LINE_FLOATS };

/* Some rows of one or two panels. The counts are constants wherever a tile is used. */
typedef struct stream_tile {
    int rows, panels;
    const stream_action *action;
    char *memory;
    int64_t row, panel;
} stream_tile;

/* Over a tile's vectors v and rows r. */
#define FOR_EACH_SUM(tile)                                                                         \
    UNROLLED for (int v = 0; v < (tile).panels * PANEL_VECTORS; v++)                               \
        UNROLLED for (int r = 0; r < (tile).rows; r++)

INLINE const product_line *line_for(stream_tile tile, int v)
{
    return &tile.action->product.lines[tile.panel * PANEL_LINES + v / LINE_VECTORS];
}

INLINE vec load_addend(stream_tile tile, int r, int v)
{
    const stream_place *place = &line_for(tile, v)->addend;
    return load(tile.memory + ar_row_offset(place, tile.row) + r * place->stride, v % LINE_VECTORS);
}

typedef vec stream_sums[BLOCK_ROWS][2 * PANEL_VECTORS];

/* A line's place is read once, since for all the compiler knows any store might change it. */
INLINE void store_results(stream_tile tile, stream_sums sums)
{
    UNROLLED
    for (int v = 0; v < tile.panels * PANEL_VECTORS; v += LINE_VECTORS) {
        const stream_place place = line_for(tile, v)->result;
        char *out = tile.memory + ar_row_offset(&place, tile.row);
        UNROLLED
        for (int r = 0; r < tile.rows; r++, out += place.stride) {
            UNROLLED
            for (int i = 0; i < LINE_VECTORS; i++)
                store(out, i, sums[r][v + i]);
        }
    }
}

INLINE const char *term_row(stream_tile tile, int term, int r)
{
    return tile.memory + ar_row_offset(&tile.action->operands[term], tile.row + r);
}

/* Vector v's part of the panels at `level`, where a column has `bytes`. */
INLINE const char *weights_for(stream_tile tile, int v, int64_t level, int64_t bytes)
{
    const stream_product *product = &tile.action->product;
    return product->panels + (tile.panel + v / PANEL_VECTORS) * product->panel_bytes +
           (level * PANEL_COLUMNS + v % PANEL_VECTORS * LANES) * bytes;
}

INLINE void add_level(stream_tile tile, bool is_half, int term, int64_t k, int64_t level,
                      stream_sums sums)
{
    FOR_EACH_SUM(tile)
    {
        vec weights = is_half ? load_halves(weights_for(tile, v, level, 2))
                              : load(weights_for(tile, v, level, REAL_BYTES), 0);
        vec factor = splat(((const real *)term_row(tile, term, r))[k]);
        sums[r][v] = multiply_add(factor, weights, sums[r][v]);
    }
}

INLINE void float_tile(stream_tile tile, bool is_half)
{
    stream_sums sums;
    FOR_EACH_SUM(tile)
    {
        sums[r][v] = load_addend(tile, r, v);
    }
    int64_t lead_depth = tile.rows == 1 ? tile.action->product.lead_depth : 0;
    for (int64_t k = 0; k < lead_depth; k++)
        add_level(tile, is_half, 1, k, k, sums);
    _Pragma("GCC unroll 2") for (int64_t k = 0; k < tile.action->product.depth; k++)
        add_level(tile, is_half, 0, k, lead_depth + k, sums);
    store_results(tile, sums);
}

INLINE void integer_tile(stream_tile tile)
{
    int64_t pairs = (tile.action->product.depth + 1) / 2;
    stream_sums results;
    mask sums[BLOCK_ROWS][2 * PANEL_VECTORS];
    FOR_EACH_SUM(tile)
    {
        sums[r][v] = (mask){0};
    }
    for (int64_t k = 0; k < pairs; k++) {
        FOR_EACH_SUM(tile)
        {
            int32_t pair;
            memcpy(&pair, term_row(tile, 0, r) + LINE + k * (int64_t)sizeof pair, sizeof pair);
            sums[r][v] = add_pairs(sums[r][v], weights_for(tile, v, k, 2), pair);
        }
    }
    FOR_EACH_SUM(tile)
    {
        const quantised_row *term = (const quantised_row *)term_row(tile, 0, r);
        const char *scales = weights_for(tile, v - v % PANEL_VECTORS, pairs, 2);
        vec scale = load(scales, v % PANEL_VECTORS) * splat(term->scale);
        vec offset = load(scales, PANEL_VECTORS + v % PANEL_VECTORS);
        vec start = multiply_add(offset, splat(term->sum), load_addend(tile, r, v));
        results[r][v] = multiply_add(__builtin_convertvector(sums[r][v], vec), scale, start);
    }
    store_results(tile, results);
}

INLINE void multiply_tile(anyrnn_type weights, stream_tile tile)
{
    if (weights == ANYRNN_INT8)
        integer_tile(tile);
    else
        float_tile(tile, weights == ANYRNN_FLOAT16);
}

/* Odd steps take the panels in the opposite order, starting with those that are still in cache.
 * If all of them are, it is quicker to finish them in the order that the next actions need. */
INLINE void multiply_one_row(anyrnn_type weights, const stream_action *action, char *memory,
                             int64_t row)
{
    enum { FIRST_CACHE = 32 << 10 };
    int64_t count = action->product.panel_count;
    bool backwards = row & (count * action->product.panel_bytes > FIRST_CACHE);
    int64_t panel = backwards ? count / 2 * 2 - 2 : 0;
    for (int64_t left = count / 2; left > 0; left--, panel += backwards ? -2 : 2)
        multiply_tile(weights, (stream_tile){1, 2, action, memory, row, panel});
    if (count % 2)
        multiply_tile(weights, (stream_tile){1, 1, action, memory, row, count - 1});
}

/* Returns the number of rows that it has done. */
INLINE int64_t multiply_blocks(anyrnn_type weights, const stream_action *action, char *memory,
                               int64_t rows)
{
    rows -= rows % BLOCK_ROWS;
    for (int64_t panel = 0; rows > 0 && panel < action->product.panel_count; panel++)
        for (int64_t row = 0; row < rows; row += BLOCK_ROWS)
            multiply_tile(weights, (stream_tile){BLOCK_ROWS, 1, action, memory, row, panel});
    return rows;
}

#define DEFINE_PRODUCT(type)                                                                       \
    static __attribute__((noinline)) void one_row_##type(const stream_action *action,              \
                                                         char *restrict memory, int64_t row)       \
    {                                                                                              \
        multiply_one_row(ANYRNN_##type, action, memory, row);                                      \
    }                                                                                              \
    static void first_rows_##type(const stream_action *action, char *restrict memory,              \
                                  int64_t rows)                                                    \
    {                                                                                              \
        for (int64_t row = multiply_blocks(ANYRNN_##type, action, memory, rows); row < rows;       \
             row++)                                                                                \
            one_row_##type(action, memory, row);                                                   \
    }
DEFINE_PRODUCT(FLOAT32)
DEFINE_PRODUCT(FLOAT16)
DEFINE_PRODUCT(INT8)

/* The padding may hold NaN, so its factor of 0 has to select. */
INLINE vec balanced(const char *term, const float *factors, int64_t v)
{
    vec factor = load(factors, v);
    return choose(factor > splat(0), load(term, v) * factor, splat(0));
}

/* A NaN in the term reaches every result through the sum. */
static void quantise(const stream_action *action, char *memory, int64_t row)
{
    typedef uint16_t shorts __attribute__((vector_size(VECTOR_BYTES / 2)));
    const char *term = memory + ar_row_offset(&action->operands[0], row);
    char *out = memory + ar_row_offset(&action->result, row);
    int64_t vectors = action->lines * LINE_VECTORS;
    vec sum = splat(0);
    vec largest = splat(0x1p-100F); /* keeps the reciprocal finite */
    for (int64_t v = 0; v < vectors; v++) {
        vec x = balanced(term, action->factors, v);
        sum += x;
        largest = at_least(largest, (vec)((bits)x << 1 >> 1));
    }
    real most = merge_lanes(false, largest);
    *(quantised_row *)out = (quantised_row){most * (1.0F / INT16_MAX), merge_lanes(true, sum)};

    /* Adding the rounder leaves the nearest integer in the lowest bits. */
    const vec rounder = splat(0x1.8p23F);
    vec gain = splat(INT16_MAX / most);
    for (int64_t v = 0; v < vectors; v++) {
        vec rounded = multiply_add(balanced(term, action->factors, v), gain, rounder);
        shorts integers = __builtin_convertvector((bits)rounded, shorts);
        memcpy(out + LINE + v * (int64_t)sizeof integers, &integers, sizeof integers);
    }
}
