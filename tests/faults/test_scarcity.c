/* test_scarcity.c: memory and the disk run out at each point in the life of each kind of object.
 *
 * With the argument `pieces`, so does each arena at each of its pieces, which takes longer. */
#include "faults.h"
#include "process.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static unsigned memory = OF_MEMORY;

/* Whatever a scenario makes. */
static struct made {
    anyrnn_device *device;
    anyrnn_layer *layer;
    anyrnn_tape *tape;
    anyrnn_graph *graph;
    anyrnn_program *program;
    anyrnn_function *functions[4];
    anyrnn_invoker *invoker;
    anyrnn_tensor *tensor;
    anyrnn_network *network;
    anyrnn_stream *stream;
    anyrnn_model *model, *loaded;
    layer_trial trial;
} made;

static void destroy_all(void)
{
    anyrnn_device_close(made.device);
    anyrnn_layer_destroy(made.layer);
    anyrnn_tape_destroy(made.tape);
    anyrnn_graph_destroy(made.graph);
    anyrnn_program_destroy(made.program);
    for (size_t i = 0; i < COUNT_OF(made.functions); i++)
        anyrnn_function_destroy(made.functions[i]);
    anyrnn_invoker_destroy(made.invoker);
    anyrnn_tensor_destroy(made.tensor);
    anyrnn_network_destroy(made.network);
    anyrnn_stream_destroy(made.stream);
    anyrnn_model_destroy(made.model);
    anyrnn_model_destroy(made.loaded);
    trial_release(&made.trial);
    made = (struct made){0};
}

static anyrnn_status open_device(void)
{
    anyrnn_device_options options = {.size = sizeof options, .threads = 2};
    return anyrnn_device_open(&options, &made.device, &test_error);
}

static anyrnn_status parse(const char *text, anyrnn_function **function)
{
    anyrnn_source source = {.size = sizeof source, .text = text};
    return anyrnn_function_parse(&source, function, &test_error);
}

static void assert_near(const float *actual, const double *expected, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!(fabs(actual[i] - expected[i]) <= 1e-5))
            fail_test("element %zu is %g, expected %g", i, actual[i], expected[i]);
}

/* ---- Layers. The second problem is the larger, so that the tape and the scratch must grow. */

static layer_problem *problems[2];

static void assert_forward_left_nothing(void)
{
    layer_trial *trial = &made.trial;
    test_buffer output = trial->value_buffers[OUTPUT];
    const double *values = buffer_values(&trial->heap, output);
    for (size_t i = 0; i < output.count && !testing_a_gpu(); i++)
        assert_true(isnan(values[i]));
    assert_int_not_equal(anyrnn_layer_backward(made.layer, &trial->call, &trial->gradients, NULL),
                         ANYRNN_OK);
}

/* With the earlier problem's parameters, if there was one. */
static void assert_still_frozen(void)
{
    if (made.trial.problem) {
        assert_trial_runs(&made.trial, made.layer);
        assert_trial_correct(&made.trial);
    }
}

static void train_layer(void)
{
    ATTEMPT(open_device());
    ATTEMPT(anyrnn_layer_create(made.device, &problems[0]->spec.options, &made.layer, &test_error));
    ATTEMPT(anyrnn_tape_create(&made.tape, &test_error));
    layer_trial *trial = &made.trial;
    for (size_t i = 0; i < COUNT_OF(problems); i++) {
        if (problems[i]->spec.features & WITH_FROZEN) /* in float64 */
            ATTEMPT_CHECKING(
                anyrnn_layer_freeze(made.layer, problems[i]->values[PARAMETERS], &test_error),
                assert_still_frozen());
        trial_release(trial);
        *trial = trial_prepare(problems[i], made.tape);
        anyrnn_report report = {.size = sizeof report};
        if (i == 1)
            ATTEMPT(anyrnn_layer_explain(made.layer, &trial->call, &report, &test_error));
        ATTEMPT_CHECKING(anyrnn_layer_forward(made.layer, &trial->call, &test_error),
                         assert_forward_left_nothing());
        ATTEMPT(anyrnn_layer_backward(made.layer, &trial->call, &trial->gradients, &test_error));
        assert_trial_correct(trial);
    }
}

