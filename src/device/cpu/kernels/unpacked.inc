/* unpacked.inc: a few rows times a matrix that is read where it lies, as dot products. */

enum { DOTS = 8 }; /* at once, to hide the latency of a multiply-add */

INLINE void dot_products(int count, const unpacked_product *product, int64_t row, int64_t column)
{
    const real *term = (const real *)(product->term + row * product->term_stride);
    const char *matrix = product->matrix + column * product->pitch;
    int64_t whole = product->depth / LANES;
    vec sums[DOTS] = {{0}};
    for (int64_t v = 0; v < whole; v++) {
        /* The processor can't foresee short rows read side by side. The next ones usually follow.
         */
        const char *ahead = matrix + count * (product->pitch + v * VECTOR_BYTES);
        UNROLLED
        for (int line = 0; line < count / LINE_VECTORS; line++)
            __builtin_prefetch(ahead + line * LINE);
        UNROLLED
        for (int i = 0; i < count; i++)
            sums[i] = multiply_add(load(term, v), load(matrix + i * product->pitch, v), sums[i]);
    }

    real *result = (real *)(product->result + row * product->result_stride) + column;
    const char *addend = product->addend ? product->addend + row * product->addend_stride : NULL;
    UNROLLED
    for (int i = 0; i < count; i++) {
        real sum = merge_lanes(true, sums[i]);
        for (int64_t k = whole * LANES; k < product->depth; k++)
            sum += term[k] * ((const real *)(matrix + i * product->pitch))[k];
        result[i] = addend ? ((const real *)addend)[column + i] + sum : sum;
    }
}

static void multiply_unpacked(const unpacked_product *product)
{
    int64_t column = 0;
    for (; column + DOTS <= product->width; column += DOTS)
        for (int64_t row = 0; row < product->rows; row++)
            dot_products(DOTS, product, row, column);
    for (; column < product->width; column++)
        for (int64_t row = 0; row < product->rows; row++)
            dot_products(1, product, row, column);
}
