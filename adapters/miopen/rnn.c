/* rnn.c: RNN and dropout descriptors. */
#include "rnn.h"

#include <stdlib.h>
#include <string.h>

/* The limits of layer.h, here to name MIOpen's arguments in the messages. */
enum { MOST_WIDTH = 1 << 24, MOST_LAYERS = 4096 };

miopenStatus_t check_rnn(const rnn_descriptor *rnn)
{
    if (!rnn || rnn->hidden_size == 0)
        return REFUSE("rnnDesc is %s, expected an RNN descriptor that has been set",
                      rnn ? "empty" : "NULL");
    return miopenStatusSuccess;
}

miopenStatus_t make_key(const rnn_descriptor *rnn, label x_label, const tensor *x, layer_key *key)
{
    TRY(check_rnn(rnn));
    TRY(check_type(x_label, x, rnn->type));
    if (x->rank < 2)
        return REFUSE("%s has 1 axis, expected at least 2 (batch, input size)", x_label.name);
    TRY(check_range("the input size", x->sizes[1], 1, MOST_WIDTH));
    if (rnn->input_mode == miopenRNNskip && x->sizes[1] != rnn->hidden_size)
        return REFUSE("%s has an input size of %" PRId64 ", expected %d: with miopenRNNskip it is "
                      "the hidden size",
                      x_label.name, x->sizes[1], rnn->hidden_size);
    *key = (layer_key){.mode = (int32_t)rnn->mode,
                       .type = (int32_t)rnn->type,
                       .input_size = (int32_t)x->sizes[1],
                       .hidden_size = rnn->hidden_size,
                       .layers = rnn->layers,
                       .directions = count_directions(rnn),
                       .has_bias = rnn->bias_mode == miopenRNNwithBias,
                       .skips_input = rnn->input_mode == miopenRNNskip};
    return miopenStatusSuccess;
}

bool same_key(const layer_key *a, const layer_key *b)
{
    return a->mode == b->mode && a->type == b->type && a->input_size == b->input_size &&
           a->hidden_size == b->hidden_size && a->layers == b->layers &&
           a->directions == b->directions && a->has_bias == b->has_bias &&
           a->skips_input == b->skips_input && a->dropout == b->dropout;
}

anyrnn_layer_options options_of(const layer_key *key)
{
    static const anyrnn_cell cells[] = {[miopenRNNRELU] = ANYRNN_RNN_RELU,
                                        [miopenRNNTANH] = ANYRNN_RNN_TANH,
                                        [miopenLSTM] = ANYRNN_LSTM,
                                        [miopenGRU] = ANYRNN_GRU};
    return (anyrnn_layer_options){.size = sizeof(anyrnn_layer_options),
                                  .cell = cells[key->mode],
                                  .type = key->type == miopenHalf ? ANYRNN_FLOAT16 : ANYRNN_FLOAT32,
                                  .input_size = key->input_size,
                                  .hidden_size = key->hidden_size,
                                  .layers = key->layers,
                                  .direction =
                                      key->directions == 2 ? ANYRNN_BIDIRECTIONAL : ANYRNN_FORWARD,
                                  .biases = key->has_bias ? ANYRNN_BOTH_BIASES : ANYRNN_NO_BIAS,
                                  .skip_input = key->skips_input,
                                  .dropout = key->dropout};
}

miopenStatus_t miopenCreateRNNDescriptor(miopenRNNDescriptor_t *rnnDesc)
{
    CREATE(rnnDesc);
    return miopenStatusSuccess;
}

miopenStatus_t miopenDestroyRNNDescriptor(miopenRNNDescriptor_t rnnDesc)
{
    free(rnnDesc);
    return miopenStatusSuccess;
}

