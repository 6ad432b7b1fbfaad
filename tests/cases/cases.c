/* cases.c: the case list: the layers of the catalog, then the layer-norm LSTM. */
#include "catalog.h"
#include "many_devices.h"
#include "normed.h"
#include "trial.h"

#include <stdio.h>

/* Type, T, N, I, H. The later ones are wide or tall enough for threads to share. */
static const normed_case normed_cases[] = {
    {ANYRNN_FLOAT32, 5, 3, 4, 7},     {ANYRNN_FLOAT64, 5, 3, 4, 7},
    {ANYRNN_FLOAT16, 3, 7, 9, 33},    {ANYRNN_BFLOAT16, 3, 7, 9, 33},
    {ANYRNN_FLOAT32, 0, 3, 4, 7},     {ANYRNN_FLOAT32, 3, 0, 4, 7},
    {ANYRNN_FLOAT32, 1, 1, 3, 16},    {ANYRNN_FLOAT32, 6, 13, 17, 65},
    {ANYRNN_FLOAT64, 70, 7, 5, 15},   {ANYRNN_FLOAT32, 10, 1, 20, 520},
    {ANYRNN_FLOAT32, 5, 7, 33, 385},  {ANYRNN_FLOAT32, 3, 40, 16, 200},
    {ANYRNN_FLOAT64, 4, 5, 12, 300},  {ANYRNN_FLOAT32, 6, 130, 16, 48},
    {ANYRNN_FLOAT64, 5, 300, 10, 33},
};

static void report(const test_verdict *verdict, size_t seed, check_result *result)
{
    result->passed = verdict_passed(verdict);
    result->unfit = verdict->unfit;
    if (result->passed)
        snprintf(result->detail, sizeof result->detail, "outputs %.1e, gradients %.1e (seed %zu)",
                 verdict->worst[RESULT_VALUE], verdict->worst[RESULT_GRADIENT], seed);
    else
        snprintf(result->detail, sizeof result->detail, "%s (seed %zu)", verdict->failure, seed);
}

static void run_layer_case(anyrnn_device *const *devices, size_t count, bool tf32, size_t index,
                           check_result *results)
{
    layer_case spec = catalog_case(index);
    spec.tf32 = tf32;
    layer_problem *problem = problem_create(spec);
    for (size_t i = 0; i < count; i++) {
        test_verdict verdict = {.tf32 = tf32};
        trial_check_device(problem, devices[i], &verdict);
        catalog_describe(&problem->spec, results[i].name, sizeof results[i].name);
        report(&verdict, index, &results[i]);
    }
    problem_destroy(problem);
}

static void run_normed_case(anyrnn_device *const *devices, size_t count, bool tf32, size_t index,
                            check_result *results)
{
    test_heap heap = {0};
    normed_case spec = normed_cases[index - catalog_count()];
    normed_problem problem = normed_draw(spec, index, &heap);
    for (size_t i = 0; i < count; i++) {
        test_verdict verdict = {.tf32 = tf32};
        normed_check_device(&problem, spec.type, devices[i], &verdict);
        snprintf(results[i].name, sizeof results[i].name,
                 "layernorm-lstm %s T=%zu N=%zu I=%zu H=%zu", float_type_name(spec.type),
                 spec.steps, spec.batch, spec.input, spec.hidden);
        report(&verdict, index, &results[i]);
    }
    heap_release(&heap);
}

size_t check_case_count(void)
{
    return catalog_count() + COUNT_OF(normed_cases);
}

void check_case_run_on_each(anyrnn_device *const *devices, size_t count, bool tf32, size_t index,
                            check_result *results)
{
    if (index < catalog_count())
        run_layer_case(devices, count, tf32, index, results);
    else
        run_normed_case(devices, count, tf32, index, results);
}

void check_case_run(anyrnn_device *device, bool tf32, size_t index, check_result *result)
{
    check_case_run_on_each(&device, 1, tf32, index, result);
}
