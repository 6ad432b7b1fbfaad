/* build.c: the operations of the builder's form, with their shape rules. */
#include "graph/build.h"

#include "base/sizes.h"
#include "base/types.h"

#define SHAPE_TEXT(value) ar_shape_text(graph, &(value)->shape).text

void ar_require_outside(anyrnn_graph *graph, const char *what, const node *value)
{
    if (value->scan)
        AR_REJECT(graph, "%s is inside a scan, expected a value from outside", what);
}

void ar_require_shape(anyrnn_graph *graph, const char *what, const node *value,
                      const shape *expected)
{
    if (!ar_same_shape(&value->shape, expected))
        AR_REJECT(graph, "%s has shape %s, expected %s", what, SHAPE_TEXT(value),
                  ar_shape_text(graph, expected).text);
}

static node *derive(anyrnn_graph *graph, node model, node *operand)
{
    model.operand_count = 1;
    model.operands = &operand;
    return ar_add_node(graph, &model);
}

static node *combine(anyrnn_graph *graph, node model, node *a, node *b)
{
    model.operand_count = 2;
    model.operands = (node *[]){a, b};
    return ar_add_node(graph, &model);
}

node *ar_number(anyrnn_graph *graph, double number)
{
    return ar_add_node(graph, &(node){.op = OP_NUMBER, .is.number = number});
}

/* Whether a kernel over the rows of `result` can broadcast x by itself. */
static bool fits_rows(const node *x, const node *result)
{
    shape own = ar_row_axes(&x->shape);
    shape wanted = ar_row_axes(&result->shape);
    return own.rank == 0 || ar_same_shape(&own, &wanted);
}

node *ar_expand(anyrnn_graph *graph, node *x, anyrnn_scan *scan, const shape *to)
{
    node model = {.op = OP_MAP, .scan = scan, .shape = *to, .is.function = FN_COPY};
    if (!fits_rows(x, &model))
        model = (node){.op = OP_BROADCAST, .shape = *to};
    return derive(graph, model, x);
}

void ar_broadcast_with(anyrnn_graph *graph, const char *operation, node *result,
                       const node *operand)
{
    if (result->scan && operand->scan && result->scan != operand->scan)
        AR_REJECT(graph, "%s: the operands are inside different scans, expected the same one",
                  operation);
    anyrnn_scan *scan = result->scan ? result->scan : operand->scan;
    const node *outside = result->scan ? operand : result;
    if (scan && !outside->scan && (!ar_is_single_row(outside) || outside->shape.rank > 2))
        AR_REJECT(graph,
                  "%s: an operand from outside the scan has shape %s, expected a scalar or a "
                  "vector (anyrnn_scan_read and anyrnn_scan_hold bring others in)",
                  operation, SHAPE_TEXT(outside));
    if (!ar_broadcast_shapes(&result->shape, &operand->shape, &result->shape))
        AR_REJECT(graph, "%s: shapes %s and %s don't broadcast, expected equal sizes or 1",
                  operation, SHAPE_TEXT(result), SHAPE_TEXT(operand));
    result->scan = scan;
}

node *ar_map(anyrnn_graph *graph, int function, node *a, node *b, node *c)
{
    node *operands[] = {a, b, c};
    int count = c ? 3 : b ? 2 : 1;
    node model = {
        .op = OP_MAP, .is.function = function, .operand_count = count, .operands = operands};
    for (int i = 0; i < count; i++)
        ar_broadcast_with(graph, ar_function_name(function), &model, operands[i]);
    for (int i = 0; i < count; i++)
        if (!fits_rows(operands[i], &model))
            operands[i] = ar_expand(graph, operands[i], NULL, &model.shape);
    return ar_add_node(graph, &model);
}

