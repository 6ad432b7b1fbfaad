/* test_programs.c: what a program does beyond computing: updates, freezing, tapes, types, seeds. */
#include "reference/linear.h"
#include "support/expression.h"

#include <string.h>

enum { ROWS = 5, INPUTS = 7, OUTPUTS = 18 };

/* Results: y = weight x, then the gradients of weight and of x for the given gradient of y. */
typedef struct dense {
    workbench bench;
    operand x, weight, dy;
} dense;

enum { RESULT_Y, RESULT_DWEIGHT, RESULT_DX, RESULTS };

static void solve_dense(dense *model, size_t rows)
{
    operand *results = model->bench.results;
    for (size_t i = 0; i < RESULTS; i++)
        memset(results[i].data, 0, results[i].count * sizeof(double));
    for (size_t row = 0; row < rows; row++) {
        const double *x = model->x.data + row * INPUTS;
        reference_linear(results[RESULT_Y].data + row * OUTPUTS, model->weight.data, x, OUTPUTS,
                         INPUTS);
        reference_linear_backward(model->dy.data + row * OUTPUTS, model->weight.data,
                                  results[RESULT_DWEIGHT].data, x,
                                  results[RESULT_DX].data + row * INPUTS, OUTPUTS, INPUTS);
    }
}

static dense open_dense(anyrnn_type type)
{
    dense model = {.bench = workbench_open(type)};
    workbench *bench = &model.bench;
    int64_t rows = workbench_dimension(bench, ROWS);
    model.x = workbench_input(bench, -1, 1, ANYRNN_SHAPE(rows, INPUTS));
    model.weight = workbench_variable(bench, -1, 1, ANYRNN_SHAPE(OUTPUTS, INPUTS));
    model.dy = workbench_input(bench, -1, 1, ANYRNN_SHAPE(rows, OUTPUTS));
    anyrnn_value *y = anyrnn_linear(bench->graph, model.x.value, model.weight.value);
    anyrnn_value *sources[] = {model.weight.value, model.x.value}, *gradients[2];
    anyrnn_differentiate(bench->graph, &y, &model.dy.value, 1, sources, gradients, 2);
    workbench_expect(bench, y);
    workbench_expect(bench, gradients[0]);
    workbench_expect(bench, gradients[1]);
    solve_dense(&model, ROWS);
    return model;
}

static anyrnn_program *compile_with(const workbench *bench, anyrnn_program_options options)
{
    options.size = sizeof options;
    anyrnn_program *program = NULL;
    ASSERT_OK(anyrnn_program_compile(NULL, bench->graph, &options, &program, &test_error));
    return program;
}

static void assert_variable(const workbench_run *bound, size_t index, const double *expected)
{
    test_verdict verdict = {0};
    verdict_compare(&verdict, "variable", RESULT_VALUE, bound->variables[index], expected);
    ASSERT_PASSED(&verdict);
}

static void finish(workbench *bench, workbench_run *bound, anyrnn_program *program)
{
    anyrnn_tape_destroy(bound->run.tape);
    heap_release(&bound->heap);
    anyrnn_program_destroy(program);
    workbench_close(bench);
}

TEST(an_update_takes_effect_after_each_run)
{
    for (anyrnn_type type = ANYRNN_FLOAT32; type <= ANYRNN_BFLOAT16; type++) {
        dense model = open_dense(type);
        workbench *bench = &model.bench;
        operand gradient = bench->results[RESULT_DWEIGHT];
        anyrnn_update descent = {model.weight.value,
                                 anyrnn_subtract(bench->graph, model.weight.value, gradient.value)};
        anyrnn_program *program =
            compile_with(bench, (anyrnn_program_options){.outputs = &bench->results[RESULT_Y].value,
                                                         .output_count = 1,
                                                         .updates = &descent,
                                                         .update_count = 1});
        workbench_run bound = workbench_bind(bench);
        for (int step = 0; step < 3; step++) {
            solve_dense(&model, ROWS);
            ASSERT_OK(anyrnn_program_run(program, &bound.run, &test_error));
            assert_result(bench, &bound, RESULT_Y);
            for (size_t i = 0; i < gradient.count; i++)
                model.weight.data[i] = round_to_type(type, model.weight.data[i] - gradient.data[i]);
            assert_variable(&bound, 0, model.weight.data);
        }
        finish(bench, &bound, program);
    }
}

