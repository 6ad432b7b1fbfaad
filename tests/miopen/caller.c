/* caller.c: sets a case up, and makes the four calls. */
#include "caller.h"

#include "reference/reference.h"

#include <math.h>
#include <stdlib.h>

rnn_case usual_case(miopenRNNMode_t mode)
{
    return (rnn_case){.mode = mode,
                      .input = 3,
                      .hidden = 5,
                      .layers = 2,
                      .directions = 2,
                      .rows = {4, 4, 3, 1, 1}};
}

miopenStatus_t describe_rnn(const caller *the, miopenRNNBiasMode_t bias_mode)
{
    const rnn_case *is = &the->is;
    miopenRNNInputMode_t input = is->skips_input ? miopenRNNskip : miopenRNNlinear;
    miopenRNNDirectionMode_t direction =
        is->directions == 2 ? miopenRNNbidirection : miopenRNNunidirection;
    miopenStatus_t status =
        is->dropout > 0
            ? miopenSetRNNDescriptor_V2(the->rnn, is->hidden, is->layers, the->dropout, input,
                                        direction, is->mode, bias_mode, miopenRNNdefault,
                                        miopenFloat)
            : miopenSetRNNDescriptor(the->rnn, is->hidden, is->layers, input, direction, is->mode,
                                     bias_mode, miopenRNNdefault, miopenFloat);
    if (status != miopenStatusSuccess || !is->is_padded)
        return status;
    return miopenSetRNNPaddingMode(the->rnn, miopenRNNIOWithPadding);
}

void describe_tensor(const caller *the, miopenTensorDescriptor_t descriptor, const int *sizes)
{
    int padded[] = {1, 1, 1, 1, 1}, strides[] = {1, 1, 1, 1, 1}, rank = 0;
    for (; sizes[rank]; rank++)
        padded[rank] = sizes[rank];
    for (int axis = rank - 2; axis >= 0; axis--)
        strides[axis] = strides[axis + 1] * padded[axis + 1];
    ASSERT_SUCCESS(miopenSetTensorDescriptor(descriptor, miopenFloat,
                                             rank > the->is.rank ? rank : the->is.rank, padded,
                                             the->is.rank ? strides : NULL));
}

static miopenTensorDescriptor_t new_tensor(const caller *the, const int *sizes)
{
    miopenTensorDescriptor_t made;
    ASSERT_SUCCESS(miopenCreateTensorDescriptor(&made));
    if (sizes)
        describe_tensor(the, made, sizes);
    return made;
}

static void create_descriptors(caller *the)
{
    const rnn_case *is = &the->is;
    ASSERT_SUCCESS(miopenCreate(&the->handle));
    ASSERT_SUCCESS(miopenCreateDropoutDescriptor(&the->dropout));
    ASSERT_SUCCESS(miopenSetDropoutDescriptor(the->dropout, the->handle, is->dropout,
                                              &the->dropout_state, sizeof the->dropout_state,
                                              is->seed, false, false, MIOPEN_RNG_PSEUDO_XORWOW));
    ASSERT_SUCCESS(miopenCreateRNNDescriptor(&the->rnn));
    ASSERT_SUCCESS(describe_rnn(the, is->no_bias ? miopenRNNNoBias : miopenRNNwithBias));
    for (; the->steps < MOST_STEPS && is->rows[the->steps]; the->steps++) {
        int rows = is->rows[the->steps];
        the->x_desc[the->steps] = new_tensor(the, (int[]){rows, is->input, 0});
        the->y_desc[the->steps] = new_tensor(the, (int[]){rows, is->directions * is->hidden, 0});
    }
    the->state_desc =
        new_tensor(the, (int[]){is->layers * is->directions, the->batch, is->hidden, 0});
    the->gate_desc = new_tensor(the, NULL);
    the->w_desc = new_tensor(the, NULL);
    ASSERT_SUCCESS(miopenGetRNNParamsDescriptor(the->handle, the->rnn, the->x_desc[0], the->w_desc,
                                                miopenFloat));
}

static void ask_for_sizes(caller *the)
{
    size_t x_bytes, state_bytes, w_bytes;
    miopenHandle_t handle = the->handle;
    ASSERT_SUCCESS(miopenGetRNNParamsSize(handle, the->rnn, the->x_desc[0], &w_bytes, miopenFloat));
    ASSERT_SUCCESS(
        miopenGetRNNInputTensorSize(handle, the->rnn, the->steps, the->x_desc, &x_bytes));
    ASSERT_SUCCESS(
        miopenGetRNNHiddenTensorSize(handle, the->rnn, the->steps, the->x_desc, &state_bytes));
    ASSERT_SUCCESS(miopenGetRNNWorkspaceSize(handle, the->rnn, the->steps, the->x_desc,
                                             &the->workspace_bytes));
    ASSERT_SUCCESS(miopenGetRNNTrainingReserveSize(handle, the->rnn, the->steps, the->x_desc,
                                                   &the->reserve_bytes));
    size_t rows = 0;
    for (int step = 0; step < the->steps; step++)
        rows += the->is.rows[the->is.is_padded ? 0 : step];
    the->x_count = rows * the->is.input;
    the->y_count = rows * the->is.directions * the->is.hidden;
    the->state_count = (size_t)the->is.layers * the->is.directions * the->batch * the->is.hidden;
    the->w_count = w_bytes / sizeof(float);
    assert_int_equal(x_bytes, the->x_count * sizeof(float));
    assert_int_equal(state_bytes, the->state_count * sizeof(float));
    assert_int_equal(the->reserve_bytes % sizeof(float), 0); /* Caffe2 keeps it as floats */
}

