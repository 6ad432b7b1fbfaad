/* test_padding.c: large 16-bit products of odd sizes, which the device pads for tensor cores. */
#include "gpu.h"

/* The wide input makes the loops large enough, and then all their products are padded. */
static layer_case odd_case(anyrnn_cell cell)
{
    return (layer_case){
        .options = {.cell = cell, .type = ANYRNN_FLOAT16, .input_size = 1027, .hidden_size = 19},
        .steps = 3,
        .batch = 41,
        .seed = 1};
}

static void assert_padded_and_solved(const char *schedules, layer_case spec)
{
    assert_solved_with(schedules, spec, ": pad terms", 1);
}

TEST(around_a_resident_kernel)
{
    layer_case spec = odd_case(ANYRNN_LSTM);
    spec.options.layers = 2;
    spec.features = WITH_ACCUMULATE;
    assert_padded_and_solved(NULL, spec);
}

TEST(within_each_step)
{
    layer_case spec = odd_case(ANYRNN_GRU);
    spec.options.direction = ANYRNN_BIDIRECTIONAL;
    assert_padded_and_solved("steps", spec);
}

TEST(with_lengths_and_a_projection)
{
    layer_case spec = odd_case(ANYRNN_LSTM);
    spec.options.projection_size = 11;
    spec.features = WITH_RAGGED;
    assert_padded_and_solved("steps", spec);
}

/* The gates take over 512 KB for each multiprocessor. */
TEST(in_each_chunk)
{
    gpu_open();
    layer_case spec = odd_case(ANYRNN_LSTM);
    spec.options.input_size = 125;
    spec.steps = 65;
    spec.batch = 64 * (size_t)gpu_attribute(CUDA_PROCESSORS);
    assert_solved_with(NULL, spec, ": pad terms", 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(around_a_resident_kernel),
        cmocka_unit_test(within_each_step),
        cmocka_unit_test(with_lengths_and_a_projection),
        cmocka_unit_test(in_each_chunk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
