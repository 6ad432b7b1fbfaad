/* parameters.c: the names, shapes and first values of a layer's parameters. */
#include "base/random.h"
#include "base/sizes.h"
#include "base/types.h"
#include "layer/layer.h"

#include <math.h>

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
            .sizes = {gates, is_first_layer ? options->input_size : layer->directions * output}};
    case WEIGHT_HH:
        return (anyrnn_parameter){"weight_hh", 2, .sizes = {gates, output}};
    case BIAS_IH:
        return (anyrnn_parameter){
            "bias_ih", has_both_biases || options->biases == ANYRNN_INPUT_BIAS, .sizes = {gates}};
    case BIAS_HH:
        return (anyrnn_parameter){"bias_hh",
                                  has_both_biases || options->biases == ANYRNN_RECURRENT_BIAS,
                                  .sizes = {gates}};
    case WEIGHT_HR:
        return (anyrnn_parameter){"weight_hr", options->projection_size ? 2 : 0,
                                  .sizes = {output, options->hidden_size}};
    default:
        return (anyrnn_parameter){"peephole", options->peepholes,
                                  .sizes = {3 * options->hidden_size}};
    }
}

static void add_parameter(anyrnn_layer *layer, layer_parameter added)
{
    anyrnn_parameter *shown = &added.shown;
    shown->name = ar_format(&layer->scope, "%s_l%d%s", shown->name, added.cell / layer->directions,
                            added.cell % layer->directions ? "_reverse" : "");
    for (size_t axis = shown->rank; axis < sizeof shown->sizes / sizeof *shown->sizes; axis++)
        shown->sizes[axis] = 1;
    shown->offset = layer->parameter_elements;
    layer->parameter_elements = ar_plus(shown->offset, ar_times(shown->sizes[0], shown->sizes[1]));
    layer->parameters[layer->parameter_count++] = added;
}

static void add_parameters_of_cell(anyrnn_layer *layer, int cell)
{
    const tile_cell *written = ar_written_cell(layer, cell);
    for (int i = 0; written && i < written->parameters.count; i++) {
        const cell_parameter *own = &written->parameters.items[i];
        anyrnn_parameter shown = {own->name, (int32_t)own->shape.rank,
                                  .sizes = {own->shape.sizes[0], own->shape.sizes[1]}};
        add_parameter(layer, (layer_parameter){shown, .cell = cell, own->low, own->high});
    }
    double bound = 1 / sqrt((double)layer->options.hidden_size);
    for (parameter_kind kind = 0; !written && kind < PARAMETER_KINDS; kind++) {
        anyrnn_parameter shown = describe(layer, cell < layer->directions, kind);
        if (shown.rank > 0)
            add_parameter(layer, (layer_parameter){shown, kind, cell, -bound, bound});
    }
}

anyrnn_status ar_list_parameters(anyrnn_layer *layer, anyrnn_error *error)
{
    if (setjmp(layer->scope.escape))
        return ar_scope_status(&layer->scope, error);
    int64_t each = layer->function ? layer->written[0]->parameters.count : PARAMETER_KINDS;
    layer->parameters = AR_NEW(&layer->scope, layer_parameter, each * ar_cell_count(layer));
    for (int cell = 0; cell < ar_cell_count(layer); cell++)
        add_parameters_of_cell(layer, cell);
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
    const uint64_t stream = UINT32_MAX; /* apart from dropout's, which may get the same seed */
    for (int p = 0; p < layer->parameter_count; p++) {
        const layer_parameter *each = &layer->parameters[p];
        double middle = each->low / 2 + each->high / 2;
        double reach = each->high / 2 - each->low / 2;
        int64_t end = each->shown.offset + each->shown.sizes[0] * each->shown.sizes[1];
        for (int64_t i = each->shown.offset; i < end; i++) {
            double uniform = ar_random_uniform(ar_random_row_key(seed, stream, (uint64_t)i), 0);
            ar_store(parameters, layer->options.type, i, middle + (2 * uniform - 1) * reach);
        }
    }
    return ANYRNN_OK;
}
