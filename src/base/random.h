/* random.h: counter-based random numbers. An element depends only on its seed, stream, row and
 * column, so backward passes, threads and devices all draw the same one. */
#ifndef AR_RANDOM_H
#define AR_RANDOM_H

/* GPU kernels include this too, and have no standard headers. */
#if !defined(__cplusplus) && !defined(__OPENCL_VERSION__)
#include <stdint.h>
#endif

/* SplitMix64's finaliser. */
static inline uint64_t ar_mix64(uint64_t word)
{
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9U;
    word = (word ^ word >> 27) * 0x94d049bb133111ebU;
    return word ^ word >> 31;
}

/* MurmurHash3's finaliser. */
static inline uint32_t ar_mix32(uint32_t word)
{
    word = (word ^ word >> 16) * 0x85ebca6bU;
    word = (word ^ word >> 13) * 0xc2b2ae35U;
    return word ^ word >> 16;
}

static inline uint64_t ar_random_row_key(uint64_t seed, uint64_t stream, uint64_t row)
{
    const uint64_t golden = 0x9e3779b97f4a7c15U;
    return ar_mix64(ar_mix64(seed + (stream + 1) * golden) + row * golden);
}

/* A multiple of 2^-24 in [0, 1). Only 32-bit arithmetic, so that a row vectorises. */
static inline float ar_random_uniform(uint64_t row_key, uint32_t column)
{
    uint32_t word = ar_mix32((uint32_t)row_key + column * 0x9e3779b9U);
    return (float)(int32_t)(ar_mix32(word ^ (uint32_t)(row_key >> 32)) >> 8) * 0x1p-24F;
}

#endif
