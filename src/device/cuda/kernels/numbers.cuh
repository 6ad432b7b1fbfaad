/* numbers.cuh: element types and reductions, as C++ types. Before this come `real`, the type of all
 * arithmetic, and ROUGH, for 16-bit graphs. */
#pragma once
#include "arguments.h"
#include "own_arguments.h"
#include "primitives.cuh"

#define saturating_tanh tanh
#include "functions.h"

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
