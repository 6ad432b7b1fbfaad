/* test_invokers.c: functions, tensors and invokers, on numbers small enough to be exact. */
#include "support/invoking.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static const char square[] = "function (I) -> (O) { O = I * I; }";
static const char times[] = "function (A, B) -> (C) { C = A * B; }";
static const char copy[] = "function (X) -> (Y) { Y = X; }";
static const int32_t six[] = {0, 1, 3, 4, 5, 6};
static const float three[] = {1, 2, 3};

/* The linker sends the library's allocations through these. */
static atomic_long allocations;
/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t bytes);

void *__wrap_malloc(size_t bytes)
{
    allocations++;
    return __real_malloc(bytes);
}

void *__wrap_calloc(size_t count, size_t bytes)
{
    allocations++;
    return __real_calloc(count, bytes);
}
/* NOLINTEND(bugprone-reserved-identifier) */

TEST(squares_of_integers_and_their_gradient_stored_by_an_update)
{
    anyrnn_function *gradient = differentiate(parse_function(square), "I", true);
    anyrnn_invoker *invoker = create_invoker(compose(NULL, PARTS({gradient, NULL, "dI=G"})));
    bind_input(invoker, "I", ANYRNN_INT32, ANYRNN_SHAPE(2, 3), six);
    anyrnn_tensor *stored = bind_input(invoker, "G", ANYRNN_INT32, ANYRNN_SHAPE(2, 3), NULL);
    anyrnn_tensor *squares = bind_output(invoker, "O");
    invoke(invoker);
    ASSERT_HOLDS(squares, ANYRNN_INT32, int32_t, 0, 1, 9, 16, 25, 36);
    ASSERT_HOLDS(stored, ANYRNN_INT32, int32_t, 0, 2, 6, 8, 10, 12);
}

static void assert_names(const char *(*name_at)(const anyrnn_function *, int64_t),
                         const anyrnn_function *function, const char *expected)
{
    char names[100] = "";
    for (int i = 0; name_at(function, i); i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), " %s", name_at(function, i));
    assert_string_equal(names, expected);
    assert_null(name_at(function, -1));
}

TEST(names_are_listed_in_order)
{
    anyrnn_function *product = parse_function(times);
    assert_names(anyrnn_function_input, product, " A B");
    assert_names(anyrnn_function_output, differentiate(product, NULL, false), " dA dB");
    assert_names(anyrnn_function_output, differentiate(product, "B,A", true), " dB dA C");
    anyrnn_function *chain =
        compose(NULL, PARTS({product, "A=Z C=Half", NULL}, {product, "A=Half, B=Y", "C=Kept"},
                            {product, "B=Half", NULL}));
    assert_names(anyrnn_function_input, chain, " Z B Y Kept A");
    assert_names(anyrnn_function_output, chain, " C");
}

TEST(a_tensor_of_any_type_starts_as_zeros_and_can_be_overwritten)
{

    static const char zeros[16], pattern[16] = "0123456789abcde";
    for (anyrnn_type type = ANYRNN_FLOAT32; type <= ANYRNN_UINT64; type++) {
        anyrnn_tensor *tensor = create_tensor(type, ANYRNN_SHAPE(1, 1, 1, 2, 1, 1, 1, 1), NULL);
        assert_holds(tensor, type, zeros, 2 * bytes_of_type(type));
        anyrnn_array mapped = {.size = sizeof mapped};
        ASSERT_OK(anyrnn_tensor_map(tensor, ANYRNN_OVERWRITE, &mapped, &test_error));
        assert_int_equal(mapped.rank, 8);
        memcpy(mapped.data, pattern, 2 * bytes_of_type(type));
        ASSERT_OK(anyrnn_tensor_unmap(tensor, &test_error));
        assert_holds(tensor, type, pattern, 2 * bytes_of_type(type));
    }
}