static void sweep_layer(layer_case spec, unsigned kinds)
{
    problems[0] = problem_create(spec);
    spec.steps += 2;
    spec.seed++;
    problems[1] = problem_create(spec);
    refuse_each_in_turn(kinds, train_layer, destroy_all);
    problem_destroy(problems[0]);
    problem_destroy(problems[1]);
}

TEST(a_layer)
{
    layer_case spec = small_case();
    spec.options.cell = ANYRNN_RNN_TANH;
    sweep_layer(spec, memory);
}

/* A retry that found half a gradient added would give the wrong sum. */
TEST(a_ragged_stack_that_accumulates)
{
    needs_cpu("a GPU's copy can fail between two gradients");
    layer_case spec = small_case();
    spec.options.layers = 2;
    spec.options.direction = ANYRNN_BIDIRECTIONAL;
    spec.options.dropout = 0.25;
    spec.features = WITH_RAGGED | WITH_LIST | WITH_ACCUMULATE;
    sweep_layer(spec, OF_MEMORY);
}

TEST(a_frozen_layer_with_lengths)
{
    layer_case spec = small_case();
    spec.options.cell = testing_a_gpu() ? ANYRNN_RNN_TANH : ANYRNN_GRU;
    spec.options.type = ANYRNN_FLOAT64;
    spec.features = WITH_FROZEN | WITH_LENGTHS;
    sweep_layer(spec, memory);
}

TEST(a_layer_that_wants_threads)
{
    needs_cpu("a GPU has no pool of threads");
    layer_case spec = small_case();
    spec.options.hidden_size = 64;
    spec.batch = 64;
    sweep_layer(spec, OF_MEMORY);
}

/* ---- Programs: y = x * w, and then w = w + y. */

/* A graph that has failed stays so, and is made anew. */
static anyrnn_status build_graph(anyrnn_update *update, anyrnn_value **y)
{
    anyrnn_graph_destroy(made.graph);
    anyrnn_status status = anyrnn_graph_create(ANYRNN_FLOAT32, &made.graph, &test_error);
    if (status != ANYRNN_OK)
        return status;
    anyrnn_graph *graph = made.graph;
    anyrnn_value *x = anyrnn_input(graph, "x", ANYRNN_FLOAT32, ANYRNN_SHAPE(2));
    update->variable = anyrnn_variable(graph, "w", ANYRNN_SHAPE(2));
    *y = anyrnn_multiply(graph, x, update->variable);
    update->value = anyrnn_add(graph, update->variable, *y);
    return anyrnn_graph_status(graph, &test_error);
}

static void run_program(void)
{
    anyrnn_update update;
    anyrnn_value *output;
    anyrnn_program_options options = {sizeof options, .outputs = &output, .output_count = 1,
                                      .updates = &update, .update_count = 1};
    ATTEMPT(build_graph(&update, &output));
    ATTEMPT(anyrnn_program_compile(NULL, made.graph, &options, &made.program, &test_error));
    float x[] = {2, 3}, w[] = {1, -1}, y[2];
    anyrnn_run run = {sizeof run, .inputs = (const void *[]){x}, .variables = (void *[]){w},
                      .outputs = (void *[]){y}};
    ATTEMPT(anyrnn_program_run(made.program, &run, &test_error));
    ATTEMPT(anyrnn_program_run(made.program, &run, &test_error));
    assert_near(y, (double[]){6, -12}, 2);
    assert_near(w, (double[]){9, -16}, 2);
}

TEST(a_program_with_an_update)
{
    refuse_each_in_turn(memory, run_program, destroy_all);
}

/* ---- Functions: W is replaced by the gradient of the sum of K * W * W. */

