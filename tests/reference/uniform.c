/* uniform.c: the counter-based random numbers that every device must reproduce. */
#include "reference.h"

/* The finaliser of splitmix64. */
static uint64_t mix64(uint64_t x)
{
    x = (x ^ (x >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
    x = (x ^ (x >> 27)) * UINT64_C(0x94D049BB133111EB);
    return x ^ (x >> 31);
}

/* The finaliser of MurmurHash3. */
static uint32_t mix32(uint32_t x)
{
    x = (x ^ (x >> 16)) * UINT32_C(0x85EBCA6B);
    x = (x ^ (x >> 13)) * UINT32_C(0xC2B2AE35);
    return x ^ (x >> 16);
}

double reference_uniform(uint64_t seed, uint64_t stream, uint64_t row, uint64_t column)
{
    const uint64_t golden = UINT64_C(0x9E3779B97F4A7C15);
    uint64_t key = mix64(mix64(seed + (stream + 1) * golden) + row * golden);
    uint32_t counter = (uint32_t)key + (uint32_t)column * UINT32_C(0x9E3779B9);
    uint32_t word = mix32(mix32(counter) ^ (uint32_t)(key >> 32));
    return (word >> 8) * 0x1p-24;
}
