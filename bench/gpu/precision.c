/* precision.c: names the precisions, and converts their elements on the host. */
#include "precision.h"

#include "program.h"

#include <math.h>
#include <string.h>

static const precision precisions[PRECISIONS] = {
    {"float32", 4, ANYRNN_FLOAT32, false},
    {"tf32", 4, ANYRNN_FLOAT32, true},
    {"float16", 2, ANYRNN_FLOAT16, false},
    {"bfloat16", 2, ANYRNN_BFLOAT16, false},
};

typedef union float_bits {
    float value;
    uint32_t bits;
} float_bits;

enum { HALF_SIGN = 0x8000, HALF_EXPONENT = 0x7c00, HALF_SHIFT = 13 };
/* The ratio between the exponent biases of float32 and float16. */
static const float half_scale = 0x1p112F;

const precision *precision_named(const char *name)
{
    for (int i = 0; i < PRECISIONS; i++) {
        if (strcmp(name, precisions[i].name) == 0)
            return &precisions[i];
    }
    die(EXIT_USAGE, "precision is '%s', expected float32, tf32, float16 or bfloat16", name);
}

/* Rounds towards zero, which is good enough for random data. */
static uint16_t narrow(anyrnn_type type, float value)
{
    uint32_t upper = (float_bits){.value = value}.bits >> 16;
    if (type == ANYRNN_BFLOAT16)
        return (uint16_t)upper;
    float_bits scaled = {.value = fabsf(value) / half_scale};
    return (uint16_t)((upper & HALF_SIGN) | scaled.bits >> HALF_SHIFT);
}

static float widen(anyrnn_type type, uint32_t element)
{
    if (type == ANYRNN_BFLOAT16)
        return (float_bits){.bits = element << 16}.value;
    if ((element & HALF_EXPONENT) == HALF_EXPONENT)
        return NAN;
    float_bits scaled = {.bits = (element & HALF_SIGN) << 16 | (element % HALF_SIGN) << HALF_SHIFT};
    return scaled.value * half_scale;
}

void precision_store(const precision *in, void *elements, const float *values, int64_t count)
{
    if (in->type == ANYRNN_FLOAT32) {
        memcpy(elements, values, count * sizeof *values);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        ((uint16_t *)elements)[i] = narrow(in->type, values[i]);
}

void precision_load(const precision *in, float *values, const void *elements, int64_t count)
{
    if (in->type == ANYRNN_FLOAT32) {
        memcpy(values, elements, count * sizeof *values);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        values[i] = widen(in->type, ((const uint16_t *)elements)[i]);
}
