/* test_streams.c: networks and streams. test_real_time.c has what their calls must never do. */
#include "cases/cases.h"
#include "support/harness.h"

#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { INPUTS = 21, UNITS = 37, STEPS = 27, ROOM = 1 << 16 };

static const anyrnn_type weight_types[] = {ANYRNN_FLOAT32, ANYRNN_FLOAT16, ANYRNN_INT8};
static const anyrnn_layer_options lstm = {sizeof lstm, .input_size = INPUTS, .hidden_size = UNITS,
                                          .layers = 2};
/* h' = relu(p[0] x + p[1] h) */
static const anyrnn_layer_options one_unit = {sizeof one_unit, ANYRNN_RNN_RELU, .input_size = 1,
                                              .hidden_size = 1, .biases = ANYRNN_NO_BIAS};
static float noise[ROOM]; /* parameters, inputs and states */
static device_list cpus;

static anyrnn_network *create_network(const anyrnn_layer_options *layer, const void *parameters,
                                      anyrnn_type weights, size_t isa)
{
    anyrnn_network_options options = {sizeof options, describe_device(cpus.devices[isa]).isa,
                                      weights};
    anyrnn_network *network;
    ASSERT_OK(anyrnn_network_create(layer, parameters, &options, &network, &test_error));
    return network;
}

/* The stream outlives its network. */
static anyrnn_stream *create_stream(const anyrnn_layer_options *layer, const void *parameters,
                                    anyrnn_type weights, size_t isa)
{
    anyrnn_network *network = create_network(layer, parameters, weights, isa);
    anyrnn_stream *stream;
    ASSERT_OK(anyrnn_stream_create(network, &stream, &test_error));
    anyrnn_network_destroy(network);
    return stream;
}

static void assert_near(const char *what, const float *actual, const float *expected, int64_t count,
                        double tolerance)
{
    double errors = 0, squares = 0;
    for (int64_t i = 0; i < count; i++) {
        errors += pow((double)actual[i] - expected[i], 2);
        squares += pow(expected[i], 2);
    }
    if (!(sqrt(errors) <= tolerance * sqrt(squares)))
        fail_test("%s: error %.2g, allowed %.2g", what, sqrt(errors / squares), tolerance);
}

TEST(every_case_equals_the_reference_however_it_is_split)
{
    for (size_t isa = 0; isa < cpus.count; isa++) {
        const char *name = describe_device(cpus.devices[isa]).isa;
        for (size_t i = 0; i < check_stream_case_count(); i++) {
            if (!is_in_this_part(i))
                continue;
            check_result result;
            check_stream_case_run(name, i, &result);
            if (!result.passed)
                fail_test("case %zu on %s, %s: %s", i, name, result.name, result.detail);
        }
    }
}

typedef struct sequence_results {
    float output[STEPS * 3 * UNITS], hidden[2 * UNITS], cell[2 * 3 * UNITS];
} sequence_results;

static void stream_in_blocks(anyrnn_stream *stream, anyrnn_layer_info widths, int64_t block,
                             sequence_results *results)
{
    memset(results, 0, sizeof *results);
    bool has_cell = widths.cell_width > 0;
    ASSERT_OK(anyrnn_stream_set_state(stream, noise, has_cell ? noise : NULL, &test_error));
    for (int64_t done = 0; done < STEPS; done += block)
        ASSERT_OK(anyrnn_stream_run(stream, block, noise + done * INPUTS,
                                    results->output + done * widths.output_width, &test_error));
    ASSERT_OK(anyrnn_stream_get_state(stream, results->hidden, has_cell ? results->cell : NULL,
                                      &test_error));
}

/* The parameters are on a grid that float16 holds exactly. int8 is judged on the first step alone,
 * since an untrained cell with layer normalization magnifies any difference from step to step. */
