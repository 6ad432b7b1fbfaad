/* plain_scan.c: tests a cell, written once as a graph and once as loops, in scans of many kinds. */
#include "plain_scan.h"

#include <math.h>
#include <string.h>

typedef struct scan_setting {
    const char *name;
    size_t steps, batch, width;
    const char *passes; /* stacked within one scan: 'f' runs forward and 'r' in reverse */
    anyrnn_layout layout;
    unsigned features;
    int order;
    bool fixed_sizes;
} scan_setting;

static const scan_setting settings[] = {
    {"plain", 5, 3, 4, "f", ANYRNN_TIME_MAJOR, 0, 2, false},
    {"fixed sizes", 4, 2, 3, "r", ANYRNN_TIME_MAJOR, WITH_RESET, 2, true},
    {"ragged", 6, 7, 5, "f", ANYRNN_TIME_MAJOR, WITH_LENGTHS | WITH_RESET, 2, false},
    {"batch-major", 6, 7, 17, "r", ANYRNN_BATCH_MAJOR, WITH_RAGGED, 2, false},
    {"packed, there and back", 6, 5, 6, "fr", ANYRNN_PACKED, WITH_RAGGED, 2, false},
    {"batch-major, full", 5, 3, 4, "f", ANYRNN_BATCH_MAJOR, 0, 2, false},
    {"no steps", 0, 3, 4, "f", ANYRNN_TIME_MAJOR, 0, 1, false},
    {"no rows", 3, 0, 4, "f", ANYRNN_TIME_MAJOR, WITH_RAGGED, 1, false},
    {"long", 130, 7, 5, "ff", ANYRNN_TIME_MAJOR, WITH_RAGGED, 1, false},
    {"wide", 6, 9, 390, "f", ANYRNN_TIME_MAJOR, WITH_RAGGED, 1, false},
    {"tall", 6, 200, 50, "r", ANYRNN_TIME_MAJOR, WITH_RAGGED, 1, false},
};

typedef struct scan_job {
    scan_cell cell;
    scan_setting setting;
} scan_job;

typedef struct scan_test {
    workbench *bench;
    scan_cell cell;
    size_t width;
    test_sequences sequences;
    anyrnn_scan_options options;
    anyrnn_scan *scan;
    operand in[CELL_OPERANDS]; /* x is a step inside the scan, and its data are time-major */
} scan_test;

static anyrnn_value *flags_input(workbench *bench, const test_sequences *sequences,
                                 const anyrnn_scan_options *options, const uint8_t *flags)
{
    if (!flags)
        return NULL;
    int64_t steps = options->steps, batch = options->batch;
    bool swap = options->layout == ANYRNN_BATCH_MAJOR;
    flags = sequences_lay_out_flags(sequences, flags, &bench->heap);
    return workbench_exact_input(bench, ANYRNN_BOOL, flags,
                                 ANYRNN_SHAPE(swap ? batch : steps, swap ? steps : batch));
}

anyrnn_scan_options scan_options_for(workbench *bench, const test_sequences *sequences,
                                     bool fixed_sizes)
{
    anyrnn_scan_options options = {.size = sizeof options,
                                   .steps = (int64_t)sequences->steps,
                                   .batch = (int64_t)sequences->batch,
                                   .layout = sequences->layout};
    if (!fixed_sizes) {
        options.steps = workbench_dimension(bench, sequences->steps);
        options.batch = workbench_dimension(bench, sequences->batch);
    }
    if (sequences->layout == ANYRNN_PACKED)
        options.tokens = workbench_dimension(bench, sequences->slot_count);
    if (sequences->lengths)
        options.lengths = workbench_exact_input(bench, ANYRNN_INT64, sequences->lengths,
                                                ANYRNN_SHAPE(options.batch));
    options.mask = flags_input(bench, sequences, &options, sequences->mask);
    options.reset = flags_input(bench, sequences, &options, sequences->reset);
    return options;
}

