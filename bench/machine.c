/* machine.c: one core's limits, from which the benchmark's floor follows.
 *
 *   machine SECONDS          prints the peak of multiply-adds, in FLOP/s
 *   machine SECONDS BYTES    prints the bytes read in a second from an array of that size
 */
#include "timing.h"

#include <stdio.h>
#include <stdlib.h>

/* Enough independent sums to hide the latency of an operation, and still fit in registers. */
#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64, CHAINS = 24 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32, CHAINS = 12 };
#elif defined(__aarch64__)
enum { VECTOR_BYTES = 16, CHAINS = 24 };
#else
enum { VECTOR_BYTES = 16, CHAINS = 12 };
#endif
enum { LANES = VECTOR_BYTES / sizeof(float), ROUNDS = 20000 };

typedef float vector __attribute__((vector_size(VECTOR_BYTES)));

typedef struct array {
    const vector *vectors;
    size_t count; /* a multiple of CHAINS */
} array;

/* Keeps the compiler from knowing the operands or dropping the results. */
static volatile vector opaque;

static void multiply_add(void *context)
{
    (void)context;
    vector factor = opaque;
    vector sums[CHAINS];
    for (int chain = 0; chain < CHAINS; chain++)
        sums[chain] = opaque;
    for (int round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 24
        for (int chain = 0; chain < CHAINS; chain++)
            sums[chain] = sums[chain] * factor + factor;
    }
    for (int chain = 0; chain < CHAINS; chain++)
        opaque = sums[chain];
}

static void read_array(void *context)
{
    const array *from = context;
    vector sums[CHAINS] = {{0}};
    for (size_t start = 0; start < from->count; start += CHAINS) {
#pragma GCC unroll 24
        for (int chain = 0; chain < CHAINS; chain++)
            sums[chain] += from->vectors[start + chain];
    }
    for (int chain = 0; chain < CHAINS; chain++)
        opaque = sums[chain];
}

int main(int count, char **words)
{
    if (count != 2 && count != 3) {
        fputs("usage: machine SECONDS [BYTES]\n", stderr);
        return 2;
    }
    double seconds = strtod(words[1], NULL);
    if (count == 2) {
        double flops = 2.0 * LANES * CHAINS * ROUNDS;
        printf("%g\n", flops / median_call_seconds(multiply_add, NULL, seconds));
        return 0;
    }
    size_t vectors = (strtoull(words[2], NULL, 10) / VECTOR_BYTES / CHAINS + 1) * CHAINS;
    size_t bytes = vectors * VECTOR_BYTES;
    void *memory = aligned_alloc(VECTOR_BYTES, bytes);
    if (!memory) {
        perror("machine");
        return 1;
    }
    fill_uniform(memory, vectors * LANES, 1);
    array from = {memory, vectors};
    printf("%g\n", (double)bytes / median_call_seconds(read_array, &from, seconds));
    free(memory);
    return 0;
}
