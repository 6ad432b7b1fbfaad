/* test_tile.c: Tile's messages and limits, run-time dimensions, and damaged texts. The values of
 * its operations are tested against NumPy, in python/test_tile.py. */
#include "support/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_VALUES = 16 };

static anyrnn_status parse(const char *text, size_t length, anyrnn_function **function)
{
    anyrnn_source source = {.size = sizeof source, .text = text, .length = (int64_t)length};
    return anyrnn_function_parse(&source, function, &test_error);
}

/* Adds the function to a graph. Its first input is [steps, 4], and any others are [2, 3]. */
static anyrnn_status apply(anyrnn_graph *graph, const anyrnn_function *function,
                           anyrnn_value **outputs)
{
    anyrnn_value *inputs[MOST_VALUES];
    int64_t shapes[2][2] = {{anyrnn_dimension(graph, "steps"), 4}, {2, 3}};
    int32_t count = 0;
    int32_t output_count = 0;
    for (; count < MOST_VALUES && anyrnn_function_input(function, count); count++)
        inputs[count] = anyrnn_input(graph, "input", ANYRNN_FLOAT32, 2, shapes[count > 0]);
    while (output_count < MOST_VALUES && anyrnn_function_output(function, output_count))
        output_count++;
    anyrnn_apply(graph, function, inputs, count, outputs, output_count);
    return anyrnn_graph_status(graph, &test_error);
}

static anyrnn_status try_bytes(const char *text, size_t length)
{
    anyrnn_function *function;
    anyrnn_status status = parse(text, length, &function);
    if (status != ANYRNN_OK)
        return status;
    anyrnn_graph *graph;
    anyrnn_value *outputs[MOST_VALUES];
    ASSERT_OK(anyrnn_graph_create(ANYRNN_FLOAT32, &graph, &test_error));
    status = apply(graph, function, outputs);
    anyrnn_graph_destroy(graph);
    anyrnn_function_destroy(function);
    return status;
}

static anyrnn_status try_text(const char *text)
{
    return try_bytes(text, strlen(text));
}

/* In each, ` marks the place of the caret. */
static const struct {
    const char *statements, *cause;
} mistakes[] = {
    {"Y = X`", "the line ends, expected ';'"},
    {"Y = X `X;", "found 'X', expected an operator or ';'"},
    {"Y = (X`;", "found ';', expected ')'"},
    {"Y = `Z;", "Z is not defined"},
    {"Y = `x;", "start with a capital"},
    {"Y = X; `Y = X;", "Y is defined already"},
    {"Y = X * `.5;", "a digit on each side"},
    {"Y = X * `5.;", "a digit on each side"},
    {"Y = `9223372036854775808;", "too large"},
    {"Y = `1e999;", "too large"},
    {"Y = 4611686018427387904 `* 2;", "overflows"},
    {"Y = 1 `/ 0;", "the divisor is 0"},
    {"`X = X + 1;", "as an input, expected a new name such as X'"},
    {"Y = X `** 2;", "expected pow(A, B)"},
    {"Y = X `^ 2;", "a power is pow(A, B)"},
    {"Y = X`\xc3\x97 2;", "stray byte 0xc3"},
    {"Y = X `% 2;", "expected mod(A, B)"},
    {"Y = X; `# note", "expected // to start a comment"},
    {"Y = X; `/* note", "never ends"},
    {"Y = 0 < X `< 1;", "comparisons don't chain"},
    {"Y = X`[0];", "only in a contraction"},
    {"Y = `sigmod(X);", "there is no function sigmod"},
    {"Y = `floating(X);", "there is no function floating"},
    {"Y = `tanh(X, X);", "tanh is given 2 arguments, expected 1"},
    {"Y = `linear(X);", "expected 2 or 3"},
    {"Y = X `+ W;", "shapes [steps, 4] and [2, 3] don't broadcast"},
    {"Y = X `& 1;", "float32, expected integers"},
    {"Y = 1 + `layer_norm(X, W, W);", "layer_norm: shapes [steps, 4] and [2, 3]"},
    {"Y = `linear(X, W);", "linear: the input has shape [steps, 4] and the matrix [2, 3]"},
    {"Y, Z = `split(X, 4);", "a tuple of 4, expected 2 results"},
    {"Y, Z = `split(W, 2);", "can't be split into 2 equal parts"},
    {"Y = tanh(`split(X, 2));", "is a tuple of 2, expected a tensor"},
    {"Y = `slice(X, 3, 2);", "expected a part of the 4"},
    {"Y = `concat(X, W);", "can't be joined"},
    {"Y = `reshape(W, 5);", "[2, 3] can't become [5]"},
    {"Y = `gather(W, W);", "the indices are float32"},
    {"Y = `as_int(X, 7);", "expected 8, 16, 32 or 64"},
    {"Y = `element(tuple(X), 1);", "expected 0 to 0"},
    {"Y = `prng_step(X, 2);", "expected a uint32 matrix"},
    {"Y = `assert_square(D == 5);", "assert_square fails"},
    {"Unused = assert_square(D == 5); Checked = `assert(D == 5); Y = X;", "assert fails"},
    {"Y[i, j : T`] = +(X[i, j]);", "2 indices and 1 sizes"},
    {"Y[i : T] = `(X[i, j]);", "expected an aggregation"},
    {"Y[i : T] = +(X[i, j] `- X[i, j]);", "a term is"},
    {"Y[i : T] = +(`X[i]);", "X has shape [steps, 4], expected as many axes"},
    {"Y[i : T] = +(X[i `* j, j]);", "an index is affine"},
    {"Y[i : T] = +(X[i `/ T, j]);", "divided by an index or a run-time dimension"},
    {"Y[i : T] = +(X[i, `W]);", "the index is a tensor of float32 [2, 3]"},
    {"Y[i : `D - 5] = +(X[i, j]);", "the size is -1"},
    {"Y[i : `D / 2.0] = +(X[i, j]);", "the size is the float 2"},
    {"Y[i : `2 * T + 1] = +(X[i, j]);", "2 * steps + 1, expected a fixed number or one run-time"},
    {"Y[i : T] = +(X[i, j]), j `> 1;", "a constraint is index < bound"},
    {"Y[i : T] = +(X[i, j]) default `W;", "the default has shape [2, 3]"},
    {"`Y[i : T] = =(X[i, j]);", "element"},
};

