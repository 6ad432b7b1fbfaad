/* buffer.h: arrays for the library, in any floating-point type, made from and read as float64. */
#ifndef TESTS_BUFFER_H
#define TESTS_BUFFER_H

#include "reference/heap.h"

#include <anyrnn/base.h>

/* `data` has the alignment of its element type and no more, which is all that the API asks for. */
typedef struct test_buffer {
    anyrnn_type type;
    size_t count;
    void *data;
} test_buffer;

/* Ends where its allocation does, so that a sanitizer sees a read past the end. */
test_buffer buffer_to_read(test_heap *heap, anyrnn_type type, const double *values, size_t count);

/* Lies between guards. With `values` NULL it holds NaN, which shows any element left unwritten. */
test_buffer buffer_to_write(test_heap *heap, anyrnn_type type, const double *values, size_t count);
bool buffer_guards_intact(test_buffer buffer);

void buffer_fill(test_buffer buffer, const double *values);
double *buffer_values(test_heap *heap, test_buffer buffer);
size_t buffer_bytes(test_buffer buffer);

/* The type with the digits that products keep. */
static inline anyrnn_type precision_of(anyrnn_type type, bool tf32)
{
    return tf32 && type == ANYRNN_FLOAT32 ? ANYRNN_FLOAT16 : type;
}

/* The nearest value that `type` holds; ties go to even. */
double round_to_type(anyrnn_type type, double value);
const char *float_type_name(anyrnn_type type);
size_t float_type_bytes(anyrnn_type type);

#endif
