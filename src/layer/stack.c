/* stack.c: builds the graph of a whole layer: every cell of every layer and direction in one scan.
 */
#include "base/text.h"
#include "layer/layer.h"

#include <math.h>
#include <stdlib.h>

typedef anyrnn_value value;

typedef struct stack {
    const anyrnn_layer *layer;
    anyrnn_graph *graph;
    anyrnn_scan *scan;
    int64_t batch;
    value *seed;
    /* In the order of the program's lists. See IN_INPUT. */
    value **results, **weights, **sources, **gradients;
    int result_count, parameters_taken;
    value **variables; /* the end of `sources` */
} stack;

static value *sequence_input(const stack *build, const anyrnn_scan_options *scan, const char *name,
                             int64_t width, bool optional)
{
    int64_t shapes[][3] = {[ANYRNN_TIME_MAJOR] = {scan->steps, scan->batch, width},
                           [ANYRNN_BATCH_MAJOR] = {scan->batch, scan->steps, width},
                           [ANYRNN_PACKED] = {scan->tokens, width}};
    return (optional ? anyrnn_optional_input
                     : anyrnn_input)(build->graph, name, build->layer->options.type,
                                     scan->layout == ANYRNN_PACKED ? 2 : 3, shapes[scan->layout]);
}

static void declare_inputs(stack *build, anyrnn_layout layout)
{
    anyrnn_graph *graph = build->graph;
    const anyrnn_layer *layer = build->layer;
    anyrnn_scan_options scan = {.size = sizeof scan, .layout = layout};
    scan.steps = anyrnn_dimension(graph, "steps");
    scan.batch = build->batch = anyrnn_dimension(graph, "batch");
    scan.tokens = layout == ANYRNN_PACKED ? anyrnn_dimension(graph, "tokens") : 0;
    int64_t flags[] = {scan.steps, scan.batch, scan.steps};
    const int64_t *flag_shape = flags + (layout == ANYRNN_BATCH_MAJOR);

    build->sources[0] = sequence_input(build, &scan, "input", layer->options.input_size, false);
    scan.lengths = anyrnn_optional_input(graph, "lengths", ANYRNN_INT64, 1, &scan.batch);
    scan.mask = anyrnn_optional_input(graph, "mask", ANYRNN_BOOL, 2, flag_shape);
    scan.reset = anyrnn_optional_input(graph, "reset", ANYRNN_BOOL, 2, flag_shape);
    build->seed = anyrnn_input(graph, "seed", ANYRNN_INT64, 0, NULL);
    build->weights[0] = sequence_input(build, &scan, "output_gradient",
                                       layer->directions * layer->state_widths[0], true);
    build->scan = anyrnn_scan_create(graph, &scan);
}

static value *state_input(const stack *build, const char *pattern, int cell, int state)
{
    text_line name = {0};
    ar_append_text(&name, "%s_%s[%d]", pattern, state ? "cell" : "hidden", cell);
    return anyrnn_optional_input(build->graph, name.text, build->layer->options.type,
                                 ANYRNN_SHAPE(build->batch, build->layer->state_widths[state]));
}

static value *add_cell(stack *build, int cell, value *x)
{
    const anyrnn_layer *layer = build->layer;
    int direction = cell % layer->directions;
    cell_step step = {build->graph, layer, .activations = layer->activations[direction]};
    for (int i = build->parameters_taken;
         i < layer->parameter_count && layer->parameters[i].cell == cell; i++) {
        const anyrnn_parameter *shown = &layer->parameters[i].shown;
        step.parameters[layer->parameters[i].kind] = build->variables[build->parameters_taken++] =
            anyrnn_variable(build->graph, shown->name, shown->rank, shown->shape);
    }

    bool reverse = direction == 1 || layer->options.direction == ANYRNN_REVERSE;
    int states = layer->states;
    value *current[MOST_STATES] = {0};
    value *next[MOST_STATES] = {0};
    for (int s = 0; s < states; s++) {
        value *initial = build->sources[build->result_count + s] =
            state_input(build, "initial", cell, s);
        build->weights[build->result_count + s] = state_input(build, "gradient_of_final", cell, s);
        current[s] = next[s] = anyrnn_scan_state(build->graph, build->scan, initial, reverse);
    }
    ar_build_cell(&step, x, next);
    for (int s = 0; s < states; s++)
        build->results[build->result_count++] =
            anyrnn_scan_carry(build->graph, current[s], next[s]);
    return next[0];
}

