/* stack.c: puts a layer's cells into a scan: all its layers and directions, with dropout. */
#include "base/text.h"
#include "layer/layer.h"

#include <math.h>

typedef anyrnn_value value;

typedef struct stack {
    const anyrnn_layer *layer;
    anyrnn_graph *graph;
    anyrnn_layer_values values;
    int parameters_taken;
} stack;

static value *drop_out(const stack *build, double rate, value *x)
{
    anyrnn_graph *graph = build->graph;
    /* On the grid of the random numbers, so that float32 and float64 drop the same elements. */
    value *threshold = anyrnn_number(graph, ceil(rate * 0x1p24) * 0x1p-24);
    value *drops =
        anyrnn_binary(graph, ANYRNN_LESS, anyrnn_random(graph, build->values.seed, x), threshold);
    value *kept = anyrnn_multiply(graph, x, anyrnn_number(graph, rate < 1 ? 1 / (1 - rate) : 0));
    return anyrnn_select(graph, drops, anyrnn_number(graph, 0), kept);
}

static value *recurrent_scales(const stack *build, value *initial_hidden)
{
    anyrnn_graph *graph = build->graph;
    double rate = build->layer->options.recurrent_dropout;
    if (!build->values.seed || rate == 0)
        return NULL;
    value *ones = anyrnn_broadcast(graph, anyrnn_number(graph, 1), initial_hidden);
    return anyrnn_scan_hold(graph, build->values.scan, drop_out(build, rate, ones));
}

/* Replaces `states` by their next values, and returns the cell's output. */
static value *add_step(stack *build, int cell, value *x, value **states, value *scales)
{
    const anyrnn_layer *layer = build->layer;
    const tile_cell *written = ar_written_cell(layer, cell);
    int *taken = &build->parameters_taken;
    if (written) {
        value *const *parameters = build->values.parameters + *taken;
        *taken += written->parameters.count;
        return ar_build_written_cell(build->graph, written, x, parameters, states);
    }
    cell_step step = {build->graph, layer, layer->activations[cell % layer->directions],
                      .recurrent_scales = scales};
    for (; *taken < layer->parameter_count && layer->parameters[*taken].cell == cell; ++*taken)
        step.parameters[layer->parameters[*taken].kind] = build->values.parameters[*taken];
    ar_build_cell(&step, x, states);
    return states[0];
}

/* Sets `next` to the cell's states after the step, and returns its output. */
static value *add_cell(stack *build, int cell, value *x, value **next)
{
    const anyrnn_layer *layer = build->layer;
    const anyrnn_layer_values *values = &build->values;
    int states = layer->states;
    int first_state = cell * states;
    value *scales = recurrent_scales(build, values->initial[first_state]);
    bool reverse = cell % layer->directions == 1 || layer->options.direction == ANYRNN_REVERSE;
    value *current[MOST_STATES] = {0};
    for (int s = 0; s < states; s++)
        current[s] = next[s] = anyrnn_scan_state(build->graph, values->scan,
                                                 values->initial[first_state + s], reverse);
    value *output = add_step(build, cell, x, next, scales);
    for (int s = 0; s < states; s++) {
        value *final = anyrnn_scan_carry(build->graph, current[s], next[s]);
        if (values->final)
            values->final[first_state + s] = final;
    }
    return output;
}

static value *add_layers(stack *build)
{
    const anyrnn_layer *layer = build->layer;
    value *x = build->values.input;
    value *next[2][MOST_STATES] = {{0}};
    for (int cell = 0; cell < ar_cell_count(layer); cell += layer->directions) {
        if (cell > 0 && build->values.seed && layer->options.dropout > 0)
            x = drop_out(build, layer->options.dropout, x);
        value *outputs[2] = {add_cell(build, cell, x, next[0])};
        if (layer->directions == 2)
            outputs[1] = add_cell(build, cell + 1, x, next[1]);
        x = anyrnn_concat(build->graph, outputs, layer->directions, -1);
    }
    if (build->values.cell_output)
        *build->values.cell_output =
            anyrnn_concat(build->graph, (value *[]){next[0][1], next[1][1]}, layer->directions, -1);
    return x;
}

static anyrnn_status check_shape(const char *name, const value *given, int32_t rank, int64_t first,
                                 int64_t last, anyrnn_error *error)
{
    if (anyrnn_rank(given) == rank && anyrnn_size(given, 0) == first &&
        anyrnn_size(given, -1) == last)
        return ANYRNN_OK;
    return AR_INVALID(error,
                      "%s has rank %d and ends in %" PRId64 ", expected rank %d, ending in %" PRId64
                      ", and the layer's or scan's first axis",
                      name, anyrnn_rank(given), anyrnn_size(given, -1), rank, last);
}

static anyrnn_status check_values(const anyrnn_layer *layer, const anyrnn_layer_values *values,
                                  anyrnn_error *error)
{
    AR_REQUIRE(error, values->parameters);
    AR_REQUIRE(error, values->initial);
    if (values->cell_output && layer->states < 2)
        return AR_INVALID(error, "cell_output is given, expected NULL: %s has no cell state",
                          layer->cell_name);
    int64_t batch = anyrnn_size(values->input, 0);
    AR_TRY(check_shape("input", values->input, 2, batch, layer->options.input_size, error));
    for (int i = 0; i < layer->parameter_count; i++) {
        const anyrnn_parameter *shown = &layer->parameters[i].shown;
        AR_TRY(check_shape(shown->name, values->parameters[i], shown->rank, shown->sizes[0],
                           shown->sizes[shown->rank - 1], error));
    }
    for (int i = 0; i < ar_cell_count(layer) * layer->states; i++) {
        text_line name = {0};
        ar_append_text(&name, "initial[%d]", i);
        AR_TRY(check_shape(name.text, values->initial[i], 2, batch,
                           layer->state_widths[i % layer->states], error));
    }
    return ANYRNN_OK;
}

anyrnn_status anyrnn_layer_apply(const anyrnn_layer *layer, anyrnn_graph *graph,
                                 const anyrnn_layer_values *values, anyrnn_value **output,
                                 anyrnn_error *error)
{
    AR_REQUIRE(error, layer);
    AR_REQUIRE(error, output);
    *output = NULL;
    stack build = {.layer = layer, .graph = graph};
    AR_TRY(anyrnn_graph_status(graph, error));
    AR_TRY(ar_read_struct("values", values, &build.values, sizeof build.values, error));
    AR_TRY(check_values(layer, &build.values, error));
    *output = add_layers(&build);
    return anyrnn_graph_status(graph, error);
}
