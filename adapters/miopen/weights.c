/* weights.c: the parameters' size and descriptor, and single gates. anyrnn knows where they lie. */
#include "engines.h"

#include <string.h>

static miopenStatus_t measure(miopenHandle_t handle, const rnn_descriptor *rnn, const tensor *x,
                              miopenDataType_t dtype, size_t *bytes)
{
    REQUIRE(handle);
    layer_key key;
    TRY(make_key(rnn, LABEL("xDesc"), x, &key));
    if (dtype != rnn->type)
        return REFUSE("dtype is %d, expected %d as in rnnDesc", (int)dtype, (int)rnn->type);
    return measure_weights(&key, bytes);
}

miopenStatus_t miopenGetRNNParamsSize(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                      miopenTensorDescriptor_t xDesc, size_t *numBytes,
                                      miopenDataType_t dtype)
{
    REQUIRE(numBytes);
    return measure(handle, rnnDesc, xDesc, dtype, numBytes);
}

miopenStatus_t miopenGetRNNParamsDescriptor(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                            miopenTensorDescriptor_t xDesc,
                                            miopenTensorDescriptor_t wDesc, miopenDataType_t dtype)
{
    REQUIRE(wDesc);
    size_t bytes;
    TRY(measure(handle, rnnDesc, xDesc, dtype, &bytes));
    int64_t columns =
        (int64_t)count_directions(rnnDesc) * count_gates(rnnDesc->mode) * rnnDesc->hidden_size;
    int64_t elements = (int64_t)(bytes / type_bytes(dtype));
    *wDesc = dense_tensor(dtype, 2, (int64_t[]){elements / columns, columns});
    return miopenStatusSuccess;
}

/* ---- Gates */

typedef enum gate_kind { MATRIX, BIAS } gate_kind;

static const char *const id_names[] = {[MATRIX] = "paramID", [BIAS] = "biasID"};
static const char *const descriptor_names[] = {[MATRIX] = "paramDesc", [BIAS] = "biasDesc"};

typedef struct gate_request {
    gate_kind kind;
    const rnn_descriptor *rnn;
    int layer;
    const tensor *x;
    int id;
} gate_request;

typedef struct found_gate {
    tensor shape;
    size_t offset, bytes; /* 0 if it is absent */
    size_t all_bytes;
} found_gate;

static miopenStatus_t check_ids(gate_request request)
{
    TRY(check_rnn(request.rnn));
    TRY(check_range("layer", request.layer, 0,
                    request.rnn->layers * count_directions(request.rnn) - 1));
    return check_range(id_names[request.kind], request.id, 0,
                       2 * count_gates(request.rnn->mode) - 1);
}

static anyrnn_piece piece_of(gate_request request)
{
    static const anyrnn_gate gates_by_id[][4] = {
        [miopenRNNRELU] = {ANYRNN_GATE_CANDIDATE},
        [miopenRNNTANH] = {ANYRNN_GATE_CANDIDATE},
        [miopenLSTM] = {ANYRNN_GATE_INPUT, ANYRNN_GATE_FORGET, ANYRNN_GATE_OUTPUT,
                        ANYRNN_GATE_CANDIDATE},
        [miopenGRU] = {ANYRNN_GATE_UPDATE, ANYRNN_GATE_RESET, ANYRNN_GATE_CANDIDATE}};
    static const anyrnn_role roles[][2] = {
        [MATRIX] = {ANYRNN_WEIGHT_IH, ANYRNN_WEIGHT_HH}, [BIAS] = {ANYRNN_BIAS_IH, ANYRNN_BIAS_HH}};
    int gates = count_gates(request.rnn->mode);
    return (anyrnn_piece){.size = sizeof(anyrnn_piece),
                          .convention = ANYRNN_MIOPEN,
                          .index = request.layer,
                          .role = roles[request.kind][request.id / gates],
                          .gate = gates_by_id[request.rnn->mode][request.id % gates]};
}

static miopenStatus_t find_gate(gate_request request, found_gate *found)
{
    layer_key key;
    engine *borrowed;
    anyrnn_error error;
    TRY(check_ids(request));
    TRY(make_key(request.rnn, LABEL("xDesc"), request.x, &key));
    anyrnn_piece piece = piece_of(request);
    TRY(borrow_engine(&key, 0, NULL, &borrowed));
    anyrnn_status status = anyrnn_weights_locate(borrowed->layer, &piece, &error);
    found->all_bytes = borrowed->weight_bytes;
    return_engine(borrowed);
    found->shape = dense_tensor(request.rnn->type, request.kind == BIAS ? 1 : 2,
                                (int64_t[]){piece.rows, piece.columns});
    found->offset = (size_t)piece.offset;
    found->bytes = (size_t)(piece.rows * piece.columns) * type_bytes(request.rnn->type);
    return translate(status, &error);
}

/* MIOpen refuses an absent matrix, but lets a call on an absent bias succeed and do nothing. */
static miopenStatus_t find_usable_gate(gate_request request, const tensor *descriptor,
                                       found_gate *found)
{
    TRY(find_gate(request, found));
    REQUIRE_NAMED(descriptor_names[request.kind], descriptor);
    if (found->bytes == 0 && request.kind == MATRIX)
        return REFUSE("paramID is %d, expected at least %d: with miopenRNNskip, layer %d has no "
                      "input matrices",
                      request.id, count_gates(request.rnn->mode), request.layer);
    return miopenStatusSuccess;
}

