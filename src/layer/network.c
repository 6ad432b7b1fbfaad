/* network.c: compiles a layer and its parameters for streams. It opens no device, so that a static
 * program that only streams stays small. */
#include "layer/network.h"

#include "base/types.h"
#include "device/cpu/isa.h"
#include "device/device.h"

#include <stdlib.h>

typedef anyrnn_value value;

/* All that is needed only while compiling. */
typedef struct draft {
    ar_scope scope;
    anyrnn_layer *layer;
    anyrnn_graph *graph;
    host_memory constants;
    const plan *plan;
    const char **arrays;
} draft;

static const void **float32_parameters(draft *build, const void *given)
{
    const anyrnn_layer *layer = build->layer;
    const float *flat = given;
    if (layer->options.type != ANYRNN_FLOAT32) {
        float *converted = AR_NEW(&build->scope, float, layer->parameter_elements);
        for (int64_t i = 0; i < layer->parameter_elements; i++)
            converted[i] = (float)ar_load(given, layer->options.type, i);
        flat = converted;
    }
    const void **list = AR_NEW(&build->scope, const void *, layer->parameter_count + 1);
    for (int i = 0; i < layer->parameter_count; i++)
        list[i] = flat + layer->parameters[i].shown.offset;
    return list;
}

/* `results` gets the output, and then the final states. */
static anyrnn_status build_graph(draft *build, value **results, anyrnn_error *error)
{
    const anyrnn_layer *layer = build->layer;
    AR_TRY(anyrnn_graph_create(ANYRNN_FLOAT32, &build->graph, error));
    anyrnn_graph *graph = build->graph;
    anyrnn_scan_options sizes = {.size = sizeof sizes};
    sizes.steps = anyrnn_dimension(graph, "steps");
    sizes.batch = anyrnn_dimension(graph, "batch");
    value *input = anyrnn_input(graph, "input", ANYRNN_FLOAT32,
                                ANYRNN_SHAPE(sizes.steps, sizes.batch, layer->options.input_size));
    int state_count = ar_cell_count(layer) * layer->states;
    value **initial = AR_NEW(&build->scope, value *, state_count);
    for (int i = 0; i < state_count; i++)
        initial[i] =
            anyrnn_input(graph, ar_format(&build->scope, "state%d", i), ANYRNN_FLOAT32,
                         ANYRNN_SHAPE(sizes.batch, layer->state_widths[i % layer->states]));
    value **variables = AR_NEW(&build->scope, value *, layer->parameter_count + 1);
    for (int i = 0; i < layer->parameter_count; i++) {
        const anyrnn_parameter *shown = &layer->parameters[i].shown;
        variables[i] = anyrnn_variable(graph, shown->name, shown->rank, shown->sizes);
    }
    anyrnn_layer_values values = {.size = sizeof values,
                                  .scan = anyrnn_scan_create(graph, &sizes),
                                  .parameters = variables,
                                  .initial = initial,
                                  .final = results + 1};
    values.input = anyrnn_scan_read(graph, values.scan, input);
    value *output;
    AR_TRY(anyrnn_layer_apply(layer, graph, &values, &output, error));
    results[0] = anyrnn_scan_write(graph, output);
    return anyrnn_graph_status(graph, error);
}

static anyrnn_status make_plan(draft *build, const void *parameters, anyrnn_error *error)
{
    ar_scope *scope = &build->scope;
    if (setjmp(scope->escape))
        return ar_scope_status(scope, error);
    int result_count = 1 + ar_cell_count(build->layer) * build->layer->states;
    value **results = AR_NEW(scope, value *, result_count);
    AR_TRY(build_graph(build, results, error));
    anyrnn_program_options options = {.size = sizeof options,
                                      .outputs = results,
                                      .output_count = result_count,
                                      .frozen = float32_parameters(build, parameters)};
    build->plan = ar_make_plan(scope, build->graph, &options, false);
    build->arrays = AR_NEW(scope, const char *, build->plan->buffers.count);
    ar_evaluate_constants(scope, build->plan, options.frozen, &build->constants, build->arrays);
    return ANYRNN_OK;
}

