/* product.inc: rows times packed matrices. */

/* Terms up to this size stay in the L2 cache while the panels go by. */
enum { CACHED_TERM_BYTES = 160 << 10 };

typedef struct strided {
    char *start;
    int64_t stride, advance;
} strided;

/* A *strip* is a few consecutive panels. A *pass* takes all strips through some blocks of depth. */
typedef struct product_pass {
    const cpu_frame *frame;
    strided results[MOST_RESULTS], addends[MOST_RESULTS];
    uint32_t result_count;
    const char *panels;
    int64_t panel_bytes;
    span own_panels;
    int64_t strips, strips_in_piece;
    bool backwards;
    int64_t ahead_step; /* the tiles share out the fetching of the next strip */
    tiling tiles;
    const product_block *blocks, *blocks_end;
} product_pass;

/* One strip, over one block. */
typedef struct product_run {
    const product_pass *pass;
    fetch_list *fetches;
    const product_block *block;
    const char *panels;
    uint32_t first_line, first_result;
    int64_t ahead;
} product_run;

/* Adds the sums to the addends, or from the second block on to the results so far. With no sums, it
 * prefetches both. */
INLINE void finish_tile(int rows, int lines, const product_run *run, int64_t row, tile_sums sums)
{
    const strided *addends = run->block->first > 0 ? run->pass->results : run->pass->addends;
    uint32_t result = run->first_result;
    int64_t line = run->first_line;
    UNROLLED
    for (int i = 0; i < lines; i++) {
        const strided to = run->pass->results[result];
        const strided from = addends[result];
        char *out = to.start + row * to.stride + line * LINE;
        const char *in = from.start + row * from.stride + line * from.advance;
        UNROLLED
        for (int r = 0; r < rows; r++, out += to.stride, in += from.stride) {
            if (!sums) {
                __builtin_prefetch(in);
                __builtin_prefetch(out);
                continue;
            }
            UNROLLED
            for (int v = 0; v < LINE_VECTORS; v++)
                store(out, v, load(in, v) + sums[r][i * LINE_VECTORS + v]);
        }
        if (++result == run->pass->result_count) {
            result = 0;
            line++;
        }
    }
}

INLINE void product_tiles(int rows, int lines, product_run *run, int64_t row, int64_t count)
{
    enum { SHALLOW = 128 }; /* over too soon for its results to be worth prefetching */
    const product_block *block = run->block;
    /* For a tall tile, asking in the inner loop costs more than prefetching in vain. */
    bool looks_ahead = rows >= FEWEST_FETCHING_ROWS || run->pass->ahead_step != 0;
    for (; count > 0; count--, row += rows) {
        tile_sums sums;
        clear_tile(rows, lines, sums);
        if (rows >= FEWEST_FETCHING_ROWS && block->depth > SHALLOW)
            finish_tile(rows, lines, run, row, NULL);
        tile_operands in = {.b = run->panels,
                            .a_depth = REAL_BYTES,
                            .b_line = run->pass->panel_bytes,
                            .b_depth = LINE,
                            .looks_ahead = looks_ahead,
                            .ahead = run->ahead,
                            .ahead_step = run->pass->ahead_step};
        for (int s = 0; s < block->segment_count; s++) {
            const product_segment *segment = &block->segments[s];
            in.a_row = segment->term.stride;
            in.a = ar_address(run->pass->frame, &segment->term) + row * in.a_row + segment->offset;
            accumulate_tile(rows, lines, sums, in, segment->depth, run->fetches);
            in.b += segment->depth * LINE;
            in.ahead += segment->depth * (in.ahead_step - LINE);
        }
        finish_tile(rows, lines, run, row, sums);
        run->ahead += block->depth * run->pass->ahead_step;
    }
}

/* Kept out of line so that a tile has all the registers. */
static __attribute__((noinline)) void run_product_tiles(int rows, int lines, product_run *run,
                                                        int64_t row, int64_t count)
{
    switch (TILE_KIND(rows, lines)) {
        TILE_CASES(product_tiles, run, row, count)
    default:
        break;
    }
}