TEST(empty_tensors_go_through_functions_gradients_and_updates)
{
    anyrnn_function *sums =
        parse_function("function (X[N, M], W[M]) -> (S) { S[m : M] = +(X[n, m] * W[m]); }");
    anyrnn_function *gradient = differentiate(sums, NULL, true);
    anyrnn_invoker *invoker = create_invoker(compose(NULL, PARTS({gradient, "dX=dX", "dX=X"})));
    bind_input(invoker, "X", ANYRNN_FLOAT32, ANYRNN_SHAPE(0, 3), NULL);
    bind_input(invoker, "W", ANYRNN_FLOAT32, ANYRNN_SHAPE(3), three);
    anyrnn_tensor *nothing = bind_output(invoker, "dX");
    anyrnn_tensor *by_weight = bind_input(invoker, "dW", ANYRNN_FLOAT32, ANYRNN_SHAPE(3), three);
    anyrnn_tensor *total = bind_input(invoker, "S", ANYRNN_FLOAT32, ANYRNN_SHAPE(3), three);
    invoke(invoker);
    assert_holds(nothing, ANYRNN_FLOAT32, NULL, 0);
    ASSERT_FLOATS(by_weight, 0, 0, 0);
    ASSERT_FLOATS(total, 0, 0, 0);
}

TEST(numbers_and_arrays_are_read_by_each_invocation)
{
    anyrnn_invoker *invoker = create_invoker(parse_function(times));
    int64_t in[] = {1, -2}, out[2];
    anyrnn_array array = {sizeof array, ANYRNN_INT64, ANYRNN_SHAPE(2), in};
    ASSERT_OK(anyrnn_invoker_bind_array(invoker, "A", &array, &test_error));
    array.data = out;
    ASSERT_OK(anyrnn_invoker_bind_array(invoker, "C", &array, &test_error));
    for (int factor = -128; factor < 128; factor += 85) {
        ASSERT_OK(anyrnn_invoker_bind_number(invoker, "B", ANYRNN_INT8, factor, &test_error));
        for (in[0] = (INT64_C(1) << 54) + 1; in[0] % 4 != 3; in[0]++) {
            invoke(invoker);
            assert_true(out[0] == in[0] * factor && out[1] == INT64_C(-2) * factor);
        }
    }
}

TEST(every_update_sees_the_old_contents)
{
    anyrnn_function *same = parse_function(copy);
    anyrnn_function *swap = compose("", PARTS({same, "X=P", "Y=Q"}, {same, "X=Q", "Y=P"}));
    anyrnn_invoker *invoker = create_invoker(
        compose(NULL, PARTS({swap, "P=First Q=Second", NULL}, {same, "X=Alias Y=Old", NULL})));
    anyrnn_tensor *first =
        bind_input(invoker, "First", ANYRNN_FLOAT32, ANYRNN_SHAPE(2), (float[]){1.75F, -2.75F});
    anyrnn_tensor *second =
        bind_input(invoker, "Second", ANYRNN_INT16, ANYRNN_SHAPE(2), (int16_t[]){300, -7});
    ASSERT_OK(anyrnn_invoker_bind(invoker, "Alias", first, &test_error));
    anyrnn_tensor *old = bind_output(invoker, "Old");
    invoke(invoker);
    ASSERT_FLOATS(first, 300, -7);
    ASSERT_HOLDS(second, ANYRNN_INT16, int16_t, 1, -2);
    ASSERT_FLOATS(old, 1.75F, -2.75F);
    invoke(invoker);
    ASSERT_FLOATS(first, 1, -2);
    ASSERT_HOLDS(second, ANYRNN_INT16, int16_t, 300, -7);
}

TEST(tuples_pass_between_parts_that_are_text)
{
    anyrnn_function *pair = parse_function("function (X) -> (T) { T = tuple(X * X, X + 1); }");
    anyrnn_function *gap =
        parse_function("function (T) -> (Y) { Y = element(T, 0) - element(T, 1); }");
    anyrnn_function *both = compose(NULL, PARTS({pair, NULL, NULL}, {gap, NULL, NULL}));
    const anyrnn_function *functions[] = {
        differentiate(both, "X", true),
        compose("T Y", PARTS({pair, NULL, NULL}, {gap, NULL, NULL})),
        compose(NULL, PARTS({pair, NULL, NULL}, {both, "X=T", NULL}))};
    for (int i = 0; i < 3; i++) {
        anyrnn_invoker *invoker = create_invoker(functions[i]);
        bind_input(invoker, "X", ANYRNN_FLOAT32, ANYRNN_SHAPE(2), (float[]){3, 5});
        if (i > 0) {
            ASSERT_INVALID(anyrnn_invoker_run(invoker, &test_error), "T is a tuple of 2");
            continue;
        }
        anyrnn_tensor *values = bind_output(invoker, "Y");
        anyrnn_tensor *slopes = bind_output(invoker, "dX");
        invoke(invoker);
        ASSERT_FLOATS(values, 5, 19);
        ASSERT_FLOATS(slopes, 5, 9);
    }
}

