/* normed.c: the layer-norm LSTM example against its reference. */
#include "normed.h"

#include <layernorm_lstm.h>

static const char *const names[NORMED_ARRAYS] = {
    "x",
    "weight_ih",
    "weight_hh",
    "norm_ih.weight",
    "norm_ih.bias",
    "norm_hh.weight",
    "norm_hh.bias",
    "norm_cell.weight",
    "norm_cell.bias",
    "y",
};

normed_problem normed_draw(normed_case spec, uint64_t seed, test_heap *heap)
{
    size_t tokens = spec.steps * spec.batch, H = spec.hidden;
    normed_problem problem = {
        .steps = spec.steps,
        .batch = spec.batch,
        .input = spec.input,
        .hidden = H,
        .counts = {tokens * spec.input, 4 * H * spec.input, 4 * H * H, 4 * H, 4 * H, 4 * H, 4 * H,
                   H, H, tokens * H},
    };
    test_draws draws = {.seed = seed};
    for (int i = 0; i < NORMED_ARRAYS; i++) {
        problem.values[i] = heap_doubles(heap, NULL, problem.counts[i]);
        problem.gradients[i] = heap_doubles(heap, NULL, problem.counts[i]);
        /* Gains below 1 keep the recurrence from amplifying rounding errors step by step. */
        bool is_gain = i == NORMED_GAIN_IH || i == NORMED_GAIN_HH || i == NORMED_GAIN_CELL;
        draw_into(&draws, i == NORMED_Y ? problem.gradients[i] : problem.values[i],
                  problem.counts[i], spec.type, is_gain ? 0.3 : -0.5, is_gain ? 0.9 : 0.5);
    }
    reference_layernorm_lstm(&problem);
    return problem;
}

static void check_program(const normed_problem *problem, anyrnn_type type,
                          const anyrnn_program *program, anyrnn_tape *tape, test_verdict *verdict)
{
    test_heap heap = {0};
    test_buffer results[NORMED_ARRAYS]; /* the gradients, then y */
    void *given[NORMED_ARRAYS], *written[NORMED_ARRAYS];
    for (int i = 0; i < NORMED_ARRAYS; i++) {
        const double *values = i == NORMED_Y ? problem->gradients[i] : problem->values[i];
        given[i] = buffer_to_read(&heap, type, values, problem->counts[i]).data;
        results[i] = buffer_to_write(&heap, type, NULL, problem->counts[i]);
        written[i] = results[i].data;
    }
    const int64_t dimensions[] = {(int64_t)problem->steps, (int64_t)problem->batch};
    const void *inputs[] = {given[NORMED_X], NULL};
    anyrnn_run run = {.size = sizeof run,
                      .dimensions = dimensions,
                      .inputs = inputs,
                      .variables = given + NORMED_WEIGHT_IH,
                      .outputs = written + NORMED_Y,
                      .tape = tape};
    anyrnn_error error;
    bool ran = verdict_status(verdict, anyrnn_program_run(program, &run, &error), &error);
    if (ran)
        verdict_compare(verdict, names[NORMED_Y], RESULT_VALUE, results[NORMED_Y],
                        problem->values[NORMED_Y]);
    inputs[1] = given[NORMED_Y];
    run.outputs = written;
    if (ran && tape &&
        verdict_status(verdict, anyrnn_program_resume(program, &run, &error), &error))
        for (int i = 0; i < NORMED_Y; i++)
            verdict_compare(verdict, names[i], RESULT_GRADIENT, results[i], problem->gradients[i]);
    heap_release(&heap);
}

void normed_check_device(const normed_problem *problem, anyrnn_type type, anyrnn_device *device,
                         test_verdict *verdict)
{
    for (int training = 0; training <= 1; training++) {
        anyrnn_error error;
        anyrnn_program *program = NULL;
        anyrnn_tape *tape = NULL;
        anyrnn_status status =
            layernorm_lstm_compile(device, type, (int64_t)problem->input, (int64_t)problem->hidden,
                                   training, &program, &error);
        if (status == ANYRNN_OK && training)
            status = anyrnn_tape_create(&tape, &error);
        if (verdict_status(verdict, status, &error))
            check_program(problem, type, program, tape, verdict);
        anyrnn_tape_destroy(tape);
        anyrnn_program_destroy(program);
    }
}