TEST(mistakes_are_located_and_explained)
{
    for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++) {
        const char *marked = mistakes[i].statements;
        int before = (int)strcspn(marked, "`");
        char text[200];
        char place[32];
        char caret[100];
        snprintf(text, sizeof text, "function (X[T, D], W) -> (Y) {\n%.*s%s\n}", before, marked,
                 marked + before + 1);
        snprintf(place, sizeof place, "line 2, column %d: ", before + 1);
        snprintf(caret, sizeof caret, "\n%*s^", before, "");
        const char *message = test_error.message;
        if (try_text(text) == ANYRNN_OK || !strstr(message, place) || !strstr(message, caret) ||
            !strstr(message, mistakes[i].cause))
            fail_test("%s gives:\n%s", marked, message);
    }
}

TEST(mistakes_in_headings_and_calls)
{
    ASSERT_INVALID(try_text(" // nothing"), "the text ends, expected 'function'");
    ASSERT_INVALID(try_text("function (X) -> (Y) {}"), "column 18: the output Y is never assigned");
    ASSERT_INVALID(try_text("function (X[T]) -> (X) {}"),
                   "X has shape [steps, 4], expected 1 axis");
    ASSERT_INVALID(try_text("function (X[T, 2*D], W[D, D]) -> (X) {}"),
                   "column 27: W has shape [2, 3], expected [2, 2]");
    ASSERT_INVALID(try_text("function (X[N, I], H[N, H]) -> (X) {}"),
                   "column 25: H names both a tensor and a size");
    ASSERT_INVALID(try_text("function ([[zero]] X) -> (X) {}"), "expected init(value)");
    ASSERT_INVALID(try_text("function (X) -> (X) {} function (X) -> (X) {}"), "has no name");
    ASSERT_INVALID(try_text("function f(X) -> (X) {}\nfunction f(Y) -> (Y) {}"),
                   "f is defined already, on line 1");
    ASSERT_INVALID(
        try_text("function f(X) -> (Y) { Y = g(X); }\nfunction g(X) -> (Y) { Y = f(X); }"),
        "line 2, column 28: f calls itself");
    ASSERT_INVALID(try_text("function f(A, B) -> (Y) { Y = A * B; }\n\n"
                            "function (X, W) -> (Y) { Y = f(X, W); }"),
                   "equal sizes or 1 (called from line 3)\nfunction f(A, B)");
}

