/* precision.h: the four ways to store and multiply numbers that are compared. */
#ifndef BENCH_GPU_PRECISION_H
#define BENCH_GPU_PRECISION_H

#include <anyrnn/anyrnn.h>

typedef struct precision {
    const char *name;
    int64_t bytes; /* of an element */
    anyrnn_type type;
    bool tf32;
} precision;

enum { PRECISIONS = 4 };

/* Exits with a message if there is none of that name. */
const precision *precision_named(const char *name);
/* Converts `count` finite values within the type's range to elements. */
void precision_store(const precision *in, void *elements, const float *values, int64_t count);
/* Converts `count` elements to values. Those that are not finite stay so. */
void precision_load(const precision *in, float *values, const void *elements, int64_t count);

#endif
