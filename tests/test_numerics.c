/* test_numerics.c: layers on unusual numbers: NaN, infinity, saturation, tiny values, 16 bits. */
#include "support/harness.h"

#include <math.h>
#include <string.h>

static void replace_nan(double *values, size_t count, double replacement)
{
    for (size_t i = 0; i < count; i++)
        if (isnan(values[i]))
            values[i] = replacement;
}

/* The case list has NaN there; a product with 0 would turn these into NaN as well. */
TEST(infinity_in_skipped_steps_reaches_nothing)
{
    layer_case spec = small_case();
    spec.features = WITH_RAGGED;
    spec.options.layers = 2;
    spec.options.direction = ANYRNN_BIDIRECTIONAL;
    layer_problem *problem = problem_create(spec);
    replace_nan(problem->values[INPUT], problem->counts[INPUT], INFINITY);
    replace_nan(problem->gradients[OUTPUT], problem->counts[OUTPUT], -INFINITY);
    assert_devices_solve(problem);
    problem_destroy(problem);
}

TEST(a_fully_masked_batch_only_passes_its_states_on)
{
    layer_case spec = small_case();
    spec.features = WITH_MASK;
    layer_problem *problem = problem_create(spec);
    memset(problem->sequences.mask, 0, spec.steps * spec.batch);
    sequences_poison(&problem->sequences, problem->values[INPUT], problem->widths[INPUT]);
    problem_solve(problem);
    assert_devices_solve(problem);
    problem_destroy(problem);
}

TEST(a_reset_clears_a_state_of_nan)
{
    for (anyrnn_cell cell = ANYRNN_LSTM; cell <= ANYRNN_RNN_RELU; cell++) {
        layer_case spec = small_case();
        spec.options.cell = cell;
        spec.features = WITH_RESET;
        layer_problem *problem = problem_create(spec);
        memset(problem->sequences.reset, 1, spec.batch);
        for (array_role role = INITIAL_HIDDEN; role <= INITIAL_CELL; role++)
            for (size_t i = 0; i < problem->counts[role]; i++)
                problem->values[role][i] = NAN;
        problem_solve(problem);
        assert_devices_solve(problem);
        problem_destroy(problem);
    }
}

/* Runs inference, and returns the array in `role`. */
static const double *infer(layer_problem *problem, array_role role)
{
    anyrnn_layer *layer = create_layer(problem, NULL);
    layer_trial trial = trial_prepare(problem, NULL);
    assert_trial_runs(&trial, layer);
    const double *values = buffer_values(&problem->heap, trial.value_buffers[role]);
    trial_release(&trial);
    anyrnn_layer_destroy(layer);
    return values;
}

TEST(nan_in_a_real_step_fills_the_rest_of_its_row_and_no_other)
{
    enum { STEP = 2, ROW = 1 };
    for (anyrnn_cell cell = ANYRNN_LSTM; cell <= ANYRNN_RNN_RELU; cell++)
        for (anyrnn_type type = ANYRNN_FLOAT32; type <= ANYRNN_BFLOAT16; type++) {
            layer_case spec = small_case();
            spec.options.cell = cell;
            spec.options.type = type;
            layer_problem *problem = problem_create(spec);
            problem->values[INPUT][(STEP * spec.batch + ROW) * problem->widths[INPUT]] = NAN;
            const double *output = infer(problem, OUTPUT);
            for (size_t i = 0; i < problem->counts[OUTPUT]; i++) {
                size_t token = i / problem->widths[OUTPUT];
                bool reached = token % spec.batch == ROW && token / spec.batch >= STEP;
                assert_int_equal(isnan(output[i]) != 0, reached);
            }
            problem_destroy(problem);
        }
}

