/* test_layer_errors.c: bad arguments to devices and layers, each with its message. */
#include "support/harness.h"

#include <math.h>
#include <stdlib.h>

static anyrnn_status open_with(anyrnn_device_options options)
{
    anyrnn_device *device = NULL;
    anyrnn_status status = anyrnn_device_open(&options, &device, &test_error);
    assert_null(device);
    return status;
}

#define OPEN(...)                                                                                  \
    open_with((anyrnn_device_options){.size = sizeof(anyrnn_device_options), __VA_ARGS__})

TEST(device_options)
{
    ASSERT_INVALID(open_with((anyrnn_device_options){.size = 0}), "options.size is 0, expected");
    ASSERT_UNSUPPORTED(OPEN(.name = "abacus"),
                       "the device name (or ANYRNN_DEVICE) is \"abacus\", expected one of");
    ASSERT_UNSUPPORTED(OPEN(.isa = "beads"),
                       "isa (or ANYRNN_ISA) is \"beads\", expected one that this machine runs");
    ASSERT_INVALID(OPEN(.threads = -1), "threads is -1, expected 0 to 1024");
    ASSERT_INVALID(OPEN(.threads = 1025), "threads is 1025, expected 0 to 1024");
    ASSERT_INVALID(OPEN(.log = 2), "log is 2, expected -1 to 1");
#ifdef __aarch64__
    ASSERT_UNSUPPORTED(OPEN(.isa = "avx2"), "avx2");
#else
    ASSERT_UNSUPPORTED(OPEN(.isa = "neon"),
                       "isa (or ANYRNN_ISA) is \"neon\", expected one that this machine runs");
#endif
    ASSERT_INVALID(anyrnn_device_open(NULL, NULL, &test_error),
                   "device is NULL, expected a pointer");
    ASSERT_INVALID(anyrnn_tape_create(NULL, &test_error), "tape is NULL, expected a pointer");
    anyrnn_device *device = open_cpu(NULL, 1);
    ASSERT_INVALID(anyrnn_device_describe(device, NULL, &test_error),
                   "info is NULL, expected a pointer");
    ASSERT_INVALID(anyrnn_device_describe(device, &(anyrnn_device_info){0}, &test_error),
                   "info.size is 0, expected");
    anyrnn_device_close(device);
}

static anyrnn_status open_under(const char *variable, const char *value)
{
    setenv(variable, value, 1);
    anyrnn_status status = OPEN(.name = NULL);
    unsetenv(variable);
    return status;
}

TEST(environment_variables)
{
    ASSERT_UNSUPPORTED(open_under("ANYRNN_DEVICE", "abacus"),
                       "the device name (or ANYRNN_DEVICE) is \"abacus\", expected one of");
    ASSERT_UNSUPPORTED(open_under("ANYRNN_ISA", "beads"),
                       "isa (or ANYRNN_ISA) is \"beads\", expected one that this machine runs");
    ASSERT_INVALID(open_under("ANYRNN_THREADS", "2x"),
                   "ANYRNN_THREADS is \"2x\", expected 1 to 1024");
    ASSERT_INVALID(open_under("ANYRNN_THREADS", "-2"),
                   "ANYRNN_THREADS is \"-2\", expected 1 to 1024");
    ASSERT_INVALID(open_under("ANYRNN_THREADS", "4294967297"),
                   "ANYRNN_THREADS is \"4294967297\", expected 1 to 1024");
}

static anyrnn_status create_with(anyrnn_layer_options options)
{
    anyrnn_layer *layer = NULL;
    anyrnn_status status = anyrnn_layer_create(NULL, &options, &layer, &test_error);
    assert_null(layer);
    return status;
}

#define CREATE_SIZED(...)                                                                          \
    create_with((anyrnn_layer_options){.size = sizeof(anyrnn_layer_options), __VA_ARGS__})
#define CREATE(...) CREATE_SIZED(.input_size = 4, .hidden_size = 6, __VA_ARGS__)

