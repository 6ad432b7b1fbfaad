/* test_tile_cells.c: layers whose cell is written in Tile. python/test_tile_cells.py has the cells
 * that we ship. */
#include "support/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Its c is two states, which have to lie side by side to make up the reference's. Its output is no
 * state, and its parameters come between the states. */
static const char lstm[] =
    "function lstm(X[N, I], W[4*H, I], S[N, H], R[4*H, H], Left[N, H/3], Right[N, H - H/3],\n"
    "              Bx[4*H], Bs[4*H]) -> (Y, Right', S', Left') {\n"
    "    In, Forget, New, Out = split(linear(X, W, Bx + Bs) + linear(S, R), 4);\n"
    "    C = sigmoid(Forget) * concat(Left, Right) + sigmoid(In) * tanh(New);\n"
    "    Left' = slice(C, 0, H/3);\n"
    "    Right' = slice(C, H/3, H - H/3);\n"
    "    Y = sigmoid(Out) * tanh(C);\n"
    "    S' = Y;\n"
    "}";

static anyrnn_status create(const char *text, anyrnn_layer_options options, anyrnn_layer **layer)
{
    anyrnn_function *function;
    anyrnn_source source = {.size = sizeof source, .text = text, .file = "cell.tile"};
    ASSERT_OK(anyrnn_function_parse(&source, &function, &test_error));
    options.size = sizeof options;
    options.function = function;
    anyrnn_status status = anyrnn_layer_create(NULL, &options, layer, &test_error);
    anyrnn_function_destroy(function); /* the layer keeps it */
    return status;
}

static void assert_lstm_solves(layer_case spec)
{
    layer_problem *problem = problem_create(spec);
    anyrnn_layer *layer;
    ASSERT_OK(create(lstm, problem->spec.options, &layer));
    if (spec.features & WITH_FROZEN) /* these cases are float64, as the problem's values are */
        ASSERT_OK(anyrnn_layer_freeze(layer, problem->values[PARAMETERS], &test_error));
    assert_layer_solves(layer, problem);
    anyrnn_layer_destroy(layer);
    problem_destroy(problem);
}

TEST(an_lstm_in_tile_equals_the_reference)
{
    static const layer_case cases[] = {
        {.options = {.layers = 2, .direction = ANYRNN_BIDIRECTIONAL, .dropout = 0.25},
         .features = WITH_RAGGED | WITH_LIST},
        {.options = {.type = ANYRNN_FLOAT64, .layers = 3},
         .features = WITH_FROZEN | WITH_STATES_IN_PLACE},
        {.options = {.type = ANYRNN_FLOAT16, .direction = ANYRNN_REVERSE},
         .layout = ANYRNN_BATCH_MAJOR,
         .features = WITH_MASK | WITH_ACCUMULATE},
        {.options = {.type = ANYRNN_BFLOAT16},
         .layout = ANYRNN_PACKED,
         .features = WITH_LENGTHS,
         .null_values = INITIAL_STATES},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        layer_case spec = cases[i];
        spec.options.input_size = 5;
        spec.options.hidden_size = 22;
        spec.steps = 7;
        spec.batch = 6;
        spec.seed = i;
        if (is_in_this_part(i))
            assert_lstm_solves(spec);
    }
}

