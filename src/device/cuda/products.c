/* products.c: large products, nearly all by cuBLAS. That reads matrices by columns, so it is asked
 * for the transpose of the result. */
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
    if (of.array.data)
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

/* The workspace takes the partial results when a small result's depth is split to fill the GPU. */
enum { LEAST_WORKSPACE = 64 << 10, MOST_WORKSPACE = 4 << 20, MOST_OUTER_WORKSPACE = 2 << 20 };

static int64_t tiles_of(gpu_product sizes)
{
    return ar_divide_up(sizes.depth, OUTER_TILE) * ar_divide_up(sizes.width, OUTER_TILE);
}

/* Whether the product is one for outer.cuh. */
static bool is_small_outer(const cuda_call *run, gpu_product sizes)
{
    const gpu_program *program = run->work->program;
    return sizes.is_outer && program->operand == ANYRNN_FLOAT32 && !ar_uses_tensor_cores(program) &&
           tiles_of(sizes) * OUTER_TILE_BYTES <= MOST_OUTER_WORKSPACE;
}

int64_t ar_blas_bytes(const cuda_call *run, const gpu_job *job, bool is_step)
{
    enum { SPLITS = 16 };
    if (job->kind != JOB_PRODUCT)
        return 0;
    if (is_small_outer(run, job->product))
        return MOST_OUTER_WORKSPACE;
    int64_t height = job->product.is_outer ? job->product.depth : rows_of(run, job, is_step).count;
    int64_t bytes = ar_times(ar_times(height, job->product.width), sizeof(float));
    int64_t most = job->product.is_outer ? MOST_OUTER_WORKSPACE : is_step ? MOST_WORKSPACE : 0;
    return 2 * bytes <= most ? ar_max(LEAST_WORKSPACE, ar_min(SPLITS * bytes, most))
                             : LEAST_WORKSPACE;
}

/* One product of a job. */
typedef struct product_call {
    cuda_call *run;
    gpu_product sizes;
    matrix a, b, c;
    cuda_handle stream;
    char *workspace;
    int64_t workspace_bytes;
} product_call;

static anyrnn_status queue_small_outer(const product_call *call, span rows, anyrnn_error *error)
{
    enum { FEWEST_ROWS = 64 };
    int64_t tiles = tiles_of(call->sizes);
    int64_t most_splits = call->workspace_bytes / OUTER_TILE_BYTES / tiles;
    int64_t split_rows = ar_max(FEWEST_ROWS, ar_divide_up(rows.count, most_splits));
    outer_arguments made = {from_row(call->a, rows.first).array.data,
                            from_row(call->b, rows.first).array.data,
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
    const utility_kernels *kernels = &call->run->device->utilities;
    AR_TRY(ar_launch(kernels->split_outer, tiles * made.splits, UTILITY_THREADS, OUTER_TILE_BYTES,
                     &made, call->stream, error));
    return ar_launch(kernels->join_outer, tiles * OUTER_TILE * OUTER_TILE / UTILITY_THREADS,
                     UTILITY_THREADS, 0, &made, call->stream, error);
}

static anyrnn_status queue_on_blas(product_call call, span rows, anyrnn_error *error)
{
    int64_t widest = ar_max(call.a.pitch, ar_max(call.b.pitch, call.c.pitch));
    if (widest > INT_MAX)
        return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                       "a product has rows of %" PRId64 " elements, expected under 2^31 on a GPU",
                       widest);
    cuda_call *run = call.run;
    if (!run->blas)
        AR_TRY(ar_borrow_blas(run->device, &run->blas, error));
    AR_TRY(AR_BLAS(error, cublasSetStream_v2, run->blas->handle, call.stream));
    AR_TRY(AR_BLAS(error, cublasSetWorkspace_v2, run->blas->handle, call.workspace,
                   (size_t)call.workspace_bytes));

    /* cuBLAS counts in 32 bits. Multiples of 8 rows keep the alignment. */
    bool is_outer = call.sizes.is_outer;
    int64_t most_rows = ar_max(1, INT_MAX / widest / 8 * 8);
    for (int64_t done = rows.first, end = done + rows.count; done < end; done += most_rows) {
        AR_TRY(multiply(run, call.sizes, (int)ar_min(most_rows, end - done), from_row(call.a, done),
                        from_row(call.b, is_outer ? done : 0),
                        from_row(call.c, is_outer ? 0 : done), error));
        call.c.array.adds |= is_outer;
    }
    return ANYRNN_OK;
}

static anyrnn_status queue_rows(const product_call *call, span rows, anyrnn_error *error)
{
    gpu_product sizes = call->sizes;
    if (rows.count == 0 || !call->a.array.data || !call->b.array.data)
        return ar_queue_zeros(call->run, from_row(call->c, sizes.is_outer ? 0 : rows.first).array,
                              sizes.is_outer ? sizes.depth : rows.count, sizes.width, call->c.pitch,
                              call->stream, error);
    return is_small_outer(call->run, sizes) ? queue_small_outer(call, rows, error)
                                            : queue_on_blas(*call, rows, error);
}

/* Every step's tokens meet the saved rows of the step next to it, but one's meet the initial state.
 */
static anyrnn_status queue_shifted(product_call call, const gpu_job *job, span rows,
                                   anyrnn_error *error)
{
    const scan_arguments *scan = &ar_scan_of(call.run, job)->sizes;
    int shift = call.sizes.shift;
    span edge = {shift < 0 ? 0 : scan->tokens - scan->batch, scan->batch};
    bool has_edge =
        rows.count > 0 && edge.first >= rows.first && edge.first < rows.first + rows.count;
    if (has_edge)
        rows = (span){rows.first + (shift < 0 ? edge.count : 0), rows.count - edge.count};
    call.b = from_row(call.b, shift * scan->batch);
    AR_TRY(queue_rows(&call, rows, error));
    if (!has_edge || job->initial.array == NONE)
        return ANYRNN_OK;
    call.b = from_row(matrix_of(call.run, job, job->initial, NONE), -edge.first);
    call.c.array.adds = true;
    return queue_rows(&call, edge, error);
}

anyrnn_status ar_queue_product(cuda_call *run, const gpu_job *job, int lane, int64_t step,
                               anyrnn_error *error)
{
    product_call call = {run,
                         job->product,
                         matrix_of(run, job, job->a, step),
                         matrix_of(run, job, job->b, step),
                         matrix_of(run, job, job->c, step),
                         run->streams[lane],
                         run->scratch + run->blas_offsets[lane],
                         ar_blas_bytes(run, job, step != NONE)};
    span rows = rows_of(run, job, step != NONE);
    call.c.array.adds |= call.sizes.adds;
    if (!call.c.array.data)
        return ANYRNN_OK;
    if (call.sizes.is_outer && !ar_scan_of(run, job)->is_counted) {
        AR_TRY(ar_queue_surplus(run, job, job->a, call.sizes.depth, error));
        AR_TRY(ar_queue_surplus(run, job, job->b, call.sizes.width, error));
    }
    return call.sizes.shift ? queue_shifted(call, job, rows, error)
                            : queue_rows(&call, rows, error);
}