/* An LSTM whose gates are its biases alone: i, f and o are wide open, and c starts at 1. */
static layer_problem *open_lstm(anyrnn_type type, size_t steps, double candidate)
{
    layer_case spec = small_case();
    spec.options.type = type;
    spec.options.biases = ANYRNN_INPUT_BIAS;
    spec.steps = steps;
    layer_problem *problem = problem_create(spec);
    const reference_parameter *bias = &problem->parameters.entries[BIAS_IH];
    double *parameters = problem->values[PARAMETERS];
    memset(parameters, 0, bias->offset * sizeof *parameters);
    for (size_t j = 0; j < bias->rows; j++)
        parameters[bias->offset + j] = j / spec.options.hidden_size == 2 ? candidate : 64;
    for (size_t i = 0; i < problem->counts[INITIAL_CELL]; i++)
        problem->values[INITIAL_CELL][i] = 1;
    return problem;
}

static void assert_final_cell(anyrnn_type type, size_t steps, double candidate, double expected)
{
    layer_problem *problem = open_lstm(type, steps, candidate);
    const double *cell = infer(problem, FINAL_CELL);
    for (size_t i = 0; i < problem->counts[FINAL_CELL]; i++)
        if (cell[i] != expected)
            fail_test("%s: %.17g, expected %.17g", float_type_name(type), cell[i], expected);
    problem_destroy(problem);
}

TEST(saturated_gates_count_without_drift)
{
    assert_final_cell(ANYRNN_FLOAT32, 3000, 64, 3001);
    assert_final_cell(ANYRNN_FLOAT64, 3000, -64, -2999);
}

/* Each step adds less than half a unit in the last place of either 16-bit type. */
TEST(sixteen_bit_layers_carry_their_state_in_float32)
{
    assert_final_cell(ANYRNN_FLOAT16, 2048, 0x1p-12, 1.5);
    assert_final_cell(ANYRNN_BFLOAT16, 2048, 0x1p-12, 1.5);
}

TEST(tiny_inputs_keep_their_relative_accuracy)
{
    for (anyrnn_cell cell = ANYRNN_LSTM; cell <= ANYRNN_RNN_TANH; cell++) {
        layer_case spec = small_case();
        spec.options.cell = cell;
        spec.options.biases = ANYRNN_NO_BIAS;
        spec.null_values = INITIAL_STATES;
        layer_problem *problem = problem_create(spec);
        for (size_t i = 0; i < problem->counts[INPUT]; i++)
            problem->values[INPUT][i] *= 0x1p-30;
        problem_solve(problem);
        assert_devices_solve(problem);
        problem_destroy(problem);
    }
}

TEST(softplus_and_elu_survive_large_arguments)
{
    static const anyrnn_activation activations[] = {{ANYRNN_ACTIVATION_SOFTPLUS, 0, 0},
                                                    {ANYRNN_ACTIVATION_ELU, 1, 0}};
    for (size_t which = 0; which < COUNT_OF(activations); which++) {
        layer_case spec = small_case();
        spec.options.cell = ANYRNN_RNN_TANH;
        spec.options.activation_count = 1;
        spec.activations[0] = activations[which];
        layer_problem *problem = problem_create(spec);
        for (size_t i = 0; i < problem->counts[INPUT]; i++)
            problem->values[INPUT][i] *= 0x1p14;
        problem_solve(problem);
        assert_devices_solve(problem);
        problem_destroy(problem);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(infinity_in_skipped_steps_reaches_nothing),
        cmocka_unit_test(a_fully_masked_batch_only_passes_its_states_on),
        cmocka_unit_test(a_reset_clears_a_state_of_nan),
        cmocka_unit_test(nan_in_a_real_step_fills_the_rest_of_its_row_and_no_other),
        cmocka_unit_test(saturated_gates_count_without_drift),
        cmocka_unit_test(sixteen_bit_layers_carry_their_state_in_float32),
        cmocka_unit_test(tiny_inputs_keep_their_relative_accuracy),
        cmocka_unit_test(softplus_and_elu_survive_large_arguments),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
