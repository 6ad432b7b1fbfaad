/* function.c: a layer as a function, for compositions. */
#include "function/function.h"

#include "base/types.h"
#include "graph/build.h"
#include "layer/layer.h"

/* The inputs that come before the parameters, where the options ask for them. */
enum { INPUT, LENGTHS, MASK, RESET, SEED, INITIAL, ROLES = INITIAL + MOST_STATES };
static const char *const role_names[ROLES] = {"input", "lengths",        "mask",        "reset",
                                              "seed",  "initial_hidden", "initial_cell"};
static const char *const output_names[] = {"output", "final_hidden", "final_cell"};

typedef struct layer_details {
    anyrnn_layout layout;
    int places[ROLES]; /* among the inputs, or -1 */
    int first_parameter;
} layer_details;

typedef struct layer_use {
    anyrnn_graph *graph;
    const anyrnn_function *function;
    const anyrnn_layer *layer;
    const layer_details *details;
    const tile_tensor *inputs;
    int64_t steps, batch;
} layer_use;

/* NULL if the function has no such input, or it is empty. */
static node *checked_input(const layer_use *use, int place, anyrnn_type type, const shape *expected)
{
    if (place < 0)
        return NULL;
    const tile_tensor *given = &use->inputs[place];
    const char *name = use->function->inputs.items[place];
    if (given->type != type || !ar_same_shape(&given->shape, expected))
        AR_REJECT(use->graph, "%s is %s %s, expected %s %s", name, ar_type_name(given->type),
                  ar_shape_text(use->graph, &given->shape).text, ar_type_name(type),
                  ar_shape_text(use->graph, expected).text);
    if (given->node)
        ar_require_outside(use->graph, name, given->node);
    return given->node;
}

/* Devices read these before they compute anything. */
static node *direct_input(const layer_use *use, int role, anyrnn_type type, const shape *expected)
{
    node *given = checked_input(use, use->details->places[role], type, expected);
    while (given && given->op == OP_RESHAPE && ar_same_shape(&given->operands[0]->shape, expected))
        given = given->operands[0];
    if (given && given->op != OP_INPUT)
        AR_REJECT(use->graph, "%s is computed, expected an input", role_names[role]);
    return given;
}

static shape sequence_shape(const layer_use *use, int64_t width)
{
    int64_t sizes[] = {use->steps, use->batch, use->steps};
    int first = use->details->layout == ANYRNN_BATCH_MAJOR;
    return (shape){width ? 3 : 2, {sizes[first], sizes[first + 1], width}};
}

/* Sets each final state to its initial one, which it stays if there are no steps. */
static void read_states(const layer_use *use, tile_tensor *states)
{
    const anyrnn_layer *layer = use->layer;
    for (int s = 0; s < layer->states; s++) {
        shape all = {3, {ar_cell_count(layer), use->batch, layer->state_widths[s]}};
        node *given =
            checked_input(use, use->details->places[INITIAL + s], layer->options.type, &all);
        if (!given && use->batch != 0)
            given = ar_expand(use->graph, ar_number(use->graph, 0), NULL, &all);
        states[s] = (tile_tensor){given, layer->options.type, all};
    }
}

static node **split_states(const layer_use *use, const tile_tensor *states)
{
    anyrnn_graph *graph = use->graph;
    int each = use->layer->states;
    node **initial = AR_NEW(graph->scope, node *, ar_cell_count(use->layer) * each);
    for (int i = 0; i < ar_cell_count(use->layer) * each; i++) {
        shape rows = {2, {use->batch, use->layer->state_widths[i % each]}};
        initial[i] =
            use->details->places[INITIAL + i % each] < 0
                ? ar_expand(graph, ar_number(graph, 0), NULL, &rows)
                : ar_reshape(graph, ar_slice(graph, states[i % each].node, 0, i / each, 1), &rows);
    }
    return initial;
}

static void join_states(const layer_use *use, node *const *final, tile_tensor *states)
{
    int cells = ar_cell_count(use->layer);
    for (int s = 0; s < use->layer->states; s++) {
        node **parts = AR_NEW(use->graph->scope, node *, cells);
        shape one = {3, {1, use->batch, use->layer->state_widths[s]}};
        for (int cell = 0; cell < cells; cell++)
            parts[cell] = ar_reshape(use->graph, final[cell * use->layer->states + s], &one);
        states[s].node = ar_concat(use->graph, parts, cells, 0);
    }
}

static node **read_parameters(const layer_use *use)
{
    const anyrnn_layer *layer = use->layer;
    node **parameters = AR_NEW(use->graph->scope, node *, layer->parameter_count);
    for (int i = 0; i < layer->parameter_count; i++) {
        const anyrnn_parameter *shown = &layer->parameters[i].shown;
        shape expected = {shown->rank};
        memcpy(expected.sizes, shown->sizes, shown->rank * sizeof *shown->sizes);
        parameters[i] =
            checked_input(use, use->details->first_parameter + i, layer->options.type, &expected);
    }
    return parameters;
}

