/* text.h: a line of text for people, built piece by piece and cut off if too long. */
#ifndef AR_TEXT_H
#define AR_TEXT_H

#include "base/error.h"

typedef struct text_line {
    char text[400];
} text_line;

void ar_append_text(text_line *line, const char *format, ...) AR_PRINTF(2, 3);

/* Hands the line to the report's printer, if it has one, and empties it. */
void ar_print_line(const anyrnn_report *report, text_line *line);

#endif
