/* shapes.c: the shapes of a node's tensors. The runtime checks types, but leaves shapes to us. */
#include "operator.h"

#include <inttypes.h>
#include <stdio.h>

enum { WIDEST = 1 << 24 }; /* anyrnn's limit; checked early so that no size can overflow */

static const char *const input_names[INPUTS] = {"X",         "W",         "R", "B", "sequence_lens",
                                                "initial_h", "initial_c", "P"};

typedef struct shape_text {
    char text[256];
} shape_text;

static shape_text print_shape(size_t rank, const int64_t *shape)
{
    shape_text printed = {""};
    size_t used = 0;
    for (size_t i = 0; i < rank && used < sizeof printed.text; i++)
        used += (size_t)snprintf(printed.text + used, sizeof printed.text - used, "%s%" PRId64,
                                 i ? ", " : "", shape[i]);
    return printed;
}

static OrtStatus *check_rank_is_3(const tensor *inputs, int which)
{
    const tensor *given = &inputs[which];
    if (given->rank != 3)
        return INVALID("%s has shape [%s], expected 3 dimensions", input_names[which],
                       print_shape(given->rank, given->shape).text);
    return NULL;
}

static OrtStatus *check_shape(const tensor *inputs, int which, size_t rank, const int64_t *shape)
{
    const tensor *given = &inputs[which];
    bool agrees = given->rank == rank;
    for (size_t i = 0; agrees && i < rank; i++)
        agrees = given->shape[i] == shape[i];
    if (given->type && !agrees)
        return INVALID("%s has shape [%s], expected [%s]", input_names[which],
                       print_shape(given->rank, given->shape).text, print_shape(rank, shape).text);
    return NULL;
}

static OrtStatus *read_type(ONNXTensorElementDataType type, widths *found)
{
    switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT:
        *found = (widths){.type = ANYRNN_FLOAT32, .element_bytes = 4};
        return NULL;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE:
        *found = (widths){.type = ANYRNN_FLOAT64, .element_bytes = 8};
        return NULL;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16:
        *found = (widths){.type = ANYRNN_FLOAT16, .element_bytes = 2};
        return NULL;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16:
        *found = (widths){.type = ANYRNN_BFLOAT16, .element_bytes = 2};
        return NULL;
    default:
        return INVALID("W has ONNX's type %d, expected a floating-point one", (int)type);
    }
}

OrtStatus *measure_weights(const attributes *asked, const tensor *inputs, widths *found)
{
    TRY(read_type(inputs[IN_W].type, found));
    TRY(check_rank_is_3(inputs, IN_W));
    TRY(check_rank_is_3(inputs, IN_R));
    int64_t input = found->input = inputs[IN_W].shape[2];
    int64_t hidden = found->hidden =
        asked->hidden_size ? asked->hidden_size : inputs[IN_R].shape[2];
    if (input < 1 || input > WIDEST || hidden < 1 || hidden > WIDEST)
        return INVALID("the input is %" PRId64 " wide and hidden_size is %" PRId64
                       ", expected 1 to %d for each",
                       input, hidden, WIDEST);
    int64_t rows = asked->gates * hidden;
    TRY(check_shape(inputs, IN_W, 3, (int64_t[]){asked->directions, rows, input}));
    TRY(check_shape(inputs, IN_R, 3, (int64_t[]){asked->directions, rows, hidden}));
    TRY(check_shape(inputs, IN_B, 2, (int64_t[]){asked->directions, 2 * rows}));
    return check_shape(inputs, IN_P, 2, (int64_t[]){asked->directions, 3 * hidden});
}

OrtStatus *measure_sequences(const attributes *asked, const widths *weights, const tensor *inputs,
                             int64_t *steps, int64_t *batch)
{
    TRY(check_rank_is_3(inputs, IN_X));
    const int64_t *x = inputs[IN_X].shape;
    TRY(check_shape(inputs, IN_X, 3, (int64_t[]){x[0], x[1], weights->input}));
    *steps = x[asked->layout == ANYRNN_BATCH_MAJOR];
    *batch = x[asked->layout == ANYRNN_TIME_MAJOR];

    int64_t state[MOST_RANK];
    size_t rank = output_shape(asked, OUT_HIDDEN, *steps, *batch, weights->hidden, state);
    TRY(check_shape(inputs, IN_HIDDEN, rank, state));
    TRY(check_shape(inputs, IN_CELL, rank, state));
    TRY(check_shape(inputs, IN_LENGTHS, 1, batch));
    const int32_t *lengths = inputs[IN_LENGTHS].data;
    for (int64_t row = 0; lengths && row < *batch; row++)
        if (lengths[row] < 0 || lengths[row] > *steps)
            return INVALID("sequence_lens[%" PRId64 "] is %" PRId32 ", expected 0 to %" PRId64, row,
                           lengths[row], *steps);
    return NULL;
}

size_t output_shape(const attributes *asked, int output, int64_t steps, int64_t batch,
                    int64_t hidden, int64_t shape[MOST_RANK])
{
    size_t rank = 0;
    if (asked->layout == ANYRNN_BATCH_MAJOR)
        shape[rank++] = batch;
    if (output == OUT_Y)
        shape[rank++] = steps;
    shape[rank++] = asked->directions;
    if (asked->layout == ANYRNN_TIME_MAJOR)
        shape[rank++] = batch;
    shape[rank++] = hidden;
    return rank;
}
