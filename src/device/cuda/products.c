/* products.c: large products, by cuBLAS. That reads matrices by columns, so it is asked for the
 * transpose of the result. */
#include "device/cuda/state.h"

#include <limits.h>

typedef struct matrix {
    typed_array array;
    int64_t pitch;
} matrix;

static matrix matrix_of(const cuda_call *run, const gpu_job *job, gpu_view view, int64_t step)
{
    if (run->work->arrays.items[view.array].extent == EXTENT_STEPS)
        view.offset += step % 2 * ar_scan_of(run, job)->sizes.batch * view.pitch;
    return (matrix){ar_typed_view(run, view), view.pitch};
}

static matrix from_row(matrix of, int64_t row)
{
    of.array.data += row * of.pitch * ar_type_bytes((anyrnn_type)of.array.type);
    return of;
}

static int blas_type(matrix of)
{
    static const int types[] = {[ANYRNN_FLOAT32] = BLAS_FLOAT32,
                                [ANYRNN_FLOAT64] = BLAS_FLOAT64,
                                [ANYRNN_FLOAT16] = BLAS_FLOAT16,
                                [ANYRNN_BFLOAT16] = BLAS_BFLOAT16};
    return types[of.array.type];
}

static anyrnn_status multiply(const cuda_call *run, gpu_product sizes, int rows, matrix a, matrix b,
                              matrix c, anyrnn_error *error)
{
    static const float floats[] = {0, 1};
    static const double doubles[] = {0, 1};
    bool is_double = c.array.type == ANYRNN_FLOAT64;
    const void *one = is_double ? (const void *)&doubles[1] : &floats[1];
    const void *kept = is_double ? (const void *)&doubles[c.array.adds] : &floats[c.array.adds];
    int arithmetic = is_double ? BLAS_IN_FLOAT64
                     : a.array.type == ANYRNN_FLOAT32 && ar_uses_tensor_cores(run->work->program)
                         ? BLAS_IN_TF32
                         : BLAS_IN_FLOAT32;
    return AR_BLAS(error, cublasGemmEx, run->blas->handle,
                   sizes.b_is_transposed ? BLAS_TRANSPOSED : BLAS_AS_IS,
                   sizes.is_outer ? BLAS_TRANSPOSED : BLAS_AS_IS, (int)sizes.width,
                   sizes.is_outer ? (int)sizes.depth : rows,
                   sizes.is_outer ? rows : (int)sizes.depth, one, b.array.data, blas_type(b),
                   (int)b.pitch, a.array.data, blas_type(a), (int)a.pitch, kept, c.array.data,
                   blas_type(c), (int)c.pitch, arithmetic, BLAS_ANY_ALGORITHM);
}

static span rows_of(const cuda_call *run, const gpu_job *job, bool is_step)
{
    scan_arguments chunk = ar_chunk_of(run, job);
    return is_step ? (span){0, chunk.batch}
                   : (span){chunk.first_token, chunk.end_token - chunk.first_token};
}

/* It takes the partial results when a small result's depth is split to fill the GPU. */
int64_t ar_blas_bytes(const cuda_call *run, const gpu_job *job, bool is_step)
{
    enum { SPLITS = 16, LEAST = 64 << 10, MOST = 4 << 20 };
    if (job->kind != JOB_PRODUCT)
        return 0;
    int64_t height = job->product.is_outer ? job->product.depth : rows_of(run, job, is_step).count;
    int64_t bytes = ar_times(ar_times(height, job->product.width), sizeof(float));
    bool may_split = job->product.is_outer || is_step;
    return may_split && 2 * bytes <= MOST ? ar_max(LEAST, ar_min(SPLITS * bytes, MOST)) : LEAST;
}

static anyrnn_status turn_to_lane(cuda_call *run, int lane, int64_t workspace_bytes,
                                  anyrnn_error *error)
{
    if (!run->blas)
        AR_TRY(ar_borrow_blas(run->device, &run->blas, error));
    AR_TRY(AR_BLAS(error, cublasSetStream_v2, run->blas->handle, run->streams[lane]));
    return AR_BLAS(error, cublasSetWorkspace_v2, run->blas->handle,
                   run->scratch + run->blas_offsets[lane], (size_t)workspace_bytes);
}

anyrnn_status ar_queue_product(cuda_call *run, const gpu_job *job, int lane, int64_t step,
                               anyrnn_error *error)
{
    const measured_scan *scan = ar_scan_of(run, job);
    gpu_product sizes = job->product;
    span rows = rows_of(run, job, step != NONE);
    matrix a = matrix_of(run, job, job->a, step);
    matrix b = matrix_of(run, job, job->b, step);
    matrix c = matrix_of(run, job, job->c, step);
    c.array.adds |= sizes.adds;
    if (!c.array.data)
        return ANYRNN_OK;
    if (rows.count == 0 || !a.array.data || !b.array.data)
        return ar_queue_zeros(run, from_row(c, sizes.is_outer ? 0 : rows.first).array,
                              sizes.is_outer ? sizes.depth : rows.count, sizes.width, c.pitch,
                              run->streams[lane], error);
    int64_t widest = ar_max(a.pitch, ar_max(b.pitch, c.pitch));
    if (widest > INT_MAX)
        return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                       "a product has rows of %" PRId64 " elements, expected under 2^31 on a GPU",
                       widest);
    if (sizes.is_outer && !scan->is_counted) {
        AR_TRY(ar_queue_surplus(run, job, job->a, sizes.depth, error));
        AR_TRY(ar_queue_surplus(run, job, job->b, sizes.width, error));
    }
    AR_TRY(turn_to_lane(run, lane, ar_blas_bytes(run, job, step != NONE), error));

    /* cuBLAS counts in 32 bits. Multiples of 8 rows keep the alignment. */
    int64_t most_rows = ar_max(1, INT_MAX / widest / 8 * 8);
    for (int64_t done = rows.first, end = done + rows.count; done < end; done += most_rows) {
        AR_TRY(multiply(run, sizes, (int)ar_min(most_rows, end - done), from_row(a, done),
                        sizes.is_outer ? from_row(b, done) : b,
                        sizes.is_outer ? c : from_row(c, done), error));
        c.array.adds |= sizes.is_outer;
    }
    return ANYRNN_OK;
}
