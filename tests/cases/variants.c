/* variants.c: cases for the options of a layer: each in turn, and random combinations. */
#include "catalog.h"

static const anyrnn_layer_options variants[] = {
    {.cell = ANYRNN_LSTM},
    {.cell = ANYRNN_GRU},
    {.cell = ANYRNN_RNN_TANH},
    {.cell = ANYRNN_RNN_RELU},
    {.cell = ANYRNN_LSTM, .direction = ANYRNN_REVERSE, .layers = 2},
    {.cell = ANYRNN_GRU, .direction = ANYRNN_REVERSE, .layers = 3},
    {.cell = ANYRNN_LSTM, .direction = ANYRNN_BIDIRECTIONAL, .layers = 4},
    {.cell = ANYRNN_GRU, .direction = ANYRNN_BIDIRECTIONAL, .layers = 2},
    {.cell = ANYRNN_RNN_TANH, .direction = ANYRNN_BIDIRECTIONAL, .layers = 3},
    {.cell = ANYRNN_RNN_RELU, .direction = ANYRNN_BIDIRECTIONAL, .layers = 2},
    {.cell = ANYRNN_LSTM, .biases = ANYRNN_NO_BIAS, .layers = 2},
    {.cell = ANYRNN_LSTM, .biases = ANYRNN_RECURRENT_BIAS},
    {.cell = ANYRNN_GRU, .biases = ANYRNN_NO_BIAS},
    {.cell = ANYRNN_GRU, .biases = ANYRNN_INPUT_BIAS},
    {.cell = ANYRNN_GRU, .biases = ANYRNN_RECURRENT_BIAS},
    {.cell = ANYRNN_LSTM, .skip_input = true, .direction = ANYRNN_BIDIRECTIONAL, .layers = 2},
    {.cell = ANYRNN_GRU, .skip_input = true},
    {.cell = ANYRNN_RNN_TANH, .skip_input = true, .biases = ANYRNN_NO_BIAS},
    {.cell = ANYRNN_GRU, .reset_before = true},
    {.cell = ANYRNN_GRU, .reset_before = true, .direction = ANYRNN_BIDIRECTIONAL, .layers = 2},
    {.cell = ANYRNN_LSTM, .peepholes = true},
    {.cell = ANYRNN_LSTM, .coupled_gates = true},
    {.cell = ANYRNN_LSTM, .coupled_gates = true, .peepholes = true, .layers = 2},
    {.cell = ANYRNN_LSTM, .projection_size = 3, .layers = 3},
    {.cell = ANYRNN_LSTM, .projection_size = 5},
    {.cell = ANYRNN_LSTM, .projection_size = 9, .direction = ANYRNN_BIDIRECTIONAL, .layers = 2},
    {.cell = ANYRNN_LSTM, .dropout = 0.3, .layers = 4},
    {.cell = ANYRNN_GRU, .dropout = 0.5, .direction = ANYRNN_BIDIRECTIONAL, .layers = 3},
    {.cell = ANYRNN_RNN_TANH, .dropout = 1, .layers = 2},
    {.cell = ANYRNN_RNN_TANH, .dropout = 0.5, .layers = 1},
    {.cell = ANYRNN_LSTM, .gate_clip = 0.75, .peepholes = true},
    {.cell = ANYRNN_GRU, .gate_clip = 0.75},
    {.cell = ANYRNN_GRU, .gate_clip = 0.75, .reset_before = true},
    {.cell = ANYRNN_RNN_TANH, .gate_clip = 0.75},
    {.cell = ANYRNN_LSTM, .cell_min = -0.25, .cell_max = 0.375, .peepholes = true},
    {.cell = ANYRNN_LSTM, .cell_min = 0, .cell_max = 0.25},
    /* With an activation_count, these get activations that differ from place to place. */
    {.cell = ANYRNN_LSTM, .activation_count = 3, .direction = ANYRNN_BIDIRECTIONAL},
    {.cell = ANYRNN_LSTM, .activation_count = 6, .direction = ANYRNN_BIDIRECTIONAL},
    {.cell = ANYRNN_GRU, .activation_count = 2, .reset_before = true},
    {.cell = ANYRNN_GRU, .activation_count = 4, .direction = ANYRNN_BIDIRECTIONAL, .layers = 2},
    {.cell = ANYRNN_RNN_RELU, .activation_count = 2, .direction = ANYRNN_BIDIRECTIONAL},
};

enum { SMOOTH_ACTIVATIONS = 6 };
static const anyrnn_activation activations[] = {
    {ANYRNN_ACTIVATION_SIGMOID, 0, 0},
    {ANYRNN_ACTIVATION_SOFTSIGN, 0, 0},
    {ANYRNN_ACTIVATION_SCALED_TANH, 0.875, 1.25},
    {ANYRNN_ACTIVATION_AFFINE, 0.375, 0.25},
    {ANYRNN_ACTIVATION_TANH, 0, 0},
    {ANYRNN_ACTIVATION_SOFTPLUS, 0, 0},
    {ANYRNN_ACTIVATION_RELU, 0, 0},
    {ANYRNN_ACTIVATION_LEAKY_RELU, 0.1, 0},
    {ANYRNN_ACTIVATION_THRESHOLDED_RELU, 0.125, 0},
    {ANYRNN_ACTIVATION_HARD_SIGMOID, 0.7, 0.4},
    {ANYRNN_ACTIVATION_ELU, 0.6, 0},
};

size_t catalog_variant_count(void)
{
    return COUNT_OF(variants) + COUNT_OF(activations);
}

