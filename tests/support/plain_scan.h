/* plain_scan.h: tests a cell, written once as a graph and once as loops, in scans of many kinds. */
#ifndef TESTS_PLAIN_SCAN_H
#define TESTS_PLAIN_SCAN_H

#include "expression.h"

/* What a cell may use, for a width W. */
enum {
    CELL_X,     /* [W]: the step's input */
    CELL_HELD,  /* [W]: the row's own, the same at every step */
    CELL_H,     /* the first state */
    CELL_C,     /* the second state */
    CELL_W,     /* [W, W] */
    CELL_R,     /* [W, W] */
    CELL_JOINT, /* [W, 2 W] */
    CELL_BIAS,  /* [W] */
    CELL_OPERANDS
};

typedef struct graph_step {
    anyrnn_value *y, *h, *c;
} graph_step;

/* y [W] and the next states, which start as zeros. */
typedef struct plain_step {
    double *y, *h, *c;
} plain_step;

typedef struct scan_cell {
    graph_step (*build)(anyrnn_graph *graph, anyrnn_value *const *in);
    void (*step)(size_t width, const double *const *in, plain_step out);
    size_t h_widths, c_widths; /* the states' widths in multiples of W; 0 for no such state */
    /* The first state starts from 1 up, but from 0 in rows with no real step, and is not reset. */
    bool divides_by_state;
} scan_cell;

/* Values, gradients and at small sizes second derivatives, in every layout and direction, with
 * lengths, masks and resets, and at sizes that threads share. */
void assert_scan_cell(scan_cell cell);

/* Adds the dimensions, lengths, mask and resets of such a scan to the bench. */
anyrnn_scan_options scan_options_for(workbench *bench, const test_sequences *sequences,
                                     bool fixed_sizes);

#endif
