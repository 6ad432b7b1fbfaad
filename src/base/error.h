/* error.h: reporting failures, and reading the caller's growable structs. */
#ifndef AR_ERROR_H
#define AR_ERROR_H

#include <anyrnn/base.h>

#include <inttypes.h>

#if defined(__MINGW32__) && !defined(__clang__)
#define AR_PRINTF(string, first) __attribute__((format(gnu_printf, string, first)))
#else
#define AR_PRINTF(string, first) __attribute__((format(printf, string, first)))
#endif

/* Returns from the calling function unless `call` gives ANYRNN_OK. */
#define AR_TRY(call)                                                                               \
    do {                                                                                           \
        anyrnn_status tried = (call);                                                              \
        if (tried != ANYRNN_OK)                                                                    \
            return tried;                                                                          \
    } while (0)

/* Fills `error` unless it is NULL. */
void ar_describe_error(anyrnn_error *error, anyrnn_status status, const char *format, ...)
    AR_PRINTF(3, 4);

/* Macros, so that the compiler and the analyser see which status comes back. */
#define AR_FAIL(error, status, ...) (ar_describe_error(error, status, __VA_ARGS__), (status))
#define AR_INVALID(error, ...) AR_FAIL(error, ANYRNN_INVALID_ARGUMENT, __VA_ARGS__)
#define AR_NO_MEMORY(error, bytes, purpose)                                                        \
    AR_FAIL(error, ANYRNN_OUT_OF_MEMORY, "out of memory: %" PRId64 " bytes for %s",                \
            (int64_t)(bytes), purpose)

/* Returns from the calling function if the argument `pointer` is NULL. */
#define AR_REQUIRE(error, pointer)                                                                 \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return AR_INVALID(error, "%s is NULL, expected a pointer", #pointer);                  \
    } while (0)

anyrnn_status ar_check_range(const char *name, int64_t value, int64_t low, int64_t high,
                             anyrnn_error *error);

/* Copies a struct that starts with its size. Fields of a newer caller must be zero, since they
 * would otherwise be ignored. */
anyrnn_status ar_read_struct(const char *name, const void *given, void *copy, size_t size,
                             anyrnn_error *error);

/* Copies back as much of `copy` as the caller's struct has room for. */
void ar_write_struct(void *given, const void *copy, size_t size);

#endif
