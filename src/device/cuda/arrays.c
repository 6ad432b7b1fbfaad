/* arrays.c: the jobs that the kernels of utilities.cu do. */
#include "device/cuda/state.h"
#include "device/strided.h"

_Static_assert((int)COPIED_AXES == (int)MOST_AXES, "a copy takes any array");

static int64_t blocks_for(const cuda_call *run, int64_t count, int threads)
{
    return ar_min(ar_divide_up(count, threads), 32 * (int64_t)run->device->target.processors);
}

/* ---- Copies */

typedef struct strided {
    typed_array array;
    strided_axes axes;
} strided;

static strided strided_view(const cuda_call *run, int array, const shape *of)
{
    return (strided){ar_typed_view(run, (gpu_view){array}),
                     ar_dense_axes(of, run->call->dimensions)};
}

static typed_array first_element(const strided *of)
{
    typed_array array = of->array;
    if (array.data)
        array.data += of->axes.first * ar_type_bytes((anyrnn_type)array.type);
    return array;
}

/* Over the sizes of `to`. Axes that follow on in both become one, which spares divisions. */
static anyrnn_status copy(const cuda_call *run, const strided *to, const strided *from,
                          bool counts_up, cuda_handle stream, anyrnn_error *error)
{
    copy_arguments made = {first_element(to), first_element(from),
                           ar_count_between(&to->axes, 0, to->axes.rank), .counts_up = counts_up};
    for (int axis = 0; axis < to->axes.rank; axis++) {
        int64_t size = to->axes.sizes[axis];
        bool follows = made.rank > 0 &&
                       made.to_strides[made.rank - 1] == size * to->axes.strides[axis] &&
                       made.from_strides[made.rank - 1] == size * from->axes.strides[axis];
        int own = follows ? made.rank - 1 : made.rank++;
        made.sizes[own] = follows ? made.sizes[own] * size : size;
        made.to_strides[own] = to->axes.strides[axis];
        made.from_strides[own] = from->axes.strides[axis];
    }
    return ar_launch(run->device->utilities.copy_array,
                     to->array.data ? blocks_for(run, made.count, UTILITY_THREADS) : 0,
                     UTILITY_THREADS, 0, &made, stream, error);
}

anyrnn_status ar_queue_zeros(const cuda_call *run, typed_array to, int64_t rows, int64_t width,
                             int64_t pitch, cuda_handle stream, anyrnn_error *error)
{
    strided block = {to, {0, 2, {rows, width}, {pitch, 1}}};
    return to.adds ? ANYRNN_OK : copy(run, &block, &(strided){0}, false, stream, error);
}

static anyrnn_status round_sum(const cuda_call *run, const gpu_job *job, anyrnn_error *error)
{
    strided to = {ar_typed_view(run, job->c),
                  {0, 2, {job->product.depth, job->product.width}, {job->c.pitch, 1}}};
    strided from = {ar_typed_view(run, job->a), .axes.strides = {job->a.pitch, 1}};
    return copy(run, &to, &from, false, run->streams[job->lane], error);
}

static strided operand_view(const cuda_call *run, const plan_task *task, int index)
{
    return strided_view(run, task->operands.items[index], &task->operation->operands[index]->shape);
}

static anyrnn_status concat(const cuda_call *run, const gpu_job *job, strided to,
                            anyrnn_error *error)
{
    int axis = job->task->operation->is.axis;
    for (int i = 0; i < job->task->operands.count; i++) {
        strided part = operand_view(run, job->task, i);
        to.axes.sizes[axis] = part.axes.sizes[axis];
        AR_TRY(copy(run, &to, &part, false, run->streams[job->lane], error));
        to.axes.first += part.axes.sizes[axis] * to.axes.strides[axis];
    }
    return ANYRNN_OK;
}

/* ---- Reductions and lookups */

static anyrnn_status reduce(const cuda_call *run, const gpu_job *job, reduce_arguments made,
                            anyrnn_error *error)
{
    /* Long axes get more threads to a column; 8 columns still read whole sectors. */
    int most_columns = made.length > 128 ? 8 : made.length > 4 ? WARP : WIDE_UTILITY_THREADS;
    for (made.columns = 1; made.columns < made.inner && made.columns < most_columns;)
        made.columns *= 2;
    int64_t strips = made.to.data ? made.outer * ar_divide_up(made.inner, made.columns) : 0;
    return ar_launch(run->device->utilities.reduce_array, blocks_for(run, strips, 1),
                     WIDE_UTILITY_THREADS, WIDE_UTILITY_THREADS * sizeof(double), &made,
                     run->streams[job->lane], error);
}

static anyrnn_status look_up(const cuda_call *run, const gpu_job *job, const strided *table,
                             const strided *rows, anyrnn_error *error)
{
    strided indices = operand_view(run, job->task, 1);
    cuda_handle stream = run->streams[job->lane];
    lookup_arguments made = {table->array,
                             indices.array,
                             rows->array,
                             table->axes.sizes[0],
                             table->axes.strides[0],
                             ar_count_between(&indices.axes, 0, indices.axes.rank)};
    if (job->task->operation->op == OP_GATHER)
        return ar_launch(run->device->utilities.gather_rows,
                         blocks_for(run, made.count * made.width, UTILITY_THREADS), UTILITY_THREADS,
                         0, &made, stream, error);
    AR_TRY(ar_queue_zeros(run, made.table, made.height, made.width, made.width, stream, error));
    int64_t strips = ar_max(1, ar_divide_up(made.width, UTILITY_THREADS));
    made.owners =
        ar_min(made.height, ar_divide_up(4 * (int64_t)run->device->target.processors, strips));
    made.table.adds = true;
    return ar_launch(run->device->utilities.scatter_rows, made.owners * strips, UTILITY_THREADS,
                     UTILITY_THREADS * sizeof(i64), &made, stream, error);
}

