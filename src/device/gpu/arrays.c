/* arrays.c: the jobs that the kernels of utilities.h do. */
#include "device/gpu/call.h"
#include "device/strided.h"

_Static_assert((int)COPIED_AXES == (int)MOST_AXES, "a copy takes any array");

static int64_t blocks_for(const gpu_call *run, int64_t count, int threads)
{
    return ar_min(ar_divide_up(count, threads), 32 * (int64_t)run->device->target.processors);
}

static int threads_of(const gpu_call *run)
{
    return run->device->target.utility_threads;
}

static anyrnn_status launch(const gpu_call *run, int lane, utility_launch of, anyrnn_error *error)
{
    return of.blocks > 0 ? run->device->driver->launch_utility(run, lane, of, error) : ANYRNN_OK;
}

/* ---- Copies */

typedef struct strided {
    typed_array array;
    strided_axes axes;
} strided;

static strided strided_view(const gpu_call *run, int array, const shape *of)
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
static anyrnn_status copy(const gpu_call *run, const strided *to, const strided *from,
                          bool counts_up, int lane, anyrnn_error *error)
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
    return launch(
        run, lane,
        (utility_launch){UTILITY_copy_array,
                         to->array.data ? blocks_for(run, made.count, threads_of(run)) : 0,
                         threads_of(run), 0, &made},
        error);
}

anyrnn_status ar_queue_zeros(const gpu_call *run, typed_array to, int64_t rows, int64_t width,
                             int64_t pitch, int lane, anyrnn_error *error)
{
    strided block = {to, {0, 2, {rows, width}, {pitch, 1}}};
    return to.adds ? ANYRNN_OK : copy(run, &block, &(strided){0}, false, lane, error);
}

static anyrnn_status copy_block(const gpu_call *run, const gpu_job *job, int64_t rows,
                                int64_t width, anyrnn_error *error)
{
    strided to = {ar_typed_view(run, job->c), {0, 2, {rows, width}, {job->c.pitch, 1}}};
    strided from = {ar_typed_view(run, job->a), {0, 2, {rows, width}, {job->a.pitch, 1}}};
    return copy(run, &to, &from, false, job->lane, error);
}

static anyrnn_status clear_block(const gpu_call *run, const gpu_job *job, span rows, span columns,
                                 anyrnn_error *error)
{
    gpu_view corner = {job->c.array, job->c.offset + rows.first * job->c.pitch + columns.first};
    return ar_queue_zeros(run, ar_typed_view(run, corner), rows.count, columns.count, job->c.pitch,
                          job->lane, error);
}

static anyrnn_status pad_matrix(const gpu_call *run, const gpu_job *job, anyrnn_error *error)
{
    int64_t rows = job->product.depth;
    int64_t width = job->product.width;
    AR_TRY(clear_block(run, job, (span){rows, ar_padded_width(rows) - rows},
                       (span){0, job->c.pitch}, error));
    AR_TRY(clear_block(run, job, (span){0, rows}, (span){width, job->c.pitch - width}, error));
    return copy_block(run, job, rows, width, error);
}

static anyrnn_status pad_terms(const gpu_call *run, const gpu_job *job, anyrnn_error *error)
{
    const gpu_array *terms = &run->work->arrays.items[job->c.array];
    span rows = terms->extent == EXTENT_STEPS ? (span){0, ar_rows_of(run, terms)}
                                              : ar_product_rows(run, job, false);
    return clear_block(run, job, rows, (span){0, job->product.width}, error);
}

static strided operand_view(const gpu_call *run, const plan_task *task, int index)
{
    return strided_view(run, task->operands.items[index], &task->operation->operands[index]->shape);
}

static anyrnn_status concat(const gpu_call *run, const gpu_job *job, strided to,
                            anyrnn_error *error)
{
    int axis = job->task->operation->is.axis;
    for (int i = 0; i < job->task->operands.count; i++) {
        strided part = operand_view(run, job->task, i);
        to.axes.sizes[axis] = part.axes.sizes[axis];
        AR_TRY(copy(run, &to, &part, false, job->lane, error));
        to.axes.first += part.axes.sizes[axis] * to.axes.strides[axis];
    }
    return ANYRNN_OK;
}

/* ---- Reductions and lookups */

static anyrnn_status reduce(const gpu_call *run, const gpu_job *job, reduce_arguments made,
                            anyrnn_error *error)
{
    int threads = run->device->target.wide_utility_threads;
    /* Long axes get more threads to a column; 8 columns still read whole sectors. */
    int most_columns = made.length > 128 ? 8 : made.length > 4 ? WARP : threads;
    for (made.columns = 1;
         made.columns < made.inner && made.columns < ar_min(most_columns, threads);)
        made.columns *= 2;
    int64_t strips = made.to.data ? made.outer * ar_divide_up(made.inner, made.columns) : 0;
    return launch(run, job->lane,
                  (utility_launch){UTILITY_reduce_array, blocks_for(run, strips, 1), threads,
                                   threads * (int)sizeof(double), &made},
                  error);
}

