/* test_reuse.c: layers and tapes over many calls: the same bits, new weights, new sizes. */
#include "support/harness.h"

#include <math.h>

static layer_trial train_on_new_device(const layer_problem *problem, int32_t threads,
                                       anyrnn_tape *tape)
{
    anyrnn_device *device = open_tested_device(threads);
    anyrnn_layer *layer = create_layer(problem, device);
    layer_trial trial = trial_prepare(problem, tape);
    assert_trial_runs(&trial, layer);
    anyrnn_layer_destroy(layer);
    anyrnn_device_close(device);
    return trial;
}

static void assert_repeatable(layer_case spec)
{
    enum { REPEATS = 6 };
    layer_problem *problem = problem_create(spec);
    anyrnn_tape *tape = create_tape();
    for (int32_t threads = 1; threads <= (testing_a_gpu() ? 1 : 4); threads++) {
        layer_trial first = train_on_new_device(problem, threads, tape);
        for (int repeat = 0; repeat < REPEATS; repeat++) {
            if (!is_in_this_part((size_t)repeat))
                continue;
            layer_trial again = train_on_new_device(problem, threads, tape);
            assert_same_bits(&first, &again);
            trial_release(&again);
        }
        trial_release(&first);
    }
    anyrnn_tape_destroy(tape);
    problem_destroy(problem);
}

TEST(the_same_call_gives_the_same_bits)
{
    layer_case both_ways = tall_case();
    both_ways.options.direction = ANYRNN_BIDIRECTIONAL;
    assert_repeatable(wide_case());
    assert_repeatable(tall_case());
    assert_repeatable(both_ways);
}

static void negate(layer_problem *problem, double *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = -values[i];
    problem_solve(problem);
}

static void assert_rows_keep_their_bits(anyrnn_device *device, anyrnn_cell cell, int64_t width)
{
    enum { STEPS = 3, ROWS = 11, WIDEST = 300 };
    static float input[ROWS * STEPS * WIDEST], together[ROWS * STEPS * WIDEST],
        apart[ROWS * STEPS * WIDEST], parameters[4 * WIDEST * (2 * WIDEST + 2)];
    anyrnn_layer_options options = {
        .size = sizeof options, .cell = cell, .input_size = width, .hidden_size = width};
    anyrnn_layer *layer = NULL;
    ASSERT_OK(anyrnn_layer_create(device, &options, &layer, &test_error));
    ASSERT_OK(anyrnn_layer_initialize(layer, parameters, 1, &test_error));
    ASSERT_OK(anyrnn_layer_freeze(layer, parameters, &test_error));
    for (size_t i = 0; i < COUNT_OF(input); i++)
        input[i] = (float)(i % 41) / 20 - 1;
    anyrnn_call call = {.size = sizeof call,
                        .steps = STEPS,
                        .batch = ROWS,
                        .input = input,
                        .output = together,
                        .layout = ANYRNN_BATCH_MAJOR};
    ASSERT_OK(anyrnn_layer_forward(layer, &call, &test_error));
    for (call.batch = 1; call.batch <= 7; call.batch++) {
        call.input = input + (ROWS - call.batch) * STEPS * width;
        call.output = apart;
        ASSERT_OK(anyrnn_layer_forward(layer, &call, &test_error));
        assert_memory_equal(apart, together + (ROWS - call.batch) * STEPS * width,
                            (size_t)(call.batch * STEPS * width) * sizeof(float));
    }
    anyrnn_layer_destroy(layer);
}

/* One row has a kernel of its own, and each taller batch another tile. */
TEST(a_frozen_layer_gives_a_row_the_same_bits_in_any_batch)
{
    static const int64_t widths[] = {1, 20, 40, 70, 100, 300};
    device_list list = {0};
    open_each_isa(&list, 2);
    for (size_t d = 0; d < list.count; d++) {
        for (size_t w = 0; w < COUNT_OF(widths); w++) {
            assert_rows_keep_their_bits(list.devices[d], ANYRNN_LSTM, widths[w]);
            assert_rows_keep_their_bits(list.devices[d], ANYRNN_RNN_TANH, widths[w]);
        }
    }
    close_devices(&list);
}

