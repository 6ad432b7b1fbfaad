/* test_contractions.c: seeded random contractions and their gradients, against brute force.
 *
 * Elements are small integers, so that ties abound and sums are exact in any order. */
#include "graph/build.h"
#include "graph/contraction.h"
#include "support/brute_force.h"
#include "support/harness.h"

#include <math.h>
#include <string.h>

static int64_t draw_between(test_draws *draws, int64_t low, int64_t high)
{
    return low + (int64_t)draw_below(draws, (size_t)(high - low + 1));
}

/* ---- Contractions of any form */

static plain_index draw_index(test_draws *draws, int variables)
{
    plain_index index = {.divisor = draw_chance(draws, 0.12) ? draw_between(draws, 2, 3) : 1};
    index.size = draw_between(draws, 1, 6);
    index.weights[draw_below(draws, (size_t)variables)] = 1;
    while (draw_chance(draws, 0.35)) {
        size_t variable = draw_below(draws, (size_t)variables);
        index.weights[variable] = draw_between(draws, -2, 3);
    }
    index.constant = draw_chance(draws, 0.3) ? draw_between(draws, -3, 4) : 0;
    return index;
}

typedef struct index_list {
    plain_index *items[(THE_RESULT + 1) * MOST_RANK + MOST_BOUNDS];
    int count;
} index_list;

static index_list all_indices(plain_contraction *of)
{
    index_list list = {0};
    for (int a = 0; a <= THE_RESULT; a++)
        for (int axis = 0; axis < of->arrays[a].rank; axis++)
            list.items[list.count++] = &of->arrays[a].axes[axis];
    for (int c = 0; c < of->constraint_count; c++)
        list.items[list.count++] = &of->constraints[c];
    return list;
}

/* Brute force needs some index that has the variable alone. */
static void bound_variable(test_draws *draws, plain_contraction *of, int variable)
{
    index_list list = all_indices(of);
    const plain_index *bound = NULL;
    for (int i = 0; i < list.count; i++) {
        plain_index alone = {.weights = {0}};
        alone.weights[variable] = 1;
        if (memcmp(alone.weights, list.items[i]->weights, sizeof alone.weights) == 0)
            bound = list.items[i];
    }
    if (!bound) {
        plain_index added = {.constant = draw_between(draws, -1, 3), .divisor = 1};
        added.size = draw_between(draws, 1, 7);
        added.weights[variable] = 1;
        of->constraints[of->constraint_count] = added;
        bound = &of->constraints[of->constraint_count++];
    }
    of->low[variable] = -bound->constant;
    of->high[variable] = bound->size * bound->divisor - bound->constant;
}

static plain_contraction draw_any(test_draws *draws)
{
    static const plain_term terms[] = {TERM_COPY, TERM_COPY,  TERM_TIMES, TERM_TIMES,
                                       TERM_PLUS, TERM_EQUAL, TERM_WHERE};
    plain_contraction made = {.aggregation = "+++*><="[draw_below(draws, 7)]};
    made.term = DRAW_FROM(draws, terms);
    made.variable_count = (int)draw_between(draws, 1, MOST_BOUNDS - 1);
    for (int a = 0; a <= THE_RESULT; a++)
        if (a == THE_RESULT || a < plain_operand_count(&made))
            made.arrays[a].rank = (int)draw_between(draws, a == 0, a == 1 || a == 2 ? 2 : 3);
    made.constraint_count = draw_chance(draws, 0.25);
    index_list list = all_indices(&made);
    for (int i = 0; i < list.count; i++)
        *list.items[i] = draw_index(draws, made.variable_count);
    for (int v = 0; v < made.variable_count; v++)
        bound_variable(draws, &made, v);
    return made;
}

/* Adding one variable to another visits the same assignments, but hides the indices that bound
 * them.
 */
static void disguise(test_draws *draws, plain_contraction *of)
{
    index_list list = all_indices(of);
    while (of->variable_count > 1 && draw_chance(draws, 0.4)) {
        size_t to = draw_below(draws, (size_t)of->variable_count);
        size_t from = (to + 1) % (size_t)of->variable_count;
        int64_t factor = draw_between(draws, -2, 2);
        for (int i = 0; i < list.count; i++)
            list.items[i]->weights[to] += factor * list.items[i]->weights[from];
    }
}

/* ---- Products: each variable is an axis of some arrays, or slides a window along another's */

