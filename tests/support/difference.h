/* difference.h: holds a gradient against finite differences of its loss. */
#ifndef TESTS_DIFFERENCE_H
#define TESTS_DIFFERENCE_H

#include "harness.h"

typedef struct loss_function {
    double (*evaluate)(void *context);
    void *context;
} loss_function;

/* `gradient` [count] must be the derivative of the loss by `point` [count], which the loss reads.
 * Each probe moves all elements at once in a random direction, so any wrong element shows. */
void verdict_differences(test_verdict *verdict, const char *name, loss_function loss, double *point,
                         const double *gradient, size_t count);

/* The sum of values * weights, less the terms whose weight is NaN: steps that are never read. */
double weighted_sum(const double *values, const double *weights, size_t count);

#endif