TEST(weights_changed_in_place_are_seen)
{
    layer_problem *problem = problem_create(wide_case());
    anyrnn_layer *layer = create_layer(problem, NULL);
    layer_trial trial = trial_prepare(problem, create_tape());
    assert_trial_runs(&trial, layer);
    negate(problem, problem->values[PARAMETERS], problem->counts[PARAMETERS]);
    buffer_fill(trial.value_buffers[PARAMETERS], problem->values[PARAMETERS]);
    assert_trial_runs(&trial, layer);
    assert_trial_correct(&trial);
    anyrnn_tape_destroy(trial.call.tape);
    trial_release(&trial);
    anyrnn_layer_destroy(layer);
    problem_destroy(problem);
}

TEST(a_layer_can_be_frozen_again_and_thawed)
{
    layer_case spec = small_case();
    spec.options.type = ANYRNN_FLOAT64;
    layer_problem *thawed = problem_create(spec);
    spec.features = WITH_FROZEN;
    spec.seed++;
    layer_problem *frozen = problem_create(spec);
    anyrnn_layer *layer = create_layer(frozen, NULL);
    assert_layer_solves(layer, frozen);

    negate(frozen, frozen->values[PARAMETERS], frozen->counts[PARAMETERS]);
    ASSERT_OK(anyrnn_layer_freeze(layer, frozen->values[PARAMETERS], &test_error));
    assert_layer_solves(layer, frozen);

    ASSERT_OK(anyrnn_layer_freeze(layer, NULL, &test_error));
    assert_layer_solves(layer, thawed);
    anyrnn_layer_destroy(layer);
    problem_destroy(frozen);
    problem_destroy(thawed);
}

TEST(one_layer_and_tape_serve_calls_of_any_kind)
{
    static const layer_case calls[] = {
        {.steps = 3, .batch = 2},
        {.steps = 40, .batch = 140, .features = WITH_RAGGED},
        {.steps = 0, .batch = 2},
        {.steps = 9, .batch = 1, .features = WITH_EVALUATION, .null_values = INITIAL_STATES},
        {.steps = 7, .batch = 5, .layout = ANYRNN_PACKED, .features = WITH_LENGTHS},
        {.steps = 7, .batch = 5, .layout = ANYRNN_PACKED, .features = WITH_LENGTHS},
        {.steps = 7, .batch = 5, .layout = ANYRNN_BATCH_MAJOR, .null_gradients = ROLE(PARAMETERS)},
        {.steps = 7, .batch = 5, .layout = ANYRNN_BATCH_MAJOR, .null_gradients = ROLE(INPUT)},
        {.steps = 3, .batch = 2},
    };
    anyrnn_tape *tape = create_tape();
    anyrnn_layer *layer = NULL;
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        layer_case spec = calls[i];
        spec.options = tall_case().options;
        spec.seed = i;
        layer_problem *problem = problem_create(spec);
        layer = layer ? layer : create_layer(problem, NULL);
        layer_trial trial = trial_prepare(problem, tape);
        assert_trial_runs(&trial, layer);
        assert_trial_correct(&trial);
        trial_release(&trial);
        problem_destroy(problem);
    }
    anyrnn_layer_destroy(layer);
    anyrnn_tape_destroy(tape);
}

