/* layer.c: takes each row of a batch through time, the directions and the stack of layers. */
#include "cell.h"
#include "linear.h"

#include <math.h>

/* One row of a call. */
typedef struct row_run {
    const anyrnn_layer_options *options;
    const anyrnn_call *call;
    const anyrnn_gradients *gradients;
    layer_sizes sizes;
    reference_cell *cells; /* [L D] */
    size_t row, length;
    cell_step *steps; /* [L D, length] */
    test_heap heap;
} row_run;

static size_t token(const row_run *run, size_t t)
{
    return t * run->call->batch + run->row;
}

static bool is_real(const row_run *run, size_t t)
{
    return !run->call->mask || run->call->mask[token(run, t)];
}

static bool is_reverse(const row_run *run, size_t state_index)
{
    return run->options->direction == ANYRNN_REVERSE || state_index % run->sizes.directions == 1;
}

/* The time step that a direction reaches after `done` others. */
static size_t time_at(const row_run *run, size_t state_index, size_t done)
{
    return is_reverse(run, state_index) ? run->length - 1 - done : done;
}

/* A mark at t lies between steps t - 1 and t, in whichever direction it is crossed. */
static bool enters_episode(const row_run *run, size_t state_index, size_t t)
{
    size_t mark = is_reverse(run, state_index) ? t + 1 : t;
    return run->call->reset && mark < run->length && run->call->reset[token(run, mark)];
}

static cell_state load_state(row_run *run, size_t state_index, const double *h, const double *c)
{
    size_t row = state_index * run->call->batch + run->row;
    size_t P = run->sizes.projected, H = run->sizes.hidden;
    return (cell_state){heap_doubles(&run->heap, h ? h + row * P : NULL, P),
                        heap_doubles(&run->heap, c ? c + row * H : NULL, H)};
}

static void store_state(const row_run *run, size_t state_index, cell_state state, double *h,
                        double *c)
{
    size_t row = state_index * run->call->batch + run->row;
    size_t P = run->sizes.projected, H = run->sizes.hidden;
    reference_add(h ? h + row * P : NULL, state.h, P);
    reference_add(c ? c + row * H : NULL, state.c, H);
}

/* Where a direction's share of step t starts in a row's outputs, [length, D P]. */
static size_t output_offset(const row_run *run, size_t state_index, size_t t)
{
    size_t D = run->sizes.directions;
    return (t * D + state_index % D) * run->sizes.projected;
}

static void scan_forward(row_run *run, size_t index, const double *xs, double *ys)
{
    reference_cell *cell = &run->cells[index];
    cell_state state = load_state(run, index, run->call->initial_hidden, run->call->initial_cell);
    for (size_t done = 0; done < run->length; done++) {
        size_t t = time_at(run, index, done);
        if (enters_episode(run, index, t))
            state = load_state(run, index, NULL, NULL);
        if (!is_real(run, t))
            continue;
        cell_step *step = &run->steps[index * run->length + t];
        *step = reference_cell_forward(cell, xs + t * cell->sizes.input, state, &run->heap);
        state = step->after;
        reference_add(ys + output_offset(run, index, t), state.h, run->sizes.projected);
    }
    store_state(run, index, state, run->call->final_hidden, run->call->final_cell);
}

static void scan_backward(row_run *run, size_t index, const double *dys, double *dxs)
{
    const reference_cell *cell = &run->cells[index];
    const anyrnn_gradients *gradients = run->gradients;
    cell_state dstate = load_state(run, index, gradients->final_hidden, gradients->final_cell);
    for (size_t done = run->length; done-- > 0;) {
        size_t t = time_at(run, index, done);
        if (is_real(run, t)) {
            reference_add(dstate.h, dys + output_offset(run, index, t), run->sizes.projected);
            dstate = reference_cell_backward(cell, &run->steps[index * run->length + t], dstate,
                                             dxs + t * cell->sizes.input, &run->heap);
        }
        if (enters_episode(run, index, t))
            dstate = load_state(run, index, NULL, NULL);
    }
    store_state(run, index, dstate, gradients->initial_hidden, gradients->initial_cell);
}

/* Dropout is linear, so this serves a layer's outputs and their gradients alike. */
static void drop(const row_run *run, size_t layer, double *ys)
{
    if (!run->call->training || layer + 1 == run->sizes.layers)
        return;
    double rate = run->options->dropout;
    size_t width = run->sizes.directions * run->sizes.projected;
    for (size_t t = 0; t < run->length; t++)
        for (size_t column = 0; column < width; column++) {
            bool dropped = reference_uniform(run->call->seed, layer, token(run, t), column) < rate;
            ys[t * width + column] = dropped ? 0 : ys[t * width + column] / (1 - rate);
        }
}

