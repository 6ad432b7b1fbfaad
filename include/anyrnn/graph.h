/* graph.h: build expressions around a scan, differentiate them, compile and run them.
 *
 * The built-in layers are made with these calls, so a cell of your own gets the same kernels.
 *
 * Builder calls return NULL on failure, and do nothing once the graph has failed. So build without
 * checking: anyrnn_program_compile or anyrnn_graph_status reports the first failure.
 * A graph belongs to one thread at a time, and owns its values and scans.
 */
#ifndef ANYRNN_GRAPH_H
#define ANYRNN_GRAPH_H

#include <anyrnn/base.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct anyrnn_graph anyrnn_graph;
typedef struct anyrnn_value anyrnn_value;

/* `type` is a floating-point type: that of variables and outputs. Arithmetic is float64 in a
 * float64 graph and float32 in any other; inputs are converted to that when read. */
ANYRNN_API anyrnn_status anyrnn_graph_create(anyrnn_type type, anyrnn_graph **graph,
                                             anyrnn_error *error);
ANYRNN_API void anyrnn_graph_destroy(anyrnn_graph *graph);
ANYRNN_API anyrnn_status anyrnn_graph_status(const anyrnn_graph *graph, anyrnn_error *error);

/* ---- Shapes have up to 8 axes. Each is a fixed size from 1 up, or a dimension. */

/* A size that is given with each run, such as steps or batch. Returns its handle, which is negative
 * and stands in shapes; 0 on failure. */
ANYRNN_API int64_t anyrnn_dimension(anyrnn_graph *graph, const char *name);

/* Spells the two arguments `rank, sizes` in C. For a scalar, pass `0, NULL`. */
#define ANYRNN_SHAPE(...)                                                                          \
    (int32_t)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), ((const int64_t[]){__VA_ARGS__})

/* NULL has rank 0. Inside a scan the rank is 2, and axis 0 has the scan's batch size. */
ANYRNN_API int32_t anyrnn_rank(const anyrnn_value *value);
/* The size or dimension of an axis (-1 is the last); 0 if there is no such axis. */
ANYRNN_API int64_t anyrnn_size(const anyrnn_value *value, int32_t axis);

/* ---- Leaves */

/* An array given with each run. */
ANYRNN_API anyrnn_value *anyrnn_input(anyrnn_graph *graph, const char *name, anyrnn_type type,
                                      int32_t rank, const int64_t *sizes);
/* An input that a run may leave NULL, which means zeros. As a scan's lengths, mask or reset, NULL
 * means that there are none. */
ANYRNN_API anyrnn_value *anyrnn_optional_input(anyrnn_graph *graph, const char *name,
                                               anyrnn_type type, int32_t rank,
                                               const int64_t *sizes);
/* A parameter: an array of fixed sizes that a program can update in place, or freeze. */
ANYRNN_API anyrnn_value *anyrnn_variable(anyrnn_graph *graph, const char *name, int32_t rank,
                                         const int64_t *sizes);
/* A scalar. */
ANYRNN_API anyrnn_value *anyrnn_number(anyrnn_graph *graph, double number);
/* An array with `number` in every element. */
ANYRNN_API anyrnn_value *anyrnn_full(anyrnn_graph *graph, double number, int32_t rank,
                                     const int64_t *sizes);
/* A scalar holding a dimension's size in this run, as needed for a mean. */
ANYRNN_API anyrnn_value *anyrnn_count(anyrnn_graph *graph, int64_t dimension);
/* [size]: 0, 1, 2 and so on. `size` may be a dimension. */
ANYRNN_API anyrnn_value *anyrnn_range(anyrnn_graph *graph, int64_t size);
/* Uniform in [0, 1), shaped as `like`, and inside a scan new at each step. `seed` is a scalar int64
 * input. Each call here gives an independent stream; docs/graph.md has the formula. */
ANYRNN_API anyrnn_value *anyrnn_random(anyrnn_graph *graph, anyrnn_value *seed, anyrnn_value *like);

/* ---- Elementwise operations broadcast as in NumPy. Comparisons give 1 or 0. */

