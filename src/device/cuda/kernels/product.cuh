/* product.cuh: a recurrent product whose matrix stays in the team's registers and shared memory.
 *
 * A member has the matrix columns of its slice of each result, its *outputs*. They are cut into
 * tiles of 16, and the depth into chunks of 64 bytes. The warps stand ACROSS by DOWN, each with
 * TILES tiles and CHUNKS chunks, of which KEPT are in registers. Their partial sums meet in shared
 * memory, where each thread collects its own columns. A product's shape, S, names these numbers. */
#pragma once
#include "exchange.cuh"

/* Writes a block of a matrix as [outputs][depth] in type T, with zeros for padding. One of `shares`
 * blocks does this share. */
template <class T, class From, i64 WIDTH, i64 OUTPUTS, i64 DEPTH, i64 OUTPUT_STRIDE,
          i64 DEPTH_STRIDE>
DEVICE void pack(char *packed, i64 pitch_bytes, const char *matrix, i64 share, i64 shares)
{
    constexpr int RUN = 16 / sizeof(typename T::bits);
    constexpr i64 RUNS = (DEPTH + 7) / 8 * 8 / RUN;
    for (i64 n = share * UTILITY_THREADS + thread_index(); n < OUTPUTS * RUNS;
         n += shares * UTILITY_THREADS) {
        /* Adjacent threads read adjacent memory. */
        i64 output = DEPTH_STRIDE == 1 ? n / RUNS : n % OUTPUTS;
        i64 first = (DEPTH_STRIDE == 1 ? n % RUNS : n / OUTPUTS) * RUN;
        const auto *from = (const typename From::bits *)matrix + output * OUTPUT_STRIDE;
        run<T, RUN> part;
        UNROLLED
        for (int i = 0; i < RUN; i++) {
            bool is_inside = matrix && output < WIDTH && first + i < DEPTH;
            part.set(i, From::decode(is_inside ? from[(first + i) * DEPTH_STRIDE] : 0));
        }
        part.write(packed + output * pitch_bytes + first * sizeof(typename T::bits));
    }
}

DEVICE void clear_offices(char *offices, i64 bytes, i64 share, i64 shares)
{
    for (i64 n = share * UTILITY_THREADS + thread_index(); n < bytes / 16;
         n += shares * UTILITY_THREADS)
        ((packet *)offices)[n] = {};
}