static double *zero_sequence(scan_test *test)
{
    size_t tokens = test->sequences.steps * test->sequences.batch;
    return heap_doubles(&test->bench->heap, NULL, tokens * test->width);
}

static void lay_out_into(scan_test *test, operand target, const double *values)
{
    memcpy(target.data,
           sequences_lay_out(&test->sequences, values, test->width, &test->bench->heap),
           target.count * sizeof *values);
}

static operand read_input(scan_test *test)
{
    workbench *bench = test->bench;
    int64_t steps = test->options.steps, batch = test->options.batch, W = (int64_t)test->width;
    const int64_t shapes[][3] = {[ANYRNN_TIME_MAJOR] = {steps, batch, W},
                                 [ANYRNN_BATCH_MAJOR] = {batch, steps, W},
                                 [ANYRNN_PACKED] = {test->options.tokens, W}};
    anyrnn_layout layout = test->options.layout;
    operand xs = workbench_input(bench, 0, 0, layout == ANYRNN_PACKED ? 2 : 3, shapes[layout]);
    operand x = {anyrnn_scan_read(bench->graph, test->scan, xs.value), zero_sequence(test),
                 test->sequences.steps * test->sequences.batch * test->width};
    draw_into(&bench->draws, x.data, x.count, ANYRNN_FLOAT32, -1, 1);
    sequences_poison(&test->sequences, x.data, test->width);
    lay_out_into(test, xs, x.data);
    return x;
}

static void declare_operands(scan_test *test)
{
    workbench *bench = test->bench;
    int64_t W = (int64_t)test->width;
    double bound = 1 / sqrt((double)W);
    operand *in = test->in;
    in[CELL_X] = read_input(test);
    in[CELL_HELD] = workbench_input(bench, -1, 1, ANYRNN_SHAPE(test->options.batch, W));
    in[CELL_HELD].value = anyrnn_scan_hold(bench->graph, test->scan, in[CELL_HELD].value);
    in[CELL_W] = workbench_variable(bench, -bound, bound, ANYRNN_SHAPE(W, W));
    in[CELL_R] = workbench_input(bench, -bound, bound, ANYRNN_SHAPE(W, W));
    in[CELL_JOINT] = workbench_variable(bench, -bound, bound, ANYRNN_SHAPE(W, 2 * W));
    in[CELL_BIAS] = workbench_variable(bench, -1, 1, ANYRNN_SHAPE(W));
}

static bool has_real_step(const test_sequences *sequences, size_t row)
{
    for (size_t t = 0; t < sequences->steps; t++)
        if (sequences_is_real(sequences, t * sequences->batch + row))
            return true;
    return false;
}

/* The value is the state inside the scan, and the data are its initial rows. */
static operand declare_state(scan_test *test, size_t width, bool reverse)
{
    if (width == 0)
        return (operand){0};
    bool divides = test->cell.divides_by_state;
    operand state = workbench_input(test->bench, divides ? 1 : -1, divides ? 2 : 1,
                                    ANYRNN_SHAPE(test->options.batch, (int64_t)width));
    for (size_t row = 0; divides && row < test->sequences.batch; row++)
        if (!has_real_step(&test->sequences, row))
            memset(state.data + row * width, 0, width * sizeof *state.data);
    state.value = anyrnn_scan_state(test->bench->graph, test->scan, state.value, reverse);
    return state;
}

static void keep(double *target, const double *source, size_t count)
{
    for (size_t i = 0; i < count; i++)
        target[i] = source ? source[i] : 0;
}

