/* types.h: element types and conversions between them. The 16-bit conversions don't depend on the
 * processor's handling of denormals, which is off while kernels run. */
#ifndef AR_TYPES_H
#define AR_TYPES_H

#include "base/error.h"

#include <string.h>

const char *ar_type_name(anyrnn_type type);
anyrnn_status ar_check_float_type(const char *name, anyrnn_type type, anyrnn_error *error);

static inline int64_t ar_type_bytes(anyrnn_type type)
{
    static const int8_t bytes[] = {
        [ANYRNN_FLOAT32] = 4, [ANYRNN_FLOAT64] = 8, [ANYRNN_FLOAT16] = 2, [ANYRNN_BFLOAT16] = 2,
        [ANYRNN_INT32] = 4,   [ANYRNN_INT64] = 8,   [ANYRNN_BOOL] = 1,    [ANYRNN_INT8] = 1,
        [ANYRNN_INT16] = 2,   [ANYRNN_UINT8] = 1,   [ANYRNN_UINT16] = 2,  [ANYRNN_UINT32] = 4,
        [ANYRNN_UINT64] = 8};
    return bytes[type];
}

static inline bool ar_is_float(anyrnn_type type)
{
    return type <= ANYRNN_BFLOAT16;
}

static inline bool ar_is_unsigned(anyrnn_type type)
{
    return type == ANYRNN_BOOL || type >= ANYRNN_UINT8;
}

/* As integers.h counts them. */
static inline int ar_integer_bits(anyrnn_type type)
{
    return type == ANYRNN_BOOL ? 1 : 8 * (int)ar_type_bytes(type);
}

/* Contractions read every type. Other kernels get the rest converted. */
static inline bool ar_all_kernels_read(anyrnn_type type)
{
    return type <= ANYRNN_BOOL;
}

/* The type in which a graph of this type does its arithmetic. */
static inline anyrnn_type ar_arithmetic_type(anyrnn_type type)
{
    return type == ANYRNN_FLOAT64 ? ANYRNN_FLOAT64 : ANYRNN_FLOAT32;
}

static inline float ar_float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t ar_bits_of_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Compilers leave a loop unvectorised if `?:` chooses a floating-point result. */
static inline uint32_t ar_select_bits(bool condition, uint32_t a, uint32_t b)
{
    uint32_t all = -(uint32_t)condition;
    return (a & all) | (b & ~all);
}

static inline float ar_from_float16(uint16_t half)
{
    uint32_t magnitude = half & 0x7fffU;
    uint32_t rebias = magnitude >= 0x7c00 ? 255U - 31 : 127U - 15;
    uint32_t normal = (magnitude << 13) + (rebias << 23);
    uint32_t subnormal = ar_bits_of_float((float)(int32_t)magnitude * 0x1p-24F);
    return ar_float_from_bits(ar_select_bits(magnitude < 0x400, subnormal, normal) |
                              (half & 0x8000U) << 16);
}

/* Rounds to nearest, ties to even. */
static inline uint16_t ar_to_float16(float value)
{
    uint32_t bits = ar_bits_of_float(value);
    uint32_t magnitude = bits & 0x7fffffffU;
    uint32_t normal = (magnitude - ((127U - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    /* Floats near 0.5 are 2^-24 apart, as float16's subnormals are: the sum does the rounding. */
    uint32_t subnormal = ar_bits_of_float(ar_float_from_bits(magnitude) + 0.5F) & 0x7ff;
    uint32_t finite =
        ar_select_bits(magnitude < 0x38800000, subnormal, normal < 0x7c00 ? normal : 0x7c00);
    return (uint16_t)(ar_select_bits(magnitude > 0x7f800000, 0x7e00, finite) |
                      (bits >> 16 & 0x8000));
}

static inline float ar_from_bfloat16(uint16_t half)
{
    return ar_float_from_bits((uint32_t)half << 16);
}

static inline uint16_t ar_to_bfloat16(float value)
{
    uint32_t bits = ar_bits_of_float(value);
    bool is_nan = (bits & 0x7fffffffU) > 0x7f800000;
    return (uint16_t)((is_nan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline double ar_load(const void *array, anyrnn_type type, int64_t index)
{
    switch (type) {
    case ANYRNN_FLOAT32:
        return ((const float *)array)[index];
    case ANYRNN_FLOAT64:
        return ((const double *)array)[index];
    case ANYRNN_FLOAT16:
        return ar_from_float16(((const uint16_t *)array)[index]);
    case ANYRNN_BFLOAT16:
        return ar_from_bfloat16(((const uint16_t *)array)[index]);
    case ANYRNN_INT32:
        return ((const int32_t *)array)[index];
    case ANYRNN_INT64:
        return (double)((const int64_t *)array)[index];
    default:
        return ((const uint8_t *)array)[index] != 0;
    }
}

/* `type` is a floating-point type. */
static inline void ar_store(void *array, anyrnn_type type, int64_t index, double value)
{
    if (type == ANYRNN_FLOAT32)
        ((float *)array)[index] = (float)value;
    else if (type == ANYRNN_FLOAT64)
        ((double *)array)[index] = value;
    else if (type == ANYRNN_FLOAT16)
        ((uint16_t *)array)[index] = ar_to_float16((float)value);
    else
        ((uint16_t *)array)[index] = ar_to_bfloat16((float)value);
}

#endif
