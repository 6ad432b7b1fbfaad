/* test_corners.c: graphs at the edges of the planner's rules, and sums of very many terms. */
#include "support/workbench.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Runs the results before `first_deferred`, resumes for the rest, and checks them all. */
static void assert_results(workbench *bench, size_t first_deferred, size_t withheld_input)
{
    size_t count = bench->result_count;
    anyrnn_program *program = workbench_compile(bench, NULL, 0, first_deferred, count);
    workbench_run bound = workbench_bind(bench);
    bound.run.tape = first_deferred < count ? create_tape() : NULL;
    anyrnn_run first = bound.run;
    const void *inputs[MOST_LEAVES] = {0};
    memcpy(inputs, first.inputs, withheld_input * sizeof *inputs);
    first.inputs = inputs;
    ASSERT_OK(anyrnn_program_run(program, &first, &test_error));
    bound.run.outputs += first_deferred;
    if (bound.run.tape)
        ASSERT_OK(anyrnn_program_resume(program, &bound.run, &test_error));
    for (size_t i = 0; i < count; i++)
        assert_result(bench, &bound, i);
    anyrnn_tape_destroy(bound.run.tape);
    heap_release(&bound.heap);
    anyrnn_program_destroy(program);
    workbench_close(bench);
}

TEST(a_product_of_one_column_is_spread_after_it_is_computed)
{
    workbench bench = workbench_open(ANYRNN_FLOAT64);
    anyrnn_graph *graph = bench.graph;
    operand x = workbench_input(&bench, -1, 1, ANYRNN_SHAPE(2, 2));
    operand w = workbench_variable(&bench, -1, 1, ANYRNN_SHAPE(1, 2));
    anyrnn_value *twos = anyrnn_full(graph, 2, ANYRNN_SHAPE(3));
    operand y =
        workbench_expect(&bench, anyrnn_add(graph, anyrnn_linear(graph, x.value, w.value), twos));
    for (size_t i = 0; i < y.count; i++)
        y.data[i] = x.data[i / 3 * 2] * w.data[0] + x.data[i / 3 * 2 + 1] * w.data[1] + 2;
    assert_results(&bench, 1, 1);
}

/* Zeros are left out of a product, which leaves these two with the same matrix and the same term.
 */
TEST(products_that_differ_only_in_the_place_of_a_term_stay_apart)
{
    workbench bench = workbench_open(ANYRNN_FLOAT64);
    anyrnn_graph *graph = bench.graph;
    operand x = workbench_input(&bench, -1, 1, ANYRNN_SHAPE(3, 1));
    operand w = workbench_variable(&bench, -1, 1, ANYRNN_SHAPE(1, 2));
    anyrnn_value *zeros = anyrnn_full(graph, 0, ANYRNN_SHAPE(3, 1));
    anyrnn_value *parts[] = {x.value, zeros, x.value};
    for (int place = 0; place < 2; place++) {
        anyrnn_value *padded = anyrnn_concat(graph, parts + place, 2, -1);
        operand y = workbench_expect(&bench, anyrnn_linear(graph, padded, w.value));
        for (size_t row = 0; row < y.count; row++)
            y.data[row] = x.data[row] * w.data[place];
    }
    assert_results(&bench, 2, 1);
}

