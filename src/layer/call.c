/* call.c: turns a layer's forward and backward calls into runs of its programs. */
#include "base/sizes.h"
#include "base/types.h"
#include "device/device.h"
#include "layer/layer.h"

#include <stdlib.h>

/* Enough for a dozen cells, so that usual calls don't allocate. */
enum { LOCAL_POINTERS = 256 };

typedef struct binding {
    const anyrnn_layer *layer;
    anyrnn_call call;
    const anyrnn_program *program;
    anyrnn_run run;
    int states; /* of all cells */
    int64_t dimensions[3];
    const void **inputs, **variables, **outputs;
    bool *accumulate;
    const void **allocated;
    const void *local[LOCAL_POINTERS];
} binding;

static anyrnn_status check_no_cell_state(const anyrnn_layer *layer, const char *name,
                                         const void *array, anyrnn_error *error)
{
    if (array && layer->states < 2)
        return AR_INVALID(error, "%s is given, expected NULL: %s has no cell state", name,
                          layer->cell_name);
    return ANYRNN_OK;
}

static anyrnn_status check_call(const anyrnn_layer *layer, const anyrnn_call *call,
                                anyrnn_error *error)
{
    AR_TRY(ar_check_range("steps", call->steps, 0, INT64_MAX, error));
    AR_TRY(ar_check_range("batch", call->batch, 0, INT64_MAX, error));
    AR_TRY(ar_check_range("layout", call->layout, ANYRNN_TIME_MAJOR, ANYRNN_PACKED, error));
    AR_TRY(check_no_cell_state(layer, "initial_cell", call->initial_cell, error));
    AR_TRY(check_no_cell_state(layer, "final_cell", call->final_cell, error));
    int64_t widest = ar_max(ar_max(layer->state_widths[0], layer->state_widths[1]),
                            ar_max(layer->options.input_size, layer->output_width));
    int64_t rows = ar_times(ar_max(call->steps, ar_cell_count(layer)), ar_max(call->batch, 1));
    if (ar_times(ar_times(rows, widest), ar_type_bytes(layer->options.type)) == AR_TOO_LARGE)
        return AR_INVALID(error,
                          "steps is %" PRId64 " and batch is %" PRId64 ": the sizes are too "
                          "large and overflow, expected arrays under 2^60 bytes",
                          call->steps, call->batch);
    if (call->layout == ANYRNN_PACKED && !call->lengths && call->batch > 0)
        return AR_INVALID(error, "lengths is NULL, expected an array: the layout is ANYRNN_PACKED");
    if (call->layout == ANYRNN_PACKED)
        return ar_check_on_host(layer->device, "lengths of ANYRNN_PACKED", call->lengths, error);
    return ANYRNN_OK;
}

static anyrnn_status make_lists(binding *bound, anyrnn_error *error)
{
    size_t variables = (size_t)bound->layer->parameter_count;
    size_t inputs = IN_STATES + 2 * (size_t)bound->states;
    size_t outputs = 1 + (size_t)bound->states + variables;
    size_t pointers = inputs + variables + outputs + outputs / sizeof(void *) + 1;
    bound->inputs = bound->local;
    if (pointers > LOCAL_POINTERS)
        bound->inputs = bound->allocated = malloc(pointers * sizeof(void *));
    if (!bound->inputs)
        return AR_NO_MEMORY(error, pointers * sizeof(void *), "a call");
    memset(bound->inputs, 0, pointers * sizeof(void *));
    bound->variables = bound->inputs + inputs;
    bound->outputs = bound->variables + variables;
    bound->accumulate = (bool *)(bound->outputs + outputs);
    return ANYRNN_OK;
}

/* Points every `spacing`th entry of `list` at a state of a cell. */
static void point_at_states(const binding *bound, const void *hidden, const void *cell,
                            const void **list, int spacing)
{
    const anyrnn_layer *layer = bound->layer;
    int64_t column_bytes = bound->call.batch * ar_type_bytes(layer->options.type);
    for (int index = 0; index < ar_cell_count(layer); index++) {
        for (int s = 0; s < layer->states; s++, list += spacing) {
            const char *all = s ? cell : hidden;
            *list = all ? all + index * layer->state_widths[s] * column_bytes : NULL;
        }
    }
}

/* Lengths out of range are reported by the program. */
static int64_t count_tokens(const anyrnn_call *call)
{
    int64_t tokens = 0;
    for (int64_t row = 0; call->layout == ANYRNN_PACKED && row < call->batch; row++)
        tokens += ar_max(0, ar_min(call->lengths[row], call->steps));
    return tokens;
}

/* Afterwards, even on failure, `bound->allocated` is to be freed. */
static anyrnn_status bind_call(binding *bound, const anyrnn_layer *layer, const anyrnn_call *given,
                               anyrnn_error *error)
{
    anyrnn_call *call = &bound->call;
    bound->allocated = NULL;
    AR_REQUIRE(error, layer);
    AR_TRY(ar_read_struct("call", given, call, sizeof *call, error));
    AR_TRY(check_call(layer, call, error));
    const anyrnn_layer_options *options = &layer->options;
    bool drops = call->training &&
                 ((options->dropout > 0 && options->layers > 1) || options->recurrent_dropout > 0);
    AR_TRY(ar_layer_program(layer, (variant){call->layout, drops, call->tape != NULL},
                            &bound->program, error));
    bound->layer = layer;
    bound->states = ar_cell_count(layer) * layer->states;
    AR_TRY(make_lists(bound, error));

    bound->dimensions[0] = call->steps;
    bound->dimensions[1] = call->batch;
    bound->dimensions[2] = count_tokens(call);
    bound->inputs[IN_INPUT] = call->input;
    bound->inputs[IN_LENGTHS] = call->lengths;
    bound->inputs[IN_MASK] = call->mask;
    bound->inputs[IN_RESET] = call->reset;
    bound->inputs[IN_SEED] = call->seed_at ? call->seed_at : &call->seed;
    point_at_states(bound, call->initial_hidden, call->initial_cell, bound->inputs + IN_STATES, 2);
    bound->run = (anyrnn_run){.size = sizeof bound->run,
                              .dimensions = bound->dimensions,
                              .inputs = bound->inputs,
                              .outputs = (void *const *)bound->outputs,
                              .tape = call->tape,
                              .launch = call->launch};
    return ANYRNN_OK;
}

