/* test_layer_functions.c: layers as functions within compositions, against the reference. */
#include "reference/reference.h"
#include "support/invoking.h"

#include <math.h>
#include <stdio.h>

enum { T = 5, N = 3, I = 4, H = 6, MOST = 2048 };

static double *random_doubles(test_heap *heap, size_t count)
{
    static uint64_t stream;
    double *values = heap_doubles(heap, NULL, count);
    stream++;
    for (size_t i = 0; i < count; i++)
        values[i] = reference_uniform(1, stream, 0, i) - 0.5;
    return values;
}

static void assert_close(anyrnn_tensor *tensor, const char *name, const double *expected)
{
    anyrnn_array mapped = {.size = sizeof mapped};
    ASSERT_OK(anyrnn_tensor_map(tensor, ANYRNN_READ, &mapped, &test_error));
    assert_int_equal(mapped.type, ANYRNN_FLOAT64);
    int64_t count = 1;
    for (int axis = 0; axis < mapped.rank; axis++)
        count *= mapped.sizes[axis];
    for (int64_t i = 0; i < count; i++)
        if (!(fabs(((double *)mapped.data)[i] - expected[i]) < 1e-12))
            fail_test("%s[%d] is %.15g, expected %.15g", name, (int)i, ((double *)mapped.data)[i],
                      expected[i]);
    ASSERT_OK(anyrnn_tensor_unmap(tensor, &test_error));
}

static anyrnn_function *function_of(const anyrnn_layer_options *options, anyrnn_layout layout,
                                    const char *inputs)
{
    anyrnn_layer *layer;
    anyrnn_function *function;
    anyrnn_layer_function_options form = {sizeof form, layout, inputs};
    ASSERT_OK(anyrnn_layer_create(shared_device(), options, &layer, &test_error));
    ASSERT_OK(anyrnn_layer_function(layer, &form, &function, &test_error));
    anyrnn_layer_destroy(layer);
    return keep_function(function);
}

static void bind_parameters(anyrnn_invoker *invoker, parameter_table table, const double *values)
{
    for (const reference_parameter *each = table.entries; each < table.entries + table.count;
         each++)
        bind_input(invoker, each->name, ANYRNN_FLOAT64, each->rank,
                   (int64_t[]){(int64_t)each->rows, (int64_t)each->columns}, values + each->offset);
}

static const anyrnn_layer_options stack = {.size = sizeof stack,
                                           .type = ANYRNN_FLOAT64,
                                           .input_size = I,
                                           .hidden_size = H,
                                           .layers = 2,
                                           .direction = ANYRNN_BIDIRECTIONAL,
                                           .dropout = 0.25};

static void bind_call(anyrnn_invoker *to, const anyrnn_call *call, const anyrnn_gradients *by)
{
    bind_input(to, "input", ANYRNN_FLOAT64, ANYRNN_SHAPE(T, N, I), call->input);
    bind_input(to, "lengths", ANYRNN_INT64, ANYRNN_SHAPE(N), call->lengths);
    bind_input(to, "mask", ANYRNN_BOOL, ANYRNN_SHAPE(T, N), call->mask);
    bind_input(to, "reset", ANYRNN_BOOL, ANYRNN_SHAPE(T, N), call->reset);
    bind_input(to, "initial_cell", ANYRNN_FLOAT64, ANYRNN_SHAPE(4, N, H), call->initial_cell);
    bind_input(to, "U", ANYRNN_FLOAT64, ANYRNN_SHAPE(T, N, H + H), by->output);
    bind_input(to, "V", ANYRNN_FLOAT64, ANYRNN_SHAPE(4, N, H), by->final_hidden);
    ASSERT_OK(
        anyrnn_invoker_bind_number(to, "seed", ANYRNN_INT64, (double)call->seed, &test_error));
}

