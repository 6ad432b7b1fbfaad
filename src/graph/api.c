/* api.c: the public builder calls. They check their arguments and catch what build.c raises. */
#include "base/sizes.h"
#include "base/types.h"
#include "graph/build.h"

#include <stdlib.h>

/* Opens every builder call: returns `failure` if the graph has failed, or when the call fails. */
#define ENTER(graph, failure) ENTER_AS(__func__, graph, failure)
#define ENTER_AS(call, graph, failure)                                                             \
    do {                                                                                           \
        if (!(graph) || (graph)->scope->error.status != ANYRNN_OK)                                 \
            return failure;                                                                        \
        if (setjmp((graph)->scope->escape)) {                                                      \
            name_the_call(graph, call);                                                            \
            return failure;                                                                        \
        }                                                                                          \
    } while (0)

/* Checks that a value or scan argument belongs to `graph`. */
#define OWN(object) require_own(graph, #object, (object) ? (object)->graph : NULL)

/* A graph and its scope are one allocation. */
typedef struct owned_graph {
    anyrnn_graph graph;
    ar_scope scope;
} owned_graph;

anyrnn_status anyrnn_graph_create(anyrnn_type type, anyrnn_graph **graph, anyrnn_error *error)
{
    AR_REQUIRE(error, graph);
    *graph = NULL;
    AR_TRY(ar_check_float_type("type", type, error));
    owned_graph *owned = calloc(1, sizeof *owned);
    if (!owned)
        return AR_NO_MEMORY(error, sizeof *owned, "a graph");
    owned->graph = (anyrnn_graph){.scope = &owned->scope, .type = type};
    *graph = &owned->graph;
    return ANYRNN_OK;
}

void anyrnn_graph_destroy(anyrnn_graph *graph)
{
    if (graph)
        ar_scope_release(graph->scope);
    free(graph);
}

anyrnn_status anyrnn_graph_status(const anyrnn_graph *graph, anyrnn_error *error)
{
    AR_REQUIRE(error, graph);
    return ar_scope_status(graph->scope, error);
}

/* The failure is reported later, so its message has to say where it arose. */
static void name_the_call(anyrnn_graph *graph, const char *call)
{
    anyrnn_error cause = graph->scope->error;
    ar_describe_error(&graph->scope->error, cause.status, "%s: %s", call, cause.message);
}

static void require_own(anyrnn_graph *graph, const char *name, const anyrnn_graph *owner)
{
    if (owner != graph)
        AR_REJECT(graph, "%s is %s, expected one of this graph", name,
                  owner ? "from another graph" : "NULL");
}

static void require_range(anyrnn_graph *graph, const char *name, int64_t value, int64_t low,
                          int64_t high)
{
    if (ar_check_range(name, value, low, high, &graph->scope->error) != ANYRNN_OK)
        ar_escape(graph->scope);
}

static void require_size(anyrnn_graph *graph, const char *name, int64_t size)
{
    if (size == 0 || size < -graph->dimensions.count || size >= AR_TOO_LARGE)
        AR_REJECT(graph, "%s is %" PRId64 ", expected 1 to 2^60 or a dimension of this graph", name,
                  size);
}

static shape read_shape(anyrnn_graph *graph, int32_t rank, const int64_t *sizes)
{
    require_range(graph, "rank", rank, 0, MOST_AXES);
    if (rank > 0 && !sizes)
        AR_REJECT(graph, "sizes is NULL, expected a list of %d", rank);
    shape read = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        text_line name = {0};
        ar_append_text(&name, "sizes[%d]", axis);
        require_size(graph, name.text, sizes[axis]);
        read.sizes[axis] = sizes[axis];
    }
    return read;
}

static int read_axis(anyrnn_graph *graph, const node *x, int32_t axis)
{
    if (axis < -x->shape.rank || axis >= x->shape.rank)
        AR_REJECT(graph, "axis is %d, expected one of the %" PRId64 " axes of %s", axis,
                  x->shape.rank, ar_shape_text(graph, &x->shape).text);
    return axis < 0 ? axis + (int)x->shape.rank : axis;
}

static const char *keep_name(anyrnn_graph *graph, const char *name)
{
    if (!name)
        AR_REJECT(graph, "name is NULL, expected a string");
    return ar_format(graph->scope, "%s", name);
}

