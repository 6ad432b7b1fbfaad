/* errors.c: messages, and the names of statuses. */
#include "errors.h"

#include <stdarg.h>
#include <stdio.h>

void report(const char *format, ...)
{
    char message[sizeof(anyrnn_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "MIOpen Error: %s\n", message);
}

#define NAMED(status) [status] = #status

const char *miopenGetErrorString(miopenStatus_t error)
{
    static const char *const names[] = {
        NAMED(miopenStatusSuccess),         NAMED(miopenStatusNotInitialized),
        NAMED(miopenStatusInvalidValue),    NAMED(miopenStatusBadParm),
        NAMED(miopenStatusAllocFailed),     NAMED(miopenStatusInternalError),
        NAMED(miopenStatusNotImplemented),  NAMED(miopenStatusUnknownError),
        NAMED(miopenStatusUnsupportedOp),   NAMED(miopenStatusGpuOperationsSkipped),
        NAMED(miopenStatusVersionMismatch),
    };
    return (size_t)error < sizeof names / sizeof *names ? names[error] : "Unknown error status";
}