TEST(the_layer_describes_its_cell)
{
    anyrnn_layer *layer;
    anyrnn_layer_info info = {.size = sizeof info};
    ASSERT_OK(create(
        "function (X[N, I], S[N, H], A[N, 2], B[N, 3], [[init(I, I)]] W[H, I])\n"
        "    -> (Y, S', A', B') {\n"
        "    S' = linear(X, W); A' = A; B' = B; Y = concat(S, A); }",
        (anyrnn_layer_options){
            .input_size = 1, .hidden_size = 4, .layers = 2, .direction = ANYRNN_BIDIRECTIONAL},
        &layer));
    ASSERT_OK(anyrnn_layer_describe(layer, &info, &test_error));
    assert_true(info.output_width == 12 && info.hidden_width == 4 && info.cell_width == 5);
    const anyrnn_parameter *last = anyrnn_layer_parameter(layer, 3);
    assert_string_equal(last->name, "W_l1_reverse");
    assert_true(last->sizes[0] == 4 && last->sizes[1] == 12 && last->offset == 56);
    float parameters[104];
    assert_int_equal(anyrnn_layer_parameter_elements(layer), 104);
    ASSERT_OK(anyrnn_layer_initialize(layer, parameters, 1, &test_error));
    assert_true(parameters[7] == 1 && parameters[8] == 12);
    anyrnn_layer_destroy(layer);
}

/* Counts the steps at which each input is positive, apart from the column that `index` picks. */
TEST(a_cell_can_count_without_parameters)
{
    anyrnn_layer *layer;
    ASSERT_OK(create("function (X[N, H], S[N, H]) -> (Y, S') {\n"
                     "    Flags = (X > 0) & (index(X, 1) != 1);\n"
                     "    S' = S + (Flags ? 1 : 0);\n"
                     "    Signs = (X > 0) - (X < 0);\n"
                     "    Balance[n, 0 : N, 1] = +(Signs[n, j]);\n"
                     "    Y = S' + 10 * Balance; }",
                     (anyrnn_layer_options){.input_size = 3, .hidden_size = 3}, &layer));
    const float x[] = {1, 1, -1, 2, 3, 4};
    float y[6];
    anyrnn_call call = {.size = sizeof call, .steps = 2, .batch = 1, .input = x, .output = y};
    ASSERT_OK(anyrnn_layer_forward(layer, &call, &test_error));
    assert_memory_equal(y, ((float[]){11, 10, 10, 32, 30, 31}), sizeof y);
    anyrnn_layer_destroy(layer);
}

