/* neon.c: the kernels for 64-bit ARM's NEON: 32 registers. */
#define VECTOR_BYTES 16
#include "vector.h"

#include <arm_neon.h>

#define KERNELS BY_TYPE(ar_neon_float32, ar_neon_float64)
enum { TILE_ROWS = 5, TILE_SUMS = 20 };

#define multiply_add(a, b, c) BY_TYPE(vfmaq_f32, vfmaq_f64)(c, a, b)
#define square_root BY_TYPE(vsqrtq_f32, vsqrtq_f64)
#define at_least BY_TYPE(vmaxq_f32, vmaxq_f64)
#define at_most BY_TYPE(vminq_f32, vminq_f64)

#ifdef FOR_STREAMS
#define STREAM_KERNELS ar_neon_stream
enum { PANEL_LINES = 2, BLOCK_ROWS = 3, PAIRED_COLUMNS = LANES };

INLINE vec load_halves(const void *address)
{
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(address)));
}

INLINE mask add_pairs(mask sums, const void *weights, int32_t pair)
{
    int16x8_t wide = vmovl_s8(vld1_s8(weights));
    int16x4_t both = vreinterpret_s16_s32(vdup_n_s32(pair));
    return vmlal_high_lane_s16(vmlal_lane_s16(sums, vget_low_s16(wide), both, 0), wide, both, 1);
}
#endif

#include "body.inc"
