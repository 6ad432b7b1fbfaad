/* timing.c: warm up, sample, take the median. bench/timing.py does the same for Python peers. */
#include "timing.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { WARM_CALLS = 2, FEWEST_SAMPLES = 3, MOST_SAMPLES = 255 };
static const double warm_share = 0.4;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int compare_doubles(const void *a, const void *b)
{
    double left = *(const double *)a;
    double right = *(const double *)b;
    return (left > right) - (left < right);
}

double sort_for_median(double *samples, size_t count)
{
    qsort(samples, count, sizeof *samples, compare_doubles);
    return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

double median_call_seconds(void (*call)(void *context), void *context, double seconds)
{
    int64_t warm_calls = 0;
    double start = now();
    for (; warm_calls < WARM_CALLS || now() - start < warm_share * seconds; warm_calls++)
        call(context);

    /* A sample spans enough short calls to hide the clock's own cost. */
    double estimate = (now() - start) / (double)warm_calls;
    int64_t repeats = 1 + (int64_t)(seconds / MOST_SAMPLES / estimate);

    double samples[MOST_SAMPLES];
    size_t count = 0;
    start = now();
    while (count < FEWEST_SAMPLES || (count < MOST_SAMPLES && now() - start < seconds)) {
        double before = now();
        for (int64_t i = 0; i < repeats; i++)
            call(context);
        samples[count++] = (now() - before) / (double)repeats;
    }
    return sort_for_median(samples, count);
}

call_times time_each_call(void (*call)(void *context), void *context, double seconds)
{
    enum { FEWEST_CALLS = 10000, MOST_CALLS = 1 << 20, PATIENCE = 20 };
    static double samples[MOST_CALLS];
    memset(samples, 0, sizeof samples); /* or page faults would make the tail */
    for (double start = now(); now() - start < warm_share * seconds;)
        call(context);

    size_t count = 0;
    double start = now(), before = start;
    do {
        call(context);
        double after = now();
        samples[count++] = after - before;
        before = after;
    } while (count < MOST_CALLS &&
             before - start < (count < FEWEST_CALLS ? PATIENCE : 1) * seconds);
    double median = sort_for_median(samples, count);
    return (call_times){median, count < FEWEST_CALLS ? NAN : samples[count * 999 / 1000]};
}

void fill_uniform(float *values, size_t count, float bound)
{
    static uint32_t state = 1;
    for (size_t i = 0; i < count; i++) {
        state = state * 1664525U + 1013904223U;
        values[i] = bound * ((float)(state >> 8) * 0x1p-23F - 1);
    }
}
