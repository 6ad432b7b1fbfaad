/* unpacked.inc: a few rows times a matrix that is read where it lies, as dot products. Every tile
 * adds a dot product's terms in the same order. */

enum { DOT_ROWS = TILE_SUMS / 4 < 4 ? TILE_SUMS / 4 : 4, LONE_ROW_COLUMNS = 8 };

/* Quads go by address, since the calling convention may have no register as wide. */
INLINE void fold_to_quad(quad *folded, vec all)
{
    quad parts[(LANES + 3) / 4] = {{0}};
    store(parts, 0, all);
    UNROLLED
    for (int half = LANES / 8; half > 0; half /= 2) {
        UNROLLED
        for (int i = 0; i < half; i++)
            parts[i] += parts[i + half];
    }
    *folded = parts[0];
}

#define ADD_NEIGHBOURS(a, b) (SHUFFLE(a, b, 0, 2, 4, 6) + SHUFFLE(a, b, 1, 3, 5, 7))

/* Writes `count` results, up to four, from their vectors of partial sums. */
INLINE void finish_dots(int count, const unpacked_product *product, int64_t row, int64_t column,
                        const vec *sums)
{
    quad folded[4];
    UNROLLED
    for (int i = 0; i < 4; i++)
        fold_to_quad(&folded[i], sums[i]);
    quad pairs[2] = {ADD_NEIGHBOURS(folded[0], folded[1]), ADD_NEIGHBOURS(folded[2], folded[3])};
    quad totals = ADD_NEIGHBOURS(pairs[0], pairs[1]);
    const real *term = (const real *)(product->term + row * product->term_stride);
    for (int64_t k = product->depth / LANES * LANES; k < product->depth; k++) {
        quad weights = {0};
        UNROLLED
        for (int i = 0; i < count; i++)
            weights[i] = ((const real *)(product->matrix + (column + i) * product->pitch))[k];
        totals += term[k] * weights;
    }
    size_t bytes = (size_t)count * sizeof(real);
    if (product->addend) {
        quad addend = {0};
        memcpy(&addend, product->addend + row * product->addend_stride + column * REAL_BYTES,
               bytes);
        totals += addend;
    }
    memcpy(product->result + row * product->result_stride + column * REAL_BYTES, &totals, bytes);
}

INLINE void dot_tile(int rows, int columns, const unpacked_product *product, int64_t row,
                     int64_t column)
{
    const char *terms = product->term + row * product->term_stride;
    const char *matrix = product->matrix + column * product->pitch;
    vec sums[DOT_ROWS][LONE_ROW_COLUMNS] = {{{0}}};
    for (int64_t v = 0; v < product->depth / LANES; v++) {
        /* The processor can't foresee short rows read side by side. The next ones usually follow.
         */
        const char *ahead = matrix + columns * (product->pitch + v * VECTOR_BYTES);
        UNROLLED
        for (int line = 0; line < columns / LINE_VECTORS; line++)
            __builtin_prefetch(ahead + line * LINE);
        UNROLLED
        for (int i = 0; i < columns; i++) {
            vec weights = load(matrix + i * product->pitch, v);
            UNROLLED
            for (int r = 0; r < rows; r++)
                sums[r][i] =
                    multiply_add(load(terms + r * product->term_stride, v), weights, sums[r][i]);
        }
    }
    UNROLLED
    for (int r = 0; r < rows; r++) {
        UNROLLED
        for (int i = 0; i < columns; i += 4)
            finish_dots(columns < 4 ? columns : 4, product, row + r, column + i, sums[r] + i);
    }
}

/* One row needs more columns at once, to hide the latency of a multiply-add. */
INLINE void dot_columns(const unpacked_product *product, int64_t column)
{
    int64_t row = 0;
    for (; row + DOT_ROWS <= product->rows; row += DOT_ROWS)
        for (int half = 0; half < LONE_ROW_COLUMNS; half += 4)
            dot_tile(DOT_ROWS, 4, product, row, column + half);
    for (; row < product->rows; row++)
        dot_tile(1, LONE_ROW_COLUMNS, product, row, column);
}

static void multiply_unpacked(const unpacked_product *given)
{
    const unpacked_product product = *given; /* which no store can then change */
    int64_t column = 0;
    for (; column + LONE_ROW_COLUMNS <= product.width; column += LONE_ROW_COLUMNS)
        dot_columns(&product, column);
    for (; column < product.width; column++)
        for (int64_t row = 0; row < product.rows; row++)
            dot_tile(1, 1, &product, row, column);
}
