/* test_graph_errors.c: bad arguments to graphs and programs, each with its message. */
#include "support/harness.h"

/* A graph keeps only its first failure, so each mistake is made in a new copy of this one. */
static anyrnn_graph *graph;
static int64_t steps, batch;
static anyrnn_value *xs;      /* [steps, batch, 4] */
static anyrnn_value *h0;      /* [batch, 6] */
static anyrnn_value *lengths; /* [batch] */
static anyrnn_value *weight;  /* [6, 4] */
static anyrnn_scan *scan;
static anyrnn_value *x, *h, *next; /* inside the scan */
static anyrnn_value *ys;

static int set_up(__attribute__((unused)) void **state)
{
    ASSERT_OK(anyrnn_graph_create(ANYRNN_FLOAT32, &graph, &test_error));
    steps = anyrnn_dimension(graph, "steps");
    batch = anyrnn_dimension(graph, "batch");
    xs = anyrnn_input(graph, "xs", ANYRNN_FLOAT32, ANYRNN_SHAPE(steps, batch, 4));
    h0 = anyrnn_input(graph, "h0", ANYRNN_FLOAT32, ANYRNN_SHAPE(batch, 6));
    lengths = anyrnn_optional_input(graph, "lengths", ANYRNN_INT64, ANYRNN_SHAPE(batch));
    weight = anyrnn_variable(graph, "weight", ANYRNN_SHAPE(6, 4));
    anyrnn_scan_options options = {
        .size = sizeof options, .steps = steps, .batch = batch, .lengths = lengths};
    scan = anyrnn_scan_create(graph, &options);
    x = anyrnn_scan_read(graph, scan, xs);
    h = anyrnn_scan_state(graph, scan, h0, false);
    next = anyrnn_multiply(graph, h, anyrnn_linear(graph, x, weight));
    anyrnn_scan_carry(graph, h, next);
    ys = anyrnn_scan_write(graph, next);
    return anyrnn_graph_status(graph, &test_error);
}

static int tear_down(__attribute__((unused)) void **state)
{
    anyrnn_graph_destroy(graph);
    return 0;
}

static anyrnn_status starting_afresh(anyrnn_status status)
{
    tear_down(NULL);
    set_up(NULL);
    return status;
}

static anyrnn_status failure_of(const void *result)
{
    assert_null(result);
    return starting_afresh(anyrnn_graph_status(graph, &test_error));
}

#define ASSERT_NOT_BUILT(result, words) ASSERT_INVALID(failure_of(result), words)

TEST(leaves)
{
    anyrnn_graph *other = NULL;
    ASSERT_INVALID(anyrnn_graph_create(ANYRNN_BOOL, &other, &test_error),
                   "type is 6 (bool), expected float32, float64, float16 or bfloat16");
    ASSERT_INVALID(anyrnn_graph_create(ANYRNN_FLOAT32, NULL, &test_error),
                   "graph is NULL, expected a pointer");
    ASSERT_NOT_BUILT(anyrnn_input(graph, "a", (anyrnn_type)13, ANYRNN_SHAPE(2)),
                     "type is 13, expected 0 to 12");
    ASSERT_NOT_BUILT(anyrnn_input(graph, "a", ANYRNN_FLOAT32, ANYRNN_SHAPE(2, 0)),
                     "sizes[1] is 0, expected 1 to 2^60 or a dimension of this graph");
    ASSERT_NOT_BUILT(anyrnn_input(graph, "a", ANYRNN_FLOAT32, ANYRNN_SHAPE(-77)),
                     "sizes[0] is -77, expected 1 to 2^60 or a dimension of this graph");
    ASSERT_NOT_BUILT(anyrnn_input(graph, "a", ANYRNN_FLOAT32, 2, NULL),
                     "sizes is NULL, expected a list of 2");
    ASSERT_NOT_BUILT(anyrnn_full(graph, 0, ANYRNN_SHAPE(1, 1, 1, 1, 1, 1, 1, 1, 1)),
                     "rank is 9, expected 0 to 8");
    ASSERT_NOT_BUILT(anyrnn_full(graph, 0, ANYRNN_SHAPE(INT64_C(1) << 32, INT64_C(1) << 32)),
                     "shape [4294967296, 4294967296] is too large");
    ASSERT_NOT_BUILT(anyrnn_variable(graph, "a", ANYRNN_SHAPE(batch, 2)),
                     "variable a has shape [batch, 2], expected fixed sizes");
    ASSERT_NOT_BUILT(anyrnn_count(graph, -77), "dimension is -77, expected");
    ASSERT_NOT_BUILT(anyrnn_range(graph, 0),
                     "size is 0, expected 1 to 2^60 or a dimension of this graph");
    ASSERT_NOT_BUILT(anyrnn_random(graph, lengths, xs), "seed has shape [batch], expected []");
}

