/* layernorm_lstm.c: a layer-norm LSTM as a graph. Its backward pass is derived. */
#include "layernorm_lstm.h"

#include <stdio.h>

typedef struct norm {
    anyrnn_value *gain, *shift;
} norm;

static norm declare_norm(anyrnn_graph *graph, const char *name, int64_t width)
{
    char gain[32];
    char shift[32];
    snprintf(gain, sizeof gain, "%s.weight", name);
    snprintf(shift, sizeof shift, "%s.bias", name);
    norm result;
    result.gain = anyrnn_variable(graph, gain, ANYRNN_SHAPE(width));
    result.shift = anyrnn_variable(graph, shift, ANYRNN_SHAPE(width));
    return result;
}

static anyrnn_value *row_mean(anyrnn_graph *graph, anyrnn_value *x)
{
    anyrnn_value *share = anyrnn_number(graph, 1.0 / (double)anyrnn_size(x, -1));
    return anyrnn_multiply(graph, anyrnn_reduce(graph, ANYRNN_SUM, x, -1), share);
}

static anyrnn_value *normalize(anyrnn_graph *graph, anyrnn_value *x, norm by)
{
    anyrnn_value *centered = anyrnn_subtract(graph, x, row_mean(graph, x));
    anyrnn_value *variance = row_mean(graph, anyrnn_multiply(graph, centered, centered));
    anyrnn_value *deviation =
        anyrnn_unary(graph, ANYRNN_SQRT, anyrnn_add(graph, variance, anyrnn_number(graph, 1e-5)));
    anyrnn_value *scale = anyrnn_divide(graph, anyrnn_number(graph, 1), deviation);
    anyrnn_value *normal = anyrnn_multiply(graph, centered, scale);
    return anyrnn_add(graph, anyrnn_multiply(graph, normal, by.gain), by.shift);
}

static anyrnn_value *gate(anyrnn_graph *graph, anyrnn_elementwise function, anyrnn_value *sums,
                          int index)
{
    int64_t width = anyrnn_size(sums, -1) / 4;
    return anyrnn_unary(graph, function, anyrnn_slice(graph, sums, -1, index * width, width));
}

/* Returns y, and lists the variables in `variables`. */
static anyrnn_value *build_layer(anyrnn_graph *graph, anyrnn_value *xs, int64_t hidden,
                                 anyrnn_value **variables)
{
    int64_t input = anyrnn_size(xs, 2);
    anyrnn_value *weight_ih = anyrnn_variable(graph, "weight_ih", ANYRNN_SHAPE(4 * hidden, input));
    anyrnn_value *weight_hh = anyrnn_variable(graph, "weight_hh", ANYRNN_SHAPE(4 * hidden, hidden));
    norm norms[3];
    norms[0] = declare_norm(graph, "norm_ih", 4 * hidden);
    norms[1] = declare_norm(graph, "norm_hh", 4 * hidden);
    norms[2] = declare_norm(graph, "norm_cell", hidden);
    *variables++ = weight_ih;
    *variables++ = weight_hh;
    for (int i = 0; i < 3; i++) {
        *variables++ = norms[i].gain;
        *variables++ = norms[i].shift;
    }

    anyrnn_scan_options options = {
        .size = sizeof options, .steps = anyrnn_size(xs, 0), .batch = anyrnn_size(xs, 1)};
    anyrnn_scan *scan = anyrnn_scan_create(graph, &options);
    anyrnn_value *zeros = anyrnn_full(graph, 0, ANYRNN_SHAPE(options.batch, hidden));
    anyrnn_value *x = anyrnn_scan_read(graph, scan, xs);
    anyrnn_value *h = anyrnn_scan_state(graph, scan, zeros, false);
    anyrnn_value *c = anyrnn_scan_state(graph, scan, zeros, false);

    anyrnn_value *from_x = normalize(graph, anyrnn_linear(graph, x, weight_ih), norms[0]);
    anyrnn_value *from_h = normalize(graph, anyrnn_linear(graph, h, weight_hh), norms[1]);
    anyrnn_value *sums = anyrnn_add(graph, from_x, from_h);
    anyrnn_value *i = gate(graph, ANYRNN_SIGMOID, sums, 0);
    anyrnn_value *f = gate(graph, ANYRNN_SIGMOID, sums, 1);
    anyrnn_value *g = gate(graph, ANYRNN_TANH, sums, 2);
    anyrnn_value *o = gate(graph, ANYRNN_SIGMOID, sums, 3);
    anyrnn_value *kept = anyrnn_multiply(graph, f, c);
    anyrnn_value *next_c = anyrnn_add(graph, kept, anyrnn_multiply(graph, i, g));
    anyrnn_value *squashed = anyrnn_unary(graph, ANYRNN_TANH, normalize(graph, next_c, norms[2]));
    anyrnn_value *next_h = anyrnn_multiply(graph, o, squashed);

    anyrnn_scan_carry(graph, h, next_h);
    anyrnn_scan_carry(graph, c, next_c);
    return anyrnn_scan_write(graph, next_h);
}

anyrnn_status layernorm_lstm_compile(anyrnn_device *device, anyrnn_type type, int64_t input_size,
                                     int64_t hidden_size, bool training, anyrnn_program **program,
                                     anyrnn_error *error)
{
    anyrnn_graph *graph = NULL;
    anyrnn_status status = anyrnn_graph_create(type, &graph, error);
    if (status != ANYRNN_OK)
        return status;
    int64_t steps = anyrnn_dimension(graph, "steps");
    int64_t batch = anyrnn_dimension(graph, "batch");

    enum { SOURCES = 1 + LAYERNORM_LSTM_VARIABLES };
    anyrnn_value *sources[SOURCES];
    anyrnn_value *gradients[SOURCES];
    sources[0] = anyrnn_input(graph, "x", type, ANYRNN_SHAPE(steps, batch, input_size));
    anyrnn_value *dy = anyrnn_input(graph, "dy", type, ANYRNN_SHAPE(steps, batch, hidden_size));
    anyrnn_value *y = build_layer(graph, sources[0], hidden_size, sources + 1);
    anyrnn_differentiate(graph, &y, &dy, 1, sources, gradients, SOURCES);

    anyrnn_program_options options = {
        .size = sizeof options,
        .name = "layernorm_lstm",
        .outputs = &y,
        .output_count = 1,
        .deferred = gradients,
        .deferred_count = training ? SOURCES : 0,
    };
    status = anyrnn_program_compile(device, graph, &options, program, error);
    anyrnn_graph_destroy(graph);
    return status;
}
