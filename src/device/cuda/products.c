/* products.c: large products, nearly all by cuBLAS. That reads matrices by columns, so it is asked
 * for the transpose of the result. */
#include "device/cuda/state.h"

#include <limits.h>

static int blas_type(gpu_matrix of)
{
    static const int types[] = {[ANYRNN_FLOAT32] = BLAS_FLOAT32,
                                [ANYRNN_FLOAT64] = BLAS_FLOAT64,
                                [ANYRNN_FLOAT16] = BLAS_FLOAT16,
                                [ANYRNN_BFLOAT16] = BLAS_BFLOAT16};
    return types[of.array.type];
}

/* One cuBLAS call, which counts in 32 bits. */
static anyrnn_status multiply(const product_call *call, int rows, anyrnn_error *error)
{
    static const float floats[] = {0, 1};
    static const double doubles[] = {0, 1};
    gpu_product sizes = call->sizes;
    gpu_matrix a = call->a;
    gpu_matrix b = call->b;
    gpu_matrix c = call->c;
    bool is_double = c.array.type == ANYRNN_FLOAT64;
    const void *one = is_double ? (const void *)&doubles[1] : &floats[1];
    const void *kept = is_double ? (const void *)&doubles[c.array.adds] : &floats[c.array.adds];
    int arithmetic =
        is_double ? BLAS_IN_FLOAT64
        : a.array.type == ANYRNN_FLOAT32 && ar_uses_tensor_cores(call->run->work->program)
            ? BLAS_IN_TF32
            : BLAS_IN_FLOAT32;
    cuda_handle blas = call->run->queues->blas->handle;
    int b_form = sizes.b_is_transposed ? BLAS_TRANSPOSED : BLAS_AS_IS;
    int a_form = sizes.is_outer ? BLAS_TRANSPOSED : BLAS_AS_IS;
    int height = sizes.is_outer ? (int)sizes.depth : rows;
    int depth = sizes.is_outer ? rows : (int)sizes.depth;
    if (call->batch > 1)
        return AR_BLAS(error, cublasGemmStridedBatchedEx, blas, b_form, a_form, (int)sizes.width,
                       height, depth, one, b.array.data, blas_type(b), (int)b.pitch, b.batch_stride,
                       a.array.data, blas_type(a), (int)a.pitch, a.batch_stride, kept, c.array.data,
                       blas_type(c), (int)c.pitch, c.batch_stride, (int)call->batch, arithmetic,
                       BLAS_ANY_ALGORITHM);
    return AR_BLAS(error, cublasGemmEx, blas, b_form, a_form, (int)sizes.width, height, depth, one,
                   b.array.data, blas_type(b), (int)b.pitch, a.array.data, blas_type(a),
                   (int)a.pitch, kept, c.array.data, blas_type(c), (int)c.pitch, arithmetic,
                   BLAS_ANY_ALGORITHM);
}

/* The workspace takes the partial results when a small result's depth is split to fill the GPU. */
enum { LEAST_WORKSPACE = 64 << 10, MOST_WORKSPACE = 4 << 20, MOST_OUTER_WORKSPACE = 2 << 20 };

static int64_t tiles_of(gpu_product sizes)
{
    return ar_divide_up(sizes.depth, OUTER_TILE) * ar_divide_up(sizes.width, OUTER_TILE);
}

/* Whether the product is one for outer.cuh. */
static bool is_small_outer(const gpu_call *run, gpu_product sizes)
{
    const gpu_program *program = run->work->program;
    return sizes.is_outer && !sizes.b_is_transposed && program->operand == ANYRNN_FLOAT32 &&
           !ar_uses_tensor_cores(program) &&
           tiles_of(sizes) * OUTER_TILE_BYTES <= MOST_OUTER_WORKSPACE;
}

int64_t ar_blas_bytes(const gpu_call *run, const gpu_job *job, bool is_step)
{
    enum { SPLITS = 16, DEEP = 512 };
    if (job->kind == JOB_STRIDED_PRODUCT)
        return MOST_WORKSPACE;
    if (job->kind != JOB_PRODUCT)
        return 0;
    if (is_small_outer(run, job->product))
        return MOST_OUTER_WORKSPACE;
    int64_t height =
        job->product.is_outer ? job->product.depth : ar_product_rows(run, job, is_step).count;
    int64_t bytes = ar_times(ar_times(height, job->product.width), sizeof(float));
    bool has_few_rows = job->product.depth >= DEEP && bytes <= MOST_WORKSPACE / 8;
    int64_t most = job->product.is_outer     ? MOST_OUTER_WORKSPACE
                   : is_step || has_few_rows ? MOST_WORKSPACE
                                             : 0;
    return 2 * bytes <= most ? ar_max(LEAST_WORKSPACE, ar_min(SPLITS * bytes, most))
                             : LEAST_WORKSPACE;
}

