/* failure.h: the reason for a failure, kept where it outlasts the process. */
#ifndef BENCH_GPU_FAILURE_H
#define BENCH_GPU_FAILURE_H

#include <stdbool.h>

enum { NOTE_BYTES = 1024 };

/* From now on `fail` and `die` write to `note` [NOTE_BYTES], unless it is NULL or has a text. */
void note_failures_in(char *note);
/* Notes a failure that the process can survive, and returns false. */
bool fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