TEST(a_stack_with_every_input_and_its_gradients_match_the_reference)
{
    test_heap heap = {0};
    parameter_table table = reference_parameters(&stack, &heap);
    anyrnn_call call = {.steps = T,
                        .batch = N,
                        .input = random_doubles(&heap, MOST),
                        .output = heap_doubles(&heap, NULL, MOST),
                        .parameters = random_doubles(&heap, table.elements),
                        .initial_cell = random_doubles(&heap, MOST),
                        .final_cell = heap_doubles(&heap, NULL, MOST),
                        .lengths = (int64_t[N]){5, 0, 3},
                        .mask = (uint8_t[T * N]){1, 1, 1, 1, 1, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1},
                        .reset = (uint8_t[T * N]){[9] = 1},
                        .training = true,
                        .seed = 7};
    anyrnn_gradients by = {.output = random_doubles(&heap, MOST),
                           .final_hidden = random_doubles(&heap, MOST),
                           .input = heap_doubles(&heap, NULL, MOST),
                           .initial_cell = heap_doubles(&heap, NULL, MOST),
                           .parameters = heap_doubles(&heap, NULL, table.elements)};
    reference_layer(&stack, &call, &by);

    anyrnn_function *layer =
        function_of(&stack, ANYRNN_TIME_MAJOR, "seed lengths mask reset initial_cell");
    anyrnn_function *loss =
        parse_function("function (Y, U, F, V) -> (L) { A[] = +(Y[t, n, h] * U[t, n, h]);"
                       " B[] = +(F[c, n, h] * V[c, n, h]); L = A + B; }");
    anyrnn_function *model = compose(
        "L output final_cell", PARTS({layer, NULL, NULL}, {loss, "Y=output F=final_hidden", NULL}));
    anyrnn_invoker *invoker = create_invoker(differentiate(model, NULL, true));
    bind_call(invoker, &call, &by);
    bind_parameters(invoker, table, call.parameters);

    const char *names[32] = {"output", "final_cell", "dinput", "dinitial_cell"};
    const double *expected[32] = {call.output, call.final_cell, by.input, by.initial_cell};
    anyrnn_tensor *results[32];
    for (size_t i = 0; i < table.count; i++) {
        char *name = heap_allocate(&heap, 64, 1);
        snprintf(name, 64, "d%s", table.entries[i].name);
        names[4 + i] = name;
        expected[4 + i] = (double *)by.parameters + table.entries[i].offset;
    }
    for (size_t i = 0; names[i]; i++)
        results[i] = bind_output(invoker, names[i]);
    invoke(invoker);
    for (size_t i = 0; names[i]; i++)
        assert_close(results[i], names[i], expected[i]);
    heap_release(&heap);
}

static const anyrnn_layer_options gru = {.size = sizeof gru,
                                         .cell = ANYRNN_GRU,
                                         .type = ANYRNN_FLOAT64,
                                         .input_size = I,
                                         .hidden_size = H};

TEST(batch_major_rows_are_sequences_and_no_steps_keep_the_state)
{
    test_heap heap = {0};
    parameter_table table = reference_parameters(&gru, &heap);
    double *parameters = random_doubles(&heap, table.elements);
    double *x = random_doubles(&heap, MOST), *initial = random_doubles(&heap, MOST);
    double *y = heap_doubles(&heap, NULL, MOST), *final = heap_doubles(&heap, NULL, MOST);
    for (size_t row = 0; row < N; row++)
        reference_layer(&gru,
                        &(anyrnn_call){.steps = T,
                                       .batch = 1,
                                       .input = x + row * T * I,
                                       .output = y + row * T * H,
                                       .parameters = parameters,
                                       .initial_hidden = initial + row * H,
                                       .final_hidden = final + row * H},
                        NULL);
    anyrnn_invoker *invoker =
        create_invoker(function_of(&gru, ANYRNN_BATCH_MAJOR, "initial_hidden"));
    bind_parameters(invoker, table, parameters);
    bind_input(invoker, "initial_hidden", ANYRNN_FLOAT64, ANYRNN_SHAPE(1, N, H), initial);
    for (int64_t steps = T; steps >= 0; steps -= T) {
        bind_input(invoker, "input", ANYRNN_FLOAT64, ANYRNN_SHAPE(N, steps, I), x);
        anyrnn_tensor *output = bind_output(invoker, "output");
        anyrnn_tensor *state = bind_output(invoker, "final_hidden");
        invoke(invoker);
        assert_close(output, "output", y);
        assert_close(state, "final_hidden", steps ? final : initial);
    }
    heap_release(&heap);
}

TEST(a_layers_function_applies_in_a_graph_with_dimensions)
{
    test_heap heap = {0};
    parameter_table table = reference_parameters(&gru, &heap);
    double *parameters = random_doubles(&heap, table.elements);
    double *x = random_doubles(&heap, MOST);
    double expected[N * H] = {0}, final[N * H];
    reference_layer(
        &gru,
        &(anyrnn_call){
            .steps = T, .batch = N, .input = x, .parameters = parameters, .final_hidden = expected},
        NULL);

    anyrnn_graph *graph;
    ASSERT_OK(anyrnn_graph_create(ANYRNN_FLOAT64, &graph, &test_error));
    int64_t steps = anyrnn_dimension(graph, "steps");
    int64_t batch = anyrnn_dimension(graph, "batch");
    anyrnn_value *inputs[5] = {anyrnn_input(graph, "x", ANYRNN_FLOAT64,
                                            ANYRNN_SHAPE(steps, batch, I))},
                 *outputs[2];
    void *variables[4];
    for (int i = 0; i < 4; i++) {
        const reference_parameter *each = &table.entries[i];
        inputs[1 + i] = anyrnn_variable(graph, each->name, each->rank,
                                        (int64_t[]){(int64_t)each->rows, (int64_t)each->columns});
        variables[i] = parameters + each->offset;
    }
    anyrnn_apply(graph, function_of(&gru, ANYRNN_TIME_MAJOR, NULL), inputs, 5, outputs, 2);
    anyrnn_program *program;
    anyrnn_program_options options = {
        .size = sizeof options, .outputs = outputs + 1, .output_count = 1};
    ASSERT_OK(anyrnn_program_compile(shared_device(), graph, &options, &program, &test_error));
    anyrnn_run run = {.size = sizeof run,
                      .dimensions = (int64_t[]){T, N},
                      .inputs = (const void *[]){x},
                      .variables = variables,
                      .outputs = (void *[]){final}};
    ASSERT_OK(anyrnn_program_run(program, &run, &test_error));
    assert_close(create_tensor(ANYRNN_FLOAT64, ANYRNN_SHAPE(N, H), final), "final", expected);
    anyrnn_program_destroy(program);
    anyrnn_graph_destroy(graph);
    heap_release(&heap);
}