TEST(updates_all_read_the_old_values)
{
    enum { SIDE = 19 };
    workbench bench = workbench_open(ANYRNN_FLOAT32);
    operand variables[4];
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        variables[i] = workbench_variable(&bench, -1, 1, ANYRNN_SHAPE(SIDE, SIDE));
    const anyrnn_update updates[] = {
        {variables[0].value, variables[1].value},
        {variables[1].value, variables[0].value},
        {variables[2].value, anyrnn_transpose(bench.graph, variables[2].value, 0, 1)},
    };
    anyrnn_program *program =
        compile_with(&bench, (anyrnn_program_options){.updates = updates, .update_count = 3});
    workbench_run bound = workbench_bind(&bench);
    ASSERT_OK(anyrnn_program_run(program, &bound.run, &test_error));
    double transposed[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++)
        transposed[i] = variables[2].data[i % SIDE * SIDE + i / SIDE];
    assert_variable(&bound, 0, variables[1].data);
    assert_variable(&bound, 1, variables[0].data);
    assert_variable(&bound, 2, transposed);
    assert_variable(&bound, 3, variables[3].data);
    finish(&bench, &bound, program);
}

TEST(a_frozen_program_needs_neither_its_variables_nor_its_graph)
{
    for (anyrnn_type type = ANYRNN_FLOAT32; type <= ANYRNN_BFLOAT16; type++) {
        dense model = open_dense(type);
        workbench *bench = &model.bench;
        workbench_run bound = workbench_bind(bench);
        const void *frozen[] = {bound.variables[0].data};
        anyrnn_value *outputs[RESULTS];
        for (size_t i = 0; i < RESULTS; i++)
            outputs[i] = bench->results[i].value;
        anyrnn_program *program =
            compile_with(bench, (anyrnn_program_options){
                                    .outputs = outputs, .output_count = RESULTS, .frozen = frozen});
        buffer_fill(bound.variables[0], NULL);
        anyrnn_graph_destroy(bench->graph);
        bench->graph = NULL;
        bound.run.variables = NULL;
        ASSERT_OK(anyrnn_program_run(program, &bound.run, &test_error));
        for (size_t i = 0; i < RESULTS; i++)
            assert_result(bench, &bound, i);
        finish(bench, &bound, program);
    }
}

TEST(deferred_outputs_can_be_skipped_repeated_and_accumulated)
{
    dense model = open_dense(ANYRNN_FLOAT32);
    workbench *bench = &model.bench;
    anyrnn_program *program = workbench_compile(bench, NULL, 0, RESULT_DWEIGHT, RESULTS);
    workbench_run bound = workbench_bind(bench);
    anyrnn_run run = bound.run;
    run.tape = bound.run.tape = create_tape();
    run.inputs = (const void *[]){bound.run.inputs[0], NULL};
    ASSERT_OK(anyrnn_program_run(program, &run, &test_error));
    assert_result(bench, &bound, RESULT_Y);

    run.inputs = bound.run.inputs;
    run.outputs = (void *[]){bound.outputs[RESULT_DWEIGHT], NULL};
    ASSERT_OK(anyrnn_program_resume(program, &run, &test_error));
    assert_result(bench, &bound, RESULT_DWEIGHT);

    run.outputs = bound.outputs + RESULT_DWEIGHT;
    run.accumulate = (const bool[]){true, false};
    ASSERT_OK(anyrnn_program_resume(program, &run, &test_error));
    operand twice = bench->results[RESULT_DWEIGHT];
    reference_add(twice.data, twice.data, twice.count);
    assert_result(bench, &bound, RESULT_DWEIGHT);
    assert_result(bench, &bound, RESULT_DX);
    finish(bench, &bound, program);
}

