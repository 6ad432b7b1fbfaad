/* functions.inc: exponentials and logarithms on vectors, accurate to a few units in the last place.
 */
#include <math.h>

#define MANTISSA_BITS BY_TYPE(23, 52)
#define EXPONENT_BIAS BY_TYPE(127, 1023)
#define CONSTANT(number) splat((real)(number))

/* ln 2 in two parts, the first with few enough bits that its multiples are exact. */
#define LN2_HIGH CONSTANT(BY_TYPE(0x1.62ep-1, 0x1.62e42feep-1))
#define LN2_LOW CONSTANT(BY_TYPE(0x1.0bfbe8p-15, 0x1.a39ef35793c76p-33))

/* e^x is just past overflow at the one, and the smallest normal number at the other. */
#define HIGHEST_EXPONENT CONSTANT(BY_TYPE(88.8, 709.8))
#define LOWEST_EXPONENT CONSTANT(BY_TYPE(-87.3, -708.4))

/* (e^r - 1 - r) / r^2 for |r| up to ln 2 / 2, highest power first. float32's is a minimax fit that
 * leaves e^r - 1 a relative error of 1.3e-8; float64's is the Taylor series. */
#if REAL_BITS == 32
static const real exp_series[] = {0.00138825213F, 0.00836652052F, 0.0416672006F, 0.166665435F,
                                  0.49999997F};
#else
static const real exp_series[] = {1.0 / 6227020800, 1.0 / 479001600, 1.0 / 39916800, 1.0 / 3628800,
                                  1.0 / 362880,     1.0 / 40320,     1.0 / 5040,     1.0 / 720,
                                  1.0 / 120,        1.0 / 24,        1.0 / 6,        1.0 / 2};
#endif

/* e^x = scale (1 + rest slope), where scale is a power of two and `rest` is small. */
typedef struct exp_parts {
    vec scale, rest, slope;
} exp_parts;

/* With `halved`, the scale is half of that, which keeps it finite to the end of the range. */
INLINE exp_parts split_exponential(vec x, bool halved)
{
    /* Adding this rounds to an integer, and leaves that plus the bias in the lowest bits. */
    const vec rounder = CONSTANT(BY_TYPE(0x1.8p23, 0x1.8p52) + EXPONENT_BIAS - halved);
    vec shifted = multiply_add(x, CONSTANT(1.4426950408889634), rounder);
    vec minus_power = rounder - shifted;
    vec rest = multiply_add(minus_power, LN2_LOW, multiply_add(minus_power, LN2_HIGH, x));
    vec slope = splat(exp_series[0]);
    UNROLLED
    for (size_t i = 1; i < sizeof exp_series / sizeof *exp_series; i++)
        slope = multiply_add(slope, rest, splat(exp_series[i]));
    slope = multiply_add(slope, rest, splat(1));
    return (exp_parts){(vec)((bits)shifted << MANTISSA_BITS), rest, slope};
}

INLINE vec in_exponent_range(vec x)
{
    return at_most(HIGHEST_EXPONENT, at_least(LOWEST_EXPONENT, x));
}

INLINE vec vector_exp(vec x)
{
    exp_parts parts = split_exponential(in_exponent_range(x), true);
    return parts.scale * multiply_add(parts.rest, parts.slope, splat(1)) * splat(2);
}

/* Beyond this, 1 is lost beside e^x, and e^-x beside 1. */
#define SATURATION CONSTANT(BY_TYPE(20, 40))

/* e^x - 1 for x within the saturation, with its relative accuracy near 0. */
INLINE vec saturated_expm1(vec x)
{
    exp_parts parts = split_exponential(at_most(SATURATION, at_least(-SATURATION, x)), false);
    return multiply_add(parts.scale * parts.rest, parts.slope, parts.scale - splat(1));
}

INLINE vec vector_expm1(vec x)
{
    return choose(x > SATURATION, vector_exp(x), saturated_expm1(x));
}

INLINE vec vector_tanh(vec x)
{
    vec grown = saturated_expm1(x + x);
    return grown / (grown + splat(2));
}

INLINE vec vector_sigmoid(vec x)
{
    exp_parts parts = split_exponential(in_exponent_range(-x), false);
    vec mantissa = multiply_add(parts.rest, parts.slope, splat(1));
    return splat(1) / multiply_add(parts.scale, mantissa, splat(1));
}

/* x = 2^power m with m from sqrt(1/2) to sqrt(2), and ln m = 2 atanh((m - 1) / (m + 1)). */
INLINE vec vector_log(vec x)
{
    mask power = (mask)((bits)x - (bits)CONSTANT(0.7071067811865476)) >> MANTISSA_BITS;
    vec mantissa = (vec)((bits)x - ((bits)power << MANTISSA_BITS));
    vec ratio = (mantissa - splat(1)) / (mantissa + splat(1));
    vec series = splat(0);
    UNROLLED
    for (int odd = BY_TYPE(9, 21); odd >= 1; odd -= 2)
        series = multiply_add(series, ratio * ratio, CONSTANT(2.0 / odd));
    vec whole = __builtin_convertvector(power, vec);
    vec result = multiply_add(whole, LN2_HIGH, multiply_add(whole, LN2_LOW, series * ratio));
    vec outside = choose(x == splat(0), splat(-INFINITY), choose(x < splat(0), splat(NAN), x));
    return choose((x > splat(0)) & (x < splat(INFINITY)), result, outside);
}

/* The quotient corrects for the rounding of 1 + x. */
INLINE vec vector_log1p(vec x)
{
    vec sum = x + splat(1);
    vec corrected = vector_log(sum) * (x / (sum - splat(1)));
    return choose((sum == splat(1)) | (x == splat(INFINITY)), x, corrected);
}