typedef enum anyrnn_elementwise {
    /* One operand */
    ANYRNN_NEGATE = 0,
    ANYRNN_ABS = 1,
    ANYRNN_SQRT = 2,
    ANYRNN_EXP = 3,
    ANYRNN_EXPM1 = 4,
    ANYRNN_LOG = 5,
    ANYRNN_LOG1P = 6,
    ANYRNN_TANH = 7,
    ANYRNN_SIGMOID = 8,
    ANYRNN_RELU = 9,
    ANYRNN_SIN = 10,
    ANYRNN_COS = 11,
    ANYRNN_ERF = 12,
    ANYRNN_FLOOR = 13,
    ANYRNN_DETACH = 14, /* the operand itself, but no gradient flows through */
    ANYRNN_ATAN = 15,
    /* Two operands */
    ANYRNN_ADD = 64,
    ANYRNN_SUBTRACT = 65,
    ANYRNN_MULTIPLY = 66,
    ANYRNN_DIVIDE = 67,
    ANYRNN_POWER = 68,
    ANYRNN_MINIMUM = 69, /* NaN wins; on a tie the first operand gets the gradient */
    ANYRNN_MAXIMUM = 70, /* likewise */
    ANYRNN_LESS = 71,
    ANYRNN_LESS_EQUAL = 72,
    ANYRNN_EQUAL = 73
} anyrnn_elementwise;

ANYRNN_API anyrnn_value *anyrnn_unary(anyrnn_graph *graph, anyrnn_elementwise function,
                                      anyrnn_value *x);
ANYRNN_API anyrnn_value *anyrnn_binary(anyrnn_graph *graph, anyrnn_elementwise function,
                                       anyrnn_value *a, anyrnn_value *b);
/* `a` where `condition` is not 0, else `b`. */
ANYRNN_API anyrnn_value *anyrnn_select(anyrnn_graph *graph, anyrnn_value *condition,
                                       anyrnn_value *a, anyrnn_value *b);

static inline anyrnn_value *anyrnn_add(anyrnn_graph *graph, anyrnn_value *a, anyrnn_value *b)
{
    return anyrnn_binary(graph, ANYRNN_ADD, a, b);
}

static inline anyrnn_value *anyrnn_subtract(anyrnn_graph *graph, anyrnn_value *a, anyrnn_value *b)
{
    return anyrnn_binary(graph, ANYRNN_SUBTRACT, a, b);
}

static inline anyrnn_value *anyrnn_multiply(anyrnn_graph *graph, anyrnn_value *a, anyrnn_value *b)
{
    return anyrnn_binary(graph, ANYRNN_MULTIPLY, a, b);
}

static inline anyrnn_value *anyrnn_divide(anyrnn_graph *graph, anyrnn_value *a, anyrnn_value *b)
{
    return anyrnn_binary(graph, ANYRNN_DIVIDE, a, b);
}

/* ---- Products. K and M are fixed sizes, and the matrix comes from outside any scan. */

/* x [..., K] times matrix [K, M] gives [..., M]. */
ANYRNN_API anyrnn_value *anyrnn_matmul(anyrnn_graph *graph, anyrnn_value *x, anyrnn_value *matrix);
/* x [..., K] times the transpose of weight [M, K] gives [..., M], as in PyTorch's Linear. */
ANYRNN_API anyrnn_value *anyrnn_linear(anyrnn_graph *graph, anyrnn_value *x, anyrnn_value *weight);

/* ---- Reducing and rearranging. A negative axis counts from the end. Inside a scan, rows are
 * independent: only reduce, slice and concat along the last axis, and broadcast, apply there. */

typedef enum anyrnn_reduction {
    ANYRNN_SUM = 0,
    ANYRNN_MAX = 1 /* NaN wins; tied elements share the gradient equally */
} anyrnn_reduction;

/* The axis stays, with size 1. */
ANYRNN_API anyrnn_value *anyrnn_reduce(anyrnn_graph *graph, anyrnn_reduction reduction,
                                       anyrnn_value *x, int32_t axis);