static plain_index *add_axis(test_draws *draws, plain_array *to, int variable, int64_t size)
{
    if (to->rank == MOST_RANK)
        return NULL;
    int place = draw_chance(draws, 0.6) ? to->rank : (int)draw_below(draws, (size_t)to->rank + 1);
    memmove(&to->axes[place + 1], &to->axes[place],
            (size_t)(to->rank++ - place) * sizeof *to->axes);
    to->axes[place] = (plain_index){.divisor = 1, .size = size};
    to->axes[place].weights[variable] = 1;
    return &to->axes[place];
}

static void add_variable(test_draws *draws, plain_contraction *to, const char *arrays, int64_t size)
{
    for (const char *a = arrays; *a; a++)
        if (to->arrays[*a - '0'].rank == MOST_RANK)
            return;
    int variable = to->variable_count++;
    to->high[variable] = size - 1;
    for (const char *a = arrays; *a; a++)
        add_axis(draws, &to->arrays[*a - '0'], variable, size);
}

static void add_window(test_draws *draws, plain_contraction *to)
{
    int position = to->variable_count;
    int64_t stride = draw_between(draws, 1, 2);
    int64_t length = draw_between(draws, 2, 6);
    int64_t width = draw_between(draws, 2, 3);
    add_variable(draws, to, "3", length);
    add_variable(draws, to, "1", width);
    plain_index *sliding = add_axis(draws, &to->arrays[0], position, stride * length + 1);
    sliding->weights[position] = stride;
    sliding->weights[position + 1] = draw_chance(draws, 0.7) ? 1 : draw_between(draws, -1, 2);
    sliding->constant = draw_between(draws, -1, 0);
}

static plain_contraction draw_product(test_draws *draws)
{
    static const char *const roles[] = {"013", "03", "01", "13"}; /* batch, row, depth, column */
    static const int64_t sizes[] = {1, 2, 3, 4, 5, 7, 16, 19};
    static const int64_t past_a_piece[] = {200, 530, 1100};
    plain_contraction made = {.aggregation = '+', .term = TERM_TIMES};
    int windows = draw_chance(draws, 0.5) ? (int)draw_between(draws, 1, 2) : 0;
    int64_t work = windows ? 40 * windows * windows : 1;
    for (int w = 0; w < windows; w++)
        add_window(draws, &made);
    for (int turn = 0; turn < 8 && made.variable_count < MOST_VARIABLES; turn++) {
        int64_t size =
            draw_chance(draws, 0.1) ? DRAW_FROM(draws, past_a_piece) : DRAW_FROM(draws, sizes);
        if (!draw_chance(draws, turn < 4 && turn > 0 ? 0.9 : 0.3))
            continue;
        size = work * size > 100000 ? 2 : size;
        work *= size;
        add_variable(draws, &made, roles[turn % 4], size);
    }
    return made;
}

/* ---- Contractions of rows, as cells have them */

static plain_contraction draw_rows(test_draws *draws)
{
    plain_contraction made = {.aggregation = "++><"[draw_below(draws, 4)]};
    made.term = (plain_term)draw_below(draws, TERM_WHERE + 1);
    int64_t height = draw_between(draws, 1, 4);
    int64_t width = draw_between(draws, 1, 20);
    plain_index row = {{1}, 0, 1, height};
    plain_index column = {{0, 1}, 0, 1, width};
    made.variable_count = 2;
    made.high[0] = height;
    made.high[1] = width;
    made.arrays[0] = (plain_array){2, {row, column}};
    for (int a = 1; a < plain_operand_count(&made); a++) {
        plain_index own = column;
        own.weights[1] = draw_chance(draws, 0.7);
        own.constant = draw_between(draws, 0, 2);
        own.size += own.constant;
        made.arrays[a] =
            draw_chance(draws, 0.5) ? (plain_array){2, {row, own}} : (plain_array){1, {own}};
    }
    plain_index last = draw_chance(draws, 0.5) ? column : (plain_index){.divisor = 1, .size = 1};
    made.arrays[THE_RESULT] = (plain_array){(int)draw_between(draws, 1, 2), {row, last}};
    return made;
}

/* ---- The same in the library */

typedef struct trial {
    plain_contraction plain;
    anyrnn_type type;
    anyrnn_graph *graph;
    test_draws *draws;
    test_heap heap;
    int64_t varying_size; /* axes of this size are a dimension; 0 for none */
    const void *inputs[THE_RESULT + 2];
    int input_count;
} trial;

static affine affine_of(const trial *run, const plain_index *index)
{
    affine made = {.constant = index->constant, .divisor = index->divisor};
    memcpy(made.of_index, index->weights, sizeof index->weights);
    if (run->varying_size && index->constant > 0) {
        made.of_dimension[0] = 1;
        made.constant -= run->varying_size;
    }
    return made;
}