TEST(half_of_a_final_state_can_wait_for_an_input_of_the_resume)
{
    enum { STEPS = 3 };
    workbench bench = workbench_open(ANYRNN_FLOAT64);
    anyrnn_graph *graph = bench.graph;
    operand early = workbench_input(&bench, -1, 1, ANYRNN_SHAPE(STEPS, 1, 1));
    operand late = workbench_input(&bench, -1, 1, ANYRNN_SHAPE(STEPS, 1, 1));
    anyrnn_scan_options options = {.size = sizeof options, .steps = STEPS, .batch = 1};
    anyrnn_scan *scan = anyrnn_scan_create(graph, &options);
    anyrnn_value *terms[] = {anyrnn_scan_read(graph, scan, early.value),
                             anyrnn_scan_read(graph, scan, late.value)};
    anyrnn_value *sums =
        anyrnn_scan_state(graph, scan, anyrnn_full(graph, 0, ANYRNN_SHAPE(1, 2)), false);
    anyrnn_value *next = anyrnn_add(graph, sums, anyrnn_concat(graph, terms, 2, -1));
    operand y =
        workbench_expect(&bench, anyrnn_scan_write(graph, anyrnn_slice(graph, next, -1, 0, 1)));
    operand final = workbench_expect(&bench, anyrnn_scan_carry(graph, sums, next));
    for (size_t t = 0; t < STEPS; t++) {
        y.data[t] = final.data[0] += early.data[t];
        final.data[1] += late.data[t];
    }
    assert_results(&bench, 1, 1);
}

TEST(the_maximum_of_a_long_row_that_is_left_out_is_zero)
{
    workbench bench = workbench_open(ANYRNN_FLOAT64);
    anyrnn_graph *graph = bench.graph;
    operand offset = workbench_input(&bench, 1, 2, ANYRNN_SHAPE(2, 1));
    anyrnn_value *absent =
        anyrnn_optional_input(graph, "absent", ANYRNN_FLOAT64, ANYRNN_SHAPE(2, 9000));
    anyrnn_value *largest = anyrnn_reduce(graph, ANYRNN_MAX, absent, -1);
    operand y = workbench_expect(&bench, anyrnn_add(graph, largest, offset.value));
    memcpy(y.data, offset.data, y.count * sizeof *y.data);
    assert_results(&bench, 1, 1);
}

/* On a GPU, most blocks then have columns to compute but none to send to the others. */
TEST(states_of_very_different_widths_share_a_recurrence)
{
    enum { STEPS = 9, NARROW = 8, WIDE = 6000 };
    workbench bench = workbench_open(ANYRNN_FLOAT64);
    anyrnn_graph *graph = bench.graph;
    operand w = workbench_variable(&bench, 0.1, 0.1, ANYRNN_SHAPE(NARROW, NARROW));
    anyrnn_scan_options options = {.size = sizeof options, .steps = STEPS, .batch = 1};
    anyrnn_scan *scan = anyrnn_scan_create(graph, &options);
    const int64_t widths[] = {NARROW, WIDE, 1};
    for (size_t s = 0; s < 3; s++) {
        anyrnn_value *state = anyrnn_scan_state(
            graph, scan, anyrnn_full(graph, 1, ANYRNN_SHAPE(1, widths[s])), false);
        anyrnn_value *sum = s == 0   ? anyrnn_linear(graph, state, w.value)
                            : s == 1 ? state
                                     : anyrnn_reduce(graph, ANYRNN_SUM, state, -1);
        operand final = workbench_expect(
            &bench, anyrnn_scan_carry(graph, state, anyrnn_unary(graph, ANYRNN_COS, sum)));
        double expected = 1;
        for (int t = 0; t < STEPS; t++)
            expected = cos(expected * (s == 0 ? NARROW * w.data[0] : 1));
        for (size_t i = 0; i < final.count; i++)
            final.data[i] = expected;
    }
    assert_results(&bench, 3, 0);
}

TEST(a_value_of_too_many_pieces_stays_whole_without_affecting_others)
{
    enum { PARTS = 100, ROWS = 2, WIDTH = 4 };
    workbench bench = workbench_open(ANYRNN_FLOAT64);
    anyrnn_graph *graph = bench.graph;
    operand x = workbench_input(&bench, -1, 1, ANYRNN_SHAPE(ROWS, WIDTH));
    anyrnn_value *half = anyrnn_slice(graph, anyrnn_unary(graph, ANYRNN_TANH, x.value), -1, 2, 2);
    anyrnn_value *parts[PARTS];
    for (int i = 0; i < PARTS; i++)
        parts[i] = anyrnn_add(graph, half, anyrnn_number(graph, i));
    operand y = workbench_expect(&bench, anyrnn_concat(graph, parts, PARTS, -1));
    for (size_t i = 0; i < y.count; i++) {
        size_t part = i / 2 % PARTS;
        y.data[i] = tanh(x.data[i / 2 / PARTS * WIDTH + 2 + i % 2]) + (double)part;
    }

    text_count slices = {.text = "slice("};
    anyrnn_report report = {.size = sizeof report, .print = count_text, .context = &slices};
    anyrnn_program *program = workbench_compile(&bench, NULL, 0, 1, 1);
    ASSERT_OK(anyrnn_program_explain(program, &(anyrnn_run){.size = sizeof(anyrnn_run)}, &report,
                                     &test_error));
    anyrnn_program_destroy(program);
    assert_int_equal(slices.lines, 0);
    assert_results(&bench, 1, 1);
}

