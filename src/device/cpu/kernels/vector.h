/* vector.h: the element and vector types of the kernels. The including file sets VECTOR_BYTES, and
 * the build compiles it once for each REAL_BITS. */
#ifndef AR_VECTOR_H
#define AR_VECTOR_H

#include "base/types.h"
#include "device/cpu/kernels.h"

#if REAL_BITS == 32
typedef float real;
typedef int32_t real_bits;
typedef uint32_t unsigned_bits;
#define BY_TYPE(float32, float64) float32
#else
typedef double real;
typedef int64_t real_bits;
typedef uint64_t unsigned_bits;
#define BY_TYPE(float32, float64) float64
#endif

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef real_bits mask __attribute__((vector_size(VECTOR_BYTES)));
typedef unsigned_bits bits __attribute__((vector_size(VECTOR_BYTES)));

#define REAL_TYPE BY_TYPE(ANYRNN_FLOAT32, ANYRNN_FLOAT64)
#define REAL_BYTES ((int64_t)sizeof(real))
#define LANES (VECTOR_BYTES / REAL_BYTES)
#define LINE_REALS (LINE / REAL_BYTES)
enum { LINE_VECTORS = CACHE_LINE / VECTOR_BYTES };

#ifdef COMPACT /* built for size */
#define INLINE static inline
#define UNROLLED
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#endif

/* Vector number `index` from an address of any alignment. */
INLINE vec load(const void *address, int64_t index)
{
    vec loaded;
    memcpy(&loaded, (const char *)address + index * VECTOR_BYTES, sizeof loaded);
    return loaded;
}

INLINE void store(void *address, int64_t index, vec stored)
{
    memcpy((char *)address + index * VECTOR_BYTES, &stored, sizeof stored);
}

INLINE vec splat(real number)
{
    return number - (vec){0}; /* subtracting keeps the sign of zero, so it compiles to nothing */
}

INLINE vec choose(mask condition, vec a, vec b)
{
    return (vec)((condition & (mask)a) | (~condition & (mask)b));
}

INLINE void fill_line(void *line, real number)
{
    UNROLLED
    for (int v = 0; v < LINE_VECTORS; v++)
        store(line, v, splat(number));
}

#endif
