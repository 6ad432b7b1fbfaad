/* arrays.c: the built-in functions that measure, rearrange and reduce tensors.
 *
 * The graph's own rearrangements move floats, so wide integers go through contractions, or in
 * digits that floats hold. */
#include "base/sizes.h"
#include "tile/values.h"

#include <math.h>

static node *node_of(evaluation *run, const tile_value *x)
{
    return ar_is_ordinary(run, x) ? ar_ordinary_node(run, x, x->type)
                                  : ar_exact_node(run, x, x->type);
}

/* Elements of x in another arrangement. */
static const tile_value *moved(evaluation *run, const tile_value *x, node *arranged)
{
    return ar_bounded_value(run, arranged, x->type, x->range);
}

static int read_axis(evaluation *run, const tile_value *x, const tile_value *given)
{
    int64_t axis = ar_read_whole(run, "the axis", given);
    if (axis < -x->shape.rank || axis >= x->shape.rank)
        REJECT(run, "the axis is %" PRId64 ", expected one of the %" PRId64 " of shape %s", axis,
               x->shape.rank, SHAPE_OF(run, x));
    return (int)(axis < 0 ? axis + x->shape.rank : axis);
}

static int last_axis(evaluation *run, const tile_value *x)
{
    if (x->shape.rank == 0)
        REJECT(run, "an argument is a scalar, expected a tensor with an axis");
    return (int)x->shape.rank - 1;
}

static int64_t fixed_width(evaluation *run, const tile_value *x)
{
    int64_t width = x->shape.sizes[last_axis(run, x)];
    if (width < 0)
        UNSUPPORTED(run, "shape %s ends in a run-time dimension, expected a fixed size",
                    SHAPE_OF(run, x));
    return width;
}

/* Axis i of these gets index variable first + i. */
static void number_axes(affine *axes, int64_t count, int64_t first)
{
    for (int64_t axis = 0; axis < count; axis++)
        axes[axis].of_index[first + axis] = 1;
}

/* Element i of each of x's rows goes to i + `shift` in an array that is otherwise `rest`. */
static node *shift_exactly(evaluation *run, const tile_value *x, int64_t shift, node *rest,
                           const shape *to, anyrnn_type type)
{
    contraction form = {AGGREGATE_ASSIGN, FN_COPY, type, (int)to->rank, 1};
    number_axes(form.result, to->rank, 0);
    number_axes(form.operands[0], to->rank, 0);
    form.operands[0][to->rank - 1].constant = -shift;
    return ar_contract(run->graph, &form, (node *[]){ar_exact_node(run, x, type)}, rest, to);
}

static const tile_value *slice(evaluation *run, const tile_value *x, int64_t start, int64_t count)
{
    shape part = x->shape;
    int axis = last_axis(run, x);
    part.sizes[axis] = count;
    if (ar_is_empty(&part))
        return ar_zeros_value(run, &part, x->type);
    return moved(run, x,
                 ar_is_ordinary(run, x) ? ar_slice(run->graph, x->node, axis, start, count)
                                        : shift_exactly(run, x, -start, NULL, &part, x->type));
}

const tile_value *ar_call_slice(const builtin_call *call)
{
    evaluation *run = call->run;
    int64_t width = fixed_width(run, call->arguments[0]);
    int64_t start = ar_read_whole(run, "the start", call->arguments[1]);
    int64_t count = ar_read_whole(run, "the count", call->arguments[2]);
    if (start < 0 || count < 0 || count > width - start)
        REJECT(run,
               "the start is %" PRId64 " and the count %" PRId64 ", expected a part of the %" PRId64
               " elements of a row",
               start, count, width);
    return slice(run, call->arguments[0], start, count);
}

const tile_value *ar_call_split(const builtin_call *call)
{
    evaluation *run = call->run;
    int64_t width = fixed_width(run, call->arguments[0]);
    int64_t count = ar_read_whole(run, "the number of parts", call->arguments[1]);
    if (count < 1 || count > MOST_PARTS || width % count != 0)
        REJECT(run,
               "shape %s can't be split into %" PRId64
               " equal parts, expected a divisor of %" PRId64 " up to %d",
               SHAPE_OF(run, call->arguments[0]), count, width, MOST_PARTS);
    const tile_value **parts = AR_NEW(run->graph->scope, const tile_value *, count);
    for (int i = 0; i < count; i++)
        parts[i] = slice(run, call->arguments[0], i * (width / count), width / count);
    return ar_tuple_value(run, parts, (int)count);
}

