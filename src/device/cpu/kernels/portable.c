/* portable.c: the kernels for any processor, in the compiler's generic vectors. */
#define VECTOR_BYTES 16
#include "vector.h"

#include <math.h>

#define KERNELS BY_TYPE(ar_portable_float32, ar_portable_float64)
enum { TILE_ROWS = 3, TILE_SUMS = 12 };

INLINE vec multiply_add(vec a, vec b, vec c)
{
    return a * b + c;
}

INLINE vec square_root(vec x)
{
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = BY_TYPE(sqrtf, sqrt)(x[lane]);
    return x;
}

INLINE vec at_least(vec floor, vec x)
{
    return choose(floor > x, floor, x);
}

INLINE vec at_most(vec ceiling, vec x)
{
    return choose(ceiling < x, ceiling, x);
}

#include "body.inc"
