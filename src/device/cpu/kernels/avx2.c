/* avx2.c: the kernels for AVX2 with FMA: 16 registers. */
#define VECTOR_BYTES 32
#include "vector.h"

#include <immintrin.h>

#define KERNELS BY_TYPE(ar_avx2_float32, ar_avx2_float64)
enum { TILE_ROWS = 6, TILE_SUMS = 12 };

#define multiply_add BY_TYPE(_mm256_fmadd_ps, _mm256_fmadd_pd)
#define square_root BY_TYPE(_mm256_sqrt_ps, _mm256_sqrt_pd)
#define at_least BY_TYPE(_mm256_max_ps, _mm256_max_pd)
#define at_most BY_TYPE(_mm256_min_ps, _mm256_min_pd)

#include "body.inc"
