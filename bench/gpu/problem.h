/* problem.h: a shape's arrays in device memory, which every contender reads and writes. */
#ifndef BENCH_GPU_PROBLEM_H
#define BENCH_GPU_PROBLEM_H

#include "precision.h"
#include "shape.h"

typedef struct array {
    char *data;
    int64_t bytes;
} array;

/* A layer has these parameters for each layer and direction, as in layer.h. */
enum { WEIGHT_IH, WEIGHT_HH, BIAS_IH, BIAS_HH, PARAMETER_KINDS };

typedef struct problem {
    const shape *shape;
    const precision *precision;
    int64_t *lengths; /* [batch] in host memory, longest first. Sequences are packed. */
    array input, output, final_hidden, final_cell;
    array parameters; /* back to back, in the order of layer.h or layernorm_lstm.h */
    array output_gradient, input_gradient, parameter_gradients; /* empty for inference */
    size_t mark;
} problem;

problem *problem_create(const shape *of, const precision *in);
void problem_destroy(problem *posed);
/* Fills what a contender must write with NaN. */
void problem_poison(const problem *posed);

int64_t problem_parameter_count(const problem *posed);
/* One parameter's part of `all`, which is `parameters` or `parameter_gradients`. */
array problem_parameter(const problem *posed, array all, int64_t index);

#endif
