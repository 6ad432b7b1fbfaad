/* runtime.c: takes our calls from ONNX Runtime's tables, and words failures. */
#include "runtime.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

runtime_functions ort;

static void take(void *function, const void *table, int place)
{
    memcpy(function, (const char *)table + place * sizeof(void (*)(void)), sizeof(void (*)(void)));
}

OrtStatus *connect_to_runtime(const OrtApiBase *base)
{
    const OrtApi *calls = base->GetApi(ORT_VERSION);
    if (!calls) {
        take(&ort.CreateStatus, base->GetApi(1), 0);
        return failure(ORT_NOT_IMPLEMENTED, "ONNX Runtime is %s, but anyrnn needs 1.%d or later",
                       base->GetVersionString(), ORT_VERSION);
    }
#define TABLE_OrtApi calls
#define TABLE_OrtEpApi ort.GetEpApi()
#define FUNCTION(table, place, result, name, arguments) take(&ort.name, TABLE_##table, place);
#include "functions.inc"
    return NULL;
}

OrtStatus *failure(OrtErrorCode code, const char *format, ...)
{
    char message[1536];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return ort.CreateStatus(code, message);
}

OrtStatus *from_anyrnn(const anyrnn_error *error)
{
    OrtErrorCode code = error->status == ANYRNN_INVALID_ARGUMENT ? ORT_INVALID_ARGUMENT
                        : error->status == ANYRNN_UNSUPPORTED    ? ORT_NOT_IMPLEMENTED
                                                                 : ORT_FAIL;
    return ort.CreateStatus(code, error->message);
}