static float *random_floats(caller *the, size_t count)
{
    float *values = heap_allocate(&the->heap, count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(reference_uniform(the->is.seed, the->heap.count, 0, i) - 0.5);
    return values;
}

static float *unwritten_floats(caller *the, size_t count)
{
    float *values = heap_allocate(&the->heap, count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = NAN;
    return values;
}

caller *open_caller(rnn_case is)
{
    caller *the = malloc(sizeof *the);
    if (!the)
        fail_test("there is no memory");
    *the = (caller){.is = is,
                    .batch = is.rows[0],
                    .gates = is.mode == miopenLSTM  ? 4
                             : is.mode == miopenGRU ? 3
                                                    : 1};
    create_descriptors(the);
    ask_for_sizes(the);
    float **given[] = {&the->hx, &the->cx, &the->dhy, &the->dcy};
    float **written[] = {&the->hy, &the->cy, &the->dhx, &the->dcx};
    for (int i = 0; i < 4; i++) {
        *given[i] = random_floats(the, the->state_count);
        *written[i] = unwritten_floats(the, the->state_count);
    }
    the->x = random_floats(the, the->x_count);
    the->w = random_floats(the, the->w_count);
    the->dy = random_floats(the, the->y_count);
    the->y = unwritten_floats(the, the->y_count);
    the->dx = unwritten_floats(the, the->x_count);
    the->dw = unwritten_floats(the, the->w_count);
    /* Aligned for a float and no more. */
    the->workspace = unwritten_floats(the, the->workspace_bytes / sizeof(float) + 1) + 1;
    the->reserve = unwritten_floats(the, the->reserve_bytes / sizeof(float) + 1) + 1;
    return the;
}

void close_caller(caller *the)
{
    for (int step = 0; step < MOST_STEPS; step++) {
        ASSERT_SUCCESS(miopenDestroyTensorDescriptor(the->x_desc[step]));
        ASSERT_SUCCESS(miopenDestroyTensorDescriptor(the->y_desc[step]));
    }
    ASSERT_SUCCESS(miopenDestroyTensorDescriptor(the->state_desc));
    ASSERT_SUCCESS(miopenDestroyTensorDescriptor(the->w_desc));
    ASSERT_SUCCESS(miopenDestroyTensorDescriptor(the->gate_desc));
    ASSERT_SUCCESS(miopenDestroyRNNDescriptor(the->rnn));
    ASSERT_SUCCESS(miopenDestroyDropoutDescriptor(the->dropout));
    ASSERT_SUCCESS(miopenDestroy(the->handle));
    heap_release(&the->heap);
    free(the);
}

miopenStatus_t infer(const caller *the)
{
    miopenTensorDescriptor_t state = the->state_desc;
    return miopenRNNForwardInference(the->handle, the->rnn, the->steps, the->x_desc, the->x, state,
                                     the->hx, state, the->cx, the->w_desc, the->w, the->y_desc,
                                     the->y, state, the->hy, state, the->cy, the->workspace,
                                     the->workspace_bytes);
}

miopenStatus_t forward(const caller *the)
{
    miopenTensorDescriptor_t state = the->state_desc;
    return miopenRNNForwardTraining(the->handle, the->rnn, the->steps, the->x_desc, the->x, state,
                                    the->hx, state, the->cx, the->w_desc, the->w, the->y_desc,
                                    the->y, state, the->hy, state, the->cy, the->workspace,
                                    the->workspace_bytes, the->reserve, the->reserve_bytes);
}

miopenStatus_t backward_data(const caller *the)
{
    miopenTensorDescriptor_t state = the->state_desc;
    return miopenRNNBackwardData(the->handle, the->rnn, the->steps, the->y_desc, the->y,
                                 the->y_desc, the->dy, state, the->dhy, state, the->dcy,
                                 the->w_desc, the->w, state, the->hx, state, the->cx, the->x_desc,
                                 the->dx, state, the->dhx, state, the->dcx, the->workspace,
                                 the->workspace_bytes, the->reserve, the->reserve_bytes);
}

miopenStatus_t backward_weights(const caller *the)
{
    return miopenRNNBackwardWeights(the->handle, the->rnn, the->steps, the->x_desc, the->x,
                                    the->state_desc, the->hx, the->y_desc, the->y, the->w_desc,
                                    the->dw, the->workspace, the->workspace_bytes, the->reserve,
                                    the->reserve_bytes);
}

void backward(const caller *the)
{
    ASSERT_SUCCESS(backward_data(the));
    ASSERT_SUCCESS(backward_weights(the));
}
