/* pack.inc: copies a block of a matrix into panels. Training does this on every call. */

typedef real quad __attribute__((vector_size(4 * sizeof(real))));

/* Elements of a and b, numbered 0 to 7. Compilers make one instruction of this. */
#define PICK(a, b, i) ((i) < 4 ? (a)[(i)&3] : (b)[(i)&3])
#define SHUFFLE(a, b, i, j, k, l)                                                                  \
    ((quad){PICK(a, b, i), PICK(a, b, j), PICK(a, b, k), PICK(a, b, l)})

INLINE void transpose_quads(real *to, const real *from, int64_t stride)
{
    quad rows[4];
    UNROLLED
    for (int i = 0; i < 4; i++)
        memcpy(&rows[i], from + i * stride, sizeof(quad));
    quad low[2] = {SHUFFLE(rows[0], rows[1], 0, 4, 1, 5), SHUFFLE(rows[2], rows[3], 0, 4, 1, 5)};
    quad high[2] = {SHUFFLE(rows[0], rows[1], 2, 6, 3, 7), SHUFFLE(rows[2], rows[3], 2, 6, 3, 7)};
    quad columns[4] = {SHUFFLE(low[0], low[1], 0, 1, 4, 5), SHUFFLE(low[0], low[1], 2, 3, 6, 7),
                       SHUFFLE(high[0], high[1], 0, 1, 4, 5),
                       SHUFFLE(high[0], high[1], 2, 3, 6, 7)};
    UNROLLED
    for (int i = 0; i < 4; i++)
        memcpy(to + i * LINE_REALS, &columns[i], sizeof(quad));
}

/* Widens `count` elements of the matrix into a line, and fills the rest with zeros. */
static void load_line(real *line, const matrix_packing *packing, int64_t index, int64_t count)
{
    fill_line(line, 0);
    if (packing->corner && count > 0)
        load_row(line, packing->corner + index * ar_type_bytes(packing->type), packing->type,
                 ar_min(count, LINE_REALS));
}

/* Works on any type and any edge, a square at a time; columns past the width become zeros. */
static void pack_any(const matrix_packing *packing, int64_t line, int64_t first_depth)
{
    real *panel = (real *)(packing->panel + line * packing->panel_step);
    int64_t column = line * LINE_REALS;
    if (packing->width_stride == 1) {
        for (int64_t k = first_depth; k < packing->depth; k++)
            load_line(panel + k * LINE_REALS, packing, k * packing->depth_stride + column,
                      packing->width - column);
        return;
    }
    for (int64_t k = first_depth; k < packing->depth; k += LINE_REALS) {
        real square[LINE_REALS][LINE_REALS], turned[LINE_REALS][LINE_REALS];
        int64_t depth = ar_min(packing->depth - k, LINE_REALS);
        for (int64_t i = 0; i < LINE_REALS; i++)
            load_line(square[i], packing, (column + i) * packing->width_stride + k,
                      column + i < packing->width ? depth : 0);
        for (int64_t i = 0; i < LINE_REALS; i += 4)
            for (int64_t j = 0; j < depth; j += 4)
                transpose_quads(&turned[j][i], &square[i][j], LINE_REALS);
        memcpy(panel + k * LINE_REALS, turned, (size_t)(depth * LINE));
    }
}

/* Each result column is a row of the matrix. Four at a time are few enough for the prefetcher. */
static void pack_transposed(const matrix_packing *packing, int64_t lines)
{
    int64_t stride = packing->width_stride;
    int64_t depth = packing->depth / 4 * 4;
    for (int64_t line = 0; line < lines; line++) {
        real *panel = (real *)(packing->panel + line * packing->panel_step);
        const real *rows = (const real *)packing->corner + line * LINE_REALS * stride;
        for (int64_t i = 0; i < LINE_REALS; i += 4)
            for (int64_t k = 0; k < depth; k += 4) {
                /* Short rows end before the hardware's prefetcher has begun. */
                __builtin_prefetch(
                    rows + ar_min(i + 8 + k / 4 % 4, (lines - line) * LINE_REALS - 1) * stride + k);
                transpose_quads(panel + k * LINE_REALS + i, rows + i * stride + k, stride);
            }
        pack_any(packing, line, depth);
    }
}

static void pack_straight(const matrix_packing *packing, int64_t lines)
{
    enum { ROWS_AT_ONCE = 8 };
    for (int64_t first = 0; first < packing->depth; first += ROWS_AT_ONCE) {
        int64_t end = ar_min(first + ROWS_AT_ONCE, packing->depth);
        for (int64_t line = 0; line < lines; line++)
            for (int64_t k = first; k < end; k++)
                memcpy(packing->panel + line * packing->panel_step + k * LINE,
                       packing->corner + k * packing->depth_stride * REAL_BYTES + line * LINE,
                       LINE);
    }
}

static void pack(const matrix_packing *packing)
{
    int64_t whole_lines =
        packing->corner && packing->type == REAL_TYPE ? packing->width / LINE_REALS : 0;
    if (whole_lines > 0)
        (packing->width_stride == 1 ? pack_straight : pack_transposed)(packing, whole_lines);
    for (int64_t line = whole_lines; line * LINE_REALS < packing->width; line++)
        pack_any(packing, line, 0);
    for (int64_t k = 0; packing->fills_line && k < packing->depth; k++)
        fill_line(packing->panel + k * LINE, *(const real *)(packing->panel + k * LINE));
}
