/* sums.inc: sums over rows into dense arrays, which is what the gradients of parameters are. */

/* A tile's strip of `a` stays in the L1 cache, and a block of `b` in the L2. */
enum { OUTER_DEPTH = 128, OUTER_LINES = 32 };

static __attribute__((noinline)) void add_reals(real *restrict sums, const real *restrict terms,
                                                int64_t count, bool overwrites)
{
    for (int64_t i = 0; i < count; i++)
        sums[i] = overwrites ? terms[i] : sums[i] + terms[i];
}

/* Adds a line to up to a line's worth of a dense row. */
INLINE void deposit(char *to, const vec *line, int64_t count, bool overwrites)
{
    if (count >= LINE_REALS) {
        UNROLLED
        for (int v = 0; v < LINE_VECTORS; v++)
            store(to, v, overwrites ? line[v] : load(to, v) + line[v]);
        return;
    }
    real terms[LINE_REALS];
    UNROLLED
    for (int v = 0; v < LINE_VECTORS; v++)
        store(terms, v, line[v]);
    add_reals((real *)to, terms, count, overwrites);
}

INLINE void outer_tile(int rows, int lines, const row_sum *part)
{
    tile_sums sums;
    clear_tile(rows, lines, sums);
    UNROLLED
    for (int r = 0; r < rows; r++) {
        UNROLLED
        for (int line = 1; line <= lines; line++)
            __builtin_prefetch(part->sums + r * part->pitch + line * LINE - 1);
    }
    tile_operands in = {part->a,        part->b, REAL_BYTES,
                        part->a_stride, LINE,    .b_depth = part->b_stride};
    accumulate_tile(rows, lines, sums, in, part->rows, part->extras.fetches);

    const row_sum into = *part;
    UNROLLED
    for (int r = 0; r < rows; r++) {
        UNROLLED
        for (int64_t line = 0; line < lines; line++)
            deposit(into.sums + r * into.pitch + line * LINE, &sums[r][line * LINE_VECTORS],
                    line + 1 < lines ? LINE_REALS : into.width - line * LINE_REALS,
                    into.overwrites);
    }
}

static __attribute__((noinline)) void run_outer_tile(int rows, int lines, const row_sum *part)
{
    switch (TILE_KIND(rows, lines)) {
        TILE_CASES(outer_tile, part)
    default:
        break;
    }
}

typedef struct outer_pass {
    const row_sum *sum;
    span depth, lines;
    tiling tiles;
    int64_t tiles_in_piece;
} outer_pass;

static void outer_piece(const void *context, int64_t piece, bool is_helper)
{
    const outer_pass *pass = context;
    const row_sum *sum = pass->sum;
    const tiling *tiles = &pass->tiles;
    fetch_list none;
    row_sum part = *sum;
    part.extras.fetches = fetches_for(&sum->extras, is_helper, &none);
    part.rows = pass->depth.count;
    part.overwrites = sum->overwrites && pass->depth.first == 0;
    int64_t strips = ar_divide_up(pass->lines.count, tiles->lines);
    int64_t end = ar_min((piece + 1) * pass->tiles_in_piece, tiles->count);
    for (int64_t tile = piece * pass->tiles_in_piece; tile < end; tile++) {
        span rows = ar_share(sum->height, tile, tiles->count);
        part.a = sum->a + pass->depth.first * sum->a_stride + rows.first * REAL_BYTES;
        for (int64_t i = 0; i < strips; i++) {
            span strip = ar_share(pass->lines.count, i, strips);
            int64_t line = pass->lines.first + strip.first;
            part.b = sum->b + pass->depth.first * sum->b_stride + line * LINE;
            part.sums = sum->sums + rows.first * sum->pitch + line * LINE;
            part.width = sum->width - line * LINE_REALS;
            run_outer_tile((int)rows.count, (int)strip.count, &part);
        }
    }
}

static void outer_block(const row_sum *sum, span depth, span lines)
{
    outer_pass pass = {sum, depth, lines, .tiles = tile_rows(sum->height)};
    pass.tiles_in_piece = units_in_piece(&sum->extras, pass.tiles.count,
                                         pass.tiles.height * lines.count * depth.count);
    do_units(&sum->extras, pass.tiles.count, pass.tiles_in_piece, outer_piece, &pass);
}

static void outer(const row_sum *sum)
{
    int64_t lines = ar_divide_up(sum->width, LINE_REALS);
    int64_t line_blocks = ar_divide_up(lines, OUTER_LINES);
    int64_t depth_blocks = ar_divide_up(sum->rows, OUTER_DEPTH);
    for (int64_t i = 0; i < line_blocks; i++)
        for (int64_t j = 0; j < depth_blocks; j++)
            outer_block(sum, ar_share(sum->rows, j, depth_blocks), ar_share(lines, i, line_blocks));
}

INLINE void total_lines(int lines, const row_sum *sum, int64_t column)
{
    tile_sums sums;
    clear_tile(1, lines, sums);
    for (int64_t row = 0; row < sum->rows; row++) {
        UNROLLED
        for (int v = 0; v < lines * LINE_VECTORS; v++)
            sums[0][v] += load(sum->b + row * sum->b_stride + column * REAL_BYTES, v);
    }
    UNROLLED
    for (int64_t line = 0; line < lines; line++, column += LINE_REALS)
        deposit(sum->sums + column * REAL_BYTES, &sums[0][line * LINE_VECTORS], sum->width - column,
                sum->overwrites);
}

static void total(const row_sum *sum)
{
    int64_t column = 0;
    for (; column + TILE_LINES * LINE_REALS <= sum->width; column += TILE_LINES * LINE_REALS)
        total_lines(TILE_LINES, sum, column);
    for (; column < sum->width; column += LINE_REALS)
        total_lines(1, sum, column);
}

static void add_array(char *sums, const char *terms, int64_t count)
{
    add_reals((real *)sums, (const real *)terms, count, false);
}
