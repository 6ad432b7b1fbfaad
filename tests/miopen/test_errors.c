/* test_errors.c: what MIOpen's API refuses, with which status and message. */
#include "caller.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static FILE *captured;
static int real_stderr;

static void capture_stderr(void)
{
    captured = tmpfile();
    real_stderr = dup(STDERR_FILENO);
    if (!captured || real_stderr < 0 || dup2(fileno(captured), STDERR_FILENO) < 0)
        fail_test("standard error can't be captured");
}

static void assert_said(miopenStatus_t status, miopenStatus_t expected, const char *words)
{
    char said[1024] = "";
    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    bool said_something = pread(fileno(captured), said, sizeof said - 1, 0) > 0;
    fclose(captured);
    if (status != expected || !said_something || !strstr(said, words))
        fail_test("got %s, \"%s\"; expected %s, \"%s\"", miopenGetErrorString(status), said,
                  miopenGetErrorString(expected), words);
}

#define ASSERT_FAILS(call, status, words) (capture_stderr(), assert_said(call, status, words))
#define ASSERT_BAD(call, words) ASSERT_FAILS(call, miopenStatusBadParm, words)

/* Makes the call with one of the caller's fields changed. */
#define ASSERT_FAILS_WITH(field, value, call, status, words)                                       \
    do {                                                                                           \
        caller changed = *the;                                                                     \
        changed.field = value;                                                                     \
        ASSERT_FAILS(call(&changed), status, words);                                               \
    } while (0)
#define ASSERT_BAD_WITH(field, value, call, words)                                                 \
    ASSERT_FAILS_WITH(field, value, call, miopenStatusBadParm, words)

TEST(tensor_descriptors_are_checked)
{
    miopenTensorDescriptor_t made;
    ASSERT_BAD(miopenCreateTensorDescriptor(NULL), "MIOpen Error: tensorDesc is NULL");
    ASSERT_SUCCESS(miopenCreateTensorDescriptor(&made));
    int fine[] = {2, 3}, zero[] = {2, 0}, huge[] = {INT_MAX, INT_MAX, 2}, strides[3];
    ASSERT_FAILS(miopenSetTensorDescriptor(made, miopenFloat, 9, fine, NULL),
                 miopenStatusInvalidValue, "nbDims is 9, expected 1 to 8");
    ASSERT_FAILS(miopenSetTensorDescriptor(made, miopenFloat, 2, NULL, NULL),
                 miopenStatusInvalidValue, "dimsA is NULL");
    ASSERT_BAD(miopenSetTensorDescriptor(made, miopenFloat + 3, 2, fine, NULL), "dataType is 4");
    ASSERT_BAD(miopenSetTensorDescriptor(made, miopenFloat, 2, zero, NULL), "dimsA[1] is 0");
    ASSERT_BAD(miopenSetTensorDescriptor(made, miopenFloat, 2, fine, zero), "stridesA[1] is 0");
    ASSERT_BAD(miopenSetTensorDescriptor(made, miopenFloat, 3, huge, NULL), "at most 2^56");
    huge[0] = 1;
    ASSERT_SUCCESS(miopenSetTensorDescriptor(made, miopenFloat, 3, huge, NULL));
    ASSERT_BAD(miopenGetTensorDescriptor(made, NULL, NULL, strides),
               "stridesA[0] would be 4294967294");
    ASSERT_SUCCESS(miopenDestroyTensorDescriptor(made));
}

TEST(each_field_of_an_rnn_descriptor_is_range_checked)
{
    static const struct {
        int field, value;
        const char *words;
    } examples[] = {{0, 0, "hsize is 0, expected 1 to 16777216"},
                    {1, 4097, "nlayers is 4097, expected 1 to 4096"},
                    {2, 2, "inMode is 2"},
                    {3, -1, "direction is -1"},
                    {4, 4, "rnnMode is 4"},
                    {5, 2, "biasMode is 2, expected 0 to 1"}, /* cuDNN's value for two biases */
                    {6, 2, "algo is 2"},
                    {7, miopenDouble, "dataType is 6, expected miopenHalf or miopenFloat"}};
    caller *the = open_caller(usual_case(miopenLSTM));
    for (size_t i = 0; i < sizeof examples / sizeof *examples; i++) {
        int f[] = {1, 1, 0, 0, 0, 0, 0, 0};
        f[examples[i].field] = examples[i].value;
        ASSERT_BAD(miopenSetRNNDescriptor(the->rnn, f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7]),
                   examples[i].words);
    }
    ASSERT_BAD(miopenSetRNNPaddingMode(the->rnn, miopenRNNIOWithPadding + 1), "paddingMode is 2");
    ASSERT_SUCCESS(infer(the));
    assert_outputs_correct(the);

    miopenRNNDescriptor_t unset;
    ASSERT_SUCCESS(miopenCreateRNNDescriptor(&unset));
    ASSERT_BAD_WITH(rnn, unset, infer, "rnnDesc is empty");
    ASSERT_SUCCESS(miopenDestroyRNNDescriptor(unset));
    close_caller(the);
}

