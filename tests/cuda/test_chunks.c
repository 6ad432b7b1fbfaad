/* test_chunks.c: long calls without lengths, which the device cuts into chunks of steps. */
#include "gpu.h"

/* The steps don't divide evenly, and the gates of all tokens take 9 MB. */
static layer_case long_case(void)
{
    return (layer_case){
        .options = {.input_size = 3, .hidden_size = 16}, .steps = 131, .batch = 270, .seed = 1};
}

static void assert_solved_under(const char *schedules, layer_case spec)
{
    anyrnn_device *device = open_gpu((anyrnn_device_options){.schedules = schedules});
    layer_problem *problem = problem_create(spec);
    anyrnn_layer *layer = create_layer(problem, device);
    assert_layer_solves(layer, problem);
    anyrnn_layer_destroy(layer);
    problem_destroy(problem);
    anyrnn_device_close(device);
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
    spec.batch /= 2;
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

/* Rounding the weights' gradients after each chunk would cost accuracy. */
TEST(sixteen_bits)
{
    layer_case spec = long_case();
    spec.options.type = ANYRNN_FLOAT16;
    spec.batch *= 2;
    gpu_open();
    assert_solved_under(gpu_attribute(CUDA_HAS_CLUSTERS) ? "cluster" : "block", spec);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scratch_holds_less_than_the_gates_of_all_steps),
        cmocka_unit_test(states_and_gradients_cross_from_chunk_to_chunk),
        cmocka_unit_test(stacked_layers_in_reverse_with_dropout),
        cmocka_unit_test(two_phases_in_both_directions),
        cmocka_unit_test(sixteen_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