/* What joining the parts gives, but for its node. */
static tile_value describe_joined(evaluation *run, const tile_value *const *parts, int count)
{
    tile_value joined = *parts[0];
    int axis = last_axis(run, parts[0]);
    int64_t width = 0;
    for (int i = 0; i < count; i++) {
        joined.shape.sizes[axis] = fixed_width(run, parts[i]);
        if (!ar_same_shape(&joined.shape, &parts[i]->shape))
            REJECT(run, "shapes %s and %s can't be joined, expected only the last sizes to differ",
                   SHAPE_OF(run, parts[0]), SHAPE_OF(run, parts[i]));
        width = ar_plus(width, joined.shape.sizes[axis]);
        joined.type = ar_common_type(joined.type, parts[i]->type);
        joined.range = (interval){fmin(joined.range.low, parts[i]->range.low),
                                  fmax(joined.range.high, parts[i]->range.high)};
    }
    joined.shape.sizes[axis] = width;
    return joined;
}

/* In halves, so that no element is copied many times. */
static const tile_value *concat_exactly(evaluation *run, const tile_value *const *parts, int count,
                                        anyrnn_type type)
{
    if (count == 1)
        return ar_cast(run, parts[0], type);
    const tile_value *halves[] = {concat_exactly(run, parts, count / 2, type),
                                  concat_exactly(run, parts + count / 2, count - count / 2, type)};
    if (!halves[0]->node || !halves[1]->node)
        return halves[!halves[0]->node];
    shape to = describe_joined(run, halves, 2).shape;
    node *left = shift_exactly(run, halves[0], 0, NULL, &to, type);
    return ar_tensor_value(
        run, shift_exactly(run, halves[1], fixed_width(run, halves[0]), left, &to, type), type);
}

static const tile_value *concat(evaluation *run, const tile_value *const *parts, int count)
{
    tile_value joined = describe_joined(run, parts, count);
    if (ar_is_empty(&joined.shape))
        return ar_zeros_value(run, &joined.shape, joined.type);
    if (ar_is_float(joined.type) ||
        (ar_is_small(run, joined.range) && ar_range_fits(joined.range, joined.type))) {
        node_list nodes = {0};
        for (int i = 0; i < count; i++)
            if (parts[i]->node)
                AR_APPEND(run->graph->scope, nodes, parts[i]->node);
        return moved(run, &joined,
                     ar_concat(run->graph, nodes.items, nodes.count, last_axis(run, &joined)));
    }
    return concat_exactly(run, parts, count, joined.type);
}

const tile_value *ar_call_concat(const builtin_call *call)
{
    return concat(call->run, call->arguments, call->count);
}

static const tile_value *reshape(evaluation *run, const tile_value *x, const shape *to)
{
    if (ar_is_empty(&x->shape) != ar_is_empty(to) ||
        (!ar_is_empty(to) && !ar_same_element_count(&x->shape, to)))
        REJECT(run, "shape %s can't become %s, expected as many elements", SHAPE_OF(run, x),
               ar_shape_text(run->graph, to).text);
    if (ar_same_shape(&x->shape, to))
        return x;
    if (ar_is_empty(to))
        return ar_zeros_value(run, to, x->type);
    return moved(run, x, ar_reshape(run->graph, node_of(run, x), to));
}

shape ar_read_shape(const builtin_call *call)
{
    shape sizes = {call->count - 1};
    for (int axis = 0; axis < sizes.rank; axis++)
        sizes.sizes[axis] = ar_read_size(call->run, "a size", call->arguments[1 + axis]);
    return sizes;
}

const tile_value *ar_call_reshape(const builtin_call *call)
{
    shape to = ar_read_shape(call);
    return reshape(call->run, call->arguments[0], &to);
}

const tile_value *ar_call_size(const builtin_call *call)
{
    const tile_value *x = call->arguments[0];
    return ar_size_value(call->run, x->shape.sizes[read_axis(call->run, x, call->arguments[1])]);
}

const tile_value *ar_call_shape(const builtin_call *call)
{
    evaluation *run = call->run;
    const shape *of = &call->arguments[0]->shape;
    const tile_value *sizes[1 + MOST_AXES] = {ar_zeros_value(run, &(shape){1}, ANYRNN_INT32)};
    for (int axis = 0; axis < of->rank; axis++)
        sizes[1 + axis] = reshape(run, ar_size_value(run, of->sizes[axis]), &(shape){1, {1}});
    return concat(run, sizes, 1 + (int)of->rank);
}

