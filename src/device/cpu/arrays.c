/* arrays.c: the operations that rearrange whole arrays. Plain code: recurrences don't wait on it.
 */
#include "device/cpu/run.h"
#include "device/strided.h"

#include <math.h>

/* No memory means zeros. */
typedef struct view {
    char *data;
    anyrnn_type type;
    strided_axes axes;
} view;

static view view_of(const cpu_run *run, int buffer, const shape *of)
{
    return (view){run->buffers[buffer], run->compiled->plan->buffers.items[buffer].type,
                  ar_dense_axes(of, run->call->dimensions)};
}

static view operand_view(const cpu_run *run, const plan_task *task, int index)
{
    return view_of(run, task->operands.items[index], &task->operation->operands[index]->shape);
}

static double element(const view *of, int64_t index)
{
    return of->data ? ar_load(of->data, of->type, index) : 0;
}

static void copy_floats(float *restrict to, const float *restrict from, int64_t stride,
                        int64_t count)
{
    if (stride == 0)
        for (int64_t i = 0; i < count; i++)
            to[i] = *from;
    else
        for (int64_t i = 0; i < count; i++)
            to[i] = from[i * stride];
}

static void narrow_floats(uint16_t *restrict to, anyrnn_type type, const float *restrict from,
                          int64_t count)
{
    if (type == ANYRNN_FLOAT16)
        for (int64_t i = 0; i < count; i++)
            to[i] = ar_to_float16(from[i]);
    else
        for (int64_t i = 0; i < count; i++)
            to[i] = ar_to_bfloat16(from[i]);
}

static void copy_run(const view *to, int64_t to_index, int64_t to_stride, const view *from,
                     int64_t from_index, int64_t from_stride, int64_t count)
{
    int64_t bytes = ar_type_bytes(to->type);
    bool is_run = count > 0 && from->data && to_stride == 1;
    bool is_plain = is_run && from->type == to->type;
    bool narrows =
        from->type == ANYRNN_FLOAT32 && (to->type == ANYRNN_FLOAT16 || to->type == ANYRNN_BFLOAT16);
    if (is_plain && from_stride == 1)
        memcpy(to->data + to_index * bytes, from->data + from_index * bytes,
               (size_t)(count * bytes));
    else if (is_plain && to->type == ANYRNN_FLOAT32)
        copy_floats((float *)to->data + to_index, (const float *)from->data + from_index,
                    from_stride, count);
    else if (is_run && narrows && from_stride == 1)
        narrow_floats((uint16_t *)to->data + to_index, to->type,
                      (const float *)from->data + from_index, count);
    else
        for (int64_t i = 0; i < count; i++)
            ar_store(to->data, to->type, to_index + i * to_stride,
                     element(from, from_index + i * from_stride));
}

/* Copies over the sizes of `to`. */
static void copy(const view *to, const view *from)
{
    if (to->axes.rank == 0) {
        copy_run(to, 0, 1, from, 0, 1, 1);
        return;
    }
    int64_t last = to->axes.rank - 1;
    int64_t rows = ar_count_between(&to->axes, 0, last);
    for (int64_t row = 0; row < rows; row++) {
        int64_t to_index = to->axes.first;
        int64_t from_index = from->axes.first;
        for (int64_t axis = last - 1, rest = row; axis >= 0; rest /= to->axes.sizes[axis--]) {
            to_index += rest % to->axes.sizes[axis] * to->axes.strides[axis];
            from_index += rest % to->axes.sizes[axis] * from->axes.strides[axis];
        }
        copy_run(to, to_index, to->axes.strides[last], from, from_index, from->axes.strides[last],
                 to->axes.sizes[last]);
    }
}

static void concat(const cpu_run *run, const plan_task *task, view to)
{
    int axis = task->operation->is.axis;
    for (int i = 0; i < task->operands.count; i++) {
        view part = operand_view(run, task, i);
        to.axes.sizes[axis] = part.axes.sizes[axis];
        copy(&to, &part);
        to.axes.first += part.axes.sizes[axis] * to.axes.strides[axis];
    }
}

static void fold_run(double *results, const view *from, int64_t first, int64_t count, bool is_sum)
{
    if (is_sum && from->data && from->type == ANYRNN_FLOAT32) {
        for (int64_t i = 0; i < count; i++)
            results[i] += ((const float *)from->data)[first + i];
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        double x = element(from, first + i);
        results[i] = is_sum ? results[i] + x : x > results[i] || isnan(x) ? x : results[i];
    }
}

