/* problem.h: a call's sizes, read from its descriptors, and what lies in its two spaces.
 *
 *   workspace: a ticket | the parameters' gradient | the parameters in our layout | lengths
 *   reserve:   a header | x | hx | cx
 *
 * miopenRNNBackwardData makes all gradients in one pass, and so needs the x that it isn't given. It
 * leaves that of the parameters in the workspace, under the forward call's ticket.
 */
#ifndef MIOPEN_PROBLEM_H
#define MIOPEN_PROBLEM_H

#include "engines.h"

typedef struct problem {
    layer_key key;
    const miopenTensorDescriptor_t *x; /* [steps] */
    int steps, batch;
    bool is_ragged, is_padded;
    uint64_t rows_digest; /* of each step's number of rows */
    size_t input_bytes, state_bytes;
} problem;

typedef struct reserve_header {
    char mark[8];
    uint64_t ticket; /* names the forward call; never 0 */
    uint64_t seed, rows_digest;
    layer_key key;
    int32_t steps, batch, is_padded;
} reserve_header;

typedef struct workspace {
    void *ticket; /* may not be aligned */
    void *gradient, *parameters;
    int64_t *lengths;
} workspace;

typedef struct reserve {
    void *header; /* may not be aligned */
    void *x, *hx, *cx;
} reserve;

/* `name` is that of `x`. */
miopenStatus_t read_problem(miopenHandle_t handle, const rnn_descriptor *rnn, int steps,
                            const char *name, const miopenTensorDescriptor_t *x, problem *read);
miopenStatus_t check_output(const problem *of, const char *name, const miopenTensorDescriptor_t *y);
/* The shape matters only if the array is `used`. */
miopenStatus_t check_state(const problem *of, const char *name, const tensor *state, bool used);

/* `lengths` is [batch]. */
void count_lengths(const problem *of, int64_t *lengths);

/* These two write nothing, so that a call that is refused spoils neither space. */
miopenStatus_t divide_workspace(const problem *of, size_t weight_bytes, void *start, size_t bytes,
                                workspace *parts);
miopenStatus_t divide_reserve(const problem *of, void *start, size_t bytes, reserve *parts);

#endif
