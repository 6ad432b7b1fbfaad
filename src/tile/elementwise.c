/* elementwise.c: Tile's elementwise operations and casts: their types, and the nodes for them. */
#include "tile/values.h"

#include <math.h>

typedef struct mapping {
    evaluation *run;
    int function, count;
    const tile_value *operands[3];
    int first;        /* the first operand that is not a condition */
    anyrnn_type type; /* in which the operands meet */
} mapping;

static bool is_comparison(int function)
{
    return function >= ANYRNN_LESS && function <= ANYRNN_EQUAL;
}

static bool needs_integers(int function)
{
    return function >= FN_AND && function <= FN_REMAINDER;
}

static bool needs_floats(int function)
{
    return function >= ANYRNN_SQRT && function <= ANYRNN_ATAN && function != ANYRNN_FLOOR &&
           function != ANYRNN_DETACH;
}

static node *apply(anyrnn_graph *graph, int function, node *a, node *b)
{
    return ar_map(graph, function, a, b, NULL);
}

/* Unlike ANYRNN_NEGATE, this never gives -0. */
static node *from_zero(anyrnn_graph *graph, node *x)
{
    return apply(graph, ANYRNN_SUBTRACT, ar_number(graph, 0), x);
}

static node *ordinary_map(const mapping *map, int function)
{
    anyrnn_graph *graph = map->run->graph;
    node *nodes[3] = {0};
    for (int i = 0; i < map->count; i++)
        nodes[i] = ar_ordinary_node(map->run, map->operands[i], map->type);
    if (function == ANYRNN_ABS) /* Tile's has the slope 1 at 0 */
        return from_zero(graph, apply(graph, ANYRNN_MINIMUM, from_zero(graph, nodes[0]), nodes[0]));
    if (function == ANYRNN_MINIMUM) /* and its min credits the second operand of a tie */
        return apply(graph, function, nodes[1], nodes[0]);
    if (function == ANYRNN_NEGATE && !ar_is_float(map->type))
        return from_zero(graph, nodes[0]);
    return ar_map(graph, function, nodes[0], nodes[1], nodes[2]);
}

/* Where the result lies if nothing wraps around; everywhere if floats can't compute it. */
static interval range_of_result(const mapping *map)
{
    interval a = map->operands[map->first]->range;
    interval b = map->operands[map->count - 1]->range;
    switch (map->function) {
    case ANYRNN_NEGATE:
        return (interval){-a.high, -a.low};
    case ANYRNN_ABS:
        return (interval){0, fmax(-a.low, a.high)};
    case ANYRNN_ADD:
        return (interval){a.low + b.low, a.high + b.high};
    case ANYRNN_SUBTRACT:
        return (interval){a.low - b.high, a.high - b.low};
    case ANYRNN_MULTIPLY:
        return (interval){
            fmin(fmin(a.low * b.low, a.low * b.high), fmin(a.high * b.low, a.high * b.high)),
            fmax(fmax(a.low * b.low, a.low * b.high), fmax(a.high * b.low, a.high * b.high))};
    case ANYRNN_MINIMUM:
        return (interval){fmin(a.low, b.low), fmin(a.high, b.high)};
    case ANYRNN_MAXIMUM:
        return (interval){fmax(a.low, b.low), fmax(a.high, b.high)};
    case FN_SELECT:
        return (interval){fmin(a.low, b.low), fmax(a.high, b.high)};
    default:
        return is_comparison(map->function) ? (interval){0, 1} : (interval){-INFINITY, INFINITY};
    }
}

/* The logic of bools, or NULL for other functions. Comparisons keep any gradient out. */
static node *logic(const mapping *map)
{
    anyrnn_graph *graph = map->run->graph;
    switch (map->function) {
    case FN_NOT:
        return apply(graph, ANYRNN_EQUAL, map->operands[0]->node, ar_number(graph, 0));
    case FN_AND:
    case FN_OR:
    case ANYRNN_ADD:
        return apply(graph, ANYRNN_LESS, ar_number(graph, map->function == FN_AND),
                     ordinary_map(map, ANYRNN_ADD));
    case FN_XOR:
        return apply(graph, ANYRNN_EQUAL, ordinary_map(map, ANYRNN_EQUAL), ar_number(graph, 0));
    default:
        return NULL;
    }
}