/* Fills `list` from one array or from a list of them, whichever is given. */
static anyrnn_status list_parameters(const anyrnn_layer *layer, const char *owner, const void *flat,
                                     const void *const *each, const void **list,
                                     anyrnn_error *error)
{
    if (layer->frozen && (flat || each))
        return AR_INVALID(error, "%s.%s is given, expected NULL: the layer is frozen", owner,
                          flat ? "parameters" : "parameter_list");
    if (flat && each)
        return AR_INVALID(error, "%s.parameters and %s.parameter_list are both given, expected one",
                          owner, owner);
    if (flat)
        ar_point_at_parameters(layer, flat, list);
    else if (each)
        memcpy(list, each, (size_t)layer->parameter_count * sizeof *list);
    return ANYRNN_OK;
}

static anyrnn_status bind_parameters(binding *bound, anyrnn_error *error)
{
    const anyrnn_call *call = &bound->call;
    bool needs_them = !bound->layer->frozen && bound->layer->parameter_count > 0;
    if (needs_them && !call->parameters && !call->parameter_list)
        return AR_INVALID(error,
                          "call.parameters and call.parameter_list are NULL, expected one of "
                          "them: the layer is not frozen");
    bound->run.variables = bound->layer->frozen ? NULL : (void *const *)bound->variables;
    return list_parameters(bound->layer, "call", call->parameters, call->parameter_list,
                           bound->variables, error);
}

static anyrnn_status forward(binding *bound, anyrnn_error *error)
{
    const anyrnn_call *call = &bound->call;
    AR_TRY(bind_parameters(bound, error));
    if (call->tape && call->batch > 0 &&
        ((call->final_hidden && call->final_hidden == call->initial_hidden) ||
         (call->final_cell && call->final_cell == call->initial_cell)))
        return AR_INVALID(error,
                          "a final state is its own initial state, expected separate arrays: "
                          "with a tape, the backward call reads the initial one");
    bound->outputs[0] = call->output;
    point_at_states(bound, call->final_hidden, call->final_cell, bound->outputs + 1, 1);
    return anyrnn_program_run(bound->program, &bound->run, error);
}

anyrnn_status anyrnn_layer_forward(const anyrnn_layer *layer, const anyrnn_call *call,
                                   anyrnn_error *error)
{
    binding bound;
    anyrnn_status status = bind_call(&bound, layer, call, error);
    if (status == ANYRNN_OK)
        status = forward(&bound, error);
    free(bound.allocated);
    return status;
}

static anyrnn_status backward(binding *bound, const anyrnn_gradients *given, anyrnn_error *error)
{
    const anyrnn_layer *layer = bound->layer;
    anyrnn_gradients gradients;
    AR_TRY(ar_read_struct("gradients", given, &gradients, sizeof gradients, error));
    if (!bound->call.tape)
        return AR_INVALID(error, "tape is NULL, expected that of the forward call");
    AR_TRY(ar_check_range("accumulate", gradients.accumulate, 0, 1, error));
    AR_TRY(check_no_cell_state(layer, "gradients.final_cell", gradients.final_cell, error));
    AR_TRY(check_no_cell_state(layer, "gradients.initial_cell", gradients.initial_cell, error));
    AR_TRY(bind_parameters(bound, error));

    bound->inputs[IN_OUTPUT_GRADIENT] = gradients.output;
    point_at_states(bound, gradients.final_hidden, gradients.final_cell,
                    bound->inputs + IN_STATES + 1, 2);
    bound->outputs[0] = gradients.input;
    point_at_states(bound, gradients.initial_hidden, gradients.initial_cell, bound->outputs + 1, 1);
    int first_parameter = 1 + bound->states;
    AR_TRY(list_parameters(layer, "gradients", gradients.parameters,
                           (const void *const *)gradients.parameter_list,
                           bound->outputs + first_parameter, error));
    memset(bound->accumulate + first_parameter, true, (size_t)layer->parameter_count);
    bound->run.accumulate = gradients.accumulate ? bound->accumulate : NULL;
    return anyrnn_program_resume(bound->program, &bound->run, error);
}

anyrnn_status anyrnn_layer_backward(const anyrnn_layer *layer, const anyrnn_call *call,
                                    const anyrnn_gradients *gradients, anyrnn_error *error)
{
    binding bound;
    anyrnn_status status = bind_call(&bound, layer, call, error);
    if (status == ANYRNN_OK)
        status = backward(&bound, gradients, error);
    free(bound.allocated);
    return status;
}

anyrnn_status anyrnn_layer_explain(const anyrnn_layer *layer, const anyrnn_call *call,
                                   anyrnn_report *report, anyrnn_error *error)
{
    binding bound;
    anyrnn_status status = bind_call(&bound, layer, call, error);
    if (status == ANYRNN_OK)
        status = anyrnn_program_explain(bound.program, &bound.run, report, error);
    free(bound.allocated);
    return status;
}
