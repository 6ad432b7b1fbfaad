/* product.inc: rows times packed matrices. */

/* Terms up to this size stay in the L2 cache while the panels go by. */
enum { CACHED_TERM_BYTES = 160 << 10 };
/* How far ahead to fetch a panel that is used only once. */
enum { STREAMING_DISTANCE = 32 * CACHE_LINE };

typedef struct strided {
    char *start;
    int64_t stride, advance;
} strided;

/* A *strip* is a few consecutive panels, over one block of depth. The fields after `tiles` move on
 * from strip to strip. */
typedef struct product_run {
    const cpu_frame *frame;
    strided results[MOST_RESULTS], addends[MOST_RESULTS];
    uint32_t result_count;
    int64_t panel_bytes;
    int64_t ahead_step; /* the tiles share out the fetching of the next strip */
    tiling tiles;

    const product_block *block;
    const char *panels;
    uint32_t first_line, first_result;
    int64_t ahead;
} product_run;

/* Adds the sums to the addends, or from the second block on to the results so far. With no sums, it
 * prefetches both. */
INLINE void finish_tile(int rows, int lines, const product_run *run, int64_t row, tile_sums sums)
{
    const strided *addends = run->block->first > 0 ? run->results : run->addends;
    uint32_t result = run->first_result;
    int64_t line = run->first_line;
    UNROLLED
    for (int i = 0; i < lines; i++) {
        const strided to = run->results[result];
        const strided from = addends[result];
        UNROLLED
        for (int r = 0; r < rows; r++) {
            char *out = to.start + (row + r) * to.stride + line * LINE;
            const char *in = from.start + (row + r) * from.stride + line * from.advance;
            if (!sums) {
                __builtin_prefetch(in);
                __builtin_prefetch(out);
                continue;
            }
            UNROLLED
            for (int v = 0; v < LINE_VECTORS; v++)
                store(out, v, load(in, v) + sums[r][i * LINE_VECTORS + v]);
        }
        if (++result == run->result_count) {
            result = 0;
            line++;
        }
    }
}

INLINE void product_tiles(int rows, int lines, product_run *run, int64_t row, int64_t count)
{
    /* With fewer rows, loads are what limits a tile, and the hardware's prefetcher keeps up. */
    bool prefetches = rows > 2;
    const product_block *block = run->block;
    for (; count > 0; count--, row += rows) {
        tile_sums sums;
        clear_tile(rows, lines, sums);
        if (prefetches && block->depth > BLOCK_DEPTH / 2)
            finish_tile(rows, lines, run, row, NULL);
        tile_operands in = {.b = run->panels,
                            .a_depth = REAL_BYTES,
                            .b_line = run->panel_bytes,
                            .b_depth = LINE,
                            .ahead = run->ahead,
                            .ahead_step = run->ahead_step};
        for (int s = 0; s < block->segment_count; s++) {
            const product_segment *segment = &block->segments[s];
            in.a_row = segment->term.stride;
            in.a = ar_address(run->frame, &segment->term) + row * in.a_row + segment->offset;
            accumulate_tile(rows, lines, sums, in, segment->depth, prefetches ? lines : 0);
            in.b += segment->depth * LINE;
            in.ahead += segment->depth * (in.ahead_step - LINE);
        }
        finish_tile(rows, lines, run, row, sums);
        run->ahead += block->depth * run->ahead_step;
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

/* `panel` is the strip's first. `next` is the distance to the panels of the strip that follows. */
INLINE void run_strip(product_run *run, const char *panels, int64_t panel, int lines, int64_t next)
{
    const tiling *tiles = &run->tiles;
    run->panels = panels + panel * run->panel_bytes + run->block->first * LINE;
    run->first_line = (uint32_t)panel / run->result_count;
    run->first_result = (uint32_t)panel % run->result_count;
    run->ahead = tiles->count == 1 ? STREAMING_DISTANCE : next;
    run_product_tiles(tiles->height, lines, run, 0, tiles->tall);
    if (tiles->tall < tiles->count)
        run_product_tiles(tiles->height - 1, lines, run, tiles->tall * tiles->height,
                          tiles->count - tiles->tall);
}

static void multiply(const product_kernel *kernel, const char *panels, const cpu_frame *frame,
                     int64_t rows, team_seat seat, bool backwards)
{
    product_run run;
    run.frame = frame;
    run.result_count = (uint32_t)kernel->result_count;
    run.panel_bytes = kernel->depth * LINE;
    run.tiles = tile_rows(rows);
    run.ahead_step = run.tiles.count == 1 ? LINE : ar_divide_up(LINE, run.tiles.count);
    for (int r = 0; r < kernel->result_count; r++) {
        run.results[r] = locate(frame, &kernel->results[r]);
        run.addends[r] = locate(frame, &kernel->addends[r]);
    }

    span own = ar_own_lines(kernel->lines, seat);
    int64_t first = own.first * kernel->result_count;
    int64_t end = first + own.count * kernel->result_count;
    int64_t width = run.tiles.lines; /* a power of two */
    int64_t start = backwards ? first + ((end - first - 1) & -width) : first;
    int64_t step = backwards ? -width : width;
    /* A pass over the strips takes all blocks if the terms fit the cache, and otherwise one. */
    int taken = rows * kernel->depth * REAL_BYTES <= CACHED_TERM_BYTES ? kernel->block_count : 1;
    const product_block *blocks = kernel->blocks;
    for (; blocks < kernel->blocks + kernel->block_count; blocks += taken) {
        for (int64_t panel = start; panel >= first && panel < end; panel += step) {
            for (run.block = blocks; run.block < blocks + taken; run.block++) {
                int64_t next =
                    run.block + 1 < blocks + taken
                        ? run.block->depth * LINE
                        : step * run.panel_bytes - (run.block->first - blocks->first) * LINE;
                run_strip(&run, panels, panel, (int)ar_min(width, end - panel), next);
            }
        }
    }
}
