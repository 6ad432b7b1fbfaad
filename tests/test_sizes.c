/* test_sizes.c: long sequences, tall batches, deep stacks, and the memory that calls report. */
#include "support/harness.h"

#include <layernorm_lstm.h>

#include <string.h>

static void assert_case_solved(layer_case spec)
{
    layer_problem *problem = problem_create(spec);
    assert_devices_solve(problem);
    problem_destroy(problem);
}

TEST(no_cliff_at_65535_steps)
{
    layer_case spec = small_case();
    spec.steps = 70000;
    spec.batch = 1;
    assert_case_solved(spec);
    spec.options.cell = ANYRNN_GRU;
    spec.options.direction = ANYRNN_REVERSE;
    spec.batch = 3;
    spec.features = WITH_RAGGED;
    assert_case_solved(spec);
}

TEST(no_cliff_at_65535_rows)
{
    layer_case spec = small_case();
    spec.steps = 2;
    spec.batch = 70000;
    spec.features = WITH_RAGGED;
    assert_case_solved(spec);
}

TEST(no_cliff_at_65535_inputs)
{
    layer_case spec = small_case();
    spec.options.input_size = 70000;
    assert_case_solved(spec);
}

/* Unfrozen matrices are read in place or packed, by their depth and the number of tokens. */
TEST(no_cliff_where_packing_begins)
{
    needs_cpu("a GPU doesn't pack");
    layer_case spec = {.options = {.input_size = 45, .hidden_size = 70}, .steps = 2};
    for (spec.batch = 1; spec.batch <= 13; spec.batch += 2)
        assert_case_solved(spec);
}

TEST(no_cliff_at_many_layers)
{
    layer_case spec = small_case();
    spec.options.cell = ANYRNN_GRU;
    spec.options.layers = 300;
    assert_case_solved(spec);
}

enum { BATCH = 16, WIDTH = 128 };

static anyrnn_report explain(anyrnn_layer_options options, anyrnn_call call, anyrnn_report report)
{
    options.size = sizeof options;
    options.input_size = options.hidden_size = WIDTH;
    call.size = sizeof call;
    call.batch = BATCH;
    report.size = sizeof report;
    anyrnn_layer *layer = NULL;
    ASSERT_OK(anyrnn_layer_create(NULL, &options, &layer, &test_error));
    ASSERT_OK(anyrnn_layer_explain(layer, &call, &report, &test_error));
    anyrnn_layer_destroy(layer);
    return report;
}

static anyrnn_report measure(anyrnn_layer_options options, anyrnn_call call)
{
    return explain(options, call, (anyrnn_report){0});
}

TEST(inference_scratch_does_not_grow_with_the_steps_in_one_direction)
{
    needs_cpu("it has a bounded number of chunks, which test_chunks.c covers");
    static const anyrnn_layer_options layers[] = {
        {.cell = ANYRNN_LSTM},
        {.cell = ANYRNN_LSTM, .layers = 3, .projection_size = 48, .type = ANYRNN_FLOAT16},
        {.cell = ANYRNN_GRU, .layers = 2, .direction = ANYRNN_REVERSE, .reset_before = true},
        {.cell = ANYRNN_RNN_RELU, .layers = 4, .dropout = 0.5},
    };
    for (size_t i = 0; i < COUNT_OF(layers); i++)
        for (anyrnn_layout layout = ANYRNN_TIME_MAJOR; layout <= ANYRNN_BATCH_MAJOR; layout++) {
            anyrnn_report brief =
                measure(layers[i], (anyrnn_call){.steps = 1000, .layout = layout});
            anyrnn_report lengthy =
                measure(layers[i], (anyrnn_call){.steps = 100000, .layout = layout});
            assert_true(brief.scratch_bytes > 0);
            assert_int_equal(lengthy.scratch_bytes, brief.scratch_bytes);
            assert_int_equal(lengthy.tape_bytes, 0);
        }
}

/* For each unit and step, PyTorch's own cells keep at least the gates and the states, and for the
 * LSTM tanh(c), for the GRU the recurrent sum of n. */
TEST(the_tape_holds_no_more_than_pytorch_keeps)
{
    enum { STEPS = 1000 };
    static const int64_t floats_per_unit[] = {
        [ANYRNN_LSTM] = 7, [ANYRNN_GRU] = 5, [ANYRNN_RNN_TANH] = 2, [ANYRNN_RNN_RELU] = 2};
    anyrnn_tape *tape = create_tape();
    for (anyrnn_cell cell = ANYRNN_LSTM; cell <= ANYRNN_RNN_RELU; cell++) {
        anyrnn_report report = measure((anyrnn_layer_options){.cell = cell},
                                       (anyrnn_call){.steps = STEPS, .tape = tape});
        int64_t limit = floats_per_unit[cell] * STEPS * BATCH * WIDTH * (int64_t)sizeof(float);
        assert_in_range(report.tape_bytes, 1, limit + limit / 100);
    }
    anyrnn_tape_destroy(tape);
}

TEST(padding_takes_no_room_on_the_tape)
{
    int64_t lengths[BATCH];
    for (int row = 0; row < BATCH; row++)
        lengths[row] = row == 5 ? 1000 : 100;
    anyrnn_layer_options lstm = {.cell = ANYRNN_LSTM};
    anyrnn_call call = {.steps = 1000, .tape = create_tape()};
    int64_t full = measure(lstm, call).tape_bytes;
    call.lengths = lengths;
    assert_in_range(measure(lstm, call).tape_bytes, 1, full / 5);
    anyrnn_tape_destroy(call.tape);
}

static void count_line(void *count, const char *line)
{
    assert_null(strchr(line, '\n'));
    ++*(int *)count;
}

TEST(plans_are_printed_line_by_line)
{
    int layer_lines = 0, program_lines = 0;
    explain((anyrnn_layer_options){.layers = 2}, (anyrnn_call){.steps = 10},
            (anyrnn_report){.print = count_line, .context = &layer_lines});
    assert_true(layer_lines > 1);

    anyrnn_program *program = NULL;
    ASSERT_OK(layernorm_lstm_compile(NULL, ANYRNN_FLOAT32, 8, 16, true, &program, &test_error));
    anyrnn_run run = {.size = sizeof run, .dimensions = (const int64_t[]){10, BATCH}};
    anyrnn_report report = {.size = sizeof report, .print = count_line, .context = &program_lines};
    ASSERT_OK(anyrnn_program_explain(program, &run, &report, &test_error));
    assert_true(program_lines > 1 && report.tape_bytes > 0);
    anyrnn_program_destroy(program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_cliff_at_65535_steps),
        cmocka_unit_test(no_cliff_at_65535_rows),
        cmocka_unit_test(no_cliff_at_65535_inputs),
        cmocka_unit_test(no_cliff_where_packing_begins),
        cmocka_unit_test(no_cliff_at_many_layers),
        cmocka_unit_test(inference_scratch_does_not_grow_with_the_steps_in_one_direction),
        cmocka_unit_test(the_tape_holds_no_more_than_pytorch_keeps),
        cmocka_unit_test(padding_takes_no_room_on_the_tape),
        cmocka_unit_test(plans_are_printed_line_by_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