INLINE strided locate(const cpu_frame *frame, const operand *of)
{
    static _Alignas(CACHE_LINE) char zeros[CACHE_LINE];
    if (of->value == NONE)
        return (strided){zeros, 0, 0};
    return (strided){ar_address(frame, of), of->stride, LINE};
}

/* `next_strip` is the distance to the panels of the strip that follows. */
INLINE void run_strip(product_run *run, span panels, int64_t next_strip)
{
    const product_pass *pass = run->pass;
    const tiling *tiles = &pass->tiles;
    int lines = (int)panels.count;
    run->first_line = (uint32_t)panels.first / pass->result_count;
    run->first_result = (uint32_t)panels.first % pass->result_count;
    for (run->block = pass->blocks; run->block < pass->blocks_end; run->block++) {
        run->panels = pass->panels + panels.first * pass->panel_bytes + run->block->first * LINE;
        if (run->block + 1 < pass->blocks_end)
            run->ahead = run->block->depth * LINE;
        else
            run->ahead = next_strip - (run->block->first - pass->blocks->first) * LINE;
        run_product_tiles(tiles->height, lines, run, 0, tiles->tall);
        if (tiles->tall < tiles->count)
            run_product_tiles(tiles->height - 1, lines, run, tiles->tall * tiles->height,
                              tiles->count - tiles->tall);
    }
}

/* A helper comes from the other end, and so fetches the other way. */
static void multiply_piece(const void *context, int64_t piece, bool is_helper)
{
    const product_pass *pass = context;
    fetch_list none;
    product_run run = {pass, .fetches = fetches_for(&pass->frame->extras, is_helper, &none)};
    int64_t first = piece * pass->strips_in_piece;
    int64_t count = ar_min(pass->strips_in_piece, pass->strips - first);
    bool descends = pass->backwards != is_helper;
    for (int64_t i = 0; i < count; i++) {
        int64_t turn = first + (is_helper ? count - 1 - i : i);
        span panels = ar_share(pass->own_panels.count,
                               pass->backwards ? pass->strips - 1 - turn : turn, pass->strips);
        panels.first += pass->own_panels.first;
        run_strip(&run, panels, (descends ? -panels.count : panels.count) * pass->panel_bytes);
    }
}

static void multiply(const product_kernel *kernel, const char *panels, const cpu_frame *frame,
                     int64_t rows, team_seat seat, bool backwards)
{
    product_pass pass;
    pass.frame = frame;
    pass.result_count = (uint32_t)kernel->result_count;
    for (int r = 0; r < kernel->result_count; r++) {
        pass.results[r] = locate(frame, &kernel->results[r]);
        pass.addends[r] = locate(frame, &kernel->addends[r]);
    }
    pass.panels = panels;
    pass.panel_bytes = ar_panel_bytes(kernel->depth);
    span own = ar_own_lines(kernel->lines, seat);
    pass.own_panels = (span){own.first * kernel->result_count, own.count * kernel->result_count};
    pass.backwards = backwards;
    pass.tiles = tile_rows(rows);
    pass.strips = ar_divide_up(pass.own_panels.count, pass.tiles.lines);
    /* A lone tile reads the panels straight through, which the hardware's prefetcher does better.
     */
    pass.ahead_step = pass.tiles.count == 1 ? 0 : ar_divide_up(LINE, pass.tiles.count);

    /* A pass takes all blocks if the terms fit the cache, and otherwise one. */
    bool takes_all = rows * kernel->depth * REAL_BYTES <= CACHED_TERM_BYTES;
    const product_block *end = kernel->blocks + kernel->block_count;
    for (pass.blocks = kernel->blocks; pass.blocks < end; pass.blocks = pass.blocks_end) {
        pass.blocks_end = takes_all ? end : pass.blocks + 1;
        int64_t depth = takes_all ? kernel->depth : pass.blocks->depth;
        pass.strips_in_piece =
            units_in_piece(&frame->extras, pass.strips, rows * pass.tiles.lines * depth);
        do_units(&frame->extras, pass.strips, pass.strips_in_piece, multiply_piece, &pass);
    }
}
