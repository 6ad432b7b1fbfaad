/* passes.h: from the builder's form to the row form that the planner takes.
 *
 * In row form:
 * - A node is inside a scan exactly if it is rows. Arithmetic on plain arrays is inside a scan of
 *   one step, between a READ and a WRITE.
 * - Values are split at the columns where they are sliced or joined. An LSTM's gates are then four
 *   values of one width, and a thread can own the same units of all of them.
 * - Equal expressions are one node, and every node is needed by an OUTPUT or an UPDATE. */
#ifndef AR_PASSES_H
#define AR_PASSES_H

#include "graph/graph.h"

/* Makes a new graph in `scope`. Its OUTPUT nodes number the outputs first, then the deferred ones.
 */
anyrnn_graph *ar_lower(ar_scope *scope, const anyrnn_graph *source,
                       const anyrnn_program_options *options, bool for_gpu);

/* products.c: a contraction of the builder's form, over `operands` in row form. */
node *ar_lower_contraction(anyrnn_graph *graph, const node *source, node **operands, bool for_gpu);
node *ar_converted_array(anyrnn_graph *graph, node *array, anyrnn_type type);

/* Drops what no output needs, and merges each product of elements into the sum that it feeds. */
void ar_simplify(anyrnn_graph *graph);

/* Splits each product on a cycle so that the terms from off the cycle, such as x in concat(x, h),
 * form a product of their own that can leave the loop. */
void ar_hoist(anyrnn_graph *graph);

/* ---- Analyses */

/* Whether a node of the builder's form computes each row from the same row of its operands. */
bool ar_works_by_row(const node *of);

typedef AR_LIST(int64_t) cut_list;

/* For each node of the builder's form, the columns at which to split it, ascending. */
cut_list *ar_find_cuts(ar_scope *scope, const anyrnn_graph *graph, const bool *needed);

/* The strongly connected components. One with several nodes is a recurrence. */
typedef struct graph_cycles {
    int *component; /* by id; components are numbered operands first */
    bool *cyclic;   /* by id */
    node **order;   /* by component, and within it by id */
} graph_cycles;

graph_cycles ar_find_cycles(const anyrnn_graph *graph);

/* For each node, the number of operand places in which it stands. */
int *ar_count_uses(const anyrnn_graph *graph);

#endif