static miopenStatus_t get_offset(gate_request request, tensor *descriptor, size_t *offset)
{
    found_gate found;
    TRY(find_usable_gate(request, descriptor, &found));
    if (found.bytes)
        *descriptor = found.shape;
    if (found.bytes && offset)
        *offset = found.offset;
    return miopenStatusSuccess;
}

static miopenStatus_t get_gate(gate_request request, const tensor *wDesc, const char *w,
                               tensor *descriptor, void *values)
{
    found_gate found;
    TRY(find_usable_gate(request, descriptor, &found));
    REQUIRE(wDesc);
    if (found.bytes && values) {
        REQUIRE(w);
        TRY(check_weights("wDesc", wDesc, request.rnn->type, found.all_bytes));
        memmove(values, w + found.offset * type_bytes(request.rnn->type), found.bytes);
    }
    if (found.bytes)
        *descriptor = found.shape;
    return miopenStatusSuccess;
}

static miopenStatus_t set_gate(gate_request request, const tensor *wDesc, char *w,
                               const tensor *descriptor, const void *values)
{
    found_gate found;
    TRY(find_usable_gate(request, descriptor, &found));
    REQUIRE(wDesc);
    if (found.bytes == 0)
        return miopenStatusSuccess;
    REQUIRE(w);
    REQUIRE_NAMED(request.kind == BIAS ? "layerBias" : "layerParam", values);
    TRY(check_weights("wDesc", wDesc, request.rnn->type, found.all_bytes));
    TRY(check_tensor(LABEL(descriptor_names[request.kind]), descriptor, found.shape,
                     request.kind == BIAS ? "hidden size" : "hidden size, the gate's input size"));
    memmove(w + found.offset * type_bytes(request.rnn->type), values, found.bytes);
    return miopenStatusSuccess;
}

miopenStatus_t miopenGetRNNLayerParamSize(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                          int layer, miopenTensorDescriptor_t xDesc, int paramID,
                                          size_t *numBytes)
{
    REQUIRE(handle);
    REQUIRE(numBytes);
    found_gate found;
    TRY(find_gate((gate_request){MATRIX, rnnDesc, layer, xDesc, paramID}, &found));
    *numBytes = found.bytes;
    return miopenStatusSuccess;
}

miopenStatus_t miopenGetRNNLayerBiasSize(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                         int layer, int biasID, size_t *numBytes)
{
    REQUIRE(handle);
    REQUIRE(numBytes);
    TRY(check_ids((gate_request){BIAS, rnnDesc, layer, NULL, biasID}));
    *numBytes = rnnDesc->hidden_size * type_bytes(rnnDesc->type);
    return miopenStatusSuccess;
}

miopenStatus_t miopenGetRNNLayerParamOffset(miopenRNNDescriptor_t rnnDesc, int layer,
                                            miopenTensorDescriptor_t xDesc, int paramID,
                                            miopenTensorDescriptor_t paramDesc,
                                            size_t *layerParamOffset)
{
    return get_offset((gate_request){MATRIX, rnnDesc, layer, xDesc, paramID}, paramDesc,
                      layerParamOffset);
}

miopenStatus_t miopenGetRNNLayerBiasOffset(miopenRNNDescriptor_t rnnDesc, int layer,
                                           miopenTensorDescriptor_t xDesc, int biasID,
                                           miopenTensorDescriptor_t biasDesc,
                                           size_t *layerBiasOffset)
{
    return get_offset((gate_request){BIAS, rnnDesc, layer, xDesc, biasID}, biasDesc,
                      layerBiasOffset);
}

miopenStatus_t miopenGetRNNLayerParam(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                      int layer, miopenTensorDescriptor_t xDesc,
                                      miopenTensorDescriptor_t wDesc, const void *w, int paramID,
                                      miopenTensorDescriptor_t paramDesc, void *layerParam)
{
    REQUIRE(handle);
    return get_gate((gate_request){MATRIX, rnnDesc, layer, xDesc, paramID}, wDesc, w, paramDesc,
                    layerParam);
}

miopenStatus_t miopenGetRNNLayerBias(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                     int layer, miopenTensorDescriptor_t xDesc,
                                     miopenTensorDescriptor_t wDesc, const void *w, int biasID,
                                     miopenTensorDescriptor_t biasDesc, void *layerBias)
{
    REQUIRE(handle);
    return get_gate((gate_request){BIAS, rnnDesc, layer, xDesc, biasID}, wDesc, w, biasDesc,
                    layerBias);
}

miopenStatus_t miopenSetRNNLayerParam(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                      int layer, miopenTensorDescriptor_t xDesc,
                                      miopenTensorDescriptor_t wDesc, void *w, int paramID,
                                      miopenTensorDescriptor_t paramDesc, const void *layerParam)
{
    REQUIRE(handle);
    return set_gate((gate_request){MATRIX, rnnDesc, layer, xDesc, paramID}, wDesc, w, paramDesc,
                    layerParam);
}

miopenStatus_t miopenSetRNNLayerBias(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                     int layer, miopenTensorDescriptor_t xDesc,
                                     miopenTensorDescriptor_t wDesc, void *w, int biasID,
                                     miopenTensorDescriptor_t biasDesc, const void *layerBias)
{
    REQUIRE(handle);
    return set_gate((gate_request){BIAS, rnnDesc, layer, xDesc, biasID}, wDesc, w, biasDesc,
                    layerBias);
}
