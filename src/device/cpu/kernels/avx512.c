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

#ifdef FOR_STREAMS
#define STREAM_KERNELS ar_avx512_stream
enum { PANEL_LINES = 4, BLOCK_ROWS = 4, PAIRED_COLUMNS = 1 };

INLINE vec load_halves(const void *address)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256(address));
}

INLINE mask add_pairs(mask sums, const void *weights, int32_t pair)
{
    __m512i wide = _mm512_cvtepi8_epi16(_mm256_loadu_si256(weights));
    return sums + (mask)_mm512_madd_epi16(wide, _mm512_set1_epi32(pair));
}
#endif

#include "body.inc"
