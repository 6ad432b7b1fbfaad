/* test_weights.c: other systems' layouts, against arrays written out as their manuals list them. */
#include "support/harness.h"

#include <string.h>

enum { I = 3, H = 5, MOST = 2048 };

typedef struct array {
    double values[MOST];
    size_t count;
} array;

typedef struct example {
    anyrnn_layer_options options;
    anyrnn_layer *layer;
    parameter_table table;
    test_heap heap;
    array ours, theirs;
} example;

static void open_example(example *e, anyrnn_layer_options options)
{
    options.size = sizeof options;
    options.type = ANYRNN_FLOAT64;
    options.input_size = options.skip_input ? H : I;
    options.hidden_size = H;
    *e = (example){.options = options};
    ASSERT_OK(anyrnn_layer_create(NULL, &options, &e->layer, &test_error));
    e->table = reference_parameters(&options, &e->heap);
    for (; e->ours.count < e->table.elements; e->ours.count++)
        e->ours.values[e->ours.count] = (double)e->ours.count + 1;
}

static void close_example(example *e)
{
    anyrnn_layer_destroy(e->layer);
    heap_release(&e->heap);
}

/* Appends one of our parameters, if it exists, with its gates in the order of those digits. */
static void put(example *e, size_t index, parameter_kind kind, const char *order, bool transposed)
{
    for (size_t i = 0; i < e->table.count; i++) {
        const reference_parameter *p = &e->table.entries[i];
        if (p->state_index != index || p->kind != kind)
            continue;
        size_t each = p->rows / strlen(order);
        for (size_t n = 0; n < p->rows * p->columns; n++) {
            size_t row = transposed ? n % p->rows : n / p->columns;
            size_t column = transposed ? n / p->rows : n % p->columns;
            size_t own_row = (size_t)(order[row / each] - '0') * each + row % each;
            e->theirs.values[e->theirs.count++] =
                e->ours.values[p->offset + own_row * p->columns + column];
        }
    }
}

static anyrnn_status convert(const example *e, anyrnn_convention from, const array *source,
                             anyrnn_convention to, array *destination)
{
    ASSERT_OK(anyrnn_weights_bytes(e->layer, to, &destination->count, &test_error));
    destination->count /= sizeof(double);
    return anyrnn_weights_convert(e->layer, from, source->values, source->count * sizeof(double),
                                  to, destination->values, sizeof destination->values, &test_error);
}

static void assert_same(const array *a, const array *b)
{
    assert_int_equal(a->count, b->count);
    assert_memory_equal(a->values, b->values, a->count * sizeof(double));
}

/* Every piece that ours has is got from there and set in an empty array. */
static void assert_pieces_rebuild(const example *e, anyrnn_convention convention)
{
    array rebuilt = {.count = e->theirs.count};
    int cells = (int)e->table.entries[e->table.count - 1].state_index + 1;
    for (int n = 0; n < cells * 6 * 6; n++) {
        anyrnn_piece piece = {.size = sizeof piece, .index = n / 36, n / 6 % 6, n % 6};
        if (anyrnn_weights_locate(e->layer, &piece, NULL) != ANYRNN_OK || piece.rows == 0)
            continue;
        double values[2 * H * H];
        ASSERT_OK(anyrnn_weights_get(e->layer, &piece, e->ours.values,
                                     e->ours.count * sizeof(double), values, sizeof values,
                                     &test_error));
        piece.convention = convention;
        ASSERT_OK(anyrnn_weights_set(e->layer, &piece, values,
                                     (size_t)(piece.rows * piece.columns) * sizeof(double),
                                     rebuilt.values, sizeof rebuilt.values, &test_error));
    }
    assert_same(&rebuilt, &e->theirs);
}

static void assert_converts_and_close(example *e, anyrnn_convention convention)
{
    array result;
    ASSERT_OK(convert(e, ANYRNN_PYTORCH, &e->ours, convention, &result));
    assert_same(&result, &e->theirs);
    ASSERT_OK(convert(e, convention, &e->theirs, ANYRNN_PYTORCH, &result));
    assert_same(&result, &e->ours);
    assert_pieces_rebuild(e, convention);
    close_example(e);
}

static const anyrnn_cell cells[] = {ANYRNN_LSTM, ANYRNN_GRU, ANYRNN_RNN_TANH};

/* Every cell, with one and two directions, in three layers. */
static anyrnn_layer_options stack(int n)
{
    return (anyrnn_layer_options){
        .cell = cells[n % 3], .layers = 3, .direction = n / 3 % 2 ? ANYRNN_BIDIRECTIONAL : 0};
}

