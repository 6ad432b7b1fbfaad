/* verdict.c: compares results with the reference, within the accuracy that the library promises. */
#include "verdict.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
    double tolerances[2]; /* by result_kind */
    double smallest;      /* below this the type, or a square of it, loses relative accuracy */
} accuracy[] = {
    [ANYRNN_FLOAT32] = {{1e-5, 1e-4}, 0x1p-100},
    [ANYRNN_FLOAT64] = {{1e-12, 1e-11}, 0x1p-400},
    [ANYRNN_FLOAT16] = {{2e-3, 5e-3}, 0x1p-14},
    [ANYRNN_BFLOAT16] = {{2e-2, 5e-2}, 0x1p-100},
};

void verdict_fail(test_verdict *verdict, const char *format, ...)
{
    if (!verdict_passed(verdict) && !verdict->unfit)
        return;
    verdict->unfit = false;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(verdict->failure, sizeof verdict->failure, format, arguments);
    va_end(arguments);
}

bool verdict_status(test_verdict *verdict, anyrnn_status status, const anyrnn_error *error)
{
    if (status == ANYRNN_OK)
        return true;
    bool nothing_worse = verdict_passed(verdict) || verdict->unfit;
    verdict_fail(verdict, "status %d: %s", (int)status, error->message);
    verdict->unfit = nothing_worse && status == ANYRNN_UNSUPPORTED &&
                     strstr(error->message, "fits none of the schedules");
    return false;
}

/* A handful of sums can all cancel by chance, leaving a norm far below that of their terms and so
 * of their rounding errors. Such arrays are measured against one term of ordinary size. */
static double scale_of(anyrnn_type type, const double *expected, size_t count)
{
    double squares = 0;
    size_t nonzero = 0;
    for (size_t i = 0; i < count; i++) {
        squares += expected[i] * expected[i];
        nonzero += expected[i] != 0;
    }
    double least = nonzero < 8 ? 0.1 : accuracy[type].smallest * sqrt((double)count);
    return fmax(sqrt(squares), least);
}

void verdict_compare(test_verdict *verdict, const char *name, result_kind kind, test_buffer actual,
                     const double *expected)
{
    const char *prefix = kind == RESULT_GRADIENT ? "gradient of " : "";
    if (!buffer_guards_intact(actual))
        verdict_fail(verdict, "%s%s: written outside its %zu elements", prefix, name, actual.count);

    test_heap heap = {0};
    const double *values = buffer_values(&heap, actual);
    double squares = 0, largest = 0;
    size_t worst = 0;
    for (size_t i = 0; i < actual.count; i++) {
        double gap = fabs(values[i] - expected[i]);
        gap = isnan(gap) ? INFINITY : gap;
        squares += gap * gap;
        if (gap > largest) {
            largest = gap;
            worst = i;
        }
    }
    double error = sqrt(squares) / scale_of(actual.type, expected, actual.count);
    double tolerance = accuracy[precision_of(actual.type, verdict->tf32)].tolerances[kind];
    verdict->worst[kind] = fmax(verdict->worst[kind], error);
    if (!(error <= tolerance))
        verdict_fail(
            verdict, "%s%s: error %.2g, allowed %.2g; element %zu of %zu is %.9g, expected %.9g",
            prefix, name, error, tolerance, worst, actual.count, values[worst], expected[worst]);
    heap_release(&heap);
}
