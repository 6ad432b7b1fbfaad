/* operator.h: what an RNN, GRU or LSTM node asks for, in anyrnn's terms.
 *
 * Sizes: T steps, N batch, I input width, H hidden_size, D directions, G gates. */
#ifndef ONNXRUNTIME_OPERATOR_H
#define ONNXRUNTIME_OPERATOR_H

#include "runtime.h"

/* In the operator's order. */
enum { IN_X, IN_W, IN_R, IN_B, IN_LENGTHS, IN_HIDDEN, IN_CELL, IN_P, INPUTS };
enum { OUT_Y, OUT_HIDDEN, OUT_CELL, OUTPUTS };

enum { MOST_ACTIVATIONS = 6, MOST_RANK = 4 };

typedef struct attributes {
    const char *cell_name; /* as in anyrnn's log */
    anyrnn_cell cell;
    int64_t gates, states, directions;
    int64_t hidden_size; /* 0 if it is left to R's shape */
    anyrnn_direction direction;
    anyrnn_layout layout;
    bool reset_before, coupled_gates;
    double clip;
    int64_t activation_count; /* 0 for the cell's own */
    anyrnn_activation activations[MOST_ACTIVATIONS];
} attributes;

/* An absent one is all zeros. An empty one may have no data. */
typedef struct tensor {
    ONNXTensorElementDataType type;
    size_t rank;
    const int64_t *shape;
    const void *data;
} tensor;

/* What the weights settle. */
typedef struct widths {
    anyrnn_type type;
    int64_t input, hidden;
    size_t element_bytes;
} widths;

/* ---- attributes.c */

OrtStatus *is_recurrent(const OrtNode *node, bool *answer);
OrtStatus *read_attributes(const OrtNode *node, attributes *read);

/* ---- shapes.c */

/* Checks W, R, B and P. */
OrtStatus *measure_weights(const attributes *asked, const tensor *inputs, widths *found);
/* Checks the other inputs, and the values of the lengths. */
OrtStatus *measure_sequences(const attributes *asked, const widths *weights, const tensor *inputs,
                             int64_t *steps, int64_t *batch);
/* Returns the rank. Initial states have the shape of OUT_HIDDEN. */
size_t output_shape(const attributes *asked, int output, int64_t steps, int64_t batch,
                    int64_t hidden, int64_t shape[MOST_RANK]);

#endif
