/* hoist.c: separates the terms of a recurrent product that don't depend on its recurrence. */
#include "graph/passes.h"

/* The product's terms that are, or are not, on its own cycle. */
static node select_terms(anyrnn_graph *graph, const node *product, const int *component,
                         bool on_cycle)
{
    node part = *product;
    int64_t *depths = AR_NEW(graph->scope, int64_t, product->operand_count);
    part.depths = depths;
    part.operands = AR_NEW(graph->scope, node *, product->operand_count);
    part.operands[0] = product->operands[0];
    part.operand_count = 1;
    for (int i = 1; i < product->operand_count; i++) {
        if ((component[product->operands[i]->id] == component[product->id]) != on_cycle)
            continue;
        depths[part.operand_count - 1] = product->depths[i - 1];
        part.operands[part.operand_count++] = product->operands[i];
    }
    return part;
}

static void split_product(anyrnn_graph *graph, node *product, const int *component)
{
    node hoisted = select_terms(graph, product, component, false);
    node recurrent = select_terms(graph, product, component, true);
    if (hoisted.operand_count == 1 || recurrent.operand_count == 1)
        return;
    product->op = OP_MAP;
    product->is = (node_attributes){.function = ANYRNN_ADD};
    product->depths = NULL;
    product->operand_count = 2;
    product->operands[0] = ar_add_node(graph, &hoisted);
    product->operands[1] = ar_add_node(graph, &recurrent);
}

void ar_hoist(anyrnn_graph *graph)
{
    graph_cycles cycles = ar_find_cycles(graph);
    /* The list is made anew, so that the new products come before their sum. */
    node_list old = graph->nodes;
    graph->nodes = (node_list){0};
    for (int id = 0; id < old.count; id++) {
        if (old.items[id]->op == OP_PRODUCT && cycles.cyclic[id])
            split_product(graph, old.items[id], cycles.component);
        AR_APPEND(graph->scope, graph->nodes, old.items[id]);
    }
    for (int id = 0; id < graph->nodes.count; id++)
        graph->nodes.items[id]->id = id;
}