TEST(a_tape_survives_backward_calls_other_calls_and_lost_outputs)
{
    layer_case spec = tall_case();
    layer_problem *problem = problem_create(spec);
    spec.seed++;
    layer_problem *other = problem_create(spec);
    anyrnn_layer *layer = create_layer(problem, NULL);
    layer_trial trial = trial_prepare(problem, create_tape());
    assert_trial_runs(&trial, layer);
    assert_layer_solves(layer, other);

    negate(problem, problem->gradients[OUTPUT], problem->counts[OUTPUT]);
    buffer_fill(trial.gradient_buffers[OUTPUT], problem->gradients[OUTPUT]);
    for (array_role role = OUTPUT; role < ARRAY_ROLES; role++) {
        buffer_fill(trial.value_buffers[role], NULL);
        trial.value_buffers[role] = (test_buffer){0};
    }
    ASSERT_OK(anyrnn_layer_backward(layer, &trial.call, &trial.gradients, &test_error));
    assert_trial_correct(&trial);
    anyrnn_tape_destroy(trial.call.tape);
    trial_release(&trial);
    anyrnn_layer_destroy(layer);
    problem_destroy(other);
    problem_destroy(problem);
}

TEST(objects_can_be_destroyed_in_any_order)
{
    layer_problem *problem = problem_create(wide_case());
    anyrnn_device *device = open_tested_device(2);
    anyrnn_layer *layer = create_layer(problem, device);
    anyrnn_device_close(device);
    layer_trial trial = trial_prepare(problem, create_tape());
    assert_trial_runs(&trial, layer);
    anyrnn_layer_destroy(layer);
    anyrnn_tape_destroy(trial.call.tape);
    assert_trial_correct(&trial);
    trial_release(&trial);
    problem_destroy(problem);

    anyrnn_layer_destroy(NULL);
    anyrnn_tape_destroy(NULL);
    anyrnn_graph_destroy(NULL);
    anyrnn_program_destroy(NULL);
    anyrnn_device_close(NULL);
}

static void assert_uniform(const double *values, size_t count, double bound)
{
    double sum = 0, squares = 0;
    for (size_t i = 0; i < count; i++) {
        assert_true(fabs(values[i]) <= bound);
        sum += values[i] / bound;
        squares += values[i] * values[i] / (bound * bound);
    }
    assert_true(fabs(sum / (double)count) < 0.02);
    assert_true(fabs(squares / (double)count - 1.0 / 3) < 0.02);
}

TEST(initial_parameters_are_uniform_and_follow_the_seed)
{
    static const uint64_t seeds[] = {1, 1, 2};
    for (anyrnn_type type = ANYRNN_FLOAT32; type <= ANYRNN_BFLOAT16; type++) {
        layer_case spec = small_case();
        spec.options.type = type;
        spec.options.hidden_size = 64;
        layer_problem *problem = problem_create(spec);
        anyrnn_layer *layer = create_layer(problem, NULL);
        test_buffer drawn[COUNT_OF(seeds)];
        for (size_t i = 0; i < COUNT_OF(seeds); i++) {
            drawn[i] = buffer_to_write(&problem->heap, type, NULL, problem->counts[PARAMETERS]);
            ASSERT_OK(anyrnn_layer_initialize(layer, drawn[i].data, seeds[i], &test_error));
            assert_true(buffer_guards_intact(drawn[i]));
            assert_uniform(buffer_values(&problem->heap, drawn[i]), drawn[i].count, 1.0 / 8);
        }
        assert_memory_equal(drawn[0].data, drawn[1].data, buffer_bytes(drawn[0]));
        assert_memory_not_equal(drawn[0].data, drawn[2].data, buffer_bytes(drawn[0]));
        anyrnn_layer_destroy(layer);
        problem_destroy(problem);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_same_call_gives_the_same_bits),
        cmocka_unit_test(a_frozen_layer_gives_a_row_the_same_bits_in_any_batch),
        cmocka_unit_test(weights_changed_in_place_are_seen),
        cmocka_unit_test(a_layer_can_be_frozen_again_and_thawed),
        cmocka_unit_test(one_layer_and_tape_serve_calls_of_any_kind),
        cmocka_unit_test(a_tape_survives_backward_calls_other_calls_and_lost_outputs),
        cmocka_unit_test(objects_can_be_destroyed_in_any_order),
        cmocka_unit_test(initial_parameters_are_uniform_and_follow_the_seed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
