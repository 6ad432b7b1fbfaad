/* test_random_cells.c [COUNT [FIRST]]: seeded random cells in random scans, against plain loops. */
#include "evaluation.h"
#include "support/plain_scan.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static size_t cell_count = 300, first_cell;

typedef enum run_mode { INFERENCE, FROZEN, ONE_RUN, DEFERRED } run_mode;

typedef struct random_trial {
    recipe_problem problem;
    workbench bench;
    anyrnn_scan_options options;
    anyrnn_scan *scan;
    anyrnn_value *column; /* any value of width 1 in the scan */
    anyrnn_value *values[MOST_TERMS], *leaves[MOST_TERMS];
    int sources[MOST_LEAVES]; /* for each result: the leaf that it is the gradient of */
    size_t first_gradient;
    run_mode mode;
    uint64_t skipped; /* a bit for each result */
} random_trial;

/* ---- The graph */

static operand declare_sequence(random_trial *trial, int64_t width)
{
    const anyrnn_scan_options *options = &trial->options;
    const test_sequences *sequences = &trial->problem.sequences;
    const int64_t shapes[][3] = {[ANYRNN_TIME_MAJOR] = {options->steps, options->batch, width},
                                 [ANYRNN_BATCH_MAJOR] = {options->batch, options->steps, width},
                                 [ANYRNN_PACKED] = {options->tokens, width}};
    operand made = workbench_input(&trial->bench, -1, 1, options->layout == ANYRNN_PACKED ? 2 : 3,
                                   shapes[options->layout]);
    for (size_t i = 0; i < made.count; i++)
        if (!sequences_is_real(sequences, sequences->tokens[i / width]))
            made.data[i] = NAN;
    return made;
}

static anyrnn_value *build_leaf(random_trial *trial, int index, bool reverse)
{
    workbench *bench = &trial->bench;
    const term *of = &trial->problem.recipe.terms[index];
    int64_t width = (int64_t)of->width, shape[] = {width, (int64_t)of->depth};
    double bound = of->depth ? 2 / sqrt((double)(of->width + of->depth)) : 1;
    operand leaf = of->kind == TERM_READ ? declare_sequence(trial, width)
                   : of->kind <= TERM_STATE
                       ? workbench_input(bench, -1, 1, ANYRNN_SHAPE(trial->options.batch, width))
                       : (draw_chance(&bench->draws, 0.8) ? workbench_variable : workbench_input)(
                             bench, -bound, bound, of->depth ? 2 : 1, shape);
    trial->leaves[index] = leaf.value;
    trial->problem.leaves[index] = leaf.data;
    if (of->kind == TERM_READ)
        return anyrnn_scan_read(bench->graph, trial->scan, leaf.value);
    if (of->kind == TERM_HELD)
        return anyrnn_scan_hold(bench->graph, trial->scan, leaf.value);
    if (of->kind == TERM_STATE)
        return anyrnn_scan_state(bench->graph, trial->scan, leaf.value, reverse);
    return leaf.value;
}

/* A term of numbers and vectors alone is outside the scan, where it stays for as long as it can. */
static anyrnn_value *with_rank(const random_trial *trial, int index, int32_t rank)
{
    anyrnn_value *value = trial->values[index];
    return anyrnn_rank(value) < rank ? anyrnn_broadcast(trial->bench.graph, value, trial->column)
                                     : value;
}

static anyrnn_value *build_term(const random_trial *trial, const term *of)
{
    anyrnn_graph *graph = trial->bench.graph;
    int first = of->operands[0], second = of->operands[1];
    anyrnn_value *a = trial->values[first], *b = trial->values[second];
    switch (of->kind) {
    case TERM_MAP:
        return of->operand_count == 1 ? anyrnn_unary(graph, of->function, a)
                                      : anyrnn_binary(graph, of->function, a, b);
    case TERM_SELECT:
        return anyrnn_select(graph, a, b, trial->values[of->operands[2]]);
    case TERM_LINEAR:
        return anyrnn_linear(graph, with_rank(trial, first, 1), b);
    case TERM_MATMUL:
        return anyrnn_matmul(graph, with_rank(trial, first, 1), b);
    case TERM_REDUCE:
        return anyrnn_reduce(graph, of->function, with_rank(trial, first, 1), -1);
    case TERM_SLICE:
        return anyrnn_slice(graph, a, -1, (int64_t)of->start, (int64_t)of->width);
    case TERM_CONCAT: {
        int32_t rank = anyrnn_rank(a) == 1 && anyrnn_rank(b) == 1 ? 1 : 2;
        a = with_rank(trial, first, rank);
        return anyrnn_concat(graph, (anyrnn_value *[]){a, with_rank(trial, second, rank)}, 2, -1);
    }
    default:
        return anyrnn_number(graph, of->number);
    }
}

