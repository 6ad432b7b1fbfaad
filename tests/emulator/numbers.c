/* numbers.c: rounds to the narrow types, and approximates as the hardware may. */
#include "numbers.h"

#include <float.h>
#include <math.h>

enum { HALF_NAN = 0x7fff };

/* bits / 2^dropped, to the nearest, with ties to even. */
static uint32_t shift_to_even(uint32_t bits, int dropped)
{
    return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

uint16_t to_float16(float x)
{
    uint32_t sign = bits_of(x) >> 16 & 0x8000;
    float size = fabsf(x);
    if (isnan(x))
        return HALF_NAN;
    if (size >= 65520)
        return (uint16_t)(sign | 0x7c00);
    if (size < 0x1p-14F)
        return (uint16_t)(sign | (uint32_t)rintf(size * 0x1p24F));
    return (uint16_t)(sign | shift_to_even(bits_of(size) - (112U << 23), 13));
}

uint16_t to_bfloat16(float x)
{
    return isnan(x) ? HALF_NAN : (uint16_t)shift_to_even(bits_of(x), 16);
}

uint32_t to_tf32(float x)
{
    return isnan(x) ? 0x7fffe000 : (bits_of(x) + 0x1000) & ~0x1fffU;
}

float rough_tanh(float x)
{
    return isnan(x) ? x : float_from(shift_to_even(bits_of(tanhf(x)), 12) << 12);
}

static float flushed(float x)
{
    return fabsf(x) < FLT_MIN ? copysignf(0, x) : x;
}

float quick_exp2(float x)
{
    return flushed(exp2f(x));
}

float quick_reciprocal(float x)
{
    return flushed(1 / flushed(x));
}
