/* test_manual.c: the manual's C snippets, each between what it takes for granted and what it says.
 *
 * CMake cuts them out of the pages. */
#include "support/harness.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static anyrnn_error error;

static anyrnn_layer *create_lstm(void)
{
    anyrnn_layer_options options = {.size = sizeof options, .input_size = 1, .hidden_size = 3};
    anyrnn_layer *layer = NULL;
    ASSERT_OK(anyrnn_layer_create(NULL, &options, &layer, &test_error));
    return layer;
}

enum { LSTM_PARAMETERS = 4 * 3 * (1 + 3 + 2) };

static int no_call_failed(__attribute__((unused)) void **state)
{
    return error.status == ANYRNN_OK ? 0 : -fprintf(stderr, "%s\n", error.message);
}

TEST(the_readme_runs_a_layer)
{
#include "README-c-0.inc"
    if (failed)
        fail_test("%s", error.message);
    assert_true(y[4][1][7] != 0 && fabsf(y[4][1][7]) < 1);
    anyrnn_layer_destroy(layer);
}

TEST(a_layer_is_trained)
{
    anyrnn_layer *layer = create_lstm();
    anyrnn_tape *tape = create_tape();
    float x[1] = {2};
    float dy[3] = {1, 1, 1};
    float dx[1] = {NAN};
    float w[LSTM_PARAMETERS] = {0};
    float dw[LSTM_PARAMETERS] = {0};
    anyrnn_call call = {.size = sizeof call, .steps = 1, .batch = 1, .input = x, .parameters = w};
    uint64_t step = 0;
#include "layers-c-0.inc"
    /* All gates are a half, and the weights of g start at 6. */
    assert_true(dx[0] == 0 && dw[6] == 0.5f * 0.5f * x[0]);
    anyrnn_tape_destroy(tape);
    anyrnn_layer_destroy(layer);
}

static int create_written_layer(const char *text, anyrnn_layer **result)
{
    anyrnn_layer *layer = NULL;
#include "cells-c-0.inc"
    *result = layer;
    return (int)status;
}

TEST(a_written_cell_becomes_a_layer)
{
    const char *text;
    anyrnn_layer *layer = NULL;
    ASSERT_OK(anyrnn_cell_source("mingru", &text, &test_error));
    assert_int_equal(create_written_layer(text, &layer), ANYRNN_OK);
    assert_true(anyrnn_layer_parameter_elements(layer) >= (int64_t)2 * 40 * 128);
    anyrnn_layer_destroy(layer);
}

TEST(a_function_stores_its_gradient)
{
    anyrnn_device *device = open_cpu(NULL, 1);
#include "functions-c-0.inc"
    ASSERT_OK(anyrnn_tensor_map(g, ANYRNN_READ, &array, &test_error));
    assert_memory_equal(array.data, ((int32_t[]){0, 2, 6, 8, 10, 12}), 6 * sizeof(int32_t));
    anyrnn_invoker_destroy(invoker);
    anyrnn_tensor_destroy(i), anyrnn_tensor_destroy(g), anyrnn_tensor_destroy(o);
    anyrnn_function_destroy(square), anyrnn_function_destroy(gradient);
    anyrnn_function_destroy(both);
    anyrnn_device_close(device);
}

TEST(a_graph_compiles)
{
#include "graph-c-0.inc"
    assert_non_null(program);
    anyrnn_program_destroy(program);
    anyrnn_graph_destroy(g);
}

static void save_model_with_head(const char *path)
{
    anyrnn_layer_options options = {.size = sizeof options, .input_size = 1, .hidden_size = 3};
    float w[LSTM_PARAMETERS] = {7};
    anyrnn_array head = {sizeof head, ANYRNN_FLOAT32, ANYRNN_SHAPE(3), w};
    anyrnn_model *model;
    ASSERT_OK(anyrnn_model_create(&model, &test_error));
    ASSERT_OK(anyrnn_model_add_layer(model, "rnn", &options, w, sizeof w, &test_error));
    ASSERT_OK(anyrnn_model_add_tensor(model, "head.weight", &head, &test_error));
    ASSERT_OK(anyrnn_model_save(model, path, &test_error));
    anyrnn_model_destroy(model);
}

TEST(a_model_is_loaded)
{
    save_model_with_head("model.safetensors");
#include "models-c-0.inc"
    if (failed)
        fail_test("%s", error.message);
    assert_int_equal(remove("model.safetensors"), 0);
    assert_true(*(const float *)head.data == 7 && *(const float *)parameters == 7);
    anyrnn_layer_destroy(layer);
    anyrnn_model_destroy(model);
}

TEST(a_model_is_streamed)
{
    save_model_with_head("vad.safetensors");
    anyrnn_model *model = NULL;
    anyrnn_network *network = NULL;
    anyrnn_stream *stream = NULL;
    int64_t steps = 1;
    float input[1] = {1};
    float output[3] = {NAN, NAN, NAN};
#include "streams-c-0.inc"
    assert_false(failed || remove("vad.safetensors"));
    assert_true(output[2] == 0); /* the weights of g are 0 */
    anyrnn_stream_destroy(stream);
    anyrnn_network_destroy(network);
}

TEST(weights_are_converted_and_set)
{
    anyrnn_layer *layer = create_lstm();
    float theirs[LSTM_PARAMETERS] = {5};
    float ours[LSTM_PARAMETERS] = {0};
#include "models-c-1.inc"
    assert_true(ours[0] == 5 && ours[4 * 3 * (1 + 3) + 3] == 1);
    anyrnn_layer_destroy(layer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(the_readme_runs_a_layer, no_call_failed),
        cmocka_unit_test_teardown(a_layer_is_trained, no_call_failed),
        cmocka_unit_test_teardown(a_written_cell_becomes_a_layer, no_call_failed),
        cmocka_unit_test_teardown(a_function_stores_its_gradient, no_call_failed),
        cmocka_unit_test_teardown(a_graph_compiles, no_call_failed),
        cmocka_unit_test_teardown(a_model_is_loaded, no_call_failed),
        cmocka_unit_test_teardown(a_model_is_streamed, no_call_failed),
        cmocka_unit_test_teardown(weights_are_converted_and_set, no_call_failed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