TEST(operations)
{
    ASSERT_NOT_BUILT(anyrnn_unary(graph, ANYRNN_TANH, NULL),
                     "x is NULL, expected one of this graph");
    ASSERT_NOT_BUILT(anyrnn_unary(graph, ANYRNN_ADD, xs), "function is 64, expected 0 to 15");
    ASSERT_NOT_BUILT(anyrnn_binary(graph, ANYRNN_TANH, xs, xs), "function is 7, expected 64 to 73");
    for (int kind = ANYRNN_ACTIVATION_SIGMOID; kind <= ANYRNN_ACTIVATION_SOFTPLUS; kind++) {
        ASSERT_NOT_BUILT(anyrnn_unary(graph, kind, xs), "expected 0 to 15");
        ASSERT_NOT_BUILT(anyrnn_binary(graph, kind, xs, xs), "expected 64 to 73");
    }
    ASSERT_NOT_BUILT(
        anyrnn_add(graph, xs, h0),
        "shapes [steps, batch, 4] and [batch, 6] don't broadcast, expected equal sizes or 1");
    ASSERT_NOT_BUILT(
        anyrnn_add(graph, xs, weight),
        "shapes [steps, batch, 4] and [6, 4] don't broadcast, expected equal sizes or 1");
    ASSERT_NOT_BUILT(anyrnn_matmul(graph, xs, weight),
                     "matrix has shape [6, 4] but x has [steps, batch, 4], expected x to end in 6");
    ASSERT_NOT_BUILT(anyrnn_linear(graph, h0, weight),
                     "weight has shape [6, 4] but x has [batch, 6], expected x to end in 4");
    ASSERT_NOT_BUILT(anyrnn_linear(graph, h0, h0),
                     "weight has shape [batch, 6], expected two fixed sizes");
    ASSERT_NOT_BUILT(anyrnn_reduce(graph, (anyrnn_reduction)2, xs, 0),
                     "reduction is 2, expected 0 to 1");
    ASSERT_NOT_BUILT(anyrnn_reduce(graph, ANYRNN_SUM, xs, 3),
                     "axis is 3, expected one of the 3 axes of [steps, batch, 4]");
    ASSERT_NOT_BUILT(
        anyrnn_slice(graph, xs, -1, 3, 2),
        "start is 3 and count is 2, expected 1 or more elements within the 4 of axis 2");
    ASSERT_NOT_BUILT(anyrnn_slice(graph, xs, -1, INT64_MAX, 2),
                     "start is 9223372036854775807 and count is 2, expected 1 or more elements "
                     "within the 4 of axis 2");
    ASSERT_NOT_BUILT(anyrnn_slice(graph, xs, 0, 0, 1),
                     "axis 0 of [steps, batch, 4] is a dimension, expected a fixed size");
    ASSERT_NOT_BUILT(anyrnn_concat(graph, &xs, 0, -1),
                     "parts is given with a count of 0, expected 1 or more values");
    ASSERT_NOT_BUILT(anyrnn_concat(graph, (anyrnn_value *[]){h0, weight}, 2, -1),
                     "parts[1] has shape [6, 4], expected [batch, 6] except on axis 1");
    ASSERT_NOT_BUILT(anyrnn_reshape(graph, xs, ANYRNN_SHAPE(steps, batch, 5)),
                     "sizes is [steps, batch, 5], expected as many elements as [steps, batch, 4]");
    ASSERT_NOT_BUILT(anyrnn_reshape(graph, xs, ANYRNN_SHAPE(steps, steps, 4)),
                     "sizes is [steps, steps, 4], expected as many elements as [steps, batch, 4]");
    ASSERT_NOT_BUILT(anyrnn_transpose(graph, xs, 0, -4),
                     "axis is -4, expected one of the 3 axes of [steps, batch, 4]");
    ASSERT_NOT_BUILT(anyrnn_gather(graph, weight, xs),
                     "indices is float32, expected an int32 or int64 input");
    ASSERT_NOT_BUILT(anyrnn_gather(graph, h0, lengths),
                     "table has shape [batch, 6], expected a fixed first axis");

    anyrnn_graph *other = NULL;
    ASSERT_OK(anyrnn_graph_create(ANYRNN_FLOAT32, &other, &test_error));
    ASSERT_NOT_BUILT(anyrnn_add(graph, xs, anyrnn_number(other, 1)),
                     "b is from another graph, expected one of this graph");
    anyrnn_graph_destroy(other);
}

