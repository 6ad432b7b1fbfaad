/* test_functions.c: the elementwise functions element by element: range, limits, NaN and ties. */
#include "support/functions.h"
#include "support/workbench.h"

#include <float.h>
#include <math.h>
#include <string.h>

typedef void device_check(anyrnn_type type, anyrnn_device *device);

static void on_each_device_and_precision(device_check *check)
{
    device_list list = {0};
    open_tested_devices(&list, 1);
    for (size_t i = 0; i < list.count; i++) {
        check(ANYRNN_FLOAT32, list.devices[i]);
        check(ANYRNN_FLOAT64, list.devices[i]);
    }
    close_devices(&list);
}

static anyrnn_value *vector_of(workbench *bench, const double *values, size_t count)
{
    operand x = workbench_input(bench, 0, 0, ANYRNN_SHAPE((int64_t)count));
    memcpy(x.data, values, count * sizeof *values);
    return x.value;
}

static bool is_accurate(anyrnn_elementwise function, anyrnn_type type, double actual,
                        double expected)
{
    bool single = type == ANYRNN_FLOAT32;
    expected = round_to_type(type, expected);
    if (!isfinite(expected))
        return isnan(expected) ? isnan(actual) : actual == expected;
    /* Near their zeros, sine and cosine are only as accurate as their argument. */
    double scale = function == ANYRNN_SIN || function == ANYRNN_COS ? 1 : fabs(expected);
    /* A device may flush results at the very bottom of the range to 0. */
    double negligible = 4 * (single ? FLT_MIN : DBL_MIN);
    return fabs(actual - expected) <= (single ? 1e-5 : 1e-12) * scale + negligible;
}

static void compare_functions(anyrnn_type type, anyrnn_device *device, const double *a,
                              const double *b, size_t count)
{
    workbench bench = workbench_open(type);
    anyrnn_value *first = vector_of(&bench, a, count);
    anyrnn_value *second = vector_of(&bench, b, count);
    for (size_t f = 0; f < PLAIN_FUNCTION_COUNT; f++)
        workbench_expect(&bench,
                         graph_apply(bench.graph, plain_functions[f].function, first, second));
    double **results = workbench_evaluate(&bench, device);
    size_t wrong_functions = 0;
    for (size_t f = 0; f < PLAIN_FUNCTION_COUNT; f++)
        for (size_t i = 0; i < count; i++) {
            double expected = plain_apply(plain_functions[f].function, a[i], b[i]);
            if (is_accurate(plain_functions[f].function, type, results[f][i], expected))
                continue;
            print_error("%s(%.9g, %.9g) is %.17g in %s on %s, expected %.17g\n",
                        plain_functions[f].name, a[i], b[i], results[f][i], float_type_name(type),
                        describe_device(device).isa, expected);
            wrong_functions++;
            break;
        }
    workbench_close(&bench);
    assert_int_equal(wrong_functions, 0);
}

/* Magnitudes from 2^-40 to 2^10, so this is also the test of tanh, expm1 and log1p near 0. */
static void check_range(anyrnn_type type, anyrnn_device *device)
{
    enum { COUNT = 4001 };
    double a[COUNT], b[COUNT];
    test_draws draws = {.seed = 3};
    draw_into(&draws, a, COUNT, ANYRNN_FLOAT32, -1, 1);
    draw_into(&draws, b, COUNT, ANYRNN_FLOAT32, -2, 2);
    for (int i = 0; i < COUNT; i++)
        a[i] = ldexp(a[i], i % 2 ? i % 51 - 40 : i % 5);
    compare_functions(type, device, a, b, COUNT);
}

TEST(each_element_is_accurate_across_the_range)
{
    on_each_device_and_precision(check_range);
}

static void check_special_values(anyrnn_type type, anyrnn_device *device)
{
    static const double specials[] = {0,    1,   -1,   2,      -2,      3,        0.5,       88.5,
                                      -100, 200, -800, 0x1p40, -0x1p40, INFINITY, -INFINITY, NAN};
    enum { EACH = COUNT_OF(specials), PAIRS = EACH * EACH };
    double a[PAIRS], b[PAIRS];
    for (size_t i = 0; i < PAIRS; i++) {
        a[i] = specials[i / EACH];
        b[i] = specials[i % EACH];
    }
    compare_functions(type, device, a, b, PAIRS);
}

TEST(zeros_ties_infinities_and_nan_follow_libm)
{
    on_each_device_and_precision(check_special_values);
}

static void assert_exactly(const double *actual, const double *expected, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (isnan(expected[i]) ? !isnan(actual[i]) : actual[i] != expected[i])
            fail_test("element %zu is %.17g, expected %.17g", i, actual[i], expected[i]);
}

#define ASSERT_EXACTLY(actual, ...)                                                                \
    assert_exactly(actual, (const double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__})))
#define VECTOR(bench, ...)                                                                         \
    vector_of(bench, (const double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__})))

static void expect_gradient(workbench *bench, anyrnn_value *value, anyrnn_value *source)
{
    anyrnn_value *gradient = NULL;
    anyrnn_differentiate(bench->graph, &value, NULL, 1, &source, &gradient, 1);
    workbench_expect(bench, gradient);
}