static void assert_streams_as_its_layer_runs(const char *text, int32_t layers)
{
    static float parameters[ROOM];
    anyrnn_function *cell;
    ASSERT_OK(anyrnn_function_parse(&(anyrnn_source){sizeof(anyrnn_source), .text = text}, &cell,
                                    &test_error));
    anyrnn_layer_options options = {sizeof options, .input_size = INPUTS, .hidden_size = UNITS,
                                    .layers = layers, .function = cell};
    anyrnn_layer *layer;
    anyrnn_layer_info widths = {.size = sizeof widths};
    ASSERT_OK(anyrnn_layer_create(cpus.devices[0], &options, &layer, &test_error));
    ASSERT_OK(anyrnn_layer_describe(layer, &widths, &test_error));
    ASSERT_OK(anyrnn_layer_initialize(layer, parameters, 1, &test_error));
    for (int64_t i = 0; i < anyrnn_layer_parameter_elements(layer); i++)
        parameters[i] = roundf(parameters[i] * 64) / 64;
    sequence_results expected = {0}, whole, stepped;
    anyrnn_call call = {sizeof call,
                        STEPS,
                        1,
                        noise,
                        expected.output,
                        parameters,
                        .initial_hidden = noise,
                        .final_hidden = expected.hidden};
    call.initial_cell = widths.cell_width ? noise : NULL;
    call.final_cell = widths.cell_width ? expected.cell : NULL;
    ASSERT_OK(anyrnn_layer_forward(layer, &call, &test_error));
    for (size_t i = 0; i < cpus.count * COUNT_OF(weight_types); i++) {
        size_t kind = i / cpus.count;
        anyrnn_stream *stream =
            create_stream(&options, parameters, weight_types[kind], i % cpus.count);
        stream_in_blocks(stream, widths, STEPS, &whole);
        stream_in_blocks(stream, widths, 1, &stepped);
        assert_memory_equal(&whole, &stepped, sizeof whole);
        if (weight_types[kind] == ANYRNN_INT8)
            assert_near(text, whole.output, expected.output, widths.output_width, 2e-2);
        else
            assert_near(text, (float *)&whole, (float *)&expected, sizeof whole / sizeof(float),
                        1e-5);
        anyrnn_stream_destroy(stream);
    }
    anyrnn_layer_destroy(layer);
    anyrnn_function_destroy(cell);
}

TEST(the_shipped_cells_stream)
{
    const char *names[] = {"indrnn", "layernorm_lstm", "ligru", "mingru", "slstm", "sru"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *text;
        ASSERT_OK(anyrnn_cell_source(names[i], &text, &test_error));
        assert_streams_as_its_layer_runs(text, 2);
    }
}