/* `results` has the row's states, which turn from initial to final, and the whole of y. */
static void scan_row(const scan_test *test, size_t row, bool reverse, plain_step results)
{
    const test_sequences *sequences = &test->sequences;
    size_t W = test->width, length = sequences_length(sequences, row);
    size_t h_width = test->cell.h_widths * W, c_width = test->cell.c_widths * W;
    const double *in[CELL_OPERANDS];
    for (int i = 0; i < CELL_OPERANDS; i++)
        in[i] = test->in[i].data;
    in[CELL_HELD] += row * W;
    for (size_t done = 0; done < length; done++) {
        size_t t = reverse ? length - 1 - done : done;
        size_t mark = t + reverse, token = t * sequences->batch + row;
        if (sequences->reset && mark < length && sequences->reset[mark * sequences->batch + row]) {
            keep(results.h, NULL, h_width);
            keep(results.c, NULL, c_width);
        }
        if (!sequences_is_real(sequences, token))
            continue;
        in[CELL_X] = test->in[CELL_X].data + token * W;
        in[CELL_H] = heap_doubles(&test->bench->heap, results.h, h_width);
        in[CELL_C] = heap_doubles(&test->bench->heap, results.c, c_width);
        keep(results.h, NULL, h_width);
        keep(results.c, NULL, c_width);
        test->cell.step(W, in, (plain_step){results.y + token * W, results.h, results.c});
    }
}

/* Expects the state's final value, and returns that result's data, set to the initial value. */
static double *carry(scan_test *test, operand state, anyrnn_value *next)
{
    workbench *bench = test->bench;
    if (!state.value)
        return heap_doubles(&bench->heap, NULL, 0);
    operand final = workbench_expect(bench, anyrnn_scan_carry(bench->graph, state.value, next));
    keep(final.data, state.data, state.count);
    return final.data;
}

/* Runs the cell over x, and makes its output the x of the next pass. */
static void add_pass(scan_test *test, bool reverse)
{
    size_t h_width = test->cell.h_widths * test->width, c_width = test->cell.c_widths * test->width;
    test->in[CELL_H] = declare_state(test, h_width, reverse);
    test->in[CELL_C] = declare_state(test, c_width, reverse);
    anyrnn_value *values[CELL_OPERANDS];
    for (int i = 0; i < CELL_OPERANDS; i++)
        values[i] = test->in[i].value;
    graph_step step = test->cell.build(test->bench->graph, values);

    double *ys = zero_sequence(test);
    double *h = carry(test, test->in[CELL_H], step.h);
    double *c = carry(test, test->in[CELL_C], step.c);
    for (size_t row = 0; row < test->sequences.batch; row++)
        scan_row(test, row, reverse, (plain_step){ys, h + row * h_width, c + row * c_width});
    test->in[CELL_X].value = step.y;
    test->in[CELL_X].data = ys;
}

static void build_scan(workbench *bench, const void *context)
{
    const scan_job *job = context;
    const scan_setting *setting = &job->setting;
    unsigned features = setting->features & ~(job->cell.divides_by_state ? WITH_RESET : 0);
    scan_test test = {
        .bench = bench,
        .cell = job->cell,
        .width = setting->width,
        .sequences = sequences_draw(setting->steps, setting->batch, setting->layout, features,
                                    &bench->draws, &bench->heap),
    };
    test.options = scan_options_for(bench, &test.sequences, setting->fixed_sizes);
    test.scan = anyrnn_scan_create(bench->graph, &test.options);
    declare_operands(&test);
    for (const char *pass = setting->passes; *pass; pass++)
        add_pass(&test, *pass == 'r');
    operand y = test.in[CELL_X];
    lay_out_into(&test, workbench_expect(bench, anyrnn_scan_write(bench->graph, y.value)), y.data);
}

void assert_scan_cell(scan_cell cell)
{
    static size_t cells; /* so that a part has other settings for each cell */
    size_t checked = 0;
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        scan_job job = {cell, settings[i]};
        if (!is_in_this_part(cells + i))
            continue;
        assert_expression(settings[i].name, build_scan, &job, settings[i].order);
        checked++;
    }
    cells++;
    assert_true(checked > 0);
}
