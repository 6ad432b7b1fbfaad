/* sequences.c: a batch's lengths, mask and resets, and where its steps lie in each layout. */
#include "sequences.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int longer_first(const void *a, const void *b)
{
    return (int)(*(const int64_t *)b - *(const int64_t *)a);
}

static int64_t *draw_lengths(const test_sequences *sequences, unsigned features, test_draws *draws,
                             test_heap *heap)
{
    size_t steps = sequences->steps, batch = sequences->batch;
    int64_t *lengths = heap_allocate(heap, batch, sizeof *lengths);
    if (features & WITH_EMPTY_ROWS)
        return lengths;
    for (size_t row = 0; row < batch; row++)
        lengths[row] = (int64_t)(steps - (features & WITH_LENGTHS ? draw_below(draws, steps) : 0));
    if (features & WITH_LENGTHS && batch >= 3) {
        size_t empty = draw_below(draws, batch);
        lengths[empty] = 0;
        lengths[(empty + 1) % batch] = (int64_t)steps;
    }
    if (sequences->layout == ANYRNN_PACKED)
        qsort(lengths, batch, sizeof *lengths, longer_first);
    return lengths;
}

static uint8_t *draw_flags(size_t count, double probability, test_draws *draws, test_heap *heap)
{
    static const uint8_t truths[] = {1, 1, 2, 255};
    uint8_t *flags = heap_allocate(heap, count, 1);
    for (size_t i = 0; i < count; i++)
        if (draw_chance(draws, probability))
            flags[i] = DRAW_FROM(draws, truths);
    return flags;
}

static void place_tokens(test_sequences *sequences, test_heap *heap)
{
    size_t steps = sequences->steps, batch = sequences->batch;
    sequences->tokens = heap_allocate(heap, steps * batch, sizeof *sequences->tokens);
    for (size_t t = 0; t < steps; t++)
        for (size_t row = 0; row < batch; row++) {
            if (sequences->layout == ANYRNN_PACKED && t >= sequences_length(sequences, row))
                continue;
            size_t next = sequences->slot_count++;
            size_t slot = sequences->layout == ANYRNN_BATCH_MAJOR ? row * steps + t : next;
            sequences->tokens[slot] = t * batch + row;
        }
}

test_sequences sequences_draw(size_t steps, size_t batch, anyrnn_layout layout, unsigned features,
                              test_draws *draws, test_heap *heap)
{
    test_sequences sequences = {.steps = steps, .batch = batch, .layout = layout};
    if (features & (WITH_LENGTHS | WITH_EMPTY_ROWS) || layout == ANYRNN_PACKED)
        sequences.lengths = draw_lengths(&sequences, features, draws, heap);
    if (features & WITH_MASK)
        sequences.mask = draw_flags(steps * batch, 0.75, draws, heap);
    if (features & WITH_RESET)
        sequences.reset = draw_flags(steps * batch, 0.2, draws, heap);
    place_tokens(&sequences, heap);
    return sequences;
}

size_t sequences_length(const test_sequences *sequences, size_t row)
{
    return sequences->lengths ? (size_t)sequences->lengths[row] : sequences->steps;
}

bool sequences_is_real(const test_sequences *sequences, size_t token)
{
    return token / sequences->batch < sequences_length(sequences, token % sequences->batch) &&
           (!sequences->mask || sequences->mask[token]);
}

void sequences_poison(const test_sequences *sequences, double *values, size_t width)
{
    for (size_t token = 0; token < sequences->steps * sequences->batch; token++)
        if (!sequences_is_real(sequences, token))
            for (size_t j = 0; j < width; j++)
                values[token * width + j] = NAN;
}

static void *gather_slots(const test_sequences *sequences, const void *by_token, size_t bytes,
                          test_heap *heap)
{
    char *by_slot = heap_allocate(heap, sequences->slot_count, bytes);
    for (size_t slot = 0; slot < sequences->slot_count; slot++)
        memcpy(by_slot + slot * bytes, (const char *)by_token + sequences->tokens[slot] * bytes,
               bytes);
    return by_slot;
}

double *sequences_lay_out(const test_sequences *sequences, const double *values, size_t width,
                          test_heap *heap)
{
    return gather_slots(sequences, values, width * sizeof *values, heap);
}

const uint8_t *sequences_lay_out_flags(const test_sequences *sequences, const uint8_t *flags,
                                       test_heap *heap)
{
    if (!flags || sequences->layout != ANYRNN_BATCH_MAJOR)
        return flags;
    return gather_slots(sequences, flags, 1, heap);
}
