/* cycles.c: finds the recurrences of a graph, by Tarjan's algorithm without recursion. */
#include "graph/passes.h"

#include <stdlib.h>

typedef struct visit {
    node *at;
    int next_edge;
} visit;

typedef struct search {
    ar_scope *scope;
    graph_cycles found;
    int *arrival, *lowest; /* arrival counts from 1 */
    bool *open;
    node_list unassigned;
    AR_LIST(visit) path;
    int arrivals, components, ordered;
} search;

static int by_id(const void *a, const void *b)
{
    return (*(node *const *)a)->id - (*(node *const *)b)->id;
}

static void arrive(search *pass, node *at)
{
    pass->arrival[at->id] = pass->lowest[at->id] = ++pass->arrivals;
    pass->open[at->id] = true;
    AR_APPEND(pass->scope, pass->unassigned, at);
    AR_APPEND(pass->scope, pass->path, ((visit){at, 0}));
}

static void close_component(search *pass, const node *root)
{
    node **members = pass->found.order + pass->ordered;
    int count = 0;
    do
        members[count++] = pass->unassigned.items[--pass->unassigned.count];
    while (members[count - 1] != root);
    qsort(members, (size_t)count, sizeof *members, by_id);
    for (int i = 0; i < count; i++) {
        pass->open[members[i]->id] = false;
        pass->found.component[members[i]->id] = pass->components;
        pass->found.cyclic[members[i]->id] = count > 1;
    }
    pass->components++;
    pass->ordered += count;
}

static void advance(search *pass)
{
    visit *top = &pass->path.items[pass->path.count - 1];
    const node *at = top->at;
    int edge = top->next_edge;
    node *target = edge < at->operand_count    ? at->operands[edge]
                   : edge == at->operand_count ? at->carry
                                               : NULL;
    if (!target) {
        pass->path.count--;
        if (pass->lowest[at->id] == pass->arrival[at->id])
            close_component(pass, at);
        return;
    }

    if (!pass->arrival[target->id]) {
        arrive(pass, target); /* the edge is looked at again on the way back */
        return;
    }
    if (pass->open[target->id] && pass->lowest[target->id] < pass->lowest[at->id])
        pass->lowest[at->id] = pass->lowest[target->id];
    top->next_edge++;
}

graph_cycles ar_find_cycles(const anyrnn_graph *graph)
{
    ar_scope *scope = graph->scope;
    int count = graph->nodes.count;
    search pass = {
        .scope = scope,
        .found = {AR_NEW(scope, int, count), AR_NEW(scope, bool, count),
                  AR_NEW(scope, node *, count)},
        .arrival = AR_NEW(scope, int, count),
        .lowest = AR_NEW(scope, int, count),
        .open = AR_NEW(scope, bool, count),
    };
    for (int id = 0; id < count; id++) {
        if (!pass.arrival[id])
            arrive(&pass, graph->nodes.items[id]);
        while (pass.path.count > 0)
            advance(&pass);
    }
    return pass.found;
}
