/* heap.h: allocations that are freed together. */
#ifndef TESTS_HEAP_H
#define TESTS_HEAP_H

#include <stddef.h>

/* All zeros is an empty heap. */
typedef struct test_heap {
    void **blocks;
    size_t count, capacity;
} test_heap;

/* Zeroed, and never NULL: without memory there is nothing to test, so the program ends. */
void *heap_allocate(test_heap *heap, size_t count, size_t size);

/* A copy of `values` [count], or zeros if that is NULL. */
double *heap_doubles(test_heap *heap, const double *values, size_t count);

void heap_release(test_heap *heap);

#endif
