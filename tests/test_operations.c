/* test_operations.c: each operation outside a scan against plain loops, with its derivatives. */
#include "support/expression.h"
#include "support/functions.h"

#include <math.h>
#include <stdio.h>

enum { MOST_AXES = 8 };

/* Up to the first 0. A negative size -n stands for a dimension that is n in the run. */
typedef struct sketch {
    int64_t sizes[MOST_AXES + 1];
} sketch;

typedef struct operation {
    sketch a, b;
    int32_t axis, other_axis;
    const plain_function *function;
} operation;

static int32_t resolve(workbench *bench, sketch shape, int64_t *resolved)
{
    int32_t rank = 0;
    for (; shape.sizes[rank] != 0; rank++) {
        int64_t size = shape.sizes[rank];
        size_t i = 0;
        while (i < bench->dimension_count && bench->sizes[i] != -size)
            i++;
        if (size < 0 && i == bench->dimension_count)
            workbench_dimension(bench, -size);
        resolved[rank] = size < 0 ? bench->handles[i] : size;
    }
    return rank;
}

static operand input_between(workbench *bench, sketch shape, double low, double high)
{
    int64_t resolved[MOST_AXES];
    int32_t rank = resolve(bench, shape, resolved);
    return workbench_input(bench, low, high, rank, resolved);
}

static operand input_of(workbench *bench, sketch shape)
{
    return input_between(bench, shape, -1, 1);
}

/* An element's index along each axis. */
typedef struct place {
    int32_t rank;
    size_t at[MOST_AXES];
} place;

static place place_of(const workbench *bench, operand array, size_t index)
{
    place where = {.rank = anyrnn_rank(array.value)};
    for (int32_t axis = where.rank; axis-- > 0;) {
        size_t size = workbench_axis(bench, array.value, axis);
        where.at[axis] = index % size;
        index /= size;
    }
    return where;
}

static size_t *along(place *where, int32_t axis)
{
    return &where->at[axis < 0 ? axis + where->rank : axis];
}

/* Broadcasts: axes line up at the end, and those of size 1 repeat. */
static double *element(const workbench *bench, operand array, place where)
{
    size_t index = 0;
    for (int32_t axis = -anyrnn_rank(array.value); axis < 0; axis++) {
        size_t size = workbench_axis(bench, array.value, axis);
        index = index * size + (size == 1 ? 0 : *along(&where, axis));
    }
    return &array.data[index];
}

static void assert_operations(const char *name, expression_builder *build, const operation *list,
                              size_t count, const plain_function *function)
{
    for (size_t i = 0; i < count; i++) {
        char numbered[64];
        snprintf(numbered, sizeof numbered, "%s, shapes number %zu", name, i);
        operation op = list[i];
        op.function = function;
        assert_expression(numbered, build, &op, 2);
    }
}

#define ASSERT_OPERATIONS(build, list) assert_operations(#build, build, list, COUNT_OF(list), NULL)

static const operation broadcasts[] = {
    {.a = {{-3, 17}}, .b = {{-3, 17}}},
    {.a = {{-4, -3, 9}}, .b = {{9}}},
    {.a = {{-5, 1}}, .b = {{-5, 33}}},
    {.a = {{4, -19}}, .b = {{-19}}},
    {.a = {{-3, 1, -7}}, .b = {{2, 1}}},
    {.a = {{0}}, .b = {{-21}}},
    {.a = {{0}}, .b = {{0}}},
    {.a = {{2, 1, 2, 1, -3, 1, 2, 1}}, .b = {{2, 1, 2, -3, 2, 1, 3}}},
};

static void build_elementwise(workbench *bench, const void *context)
{
    const operation *op = context;
    anyrnn_elementwise function = op->function->function;
    operand a = input_between(bench, op->a, op->function->low, op->function->high);
    operand b = input_between(bench, op->b, op->function->low, op->function->high);
    operand y = workbench_expect(bench, graph_apply(bench->graph, function, a.value, b.value));
    for (size_t i = 0; i < y.count; i++) {
        place where = place_of(bench, y, i);
        double second = function < ANYRNN_ADD ? 0 : *element(bench, b, where);
        y.data[i] = plain_apply(function, *element(bench, a, where), second);
    }
}

