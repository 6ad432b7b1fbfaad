/* variant.c: compiles one of a layer's programs. */
#include "base/text.h"
#include "layer/layer.h"

#include <stdlib.h>

typedef anyrnn_value value;

typedef struct draft {
    const anyrnn_layer *layer;
    anyrnn_graph *graph;
    anyrnn_scan *scan;
    int64_t batch;
    value *seed;
    /* In the order of the program's lists. See IN_INPUT. */
    value **results, **weights, **sources, **gradients;
    int result_count;
} draft;

static value *sequence_input(const draft *build, const anyrnn_scan_options *scan, const char *name,
                             int64_t width, bool optional)
{
    int64_t shapes[][3] = {[ANYRNN_TIME_MAJOR] = {scan->steps, scan->batch, width},
                           [ANYRNN_BATCH_MAJOR] = {scan->batch, scan->steps, width},
                           [ANYRNN_PACKED] = {scan->tokens, width}};
    return (optional ? anyrnn_optional_input
                     : anyrnn_input)(build->graph, name, build->layer->options.type,
                                     scan->layout == ANYRNN_PACKED ? 2 : 3, shapes[scan->layout]);
}

static void declare_inputs(draft *build, anyrnn_layout layout)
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
                                       layer->directions * layer->output_width, true);
    build->scan = anyrnn_scan_create(graph, &scan);
}

static value *state_input(const draft *build, const char *pattern, int index)
{
    int state = index % build->layer->states;
    int cell = index / build->layer->states;
    text_line name = {0};
    ar_append_text(&name, "%s_%s[%d]", pattern, state ? "cell" : "hidden", cell);
    return anyrnn_optional_input(build->graph, name.text, build->layer->options.type,
                                 ANYRNN_SHAPE(build->batch, build->layer->state_widths[state]));
}

static anyrnn_status build_graph(draft *build, variant wanted, anyrnn_error *error)
{
    const anyrnn_layer *layer = build->layer;
    anyrnn_graph *graph = build->graph;
    declare_inputs(build, wanted.layout);
    for (int i = 0; i < build->result_count - 1; i++) {
        build->sources[1 + i] = state_input(build, "initial", i);
        build->weights[1 + i] = state_input(build, "gradient_of_final", i);
    }
    value **variables = build->sources + build->result_count;
    for (int i = 0; i < layer->parameter_count; i++) {
        const anyrnn_parameter *shown = &layer->parameters[i].shown;
        variables[i] = anyrnn_variable(graph, shown->name, shown->rank, shown->sizes);
    }
    anyrnn_layer_values values = {.size = sizeof values,
                                  .scan = build->scan,
                                  .input = anyrnn_scan_read(graph, build->scan, build->sources[0]),
                                  .parameters = variables,
                                  .initial = build->sources + 1,
                                  .seed = wanted.drops ? build->seed : NULL,
                                  .final = build->results + 1};
    value *output;
    AR_TRY(anyrnn_layer_apply(layer, graph, &values, &output, error));
    build->results[0] = anyrnn_scan_write(graph, output);
    return ANYRNN_OK;
}

static anyrnn_status compile_draft(draft *build, variant wanted, const void **frozen,
                                   anyrnn_program **program, anyrnn_error *error)
{
    const anyrnn_layer *layer = build->layer;
    AR_TRY(build_graph(build, wanted, error));
    int source_count = build->result_count + (layer->frozen ? 0 : layer->parameter_count);
    if (wanted.has_tape)
        anyrnn_differentiate(build->graph, build->results, build->weights, build->result_count,
                             build->sources, build->gradients, source_count);
    if (layer->frozen)
        ar_point_at_parameters(layer, layer->frozen, frozen);

    text_line name = {0};
    ar_append_text(&name, "%s input=%" PRId64 " hidden=%" PRId64 " layers=%d directions=%d",
                   layer->cell_name, layer->options.input_size, layer->options.hidden_size,
                   layer->options.layers, layer->directions);
    static const char *const layouts[] = {"time-major", "batch-major", "packed"};
    ar_append_text(&name, " %s%s%s", layouts[wanted.layout], wanted.drops ? " dropout" : "",
                   layer->frozen ? " frozen" : "");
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
        draft build = {.layer = layer,
                       .graph = graph,
                       .results = lists,
                       .weights = lists + each,
                       .sources = lists + 2 * each,
                       .gradients = lists + 3 * each,
                       .result_count = (int)results};
        status = compile_draft(&build, wanted, frozen, program, error);
    }
    anyrnn_graph_destroy(graph);
    free(frozen);
    free(lists);
    return status;
}