static void build_cell(random_trial *trial)
{
    const cell_recipe *recipe = &trial->problem.recipe;
    workbench *bench = &trial->bench;
    anyrnn_graph *graph = bench->graph;
    trial->scan = anyrnn_scan_create(graph, &trial->options);
    trial->column = anyrnn_scan_hold(graph, trial->scan,
                                     anyrnn_full(graph, 0, ANYRNN_SHAPE(trial->options.batch, 1)));
    for (int pass = 0; pass < recipe->pass_count; pass++)
        for (int i = recipe->passes[pass].first; i < recipe->passes[pass].end; i++)
            trial->values[i] = recipe->terms[i].kind <= TERM_MATRIX
                                   ? build_leaf(trial, i, recipe->passes[pass].reverse)
                                   : build_term(trial, &recipe->terms[i]);
    for (int i = 0; i < recipe->written_count; i++)
        workbench_expect(bench, anyrnn_scan_write(graph, with_rank(trial, recipe->written[i], 2)));
    for (int i = 0; i < recipe->term_count; i++)
        if (recipe->terms[i].kind == TERM_STATE)
            workbench_expect(bench, anyrnn_scan_carry(graph, trial->values[i],
                                                      with_rank(trial, recipe->terms[i].next, 2)));
}

static void build_gradients(random_trial *trial)
{
    workbench *bench = &trial->bench;
    anyrnn_value *results[MOST_LEAVES], *weights[MOST_LEAVES];
    anyrnn_value *leaves[MOST_LEAVES], *gradients[MOST_LEAVES];
    trial->first_gradient = bench->result_count;
    for (size_t i = 0; i < bench->result_count; i++) {
        anyrnn_value *result = results[i] = bench->results[i].value;
        int64_t shape[] = {anyrnn_size(result, 0), anyrnn_size(result, 1), anyrnn_size(result, 2)};
        operand weight = workbench_input(bench, -1, 1, anyrnn_rank(result), shape);
        weights[i] = weight.value;
        trial->problem.weights[i] = weight.data;
    }
    int32_t count = 0;
    for (int i = 0; i < trial->problem.recipe.term_count && trial->mode >= ONE_RUN; i++)
        if (trial->leaves[i] && (count == 0 || draw_chance(&bench->draws, 0.85))) {
            trial->sources[trial->first_gradient + count] = i;
            leaves[count++] = trial->leaves[i];
        }
    if (count > 0)
        anyrnn_differentiate(bench->graph, results, weights, (int32_t)trial->first_gradient, leaves,
                             gradients, count);
    for (int32_t i = 0; i < count; i++)
        workbench_expect(bench, gradients[i]);
}

/* ---- Drawing */

typedef struct range {
    size_t least, most;
} range;

static size_t draw_in(test_draws *draws, range from)
{
    return from.least + draw_below(draws, from.most - from.least + 1);
}