/* A GPU compiles each pairing, so there the functions take turns with the shapes. */
TEST(elementwise_functions_broadcast)
{
    for (size_t i = 0; i < PLAIN_FUNCTION_COUNT; i++)
        assert_operations(plain_functions[i].name, build_elementwise,
                          broadcasts + (testing_a_gpu() ? i % COUNT_OF(broadcasts) : 0),
                          testing_a_gpu() ? 1 : COUNT_OF(broadcasts), &plain_functions[i]);
}

static void build_select(workbench *bench, const void *context)
{
    const operation *op = context;
    anyrnn_graph *graph = bench->graph;
    operand a = input_of(bench, op->a);
    operand b = input_of(bench, op->b);
    operand test = input_of(bench, op->b);
    anyrnn_value *negative = anyrnn_binary(graph, ANYRNN_LESS, test.value, anyrnn_number(graph, 0));
    operand chosen = workbench_expect(bench, anyrnn_select(graph, negative, a.value, b.value));
    operand spread = workbench_expect(bench, anyrnn_broadcast(graph, a.value, b.value));
    assert_int_equal(spread.count, chosen.count);
    for (size_t i = 0; i < chosen.count; i++) {
        place where = place_of(bench, chosen, i);
        chosen.data[i] = *element(bench, *element(bench, test, where) < 0 ? a : b, where);
        spread.data[i] = *element(bench, a, where);
    }
}

TEST(select_and_broadcast)
{
    ASSERT_OPERATIONS(build_select, broadcasts);
}

static void build_products(workbench *bench, const void *context)
{
    const operation *op = context;
    size_t K = op->b.sizes[0], M = op->b.sizes[1];
    operand x = input_of(bench, op->a);
    operand matrix = input_of(bench, op->b);
    operand weight = workbench_variable(bench, -1, 1, ANYRNN_SHAPE((int64_t)M, (int64_t)K));
    operand y = workbench_expect(bench, anyrnn_matmul(bench->graph, x.value, matrix.value));
    operand z = workbench_expect(bench, anyrnn_linear(bench->graph, x.value, weight.value));
    for (size_t i = 0; i < y.count; i++)
        for (size_t k = 0; k < K; k++) {
            y.data[i] += x.data[i / M * K + k] * matrix.data[k * M + i % M];
            z.data[i] += x.data[i / M * K + k] * weight.data[i % M * K + k];
        }
}

TEST(products)
{
    static const operation list[] = {
        {.a = {{9}}, .b = {{9, 11}}},         {.a = {{-7, 1}}, .b = {{1, 17}}},
        {.a = {{-13, 16}}, .b = {{16, 1}}},   {.a = {{-3, 2, -5, 15}}, .b = {{15, 65}}},
        {.a = {{-6, 257}}, .b = {{257, 63}}}, {.a = {{-401, 33}}, .b = {{33, 130}}},
        {.a = {{12, 12}}, .b = {{12, 12}}},
    };
    ASSERT_OPERATIONS(build_products, list);
}

static void build_reductions(workbench *bench, const void *context)
{
    const operation *op = context;
    anyrnn_graph *graph = bench->graph;
    operand x = input_between(bench, op->a, -3, -1); /* so that padding with 0 would win */
    operand sum = workbench_expect(bench, anyrnn_reduce(graph, ANYRNN_SUM, x.value, op->axis));
    operand max = workbench_expect(bench, anyrnn_reduce(graph, ANYRNN_MAX, x.value, op->axis));
    assert_int_equal(anyrnn_size(sum.value, op->axis), 1);
    for (size_t i = 0; i < max.count; i++)
        max.data[i] = -INFINITY;
    for (size_t i = 0; i < x.count; i++) {
        place where = place_of(bench, x, i);
        *element(bench, sum, where) += x.data[i];
        *element(bench, max, where) = fmax(*element(bench, max, where), x.data[i]);
    }
}

