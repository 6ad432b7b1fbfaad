/* test_apply.c: layers inside graphs, recurrent dropout, and threads lent by an OpenMP host. */
#include "support/difference.h"
#include "support/workbench.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

/* ---- anyrnn_layer_apply */

enum { STEPS = 5, BATCH = 3, MOST_STATES = 8, SEED = 77 };
static const int64_t lengths[BATCH] = {4, STEPS, 1};

/* A layer with all that anyrnn_layer_apply takes, and the same data as the arrays of a call. */
typedef struct applied_layer {
    workbench bench;
    anyrnn_layer *layer;
    anyrnn_layer_values values;
    anyrnn_call call;
    anyrnn_value *parameters[MOST_LEAVES], *initial[MOST_STATES], *final[MOST_STATES];
    size_t cells, states;
    size_t state_counts[2]; /* elements of one cell's h and c */
} applied_layer;

static void add_parameters(applied_layer *applied)
{
    const void **list = heap_allocate(&applied->bench.heap, MOST_LEAVES, sizeof *list);
    for (int64_t i = 0; anyrnn_layer_parameter(applied->layer, i); i++) {
        const anyrnn_parameter *shown = anyrnn_layer_parameter(applied->layer, i);
        operand leaf = workbench_variable(&applied->bench, -0.5, 0.5, shown->rank, shown->sizes);
        applied->parameters[i] = leaf.value;
        list[i] = leaf.data;
    }
    applied->values.parameters = applied->parameters;
    applied->call.parameter_list = list;
}

/* `state` is 0 for h and 1 for c. Returns it for all cells, as a call takes it. */
static double *add_initial_state(applied_layer *applied, size_t state, int64_t batch, int64_t width)
{
    size_t count = applied->state_counts[state] = (size_t)(BATCH * width);
    double *all = heap_doubles(&applied->bench.heap, NULL, applied->cells * count);
    for (size_t cell = 0; cell < applied->cells; cell++) {
        operand leaf = workbench_input(&applied->bench, -1, 1, ANYRNN_SHAPE(batch, width));
        applied->initial[cell * applied->states + state] = leaf.value;
        memcpy(all + cell * count, leaf.data, count * sizeof *all);
    }
    return all;
}

static void open_applied(applied_layer *applied, anyrnn_layer_options options, bool training)
{
    options.size = sizeof options;
    options.type = ANYRNN_FLOAT64;
    *applied = (applied_layer){
        .bench = workbench_open(ANYRNN_FLOAT64),
        .values = {.size = sizeof applied->values,
                   .initial = applied->initial,
                   .final = applied->final},
        .call = {sizeof applied->call, STEPS, BATCH, .lengths = lengths, .training = training,
                 .seed = SEED},
        .cells = (size_t)options.layers * (options.direction == ANYRNN_BIDIRECTIONAL ? 2 : 1),
        .states = options.cell == ANYRNN_LSTM ? 2 : 1,
    };
    ASSERT_OK(anyrnn_layer_create(NULL, &options, &applied->layer, &test_error));

    workbench *bench = &applied->bench;
    anyrnn_scan_options scan = {.size = sizeof scan, .steps = workbench_dimension(bench, STEPS)};
    scan.batch = workbench_dimension(bench, BATCH);
    scan.lengths = workbench_exact_input(bench, ANYRNN_INT64, lengths, ANYRNN_SHAPE(scan.batch));
    operand input =
        workbench_input(bench, -1, 1, ANYRNN_SHAPE(scan.steps, scan.batch, options.input_size));
    applied->call.input = input.data;
    applied->values.scan = anyrnn_scan_create(bench->graph, &scan);
    applied->values.input = anyrnn_scan_read(bench->graph, applied->values.scan, input.value);
    if (training)
        applied->values.seed =
            workbench_exact_input(bench, ANYRNN_INT64, &applied->call.seed, 0, NULL);
    add_parameters(applied);
    int64_t width = options.projection_size ? options.projection_size : options.hidden_size;
    applied->call.initial_hidden = add_initial_state(applied, 0, scan.batch, width);
    if (applied->states == 2)
        applied->call.initial_cell = add_initial_state(applied, 1, scan.batch, options.hidden_size);
}

static void close_applied(applied_layer *applied)
{
    anyrnn_layer_destroy(applied->layer);
    workbench_close(&applied->bench);
}

static anyrnn_status apply(applied_layer *applied, anyrnn_layer_values values,
                           anyrnn_value **output)
{
    return anyrnn_layer_apply(applied->layer, applied->bench.graph, &values, output, &test_error);
}

