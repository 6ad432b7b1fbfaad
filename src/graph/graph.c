/* graph.c: adding nodes to a graph, and walking them. */
#include "graph/graph.h"

#include "base/random.h"
#include "base/sizes.h"
#include "base/types.h"

#include <string.h>

const char *ar_function_name(int function)
{
    static const char *const unary[] = {"negate", "abs",   "sqrt",    "exp",  "expm1", "log",
                                        "log1p",  "tanh",  "sigmoid", "relu", "sin",   "cos",
                                        "erf",    "floor", "detach",  "atan"};
    static const char *const binary[] = {"add",     "subtract", "multiply", "divide",     "power",
                                         "minimum", "maximum",  "less",     "less_equal", "equal"};
    static const char *const inner[] = {
        "copy",          "select",       "tanh_gradient", "sigmoid_gradient",
        "relu_gradient", "multiply_add", "where_equal",   "position",
        "and",           "or",           "xor",           "not",
        "shift_left",    "shift_right",  "remainder",     "sum",
        "max",           "spread",       "slice",         "join"};
    if (function >= FN_COPY)
        return inner[function - FN_COPY];
    return function >= ANYRNN_ADD ? binary[function - ANYRNN_ADD] : unary[function];
}

anyrnn_graph *ar_new_graph(ar_scope *scope, anyrnn_type type)
{
    anyrnn_graph *graph = AR_NEW(scope, anyrnn_graph, 1);
    graph->scope = scope;
    graph->type = type;
    return graph;
}

static size_t depth_bytes(const node *of)
{
    return of->depths ? (size_t)(of->operand_count - 1) * sizeof *of->depths : 0;
}

node *ar_add_node(anyrnn_graph *graph, const node *model)
{
    if (ar_times(ar_product_of_fixed_sizes(&model->shape), sizeof(double)) == AR_TOO_LARGE)
        AR_REJECT(graph, "shape %s is too large and overflows, expected under 2^57 elements",
                  ar_shape_text(graph, &model->shape).text);
    node *added = AR_NEW(graph->scope, node, 1);
    *added = *model;
    added->id = graph->nodes.count;
    added->graph = graph;
    if (model->op != OP_INPUT && model->op != OP_VARIABLE && !model->nest)
        added->type =
            model->op == OP_RESHAPE ? model->operands[0]->type : ar_arithmetic_type(graph->type);
    added->operands = AR_NEW(graph->scope, node *, model->operand_count);
    for (int i = 0; i < model->operand_count; i++)
        added->operands[i] = model->operands[i];
    if (model->depths)
        added->depths = memcpy(ar_allocate(graph->scope, depth_bytes(model), 1), model->depths,
                               depth_bytes(model));
    AR_APPEND(graph->scope, graph->nodes, added);
    return added;
}

static uint64_t hash_node(const node *of)
{
    uint64_t words[sizeof of->is / sizeof(uint64_t)];
    memcpy(words, &of->is, sizeof words);
    uint64_t hash = ar_mix64((uint64_t)of->op << 40 ^ (uint64_t)ar_width(of));
    hash = ar_mix64(hash + (uint64_t)(of->scan ? of->scan->id : -1));
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        hash = ar_mix64(hash + words[i]);
    for (int i = 0; i < of->operand_count; i++)
        hash = ar_mix64(hash + (uint64_t)of->operands[i]->id);
    return hash;
}

static bool same_node(const node *a, const node *b)
{
    if (a->op != b->op || a->scan != b->scan || a->operand_count != b->operand_count ||
        !ar_same_shape(&a->shape, &b->shape) ||
        memcmp((const char *)&a->is, (const char *)&b->is, sizeof a->is) != 0)
        return false;
    for (int i = 0; i < a->operand_count; i++)
        if (a->operands[i] != b->operands[i])
            return false;
    return !a->depths || !b->depths || memcmp(a->depths, b->depths, depth_bytes(a)) == 0;
}

static node **interned_slot(const anyrnn_graph *graph, const node *model)
{
    for (uint64_t probe = hash_node(model);; probe++) {
        node **slot = &graph->interned[probe % (uint64_t)graph->interned_capacity];
        if (!*slot || same_node(*slot, model))
            return slot;
    }
}

static void grow_interned(anyrnn_graph *graph)
{
    node **old = graph->interned;
    int old_capacity = graph->interned_capacity;
    graph->interned_capacity = 2 * old_capacity + 255;
    graph->interned = AR_NEW(graph->scope, node *, graph->interned_capacity);
    for (int i = 0; i < old_capacity; i++)
        if (old[i])
            *interned_slot(graph, old[i]) = old[i];
}

node *ar_intern_node(anyrnn_graph *graph, const node *model)
{
    if (graph->interned_count >= graph->interned_capacity / 2)
        grow_interned(graph);
    node **slot = interned_slot(graph, model);
    if (!*slot) {
        *slot = ar_add_node(graph, model);
        graph->interned_count++;
    }
    return *slot;
}

anyrnn_scan *ar_add_scan(anyrnn_graph *graph, const anyrnn_scan *model)
{
    anyrnn_scan *scan = AR_NEW(graph->scope, anyrnn_scan, 1);
    *scan = *model;
    scan->graph = graph;
    scan->id = graph->scans.count;
    AR_APPEND(graph->scope, graph->scans, scan);
    return scan;
}

shape ar_sequence_shape(const anyrnn_scan *scan, int layout, int64_t width)
{
    int64_t batch = scan->batch.sizes[0];
    switch (layout) {
    case ANYRNN_TIME_MAJOR:
        return (shape){3, {scan->steps, batch, width}};
    case ANYRNN_BATCH_MAJOR:
        return (shape){3, {batch, scan->steps, width}};
    case ANYRNN_PACKED:
        return (shape){2, {scan->tokens, width}};
    default:
        return (shape){2, {batch, width}};
    }
}

static void visit(ar_scope *scope, node *reached, bool *marks, node_list *pending)
{
    if (!reached || marks[reached->id])
        return;
    marks[reached->id] = true;
    AR_APPEND(scope, *pending, reached);
}

void ar_mark_needed(ar_scope *scope, node *const *roots, int count, bool *marks)
{
    node_list pending = {0};
    for (int i = 0; i < count; i++)
        visit(scope, roots[i], marks, &pending);
    while (pending.count > 0) {
        const node *user = pending.items[--pending.count];
        if (user->op == OP_STATE && !user->carry)
            AR_RAISE(scope, ANYRNN_INVALID_ARGUMENT,
                     "a state of width %" PRId64 " has no next value, expected a call of "
                     "anyrnn_scan_carry for it",
                     ar_width(user));
        for (int i = 0; i < user->operand_count; i++)
            visit(scope, user->operands[i], marks, &pending);
        visit(scope, user->carry, marks, &pending);
    }
}

text_line ar_shape_text(const anyrnn_graph *graph, const shape *of)
{
    text_line line = {"["};
    for (int axis = 0; axis < of->rank; axis++) {
        int64_t size = of->sizes[axis];
        ar_append_text(&line, "%s", axis ? ", " : "");
        if (size < 0)
            ar_append_text(&line, "%s", graph->dimensions.items[-1 - size]);
        else
            ar_append_text(&line, "%" PRId64, size);
    }
    ar_append_text(&line, "]");
    return line;
}
