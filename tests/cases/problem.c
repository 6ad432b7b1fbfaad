/* problem.c: a layer's call with random data, and what the reference makes of it. */
#include "problem.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *const array_role_names[ARRAY_ROLES] = {
    "input", "parameters", "initial_hidden", "initial_cell", "output", "final_hidden", "final_cell",
};

/* Rather than loosen the tolerance for ReLU, clipping and their like, we draw again until no value
 * is so near a kink that the type's rounding could move it across. */
enum { MOST_DRAWS = 200 };
static const double safe_margins[] = {
    [ANYRNN_FLOAT32] = 2e-6,
    [ANYRNN_FLOAT64] = 1e-12,
    [ANYRNN_FLOAT16] = 1e-3,
    [ANYRNN_BFLOAT16] = 6e-3,
};

static void allocate_arrays(layer_problem *problem)
{
    const layer_case *spec = &problem->spec;
    layer_sizes sizes = reference_sizes(&spec->options);
    size_t *widths = problem->widths;
    widths[INPUT] = sizes.input;
    widths[PARAMETERS] = problem->parameters.elements;
    widths[OUTPUT] = sizes.directions * sizes.projected;
    widths[INITIAL_HIDDEN] = widths[FINAL_HIDDEN] = sizes.projected;
    if (spec->options.cell == ANYRNN_LSTM)
        widths[INITIAL_CELL] = widths[FINAL_CELL] = sizes.hidden;

    unsigned null_gradients = spec->null_gradients;
    if (spec->features & WITH_FROZEN)
        null_gradients |= ROLE(PARAMETERS);
    for (array_role role = 0; role < ARRAY_ROLES; role++) {
        size_t per_row =
            role == INPUT || role == OUTPUT ? spec->steps : sizes.layers * sizes.directions;
        problem->counts[role] = widths[role] * (role == PARAMETERS ? 1 : per_row * spec->batch);
        if (widths[role] > 0 && !(spec->null_values & ROLE(role)))
            problem->values[role] = heap_doubles(&problem->heap, NULL, problem->counts[role]);
        if (widths[role] > 0 && !(null_gradients & ROLE(role)))
            problem->gradients[role] = heap_doubles(&problem->heap, NULL, problem->counts[role]);
    }
    if (spec->features & WITH_ACCUMULATE)
        problem->earlier_gradients = heap_doubles(&problem->heap, NULL, widths[PARAMETERS]);
}

/* The scales keep the gates' sums near 1 at any size: neither linear nor saturated. */
static void draw_parameters(layer_problem *problem, test_draws *draws)
{
    anyrnn_type type = problem->spec.options.type;
    for (size_t i = 0; i < problem->parameters.count; i++) {
        const reference_parameter *entry = &problem->parameters.entries[i];
        double bound = entry->rank == 1 ? 0.5 : 1.5 / sqrt((double)entry->columns + 1);
        draw_into(draws, problem->values[PARAMETERS] + entry->offset, entry->rows * entry->columns,
                  type, -bound, bound);
    }
    if (problem->earlier_gradients)
        draw_into(draws, problem->earlier_gradients, problem->counts[PARAMETERS], type, -1, 1);
}

static void draw_data(layer_problem *problem, test_draws *draws)
{
    draw_parameters(problem, draws);
    for (array_role role = 0; role < ARRAY_ROLES; role++) {
        double *given = role < OUTPUT ? problem->values[role] : problem->gradients[role];
        if (!given || role == PARAMETERS)
            continue;
        draw_into(draws, given, problem->counts[role], problem->spec.options.type, -1, 1);
        if (role == INPUT || role == OUTPUT)
            sequences_poison(&problem->sequences, given, problem->widths[role]);
    }
}

static bool draw_far_from_kinks(layer_problem *problem, double margin, test_draws *draws)
{
    for (int attempt = 0; attempt < MOST_DRAWS; attempt++) {
        draw_data(problem, draws);
        if (problem_solve(problem) >= margin)
            return true;
    }
    return false;
}

