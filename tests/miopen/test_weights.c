/* test_weights.c: MIOpen's descriptors and parameter queries, as the frameworks make them. */
#include "caller.h"

#include <string.h>

static void assert_described(miopenTensorDescriptor_t descriptor, int rank, int rows, int columns)
{
    int found_rank, sizes[] = {-1, -1, -1}, strides[] = {-1, -1, -1};
    miopenDataType_t type;
    ASSERT_SUCCESS(miopenGetTensorDescriptorSize(descriptor, &found_rank));
    ASSERT_SUCCESS(miopenGetTensorDescriptor(descriptor, &type, sizes, strides));
    assert_int_equal(found_rank, rank);
    assert_int_equal(type, miopenFloat);
    assert_memory_equal(sizes, ((int[]){rows, rank == 2 ? columns : -1, -1}), sizeof sizes);
    assert_memory_equal(strides, ((int[]){columns, rank == 2 ? 1 : -1, -1}), sizeof strides);
}

/* The numbers are worked out by hand from MIOpen's formulas. */
TEST(tensorflow_asks_for_the_size_and_then_the_descriptor)
{
    static const struct {
        miopenRNNMode_t mode;
        int input, layers, directions;
        bool no_bias, skips_input;
        int rows, columns;
    } examples[] = {{miopenLSTM, 3, 2, 2, false, false, 27, 40},
                    {miopenGRU, 7, 3, 1, false, false, 38, 15},
                    {miopenRNNTANH, 3, 1, 2, true, false, 8, 10},
                    {miopenLSTM, 5, 2, 1, false, true, 19, 20}};
    for (size_t i = 0; i < sizeof examples / sizeof *examples; i++) {
        miopenHandle_t handle;
        miopenRNNDescriptor_t rnn;
        miopenTensorDescriptor_t input, parameters;
        size_t bytes, described_bytes;
        ASSERT_SUCCESS(miopenCreateWithStream(&handle, NULL));
        ASSERT_SUCCESS(miopenCreateRNNDescriptor(&rnn));
        ASSERT_SUCCESS(miopenSetRNNDescriptor(rnn, 5, examples[i].layers, examples[i].skips_input,
                                              examples[i].directions - 1, examples[i].mode,
                                              !examples[i].no_bias, miopenRNNdefault, miopenFloat));
        ASSERT_SUCCESS(miopenCreateTensorDescriptor(&input));
        ASSERT_SUCCESS(
            miopenSetTensorDescriptor(input, miopenFloat, 2, (int[]){1, examples[i].input}, NULL));
        ASSERT_SUCCESS(miopenGetRNNParamsSize(handle, rnn, input, &bytes, miopenFloat));
        ASSERT_SUCCESS(miopenCreateTensorDescriptor(&parameters));
        ASSERT_SUCCESS(miopenGetRNNParamsDescriptor(handle, rnn, input, parameters, miopenFloat));
        ASSERT_SUCCESS(miopenDestroyTensorDescriptor(input));

        assert_int_equal(bytes, sizeof(float) * examples[i].rows * examples[i].columns);
        assert_described(parameters, 2, examples[i].rows, examples[i].columns);
        ASSERT_SUCCESS(miopenGetTensorNumBytes(parameters, &described_bytes));
        assert_int_equal(described_bytes, bytes);
        ASSERT_SUCCESS(miopenDestroyTensorDescriptor(parameters));
        ASSERT_SUCCESS(miopenDestroyRNNDescriptor(rnn));
        ASSERT_SUCCESS(miopenDestroy(handle));
    }
}

static size_t offset_of(const caller *the, int layer, int id, bool is_bias)
{
    size_t offset;
    ASSERT_SUCCESS((is_bias ? miopenGetRNNLayerBiasOffset : miopenGetRNNLayerParamOffset)(
        the->rnn, layer, the->x_desc[0], id, the->gate_desc, &offset));
    return offset;
}

static size_t size_of(const caller *the, int layer, int id, bool is_bias)
{
    size_t bytes;
    ASSERT_SUCCESS(is_bias ? miopenGetRNNLayerBiasSize(the->handle, the->rnn, layer, id, &bytes)
                           : miopenGetRNNLayerParamSize(the->handle, the->rnn, layer,
                                                        the->x_desc[0], id, &bytes));
    return bytes;
}

static void get_gate(const caller *the, int layer, int id, bool is_bias, float *values)
{
    ASSERT_SUCCESS((is_bias ? miopenGetRNNLayerBias : miopenGetRNNLayerParam)(
        the->handle, the->rnn, layer, the->x_desc[0], the->w_desc, the->w, id, the->gate_desc,
        values));
}

static void set_gate(const caller *the, int layer, int id, bool is_bias, const float *values)
{
    ASSERT_SUCCESS((is_bias ? miopenSetRNNLayerBias : miopenSetRNNLayerParam)(
        the->handle, the->rnn, layer, the->x_desc[0], the->w_desc, the->w, id, the->gate_desc,
        values));
}

