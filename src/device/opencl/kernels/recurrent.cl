/* recurrent.cl: the product within a recurrence, for a block's rows and its slice of each result.
 *
 * Those columns are its *outputs*. They and the depth are cut into *quads* of 4. The threads stand
 * ACROSS the outputs, DOWN the depth, and in GROUPS of rows. Each has TILES quads of outputs, BATCH
 * rows, and CHUNKS quads of the depth; the weights of KEPT of those stay in its registers, and the
 * rest come through the cache. The sums meet in shared memory, PARTS at a time, where each thread
 * collects its own columns. These constants are printed with the product's name in front. */

/* The packed matrix is [slices][CHUNKS][4][TILES][DOWN][ACROSS] quads, in the order of reading. */
typedef struct packing {
    int slice, across, down, tiles, chunks;
} packing;

/* Packs one result's rows for one term. One of `shares` blocks does this share. */
DEVICE void pack(packing by, GLOBAL char *packed, int result, i64 first_quad, int type,
                 GLOBAL const char *matrix, i64 width, i64 depth, i64 output_stride,
                 i64 depth_stride, i64 share, i64 shares)
{
    i64 wide = (width + by.slice - 1) / by.slice * by.slice / 4, deep = (depth + 3) / 4 * 4;
    for (i64 n = share * UTILITY_THREADS + thread_index(); n < wide * deep;
         n += shares * UTILITY_THREADS) {
        /* Adjacent threads read adjacent memory. */
        i64 column = (depth_stride == 1 ? n / deep : n % wide) * 4;
        i64 row = depth_stride == 1 ? n % deep : n / wide, quad = first_quad + row / 4;
        real four[4];
        COUNT_TO (i, 4)
            four[i] =
                matrix && column + i < width && row < depth
                    ? read_number(type, matrix, (column + i) * output_stride + row * depth_stride)
                    : 0;
        int output = (result * by.slice + column % by.slice) / 4;
        i64 line = ((column / by.slice * by.chunks + quad / by.down) * 4 + row % 4) * by.tiles +
                   output / by.across;
        AT(real4, packed)
        [(line * by.down + quad % by.down) * by.across + output % by.across] =
            (real4)(four[0], four[1], four[2], four[3]);
    }
}