int64_t anyrnn_dimension(anyrnn_graph *graph, const char *name)
{
    ENTER(graph, 0);
    const char *kept = keep_name(graph, name);
    AR_APPEND(graph->scope, graph->dimensions, kept);
    return -graph->dimensions.count;
}

int32_t anyrnn_rank(const anyrnn_value *value)
{
    return value ? (int32_t)value->shape.rank : 0;
}

int64_t anyrnn_size(const anyrnn_value *value, int32_t axis)
{
    int32_t rank = anyrnn_rank(value);
    return axis < -rank || axis >= rank ? 0 : value->shape.sizes[axis < 0 ? axis + rank : axis];
}

static node *declare(anyrnn_graph *graph, node model, int32_t rank, const int64_t *sizes)
{
    node_list *list = model.op == OP_INPUT ? &graph->inputs : &graph->variables;
    require_range(graph, "type", model.type, ANYRNN_FLOAT32, ANYRNN_UINT64);
    model.name = keep_name(graph, model.name);
    model.shape = read_shape(graph, rank, sizes);
    model.is.index = list->count;
    if (model.op == OP_VARIABLE && !ar_shape_is_fixed(&model.shape))
        AR_REJECT(graph, "variable %s has shape %s, expected fixed sizes", model.name,
                  ar_shape_text(graph, &model.shape).text);
    node *declared = ar_add_node(graph, &model);
    AR_APPEND(graph->scope, *list, declared);
    return declared;
}

anyrnn_value *anyrnn_input(anyrnn_graph *graph, const char *name, anyrnn_type type, int32_t rank,
                           const int64_t *sizes)
{
    ENTER(graph, NULL);
    return declare(graph, (node){.op = OP_INPUT, .name = name, .type = type}, rank, sizes);
}

anyrnn_value *anyrnn_optional_input(anyrnn_graph *graph, const char *name, anyrnn_type type,
                                    int32_t rank, const int64_t *sizes)
{
    node *input = anyrnn_input(graph, name, type, rank, sizes);
    if (input)
        input->is.optional = true;
    return input;
}

anyrnn_value *anyrnn_variable(anyrnn_graph *graph, const char *name, int32_t rank,
                              const int64_t *sizes)
{
    ENTER(graph, NULL);
    return declare(graph, (node){.op = OP_VARIABLE, .name = name, .type = graph->type}, rank,
                   sizes);
}

anyrnn_value *anyrnn_number(anyrnn_graph *graph, double number)
{
    ENTER(graph, NULL);
    return ar_number(graph, number);
}

anyrnn_value *anyrnn_full(anyrnn_graph *graph, double number, int32_t rank, const int64_t *sizes)
{
    ENTER(graph, NULL);
    shape full = read_shape(graph, rank, sizes);
    return ar_expand(graph, ar_number(graph, number), NULL, &full);
}

anyrnn_value *anyrnn_count(anyrnn_graph *graph, int64_t dimension)
{
    ENTER(graph, NULL);
    require_size(graph, "dimension", dimension);
    return ar_add_node(graph, &(node){.op = OP_COUNT, .is.start = dimension});
}

anyrnn_value *anyrnn_range(anyrnn_graph *graph, int64_t size)
{
    ENTER(graph, NULL);
    require_size(graph, "size", size);
    return ar_add_node(graph, &(node){.op = OP_RANGE, .shape = {1, {size}}});
}

static void require_input(anyrnn_graph *graph, const char *name, const node *value,
                          anyrnn_type type, const shape *expected)
{
    if (value->graph != graph || value->op != OP_INPUT || value->type != type)
        AR_REJECT(graph, "%s is %s of type %s, expected an input of this graph of type %s", name,
                  value->op == OP_INPUT ? "an input" : "a value", ar_type_name(value->type),
                  ar_type_name(type));
    ar_require_shape(graph, name, value, expected);
}

anyrnn_value *anyrnn_random(anyrnn_graph *graph, anyrnn_value *seed, anyrnn_value *like)
{
    ENTER(graph, NULL);
    OWN(seed);
    OWN(like);
    require_input(graph, "seed", seed, ANYRNN_INT64, &(shape){0});
    return ar_add_node(graph, &(node){.op = OP_RANDOM,
                                      .scan = like->scan,
                                      .shape = like->shape,
                                      .is.index = graph->random_streams++,
                                      .operand_count = 1,
                                      .operands = (node *[]){seed}});
}