/* As from a program that was built with a later header. */
TEST(parts_may_be_larger_structs)
{
    anyrnn_function *same = parse_function(copy), *both;
    struct {
        anyrnn_part known;
        int64_t added;
    } parts[] = {{{sizeof parts[0], same, "X=A Y=B", NULL}, 0},
                 {{sizeof parts[0], same, "X=B Y=C", NULL}, 0}};
    anyrnn_composition composition = {sizeof composition, &parts[0].known, 2, NULL};
    ASSERT_OK(anyrnn_function_compose(&composition, &both, &test_error));
    assert_string_equal(anyrnn_function_output(keep_function(both), 0), "C");
}

TEST(an_update_converts_any_type_to_any_other)
{
    needs_cpu("a GPU takes a second to compile each");
    const void *nine[] = {&(float){9},   &(double){9},  &(uint16_t){0x4880}, &(uint16_t){0x4110},
                          &(int32_t){9}, &(int64_t){9}, &(uint8_t){1},       &(int8_t){9},
                          &(int16_t){9}, &(uint8_t){9}, &(uint16_t){9},      &(uint32_t){9},
                          &(uint64_t){9}};
    anyrnn_invoker *invoker =
        create_invoker(compose(NULL, PARTS({parse_function(square), NULL, "O=T"})));
    for (anyrnn_type to = ANYRNN_FLOAT32; to <= ANYRNN_UINT64; to++) {
        for (anyrnn_type from = ANYRNN_FLOAT32; from <= ANYRNN_UINT64; from++) {
            if (from == ANYRNN_BOOL)
                continue;
            anyrnn_tensor *target = bind_input(invoker, "T", to, 0, NULL, NULL);
            ASSERT_OK(anyrnn_invoker_bind_number(invoker, "I", from, 3, &test_error));
            invoke(invoker);
            assert_holds(target, to, nine[to], bytes_of_type(to));
        }
    }
}

/* B is computed from A, and A is wired to two inputs, but these are partial derivatives. */
TEST(a_gradient_counts_only_the_uses_within_its_function)
{
    anyrnn_function *gradient = differentiate(parse_function(times), NULL, false);
    anyrnn_invoker *invoker = create_invoker(compose(
        "dA dB Same", PARTS({parse_function(square), "I=A O=B", NULL}, {gradient, NULL, NULL},
                            {gradient, "A=B dA=Same dB=Unused", NULL})));
    bind_input(invoker, "A", ANYRNN_FLOAT32, ANYRNN_SHAPE(3), three);
    anyrnn_tensor *by_a = bind_output(invoker, "dA");
    anyrnn_tensor *by_b = bind_output(invoker, "dB");
    anyrnn_tensor *by_same = bind_output(invoker, "Same");
    invoke(invoker);
    ASSERT_FLOATS(by_a, 1, 4, 9);
    ASSERT_FLOATS(by_b, 1, 2, 3);
    ASSERT_FLOATS(by_same, 1, 4, 9);
}

TEST(a_gradient_of_a_composition_can_be_differentiated_again)
{
    anyrnn_function *squared = parse_function(square);
    anyrnn_function *fourth =
        compose(NULL, PARTS({squared, "O=Half", NULL}, {squared, "I=Half", NULL}));
    anyrnn_invoker *invoker =
        create_invoker(differentiate(differentiate(fourth, "I", false), "I", false));
    bind_input(invoker, "I", ANYRNN_FLOAT32, ANYRNN_SHAPE(3), three);
    anyrnn_tensor *curvature = bind_output(invoker, "dI");
    invoke(invoker);
    ASSERT_FLOATS(curvature, 12, 48, 108);
}

TEST(an_output_without_a_binding_is_skipped)
{
    anyrnn_invoker *invoker = create_invoker(differentiate(parse_function(times), NULL, true));
    bind_input(invoker, "A", ANYRNN_FLOAT32, ANYRNN_SHAPE(3), three);
    ASSERT_OK(anyrnn_invoker_bind_number(invoker, "B", ANYRNN_FLOAT32, 0.5, &test_error));
    anyrnn_tensor *skipped = bind_output(invoker, "C");
    anyrnn_tensor *by_b = bind_output(invoker, "dB");
    ASSERT_OK(anyrnn_invoker_bind(invoker, "C", NULL, &test_error));
    invoke(invoker);
    ASSERT_FLOATS(skipped, 0, 0, 0);
    ASSERT_FLOATS(by_b, 6);
}

