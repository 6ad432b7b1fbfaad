/* product.cl: a large product. Before this come the types, OPERAND and RESULT; whether each
 * operand's rows run along the depth, A_IS_DEEP and B_IS_DEEP; and the tiling.
 *
 * A block of SIDE by SIDE threads has a square tile of the result, and each thread QUADS by QUADS
 * squares of 4 by 4 sums. They take the depth a STRETCH at a time through shared memory, fetching
 * the next while they multiply. */
#define ROUGH 0
#define THREADS (SIDE * SIDE)
#define TILE (SIDE * QUADS * 4)
#define PITCH (TILE / 4 + 1) /* in quads; the spare one staggers the banks */
#define PANEL (STRETCH * PITCH)
#define PANEL_QUADS (STRETCH * TILE / 4)
#define FETCHES ((PANEL_QUADS + THREADS - 1) / THREADS)
#define SHARED_BYTES (4 * PANEL * sizeof(real4))
#include "primitives.cl"

#define REAL_TYPE (sizeof(real) == 4 ? TYPE_float32 : TYPE_float64)

/* An operand's part for one tile, from the stretch to be fetched next. */
typedef struct reader {
    GLOBAL const char *data;
    i64 start, pitch;
    int breadth; /* how much of the tile it covers */
    bool is_deep, is_aligned;
} reader;

DEVICE reader reader_of(matrix_argument matrix, bool is_deep, i64 number, i64 first, i64 end,
                        i64 depth)
{
    i64 corner = is_deep ? first * matrix.pitch + depth : depth * matrix.pitch + first;
    reader made = {AT(const char, matrix.data),
                   number * matrix.stride + corner,
                   matrix.pitch,
                   least(end - first, TILE),
                   is_deep,
                   OPERAND == REAL_TYPE && matrix.is_aligned};
    return made;
}

/* A quad's row and first column in the panel, as that lies in the operand. */
DEVICE int2 place_of(bool is_deep, int fetch)
{
    int quad = fetch * THREADS + thread_index(), quads = (is_deep ? STRETCH : TILE) / 4;
    return (int2)(quad / quads, quad % quads * 4);
}

DEVICE bool has_quad(int fetch)
{
    return PANEL_QUADS % THREADS == 0 || fetch * THREADS + thread_index() < PANEL_QUADS;
}

DEVICE void fetch_panel(real4 *to, reader *from, int depth)
{
    int rows = from->is_deep ? from->breadth : depth,
        columns = from->is_deep ? depth : from->breadth;
    COUNT_TO (fetch, FETCHES) {
        int2 place = place_of(from->is_deep, fetch);
        i64 index = from->start + place.x * from->pitch + place.y;
        int left = place.x < rows ? columns - place.y : 0;
        if (from->is_aligned && left >= 4) {
            to[fetch] = *(GLOBAL const real4 *)(AT(const real, from->data) + index);
        } else {
            real four[4];
            COUNT_TO (i, 4)
                four[i] = i < left ? read_number(OPERAND, from->data, index + i) : 0;
            to[fetch] = (real4)(four[0], four[1], four[2], four[3]);
        }
    }
    from->start += from->is_deep ? STRETCH : STRETCH * from->pitch;
}

/* In shared memory a panel is [STRETCH, TILE]. */
DEVICE void put_panel(SHARED real4 *panel, const real4 *from, bool is_deep)
{
    COUNT_TO (fetch, FETCHES) {
        int2 place = place_of(is_deep, fetch);
        SHARED real *column = (SHARED real *)(panel + place.y * PITCH) + place.x;
        if (has_quad(fetch) && is_deep) {
            column[0] = from[fetch].x, column[4 * PITCH] = from[fetch].y;
            column[8 * PITCH] = from[fetch].z, column[12 * PITCH] = from[fetch].w;
        } else if (has_quad(fetch)) {
            panel[place.x * PITCH + place.y / 4] = from[fetch];
        }
    }
}

DEVICE void add_stretch(real4 (*sums)[QUADS], SHARED const real4 *a, SHARED const real4 *b)
{
    STRETCH_UNROLLED
    for (int k = 0; k < STRETCH; k++) {
        COUNT_TO (n, QUADS * QUADS) {
            int down = n / QUADS, across = n % QUADS;
            real4 left = a[k * PITCH + down * SIDE], right = b[k * PITCH + across * SIDE];
            sums[4 * down][across] = fma((real4)left.x, right, sums[4 * down][across]);
            sums[4 * down + 1][across] = fma((real4)left.y, right, sums[4 * down + 1][across]);
            sums[4 * down + 2][across] = fma((real4)left.z, right, sums[4 * down + 2][across]);
            sums[4 * down + 3][across] = fma((real4)left.w, right, sums[4 * down + 3][across]);
        }
    }
}