TEST(a_missing_gradient_is_located_after_the_function_is_gone)
{
    anyrnn_function *function;
    anyrnn_graph *graph;
    anyrnn_value *y, *slope;
    ASSERT_OK(parse("function (X) -> (Y) {\n  Y[] = *(X[i]); }", 0, &function));
    ASSERT_OK(anyrnn_graph_create(ANYRNN_FLOAT32, &graph, &test_error));
    anyrnn_value *x = anyrnn_input(graph, "x", ANYRNN_FLOAT32, ANYRNN_SHAPE(3));
    anyrnn_apply(graph, function, &x, 1, &y, 1);
    anyrnn_function_destroy(function);
    anyrnn_differentiate(graph, &y, NULL, 1, &x, &slope, 1);
    assert_int_equal(anyrnn_graph_status(graph, &test_error), ANYRNN_UNSUPPORTED);
    assert_non_null(strstr(test_error.message, "line 2, column 3: there is no gradient"));
    assert_non_null(strstr(test_error.message, "\n  Y[] = *(X[i]); }\n  ^"));
    anyrnn_graph_destroy(graph);
}

TEST(any_line_ends_and_marks_are_read)
{
    ASSERT_INVALID(try_text("\xef\xbb\xbf// caf\xc3\xa9\r\nfunction (X) -> (Y) { // \r\r\n"
                            "\t/*\xc3\xa9*/ Y =\tZ;\r\n}"),
                   "line 4, column 12: Z is not defined, expected an input, a dimension or an "
                   "earlier result\n\t/*?*/ Y =\tZ;\n\t         \t^");
    ASSERT_INVALID(try_text("function (X) -> (X\xe2\x80\x99) {}"),
                   "column 19: Tile has no \xe2\x80\x99");
    ASSERT_INVALID(try_bytes("function\0 ", 10), "column 9: stray byte 0x00");
    ASSERT_INVALID(try_bytes("f\0u\0n\0", 6), "UTF-16");
    ASSERT_INVALID(try_bytes("\xfe\xff\0f", 4), "UTF-16");
}

/* A function whose one expression is `count` of `before`, then X, then `count` of `after`. */
static anyrnn_status try_repeating(const char *before, const char *after, int count)
{
    char *text = malloc(64 + (size_t)count * (strlen(before) + strlen(after)));
    assert_non_null(text);
    char *end = stpcpy(text, "function (X) -> (Y) { Y = ");
    for (int i = 0; i < count; i++)
        end = stpcpy(end, before);
    *end++ = 'X';
    for (int i = 0; i < count; i++)
        end = stpcpy(end, after);
    stpcpy(end, "; }");
    anyrnn_status status = try_text(text);
    free(text);
    return status;
}

/* A chain of functions, each of which calls the one before once or twice. */
static anyrnn_status try_chain(int depth, bool doubles)
{
    char text[8000] = "function f0(X) -> (X) {}";
    for (int i = 1; i <= depth; i++)
        snprintf(text + strlen(text), sizeof text - strlen(text),
                 "function f%d(X) -> (Y) { Y = f%d(X) + f%d(X); }\n", i, i - 1,
                 doubles ? i - 1 : 0);
    return try_text(text);
}

TEST(limits_hold_as_stated)
{
    ASSERT_OK(try_repeating("(", ")", 100));
    ASSERT_INVALID(try_repeating("(", ")", 101), "at most 100 levels");
    ASSERT_INVALID(try_repeating("-", "", 100000), "at most 100 levels");
    ASSERT_INVALID(try_repeating("tanh(", ")", 100000), "at most 100 levels");
    ASSERT_INVALID(try_repeating("X?", ":X", 100000), "at most 100 levels");
    ASSERT_OK(try_repeating("X+", "", 65000));
    ASSERT_INVALID(try_repeating("X+", "", 66000), "at most 65536 operations");
    ASSERT_INVALID(try_repeating("X", "", 100), "101 characters, expected at most 100");
    ASSERT_OK(try_repeating(" ", "", (1 << 20) - 30));
    ASSERT_INVALID(try_repeating(" ", "", 1 << 20), "expected at most 1048576");
    ASSERT_INVALID(try_text("function (X) -> (X, X) {}"), "X is listed twice");
    ASSERT_OK(try_chain(32, false));
    ASSERT_INVALID(try_chain(33, false), "at most 32 levels");
    ASSERT_INVALID(try_chain(30, true), "with its calls expanded");
    ASSERT_INVALID(try_text("function (X[A, B, C, D, E, F, G, H, I]) -> (X) {}"), "too many axes");
}

static const char with_dimensions[] = "function (X[T, D]) -> (Mean, Last, Square, Sizes) {\n"
                                      "    Sum[d : D] = +(X[t, d]), t < T - 1;\n"
                                      "    Mean = Sum / (T - 1) + assert_same(T == T) - 1;\n"
                                      "    Back[t, d : T, D] = =(X[T - 1 - t, d]);\n"
                                      "    Last[d : D] = =(Back[0, d]);\n"
                                      "    Square = T * T / 2 + 1.0 / T;\n"
                                      "    Sizes = shape(X);\n"
                                      "}";

