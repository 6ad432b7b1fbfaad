/* reserve.h: the reserve_space tensor, which leads from a forward op to its gradient.
 *
 * The tensor holds only the dropout's seed, and the tape lives beside it for as long as TensorFlow
 * keeps that very buffer. A copy, say from another device or process, has no tape, and the gradient
 * then runs the forward pass again.
 */
#ifndef TENSORFLOW_RESERVE_H
#define TENSORFLOW_RESERVE_H

#include "layers.h"

#include <pthread.h>

enum { SEED_DIGITS = 16, MARK_BYTES = 8 };

typedef struct reserve {
    /* The tensor's bytes; TensorFlow would copy them if they were less aligned. Each is under 16,
     * so that they are finite numbers in any type. */
    _Alignas(64) unsigned char contents[SEED_DIGITS + MARK_BYTES];
    anyrnn_tape *tape;
    pthread_mutex_t tape_lock; /* gradients of one run can be taken at the same time */
    shared_layer *layer;       /* NULL while it is a spare */
    struct reserve *next, **link;
} reserve;

/* To be released, or given to TensorFlow. */
reserve *acquire_reserve(op_run *run, shared_layer *layer, uint64_t seed);
void release_reserve(reserve *space);
/* Makes it an output, and gives up ownership even on failure. */
bool output_reserve(op_run *run, int index, reserve *space);

/* The reserve that `layer` filled and whose buffer the tensor has, or NULL. */
reserve *find_reserve(array tensor, const shared_layer *layer);
/* Whether the tensor is a reserve or a copy of one. */
bool read_seed(array tensor, uint64_t *seed);

#endif