miopenStatus_t miopenSetRNNDescriptor_V2(miopenRNNDescriptor_t rnnDesc, int hsize, int nlayers,
                                         miopenDropoutDescriptor_t dropoutDesc,
                                         miopenRNNInputMode_t inMode,
                                         miopenRNNDirectionMode_t direction,
                                         miopenRNNMode_t rnnMode, miopenRNNBiasMode_t biasMode,
                                         miopenRNNAlgo_t algo, miopenDataType_t dataType)
{
    REQUIRE(rnnDesc);
    TRY(check_range("hsize", hsize, 1, MOST_WIDTH));
    TRY(check_range("nlayers", nlayers, 1, MOST_LAYERS));
    TRY(check_range("inMode", (int)inMode, miopenRNNlinear, miopenRNNskip));
    TRY(check_range("direction", (int)direction, miopenRNNunidirection, miopenRNNbidirection));
    TRY(check_range("rnnMode", (int)rnnMode, miopenRNNRELU, miopenGRU));
    TRY(check_range("biasMode", (int)biasMode, miopenRNNNoBias, miopenRNNwithBias));
    TRY(check_range("algo", (int)algo, miopenRNNdefault, miopenRNNfundamental));
    if (dataType != miopenHalf && dataType != miopenFloat)
        return REFUSE("dataType is %d, expected miopenHalf or miopenFloat", (int)dataType);
    *rnnDesc = (rnn_descriptor){.hidden_size = hsize,
                                .layers = nlayers,
                                .input_mode = inMode,
                                .direction = direction,
                                .mode = rnnMode,
                                .bias_mode = biasMode,
                                .algorithm = algo,
                                .type = dataType,
                                .dropout = dropoutDesc};
    return miopenStatusSuccess;
}

miopenStatus_t miopenSetRNNDescriptor(miopenRNNDescriptor_t rnnDesc, int hsize, int nlayers,
                                      miopenRNNInputMode_t inMode,
                                      miopenRNNDirectionMode_t direction, miopenRNNMode_t rnnMode,
                                      miopenRNNBiasMode_t biasMode, miopenRNNAlgo_t algo,
                                      miopenDataType_t dataType)
{
    return miopenSetRNNDescriptor_V2(rnnDesc, hsize, nlayers, NULL, inMode, direction, rnnMode,
                                     biasMode, algo, dataType);
}

#define GIVE(result, value) ((result) ? (void)(*(result) = (value)) : (void)0)

miopenStatus_t miopenGetRNNDescriptor_V2(miopenRNNDescriptor_t rnnDesc, int *hiddenSize, int *layer,
                                         miopenDropoutDescriptor_t *dropoutDesc,
                                         miopenRNNInputMode_t *inputMode,
                                         miopenRNNDirectionMode_t *dirMode,
                                         miopenRNNMode_t *rnnMode, miopenRNNBiasMode_t *biasMode,
                                         miopenRNNAlgo_t *algoMode, miopenDataType_t *dataType)
{
    TRY(check_rnn(rnnDesc));
    GIVE(hiddenSize, rnnDesc->hidden_size);
    GIVE(layer, rnnDesc->layers);
    GIVE(dropoutDesc, rnnDesc->dropout);
    GIVE(inputMode, rnnDesc->input_mode);
    GIVE(dirMode, rnnDesc->direction);
    GIVE(rnnMode, rnnDesc->mode);
    GIVE(biasMode, rnnDesc->bias_mode);
    GIVE(algoMode, rnnDesc->algorithm);
    GIVE(dataType, rnnDesc->type);
    return miopenStatusSuccess;
}

miopenStatus_t miopenGetRNNDescriptor(miopenRNNDescriptor_t rnnDesc, miopenRNNMode_t *rnnMode,
                                      miopenRNNAlgo_t *algoMode, miopenRNNInputMode_t *inputMode,
                                      miopenRNNDirectionMode_t *dirMode,
                                      miopenRNNBiasMode_t *biasMode, int *hiddenSize, int *layer)
{
    return miopenGetRNNDescriptor_V2(rnnDesc, hiddenSize, layer, NULL, inputMode, dirMode, rnnMode,
                                     biasMode, algoMode, NULL);
}

