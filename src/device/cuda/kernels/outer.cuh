/* outer.cuh: a float32 sum of outer products whose result is too small to fill the GPU. The rows
 * are split over blocks, each with a tile of the result, and a second kernel adds up the splits in
 * order. cuBLAS takes such splits one after another, and is several times slower. */
#pragma once
#include "numbers.cuh"

/* A block takes STRETCH rows at a time. Its threads form QUARTERS, which take turns over those
 * rows, and each thread has 8 by 8 sums. */
enum { STRETCH = 32, QUARTERS = 4, FETCHES = STRETCH * OUTER_TILE / UTILITY_THREADS };

struct alignas(16) four {
    float at[4];
};

struct tile_reader {
    const float *start;
    i64 pitch;
    bool is_inside;
    float ahead[FETCHES];

    DEVICE tile_reader(const char *matrix, i64 row_pitch, i64 first_column, i64 columns)
        : start((const float *)matrix + thread_index() / OUTER_TILE * row_pitch + first_column +
                thread_index() % OUTER_TILE),
          pitch(row_pitch), is_inside(first_column + thread_index() % OUTER_TILE < columns)
    {
    }

    DEVICE void fetch(i64 first_row, i64 end_row)
    {
        int left =
            is_inside ? least<i64>(end_row - first_row, STRETCH) - thread_index() / OUTER_TILE : 0;
        const float *from = start + first_row * pitch;
        UNROLLED
        for (int i = 0; i < FETCHES; i++, from += QUARTERS * pitch)
            ahead[i] = i * QUARTERS < left ? *from : 0;
    }

    DEVICE void put(four *rows) const
    {
        UNROLLED
        for (int i = 0; i < FETCHES; i++)
            ((float *)rows)[i * UTILITY_THREADS + thread_index()] = ahead[i];
    }
};

DEVICE void add_outer_products(float (&sums)[8][8], const four *a_rows, const four *b_rows)
{
    int quarter = thread_index() / 64, down = thread_index() / 8 % 8, across = thread_index() % 8;
    UNROLLED
    for (int k = 0; k < STRETCH / QUARTERS; k++) {
        int row = (k * QUARTERS + quarter) * OUTER_TILE / 4;
        four a[2] = {a_rows[row + down], a_rows[row + 8 + down]};
        four b[2] = {b_rows[row + across], b_rows[row + 8 + across]};
        UNROLLED
        for (int n = 0; n < 64; n++)
            sums[n / 8][n % 8] =
                fmaf(a[n / 32].at[n / 8 % 4], b[n % 8 / 4].at[n % 4], sums[n / 8][n % 8]);
    }
}

/* The quarters add their sums into one tile, in turn. */
DEVICE void merge_quarters(four *tile, const float (&sums)[8][8])
{
    int down = thread_index() / 8 % 8, across = thread_index() % 8;
    ROLLED
    for (int quarter = 0; quarter < QUARTERS; quarter++) {
        UNROLLED
        for (int n = 0; n < 16 && thread_index() / 64 == quarter; n++) {
            four &to =
                tile[(n / 8 * 32 + down * 4 + n / 2 % 4) * OUTER_TILE / 4 + n % 2 * 8 + across];
            four merged = quarter ? to : four{};
            UNROLLED
            for (int i = 0; i < 4; i++)
                merged.at[i] += sums[n / 2][n % 2 * 4 + i];
            to = merged;
        }
        sync_block();
    }
}

KERNEL(split_outer, UTILITY_THREADS, outer_arguments)
{
    four *a_rows = (four *)shared_memory(), *b_rows = a_rows + STRETCH * OUTER_TILE / 4;
    i64 tile = block_index() / in.splits, first = block_index() % in.splits * in.split_rows;
    i64 end = least(first + in.split_rows, in.rows);
    tile_reader a(in.a, in.a_pitch, tile / in.tiles_across * OUTER_TILE, in.height);
    tile_reader b(in.b, in.b_pitch, tile % in.tiles_across * OUTER_TILE, in.width);
    float sums[8][8] = {};
    a.fetch(first, end);
    b.fetch(first, end);
    for (; first < end; first += STRETCH) {
        a.put(a_rows);
        b.put(b_rows);
        sync_block();
        a.fetch(first + STRETCH, end);
        b.fetch(first + STRETCH, end);
        add_outer_products(sums, a_rows, b_rows);
        sync_block();
    }
    merge_quarters(a_rows, sums);
    for (int n = thread_index(); n < OUTER_TILE * OUTER_TILE / 4; n += UTILITY_THREADS)
        ((four *)in.partials)[(i64)block_index() * OUTER_TILE * OUTER_TILE / 4 + n] = a_rows[n];
}

KERNEL(join_outer, UTILITY_THREADS, outer_arguments)
{
    constexpr int AREA = OUTER_TILE * OUTER_TILE;
    int n = block_index() * UTILITY_THREADS + thread_index(), tile = n / AREA;
    i64 row = tile / in.tiles_across * OUTER_TILE + n % AREA / OUTER_TILE;
    i64 column = tile % in.tiles_across * OUTER_TILE + n % OUTER_TILE;
    if (row >= in.height || column >= in.width)
        return;
    float *to = (float *)in.c + row * in.c_pitch + column;
    float sum = 0;
    for (int split = 0; split < in.splits; split++)
        sum += ((const float *)in.partials)[((i64)tile * in.splits + split) * AREA + n % AREA];
    *to = in.adds ? *to + sum : sum;
}