TEST(cells_of_odd_forms_stream)
{
    static const char *const cells[] = {
        /* A delay, with no parameters */
        "function(X[N, I], S[N, I], T[N, H]) -> (Y, S', T') { Y = S; S' = X; T' = T; }",
        /* States that change places, and two that share their next value */
        "function(X[N, I], A[N, H], B[N, H], C[N, H], W[H, I]) -> (Y, A', B', C') {"
        "  Y = tanh(linear(X, W) + C); A' = Y; B' = Y; C' = A - B; }",
        "function(X[N, I], A[N, H], B[N, H], W[H, I]) -> (Y, A', B') {"
        "  A' = B; B' = A; Y = A * linear(X, W); }",
        /* An output that no state reaches, and one that is joined from pieces */
        "function(X[N, I], S[N, H], W[H, I]) -> (Y, S') { Y = linear(X, W); S' = S / 2 + Y; }",
        "function(X[N, I], S[N, H], W[H, I]) -> (Y, S') {"
        "  S' = S / 2 + linear(X, W); Y = concat(slice(X, 3, 5), S', slice(S, 1, 1), S); }",
        /* A state that moves along its row, and several terms in one product */
        "function(X[N, I], S[N, H], T[N, H], W[H, 2*H + I]) -> (S', T') {"
        "  S' = tanh(linear(concat(S, X, T), W));"
        "  T' = concat(slice(T, 1, H - 1), slice(S', 2, 1)); }",
        /* A few inputs, which join a recurrent product: crosswise, before two terms, and not if
           their own product has a further use */
        "function(X[N, I], S[N, H], W[2*H, 3], U[2*H, H], B[2*H]) -> (S') {"
        "  A = linear(slice(X, 2, 3), W) + B; R = linear(S, U);"
        "  S' = tanh(slice(A, H, H) + slice(R, 0, H)) *"
        "       sigmoid(slice(A, 0, H) + slice(R, H, H)); }",
        "function(X[N, I], S[N, H], T[N, H], W[H, 2*H + 1]) -> (S', T') {"
        "  S' = tanh(linear(concat(S, slice(X, 4, 1), T), W)); T' = S; }",
        "function(X[N, I], S[N, H], W[H, 2], U[H, H]) -> (S') {"
        "  A = linear(slice(X, 0, 2), W); S' = tanh(A + linear(S, U)) * A; }",
        /* A matrix that has to be computed first, the other way up, and a gate of width 1 */
        "function(X[N, I], S[N, H], W[I, H], U[H, 3], V[3, H], G[1, H]) -> (S') {"
        "  R[i, j : H, H] = +(U[i, k] * V[k, j]);"
        "  S' = lerp(S, tanh(matmul(X, W) + matmul(S, R)), sigmoid(linear(S, G))); }",
        /* Row reductions, choices and the C library's functions */
        "function(X[N, I], S[N, H], W[H, I]) -> (S') {"
        "  A = linear(X, W); S' = softmax(A + S) + (A > 0 ? sin(A) : A) + sqrt(abs(S) + 1); }",
    };
    for (size_t i = 0; i < COUNT_OF(cells); i++)
        assert_streams_as_its_layer_runs(cells[i], 1);
}

TEST(a_state_can_be_moved_and_reset)
{
    float first[STEPS * UNITS], second[STEPS * UNITS], hidden[2 * UNITS], cell[2 * UNITS];
    anyrnn_network *network = create_network(&lstm, noise, ANYRNN_INT8, 0);
    anyrnn_stream *a, *b;
    ASSERT_OK(anyrnn_stream_create(network, &a, &test_error));
    ASSERT_OK(anyrnn_stream_create(network, &b, &test_error));
    ASSERT_OK(anyrnn_stream_get_state(a, hidden, cell, &test_error));
    assert_memory_equal(hidden, (float[2 * UNITS]){0}, sizeof hidden);
    assert_memory_equal(cell, (float[2 * UNITS]){0}, sizeof cell);

    ASSERT_OK(anyrnn_stream_run(a, STEPS, noise, NULL, &test_error));
    ASSERT_OK(anyrnn_stream_get_state(a, hidden, NULL, &test_error));
    ASSERT_OK(anyrnn_stream_get_state(a, NULL, cell, &test_error));
    anyrnn_stream_reset(a);
    ASSERT_OK(anyrnn_stream_run(a, STEPS, noise, first, &test_error));
    ASSERT_OK(anyrnn_stream_run(b, STEPS, noise, second, &test_error));
    assert_memory_equal(first, second, sizeof first);
    assert_memory_equal(hidden + UNITS, &first[COUNT_OF(first) - UNITS], UNITS * sizeof(float));

    anyrnn_stream_reset(b);
    ASSERT_OK(anyrnn_stream_set_state(b, hidden, cell, &test_error));
    ASSERT_OK(anyrnn_stream_run(a, STEPS, noise, first, &test_error));
    ASSERT_OK(anyrnn_stream_run(b, STEPS, noise, second, &test_error));
    assert_memory_equal(first, second, sizeof first);
    anyrnn_stream_destroy(a);
    anyrnn_stream_destroy(b);
    anyrnn_network_destroy(network);
}