static miopenStatus_t set_dropout(caller *the, float rate, void *states, size_t bytes, bool masks)
{
    return miopenSetDropoutDescriptor(the->dropout, the->handle, rate, states, bytes, 0, masks,
                                      false, MIOPEN_RNG_PSEUDO_XORWOW);
}

TEST(dropout_descriptors_are_checked)
{
    caller *the = open_caller(usual_case(miopenLSTM));
    void *states = &the->dropout_state;
    ASSERT_BAD(set_dropout(the, 1.5f, states, 8, false), "dropout is 1.5, expected 0 to 1");
    ASSERT_BAD(set_dropout(the, NAN, states, 8, false), "dropout is nan");
    ASSERT_BAD(set_dropout(the, 0.5f, NULL, 8, false), "states is NULL");
    ASSERT_BAD(set_dropout(the, 0.5f, states, 4, false), "stateSizeInBytes is 4");
    ASSERT_FAILS(set_dropout(the, 0.5f, states, 8, true), miopenStatusNotImplemented, "use_mask");
    ASSERT_SUCCESS(set_dropout(the, 0, NULL, 0, false));
    close_caller(the);
}

static void assert_gate_refused(const caller *the, int layer, int id, const char *words)
{
    miopenHandle_t handle = the->handle;
    miopenRNNDescriptor_t rnn = the->rnn;
    miopenTensorDescriptor_t x = the->x_desc[0], w = the->w_desc, gate = the->gate_desc;
    size_t number;
    ASSERT_BAD(miopenGetRNNLayerParamSize(handle, rnn, layer, x, id, &number), words);
    ASSERT_BAD(miopenGetRNNLayerBiasSize(handle, rnn, layer, id, &number), words);
    ASSERT_BAD(miopenGetRNNLayerParamOffset(rnn, layer, x, id, gate, &number), words);
    ASSERT_BAD(miopenGetRNNLayerBiasOffset(rnn, layer, x, id, gate, &number), words);
    ASSERT_BAD(miopenGetRNNLayerParam(handle, rnn, layer, x, w, the->w, id, gate, the->dw), words);
    ASSERT_BAD(miopenGetRNNLayerBias(handle, rnn, layer, x, w, the->w, id, gate, the->dw), words);
    ASSERT_BAD(miopenSetRNNLayerParam(handle, rnn, layer, x, w, the->w, id, gate, the->dw), words);
    ASSERT_BAD(miopenSetRNNLayerBias(handle, rnn, layer, x, w, the->w, id, gate, the->dw), words);
}

TEST(layers_and_ids_are_range_checked)
{
    caller *the = open_caller(usual_case(miopenGRU));
    assert_gate_refused(the, 4, 0, "layer is 4, expected 0 to 3");
    assert_gate_refused(the, -1, 0, "layer is -1, expected 0 to 3");
    assert_gate_refused(the, 0, 6, "ID is 6, expected 0 to 5");
    assert_gate_refused(the, 0, -1, "ID is -1, expected 0 to 5");
    close_caller(the);
}

static miopenStatus_t get_first_matrix(const caller *the)
{
    return miopenGetRNNLayerParam(the->handle, the->rnn, 0, the->x_desc[0], the->w_desc, the->w, 0,
                                  the->gate_desc, the->dw);
}

static miopenStatus_t set_first_matrix(const caller *the)
{
    return miopenSetRNNLayerParam(the->handle, the->rnn, 0, the->x_desc[0], the->w_desc, the->w, 0,
                                  the->gate_desc, the->dw);
}

