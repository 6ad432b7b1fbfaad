/* cell.c: finds the states and parameters of a Tile function, and builds one step of it. */
#include "tile/cell.h"

#include "tile/values.h"

#include <math.h>

enum { WIDEST = 1 << 24 };

typedef struct sizing {
    tile_cell *cell;
    int64_t batch, input_size, hidden_size;
    bool names_hidden_size;
    const tile_value **values; /* of the heading */
    int *output_of;            /* for each input that is a state; else -1 */
} sizing;

static void find_states(evaluation *run, sizing *work)
{
    const tile_function *function = work->cell->function;
    work->output_of = AR_NEW(run->graph->scope, int, function->inputs.count);
    for (int i = 0; i < function->inputs.count; i++)
        work->output_of[i] = -1;
    bool has_state = false;
    for (int i = 0; i < function->outputs.count; i++) {
        const function_output *output = &function->outputs.items[i];
        ar_point_at(run, output->value.place);
        if (i > 0 && output->updates < 1)
            REJECT(run,
                   "%s is no next state, expected S' for a state S: only a cell's first output is "
                   "the layer's",
                   output->name);
        if (output->updates >= 1)
            work->output_of[output->updates] = i;
        has_state |= output->updates >= 1;
    }
    ar_point_at(run, function->place);
    if (!has_state)
        REJECT(run, "the cell has no state, expected an input S after the first, and an output S'");
}

static void evaluate_heading(evaluation *run, sizing *work)
{
    const tile_function *function = work->cell->function;
    const function_input *first = &function->inputs.items[0];
    ar_point_at(run, first->place);
    if (first->sizes.count != 2)
        REJECT(run, "%s is the step's input, expected two sizes, as in %s[N, I]", first->name,
               first->name);
    work->values = AR_NEW(run->graph->scope, const tile_value *, function->heading_count);
    for (int i = 0; i < function->heading_count; i++) {
        const operation *each = &function->operations.items[i];
        ar_point_at(run, each->place);
        if (each->kind == DO_INPUT) /* no size can come from this */
            work->values[i] = ar_zeros_value(run, &(shape){0}, ANYRNN_FLOAT32);
        if (each->kind != DO_DIMENSION)
            continue;
        bool is_hidden = each->operands.items[0].operation > 0;
        if (is_hidden && work->names_hidden_size)
            REJECT(run,
                   "%s is a further size, expected a number or an expression: a cell names only "
                   "the batch, the input size and the hidden size",
                   each->name);
        work->names_hidden_size |= is_hidden;
        work->values[i] = ar_size_value(run, is_hidden     ? work->hidden_size
                                             : each->whole ? work->input_size
                                                           : work->batch);
    }
    ar_run_operations(run, function, work->values, 0, function->heading_count);
}

static int64_t read_fixed_size(evaluation *run, const sizing *work, reference given)
{
    ar_point_at(run, given.place);
    int64_t size = ar_read_whole(run, "the size", work->values[given.operation]);
    if (size < 1 || size > (int64_t)16 * WIDEST)
        REJECT(run, "the size is %" PRId64 ", expected 1 to 2^28", size);
    return size;
}

static double read_initial(evaluation *run, const sizing *work, reference given)
{
    const tile_value *value = work->values[given.operation];
    ar_point_at(run, given.place);
    if (value->kind != VALUE_WHOLE && (value->kind != VALUE_REAL || !isfinite(value->real)))
        REJECT(run, "the initial value is %s, expected a finite number",
               ar_value_text(run, value).text);
    return value->kind == VALUE_WHOLE ? (double)value->whole : value->real;
}

static void add_state(evaluation *run, const sizing *work, int number)
{
    tile_cell *cell = work->cell;
    const function_input *input = &cell->function->inputs.items[number];
    if (input->sizes.count != 2)
        REJECT(run, "%s is a state, expected two sizes, as in %s[N, H]", input->name, input->name);
    cell_state state = {number, work->output_of[number],
                        read_fixed_size(run, work, input->sizes.items[1])};
    if (cell->states.count == 0 && !work->names_hidden_size && state.width != work->hidden_size)
        REJECT(run, "hidden_size is %" PRId64 ", expected %" PRId64 ", the first state's width",
               work->hidden_size, state.width);
    cell->state_widths[cell->states.count > 0] += state.width;
    AR_APPEND(run->graph->scope, cell->states, state);
}

static void add_parameter(evaluation *run, const sizing *work, int number)
{
    const function_input *input = &work->cell->function->inputs.items[number];
    if (input->sizes.count < 1 || input->sizes.count > 2)
        REJECT(run, "%s is a parameter, expected one or two sizes, as in %s[H] or %s[H, I]",
               input->name, input->name, input->name);
    ar_point_at(run, input->sizes.items[0].place);
    if (work->values[input->sizes.items[0].operation]->kind == VALUE_AFFINE)
        REJECT(run, "%s has the batch as a size, expected an output %s' that makes it a state",
               input->name, input->name);
    double bound = 1 / sqrt((double)work->hidden_size);
    cell_parameter parameter = {input->name, number, {input->sizes.count}, -bound, bound};
    for (int axis = 0; axis < input->sizes.count; axis++)
        parameter.shape.sizes[axis] = read_fixed_size(run, work, input->sizes.items[axis]);
    if (input->initial.count > 0) {
        parameter.low = read_initial(run, work, input->initial.items[0]);
        parameter.high = read_initial(run, work, input->initial.items[input->initial.count - 1]);
    }
    AR_APPEND(run->graph->scope, work->cell->parameters, parameter);
}

