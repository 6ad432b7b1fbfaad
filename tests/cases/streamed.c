/* streamed.c: the cases of streams: each layer with each type of weights, whole and in pieces. */
#include "cases.h"
#include "catalog.h"
#include "trial.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { STEPS = 29, RANDOM_CASES = 40 };

/* Widths of 1, on both sides of a line, a panel and the deepest int8 sum, and past twice that. */
static const anyrnn_layer_options sized[] = {
    {.cell = ANYRNN_LSTM, .input_size = 1, .hidden_size = 32},
    {.cell = ANYRNN_LSTM, .input_size = 1, .hidden_size = 1, .layers = 2},
    {.cell = ANYRNN_LSTM, .input_size = 40, .hidden_size = 70, .projection_size = 1},
    {.cell = ANYRNN_LSTM, .input_size = 257, .hidden_size = 128, .layers = 2},
    {.cell = ANYRNN_GRU, .input_size = 512, .hidden_size = 17},
    {.cell = ANYRNN_GRU, .input_size = 513, .hidden_size = 65, .reset_before = true},
    {.cell = ANYRNN_GRU, .input_size = 1100, .hidden_size = 15},
    {.cell = ANYRNN_RNN_TANH, .input_size = 33, .hidden_size = 530},
};

static const struct {
    const char *name;
    anyrnn_type type;
    double tolerance; /* for float16, the reference gets the rounded weights */
} weight_types[] = {{"float32", ANYRNN_FLOAT32, 1e-5},
                    {"float16", ANYRNN_FLOAT16, 1e-5},
                    {"int8", ANYRNN_INT8, 2e-2}};

static size_t layer_count(void)
{
    return catalog_variant_count() + COUNT_OF(sized) + RANDOM_CASES;
}

size_t check_stream_case_count(void)
{
    return layer_count() * COUNT_OF(weight_types);
}

static layer_case layer_number(size_t index)
{
    size_t variants = catalog_variant_count();
    layer_case drawn = index < variants ? catalog_variant(index, ANYRNN_FLOAT32)
                       : index < variants + COUNT_OF(sized)
                           ? (layer_case){.options = sized[index - variants]}
                           : catalog_random(index);
    layer_case spec = {drawn.options,
                       .steps = STEPS,
                       .batch = 1,
                       .features = WITH_EVALUATION,
                       .null_gradients = ROLE(ARRAY_ROLES) - 1,
                       .seed = index};
    memcpy(spec.activations, drawn.activations, sizeof spec.activations);
    spec.options.type = ANYRNN_FLOAT32;
    spec.options.direction = ANYRNN_FORWARD;
    if (spec.options.activation_count)
        spec.options.activation_count = reference_activation_count(spec.options.cell);
    return spec;
}

/* Where an activation jumps, any rounding of the weights can make an error of its whole height. */
static void smooth_over_jumps(layer_case *spec)
{
    for (int64_t i = 0; i < spec->options.activation_count; i++)
        if (spec->activations[i].kind == ANYRNN_ACTIVATION_THRESHOLDED_RELU)
            spec->activations[i].alpha = 0;
}

static void solve_with_float16_matrices(layer_problem *problem)
{
    for (size_t p = 0; p < problem->parameters.count; p++) {
        const reference_parameter *entry = &problem->parameters.entries[p];
        double *values = problem->values[PARAMETERS] + entry->offset;
        for (size_t i = 0; entry->rank == 2 && i < entry->rows * entry->columns; i++)
            values[i] = round_to_type(ANYRNN_FLOAT16, values[i]);
    }
    problem_solve(problem);
}

typedef struct stream_trial {
    const layer_problem *problem;
    test_buffer arrays[ARRAY_ROLES];
} stream_trial;

static stream_trial prepare(layer_problem *problem)
{
    stream_trial trial = {.problem = problem};
    for (array_role role = 0; role < ARRAY_ROLES; role++) {
        size_t count = problem->counts[role];
        if (count > 0 && role < OUTPUT)
            trial.arrays[role] =
                buffer_to_read(&problem->heap, ANYRNN_FLOAT32, problem->values[role], count);
        else if (count > 0)
            trial.arrays[role] = buffer_to_write(&problem->heap, ANYRNN_FLOAT32, NULL, count);
    }
    return trial;
}

