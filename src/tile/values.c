/* values.c: makes Tile's values, turns them into nodes, and has the rules of their types. */
#include "tile/values.h"

#include "base/sizes.h"

#include <math.h>

static const tile_value *keep(evaluation *run, tile_value value)
{
    tile_value *kept = AR_NEW(run->graph->scope, tile_value, 1);
    *kept = value;
    return kept;
}

/* An int32, unless it needs more room. */
const tile_value *ar_whole_value(evaluation *run, int64_t number)
{
    interval range = {(double)number, (double)number};
    anyrnn_type type = ar_range_fits(range, ANYRNN_INT32)    ? ANYRNN_INT32
                       : ar_range_fits(range, ANYRNN_UINT32) ? ANYRNN_UINT32
                                                             : ANYRNN_INT64;
    return keep(run, (tile_value){VALUE_WHOLE, type, .range = range, .whole = number});
}

const tile_value *ar_real_value(evaluation *run, double number)
{
    return keep(run, (tile_value){VALUE_REAL, ANYRNN_FLOAT32, .real = number});
}

const tile_value *ar_affine_value(evaluation *run, const affine *form)
{
    affine constant = {.constant = form->constant, .divisor = 1};
    if (memcmp(form, &constant, sizeof constant) == 0)
        return ar_whole_value(run, form->constant);
    affine *kept = AR_NEW(run->graph->scope, affine, 1);
    *kept = *form;
    return keep(run, (tile_value){VALUE_AFFINE, ANYRNN_INT32,
                                  .range = ar_range_of_type(ANYRNN_INT32), .affine = kept});
}

const tile_value *ar_size_value(evaluation *run, int64_t size)
{
    if (size >= 0)
        return ar_whole_value(run, size);
    if (-size > MOST_SYMBOLS)
        UNSUPPORTED(run, "%s is dimension %d of the graph, expected one of the first %d",
                    run->graph->dimensions.items[-1 - size], (int)-size, MOST_SYMBOLS);
    affine form = {.divisor = 1};
    form.of_dimension[-1 - size] = 1;
    return ar_affine_value(run, &form);
}

const tile_value *ar_tuple_value(evaluation *run, const tile_value *const *members, int count)
{
    return keep(run, (tile_value){VALUE_TUPLE, .member_count = count, .members = members});
}

const tile_value *ar_bounded_value(evaluation *run, node *of, anyrnn_type type, interval range)
{
    return keep(run, (tile_value){VALUE_TENSOR, type, of->shape, of, range});
}

const tile_value *ar_tensor_value(evaluation *run, node *of, anyrnn_type type)
{
    return ar_bounded_value(run, of, type, ar_range_of_type(type));
}

const tile_value *ar_zeros_value(evaluation *run, const shape *of, anyrnn_type type)
{
    node *zeros =
        ar_is_empty(of) ? NULL : ar_expand(run->graph, ar_number(run->graph, 0), NULL, of);
    return keep(run, (tile_value){VALUE_TENSOR, type, *of, zeros});
}

bool ar_is_empty(const shape *of)
{
    for (int axis = 0; axis < of->rank; axis++)
        if (of->sizes[axis] == 0)
            return true;
    return false;
}

anyrnn_type ar_common_type(anyrnn_type left, anyrnn_type right)
{
    if (ar_is_float(left) != ar_is_float(right))
        return ar_is_float(left) ? left : right;
    return ar_integer_bits(right) > ar_integer_bits(left) ? right : left;
}

/* At 64 bits the top is rounded up, to a number that no longer fits. */
interval ar_range_of_type(anyrnn_type type)
{
    if (ar_is_float(type))
        return (interval){-INFINITY, INFINITY};
    double count = ldexp(1, ar_integer_bits(type));
    return ar_is_unsigned(type) ? (interval){0, count - 1} : (interval){-count / 2, count / 2 - 1};
}

bool ar_range_fits(interval range, anyrnn_type type)
{
    interval room = ar_range_of_type(type);
    return range.low >= room.low && range.high <= room.high && range.low > -0x1p63 &&
           range.high < 0x1p63;
}

int ar_exact_bits(const evaluation *run)
{
    return run->graph->type == ANYRNN_FLOAT64 ? 53 : 24;
}

bool ar_is_small(const evaluation *run, interval range)
{
    double limit = ldexp(1, ar_exact_bits(run));
    return range.low > -limit && range.high < limit;
}

bool ar_is_ordinary(const evaluation *run, const tile_value *value)
{
    return ar_is_float(value->type) || ar_is_small(run, value->range);
}