TEST(onnx_has_an_operators_inputs_for_each_layer)
{
    for (int n = 0; n < 12; n++) {
        anyrnn_layer_options options = stack(n);
        options.peepholes = n % 3 == 0 && n < 6;
        options.biases = n < 6 ? ANYRNN_BOTH_BIASES : ANYRNN_NO_BIAS;
        const char *order = (const char *[]){"0312", "102", "0"}[n % 3];
        size_t both = options.direction ? 2 : 1;
        example e;
        open_example(&e, options);
        for (size_t first = 0; first < 3 * both; first += both) {
            for (size_t d = 0; d < 2 * both; d++)
                put(&e, first + d % both, d < both ? WEIGHT_IH : WEIGHT_HH, order, false);
            for (size_t d = 0; d < 2 * both; d++)
                put(&e, first + d / 2, d % 2 ? BIAS_HH : BIAS_IH, order, false);
            for (size_t d = 0; d < both; d++)
                put(&e, first + d, PEEPHOLE, "021", false);
        }
        assert_converts_and_close(&e, ANYRNN_ONNX);
    }
}

TEST(keras_has_transposed_kernels)
{
    for (int n = 0; n < 12; n++) {
        anyrnn_layer_options options = stack(n);
        options.reset_before = n % 3 == 1 && n < 6;
        options.biases = n % 3 == 1 && n >= 6 ? ANYRNN_BOTH_BIASES : ANYRNN_INPUT_BIAS;
        example e;
        open_example(&e, options);
        for (size_t index = 0; index < 6; index++)
            for (parameter_kind kind = WEIGHT_IH; kind <= BIAS_HH; kind++)
                put(&e, index, kind, (const char *[]){"0123", "102", "0"}[n % 3], true);
        assert_converts_and_close(&e, ANYRNN_KERAS);
    }
}

TEST(cudnn_has_all_matrices_before_all_biases)
{
    for (int n = 0; n < 48; n++) {
        anyrnn_layer_options options = stack(n);
        options.biases = n / 6 % 4;
        options.skip_input = n >= 24;
        options.projection_size = n % 3 == 0 && n % 12 < 6 ? 2 : 0;
        example e;
        open_example(&e, options);
        for (size_t i = 0; i < 18; i++)
            put(&e, i / 3, (parameter_kind[]){WEIGHT_IH, WEIGHT_HH, WEIGHT_HR}[i % 3], "0", false);
        for (size_t i = 0; i < 12; i++)
            put(&e, i / 2, i % 2 ? BIAS_HH : BIAS_IH, "0", false);
        assert_converts_and_close(&e, ANYRNN_CUDNN);
    }
}

TEST(miopen_keeps_the_directions_of_a_matrix_together)
{
    for (int n = 0; n < 24; n++) {
        anyrnn_layer_options options = stack(n);
        options.biases = n / 6 % 2;
        options.skip_input = n >= 12;
        const char *order = (const char *[]){"0132", "102", "0"}[n % 3];
        size_t both = options.direction ? 2 : 1;
        example e;
        open_example(&e, options);
        for (parameter_kind kind = WEIGHT_IH; kind <= BIAS_IH; kind += 2)
            for (size_t first = 0; first < 3 * both; first += both)
                for (size_t d = 0; d < 2 * both; d++)
                    put(&e, first + d % both, kind + (d >= both), order, false);
        assert_converts_and_close(&e, ANYRNN_MIOPEN);
    }
}

TEST(offsets_are_those_worked_out_by_hand)
{
    example e;
    open_example(&e, (anyrnn_layer_options){.layers = 2, .direction = ANYRNN_BIDIRECTIONAL});
    const int64_t expected[][4] = {{ANYRNN_CUDNN, ANYRNN_WEIGHT_IH, 160, I},
                                   {ANYRNN_MIOPEN, ANYRNN_WEIGHT_IH, 60, I},
                                   {ANYRNN_CUDNN, ANYRNN_BIAS_IH, 960, 1},
                                   {ANYRNN_MIOPEN, ANYRNN_BIAS_IH, 940, 1},
                                   {ANYRNN_CUDNN, ANYRNN_PEEPHOLE, 0, 0}};
    for (size_t i = 0; i < sizeof expected / sizeof *expected; i++) {
        anyrnn_piece piece = {.size = sizeof piece,
                              .convention = (anyrnn_convention)expected[i][0],
                              .index = 1,
                              .role = (anyrnn_role)expected[i][1],
                              .gate = ANYRNN_GATE_INPUT};
        ASSERT_OK(anyrnn_weights_locate(e.layer, &piece, &test_error));
        assert_int_equal(piece.offset, expected[i][2]);
        assert_int_equal(piece.columns, expected[i][3]);
    }
    close_example(&e);
}