static void draw_trial(random_trial *trial, anyrnn_type type, test_draws draws)
{
    /* Steps, batch and width. The last three make several chunks, lanes and a team. */
    static const range sizes[][3] = {
        {{1, 6}, {1, 5}, {1, 6}},    {{2, 7}, {1, 8}, {2, 9}},     {{2, 7}, {1, 8}, {2, 9}},
        {{2, 6}, {1, 14}, {14, 34}}, {{2, 6}, {1, 14}, {14, 34}},  {{2, 5}, {1, 7}, {60, 70}},
        {{50, 140}, {3, 8}, {2, 6}}, {{2, 4}, {60, 160}, {4, 20}}, {{2, 4}, {1, 5}, {150, 260}}};
    static const run_mode modes[] = {INFERENCE, FROZEN,   ONE_RUN,  ONE_RUN,
                                     DEFERRED,  DEFERRED, DEFERRED, ONE_RUN};
    *trial = (random_trial){.bench = workbench_open(type)};
    workbench *bench = &trial->bench;
    trial->mode = DRAW_FROM(&draws, modes);
    const range *size = DRAW_FROM(&draws, sizes);
    size_t steps = draw_in(&draws, size[0]);
    size_t batch = draw_in(&draws, size[1]);
    size_t width = draw_in(&draws, size[2]);
    draw_recipe(&trial->problem.recipe, width, float_type_bytes(type) == 2, &draws);
    anyrnn_layout layout = (anyrnn_layout)draw_below(&draws, 3);
    unsigned features = layout == ANYRNN_PACKED ? WITH_LENGTHS : 0;
    features |= (unsigned)draw_below(&draws, FIRST_LAYER_FEATURE) & WITH_RAGGED;
    trial->problem.sequences = sequences_draw(steps, batch, layout, features, &draws, &bench->heap);
    if (draw_chance(&draws, 0.35))
        trial->skipped = draw_below(&draws, UINT32_MAX);
    bool fixed_sizes = draw_chance(&draws, 0.2);
    bench->draws = draws;
    trial->options = scan_options_for(bench, &trial->problem.sequences, fixed_sizes);
    build_cell(trial);
    build_gradients(trial);
}

static const double *answer_for(const random_trial *trial, const recipe_answer *answer, size_t i)
{
    return i < trial->first_gradient ? answer->results[i] : answer->gradients[trial->sources[i]];
}

static void compare(const random_trial *trial, size_t index, test_buffer actual,
                    const recipe_answer *expected, test_verdict *verdict)
{
    bool is_value = index < trial->first_gradient;
    char name[32];
    snprintf(name, sizeof name, is_value ? "result %d" : "v%d",
             is_value ? (int)index : trial->sources[index]);
    verdict_compare(verdict, name, is_value ? RESULT_VALUE : RESULT_GRADIENT, actual,
                    answer_for(trial, expected, index));
}

/* A cell that blows up, cancels or lands on a corner has no answer within the usual tolerances. It
 * is known by the plain loops alone: they miss their own answer when their rounding is coarse. */
static bool is_well_conditioned(random_trial *trial, const recipe_answer *exact)
{
    static const double noises[] = {[ANYRNN_FLOAT32] = 2e-6,
                                    [ANYRNN_FLOAT64] = 1e-13,
                                    [ANYRNN_FLOAT16] = 1e-3,
                                    [ANYRNN_BFLOAT16] = 8e-3};
    workbench *bench = &trial->bench;
    if (exact->margin < noises[bench->type] || exact->largest > 1e4) /* float16 ends at 65504 */
        return false;
    recipe_answer noisy = evaluate_recipe(&trial->problem, noises[bench->type], &bench->heap);
    test_verdict verdict = {0};
    for (size_t i = 0; i < bench->result_count; i++)
        compare(trial, i,
                buffer_to_write(&bench->heap, bench->type, answer_for(trial, &noisy, i),
                                bench->results[i].count),
                exact, &verdict);
    return verdict_passed(&verdict);
}

static recipe_answer draw_fair_trial(random_trial *trial, size_t seed)
{
    static const anyrnn_type types[] = {ANYRNN_FLOAT32, ANYRNN_FLOAT64, ANYRNN_FLOAT32,
                                        ANYRNN_FLOAT16, ANYRNN_FLOAT32, ANYRNN_FLOAT64,
                                        ANYRNN_BFLOAT16};
    for (uint64_t attempt = 0; attempt < 100; attempt++) {
        draw_trial(trial, types[seed % COUNT_OF(types)], (test_draws){seed << 8 | attempt});
        recipe_answer exact = evaluate_recipe(&trial->problem, 0, &trial->bench.heap);
        if (is_well_conditioned(trial, &exact))
            return exact;
        workbench_close(&trial->bench);
    }
    fail_test("cell %zu: the plain loops can't repeat their own answers", seed);
}