TEST(functions_that_are_no_cells_are_refused)
{
    static const char *const cases[][2] = {
        {"() -> (Y) { Y = 1; }", "1:1: the cell has no state"},
        {"(X, S[N, H]) -> (S') { S' = S; }", "X is the step's input, expected two sizes"},
        {"(X[N, I], S) -> (S') { S' = S; }", "S is a state, expected two sizes"},
        {"(X[N, I], S[I, H]) -> (S') { S' = S; }", "S has shape [batch, 4], expected [3, 4]"},
        {"(X[N, 7], S[N, H]) -> (S') { S' = S; }", "X has shape [batch, 3], expected [batch, 7]"},
        {"(X[N, I], S[N, H], R[H, H]) -> (S') { S' = linear(R, S); }", "from step to step"},
        {"(X[N, I], S[N, 5]) -> (S') { S' = S; }", "hidden_size is 4, expected 5"},
        {"(X[N, I], S[N, H]) -> (S', Z) { S' = S; Z = S; }", "Z is no next state"},
        {"(X[N, I], S[N, H], C[N, H]) -> (S') { S' = S; }", "expected an output C'"},
        {"(X[N, I], S[N, H], W) -> (S') { S' = S; }", "W is a parameter, expected one or two"},
        {"(X[N, I], S[N, H], W[P]) -> (S') { S' = S; }", "P is a further size"},
        {"(X[N, I], S[N, H], W[H / 5]) -> (S') { S' = S; }", "the size is 0"},
        {"(X[N, I], [[init(1)]] S[N, H]) -> (S') { S' = S; }", "only on parameters"},
        {"(X[N, I], S[N, H], [[init(X)]] W[H]) -> (S') { S' = S; }", "expected a finite number"},
        {"(X[N, I], S[N, H]) -> (S') { S' = X; }", "S' has shape [batch, 3], expected [batch, 4]"},
        {"(X[N, I], S[N, H], W[H]) -> (S') { S' = W; }", "is the same at every step"},
        {"(X[N, I], S[N, H]) -> (S') { S' = as_int(S, 8); }", "inside a scan"},
        {"(X[N, I], S[N, H]) -> (S') { S' = (S > 0) / 2; }", "such as 2.0 for 2"},
        {"(X[N, I], S[N, H]) -> (S') { S'[n, j : N, H] = +(S[m, j]); }", "a cell can't"},
        {"(X[N, I], S[N, H]) -> (Y, S') { S' = S; Y = concat(X, S); }", "change with its input"},
        {"(X[N, I], S[N, H], W[H, 3]) -> (S') { S' = linear(X, W); }",
         "after the first layer, the input size is 4: cell.tile:1:53: linear"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char text[200];
        anyrnn_layer *layer;
        snprintf(text, sizeof text, "function %s", cases[i][0]);
        anyrnn_layer_options options = {.input_size = 3, .hidden_size = 4, .layers = 2};
        if (create(text, options, &layer) == ANYRNN_OK || !strstr(test_error.message, cases[i][1]))
            fail_test("%s gives:\n%s", text, test_error.message);
    }
}

TEST(options_of_the_built_in_cells_are_refused)
{
    static const struct {
        const char *words;
        anyrnn_layer_options options;
    } cases[] = {
        {"cell is set", {.cell = ANYRNN_GRU}},
        {"biases is set", {.biases = ANYRNN_NO_BIAS}},
        {"skip_input is set", {.skip_input = true}},
        {"reset_before is set", {.reset_before = true}},
        {"peepholes is set", {.peepholes = true}},
        {"coupled_gates is set", {.coupled_gates = true}},
        {"projection_size is set", {.projection_size = 2}},
        {"gate_clip is set", {.gate_clip = 1}},
        {"cell_max is set", {.cell_max = 1}},
        {"activations is set", {.activation_count = 3}},
        {"recurrent_dropout is set", {.recurrent_dropout = 0.5}},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        anyrnn_layer *layer;
        anyrnn_layer_options options = cases[i].options;
        options.input_size = options.hidden_size = 4;
        ASSERT_INVALID(create(lstm, options, &layer), cases[i].words);
    }
}

typedef struct sum_count {
    bool in_recurrence;
    int sums[2]; /* outside and inside */
} sum_count;

static void count_sums(void *context, const char *line)
{
    sum_count *count = context;
    if (strstr(line, "hoisted") || strstr(line, "step by step"))
        count->in_recurrence = !strstr(line, "hoisted");
    count->sums[count->in_recurrence] += strstr(line, "= sum(") != NULL;
}

TEST(only_a_reduction_that_feeds_back_stays_in_the_recurrence)
{
    static const char cell[] = "function cell(X[N, H], S[N, H], R[H, H]) -> (Y, S') {\n"
                               "    Before = X / row_sum(X);\n"
                               "    New = tanh(Before + linear(S, R));\n"
                               "    S' = New / row_sum(New);\n"
                               "    Y = S' / row_sum(S' * S');\n"
                               "}";
    anyrnn_layer *layer;
    ASSERT_OK(create(cell, (anyrnn_layer_options){.input_size = 5, .hidden_size = 5}, &layer));
    sum_count count = {0};
    anyrnn_call call = {.size = sizeof call, .steps = 3, .batch = 2};
    anyrnn_report report = {.size = sizeof report, .print = count_sums, .context = &count};
    ASSERT_OK(anyrnn_layer_explain(layer, &call, &report, &test_error));
    assert_int_equal(count.sums[0], 2);
    assert_int_equal(count.sums[1], 1);
    anyrnn_layer_destroy(layer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_lstm_in_tile_equals_the_reference),
        cmocka_unit_test(only_a_reduction_that_feeds_back_stays_in_the_recurrence),
        cmocka_unit_test(the_layer_describes_its_cell),
        cmocka_unit_test(a_cell_can_count_without_parameters),
        cmocka_unit_test(functions_that_are_no_cells_are_refused),
        cmocka_unit_test(options_of_the_built_in_cells_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
