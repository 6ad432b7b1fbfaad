/* parameters.c: the names, shapes and first values of a layer's parameters. */
#include "base/random.h"
#include "base/sizes.h"
#include "base/types.h"
#include "layer/layer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Has rank 0 if this cell has no such parameter. */
static anyrnn_parameter describe(const anyrnn_layer *layer, bool is_first_layer,
                                 parameter_kind kind)
{
    const anyrnn_layer_options *options = &layer->options;
    int64_t gates = layer->gates * options->hidden_size;
    int64_t output = layer->state_widths[0];
    bool has_both_biases = options->biases == ANYRNN_BOTH_BIASES;
    switch (kind) {
    case WEIGHT_IH:
        return (anyrnn_parameter){
            "weight_ih", is_first_layer && options->skip_input ? 0 : 2,
            .shape = {gates, is_first_layer ? options->input_size : layer->directions * output}};
    case WEIGHT_HH:
        return (anyrnn_parameter){"weight_hh", 2, .shape = {gates, output}};
    case BIAS_IH:
        return (anyrnn_parameter){"bias_ih",
                                  has_both_biases || options->biases == ANYRNN_INPUT_BIAS,
                                  .shape = {gates, 1}};
    case BIAS_HH:
        return (anyrnn_parameter){"bias_hh",
                                  has_both_biases || options->biases == ANYRNN_RECURRENT_BIAS,
                                  .shape = {gates, 1}};
    case WEIGHT_HR:
        return (anyrnn_parameter){"weight_hr", options->projection_size ? 2 : 0,
                                  .shape = {output, options->hidden_size}};
    default:
        return (anyrnn_parameter){"peephole", options->peepholes,
                                  .shape = {3 * options->hidden_size, 1}};
    }
}

anyrnn_status ar_list_parameters(anyrnn_layer *layer, anyrnn_error *error)
{
    size_t most = (size_t)ar_cell_count(layer) * PARAMETER_KINDS;
    layer->parameters = calloc(most, sizeof *layer->parameters);
    if (!layer->parameters)
        return AR_NO_MEMORY(error, most * sizeof *layer->parameters, "the list of parameters");
    for (int cell = 0; cell < ar_cell_count(layer); cell++) {
        for (parameter_kind kind = 0; kind < PARAMETER_KINDS; kind++) {
            anyrnn_parameter shown = describe(layer, cell < layer->directions, kind);
            if (shown.rank == 0)
                continue;
            layer_parameter *added = &layer->parameters[layer->parameter_count++];
            snprintf(added->name, sizeof added->name, "%s_l%d%s", shown.name,
                     cell / layer->directions, cell % layer->directions ? "_reverse" : "");
            shown.name = added->name;
            shown.offset = layer->parameter_elements;
            added->shown = shown;
            added->kind = kind;
            added->cell = cell;
            layer->parameter_elements = ar_plus(shown.offset, shown.shape[0] * shown.shape[1]);
        }
    }
    if (ar_times(layer->parameter_elements, ar_type_bytes(layer->options.type)) == AR_TOO_LARGE)
        return AR_INVALID(error,
                          "hidden_size is %" PRId64
                          " and layers is %d: the sizes are too large and the parameters overflow, "
                          "expected under 2^60 bytes",
                          layer->options.hidden_size, layer->options.layers);
    return ANYRNN_OK;
}

void ar_point_at_parameters(const anyrnn_layer *layer, const void *flat, const void **list)
{
    int64_t bytes = ar_type_bytes(layer->options.type);
    for (int i = 0; i < layer->parameter_count; i++)
        list[i] = (const char *)flat + layer->parameters[i].shown.offset * bytes;
}

const anyrnn_parameter *anyrnn_layer_parameter(const anyrnn_layer *layer, int64_t index)
{
    bool exists = layer && index >= 0 && index < layer->parameter_count;
    return exists ? &layer->parameters[index].shown : NULL;
}

int64_t anyrnn_layer_parameter_elements(const anyrnn_layer *layer)
{
    return layer ? layer->parameter_elements : 0;
}

anyrnn_status anyrnn_layer_initialize(const anyrnn_layer *layer, void *parameters, uint64_t seed,
                                      anyrnn_error *error)
{
    AR_REQUIRE(error, layer);
    AR_REQUIRE(error, parameters);
    double bound = 1 / sqrt((double)layer->options.hidden_size);
    const uint64_t stream = UINT32_MAX; /* apart from dropout's, which may get the same seed */
    for (int64_t i = 0; i < layer->parameter_elements; i++) {
        double uniform = ar_random_uniform(ar_random_row_key(seed, stream, (uint64_t)i), 0);
        ar_store(parameters, layer->options.type, i, (2 * uniform - 1) * bound);
    }
    return ANYRNN_OK;
}
