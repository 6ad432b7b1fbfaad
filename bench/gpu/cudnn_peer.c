/* cudnn_peer.c: one of cuDNN's algorithms as a contender. */
#include "contender.h"

#include "failure.h"
#include "program.h"

#include <cudnn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Any call that depends on the algorithm may refuse it. The others are required. */
#define ACCEPTED(call) accepted(call, #call)
#define REQUIRE_CUDNN(call) require_cudnn(call, #call)

typedef struct peer {
    const problem *posed;
    cudnnDropoutDescriptor_t dropout;
    cudnnRNNDescriptor_t rnn;
    cudnnRNNDataDescriptor_t inputs, outputs;
    cudnnTensorDescriptor_t states, matrix, bias;
    cudnnForwardMode_t mode;
    int32_t *lengths; /* in device memory, like those below */
    void *weights, *weight_gradients, *workspace, *reserve;
    size_t weight_bytes, workspace_bytes, reserve_bytes;
} peer;

static cudnnHandle_t handle;

static bool accepted(cudnnStatus_t status, const char *call)
{
    return status == CUDNN_STATUS_SUCCESS ||
           fail("%.*s: %s", (int)strcspn(call, "("), call, cudnnGetErrorString(status));
}

static void require_cudnn(cudnnStatus_t status, const char *call)
{
    if (status != CUDNN_STATUS_SUCCESS)
        die(EXIT_FAILURE, "%.*s: %s", (int)strcspn(call, "("), call, cudnnGetErrorString(status));
}

static peer *create_peer(void)
{
    if (!handle) {
        REQUIRE_CUDNN(cudnnCreate(&handle));
        REQUIRE_CUDNN(cudnnSetStream(handle, gpu_stream()));
    }
    peer *self = allocate(1, sizeof *self);
    REQUIRE_CUDNN(cudnnCreateDropoutDescriptor(&self->dropout));
    REQUIRE_CUDNN(cudnnSetDropoutDescriptor(self->dropout, handle, 0, NULL, 0, 0));
    REQUIRE_CUDNN(cudnnCreateRNNDescriptor(&self->rnn));
    REQUIRE_CUDNN(cudnnCreateRNNDataDescriptor(&self->inputs));
    REQUIRE_CUDNN(cudnnCreateRNNDataDescriptor(&self->outputs));
    REQUIRE_CUDNN(cudnnCreateTensorDescriptor(&self->states));
    REQUIRE_CUDNN(cudnnCreateTensorDescriptor(&self->matrix));
    REQUIRE_CUDNN(cudnnCreateTensorDescriptor(&self->bias));
    return self;
}

static void destroy(void *state)
{
    peer *self = state;
    REQUIRE_CUDNN(cudnnDestroyTensorDescriptor(self->bias));
    REQUIRE_CUDNN(cudnnDestroyTensorDescriptor(self->matrix));
    REQUIRE_CUDNN(cudnnDestroyTensorDescriptor(self->states));
    REQUIRE_CUDNN(cudnnDestroyRNNDataDescriptor(self->outputs));
    REQUIRE_CUDNN(cudnnDestroyRNNDataDescriptor(self->inputs));
    REQUIRE_CUDNN(cudnnDestroyRNNDescriptor(self->rnn));
    REQUIRE_CUDNN(cudnnDestroyDropoutDescriptor(self->dropout));
    free(self);
}