#define SCAN(...)                                                                                  \
    anyrnn_scan_create(                                                                            \
        graph,                                                                                     \
        &(anyrnn_scan_options){.size = sizeof(anyrnn_scan_options), .batch = batch, __VA_ARGS__})

TEST(scans)
{
    ASSERT_NOT_BUILT(anyrnn_scan_create(graph, NULL), "options is NULL, expected a pointer");
    ASSERT_NOT_BUILT(SCAN(.steps = 0),
                     "steps is 0, expected 1 to 2^60 or a dimension of this graph");
    ASSERT_NOT_BUILT(SCAN(.steps = steps, .layout = (anyrnn_layout)3),
                     "layout is 3, expected 0 to 2");
    ASSERT_NOT_BUILT(SCAN(.steps = steps, .layout = ANYRNN_PACKED, .lengths = lengths),
                     "tokens is 0, expected 1 to 2^60 or a dimension of this graph");
    ASSERT_NOT_BUILT(
        SCAN(.steps = steps, .lengths = h0),
        "lengths is an input of type float32, expected an input of this graph of type int64");
    ASSERT_NOT_BUILT(
        SCAN(.steps = steps, .mask = lengths),
        "mask is an input of type int64, expected an input of this graph of type bool");
    ASSERT_NOT_BUILT(
        SCAN(.steps = steps, .reset = xs),
        "reset is an input of type float32, expected an input of this graph of type bool");
    ASSERT_NOT_BUILT(anyrnn_scan_read(graph, NULL, xs), "scan is NULL, expected one of this graph");
    ASSERT_NOT_BUILT(anyrnn_scan_read(graph, scan, h0),
                     "sequence has shape [batch, 6], expected [steps, batch, 6]");
    ASSERT_NOT_BUILT(anyrnn_scan_hold(graph, scan, weight),
                     "rows has shape [6, 4], expected [batch, 4]");
    ASSERT_NOT_BUILT(anyrnn_scan_state(graph, scan, next, false),
                     "initial is inside a scan, expected a value from outside");
    ASSERT_NOT_BUILT(anyrnn_scan_carry(graph, h, next),
                     "state has a next value already, expected only one");
    ASSERT_NOT_BUILT(anyrnn_scan_carry(graph, x, x),
                     "state is not a state, expected one from anyrnn_scan_state");
    ASSERT_NOT_BUILT(anyrnn_scan_carry(graph, anyrnn_scan_state(graph, scan, h0, false), x),
                     "next has shape [batch, 4], expected [batch, 6]");
    ASSERT_NOT_BUILT(anyrnn_scan_write(graph, h0),
                     "step is outside any scan, expected a value inside one");
}

