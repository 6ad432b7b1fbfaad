/* draws.h: seeded random test data, the same on every machine. */
#ifndef TESTS_DRAWS_H
#define TESTS_DRAWS_H

#include "buffer.h"
#include "reference/reference.h"

/* The order of draws matters, so never make two in one expression or initializer. */
typedef struct test_draws {
    uint64_t seed, count;
} test_draws;

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define DRAW_FROM(draws, array) ((array)[draw_below(draws, COUNT_OF(array))])

static inline double draw_unit(test_draws *draws)
{
    return reference_uniform(draws->seed, UINT32_MAX, draws->count++, 0);
}

static inline bool draw_chance(test_draws *draws, double probability)
{
    return draw_unit(draws) < probability;
}

static inline size_t draw_below(test_draws *draws, size_t limit)
{
    return (size_t)(draw_unit(draws) * (double)limit);
}

/* Sets `values` [count] to numbers from `low` to `high` that `type` holds exactly. */
static inline double *draw_into(test_draws *draws, double *values, size_t count, anyrnn_type type,
                                double low, double high)
{
    for (size_t i = 0; i < count; i++)
        values[i] = round_to_type(type, low + (high - low) * draw_unit(draws));
    return values;
}

#endif
