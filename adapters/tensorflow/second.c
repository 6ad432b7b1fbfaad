/* second.c: second derivatives of one batch-major layer, as a gradient penalty needs them.
 *
 * A tape doesn't show how it depends on the inputs, so a program of its own starts from those.
 * Its lists hold the input, each direction's states (hidden before cell), and the parameters.
 */
#include "ops.h"

#include <stdio.h>
#include <stdlib.h>

typedef anyrnn_value value;

enum { MOST_STATES = 2 * 2, MOST_PARAMETERS = 2 * 4 };
enum { MOST_RESULTS = 1 + MOST_STATES, MOST_SOURCES = MOST_RESULTS + MOST_PARAMETERS };

typedef struct draft {
    const shared_layer *of;
    anyrnn_graph *graph;
    int64_t steps, batch;
    int states, inputs;
} draft;

/* An input that is zeros if absent. */
static value *declare(draft *build, const char *stem, int32_t rank, const int64_t *sizes)
{
    char name[32];
    snprintf(name, sizeof name, "%s_%d", stem, build->inputs++);
    return anyrnn_optional_input(build->graph, name, build->of->options.type, rank, sizes);
}

static int declare_sequence_and_states(draft *build, const char *stem, int64_t width, value **list)
{
    list[0] = declare(build, stem, ANYRNN_SHAPE(build->batch, build->steps, width));
    for (int s = 0; s < build->states; s++)
        list[1 + s] =
            declare(build, stem, ANYRNN_SHAPE(build->batch, build->of->options.hidden_size));
    return 1 + build->states;
}

static int declare_like_sources(draft *build, const char *stem, value **list)
{
    int count = declare_sequence_and_states(build, stem, build->of->options.input_size, list);
    const anyrnn_parameter *each;
    for (int i = 0; (each = anyrnn_layer_parameter(build->of->layer, i)); i++)
        list[count++] = declare(build, stem, each->rank, each->sizes);
    return count;
}

/* The inputs are mask, seed, the sources, the results' gradients, and the weights of the sources'
 * gradients. The outputs are the gradients of the third and fourth of these. */
static anyrnn_status compile(draft *build, bool drops, anyrnn_program **program,
                             anyrnn_error *error)
{
    anyrnn_graph *graph = build->graph;
    const anyrnn_layer_options *layer = &build->of->options;
    anyrnn_scan_options scan = {.size = sizeof scan, .layout = ANYRNN_BATCH_MAJOR};
    scan.steps = build->steps = anyrnn_dimension(graph, "steps");
    scan.batch = build->batch = anyrnn_dimension(graph, "batch");
    scan.mask =
        anyrnn_optional_input(graph, "mask", ANYRNN_BOOL, ANYRNN_SHAPE(scan.batch, scan.steps));
    value *seed = anyrnn_input(graph, "seed", ANYRNN_INT64, 0, NULL);
    value *wrt[MOST_SOURCES + MOST_RESULTS], *weights[MOST_SOURCES];
    int sources = declare_like_sources(build, "source", wrt);
    int results = declare_sequence_and_states(
        build, "gradient", count_directions(layer) * layer->hidden_size, wrt + sources);
    declare_like_sources(build, "weight", weights);

    value *outputs[MOST_RESULTS], *first[MOST_SOURCES], *second[MOST_SOURCES + MOST_RESULTS];
    anyrnn_layer_values values = {.size = sizeof values,
                                  .scan = anyrnn_scan_create(graph, &scan),
                                  .initial = wrt + 1,
                                  .parameters = wrt + results,
                                  .seed = drops ? seed : NULL,
                                  .final = outputs + 1};
    values.input = anyrnn_scan_read(graph, values.scan, wrt[0]);
    anyrnn_status status = anyrnn_layer_apply(build->of->layer, graph, &values, outputs, error);
    if (status != ANYRNN_OK)
        return status;
    outputs[0] = anyrnn_scan_write(graph, outputs[0]);
    anyrnn_differentiate(graph, outputs, wrt + sources, results, wrt, first, sources);
    anyrnn_differentiate(graph, first, weights, sources, wrt, second, sources + results);
    anyrnn_program_options options = {.size = sizeof options,
                                      .name = "second derivative",
                                      .outputs = second,
                                      .output_count = sources + results};
    return anyrnn_program_compile(build->of->device, graph, &options, program, error);
}