TEST(nan_comes_out_and_a_reset_clears_it)
{
    float input[STEPS * INPUTS], clean[STEPS * UNITS], output[STEPS * UNITS];
    memcpy(input, noise, sizeof input);
    input[5 * INPUTS - 1] = NAN;
    for (size_t i = 0; i < cpus.count * COUNT_OF(weight_types); i++) {
        anyrnn_stream *stream =
            create_stream(&lstm, noise, weight_types[i / cpus.count], i % cpus.count);
        ASSERT_OK(anyrnn_stream_run(stream, STEPS, noise, clean, &test_error));
        ASSERT_OK(anyrnn_stream_run(stream, STEPS, input, output, &test_error));
        for (int at = 0; at < STEPS * UNITS; at++)
            assert_int_equal(isnan(output[at]) != 0, at >= 4 * UNITS);
        anyrnn_stream_reset(stream);
        ASSERT_OK(anyrnn_stream_run(stream, STEPS, noise, output, &test_error));
        assert_memory_equal(output, clean, sizeof clean);
        anyrnn_stream_destroy(stream);
    }
}

/* All terms are at the ends of their ranges, where a sum of integers is nearest to overflowing. */
TEST(int8_follows_inputs_of_any_size_and_never_overflows)
{
    enum { DEPTH = 1024 };
    static float weights[2 * DEPTH + 4], input[DEPTH];
    const anyrnn_layer_options wide = {sizeof wide, ANYRNN_RNN_RELU, .input_size = DEPTH,
                                       .hidden_size = 2, .biases = ANYRNN_NO_BIAS};
    for (int k = 0; k < DEPTH; k++)
        weights[DEPTH + k] = -(weights[k] = k % 512 ? -1 : 1);
    const float sizes[] = {0, 1e-25F, 1, 32768, 1e30F};
    for (size_t i = 0; i < cpus.count * COUNT_OF(sizes); i++) {
        float size = sizes[i / cpus.count], output[2];
        for (int k = 0; k < DEPTH; k++)
            input[k] = -size;
        anyrnn_stream *stream = create_stream(&wide, weights, ANYRNN_INT8, i % cpus.count);
        ASSERT_OK(anyrnn_stream_run(stream, 1, input, output, &test_error));
        assert_near("the sums", output, (float[]){(DEPTH - 4) * size, 0}, 2, 1e-5);
        input[DEPTH / 3] = INFINITY;
        ASSERT_OK(anyrnn_stream_run(stream, 1, input, output, &test_error));
        assert_true(isnan(output[0]) && isnan(output[1]));
        anyrnn_stream_destroy(stream);
    }
}

TEST(float16_keeps_its_smallest_and_largest_weights)
{
    const float weights[] = {0, 0x1p-24F, -0x3ffp-24F, 0x1p-14F, -65504};
    for (size_t i = 0; i < cpus.count * COUNT_OF(weights); i++) {
        float weight = weights[i / cpus.count], sign = weight < 0 ? -1 : 1, output;
        anyrnn_stream *stream =
            create_stream(&one_unit, (float[]){weight, 0}, ANYRNN_FLOAT16, i % cpus.count);
        ASSERT_OK(anyrnn_stream_run(stream, 1, &sign, &output, &test_error));
        assert_true(output == fabsf(weight));
        anyrnn_stream_destroy(stream);
    }
}

/* Processors are slow only at the denormals that they compute with. */
TEST(denormals_count_as_zero_and_the_callers_mode_stays)
{
    float input[150] = {1}, output[150];
    for (size_t isa = 0; isa < cpus.count; isa++) {
        anyrnn_stream *fading = create_stream(&one_unit, (float[]){1, 0.5F}, ANYRNN_FLOAT32, isa);
        anyrnn_stream *loud = create_stream(&one_unit, (float[]){0x1p99F, 0}, ANYRNN_FLOAT32, isa);
        fesetround(FE_UPWARD);
        feclearexcept(FE_ALL_EXCEPT);
        ASSERT_OK(anyrnn_stream_run(fading, 150, input, output, &test_error));
        ASSERT_OK(anyrnn_stream_run(loud, 1, &(float){0x1p-130F}, output, &test_error));
        assert_int_equal(fetestexcept(FE_ALL_EXCEPT), 0);
        volatile float smallest = 0x1p-149F;
        assert_true(smallest / 2 > 0);
        fesetround(FE_TONEAREST);
        assert_true(output[0] == 0 && output[126] == 0x1p-126F && output[127] == 0);
        anyrnn_stream_destroy(fading);
        anyrnn_stream_destroy(loud);
    }
}

