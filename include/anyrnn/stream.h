/* stream.h: a trained layer in real time, a step or a block at a time, on the calling thread.
 *
 * A *network* is a layer's cell and frozen weights, and never changes: any threads can share one.
 * A *stream* is one sequence on its way through a network, and is used by one thread at a time.
 * Streams run on the CPU, and their arrays and arithmetic are float32. */
#ifndef ANYRNN_STREAM_H
#define ANYRNN_STREAM_H

#include <anyrnn/layer.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct anyrnn_network anyrnn_network;
typedef struct anyrnn_stream anyrnn_stream;

typedef struct anyrnn_network_options {
    size_t size;
    const char *isa; /* as in anyrnn_device_options */
    /* How the matrices are kept: ANYRNN_FLOAT32, ANYRNN_FLOAT16 or ANYRNN_INT8. The narrow ones are
     * smaller, faster where memory is the limit, and less exact: see docs/streams.md. */
    int64_t weights;
} anyrnn_network_options;

/* `layer` describes any cell that runs forward. `parameters` is as for anyrnn_layer_freeze, and has
 * the layer's type. Neither is needed afterwards. `options` may be NULL. */
ANYRNN_API anyrnn_status anyrnn_network_create(const anyrnn_layer_options *layer,
                                               const void *parameters,
                                               const anyrnn_network_options *options,
                                               anyrnn_network **network, anyrnn_error *error);
ANYRNN_API void anyrnn_network_destroy(anyrnn_network *network);

typedef struct anyrnn_network_info {
    size_t size;
    const char *isa; /* the instruction set in use */
    int64_t layers, input_width, output_width;
    int64_t hidden_width, cell_width; /* as in anyrnn_layer_info */
    int64_t weight_bytes;             /* of the packed matrices, which the streams share */
    int64_t stream_bytes;             /* of each stream */
} anyrnn_network_info;

ANYRNN_API anyrnn_status anyrnn_network_describe(const anyrnn_network *network,
                                                 anyrnn_network_info *info, anyrnn_error *error);

/* The state starts at zero. */
ANYRNN_API anyrnn_status anyrnn_stream_create(const anyrnn_network *network, anyrnn_stream **stream,
                                              anyrnn_error *error);
ANYRNN_API void anyrnn_stream_destroy(anyrnn_stream *stream);

/* ---- The calls below never allocate, lock or make a system call. */

/* Takes `input` [steps, input_width] to `output` [steps, output_width], which may be NULL and must
 * not overlap it, and moves the state on. However a sequence is split into calls, the bits of the
 * results are the same. */
ANYRNN_API anyrnn_status anyrnn_stream_run(anyrnn_stream *stream, int64_t steps, const float *input,
                                           float *output, anyrnn_error *error);

/* `hidden` is [layers, hidden_width] and `cell` [layers, cell_width]. NULL means not wanted, or
 * zeros. */
ANYRNN_API anyrnn_status anyrnn_stream_get_state(const anyrnn_stream *stream, float *hidden,
                                                 float *cell, anyrnn_error *error);
ANYRNN_API anyrnn_status anyrnn_stream_set_state(anyrnn_stream *stream, const float *hidden,
                                                 const float *cell, anyrnn_error *error);
/* Sets the state to zero. Does nothing with NULL. */
ANYRNN_API void anyrnn_stream_reset(anyrnn_stream *stream);

#ifdef __cplusplus
}
#endif

#endif