TEST(one_program_serves_any_sizes)
{
    static const size_t row_counts[] = {2, ROWS, 0, 1};
    dense model = open_dense(ANYRNN_FLOAT32);
    workbench *bench = &model.bench;
    anyrnn_program *program = workbench_compile(bench, NULL, 0, RESULTS, RESULTS);
    for (size_t i = 0; i < COUNT_OF(row_counts); i++) {
        bench->sizes[0] = (int64_t)row_counts[i];
        bench->results[RESULT_Y].count = row_counts[i] * OUTPUTS;
        bench->results[RESULT_DX].count = row_counts[i] * INPUTS;
        solve_dense(&model, row_counts[i]);
        workbench_run bound = workbench_bind(bench);
        ASSERT_OK(anyrnn_program_run(program, &bound.run, &test_error));
        for (size_t result = 0; result < RESULTS; result++)
            assert_result(bench, &bound, result);
        heap_release(&bound.heap);
    }
    anyrnn_program_destroy(program);
    workbench_close(bench);
}

static void expect_copy(workbench *bench, anyrnn_value *value, const double *expected)
{
    operand result = workbench_expect(bench, value);
    reference_add(result.data, expected, result.count);
}

/* Each input is an output as it stands, and one of them twice. */
static void build_conversions(workbench *bench, __attribute__((unused)) const void *context)
{
    static const double numbers[] = {-3, 0, 1, 96}, truths[] = {1, 0, 1, 1};
    static const int32_t narrow[] = {-3, 0, 1, 96};
    static const int64_t wide[] = {-3, 0, 1, 96};
    static const uint8_t flags[] = {255, 0, 1, 2};
    for (anyrnn_type type = ANYRNN_FLOAT32; type <= ANYRNN_BFLOAT16; type++) {
        const void *data = buffer_to_read(&bench->heap, type, numbers, 4).data;
        expect_copy(bench, workbench_exact_input(bench, type, data, ANYRNN_SHAPE(4)), numbers);
    }
    expect_copy(bench, workbench_exact_input(bench, ANYRNN_INT32, narrow, ANYRNN_SHAPE(4)),
                numbers);
    expect_copy(bench, workbench_exact_input(bench, ANYRNN_INT64, wide, ANYRNN_SHAPE(4)), numbers);
    expect_copy(bench, workbench_exact_input(bench, ANYRNN_BOOL, flags, ANYRNN_SHAPE(4)), truths);
    expect_copy(bench, bench->results[0].value, numbers);
}

TEST(inputs_of_every_type_are_converted)
{
    assert_expression("conversions", build_conversions, NULL, 0);
}

static anyrnn_value *omitted_input(workbench *bench, anyrnn_type type, const char *name,
                                   int32_t rank, const int64_t *shape)
{
    bench->leaves[bench->leaf_count++] = (workbench_leaf){.exact = NULL};
    return anyrnn_optional_input(bench->graph, name, type, rank, shape);
}