anyrnn_value *anyrnn_unary(anyrnn_graph *graph, anyrnn_elementwise function, anyrnn_value *x)
{
    ENTER(graph, NULL);
    OWN(x);
    require_range(graph, "function", function, ANYRNN_NEGATE, ANYRNN_ATAN);
    return ar_map(graph, function, x, NULL, NULL);
}

anyrnn_value *anyrnn_binary(anyrnn_graph *graph, anyrnn_elementwise function, anyrnn_value *a,
                            anyrnn_value *b)
{
    ENTER(graph, NULL);
    OWN(a);
    OWN(b);
    require_range(graph, "function", function, ANYRNN_ADD, ANYRNN_EQUAL);
    return ar_map(graph, function, a, b, NULL);
}

anyrnn_value *anyrnn_select(anyrnn_graph *graph, anyrnn_value *condition, anyrnn_value *a,
                            anyrnn_value *b)
{
    ENTER(graph, NULL);
    OWN(condition);
    OWN(a);
    OWN(b);
    return ar_map(graph, FN_SELECT, condition, a, b);
}

anyrnn_value *anyrnn_matmul(anyrnn_graph *graph, anyrnn_value *x, anyrnn_value *matrix)
{
    ENTER(graph, NULL);
    OWN(x);
    OWN(matrix);
    return ar_product(graph, x, matrix, false);
}

anyrnn_value *anyrnn_linear(anyrnn_graph *graph, anyrnn_value *x, anyrnn_value *weight)
{
    ENTER(graph, NULL);
    OWN(x);
    OWN(weight);
    return ar_product(graph, x, weight, true);
}

anyrnn_value *anyrnn_reduce(anyrnn_graph *graph, anyrnn_reduction reduction, anyrnn_value *x,
                            int32_t axis)
{
    ENTER(graph, NULL);
    OWN(x);
    require_range(graph, "reduction", reduction, ANYRNN_SUM, ANYRNN_MAX);
    return ar_reduce(graph, reduction == ANYRNN_SUM ? FN_SUM : FN_MAX, x,
                     read_axis(graph, x, axis));
}

anyrnn_value *anyrnn_slice(anyrnn_graph *graph, anyrnn_value *x, int32_t axis, int64_t start,
                           int64_t count)
{
    ENTER(graph, NULL);
    OWN(x);
    return ar_slice(graph, x, read_axis(graph, x, axis), start, count);
}

static void require_own_list(anyrnn_graph *graph, const char *name, node *const *values,
                             int32_t count)
{
    if (!values || count < 1)
        AR_REJECT(graph, "%s is %s with a count of %d, expected 1 or more values", name,
                  values ? "given" : "NULL", count);
    for (int i = 0; i < count; i++)
        if (!values[i] || values[i]->graph != graph)
            AR_REJECT(graph, "%s[%d] is %s, expected a value of this graph", name, i,
                      values[i] ? "from another graph" : "NULL");
}

anyrnn_value *anyrnn_concat(anyrnn_graph *graph, anyrnn_value *const *parts, int32_t count,
                            int32_t axis)
{
    ENTER(graph, NULL);
    require_own_list(graph, "parts", parts, count);
    return ar_concat(graph, (node **)parts, count, read_axis(graph, parts[0], axis));
}

anyrnn_value *anyrnn_reshape(anyrnn_graph *graph, anyrnn_value *x, int32_t rank,
                             const int64_t *sizes)
{
    ENTER(graph, NULL);
    OWN(x);
    shape to = read_shape(graph, rank, sizes);
    return ar_reshape(graph, x, &to);
}

anyrnn_value *anyrnn_transpose(anyrnn_graph *graph, anyrnn_value *x, int32_t axis,
                               int32_t other_axis)
{
    ENTER(graph, NULL);
    OWN(x);
    return ar_transpose(graph, x, read_axis(graph, x, axis), read_axis(graph, x, other_axis));
}

anyrnn_value *anyrnn_broadcast(anyrnn_graph *graph, anyrnn_value *x, anyrnn_value *like)
{
    ENTER(graph, NULL);
    OWN(x);
    OWN(like);
    node joined = {.scan = x->scan, .shape = x->shape};
    ar_broadcast_with(graph, "broadcast", &joined, like);
    return ar_expand(graph, x, joined.scan, &joined.shape);
}

anyrnn_value *anyrnn_gather(anyrnn_graph *graph, anyrnn_value *table, anyrnn_value *indices)
{
    ENTER(graph, NULL);
    OWN(table);
    OWN(indices);
    return ar_gather(graph, table, indices);
}

