/* scope.c: an arena whose failures jump to one handler. */
#include "base/scope.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef __has_feature
#define __has_feature(name) 0
#endif
/* ASan knows only whole blocks, so it is told what has been given out, with gaps in between. */
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
enum { GAP = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes)
enum { GAP = 0 };
#endif

enum { BLOCK_BYTES = 16 * 1024, ALIGNMENT = 16 };

typedef struct scope_block {
    struct scope_block *next;
    size_t used, capacity;
    _Alignas(ALIGNMENT) char bytes[];
} scope_block;

void ar_escape(ar_scope *scope)
{
    longjmp(scope->escape, 1);
}

static _Noreturn void out_of_memory(ar_scope *scope)
{
    AR_RAISE(scope, ANYRNN_OUT_OF_MEMORY, "out of memory while building a graph or a model");
}

void *ar_allocate(ar_scope *scope, size_t count, size_t size)
{
    if (count > SIZE_MAX / 2 / size)
        out_of_memory(scope);
    size_t bytes = (count * size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT + GAP;
    scope_block *block = scope->blocks;
    if (!block || block->capacity - block->used < bytes) {
        size_t capacity = bytes > BLOCK_BYTES ? bytes : BLOCK_BYTES;
        block = calloc(1, sizeof *block + capacity);
        if (!block)
            out_of_memory(scope);
        block->capacity = capacity;
        block->next = scope->blocks;
        scope->blocks = block;
        ASAN_POISON_MEMORY_REGION(block->bytes, capacity);
    }
    ASAN_UNPOISON_MEMORY_REGION(block->bytes + block->used, count * size);
    block->used += bytes;
    return block->bytes + block->used - bytes;
}

void *ar_copy(ar_scope *scope, const void *items, size_t count, size_t size)
{
    void *copy = ar_allocate(scope, count, size);
    return count > 0 ? memcpy(copy, items, count * size) : copy;
}

void *ar_grow(ar_scope *scope, const void *items, int *capacity, size_t size)
{
    if (*capacity > INT_MAX / 2)
        out_of_memory(scope);
    int larger = *capacity ? 2 * *capacity : 4;
    void *moved = ar_allocate(scope, (size_t)larger, size);
    if (items)
        memcpy(moved, items, (size_t)*capacity * size);
    *capacity = larger;
    return moved;
}

char *ar_format(ar_scope *scope, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = ar_allocate(scope, size, 1);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void ar_scope_release(ar_scope *scope)
{
    while (scope->blocks) {
        scope_block *next = scope->blocks->next;
        free(scope->blocks);
        scope->blocks = next;
    }
}

anyrnn_status ar_scope_status(const ar_scope *scope, anyrnn_error *error)
{
    if (error && scope->error.status != ANYRNN_OK)
        *error = scope->error;
    return scope->error.status;
}