TEST(layer_options_out_of_range)
{
    anyrnn_layer *layer = NULL;
    ASSERT_INVALID(anyrnn_layer_create(NULL, NULL, &layer, &test_error),
                   "options is NULL, expected a pointer");
    ASSERT_INVALID(create_with((anyrnn_layer_options){.input_size = 4, .hidden_size = 6}),
                   "options.size is 0, expected");
    ASSERT_INVALID(CREATE_SIZED(.hidden_size = 6), "input_size is 0, expected 1 to 16777216");
    ASSERT_INVALID(CREATE_SIZED(.input_size = 4, .hidden_size = -6),
                   "hidden_size is -6, expected 1 to 16777216");
    ASSERT_INVALID(CREATE_SIZED(.input_size = 4, .hidden_size = INT64_MAX),
                   "hidden_size is 9223372036854775807, expected 1 to 16777216");
    ASSERT_INVALID(CREATE(.cell = (anyrnn_cell)4), "cell is 4, expected 0 to 3");
    ASSERT_INVALID(CREATE(.type = ANYRNN_INT32),
                   "type is 4 (int32), expected float32, float64, float16 or bfloat16");
    ASSERT_INVALID(CREATE(.type = (anyrnn_type)99),
                   "type is 99 (no type), expected float32, float64, float16 or bfloat16");
    ASSERT_INVALID(CREATE(.layers = -1), "layers is -1, expected 0 to 4096");
    ASSERT_INVALID(CREATE(.layers = 4097), "layers is 4097, expected 0 to 4096");
    ASSERT_INVALID(CREATE(.direction = (anyrnn_direction)3), "direction is 3, expected 0 to 2");
    ASSERT_INVALID(CREATE(.biases = (anyrnn_biases)4), "biases is 4, expected 0 to 3");
    ASSERT_INVALID(CREATE(.projection_size = -1), "projection_size is -1, expected 0 to 16777216");
    ASSERT_INVALID(CREATE(.dropout = 1.5), "dropout is 1.5, expected 0 to 1");
    ASSERT_INVALID(CREATE(.dropout = NAN), "dropout is nan, expected 0 to 1");
    ASSERT_INVALID(CREATE(.gate_clip = -1), "gate_clip is -1, expected 0 (none) or more");
    ASSERT_INVALID(CREATE(.cell_min = 2, .cell_max = 1),
                   "cell_min is 2, expected at most cell_max (1)");
    ASSERT_INVALID(CREATE(.cell_min = NAN, .cell_max = 1),
                   "cell_min is nan, expected at most cell_max (1)");
}

TEST(layer_options_that_do_not_go_together)
{
    static const anyrnn_activation six[6];
    ASSERT_INVALID(CREATE(.skip_input = true),
                   "input_size is 4, expected 6 (hidden_size) with skip_input");
    ASSERT_INVALID(CREATE(.reset_before = true),
                   "reset_before is set but cell is lstm, expected gru");
    ASSERT_INVALID(CREATE(.cell = ANYRNN_GRU, .peepholes = true),
                   "peepholes is set but cell is gru, expected lstm");
    ASSERT_INVALID(CREATE(.cell = ANYRNN_GRU, .coupled_gates = true),
                   "coupled_gates is set but cell is gru, expected lstm");
    ASSERT_INVALID(CREATE(.cell = ANYRNN_RNN_TANH, .projection_size = 3),
                   "projection_size is set but cell is rnn_tanh, expected lstm");
    ASSERT_INVALID(CREATE(.cell = ANYRNN_RNN_RELU, .cell_max = 1),
                   "cell_min or cell_max is set but cell is rnn_relu, expected lstm");
    ASSERT_INVALID(CREATE(.activations = six, .activation_count = 2),
                   "activation_count is 2, expected 3 for lstm");
    ASSERT_INVALID(CREATE(.activations = six, .activation_count = 6),
                   "activation_count is 6, expected 3 for lstm");
    ASSERT_INVALID(CREATE(.activations = six), "activation_count is 0, expected 3 for lstm");
    ASSERT_INVALID(CREATE(.activation_count = 3),
                   "activations is NULL, expected 3 (activation_count)");
    static const int wrong[] = {ANYRNN_NEGATE, ANYRNN_TANH,  ANYRNN_SIGMOID,
                                ANYRNN_RELU,   ANYRNN_EQUAL, ANYRNN_ACTIVATION_SOFTPLUS + 1};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        anyrnn_activation one = {.kind = wrong[i]};
        ASSERT_INVALID(CREATE(.cell = ANYRNN_RNN_TANH, .activations = &one, .activation_count = 1),
                       "expected 256 to 266 (ANYRNN_ACTIVATION_*)");
    }
}