/* The output is the running sum of x w. The gradient of its total by x counts the steps left. */
TEST(a_cell_in_tile_makes_a_function_too)
{
    anyrnn_layer_options options = {.size = sizeof options, .input_size = 1, .hidden_size = 1};
    options.function =
        parse_function("function (X[N, I], Sum[N, H], Count[N, 2], W[H, I]) -> (Y, Sum', Count') {"
                       "    Sum' = Sum + linear(X, W); Count' = Count + 1; Y = concat(Sum', "
                       "slice(Count', 0, 1)); }");
    anyrnn_invoker *invoker = create_invoker(
        differentiate(function_of(&options, ANYRNN_BATCH_MAJOR, "lengths"), "input W_l0", true));
    bind_input(invoker, "input", ANYRNN_FLOAT32, ANYRNN_SHAPE(2, 3, 1),
               (float[]){1, 2, 3, 4, 5, 6});
    bind_input(invoker, "lengths", ANYRNN_INT64, ANYRNN_SHAPE(2), (int64_t[]){3, 1});
    bind_input(invoker, "W_l0", ANYRNN_FLOAT32, ANYRNN_SHAPE(1, 1), (float[]){10});
    anyrnn_tensor *output = bind_output(invoker, "output");
    anyrnn_tensor *counts = bind_output(invoker, "final_cell");
    anyrnn_tensor *by_input = bind_output(invoker, "dinput");
    anyrnn_tensor *by_weight = bind_output(invoker, "dW_l0");
    invoke(invoker);
    ASSERT_FLOATS(output, 10, 1, 30, 2, 60, 3, 40, 1, 0, 0, 0, 0);
    ASSERT_FLOATS(counts, 3, 3, 1, 1);
    ASSERT_FLOATS(by_input, 30, 20, 10, 10, 0, 0);
    ASSERT_FLOATS(by_weight, 1 + 3 + 6 + 4);
}

TEST(wrong_options_and_inputs_are_refused_by_name)
{
    anyrnn_layer *layer;
    anyrnn_function *function;
    anyrnn_layer_function_options form = {sizeof form, ANYRNN_PACKED, NULL};
    ASSERT_OK(anyrnn_layer_create(shared_device(), &gru, &layer, &test_error));
    ASSERT_INVALID(anyrnn_layer_function(layer, &form, &function, &test_error), "layout is 2");
    form = (anyrnn_layer_function_options){sizeof form, .inputs = "initial_cell"};
    ASSERT_INVALID(anyrnn_layer_function(layer, &form, &function, &test_error),
                   "names initial_cell");
    anyrnn_layer_destroy(layer);

    test_heap heap = {0};
    anyrnn_function *shorten = parse_function("function (X) -> (Y) { Y = X - 1; }");
    anyrnn_invoker *invoker = create_invoker(
        compose(NULL, PARTS({shorten, "Y=lengths", NULL},
                            {function_of(&gru, ANYRNN_TIME_MAJOR, "lengths"), NULL, NULL})));
    bind_parameters(invoker, reference_parameters(&gru, &heap), heap_doubles(&heap, NULL, MOST));
    bind_input(invoker, "X", ANYRNN_INT32, ANYRNN_SHAPE(N), NULL);
    bind_input(invoker, "input", ANYRNN_FLOAT64, ANYRNN_SHAPE(T, N, H), NULL);
    ASSERT_INVALID(anyrnn_invoker_run(invoker, &test_error),
                   "parts[1]: input is float64 [5, 3, 6], expected float64 [5, 3, 4]");
    bind_input(invoker, "input", ANYRNN_FLOAT64, ANYRNN_SHAPE(T, N, I), NULL);
    ASSERT_INVALID(anyrnn_invoker_run(invoker, &test_error),
                   "lengths is int32 [3], expected int64");
    bind_input(invoker, "X", ANYRNN_INT64, ANYRNN_SHAPE(N), NULL);
    ASSERT_INVALID(anyrnn_invoker_run(invoker, &test_error), "lengths is computed");
    heap_release(&heap);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        INVOKING_TEST(a_stack_with_every_input_and_its_gradients_match_the_reference),
        INVOKING_TEST(batch_major_rows_are_sequences_and_no_steps_keep_the_state),
        INVOKING_TEST(a_layers_function_applies_in_a_graph_with_dimensions),
        INVOKING_TEST(a_cell_in_tile_makes_a_function_too),
        INVOKING_TEST(wrong_options_and_inputs_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