static operand expect_sequence(applied_layer *applied, anyrnn_value *step)
{
    return workbench_expect(&applied->bench, anyrnn_scan_write(applied->bench.graph, step));
}

static void assert_near(const double *actual, const double *expected, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!(fabs(actual[i] - expected[i]) < 1e-12))
            fail_test("element %zu is %.17g, expected %.17g", i, actual[i], expected[i]);
}

static void assert_applies_as_forward(anyrnn_layer_options options, bool training)
{
    applied_layer applied;
    open_applied(&applied, options, training);
    workbench *bench = &applied.bench;
    anyrnn_value *step = NULL;
    ASSERT_OK(apply(&applied, applied.values, &step));
    operand output = expect_sequence(&applied, step);
    for (size_t i = 0; i < applied.cells * applied.states; i++)
        workbench_expect(bench, applied.final[i]);
    double **results = workbench_evaluate(bench, NULL);

    double *finals[2] = {0};
    for (size_t s = 0; s < applied.states; s++)
        finals[s] = heap_doubles(&bench->heap, NULL, applied.cells * applied.state_counts[s]);
    applied.call.output = output.data;
    applied.call.final_hidden = finals[0];
    applied.call.final_cell = finals[1];
    ASSERT_OK(anyrnn_layer_forward(applied.layer, &applied.call, &test_error));
    assert_near(results[0], output.data, output.count);
    for (size_t s = 0; s < applied.states; s++)
        for (size_t cell = 0, count = applied.state_counts[s]; cell < applied.cells; cell++)
            assert_near(results[1 + cell * applied.states + s], finals[s] + cell * count, count);
    close_applied(&applied);
}

static const anyrnn_layer_options variants[] = {
    {.layers = 2, .direction = ANYRNN_BIDIRECTIONAL, .dropout = 0.3},
    {.layers = 2, .projection_size = 3, .peepholes = true},
    {.cell = ANYRNN_GRU, .layers = 3, .direction = ANYRNN_REVERSE, .dropout = 0.3},
    {.cell = ANYRNN_GRU, .layers = 1, .reset_before = true},
    {.cell = ANYRNN_RNN_TANH, .layers = 1, .biases = ANYRNN_NO_BIAS},
};

static anyrnn_layer_options sized_variant(size_t index, double recurrent_dropout)
{
    anyrnn_layer_options options = variants[index];
    options.input_size = 4;
    options.hidden_size = 9;
    options.recurrent_dropout = recurrent_dropout;
    return options;
}

TEST(an_applied_layer_equals_its_forward_call)
{
    for (size_t i = 0; i < COUNT_OF(variants); i++) {
        assert_applies_as_forward(sized_variant(i, 0.4), false);
        assert_applies_as_forward(sized_variant(i, 0.4), true);
    }
}

/* A row cut short after some step ends in that step's forward c. Its reverse c ends at step 0. */
TEST(cell_output_is_the_last_layers_cell_state)
{
    enum { HIDDEN = 6, HALF = BATCH * HIDDEN };
    for (int32_t directions = 1; directions <= 2; directions++) {
        applied_layer applied;
        anyrnn_layer_options options = {.input_size = 4, .hidden_size = HIDDEN};
        options.projection_size = 2;
        options.layers = directions == 2 ? 1 : 2; /* two cells either way */
        options.direction = directions == 2 ? ANYRNN_BIDIRECTIONAL : ANYRNN_FORWARD;
        open_applied(&applied, options, false);
        anyrnn_value *output = NULL, *cell = NULL;
        applied.values.final = NULL;
        applied.values.cell_output = &cell;
        ASSERT_OK(apply(&applied, applied.values, &output));
        int64_t width = (int64_t)directions * HIDDEN;
        assert_int_equal(anyrnn_size(cell, -1), width);
        expect_sequence(&applied, cell);
        const double *cells = workbench_evaluate(&applied.bench, NULL)[0];

        double final[2 * HALF];
        int64_t cut[BATCH];
        applied.call.final_cell = final;
        applied.call.lengths = cut;
        for (int64_t step = 0; step < STEPS; step++) {
            for (int64_t row = 0; row < BATCH; row++)
                cut[row] = lengths[row] <= step ? lengths[row] : step + 1;
            ASSERT_OK(anyrnn_layer_forward(applied.layer, &applied.call, &test_error));
            for (int64_t row = 0; row < BATCH; row++)
                assert_near(cells + ((cut[row] - 1) * BATCH + row) * width,
                            final + (directions == 2 ? 0 : HALF) + row * HIDDEN, HIDDEN);
        }
        for (int64_t row = 0; directions == 2 && row < BATCH; row++)
            assert_near(cells + row * width + HIDDEN, final + HALF + row * HIDDEN, HIDDEN);
        close_applied(&applied);
    }
}

