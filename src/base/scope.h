/* scope.h: an arena whose failures jump to one handler.
 *
 * Building and compiling graphs make many small allocations and checks. Everything they allocate
 * belongs to a scope, so a failure can leave by longjmp without leaking. */
#ifndef AR_SCOPE_H
#define AR_SCOPE_H

#include "base/error.h"

#include <setjmp.h>

typedef struct ar_scope {
    struct scope_block *blocks;
    jmp_buf escape; /* set by whoever enters code that allocates or raises */
    anyrnn_error error;
} ar_scope;

/* Zeroed memory that lives as long as the scope. */
void *ar_allocate(ar_scope *scope, size_t count, size_t size) __attribute__((returns_nonnull));
#define AR_NEW(scope, type, count) ((type *)ar_allocate(scope, (size_t)(count), sizeof(type)))

/* `items` may be NULL if there are none. */
void *ar_copy(ar_scope *scope, const void *items, size_t count, size_t size)
    __attribute__((returns_nonnull));
#define AR_COPY(scope, items, count) ar_copy(scope, items, (size_t)(count), sizeof *(items))

/* Formats into the scope's memory. */
char *ar_format(ar_scope *scope, const char *format, ...) AR_PRINTF(2, 3);

void ar_scope_release(ar_scope *scope);

/* Jumps to the handler with `scope->error` as it stands. */
_Noreturn void ar_escape(ar_scope *scope);

#define AR_RAISE(scope, status, ...)                                                               \
    (ar_describe_error(&(scope)->error, status, __VA_ARGS__), ar_escape(scope))

/* Copies the scope's error out and returns its status. */
anyrnn_status ar_scope_status(const ar_scope *scope, anyrnn_error *error);

/* A growing array in a scope. Appending may move the items. */
#define AR_LIST(type)                                                                              \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses): a type */                              \
        int count, capacity;                                                                       \
    }

#define AR_APPEND(scope, list, item)                                                               \
    do {                                                                                           \
        if ((list).count >= (list).capacity || !(list).items)                                      \
            (list).items = ar_grow(scope, (list).items, &(list).capacity, sizeof *(list).items);   \
        (list).items[(list).count] = (item);                                                       \
        (list).count++;                                                                            \
    } while (0)

void *ar_grow(ar_scope *scope, const void *items, int *capacity, size_t size)
    __attribute__((returns_nonnull));

typedef AR_LIST(int) int_list;

#endif