TEST(two_biases_are_summed_into_one_and_one_is_joined_by_zeros)
{
    example e;
    open_example(&e, (anyrnn_layer_options){.cell = ANYRNN_RNN_TANH});
    size_t biases = (size_t)H * (I + H);
    array back;
    ASSERT_OK(convert(&e, ANYRNN_PYTORCH, &e.ours, ANYRNN_KERAS, &e.theirs));
    ASSERT_OK(convert(&e, ANYRNN_KERAS, &e.theirs, ANYRNN_PYTORCH, &back));
    assert_int_equal(e.theirs.count, biases + H);
    for (size_t i = biases; i < biases + H; i++) {
        assert_true(e.theirs.values[i] == e.ours.values[i] + e.ours.values[i + H]);
        assert_true(back.values[i] == e.theirs.values[i] && back.values[i + H] == 0);
    }
    close_example(&e);
}

TEST(a_bias_behind_the_reset_gate_is_not_summed)
{
    example e;
    open_example(&e, (anyrnn_layer_options){.cell = ANYRNN_GRU, .biases = ANYRNN_INPUT_BIAS});
    array back;
    ASSERT_OK(convert(&e, ANYRNN_PYTORCH, &e.ours, ANYRNN_ONNX, &e.theirs));
    ASSERT_OK(convert(&e, ANYRNN_ONNX, &e.theirs, ANYRNN_PYTORCH, &back));
    assert_same(&back, &e.ours);
    e.theirs.values[0] = e.theirs.values[e.theirs.count - 1] = 0.5;
    ASSERT_INVALID(convert(&e, ANYRNN_ONNX, &e.theirs, ANYRNN_PYTORCH, &back),
                   "source[149] is 0.5, expected 0: it is gate n's bias_hh");
    assert_same(&back, &e.ours);
    close_example(&e);
}

TEST(wrong_sizes_and_places_are_refused)
{
    example e;
    open_example(&e, (anyrnn_layer_options){.peepholes = true, .biases = ANYRNN_NO_BIAS});
    double *a = e.ours.values;
    double *b = e.theirs.values;
    size_t all = 1400;
    anyrnn_error *error = &test_error;
    ASSERT_UNSUPPORTED(anyrnn_weights_bytes(e.layer, ANYRNN_CUDNN, &all, error), "peepholes");
    ASSERT_INVALID(anyrnn_weights_convert(e.layer, 0, a, all + 8, ANYRNN_ONNX, b, all, error),
                   "source_bytes is 1408, expected 1400");
    ASSERT_INVALID(anyrnn_weights_convert(e.layer, 0, a, all, ANYRNN_ONNX, b, all - 8, error),
                   "destination_bytes is 1392, expected at least 1400");
    ASSERT_INVALID(anyrnn_weights_convert(e.layer, 0, a, all, 0, a + 1, all, error), "overlaps");
    ASSERT_INVALID(anyrnn_weights_convert(e.layer, 0, a, all, 0, NULL, all, error), "is NULL");
    ASSERT_INVALID(anyrnn_weights_convert(e.layer, 0, a, all, 5, b, all, error), "to is 5");
    anyrnn_piece piece = {.size = sizeof piece};
    ASSERT_INVALID(anyrnn_weights_get(e.layer, &piece, a, all, b, sizeof(void *), error),
                   "expected at least 120");
    ASSERT_INVALID(anyrnn_weights_set(e.layer, &piece, b, 120, a, 8, error), "weights_bytes is 8");
    piece.role = ANYRNN_BIAS_HH;
    ASSERT_INVALID(anyrnn_weights_get(e.layer, &piece, a, all, b, all, error), "bias_hh, which");
    piece.gate = ANYRNN_GATE_RESET;
    ASSERT_INVALID(anyrnn_weights_locate(e.layer, &piece, error), "has no reset gate");
    piece.index = 1;
    ASSERT_INVALID(anyrnn_weights_locate(e.layer, &piece, error), "index is 1, expected 0 to 0");
    close_example(&e);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(onnx_has_an_operators_inputs_for_each_layer),
        cmocka_unit_test(keras_has_transposed_kernels),
        cmocka_unit_test(cudnn_has_all_matrices_before_all_biases),
        cmocka_unit_test(miopen_keeps_the_directions_of_a_matrix_together),
        cmocka_unit_test(offsets_are_those_worked_out_by_hand),
        cmocka_unit_test(two_biases_are_summed_into_one_and_one_is_joined_by_zeros),
        cmocka_unit_test(a_bias_behind_the_reset_gate_is_not_summed),
        cmocka_unit_test(wrong_sizes_and_places_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
