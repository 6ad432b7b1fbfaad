/* failure.c: notes failures, and gives the code from cli/ its ways to fail. */
#include "failure.h"

#include "program.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static char *current_note;

void note_failures_in(char *note)
{
    current_note = note;
}

bool fail(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    if (current_note && !current_note[0])
        vsnprintf(current_note, NOTE_BYTES, format, values);
    va_end(values);
    return false;
}

void die(int status, const char *format, ...)
{
    char message[NOTE_BYTES];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    fail("%s", message);
    fflush(stdout);
    fprintf(stderr, "gpu: %s\n", message);
    _Exit(status); /* CUDA's exit handlers would wait for a GPU that may be stuck */
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        die(EXIT_FAILURE, "out of memory for %.3g bytes", (double)count * (double)size);
    return memory;
}