static anyrnn_status look_up(const gpu_call *run, const gpu_job *job, const strided *table,
                             const strided *rows, anyrnn_error *error)
{
    strided indices = operand_view(run, job->task, 1);
    int lane = job->lane;
    lookup_arguments made = {table->array,
                             indices.array,
                             rows->array,
                             table->axes.sizes[0],
                             table->axes.strides[0],
                             ar_count_between(&indices.axes, 0, indices.axes.rank)};
    if (job->task->operation->op == OP_GATHER)
        return launch(run, lane,
                      (utility_launch){UTILITY_gather_rows,
                                       blocks_for(run, made.count * made.width, threads_of(run)),
                                       threads_of(run), 0, &made},
                      error);
    AR_TRY(ar_queue_zeros(run, made.table, made.height, made.width, made.width, lane, error));
    int64_t strips = ar_max(1, ar_divide_up(made.width, threads_of(run)));
    made.owners =
        ar_min(made.height, ar_divide_up(4 * (int64_t)run->device->target.processors, strips));
    made.table.adds = true;
    return launch(run, lane,
                  (utility_launch){UTILITY_scatter_rows, made.owners * strips, threads_of(run),
                                   threads_of(run) * (int)sizeof(i64), &made},
                  error);
}

static anyrnn_status queue_operation(const gpu_call *run, const gpu_job *job, anyrnn_error *error)
{
    const node *operation = job->task->operation;
    int lane = job->lane;
    strided to = strided_view(run, job->c.array, &operation->shape);
    strided from = operation->operand_count > 0 ? operand_view(run, job->task, 0) : (strided){0};
    int axis = operation->is.axis;
    if (!to.array.data || ar_count_between(&to.axes, 0, to.axes.rank) == 0)
        return ANYRNN_OK;
    switch (operation->op) {
    case OP_COUNT:
        from.array.number = ar_size_in_run(operation->is.start, run->call->dimensions);
        return copy(run, &to, &from, false, lane, error);
    case OP_RANGE:
        return copy(run, &to, &from, true, lane, error);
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
        return copy(run, &to, &from, false, lane, error);
    }
}

/* ---- Tokens */

static const void *address_of(const gpu_call *run, const node *input)
{
    return input ? run->arrays[input->is.index].address : NULL;
}

static anyrnn_status queue_tables(const gpu_call *run, const gpu_job *job, anyrnn_error *error)
{
    const anyrnn_scan *scan = job->task->loop->scan;
    listing_arguments made = {ar_scan_of(run, job)->sizes, address_of(run, scan->lengths),
                              address_of(run, scan->mask), address_of(run, scan->reset),
                              .is_packed = scan->layout == ANYRNN_PACKED};
    made.packed_rows = made.is_packed ? ar_size_in_run(scan->tokens, run->call->dimensions) : 0;
    int shared_bytes = threads_of(run) * (int)sizeof(i64);
    AR_TRY(launch(run, job->lane,
                  (utility_launch){UTILITY_count_tokens, 1, threads_of(run), shared_bytes, &made},
                  error));
    return launch(run, job->lane,
                  (utility_launch){UTILITY_list_tokens, blocks_for(run, made.scan.batch, 1),
                                   threads_of(run), shared_bytes, &made},
                  error);
}

static anyrnn_status clear_padding(const gpu_call *run, const gpu_job *job, anyrnn_error *error)
{
    const measured_scan *scan = ar_scan_of(run, job);
    int64_t rows =
        ar_element_count(run->work->arrays.items[job->c.array].shape, run->call->dimensions) /
        job->c.pitch;
    if (scan->is_counted && scan->sizes.tokens == rows)
        return ANYRNN_OK;
    return ar_queue_zeros(run, ar_typed_view(run, job->c), rows, job->product.width, job->c.pitch,
                          job->lane, error);
}

anyrnn_status ar_queue_surplus(const gpu_call *run, const gpu_job *job, gpu_view view,
                               int64_t width, anyrnn_error *error)
{
    surplus_arguments made = {ar_scan_of(run, job)->sizes, ar_typed_view(run, view), width,
                              view.pitch};
    return launch(run, job->lane,
                  (utility_launch){UTILITY_clear_surplus,
                                   blocks_for(run, made.scan.tokens * width, 4 * threads_of(run)),
                                   threads_of(run), 0, &made},
                  error);
}

anyrnn_status ar_queue_utility(const gpu_call *run, const gpu_job *job, anyrnn_error *error)
{
    if (job->kind == JOB_OPERATION)
        return queue_operation(run, job, error);
    if (job->kind == JOB_TABLES)
        return queue_tables(run, job, error);
    if (job->kind == JOB_CLEAR)
        return clear_padding(run, job, error);
    if (job->kind == JOB_PAD_MATRIX)
        return pad_matrix(run, job, error);
    if (job->kind == JOB_PAD_TERMS)
        return pad_terms(run, job, error);
    if (job->kind == JOB_ROUND)
        return copy_block(run, job, job->product.depth, job->product.width, error);
    const gpu_array *source = &run->work->arrays.items[job->a.array];
    if (job->kind == JOB_TOTAL)
        return reduce(run, job,
                      (reduce_arguments){ar_typed_view(run, job->c), ar_typed_view(run, job->a), 1,
                                         ar_rows_of(run, source), source->pitch, .is_sum = true},
                      error);
    int64_t elements = ar_element_count(source->shape, run->call->dimensions);
    return copy_block(run, job, elements / job->a.pitch, job->a.pitch, error);
}