/* The first piece has `first` steps, and each later one is a step longer. */
static anyrnn_status run_in_pieces(anyrnn_stream *stream, const stream_trial *trial, int64_t first,
                                   anyrnn_error *error)
{
    const test_buffer *arrays = trial->arrays;
    const size_t *widths = trial->problem->widths;
    anyrnn_status status = anyrnn_stream_set_state(stream, arrays[INITIAL_HIDDEN].data,
                                                   arrays[INITIAL_CELL].data, error);
    for (int64_t done = 0, steps = first; status == ANYRNN_OK && done < STEPS; done += steps++)
        status = anyrnn_stream_run(stream, done + steps < STEPS ? steps : STEPS - done,
                                   (float *)arrays[INPUT].data + done * widths[INPUT],
                                   (float *)arrays[OUTPUT].data + done * widths[OUTPUT], error);
    return status != ANYRNN_OK ? status
                               : anyrnn_stream_get_state(stream, arrays[FINAL_HIDDEN].data,
                                                         arrays[FINAL_CELL].data, error);
}

/* Over the output and the final states together. */
static double judge(const stream_trial *whole, const stream_trial *split, test_verdict *verdict)
{
    double errors = 0, squares = 0;
    for (array_role role = OUTPUT; role < ARRAY_ROLES; role++) {
        test_buffer actual = whole->arrays[role];
        if (actual.count == 0)
            continue;
        if (!buffer_guards_intact(actual) || !buffer_guards_intact(split->arrays[role]))
            verdict_fail(verdict, "%s: written outside its elements", array_role_names[role]);
        if (memcmp(actual.data, split->arrays[role].data, buffer_bytes(actual)) != 0)
            verdict_fail(verdict, "%s: the bits depend on the split", array_role_names[role]);
        for (size_t i = 0; i < actual.count; i++) {
            double expected = whole->problem->values[role][i];
            errors += pow(((const float *)actual.data)[i] - expected, 2);
            squares += expected * expected;
        }
    }
    return errors == 0 ? 0 : sqrt(errors / squares);
}

void check_stream_case_run(const char *isa, size_t index, check_result *result)
{
    size_t kind = index % COUNT_OF(weight_types);
    anyrnn_network_options options = {sizeof options, isa, weight_types[kind].type};
    layer_case spec = layer_number(index / COUNT_OF(weight_types));
    if (options.weights == ANYRNN_INT8)
        smooth_over_jumps(&spec);
    layer_problem *problem = problem_create(spec);
    stream_trial whole = prepare(problem), split = prepare(problem);
    if (options.weights == ANYRNN_FLOAT16)
        solve_with_float16_matrices(problem);

    anyrnn_error error;
    anyrnn_network *network;
    anyrnn_stream *stream = NULL;
    test_verdict verdict = {0};
    anyrnn_status status = anyrnn_network_create(
        &problem->spec.options, whole.arrays[PARAMETERS].data, &options, &network, &error);
    if (verdict_status(&verdict, status, &error) &&
        verdict_status(&verdict, anyrnn_stream_create(network, &stream, &error), &error) &&
        verdict_status(&verdict, run_in_pieces(stream, &whole, STEPS, &error), &error) &&
        verdict_status(&verdict, run_in_pieces(stream, &split, 0, &error), &error)) {
        double distance = judge(&whole, &split, &verdict);
        if (!(distance <= weight_types[kind].tolerance))
            verdict_fail(&verdict, "error %.2g, allowed %.2g", distance,
                         weight_types[kind].tolerance);
    }
    *result = (check_result){.passed = verdict_passed(&verdict)};
    int used = snprintf(result->name, sizeof result->name,
                        "stream with %s weights: ", weight_types[kind].name);
    catalog_describe(&problem->spec, result->name + used, sizeof result->name - (size_t)used);
    snprintf(result->detail, sizeof result->detail, "%s", verdict.failure);
    anyrnn_stream_destroy(stream);
    anyrnn_network_destroy(network);
    problem_destroy(problem);
}
