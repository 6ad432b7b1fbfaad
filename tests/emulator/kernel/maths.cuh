/* maths.cuh: the C maths functions as CUDA declares them, without the cost of parsing <cmath>. */
#pragma once

#define MATHS(name, doubles, floats, arguments)                                                    \
    extern "C" double name doubles noexcept;                                                       \
    extern "C" float name##f floats noexcept;                                                      \
    inline float name floats noexcept                                                              \
    {                                                                                              \
        return name##f arguments;                                                                  \
    }
#define UNARY(name) MATHS(name, (double), (float x), (x))
#define BINARY(name) MATHS(name, (double, double), (float x, float y), (x, y))

UNARY(ceil)
UNARY(cos)
UNARY(erf)
UNARY(atan)
UNARY(exp)
UNARY(exp2)
UNARY(expm1)
UNARY(fabs)
UNARY(floor)
UNARY(log)
UNARY(log1p)
UNARY(log2)
UNARY(rint)
UNARY(sin)
UNARY(sqrt)
UNARY(tanh)
UNARY(trunc)
BINARY(copysign)
BINARY(fmax)
BINARY(fmin)
BINARY(pow)
MATHS(fma, (double, double, double), (float x, float y, float z), (x, y, z))

#undef BINARY
#undef UNARY
#undef MATHS
