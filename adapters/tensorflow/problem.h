/* problem.h: what the recurrent ops share: their first four inputs, and the two passes. */
#ifndef TENSORFLOW_PROBLEM_H
#define TENSORFLOW_PROBLEM_H

#include "layers.h"

/* The places of these among any op's inputs, and of their gradients among a gradient's outputs. */
enum { INPUT, INPUT_H, INPUT_C, PARAMS, SOURCES };
/* Likewise for a forward op's outputs. */
enum { OUTPUT, OUTPUT_H, OUTPUT_C, RESULTS, RESERVE_SPACE = RESULTS };

typedef struct problem {
    anyrnn_convention convention; /* of params */
    shared_layer *layer;
    array sources[SOURCES];
    array results[RESULTS]; /* their shapes; data only in a forward op */
    anyrnn_call call;
    void *parameters; /* params in the library's order */
    int64_t *lengths;
} problem;

/* Reads the sources and checks their ranks. */
bool get_sources(op_run *run, problem *posed);
/* Given the call's sizes and the shapes of the results, checks the sources and fills in the rest.
 */
bool pose(op_run *run, const anyrnn_layer_options *options, problem *posed);
void release_problem(problem *posed);

static inline bool has_cell_state(const op_run *run)
{
    return run->kernel->options.cell == ANYRNN_LSTM;
}

/* A copy of `params` in the library's order; to be freed. */
void *import_parameters(op_run *run, const problem *posed, array params);
bool export_parameters(op_run *run, const problem *posed, const void *parameters, array params);

/* Reads inputs that are shaped like the results, from number `first` on. */
bool get_like_results(op_run *run, const problem *posed, int first, const char *suffix,
                      array inputs[RESULTS]);
/* Makes outputs of these shapes, from number `first` on. The third is a cell state's. */
bool make_outputs(op_run *run, int first, const array *shapes, int count, array *outputs);

bool run_forward(op_run *run, problem *posed);
/* `first` is the number of the input output_backprop. Sets `gradients` to the outputs. */
bool run_backward(op_run *run, problem *posed, int first, array reserve_space,
                  array gradients[SOURCES]);

#endif
