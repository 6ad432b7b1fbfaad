/* tile.inc: the inner loop of all products: a few rows times a few lines, summed in registers. */

enum { TILE_LINES = 4 };

typedef vec tile_sums[TILE_ROWS][TILE_LINES * LINE_VECTORS];

/* The most lines that a tile of this many rows has registers for: 1, 2 or 4. */
INLINE int lines_beside(int rows)
{
    int lines = TILE_SUMS / (rows * LINE_VECTORS);
    return lines >= 4 ? 4 : lines >= 2 ? 2 : 1;
}

/* Strides are in bytes. If it looks ahead, a tile prefetches b + ahead + k ahead_step for a
 * later one, at every other depth k. */
typedef struct tile_operands {
    const char *a, *b;
    int64_t a_row, a_depth, b_line, b_depth;
    bool looks_ahead;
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

INLINE void multiply_next(int rows, int lines, tile_sums sums, tile_operands *in)
{
    multiply_once(rows, lines, sums, in);
    in->a += in->a_depth;
    in->b += in->b_depth;
}

INLINE void prefetch_lines(uintptr_t first, int count, int64_t stride)
{
    UNROLLED
    for (int line = 0; line < count; line++)
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        __builtin_prefetch((const void *)(first + line * stride), 0, 2);
}

/* A full tile fetches a pair of lines in this much depth, which is 100 to 200 cycles. */
enum { FETCH_DEPTH = VECTOR_BYTES == 64 ? 4 : 32 };

INLINE void accumulate_tile(int rows, int lines, tile_sums sums, tile_operands in, int64_t depth,
                            fetch_list *fetches)
{
    uintptr_t wanted = (uintptr_t)in.b + (uintptr_t)in.ahead; /* may lie outside the panels */
    uintptr_t *next = rows >= FEWEST_FETCHING_ROWS ? fetches->next : NULL;
    for (; depth >= FETCH_DEPTH; depth -= FETCH_DEPTH) {
        if (rows >= FEWEST_FETCHING_ROWS) {
            prefetch_lines(*next, 2, LINE);
            next += next < fetches->last;
        }
        _Pragma("GCC unroll 2") for (int k = 0; k < FETCH_DEPTH; k += 2)
        {
            if (in.looks_ahead)
                prefetch_lines(wanted, lines, in.b_line);
            multiply_next(rows, lines, sums, &in);
            multiply_next(rows, lines, sums, &in);
            wanted += 2 * in.ahead_step;
        }
    }
    _Pragma("GCC unroll 1") for (; depth > 0; depth--) multiply_next(rows, lines, sums, &in);
    if (rows >= FEWEST_FETCHING_ROWS)
        fetches->next = next;
}

/* A list belongs to its thread. `none` is where to put an empty one. */
INLINE fetch_list *fetches_for(const product_extras *extras, bool is_helper, fetch_list *none)
{
    static uintptr_t dummy = (uintptr_t)&dummy;
    *none = (fetch_list){&dummy, &dummy};
    return extras->fetches && !is_helper ? extras->fetches : none;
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

/* How many `units` of work, each of this many multiply-adds of lines, make a piece that is worth
 * handing to another thread. It is all of them if there are too few such pieces. */
INLINE int64_t units_in_piece(const product_extras *extras, int64_t units, int64_t each)
{
    enum { SMALLEST_PIECE = 8 << 10, SMALLEST_OFFER = 20 << 10 };
    if (!extras->offer || units * each < SMALLEST_OFFER)
        return ar_max(units, 1);
    return ar_divide_up(SMALLEST_PIECE, each);
}

INLINE void do_units(const product_extras *extras, int64_t units, int64_t in_piece,
                     piece_work *work, const void *context)
{
    if (in_piece >= units)
        work(context, 0, false);
    else
        ar_do_pieces(extras->offer, ar_divide_up(units, in_piece), work, context);
}
