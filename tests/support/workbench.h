/* workbench.h: a graph together with data for its leaves, so that tests can run it in one line. */
#ifndef TESTS_WORKBENCH_H
#define TESTS_WORKBENCH_H

#include "harness.h"

enum { MOST_LEAVES = 48, MOST_DIMENSIONS = 8 };

/* A value with its elements: a leaf's data, or what a result should be. */
typedef struct operand {
    anyrnn_value *value;
    double *data;
    size_t count;
} operand;

typedef struct workbench_leaf {
    operand numbers;   /* floating-point leaves, in the graph's type */
    const void *exact; /* other inputs, passed as they are */
    bool is_variable;
} workbench_leaf;

typedef struct workbench {
    anyrnn_type type;
    anyrnn_graph *graph;
    int64_t handles[MOST_DIMENSIONS], sizes[MOST_DIMENSIONS];
    workbench_leaf leaves[MOST_LEAVES];
    operand results[MOST_LEAVES];
    size_t dimension_count, leaf_count, result_count;
    test_draws draws;
    test_heap heap;
} workbench;

workbench workbench_open(anyrnn_type type);
void workbench_close(workbench *bench);

/* A dimension that has `size` in every run. */
int64_t workbench_dimension(workbench *bench, size_t size);
size_t workbench_axis(const workbench *bench, const anyrnn_value *value, int32_t axis);
size_t workbench_elements(const workbench *bench, const anyrnn_value *value);

/* Leaves with random data from `low` to `high`, the same in float32 and float64. */
operand workbench_input(workbench *bench, double low, double high, int32_t rank,
                        const int64_t *shape);
operand workbench_variable(workbench *bench, double low, double high, int32_t rank,
                           const int64_t *shape);
/* An input whose `data` already has its type. */
anyrnn_value *workbench_exact_input(workbench *bench, anyrnn_type type, const void *data,
                                    int32_t rank, const int64_t *shape);

/* Adds a result. The caller fills its data, which start as zeros, with what it should be. */
operand workbench_expect(workbench *bench, anyrnn_value *value);

/* Compiles results [first, end), of which those from `first_deferred` on are deferred. */
anyrnn_program *workbench_compile(const workbench *bench, anyrnn_device *device, size_t first,
                                  size_t first_deferred, size_t end);

typedef struct workbench_run {
    anyrnn_run run;
    test_buffer variables[MOST_LEAVES];
    test_buffer results[MOST_LEAVES]; /* numbered as the bench's */
    void **outputs;                   /* likewise; run.outputs starts out the same */
    test_heap heap;
} workbench_run;

/* Arrays for a run: the leaves' current data, and room for every result. */
workbench_run workbench_bind(const workbench *bench);

/* Runs all results on `device`, and returns them as float64. */
double **workbench_evaluate(workbench *bench, anyrnn_device *device);

/* Asserts that result number `index` of a run is what it should be. */
void assert_result(const workbench *bench, const workbench_run *bound, size_t index);

#endif
