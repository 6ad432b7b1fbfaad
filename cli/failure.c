/* failure.c: ends the program with a message. */
#include "program.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void die(int status, const char *format, ...)
{
    fflush(stdout);
    fputs("anyrnn: ", stderr);
    va_list values;
    va_start(values, format);
    vfprintf(stderr, format, values);
    va_end(values);
    fputc('\n', stderr);
    exit(status);
}

void require(anyrnn_status status, const anyrnn_error *error)
{
    if (status != ANYRNN_OK)
        die(status == ANYRNN_INVALID_ARGUMENT ? EXIT_USAGE : EXIT_FAILURE, "%s", error->message);
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        die(EXIT_FAILURE, "out of memory for %.3g bytes", (double)count * (double)size);
    return memory;
}