static value *drop_out(const stack *build, value *x)
{
    anyrnn_graph *graph = build->graph;
    double rate = build->layer->options.dropout;
    /* On the grid of the random numbers, so that float32 and float64 drop the same elements. */
    value *threshold = anyrnn_number(graph, ceil(rate * 0x1p24) * 0x1p-24);
    value *drops =
        anyrnn_binary(graph, ANYRNN_LESS, anyrnn_random(graph, build->seed, x), threshold);
    value *kept = anyrnn_multiply(graph, x, anyrnn_number(graph, rate < 1 ? 1 / (1 - rate) : 0));
    return anyrnn_select(graph, drops, anyrnn_number(graph, 0), kept);
}

static void build_graph(stack *build, variant wanted)
{
    const anyrnn_layer *layer = build->layer;
    declare_inputs(build, wanted.layout);
    value *x = anyrnn_scan_read(build->graph, build->scan, build->sources[0]);
    for (int cell = 0; cell < ar_cell_count(layer); cell += layer->directions) {
        if (cell > 0 && wanted.drops)
            x = drop_out(build, x);
        value *halves[2] = {add_cell(build, cell, x)};
        halves[1] = layer->directions == 2 ? add_cell(build, cell + 1, x) : NULL;
        x = anyrnn_concat(build->graph, halves, layer->directions, -1);
    }
    build->results[0] = anyrnn_scan_write(build->graph, x);
}

static anyrnn_status compile_stack(stack *build, variant wanted, const void **frozen,
                                   anyrnn_program **program, anyrnn_error *error)
{
    const anyrnn_layer *layer = build->layer;
    build_graph(build, wanted);
    int source_count = build->result_count + (layer->frozen ? 0 : layer->parameter_count);
    if (wanted.has_tape)
        anyrnn_differentiate(build->graph, build->results, build->weights, build->result_count,
                             build->sources, build->gradients, source_count);
    if (layer->frozen)
        ar_point_at_parameters(layer, layer->frozen, frozen);

    text_line name = {0};
    ar_append_text(&name, "%s input=%" PRId64 " hidden=%" PRId64 " layers=%d directions=%d",
                   ar_cell_name(layer->options.cell), layer->options.input_size,
                   layer->options.hidden_size, layer->options.layers, layer->directions);
    anyrnn_program_options options = {.size = sizeof options,
                                      .name = name.text,
                                      .outputs = build->results,
                                      .output_count = build->result_count,
                                      .deferred = build->gradients,
                                      .deferred_count = wanted.has_tape ? source_count : 0,
                                      .frozen = layer->frozen ? frozen : NULL};
    return anyrnn_program_compile(layer->device, build->graph, &options, program, error);
}

anyrnn_status ar_compile_variant(const anyrnn_layer *layer, variant wanted,
                                 anyrnn_program **program, anyrnn_error *error)
{
    size_t results = 1 + (size_t)(ar_cell_count(layer) * layer->states);
    size_t each = results + (size_t)layer->parameter_count;
    value **lists = calloc(4 * each, sizeof *lists);
    const void **frozen = calloc(each, sizeof *frozen);
    anyrnn_graph *graph = NULL;
    anyrnn_status status = lists && frozen
                               ? anyrnn_graph_create(layer->options.type, &graph, error)
                               : AR_NO_MEMORY(error, 5 * each * sizeof *lists, "a graph");
    if (status == ANYRNN_OK) {
        stack build = {.layer = layer,
                       .graph = graph,
                       .results = lists,
                       .weights = lists + each,
                       .sources = lists + 2 * each,
                       .gradients = lists + 3 * each,
                       .result_count = 1,
                       .variables = lists + 2 * each + results};
        status = compile_stack(&build, wanted, frozen, program, error);
    }
    anyrnn_graph_destroy(graph);
    free(frozen);
    free(lists);
    return status;
}
