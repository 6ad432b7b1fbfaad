/* in_place.c: a program that reads a node's matrices where the runtime has them. For a step or two,
 * copying their gates into our order would take longer than using them. */
#include "cell.h"

enum { MOST_STATES = 2 * 2, MOST_PARAMETERS = 2 * 5 };
enum { AT_INPUT, AT_LENGTHS, AT_STATES }; /* the program's inputs */

/* Each gate of a matrix is a variable, and so is each whole vector. */
static anyrnn_value *declare_parameter(anyrnn_graph *graph, cell *made,
                                       const anyrnn_parameter *parameter)
{
    size_t start = (size_t)parameter->offset * made->widths.element_bytes;
    if (parameter->rank == 1) {
        made->variables[made->variable_count++] = (piece){.input = GATHERED, .from = start};
        return anyrnn_variable(graph, parameter->name, 1, parameter->sizes);
    }
    anyrnn_value *gates[4];
    int count = (int)(parameter->sizes[0] / made->widths.hidden);
    for (int g = 0; g < count; g++) {
        const piece *gate = made->pieces;
        while (gate->to != start)
            gate++;
        start += gate->bytes;
        made->variables[made->variable_count++] = *gate;
        gates[g] = anyrnn_variable(graph, parameter->name,
                                   ANYRNN_SHAPE(made->widths.hidden, parameter->sizes[1]));
    }
    return anyrnn_concat(graph, gates, count, 0);
}

static OrtStatus *compile_graph(anyrnn_device *device, anyrnn_graph *graph, const attributes *asked,
                                cell *made)
{
    anyrnn_type type = made->widths.type;
    anyrnn_scan_options scan = {.size = sizeof scan, .layout = asked->layout};
    scan.steps = anyrnn_dimension(graph, "steps");
    scan.batch = anyrnn_dimension(graph, "batch");
    int64_t shapes[][3] = {[ANYRNN_TIME_MAJOR] = {scan.steps, scan.batch, made->widths.input},
                           [ANYRNN_BATCH_MAJOR] = {scan.batch, scan.steps, made->widths.input}};
    anyrnn_value *input = anyrnn_input(graph, "X", type, 3, shapes[scan.layout]);
    scan.lengths = anyrnn_optional_input(graph, "sequence_lens", ANYRNN_INT64, 1, &scan.batch);

    anyrnn_value *initial[MOST_STATES], *parameters[MOST_PARAMETERS], *results[1 + MOST_STATES];
    int64_t states = asked->directions * asked->states;
    for (int i = 0; i < states; i++)
        initial[i] = anyrnn_optional_input(graph, "initial", type,
                                           ANYRNN_SHAPE(scan.batch, made->widths.hidden));
    for (int i = 0; anyrnn_layer_parameter(made->layer, i); i++)
        parameters[i] = declare_parameter(graph, made, anyrnn_layer_parameter(made->layer, i));

    anyrnn_layer_values values = {.size = sizeof values,
                                  .scan = anyrnn_scan_create(graph, &scan),
                                  .parameters = parameters,
                                  .initial = initial,
                                  .final = results + 1};
    values.input = anyrnn_scan_read(graph, values.scan, input);
    TRY_ANYRNN(anyrnn_layer_apply(made->layer, graph, &values, &results[0], &error));
    results[0] = anyrnn_scan_write(graph, results[0]);
    anyrnn_program_options options = {.size = sizeof options,
                                      .name = asked->cell_name,
                                      .outputs = results,
                                      .output_count = 1 + states};
    TRY_ANYRNN(anyrnn_program_compile(device, graph, &options, &made->in_place, &error));
    return NULL;
}

OrtStatus *compile_in_place(anyrnn_device *device, const attributes *asked, cell *made)
{
    anyrnn_graph *graph;
    TRY_ANYRNN(anyrnn_graph_create(made->widths.type, &graph, &error));
    OrtStatus *status = compile_graph(device, graph, asked, made);
    anyrnn_graph_destroy(graph);
    return status;
}

static void *advanced(const void *array, size_t bytes)
{
    return array ? (char *)array + bytes : NULL;
}

OrtStatus *forward_in_place(const cell *made, const attributes *asked, const tensor *weights,
                            const anyrnn_call *call)
{
    const void *inputs[AT_STATES + MOST_STATES] = {
        [AT_INPUT] = call->input, [AT_LENGTHS] = call->lengths};
    void *outputs[1 + MOST_STATES] = {call->output};
    size_t state_bytes = (size_t)(call->batch * made->widths.hidden) * made->widths.element_bytes;
    for (int i = 0; i < asked->directions * asked->states; i++) {
        bool is_cell = i % asked->states;
        size_t skipped = (size_t)(i / asked->states) * state_bytes;
        inputs[AT_STATES + i] =
            advanced(is_cell ? call->initial_cell : call->initial_hidden, skipped);
        outputs[1 + i] = advanced(is_cell ? call->final_cell : call->final_hidden, skipped);
    }
    void *variables[MOST_PIECES];
    for (int i = 0; i < made->variable_count; i++) {
        const piece *each = &made->variables[i];
        variables[i] = advanced(
            each->input == GATHERED ? made->parameters : weights[each->input].data, each->from);
    }
    anyrnn_run run = {.size = sizeof run,
                      .dimensions = (int64_t[]){call->steps, call->batch},
                      .inputs = inputs,
                      .variables = variables,
                      .outputs = outputs};
    TRY_ANYRNN(anyrnn_program_run(made->in_place, &run, &error));
    return NULL;
}
