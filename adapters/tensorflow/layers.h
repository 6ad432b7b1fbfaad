/* layers.h: the layers in use. Nodes share them, since only the layer that filled a tape can read
 * it, and a gradient is another node. */
#ifndef TENSORFLOW_LAYERS_H
#define TENSORFLOW_LAYERS_H

#include "kernel.h"

enum { MOST_ACTIVATIONS = 3 };

typedef struct shared_layer {
    anyrnn_layer *layer;
    anyrnn_device *device;
    anyrnn_layer_options options;
    anyrnn_activation activations[MOST_ACTIVATIONS];
    size_t parameter_bytes;
    _Atomic(anyrnn_program *) second_derivatives[2]; /* without and with dropout; made when used */
    atomic_int users;
    struct shared_layer *next;
} shared_layer;

/* To be released. */
shared_layer *acquire_layer(op_run *run, const anyrnn_layer_options *options);
shared_layer *retain_layer(shared_layer *layer);
void release_layer(shared_layer *layer);

/* Completes a CudnnRNN op's options from its sizes, by cuDNN's rules. */
bool size_cudnn_options(op_run *run, int64_t layers, int64_t input_size, int64_t units,
                        anyrnn_layer_options *options);

/* Checks that `params` has the layer's number of elements. */
bool check_params(op_run *run, const shared_layer *layer, const char *name, array params);

static inline int count_directions(const anyrnn_layer_options *options)
{
    return options->direction == ANYRNN_BIDIRECTIONAL ? 2 : 1;
}

#endif
