/* verdict.h: compares results with the reference, within the accuracy that the library promises. */
#ifndef TESTS_VERDICT_H
#define TESTS_VERDICT_H

#include "buffer.h"

typedef enum result_kind { RESULT_VALUE, RESULT_GRADIENT } result_kind;

/* All zeros is a verdict with nothing against it yet. */
typedef struct test_verdict {
    char failure[1024]; /* the first one, or empty */
    double worst[2];    /* relative L2 errors, by result_kind */
    bool unfit; /* the failure is that a call fits none of the schedules; any other replaces it */
    bool tf32;  /* given: float32 results are judged as float16 ones */
} test_verdict;

static inline bool verdict_passed(const test_verdict *verdict)
{
    return verdict->failure[0] == '\0';
}

__attribute__((format(printf, 2, 3))) void verdict_fail(test_verdict *verdict, const char *format,
                                                        ...);

/* Fails with the error's message unless `status` is ANYRNN_OK, and returns whether it is. */
bool verdict_status(test_verdict *verdict, anyrnn_status status, const anyrnn_error *error);

/* Checks the guards of `actual`, which is a buffer_to_write, and its distance from `expected`. */
void verdict_compare(test_verdict *verdict, const char *name, result_kind kind, test_buffer actual,
                     const double *expected);

#endif
