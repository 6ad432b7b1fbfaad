/* simplify.c: drops unneeded nodes of a graph in row form, and forms multiply-adds.
 *
 * Multiply-adds are formed here, and not kernel by kernel, so that a value which the backward pass
 * recomputes is rounded just as it was in the forward pass. */
#include "graph/passes.h"

int *ar_count_uses(const anyrnn_graph *graph)
{
    int *uses = AR_NEW(graph->scope, int, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++)
        for (int i = 0; i < graph->nodes.items[id]->operand_count; i++)
            uses[graph->nodes.items[id]->operands[i]->id]++;
    return uses;
}

static void prune(anyrnn_graph *graph)
{
    node_list roots = {0};
    for (int id = 0; id < graph->nodes.count; id++) {
        node *each = graph->nodes.items[id];
        if (each->op == OP_OUTPUT || each->op == OP_UPDATE || each->op == OP_INPUT ||
            each->op == OP_VARIABLE)
            AR_APPEND(graph->scope, roots, each);
    }
    bool *needed = AR_NEW(graph->scope, bool, graph->nodes.count);
    ar_mark_needed(graph->scope, roots.items, roots.count, needed);

    int kept = 0;
    for (int id = 0; id < graph->nodes.count; id++) {
        if (!needed[id])
            continue;
        graph->nodes.items[kept] = graph->nodes.items[id];
        graph->nodes.items[kept]->id = kept;
        kept++;
    }
    graph->nodes.count = kept;
}

static bool is_map(const node *of, int function)
{
    return of->op == OP_MAP && of->is.function == function;
}

static void form_multiply_add(anyrnn_graph *graph, node *sum, const int *uses)
{
    for (int i = 1; i >= 0 && is_map(sum, ANYRNN_ADD); i--) {
        const node *term = sum->operands[i];
        node *other = sum->operands[!i];
        /* A matrix product takes the whole term as its addend instead. */
        if (!is_map(term, ANYRNN_MULTIPLY) || uses[term->id] != 1 || other->op == OP_PRODUCT)
            continue;
        sum->is.function = FN_MULTIPLY_ADD;
        sum->operand_count = 3;
        sum->operands = AR_NEW(graph->scope, node *, 3);
        sum->operands[0] = term->operands[0];
        sum->operands[1] = term->operands[1];
        sum->operands[2] = other;
    }
}

void ar_simplify(anyrnn_graph *graph)
{
    prune(graph);
    const int *uses = ar_count_uses(graph);
    for (int id = 0; id < graph->nodes.count; id++)
        form_multiply_add(graph, graph->nodes.items[id], uses);
    prune(graph);
}
