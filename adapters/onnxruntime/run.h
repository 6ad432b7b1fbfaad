/* run.h: one run of a node, on tensors that have been checked. */
#ifndef ONNXRUNTIME_RUN_H
#define ONNXRUNTIME_RUN_H

#include "cell.h"

typedef struct job {
    const attributes *asked;
    const cell *cell;
    int64_t steps, batch;
    tensor inputs[INPUTS];
    void *outputs[OUTPUTS]; /* NULL if not wanted */
} job;

OrtStatus *run_layer(const job *run);

/* For one sequence. `stream` is one of the cell's network. */
OrtStatus *run_stream(const job *run, anyrnn_stream *stream, bool logs);

#endif