/* Terms take whole quads, which the owner of the last column fills up with zeros. */
#define PUT_TERM(row, value, own)                                                                  \
    EACH (value) {                                                                                 \
        if (OWNS(own, i))                                                                          \
            (row)[OWNED(own, i)] = value[i];                                                       \
        for (int j = 1; OWNED(own, i) == own##_width - 1 && j <= (-own##_width & 3); j++)          \
            (row)[OWNED(own, i) + j] = 0;                                                          \
    }

/* Between launches the terms wait in memory, where two steps take turns. */
#define STORED_TERMS(array, step, row, spare_rows, pitch)                                          \
    (AT(real, array) + (((step)&1) * (in.scan.batch + (spare_rows)) + (row)) * (pitch))

#define HAS_CHUNK(p, chunk) (p##_QUADS % p##_DOWN == 0 || (chunk)*p##_DOWN + p##_down < p##_QUADS)
#define WEIGHTS(p, chunk, k) p##_weights[((chunk)*4 * p##_TILES + (k)) * (p##_DOWN * p##_ACROSS)]

/* Every member needs a single column. */
#define PRODUCT(p, packed)                                                                         \
    const int p##_across = at.thread % p##_ACROSS, p##_down = at.thread / p##_ACROSS % p##_DOWN;   \
    const int p##_group = at.thread / (p##_ACROSS * p##_DOWN);                                     \
    const bool p##_has_sums =                                                                      \
        p##_ACROSS * p##_DOWN * p##_GROUPS == THREADS || p##_group < p##_GROUPS;                   \
    const i64 p##_slice = p##_WIDTH == 1 ? 0 : at.member;                                          \
    const bool p##_works = p##_has_sums && (MEMBERS == 1 || p##_slice * p##_SLICE < p##_WIDTH);    \
    GLOBAL const real4 *p##_weights =                                                              \
        AT(const real4, packed) + p##_slice * p##_CHUNKS * 4 * p##_TILES * p##_DOWN * p##_ACROSS + \
        p##_down * p##_ACROSS + p##_across;                                                        \
    real4 p##_kept[p##_KEPT + 1][4 * p##_TILES];                                                   \
    COUNT_TO (chunk, p##_KEPT)                                                                     \
        COUNT_TO (k, 4 * p##_TILES)                                                                \
    p##_kept[chunk][k] = p##_works && HAS_CHUNK(p, chunk) ? WEIGHTS(p, chunk, k) : (real4)0

DEVICE real4 add_quad(real4 sum, const real4 *weights, int tiles, real4 terms)
{
    sum = fma(weights[0], (real4)terms.x, sum);
    sum = fma(weights[tiles], (real4)terms.y, sum);
    sum = fma(weights[2 * tiles], (real4)terms.z, sum);
    return fma(weights[3 * tiles], (real4)terms.w, sum);
}

#define ADD_CHUNK(p, chunk, weights)                                                               \
    COUNT_TO (n, p##_BATCH) {                                                                      \
        real4 terms = own_terms[(i64)n * p##_GROUPS * (p##_PITCH / 4) + (chunk)*p##_DOWN];         \
        COUNT_TO (tile, p##_TILES)                                                                 \
            sums[n][tile] = add_quad(sums[n][tile], weights + tile, p##_TILES, terms);             \
    }

/* A spare quad in each row staggers the banks. */
#define SUMS(p, part, row)                                                                         \
    ((SHARED real4 *)(shared_memory() + MAILBOX_BYTES + p##_PLACE) +                               \
     ((part)*ROWS + (row)) * (p##_ACROSS * p##_TILES + 1))

#define HAND_OVER(p, assign)                                                                       \
    COUNT_TO (k, p##_BATCH * p##_TILES)                                                            \
        SUMS(p, p##_down % p##_PARTS, k / p##_TILES * p##_GROUPS + p##_group)                      \
    [k % p##_TILES * p##_ACROSS + p##_across] assign sums[k / p##_TILES][k % p##_TILES]

/* Without a barrier before a product, PoCL 3.1's optimizer can drop the guards of the stores that
 * precede it, which then write out of bounds. */
#ifdef POCL_DEVICE_ADDRESS_BITS
#define BEFORE_PRODUCT() sync_block()
#else
#define BEFORE_PRODUCT()
#endif

/* The whole block takes part. `space` is where the terms are. Every other step of a resident kernel
 * goes backwards, to start with the weights that are still in the cache. */
#define MULTIPLY(p, space, first_row, is_wanted, backwards)                                        \
    {                                                                                              \
        BEFORE_PRODUCT();                                                                          \
        space const real4 *own_terms =                                                             \
            (space const real4 *)((first_row) + (i64)p##_group * p##_PITCH) + p##_down;            \
        real4 sums[p##_BATCH][p##_TILES];                                                          \
        COUNT_TO (k, p##_BATCH * p##_TILES)                                                        \
            sums[k / p##_TILES][k % p##_TILES] = 0;                                                \
        if (p##_works && (is_wanted)) {                                                            \
            COUNT_TO (chunk, p##_KEPT)                                                             \
                if (chunk < p##_CHUNKS - 1 || HAS_CHUNK(p, chunk))                                 \
                    ADD_CHUNK(p, chunk, p##_kept[chunk])                                           \
            const int chunks = p##_CHUNKS - !HAS_CHUNK(p, p##_CHUNKS - 1);                         \
            STREAM_UNROLLED for (int nth = p##_KEPT; nth < chunks; nth++)                          \
            {                                                                                      \
                const int chunk = (backwards) ? p##_KEPT + chunks - 1 - nth : nth;                 \
                real4 weights[4 * p##_TILES];                                                      \
                COUNT_TO (k, 4 * p##_TILES)                                                        \
                    weights[k] = WEIGHTS(p, chunk, k);                                             \
                ADD_CHUNK(p, chunk, weights)                                                       \
            }                                                                                      \
        }                                                                                          \
        if (p##_has_sums && p##_down < p##_PARTS)                                                  \
            HAND_OVER(p, =);                                                                       \
        sync_block();                                                                              \
        ROLLED                                                                                     \
        for (int turn = 1; turn * p##_PARTS < p##_DOWN; turn++) {                                  \
            if (p##_has_sums && p##_down / p##_PARTS == turn)                                      \
                HAND_OVER(p, +=);                                                                  \
            sync_block();                                                                          \
        }                                                                                          \
    }

#define COLLECT(p, value, result, own)                                                             \
    EACH (value) {                                                                                 \
        int column = at.lane * VECTOR + OFFSET(i);                                                 \
        int output = (result)*p##_SLICE + (p##_WIDTH > 1 && column < p##_SLICE ? column : 0);      \
        value[i] = ((SHARED real *)SUMS(p, 0, at.row))[output];                                    \
        COUNT_TO (part, p##_PARTS - 1)                                                             \
            value[i] += ((SHARED real *)SUMS(p, part + 1, at.row))[output];                        \
    }