/* A running sum, in a scan whose initial state, lengths, mask and resets are all left out. */
static void build_omissions(workbench *bench, __attribute__((unused)) const void *context)
{
    anyrnn_graph *graph = bench->graph;
    int64_t T = workbench_dimension(bench, 4);
    int64_t N = workbench_dimension(bench, ROWS);
    anyrnn_scan_options options = {.size = sizeof options, .steps = T, .batch = N};
    options.lengths = omitted_input(bench, ANYRNN_INT64, "lengths", ANYRNN_SHAPE(N));
    options.mask = omitted_input(bench, ANYRNN_BOOL, "mask", ANYRNN_SHAPE(T, N));
    options.reset = omitted_input(bench, ANYRNN_BOOL, "reset", ANYRNN_SHAPE(T, N));
    anyrnn_value *start = omitted_input(bench, bench->type, "start", ANYRNN_SHAPE(N, INPUTS));
    operand xs = workbench_input(bench, -1, 1, ANYRNN_SHAPE(T, N, INPUTS));
    anyrnn_scan *scan = anyrnn_scan_create(graph, &options);
    anyrnn_value *sum = anyrnn_scan_state(graph, scan, start, false);
    anyrnn_value *next = anyrnn_add(graph, sum, anyrnn_scan_read(graph, scan, xs.value));
    operand total = workbench_expect(bench, anyrnn_scan_carry(graph, sum, next));
    for (size_t i = 0; i < xs.count; i++)
        total.data[i % total.count] += xs.data[i];
    operand ones = workbench_expect(bench, anyrnn_unary(graph, ANYRNN_EXP, start));
    for (size_t i = 0; i < ones.count; i++)
        ones.data[i] = 1;
}

TEST(optional_inputs_can_be_left_out)
{
    assert_expression("omissions", build_omissions, NULL, 1);
}

static const int64_t seed = -INT64_C(0x123456789ABCDEF1);

/* x times a random array: the gradient needs the same numbers again. */
static void expect_noise(workbench *bench, anyrnn_value *seed_input, operand x, size_t width)
{
    uint64_t stream = bench->result_count;
    anyrnn_value *noise = anyrnn_random(bench->graph, seed_input, x.value);
    operand y = workbench_expect(bench, anyrnn_multiply(bench->graph, x.value, noise));
    for (size_t i = 0; i < y.count; i++)
        y.data[i] = x.data[i] * reference_uniform(seed, stream, i / width, i % width);
}

static void expect_noise_in_a_scan(workbench *bench, anyrnn_value *seed_input)
{
    enum { STEPS = 4 };
    static const int64_t lengths[ROWS] = {2, STEPS, 0, 1, 3};
    anyrnn_graph *graph = bench->graph;
    uint64_t stream = bench->result_count;
    anyrnn_scan_options options = {
        .size = sizeof options, .steps = STEPS, .batch = ROWS, .layout = ANYRNN_BATCH_MAJOR};
    options.lengths = workbench_exact_input(bench, ANYRNN_INT64, lengths, ANYRNN_SHAPE(ROWS));
    operand xs = workbench_input(bench, -1, 1, ANYRNN_SHAPE(ROWS, STEPS, OUTPUTS));
    anyrnn_scan *scan = anyrnn_scan_create(graph, &options);
    anyrnn_value *zeros = anyrnn_full(graph, 0, ANYRNN_SHAPE(ROWS, OUTPUTS));
    anyrnn_value *h = anyrnn_scan_state(graph, scan, zeros, false);
    anyrnn_value *sum = anyrnn_add(graph, h, anyrnn_scan_read(graph, scan, xs.value));
    anyrnn_value *next = anyrnn_multiply(graph, sum, anyrnn_random(graph, seed_input, h));
    anyrnn_scan_carry(graph, h, next);
    operand ys = workbench_expect(bench, anyrnn_scan_write(graph, next));
    for (size_t i = 0; i < ys.count; i++) {
        size_t row = i / OUTPUTS / STEPS, t = i / OUTPUTS % STEPS;
        if (t < (size_t)lengths[row])
            ys.data[i] = ((t > 0 ? ys.data[i - OUTPUTS] : 0) + xs.data[i]) *
                         reference_uniform(seed, stream, t * ROWS + row, i % OUTPUTS);
    }
}

static void build_noise(workbench *bench, __attribute__((unused)) const void *context)
{
    anyrnn_value *seed_input = workbench_exact_input(bench, ANYRNN_INT64, &seed, 0, NULL);
    int64_t rows = workbench_dimension(bench, ROWS);
    operand x = workbench_input(bench, -1, 1, ANYRNN_SHAPE(rows, 3, OUTPUTS));
    expect_noise(bench, seed_input, x, OUTPUTS);
    expect_noise(bench, seed_input, x, OUTPUTS);
    expect_noise(bench, seed_input, workbench_input(bench, -1, 1, ANYRNN_SHAPE(3, rows)), 1);
    expect_noise(bench, seed_input, workbench_input(bench, -1, 1, ANYRNN_SHAPE(2100)), 2100);
    expect_noise_in_a_scan(bench, seed_input);
}

