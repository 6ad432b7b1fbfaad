/* integers.h: integer arithmetic that is defined for all operands, and the same on every device.
 *
 * A number of any integer type is held in 64 bits, extended by its sign or by zeros. Results are
 * right in their low bits, and ar_wrap extends those again. GPU kernels include this too. */
#ifndef AR_INTEGERS_H
#define AR_INTEGERS_H

#if !defined(__cplusplus) && !defined(__OPENCL_VERSION__)
#include <stdbool.h>
#include <stdint.h>
#endif

/* By a positive number. */
static inline int64_t ar_divide_down(int64_t a, int64_t b)
{
    return b == 1 ? a : a / b - (a % b < 0);
}

/* One bit means bool. */
static inline int64_t ar_wrap(int64_t a, int bits, bool is_signed)
{
    uint64_t high = (uint64_t)a << (64 - bits);
    if (bits == 1)
        return a != 0;
    return is_signed ? (int64_t)high >> (64 - bits) : (int64_t)(high >> (64 - bits));
}

/* Towards 0 and into the type's range. NaN becomes 0, or true. A macro, since `x` may be of either
 * float type, and some GPUs have only one. */
#define AR_SATURATE(x, bits, is_signed)                                                            \
    ((bits) == 1 ? (int64_t)((x) != 0)                                                             \
     : (x) >= 2 * (float)((uint64_t)1 << ((bits)-1 - (is_signed)))                                 \
         ? (int64_t)(~(uint64_t)0 >> (64 - (bits) + (is_signed)))                                  \
     : (x) > 0                                    ? (int64_t)(uint64_t)(x)                         \
     : !(is_signed) || (x) != (x)                 ? 0                                              \
     : (x) <= -(float)((uint64_t)1 << ((bits)-1)) ? (int64_t)(~(uint64_t)0 << ((bits)-1))          \
                                                  : (int64_t)(x))

/* Every function of two integers, under the name that the graph has for it. One of a single operand
 * ignores `b`. */
#define AR_INTEGER_FUNCTION(name, expression)                                                      \
    static inline int64_t ar_integer_##name(int64_t a, int64_t b, bool is_signed)                  \
    {                                                                                              \
        (void)b;                                                                                   \
        (void)is_signed;                                                                           \
        return (int64_t)(expression);                                                              \
    }

AR_INTEGER_FUNCTION(copy, a)
AR_INTEGER_FUNCTION(negate, 0 - (uint64_t)a)
AR_INTEGER_FUNCTION(abs, is_signed &&a < 0 ? 0 - (uint64_t)a : (uint64_t)a)
AR_INTEGER_FUNCTION(not, ~a)
AR_INTEGER_FUNCTION(add, (uint64_t)a + (uint64_t)b)
AR_INTEGER_FUNCTION(subtract, (uint64_t)a - (uint64_t)b)
AR_INTEGER_FUNCTION(multiply, ((uint64_t)a * (uint64_t)b))
AR_INTEGER_FUNCTION(divide, b == 0       ? 0
                            : !is_signed ? (uint64_t)a / (uint64_t)b
                            : b == -1    ? 0 - (uint64_t)a
                                         : (uint64_t)(a / b))
AR_INTEGER_FUNCTION(remainder,
                    (uint64_t)a - (uint64_t)ar_integer_divide(a, b, is_signed) * (uint64_t)b)
AR_INTEGER_FUNCTION(less, is_signed ? a < b : (uint64_t)a < (uint64_t)b)
AR_INTEGER_FUNCTION(less_equal, !ar_integer_less(b, a, is_signed))
AR_INTEGER_FUNCTION(equal, a == b)
AR_INTEGER_FUNCTION(minimum, ar_integer_less(b, a, is_signed) ? b : a)
AR_INTEGER_FUNCTION(maximum, ar_integer_less(a, b, is_signed) ? b : a)
AR_INTEGER_FUNCTION(and, (a & b))
AR_INTEGER_FUNCTION(or, a | b)
AR_INTEGER_FUNCTION(xor, a ^ b)
AR_INTEGER_FUNCTION(shift_left, (uint64_t)b < 64 ? (uint64_t)a << b : 0)
AR_INTEGER_FUNCTION(shift_right, is_signed          ? (uint64_t)(a >> ((uint64_t)b < 64 ? b : 63))
                                 : (uint64_t)b < 64 ? (uint64_t)a >> b
                                                    : 0)

/* A negative power is rounded towards 0. */
static inline int64_t ar_integer_power(int64_t a, int64_t b, bool is_signed)
{
    uint64_t power = !is_signed || b >= 0 || a == 1 || a == -1;
    uint64_t square = (uint64_t)a;
    for (uint64_t rest = (uint64_t)b; rest != 0; rest >>= 1, square *= square)
        power *= rest & 1 ? square : 1;
    return (int64_t)power;
}

#endif
