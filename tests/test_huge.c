/* test_huge.c: arrays of more than 2^31 elements. Needs about 5 GB of memory.
 *
 * A small problem sits in the last steps of a huge call, behind a reset. Nothing before it has a
 * gradient, so the results there must be those of the small problem alone. */
#include "support/harness.h"

#include <string.h>

/* Puts `tail`, which holds `tail_steps`, at the end of `steps` steps of zeros. */
static char *lengthened(test_heap *heap, test_buffer tail, size_t tail_steps, size_t steps)
{
    size_t step_bytes = buffer_bytes(tail) / tail_steps;
    char *whole = heap_allocate(heap, steps, step_bytes);
    memcpy(whole + (steps - tail_steps) * step_bytes, tail.data, buffer_bytes(tail));
    return whole;
}

static void copy_tail(test_buffer tail, const char *whole, size_t tail_steps, size_t steps)
{
    memcpy(tail.data, whole + (steps - tail_steps) * (buffer_bytes(tail) / tail_steps),
           buffer_bytes(tail));
}

static void assert_tail_correct(int64_t input_size, int64_t hidden_size, anyrnn_tape *tape)
{
    enum { TAIL = 3, BATCH = 64 };
    layer_problem *problem = problem_create((layer_case){
        .options = {.cell = ANYRNN_RNN_TANH,
                    .type = ANYRNN_FLOAT16,
                    .input_size = input_size,
                    .hidden_size = hidden_size},
        .steps = TAIL,
        .batch = BATCH,
        .null_values = INITIAL_STATES,
        .null_gradients = INITIAL_STATES,
    });
    size_t widest = input_size > hidden_size ? input_size : hidden_size;
    size_t steps = ((size_t)1 << 31) / (BATCH * widest) + TAIL + 1;
    layer_trial trial = trial_prepare(problem, tape);
    test_heap *heap = &trial.heap;
    uint8_t *reset = heap_allocate(heap, steps, BATCH);
    memset(reset + (steps - TAIL) * BATCH, 1, BATCH);
    trial.call.steps = (int64_t)steps;
    trial.call.reset = reset;
    trial.call.input = lengthened(heap, trial.value_buffers[INPUT], TAIL, steps);
    trial.call.output = lengthened(heap, trial.value_buffers[OUTPUT], TAIL, steps);
    if (tape) {
        trial.gradients.output = lengthened(heap, trial.gradient_buffers[OUTPUT], TAIL, steps);
        trial.gradients.input = lengthened(heap, trial.gradient_buffers[INPUT], TAIL, steps);
    }
    anyrnn_layer *layer = create_layer(problem, NULL);
    assert_trial_runs(&trial, layer);
    copy_tail(trial.value_buffers[OUTPUT], trial.call.output, TAIL, steps);
    if (tape)
        copy_tail(trial.gradient_buffers[INPUT], trial.gradients.input, TAIL, steps);
    assert_trial_correct(&trial);
    anyrnn_layer_destroy(layer);
    trial_release(&trial);
    problem_destroy(problem);
}

static const char too_slow[] = "the emulator would take hours over 2^31 elements";

TEST(a_huge_input_and_its_gradient)
{
    needs_hardware(too_slow);
    anyrnn_tape *tape = create_tape();
    assert_tail_correct(4096, 8, tape);
    anyrnn_tape_destroy(tape);
}

TEST(a_huge_output)
{
    needs_hardware(too_slow);
    assert_tail_correct(2, 64, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_huge_input_and_its_gradient),
        cmocka_unit_test(a_huge_output),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
