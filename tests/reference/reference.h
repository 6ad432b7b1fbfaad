/* reference.h: the layers in plain float64, sharing nothing with the library but its structs. */
#ifndef TESTS_REFERENCE_H
#define TESTS_REFERENCE_H

#include "heap.h"

#include <anyrnn/layer.h>

/* The sizes that layer.h calls L, D, G, I, H and P. */
typedef struct layer_sizes {
    size_t layers, directions, gates, input, hidden, projected;
} layer_sizes;

layer_sizes reference_sizes(const anyrnn_layer_options *options);

/* How many activations one direction has. */
int64_t reference_activation_count(anyrnn_cell cell);

typedef enum parameter_kind {
    WEIGHT_IH,
    WEIGHT_HH,
    BIAS_IH,
    BIAS_HH,
    WEIGHT_HR,
    PEEPHOLE,
    PARAMETER_KINDS
} parameter_kind;

typedef struct reference_parameter {
    char name[48];
    parameter_kind kind;
    size_t state_index; /* layer * D + direction */
    int32_t rank;
    size_t rows, columns, offset;
} reference_parameter;

typedef struct parameter_table {
    reference_parameter *entries;
    size_t count, elements;
} parameter_table;

parameter_table reference_parameters(const anyrnn_layer_options *options, test_heap *heap);

/* Runs a layer forward and, unless `gradients` is NULL, backward. All arrays are float64 and
 * time-major whatever the type and layout say, parameters lie in one array, and results are added
 * to what their arrays hold.
 *
 * Returns how close any value came to a kink, such as ReLU's at 0. Rounding errors larger than that
 * can take the other side, and change the gradient by far more than they change the value. */
double reference_layer(const anyrnn_layer_options *options, const anyrnn_call *call,
                       const anyrnn_gradients *gradients);

/* The number in [0, 1) that decides dropout, and that anyrnn_random gives. */
double reference_uniform(uint64_t seed, uint64_t stream, uint64_t row, uint64_t column);

/* The arrays of examples/layernorm_lstm.h: x, the variables in their order, then y. */
enum {
    NORMED_X,
    NORMED_WEIGHT_IH,
    NORMED_WEIGHT_HH,
    NORMED_GAIN_IH,
    NORMED_SHIFT_IH,
    NORMED_GAIN_HH,
    NORMED_SHIFT_HH,
    NORMED_GAIN_CELL,
    NORMED_SHIFT_CELL,
    NORMED_Y,
    NORMED_ARRAYS
};

typedef struct normed_problem {
    size_t steps, batch, input, hidden;
    size_t counts[NORMED_ARRAYS];
    double *values[NORMED_ARRAYS];
    double *gradients[NORMED_ARRAYS];
} normed_problem;

/* Sets y, and adds to every gradient but that of y, which is given. */
void reference_layernorm_lstm(const normed_problem *problem);

#endif
