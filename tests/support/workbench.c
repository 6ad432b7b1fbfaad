/* workbench.c: a graph together with data for its leaves. */
#include "workbench.h"

#include <stdio.h>

workbench workbench_open(anyrnn_type type)
{
    workbench bench = {.type = type, .draws = {.seed = 7}};
    ASSERT_OK(anyrnn_graph_create(type, &bench.graph, &test_error));
    return bench;
}

void workbench_close(workbench *bench)
{
    anyrnn_graph_destroy(bench->graph);
    heap_release(&bench->heap);
}

static const char *numbered(workbench *bench, const char *noun, size_t number)
{
    enum { SIZE = 40 };
    char *name = heap_allocate(&bench->heap, SIZE, 1);
    snprintf(name, SIZE, "%s%zu", noun, number);
    return name;
}

int64_t workbench_dimension(workbench *bench, size_t size)
{
    size_t index = bench->dimension_count++;
    assert_true(index < MOST_DIMENSIONS);
    bench->sizes[index] = (int64_t)size;
    bench->handles[index] = anyrnn_dimension(bench->graph, numbered(bench, "size", index));
    return bench->handles[index];
}

size_t workbench_axis(const workbench *bench, const anyrnn_value *value, int32_t axis)
{
    int64_t size = anyrnn_size(value, axis);
    for (size_t i = 0; i < bench->dimension_count; i++)
        if (size == bench->handles[i])
            return bench->sizes[i];
    assert_true(size > 0);
    return size;
}

size_t workbench_elements(const workbench *bench, const anyrnn_value *value)
{
    size_t count = 1;
    for (int32_t axis = 0; axis < anyrnn_rank(value); axis++)
        count *= workbench_axis(bench, value, axis);
    return count;
}

static operand with_zeros(workbench *bench, anyrnn_value *value)
{
    ASSERT_OK(anyrnn_graph_status(bench->graph, &test_error));
    size_t count = workbench_elements(bench, value);
    return (operand){value, heap_doubles(&bench->heap, NULL, count), count};
}

static void add_leaf(workbench *bench, workbench_leaf leaf)
{
    assert_true(bench->leaf_count < MOST_LEAVES);
    bench->leaves[bench->leaf_count++] = leaf;
}

static operand add_drawn_leaf(workbench *bench, anyrnn_value *value, bool is_variable, double low,
                              double high)
{
    operand numbers = with_zeros(bench, value);
    anyrnn_type grid = bench->type == ANYRNN_FLOAT64 ? ANYRNN_FLOAT32 : bench->type;
    draw_into(&bench->draws, numbers.data, numbers.count, grid, low, high);
    add_leaf(bench, (workbench_leaf){.numbers = numbers, .is_variable = is_variable});
    return numbers;
}

static anyrnn_value *declare_input(workbench *bench, anyrnn_type type, int32_t rank,
                                   const int64_t *shape)
{
    return anyrnn_input(bench->graph, numbered(bench, "leaf", bench->leaf_count), type, rank,
                        shape);
}

operand workbench_input(workbench *bench, double low, double high, int32_t rank,
                        const int64_t *shape)
{
    return add_drawn_leaf(bench, declare_input(bench, bench->type, rank, shape), false, low, high);
}

operand workbench_variable(workbench *bench, double low, double high, int32_t rank,
                           const int64_t *shape)
{
    const char *name = numbered(bench, "leaf", bench->leaf_count);
    return add_drawn_leaf(bench, anyrnn_variable(bench->graph, name, rank, shape), true, low, high);
}

anyrnn_value *workbench_exact_input(workbench *bench, anyrnn_type type, const void *data,
                                    int32_t rank, const int64_t *shape)
{
    anyrnn_value *value = declare_input(bench, type, rank, shape);
    add_leaf(bench, (workbench_leaf){.exact = data});
    return value;
}

operand workbench_expect(workbench *bench, anyrnn_value *value)
{
    assert_true(bench->result_count < MOST_LEAVES);
    operand result = with_zeros(bench, value);
    bench->results[bench->result_count++] = result;
    return result;
}

anyrnn_program *workbench_compile(const workbench *bench, anyrnn_device *device, size_t first,
                                  size_t first_deferred, size_t end)
{
    anyrnn_value *values[MOST_LEAVES];
    for (size_t i = first; i < end; i++)
        values[i] = bench->results[i].value;
    anyrnn_program_options options = {
        .size = sizeof options,
        .outputs = values + first,
        .output_count = (int64_t)(first_deferred - first),
        .deferred = values + first_deferred,
        .deferred_count = (int64_t)(end - first_deferred),
    };
    anyrnn_program *program = NULL;
    ASSERT_OK(anyrnn_program_compile(device, bench->graph, &options, &program, &test_error));
    return program;
}

workbench_run workbench_bind(const workbench *bench)
{
    workbench_run bound = {.run = {.size = sizeof bound.run, .dimensions = bench->sizes}};
    test_heap *heap = &bound.heap;
    const void **inputs = heap_allocate(heap, bench->leaf_count, sizeof *inputs);
    void **variables = heap_allocate(heap, bench->leaf_count, sizeof *variables);
    size_t input_count = 0, variable_count = 0;
    for (size_t i = 0; i < bench->leaf_count; i++) {
        const workbench_leaf *leaf = &bench->leaves[i];
        operand numbers = leaf->numbers;
        if (leaf->is_variable) {
            test_buffer buffer = buffer_to_write(heap, bench->type, numbers.data, numbers.count);
            bound.variables[variable_count] = buffer;
            variables[variable_count++] = buffer.data;
        } else if (numbers.data) {
            inputs[input_count++] =
                buffer_to_read(heap, bench->type, numbers.data, numbers.count).data;
        } else {
            inputs[input_count++] = leaf->exact;
        }
    }
    bound.outputs = heap_allocate(heap, bench->result_count, sizeof *bound.outputs);
    for (size_t i = 0; i < bench->result_count; i++) {
        bound.results[i] = buffer_to_write(heap, bench->type, NULL, bench->results[i].count);
        bound.outputs[i] = bound.results[i].data;
    }
    bound.run.inputs = inputs;
    bound.run.variables = variables;
    bound.run.outputs = bound.outputs;
    return bound;
}

double **workbench_evaluate(workbench *bench, anyrnn_device *device)
{
    size_t count = bench->result_count;
    anyrnn_program *program = workbench_compile(bench, device, 0, count, count);
    workbench_run bound = workbench_bind(bench);
    ASSERT_OK(anyrnn_program_run(program, &bound.run, &test_error));
    double **results = heap_allocate(&bench->heap, count, sizeof *results);
    for (size_t i = 0; i < count; i++) {
        assert_true(buffer_guards_intact(bound.results[i]));
        results[i] = buffer_values(&bench->heap, bound.results[i]);
    }
    heap_release(&bound.heap);
    anyrnn_program_destroy(program);
    return results;
}

void assert_result(const workbench *bench, const workbench_run *bound, size_t index)
{
    test_verdict verdict = {0};
    verdict_compare(&verdict, "value", RESULT_VALUE, bound->results[index],
                    bench->results[index].data);
    if (!verdict_passed(&verdict))
        fail_test("result %zu: %s", index, verdict.failure);
}
