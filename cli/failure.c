/* failure.c: ends the program with a message. */
#include "program.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void print_text(FILE *to, const char *text, const char *new_line)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at == '\n')
            fputs(at[1] ? new_line : "", to);
        else if (*at != '\r')
            fputc((*at < ' ' && *at != '\t') || *at == 0x7f ? '?' : *at, to);
    }
}

void die(int status, const char *format, ...)
{
    fflush(stdout);
    fputs("anyrnn: ", stderr);
    char message[8192];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    print_text(stderr, message, "\n");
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