static anyrnn_status queue_small_outer(const product_call *call, span rows, anyrnn_error *error)
{
    enum { FEWEST_ROWS = 64 };
    int64_t tiles = tiles_of(call->sizes);
    int64_t most_splits = call->workspace_bytes / OUTER_TILE_BYTES / tiles;
    int64_t split_rows = ar_max(FEWEST_ROWS, ar_divide_up(rows.count, most_splits));
    outer_arguments made = {ar_from_row(call->a, rows.first).array.data,
                            ar_from_row(call->b, rows.first).array.data,
                            call->c.array.data,
                            call->workspace,
                            call->a.pitch,
                            call->b.pitch,
                            call->c.pitch,
                            rows.count,
                            call->sizes.depth,
                            call->sizes.width,
                            split_rows,
                            (int)ar_divide_up(rows.count, split_rows),
                            (int)ar_divide_up(call->sizes.width, OUTER_TILE),
                            call->c.array.adds};
    const cuda_device *device = ar_cuda_of(call->run);
    cuda_handle stream = call->run->queues->streams[call->lane];
    AR_TRY(ar_launch(device->split_outer, tiles * made.splits, UTILITY_THREADS, OUTER_TILE_BYTES,
                     &made, stream, error));
    return ar_launch(device->join_outer, tiles * OUTER_TILE * OUTER_TILE / UTILITY_THREADS,
                     UTILITY_THREADS, 0, &made, stream, error);
}

/* The steps of a recurrence all have the same settings. */
static anyrnn_status prepare_blas(const product_call *call, anyrnn_error *error)
{
    struct queue_state *queues = call->run->queues;
    if (!queues->blas)
        AR_TRY(ar_borrow_blas(ar_cuda_of(call->run), &queues->blas, error));
    else if (queues->blas_lane == call->lane && queues->blas_bytes == call->workspace_bytes)
        return ANYRNN_OK;
    queues->blas_lane = call->lane;
    queues->blas_bytes = call->workspace_bytes;
    AR_TRY(AR_BLAS(error, cublasSetStream_v2, queues->blas->handle, queues->streams[call->lane]));
    return AR_BLAS(error, cublasSetWorkspace_v2, queues->blas->handle, call->workspace,
                   (size_t)call->workspace_bytes);
}

static anyrnn_status queue_on_blas(product_call call, span rows, anyrnn_error *error)
{
    int64_t widest = ar_max(call.a.pitch, ar_max(call.b.pitch, call.c.pitch));
    if (call.batch > INT_MAX)
        return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                       "a product has a batch of %" PRId64 ", expected under 2^31 on a GPU",
                       call.batch);
    if (widest > INT_MAX)
        return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                       "a product has rows of %" PRId64 " elements, expected under 2^31 on a GPU",
                       widest);
    AR_TRY(prepare_blas(&call, error));

    /* Multiples of 8 rows keep the alignment. */
    bool is_outer = call.sizes.is_outer;
    int64_t most_rows = ar_max(1, INT_MAX / widest / 8 * 8);
    for (int64_t done = rows.first, end = done + rows.count; done < end; done += most_rows) {
        product_call part = call;
        part.a = ar_from_row(call.a, done);
        int64_t b_step = call.sizes.b_is_transposed ? 1 : call.b.pitch;
        part.b.array = ar_from_row((gpu_matrix){call.b.array, b_step}, is_outer ? done : 0).array;
        part.c = ar_from_row(call.c, is_outer ? 0 : done);
        AR_TRY(multiply(&part, (int)ar_min(most_rows, end - done), error));
        call.c.array.adds |= is_outer;
    }
    return ANYRNN_OK;
}

anyrnn_status ar_cuda_multiply(const product_call *call, span rows, anyrnn_error *error)
{
    return call->batch <= 1 && is_small_outer(call->run, call->sizes)
               ? queue_small_outer(call, rows, error)
               : queue_on_blas(*call, rows, error);
}