/* A few float32 cases are too large for any draw to keep TF32's distance from every kink. Their
 * gradients jump there, so under TF32 only their outputs can be compared. */
static void leave_out_gradients(layer_problem *problem)
{
    for (array_role role = 0; role < OUTPUT; role++)
        problem->gradients[role] = NULL;
}

layer_problem *problem_create(layer_case spec)
{
    test_heap heap = {0};
    layer_problem *problem = heap_allocate(&heap, 1, sizeof *problem);
    *problem = (layer_problem){.spec = spec, .heap = heap};
    anyrnn_layer_options *options = &problem->spec.options;
    options->size = sizeof *options;
    options->activations = options->activation_count > 0 ? problem->spec.activations : NULL;

    test_draws draws = {.seed = spec.seed};
    problem->parameters = reference_parameters(options, &problem->heap);
    problem->sequences =
        sequences_draw(spec.steps, spec.batch, spec.layout, spec.features, &draws, &problem->heap);
    allocate_arrays(problem);
    anyrnn_type precision = precision_of(options->type, spec.tf32);
    if (!draw_far_from_kinks(problem, safe_margins[precision], &draws) &&
        precision != options->type)
        leave_out_gradients(problem);
    return problem;
}

void problem_destroy(layer_problem *problem)
{
    test_heap heap = problem->heap;
    heap_release(&heap);
}

double problem_solve(layer_problem *problem)
{
    void *values[ARRAY_ROLES], *gradients[ARRAY_ROLES];
    for (array_role role = 0; role < ARRAY_ROLES; role++) {
        values[role] = problem->values[role];
        gradients[role] = problem->gradients[role];
        void *result = role < OUTPUT ? gradients[role] : values[role];
        size_t bytes = problem->counts[role] * sizeof(double);
        if (result && role == PARAMETERS && problem->earlier_gradients)
            memcpy(result, problem->earlier_gradients, bytes);
        else if (result)
            memset(result, 0, bytes);
    }
    anyrnn_call call = problem_call(problem, values);
    anyrnn_gradients backward = problem_gradients(problem, gradients);
    return reference_layer(&problem->spec.options, &call, &backward);
}

anyrnn_call problem_call(const layer_problem *problem, void *const arrays[ARRAY_ROLES])
{
    return (anyrnn_call){
        .size = sizeof(anyrnn_call),
        .steps = (int64_t)problem->spec.steps,
        .batch = (int64_t)problem->spec.batch,
        .input = arrays[INPUT],
        .output = arrays[OUTPUT],
        .parameters = arrays[PARAMETERS],
        .initial_hidden = arrays[INITIAL_HIDDEN],
        .initial_cell = arrays[INITIAL_CELL],
        .final_hidden = arrays[FINAL_HIDDEN],
        .final_cell = arrays[FINAL_CELL],
        .lengths = problem->sequences.lengths,
        .mask = problem->sequences.mask,
        .reset = problem->sequences.reset,
        .training = !(problem->spec.features & WITH_EVALUATION),
        /* Spread over all 64 bits, so that a seed cut short shows. */
        .seed = problem->spec.seed * UINT64_C(0xD1342543DE82EF95),
    };
}

anyrnn_gradients problem_gradients(const layer_problem *problem, void *const arrays[ARRAY_ROLES])
{
    return (anyrnn_gradients){
        .size = sizeof(anyrnn_gradients),
        .output = arrays[OUTPUT],
        .final_hidden = arrays[FINAL_HIDDEN],
        .final_cell = arrays[FINAL_CELL],
        .input = arrays[INPUT],
        .initial_hidden = arrays[INITIAL_HIDDEN],
        .initial_cell = arrays[INITIAL_CELL],
        .parameters = arrays[PARAMETERS],
        .accumulate = problem->earlier_gradients != NULL,
    };
}
