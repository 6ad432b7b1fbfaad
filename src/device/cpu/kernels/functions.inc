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

/* For |r| up to ln 2 / 2, e^r = (even + odd) / (even - odd) to the last bit, by Pade's approximant.
 * Sigmoid and tanh have to divide anyway, so they get this short form for nothing. These are the
 * polynomials in r^2 of even and of odd / r, highest power first. */
#if REAL_BITS == 32
static const real even_series[] = {1.0F / 10, 1};
static const real odd_series[] = {1.0F / 120, 1.0F / 2};
#else
static const real even_series[] = {1.0 / 665280, 1.0 / 792, 5.0 / 44, 1};
static const real odd_series[] = {1.0 / 15840, 1.0 / 66, 1.0 / 2};
#endif

/* factor * series(gain * x). The two are constants, and go into the coefficients. */
INLINE vec polynomial(const real *series, size_t bytes, real factor, real gain, vec x)
{
    size_t count = bytes / sizeof *series;
    UNROLLED
    for (size_t i = 1; i < count; i++)
        factor *= gain;
    vec sum = splat(series[0] * factor);
    UNROLLED
    for (size_t i = 1; i < count; i++) {
        factor /= gain;
        sum = multiply_add(sum, x, splat(series[i] * factor));
    }
    return sum;
}

/* An exponential is scale (even + odd) / (even - odd), where scale is a power of two and odd is
 * rest * slope. */
typedef struct exp_parts {
    vec scale, even, rest, slope;
} exp_parts;

typedef enum exp_form {
    EXP_PLAIN,
    EXP_HALVED, /* has half the scale, which keeps that finite to the end of the range */
    EXP_QUICK   /* takes ln 2 in one part, which costs accuracy in proportion to x */
} exp_form;

/* Of e^(gain x), for a constant gain of 1, -1 or 2. */
INLINE exp_parts split_exponential(vec x, real gain, exp_form form)
{
    /* Adding this rounds to an integer, and leaves that plus the bias in the lowest bits. */
    const vec rounder =
        CONSTANT(BY_TYPE(0x1.8p23, 0x1.8p52) + EXPONENT_BIAS - (form == EXP_HALVED));
    vec shifted = multiply_add(x, CONSTANT(1.4426950408889634 * gain), rounder);
    vec minus_power = rounder - shifted;
    vec high = LN2_HIGH / splat(gain), low = LN2_LOW / splat(gain);
    vec rest = form == EXP_QUICK
                   ? multiply_add(minus_power, high + low, x)
                   : multiply_add(minus_power, low, multiply_add(minus_power, high, x));
    vec square = rest * rest;
    return (exp_parts){(vec)((bits)shifted << MANTISSA_BITS),
                       polynomial(even_series, sizeof even_series, 1, gain * gain, square), rest,
                       polynomial(odd_series, sizeof odd_series, gain, gain * gain, square)};
}

INLINE vec even_minus_odd(exp_parts e)
{
    return multiply_add(-e.rest, e.slope, e.even);
}

INLINE vec clamped(vec x, vec lowest, vec highest)
{
    return at_most(highest, at_least(lowest, x));
}

INLINE vec vector_exp(vec x)
{
    exp_parts e = split_exponential(clamped(x, LOWEST_EXPONENT, HIGHEST_EXPONENT), 1, EXP_HALVED);
    return e.scale * (splat(2) + e.rest * e.slope * splat(4) / even_minus_odd(e));
}

/* A fused multiply-add keeps the quick form within a few units in the last place of a float. */
#if REAL_BITS == 32 && !defined(UNFUSED)
#define SIGMOID_FORM EXP_QUICK
#else
#define SIGMOID_FORM EXP_PLAIN
#endif

INLINE vec vector_sigmoid(vec x)
{
    exp_parts e =
        split_exponential(clamped(x, -HIGHEST_EXPONENT, -LOWEST_EXPONENT), -1, SIGMOID_FORM);
    vec below = even_minus_odd(e);
    return below / multiply_add(e.scale, multiply_add(e.rest, e.slope, e.even), below);
}

/* Beyond this, 1 is lost beside e^x, and e^-x beside 1. */
#define SATURATION CONSTANT(BY_TYPE(20, 40))

typedef struct fraction {
    vec above, below;
} fraction;

/* e^(gain x) - 1 within the saturation, with its relative accuracy near 0. */
INLINE fraction saturated_expm1(vec x, real gain, exp_form form)
{
    vec limit = SATURATION / splat(gain);
    exp_parts e = split_exponential(clamped(x, -limit, limit), gain, form);
    return (fraction){
        multiply_add((e.scale + splat(1)) * e.rest, e.slope, (e.scale - splat(1)) * e.even),
        even_minus_odd(e)};
}

INLINE vec vector_expm1(vec x)
{
    fraction grown = saturated_expm1(x, 1, EXP_PLAIN);
    return choose(x > SATURATION, vector_exp(x), grown.above / grown.below);
}

/* Where the quick form loses accuracy, tanh is flat. */
INLINE vec vector_tanh(vec x)
{
    fraction grown = saturated_expm1(x, 2, EXP_QUICK);
    return grown.above / multiply_add(grown.below, splat(2), grown.above);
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