template <class L, class T, class S> struct product {
    static constexpr int TILES = S::TILES, CHUNKS = S::CHUNKS, KEPT = S::KEPT, ROWS = L::ROWS;
    static constexpr int RUN = 16 / sizeof(typename T::bits);

    /* A lane has outputs `line` and `line + 8` of a tile, and packet `quarter` of a chunk. Tensor
     * cores fix which; otherwise adjacent lanes read the same terms, which is faster. */
    int line = S::USES_TENSOR_CORES ? thread_index() % 32 / 4 : thread_index() % 8;
    int quarter = S::USES_TENSOR_CORES ? thread_index() % 4 : thread_index() % 32 / 8;
    int across = thread_index() / 32 % S::ACROSS, down = thread_index() / 32 / S::ACROSS;
    packet kept[KEPT ? KEPT : 1][TILES][2];

    typedef packet chunk_weights[TILES][2];

    static DEVICE packet &spare(int chunk, int piece)
    {
        int index = (chunk - KEPT) * TILES * 2 + piece;
        return ((packet *)(shared_memory() + S::SPARE_PLACE))[index * L::THREADS + thread_index()];
    }

    DEVICE int depth_bytes(int chunk) const { return (down * CHUNKS + chunk) * 64 + quarter * 16; }
    DEVICE int output_of(int tile, int half) const
    {
        return (across * TILES + tile) * 16 + half * 8 + line;
    }

    /* Without tensor cores, the lanes of a line have its outputs in different orders. Each then
     * finishes its first sums and hands over the others, with no instructions to choose them. */
    static constexpr bool SWAPS_TILES = !S::USES_TENSOR_CORES && TILES % 2 == 0;

    DEVICE int output_held(int tile, int half) const
    {
        return output_of(SWAPS_TILES ? tile ^ quarter / 2 : tile,
                         S::USES_TENSOR_CORES ? half : half ^ quarter % 2);
    }

    /* `rows` are those of the packed matrix, NULL for padding. */
    DEVICE void read_chunk(chunk_weights &own, const char *const (&rows)[TILES][2], int chunk) const
    {
        bool is_inside =
            S::DOWN * CHUNKS * 64 == S::DEPTH_BYTES || depth_bytes(chunk) < S::DEPTH_BYTES;
        UNROLLED
        for (int tile = 0; tile < TILES; tile++) {
            packet low = {}, high = {};
            if (is_inside && rows[tile][0])
                low = *(const packet *)(rows[tile][0] + depth_bytes(chunk));
            if (is_inside && rows[tile][1])
                high = *(const packet *)(rows[tile][1] + depth_bytes(chunk));
            /* A fragment takes the depth in any order, as long as the terms' is the same. */
            own[tile][0] = S::USES_TENSOR_CORES
                               ? packet{{low.words[0], high.words[0], low.words[1], high.words[1]}}
                               : low;
            own[tile][1] = S::USES_TENSOR_CORES
                               ? packet{{low.words[2], high.words[2], low.words[3], high.words[3]}}
                               : high;
        }
    }

    DEVICE product(const char *packed, const seat<L> &at)
    {
        const char *rows[TILES][2];
        i64 owner = S::WIDTH == 1 ? 0 : at.member; /* every member needs a single column */
        UNROLLED
        for (int piece = 0; piece < TILES * 2; piece++) {
            int output = output_held(piece / 2, piece % 2);
            i64 row = (output / S::SLICE * L::MEMBERS + owner) * S::SLICE + output % S::SLICE;
            rows[piece / 2][piece % 2] =
                output < S::RESULTS * S::SLICE ? packed + row * S::DEPTH_BYTES : nullptr;
        }
        UNROLLED_TWICE
        for (int chunk = KEPT; chunk < CHUNKS; chunk++) {
            chunk_weights own;
            read_chunk(own, rows, chunk);
            UNROLLED
            for (int piece = 0; piece < TILES * 2; piece++)
                spare(chunk, piece) = own[piece / 2][piece % 2];
        }
        UNROLLED
        for (int chunk = 0; chunk < KEPT; chunk++)
            read_chunk(kept[chunk], rows, chunk);
    }

    /* Calls take(weights, chunk). Those in shared memory are in a real loop, which compiles faster.
     */
    template <class Take> DEVICE void for_each_chunk(Take take) const
    {
        UNROLLED
        for (int chunk = 0; chunk < KEPT; chunk++)
            take(kept[chunk], chunk);
        UNROLLED_TWICE
        for (int chunk = KEPT; chunk < CHUNKS; chunk++) {
            chunk_weights own;
            UNROLLED
            for (int piece = 0; piece < TILES * 2; piece++)
                own[piece / 2][piece % 2] = spare(chunk, piece);
            take(own, chunk);
        }
    }

    /* Tensor cores fill rows by the 8, and those past the last share a spare one. */
    static DEVICE real *sums_of(int depth_part, int row)
    {
        constexpr int HEIGHT = ROWS + (ROWS % 8 != 0);
        return (real *)(shared_memory() + S::SUM_PLACE) +
               (depth_part * HEIGHT + row) * S::SUM_PITCH;
    }

    DEVICE packet terms_of(const char *terms, int row, int chunk) const
    {
        return *(const packet *)(terms + row * S::TERM_PITCH + depth_bytes(chunk));
    }

    static DEVICE void mma(float (&sums)[4], const packet &a, u32 b0, u32 b1)
    {
        if constexpr (is_same<T, float16>)
            mma_float16(sums, a, b0, b1);
#if __CUDA_ARCH__ >= 800
        else if constexpr (is_same<T, bfloat16>)
            mma_bfloat16(sums, a, b0, b1);
        else
            mma_tf32(sums, a, b0, b1);
#endif
    }

    /* Takes S::BATCH groups of 8 rows. Where that is little work, two chains hide the latency. */
    DEVICE void multiply_on_tensor_cores(const char *terms, int first_row) const
    {
        constexpr int CHAINS = S::BATCH * TILES <= 2 ? 2 : 1;
        float sums[S::BATCH][TILES][CHAINS][4] = {};
        for_each_chunk([&](const chunk_weights &weights, int chunk) INLINED {
            packet b[S::BATCH] = {};
            UNROLLED
            for (int n = 0; n < S::BATCH; n++)
                if (ROWS % 8 == 0 || first_row + 8 * n + line < ROWS)
                    b[n] = terms_of(terms, first_row + 8 * n + line, chunk);
            UNROLLED
            for (int k = 0; k < 2 * TILES; k++) {
                int half = k / TILES, tile = k % TILES;
                UNROLLED
                for (int n = 0; n < S::BATCH; n++)
                    mma(sums[n][tile][half % CHAINS], weights[tile][half], b[n].words[2 * half],
                        b[n].words[2 * half + 1]);
            }
        });
        UNROLLED
        for (int k = 0; k < S::BATCH * TILES * 4; k++) {
            int n = k / 4 / TILES, tile = k / 4 % TILES, i = k % 4;
            int row = first_row + 8 * n + 2 * quarter + i % 2;
            float sum = CHAINS == 1 ? sums[n][tile][0][i]
                                    : sums[n][tile][0][i] + sums[n][tile][CHAINS - 1][i];
            sums_of(down, ROWS % 8 == 0 ? row : least(row, ROWS))[output_of(tile, i / 2)] = sum;
        }
    }

    /* Takes S::BATCH rows. */
    DEVICE void multiply_plainly(const char *terms, int first_row) const
    {
        constexpr int PAIRS = S::BATCH * TILES;
        real sums[PAIRS][2] = {};
        for_each_chunk([&](const chunk_weights &weights, int chunk) INLINED {
            run<T, RUN> b[S::BATCH], a[TILES * 2];
            UNROLLED
            for (int n = 0; n < S::BATCH; n++)
                b[n] = as_run(terms_of(terms, first_row + n, chunk));
            UNROLLED
            for (int k = 0; k < TILES * 2; k++)
                a[k] = as_run(weights[k / 2][k % 2]);
            UNROLLED
            for (int k = 0; k < RUN * PAIRS * 2; k++) {
                int i = k / (PAIRS * 2), pair = k / 2 % PAIRS, half = k % 2;
                sums[pair][half] = do_multiply_add(a[pair % TILES * 2 + half].get(i),
                                                   b[pair / TILES].get(i), sums[pair][half]);
            }
        });
        UNROLLED
        for (int pair = 0; pair < PAIRS; pair += 2) {
            int other = least(pair + 1, PAIRS - 1), own = quarter / 2 ? other : pair;
            real first = sums[pair][0] + partner_of(sums[pair][1], 8);
            real second = other == pair ? first : sums[other][0] + partner_of(sums[other][1], 8);
            bool takes_second = !SWAPS_TILES && quarter / 2;
            real sum =
                (takes_second ? second : first) + partner_of(takes_second ? first : second, 16);
            if (other != pair || quarter < 2)
                sums_of(down, first_row + own / TILES)[output_of(own % TILES, quarter % 2)] = sum;
        }
    }

    static DEVICE run<T, RUN> as_run(const packet &whole)
    {
        return {{{whole.words[0], whole.words[1], whole.words[2], whole.words[3]}}};
    }

    /* The whole block takes part. A grid's later rows arrive while it works on the first. */
    template <class Mailbox> DEVICE void multiply(Mailbox &box) const
    {
        if constexpr (S::EARLY_ROWS < ROWS)
            box.template wait<S::EARLY_ROWS * S::TERM_PITCH>();
        else
            box.wait();
        const char *terms = box.arrived;
        ROLLED
        for (int row = 0; row < ROWS; row += S::BATCH * (S::USES_TENSOR_CORES ? 8 : 1)) {
            if (S::EARLY_ROWS < ROWS && row == S::EARLY_ROWS)
                box.wait_for_rest();
            if constexpr (S::USES_TENSOR_CORES != 0)
                multiply_on_tensor_cores(terms, row);
            else
                multiply_plainly(terms, row);
        }
        sync_block();
    }

    template <class C>
    DEVICE void collect(real (&value)[C::COUNT], int result, const C &own, const seat<L> &at) const
    {
        constexpr int TOGETHER = least<int>(least(C::COUNT, C::VECTOR), 16 / sizeof(real));
        struct alignas(TOGETHER * sizeof(real)) adjacent {
            real sums[TOGETHER];
        };
        UNROLLED
        for (int i = 0; i < C::COUNT; i += TOGETHER) {
            int column = S::WIDTH > 1 && own.is_in_slice(i) ? own.lane_first + C::offset(i) : 0;
            UNROLLED
            for (int part = 0; part < S::DOWN; part++) {
                adjacent read = *(const adjacent *)(sums_of(part, at.has_row ? at.row : 0) +
                                                    result * S::SLICE + column);
                UNROLLED
                for (int j = 0; j < TOGETHER; j++)
                    value[i + j] = part ? value[i + j] + read.sums[j] : read.sums[j];
            }
        }
    }
};
