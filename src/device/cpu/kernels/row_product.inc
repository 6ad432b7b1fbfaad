/* row_product.inc: one row times packed matrices, with the bits that a taller tile would give it.
 * A small cell does this for every step, so it sets up as little as it can. */

/* Enough sums to hide the latency of a multiply-add. */
enum { ROW_LINES = 8 / LINE_VECTORS };

typedef struct row_run {
    const product_kernel *kernel;
    const cpu_frame *frame;
    const char *panels;
    strided results[MOST_RESULTS], addends[MOST_RESULTS];
} row_run;

INLINE void add_row_block(int lines, const row_run *run, const product_block *block,
                          const char *weights, vec *totals)
{
    int64_t panel_bytes = ar_panel_bytes(run->kernel->depth);
    vec sums[ROW_LINES * LINE_VECTORS] = {{0}};
    for (int s = 0; s < block->segment_count; s++) {
        const product_segment *segment = &block->segments[s];
        const real *term = (const real *)(ar_address(run->frame, &segment->term) + segment->offset);
        const real *end = term + segment->depth;
        _Pragma("GCC unroll 2") for (; term < end; term++, weights += LINE)
        {
            UNROLLED
            for (int v = 0; v < lines * LINE_VECTORS; v++)
                sums[v] = multiply_add(
                    splat(*term), load(weights + v / LINE_VECTORS * panel_bytes, v % LINE_VECTORS),
                    sums[v]);
        }
    }
    UNROLLED
    for (int v = 0; v < lines * LINE_VECTORS; v++)
        totals[v] += sums[v];
}

INLINE void row_strip(int lines, const row_run *run, int64_t panel)
{
    const product_kernel *kernel = run->kernel;
    uint32_t result = (uint32_t)panel % (uint32_t)kernel->result_count;
    int64_t line = (uint32_t)panel / (uint32_t)kernel->result_count;
    vec totals[ROW_LINES * LINE_VECTORS];
    char *places[ROW_LINES];
    UNROLLED
    for (int i = 0; i < lines; i++) {
        const strided *addend = &run->addends[result];
        places[i] = run->results[result].start + line * LINE;
        UNROLLED
        for (int v = 0; v < LINE_VECTORS; v++)
            totals[i * LINE_VECTORS + v] = load(addend->start + line * addend->advance, v);
        if (++result == (uint32_t)kernel->result_count) {
            result = 0;
            line++;
        }
    }
    for (const product_block *block = kernel->blocks; block < kernel->blocks + kernel->block_count;
         block++)
        add_row_block(lines, run, block,
                      run->panels + panel * ar_panel_bytes(kernel->depth) + block->first * LINE,
                      totals);
    UNROLLED
    for (int v = 0; v < lines * LINE_VECTORS; v++)
        store(places[v / LINE_VECTORS], v % LINE_VECTORS, totals[v]);
}

#define ROW_CASE(lines)                                                                            \
    case lines:                                                                                    \
        if ((lines) <= ROW_LINES)                                                                  \
            row_strip((lines) <= ROW_LINES ? (lines) : 1, &run, first + strip.first);              \
        break;

static void multiply_row(const product_kernel *kernel, const char *panels, const cpu_frame *frame,
                         team_seat seat, bool backwards)
{
    row_run run;
    run.kernel = kernel;
    run.frame = frame;
    run.panels = panels;
    for (int r = 0; r < kernel->result_count; r++) {
        run.results[r] = locate(frame, &kernel->results[r]);
        run.addends[r] = locate(frame, &kernel->addends[r]);
    }
    span own = ar_own_lines(kernel->lines, seat);
    int64_t first = own.first * kernel->result_count;
    int64_t count = own.count * kernel->result_count;
    int64_t strips = ar_divide_up(count, ROW_LINES);
    for (int64_t i = 0; i < strips; i++) {
        span strip = ar_share(count, backwards ? strips - 1 - i : i, strips);
        switch (strip.count) {
            ROW_CASE(1)
            ROW_CASE(2)
            ROW_CASE(3) ROW_CASE(4) ROW_CASE(5) ROW_CASE(6) ROW_CASE(7) ROW_CASE(8) default : break;
        }
    }
}