/* The public calls replace the scope's handler. */
static node *add_cells(const layer_use *use, const anyrnn_layer_values *values)
{
    ar_scope *scope = use->graph->scope;
    jmp_buf handler;
    anyrnn_error error;
    node *output;
    memcpy(handler, scope->escape, sizeof handler);
    anyrnn_status status = anyrnn_layer_apply(use->layer, use->graph, values, &output, &error);
    memcpy(scope->escape, handler, sizeof handler);
    if (status != ANYRNN_OK)
        AR_RAISE(scope, status, "%s", error.message);
    return output;
}

static void apply_layer(anyrnn_graph *graph, const anyrnn_function *function,
                        const tile_tensor *inputs, tile_tensor *results)
{
    const anyrnn_layer *layer = function->held;
    const layer_details *details = function->details;
    const shape *given = &inputs[INPUT].shape;
    if (given->rank != 3)
        AR_REJECT(graph, "input has shape %s, expected 3 axes", ar_shape_text(graph, given).text);
    int time_axis = details->layout == ANYRNN_BATCH_MAJOR;
    layer_use use = {
        graph, function, layer, details, inputs, given->sizes[time_axis], given->sizes[!time_axis]};

    shape sequence = sequence_shape(&use, layer->options.input_size);
    shape flags = sequence_shape(&use, 0);
    node *x = checked_input(&use, INPUT, layer->options.type, &sequence);
    anyrnn_scan scan = {.steps = use.steps, .batch = {1, {use.batch}}, .layout = details->layout};
    scan.lengths = direct_input(&use, LENGTHS, ANYRNN_INT64, &scan.batch);
    scan.mask = direct_input(&use, MASK, ANYRNN_BOOL, &flags);
    scan.reset = direct_input(&use, RESET, ANYRNN_BOOL, &flags);
    anyrnn_layer_values values = {.size = sizeof values,
                                  .seed = direct_input(&use, SEED, ANYRNN_INT64, &(shape){0}),
                                  .parameters = read_parameters(&use)};
    results[0] = (tile_tensor){NULL, layer->options.type,
                               sequence_shape(&use, layer->directions * layer->output_width)};
    read_states(&use, results + 1);
    if (!x)
        return;

    values.scan = ar_add_scan(graph, &scan);
    values.input = ar_read(graph, values.scan, x, details->layout);
    values.initial = split_states(&use, results + 1);
    values.final = AR_NEW(graph->scope, node *, ar_cell_count(layer) * layer->states);
    results[0].node = ar_write(graph, add_cells(&use, &values), details->layout);
    join_states(&use, values.final, results + 1);
}

static void release_layer(void *layer)
{
    anyrnn_layer_destroy(layer);
}

typedef struct request {
    const anyrnn_layer *layer;
    const anyrnn_layer_function_options *options;
} request;

static void define_from_layer(anyrnn_function *made, const void *context)
{
    const request *given = context;
    anyrnn_layer *layer = (anyrnn_layer *)given->layer;
    anyrnn_layer_function_options options = {0};
    if (!layer)
        AR_REFUSE(made, "layer is NULL, expected a pointer");
    if (given->options)
        ar_read_options(made, "options", given->options, &options, sizeof options);
    if (options.layout != ANYRNN_TIME_MAJOR && options.layout != ANYRNN_BATCH_MAJOR)
        AR_REFUSE(made, "layout is %d, expected ANYRNN_TIME_MAJOR or ANYRNN_BATCH_MAJOR",
                  (int)options.layout);
    name_list optional = {0};
    for (int role = INPUT + 1; role < INITIAL + layer->states; role++)
        ar_add_name(&made->scope, &optional, role_names[role]);
    name_list chosen = ar_split_list(&made->scope, options.inputs);
    for (int i = 0; i < chosen.count; i++)
        if (ar_place_in_list(&optional, chosen.items[i]) < 0)
            AR_REFUSE(made, "inputs names %s, expected some of: %s", chosen.items[i],
                      ar_names_text(&optional).text);

    layer_details *details = AR_NEW(&made->scope, layer_details, 1);
    details->layout = options.layout;
    for (int role = 0; role < ROLES; role++) {
        bool is_used = role == INPUT || ar_place_in_list(&chosen, role_names[role]) >= 0;
        details->places[role] = is_used ? made->inputs.count : -1;
        if (is_used)
            ar_add_name(&made->scope, &made->inputs, role_names[role]);
    }
    details->first_parameter = made->inputs.count;
    for (int i = 0; i < layer->parameter_count; i++)
        ar_add_name(&made->scope, &made->inputs, layer->parameters[i].shown.name);
    for (int i = 0; i <= layer->states && i <= MOST_STATES; i++)
        ar_add_name(&made->scope, &made->outputs, output_names[i]);
    made->body = apply_layer;
    made->details = details;
    atomic_fetch_add(&layer->borrowers, 1);
    made->held = layer;
    made->release = release_layer;
}

anyrnn_status anyrnn_layer_function(const anyrnn_layer *layer,
                                    const anyrnn_layer_function_options *options,
                                    anyrnn_function **function, anyrnn_error *error)
{
    return ar_make_function(define_from_layer, &(request){layer, options}, function, error);
}