TEST(the_plan_has_the_work_of_a_function_and_its_gradient_once)
{
    anyrnn_function *bend = parse_function("function (X) -> (Y) { Y = tanh(X); }");
    anyrnn_invoker *invoker = create_invoker(differentiate(bend, "X", true));
    text_count found = {.text = "tanh("};
    anyrnn_report report = {sizeof report, count_text, &found, .tape_bytes = 1};
    bind_input(invoker, "X", ANYRNN_FLOAT32, ANYRNN_SHAPE(0), NULL);
    ASSERT_OK(anyrnn_invoker_explain(invoker, &report, &test_error));
    assert_true(found.matches == 0 && report.tape_bytes == 0);
    needs_cpu("a GPU's report names kernels, not their arithmetic");
    bind_input(invoker, "X", ANYRNN_FLOAT32, ANYRNN_SHAPE(3), three);
    ASSERT_OK(anyrnn_invoker_explain(invoker, &report, &test_error));
    assert_int_equal(found.matches, 1);
}

TEST(a_grouped_convolution_and_its_gradients_are_products)
{
    needs_cpu("a GPU's report names kernels, not their arithmetic");
    anyrnn_invoker *invoker = create_invoker(
        differentiate(parse_function("function (A, B) -> (Y) { Y[x, 8*g + o : 9, 24] ="
                                     " +(A[x + k - 1, 6*g + c] * B[k, c, 8*g + o]), o < 8; }"),
                      NULL, true));
    text_count found = {.text = "strided product"};
    anyrnn_report report = {sizeof report, count_text, &found, .tape_bytes = 0};
    bind_input(invoker, "A", ANYRNN_FLOAT32, ANYRNN_SHAPE(9, 18), NULL);
    bind_input(invoker, "B", ANYRNN_FLOAT32, ANYRNN_SHAPE(3, 6, 24), NULL);
    ASSERT_OK(anyrnn_invoker_explain(invoker, &report, &test_error));
    assert_int_equal(found.matches, 3);
}

static long allocations_to_square(anyrnn_invoker *invoker, int64_t count)
{
    float in[64], out[64];
    for (int i = 0; i < count; i++)
        in[i] = (float)i;
    long before = allocations;
    anyrnn_array array = {sizeof array, ANYRNN_FLOAT32, 1, &count, in};
    ASSERT_OK(anyrnn_invoker_bind_array(invoker, "I", &array, &test_error));
    array.data = out;
    ASSERT_OK(anyrnn_invoker_bind_array(invoker, "O", &array, &test_error));
    invoke(invoker);
    for (int i = 0; i < count; i++)
        assert_true(out[i] == in[i] * in[i]);
    return allocations - before;
}

TEST(the_last_32_programs_are_kept_and_run_without_allocating)
{
    needs_cpu("a GPU takes a second to compile each");
    anyrnn_invoker *invoker = create_invoker(parse_function(square));
    for (int count = 40; count > 0; count--)
        assert_true(allocations_to_square(invoker, count) > 0);
    for (int count = 32; count > 0; count--)
        assert_int_equal(allocations_to_square(invoker, count), 0);
    assert_true(allocations_to_square(invoker, 33) > 0);
    assert_int_equal(allocations_to_square(invoker, 31), 0);
    assert_true(allocations_to_square(invoker, 32) > 0);
}

typedef struct shared_work {
    anyrnn_invoker *invoker;
    anyrnn_tensor *sum;
} shared_work;

static void *accumulate(void *argument)
{
    const shared_work *work = argument;
    for (int i = 0; i < 50; i++)
        if (anyrnn_invoker_run(work->invoker, NULL) != ANYRNN_OK)
            return argument;
    return NULL;
}