static shape shape_of(const trial *run, const plain_array *array, affine *indices)
{
    shape made = {array->rank};
    for (int axis = 0; axis < array->rank; axis++) {
        made.sizes[axis] =
            array->axes[axis].size == run->varying_size ? -1 : array->axes[axis].size;
        indices[axis] = affine_of(run, &array->axes[axis]);
    }
    return made;
}

static node *add_input(trial *run, anyrnn_type type, const shape *of, const double *values,
                       size_t count)
{
    int16_t *integers = heap_allocate(&run->heap, count, sizeof *integers);
    for (size_t i = 0; i < count; i++)
        integers[i] = (int16_t)values[i];
    run->inputs[run->input_count++] =
        type == ANYRNN_INT16 ? integers : buffer_to_read(&run->heap, type, values, count).data;
    return anyrnn_input(run->graph, "x", type, (int32_t)of->rank, of->sizes);
}

/* NULL if the graph has failed. `leaves` gets the operands, the default and the result's weights.
 */
static node *build(trial *run, const plain_contraction *of, node **leaves)
{
    static const int functions[] = {FN_COPY, ANYRNN_MULTIPLY, ANYRNN_ADD, ANYRNN_EQUAL,
                                    FN_WHERE_EQUAL};
    static const char aggregations[] = "+*><=";
    static contraction form;
    form = (contraction){(aggregation)(strchr(aggregations, of->aggregation) - aggregations),
                         functions[of->term],
                         run->type == ANYRNN_INT16 ? ANYRNN_INT64 : run->type,
                         of->variable_count,
                         plain_operand_count(of),
                         of->constraint_count};
    for (int c = 0; c < of->constraint_count; c++)
        form.constraints[c] = (constraint){affine_of(run, &of->constraints[c]),
                                           {.constant = of->constraints[c].size}};
    for (int a = 0; a < form.operand_count; a++) {
        shape own = shape_of(run, &of->arrays[a], form.operands[a]);
        leaves[a] =
            add_input(run, run->type, &own, of->arrays[a].values, plain_elements(&of->arrays[a]));
    }
    const plain_array *result = &of->arrays[THE_RESULT];
    shape made = shape_of(run, result, form.result);
    if (of->defaults)
        leaves[form.operand_count] =
            add_input(run, run->type, &made, of->defaults, plain_elements(result));
    leaves[THE_RESULT + 1] =
        add_input(run, run->graph->type, &made, result->gradient, plain_elements(result));
    if (setjmp(run->graph->scope->escape))
        return NULL;
    return ar_contract(run->graph, &form, leaves, leaves[form.operand_count], &made);
}

static double *draw_integers(trial *run, const plain_array *like)
{
    /* A product's many factors must not overflow. */
    int64_t most = run->plain.aggregation == '*' ? 1 : 3;
    double *values = heap_doubles(&run->heap, NULL, plain_elements(like));
    for (size_t i = 0; i < plain_elements(like); i++)
        values[i] =
            (double)draw_between(run->draws, run->plain.term == TERM_PLUS ? 0 : -most, most);
    return values;
}

static void assert_computes(trial *run, anyrnn_device *device, node **outputs,
                            const double *const *expected, const size_t *counts, int count)
{
    anyrnn_type type = run->graph->type;
    anyrnn_program *program = NULL;
    anyrnn_program_options options = {sizeof options, .outputs = outputs, .output_count = count};
    ASSERT_OK(anyrnn_program_compile(device, run->graph, &options, &program, &test_error));
    test_buffer results[THE_RESULT + 2];
    void *arrays[THE_RESULT + 2];
    for (int i = 0; i < count; i++) {
        results[i] = buffer_to_write(&run->heap, type, NULL, counts[i]);
        arrays[i] = results[i].data;
    }
    anyrnn_run bound = {sizeof bound, &run->varying_size, run->inputs, .outputs = arrays};
    ASSERT_OK(anyrnn_program_run(program, &bound, &test_error));
    anyrnn_program_destroy(program);

    /* Only the shares of tied maxima are not whole, and only 16 bits round a whole number. */
    double tolerance = type == ANYRNN_FLOAT16 ? 2e-3 : type == ANYRNN_FLOAT32 ? 1e-5 : 1e-13;
    for (int i = 0; i < count; i++) {
        const double *got = buffer_values(&run->heap, results[i]);
        assert_true(buffer_guards_intact(results[i]));
        for (size_t n = 0; n < counts[i]; n++)
            if (!(fabs(got[n] - expected[i][n]) <= tolerance * fmax(1, fabs(expected[i][n]))))
                fail_test("seed %d, output %d, element %zu: %g, expected %g", (int)run->draws->seed,
                          i, n, got[n], expected[i][n]);
    }
}