TEST(operations_inside_a_scan)
{
    ASSERT_NOT_BUILT(
        anyrnn_add(graph, h, h0),
        "an operand from outside the scan has shape [batch, 6], expected a scalar or a vector");
    ASSERT_NOT_BUILT(anyrnn_add(graph, h, x),
                     "shapes [batch, 6] and [batch, 4] don't broadcast, expected equal sizes or 1");
    ASSERT_NOT_BUILT(anyrnn_add(graph, x, anyrnn_scan_read(graph, SCAN(.steps = steps), xs)),
                     "the operands are inside different scans, expected the same one");
    ASSERT_NOT_BUILT(anyrnn_linear(graph, x, x),
                     "weight is inside a scan, expected a value from outside");
    ASSERT_UNSUPPORTED(failure_of(anyrnn_reduce(graph, ANYRNN_SUM, h, 0)),
                       "axis is 0 (the batch), expected 1: inside a scan, rows are independent");
    ASSERT_NOT_BUILT(anyrnn_transpose(graph, h, 0, 1),
                     "x is inside a scan, expected a value from outside");
    ASSERT_NOT_BUILT(anyrnn_reshape(graph, h, ANYRNN_SHAPE(batch, 2, 3)),
                     "x is inside a scan, expected a value from outside");
}

static anyrnn_value *gradient_of(anyrnn_value *value, anyrnn_value *given, anyrnn_value *source)
{
    anyrnn_value *gradient = xs; /* a failure must clear it */
    anyrnn_differentiate(graph, &value, given ? &given : NULL, 1, &source, &gradient, 1);
    return gradient;
}

TEST(gradients)
{
    ASSERT_NOT_BUILT(gradient_of(next, NULL, xs),
                     "values[0] is inside a scan, expected a value from outside");
    ASSERT_NOT_BUILT(gradient_of(ys, NULL, h),
                     "wrt[0] is inside a scan, expected a value from outside");
    ASSERT_NOT_BUILT(gradient_of(ys, NULL, NULL), "wrt[0] is NULL, expected a value of this graph");
    ASSERT_NOT_BUILT(gradient_of(ys, xs, weight),
                     "weights[0] has shape [steps, batch, 4], expected [steps, batch, 6]");
}

static anyrnn_program *program;

static anyrnn_status compile_with(anyrnn_program_options options)
{
    options.size = sizeof options;
    return starting_afresh(anyrnn_program_compile(NULL, graph, &options, &program, &test_error));
}

#define COMPILE(...) compile_with((anyrnn_program_options){__VA_ARGS__})
#define ONE_OUTPUT(value) .outputs = (anyrnn_value *[]){value}, .output_count = 1
#define DEFERRED(value) .deferred = (anyrnn_value *[]){value}, .deferred_count = 1
#define UPDATE(variable, value) .updates = (anyrnn_update[]){{variable, value}}, .update_count = 1

static float numbers[64], results[64];

TEST(the_first_failure_is_the_one_reported)
{
    assert_null(anyrnn_range(graph, 0));
    assert_null(anyrnn_add(graph, xs, h0));
    assert_null(anyrnn_number(graph, 1));
    assert_int_equal(anyrnn_dimension(graph, "late"), 0);
    ASSERT_INVALID(COMPILE(ONE_OUTPUT(ys)),
                   "size is 0, expected 1 to 2^60 or a dimension of this graph");
    assert_null(anyrnn_number(NULL, 1));
}

/* Two states of one step that wait for each other from opposite ends of the sequence. */
static anyrnn_value *deadlocked(void)
{
    anyrnn_value *ahead = anyrnn_scan_state(graph, scan, h0, false);
    anyrnn_value *behind = anyrnn_scan_state(graph, scan, h0, true);
    anyrnn_value *sum = anyrnn_add(graph, ahead, behind);
    anyrnn_scan_carry(graph, ahead, sum);
    return anyrnn_scan_carry(graph, behind, sum);
}

