/* numbers.h: the GPU's narrow types and approximate functions. */
#ifndef EMULATOR_NUMBERS_H
#define EMULATOR_NUMBERS_H

#include <stdint.h>
#include <string.h>

static inline float float_from(uint32_t bits)
{
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline uint32_t bits_of(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline float from_float16(uint16_t half)
{
    uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    uint32_t rest = (uint32_t)(half & 0x7fff) << 13;
    if ((half & 0x7c00) == 0x7c00)
        return float_from(sign | rest | 0x7f800000);
    if ((half & 0x7c00) == 0)
        return float_from(sign | bits_of((float)(half & 0x3ff) * 0x1p-24F));
    return float_from(sign | (rest + (112U << 23)));
}

static inline float from_bfloat16(uint16_t half)
{
    return float_from((uint32_t)half << 16);
}

uint16_t to_float16(float x);
uint16_t to_bfloat16(float x);
uint32_t to_tf32(float x);

float rough_tanh(float x);
float quick_exp2(float x);
float quick_reciprocal(float x);

#endif
