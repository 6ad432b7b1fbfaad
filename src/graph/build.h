/* build.h: the operations of the builder's form, with their shape rules. They raise on a misfit.
 *
 * Every call makes a new node, and nothing is simplified until the graph is lowered: a gradient
 * may be asked for any value, and must count that value's own uses alone. */
#ifndef AR_BUILD_H
#define AR_BUILD_H

#include "graph/graph.h"

node *ar_number(anyrnn_graph *graph, double number);

/* Unused operands are NULL. */
node *ar_map(anyrnn_graph *graph, int function, node *a, node *b, node *c);

/* Repeats x to fill `to`, inside `scan` if that is not NULL. */
node *ar_expand(anyrnn_graph *graph, node *x, anyrnn_scan *scan, const shape *to);

/* Sets the scan and shape of `result` to those of a broadcast with `operand`. */
void ar_broadcast_with(anyrnn_graph *graph, const char *operation, node *result,
                       const node *operand);

node *ar_product(anyrnn_graph *graph, node *x, node *matrix, bool transposed);
node *ar_outer(anyrnn_graph *graph, node *a, node *b);
node *ar_total(anyrnn_graph *graph, node *x);

/* Axes count from 0 here. `function` is FN_SUM or FN_MAX. */
node *ar_reduce(anyrnn_graph *graph, int function, node *x, int axis);
node *ar_slice(anyrnn_graph *graph, node *x, int axis, int64_t start, int64_t count);
node *ar_concat(anyrnn_graph *graph, node **parts, int count, int axis);
node *ar_reshape(anyrnn_graph *graph, node *x, const shape *to);
node *ar_transpose(anyrnn_graph *graph, node *x, int axis, int other_axis);
node *ar_gather(anyrnn_graph *graph, node *table, node *indices);
node *ar_scatter(anyrnn_graph *graph, node *rows, node *indices, const shape *table);

node *ar_read(anyrnn_graph *graph, anyrnn_scan *scan, node *array, int layout);
node *ar_write(anyrnn_graph *graph, node *step, int layout);
node *ar_state(anyrnn_graph *graph, anyrnn_scan *scan, node *initial, bool reverse,
               bool ignores_first_reset);
/* Closes the state's cycle, and returns the final state. */
node *ar_carry(anyrnn_graph *graph, node *state, node *next);

void ar_require_outside(anyrnn_graph *graph, const char *what, const node *value);
void ar_require_shape(anyrnn_graph *graph, const char *what, const node *value,
                      const shape *expected);

/* See anyrnn_differentiate. */
void ar_differentiate(anyrnn_graph *graph, node *const *values, node *const *weights,
                      int value_count, node *const *wrt, node **gradients, int wrt_count);

#endif
