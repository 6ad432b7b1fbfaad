/* runtime.h: the calls into ONNX Runtime, and failures in its form: NULL, or a status to release.
 */
#ifndef ONNXRUNTIME_RUNTIME_H
#define ONNXRUNTIME_RUNTIME_H

#include "vendor.h"

#include <anyrnn/anyrnn.h>

typedef struct runtime_functions {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a declaration */
#define FUNCTION(table, place, result, name, arguments) result(*name) arguments;
#include "functions.inc"
#undef FUNCTION
} runtime_functions;

extern runtime_functions ort;

/* Fills `ort`. */
OrtStatus *connect_to_runtime(const OrtApiBase *base);

#define TRY(call)                                                                                  \
    do {                                                                                           \
        OrtStatus *failure_ = (call);                                                              \
        if (failure_)                                                                              \
            return failure_;                                                                       \
    } while (0)

/* For a call of anyrnn's that is given `&error`. */
#define TRY_ANYRNN(call)                                                                           \
    do {                                                                                           \
        anyrnn_error error;                                                                        \
        if ((call) != ANYRNN_OK)                                                                   \
            return from_anyrnn(&error);                                                            \
    } while (0)

#define RETURNS_FAILURE __attribute__((returns_nonnull))

RETURNS_FAILURE OrtStatus *failure(OrtErrorCode code, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
RETURNS_FAILURE OrtStatus *from_anyrnn(const anyrnn_error *error);

#define INVALID(...) failure(ORT_INVALID_ARGUMENT, __VA_ARGS__)
#define NO_MEMORY(what) failure(ORT_FAIL, "there is no memory for %s", what)

#endif
