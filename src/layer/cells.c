/* cells.c: the mathematics of the built-in cells. Everything else about them is derived. */
#include "layer/layer.h"

typedef anyrnn_value value;

static value *clamp(anyrnn_graph *graph, value *x, double low, double high)
{
    value *raised = anyrnn_binary(graph, ANYRNN_MAXIMUM, x, anyrnn_number(graph, low));
    return anyrnn_binary(graph, ANYRNN_MINIMUM, raised, anyrnn_number(graph, high));
}

/* max(x, 0) + log1p(exp(-|x|)), with the ties at 0 broken so that the slope there is 1/2. */
static value *softplus(anyrnn_graph *graph, value *x)
{
    value *ramp = anyrnn_binary(graph, ANYRNN_MAXIMUM, x, anyrnn_number(graph, 0));
    value *falling = anyrnn_binary(graph, ANYRNN_MINIMUM, anyrnn_unary(graph, ANYRNN_NEGATE, x), x);
    value *bend = anyrnn_unary(graph, ANYRNN_LOG1P, anyrnn_unary(graph, ANYRNN_EXP, falling));
    return anyrnn_add(graph, ramp, bend);
}

static value *activate(anyrnn_graph *graph, anyrnn_activation activation, value *x)
{
    value *alpha = anyrnn_number(graph, activation.alpha);
    value *beta = anyrnn_number(graph, activation.beta);
    value *zero = anyrnn_number(graph, 0);
    value *scaled = anyrnn_multiply(graph, x, alpha);
    value *is_negative = anyrnn_binary(graph, ANYRNN_LESS, x, zero);
    switch (activation.kind) {
    case ANYRNN_ACTIVATION_SIGMOID:
        return anyrnn_unary(graph, ANYRNN_SIGMOID, x);
    case ANYRNN_ACTIVATION_TANH:
        return anyrnn_unary(graph, ANYRNN_TANH, x);
    case ANYRNN_ACTIVATION_RELU:
        return anyrnn_unary(graph, ANYRNN_RELU, x);
    case ANYRNN_ACTIVATION_AFFINE:
        return anyrnn_add(graph, scaled, beta);
    case ANYRNN_ACTIVATION_LEAKY_RELU: /* the slope at 0 is alpha, as in TensorFlow and PyTorch */
        return anyrnn_select(graph, anyrnn_binary(graph, ANYRNN_LESS, zero, x), x, scaled);
    case ANYRNN_ACTIVATION_THRESHOLDED_RELU:
        return anyrnn_select(graph, anyrnn_binary(graph, ANYRNN_LESS, x, alpha), zero, x);
    case ANYRNN_ACTIVATION_SCALED_TANH:
        return anyrnn_multiply(
            graph, anyrnn_unary(graph, ANYRNN_TANH, anyrnn_multiply(graph, x, beta)), alpha);
    case ANYRNN_ACTIVATION_HARD_SIGMOID:
        return clamp(graph, anyrnn_add(graph, scaled, beta), 0, 1);
    case ANYRNN_ACTIVATION_ELU: {
        value *curve =
            anyrnn_unary(graph, ANYRNN_EXPM1, anyrnn_binary(graph, ANYRNN_MINIMUM, x, zero));
        return anyrnn_select(graph, is_negative, anyrnn_multiply(graph, curve, alpha), x);
    }
    case ANYRNN_ACTIVATION_SOFTSIGN:
        return anyrnn_divide(
            graph, x,
            anyrnn_add(graph, anyrnn_unary(graph, ANYRNN_ABS, x), anyrnn_number(graph, 1)));
    default:
        return softplus(graph, x);
    }
}

/* F1 (which = 0) or F2 of a gate's sum. */
static value *gate(const cell_step *step, int which, value *sum)
{
    double limit = step->layer->options.gate_clip;
    return activate(step->graph, step->activations[which],
                    limit > 0 ? clamp(step->graph, sum, -limit, limit) : sum);
}

static value *block(const cell_step *step, value *blocks, int index)
{
    int64_t width = step->layer->options.hidden_size;
    return anyrnn_slice(step->graph, blocks, -1, index * width, width);
}

