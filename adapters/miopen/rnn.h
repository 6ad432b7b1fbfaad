/* rnn.h: RNN and dropout descriptors, and the layer that they describe. */
#ifndef MIOPEN_RNN_H
#define MIOPEN_RNN_H

#include "tensors.h"

typedef struct miopenDropoutDescriptor {
    float rate;
    bool evolves;
    void *state; /* the next call's seed, in the caller's memory; needed if rate is above 0 */
} dropout_descriptor;

typedef struct miopenRNNDescriptor {
    int hidden_size; /* 0 until it is set */
    int layers;
    miopenRNNInputMode_t input_mode;
    miopenRNNDirectionMode_t direction;
    miopenRNNMode_t mode;
    miopenRNNBiasMode_t bias_mode;
    miopenRNNAlgo_t algorithm;
    miopenDataType_t type;
    miopenRNNPaddingMode_t padding;
    dropout_descriptor *dropout; /* may be NULL */
} rnn_descriptor;

/* All that picks a layer. It has no pointers, so a reserve can keep it. */
typedef struct layer_key {
    int32_t mode, type, input_size, hidden_size, layers, directions, has_bias, skips_input;
    float dropout;
} layer_key;

miopenStatus_t check_rnn(const rnn_descriptor *rnn);
/* Without dropout. `x` gives the input size. */
miopenStatus_t make_key(const rnn_descriptor *rnn, label x_label, const tensor *x, layer_key *key);
bool same_key(const layer_key *a, const layer_key *b);
anyrnn_layer_options options_of(const layer_key *key);

/* For one training call. */
uint64_t draw_seed(const dropout_descriptor *dropout);

static inline int count_gates(miopenRNNMode_t mode)
{
    return mode == miopenLSTM ? 4 : mode == miopenGRU ? 3 : 1;
}

static inline int count_directions(const rnn_descriptor *rnn)
{
    return rnn->direction == miopenRNNbidirection ? 2 : 1;
}

#endif
