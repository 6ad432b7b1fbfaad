/* test_differences.c: the gradients of the reference and of the layers, by finite differences. */
#include "cases/catalog.h"
#include "cases/normed.h"
#include "support/difference.h"

#include <string.h>

enum { RANDOM_PROBLEMS = 40 };

typedef struct layer_loss {
    layer_problem *problem;
    anyrnn_layer *layer; /* NULL for the reference */
    anyrnn_tape *tape;
} layer_loss;

/* Replaces the reference's results in the problem with the library's. */
static void solve_with_library(const layer_loss *loss)
{
    layer_problem *problem = loss->problem;
    layer_trial trial = trial_prepare(problem, loss->tape);
    assert_trial_runs(&trial, loss->layer);
    for (array_role role = 0; role < ARRAY_ROLES; role++) {
        test_buffer result = (role < OUTPUT ? trial.gradient_buffers : trial.value_buffers)[role];
        if (result.data)
            memcpy((role < OUTPUT ? problem->gradients : problem->values)[role], result.data,
                   buffer_bytes(result));
    }
    trial_release(&trial);
}

static double evaluate_layer(void *context)
{
    const layer_loss *loss = context;
    layer_problem *problem = loss->problem;
    if (loss->layer)
        solve_with_library(loss);
    else
        problem_solve(problem);
    double sum = 0;
    for (array_role role = OUTPUT; role < ARRAY_ROLES; role++)
        if (problem->values[role])
            sum += weighted_sum(problem->values[role], problem->gradients[role],
                                problem->counts[role]);
    return sum;
}

static void assert_layer_gradients(layer_case spec, anyrnn_device *device)
{
    /* Every array is there, and lies as the reference has it. */
    spec.options.type = ANYRNN_FLOAT64;
    spec.layout = ANYRNN_TIME_MAJOR;
    spec.features &= WITH_RAGGED;
    spec.null_values = spec.null_gradients = 0;
    layer_problem *problem = problem_create(spec);
    layer_loss loss = {problem, device ? create_layer(problem, device) : NULL, create_tape()};
    test_verdict verdict = {0};
    for (array_role role = 0; role < OUTPUT; role++) {
        if (!problem->values[role])
            continue;
        evaluate_layer(&loss);
        size_t count = problem->counts[role];
        const double *gradient = heap_doubles(&problem->heap, problem->gradients[role], count);
        verdict_differences(&verdict, array_role_names[role],
                            (loss_function){evaluate_layer, &loss}, problem->values[role], gradient,
                            count);
    }
    char name[200];
    catalog_describe(&spec, name, sizeof name);
    if (!verdict_passed(&verdict))
        fail_test("%s: %s (seed %d)", name, verdict.failure, (int)spec.seed);
    anyrnn_tape_destroy(loss.tape);
    anyrnn_layer_destroy(loss.layer);
    problem_destroy(problem);
}

static void assert_all_layer_gradients(anyrnn_device *device)
{
    for (size_t i = 0; i < catalog_variant_count(); i++)
        assert_layer_gradients(catalog_variant(i, ANYRNN_FLOAT64), device);
    for (uint64_t seed = 0; seed < RANDOM_PROBLEMS; seed++) {
        layer_case spec = catalog_random(seed);
        /* With few elements, no probe steps across a kink. */
        spec.options.input_size = spec.options.hidden_size = 4;
        spec.batch = 3;
        assert_layer_gradients(spec, device);
    }
}

TEST(reference_layers)
{
    assert_all_layer_gradients(NULL);
}

TEST(library_layers)
{
    anyrnn_device *device = open_cpu(NULL, 2);
    assert_all_layer_gradients(device);
    assert_layer_gradients(wide_case(), device);
    assert_layer_gradients(tall_case(), device);
    anyrnn_device_close(device);
}

static double evaluate_normed(void *context)
{
    const normed_problem *problem = context;
    reference_layernorm_lstm(problem);
    return weighted_sum(problem->values[NORMED_Y], problem->gradients[NORMED_Y],
                        problem->counts[NORMED_Y]);
}

TEST(reference_layer_norm)
{
    test_heap heap = {0};
    normed_case spec = {ANYRNN_FLOAT64, .steps = 5, .batch = 3, .input = 4, .hidden = 6};
    normed_problem solved = normed_draw(spec, 1, &heap);
    normed_problem probed = normed_draw(spec, 1, &heap);
    test_verdict verdict = {0};
    for (int i = 0; i < NORMED_Y; i++)
        verdict_differences(&verdict, "x or a variable", (loss_function){evaluate_normed, &probed},
                            probed.values[i], solved.gradients[i], probed.counts[i]);
    ASSERT_PASSED(&verdict);
    heap_release(&heap);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reference_layers),
        cmocka_unit_test(library_layers),
        cmocka_unit_test(reference_layer_norm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
