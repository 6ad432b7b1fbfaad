/* errors.h: MIOpen's way to fail, which is a status and a line on standard error. */
#ifndef MIOPEN_ERRORS_H
#define MIOPEN_ERRORS_H

#include <anyrnn/anyrnn.h>
#include <miopen/miopen.h>

#include <inttypes.h>

__attribute__((format(printf, 1, 2))) void report(const char *format, ...);

#define FAIL(status, ...) (report(__VA_ARGS__), status)
#define REFUSE(...) FAIL(miopenStatusBadParm, __VA_ARGS__)

#define TRY(call)                                                                                  \
    do {                                                                                           \
        miopenStatus_t tried = (call);                                                             \
        if (tried != miopenStatusSuccess)                                                          \
            return tried;                                                                          \
    } while (0)

#define REQUIRE_NAMED(name, pointer)                                                               \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return REFUSE("%s is NULL, expected a pointer", name);                                 \
    } while (0)
#define REQUIRE(pointer) REQUIRE_NAMED(#pointer, pointer)

static inline miopenStatus_t check_range(const char *name, int64_t value, int64_t low, int64_t high)
{
    if (value < low || value > high)
        return REFUSE("%s is %" PRId64 ", expected %" PRId64 " to %" PRId64, name, value, low,
                      high);
    return miopenStatusSuccess;
}

/* Passes on the outcome of one of anyrnn's calls. */
static inline miopenStatus_t translate(anyrnn_status status, const anyrnn_error *error)
{
    if (status == ANYRNN_OK)
        return miopenStatusSuccess;
    report("%s", error->message);
    return status == ANYRNN_INVALID_ARGUMENT ? miopenStatusBadParm
           : status == ANYRNN_UNSUPPORTED    ? miopenStatusUnsupportedOp
           : status == ANYRNN_OUT_OF_MEMORY  ? miopenStatusAllocFailed
                                             : miopenStatusInternalError;
}

/* Points `*object` at a new one that is all zeros. */
#define CREATE(object)                                                                             \
    do {                                                                                           \
        REQUIRE(object);                                                                           \
        *(object) = calloc(1, sizeof **(object));                                                  \
        if (!*(object))                                                                            \
            return FAIL(miopenStatusAllocFailed, "there is no memory for " #object);               \
    } while (0)

#endif
