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

#include "body.inc"
