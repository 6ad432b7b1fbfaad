/* product.inc: rows times packed matrices. */

/* Terms up to this size stay in the L2 cache while the panels go by. */
enum { CACHED_TERM_BYTES = 160 << 10 };
/* How far ahead to fetch a panel that is used only once. */
enum { STREAMING_DISTANCE = 32 * CACHE_LINE };

typedef struct strided {
    char *start;
    int64_t stride;
} strided;

/* One block of depth, for a few consecutive panels. */
typedef struct product_strip {
    const product_block *block;
    const cpu_frame *frame;
    const char *panels;
    int64_t panel_bytes, ahead, ahead_step;
    strided results[TILE_LINES], addends[TILE_LINES];
} product_strip;

INLINE void product_tile(int rows, int lines, const product_strip *strip, int64_t row)
{
    tile_sums sums;
    clear_tile(rows, lines, sums);
    /* With fewer rows, loads are what limits the tile, and the hardware's prefetcher keeps up. */
    int prefetched = rows > 2 ? lines : 0;
    UNROLLED
    for (int line = 0; line < prefetched; line++) {
        strided addend = strip->addends[line];
        strided result = strip->results[line];
        UNROLLED
        for (int r = 0; r < rows; r++) {
            __builtin_prefetch(addend.start + (row + r) * addend.stride);
            __builtin_prefetch(result.start + (row + r) * result.stride);
        }
    }

    tile_operands in = {.b = strip->panels,
                        .a_depth = REAL_BYTES,
                        .b_line = strip->panel_bytes,
                        .b_depth = LINE,
                        .ahead = strip->ahead,
                        .ahead_step = strip->ahead_step};
    for (int s = 0; s < strip->block->segment_count; s++) {
        const product_segment *segment = &strip->block->segments[s];
        in.a_row = segment->term.stride;
        in.a = ar_address(strip->frame, &segment->term) + row * in.a_row + segment->offset;
        accumulate_tile(rows, lines, sums, in, segment->depth, prefetched);
        in.b += segment->depth * LINE;
        in.ahead += segment->depth * (in.ahead_step - LINE);
    }

    UNROLLED
    for (int line = 0; line < lines; line++) {
        strided addend = strip->addends[line];
        strided result = strip->results[line];
        UNROLLED
        for (int r = 0; r < rows; r++) {
            UNROLLED
            for (int v = 0; v < LINE_VECTORS; v++)
                store(result.start + (row + r) * result.stride, v,
                      load(addend.start + (row + r) * addend.stride, v) +
                          sums[r][line * LINE_VECTORS + v]);
        }
    }
}

/* Kept out of line so that the tile has all the registers. */
static __attribute__((noinline)) void run_product_tile(int rows, int lines,
                                                       const product_strip *strip, int64_t row)
{
    switch (TILE_KIND(rows, lines)) {
        TILE_CASES(product_tile, strip, row)
    default:
        break;
    }
}

typedef struct product_run {
    const product_kernel *kernel;
    const cpu_frame *frame;
    const char *panels;
    tiling tiles;
    span own; /* panels */
    int64_t strips;
    bool backwards, is_depth_inner;
} product_run;

INLINE strided line_of(const cpu_frame *frame, const operand *of, int64_t line)
{
    static _Alignas(LINE) char zeros[LINE];
    if (of->value == NONE)
        return (strided){zeros, 0};
    return (strided){ar_address(frame, of) + line * LINE, of->stride};
}

/* Bytes from this strip's panels to those of the strip that comes next. */
INLINE int64_t distance_to_next(const product_run *run, int block)
{
    const product_kernel *kernel = run->kernel;
    int64_t sideways = (run->backwards ? -LINE : LINE) * kernel->depth * run->tiles.lines;
    if (!run->is_depth_inner)
        return sideways;
    const product_block *at = &kernel->blocks[block];
    return block + 1 < kernel->block_count ? at->depth * LINE : sideways - at->first * LINE;
}

INLINE void run_strip(const product_run *run, int64_t index, int block)
{
    const product_kernel *kernel = run->kernel;
    int64_t skipped = (run->backwards ? run->strips - 1 - index : index) * run->tiles.lines;
    int lines = (int)ar_min(run->tiles.lines, run->own.count - skipped);
    uint32_t panel = (uint32_t)(run->own.first + skipped);
    product_strip strip;
    strip.block = &kernel->blocks[block];
    strip.frame = run->frame;
    strip.panel_bytes = kernel->depth * LINE;
    strip.panels = run->panels + panel * strip.panel_bytes + strip.block->first * LINE;

    uint32_t line = panel / (uint32_t)kernel->result_count;
    int result = (int)(panel % (uint32_t)kernel->result_count);
    for (int i = 0; i < lines; i++) {
        strip.results[i] = line_of(run->frame, &kernel->results[result], line);
        strip.addends[i] =
            block ? strip.results[i] : line_of(run->frame, &kernel->addends[result], line);
        if (++result == kernel->result_count) {
            result = 0;
            line++;
        }
    }

    /* The tiles share out the fetching of the next strip. */
    const tiling *tiles = &run->tiles;
    strip.ahead = tiles->count == 1 ? STREAMING_DISTANCE : distance_to_next(run, block);
    strip.ahead_step = tiles->count == 1 ? LINE : ar_divide_up(LINE, tiles->count);
    for (int64_t tile = 0, row = 0; tile < tiles->count; tile++) {
        int height = tiles->height - (tile >= tiles->tall);
        run_product_tile(height, lines, &strip, row);
        row += height;
        strip.ahead += strip.block->depth * strip.ahead_step;
    }
}

static void multiply(const product_kernel *kernel, const char *panels, const cpu_frame *frame,
                     int64_t rows, team_seat seat, bool backwards)
{
    span lines = ar_own_lines(kernel->lines, seat);
    product_run run = {kernel,
                       frame,
                       panels,
                       tile_rows(rows),
                       {lines.first * kernel->result_count, lines.count * kernel->result_count},
                       .backwards = backwards,
                       .is_depth_inner = rows * kernel->depth * REAL_BYTES <= CACHED_TERM_BYTES};
    run.strips = (run.own.count + run.tiles.lines - 1) >> (run.tiles.lines / 2);
    int64_t outers = run.is_depth_inner ? run.strips : kernel->block_count;
    int64_t inners = run.is_depth_inner ? kernel->block_count : run.strips;
    for (int64_t i = 0; i < outers; i++)
        for (int64_t j = 0; j < inners; j++)
            run_strip(&run, run.is_depth_inner ? i : j, (int)(run.is_depth_inner ? j : i));
}