static void compare(trial *run, anyrnn_device *device, node *result, node **leaves)
{
    const plain_contraction *plain = &run->plain;
    int operands = plain_operand_count(plain);
    node *outputs[THE_RESULT + 2] = {result};
    const double *expected[THE_RESULT + 2] = {plain->arrays[THE_RESULT].values};
    size_t counts[THE_RESULT + 2] = {plain_elements(&plain->arrays[THE_RESULT])};
    bool has_gradient = strchr(operands == 1 ? "+=<>" : "+=", plain->aggregation);
    int gradients = has_gradient ? operands + (plain->defaults != NULL) : 0;
    for (int i = 0; i < gradients; i++) {
        expected[1 + i] = i < operands ? plain->arrays[i].gradient : plain->default_gradient;
        counts[1 + i] = i < operands ? plain_elements(&plain->arrays[i]) : counts[0];
    }
    if (gradients > 0)
        anyrnn_differentiate(run->graph, &result, &leaves[THE_RESULT + 1], 1, leaves, outputs + 1,
                             gradients);
    assert_computes(run, device, outputs, expected, counts, 1 + gradients);
}

/* Returns whether the library took the contraction, which it need not if that is an assignment. */
static bool check(plain_contraction drawn, test_draws *draws, anyrnn_device *device)
{
    static const anyrnn_type types[] = {ANYRNN_FLOAT32, ANYRNN_FLOAT32, ANYRNN_FLOAT64,
                                        ANYRNN_FLOAT16, ANYRNN_INT16};
    trial run = {drawn, DRAW_FROM(draws, types), .draws = draws};
    plain_array *arrays = run.plain.arrays;
    for (int a = 0; a < plain_operand_count(&drawn); a++)
        arrays[a].values = draw_integers(&run, &arrays[a]);
    arrays[THE_RESULT].gradient = draw_integers(&run, &arrays[THE_RESULT]);
    if (draw_chance(draws, 0.2))
        run.plain.defaults = draw_integers(&run, &arrays[THE_RESULT]);
    if (draw_chance(draws, 0.3))
        run.varying_size = arrays[0].axes[draw_below(draws, MOST_RANK)].size;
    int most_terms = brute_force(&run.plain, &run.heap);
    bool may_overflow = drawn.aggregation == '*' && drawn.term == TERM_PLUS && most_terms > 15;

    plain_contraction given = run.plain;
    disguise(draws, &given);
    ASSERT_OK(anyrnn_graph_create(run.type == ANYRNN_INT16 ? ANYRNN_FLOAT32 : run.type, &run.graph,
                                  &test_error));
    anyrnn_dimension(run.graph, "size");
    node *leaves[THE_RESULT + 2] = {0};
    node *result = build(&run, &given, leaves);
    if (drawn.aggregation == '=' && (most_terms > 1 || !result))
        ASSERT_INVALID(anyrnn_graph_status(run.graph, &test_error), "assigned twice");
    else if (!may_overflow)
        compare(&run, device, result, leaves);
    anyrnn_graph_destroy(run.graph);
    heap_release(&run.heap);
    return result != NULL;
}

/* A GPU has to compile each one, and so gets a sample. */
static void check_many(plain_contraction (*draw)(test_draws *), uint64_t first_seed, int count)
{
    device_list list = {0};
    open_tested_devices(&list, 3);
    int tried = 0;
    int taken = 0;
    for (size_t i = 0; i < (size_t)(testing_a_gpu() ? count / 8 : count); i++) {
        test_draws draws = {first_seed + i};
        if (!is_in_this_part(i))
            continue;
        plain_contraction drawn = draw(&draws);
        tried++;
        taken += check(drawn, &draws, list.devices[i % list.count]);
    }
    close_devices(&list);
    assert_true(taken > tried / 2);
}

TEST(any_contraction_matches_brute_force)
{
    check_many(draw_any, 100000, 4000);
}

TEST(products_and_convolutions_match_brute_force)
{
    check_many(draw_product, 200000, 1200);
}

TEST(contractions_of_rows_match_brute_force)
{
    check_many(draw_rows, 300000, 600);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_contraction_matches_brute_force),
        cmocka_unit_test(products_and_convolutions_match_brute_force),
        cmocka_unit_test(contractions_of_rows_match_brute_force),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