node *ar_product(anyrnn_graph *graph, node *x, node *matrix, bool transposed)
{
    const char *what = transposed ? "weight" : "matrix";
    ar_require_outside(graph, what, matrix);
    if (matrix->shape.rank != 2 || !ar_shape_is_fixed(&matrix->shape))
        AR_REJECT(graph, "%s has shape %s, expected two fixed sizes", what, SHAPE_TEXT(matrix));
    int64_t depth = matrix->shape.sizes[transposed];
    if (x->shape.rank == 0 || x->shape.sizes[x->shape.rank - 1] != depth)
        AR_REJECT(graph, "%s has shape %s but x has %s, expected x to end in %" PRId64, what,
                  SHAPE_TEXT(matrix), SHAPE_TEXT(x), depth);
    node model = {
        .op = OP_PRODUCT, .scan = x->scan, .shape = x->shape, .is.transposed = transposed};
    model.shape.sizes[model.shape.rank - 1] = matrix->shape.sizes[!transposed];
    return combine(graph, model, matrix, x);
}

node *ar_outer(anyrnn_graph *graph, node *a, node *b)
{
    return combine(graph, (node){.op = OP_OUTER, .shape = {2, {ar_width(a), ar_width(b)}}}, a, b);
}

node *ar_total(anyrnn_graph *graph, node *x)
{
    return derive(graph, (node){.op = OP_TOTAL, .shape = {1, {ar_width(x)}}}, x);
}

static void require_row_axis(anyrnn_graph *graph, const node *x, int axis)
{
    if (x->scan && axis != 1)
        AR_RAISE(graph->scope, ANYRNN_UNSUPPORTED,
                 "axis is %d (the batch), expected 1: inside a scan, rows are independent", axis);
}

static void require_fixed_axis(anyrnn_graph *graph, const node *x, int axis)
{
    require_row_axis(graph, x, axis);
    if (x->shape.sizes[axis] < 0)
        AR_REJECT(graph, "axis %d of %s is a dimension, expected a fixed size", axis,
                  SHAPE_TEXT(x));
}

node *ar_reduce(anyrnn_graph *graph, int function, node *x, int axis)
{
    require_row_axis(graph, x, axis);
    node model = {.op = OP_REDUCE,
                  .scan = x->scan,
                  .shape = x->shape,
                  .is = {.function = function, .axis = axis}};
    model.shape.sizes[axis] = 1;
    if (function == FN_SUM && ar_is_single_row(&model) && !ar_is_single_row(x) &&
        ar_width(&model) == ar_width(x))
        return ar_reshape(graph, ar_total(graph, x), &model.shape);
    return derive(graph, model, x);
}

node *ar_slice(anyrnn_graph *graph, node *x, int axis, int64_t start, int64_t count)
{
    require_fixed_axis(graph, x, axis);
    int64_t size = x->shape.sizes[axis];
    if (start < 0 || count < 1 || count > size - start)
        AR_REJECT(graph,
                  "start is %" PRId64 " and count is %" PRId64
                  ", expected 1 or more elements within the %" PRId64 " of axis %d",
                  start, count, size, axis);
    node model = {
        .op = OP_SLICE, .scan = x->scan, .shape = x->shape, .is = {.axis = axis, .start = start}};
    model.shape.sizes[axis] = count;
    return derive(graph, model, x);
}

node *ar_concat(anyrnn_graph *graph, node **parts, int count, int axis)
{
    node model = {.op = OP_CONCAT,
                  .scan = parts[0]->scan,
                  .shape = parts[0]->shape,
                  .is.axis = axis,
                  .operand_count = count,
                  .operands = parts};
    int64_t size = 0;
    for (int i = 0; i < count; i++) {
        if (parts[i]->scan != model.scan)
            AR_REJECT(graph,
                      "parts[%d] and parts[0] are not in the same scan, expected "
                      "all in one or all outside",
                      i);
        model.shape.sizes[axis] = parts[i]->shape.sizes[axis];
        if (!ar_same_shape(&parts[i]->shape, &model.shape))
            AR_REJECT(graph, "parts[%d] has shape %s, expected %s except on axis %d", i,
                      SHAPE_TEXT(parts[i]), SHAPE_TEXT(parts[0]), axis);
        require_fixed_axis(graph, parts[i], axis);
        size = ar_plus(size, parts[i]->shape.sizes[axis]);
    }
    model.shape.sizes[axis] = size;
    return ar_add_node(graph, &model);
}

