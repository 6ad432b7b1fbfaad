/* avx512.c: the kernels for AVX-512: 32 registers. */
#define VECTOR_BYTES 64
#include "vector.h"

#include <immintrin.h>

#define KERNELS BY_TYPE(ar_avx512_float32, ar_avx512_float64)
enum { TILE_ROWS = 6, TILE_SUMS = 24 };

#define multiply_add BY_TYPE(_mm512_fmadd_ps, _mm512_fmadd_pd)
#define square_root BY_TYPE(_mm512_sqrt_ps, _mm512_sqrt_pd)
#define at_least BY_TYPE(_mm512_max_ps, _mm512_max_pd)
#define at_most BY_TYPE(_mm512_min_ps, _mm512_min_pd)

#include "body.inc"
