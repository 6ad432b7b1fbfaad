/* cell.h: a node's layer and its weights. */
#ifndef ONNXRUNTIME_CELL_H
#define ONNXRUNTIME_CELL_H

#include "operator.h"

/* For each direction, 4 gates of W, R and both biases, and 3 peepholes. */
enum { MOST_PIECES = 2 * (4 * 4 + 3) };

/* Where a gate's matrix or bias is in one of the node's inputs, and in anyrnn's parameters. */
typedef struct piece {
    int input;
    size_t from, to, bytes;
} piece;

enum { GATHERED = INPUTS }; /* in place of an input: the cell's own `parameters` */

typedef struct cell {
    widths widths;
    anyrnn_layer *layer;
    void *parameters;            /* NULL once the layer is frozen */
    anyrnn_network *networks[2]; /* each direction of the frozen layer again, for streams */
    int piece_count;
    piece pieces[MOST_PIECES];

    anyrnn_program *in_place; /* if not NULL, it runs instead of the layer */
    int variable_count;
    piece variables[MOST_PIECES];
} cell;

/* ---- cell.c */

/* Even after a failure, `made` is to be released. */
OrtStatus *create_cell(anyrnn_device *device, const attributes *asked, const widths *sizes,
                       const tensor *inputs, cell *made);
void release_cell(cell *made);
size_t parameter_bytes(const cell *made);

/* Fills `parameters` from the node's inputs, except for what is read in place. */
void gather_weights(cell *made, const tensor *inputs);

/* Makes these weights the cell's for good. */
OrtStatus *freeze_cell(cell *made, const attributes *asked, const tensor *inputs, bool for_streams);

/* ---- in_place.c */

/* For a cell on the CPU that gets its weights with each run. */
OrtStatus *compile_in_place(anyrnn_device *device, const attributes *asked, cell *made);
/* Does what anyrnn_layer_forward would, with the matrices among `weights`. */
OrtStatus *forward_in_place(const cell *made, const attributes *asked, const tensor *weights,
                            const anyrnn_call *call);

#endif