static const tile_value *exact_map(const mapping *map, anyrnn_type result)
{
    evaluation *run = map->run;
    node *nodes[3] = {0};
    for (int i = 0; i < map->count; i++) {
        const tile_value *operand = map->operands[i];
        if (ar_scan_of(operand))
            UNSUPPORTED(run,
                        "inside a scan, integers can't be divided, shifted or masked and must stay "
                        "under 2^24, expected floats here, such as 2.0 for 2");
        nodes[i] = i < map->first ? ar_ordinary_node(run, operand, operand->type)
                                  : ar_exact_node(run, operand, map->type);
    }
    bool swaps = map->function == ANYRNN_MINIMUM; /* see ordinary_map */
    node *exact =
        ar_exact(run->graph, map->function, map->type, nodes[swaps], nodes[!swaps], nodes[2]);
    return ar_tensor_value(run, exact, result);
}

static const tile_value *integer_map(const mapping *map, anyrnn_type result)
{
    evaluation *run = map->run;
    node *truth = map->type == ANYRNN_BOOL ? logic(map) : NULL;
    if (truth)
        return ar_tensor_value(run, truth, result);
    interval range = range_of_result(map);
    bool is_small = ar_is_small(run, range) && ar_range_fits(range, result);
    bool has_negatives = false;
    for (int i = map->first; i < map->count; i++) {
        interval own = map->operands[i]->range;
        is_small &= ar_is_small(run, own) && ar_range_fits(own, map->type);
        has_negatives |= own.low < 0;
    }
    if (!is_small)
        return exact_map(map, result);
    node *small = ordinary_map(map, map->function);
    if (map->function == ANYRNN_MULTIPLY && has_negatives) /* integers have no -0 */
        small = from_zero(run->graph, from_zero(run->graph, small));
    return ar_bounded_value(run, small, result, range);
}

static anyrnn_type meeting_type(const mapping *map)
{
    anyrnn_type left = map->operands[map->first]->type;
    anyrnn_type right = map->operands[map->count - 1]->type;
    anyrnn_type type = ar_common_type(left, right);
    if (type == ANYRNN_BOOL && (map->function == ANYRNN_SUBTRACT || map->function == ANYRNN_NEGATE))
        return ANYRNN_INT32; /* so that (X > 0) - (X < 0) is the sign */
    if (!ar_is_float(type) && is_comparison(map->function) && left != right)
        return left == ANYRNN_UINT64 || right == ANYRNN_UINT64 ? ANYRNN_UINT64 : ANYRNN_INT64;
    return type;
}

static shape broadcast_shape(const mapping *map)
{
    shape joined = {0};
    for (int i = 0; i < map->count; i++)
        if (!ar_broadcast_shapes(&joined, &map->operands[i]->shape, &joined))
            REJECT(map->run, "shapes %s and %s don't broadcast, expected equal sizes or 1",
                   ar_shape_text(map->run->graph, &joined).text,
                   SHAPE_OF(map->run, map->operands[i]));
    return joined;
}

const tile_value *ar_elementwise(evaluation *run, int function, const tile_value *a,
                                 const tile_value *b, const tile_value *c)
{
    bool is_identity = function == ANYRNN_FLOOR || (function == ANYRNN_DETACH && !a->node);
    if (is_identity && !ar_is_float(a->type))
        return a;
    if (function == ANYRNN_DETACH && !ar_is_ordinary(run, a))
        return ar_elementwise(run, FN_OR, a, a, NULL); /* exact, and passes no gradient */
    mapping map = {run,
                   function,
                   c   ? 3
                   : b ? 2
                       : 1,
                   {needs_floats(function) ? ar_floating(run, a) : a, b, c},
                   .first = c != NULL};
    map.type = meeting_type(&map);
    if (needs_integers(function) && ar_is_float(map.type))
        REJECT(run, "an operand is %s, expected integers or bools%s", ar_type_name(map.type),
               function == FN_XOR ? ": a power is pow(A, B)" : "");
    const tile_value *folded = ar_fold(run, function, map.operands, map.count);
    if (folded)
        return folded;

    anyrnn_type result = is_comparison(function) ? ANYRNN_BOOL : map.type;
    shape joined = broadcast_shape(&map);
    if (ar_is_empty(&joined))
        return ar_zeros_value(run, &joined, result);
    if (ar_is_float(map.type) || function == ANYRNN_DETACH)
        return ar_bounded_value(run, ordinary_map(&map, function), result,
                                function == ANYRNN_DETACH ? a->range : ar_range_of_type(result));
    return integer_map(&map, result);
}

