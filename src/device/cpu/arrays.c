/* arrays.c: the operations that rearrange whole arrays. Plain code: recurrences don't wait on it.
 */
#include "device/cpu/run.h"

#include <math.h>

/* An array's memory seen along some axes, with strides in elements. No memory means zeros. */
typedef struct view {
    char *data;
    anyrnn_type type;
    int64_t first, rank, sizes[MOST_AXES], strides[MOST_AXES];
} view;

static view view_of(const cpu_run *run, int buffer, const shape *of)
{
    view made = {run->buffers[buffer], run->compiled->plan->buffers.items[buffer].type,
                 .rank = of->rank};
    for (int64_t axis = of->rank - 1, stride = 1; axis >= 0; axis--) {
        made.sizes[axis] = ar_size_in_run(of->sizes[axis], run->call->dimensions);
        made.strides[axis] = stride;
        stride = ar_times(stride, made.sizes[axis]);
    }
    return made;
}

static view operand_view(const cpu_run *run, const plan_task *task, int index)
{
    return view_of(run, task->operands.items[index], &task->operation->operands[index]->shape);
}

static double element(const view *of, int64_t index)
{
    return of->data ? ar_load(of->data, of->type, index) : 0;
}

static void copy_run(const view *to, int64_t to_index, int64_t to_stride, const view *from,
                     int64_t from_index, int64_t from_stride, int64_t count)
{
    int64_t bytes = ar_type_bytes(to->type);
    if (count > 0 && from->data && from->type == to->type && to_stride == 1 && from_stride == 1)
        memcpy(to->data + to_index * bytes, from->data + from_index * bytes,
               (size_t)(count * bytes));
    else
        for (int64_t i = 0; i < count; i++)
            ar_store(to->data, to->type, to_index + i * to_stride,
                     element(from, from_index + i * from_stride));
}

static int64_t count_between(const view *of, int64_t first_axis, int64_t end_axis)
{
    int64_t count = 1;
    for (int64_t axis = first_axis; axis < end_axis; axis++)
        count = ar_times(count, of->sizes[axis]);
    return count;
}

/* Copies over the sizes of `to`. */
static void copy(const view *to, const view *from)
{
    if (to->rank == 0) {
        copy_run(to, 0, 1, from, 0, 1, 1);
        return;
    }
    int64_t last = to->rank - 1;
    int64_t rows = count_between(to, 0, last);
    for (int64_t row = 0; row < rows; row++) {
        int64_t to_index = to->first;
        int64_t from_index = from->first;
        for (int64_t axis = last - 1, rest = row; axis >= 0; rest /= to->sizes[axis--]) {
            to_index += rest % to->sizes[axis] * to->strides[axis];
            from_index += rest % to->sizes[axis] * from->strides[axis];
        }
        copy_run(to, to_index, to->strides[last], from, from_index, from->strides[last],
                 to->sizes[last]);
    }
}

/* The operand of a transpose, slice, broadcast or plain copy, along the axes of the result. */
static view rearranged(const node *operation, view from)
{
    view seen = from;
    node_attributes is = operation->is;
    if (operation->op == OP_TRANSPOSE) {
        seen.strides[is.axis] = from.strides[is.other_axis];
        seen.strides[is.other_axis] = from.strides[is.axis];
    } else if (operation->op == OP_SLICE) {
        seen.first = is.start * from.strides[is.axis];
    } else {
        int64_t added = operation->shape.rank - from.rank;
        for (int64_t axis = 0; axis < operation->shape.rank; axis++)
            seen.strides[axis] =
                axis < added || from.sizes[axis - added] == 1 ? 0 : from.strides[axis - added];
    }
    return seen;
}

static void concat(const cpu_run *run, const plan_task *task, view to)
{
    int axis = task->operation->is.axis;
    for (int i = 0; i < task->operands.count; i++) {
        view part = operand_view(run, task, i);
        to.sizes[axis] = part.sizes[axis];
        copy(&to, &part);
        to.first += part.sizes[axis] * to.strides[axis];
    }
}

static void reduce(const view *to, const view *from, int axis, bool is_sum)
{
    int64_t length = from->sizes[axis];
    int64_t inner = to->strides[axis];
    int64_t count = count_between(to, 0, to->rank);
    for (int64_t i = 0; i < count; i++) {
        int64_t first = i / inner * length * inner + i % inner;
        double result = is_sum ? 0 : -INFINITY;
        for (int64_t k = 0; k < length; k++) {
            double x = element(from, first + k * inner);
            result = is_sum ? result + x : x > result || isnan(x) ? x : result;
        }
        ar_store(to->data, to->type, i, result);
    }
}

static int64_t table_row(const view *table, const view *indices, int64_t i)
{
    double index = element(indices, i);
    return index < 0 ? 0 : index >= (double)table->sizes[0] ? table->sizes[0] - 1 : (int64_t)index;
}

static void gather(const view *to, const view *table, const view *indices)
{
    int64_t width = table->strides[0];
    int64_t count = count_between(indices, 0, indices->rank);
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
    int64_t width = table->strides[0];
    int64_t count = count_between(indices, 0, indices->rank);
    memset(table->data, 0, (size_t)(table->sizes[0] * width * ar_type_bytes(table->type)));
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
        view seen = rearranged(operation, first);
        copy(to, &seen);
    }
}

void ar_run_operation(const cpu_run *run, const plan_task *task)
{
    const node *operation = task->operation;
    view to = view_of(run, task->result, &operation->shape);
    if (count_between(&to, 0, to.rank) == 0)
        return;
    if (operation->op == OP_COUNT)
        ar_store(to.data, to.type, 0,
                 (double)ar_size_in_run(operation->is.start, run->call->dimensions));
    else if (operation->op == OP_RANGE)
        for (int64_t i = 0; i < to.sizes[0]; i++)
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
    span share = ar_share(count_between(&given, 0, given.rank), seat.member, seat.members);
    add_run(run, &given, share.first, &computed, share.first, share.count);
}