const tile_value *ar_call_index(const builtin_call *call)
{
    evaluation *run = call->run;
    const tile_value *x = call->arguments[0];
    int axis = read_axis(run, x, call->arguments[1]);
    int64_t size = x->shape.sizes[axis];
    if (!x->node)
        return ar_zeros_value(run, &x->shape, ANYRNN_INT32);
    if (size > INT32_MAX)
        UNSUPPORTED(run, "the axis has %" PRId64 " elements, expected under 2^31", size);
    interval range = {0, size < 0 ? INT32_MAX : (double)size - 1};
    if (x->node->scan && axis == 0)
        UNSUPPORTED(run, "the axis is 0 (the batch), expected 1: in a scan, rows are independent");
    if (x->node->scan) {
        node *row = ar_add_node(run->graph, &(node){.op = OP_RANGE, .shape = {1, {size}}});
        return ar_bounded_value(run, ar_expand(run->graph, row, x->node->scan, &x->shape),
                                ANYRNN_INT32, range);
    }
    affine position = {.divisor = 1};
    position.of_index[axis] = 1;
    return ar_bounded_value(run, ar_tabulate(run->graph, &position, &x->shape, ANYRNN_INT32),
                            ANYRNN_INT32, range);
}

/* ---- A lookup ties the rows of a table [V, rest...] to those of an array [indices..., rest...] */

static void check_lookup(evaluation *run, const tile_value *table, const tile_value *indices)
{
    if (ar_is_float(indices->type))
        REJECT(run, "the indices are %s, expected integers", ar_type_name(indices->type));
    if (ar_scan_of(indices) || ar_scan_of(table))
        UNSUPPORTED(run, "an argument is inside a scan, expected a lookup outside it");
    if (table->shape.sizes[0] < 0 || table->shape.rank == 0 ||
        (table->shape.sizes[0] == 0 && !ar_is_empty(&indices->shape)))
        REJECT(run, "the table has shape %s, expected a fixed first size from 1 up",
               SHAPE_OF(run, table));
}

/* `first`, followed by the axes of `rest` after its first `skipped`. */
static shape join_axes(evaluation *run, shape first, const shape *rest, int64_t skipped)
{
    if (first.rank + rest->rank - skipped > MOST_AXES)
        REJECT(run, "the result has too many axes, expected at most %d", MOST_AXES);
    for (int64_t axis = skipped; axis < rest->rank; axis++)
        first.sizes[first.rank++] = rest->sizes[axis];
    return first;
}

static node *clamped_indices(evaluation *run, const tile_value *indices, int64_t rows)
{
    const tile_value *wide =
        indices->type == ANYRNN_UINT64 ? indices : ar_cast(run, indices, ANYRNN_INT64);
    wide = ar_elementwise(run, ANYRNN_MAXIMUM, wide, ar_whole_value(run, 0), NULL);
    wide = ar_elementwise(run, ANYRNN_MINIMUM, wide, ar_whole_value(run, rows - 1), NULL);
    return ar_convert(run->graph, node_of(run, wide), ANYRNN_INT64);
}

/* The graph's lookups clamp their indices, and read these two types. */
static node *stored_indices(evaluation *run, const tile_value *indices, int64_t rows)
{
    const node *given = indices->node;
    bool is_ready = given && (given->type == ANYRNN_INT32 || given->type == ANYRNN_INT64);
    return is_ready ? indices->node : clamped_indices(run, indices, rows);
}

/* Integers go through the graph's lookups in digits of this many bits, whose sums floats hold. The
 * lowest carries the gradient. */
static const tile_value *look_up_digits(evaluation *run, const tile_value *from, node *indices,
                                        const shape *to, bool gathers, int bits)
{
    anyrnn_graph *graph = run->graph;
    const anyrnn_type wide = ANYRNN_INT64;
    node *width = ar_exact_number(graph, bits);
    node *rest = ar_exact_node(run, from, wide);
    node *total = ar_exact_number(graph, 0);
    double magnitude = fmax(-from->range.low, from->range.high);
    for (int shift = 0; rest; shift += bits) {
        node *digit = rest;
        rest = magnitude > ldexp(1, shift + bits)
                   ? ar_exact(graph, FN_SHIFT_RIGHT, wide, digit, width, NULL)
                   : NULL;
        if (rest)
            digit = ar_exact(graph, ANYRNN_SUBTRACT, wide, digit,
                             ar_exact(graph, FN_SHIFT_LEFT, wide, rest, width, NULL), NULL);
        node *found =
            gathers ? ar_gather(graph, digit, indices) : ar_scatter(graph, digit, indices, to);
        if (shift > 0)
            found =
                ar_exact(graph, FN_SHIFT_LEFT, wide, found, ar_exact_number(graph, shift), NULL);
        total = ar_exact(graph, ANYRNN_ADD, wide, total, found, NULL);
    }
    return ar_cast(run, ar_tensor_value(run, total, wide), from->type);
}