TEST(options_from_a_newer_header_are_not_ignored)
{
    struct {
        anyrnn_layer_options known;
        int64_t unknown;
    } newer = {{.size = sizeof newer, .input_size = 4, .hidden_size = 6}, 0};
    anyrnn_layer *layer = NULL;
    ASSERT_OK(anyrnn_layer_create(NULL, &newer.known, &layer, &test_error));
    anyrnn_layer_destroy(layer);
    newer.unknown = 1;
    ASSERT_UNSUPPORTED(anyrnn_layer_create(NULL, &newer.known, &layer, &test_error),
                       "needs a newer anyrnn");
    newer.unknown = 0;
    const size_t of_no_release[] = {sizeof(void *), sizeof newer.known - 8,
                                    sizeof newer.known + sizeof(size_t) / 2};
    for (size_t i = 0; i < COUNT_OF(of_no_release); i++) {
        newer.known.size = of_no_release[i];
        ASSERT_INVALID(anyrnn_layer_create(NULL, &newer.known, &layer, &test_error),
                       "(sizeof the struct)");
    }
}

/* A valid call of a GRU with 5 steps and 3 rows. Each test spoils a copy of it. */
static layer_problem *problem;
static anyrnn_layer *layer;
static layer_trial valid;
static anyrnn_call call;
static anyrnn_gradients gradients;

static void restore(void)
{
    call = valid.call;
    gradients = valid.gradients;
}

static int set_up(__attribute__((unused)) void **state)
{
    layer_case spec = small_case();
    spec.options.cell = ANYRNN_GRU;
    problem = problem_create(spec);
    layer = create_layer(problem, NULL);
    valid = trial_prepare(problem, create_tape());
    restore();
    return 0;
}

/* No refusal may have harmed the layer or the tape. */
static int tear_down(__attribute__((unused)) void **state)
{
    assert_trial_runs(&valid, layer);
    assert_trial_correct(&valid);
    anyrnn_tape_destroy(valid.call.tape);
    trial_release(&valid);
    anyrnn_layer_destroy(layer);
    problem_destroy(problem);
    return 0;
}

static anyrnn_status restoring(anyrnn_status status)
{
    restore();
    return status;
}

/* Each makes the given assignments, calls, and undoes them. */
#define FORWARD(...) restoring((__VA_ARGS__, anyrnn_layer_forward(layer, &call, &test_error)))
#define BACKWARD(...)                                                                              \
    restoring((__VA_ARGS__, anyrnn_layer_backward(layer, &call, &gradients, &test_error)))
#define UNCHANGED (void)0

static float spare[256];
static const int64_t too_long[] = {5, 6, 1}, negative[] = {5, 2, -1}, rising[] = {5, 2, 3};