static anyrnn_status make_program(anyrnn_network *network, const draft *build, anyrnn_error *error)
{
    if (setjmp(network->scope.escape))
        return ar_scope_status(&network->scope, error);
    const anyrnn_layer *layer = build->layer;
    stream_program *program = &network->program;
    ar_compile_stream(&network->scope, build->plan, build->arrays, program);
    anyrnn_network_info *info = &network->info;
    info->layers = layer->options.layers;
    info->input_width = program->input_width = layer->options.input_size;
    info->output_width = program->output_width = layer->output_width;
    info->hidden_width = layer->state_widths[0];
    info->cell_width = layer->states > 1 ? layer->state_widths[1] : 0;
    info->weight_bytes = program->panel_bytes;
    info->stream_bytes = program->memory_bytes;
    return ANYRNN_OK;
}

static anyrnn_status read_options(anyrnn_network *network, const anyrnn_network_options *given,
                                  anyrnn_error *error)
{
    anyrnn_network_options options = {0};
    if (given)
        AR_TRY(ar_read_struct("options", given, &options, sizeof options, error));
    if (options.weights != ANYRNN_FLOAT32 && options.weights != ANYRNN_FLOAT16 &&
        options.weights != ANYRNN_INT8)
        return AR_INVALID(
            error, "weights is %" PRId64 ", expected ANYRNN_FLOAT32, ANYRNN_FLOAT16 or ANYRNN_INT8",
            options.weights);
    network->program.weights = (anyrnn_type)options.weights;
    network->info.isa = options.isa ? options.isa : ar_default_isa();
    return ar_choose_stream_isa(&network->info.isa, &network->program.kernels, error);
}

static anyrnn_status compile(anyrnn_network *network, draft *build, const void *parameters,
                             anyrnn_error *error)
{
    anyrnn_direction direction = build->layer->options.direction;
    if (direction != ANYRNN_FORWARD)
        return AR_INVALID(error,
                          "the layer is %s, expected a forward one: a stream can't see the steps "
                          "that are yet to come",
                          direction == ANYRNN_REVERSE ? "reversed" : "bidirectional");
    if (build->layer->parameter_count > 0)
        AR_REQUIRE(error, parameters);
    AR_TRY(make_plan(build, parameters, error));
    return make_program(network, build, error);
}

anyrnn_status anyrnn_network_create(const anyrnn_layer_options *layer, const void *parameters,
                                    const anyrnn_network_options *options, anyrnn_network **network,
                                    anyrnn_error *error)
{
    AR_REQUIRE(error, network);
    *network = NULL;
    AR_REQUIRE(error, layer);
    anyrnn_network *made = calloc(1, sizeof *made);
    if (!made)
        return AR_NO_MEMORY(error, sizeof *made, "a network");
    draft build = {0};
    anyrnn_status status = read_options(made, options, error);
    if (status == ANYRNN_OK)
        status = ar_create_bare_layer(layer, &build.layer, error);
    if (status == ANYRNN_OK)
        status = compile(made, &build, parameters, error);
    ar_memory_release(&build.constants);
    ar_scope_release(&build.scope);
    anyrnn_graph_destroy(build.graph);
    anyrnn_layer_destroy(build.layer);
    if (status == ANYRNN_OK)
        *network = made;
    else
        anyrnn_network_destroy(made);
    return status;
}

void anyrnn_network_destroy(anyrnn_network *network)
{
    if (!network || atomic_fetch_sub(&network->borrowers, 1) > 0)
        return;
    ar_memory_release(&network->program.panels);
    ar_scope_release(&network->scope);
    free(network);
}

anyrnn_status anyrnn_network_describe(const anyrnn_network *network, anyrnn_network_info *info,
                                      anyrnn_error *error)
{
    AR_REQUIRE(error, network);
    anyrnn_network_info own;
    AR_TRY(ar_read_struct("info", info, &own, sizeof own, error));
    own = network->info;
    own.size = info->size;
    ar_write_struct(info, &own, sizeof own);
    return ANYRNN_OK;
}
