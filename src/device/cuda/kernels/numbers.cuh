/* numbers.cuh: element types, and the elementwise functions under the names that the graph has for
 * them. Before this come `real`, the type of all arithmetic, and ROUGH, for 16-bit graphs. */
#pragma once
#include "arguments.h"
#include "primitives.cuh"

/* ---- Each type has the `bits` that lie in memory, and converts them. */

struct float16 {
    typedef u16 bits;
    static DEVICE real decode(bits x) { return from_float16(x); }
    static DEVICE bits encode(real x) { return to_float16(x); }
};

struct bfloat16 {
    typedef u16 bits;
    static DEVICE real decode(bits x) { return float_from((u32)x << 16); }
    static DEVICE bits encode(real x) { return to_bfloat16(x); }
};

struct float32 {
    typedef u32 bits;
    static DEVICE real decode(bits x) { return float_from(x); }
    static DEVICE bits encode(real x) { return bits_of((float)x); }
};

struct float64 {
    typedef u64 bits;
    static DEVICE real decode(bits x) { return double_from(x); }
    static DEVICE bits encode(real x) { return bits_of((double)x); }
};

#if __CUDA_ARCH__ >= 800
struct tf32 : float32 {
    static DEVICE bits encode(real x) { return to_tf32(x); }
};
#endif

struct int32 {
    typedef u32 bits;
    static DEVICE real decode(bits x) { return (int)x; }
};

struct int64 {
    typedef u64 bits;
    static DEVICE real decode(bits x) { return (i64)x; }
};

struct boolean {
    typedef unsigned char bits;
    static DEVICE real decode(bits x) { return x != 0; }
};

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;

template <class T> DEVICE constexpr T least(T a, T b) { return a < b ? a : b; }

/* ---- Functions. Multiply-adds are fused where the code says so and nowhere else, so that a value
 * which the backward pass recomputes has the bits that it had. */

#define BY_TYPE(name, ...) (sizeof(real) == 4 ? name##f(__VA_ARGS__) : (real)name(__VA_ARGS__))

DEVICE real do_copy(real a) { return a; }
DEVICE real do_negate(real a) { return -a; }
DEVICE real do_abs(real a) { return BY_TYPE(fabs, a); }
DEVICE real do_sqrt(real a) { return BY_TYPE(sqrt, a); }
DEVICE real do_exp(real a) { return BY_TYPE(exp, a); }
DEVICE real do_expm1(real a) { return BY_TYPE(expm1, a); }
DEVICE real do_log(real a) { return BY_TYPE(log, a); }
DEVICE real do_log1p(real a) { return BY_TYPE(log1p, a); }
DEVICE real do_tanh(real a) { return ROUGH ? rough_tanh(a) : BY_TYPE(tanh, a); }
DEVICE real do_relu(real a) { return a < 0 ? 0 : a; }
DEVICE real do_sin(real a) { return BY_TYPE(sin, a); }
DEVICE real do_cos(real a) { return BY_TYPE(cos, a); }
DEVICE real do_atan(real a) { return BY_TYPE(atan, a); }
DEVICE real do_erf(real a) { return BY_TYPE(erf, a); }
DEVICE real do_floor(real a) { return BY_TYPE(floor, a); }
DEVICE real do_add(real a, real b) { return a + b; }
DEVICE real do_subtract(real a, real b) { return a - b; }
DEVICE real do_multiply(real a, real b) { return a * b; }
DEVICE real do_minimum(real a, real b) { return a <= b || a != a ? a : b; }
DEVICE real do_maximum(real a, real b) { return a >= b || a != a ? a : b; }
DEVICE real do_less(real a, real b) { return a < b; }
DEVICE real do_less_equal(real a, real b) { return a <= b; }
DEVICE real do_equal(real a, real b) { return a == b; }
DEVICE real do_select(real a, real b, real c) { return a == 0 ? c : b; }
DEVICE real do_multiply_add(real a, real b, real c) { return BY_TYPE(fma, a, b, c); }
DEVICE real do_tanh_gradient(real a, real b) { return do_multiply_add(-b, b, 1) * a; }
DEVICE real do_sigmoid_gradient(real a, real b) { return do_multiply_add(-b, b, b) * a; }
DEVICE real do_relu_gradient(real a, real b) { return b <= 0 ? 0 : a; }

/* The library's power is not exact even for these two, the commonest. */
DEVICE real do_power(real a, real b) { return b == 1 ? a : b == 2 ? a * a : BY_TYPE(pow, a, b); }

/* The division operator branches, and nothing else runs meanwhile. One correction makes up for it.
 */
DEVICE real do_divide(real a, real b)
{
    if constexpr (sizeof(real) == 8)
        return a / b;
    float rough = quick_quotient(a, b);
    float error = fmaf(-rough, b, a) * quick_reciprocal(b);
    return fabsf(error) < fabsf(rough) ? rough + error : rough;
}

DEVICE real do_sigmoid(real a)
{
    if constexpr (sizeof(real) == 4)
        return quick_reciprocal(1 + quick_exp2(a * -1.4426950408889634F));
    else
        return 1 / (1 + exp(-a));
}

/* ---- The two reductions */

struct by_sum {
    static DEVICE real neutral() { return 0; }
    static DEVICE real merge(real a, real b) { return a + b; }
};

struct by_max {
    static DEVICE real neutral() { return float_from(0xff800000); }
    static DEVICE real merge(real a, real b) { return do_maximum(a, b); }
};

DEVICE float partner_of(float x, int mask) { return float_from(shuffle_xor(bits_of(x), mask)); }

DEVICE double partner_of(double x, int mask)
{
    u64 bits = bits_of(x);
    return double_from(shuffle_xor((u32)bits, mask) | (u64)shuffle_xor(bits >> 32, mask) << 32);
}

/* Every one of each LANES adjacent lanes gets their result. */
template <class By, int LANES> DEVICE real merge_lanes(real x)
{
    UNROLLED
    for (int mask = LANES / 2; mask > 0; mask /= 2)
        x = By::merge(x, partner_of(x, mask));
    return x;
}
