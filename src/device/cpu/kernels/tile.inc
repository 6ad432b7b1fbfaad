/* tile.inc: the inner loop of all products: a few rows times a few lines, summed in registers. */

enum { TILE_LINES = 4 };

typedef vec tile_sums[TILE_ROWS][TILE_LINES * LINE_VECTORS];

/* The most lines that a tile of this many rows has registers for: 1, 2 or 4. */
INLINE int lines_beside(int rows)
{
    int lines = TILE_SUMS / (rows * LINE_VECTORS);
    return lines >= 4 ? 4 : lines >= 2 ? 2 : 1;
}

/* Strides are in bytes. While it works, a tile prefetches b + ahead + k ahead_step for a later one.
 */
typedef struct tile_operands {
    const char *a, *b;
    int64_t a_row, a_depth, b_line, b_depth;
    int64_t ahead, ahead_step;
} tile_operands;

INLINE void clear_tile(int rows, int lines, tile_sums sums)
{
    UNROLLED
    for (int r = 0; r < rows; r++) {
        UNROLLED
        for (int v = 0; v < lines * LINE_VECTORS; v++)
            sums[r][v] = splat(0);
    }
}

INLINE void multiply_once(int rows, int lines, tile_sums sums, const tile_operands *in)
{
    /* Whichever operand is smaller stays in registers while the other goes by. */
    int vectors = lines * LINE_VECTORS;
    bool holds_a = rows < vectors;
    int outers = holds_a ? vectors : rows;
    int inners = holds_a ? rows : vectors;
    UNROLLED
    for (int outer = 0; outer < outers; outer++) {
        UNROLLED
        for (int inner = 0; inner < inners; inner++) {
            int r = holds_a ? inner : outer;
            int v = holds_a ? outer : inner;
            vec a = splat(*(const real *)(in->a + r * in->a_row));
            vec b = load(in->b + v / LINE_VECTORS * in->b_line, v % LINE_VECTORS);
            sums[r][v] = multiply_add(a, b, sums[r][v]);
        }
    }
}

INLINE void accumulate_tile(int rows, int lines, tile_sums sums, tile_operands in, int64_t depth,
                            int prefetched_lines)
{
    uintptr_t wanted = (uintptr_t)in.b + (uintptr_t)in.ahead; /* may lie outside the panels */
    _Pragma("GCC unroll 4") for (int64_t k = 0; k < depth; k++)
    {
        UNROLLED
        for (int line = 0; line < prefetched_lines; line++)
            /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            __builtin_prefetch((const void *)(wanted + line * in.b_line), 0, 2);
        multiply_once(rows, lines, sums, &in);
        in.a += in.a_depth;
        in.b += in.b_depth;
        wanted += in.ahead_step;
    }
}

/* The body of a switch on TILE_KIND(rows, lines) that calls tile(rows, lines, ...) with constants,
 * for the sizes that fit this instruction set. */
#define TILE_KIND(rows, lines) ((rows)*TILE_LINES + (lines)-1)
#define TILE_CASE(rows, lines, tile, ...)                                                          \
    case TILE_KIND(rows, lines):                                                                   \
        if ((rows) <= TILE_ROWS && (lines) <= lines_beside(rows))                                  \
            tile((rows) <= TILE_ROWS ? (rows) : 1, lines, __VA_ARGS__);                            \
        break;
#define TILE_ROW_CASES(rows, ...)                                                                  \
    TILE_CASE(rows, 1, __VA_ARGS__)                                                                \
    TILE_CASE(rows, 2, __VA_ARGS__) TILE_CASE(rows, 3, __VA_ARGS__) TILE_CASE(rows, 4, __VA_ARGS__)
#define TILE_CASES(...)                                                                            \
    TILE_ROW_CASES(1, __VA_ARGS__)                                                                 \
    TILE_ROW_CASES(2, __VA_ARGS__)                                                                 \
    TILE_ROW_CASES(3, __VA_ARGS__)                                                                 \
    TILE_ROW_CASES(4, __VA_ARGS__) TILE_ROW_CASES(5, __VA_ARGS__) TILE_ROW_CASES(6, __VA_ARGS__)

/* Rows dealt into tiles of even height: the first `tall` have `height` rows, the rest one fewer. */
typedef struct tiling {
    int64_t count, tall;
    int height, lines;
} tiling;

INLINE tiling tile_rows(int64_t rows)
{
    int64_t count = ar_divide_up(rows, TILE_ROWS);
    int height = (int)(count == 1 ? rows : ar_divide_up(rows, count));
    return (tiling){count, rows - count * (height - 1), height, lines_beside(height)};
}