static anyrnn_status queue_operation(const cuda_call *run, const gpu_job *job, anyrnn_error *error)
{
    const node *operation = job->task->operation;
    cuda_handle stream = run->streams[job->lane];
    strided to = strided_view(run, job->c.array, &operation->shape);
    strided from = operation->operand_count > 0 ? operand_view(run, job->task, 0) : (strided){0};
    int axis = operation->is.axis;
    if (!to.array.data || ar_count_between(&to.axes, 0, to.axes.rank) == 0)
        return ANYRNN_OK;
    switch (operation->op) {
    case OP_COUNT:
        from.array.number = (double)ar_size_in_run(operation->is.start, run->call->dimensions);
        return copy(run, &to, &from, false, stream, error);
    case OP_RANGE:
        return copy(run, &to, &from, true, stream, error);
    case OP_CONCAT:
        return concat(run, job, to, error);
    case OP_REDUCE:
        return reduce(run, job,
                      (reduce_arguments){to.array, from.array, ar_count_between(&to.axes, 0, axis),
                                         from.axes.sizes[axis], to.axes.strides[axis],
                                         .is_sum = operation->is.function == FN_SUM},
                      error);
    case OP_GATHER:
        return look_up(run, job, &from, &to, error);
    case OP_SCATTER:
        return look_up(run, job, &to, &from, error);
    default:
        from.axes = ar_rearranged(operation, from.axes);
        return copy(run, &to, &from, false, stream, error);
    }
}

/* ---- Tokens */

static const void *address_of(const cuda_call *run, const node *input)
{
    return input ? run->arrays[input->is.index].address : NULL;
}

static anyrnn_status queue_tables(const cuda_call *run, const gpu_job *job, anyrnn_error *error)
{
    const anyrnn_scan *scan = job->task->loop->scan;
    listing_arguments made = {ar_scan_of(run, job)->sizes, address_of(run, scan->lengths),
                              address_of(run, scan->mask), address_of(run, scan->reset),
                              .is_packed = scan->layout == ANYRNN_PACKED};
    made.packed_rows = made.is_packed ? ar_size_in_run(scan->tokens, run->call->dimensions) : 0;
    int shared_bytes = UTILITY_THREADS / WARP * sizeof(i64);
    const utility_kernels *kernels = &run->device->utilities;
    AR_TRY(ar_launch(kernels->count_tokens, 1, UTILITY_THREADS, shared_bytes, &made,
                     run->streams[job->lane], error));
    return ar_launch(kernels->list_tokens, blocks_for(run, made.scan.batch, 1), UTILITY_THREADS,
                     shared_bytes, &made, run->streams[job->lane], error);
}

static anyrnn_status clear_padding(const cuda_call *run, const gpu_job *job, anyrnn_error *error)
{
    const measured_scan *scan = ar_scan_of(run, job);
    int64_t rows =
        ar_element_count(run->work->arrays.items[job->c.array].shape, run->call->dimensions) /
        job->c.pitch;
    if (scan->is_counted && scan->sizes.tokens == rows)
        return ANYRNN_OK;
    return ar_queue_zeros(run, ar_typed_view(run, job->c), rows, job->product.width, job->c.pitch,
                          run->streams[job->lane], error);
}

anyrnn_status ar_queue_surplus(const cuda_call *run, const gpu_job *job, gpu_view view,
                               int64_t width, anyrnn_error *error)
{
    surplus_arguments made = {ar_scan_of(run, job)->sizes, ar_typed_view(run, view), width,
                              view.pitch};
    return ar_launch(run->device->utilities.clear_surplus,
                     blocks_for(run, made.scan.tokens * width, 4 * UTILITY_THREADS),
                     UTILITY_THREADS, 0, &made, run->streams[job->lane], error);
}

anyrnn_status ar_queue_upload(const cuda_call *run, const placed_array *array, anyrnn_error *error)
{
    for (int64_t done = 0, count = array->bytes / (int64_t)sizeof(i64); done < count;
         done += UPLOADED_WORDS) {
        upload_arguments made = {(i64 *)array->address + done,
                                 ar_min(UPLOADED_WORDS, count - done)};
        memcpy(made.words, array->host + done * (int64_t)sizeof(i64),
               (size_t)made.count * sizeof(i64));
        AR_TRY(ar_launch(run->device->utilities.upload_words, 1, UPLOADED_WORDS, 0, &made,
                         run->streams[0], error));
    }
    return ANYRNN_OK;
}

anyrnn_status ar_queue_utility(const cuda_call *run, const gpu_job *job, anyrnn_error *error)
{
    if (job->kind == JOB_OPERATION)
        return queue_operation(run, job, error);
    if (job->kind == JOB_TABLES)
        return queue_tables(run, job, error);
    if (job->kind == JOB_CLEAR)
        return clear_padding(run, job, error);
    if (job->kind == JOB_ROUND)
        return round_sum(run, job, error);
    const gpu_array *source = &run->work->arrays.items[job->a.array];
    if (job->kind == JOB_TOTAL)
        return reduce(run, job,
                      (reduce_arguments){ar_typed_view(run, job->c), ar_typed_view(run, job->a), 1,
                                         ar_rows_of(run, source), source->pitch, .is_sum = true},
                      error);
    strided to = strided_view(run, job->c.array, source->shape);
    strided from = strided_view(run, job->a.array, source->shape);
    return copy(run, &to, &from, false, run->streams[job->lane], error);
}