/* `count` elements from `start`, along an axis of fixed size. */
ANYRNN_API anyrnn_value *anyrnn_slice(anyrnn_graph *graph, anyrnn_value *x, int32_t axis,
                                      int64_t start, int64_t count);
/* parts [count], joined along an axis of fixed size. Their other axes agree. */
ANYRNN_API anyrnn_value *anyrnn_concat(anyrnn_graph *graph, anyrnn_value *const *parts,
                                       int32_t count, int32_t axis);
/* The new shape has the same dimensions as the old, and the same product of fixed sizes. */
ANYRNN_API anyrnn_value *anyrnn_reshape(anyrnn_graph *graph, anyrnn_value *x, int32_t rank,
                                        const int64_t *sizes);
/* Swaps two axes. */
ANYRNN_API anyrnn_value *anyrnn_transpose(anyrnn_graph *graph, anyrnn_value *x, int32_t axis,
                                          int32_t other_axis);
/* x, repeated to fill the shape that x + like would have. */
ANYRNN_API anyrnn_value *anyrnn_broadcast(anyrnn_graph *graph, anyrnn_value *x, anyrnn_value *like);
/* table [V, rest...] at indices [...] gives [..., rest...]. V is fixed, and `indices` is an int32
 * or int64 input. An index outside 0 to V - 1 is clamped into that range. */
ANYRNN_API anyrnn_value *anyrnn_gather(anyrnn_graph *graph, anyrnn_value *table,
                                       anyrnn_value *indices);

/* ---- Scans. A value inside a scan is one step's [batch, width]. Arithmetic on such values stays
 * inside, and may use outside values that are scalars, vectors [width] or a product's matrix.
 *
 *   anyrnn_scan *scan = anyrnn_scan_create(graph, &options);
 *   anyrnn_value *x = anyrnn_scan_read(graph, scan, xs);
 *   anyrnn_value *h = anyrnn_scan_state(graph, scan, h0, false);
 *   anyrnn_value *next = anyrnn_unary(graph, ANYRNN_TANH,
 *       anyrnn_add(graph, anyrnn_linear(graph, x, w), anyrnn_linear(graph, h, r)));
 *   anyrnn_value *last = anyrnn_scan_carry(graph, h, next);
 *   anyrnn_value *ys = anyrnn_scan_write(graph, next);
 *
 * One scan can hold many states, stacked or running in opposite directions. */

typedef struct anyrnn_scan anyrnn_scan;

/* lengths, mask and reset are inputs of the graph, or NULL. They mean what they do in anyrnn_call,
 * and a reset zeroes every state of the scan. */
typedef struct anyrnn_scan_options {
    size_t size;
    int64_t steps, batch;  /* dimensions or fixed sizes */
    anyrnn_layout layout;  /* of the sequences that are read and written */
    int64_t tokens;        /* ANYRNN_PACKED only: the dimension that holds the sum of the lengths */
    anyrnn_value *lengths; /* int64 [batch] */
    anyrnn_value *mask;    /* bool [steps, batch], or [batch, steps] if batch-major */
    anyrnn_value *reset;   /* like mask */
} anyrnn_scan_options;

ANYRNN_API anyrnn_scan *anyrnn_scan_create(anyrnn_graph *graph, const anyrnn_scan_options *options);
/* The current step of `sequence`, which has the scan's layout and a fixed width. */
ANYRNN_API anyrnn_value *anyrnn_scan_read(anyrnn_graph *graph, anyrnn_scan *scan,
                                          anyrnn_value *sequence);
/* `rows` [batch, width] inside the scan, the same at every step. */
ANYRNN_API anyrnn_value *anyrnn_scan_hold(anyrnn_graph *graph, anyrnn_scan *scan,
                                          anyrnn_value *rows);
/* A state as a step finds it, starting from `initial` [batch, width]. With `reverse` it travels
 * from the last step to the first. */
ANYRNN_API anyrnn_value *anyrnn_scan_state(anyrnn_graph *graph, anyrnn_scan *scan,
                                           anyrnn_value *initial, bool reverse);