const tile_value *ar_floating(evaluation *run, const tile_value *x)
{
    if (ar_is_float(x->type))
        return x;
    if (x->kind == VALUE_WHOLE)
        return ar_real_value(run, (double)x->whole);
    if (ar_is_empty(&x->shape))
        return ar_zeros_value(run, &x->shape, ANYRNN_FLOAT32);
    node *read = ar_ordinary_node(run, x, ANYRNN_FLOAT32);
    /* The copy is in the graph's arithmetic, whatever is done with it next. */
    return ar_tensor_value(run,
                           ar_is_float(read->type) ? read : apply(run->graph, FN_COPY, read, NULL),
                           ANYRNN_FLOAT32);
}

static node *convert(evaluation *run, node *x, anyrnn_type type)
{
    if (x->scan)
        UNSUPPORTED(run, "a cast to %s would round, expected none that does inside a scan",
                    ar_type_name(type));
    return ar_convert(run->graph, x, type);
}

static const tile_value *cast_to_float(evaluation *run, const tile_value *x, anyrnn_type type)
{
    anyrnn_type arithmetic = ar_arithmetic_type(run->graph->type);
    const tile_value *real = ar_floating(run, x);
    if (real->kind == VALUE_REAL && type == ANYRNN_FLOAT32)
        return ar_real_value(run, (float)real->real);
    node *read = ar_ordinary_node(run, real, type);
    /* Even a value of this type may be held more precisely. Inside a scan, it has to stay so. */
    bool is_held = type == arithmetic || x->type == ANYRNN_BOOL;
    bool fits = ar_is_float(x->type)
                    ? x->type == type || ar_type_bytes(x->type) < ar_type_bytes(type)
                    : x->range.low >= -0x1p11 && x->range.high <= 0x1p11;
    if (is_held || read->type == type || (fits && read->scan))
        return ar_tensor_value(run, read, type);
    return ar_tensor_value(run, convert(run, read, type), type);
}

const tile_value *ar_cast(evaluation *run, const tile_value *x, anyrnn_type type)
{
    anyrnn_graph *graph = run->graph;
    if (ar_is_empty(&x->shape))
        return ar_zeros_value(run, &x->shape, type);
    if (ar_is_float(type))
        return cast_to_float(run, x, type);
    if (x->type == type)
        return x;
    if (type == ANYRNN_BOOL) {
        node *zero = ar_number(graph, 0);
        node *is_zero = apply(graph, ANYRNN_EQUAL, ar_ordinary_node(run, x, x->type), zero);
        return ar_tensor_value(run, apply(graph, ANYRNN_EQUAL, is_zero, zero), type);
    }
    if (x->kind == VALUE_REAL && type == ANYRNN_INT32 && fabs(x->real) < 0x1p31)
        return ar_whole_value(run, (int64_t)x->real);
    if (ar_is_float(x->type))
        return ar_tensor_value(run, convert(run, ar_ordinary_node(run, x, ANYRNN_FLOAT64), type),
                               type);
    if (x->kind != VALUE_AFFINE && ar_is_small(run, x->range) && ar_range_fits(x->range, type))
        return ar_bounded_value(run, ar_ordinary_node(run, x, type), type, x->range);
    return ar_tensor_value(run, convert(run, ar_exact_node(run, x, type), type), type);
}