TEST(offsets_count_elements)
{
    caller *the = open_caller(usual_case(miopenLSTM));
    assert_int_equal(offset_of(the, 1, 0, false), 60);
    assert_described(the->gate_desc, 2, 5, 3);
    assert_int_equal(offset_of(the, 3, 2, false), 620);
    assert_described(the->gate_desc, 2, 5, 10);
    assert_int_equal(offset_of(the, 0, 0, true), 920);
    assert_int_equal(offset_of(the, 1, 0, true), 940);
    assert_described(the->gate_desc, 1, 5, 1);
    close_caller(the);
}

/* Into the same place of `other`, whose w starts as zeros. */
static void copy_gate(caller *the, const caller *other, int layer, int id, bool is_bias)
{
    gate_place place = miopen_place(the, layer, id, is_bias);
    size_t bytes = size_of(the, layer, id, is_bias);
    assert_int_equal(bytes, place.count * sizeof(float));
    if (bytes == 0)
        return;
    float *gate = heap_allocate(&the->heap, bytes, 1);
    get_gate(the, layer, id, is_bias, gate);
    assert_memory_equal(gate, the->w + place.offset, bytes);
    int sizes[] = {1, 1, 1}, strides[] = {1, 1, 1};
    miopenDataType_t type;
    ASSERT_SUCCESS(miopenGetTensorDescriptor(the->gate_desc, &type, sizes, strides));
    assert_int_equal(sizes[0] * sizes[1] * sizes[2], place.count);
    set_gate(other, layer, id, is_bias, gate);
    assert_int_equal(offset_of(the, layer, id, is_bias), place.offset);
}

TEST(caffe2_asks_for_each_gate_s_size_and_copies_it_out_and_in)
{
    for (int bits = 0; bits < 4 << 2; bits++) {
        rnn_case is = usual_case(bits >> 2);
        is.rank = is.layers = 3;
        is.directions = bits & 1 ? 2 : 1;
        is.skips_input = bits & 2;
        is.input = is.skips_input ? is.hidden : is.input;
        caller *the = open_caller(is);
        caller other = *the;
        other.w = heap_allocate(&the->heap, the->w_count, sizeof(float));
        for (int layer = 0; layer < is.layers * is.directions; layer++)
            for (int id = 2 * the->gates - 1; id >= 0; id--) {
                copy_gate(the, &other, layer, id, true);
                copy_gate(the, &other, layer, id, false);
            }
        assert_memory_equal(other.w, the->w, the->w_count * sizeof(float));
        close_caller(the);
    }
}

TEST(a_null_destination_gives_only_the_descriptor)
{
    caller *the = open_caller(usual_case(miopenGRU));
    the->w = NULL;
    get_gate(the, 2, 0, false, NULL);
    assert_described(the->gate_desc, 2, 5, 10);
    get_gate(the, 2, 0, true, NULL);
    assert_described(the->gate_desc, 1, 5, 1);
    ASSERT_SUCCESS(
        miopenGetRNNLayerParamOffset(the->rnn, 0, the->x_desc[0], 0, the->gate_desc, NULL));
    assert_described(the->gate_desc, 2, 5, 3);
    close_caller(the);
}

TEST(absent_biases_have_a_size_and_nothing_else)
{
    rnn_case is = usual_case(miopenLSTM);
    is.no_bias = true;
    caller *the = open_caller(is), *twin = open_caller(is);
    float values[] = {1, 2, 3, 4, 5};
    size_t offset = 99;
    int rank;
    assert_int_equal(size_of(the, 0, 0, true), sizeof values);
    get_gate(the, 0, 0, true, values);
    set_gate(the, 0, 0, true, values);
    ASSERT_SUCCESS(
        miopenGetRNNLayerBiasOffset(the->rnn, 0, the->x_desc[0], 0, the->gate_desc, &offset));
    ASSERT_SUCCESS(miopenGetTensorDescriptorSize(the->gate_desc, &rank));
    assert_true(offset == 99 && rank == 0 && values[0] == 1);
    assert_memory_equal(the->w, twin->w, the->w_count * sizeof(float));
    close_caller(the);
    close_caller(twin);
}

static void run_cudnn_layout(caller *the, const float *weights, float *y)
{
    anyrnn_layer_options options = {.size = sizeof options,
                                    .cell = the->is.mode == miopenLSTM ? ANYRNN_LSTM : ANYRNN_GRU,
                                    .input_size = the->is.input,
                                    .hidden_size = the->is.hidden,
                                    .layers = the->is.layers,
                                    .direction = ANYRNN_BIDIRECTIONAL};
    size_t bytes = the->w_count * sizeof(float);
    void *parameters = heap_allocate(&the->heap, bytes, 1);
    anyrnn_call call = {.size = sizeof call,
                        .steps = the->steps,
                        .batch = the->batch,
                        .layout = ANYRNN_PACKED,
                        .lengths = (int64_t[]){5, 3, 3, 2},
                        .input = the->x,
                        .output = y,
                        .parameters = parameters};
    anyrnn_layer *layer;
    ASSERT_OK(anyrnn_layer_create(NULL, &options, &layer, &test_error));
    ASSERT_OK(anyrnn_weights_convert(layer, ANYRNN_CUDNN, weights, bytes, ANYRNN_PYTORCH,
                                     parameters, bytes, &test_error));
    ASSERT_OK(anyrnn_layer_forward(layer, &call, &test_error));
    anyrnn_layer_destroy(layer);
}