miopenStatus_t miopenSetRNNPaddingMode(miopenRNNDescriptor_t rnnDesc,
                                       miopenRNNPaddingMode_t paddingMode)
{
    REQUIRE(rnnDesc);
    TRY(check_range("paddingMode", (int)paddingMode, miopenRNNIONotPadded, miopenRNNIOWithPadding));
    rnnDesc->padding = paddingMode;
    return miopenStatusSuccess;
}

miopenStatus_t miopenGetRNNPaddingMode(miopenRNNDescriptor_t rnnDesc,
                                       miopenRNNPaddingMode_t *paddingMode)
{
    REQUIRE(rnnDesc);
    REQUIRE(paddingMode);
    *paddingMode = rnnDesc->padding;
    return miopenStatusSuccess;
}

/* ---- Dropout */

uint64_t draw_seed(const dropout_descriptor *dropout)
{
    uint64_t seed;
    memcpy(&seed, dropout->state, sizeof seed);
    /* A long stride, so that generators with neighbouring seeds don't follow each other. */
    uint64_t next = seed + 0x9e3779b97f4a7c15;
    if (dropout->evolves)
        memcpy(dropout->state, &next, sizeof next);
    return seed;
}

miopenStatus_t miopenCreateDropoutDescriptor(miopenDropoutDescriptor_t *dropoutDesc)
{
    CREATE(dropoutDesc);
    return miopenStatusSuccess;
}

miopenStatus_t miopenDestroyDropoutDescriptor(miopenDropoutDescriptor_t dropoutDesc)
{
    free(dropoutDesc);
    return miopenStatusSuccess;
}

miopenStatus_t miopenDropoutGetStatesSize(miopenHandle_t handle, size_t *stateSizeInBytes)
{
    REQUIRE(handle);
    REQUIRE(stateSizeInBytes);
    *stateSizeInBytes = sizeof(uint64_t);
    return miopenStatusSuccess;
}

miopenStatus_t miopenRestoreDropoutDescriptor(miopenDropoutDescriptor_t dropoutDesc,
                                              miopenHandle_t handle, float dropout, void *states,
                                              size_t stateSizeInBytes, unsigned long long seed,
                                              bool use_mask, bool state_evo,
                                              miopenRNGType_t rng_mode)
{
    (void)handle, (void)seed;
    REQUIRE(dropoutDesc);
    if (!(dropout >= 0 && dropout <= 1))
        return REFUSE("dropout is %g, expected 0 to 1", dropout);
    if (rng_mode != MIOPEN_RNG_PSEUDO_XORWOW)
        return REFUSE("rng_mode is %d, expected MIOPEN_RNG_PSEUDO_XORWOW", (int)rng_mode);
    if (use_mask)
        return FAIL(miopenStatusNotImplemented,
                    "use_mask is true, expected false: masks can't be supplied");
    if (dropout > 0 || states) {
        REQUIRE(states);
        if (stateSizeInBytes < sizeof(uint64_t))
            return REFUSE("stateSizeInBytes is %zu, expected at least %zu", stateSizeInBytes,
                          sizeof(uint64_t));
    }
    *dropoutDesc = (dropout_descriptor){.rate = dropout, .evolves = state_evo, .state = states};
    return miopenStatusSuccess;
}

miopenStatus_t miopenSetDropoutDescriptor(miopenDropoutDescriptor_t dropoutDesc,
                                          miopenHandle_t handle, float dropout, void *states,
                                          size_t stateSizeInBytes, unsigned long long seed,
                                          bool use_mask, bool state_evo, miopenRNGType_t rng_mode)
{
    REQUIRE(handle);
    TRY(miopenRestoreDropoutDescriptor(dropoutDesc, handle, dropout, states, stateSizeInBytes, seed,
                                       use_mask, state_evo, rng_mode));
    if (states)
        memcpy(states, &(uint64_t){seed}, sizeof(uint64_t));
    return miopenStatusSuccess;
}
