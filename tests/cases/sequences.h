/* sequences.h: a batch's lengths, mask and resets, and where its steps lie in each layout. */
#ifndef TESTS_SEQUENCES_H
#define TESTS_SEQUENCES_H

#include "draws.h"

enum {
    WITH_LENGTHS = 1 << 0,    /* from three rows up, one is full and one is empty */
    WITH_EMPTY_ROWS = 1 << 1, /* every length is 0 */
    WITH_MASK = 1 << 2,
    WITH_RESET = 1 << 3,
    WITH_RAGGED = WITH_LENGTHS | WITH_MASK | WITH_RESET,
    FIRST_LAYER_FEATURE = 1 << 4
};

/* A token is step t of row n, numbered t * batch + n. */
typedef struct test_sequences {
    size_t steps, batch;
    anyrnn_layout layout;
    int64_t *lengths;      /* or NULL */
    uint8_t *mask, *reset; /* by token, or NULL */
    size_t slot_count;     /* the rows of an array in `layout` */
    size_t *tokens;        /* [slot_count]: the token in each */
} test_sequences;

test_sequences sequences_draw(size_t steps, size_t batch, anyrnn_layout layout, unsigned features,
                              test_draws *draws, test_heap *heap);

size_t sequences_length(const test_sequences *sequences, size_t row);

/* Whether a token is within its row's length and not masked. */
bool sequences_is_real(const test_sequences *sequences, size_t token);

/* Puts NaN in `values` [steps, batch, width] wherever the library must not look. */
void sequences_poison(const test_sequences *sequences, double *values, size_t width);

/* Time-major `values` [steps, batch, width] in the layout: [slot_count, width]. */
double *sequences_lay_out(const test_sequences *sequences, const double *values, size_t width,
                          test_heap *heap);

/* The mask or the resets as the layout wants them. NULL stays NULL. */
const uint8_t *sequences_lay_out_flags(const test_sequences *sequences, const uint8_t *flags,
                                       test_heap *heap);

#endif