static anyrnn_status overwrite_tensor(const float *values, size_t bytes)
{
    anyrnn_array mapped = {.size = sizeof mapped};
    anyrnn_status status = anyrnn_tensor_map(made.tensor, ANYRNN_OVERWRITE, &mapped, &test_error);
    if (status != ANYRNN_OK)
        return status;
    memcpy(mapped.data, values, bytes);
    return anyrnn_tensor_unmap(made.tensor, &test_error);
}

static void invoke_function(void)
{
    anyrnn_function **functions = made.functions;
    anyrnn_gradient_options by_w = {sizeof by_w, "W", .keep_results = 1};
    ATTEMPT(parse("function (W[N], K) -> (S) { Q = K * W * W; S[] = +(Q[n]); }", &functions[0]));
    ATTEMPT(anyrnn_function_differentiate(functions[0], &by_w, &functions[1], &test_error));
    anyrnn_part part = {sizeof part, functions[1], .updates = "dW=W"};
    anyrnn_composition step = {sizeof step, &part, 1, "S"};
    ATTEMPT(anyrnn_function_compose(&step, &functions[2], &test_error));
    ATTEMPT(open_device());
    ATTEMPT(anyrnn_invoker_create(made.device, functions[2], &made.invoker, &test_error));

    float sum;
    anyrnn_array w = {sizeof w, ANYRNN_FLOAT32, ANYRNN_SHAPE(2)};
    anyrnn_array s = {.size = sizeof s};
    ATTEMPT(anyrnn_tensor_create(made.device, &w, &made.tensor, &test_error));
    ATTEMPT(overwrite_tensor((float[]){1, 2}, sizeof(float[2])));
    ATTEMPT(anyrnn_invoker_bind(made.invoker, "W", made.tensor, &test_error));
    ATTEMPT(anyrnn_invoker_bind_number(made.invoker, "K", ANYRNN_INT32, 3, &test_error));
    ATTEMPT(anyrnn_invoker_describe(made.invoker, "S", &s, &test_error));
    s.data = &sum;
    ATTEMPT(anyrnn_invoker_bind_array(made.invoker, "S", &s, &test_error));
    ATTEMPT(anyrnn_invoker_run(made.invoker, &test_error));
    ATTEMPT(anyrnn_invoker_run(made.invoker, &test_error));
    ATTEMPT(anyrnn_tensor_map(made.tensor, ANYRNN_READ, &w, &test_error));
    assert_near(&sum, (double[]){540}, 1);
    assert_near(w.data, (double[]){36, 72}, 2);
}

TEST(a_function_its_gradient_and_an_update)
{
    refuse_each_in_turn(memory, invoke_function, destroy_all);
}

/* ---- A cell in Tile, whose result is a running sum of 2 x: in a layer, a function and a stream.
 */

static const char cell[] = "function (X[N, I], H[N, I], W[I]) -> (Y, H') {"
                           "    H' = H + X * W; Y = H';"
                           "}";
static const float weights[] = {2, 2};
static float inputs[] = {1, 2, 3, 4};
static const double sums[] = {2, 4, 8, 12};

static anyrnn_layer_options options_of_cell(void)
{
    return (anyrnn_layer_options){sizeof(anyrnn_layer_options), .input_size = 2, .hidden_size = 2,
                                  .function = made.functions[0]};
}

static void invoke_cell(void)
{
    ATTEMPT(parse(cell, &made.functions[0]));
    anyrnn_layer_options options = options_of_cell();
    float results[4];
    ATTEMPT(anyrnn_layer_create(NULL, &options, &made.layer, &test_error));
    ATTEMPT(anyrnn_layer_initialize(made.layer, results, 1, &test_error));
    ATTEMPT(anyrnn_layer_function(made.layer, NULL, &made.functions[1], &test_error));
    ATTEMPT(anyrnn_invoker_create(NULL, made.functions[1], &made.invoker, &test_error));
    anyrnn_array x = {sizeof x, ANYRNN_FLOAT32, ANYRNN_SHAPE(2, 1, 2), inputs};
    anyrnn_array y = {sizeof y, ANYRNN_FLOAT32, ANYRNN_SHAPE(2, 1, 2), results};
    anyrnn_array w = {sizeof w, ANYRNN_FLOAT32, ANYRNN_SHAPE(2), (void *)weights};
    ATTEMPT(anyrnn_invoker_bind_array(made.invoker, "input", &x, &test_error));
    ATTEMPT(anyrnn_invoker_bind_array(made.invoker, "W_l0", &w, &test_error));
    ATTEMPT(anyrnn_invoker_bind_array(made.invoker, "output", &y, &test_error));
    ATTEMPT(anyrnn_invoker_run(made.invoker, &test_error));
    assert_near(results, sums, COUNT_OF(sums));
}

