/* portable.c: the kernels for any processor, in the compiler's generic vectors. */
#define VECTOR_BYTES 16
#include "vector.h"

#include <math.h>

#ifdef COMPACT /* built for size */
#define KERNELS ar_compact_float32
#else
#define KERNELS BY_TYPE(ar_portable_float32, ar_portable_float64)
#endif
enum { TILE_ROWS = 3, TILE_SUMS = 12 };

#define UNFUSED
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

#ifdef FOR_STREAMS
#define STREAM_KERNELS ar_portable_stream
enum { PANEL_LINES = 1, BLOCK_ROWS = 3, PAIRED_COLUMNS = 1 };

/* Each lane gets two bytes, as its upper half. */
INLINE bits load_upper_halves(const void *address)
{
    typedef uint16_t shorts __attribute__((vector_size(VECTOR_BYTES / 2)));
    shorts loaded;
    memcpy(&loaded, address, sizeof loaded);
    return __builtin_convertvector(loaded, bits) << 16;
}

/* Weights are finite. A subnormal one is taken as if it had a leading 1, which then comes off. */
INLINE vec load_halves(const void *address)
{
    bits upper = load_upper_halves(address);
    bits rebiased = (upper << 1 >> 4) + ((127U - 15) << 23);
    vec normal = (vec)rebiased;
    vec magnitude = choose(normal < splat(0x1p-14F), normal + normal - splat(0x1p-14F), normal);
    return (vec)((bits)magnitude | (upper & 0x80000000U));
}

INLINE mask add_pairs(mask sums, const void *weights, int32_t pair)
{
    int16_t both[2];
    memcpy(both, &pair, sizeof both);
    bool is_little_endian = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
    bits upper = load_upper_halves(weights);
    return sums + ((mask)(upper << 8) >> 24) * both[!is_little_endian] +
           ((mask)upper >> 24) * both[is_little_endian];
}
#endif

#include "body.inc"
