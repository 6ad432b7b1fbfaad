/* cell.h: one step of one row through a built-in cell, forward and backward. */
#ifndef TESTS_CELL_H
#define TESTS_CELL_H

#include "activation.h"
#include "reference.h"

/* One direction of one layer. */
typedef struct reference_cell {
    const anyrnn_layer_options *options;
    layer_sizes sizes; /* `input` is this layer's */
    const anyrnn_activation *activations;
    const double *weights[PARAMETER_KINDS]; /* NULL where the options have none */
    double *gradients[PARAMETER_KINDS];
    double margin; /* the least distance to a kink so far */
} reference_cell;

/* A state or its gradient: h [P] and c [H]. Only an LSTM uses c. */
typedef struct cell_state {
    double *h, *c;
} cell_state;

/* What a step keeps for its gradient. */
typedef struct cell_step {
    const double *x;
    cell_state before, after;
    double *b;           /* [G H] the recurrent sums */
    activated *gates;    /* [G H] with their slopes, clipping included */
    activated *clamped;  /* [H] LSTM: c' */
    activated *squashed; /* [H] LSTM: F3(c') */
    double *gated;       /* [H] LSTM: o F3(c'). GRU: r h */
} cell_step;

cell_step reference_cell_forward(reference_cell *cell, const double *x, cell_state before,
                                 test_heap *heap);

/* Turns the gradient of the state after a step into that of the state before it, and adds to `dx`
 * and to the cell's gradients. */
cell_state reference_cell_backward(const reference_cell *cell, const cell_step *step,
                                   cell_state dafter, double *dx, test_heap *heap);

#endif