/* This row of `sequences` [T, N, width], as [length, width]. */
static double *load_row(row_run *run, const double *sequences, size_t width)
{
    double *row = heap_doubles(&run->heap, NULL, run->length * width);
    for (size_t t = 0; sequences && t < run->length; t++)
        reference_add(row + t * width, sequences + token(run, t) * width, width);
    return row;
}

static void store_row(const row_run *run, const double *row, double *sequences, size_t width)
{
    for (size_t t = 0; sequences && t < run->length; t++)
        reference_add(sequences + token(run, t) * width, row + t * width, width);
}

static void stack_forward(row_run *run)
{
    size_t D = run->sizes.directions;
    size_t width = D * run->sizes.projected;
    const double *xs = load_row(run, run->call->input, run->sizes.input);
    for (size_t layer = 0; layer < run->sizes.layers; layer++) {
        double *ys = load_row(run, NULL, width);
        for (size_t direction = 0; direction < D; direction++)
            scan_forward(run, layer * D + direction, xs, ys);
        drop(run, layer, ys);
        xs = ys;
    }
    store_row(run, xs, run->call->output, width);
}

static void stack_backward(row_run *run)
{
    size_t D = run->sizes.directions;
    double *dys = load_row(run, run->gradients->output, D * run->sizes.projected);
    for (size_t layer = run->sizes.layers; layer-- > 0;) {
        drop(run, layer, dys);
        double *dxs = load_row(run, NULL, run->cells[layer * D].sizes.input);
        for (size_t direction = 0; direction < D; direction++)
            scan_backward(run, layer * D + direction, dys, dxs);
        dys = dxs;
    }
    store_row(run, dys, run->gradients->input, run->sizes.input);
}

static const anyrnn_activation *choose_activations(const anyrnn_layer_options *options,
                                                   size_t direction)
{
    static const anyrnn_activation gated[] = {{.kind = ANYRNN_ACTIVATION_SIGMOID},
                                              {.kind = ANYRNN_ACTIVATION_TANH},
                                              {.kind = ANYRNN_ACTIVATION_TANH}};
    static const anyrnn_activation relu = {.kind = ANYRNN_ACTIVATION_RELU};
    static const anyrnn_activation *const defaults[] = {[ANYRNN_LSTM] = gated,
                                                        [ANYRNN_GRU] = gated,
                                                        [ANYRNN_RNN_TANH] = gated + 1,
                                                        [ANYRNN_RNN_RELU] = &relu};
    if (options->activation_count == 0)
        return defaults[options->cell];
    int64_t each = reference_activation_count(options->cell);
    return options->activations + (options->activation_count > each ? direction * each : 0);
}

static reference_cell *make_cells(const row_run *run, test_heap *heap)
{
    size_t D = run->sizes.directions;
    reference_cell *cells = heap_allocate(heap, run->sizes.layers * D, sizeof *cells);
    for (size_t index = 0; index < run->sizes.layers * D; index++) {
        cells[index] = (reference_cell){
            .options = run->options,
            .sizes = run->sizes,
            .activations = choose_activations(run->options, index % D),
            .margin = INFINITY,
        };
        if (index >= D)
            cells[index].sizes.input = D * run->sizes.projected;
    }
    parameter_table table = reference_parameters(run->options, heap);
    const double *weights = run->call->parameters;
    double *gradients = run->gradients ? run->gradients->parameters : NULL;
    if (!gradients)
        gradients = heap_doubles(heap, NULL, table.elements);
    for (size_t i = 0; i < table.count; i++) {
        const reference_parameter *entry = &table.entries[i];
        cells[entry->state_index].weights[entry->kind] = weights + entry->offset;
        cells[entry->state_index].gradients[entry->kind] = gradients + entry->offset;
    }
    return cells;
}

double reference_layer(const anyrnn_layer_options *options, const anyrnn_call *call,
                       const anyrnn_gradients *gradients)
{
    test_heap heap = {0};
    row_run run = {.options = options,
                   .call = call,
                   .gradients = gradients,
                   .sizes = reference_sizes(options)};
    run.cells = make_cells(&run, &heap);
    size_t cell_count = run.sizes.layers * run.sizes.directions;
    for (run.row = 0; run.row < (size_t)call->batch; run.row++) {
        run.length = call->lengths ? call->lengths[run.row] : call->steps;
        run.steps = heap_allocate(&run.heap, cell_count * run.length, sizeof *run.steps);
        stack_forward(&run);
        if (gradients)
            stack_backward(&run);
        heap_release(&run.heap);
    }
    double margin = INFINITY;
    for (size_t index = 0; index < cell_count; index++)
        margin = fmin(margin, run.cells[index].margin);
    heap_release(&heap);
    return margin;
}
