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

static inline int64_t length_of(const job *run, int64_t row)
{
    const int32_t *lengths = run->inputs[IN_LENGTHS].data;
    return lengths ? lengths[row] : run->steps;
}

/* Which row of an initial or final state is a sequence's. */
static inline int64_t place_of_state(const job *run, int64_t direction, int64_t row)
{
    return run->asked->layout == ANYRNN_BATCH_MAJOR ? row * run->asked->directions + direction
                                                    : direction * run->batch + row;
}

/* ---- run.c */

OrtStatus *run_layer(const job *run);
/* The stock runtime's rule. anyrnn's own is that an empty row keeps its initial state. */
void zero_states_of_empty_rows(const job *run);

/* ---- streams.c */

/* Whether any run on the CPU would prefer streams, if the cell had networks. */
bool may_stream(const cell *of, const attributes *asked);
bool prefers_streams(const job *run);
/* `streams` has one for each direction. Those that are NULL are created. */
OrtStatus *run_streams(const job *run, anyrnn_stream **streams, bool logs);

#endif