/* Makes `next` the state's value in the following step; needed once for each state. Returns the
 * final state, [batch, width] outside the scan. */
ANYRNN_API anyrnn_value *anyrnn_scan_carry(anyrnn_graph *graph, anyrnn_value *state,
                                           anyrnn_value *next);
/* The sequence of a step's values, in the scan's layout, with 0 where there is no real step. */
ANYRNN_API anyrnn_value *anyrnn_scan_write(anyrnn_graph *graph, anyrnn_value *step);

/* ---- Gradients are values like any other, and can be differentiated again.
 *
 * Sets gradients[i], shaped as wrt[i], to the derivative by wrt[i] of the sum over j of all
 * elements of values[j] * weights[j]. `weights` may be NULL for ones. All are outside any scan. On
 * failure the gradients are NULL. */
ANYRNN_API void anyrnn_differentiate(anyrnn_graph *graph, anyrnn_value *const *values,
                                     anyrnn_value *const *weights, int32_t value_count,
                                     anyrnn_value *const *wrt, anyrnn_value **gradients,
                                     int32_t wrt_count);

/* ---- Programs: compiled graphs, for any sizes of the dimensions. Threads can share one. */

typedef struct anyrnn_program anyrnn_program;

/* After each run, the variable holds the value. Within the run it still has its old one. */
typedef struct anyrnn_update {
    anyrnn_value *variable;
    anyrnn_value *value;
} anyrnn_update;

typedef struct anyrnn_program_options {
    size_t size;
    const char *name; /* for the call log; may be NULL */

    anyrnn_value *const *outputs; /* computed by anyrnn_program_run */
    int64_t output_count;
    /* Computed by anyrnn_program_resume from what the run kept on its tape: typically gradients,
     * whose weights are not known until the outputs have been used. */
    anyrnn_value *const *deferred;
    int64_t deferred_count;
    const anyrnn_update *updates; /* not together with `deferred` or `frozen` */
    int64_t update_count;

    /* One host array for each variable, or NULL. The program copies and packs them now, and runs
     * pass no variables. */
    const void *const *frozen;
} anyrnn_program_options;

/* Each list follows the order in which its members were made, and has an entry for each. Outputs
 * must not overlap any other array. */
typedef struct anyrnn_run {
    size_t size;
    const int64_t *dimensions; /* 0 or more each */
    const void *const *inputs; /* may be NULL: optional ones; in a run, those only resume reads */
    void *const *variables;    /* only those with an update are written */
    void *const *outputs;   /* `outputs` for run, `deferred` for resume; NULL entries are skipped */
    const bool *accumulate; /* NULL, or for each output whether to add to it instead of setting */
    anyrnn_tape *tape;      /* needed if and only if the program has deferred outputs */
    const anyrnn_launch *launch; /* if the arrays are in device memory */
} anyrnn_run;

/* `device` may be NULL for the default one. The graph is not changed, nor needed afterwards. */
ANYRNN_API anyrnn_status anyrnn_program_compile(anyrnn_device *device, const anyrnn_graph *graph,
                                                const anyrnn_program_options *options,
                                                anyrnn_program **program, anyrnn_error *error);
ANYRNN_API void anyrnn_program_destroy(anyrnn_program *program);
ANYRNN_API anyrnn_status anyrnn_program_run(const anyrnn_program *program, const anyrnn_run *run,
                                            anyrnn_error *error);
/* Needs the dimensions, tape, variables, lengths and masks of the run, and the same values in the
 * inputs that it read. */
ANYRNN_API anyrnn_status anyrnn_program_resume(const anyrnn_program *program, const anyrnn_run *run,
                                               anyrnn_error *error);
/* Reports on a run and its resume with all outputs wanted. Reads only the dimensions, and the
 * scans' lengths, masks and resets if `inputs` has them. */
ANYRNN_API anyrnn_status anyrnn_program_explain(const anyrnn_program *program,
                                                const anyrnn_run *run, anyrnn_report *report,
                                                anyrnn_error *error);

#ifdef __cplusplus
}
#endif

#endif