/* Equal terms are the worst case, because their rounding errors all point the same way. */
enum { TERMS = 2000000 };

static float *tenths(void)
{
    float *values = test_malloc(TERMS * sizeof *values);
    for (size_t i = 0; i < TERMS; i++)
        values[i] = 0.1F;
    return values;
}

TEST(long_reductions_keep_their_accuracy)
{
    workbench bench = workbench_open(ANYRNN_FLOAT32);
    float *terms = tenths();
    int64_t sizes[] = {TERMS, workbench_dimension(&bench, TERMS)};
    for (size_t i = 0; i < 2; i++) {
        anyrnn_value *x = workbench_exact_input(&bench, ANYRNN_FLOAT32, terms, 1, &sizes[i]);
        workbench_expect(&bench, anyrnn_reduce(bench.graph, ANYRNN_SUM, x, 0)).data[0] =
            0.1 * TERMS;
    }
    assert_results(&bench, 2, 2);
    test_free(terms);
}

enum { ROW_WIDTH = 257, ROW_STEPS = 2 };
typedef anyrnn_value *row_measure(anyrnn_graph *graph, anyrnn_value *row);

/* Each step measures r h + x. The matrix is left out, and so all zeros: it only spreads the row
 * over a GPU's blocks, or has its product cut into parts. */
static void assert_rows_measured(double low, double high, row_measure *measure,
                                 double (*expected)(const double *row))
{
    workbench bench = workbench_open(ANYRNN_FLOAT32);
    anyrnn_graph *graph = bench.graph;
    operand x = workbench_input(&bench, low, high, ANYRNN_SHAPE(ROW_STEPS, 1, ROW_WIDTH));
    anyrnn_value *r =
        anyrnn_optional_input(graph, "r", ANYRNN_FLOAT32, ANYRNN_SHAPE(ROW_WIDTH, ROW_WIDTH));
    anyrnn_scan *scan = anyrnn_scan_create(
        graph, &(anyrnn_scan_options){sizeof(anyrnn_scan_options), .steps = ROW_STEPS, .batch = 1});
    anyrnn_value *h =
        anyrnn_scan_state(graph, scan, anyrnn_full(graph, 0, ANYRNN_SHAPE(1, ROW_WIDTH)), false);
    anyrnn_value *row =
        anyrnn_add(graph, anyrnn_linear(graph, h, r), anyrnn_scan_read(graph, scan, x.value));
    anyrnn_value *measured = measure(graph, row);
    anyrnn_scan_carry(graph, h, anyrnn_unary(graph, ANYRNN_TANH, anyrnn_add(graph, row, measured)));
    operand y = workbench_expect(&bench, anyrnn_scan_write(graph, measured));
    for (size_t step = 0; step < ROW_STEPS; step++)
        y.data[step] = expected(x.data + step * ROW_WIDTH);
    assert_results(&bench, 1, 1);
}

static anyrnn_value *build_squares(anyrnn_graph *graph, anyrnn_value *row)
{
    anyrnn_value *mean = anyrnn_divide(graph, anyrnn_reduce(graph, ANYRNN_SUM, row, -1),
                                       anyrnn_number(graph, ROW_WIDTH));
    anyrnn_value *centered = anyrnn_subtract(graph, row, mean);
    return anyrnn_reduce(graph, ANYRNN_SUM, anyrnn_multiply(graph, centered, centered), -1);
}