static void list_members(evaluation *run, void *context)
{
    sizing *work = context;
    const tile_function *function = work->cell->function;
    find_states(run, work);
    evaluate_heading(run, work);
    for (int i = 0; i < function->inputs.count; i++) {
        const function_input *input = &function->inputs.items[i];
        bool is_state = work->output_of[i] >= 0;
        ar_point_at(run, input->place);
        if ((i == 0 || is_state) && input->initial.count > 0)
            REJECT(run, "%s has init, expected it only on parameters: each call gives the states",
                   input->name);
        if (i > 0)
            (is_state ? add_state : add_parameter)(run, work, i);
    }
}

/* A node that stands for any of this shape. */
static node *placeholder(anyrnn_graph *graph, anyrnn_scan *scan, shape of)
{
    return ar_expand(graph, ar_number(graph, 0), scan, &of);
}

const tile_cell *ar_size_cell(ar_scope *scope, const tile_function *function, anyrnn_type type,
                              int64_t input_size, int64_t hidden_size)
{
    tile_cell *cell = AR_NEW(scope, tile_cell, 1);
    cell->function = function;
    cell->name = function->name ? function->name : "the cell";
    anyrnn_graph *trial = ar_new_graph(scope, type);
    AR_APPEND(scope, trial->dimensions, "batch");
    const int64_t batch = -1;
    ar_evaluate(trial, function, list_members, &(sizing){cell, batch, input_size, hidden_size});

    anyrnn_scan *scan = ar_add_scan(trial, &(anyrnn_scan){.steps = 1, .batch = {1, {batch}}});
    node **parameters = AR_NEW(scope, node *, cell->parameters.count);
    for (int i = 0; i < cell->parameters.count; i++)
        parameters[i] = placeholder(trial, NULL, cell->parameters.items[i].shape);
    node *states[2] = {placeholder(trial, scan, (shape){2, {batch, cell->state_widths[0]}})};
    if (cell->states.count > 1)
        states[1] = placeholder(trial, scan, (shape){2, {batch, cell->state_widths[1]}});
    node *x = placeholder(trial, scan, (shape){2, {batch, input_size}});
    cell->output_width = ar_width(ar_step_cell(trial, cell, x, parameters, states));
    return cell;
}

typedef struct step_results {
    const tile_cell *cell;
    const tile_tensor *inputs, *outputs;
} step_results;

static void check_results(evaluation *run, void *context)
{
    const step_results *step = context;
    const function_output *outputs = step->cell->function->outputs.items;
    for (int i = 0; i < step->cell->function->outputs.count; i++) {
        const tile_tensor *result = &step->outputs[i];
        ar_point_at(run, outputs[i].value.place);
        if (!result->node || !result->node->scan)
            REJECT(run,
                   "%s has shape %s and is the same at every step, expected a row for each "
                   "sequence, computed from the input or a state",
                   outputs[i].name, SHAPE_OF(run, result));
        if (outputs[i].updates >= 1)
            ar_require_shape(run->graph, outputs[i].name, result->node,
                             &step->inputs[outputs[i].updates].shape);
    }
}

static tile_tensor in_arithmetic(const anyrnn_graph *graph, node *value)
{
    return (tile_tensor){value, ar_arithmetic_type(graph->type), value->shape};
}

node *ar_step_cell(anyrnn_graph *graph, const tile_cell *cell, node *x, node *const *parameters,
                   node **states)
{
    const tile_function *function = cell->function;
    const cell_state *listed = cell->states.items;
    tile_tensor *inputs = AR_NEW(graph->scope, tile_tensor, function->inputs.count);
    tile_tensor *outputs = AR_NEW(graph->scope, tile_tensor, function->outputs.count);
    inputs[0] = in_arithmetic(graph, x);
    for (int i = 0; i < cell->parameters.count; i++)
        inputs[cell->parameters.items[i].input] = in_arithmetic(graph, parameters[i]);
    inputs[listed[0].input] = in_arithmetic(graph, states[0]);
    int64_t start = 0;
    for (int s = 1; s < cell->states.count; start += listed[s++].width)
        inputs[listed[s].input] =
            in_arithmetic(graph, ar_slice(graph, states[1], 1, start, listed[s].width));

    ar_apply_tile(graph, function, inputs, outputs);
    ar_evaluate(graph, function, check_results, &(step_results){cell, inputs, outputs});

    node **next = AR_NEW(graph->scope, node *, cell->states.count);
    for (int s = 0; s < cell->states.count; s++)
        next[s] = outputs[listed[s].output].node;
    states[0] = next[0];
    if (cell->states.count > 1)
        states[1] = ar_concat(graph, next + 1, cell->states.count - 1, 1);
    return outputs[0].node;
}
