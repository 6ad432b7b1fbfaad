/* child.h: runs part of a test in a forked process, and collects what it prints. */
#ifndef TESTS_CHILD_H
#define TESTS_CHILD_H

typedef struct child_output {
    char out[4096], err[4096]; /* the start of standard output and of standard error */
} child_output;

/* Fails the test if `body` fails an assertion, crashes or hangs. Skips it on Windows. */
child_output run_in_child(void (*body)(void *context), void *context);
/* Fails the test unless `body` aborts, with `words` on its standard error. */
void assert_child_aborts(void (*body)(void *context), void *context, const char *words);

#endif
