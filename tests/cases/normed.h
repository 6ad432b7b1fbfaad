/* normed.h: the layer-norm LSTM example against its reference. */
#ifndef TESTS_NORMED_H
#define TESTS_NORMED_H

#include "draws.h"
#include "verdict.h"

typedef struct normed_case {
    anyrnn_type type;
    size_t steps, batch, input, hidden;
} normed_case;

/* Draws the data, and fills the results from the reference. */
normed_problem normed_draw(normed_case spec, uint64_t seed, test_heap *heap);

/* Runs the program for inference and then for training. */
void normed_check_device(const normed_problem *problem, anyrnn_type type, anyrnn_device *device,
                         test_verdict *verdict);

#endif
