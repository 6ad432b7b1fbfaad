/* terms.c: a contraction's arithmetic on a run of terms at a time. */
#include "device/cpu/terms.h"

#include "base/integers.h"
#include "base/types.h"

#include <math.h>

#define EACH_TERM for (int64_t i = 0; i < count; i++)

/* With `element` for each in turn. The compiler vectorises the first loop. */
#define FOR_ELEMENTS(run, type, statement)                                                         \
    do {                                                                                           \
        typedef type element_type;                                                                 \
        element_type *elements = (element_type *)(run).data + (run).first;                         \
        if ((run).stride == 1) {                                                                   \
            EACH_TERM                                                                              \
            {                                                                                      \
                element_type *element = &elements[i];                                              \
                statement;                                                                         \
            }                                                                                      \
        } else {                                                                                   \
            EACH_TERM                                                                              \
            {                                                                                      \
                element_type *element = &elements[i * (run).stride];                               \
                statement;                                                                         \
            }                                                                                      \
        }                                                                                          \
    } while (0)

static void wrap_terms(term *terms, anyrnn_type type, int64_t count)
{
    int bits = ar_integer_bits(type);
    bool is_signed = !ar_is_unsigned(type);
    EACH_TERM terms[i].whole = ar_wrap(terms[i].whole, bits, is_signed);
}

static void load_floats(term *to, element_run from, int64_t count)
{
    if (from.type == ANYRNN_FLOAT32)
        FOR_ELEMENTS(from, float, to[i].real = *element);
    else
        EACH_TERM to[i].real = ar_load(from.data, from.type, from.first + i * from.stride);
}

static void load_integers(term *to, element_run from, int64_t count)
{
    int64_t bytes = ar_type_bytes(from.type);
    if (bytes == 1)
        FOR_ELEMENTS(from, uint8_t, to[i].whole = *element);
    else if (bytes == 2)
        FOR_ELEMENTS(from, uint16_t, to[i].whole = *element);
    else if (bytes == 4)
        FOR_ELEMENTS(from, uint32_t, to[i].whole = *element);
    else
        FOR_ELEMENTS(from, int64_t, to[i].whole = *element);
    wrap_terms(to, from.type, count);
}

static double real_of(int64_t whole, anyrnn_type type)
{
    return type == ANYRNN_UINT64 ? (double)(uint64_t)whole : (double)whole;
}

void ar_load_terms(term *to, anyrnn_type type, element_run from, int64_t count)
{
    if (!from.data) {
        memset(to, 0, (size_t)count * sizeof *to);
        return;
    }
    (ar_is_float(from.type) ? load_floats : load_integers)(to, from, count);
    int bits = ar_integer_bits(type);
    int is_signed = !ar_is_unsigned(type);
    if (ar_is_float(type) && !ar_is_float(from.type))
        EACH_TERM to[i].real = real_of(to[i].whole, from.type);
    else if (!ar_is_float(type) && ar_is_float(from.type))
        EACH_TERM to[i].whole = AR_SATURATE(to[i].real, bits, is_signed);
    else if (!ar_is_float(type) && type != from.type)
        wrap_terms(to, type, count);
}

void ar_store_terms(element_run to, const term *from, anyrnn_type type, int64_t count)
{
    int64_t bytes = ar_type_bytes(to.type);
    if (to.type == ANYRNN_FLOAT32 && ar_is_float(type))
        FOR_ELEMENTS(to, float, *element = (float)from[i].real);
    else if (ar_is_float(type))
        EACH_TERM ar_store(to.data, to.type, to.first + i * to.stride, from[i].real);
    else if (bytes == 1)
        FOR_ELEMENTS(to, uint8_t, *element = (uint8_t)from[i].whole);
    else if (bytes == 2)
        FOR_ELEMENTS(to, uint16_t, *element = (uint16_t)from[i].whole);
    else if (bytes == 4)
        FOR_ELEMENTS(to, uint32_t, *element = (uint32_t)from[i].whole);
    else
        FOR_ELEMENTS(to, int64_t, *element = from[i].whole);
}

#define REAL_CASE(function, expression)                                                            \
    case function:                                                                                 \
        EACH_TERM a[i].real = (expression);                                                        \
        break

static void combine_reals(int function, term *a, const term *b, const term *c, int64_t count)
{
    switch (function) {
        REAL_CASE(ANYRNN_ADD, a[i].real + b[i].real);
        REAL_CASE(ANYRNN_MULTIPLY, a[i].real * b[i].real);
        REAL_CASE(ANYRNN_MAXIMUM,
                  a[i].real >= b[i].real || isnan(a[i].real) ? a[i].real : b[i].real);
        REAL_CASE(ANYRNN_MINIMUM,
                  a[i].real <= b[i].real || isnan(a[i].real) ? a[i].real : b[i].real);
        REAL_CASE(ANYRNN_EQUAL, a[i].real == b[i].real);
        REAL_CASE(FN_WHERE_EQUAL, a[i].real == b[i].real ? c[i].real : 0);
    default:
        break;
    }
}

#define INTEGER_CASE(function, name)                                                               \
    case function:                                                                                 \
        EACH_TERM a[i].whole = ar_integer_##name(a[i].whole, b[i].whole, is_signed);               \
        break

static void combine_integers(int function, bool is_signed, term *a, const term *b, int64_t count)
{
    switch (function) {
        INTEGER_CASE(ANYRNN_NEGATE, negate);
        INTEGER_CASE(ANYRNN_ABS, abs);
        INTEGER_CASE(ANYRNN_ADD, add);
        INTEGER_CASE(ANYRNN_SUBTRACT, subtract);
        INTEGER_CASE(ANYRNN_MULTIPLY, multiply);
        INTEGER_CASE(ANYRNN_DIVIDE, divide);
        INTEGER_CASE(ANYRNN_POWER, power);
        INTEGER_CASE(ANYRNN_MINIMUM, minimum);
        INTEGER_CASE(ANYRNN_MAXIMUM, maximum);
        INTEGER_CASE(ANYRNN_LESS, less);
        INTEGER_CASE(ANYRNN_LESS_EQUAL, less_equal);
        INTEGER_CASE(ANYRNN_EQUAL, equal);
        INTEGER_CASE(FN_AND, and);
        INTEGER_CASE(FN_OR, or);
        INTEGER_CASE(FN_XOR, xor);
        INTEGER_CASE(FN_NOT, not );
        INTEGER_CASE(FN_SHIFT_LEFT, shift_left);
        INTEGER_CASE(FN_SHIFT_RIGHT, shift_right);
        INTEGER_CASE(FN_REMAINDER, remainder);
    default:
        break;
    }
}

void ar_combine_terms(int function, anyrnn_type type, term *a, const term *b, const term *c,
                      int64_t count)
{
    if (ar_is_float(type)) {
        combine_reals(function, a, b, c, count);
    } else if (function == FN_SELECT) {
        EACH_TERM a[i] = a[i].whole ? b[i] : c[i];
    } else if (function == FN_WHERE_EQUAL) {
        EACH_TERM a[i].whole = a[i].whole == b[i].whole ? c[i].whole : 0;
    } else {
        combine_integers(function, !ar_is_unsigned(type), a, b ? b : a, count);
        wrap_terms(a, type, count);
    }
}