DEVICE void write_result(const product_arguments *in, i64 index, real sum)
{
    GLOBAL char *c = AT(char, in->c.data);
    write_number(RESULT, c, index, in->adds ? read_number(RESULT, c, index) + sum : sum);
}

DEVICE void write_quad(const product_arguments *in, i64 split, i64 number, i64 row, i64 column,
                       real4 sums)
{
    i64 index = number * in->c.stride + row * in->c.pitch + column;
    if (row >= in->height || column >= in->width)
        return;
    if (in->splits > 1) {
        AT(real4, in->partials)
        [((split * in->count + number) * in->height + row) * ((in->width + 3) / 4) + column / 4] =
            sums;
    } else if (RESULT == REAL_TYPE && in->c.is_aligned && column + 4 <= in->width) {
        GLOBAL real4 *to = (GLOBAL real4 *)(AT(real, in->c.data) + index);
        *to = in->adds ? *to + sums : sums;
    } else {
        ROLLED
        for (int i = 0; i < least(4, in->width - column); i++, sums = sums.yzwx)
            write_result(in, index + i, sums.x);
    }
}

KERNEL(multiply, THREADS, product_arguments)
{
    u32 wide = (in.width + TILE - 1) / TILE, high = (in.height + TILE - 1) / TILE;
    u32 tile = block_index() % (wide * high), turn = block_index() / (wide * high);
    i64 row = (i64)(tile / wide) * TILE, column = (i64)(tile % wide) * TILE;
    i64 split = turn % (u32)in.splits, number = turn / (u32)in.splits,
        first = split * in.split_depth;
    i64 left = least(in.split_depth, in.depth - first);
    reader a = reader_of(in.a, A_IS_DEEP, number, row, in.height, first);
    reader b = reader_of(in.b, B_IS_DEEP, number, column, in.width, first);

    /* Neighbouring threads form patches of 4 by 8, which read the fewest different quads. */
    int across = thread_index() % 8 + thread_index() / 32 % (SIDE / 8) * 8;
    int down = thread_index() / 8 % 4 + thread_index() / (4 * SIDE) * 4;
    real4 sums[4 * QUADS][QUADS], a_ahead[FETCHES], b_ahead[FETCHES];
    COUNT_TO (n, 4 * QUADS * QUADS)
        sums[n / QUADS][n % QUADS] = 0;
    fetch_panel(a_ahead, &a, least(left, STRETCH));
    fetch_panel(b_ahead, &b, least(left, STRETCH));
    for (int copy = 0; left > 0; copy = 2 * PANEL - copy) {
        put_panel(shared + copy, a_ahead, A_IS_DEEP);
        put_panel(shared + copy + PANEL, b_ahead, B_IS_DEEP);
        sync_block();
        left -= STRETCH;
        fetch_panel(a_ahead, &a, least(left, STRETCH));
        fetch_panel(b_ahead, &b, least(left, STRETCH));
        add_stretch(sums, shared + copy + down, shared + copy + PANEL + across);
    }
    COUNT_TO (n, 4 * QUADS * QUADS)
        write_quad(&in, split, number, row + (n / QUADS / 4 * SIDE + down) * 4 + n / QUADS % 4,
                   column + (n % QUADS * SIDE + across) * 4, sums[n / QUADS][n % QUADS]);
}

/* Adds up the splits in order, so that the bits repeat. */
KERNEL(join_splits, THREADS, product_arguments)
{
    u32 pitch = (in.width + 3) / 4 * 4, area = in.count * in.height * pitch;
    u32 n = block_index() * THREADS + thread_index(), row = n / pitch, column = n % pitch;
    if (n >= area || column >= in.width)
        return;
    real sum = 0;
    for (i64 split = 0; split < in.splits; split++)
        sum += AT(const real, in.partials)[split * area + n];
    write_result(
        &in, row / (u32)in.height * in.c.stride + row % (u32)in.height * in.c.pitch + column, sum);
}
