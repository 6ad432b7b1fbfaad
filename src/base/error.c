/* error.c: reporting failures, and reading the caller's growable structs. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Larger than any struct will grow: a size beyond it was never set. */
enum { LARGEST_STRUCT = 4096 };

const char *anyrnn_version(void)
{
    return AR_VERSION;
}

void ar_describe_error(anyrnn_error *error, anyrnn_status status, const char *format, ...)
{
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    error->status = status;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

anyrnn_status ar_check_range(const char *name, int64_t value, int64_t low, int64_t high,
                             anyrnn_error *error)
{
    if (value >= low && value <= high)
        return ANYRNN_OK;
    if (high == INT64_MAX)
        return AR_INVALID(error, "%s is %" PRId64 ", expected %" PRId64 " or more", name, value,
                          low);
    return AR_INVALID(error, "%s is %" PRId64 ", expected %" PRId64 " to %" PRId64, name, value,
                      low, high);
}

anyrnn_status ar_read_struct(const char *name, const void *given, void *copy, size_t size,
                             anyrnn_error *error)
{
    memset(copy, 0, size);
    if (!given)
        return AR_INVALID(error, "%s is NULL, expected a pointer", name);
    size_t given_size = *(const size_t *)given;
    /* No struct has grown yet. When one first does, accept its earlier sizes here too, and where it
     * is a result, refuse to drop a later field that is set. */
    if (given_size < size || given_size > LARGEST_STRUCT || given_size % sizeof(size_t) != 0)
        return AR_INVALID(error, "%s.size is %zu, expected %zu (sizeof the struct)", name,
                          given_size, size);
    for (size_t i = size; i < given_size; i++)
        if (((const char *)given)[i] != 0)
            return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                           "%s.size is %zu and a field past byte %zu is set: it needs a newer "
                           "anyrnn than " AR_VERSION,
                           name, given_size, size);
    memcpy(copy, given, size);
    return ANYRNN_OK;
}

void ar_write_struct(void *given, const void *copy, size_t size)
{
    size_t given_size = *(const size_t *)given;
    memcpy(given, copy, given_size < size ? given_size : size);
}