#define ASSERT_REFUSES(field, wrong, words)                                                        \
    do {                                                                                           \
        anyrnn_layer_values changed = applied.values;                                              \
        changed.field = (wrong);                                                                   \
        ASSERT_INVALID(apply(&applied, changed, &output), words);                                  \
        assert_null(output);                                                                       \
    } while (0)

TEST(apply_names_what_is_wrong)
{
    applied_layer applied;
    open_applied(&applied, sized_variant(3, 0), false);
    anyrnn_graph *graph = applied.bench.graph;
    anyrnn_value *output = NULL;
    ASSERT_INVALID(anyrnn_layer_apply(NULL, graph, &applied.values, &output, &test_error), "layer");
    ASSERT_INVALID(anyrnn_layer_apply(applied.layer, NULL, &applied.values, &output, &test_error),
                   "graph");
    ASSERT_INVALID(anyrnn_layer_apply(applied.layer, graph, NULL, &output, &test_error), "values");
    ASSERT_INVALID(apply(&applied, applied.values, NULL), "output");
    ASSERT_REFUSES(size, 0, "values.size");
    ASSERT_REFUSES(parameters, NULL, "parameters");
    ASSERT_REFUSES(initial, NULL, "initial");
    ASSERT_REFUSES(input, NULL, "input");
    ASSERT_REFUSES(input, anyrnn_slice(graph, applied.values.input, -1, 0, 3), "input");
    ASSERT_REFUSES(cell_output, applied.final, "gru has no cell state");
    ASSERT_REFUSES(parameters, applied.parameters + 1, "weight_ih_l0");
    ASSERT_REFUSES(initial, applied.parameters + 1, "initial[0]");

    /* Those left the graph usable. A failure of the graph itself stays. */
    ASSERT_OK(apply(&applied, applied.values, &output));
    ASSERT_REFUSES(scan, NULL, "scan is NULL");
    ASSERT_INVALID(apply(&applied, applied.values, &output), "scan is NULL");
    close_applied(&applied);
}

/* ---- Recurrent dropout. The reference has none, so a problem's results are those without it. */

static anyrnn_layer *create_dropping_layer(const layer_problem *problem, double rate)
{
    anyrnn_layer_options options = problem->spec.options;
    options.recurrent_dropout = rate;
    anyrnn_layer *layer = NULL;
    ASSERT_OK(anyrnn_layer_create(NULL, &options, &layer, &test_error));
    return layer;
}

static layer_problem *create_variant_problem(size_t index, unsigned features)
{
    layer_case spec = {sized_variant(index, 0), .steps = 6, .batch = 4, .features = features,
                       .seed = index + 1};
    spec.options.type = ANYRNN_FLOAT64;
    return problem_create(spec);
}

TEST(recurrent_dropout_is_off_unless_training)
{
    for (size_t i = 0; i < COUNT_OF(variants); i++) {
        layer_problem *problem = create_variant_problem(i, WITH_RAGGED | WITH_EVALUATION);
        anyrnn_layer *layer = create_dropping_layer(problem, 0.5);
        assert_layer_solves(layer, problem);
        anyrnn_layer_destroy(layer);
        problem_destroy(problem);
    }
}

typedef struct layer_loss {
    layer_problem *problem;
    anyrnn_layer *layer;
} layer_loss;

static double evaluate_layer(void *context)
{
    const layer_loss *loss = context;
    const layer_problem *problem = loss->problem;
    layer_trial trial = trial_prepare(problem, NULL);
    assert_trial_runs(&trial, loss->layer);
    double sum = 0;
    for (array_role role = OUTPUT; role < ARRAY_ROLES; role++)
        if (problem->values[role])
            sum += weighted_sum(buffer_values(&trial.heap, trial.value_buffers[role]),
                                problem->gradients[role], problem->counts[role]);
    trial_release(&trial);
    return sum;
}

