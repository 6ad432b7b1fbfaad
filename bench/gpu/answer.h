/* answer.h: what a contender wrote, copied to the host and compared with what another wrote. */
#ifndef BENCH_GPU_ANSWER_H
#define BENCH_GPU_ANSWER_H

#include "problem.h"

enum { OUTPUT_ERROR, INPUT_GRADIENT_ERROR, WEIGHT_GRADIENT_ERROR, ERROR_KINDS };

typedef struct answer answer;

/* Of a long array, this takes half a million elements in runs spread from end to end. */
answer *answer_take(const problem *posed);
void answer_destroy(answer *taken);
/* Fills `errors` [ERROR_KINDS] with relative L2 errors; for the weights, that of the worst
 * parameter. They are NaN if an element is not finite, even between an answer and itself. */
void answer_compare(const answer *actual, const answer *expected, double *errors);

#endif
