/* options.c: checks a layer's options, and fills in what follows from them. */
#include "base/types.h"
#include "layer/layer.h"

#include <math.h>

enum { WIDEST = 1 << 24, MOST_LAYERS = 4096 };

static const struct {
    const char *name;
    int gates, states, activation_count;
    anyrnn_activation_kind activations[MOST_ACTIVATIONS];
} cells[] = {
    [ANYRNN_LSTM] = {"lstm",
                     4,
                     2,
                     3,
                     {ANYRNN_ACTIVATION_SIGMOID, ANYRNN_ACTIVATION_TANH, ANYRNN_ACTIVATION_TANH}},
    [ANYRNN_GRU] = {"gru", 3, 1, 2, {ANYRNN_ACTIVATION_SIGMOID, ANYRNN_ACTIVATION_TANH}},
    [ANYRNN_RNN_TANH] = {"rnn_tanh", 1, 1, 1, {ANYRNN_ACTIVATION_TANH}},
    [ANYRNN_RNN_RELU] = {"rnn_relu", 1, 1, 1, {ANYRNN_ACTIVATION_RELU}},
};

static anyrnn_status check_ranges(const anyrnn_layer_options *options, anyrnn_error *error)
{
    AR_TRY(ar_check_range("cell", options->cell, ANYRNN_LSTM, ANYRNN_RNN_RELU, error));
    AR_TRY(ar_check_float_type("type", options->type, error));
    AR_TRY(ar_check_range("input_size", options->input_size, 1, WIDEST, error));
    AR_TRY(ar_check_range("hidden_size", options->hidden_size, 1, WIDEST, error));
    AR_TRY(ar_check_range("projection_size", options->projection_size, 0, WIDEST, error));
    AR_TRY(ar_check_range("layers", options->layers, 0, MOST_LAYERS, error));
    AR_TRY(ar_check_range("direction", options->direction, ANYRNN_FORWARD, ANYRNN_BIDIRECTIONAL,
                          error));
    AR_TRY(ar_check_range("biases", options->biases, ANYRNN_BOTH_BIASES, ANYRNN_RECURRENT_BIAS,
                          error));
    if (!(options->dropout >= 0 && options->dropout <= 1))
        return AR_INVALID(error, "dropout is %g, expected 0 to 1", options->dropout);
    if (!(options->recurrent_dropout >= 0 && options->recurrent_dropout <= 1))
        return AR_INVALID(error, "recurrent_dropout is %g, expected 0 to 1",
                          options->recurrent_dropout);
    if (!(options->gate_clip >= 0))
        return AR_INVALID(error, "gate_clip is %g, expected 0 (none) or more", options->gate_clip);
    if (!(options->cell_min <= options->cell_max))
        return AR_INVALID(error, "cell_min is %g, expected at most cell_max (%g)",
                          options->cell_min, options->cell_max);
    if (options->skip_input && options->input_size != options->hidden_size)
        return AR_INVALID(
            error, "input_size is %" PRId64 ", expected %" PRId64 " (hidden_size) with skip_input",
            options->input_size, options->hidden_size);
    return ANYRNN_OK;
}

static anyrnn_status check_cell_has_options(const anyrnn_layer_options *options,
                                            anyrnn_error *error)
{
    const struct {
        const char *name;
        bool is_set;
        anyrnn_cell cell;
    } uses[] = {
        {"reset_before", options->reset_before, ANYRNN_GRU},
        {"peepholes", options->peepholes, ANYRNN_LSTM},
        {"coupled_gates", options->coupled_gates, ANYRNN_LSTM},
        {"projection_size", options->projection_size != 0, ANYRNN_LSTM},
        {"cell_min or cell_max", options->cell_min != 0 || options->cell_max != 0, ANYRNN_LSTM},
    };
    for (size_t i = 0; i < sizeof uses / sizeof *uses; i++)
        if (uses[i].is_set && options->cell != uses[i].cell)
            return AR_INVALID(error, "%s is set but cell is %s, expected %s", uses[i].name,
                              cells[options->cell].name, cells[uses[i].cell].name);
    return ANYRNN_OK;
}

static anyrnn_status check_activations(const anyrnn_layer *layer, anyrnn_error *error)
{
    const anyrnn_activation *given = layer->options.activations;
    int64_t count = layer->options.activation_count;
    int64_t each = cells[layer->options.cell].activation_count;
    if (!given && count != 0)
        return AR_INVALID(error, "activations is NULL, expected %" PRId64 " (activation_count)",
                          count);
    if (given && count != each && count != each * layer->directions)
        return AR_INVALID(error, "activation_count is %" PRId64 ", expected %" PRId64 " for %s%s",
                          count, each, cells[layer->options.cell].name,
                          layer->directions == 2 ? ", or twice that" : "");
    for (int i = 0; i < count; i++) {
        if (given[i].kind < ANYRNN_ACTIVATION_SIGMOID || given[i].kind > ANYRNN_ACTIVATION_SOFTPLUS)
            return AR_INVALID(
                error, "activations[%d].kind is %d, expected %d to %d (ANYRNN_ACTIVATION_*)", i,
                (int)given[i].kind, ANYRNN_ACTIVATION_SIGMOID, ANYRNN_ACTIVATION_SOFTPLUS);
        if (!isfinite(given[i].alpha) || !isfinite(given[i].beta))
            return AR_INVALID(error,
                              "activations[%d] has alpha %g and beta %g, expected finite numbers",
                              i, given[i].alpha, given[i].beta);
    }
    return ANYRNN_OK;
}

anyrnn_status ar_read_layer_options(anyrnn_layer *layer, const anyrnn_layer_options *given,
                                    anyrnn_error *error)
{
    anyrnn_layer_options *options = &layer->options;
    AR_TRY(ar_read_struct("options", given, options, sizeof *options, error));
    AR_TRY(check_ranges(options, error));
    options->layers += options->layers == 0;
    layer->directions = options->direction == ANYRNN_BIDIRECTIONAL ? 2 : 1;
    if (options->function)
        return ar_set_up_written_cell(layer, error);

    AR_TRY(check_cell_has_options(options, error));
    layer->cell_name = cells[options->cell].name;
    layer->gates = cells[options->cell].gates;
    layer->states = cells[options->cell].states;
    layer->output_width = layer->state_widths[0] =
        options->projection_size ? options->projection_size : options->hidden_size;
    layer->state_widths[1] = options->hidden_size;

    AR_TRY(check_activations(layer, error));
    int each = cells[options->cell].activation_count;
    for (int i = 0; i < each * layer->directions; i++)
        layer->activations[i / each][i % each] =
            options->activations
                ? options->activations[i < options->activation_count ? i : i - each]
                : (anyrnn_activation){.kind = cells[options->cell].activations[i % each]};
    options->activations = NULL;
    return ANYRNN_OK;
}