TEST(recurrent_dropout_has_the_gradients_of_finite_differences)
{
    for (size_t i = 0; i < COUNT_OF(variants); i++) {
        layer_problem *problem = create_variant_problem(i, WITH_RAGGED);
        layer_loss loss = {problem, create_dropping_layer(problem, 0.4)};
        layer_loss undropped = {problem, create_dropping_layer(problem, 0)};
        assert_true(fabs(evaluate_layer(&loss) - evaluate_layer(&undropped)) > 1e-6);

        layer_trial trial = trial_prepare(problem, create_tape());
        assert_trial_runs(&trial, loss.layer);
        test_verdict verdict = {0};
        for (array_role role = 0; role < OUTPUT; role++)
            if (problem->values[role])
                verdict_differences(&verdict, array_role_names[role],
                                    (loss_function){evaluate_layer, &loss}, problem->values[role],
                                    buffer_values(&trial.heap, trial.gradient_buffers[role]),
                                    problem->counts[role]);
        ASSERT_PASSED(&verdict);
        anyrnn_tape_destroy(trial.call.tape);
        trial_release(&trial);
        anyrnn_layer_destroy(loss.layer);
        anyrnn_layer_destroy(undropped.layer);
        problem_destroy(problem);
    }
}

/* With x = 1 and weight_hh the identity, h' = 1 + scale h: 1, 1, 1 if dropped, else 1, 3, 7. */
TEST(recurrent_dropout_drops_the_same_elements_at_every_step)
{
    enum { WIDTH = 16, ROWS = 40, STEP = ROWS * WIDTH };
    anyrnn_layer_options options = {
        sizeof options,     ANYRNN_RNN_RELU,          .input_size = WIDTH,     .hidden_size = WIDTH,
        .skip_input = true, .biases = ANYRNN_NO_BIAS, .recurrent_dropout = 0.5};
    anyrnn_layer *layer = NULL;
    ASSERT_OK(anyrnn_layer_create(NULL, &options, &layer, &test_error));
    float identity[WIDTH][WIDTH] = {{0}}, input[3][STEP], outputs[2][3][STEP];
    for (int i = 0; i < WIDTH; i++)
        identity[i][i] = 1;
    for (int i = 0; i < 3 * STEP; i++)
        input[i / STEP][i % STEP] = 1;
    anyrnn_call call = {sizeof call, 3, ROWS, input, .parameters = identity, .training = true};
    for (call.seed = 0; call.seed < 2; call.seed++) {
        call.output = outputs[call.seed];
        ASSERT_OK(anyrnn_layer_forward(layer, &call, &test_error));
    }
    int dropped = 0, changed_by_seed = 0;
    for (int i = 0; i < STEP; i++) {
        bool is_dropped = outputs[0][1][i] == 1;
        assert_true(is_dropped || outputs[0][1][i] == 3);
        assert_true(outputs[0][2][i] == (is_dropped ? 1.0F : 7.0F));
        dropped += is_dropped;
        changed_by_seed += outputs[0][1][i] != outputs[1][1][i];
    }
    assert_in_range(dropped, STEP * 2 / 5, STEP * 3 / 5);
    assert_in_range(changed_by_seed, STEP * 2 / 5, STEP * 3 / 5);
    anyrnn_layer_destroy(layer);
}

/* ---- Lent threads: a stand-in for OpenMP that grants at most `most_granted` of them. */

enum { DEVICE_THREADS = 6 };

static struct {
    unsigned most_granted, most_asked, granted;
    void (*work)(void *);
    void *argument;
} host;
static _Thread_local int own_number;

static void *run_host_thread(void *number)
{
    own_number = *(const int *)number;
    host.work(host.argument);
    return NULL;
}

static void host_parallel(void (*work)(void *), void *argument, unsigned threads, unsigned flags)
{
    assert_in_range(threads, 2, DEVICE_THREADS);
    assert_int_equal(flags, 0);
    unsigned granted = threads < host.most_granted ? threads : host.most_granted;
    host.most_asked = threads > host.most_asked ? threads : host.most_asked;
    host.granted = granted;
    host.work = work;
    host.argument = argument;
    pthread_t started[DEVICE_THREADS];
    int numbers[DEVICE_THREADS];
    for (unsigned i = 1; i < granted; i++) {
        numbers[i] = (int)i;
        assert_int_equal(pthread_create(&started[i], NULL, run_host_thread, &numbers[i]), 0);
    }
    work(argument);
    for (unsigned i = 1; i < granted; i++)
        assert_int_equal(pthread_join(started[i], NULL), 0);
}

static int host_thread_count(void)
{
    return (int)host.granted;
}

static int host_thread_number(void)
{
    return own_number;
}