TEST(program_options)
{
    ASSERT_INVALID(anyrnn_program_compile(NULL, graph, NULL, &program, &test_error),
                   "options is NULL, expected a pointer");
    ASSERT_INVALID(COMPILE(.output_count = 1), "outputs is NULL, expected a list of 1");
    ASSERT_INVALID(COMPILE(.outputs = &ys, .output_count = -1),
                   "the count of outputs is -1, expected 0 to 536870911");
    ASSERT_INVALID(COMPILE(ONE_OUTPUT(NULL)),
                   "outputs[0] is NULL, expected a value of this graph outside any scan");
    ASSERT_INVALID(COMPILE(ONE_OUTPUT(next)),
                   "outputs[0] is inside a scan, expected a value of this graph outside any scan");
    ASSERT_INVALID(
        COMPILE(ONE_OUTPUT(anyrnn_scan_write(graph, anyrnn_scan_state(graph, scan, h0, false)))),
        "a state of width 6 has no next value, expected a call of anyrnn_scan_carry for it");
    ASSERT_INVALID(COMPILE(ONE_OUTPUT(deadlocked())),
                   "a forward and a reverse state depend on each other, expected one direction in "
                   "each recurrence");
    ASSERT_INVALID(COMPILE(UPDATE(h0, h0)),
                   "updates[0].variable is not a variable, expected one from anyrnn_variable");
    ASSERT_INVALID(COMPILE(UPDATE(weight, h0)),
                   "the update of weight has shape [batch, 6], expected [6, 4]");
    ASSERT_INVALID(COMPILE(.updates = (anyrnn_update[]){{weight, weight}, {weight, weight}},
                           .update_count = 2),
                   "weight is updated twice, expected once");
    ASSERT_INVALID(COMPILE(UPDATE(weight, weight), DEFERRED(ys)),
                   "updates and deferred are both given, expected one or the other");
    ASSERT_INVALID(COMPILE(UPDATE(weight, weight), .frozen = (const void *[]){numbers}),
                   "updates and frozen are both given, expected one or the other");
    ASSERT_INVALID(COMPILE(ONE_OUTPUT(ys), .frozen = (const void *[]){NULL}),
                   "frozen[0] (weight) is NULL, expected an array");
}

/* A valid run, of which each test spoils a copy. */
static anyrnn_run run;

static anyrnn_status restoring(anyrnn_status status)
{
    static const int64_t dimensions[] = {3, 2};
    static const void *const inputs[] = {numbers, numbers, NULL};
    static void *const variables[] = {numbers}, *const outputs[] = {results};
    run = (anyrnn_run){.size = sizeof run,
                       .dimensions = dimensions,
                       .inputs = inputs,
                       .variables = variables,
                       .outputs = outputs};
    return status;
}

/* Each makes the given assignments, calls, and undoes them. */
#define RUN(...) restoring((__VA_ARGS__, anyrnn_program_run(program, &run, &test_error)))
#define RESUME(...) restoring((__VA_ARGS__, anyrnn_program_resume(program, &run, &test_error)))
#define DIMENSIONS(...)                                                                            \
    run.dimensions = (const int64_t[])                                                             \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }
#define INPUTS(...)                                                                                \
    run.inputs = (const void *[])                                                                  \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }

TEST(runs)
{
    anyrnn_tape *tape = create_tape();
    ASSERT_OK(restoring(COMPILE(ONE_OUTPUT(ys))));
    ASSERT_INVALID(anyrnn_program_run(NULL, &run, &test_error),
                   "program is NULL, expected a pointer");
    ASSERT_INVALID(anyrnn_program_run(program, NULL, &test_error),
                   "run is NULL, expected a pointer");
    ASSERT_INVALID(RUN(run.size = 0), "run.size is 0, expected");
    ASSERT_INVALID(RUN(run.dimensions = NULL), "dimensions is NULL, expected a list of 2");
    ASSERT_INVALID(RUN(DIMENSIONS(3, -2)), "batch is -2, expected 0 or more");
    ASSERT_INVALID(RUN(DIMENSIONS(INT64_C(1) << 40, INT64_C(1) << 40)),
                   "too large: with steps=1099511627776 batch=1099511627776");
    ASSERT_INVALID(RUN(run.inputs = NULL), "inputs is NULL, expected a list of 3");
    ASSERT_INVALID(RUN(INPUTS(numbers, NULL, NULL)),
                   "h0 is NULL, expected an array of shape [batch, 6]");
    ASSERT_INVALID(RUN(INPUTS(numbers, numbers, (const int64_t[]){3, 4})),
                   "lengths[1] is 4, expected 0 to 3 (steps)");
    ASSERT_INVALID(RUN(run.variables = NULL), "variables is NULL, expected a list of 1");
    ASSERT_INVALID(RUN(run.variables = (void *[]){NULL}),
                   "weight is NULL, expected an array of shape [6, 4]");
    ASSERT_INVALID(RUN(run.outputs = NULL), "outputs is NULL, expected a list of 1");
    ASSERT_INVALID(RUN(run.tape = tape),
                   "tape is given, expected NULL: the program has no deferred outputs");
    ASSERT_INVALID(RESUME(run.tape = tape),
                   "the program has no deferred outputs, expected some to resume");
    ASSERT_OK(RUN(run.tape = NULL));
    anyrnn_program_destroy(program);

    ASSERT_OK(COMPILE(ONE_OUTPUT(ys), .frozen = (const void *[]){numbers}));
    ASSERT_INVALID(RUN(run.tape = NULL),
                   "variables is given, expected NULL: the program is frozen");
    anyrnn_program_destroy(program);
    anyrnn_tape_destroy(tape);
}

static anyrnn_value *packed_copy(void)
{
    int64_t tokens = anyrnn_dimension(graph, "tokens");
    anyrnn_scan *packed =
        SCAN(.steps = steps, .layout = ANYRNN_PACKED, .tokens = tokens, .lengths = lengths);
    anyrnn_value *ones = anyrnn_full(graph, 1, ANYRNN_SHAPE(tokens, 2));
    return anyrnn_scan_write(graph, anyrnn_scan_read(graph, packed, ones));
}

TEST(packed_tokens_that_do_not_add_up)
{
    ASSERT_OK(restoring(COMPILE(ONE_OUTPUT(packed_copy()))));
    ASSERT_INVALID(RUN(DIMENSIONS(3, 2, 5), INPUTS(NULL, NULL, (const int64_t[]){3, 1})),
                   "tokens is 5, expected 4 (the sum of the lengths)");
    anyrnn_program_destroy(program);
}

TEST(resumes)
{
    anyrnn_tape *tape = create_tape();
    ASSERT_OK(restoring(COMPILE(ONE_OUTPUT(ys), DEFERRED(gradient_of(ys, NULL, weight)))));
    ASSERT_INVALID(RUN(run.tape = NULL),
                   "tape is NULL, expected one: the program has deferred outputs");
    ASSERT_INVALID(RESUME(run.tape = tape),
                   "tape holds no forward call, expected that of this call's forward call");
    ASSERT_OK(RUN(run.tape = tape));
    ASSERT_INVALID(RESUME(run.tape = tape, DIMENSIONS(2, 2)),
                   "steps is 2, expected 3 as on the tape");
    ASSERT_INVALID(RESUME(run.tape = tape, INPUTS(NULL, numbers, NULL)),
                   "xs is NULL, expected an array of shape [steps, batch, 4]");
    ASSERT_OK(RESUME(run.tape = tape));
    anyrnn_program_destroy(program);
    anyrnn_tape_destroy(tape);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(leaves, set_up, tear_down),
        cmocka_unit_test_setup_teardown(operations, set_up, tear_down),
        cmocka_unit_test_setup_teardown(scans, set_up, tear_down),
        cmocka_unit_test_setup_teardown(operations_inside_a_scan, set_up, tear_down),
        cmocka_unit_test_setup_teardown(gradients, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_first_failure_is_the_one_reported, set_up, tear_down),
        cmocka_unit_test_setup_teardown(program_options, set_up, tear_down),
        cmocka_unit_test_setup_teardown(runs, set_up, tear_down),
        cmocka_unit_test_setup_teardown(packed_tokens_that_do_not_add_up, set_up, tear_down),
        cmocka_unit_test_setup_teardown(resumes, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