/* Either may be absent. */
static value *plus(const cell_step *step, value *a, value *b)
{
    return a && b ? anyrnn_add(step->graph, a, b) : a ? a : b;
}

static value *from_input(const cell_step *step, value *x, value *bias)
{
    value *weight = step->parameters[WEIGHT_IH];
    if (weight)
        return plus(step, anyrnn_linear(step->graph, x, weight), bias);
    return plus(step, anyrnn_concat(step->graph, (value *[]){x, x, x, x}, step->layer->gates, -1),
                bias);
}

static value *from_state(const cell_step *step, value *h, value *bias)
{
    value *seen =
        step->recurrent_scales ? anyrnn_multiply(step->graph, h, step->recurrent_scales) : h;
    return plus(step, anyrnn_linear(step->graph, seen, step->parameters[WEIGHT_HH]), bias);
}

static value *gate_sums(const cell_step *step, value *x, value *h)
{
    value *bias = plus(step, step->parameters[BIAS_IH], step->parameters[BIAS_HH]);
    value *a = from_input(step, x, bias);
    return plus(step, a, from_state(step, h, NULL));
}

static void gru(const cell_step *step, value *x, value **states)
{
    anyrnn_graph *graph = step->graph;
    value *h = states[0];
    value *a = from_input(step, x, step->parameters[BIAS_IH]);
    value *b = from_state(step, h, step->parameters[BIAS_HH]);
    value *sums = anyrnn_add(graph, a, b);
    value *r = gate(step, 0, block(step, sums, 0));
    value *z = gate(step, 0, block(step, sums, 1));
    value *recalled =
        step->layer->options.reset_before
            ? block(step, from_state(step, anyrnn_multiply(graph, r, h), step->parameters[BIAS_HH]),
                    2)
            : anyrnn_multiply(graph, r, block(step, b, 2));
    value *n = gate(step, 1, anyrnn_add(graph, block(step, a, 2), recalled));
    states[0] = anyrnn_add(graph, n, anyrnn_multiply(graph, z, anyrnn_subtract(graph, h, n)));
}

/* Gate number `index` of i f g o, looking at c through peephole number `peephole` of i f o. */
static value *lstm_gate(const cell_step *step, value *sums, int index, int peephole, value *c)
{
    value *weights = step->parameters[PEEPHOLE];
    value *seen = weights ? anyrnn_multiply(step->graph, block(step, weights, peephole), c) : NULL;
    return gate(step, 0, plus(step, block(step, sums, index), seen));
}

static void lstm(const cell_step *step, value *x, value **states)
{
    anyrnn_graph *graph = step->graph;
    const anyrnn_layer_options *options = &step->layer->options;
    value *c = states[1];
    value *sums = gate_sums(step, x, states[0]);
    value *i = lstm_gate(step, sums, 0, 0, c);
    value *f = options->coupled_gates ? anyrnn_subtract(graph, anyrnn_number(graph, 1), i)
                                      : lstm_gate(step, sums, 1, 1, c);
    value *g = gate(step, 1, block(step, sums, 2));
    value *kept = anyrnn_multiply(graph, f, c);
    c = anyrnn_add(graph, kept, anyrnn_multiply(graph, i, g));
    if (options->cell_min != 0 || options->cell_max != 0)
        c = clamp(graph, c, options->cell_min, options->cell_max);
    value *o = lstm_gate(step, sums, 3, 2, c);
    value *h = anyrnn_multiply(graph, o, activate(graph, step->activations[2], c));
    states[0] = options->projection_size ? anyrnn_linear(graph, h, step->parameters[WEIGHT_HR]) : h;
    states[1] = c;
}

void ar_build_cell(const cell_step *step, anyrnn_value *x, anyrnn_value **states)
{
    if (step->layer->options.cell == ANYRNN_LSTM)
        lstm(step, x, states);
    else if (step->layer->options.cell == ANYRNN_GRU)
        gru(step, x, states);
    else
        states[0] = gate(step, 0, gate_sums(step, x, states[0]));
}