/* If two threads compile at once, one program wins. */
static const anyrnn_program *get_program(op_run *run, shared_layer *of, bool drops)
{
    anyrnn_program *kept = atomic_load(&of->second_derivatives[drops]), *fresh = NULL;
    if (kept)
        return kept;
    draft build = {.of = of, .states = count_directions(&of->options) * (1 + has_cell_state(run))};
    bool compiled =
        succeeded(run, anyrnn_graph_create(of->options.type, &build.graph, &run->error)) &&
        succeeded(run, compile(&build, drops, &fresh, &run->error));
    anyrnn_graph_destroy(build.graph);
    if (!compiled || atomic_compare_exchange_strong(&of->second_derivatives[drops], &kept, fresh))
        return fresh;
    anyrnn_program_destroy(fresh);
    return kept;
}

/* Lists a sequence, its two state arrays and any `parameters`. Returns the end of the list. */
static void **point_at(const op_run *run, const shared_layer *of, const array *arrays,
                       void *parameters, void **list)
{
    int directions = count_directions(&of->options);
    *list++ = arrays[0].data;
    for (int direction = 0; direction < directions; direction++)
        for (const array *state = arrays + 1; state <= arrays + 1 + has_cell_state(run); state++)
            *list++ =
                state->bytes ? (char *)state->data + direction * state->bytes / directions : NULL;
    size_t element_bytes = of->parameter_bytes / anyrnn_layer_parameter_elements(of->layer);
    const anyrnn_parameter *each;
    for (int i = 0; parameters && (each = anyrnn_layer_parameter(of->layer, i)); i++)
        *list++ = (char *)parameters + each->offset * element_bytes;
    return list;
}

static bool get_weights(op_run *run, const problem *posed, int first, array weights[SOURCES])
{
    static const char *const names[] = {"input_weight", "input_h_weight", "input_c_weight",
                                        "params_weight"};
    weights[INPUT_C] = SCALAR;
    for (int i = 0; i < SOURCES; i++)
        if ((i != INPUT_C || has_cell_state(run)) &&
            !get_shaped_input(run, first + i, names[i], posed->sources[i], &weights[i]))
            return false;
    return true;
}

bool run_second_backward(op_run *run, problem *posed, int first)
{
    shared_layer *of = posed->layer;
    const anyrnn_call *call = &posed->call;
    array given[RESULTS], weights[SOURCES], of_sources[SOURCES], of_given[RESULTS];
    if (!get_like_results(run, posed, first, "_backprop", given) ||
        !get_weights(run, posed, first + RESULTS, weights) ||
        !make_outputs(run, 0, posed->sources, SOURCES, of_sources) ||
        !make_outputs(run, SOURCES, posed->results, RESULTS, of_given))
        return false;
    const anyrnn_program *program = get_program(run, of, call->training);
    void *parameter_weights = program ? import_parameters(run, posed, weights[PARAMS]) : NULL;
    void *of_parameters = parameter_weights ? allocate(run, of->parameter_bytes) : NULL;

    void *inputs[2 + 2 * MOST_SOURCES + MOST_RESULTS] = {(void *)call->mask, (void *)&call->seed};
    void **next = point_at(run, of, posed->sources, posed->parameters, inputs + 2);
    next = point_at(run, of, given, NULL, next);
    point_at(run, of, weights, parameter_weights, next);
    void *outputs[MOST_SOURCES + MOST_RESULTS];
    next = point_at(run, of, of_sources, of_parameters, outputs);
    point_at(run, of, of_given, NULL, next);
    anyrnn_run arrays = {.size = sizeof arrays,
                         .dimensions = (const int64_t[]){call->steps, call->batch},
                         .inputs = (const void *const *)inputs,
                         .outputs = outputs};
    bool done = of_parameters &&
                succeeded(run, anyrnn_program_run(program, &arrays, &run->error)) &&
                export_parameters(run, posed, of_parameters, of_sources[PARAMS]);
    free(parameter_weights);
    free(of_parameters);
    return done;
}