TEST(a_layer_in_tile_as_a_function)
{
    needs_cpu("the other scenarios reach all that it would on a GPU");
    refuse_each_in_turn(memory, invoke_cell, destroy_all);
}

static void stream_cell(void)
{
    ATTEMPT(parse(cell, &made.functions[0]));
    anyrnn_layer_options options = options_of_cell();
    float results[4];
    ATTEMPT(anyrnn_network_create(&options, weights, NULL, &made.network, &test_error));
    ATTEMPT(anyrnn_stream_create(made.network, &made.stream, &test_error));
    ATTEMPT(anyrnn_stream_run(made.stream, 2, inputs, results, &test_error));
    assert_near(results, sums, COUNT_OF(sums));
}

/* The same sums, from weights that 8 bits hold exactly. */
static void stream_in_8_bits(void)
{
    anyrnn_layer_options options = {sizeof options, ANYRNN_RNN_RELU, .input_size = 1,
                                    .hidden_size = 1, .biases = ANYRNN_NO_BIAS};
    anyrnn_network_options narrow = {sizeof narrow, .weights = ANYRNN_INT8};
    float results[2];
    ATTEMPT(anyrnn_network_create(&options, (float[]){2, 1}, &narrow, &made.network, &test_error));
    ATTEMPT(anyrnn_stream_create(made.network, &made.stream, &test_error));
    ATTEMPT(anyrnn_stream_run(made.stream, 2, (float[]){1, 3}, results, &test_error));
    assert_near(results, (double[]){2, 8}, 2);
}

TEST(streams)
{
    needs_cpu("streams run on the CPU");
    refuse_each_in_turn(memory, stream_cell, destroy_all);
    refuse_each_in_turn(memory, stream_in_8_bits, destroy_all);
}

/* ---- Models */

static char first_file[4096];
static size_t first_bytes;

/* The file is there alone, and always has the bytes that it had when it was first seen. */
static void assert_file_is_whole(void)
{
    char file[sizeof first_file];
    assert_int_equal(count_files("*"), 1);
    assert_int_equal(read_file("model", file, sizeof file), first_bytes);
    assert_memory_equal(file, first_file, first_bytes);
}

static void assert_model_has(int64_t layers, int64_t tensors)
{
    assert_null(anyrnn_model_layer_name(made.model, layers));
    assert_null(anyrnn_model_tensor_name(made.model, tensors));
    assert_true(layers == 0 || anyrnn_model_layer_name(made.model, layers - 1));
    assert_true(tensors == 0 || anyrnn_model_tensor_name(made.model, tensors - 1));
}