/* A strip of neighbouring results at a time, so that the operand is read in runs. */
static void reduce(const view *to, const view *from, int axis, bool is_sum)
{
    enum { STRIP = 256 };
    int64_t length = from->axes.sizes[axis];
    int64_t inner = to->axes.strides[axis];
    int64_t count = ar_count_between(&to->axes, 0, to->axes.rank);
    for (int64_t done = 0, width; done < count; done += width) {
        double results[STRIP];
        int64_t first = done / inner * length * inner + done % inner;
        width = ar_min(STRIP, inner - done % inner);
        for (int64_t i = 0; i < width; i++)
            results[i] = is_sum ? 0 : -INFINITY;
        for (int64_t k = 0; k < length; k++)
            fold_run(results, from, first + k * inner, width, is_sum);
        for (int64_t i = 0; i < width; i++)
            ar_store(to->data, to->type, done + i, results[i]);
    }
}

static int64_t table_row(const view *table, const view *indices, int64_t i)
{
    double index = element(indices, i);
    return index < 0                               ? 0
           : index >= (double)table->axes.sizes[0] ? table->axes.sizes[0] - 1
                                                   : (int64_t)index;
}

static void gather(const view *to, const view *table, const view *indices)
{
    int64_t width = table->axes.strides[0];
    int64_t count = ar_count_between(&indices->axes, 0, indices->axes.rank);
    for (int64_t i = 0; i < count; i++)
        copy_run(to, i * width, 1, table, table_row(table, indices, i) * width, 1, width);
}

static void add_run(const cpu_run *run, const view *to, int64_t to_index, const view *from,
                    int64_t from_index, int64_t count)
{
    int64_t bytes = run->compiled->real_bytes;
    if (from->data && from->type == to->type && ar_type_bytes(to->type) == bytes)
        run->compiled->kernels->add(to->data + to_index * bytes, from->data + from_index * bytes,
                                    count);
    else
        for (int64_t i = 0; i < count; i++)
            ar_store(to->data, to->type, to_index + i,
                     element(to, to_index + i) + element(from, from_index + i));
}

static void scatter(const cpu_run *run, const view *table, const view *rows, const view *indices)
{
    int64_t width = table->axes.strides[0];
    int64_t count = ar_count_between(&indices->axes, 0, indices->axes.rank);
    memset(table->data, 0, (size_t)(table->axes.sizes[0] * width * ar_type_bytes(table->type)));
    for (int64_t i = 0; i < count; i++)
        add_run(run, table, table_row(table, indices, i) * width, rows, i * width, width);
}

static void run_on_operand(const cpu_run *run, const plan_task *task, const view *to)
{
    const node *operation = task->operation;
    view first = operand_view(run, task, 0);
    view last = operand_view(run, task, task->operands.count - 1);
    if (operation->op == OP_REDUCE) {
        reduce(to, &first, operation->is.axis, operation->is.function == FN_SUM);
    } else if (operation->op == OP_GATHER) {
        gather(to, &first, &last);
    } else if (operation->op == OP_SCATTER) {
        scatter(run, to, &first, &last);
    } else {
        first.axes = ar_rearranged(operation, first.axes);
        copy(to, &first);
    }
}

void ar_run_operation(const cpu_run *run, const plan_task *task)
{
    const node *operation = task->operation;
    view to = view_of(run, task->result, &operation->shape);
    if (ar_count_between(&to.axes, 0, to.axes.rank) == 0)
        return;
    if (operation->op == OP_COUNT)
        ar_store(to.data, to.type, 0,
                 (double)ar_size_in_run(operation->is.start, run->call->dimensions));
    else if (operation->op == OP_RANGE)
        for (int64_t i = 0; i < to.axes.sizes[0]; i++)
            ar_store(to.data, to.type, i, (double)i);
    else if (operation->op == OP_CONCAT)
        concat(run, task, to);
    else
        run_on_operand(run, task, &to);
}

void ar_accumulate_output(const cpu_run *run, int buffer, team_seat seat)
{
    const plan_buffer *planned = &run->compiled->plan->buffers.items[buffer];
    view computed = view_of(run, buffer, &planned->shape);
    view given = computed;
    given.data = run->call->outputs[planned->index];
    span share =
        ar_share(ar_count_between(&given.axes, 0, given.axes.rank), seat.member, seat.members);
    add_run(run, &given, share.first, &computed, share.first, share.count);
}
