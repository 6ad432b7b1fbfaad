/* problem.h: a layer's call with random data, and what the reference makes of it. */
#ifndef TESTS_PROBLEM_H
#define TESTS_PROBLEM_H

#include "sequences.h"

/* The arrays of an anyrnn_call: those that it reads, then those that it writes. */
typedef enum array_role {
    INPUT,
    PARAMETERS,
    INITIAL_HIDDEN,
    INITIAL_CELL,
    OUTPUT,
    FINAL_HIDDEN,
    FINAL_CELL,
    ARRAY_ROLES
} array_role;

extern const char *const array_role_names[ARRAY_ROLES];

/* Sets of roles. */
#define ROLE(role) (1U << (role))
#define INITIAL_STATES (ROLE(INITIAL_HIDDEN) | ROLE(INITIAL_CELL))
#define FINAL_STATES (ROLE(FINAL_HIDDEN) | ROLE(FINAL_CELL))

/* These continue the features of sequences.h. */
enum {
    WITH_LIST = FIRST_LAYER_FEATURE << 0,        /* parameter_list, for values and gradients */
    WITH_SPARSE_LIST = FIRST_LAYER_FEATURE << 1, /* a list of gradients with NULL entries */
    WITH_ACCUMULATE = FIRST_LAYER_FEATURE << 2,
    WITH_FROZEN = FIRST_LAYER_FEATURE << 3,
    WITH_STATES_IN_PLACE = FIRST_LAYER_FEATURE << 4, /* in calls without a tape */
    WITH_EVALUATION = FIRST_LAYER_FEATURE << 5       /* `training` is false */
};

typedef struct layer_case {
    anyrnn_layer_options options; /* less `size` and `activations`, which the problem sets */
    anyrnn_activation activations[6];
    size_t steps, batch;
    anyrnn_layout layout;
    unsigned features;
    unsigned null_values, null_gradients; /* sets of roles */
    uint64_t seed;
    bool tf32; /* the device may round the operands of float32 products */
} layer_case;

typedef struct layer_problem {
    layer_case spec;
    parameter_table parameters;
    test_sequences sequences;
    /* Time-major, and NULL where the case leaves them out. Unread steps hold NaN. */
    double *values[ARRAY_ROLES], *gradients[ARRAY_ROLES];
    size_t counts[ARRAY_ROLES], widths[ARRAY_ROLES];
    double *earlier_gradients; /* what the parameters' gradients start from, if accumulating */
    test_heap heap;
} layer_problem;

/* Draws the data, and fills the results from the reference. */
layer_problem *problem_create(layer_case spec);
void problem_destroy(layer_problem *problem);

/* Runs the reference again, after a change to the data. Returns its margin from kinks. */
double problem_solve(layer_problem *problem);

/* The problem's call, time-major, on the given arrays. */
anyrnn_call problem_call(const layer_problem *problem, void *const arrays[ARRAY_ROLES]);
anyrnn_gradients problem_gradients(const layer_problem *problem, void *const arrays[ARRAY_ROLES]);

#endif