node *ar_reshape(anyrnn_graph *graph, node *x, const shape *to)
{
    ar_require_outside(graph, "x", x);
    if (!ar_same_element_count(&x->shape, to))
        AR_REJECT(graph, "sizes is %s, expected as many elements as %s",
                  ar_shape_text(graph, to).text, SHAPE_TEXT(x));
    return derive(graph, (node){.op = OP_RESHAPE, .shape = *to}, x);
}

node *ar_transpose(anyrnn_graph *graph, node *x, int axis, int other_axis)
{
    ar_require_outside(graph, "x", x);
    node model = {
        .op = OP_TRANSPOSE, .shape = x->shape, .is = {.axis = axis, .other_axis = other_axis}};
    model.shape.sizes[axis] = x->shape.sizes[other_axis];
    model.shape.sizes[other_axis] = x->shape.sizes[axis];
    return derive(graph, model, x);
}

node *ar_gather(anyrnn_graph *graph, node *table, node *indices)
{
    ar_require_outside(graph, "table", table);
    if (indices->type != ANYRNN_INT32 && indices->type != ANYRNN_INT64)
        AR_REJECT(graph, "indices is %s, expected an int32 or int64 input",
                  ar_type_name(indices->type));
    if (table->shape.sizes[0] < 1)
        AR_REJECT(graph, "table has shape %s, expected a fixed first axis", SHAPE_TEXT(table));
    if (indices->shape.rank + table->shape.rank - 1 > MOST_AXES)
        AR_REJECT(graph, "table %s at indices %s has too many axes, expected up to %d",
                  SHAPE_TEXT(table), SHAPE_TEXT(indices), MOST_AXES);
    node model = {.op = OP_GATHER, .shape = indices->shape};
    for (int axis = 1; axis < table->shape.rank; axis++)
        model.shape.sizes[model.shape.rank++] = table->shape.sizes[axis];
    return combine(graph, model, table, indices);
}

node *ar_scatter(anyrnn_graph *graph, node *rows, node *indices, const shape *table)
{
    return combine(graph, (node){.op = OP_SCATTER, .shape = *table}, rows, indices);
}

/* Checks an array that enters a scan, and returns the node that it becomes there. */
static node entering(anyrnn_graph *graph, const char *what, anyrnn_scan *scan, const node *array,
                     int layout)
{
    shape expected = ar_sequence_shape(scan, layout, ar_width(array));
    ar_require_outside(graph, what, array);
    ar_require_shape(graph, what, array, &expected);
    return (node){.scan = scan, .shape = ar_sequence_shape(scan, LAYOUT_HELD, ar_width(array))};
}

node *ar_read(anyrnn_graph *graph, anyrnn_scan *scan, node *array, int layout)
{
    const char *what = layout == LAYOUT_HELD ? "rows" : "sequence";
    node model = entering(graph, what, scan, array, layout);
    model.op = OP_READ;
    model.is.layout = layout;
    return derive(graph, model, array);
}

node *ar_write(anyrnn_graph *graph, node *step, int layout)
{
    shape written = ar_sequence_shape(step->scan, layout, ar_width(step));
    return derive(graph, (node){.op = OP_WRITE, .shape = written, .is.layout = layout}, step);
}

node *ar_state(anyrnn_graph *graph, anyrnn_scan *scan, node *initial, bool reverse,
               bool ignores_first_reset)
{
    node model = entering(graph, "initial", scan, initial, LAYOUT_HELD);
    model.op = OP_STATE;
    model.is.reverse = reverse;
    model.is.ignores_first_reset = ignores_first_reset;
    return derive(graph, model, initial);
}

node *ar_carry(anyrnn_graph *graph, node *state, node *next)
{
    if (state->op != OP_STATE)
        AR_REJECT(graph, "state is not a state, expected one from anyrnn_scan_state");
    if (state->carry)
        AR_REJECT(graph, "state has a next value already, expected only one");
    if (next->scan != state->scan)
        AR_REJECT(graph, "next is not inside the state's scan, expected it there");
    ar_require_shape(graph, "next", next, &state->shape);
    node model = {.op = OP_CARRY, .scan = state->scan, .shape = state->shape};
    state->carry = combine(graph, model, state, next);
    return derive(graph, (node){.op = OP_FINAL, .shape = state->shape}, state->carry);
}