TEST(parameters_may_have_any_float_type)
{
    for (anyrnn_type type = ANYRNN_FLOAT32; type <= ANYRNN_BFLOAT16; type++) {
        test_heap heap = {0};
        anyrnn_layer_options options = one_unit;
        options.type = type;
        test_buffer parameters = buffer_to_read(&heap, type, (double[]){1.5, 0.25}, 2);
        anyrnn_stream *stream = create_stream(&options, parameters.data, ANYRNN_FLOAT32, 0);
        heap_release(&heap);
        float output[2];
        ASSERT_OK(anyrnn_stream_run(stream, 2, (float[]){2, 4}, output, &test_error));
        assert_true(output[0] == 3 && output[1] == 6.75F);
        anyrnn_stream_destroy(stream);
    }
}

typedef struct listener {
    const anyrnn_network *network;
    float output[STEPS * UNITS];
} listener;

static void *listen_often(void *context)
{
    listener *self = context;
    for (int round = 0; round < 50; round++) {
        anyrnn_stream *stream;
        anyrnn_stream_create(self->network, &stream, NULL);
        anyrnn_stream_run(stream, STEPS, noise, self->output, NULL);
        anyrnn_stream_destroy(stream);
    }
    return NULL;
}

TEST(threads_share_a_network)
{
    anyrnn_network *network = create_network(&lstm, noise, ANYRNN_INT8, 0);
    listener alone = {.network = network}, together[] = {alone, alone, alone, alone};
    pthread_t threads[COUNT_OF(together)];
    listen_often(&alone);
    assert_true(alone.output[0] != 0);
    for (size_t i = 0; i < COUNT_OF(together); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, listen_often, &together[i]), 0);
    for (size_t i = 0; i < COUNT_OF(together); i++) {
        pthread_join(threads[i], NULL);
        assert_memory_equal(together[i].output, alone.output, sizeof alone.output);
    }
    anyrnn_network_destroy(network);
}

TEST(narrow_weights_take_a_half_and_a_quarter)
{
    static float zeros[3 * 128 * 258];
    const anyrnn_layer_options gru = {sizeof gru, ANYRNN_GRU, .input_size = 128,
                                      .hidden_size = 128};
    const int row_bytes[] = {4 * 128, 2 * 128, 128 + 8};
    for (size_t kind = 0; kind < COUNT_OF(weight_types); kind++) {
        anyrnn_network *network = create_network(&gru, zeros, weight_types[kind], 0);
        anyrnn_network_info info = {.size = sizeof info};
        ASSERT_OK(anyrnn_network_describe(network, &info, &test_error));
        assert_int_equal(info.weight_bytes, row_bytes[kind] * 2 * 3 * 128);
        assert_string_equal(info.isa, describe_device(cpus.devices[0]).isa);
        assert_true(info.layers == 1 && info.input_width == 128 && info.output_width == 128 &&
                    info.hidden_width == 128 && info.cell_width == 0);
        anyrnn_network_destroy(network);
    }
}

static anyrnn_status try_network(anyrnn_layer_options layer, const void *parameters,
                                 anyrnn_network_options options)
{
    anyrnn_network *network;
    options.size = sizeof options;
    anyrnn_status status =
        anyrnn_network_create(&layer, parameters, &options, &network, &test_error);
    assert_null(network);
    return status;
}

