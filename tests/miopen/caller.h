/* caller.h: a program that uses MIOpen. Every buffer has just the size asked for, so that the
 * sanitizers see any stray access. */
#ifndef TESTS_MIOPEN_CALLER_H
#define TESTS_MIOPEN_CALLER_H

#include "reference/heap.h"
#include "support/harness.h"

#include <miopen/miopen.h>

#define ASSERT_SUCCESS(call) assert_int_equal(call, miopenStatusSuccess)

enum { MOST_STEPS = 6 };

typedef struct rnn_case {
    miopenRNNMode_t mode;
    int input, hidden, layers, directions;
    int rows[MOST_STEPS]; /* of each step, up to the first 0 */
    bool no_bias, skips_input, is_padded;
    int rank; /* to which trailing 1s pad the descriptors: Caffe2's is 3, and PyTorch's 5 */
    float dropout;
    uint64_t seed; /* of the values and of dropout */
} rnn_case;

typedef struct caller {
    rnn_case is;
    test_heap heap;
    int steps, batch, gates;
    size_t x_count, y_count, state_count, w_count;

    miopenHandle_t handle;
    miopenRNNDescriptor_t rnn;
    miopenDropoutDescriptor_t dropout;
    miopenTensorDescriptor_t x_desc[MOST_STEPS], y_desc[MOST_STEPS], state_desc, w_desc, gate_desc;
    uint64_t dropout_state;

    float *x, *hx, *cx, *w, *dy, *dhy, *dcy;  /* random */
    float *y, *hy, *cy, *dx, *dhx, *dcx, *dw; /* NaN until they are written */
    void *workspace, *reserve;
    size_t workspace_bytes, reserve_bytes;
} caller;

/* Two bidirectional layers with I = 3 and H = 5, on a ragged batch. */
rnn_case usual_case(miopenRNNMode_t mode);
caller *open_caller(rnn_case is);
void close_caller(caller *the);

miopenStatus_t describe_rnn(const caller *the, miopenRNNBiasMode_t bias_mode);
/* `sizes` ends with a 0. */
void describe_tensor(const caller *the, miopenTensorDescriptor_t descriptor, const int *sizes);

miopenStatus_t infer(const caller *the);
miopenStatus_t forward(const caller *the);
miopenStatus_t backward_data(const caller *the);
miopenStatus_t backward_weights(const caller *the);
void backward(const caller *the);

/* expected.c. These compare with the float64 reference. */
void assert_outputs_correct(const caller *the);
void assert_all_correct(const caller *the);

/* Where MIOpen's rnn.cpp puts a gate, in elements, and how many it has. */
typedef struct gate_place {
    size_t offset, count;
} gate_place;

gate_place miopen_place(const caller *the, int layer, int id, bool is_bias);
/* The ID, in MIOpen, of the gate that PyTorch and cuDNN have as number `id`. */
int miopen_id(const caller *the, int id);

#endif