static void save_model(void)
{
    ATTEMPT(parse(cell, &made.functions[0]));
    anyrnn_layer_options own = options_of_cell();
    anyrnn_layer_options rnn = {sizeof rnn, ANYRNN_RNN_TANH, .input_size = 1, .hidden_size = 1};
    anyrnn_array array = {sizeof array, ANYRNN_FLOAT32, ANYRNN_SHAPE(4), inputs};
    ATTEMPT(anyrnn_model_create(&made.model, &test_error));
    anyrnn_model *model = made.model;
    ATTEMPT_CHECKING(anyrnn_model_add_layer(model, "a", &rnn, inputs, sizeof inputs, &test_error),
                     assert_model_has(0, 0));
    ATTEMPT_CHECKING(anyrnn_model_add_layer(model, "b", &own, weights, sizeof weights, &test_error),
                     assert_model_has(1, 4));
    ATTEMPT_CHECKING(anyrnn_model_add_tensor(model, "x", &array, &test_error),
                     assert_model_has(2, 5));
    ATTEMPT_CHECKING(anyrnn_model_add_text(model, "note", "text", &test_error),
                     assert_null(anyrnn_model_text(model, "note")));
    anyrnn_layer_choice choice = {sizeof choice, "b"};
    const void *parameters;
    ATTEMPT(anyrnn_model_layer(model, &choice, &own, &parameters, &test_error));
    assert_memory_equal(parameters, weights, sizeof weights);
    ATTEMPT_CHECKING(anyrnn_model_save(model, "model", &test_error), assert_file_is_whole());
    if (first_bytes == 0)
        first_bytes = read_file("model", first_file, sizeof first_file);
    assert_file_is_whole();
}

static void load_model(void)
{
    ATTEMPT(anyrnn_model_load_memory(first_file, first_bytes, &made.model, &test_error));
    assert_model_has(2, 6);
    ATTEMPT(anyrnn_model_load("model", &made.loaded, &test_error));
    anyrnn_layer_choice choice = {sizeof choice, "a"};
    anyrnn_layer_options options = {.size = sizeof options};
    const void *parameters;
    ATTEMPT(anyrnn_model_layer(made.loaded, &choice, &options, &parameters, &test_error));
    assert_memory_equal(parameters, inputs, sizeof inputs);
    assert_string_equal(anyrnn_model_text(made.loaded, "note"), "text");
}

static void sweep_model(unsigned kinds, void (*scenario)(void))
{
    needs_cpu("a model has no device");
    save_model();
    refuse_each_in_turn(kinds, scenario, destroy_all);
}

TEST(saving_a_model)
{
    sweep_model(OF_MEMORY | OF_PIECES, save_model);
}

TEST(loading_a_model)
{
#ifndef HAS_CJSON
    print_message("Loading needs cJSON\n");
    skip();
#endif
    sweep_model(OF_MEMORY | OF_PIECES, load_model);
}

TEST(saving_a_model_on_a_full_disk)
{
    sweep_model(OF_DISK, save_model);
}

/* ---- The cache of kernels, whose failure may cost time but never a call */

static void run_with_empty_cache(void)
{
    assert_int_equal(remove_folder(NULL) | enter_folder(NULL), 0);
    run_program();
    assert_int_equal(count_files("cache/*"), count_files("cache/*.kernels"));
}

TEST(caching_kernels_on_a_full_disk)
{
    const char *device = getenv("ANYRNN_DEVICE");
    if (!device || strcmp(device, "cuda") != 0) {
        print_message("Needs CUDA: no kernels are cached for a processor\n");
        skip();
    }
    setenv("ANYRNN_CACHE", "cache", 1);
    assert_int_equal(refuse_each_in_turn(OF_DISK, run_with_empty_cache, destroy_all), 0);
    refuse_each_in_turn(OF_MEMORY, run_with_empty_cache, destroy_all);
}

int main(int argument_count, char **arguments)
{
    for (int i = 1; i < argument_count; i++) {
        if (strcmp(arguments[i], "pieces") == 0)
            memory |= OF_PIECES;
        else
            cmocka_set_test_filter(arguments[i]);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_layer),
        cmocka_unit_test(a_ragged_stack_that_accumulates),
        cmocka_unit_test(a_frozen_layer_with_lengths),
        cmocka_unit_test(a_layer_that_wants_threads),
        cmocka_unit_test(a_program_with_an_update),
        cmocka_unit_test(a_function_its_gradient_and_an_update),
        cmocka_unit_test(a_layer_in_tile_as_a_function),
        cmocka_unit_test(streams),
        IN_FOLDER(saving_a_model),
        IN_FOLDER(loading_a_model),
        IN_FOLDER(saving_a_model_on_a_full_disk),
        IN_FOLDER(caching_kernels_on_a_full_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