static double squares_about_mean(const double *row)
{
    double sum = 0, squares = 0;
    for (size_t i = 0; i < ROW_WIDTH; i++)
        sum += row[i];
    for (size_t i = 0; i < ROW_WIDTH; i++)
        squares += pow(row[i] - sum / ROW_WIDTH, 2);
    return squares;
}

/* The mean of the squares less the square of the mean would have no correct digit, or overflow. */
TEST(a_variance_in_a_recurrence_keeps_its_accuracy_far_from_zero)
{
    assert_rows_measured(999, 1001, build_squares, squares_about_mean);
    assert_rows_measured(0.999e20, 1.001e20, build_squares, squares_about_mean);
}

static anyrnn_value *build_scaled_sum(anyrnn_graph *graph, anyrnn_value *row)
{
    anyrnn_value *scale =
        anyrnn_divide(graph, anyrnn_number(graph, 1), anyrnn_reduce(graph, ANYRNN_MAX, row, -1));
    return anyrnn_reduce(graph, ANYRNN_SUM, anyrnn_multiply(graph, row, scale), -1);
}

static double sum_over_maximum(const double *row)
{
    double sum = 0, most = 0;
    for (size_t i = 0; i < ROW_WIDTH; i++) {
        sum += row[i];
        most = fmax(most, row[i]);
    }
    return sum / most;
}

TEST(a_sum_in_a_recurrence_that_is_scaled_by_the_maximum_does_not_overflow)
{
    assert_rows_measured(1e37, 2e37, build_scaled_sum, sum_over_maximum);
}

TEST(gradients_over_millions_of_steps_keep_their_accuracy)
{
    needs_hardware("the emulator takes many minutes over millions of steps");
    anyrnn_layer_options options = {
        .size = sizeof options, .cell = ANYRNN_RNN_RELU, .input_size = 1, .hidden_size = 1};
    anyrnn_layer *layer = NULL;
    ASSERT_OK(anyrnn_layer_create(NULL, &options, &layer, &test_error));
    float *terms = tenths();
    float parameters[] = {1, 0, 0, 0}, found[4];
    anyrnn_call call = {.size = sizeof call,
                        .steps = TERMS,
                        .batch = 1,
                        .input = terms,
                        .parameters = parameters,
                        .tape = create_tape()};
    anyrnn_gradients gradients = {.size = sizeof gradients, .output = terms, .parameters = found};
    ASSERT_OK(anyrnn_layer_forward(layer, &call, &test_error));
    ASSERT_OK(anyrnn_layer_backward(layer, &call, &gradients, &test_error));
    const double expected[] = {0.01 * TERMS, 0.01 * (TERMS - 1), 0.1 * TERMS, 0.1 * TERMS};
    for (size_t i = 0; i < 4; i++)
        assert_true(fabs(found[i] / expected[i] - 1) < 1e-4);
    anyrnn_tape_destroy(call.tape);
    anyrnn_layer_destroy(layer);
    test_free(terms);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_product_of_one_column_is_spread_after_it_is_computed),
        cmocka_unit_test(products_that_differ_only_in_the_place_of_a_term_stay_apart),
        cmocka_unit_test(half_of_a_final_state_can_wait_for_an_input_of_the_resume),
        cmocka_unit_test(the_maximum_of_a_long_row_that_is_left_out_is_zero),
        cmocka_unit_test(states_of_very_different_widths_share_a_recurrence),
        cmocka_unit_test(a_value_of_too_many_pieces_stays_whole_without_affecting_others),
        cmocka_unit_test(long_reductions_keep_their_accuracy),
        cmocka_unit_test(a_variance_in_a_recurrence_keeps_its_accuracy_far_from_zero),
        cmocka_unit_test(a_sum_in_a_recurrence_that_is_scaled_by_the_maximum_does_not_overflow),
        cmocka_unit_test(gradients_over_millions_of_steps_keep_their_accuracy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