TEST(reductions)
{
    static const operation list[] = {
        {.a = {{-9, 17}}, .axis = -1},   {.a = {{-9, 17}}, .axis = 0},
        {.a = {{5, -35}}, .axis = 1},    {.a = {{5, -35}}, .axis = -2},
        {.a = {{-3, 4, -5}}, .axis = 1}, {.a = {{3, -4, 2, 5}}, .axis = 1},
        {.a = {{-9, 1}}, .axis = 1},     {.a = {{-3000}}, .axis = 0},
        {.a = {{-700, 130}}, .axis = 0}, {.a = {{-40, 2100}}, .axis = 1},
    };
    ASSERT_OPERATIONS(build_reductions, list);
}

/* Joins a, b and a again, then cuts across the seams. */
static void build_concat_and_slice(workbench *bench, const void *context)
{
    const operation *op = context;
    operand parts[] = {input_of(bench, op->a), {0}, {0}};
    parts[1] = input_of(bench, op->b);
    parts[2] = parts[0];
    anyrnn_value *values[] = {parts[0].value, parts[1].value, parts[2].value};
    operand whole = workbench_expect(bench, anyrnn_concat(bench->graph, values, 3, op->axis));
    size_t start = 0;
    for (size_t part = 0; part < COUNT_OF(parts); part++) {
        for (size_t i = 0; i < parts[part].count; i++) {
            place where = place_of(bench, parts[part], i);
            *along(&where, op->axis) += start;
            *element(bench, whole, where) = parts[part].data[i];
        }
        start += workbench_axis(bench, values[part], op->axis);
    }
    assert_int_equal(anyrnn_size(whole.value, op->axis), start);
    operand cut = workbench_expect(
        bench, anyrnn_slice(bench->graph, whole.value, op->axis, 1, (int64_t)start - 2));
    for (size_t i = 0; i < cut.count; i++) {
        place where = place_of(bench, cut, i);
        *along(&where, op->axis) += 1;
        cut.data[i] = *element(bench, whole, where);
    }
}

TEST(concat_and_slice)
{
    static const operation list[] = {
        {.a = {{5}}, .b = {{1}}, .axis = 0},
        {.a = {{-4, 17}}, .b = {{-4, 16}}, .axis = -1},
        {.a = {{-4, 1}}, .b = {{-4, 1}}, .axis = 1},
        {.a = {{2, -9}}, .b = {{3, -9}}, .axis = 0},
        {.a = {{-3, 2, 5}}, .b = {{-3, 4, 5}}, .axis = -2},
    };
    ASSERT_OPERATIONS(build_concat_and_slice, list);
}

/* The reshape comes after the transpose, so it can't be mere relabelling of the input. */
static void build_transpose_and_reshape(workbench *bench, const void *context)
{
    const operation *op = context;
    operand x = input_of(bench, op->a);
    operand swapped =
        workbench_expect(bench, anyrnn_transpose(bench->graph, x.value, op->axis, op->other_axis));
    int64_t shape[MOST_AXES];
    int32_t rank = resolve(bench, op->b, shape);
    anyrnn_value *reshaped = anyrnn_reshape(bench->graph, swapped.value, rank, shape);
    operand sines = workbench_expect(bench, anyrnn_unary(bench->graph, ANYRNN_SIN, reshaped));
    for (size_t i = 0; i < swapped.count; i++) {
        place where = place_of(bench, swapped, i);
        place source = where;
        *along(&source, op->axis) = *along(&where, op->other_axis);
        *along(&source, op->other_axis) = *along(&where, op->axis);
        swapped.data[i] = *element(bench, x, source);
        sines.data[i] = sin(swapped.data[i]);
    }
}

TEST(transpose_and_reshape)
{
    static const operation list[] = {
        {.a = {{6, 17}}, .b = {{102}}, .axis = 0, .other_axis = 1},
        {.a = {{-5, 18}}, .b = {{3, 6, -5}}, .axis = -1, .other_axis = 0},
        {.a = {{-3, -7, 4}}, .b = {{-7, -3, 2, 2}}, .axis = 0, .other_axis = 1},
        {.a = {{2, -3, 4, 5}}, .b = {{-3, 40}}, .axis = 0, .other_axis = 2},
        {.a = {{-3, 4}}, .b = {{4, 1, -3}}, .axis = 1, .other_axis = -1},
    };
    ASSERT_OPERATIONS(build_transpose_and_reshape, list);
}

