/* difference.c: holds a gradient against finite differences of its loss. */
#include "difference.h"

#include "reference/linear.h"

#include <math.h>

enum { PROBES = 2 };
static const double step = 1e-6, tolerance = 1e-6;

static double loss_at(loss_function loss, double *point, const double *origin,
                      const double *direction, double distance, size_t count)
{
    for (size_t i = 0; i < count; i++)
        point[i] = origin[i] + distance * direction[i];
    double value = loss.evaluate(loss.context);
    for (size_t i = 0; i < count; i++)
        point[i] = origin[i];
    return value;
}

void verdict_differences(test_verdict *verdict, const char *name, loss_function loss, double *point,
                         const double *gradient, size_t count)
{
    test_heap heap = {0};
    test_draws draws = {.seed = count};
    const double *origin = heap_doubles(&heap, point, count);
    double *direction = heap_doubles(&heap, NULL, count);
    double scale = 1 + sqrt(reference_dot(gradient, gradient, count));
    for (int probe = 0; probe < PROBES; probe++) {
        draw_into(&draws, direction, count, ANYRNN_FLOAT64, -1, 1);
        double ahead = loss_at(loss, point, origin, direction, step, count);
        double behind = loss_at(loss, point, origin, direction, -step, count);
        double measured = (ahead - behind) / (2 * step);
        double derived = reference_dot(gradient, direction, count);
        if (!(fabs(measured - derived) / scale <= tolerance))
            verdict_fail(verdict, "gradient of %s: slope %.9g, but finite differences give %.9g",
                         name, derived, measured);
    }
    heap_release(&heap);
}

double weighted_sum(const double *values, const double *weights, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        if (!isnan(weights[i]))
            sum += values[i] * weights[i];
    return sum;
}
