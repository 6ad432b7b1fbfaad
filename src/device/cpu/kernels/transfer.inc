/* transfer.inc: moves rows between dense arrays of any type and a loop's padded values. */
#include "base/random.h"

/* Fewer than a vector. A plain loop would be compiled into a call of memmove. */
INLINE void copy_few_reals(real *restrict to, const real *restrict from, int64_t count)
{
    UNROLLED
    for (int part = LANES / 2; part > 0; part /= 2)
        if (count & part) {
            int64_t done = count & -(2 * part);
            memcpy(to + done, from + done, (size_t)part * sizeof(real));
        }
}

INLINE void copy_reals(real *restrict to, const real *restrict from, int64_t count)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store(to + i, 0, load(from + i, 0));
    if (i < count && i > 0)
        store(to + count - LANES, 0, load(from + count - LANES, 0));
    else if (i < count)
        copy_few_reals(to, from, count);
}

INLINE void load_row(real *restrict row, const void *restrict from, anyrnn_type type, int64_t width)
{
    if (type == REAL_TYPE)
        copy_reals(row, from, width);
    else if (type == ANYRNN_FLOAT16)
        for (int64_t i = 0; i < width; i++)
            row[i] = ar_from_float16(((const uint16_t *)from)[i]);
    else if (type == ANYRNN_BFLOAT16)
        for (int64_t i = 0; i < width; i++)
            row[i] = ar_from_bfloat16(((const uint16_t *)from)[i]);
    else
        for (int64_t i = 0; i < width; i++)
            row[i] = (real)ar_load(from, type, i);
}

static void load_rows(const row_transfer *transfer)
{
    const row_transfer job = *transfer;
    for (int64_t r = 0; r < job.count; r++) {
        real *row = (real *)(job.rows + r * job.stride);
        const char *from = job.array ? job.array + job.positions[r] * job.pitch : NULL;
        if (!from)
            for (int64_t i = 0; i < job.width; i += LINE_REALS)
                fill_line(row + i, (real)job.number);
        else if (job.fills_line)
            fill_line(row, (real)ar_load(from, job.type, 0));
        else
            load_row(row, from, job.type, job.width);
    }
}

static void store_rows(const row_transfer *transfer)
{
    const row_transfer job = *transfer;
    for (int64_t r = 0; r < job.count; r++) {
        const real *row = (const real *)(job.rows + r * job.stride);
        void *to = job.array + job.positions[r] * job.pitch;
        if (job.type == REAL_TYPE)
            copy_reals(to, row, job.width);
        else if (job.type == ANYRNN_FLOAT16)
            for (int64_t i = 0; i < job.width; i++)
                ((uint16_t *)to)[i] = ar_to_float16((float)row[i]);
        else
            for (int64_t i = 0; i < job.width; i++)
                ((uint16_t *)to)[i] = ar_to_bfloat16((float)row[i]);
    }
}

static void draw_rows(const row_transfer *transfer, const random_source *source)
{
    const row_transfer job = *transfer;
    uint32_t first = (uint32_t)source->first_column;
    for (int64_t r = 0; r < job.count; r++) {
        real *row = (real *)(job.rows + r * job.stride);
        uint64_t key = ar_random_row_key(source->seed, source->stream, (uint64_t)job.positions[r]);
        for (int64_t i = 0; i < job.width; i++)
            row[i] = ar_random_uniform(key, first + (uint32_t)i);
        if (job.fills_line)
            fill_line(row, row[0]);
    }
}
