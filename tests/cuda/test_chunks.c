/* test_chunks.c: long calls without lengths, which the device cuts into chunks of steps. */
#include "gpu.h"

#include <string.h>

/* The steps don't divide evenly, and the gates take over 512 KB for each multiprocessor. */
static layer_case long_case(void)
{
    gpu_open();
    return (layer_case){.options = {.input_size = 3, .hidden_size = 16},
                        .steps = 131,
                        .batch = 17 * (size_t)gpu_attribute(CUDA_PROCESSORS),
                        .seed = 1};
}

enum { FEWEST_CHUNKS = 4 };
static const char recurrence_job[] = ": recurrence: ";

static void assert_solved_under(const char *schedules, layer_case spec)
{
    assert_solved_with(schedules, spec, recurrence_job, FEWEST_CHUNKS);
}

TEST(scratch_holds_less_than_the_gates_of_all_steps)
{
    layer_case spec = long_case();
    spec.options.size = sizeof spec.options;
    anyrnn_device *device = open_gpu((anyrnn_device_options){0});
    anyrnn_layer *layer = NULL;
    ASSERT_OK(anyrnn_layer_create(device, &spec.options, &layer, &test_error));
    anyrnn_launch launch = {.size = sizeof launch};
    anyrnn_call call = {.size = sizeof call,
                        .steps = (int64_t)spec.steps,
                        .batch = (int64_t)spec.batch,
                        .launch = &launch};
    anyrnn_report report = {.size = sizeof report};
    ASSERT_OK(anyrnn_layer_explain(layer, &call, &report, &test_error));
    assert_in_range(report.scratch_bytes, 1,
                    spec.steps * spec.batch * 4 * spec.options.hidden_size * sizeof(float) - 1);
    anyrnn_layer_destroy(layer);
    anyrnn_device_close(device);
}

TEST(states_and_gradients_cross_from_chunk_to_chunk)
{
    assert_solved_under("block", long_case());
}

TEST(stacked_layers_in_reverse_with_dropout)
{
    layer_case spec = long_case();
    spec.options.layers = 2;
    spec.options.direction = ANYRNN_REVERSE;
    spec.options.dropout = 0.25;
    spec.features = WITH_ACCUMULATE | WITH_STATES_IN_PLACE;
    assert_solved_under("steps", spec);
}

TEST(two_phases_in_both_directions)
{
    layer_case spec = long_case();
    spec.options.projection_size = 9;
    spec.options.peepholes = true;
    spec.options.direction = ANYRNN_BIDIRECTIONAL;
    assert_solved_under("grid", spec);
}

/* Each chunk's launch finds the words that the one before it left. */
TEST(tagged_words_of_an_earlier_chunk_are_not_taken)
{
    layer_case spec = long_case();
    spec.options.hidden_size = 160;
    spec.batch = 2 * (size_t)gpu_attribute(CUDA_PROCESSORS);
    assert_solved_with("grid", spec, " tagged", FEWEST_CHUNKS);
}

TEST(sixteen_bits)
{
    layer_case spec = long_case();
    spec.options.type = ANYRNN_FLOAT16;
    spec.batch *= 2;
    assert_solved_under(gpu_attribute(CUDA_HAS_CLUSTERS) ? "cluster" : "block", spec);
}

static uint16_t *filled(test_heap *heap, size_t count, uint16_t bits)
{
    uint16_t *array = heap_allocate(heap, count, sizeof *array);
    for (size_t i = 0; i < count; i++)
        array[i] = bits;
    return array;
}

/* Each output is its input, so a weight's gradient is the sum of 4 times the output's gradients.
 * Those are 1 for half the steps and -1 for the rest, which takes a partial sum past float16's
 * range. */
TEST(a_sixteen_bit_gradient_is_rounded_only_when_it_is_whole)
{
    enum { HIDDEN = 64, STEPS = 128, ONE = 0x3c00, MINUS_ONE = 0xbc00, FOUR = 0x4400 };
    test_heap heap = {0};
    layer_case spec = {.steps = STEPS, .batch = 2 * long_case().batch};
    size_t tokens = spec.steps * spec.batch;
    size_t weights = (size_t)HIDDEN * (1 + HIDDEN);
    anyrnn_device *device = open_gpu((anyrnn_device_options){0});
    anyrnn_layer_options options = {.size = sizeof options,
                                    .cell = ANYRNN_RNN_RELU,
                                    .type = ANYRNN_FLOAT16,
                                    .input_size = 1,
                                    .hidden_size = HIDDEN,
                                    .biases = ANYRNN_NO_BIAS};
    anyrnn_layer *layer = NULL;
    ASSERT_OK(anyrnn_layer_create(device, &options, &layer, &test_error));
    assert_true(count_plan_lines(layer, spec, recurrence_job) >= FEWEST_CHUNKS);
    uint16_t *parameters = filled(&heap, weights, 0);
    uint16_t *given = filled(&heap, tokens * HIDDEN, ONE);
    uint16_t *sums = filled(&heap, weights, ONE);
    memcpy(parameters, given, HIDDEN * sizeof *given);
    for (size_t i = tokens * HIDDEN / 2; i < tokens * HIDDEN; i++)
        given[i] = MINUS_ONE;

    anyrnn_call call = {.size = sizeof call,
                        .steps = STEPS,
                        .batch = (int64_t)spec.batch,
                        .input = filled(&heap, tokens, FOUR),
                        .parameters = parameters,
                        .tape = create_tape()};
    anyrnn_gradients gradients = {.size = sizeof gradients, .output = given, .parameters = sums};
    ASSERT_OK(anyrnn_layer_forward(layer, &call, &test_error));
    ASSERT_OK(anyrnn_layer_backward(layer, &call, &gradients, &test_error));
    for (size_t i = 0; i < HIDDEN; i++)
        assert_int_equal(sums[i], 0);
    anyrnn_tape_destroy(call.tape);
    anyrnn_layer_destroy(layer);
    anyrnn_device_close(device);
    heap_release(&heap);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scratch_holds_less_than_the_gates_of_all_steps),
        cmocka_unit_test(states_and_gradients_cross_from_chunk_to_chunk),
        cmocka_unit_test(stacked_layers_in_reverse_with_dropout),
        cmocka_unit_test(two_phases_in_both_directions),
        cmocka_unit_test(tagged_words_of_an_earlier_chunk_are_not_taken),
        cmocka_unit_test(sixteen_bits),
        cmocka_unit_test(a_sixteen_bit_gradient_is_rounded_only_when_it_is_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