/* Compares every index with every row of the table. */
static const tile_value *scatter_by_comparing(evaluation *run, const tile_value *from,
                                              const tile_value *indices, const shape *table)
{
    int64_t outer = indices->shape.rank;
    contraction form = {AGGREGATE_SUM, FN_WHERE_EQUAL, ANYRNN_INT64, (int)(table->rank + outer), 3};
    number_axes(form.result, table->rank, 0);
    number_axes(form.operands[0], outer, table->rank);
    number_axes(form.operands[1], 1, 0);
    number_axes(form.operands[2], outer, table->rank);
    number_axes(form.operands[2] + outer, table->rank - 1, 1);
    shape rows = {1, {table->sizes[0]}};
    node *operands[] = {clamped_indices(run, indices, rows.sizes[0]),
                        ar_tabulate(run->graph, &form.operands[1][0], &rows, ANYRNN_INT64),
                        ar_exact_node(run, from, ANYRNN_INT64)};
    node *sums = ar_contract(run->graph, &form, operands, NULL, table);
    return ar_cast(run, ar_tensor_value(run, sums, ANYRNN_INT64), from->type);
}

const tile_value *ar_call_gather(const builtin_call *call)
{
    evaluation *run = call->run;
    const tile_value *table = call->arguments[0];
    const tile_value *indices = call->arguments[1];
    check_lookup(run, table, indices);
    shape to = join_axes(run, indices->shape, &table->shape, 1);
    if (ar_is_empty(&to))
        return ar_zeros_value(run, &to, table->type);
    node *stored = stored_indices(run, indices, table->shape.sizes[0]);
    if (!ar_is_ordinary(run, table))
        return look_up_digits(run, table, stored, &to, true, ar_exact_bits(run));
    return moved(run, table, ar_gather(run->graph, table->node, stored));
}

const tile_value *ar_call_scatter(const builtin_call *call)
{
    evaluation *run = call->run;
    const tile_value *rows = call->arguments[0];
    const tile_value *indices = call->arguments[1];
    check_lookup(run, call->arguments[2], indices);
    shape expected = join_axes(run, indices->shape, &rows->shape, indices->shape.rank);
    if (!ar_same_shape(&expected, &rows->shape) || ar_scan_of(rows))
        REJECT(run,
               "the rows have shape %s, expected one outside any scan that starts with the "
               "indices' %s",
               SHAPE_OF(run, rows), SHAPE_OF(run, indices));
    shape to = join_axes(run, (shape){1, {call->arguments[2]->shape.sizes[0]}}, &rows->shape,
                         indices->shape.rank);
    if (ar_is_empty(&rows->shape))
        return ar_zeros_value(run, &to, rows->type);
    node *stored = stored_indices(run, indices, to.sizes[0]);
    if (ar_is_float(rows->type))
        return ar_tensor_value(run, ar_scatter(run->graph, node_of(run, rows), stored, &to),
                               rows->type);
    int bits =
        ar_exact_bits(run) - (int)ceil(log2((double)ar_product_of_fixed_sizes(&indices->shape)));
    return bits > 0 && ar_shape_is_fixed(&indices->shape)
               ? look_up_digits(run, rows, stored, &to, false, bits)
               : scatter_by_comparing(run, rows, indices, &to);
}

/* ---- Row by row, in floats */

/* The code says whether the matrix is transposed. */
const tile_value *ar_call_product(const builtin_call *call)
{
    evaluation *run = call->run;
    const tile_value *x = call->arguments[0];
    const tile_value *matrix = call->arguments[1];
    int axis = last_axis(run, x);
    if (ar_scan_of(matrix))
        REJECT(run, "the second argument changes from step to step, expected the matrix there");
    if (matrix->shape.rank != 2 || matrix->shape.sizes[call->code] != x->shape.sizes[axis])
        REJECT(run, "the input has shape %s and the matrix %s, expected [..., K] and %s",
               SHAPE_OF(run, x), SHAPE_OF(run, matrix), call->code ? "[M, K]" : "[K, M]");
    anyrnn_type type = ar_common_type(x->type, matrix->type);
    type = ar_is_float(type) ? type : ANYRNN_FLOAT32;
    if (x->node && matrix->node)
        return ar_tensor_value(run, ar_product(run->graph, x->node, matrix->node, call->code),
                               type);
    shape to = x->shape;
    to.sizes[axis] = matrix->shape.sizes[!call->code];
    return ar_zeros_value(run, &to, type);
}

/* The code is FN_SUM or FN_MAX. */
const tile_value *ar_call_row_reduce(const builtin_call *call)
{
    evaluation *run = call->run;
    const tile_value *x = ar_floating(run, call->arguments[0]);
    int axis = last_axis(run, x);
    if (x->node)
        return ar_tensor_value(run, ar_reduce(run->graph, call->code, x->node, axis), x->type);
    shape to = x->shape;
    to.sizes[axis] = 1;
    return ar_zeros_value(run, &to, x->type);
}