TEST(gates_must_exist_and_fit)
{
    caller *the = open_caller(usual_case(miopenLSTM));
    size_t bytes;
    ASSERT_BAD(miopenGetRNNParamsSize(the->handle, the->rnn, the->x_desc[0], &bytes, miopenHalf),
               "dtype is 0, expected 1");
    ASSERT_BAD(set_first_matrix(the), "paramDesc is empty");
    describe_tensor(the, the->gate_desc, (int[]){3, 5, 0});
    ASSERT_BAD(set_first_matrix(the), "paramDesc is [3, 5], expected [5, 3]");
    ASSERT_BAD_WITH(dw, NULL, set_first_matrix, "layerParam is NULL");
    ASSERT_BAD_WITH(w, NULL, get_first_matrix, "w is NULL");
    ASSERT_BAD_WITH(gate_desc, NULL, get_first_matrix, "paramDesc is NULL");
    ASSERT_BAD_WITH(w_desc, the->gate_desc, get_first_matrix,
                    "wDesc is [3, 5], expected at least 1080 elements");

    the->is.skips_input = true;
    ASSERT_SUCCESS(describe_rnn(the, miopenRNNwithBias));
    ASSERT_BAD(infer(the), "xDesc has an input size of 3, expected 5");
    describe_tensor(the, the->x_desc[0], (int[]){1, 5, 0});
    ASSERT_BAD(get_first_matrix(the), "layer 0 has no input matrices");
    ASSERT_BAD(set_first_matrix(the), "layer 0 has no input matrices");
    close_caller(the);
}

TEST(a_forward_call_is_checked_before_it_writes)
{
    caller *the = open_caller(usual_case(miopenLSTM));
    miopenTensorDescriptor_t odd = the->gate_desc;
    ASSERT_BAD_WITH(handle, NULL, infer, "handle is NULL");
    ASSERT_BAD_WITH(rnn, NULL, infer, "rnnDesc is NULL");
    ASSERT_BAD_WITH(steps, 0, infer, "sequenceLen is 0");
    ASSERT_BAD_WITH(x, NULL, infer, "x is NULL");
    ASSERT_BAD_WITH(w, NULL, infer, "w is NULL");
    ASSERT_BAD_WITH(y, NULL, forward, "y is NULL");
    ASSERT_BAD_WITH(x_desc[2], NULL, infer, "xDesc[2] is NULL");
    ASSERT_BAD_WITH(x_desc[2], odd, infer, "xDesc[2] is empty");
    ASSERT_BAD_WITH(state_desc, NULL, infer, "hxDesc is NULL");
    ASSERT_BAD_WITH(x_desc[4], the->x_desc[0], infer,
                    "xDesc[4] has 4 rows, expected at most the 1");
    ASSERT_BAD_WITH(y_desc[3], the->y_desc[0], infer, "yDesc[3] is [4, 10], expected [1, 10]");
    describe_tensor(the, odd, (int[]){4, 5, 0});
    ASSERT_BAD_WITH(x_desc[1], odd, infer, "xDesc[1] is [4, 5], expected [4, 3]");
    ASSERT_BAD_WITH(y_desc[0], odd, infer, "yDesc[0] is [4, 5], expected [4, 10]");
    ASSERT_BAD_WITH(w_desc, odd, forward, "wDesc is [4, 5], expected at least 1080 elements");
    describe_tensor(the, odd, (int[]){2, 4, 5, 0});
    ASSERT_BAD_WITH(state_desc, odd, infer, "hxDesc is [2, 4, 5], expected [4, 4, 5]");
    describe_tensor(the, odd, (int[]){4, 0});
    ASSERT_BAD_WITH(x_desc[0], odd, infer, "xDesc has 1 axis");
    ASSERT_SUCCESS(miopenSetTensorDescriptor(odd, miopenHalf, 2, (int[]){4, 3}, NULL));
    ASSERT_BAD_WITH(x_desc[1], odd, infer, "xDesc[1] has type miopenHalf, expected miopenFloat");
    ASSERT_SUCCESS(miopenSetTensorDescriptor(odd, miopenFloat, 2, (int[]){4, 3}, (int[]){8, 1}));
    ASSERT_BAD_WITH(x_desc[0], odd, infer, "xDesc[0] has strides [8, 1], expected [3, 1]");

    ASSERT_FAILS_WITH(workspace_bytes, the->workspace_bytes - 1, infer, miopenStatusUnknownError,
                      "workSpaceNumBytes is");
    ASSERT_FAILS_WITH(reserve_bytes, the->reserve_bytes - 1, forward, miopenStatusUnknownError,
                      "reserveSpaceNumBytes is");
    ASSERT_BAD_WITH(workspace, NULL, infer, "workSpace is NULL");
    ASSERT_BAD_WITH(reserve, NULL, forward, "reserveSpace is NULL");
    ASSERT_BAD_WITH(workspace, (char *)the->workspace - 1, infer, "expected a multiple of 4");
    assert_true(isnan(the->y[0]) && isnan(the->hy[0]) && isnan(the->cy[0]));
    close_caller(the);
}

