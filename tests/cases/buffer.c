/* buffer.c: guarded arrays, and conversions that owe nothing to the library's. */
#include "buffer.h"

#include <math.h>
#include <string.h>

/* The count is odd, to spoil any alignment beyond the element's. The byte makes an ordinary number
 * in every type, so that adding to a guard changes it too. */
enum { GUARD_ELEMENTS = 65, GUARD_BYTE = 0x3C };

static const struct {
    const char *name;
    size_t bytes;
    int fraction_bits, exponent_bias;
} formats[] = {
    [ANYRNN_FLOAT32] = {"float32", 4, 23, 127},
    [ANYRNN_FLOAT64] = {"float64", 8, 52, 1023},
    [ANYRNN_FLOAT16] = {"float16", 2, 10, 15},
    [ANYRNN_BFLOAT16] = {"bfloat16", 2, 7, 127},
};

static uint16_t encode_short(anyrnn_type type, double value)
{
    int bits = formats[type].fraction_bits;
    int bias = formats[type].exponent_bias;
    int sign = signbit(value) ? 0x8000 : 0;
    if (isnan(value))
        return 0x7FFF;
    if (fabs(value) >= ldexp(1, bias + 1))
        return (uint16_t)(sign | (2 * bias + 1) << bits);
    int exponent = fabs(value) < ldexp(1, 1 - bias) ? 1 - bias : ilogb(value);
    /* The leading 1, and any carry from rounding, add to the exponent's field. */
    int significand = (int)rint(ldexp(fabs(value), bits - exponent));
    return (uint16_t)(sign | (((exponent + bias - 1) << bits) + significand));
}

static double decode_short(anyrnn_type type, uint16_t code)
{
    int bits = formats[type].fraction_bits;
    int bias = formats[type].exponent_bias;
    int field = (code & 0x7FFF) >> bits;
    int fraction = code & ((1 << bits) - 1);
    double sign = code & 0x8000 ? -1 : 1;
    if (field == 2 * bias + 1)
        return fraction ? NAN : sign * INFINITY;
    if (field == 0)
        return sign * ldexp(fraction, 1 - bias - bits);
    return sign * ldexp(fraction + (1 << bits), field - bias - bits);
}

double round_to_type(anyrnn_type type, double value)
{
    if (type == ANYRNN_FLOAT64)
        return value;
    return type == ANYRNN_FLOAT32 ? (float)value : decode_short(type, encode_short(type, value));
}

const char *float_type_name(anyrnn_type type)
{
    return formats[type].name;
}

size_t float_type_bytes(anyrnn_type type)
{
    return formats[type].bytes;
}

size_t buffer_bytes(test_buffer buffer)
{
    return buffer.count * formats[buffer.type].bytes;
}

void buffer_fill(test_buffer buffer, const double *values)
{
    for (size_t i = 0; i < buffer.count; i++) {
        double value = values ? values[i] : NAN;
        if (buffer.type == ANYRNN_FLOAT64)
            ((double *)buffer.data)[i] = value;
        else if (buffer.type == ANYRNN_FLOAT32)
            ((float *)buffer.data)[i] = (float)value;
        else
            ((uint16_t *)buffer.data)[i] = encode_short(buffer.type, value);
    }
}

double *buffer_values(test_heap *heap, test_buffer buffer)
{
    double *values = heap_doubles(heap, NULL, buffer.count);
    for (size_t i = 0; i < buffer.count; i++) {
        if (buffer.type == ANYRNN_FLOAT64)
            values[i] = ((const double *)buffer.data)[i];
        else if (buffer.type == ANYRNN_FLOAT32)
            values[i] = ((const float *)buffer.data)[i];
        else
            values[i] = decode_short(buffer.type, ((const uint16_t *)buffer.data)[i]);
    }
    return values;
}

static test_buffer surround(test_heap *heap, anyrnn_type type, const double *values, size_t count,
                            size_t trailing_guards)
{
    size_t element = formats[type].bytes;
    size_t total = GUARD_ELEMENTS + count + trailing_guards;
    unsigned char *block = heap_allocate(heap, total, element);
    memset(block, GUARD_BYTE, total * element);
    test_buffer buffer = {type, count, block + GUARD_ELEMENTS * element};
    buffer_fill(buffer, values);
    return buffer;
}

test_buffer buffer_to_read(test_heap *heap, anyrnn_type type, const double *values, size_t count)
{
    return surround(heap, type, values, count, 0);
}

test_buffer buffer_to_write(test_heap *heap, anyrnn_type type, const double *values, size_t count)
{
    return surround(heap, type, values, count, GUARD_ELEMENTS);
}

bool buffer_guards_intact(test_buffer buffer)
{
    size_t guard_bytes = GUARD_ELEMENTS * formats[buffer.type].bytes;
    const unsigned char *before = (const unsigned char *)buffer.data - guard_bytes;
    const unsigned char *after = (const unsigned char *)buffer.data + buffer_bytes(buffer);
    for (size_t i = 0; i < guard_bytes; i++)
        if (before[i] != GUARD_BYTE || after[i] != GUARD_BYTE)
            return false;
    return true;
}