/* ---- Running */

static anyrnn_status compile(const random_trial *trial, anyrnn_device *device, size_t outputs,
                             workbench_run *bound, anyrnn_program **program)
{
    const workbench *bench = &trial->bench;
    anyrnn_value *values[MOST_LEAVES];
    for (size_t i = 0; i < bench->result_count; i++)
        values[i] = bench->results[i].value;
    anyrnn_program_options options = {.size = sizeof options,
                                      .outputs = values,
                                      .output_count = (int64_t)outputs,
                                      .deferred = values + outputs,
                                      .deferred_count = (int64_t)(bench->result_count - outputs)};
    if (trial->mode == FROZEN) {
        options.frozen = (const void *const *)bound->run.variables;
        bound->run.variables = NULL;
    }
    return anyrnn_program_compile(device, bench->graph, &options, program, &test_error);
}

static void run_trial(const random_trial *trial, anyrnn_device *device,
                      const recipe_answer *expected, test_verdict *verdict)
{
    const workbench *bench = &trial->bench;
    bool defers = trial->mode == DEFERRED;
    size_t outputs = defers ? trial->first_gradient : bench->result_count;
    workbench_run bound = workbench_bind(bench);
    for (size_t i = 0; i < bench->result_count; i++)
        if (trial->skipped >> i & 1)
            bound.outputs[i] = NULL;
    bound.run.tape = defers ? create_tape() : NULL;
    anyrnn_program *program = NULL;
    anyrnn_status status = compile(trial, device, outputs, &bound, &program);
    if (status == ANYRNN_OK)
        status = anyrnn_program_run(program, &bound.run, &test_error);
    bound.run.outputs += outputs;
    if (status == ANYRNN_OK && defers)
        status = anyrnn_program_resume(program, &bound.run, &test_error);
    for (size_t i = 0; verdict_status(verdict, status, &test_error) && i < bench->result_count; i++)
        if (bound.outputs[i])
            compare(trial, i, bound.results[i], expected, verdict);
    anyrnn_program_destroy(program);
    anyrnn_tape_destroy(bound.run.tape);
    heap_release(&bound.heap);
}

static bool try_cell(size_t seed, const device_list *list)
{
    static const char *const modes[] = {"inference", "frozen", "one run", "deferred"};
    static random_trial trial;
    recipe_answer expected = draw_fair_trial(&trial, seed);
    const test_sequences *scan = &trial.problem.sequences;
    printf("cell %zu: %d terms, %s, %s, %zu steps of %zu rows, layout %d%s%s%s%s\n", seed,
           trial.problem.recipe.term_count, float_type_name(trial.bench.type), modes[trial.mode],
           scan->steps, scan->batch, (int)scan->layout, scan->lengths ? ", lengths" : "",
           scan->mask ? ", mask" : "", scan->reset ? ", resets" : "",
           trial.skipped ? ", some results" : "");
    fflush(stdout); /* in case it crashes */
    test_verdict verdict = {0};
    for (size_t i = 0; i < list->count && verdict_passed(&verdict); i++) {
        run_trial(&trial, list->devices[i], &expected, &verdict);
        if (!verdict_passed(&verdict)) {
            printf("FAILED cell %zu, %s: %s\n", seed, describe_device(list->devices[i]).isa,
                   verdict.failure);
            print_recipe(&trial.problem.recipe);
        }
    }
    workbench_close(&trial.bench);
    return verdict_passed(&verdict);
}

TEST(random_cells_match_plain_loops)
{
    device_list list = {0};
    open_tested_devices(&list, 3);
    size_t tried = 0, failed = 0;
    for (size_t seed = first_cell; seed < first_cell + cell_count; seed++)
        if (is_in_this_part(seed)) {
            tried++;
            failed += !try_cell(seed, &list);
        }
    close_devices(&list);
    assert_true(tried > 0);
    assert_int_equal(failed, 0);
}

int main(int count, char **words)
{
    if (count > 1)
        cell_count = strtoul(words[1], NULL, 10);
    if (count > 2)
        first_cell = strtoul(words[2], NULL, 10);
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_cells_match_plain_loops)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