TEST(random_numbers_follow_the_formula)
{
    assert_expression("noise", build_noise, NULL, 1);
}

TEST(ranks_and_sizes_can_be_read_back)
{
    dense model = open_dense(ANYRNN_FLOAT32);
    const anyrnn_value *y = model.bench.results[RESULT_Y].value;
    assert_int_equal(anyrnn_rank(y), 2);
    assert_true(anyrnn_size(y, 0) < 0);
    assert_int_equal(anyrnn_size(y, -2), model.bench.handles[0]);
    assert_int_equal(anyrnn_size(y, -1), OUTPUTS);
    assert_int_equal(anyrnn_size(y, 2), 0);
    assert_int_equal(anyrnn_size(y, -3), 0);
    assert_int_equal(anyrnn_rank(NULL), 0);
    workbench_close(&model.bench);
}

static void count_characters(void *count, const char *line)
{
    *(size_t *)count += strlen(line);
}

/* Of the plan for h' = w h + h rotated by one unit. */
static size_t plan_length_of_rotation(int64_t width)
{
    anyrnn_graph *g = NULL;
    ASSERT_OK(anyrnn_graph_create(ANYRNN_FLOAT32, &g, &test_error));
    anyrnn_scan *scan = anyrnn_scan_create(
        g, &(anyrnn_scan_options){.size = sizeof(anyrnn_scan_options), .steps = 9, .batch = 2});
    anyrnn_value *h = anyrnn_scan_state(g, scan, anyrnn_full(g, 1, ANYRNN_SHAPE(2, width)), false);
    anyrnn_value *ends[] = {anyrnn_slice(g, h, -1, 1, width - 1), anyrnn_slice(g, h, -1, 0, 1)};
    anyrnn_value *product =
        anyrnn_linear(g, h, anyrnn_variable(g, "w", ANYRNN_SHAPE(width, width)));
    anyrnn_value *last =
        anyrnn_scan_carry(g, h, anyrnn_add(g, product, anyrnn_concat(g, ends, 2, -1)));
    anyrnn_program_options options = {.size = sizeof options, .outputs = &last, .output_count = 1};
    anyrnn_program *program = NULL;
    ASSERT_OK(anyrnn_program_compile(NULL, g, &options, &program, &test_error));
    size_t length = 0;
    anyrnn_report report = {.size = sizeof report, .print = count_characters, .context = &length};
    ASSERT_OK(anyrnn_program_explain(program, &(anyrnn_run){.size = sizeof(anyrnn_run)}, &report,
                                     &test_error));
    anyrnn_program_destroy(program);
    anyrnn_graph_destroy(g);
    return length;
}

TEST(a_narrow_state_is_not_cut_into_single_columns)
{
    assert_in_range(plan_length_of_rotation(50), 1, 2 * plan_length_of_rotation(500));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_update_takes_effect_after_each_run),
        cmocka_unit_test(updates_all_read_the_old_values),
        cmocka_unit_test(a_frozen_program_needs_neither_its_variables_nor_its_graph),
        cmocka_unit_test(deferred_outputs_can_be_skipped_repeated_and_accumulated),
        cmocka_unit_test(one_program_serves_any_sizes),
        cmocka_unit_test(inputs_of_every_type_are_converted),
        cmocka_unit_test(optional_inputs_can_be_left_out),
        cmocka_unit_test(random_numbers_follow_the_formula),
        cmocka_unit_test(ranks_and_sizes_can_be_read_back),
        cmocka_unit_test(a_narrow_state_is_not_cut_into_single_columns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
