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

typedef struct cell {
    widths widths;
    anyrnn_layer *layer;
    void *parameters;        /* NULL once the layer is frozen */
    anyrnn_network *network; /* the frozen layer again, if it suits streams */
    int piece_count;
    piece pieces[MOST_PIECES];
} cell;

/* Even after a failure, `made` is to be released. */
OrtStatus *create_cell(anyrnn_device *device, const attributes *asked, const widths *sizes,
                       const tensor *inputs, cell *made);
void release_cell(cell *made);

/* Fills `parameters` from the node's inputs. */
void gather_weights(cell *made, const tensor *inputs);

/* Makes these weights the cell's for good. */
OrtStatus *freeze_cell(cell *made, const attributes *asked, const tensor *inputs, bool is_on_cpu);

#endif
