/* multiply.c: finds the operands of a product job, and hands them to the driver. */
#include "device/gpu/call.h"
#include "device/measured.h"

static gpu_matrix matrix_of(const gpu_call *run, const gpu_job *job, gpu_view view, int64_t step)
{
    if (run->work->arrays.items[view.array].extent == EXTENT_STEPS)
        view.offset += step % 2 * ar_scan_of(run, job)->sizes.batch * view.pitch;
    return (gpu_matrix){ar_typed_view(run, view), view.pitch};
}

gpu_matrix ar_from_row(gpu_matrix of, int64_t row)
{
    if (of.array.data)
        of.array.data += row * of.pitch * ar_type_bytes((anyrnn_type)of.array.type);
    return of;
}

span ar_product_rows(const gpu_call *run, const gpu_job *job, bool is_step)
{
    scan_arguments chunk = ar_chunk_of(run, job);
    return is_step ? (span){0, chunk.batch}
                   : (span){chunk.first_token, chunk.end_token - chunk.first_token};
}

static anyrnn_status queue_rows(const product_call *call, span rows, anyrnn_error *error)
{
    gpu_product sizes = call->sizes;
    if (rows.count > 0 && call->a.array.data && call->b.array.data)
        return call->run->device->driver->multiply(call, rows, error);
    gpu_matrix parts = {ar_from_row(call->c, sizes.is_outer ? 0 : rows.first).array,
                        sizes.part_columns};
    for (int p = 0; p < ar_max(1, sizes.parts); p++)
        AR_TRY(ar_queue_zeros(call->run, ar_from_row(parts, p).array,
                              sizes.is_outer ? sizes.depth : rows.count, sizes.width, call->c.pitch,
                              call->lane, error));
    return ANYRNN_OK;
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
    call.b = ar_from_row(call.b, shift * scan->batch);
    AR_TRY(queue_rows(&call, rows, error));
    if (!has_edge || job->initial.array == NONE)
        return ANYRNN_OK;
    call.b = ar_from_row(matrix_of(call.run, job, job->initial, NONE), -edge.first);
    call.c.array.adds = true;
    /* The initial state has no padding. */
    call.sizes.width = ar_min(call.sizes.width, call.b.pitch - job->initial.offset % call.b.pitch);
    return queue_rows(&call, edge, error);
}

anyrnn_status ar_queue_product(const gpu_call *run, const gpu_job *job, int lane, int64_t step,
                               anyrnn_error *error)
{
    product_call call = {run,
                         job->product,
                         matrix_of(run, job, job->a, step),
                         matrix_of(run, job, job->b, step),
                         matrix_of(run, job, job->c, step),
                         lane,
                         run->scratch + run->workspace_offsets[lane],
                         run->device->driver->workspace_bytes(run, job, step != NONE)};
    span rows = ar_product_rows(run, job, step != NONE);
    call.batch = call.sizes.parts;
    call.a.batch_stride = call.sizes.depth;
    call.b.batch_stride = call.sizes.depth * (call.sizes.b_is_transposed ? 1 : call.b.pitch);
    call.c.batch_stride = call.sizes.part_columns;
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

/* The matrices of one array, whose rows are `outer` and whose elements lie along `inner`. */
static gpu_matrix strided_matrix(const gpu_call *run, int buffer, const measured_product *sizes,
                                 int array, level_role outer, level_role inner)
{
    const level_group *groups = sizes->groups;
    return (gpu_matrix){ar_typed_view(run, (gpu_view){buffer}),
                        ar_max(ar_last_stride(&groups[outer], array), groups[inner].size),
                        ar_last_stride(&groups[ROLE_BATCH], array)};
}

anyrnn_status ar_queue_strided_product(const gpu_call *run, const gpu_job *job, anyrnn_error *error)
{
    measured_product sizes = ar_measure_product(job->task->operation, run->call->dimensions);
    const level_group *groups = sizes.groups;
    const int *operands = job->task->operands.items;
    bool is_outer = ar_last_stride(&groups[ROLE_DEPTH], PRODUCT_A) != 1;
    bool b_is_transposed = ar_last_stride(&groups[ROLE_COLUMN], PRODUCT_B) != 1;
    level_role a_rows = is_outer ? ROLE_DEPTH : ROLE_ROW;
    level_role a_columns = is_outer ? ROLE_ROW : ROLE_DEPTH;
    product_call call = {
        run,
        {groups[a_columns].size, groups[ROLE_COLUMN].size, is_outer, b_is_transposed},
        strided_matrix(run, operands[0], &sizes, PRODUCT_A, a_rows, a_columns),
        strided_matrix(run, operands[1], &sizes, PRODUCT_B,
                       b_is_transposed ? ROLE_COLUMN : ROLE_DEPTH,
                       b_is_transposed ? ROLE_DEPTH : ROLE_COLUMN),
        strided_matrix(run, job->c.array, &sizes, PRODUCT_RESULT, ROLE_ROW, ROLE_COLUMN),
        job->lane,
        run->scratch + run->workspace_offsets[job->lane],
        run->device->driver->workspace_bytes(run, job, false),
        groups[ROLE_BATCH].size};
    int64_t elements = ar_element_count(&job->task->operation->shape, run->call->dimensions);
    if (elements == 0 || !call.c.array.data)
        return ANYRNN_OK;
    if (groups[ROLE_DEPTH].size == 0)
        return ar_queue_zeros(run, call.c.array, 1, elements, elements, job->lane, error);
    return run->device->driver->multiply(&call, (span){0, groups[a_rows].size}, error);
}
