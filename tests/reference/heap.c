/* heap.c: allocations that are freed together. Each is its own block, so sanitizers see its end. */
#include "heap.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *required(void *block)
{
    if (!block) {
        fputs("out of memory for test data\n", stderr);
        exit(EXIT_FAILURE);
    }
    return block;
}

void *heap_allocate(test_heap *heap, size_t count, size_t size)
{
    if (heap->count == heap->capacity) {
        heap->capacity = 2 * heap->capacity + 16;
        heap->blocks = required(realloc(heap->blocks, heap->capacity * sizeof *heap->blocks));
    }
    void *block = required(calloc(count > 0 ? count : 1, size));
    heap->blocks[heap->count++] = block;
    return block;
}

double *heap_doubles(test_heap *heap, const double *values, size_t count)
{
    double *copy = heap_allocate(heap, count, sizeof *copy);
    if (values)
        memcpy(copy, values, count * sizeof *copy);
    return copy;
}

void heap_release(test_heap *heap)
{
    for (size_t i = 0; i < heap->count; i++)
        free(heap->blocks[i]);
    free(heap->blocks);
    *heap = (test_heap){0};
}
