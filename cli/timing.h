/* timing.h: how a call is timed, for anyrnn and for the native programs in bench/. */
#ifndef CLI_TIMING_H
#define CLI_TIMING_H

#include <stddef.h>

double sort_for_median(double *samples, size_t count);

/* The median seconds that `call` takes once warm, sampled for about `seconds`. */
double median_call_seconds(void (*call)(void *context), void *context, double seconds);

typedef struct call_times {
    double median, tail; /* seconds; the tail is the 99.9th percentile */
} call_times;

/* Times each call alone, with one reading of the clock in it, for about `seconds`. It goes on to
 * 10,000 calls for up to 20 times as long; with fewer than those, the tail is NaN. */
call_times time_each_call(void (*call)(void *context), void *context, double seconds);

/* Fills `values` [count] uniformly from +-`bound`, the same way in every run. */
void fill_uniform(float *values, size_t count, float bound);

#endif