TEST(forward_calls)
{
    const void *list[] = {spare, spare, NULL, spare};
    ASSERT_INVALID(anyrnn_layer_forward(NULL, &call, &test_error),
                   "layer is NULL, expected a pointer");
    ASSERT_INVALID(anyrnn_layer_forward(layer, NULL, &test_error),
                   "call is NULL, expected a pointer");
    ASSERT_INVALID(FORWARD(call.size = 0), "call.size is 0, expected");
    ASSERT_INVALID(FORWARD(call.steps = -1), "steps is -1, expected 0 or more");
    ASSERT_INVALID(FORWARD(call.batch = -3), "batch is -3, expected 0 or more");
    ASSERT_INVALID(FORWARD(call.input = NULL),
                   "input is NULL, expected an array of shape [steps, batch, 4]");
    ASSERT_INVALID(FORWARD(call.parameters = NULL),
                   "call.parameters and call.parameter_list are NULL, expected one of them: the "
                   "layer is not frozen");
    ASSERT_INVALID(FORWARD(call.parameter_list = list),
                   "call.parameters and call.parameter_list are both given, expected one");
    ASSERT_INVALID(FORWARD(call.parameters = NULL, call.parameter_list = list),
                   "bias_ih_l0 is NULL, expected an array of shape [18]");
    ASSERT_INVALID(FORWARD(call.initial_cell = spare),
                   "initial_cell is given, expected NULL: gru has no cell state");
    ASSERT_INVALID(FORWARD(call.final_cell = spare),
                   "final_cell is given, expected NULL: gru has no cell state");
    ASSERT_INVALID(FORWARD(call.layout = (anyrnn_layout)3), "layout is 3, expected 0 to 2");
    ASSERT_INVALID(FORWARD(call.lengths = too_long), "lengths[1] is 6, expected 0 to 5 (steps)");
    ASSERT_INVALID(FORWARD(call.lengths = negative), "lengths[2] is -1, expected 0 to 5 (steps)");
    ASSERT_INVALID(FORWARD(call.layout = ANYRNN_PACKED),
                   "lengths is NULL, expected an array: the layout is ANYRNN_PACKED");
    ASSERT_INVALID(FORWARD(call.layout = ANYRNN_PACKED, call.lengths = rising),
                   "lengths[2] is 3, expected at most 2: packed lengths never increase");
    ASSERT_INVALID(anyrnn_layer_initialize(layer, NULL, 1, &test_error),
                   "parameters is NULL, expected a pointer");
    ASSERT_INVALID(anyrnn_layer_explain(layer, &call, NULL, &test_error),
                   "report is NULL, expected a pointer");
    assert_int_equal(anyrnn_layer_forward(layer, NULL, NULL), ANYRNN_INVALID_ARGUMENT);
    assert_null(anyrnn_layer_parameter(layer, -1));
}

TEST(sizes_that_overflow)
{
    anyrnn_report report = {.size = sizeof report};
    ASSERT_INVALID(FORWARD(call.steps = INT64_MAX),
                   "steps is 9223372036854775807 and batch is 3: the sizes are too large");
    ASSERT_INVALID(FORWARD(call.steps = call.batch = INT64_C(1) << 32),
                   "steps is 4294967296 and batch is 4294967296: the sizes are too large");
    ASSERT_INVALID(FORWARD(call.steps = INT64_C(1) << 60, call.batch = 1),
                   "steps is 1152921504606846976 and batch is 1: the sizes are too large");
    ASSERT_INVALID(FORWARD(call.steps = 0, call.batch = INT64_C(1) << 60),
                   "steps is 0 and batch is 1152921504606846976: the sizes are too large");
    call.steps = call.batch = INT64_C(1) << 31;
    ASSERT_INVALID(anyrnn_layer_explain(layer, &call, &report, &test_error),
                   "steps is 2147483648 and batch is 2147483648: the sizes are too large");
    ASSERT_INVALID(CREATE_SIZED(.input_size = 1 << 24, .hidden_size = 1 << 24, .layers = 4096,
                                .direction = ANYRNN_BIDIRECTIONAL),
                   "hidden_size is 16777216 and layers is 4096: the sizes are too large");
}

