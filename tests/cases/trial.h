/* trial.h: a problem put to the library, in its type and layout. */
#ifndef TESTS_TRIAL_H
#define TESTS_TRIAL_H

#include "problem.h"
#include "verdict.h"

typedef struct layer_trial {
    const layer_problem *problem;
    anyrnn_call call;
    anyrnn_gradients gradients;
    test_buffer value_buffers[ARRAY_ROLES], gradient_buffers[ARRAY_ROLES];
    test_buffer *listed_gradients; /* one for each parameter, if the case lists them */
    test_heap heap;
} layer_trial;

/* The problem's layer, frozen if the case says so; NULL on failure. */
anyrnn_layer *trial_create_layer(const layer_problem *problem, anyrnn_device *device,
                                 test_verdict *verdict);

/* Makes the arrays of a training call on `tape`, or of an inference call if that is NULL. */
layer_trial trial_prepare(const layer_problem *problem, anyrnn_tape *tape);
void trial_release(layer_trial *trial);

/* Calls forward and, with a tape, backward. Returns whether both succeeded. */
bool trial_run(const layer_trial *trial, const anyrnn_layer *layer, test_verdict *verdict);

/* Compares all that trial_run wrote with the reference. */
void trial_judge(layer_trial *trial, test_verdict *verdict);

/* All of the above, for inference and then for training, on an existing layer or a new one. */
void trial_check_layer(const layer_problem *problem, const anyrnn_layer *layer,
                       test_verdict *verdict);
void trial_check_device(const layer_problem *problem, anyrnn_device *device, test_verdict *verdict);

#endif