/* Tiny, because the 16-bit types need every value far from the kinks. */
layer_case catalog_variant(size_t index, anyrnn_type type)
{
    layer_case spec = {.steps = 4,
                       .batch = 4,
                       .layout = (anyrnn_layout)((index + type) % 3),
                       .features = WITH_RAGGED,
                       .seed = index + 1};
    if (index < COUNT_OF(variants)) {
        spec.options = variants[index];
        for (int64_t i = 0; i < spec.options.activation_count; i++)
            spec.activations[i] = activations[(index + i) % SMOOTH_ACTIVATIONS];
    } else {
        spec.options = (anyrnn_layer_options){.cell = ANYRNN_RNN_TANH, .activation_count = 1};
        spec.activations[0] = activations[index - COUNT_OF(variants)];
    }
    spec.options.type = type;
    spec.options.hidden_size = 5;
    spec.options.input_size = spec.options.skip_input ? 5 : 3;
    return spec;
}

static const int64_t widths[] = {1, 2, 3, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 47, 48, 49, 63, 65};

static void draw_cell_options(anyrnn_layer_options *options, bool kinks, test_draws *draws)
{
    options->cell = (anyrnn_cell)draw_below(draws, kinks ? 4 : 3);
    if (draw_chance(draws, 0.25))
        options->cell = ANYRNN_LSTM; /* it has the most options */
    if (kinks && draw_chance(draws, 0.15))
        options->gate_clip = 0.75;
    options->reset_before = options->cell == ANYRNN_GRU && draw_chance(draws, 0.5);
    if (options->cell != ANYRNN_LSTM)
        return;
    options->peepholes = draw_chance(draws, 0.3);
    options->coupled_gates = draw_chance(draws, 0.2);
    if (draw_chance(draws, 0.35))
        options->projection_size = DRAW_FROM(draws, widths);
    if (kinks && draw_chance(draws, 0.15)) {
        options->cell_min = -0.5;
        options->cell_max = 0.375;
    }
}

/* An unbounded activation in a gate lets the state grow until nothing can be compared, so gates
 * keep to the first three, which are bounded. */
static void draw_activations(layer_case *spec, bool kinks, test_draws *draws)
{
    int64_t each = reference_activation_count(spec->options.cell);
    bool twice = spec->options.direction == ANYRNN_BIDIRECTIONAL && draw_chance(draws, 0.5);
    spec->options.activation_count = twice ? 2 * each : each;
    for (int64_t i = 0; i < spec->options.activation_count; i++) {
        size_t choices = kinks ? COUNT_OF(activations) : SMOOTH_ACTIVATIONS;
        bool is_gate = each > 1 && i % each == 0;
        spec->activations[i] = activations[draw_below(draws, is_gate ? 3 : choices)];
    }
}

static void draw_options(layer_case *spec, test_draws *draws)
{
    static const anyrnn_type types[] = {ANYRNN_FLOAT32, ANYRNN_FLOAT32, ANYRNN_FLOAT32,
                                        ANYRNN_FLOAT64, ANYRNN_FLOAT64, ANYRNN_FLOAT16,
                                        ANYRNN_BFLOAT16};
    anyrnn_layer_options *options = &spec->options;
    options->type = DRAW_FROM(draws, types);
    /* At these sizes some value always lies within a 16-bit rounding error of a kink. */
    bool kinks = options->type == ANYRNN_FLOAT32 || options->type == ANYRNN_FLOAT64;
    draw_cell_options(options, kinks, draws);
    options->hidden_size = DRAW_FROM(draws, widths);
    options->skip_input = draw_chance(draws, 0.1);
    options->input_size = options->skip_input ? options->hidden_size : DRAW_FROM(draws, widths);
    options->layers = 1 + (int32_t)draw_below(draws, 4);
    options->direction = (anyrnn_direction)draw_below(draws, 3);
    if (draw_chance(draws, 0.4))
        options->biases = (anyrnn_biases)draw_below(draws, 4);
    if (draw_chance(draws, 0.3))
        options->dropout = 0.25;
    if (draw_chance(draws, 0.2))
        draw_activations(spec, kinks, draws);
}

static unsigned draw_bits(unsigned candidates, double probability, test_draws *draws)
{
    unsigned bits = 0;
    for (unsigned bit = 1; bit <= candidates; bit <<= 1)
        if (candidates & bit && draw_chance(draws, probability))
            bits |= bit;
    return bits;
}

layer_case catalog_random(uint64_t seed)
{
    static const size_t batches[] = {1, 2, 3, 4, 5, 6, 7, 11, 12, 13, 19};
    test_draws draws = {.seed = ~seed};
    layer_case spec = {.seed = seed};
    draw_options(&spec, &draws);
    spec.steps = 1 + draw_below(&draws, 9);
    spec.batch = DRAW_FROM(&draws, batches);
    spec.layout = (anyrnn_layout)draw_below(&draws, 3);
    spec.features = draw_bits(WITH_RAGGED, 0.4, &draws);
    spec.features |= draw_bits(WITH_LIST | WITH_SPARSE_LIST | WITH_ACCUMULATE | WITH_FROZEN |
                                   WITH_STATES_IN_PLACE | WITH_EVALUATION,
                               0.15, &draws);
    spec.null_values = draw_bits(INITIAL_STATES | FINAL_STATES | ROLE(OUTPUT), 0.2, &draws);
    spec.null_gradients = draw_bits(ROLE(ARRAY_ROLES) - 1, 0.15, &draws);
    return spec;
}