/* Indices repeat, and run past both ends of the table. */
static void build_gather(workbench *bench, const void *context)
{
    const operation *op = context;
    enum { MOST_INDICES = 1000 };
    int32_t *narrow = heap_allocate(&bench->heap, MOST_INDICES, sizeof *narrow);
    int64_t *wide = heap_allocate(&bench->heap, MOST_INDICES, sizeof *wide);
    int64_t rows = op->a.sizes[0];
    for (size_t i = 0; i < MOST_INDICES; i++) {
        narrow[i] = (int32_t)draw_below(&bench->draws, rows + 4) - 2;
        wide[i] = narrow[i] >= rows ? INT64_C(1) << 40 : narrow[i];
    }
    int64_t shape[MOST_AXES];
    int32_t rank = resolve(bench, op->b, shape);
    operand table = input_of(bench, op->a);
    size_t width = table.count / rows;
    for (int is_wide = 0; is_wide <= 1; is_wide++) {
        anyrnn_value *indices =
            is_wide ? workbench_exact_input(bench, ANYRNN_INT64, wide, rank, shape)
                    : workbench_exact_input(bench, ANYRNN_INT32, narrow, rank, shape);
        operand y = workbench_expect(bench, anyrnn_gather(bench->graph, table.value, indices));
        for (size_t i = 0; i < y.count; i++) {
            int64_t row = narrow[i / width];
            row = row < 0 ? 0 : row >= rows ? rows - 1 : row;
            y.data[i] = table.data[row * width + i % width];
        }
    }
}

TEST(gather)
{
    static const operation list[] = {
        {.a = {{5}}, .b = {{-20}}},         {.a = {{7, 17}}, .b = {{-4, -6}}},
        {.a = {{4, 2, 3}}, .b = {{9}}},     {.a = {{3, 9}}, .b = {{0}}},
        {.a = {{50, 130}}, .b = {{-1000}}},
    };
    ASSERT_OPERATIONS(build_gather, list);
}

/* y[i, j] = x[i, j] i / rows + 1.5 j */
static void build_constants(workbench *bench, __attribute__((unused)) const void *context)
{
    enum { ROWS = 6, COLUMNS = 19 };
    anyrnn_graph *graph = bench->graph;
    int64_t rows = workbench_dimension(bench, ROWS);
    operand x = workbench_input(bench, -1, 1, ANYRNN_SHAPE(rows, COLUMNS));
    anyrnn_value *row = anyrnn_reshape(graph, anyrnn_range(graph, rows), ANYRNN_SHAPE(rows, 1));
    anyrnn_value *share = anyrnn_divide(graph, row, anyrnn_count(graph, rows));
    anyrnn_value *filled = anyrnn_full(graph, 1.5, ANYRNN_SHAPE(rows, COLUMNS));
    anyrnn_value *ramp = anyrnn_multiply(graph, filled, anyrnn_range(graph, COLUMNS));
    operand y =
        workbench_expect(bench, anyrnn_add(graph, anyrnn_multiply(graph, x.value, share), ramp));
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLUMNS; j++)
            y.data[i * COLUMNS + j] = x.data[i * COLUMNS + j] * i / ROWS + 1.5 * j;
    workbench_expect(bench, anyrnn_number(graph, 0.1)).data[0] = 0.1;
}

TEST(numbers_counts_and_ranges)
{
    assert_expression("constants", build_constants, NULL, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elementwise_functions_broadcast),
        cmocka_unit_test(select_and_broadcast),
        cmocka_unit_test(products),
        cmocka_unit_test(reductions),
        cmocka_unit_test(concat_and_slice),
        cmocka_unit_test(transpose_and_reshape),
        cmocka_unit_test(gather),
        cmocka_unit_test(numbers_counts_and_ranges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
