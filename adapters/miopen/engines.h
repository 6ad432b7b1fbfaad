/* engines.h: layers and their tapes, which all handles share.
 *
 * Callers make new descriptors for every call, and may go backward on another handle than they went
 * forward on, so neither can keep a compiled layer. Nor can a reserve own a tape, since nobody says
 * when a reserve is freed. So a bounded pool keeps both, and a reserve has enough in it to fill a
 * tape again if its own has gone.
 */
#ifndef MIOPEN_ENGINES_H
#define MIOPEN_ENGINES_H

#include "rnn.h"

typedef struct engine {
    layer_key key;
    anyrnn_layer *layer;
    size_t weight_bytes;
    anyrnn_tape *tape;
    uint64_t ticket;     /* of the forward call on the tape, or 0 */
    const void *reserve; /* that call's, until a backward call has read the tape; then NULL */
    struct engine *next;
} engine;

/* Lends an engine to one call. If none has `ticket` on its tape, it is the one whose tape will be
 * missed least by a call that fills `reserve`. Both are 0 for a call that needs no tape. */
miopenStatus_t borrow_engine(const layer_key *key, uint64_t ticket, const void *reserve,
                             engine **borrowed);
void return_engine(engine *borrowed);

/* The size of the parameters, which is the same in MIOpen's layout and in ours. */
miopenStatus_t measure_weights(const layer_key *key, size_t *bytes);

#endif