TEST(bad_networks_are_refused)
{
    anyrnn_network_options plain = {0}, half = {.weights = ANYRNN_FLOAT16},
                           bytes = {.weights = ANYRNN_INT8};
    anyrnn_layer_options layer = one_unit;
    layer.direction = ANYRNN_BIDIRECTIONAL;
    ASSERT_INVALID(try_network(layer, noise, plain), "bidirectional, expected a forward one");
    layer.direction = ANYRNN_REVERSE;
    ASSERT_INVALID(try_network(layer, noise, plain), "reversed, expected a forward one");
    layer.hidden_size = 0;
    ASSERT_INVALID(try_network(layer, noise, plain), "hidden_size is 0");
    ASSERT_INVALID(try_network(one_unit, NULL, plain), "parameters is NULL");
    ASSERT_INVALID(try_network(one_unit, (float[]){1, 7e4F}, half), "weight_hh_l0 holds 70000");
    ASSERT_INVALID(try_network(one_unit, (float[]){NAN, 1}, bytes), "weight_ih_l0 holds nan");
    ASSERT_INVALID(try_network(lstm, noise, (anyrnn_network_options){.weights = ANYRNN_BFLOAT16}),
                   "weights is 3, expected");
    ASSERT_UNSUPPORTED(try_network(lstm, noise, (anyrnn_network_options){.isa = "mmx"}),
                       "\"mmx\", expected one that this machine runs");
}

TEST(bad_calls_are_refused_and_leave_the_state)
{
    float array[4] = {3};
    anyrnn_stream *stream = create_stream(&one_unit, (float[]){1, 1}, ANYRNN_FLOAT32, 0), *none;
    ASSERT_OK(anyrnn_stream_run(stream, 1, array, array + 1, &test_error));
    ASSERT_OK(anyrnn_stream_run(stream, 0, NULL, NULL, &test_error));
    ASSERT_INVALID(anyrnn_stream_run(stream, -1, array, NULL, &test_error), "steps is -1");
    ASSERT_INVALID(anyrnn_stream_run(stream, INT64_MAX, array, NULL, &test_error), "2^60 bytes");
    ASSERT_INVALID(anyrnn_stream_run(stream, 1, NULL, array, &test_error), "input is NULL");
    ASSERT_INVALID(anyrnn_stream_run(stream, 2, array, array + 1, &test_error), "overlaps");
    ASSERT_INVALID(anyrnn_stream_run(stream, 2, array + 1, array, &test_error), "overlaps");
    ASSERT_INVALID(anyrnn_stream_run(NULL, 1, array, NULL, &test_error), "stream is NULL");
    ASSERT_INVALID(anyrnn_stream_set_state(stream, NULL, array, &test_error), "no cell state");
    ASSERT_INVALID(anyrnn_stream_get_state(stream, NULL, array, &test_error), "no cell state");
    ASSERT_INVALID(anyrnn_stream_create(NULL, &none, &test_error), "network is NULL");
    ASSERT_OK(anyrnn_stream_get_state(stream, array + 3, NULL, &test_error));
    assert_true(array[3] == 3);
    anyrnn_stream_destroy(stream);
    anyrnn_stream_reset(NULL);
    anyrnn_stream_destroy(NULL);
}

int main(void)
{
    for (size_t i = 0; i < ROOM; i++)
        noise[i] = (float)(reference_uniform(1, 0, 0, i) - 0.5) / 2;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_case_equals_the_reference_however_it_is_split),
        cmocka_unit_test(the_shipped_cells_stream),
        cmocka_unit_test(cells_of_odd_forms_stream),
        cmocka_unit_test(a_state_can_be_moved_and_reset),
        cmocka_unit_test(nan_comes_out_and_a_reset_clears_it),
        cmocka_unit_test(int8_follows_inputs_of_any_size_and_never_overflows),
        cmocka_unit_test(float16_keeps_its_smallest_and_largest_weights),
        cmocka_unit_test(denormals_count_as_zero_and_the_callers_mode_stays),
        cmocka_unit_test(parameters_may_have_any_float_type),
        cmocka_unit_test(threads_share_a_network),
        cmocka_unit_test(narrow_weights_take_a_half_and_a_quarter),
        cmocka_unit_test(bad_networks_are_refused),
        cmocka_unit_test(bad_calls_are_refused_and_leave_the_state),
    };
    open_each_isa(&cpus, 1);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    close_devices(&cpus);
    return failures;
}