/* cuDNN's buffer is every matrix and then every bias, in the order of layers and of its IDs. */
TEST(the_same_gates_in_cudnn_s_layout_give_the_same_results)
{
    for (miopenRNNMode_t mode = miopenLSTM; mode <= miopenGRU; mode++) {
        caller *the = open_caller(usual_case(mode));
        const float *cudnn = the->w, *next = cudnn;
        the->w = heap_allocate(&the->heap, the->w_count, sizeof(float));
        for (int is_bias = 0; is_bias < 2; is_bias++)
            for (int layer = 0; layer < 4; layer++)
                for (int id = 0; id < 2 * the->gates; id++) {
                    get_gate(the, layer, id, is_bias, NULL);
                    set_gate(the, layer, miopen_id(the, id), is_bias, next);
                    next += size_of(the, layer, id, is_bias) / sizeof(float);
                }
        assert_int_equal(next - cudnn, the->w_count);
        assert_memory_not_equal(the->w, cudnn, the->w_count * sizeof(float));

        float *y = heap_allocate(&the->heap, the->y_count, sizeof(float));
        run_cudnn_layout(the, cudnn, y);
        the->hx = the->cx = NULL;
        ASSERT_SUCCESS(infer(the));
        assert_memory_equal(the->y, y, the->y_count * sizeof(float));
        assert_outputs_correct(the);
        close_caller(the);
    }
}

TEST(descriptors_and_handles_give_back_what_was_set)
{
    caller *the = open_caller(usual_case(miopenGRU));
    ASSERT_SUCCESS(miopenSetRNNPaddingMode(the->rnn, miopenRNNIOWithPadding));
    ASSERT_SUCCESS(miopenSetRNNDescriptor_V2(the->rnn, 7, 9, the->dropout, miopenRNNskip,
                                             miopenRNNunidirection, miopenGRU, miopenRNNNoBias,
                                             miopenRNNfundamental, miopenHalf));
    int hidden, layers;
    miopenRNNMode_t mode;
    miopenRNNAlgo_t algorithm;
    miopenRNNInputMode_t input;
    miopenRNNDirectionMode_t direction;
    miopenRNNBiasMode_t bias;
    miopenRNNPaddingMode_t padding;
    miopenDropoutDescriptor_t dropout;
    miopenDataType_t type;
    ASSERT_SUCCESS(miopenGetRNNDescriptor(the->rnn, &mode, &algorithm, &input, &direction, &bias,
                                          &hidden, &layers));
    ASSERT_SUCCESS(miopenGetRNNDescriptor_V2(the->rnn, NULL, NULL, &dropout, NULL, NULL, NULL, NULL,
                                             NULL, &type));
    ASSERT_SUCCESS(miopenGetRNNPaddingMode(the->rnn, &padding));
    assert_true(hidden == 7 && layers == 9 && mode == miopenGRU && input == miopenRNNskip);
    assert_true(algorithm == miopenRNNfundamental && direction == miopenRNNunidirection);
    assert_true(bias == miopenRNNNoBias && dropout == the->dropout && type == miopenHalf);
    assert_int_equal(padding, miopenRNNIONotPadded);

    int strides[4];
    ASSERT_SUCCESS(miopenSet4dTensorDescriptor(the->gate_desc, miopenDouble, 2, 3, 4, 5));
    ASSERT_SUCCESS(miopenGetTensorDescriptor(the->gate_desc, NULL, NULL, strides));
    assert_memory_equal(strides, ((int[]){60, 20, 5, 1}), sizeof strides);

    miopenAcceleratorQueue_t stream;
    ASSERT_SUCCESS(miopenSetStream(the->handle, (void *)the));
    ASSERT_SUCCESS(miopenGetStream(the->handle, &stream));
    assert_ptr_equal(stream, the);
    assert_string_equal(miopenGetErrorString(miopenStatusBadParm), "miopenStatusBadParm");
    close_caller(the);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensorflow_asks_for_the_size_and_then_the_descriptor),
        cmocka_unit_test(offsets_count_elements),
        cmocka_unit_test(caffe2_asks_for_each_gate_s_size_and_copies_it_out_and_in),
        cmocka_unit_test(a_null_destination_gives_only_the_descriptor),
        cmocka_unit_test(absent_biases_have_a_size_and_nothing_else),
        cmocka_unit_test(the_same_gates_in_cudnn_s_layout_give_the_same_results),
        cmocka_unit_test(descriptors_and_handles_give_back_what_was_set),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
