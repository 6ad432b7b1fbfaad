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

#ifdef FOR_STREAMS
#define STREAM_KERNELS ar_avx2_stream
enum { PANEL_LINES = 2, BLOCK_ROWS = 3, PAIRED_COLUMNS = 1 };

INLINE vec load_halves(const void *address)
{
    return _mm256_cvtph_ps(_mm_loadu_si128(address));
}

INLINE mask add_pairs(mask sums, const void *weights, int32_t pair)
{
    __m256i wide = _mm256_cvtepi8_epi16(_mm_loadu_si128(weights));
    return sums + (mask)_mm256_madd_epi16(wide, _mm256_set1_epi32(pair));
}
#endif

#include "body.inc"
