/* expression.c: the full test of a graph: its values and derivatives, however it is run. */
#include "expression.h"

#include "difference.h"

#include <stdio.h>

enum { MOST_ORDERS = 3, MOST_AXES = 8 };

/* Results [starts[k], starts[k + 1]) are those of order k: the gradients of the weighted sum of all
 * the results of order k - 1. */
typedef struct derivatives {
    workbench bench;
    int order;
    size_t starts[MOST_ORDERS + 1];
    operand weights[MOST_LEAVES]; /* of each result */
    size_t sources[MOST_LEAVES];  /* the leaf that each gradient is by */
} derivatives;

static operand draw_weight(workbench *bench, const anyrnn_value *like)
{
    int64_t shape[MOST_AXES] = {0};
    for (int32_t axis = 0; axis < anyrnn_rank(like); axis++)
        shape[axis] = anyrnn_size(like, axis);
    return workbench_input(bench, -1, 1, anyrnn_rank(like), shape);
}

static void add_order(derivatives *all, int order)
{
    workbench *bench = &all->bench;
    anyrnn_value *sources[MOST_LEAVES], *values[MOST_LEAVES], *weights[MOST_LEAVES];
    int32_t source_count = 0, value_count = 0;
    for (size_t i = 0; i < bench->leaf_count; i++)
        if (bench->leaves[i].numbers.data) {
            all->sources[bench->result_count + source_count] = i;
            sources[source_count++] = bench->leaves[i].numbers.value;
        }
    for (size_t i = all->starts[order - 1]; i < all->starts[order]; i++) {
        all->weights[i] = draw_weight(bench, bench->results[i].value);
        values[value_count] = bench->results[i].value;
        weights[value_count++] = all->weights[i].value;
    }
    anyrnn_value *gradients[MOST_LEAVES];
    anyrnn_differentiate(bench->graph, values, weights, value_count, sources, gradients,
                         source_count);
    for (int32_t i = 0; i < source_count; i++)
        assert_int_equal(workbench_expect(bench, gradients[i]).count,
                         workbench_elements(bench, sources[i]));
    all->starts[order + 1] = bench->result_count;
}

static derivatives derive(anyrnn_type type, expression_builder *build, const void *context,
                          int order)
{
    derivatives all = {.bench = workbench_open(type), .order = order};
    build(&all.bench, context);
    all.starts[1] = all.bench.result_count;
    assert_true(all.bench.result_count > 0);
    for (int k = 1; k <= order; k++)
        add_order(&all, k);
    return all;
}

typedef struct order_loss {
    const derivatives *all;
    size_t first, end;
    anyrnn_program *program;
} order_loss;

static double evaluate_order(void *context)
{
    const order_loss *loss = context;
    workbench_run bound = workbench_bind(&loss->all->bench);
    bound.run.outputs += loss->first;
    ASSERT_OK(anyrnn_program_run(loss->program, &bound.run, &test_error));
    double sum = 0;
    for (size_t i = loss->first; i < loss->end; i++)
        sum +=
            weighted_sum(bound.results[i].data, loss->all->weights[i].data, bound.results[i].count);
    heap_release(&bound.heap);
    return sum;
}

/* Takes float64's gradients as what all other runs should give, if finite differences agree. */
static void establish_gradients(derivatives *all, anyrnn_device *device, test_verdict *verdict)
{
    workbench *bench = &all->bench;
    double **results = workbench_evaluate(bench, device);
    for (int order = 1; order <= all->order; order++) {
        order_loss loss = {all, all->starts[order - 1], all->starts[order], NULL};
        loss.program = workbench_compile(bench, device, loss.first, loss.end, loss.end);
        for (size_t i = all->starts[order]; i < all->starts[order + 1]; i++) {
            char name[64];
            snprintf(name, sizeof name, "leaf %zu, order %d", all->sources[i], order);
            operand source = bench->leaves[all->sources[i]].numbers;
            verdict_differences(verdict, name, (loss_function){evaluate_order, &loss}, source.data,
                                results[i], source.count);
            bench->results[i].data = results[i];
        }
        anyrnn_program_destroy(loss.program);
    }
}

static void check_run(const derivatives *all, const operand *expected, anyrnn_device *device,
                      bool deferring, test_verdict *verdict)
{
    const workbench *bench = &all->bench;
    size_t end = bench->result_count;
    size_t first_deferred = deferring ? all->starts[1] : end;
    anyrnn_program *program = workbench_compile(bench, device, 0, first_deferred, end);
    workbench_run bound = workbench_bind(bench);
    bound.run.tape = deferring ? create_tape() : NULL;
    ASSERT_OK(anyrnn_program_run(program, &bound.run, &test_error));
    bound.run.outputs += first_deferred;
    if (deferring)
        ASSERT_OK(anyrnn_program_resume(program, &bound.run, &test_error));
    for (size_t i = 0; i < end; i++) {
        bool is_value = i < all->starts[1];
        char name[96];
        snprintf(name, sizeof name, "%s %zu (%s, %s%s)", is_value ? "result" : "leaf",
                 is_value ? i : all->sources[i], float_type_name(bench->type),
                 describe_device(device).isa, deferring ? ", deferred" : "");
        verdict_compare(verdict, name, is_value ? RESULT_VALUE : RESULT_GRADIENT, bound.results[i],
                        expected[i].data);
    }
    anyrnn_tape_destroy(bound.run.tape);
    heap_release(&bound.heap);
    anyrnn_program_destroy(program);
}

void assert_expression(const char *name, expression_builder *build, const void *context, int order)
{
    device_list list = {0};
    open_tested_devices(&list, 3);
    derivatives precise = derive(ANYRNN_FLOAT64, build, context, order);
    derivatives single = derive(ANYRNN_FLOAT32, build, context, order);
    test_verdict differences = {0}, verdict = {0};
    anyrnn_device *cpu = open_cpu(NULL, 3); /* finite differences take very many runs */
    establish_gradients(&precise, cpu, &differences);
    anyrnn_device_close(cpu);
    for (size_t i = 0; i < list.count; i++)
        for (int deferring = 0; deferring <= (order > 0); deferring++) {
            check_run(&precise, precise.bench.results, list.devices[i], deferring, &verdict);
            check_run(&single, precise.bench.results, list.devices[i], deferring, &verdict);
        }
    workbench_close(&precise.bench);
    workbench_close(&single.bench);
    close_devices(&list);
    if (!verdict_passed(&verdict) || !verdict_passed(&differences))
        fail_test("%s: %s", name, verdict_passed(&verdict) ? differences.failure : verdict.failure);
}