TEST(sizes_that_would_overflow_are_refused)
{
    caller *the = open_caller(usual_case(miopenLSTM));
    size_t bytes;
    for (int step = 0; step < the->steps; step++)
        describe_tensor(the, the->x_desc[step], (int[]){INT_MAX, 1 << 24, 0});
    ASSERT_BAD(miopenGetRNNTrainingReserveSize(the->handle, the->rnn, 5, the->x_desc, &bytes),
               "at most 2^56 elements");
    the->is.hidden = 1 << 24;
    the->is.layers = 4096;
    ASSERT_SUCCESS(describe_rnn(the, miopenRNNwithBias));
    ASSERT_BAD(miopenGetRNNParamsSize(the->handle, the->rnn, the->x_desc[0], &bytes, miopenFloat),
               "2^60");
    close_caller(the);
}

TEST(backward_calls_need_their_own_forward_call)
{
    caller *the = open_caller(usual_case(miopenLSTM));
    ASSERT_BAD(backward_data(the), "reserveSpace holds no forward call");
    ASSERT_SUCCESS(forward(the));
    ASSERT_BAD(backward_weights(the), "workSpace has no gradient");
    ASSERT_BAD_WITH(dy, NULL, backward_data, "dy is NULL");
    ASSERT_BAD_WITH(dx, NULL, backward_data, "dx is NULL");
    ASSERT_BAD_WITH(steps, 4, backward_data, "is from 5 steps of 4 rows, expected 4 of 4");
    ASSERT_SUCCESS(backward_data(the));
    ASSERT_BAD_WITH(dw, NULL, backward_weights, "dw is NULL");
    ASSERT_SUCCESS(describe_rnn(the, miopenRNNNoBias));
    ASSERT_BAD(backward_weights(the), "rnnDesc has biasMode 0, expected 1");
    ASSERT_SUCCESS(describe_rnn(the, miopenRNNwithBias));
    ASSERT_SUCCESS(infer(the));
    ASSERT_BAD(backward_weights(the), "workSpace has no gradient");

    rnn_case reordered = the->is;
    memcpy(reordered.rows, (int[MOST_STEPS]){4, 3, 3, 2, 1}, sizeof reordered.rows);
    caller *others[] = {open_caller(reordered), open_caller(usual_case(miopenGRU))};
    ASSERT_SUCCESS(forward(others[0]));
    ASSERT_SUCCESS(forward(others[1]));
    ASSERT_BAD_WITH(reserve, others[0]->reserve, backward_data, "other numbers of rows");
    ASSERT_BAD_WITH(reserve, others[1]->reserve, backward_data, "an RNN of another kind");
    close_caller(others[0]);
    close_caller(others[1]);
    close_caller(the);
}

TEST(a_refused_call_spoils_no_gradient_in_a_shared_workspace)
{
    caller *the = open_caller(usual_case(miopenLSTM));
    caller *small = open_caller(usual_case(miopenRNNTANH));
    small->workspace = the->workspace;
    ASSERT_SUCCESS(forward(small));
    ASSERT_SUCCESS(forward(the));
    ASSERT_SUCCESS(backward_data(small));
    ASSERT_SUCCESS(backward_data(the));
    ASSERT_BAD(backward_weights(small), "workSpace has no gradient for this reserveSpace");
    ASSERT_SUCCESS(backward_weights(the));
    assert_all_correct(the);
    close_caller(small);
    close_caller(the);
}

TEST(a_missing_device_fails_the_first_handle)
{
    miopenHandle_t handle;
    setenv("ANYRNN_DEVICE", "hip", 1);
    ASSERT_FAILS(miopenCreate(&handle), miopenStatusUnsupportedOp, "ANYRNN_DEVICE) is \"hip\"");
    assert_null(handle);
    unsetenv("ANYRNN_DEVICE");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_missing_device_fails_the_first_handle),
        cmocka_unit_test(tensor_descriptors_are_checked),
        cmocka_unit_test(each_field_of_an_rnn_descriptor_is_range_checked),
        cmocka_unit_test(dropout_descriptors_are_checked),
        cmocka_unit_test(layers_and_ids_are_range_checked),
        cmocka_unit_test(gates_must_exist_and_fit),
        cmocka_unit_test(a_forward_call_is_checked_before_it_writes),
        cmocka_unit_test(sizes_that_would_overflow_are_refused),
        cmocka_unit_test(backward_calls_need_their_own_forward_call),
        cmocka_unit_test(a_refused_call_spoils_no_gradient_in_a_shared_workspace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