TEST(threads_share_a_function_and_the_tensors_that_they_read)
{
    enum { THREADS = 3 };
    anyrnn_function *add = parse_function("function (S, X) -> (T) { T = S + X; }");
    anyrnn_function *step = compose(NULL, PARTS({add, NULL, "T=S"}));
    anyrnn_tensor *x = create_tensor(ANYRNN_FLOAT32, ANYRNN_SHAPE(3), three);
    shared_work work[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        work[i].invoker = create_invoker(step);
        work[i].sum = bind_input(work[i].invoker, "S", ANYRNN_FLOAT32, ANYRNN_SHAPE(3), NULL);
        ASSERT_OK(anyrnn_invoker_bind(work[i].invoker, "X", x, &test_error));
        assert_int_equal(pthread_create(&threads[i], NULL, accumulate, &work[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        void *failure;
        pthread_join(threads[i], &failure);
        assert_null(failure);
        ASSERT_FLOATS(work[i].sum, 50, 100, 150);
    }
}

/* h = h * w + x, in a scan whose steps and batch are dimensions; then a mean outside it. */
static anyrnn_program *compile_around_functions(void)
{
    anyrnn_graph *graph;
    ASSERT_OK(anyrnn_graph_create(ANYRNN_FLOAT32, &graph, &test_error));
    anyrnn_scan_options options = {.size = sizeof options};
    options.steps = anyrnn_dimension(graph, "steps");
    options.batch = anyrnn_dimension(graph, "batch");
    anyrnn_value *xs =
        anyrnn_input(graph, "xs", ANYRNN_FLOAT32, ANYRNN_SHAPE(options.steps, options.batch, 1));
    anyrnn_value *w = anyrnn_variable(graph, "w", ANYRNN_SHAPE(1));
    anyrnn_scan *scan = anyrnn_scan_create(graph, &options);
    anyrnn_value *h = anyrnn_scan_state(
        graph, scan, anyrnn_full(graph, 0, ANYRNN_SHAPE(options.batch, 1)), false);
    anyrnn_value *next, *outputs[2];
    anyrnn_apply(graph, parse_function("function (X, H, W) -> (Y) { Y = H * W + X; }"),
                 (anyrnn_value *[]){anyrnn_scan_read(graph, scan, xs), h, w}, 3, &next, 1);
    anyrnn_value *last = anyrnn_scan_carry(graph, h, next);
    anyrnn_apply(graph,
                 parse_function("function (X[N, M]) -> (Y) { S[] = +(X[n, m]); Y = S / N; }"),
                 &last, 1, outputs, 1);
    anyrnn_differentiate(graph, outputs, NULL, 1, &w, outputs + 1, 1);
    anyrnn_program_options wanted = {.size = sizeof wanted, .outputs = outputs, .output_count = 2};
    anyrnn_program *program;
    ASSERT_OK(anyrnn_program_compile(shared_device(), graph, &wanted, &program, &test_error));
    anyrnn_graph_destroy(graph);
    return program;
}

TEST(functions_apply_within_a_graph_that_has_dimensions)
{
    anyrnn_program *program = compile_around_functions();
    float xs[] = {1, 2, 3, 4, 5, 6}, w = 2, mean, slope;
    anyrnn_run run = {.size = sizeof run,
                      .dimensions = (int64_t[]){3, 2},
                      .inputs = (const void *[]){xs},
                      .variables = (void *[]){&w},
                      .outputs = (void *[]){&mean, &slope}};
    ASSERT_OK(anyrnn_program_run(program, &run, &test_error));
    assert_true(mean == (3 * w * w + 7 * w + 11) / 2 && slope == (6 * w + 7) / 2);
    run.dimensions = (int64_t[]){2, 1};
    ASSERT_OK(anyrnn_program_run(program, &run, &test_error));
    assert_true(mean == w + 2 && slope == 1);
    anyrnn_program_destroy(program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        INVOKING_TEST(squares_of_integers_and_their_gradient_stored_by_an_update),
        INVOKING_TEST(names_are_listed_in_order),
        INVOKING_TEST(a_tensor_of_any_type_starts_as_zeros_and_can_be_overwritten),
        INVOKING_TEST(empty_tensors_go_through_functions_gradients_and_updates),
        INVOKING_TEST(numbers_and_arrays_are_read_by_each_invocation),
        INVOKING_TEST(every_update_sees_the_old_contents),
        INVOKING_TEST(tuples_pass_between_parts_that_are_text),
        INVOKING_TEST(parts_may_be_larger_structs),
        INVOKING_TEST(an_update_converts_any_type_to_any_other),
        INVOKING_TEST(a_gradient_counts_only_the_uses_within_its_function),
        INVOKING_TEST(a_gradient_of_a_composition_can_be_differentiated_again),
        INVOKING_TEST(an_output_without_a_binding_is_skipped),
        INVOKING_TEST(the_plan_has_the_work_of_a_function_and_its_gradient_once),
        INVOKING_TEST(a_grouped_convolution_and_its_gradients_are_products),
        INVOKING_TEST(the_last_32_programs_are_kept_and_run_without_allocating),
        INVOKING_TEST(threads_share_a_function_and_the_tensors_that_they_read),
        INVOKING_TEST(functions_apply_within_a_graph_that_has_dimensions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
