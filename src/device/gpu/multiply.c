/* multiply.c: finds the operands of a product job, and hands them to the driver. */
#include "device/gpu/call.h"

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
    if (rows.count == 0 || !call->a.array.data || !call->b.array.data)
        return ar_queue_zeros(call->run,
                              ar_from_row(call->c, sizes.is_outer ? 0 : rows.first).array,
                              sizes.is_outer ? sizes.depth : rows.count, sizes.width, call->c.pitch,
                              call->lane, error);
    return call->run->device->driver->multiply(call, rows, error);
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