TEST(sizes_can_be_run_time_dimensions)
{
    anyrnn_function *function;
    anyrnn_graph *graph;
    anyrnn_program *program;
    anyrnn_value *outputs[MOST_VALUES];
    ASSERT_OK(parse(with_dimensions, 0, &function));
    ASSERT_OK(anyrnn_graph_create(ANYRNN_FLOAT32, &graph, &test_error));
    ASSERT_OK(apply(graph, function, outputs));
    anyrnn_function_destroy(function);
    anyrnn_program_options options = {
        .size = sizeof options, .outputs = outputs, .output_count = 4};
    ASSERT_OK(anyrnn_program_compile(NULL, graph, &options, &program, &test_error));
    anyrnn_graph_destroy(graph);

    float x[20];
    for (int i = 0; i < 20; i++)
        x[i] = (float)i;
    for (int64_t steps = 2; steps <= 5; steps += 3) {
        float results[4][4];
        anyrnn_run run = {.size = sizeof run,
                          .dimensions = &steps,
                          .inputs = (const void *[]){x},
                          .outputs = (void *[]){results[0], results[1], results[2], results[3]}};
        ASSERT_OK(anyrnn_program_run(program, &run, &test_error));
        assert_float_equal(results[0][1], steps == 2 ? 1 : 7, 1e-5);
        assert_float_equal(results[1][1], steps == 2 ? 5 : 17, 0);
        assert_float_equal(results[2][0], steps == 2 ? 2.5F : 12.2F, 1e-5);
        assert_true(results[3][0] == (float)steps && results[3][1] == 4);
    }
    anyrnn_program_destroy(program);
}

/* Replaces a few bytes of the text by a piece of any of the mistakes. */
static void damage(char *text, size_t room, unsigned *seed)
{
    const char *donor = mistakes[rand_r(seed) % (sizeof mistakes / sizeof *mistakes)].statements;
    donor += rand_r(seed) % strlen(donor);
    size_t added = strnlen(donor, rand_r(seed) % 12);
    char *at = text + rand_r(seed) % strlen(text);
    char *rest = at + strnlen(at, rand_r(seed) % 4);
    if (strlen(text) + added >= room)
        return;
    memmove(at + added, rest, strlen(rest) + 1);
    for (size_t i = 0; i < added; i++)
        at[i] = (char)(donor[i] == '`' ? ' ' : donor[i]);
}

static void assert_located_unless_fine(anyrnn_status status, const char *text)
{
    if (status != ANYRNN_OK &&
        !(strstr(test_error.message, ", column ") && strchr(test_error.message, '^')))
        fail_test("%s\ngives: %s", text, test_error.message);
}

TEST(damaged_texts_are_accepted_or_located)
{
    const char *texts[] = {with_dimensions, NULL, NULL};
    ASSERT_OK(anyrnn_cell_source("slstm", &texts[1], &test_error));
    ASSERT_OK(anyrnn_cell_source("ligru", &texts[2], &test_error));
    anyrnn_device *device = open_cpu(NULL, 1);
    int accepted = 0;
    for (unsigned round = 0, seed = 1; round < 3000; round++) {
        char text[2000];
        snprintf(text, sizeof text, "%s", texts[round % 3]);
        for (unsigned i = 0; i <= round % 2; i++)
            damage(text, sizeof text, &seed);
        assert_located_unless_fine(try_text(text), text);
        anyrnn_function *function;
        if (parse(text, 0, &function) != ANYRNN_OK)
            continue;
        anyrnn_layer *layer;
        anyrnn_layer_options options = {
            .size = sizeof options, .input_size = 3, .hidden_size = 4, .function = function};
        anyrnn_status status = anyrnn_layer_create(device, &options, &layer, &test_error);
        assert_located_unless_fine(status, text);
        accepted += status == ANYRNN_OK;
        anyrnn_layer_destroy(layer);
        anyrnn_function_destroy(function);
    }
    assert_in_range(accepted, 100, 1000);
    anyrnn_device_close(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mistakes_are_located_and_explained),
        cmocka_unit_test(mistakes_in_headings_and_calls),
        cmocka_unit_test(a_missing_gradient_is_located_after_the_function_is_gone),
        cmocka_unit_test(any_line_ends_and_marks_are_read),
        cmocka_unit_test(limits_hold_as_stated),
        cmocka_unit_test(sizes_can_be_run_time_dimensions),
        cmocka_unit_test(damaged_texts_are_accepted_or_located),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
