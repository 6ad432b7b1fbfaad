/* text.c: a line of text for people. */
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void ar_append_text(text_line *line, const char *format, ...)
{
    size_t used = strlen(line->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line->text + used, sizeof line->text - used, format, arguments);
    va_end(arguments);
}

void ar_print_line(const anyrnn_report *report, text_line *line)
{
    if (report->print)
        report->print(report->context, line->text);
    line->text[0] = '\0';
}