static void check_saturation(anyrnn_type type, anyrnn_device *device)
{
    workbench bench = workbench_open(type);
    anyrnn_value *x = VECTOR(&bench, 40, 100, 1e30, INFINITY, -1000, -1e30, -INFINITY, 0, NAN);
    anyrnn_value *squashed = anyrnn_unary(bench.graph, ANYRNN_TANH, x);
    workbench_expect(&bench, anyrnn_unary(bench.graph, ANYRNN_SIGMOID, x));
    workbench_expect(&bench, squashed);
    expect_gradient(&bench, squashed, x);
    double **results = workbench_evaluate(&bench, device);
    ASSERT_EXACTLY(results[0], 1, 1, 1, 1, 0, 0, 0, 0.5, NAN);
    ASSERT_EXACTLY(results[1], 1, 1, 1, 1, -1, -1, -1, 0, NAN);
    ASSERT_EXACTLY(results[2], 0, 0, 0, 0, 0, 0, 0, 1, NAN);
    workbench_close(&bench);
}

TEST(sigmoid_and_tanh_saturate_exactly_and_pass_nan)
{
    on_each_device_and_precision(check_saturation);
}

static void check_ties(anyrnn_type type, anyrnn_device *device)
{
    workbench bench = workbench_open(type);
    anyrnn_graph *graph = bench.graph;
    anyrnn_value *a = VECTOR(&bench, 1, 2, 3, 3);
    anyrnn_value *b = VECTOR(&bench, 2, 2, 2, 3);
    expect_gradient(&bench, anyrnn_binary(graph, ANYRNN_MINIMUM, a, b), a);
    expect_gradient(&bench, anyrnn_binary(graph, ANYRNN_MINIMUM, a, b), b);
    expect_gradient(&bench, anyrnn_binary(graph, ANYRNN_MAXIMUM, a, b), a);
    expect_gradient(&bench, anyrnn_binary(graph, ANYRNN_MAXIMUM, b, a), a);
    expect_gradient(&bench, anyrnn_reduce(graph, ANYRNN_MAX, a, 0), a);
    double **results = workbench_evaluate(&bench, device);
    ASSERT_EXACTLY(results[0], 1, 1, 0, 1);
    ASSERT_EXACTLY(results[1], 0, 0, 1, 0);
    ASSERT_EXACTLY(results[2], 0, 1, 1, 1);
    ASSERT_EXACTLY(results[3], 0, 0, 1, 0);
    ASSERT_EXACTLY(results[4], 0, 0, 0.5, 0.5);
    workbench_close(&bench);
}

TEST(ties_share_out_the_gradient_as_documented)
{
    on_each_device_and_precision(check_ties);
}

static void check_barriers(anyrnn_type type, anyrnn_device *device)
{
    workbench bench = workbench_open(type);
    anyrnn_graph *graph = bench.graph;
    anyrnn_value *x = VECTOR(&bench, -2, 0, 3);
    anyrnn_value *holed = VECTOR(&bench, 1, NAN, 5);
    anyrnn_value *square = anyrnn_multiply(graph, x, anyrnn_unary(graph, ANYRNN_DETACH, x));
    workbench_expect(&bench, square);
    expect_gradient(&bench, square, x);
    workbench_expect(&bench, anyrnn_select(graph, x, holed, anyrnn_number(graph, 7)));
    workbench_expect(&bench, anyrnn_reduce(graph, ANYRNN_MAX, holed, 0));
    workbench_expect(&bench, anyrnn_multiply(graph, holed, anyrnn_number(graph, 0)));
    expect_gradient(&bench, anyrnn_binary(graph, ANYRNN_POWER, x, anyrnn_number(graph, 2)), x);
    double **results = workbench_evaluate(&bench, device);
    ASSERT_EXACTLY(results[0], 4, 0, 9);
    ASSERT_EXACTLY(results[1], -2, 0, 3);
    ASSERT_EXACTLY(results[2], 1, 7, 5);
    ASSERT_EXACTLY(results[3], NAN);
    ASSERT_EXACTLY(results[4], 0, NAN, 0);
    ASSERT_EXACTLY(results[5], -4, 0, 6);
    workbench_close(&bench);
}

TEST(detach_stops_gradients_and_only_select_stops_nan)
{
    on_each_device_and_precision(check_barriers);
}

static void check_powers_of_zero(anyrnn_type type, anyrnn_device *device)
{
    workbench bench = workbench_open(type);
    anyrnn_value *base = VECTOR(&bench, 0, 0, 0, 0);
    anyrnn_value *exponent = VECTOR(&bench, 0, 1, 2, 3.5);
    anyrnn_value *power = anyrnn_binary(bench.graph, ANYRNN_POWER, base, exponent);
    expect_gradient(&bench, power, base);
    expect_gradient(&bench, power, exponent);
    double **results = workbench_evaluate(&bench, device);
    ASSERT_EXACTLY(results[0], 0, 1, 0, 0);
    ASSERT_EXACTLY(results[1], 0, 0, 0, 0);
    workbench_close(&bench);
}

TEST(powers_of_zero_have_finite_gradients)
{
    on_each_device_and_precision(check_powers_of_zero);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_element_is_accurate_across_the_range),
        cmocka_unit_test(zeros_ties_infinities_and_nan_follow_libm),
        cmocka_unit_test(sigmoid_and_tanh_saturate_exactly_and_pass_nan),
        cmocka_unit_test(ties_share_out_the_gradient_as_documented),
        cmocka_unit_test(detach_stops_gradients_and_only_select_stops_nan),
        cmocka_unit_test(powers_of_zero_have_finite_gradients),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
