/* timing.h: how a call is timed, for anyrnn and for the native programs in bench/. */
#ifndef CLI_TIMING_H
#define CLI_TIMING_H

#include <stddef.h>

/* The median seconds that `call` takes once warm, sampled for about `seconds`. */
double median_call_seconds(void (*call)(void *context), void *context, double seconds);

/* Fills `values` [count] uniformly from +-`bound`, the same way in every run. */
void fill_uniform(float *values, size_t count, float bound);

#endif