static cudnnDataType_t data_type(const precision *in)
{
    if (in->type == ANYRNN_FLOAT32)
        return CUDNN_DATA_FLOAT;
    return in->type == ANYRNN_FLOAT16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

static cudnnMathType_t math_type(const precision *in)
{
    if (in->type != ANYRNN_FLOAT32)
        return CUDNN_TENSOR_OP_MATH;
    return in->tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
}

static bool describe_layers(peer *self, const shape *of, const precision *in, algorithm chosen)
{
    static const cudnnRNNAlgo_t algorithms[ALGORITHMS] = {
        [STANDARD] = CUDNN_RNN_ALGO_STANDARD,
        [STATIC] = CUDNN_RNN_ALGO_PERSIST_STATIC,
        [SMALL_H] = CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H,
        [DYNAMIC] = CUDNN_RNN_ALGO_PERSIST_DYNAMIC,
    };
    static const cudnnRNNMode_t cells[] = {
        [ANYRNN_LSTM] = CUDNN_LSTM,
        [ANYRNN_GRU] = CUDNN_GRU,
        [ANYRNN_RNN_TANH] = CUDNN_RNN_TANH,
        [ANYRNN_RNN_RELU] = CUDNN_RNN_RELU,
    };
    int32_t hidden = (int32_t)of->hidden;
    if (!ACCEPTED(cudnnSetRNNDescriptor_v8(
            self->rnn, algorithms[chosen], cells[of->kind->cell], CUDNN_RNN_DOUBLE_BIAS,
            of->directions == 2 ? CUDNN_BIDIRECTIONAL : CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT,
            data_type(in), CUDNN_DATA_FLOAT, math_type(in), (int32_t)of->input, hidden, hidden,
            (int32_t)of->layers, self->dropout, CUDNN_RNN_PADDED_IO_DISABLED)))
        return false;
    return chosen != DYNAMIC || ACCEPTED(cudnnBuildRNNDynamic(handle, self->rnn, (int)of->batch));
}

static void describe_arrays(peer *self)
{
    const shape *of = self->posed->shape;
    cudnnDataType_t type = data_type(self->posed->precision);
    int steps = (int)of->steps;
    int batch = (int)of->batch;
    int hidden = (int)of->hidden;
    int *lengths = allocate(batch, sizeof *lengths);
    for (int row = 0; row < batch; row++)
        lengths[row] = (int)self->posed->lengths[row];
    self->lengths = gpu_allocate(batch * (int64_t)sizeof *lengths, 0);
    gpu_copy(self->lengths, lengths, batch * (int64_t)sizeof *lengths);
    gpu_wait();

    cudnnRNNDataLayout_t packed = CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED;
    REQUIRE_CUDNN(cudnnSetRNNDataDescriptor(self->inputs, type, packed, steps, batch,
                                            (int)of->input, lengths, NULL));
    REQUIRE_CUDNN(cudnnSetRNNDataDescriptor(self->outputs, type, packed, steps, batch,
                                            (int)of->directions * hidden, lengths, NULL));
    free(lengths);
    const int sizes[] = {(int)(of->layers * of->directions), batch, hidden};
    const int strides[] = {batch * hidden, hidden, 1};
    REQUIRE_CUDNN(cudnnSetTensorNdDescriptor(self->states, type, 3, sizes, strides));
}

typedef enum way { TO_CUDNN, FROM_CUDNN } way;

static void copy_gate(array parameter, int64_t gate, int64_t gates, void *theirs, way going)
{
    int64_t bytes = parameter.bytes / gates;
    char *ours = parameter.data + gate * bytes;
    gpu_copy(going == TO_CUDNN ? theirs : ours, going == TO_CUDNN ? ours : theirs, bytes);
}

/* cuDNN numbers a layer's matrices gate by gate in PyTorch's order, those of the input first. */
static void copy_parameters(const peer *self, array all, void *space, way going)
{
    const problem *posed = self->posed;
    int32_t gates = (int32_t)posed->shape->kind->gates;
    for (int32_t layer = 0; layer < posed->shape->layers * posed->shape->directions; layer++) {
        for (int32_t id = 0; id < 2 * gates; id++) {
            void *matrix = NULL;
            void *bias = NULL;
            REQUIRE_CUDNN(cudnnGetRNNWeightParams(handle, self->rnn, layer, self->weight_bytes,
                                                  space, id, self->matrix, &matrix, self->bias,
                                                  &bias));
            int32_t index = layer * PARAMETER_KINDS + id / gates;
            array matrices = problem_parameter(posed, all, index + WEIGHT_IH);
            array biases = problem_parameter(posed, all, index + BIAS_IH);
            copy_gate(matrices, id % gates, gates, matrix, going);
            copy_gate(biases, id % gates, gates, bias, going);
        }
    }
}

static bool allocate_spaces(peer *self)
{
    bool training = self->posed->shape->training;
    self->mode = training ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE;
    if (!ACCEPTED(cudnnGetRNNWeightSpaceSize(handle, self->rnn, &self->weight_bytes)) ||
        !ACCEPTED(cudnnGetRNNTempSpaceSizes(handle, self->rnn, self->mode, self->inputs,
                                            &self->workspace_bytes, &self->reserve_bytes)))
        return false;
    self->weights = gpu_allocate((int64_t)self->weight_bytes, 0);
    self->weight_gradients = gpu_allocate(training ? (int64_t)self->weight_bytes : 0, 0);
    self->workspace = gpu_allocate((int64_t)self->workspace_bytes, 0);
    self->reserve = gpu_allocate((int64_t)self->reserve_bytes, 0);
    copy_parameters(self, self->posed->parameters, self->weights, TO_CUDNN);
    return true;
}

static bool forward(const peer *self)
{
    const problem *posed = self->posed;
    return ACCEPTED(cudnnRNNForward(
        handle, self->rnn, self->mode, self->lengths, self->inputs, posed->input.data,
        self->outputs, posed->output.data, self->states, NULL, posed->final_hidden.data,
        self->states, NULL, posed->final_cell.data, self->weight_bytes, self->weights,
        self->workspace_bytes, self->workspace, self->reserve_bytes, self->reserve));
}

static bool backward_to_input(const peer *self)
{
    const problem *posed = self->posed;
    return ACCEPTED(cudnnRNNBackwardData_v8(
        handle, self->rnn, self->lengths, self->outputs, posed->output.data,
        posed->output_gradient.data, self->inputs, posed->input_gradient.data, self->states, NULL,
        NULL, NULL, self->states, NULL, NULL, NULL, self->weight_bytes, self->weights,
        self->workspace_bytes, self->workspace, self->reserve_bytes, self->reserve));
}

/* cuDNN can only add to the gradients: it declares CUDNN_WGRAD_MODE_SET but does not support it. */
static bool backward_to_weights(const peer *self)
{
    const problem *posed = self->posed;
    cudaError_t status =
        cudaMemsetAsync(self->weight_gradients, 0, self->weight_bytes, gpu_stream());
    if (status != cudaSuccess)
        return fail("cudaMemsetAsync: %s", cudaGetErrorString(status));
    return ACCEPTED(cudnnRNNBackwardWeights_v8(
        handle, self->rnn, CUDNN_WGRAD_MODE_ADD, self->lengths, self->inputs, posed->input.data,
        self->states, NULL, self->outputs, posed->output.data, self->weight_bytes,
        self->weight_gradients, self->workspace_bytes, self->workspace, self->reserve_bytes,
        self->reserve));
}

static bool call(void *state)
{
    const peer *self = state;
    bool training = self->posed->shape->training;
    return forward(self) && (!training || (backward_to_input(self) && backward_to_weights(self)));
}

static void collect(void *state)
{
    const peer *self = state;
    if (self->posed->shape->training)
        copy_parameters(self, self->posed->parameter_gradients, self->weight_gradients, FROM_CUDNN);
}

static int64_t working_bytes(const void *state)
{
    const peer *self = state;
    return (int64_t)(self->workspace_bytes + self->reserve_bytes);
}

bool cudnn_contender(const problem *posed, algorithm chosen, contender *made)
{
    peer *self = create_peer();
    *made = (contender){self, call, collect, working_bytes, destroy};
    self->posed = posed;
    describe_arrays(self);
    return describe_layers(self, posed->shape, posed->precision, chosen) && allocate_spaces(self);
}

void cudnn_compile(const shape *of, const precision *in)
{
    peer *self = create_peer();
    describe_layers(self, of, in, DYNAMIC);
    destroy(self);
}

const char *cudnn_version(void)
{
    static char text[64];
    size_t version = cudnnGetVersion();
    snprintf(text, sizeof text, "%zu.%zu.%zu", version / 10000, version / 100 % 100, version % 100);
    return text;
}