static const anyrnn_device_options lending = {
    .size = sizeof lending,
    .name = "cpu",
    .threads = DEVICE_THREADS,
    .openmp_parallel = host_parallel,
    .openmp_thread_count = host_thread_count,
    .openmp_thread_number = host_thread_number,
};

/* Closes the device. */
static layer_trial train_on(anyrnn_device *device, const layer_problem *problem, anyrnn_tape *tape)
{
    anyrnn_layer *layer = create_layer(problem, device);
    layer_trial trial = trial_prepare(problem, tape);
    assert_trial_runs(&trial, layer);
    anyrnn_layer_destroy(layer);
    anyrnn_device_close(device);
    return trial;
}

static void assert_same_bits_as_the_pool(layer_case spec)
{
    static const unsigned grants[] = {DEVICE_THREADS, 5, 3, 2, 1};
    layer_problem *problem = problem_create(spec);
    anyrnn_tape *tape = create_tape();
    layer_trial pooled = train_on(open_cpu(NULL, DEVICE_THREADS), problem, tape);
    for (size_t i = 0; i < COUNT_OF(grants); i++) {
        host.most_granted = grants[i];
        host.most_asked = 0;
        anyrnn_device *device = NULL;
        ASSERT_OK(anyrnn_device_open(&lending, &device, &test_error));
        layer_trial lent = train_on(device, problem, tape);
        assert_int_equal(host.most_asked, DEVICE_THREADS);
        for (array_role role = 0; role < ARRAY_ROLES; role++) {
            test_buffer a = (role < OUTPUT ? pooled.gradient_buffers : pooled.value_buffers)[role];
            test_buffer b = (role < OUTPUT ? lent.gradient_buffers : lent.value_buffers)[role];
            assert_memory_equal(a.data, b.data, buffer_bytes(a));
        }
        trial_release(&lent);
    }
    assert_trial_correct(&pooled);
    trial_release(&pooled);
    anyrnn_tape_destroy(tape);
    problem_destroy(problem);
}

TEST(lent_threads_give_the_pools_bits_however_many_are_granted)
{
    layer_case both_ways = tall_case();
    both_ways.options.direction = ANYRNN_BIDIRECTIONAL;
    assert_same_bits_as_the_pool(wide_case());
    assert_same_bits_as_the_pool(tall_case());
    assert_same_bits_as_the_pool(both_ways);
}

TEST(only_spinning_threads_are_borrowed_for_a_brief_call)
{
    layer_problem *problem = problem_create(
        (layer_case){.options = {.input_size = 256, .hidden_size = 256}, .steps = 1, .batch = 1});
    anyrnn_device_options options = lending;
    anyrnn_device *device = NULL;
    for (options.openmp_spins = 0; options.openmp_spins <= 1; options.openmp_spins++) {
        host.most_granted = DEVICE_THREADS;
        host.most_asked = 0;
        ASSERT_OK(anyrnn_device_open(&options, &device, &test_error));
        layer_trial trial = train_on(device, problem, NULL);
        assert_trial_correct(&trial);
        assert_int_equal(host.most_asked > 0, options.openmp_spins);
        trial_release(&trial);
    }
    ASSERT_INVALID(anyrnn_device_open(&options, &device, &test_error), "openmp_spins is 2");
    problem_destroy(problem);
}

TEST(the_openmp_functions_come_together)
{
    anyrnn_device_options partial[] = {lending, lending, lending};
    partial[0].openmp_parallel = NULL;
    partial[1].openmp_thread_count = NULL;
    partial[2].openmp_thread_number = NULL;
    for (size_t i = 0; i < COUNT_OF(partial); i++) {
        anyrnn_device *device = NULL;
        ASSERT_INVALID(anyrnn_device_open(&partial[i], &device, &test_error), "all or none");
        assert_null(device);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_applied_layer_equals_its_forward_call),
        cmocka_unit_test(cell_output_is_the_last_layers_cell_state),
        cmocka_unit_test(apply_names_what_is_wrong),
        cmocka_unit_test(recurrent_dropout_is_off_unless_training),
        cmocka_unit_test(recurrent_dropout_has_the_gradients_of_finite_differences),
        cmocka_unit_test(recurrent_dropout_drops_the_same_elements_at_every_step),
        cmocka_unit_test(lent_threads_give_the_pools_bits_however_many_are_granted),
        cmocka_unit_test(only_spinning_threads_are_borrowed_for_a_brief_call),
        cmocka_unit_test(the_openmp_functions_come_together),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