TEST(a_tape_larger_than_any_memory)
{
    skip_under_sanitizer("address", "it ends the program when an allocation fails");
    skip_under_sanitizer("thread", "it ends the program when an allocation fails");
    ASSERT_REFUSED(FORWARD(call.steps = INT64_C(1) << 48), ANYRNN_OUT_OF_MEMORY,
                   "bytes for the tape");
}

TEST(backward_calls)
{
    void *list[4] = {NULL};
    ASSERT_INVALID(BACKWARD(UNCHANGED),
                   "tape holds no forward call, expected that of this call's forward call");
    ASSERT_OK(FORWARD(UNCHANGED));
    ASSERT_INVALID(anyrnn_layer_backward(layer, &call, NULL, &test_error),
                   "gradients is NULL, expected a pointer");
    ASSERT_INVALID(BACKWARD(gradients.size = 0), "gradients.size is 0, expected");
    ASSERT_INVALID(BACKWARD(call.tape = NULL), "tape is NULL, expected that of the forward call");
    ASSERT_INVALID(BACKWARD(call.steps = 4), "steps is 4, expected 5 as on the tape");
    ASSERT_INVALID(BACKWARD(call.batch = 2), "batch is 2, expected 3 as on the tape");
    ASSERT_INVALID(BACKWARD(call.layout = ANYRNN_BATCH_MAJOR), "or a call with other options");
    ASSERT_INVALID(BACKWARD(call.lengths = rising),
                   "lengths or mask differ from the tape's, expected those of the forward call");
    ASSERT_INVALID(BACKWARD(call.input = NULL),
                   "input is NULL, expected an array of shape [steps, batch, 4]");
    ASSERT_INVALID(BACKWARD(gradients.final_cell = spare),
                   "gradients.final_cell is given, expected NULL: gru has no cell state");
    ASSERT_INVALID(BACKWARD(gradients.initial_cell = spare),
                   "gradients.initial_cell is given, expected NULL: gru has no cell state");
    ASSERT_INVALID(
        BACKWARD(gradients.parameter_list = list),
        "gradients.parameters and gradients.parameter_list are both given, expected one");
    ASSERT_INVALID(BACKWARD(gradients.accumulate = 2), "accumulate is 2, expected 0 to 1");
    anyrnn_layer *other = create_layer(problem, NULL);
    ASSERT_INVALID(anyrnn_layer_backward(other, &call, &gradients, &test_error),
                   "tape is from another program or layer");
    anyrnn_layer_destroy(other);
}

TEST(frozen_layers)
{
    ASSERT_OK(anyrnn_layer_freeze(layer, call.parameters, &test_error));
    ASSERT_INVALID(FORWARD(UNCHANGED),
                   "call.parameters is given, expected NULL: the layer is frozen");
    ASSERT_OK(FORWARD(call.parameters = NULL));
    ASSERT_INVALID(BACKWARD(call.parameters = NULL),
                   "gradients.parameters is given, expected NULL: the layer is frozen");
    ASSERT_OK(anyrnn_layer_freeze(layer, call.parameters, &test_error));
    ASSERT_INVALID(BACKWARD(call.parameters = gradients.parameters = NULL),
                   "or from before a freeze");
    ASSERT_INVALID(anyrnn_layer_freeze(NULL, spare, &test_error),
                   "layer is NULL, expected a pointer");
    ASSERT_OK(anyrnn_layer_freeze(layer, NULL, &test_error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(device_options),
        cmocka_unit_test(environment_variables),
        cmocka_unit_test(layer_options_out_of_range),
        cmocka_unit_test(layer_options_that_do_not_go_together),
        cmocka_unit_test(options_from_a_newer_header_are_not_ignored),
        cmocka_unit_test_setup_teardown(forward_calls, set_up, tear_down),
        cmocka_unit_test_setup_teardown(sizes_that_overflow, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_tape_larger_than_any_memory, set_up, tear_down),
        cmocka_unit_test_setup_teardown(backward_calls, set_up, tear_down),
        cmocka_unit_test_setup_teardown(frozen_layers, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