/* The handle of the dimension that the form is, or 0. */
static int64_t lone_dimension(const affine *form)
{
    for (int number = 0; number < MOST_SYMBOLS; number++) {
        affine lone = {.divisor = 1};
        lone.of_dimension[number] = 1;
        if (memcmp(form, &lone, sizeof lone) == 0)
            return -1 - number;
    }
    return 0;
}

node *ar_ordinary_node(evaluation *run, const tile_value *value, anyrnn_type type)
{
    anyrnn_graph *graph = run->graph;
    if (value->kind == VALUE_WHOLE)
        return ar_number(graph, (double)value->whole);
    if (value->kind == VALUE_REAL) /* a float32 0.1 equals the literal in a float64 graph too */
        return ar_number(graph, type == ANYRNN_FLOAT64 ? value->real : (float)value->real);
    if (value->kind != VALUE_AFFINE)
        return value->node;
    int64_t dimension = lone_dimension(value->affine);
    return dimension ? ar_add_node(graph, &(node){.op = OP_COUNT, .is.start = dimension})
                     : ar_exact_node(run, value, ANYRNN_INT64);
}

node *ar_exact_number(anyrnn_graph *graph, int64_t number)
{
    const int64_t half = (int64_t)1 << 32;
    if (number >= -half && number <= half)
        return ar_tabulate(graph, &(affine){.constant = number}, &(shape){0}, ANYRNN_INT64);
    /* An affine form has no room for the largest. */
    node *high =
        ar_exact(graph, ANYRNN_MULTIPLY, ANYRNN_INT64, ar_exact_number(graph, number / half),
                 ar_exact_number(graph, half), NULL);
    return ar_exact(graph, ANYRNN_ADD, ANYRNN_INT64, high, ar_exact_number(graph, number % half),
                    NULL);
}

node *ar_exact_node(evaluation *run, const tile_value *value, anyrnn_type type)
{
    if (value->kind == VALUE_WHOLE)
        return ar_exact_number(run->graph, value->whole);
    if (value->kind == VALUE_AFFINE)
        return ar_tabulate(run->graph, value->affine, &(shape){0}, ANYRNN_INT64);
    /* Straight from a float, a number would saturate where it has to wrap around. */
    if (ar_is_float(value->node->type) && !ar_range_fits(value->range, type))
        return ar_convert(run->graph, value->node, ANYRNN_INT64);
    return value->node;
}

static void append_affine(const evaluation *run, text_line *text, const affine *form)
{
    for (int number = 0; number < MOST_SYMBOLS; number++) {
        int64_t weight = form->of_dimension[number];
        if (weight != 0 && *text->text)
            ar_append_text(text, " + ");
        if (weight != 0 && weight != 1)
            ar_append_text(text, "%" PRId64 " * ", weight);
        if (weight != 0)
            ar_append_text(text, "%s", run->graph->dimensions.items[number]);
    }
    if (form->constant != 0)
        ar_append_text(text, " + %" PRId64, form->constant);
}

text_line ar_value_text(const evaluation *run, const tile_value *value)
{
    text_line text = {0};
    if (value->kind == VALUE_WHOLE)
        ar_append_text(&text, "%" PRId64, value->whole);
    else if (value->kind == VALUE_REAL)
        ar_append_text(&text, "the float %g", value->real);
    else if (value->kind == VALUE_AFFINE)
        append_affine(run, &text, value->affine);
    else if (value->kind == VALUE_TUPLE)
        ar_append_text(&text, "a tuple of %d", value->member_count);
    else
        ar_append_text(&text, "a tensor of %s %s", ar_type_name(value->type), SHAPE_OF(run, value));
    return text;
}

void ar_require_no_tuple(evaluation *run, const char *what, const tile_value *value)
{
    if (value->kind == VALUE_TUPLE)
        REJECT(run, "%s is a tuple of %d, expected a tensor: take it apart, as in A, B = ...", what,
               value->member_count);
}

int64_t ar_read_whole(evaluation *run, const char *what, const tile_value *value)
{
    if (value->kind != VALUE_WHOLE)
        REJECT(run, "%s is %s, expected an integer that is known before the run", what,
               ar_value_text(run, value).text);
    return value->whole;
}

int64_t ar_read_size(evaluation *run, const char *what, const tile_value *value)
{
    if (value->kind == VALUE_AFFINE) {
        int64_t dimension = lone_dimension(value->affine);
        if (!dimension)
            UNSUPPORTED(run, "%s is %s, expected a fixed number or one run-time dimension alone",
                        what, ar_value_text(run, value).text);
        return dimension;
    }
    int64_t size = ar_read_whole(run, what, value);
    if (size < 0 || size >= AR_TOO_LARGE)
        REJECT(run, "%s is %" PRId64 ", expected 0 to 2^60", what, size);
    return size;
}