static void check_scan(anyrnn_graph *graph, const anyrnn_scan *scan)
{
    require_size(graph, "steps", scan->steps);
    require_size(graph, "batch", scan->batch.sizes[0]);
    require_range(graph, "layout", scan->layout, ANYRNN_TIME_MAJOR, ANYRNN_PACKED);
    if (scan->layout == ANYRNN_PACKED)
        require_size(graph, "tokens", scan->tokens);
    else if (scan->tokens != 0)
        AR_REJECT(graph, "tokens is set, expected 0 unless the layout is ANYRNN_PACKED");

    shape flags = ar_sequence_shape(scan, scan->layout == ANYRNN_BATCH_MAJOR, 0);
    flags.rank = 2;
    if (scan->lengths)
        require_input(graph, "lengths", scan->lengths, ANYRNN_INT64, &scan->batch);
    if (scan->mask)
        require_input(graph, "mask", scan->mask, ANYRNN_BOOL, &flags);
    if (scan->reset)
        require_input(graph, "reset", scan->reset, ANYRNN_BOOL, &flags);
}

anyrnn_scan *anyrnn_scan_create(anyrnn_graph *graph, const anyrnn_scan_options *options)
{
    ENTER(graph, NULL);
    anyrnn_scan_options given;
    if (ar_read_struct("options", options, &given, sizeof given, &graph->scope->error) != ANYRNN_OK)
        ar_escape(graph->scope);
    anyrnn_scan model = {.steps = given.steps,
                         .batch = {1, {given.batch}},
                         .layout = given.layout,
                         .tokens = given.tokens,
                         .lengths = given.lengths,
                         .mask = given.mask,
                         .reset = given.reset};
    check_scan(graph, &model);
    return ar_add_scan(graph, &model);
}

anyrnn_value *anyrnn_scan_read(anyrnn_graph *graph, anyrnn_scan *scan, anyrnn_value *sequence)
{
    ENTER(graph, NULL);
    OWN(scan);
    OWN(sequence);
    return ar_read(graph, scan, sequence, scan->layout);
}

anyrnn_value *anyrnn_scan_hold(anyrnn_graph *graph, anyrnn_scan *scan, anyrnn_value *rows)
{
    ENTER(graph, NULL);
    OWN(scan);
    OWN(rows);
    return ar_read(graph, scan, rows, LAYOUT_HELD);
}

anyrnn_value *anyrnn_scan_state(anyrnn_graph *graph, anyrnn_scan *scan, anyrnn_value *initial,
                                bool reverse)
{
    ENTER(graph, NULL);
    OWN(scan);
    OWN(initial);
    return ar_state(graph, scan, initial, reverse, reverse);
}

anyrnn_value *anyrnn_scan_carry(anyrnn_graph *graph, anyrnn_value *state, anyrnn_value *next)
{
    ENTER(graph, NULL);
    OWN(state);
    OWN(next);
    return ar_carry(graph, state, next);
}

anyrnn_value *anyrnn_scan_write(anyrnn_graph *graph, anyrnn_value *step)
{
    ENTER(graph, NULL);
    OWN(step);
    if (!step->scan)
        AR_REJECT(graph, "step is outside any scan, expected a value inside one");
    return ar_write(graph, step, step->scan->layout);
}

static bool try_differentiating(anyrnn_graph *graph, node *const *values, node *const *weights,
                                int32_t value_count, node *const *wrt, node **gradients,
                                int32_t wrt_count)
{
    ENTER_AS("anyrnn_differentiate", graph, false);
    require_own_list(graph, "values", values, value_count);
    if (weights)
        require_own_list(graph, "weights", weights, value_count);
    require_own_list(graph, "wrt", wrt, wrt_count);
    if (!gradients)
        AR_REJECT(graph, "gradients is NULL, expected room for %d", wrt_count);
    ar_differentiate(graph, values, weights, value_count, wrt, gradients, wrt_count);
    return true;
}

void anyrnn_differentiate(anyrnn_graph *graph, anyrnn_value *const *values,
                          anyrnn_value *const *weights, int32_t value_count,
                          anyrnn_value *const *wrt, anyrnn_value **gradients, int32_t wrt_count)
{
    if (!try_differentiating(graph, values, weights, value_count, wrt, gradients, wrt_count) &&
        gradients)
        for (int i = 0; i < wrt_count; i++)
            gradients[i] = NULL;
}
