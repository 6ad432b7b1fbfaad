/* cell.h: a Tile function as a recurrent cell.
 *
 * Its first input is the step's, and its first output the layer's. An input S with an output S' is
 * a state, and the other inputs are parameters. Besides the first input's two sizes, the heading
 * names at most one: the hidden size. */
#ifndef AR_CELL_H
#define AR_CELL_H

#include "tile/tile.h"

typedef struct cell_state {
    int input, output;
    int64_t width;
} cell_state;

typedef struct cell_parameter {
    const char *name;
    int input;
    shape shape;      /* one or two fixed sizes */
    double low, high; /* its first values are uniform between these */
} cell_parameter;

/* For one input size and hidden size. */
typedef struct tile_cell {
    const tile_function *function;
    const char *name;
    AR_LIST(cell_state) states;
    AR_LIST(cell_parameter) parameters;
    int64_t output_width;
    /* Of the first state, and of the others side by side: 0 if there are none. */
    int64_t state_widths[2];
} tile_cell;

/* Builds a step on trial, so that any mistake in the function is raised here. */
const tile_cell *ar_size_cell(ar_scope *scope, const tile_function *function, anyrnn_type type,
                              int64_t input_size, int64_t hidden_size);

/* Replaces `states`, grouped as in state_widths, by their next values, and returns the output.
 * Raises in the graph. */
node *ar_step_cell(anyrnn_graph *graph, const tile_cell *cell, node *x, node *const *parameters,
                   node **states);

#endif
