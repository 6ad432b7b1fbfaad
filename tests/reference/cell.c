/* cell.c: the equations of layer.h and their derivatives. A leading d means a gradient. */
#include "cell.h"

#include "linear.h"

#include <math.h>

enum { F1, F2, F3 };

/* A value exactly on a kink comes from exact zeros or an earlier clamp, which rounding keeps. */
static activated noting_margin(reference_cell *cell, activated y)
{
    if (y.margin > 0)
        cell->margin = fmin(cell->margin, y.margin);
    return y;
}

static activated activate(reference_cell *cell, int function, double x)
{
    return noting_margin(cell, reference_activate(cell->activations[function], x));
}

static activated gate(reference_cell *cell, int function, double sum)
{
    double clip = cell->options->gate_clip > 0 ? cell->options->gate_clip : INFINITY;
    activated clipped = noting_margin(cell, reference_clamp(sum, -clip, clip));
    activated y = activate(cell, function, clipped.value);
    y.slope *= clipped.slope;
    return y;
}

static activated clamp_cell(reference_cell *cell, double c)
{
    const anyrnn_layer_options *options = cell->options;
    if (options->cell_min == 0 && options->cell_max == 0)
        return reference_clamp(c, -INFINITY, INFINITY);
    return noting_margin(cell, reference_clamp(c, options->cell_min, options->cell_max));
}

static double peephole(const reference_cell *cell, size_t index)
{
    return cell->weights[PEEPHOLE] ? cell->weights[PEEPHOLE][index] : 0;
}

/* The rows of weight_hh that multiply h itself: all but those of n, if the reset comes first. */
static size_t direct_rows(const reference_cell *cell)
{
    return (cell->options->reset_before ? 2 : cell->sizes.gates) * cell->sizes.hidden;
}

static void rnn_forward(reference_cell *cell, cell_step *step, const double *a)
{
    for (size_t j = 0; j < cell->sizes.hidden; j++) {
        step->gates[j] = gate(cell, F1, a[j] + step->b[j]);
        step->after.h[j] = step->gates[j].value;
    }
}

static void rnn_backward(const reference_cell *cell, const cell_step *step, cell_state dafter,
                         double *da, double *db)
{
    for (size_t j = 0; j < cell->sizes.hidden; j++)
        da[j] = db[j] = dafter.h[j] * step->gates[j].slope;
}

static void gru_forward(reference_cell *cell, cell_step *step, const double *a)
{
    size_t H = cell->sizes.hidden;
    bool reset_before = cell->options->reset_before;
    const double *h = step->before.h;
    double *b = step->b;
    activated *r = step->gates, *z = r + H, *n = z + H;
    for (size_t j = 0; j < H; j++) {
        r[j] = gate(cell, F1, a[j] + b[j]);
        z[j] = gate(cell, F1, a[H + j] + b[H + j]);
        step->gated[j] = r[j].value * h[j];
    }
    if (reset_before)
        reference_linear(b + 2 * H, cell->weights[WEIGHT_HH] + 2 * H * H, step->gated, H, H);
    for (size_t j = 0; j < H; j++) {
        n[j] = gate(cell, F2, a[2 * H + j] + (reset_before ? 1 : r[j].value) * b[2 * H + j]);
        step->after.h[j] = z[j].value * h[j] + (1 - z[j].value) * n[j].value;
    }
}

static void gru_backward(const reference_cell *cell, const cell_step *step, cell_state dafter,
                         cell_state dbefore, double *da, double *db, test_heap *heap)
{
    size_t H = cell->sizes.hidden;
    bool reset_before = cell->options->reset_before;
    const double *h = step->before.h;
    const activated *r = step->gates, *z = r + H, *n = z + H;
    for (size_t j = 0; j < H; j++) {
        da[H + j] = db[H + j] = dafter.h[j] * (h[j] - n[j].value) * z[j].slope;
        da[2 * H + j] = dafter.h[j] * (1 - z[j].value) * n[j].slope;
        db[2 * H + j] = da[2 * H + j] * (reset_before ? 1 : r[j].value);
    }
    double *dgated = heap_doubles(heap, NULL, H);
    if (reset_before)
        reference_linear_backward(db + 2 * H, cell->weights[WEIGHT_HH] + 2 * H * H,
                                  cell->gradients[WEIGHT_HH] + 2 * H * H, step->gated, dgated, H,
                                  H);
    for (size_t j = 0; j < H; j++) {
        double dr = reset_before ? dgated[j] * h[j] : da[2 * H + j] * step->b[2 * H + j];
        da[j] = db[j] = dr * r[j].slope;
        dbefore.h[j] = dafter.h[j] * z[j].value + dgated[j] * r[j].value;
    }
}

static void lstm_forward(reference_cell *cell, cell_step *step, const double *a)
{
    size_t H = cell->sizes.hidden;
    const double *b = step->b;
    activated *i = step->gates, *f = i + H, *g = f + H, *o = g + H;
    for (size_t j = 0; j < H; j++) {
        double c = step->before.c[j];
        i[j] = gate(cell, F1, a[j] + b[j] + peephole(cell, j) * c);
        if (cell->options->coupled_gates)
            f[j] = (activated){.value = 1 - i[j].value, .slope = 0};
        else
            f[j] = gate(cell, F1, a[H + j] + b[H + j] + peephole(cell, H + j) * c);
        g[j] = gate(cell, F2, a[2 * H + j] + b[2 * H + j]);
        step->clamped[j] = clamp_cell(cell, f[j].value * c + i[j].value * g[j].value);
        c = step->after.c[j] = step->clamped[j].value;
        o[j] = gate(cell, F1, a[3 * H + j] + b[3 * H + j] + peephole(cell, 2 * H + j) * c);
        step->squashed[j] = activate(cell, F3, c);
        step->gated[j] = o[j].value * step->squashed[j].value;
    }
    if (cell->weights[WEIGHT_HR])
        reference_linear(step->after.h, cell->weights[WEIGHT_HR], step->gated,
                         cell->sizes.projected, H);
    else
        reference_add(step->after.h, step->gated, H);
}

static void lstm_backward(const reference_cell *cell, const cell_step *step, cell_state dafter,
                          cell_state dbefore, double *da, double *db, test_heap *heap)
{
    size_t H = cell->sizes.hidden;
    double *dgated = dafter.h;
    if (cell->weights[WEIGHT_HR]) {
        dgated = heap_doubles(heap, NULL, H);
        reference_linear_backward(dafter.h, cell->weights[WEIGHT_HR], cell->gradients[WEIGHT_HR],
                                  step->gated, dgated, cell->sizes.projected, H);
    }
    const activated *i = step->gates, *f = i + H, *g = f + H, *o = g + H;
    double *di = da, *df = di + H, *dg = df + H, *d_o = dg + H; /* of the gates' sums */
    for (size_t j = 0; j < H; j++) {
        double c = step->before.c[j];
        d_o[j] = dgated[j] * step->squashed[j].value * o[j].slope;
        double dclamped = dafter.c[j] + dgated[j] * o[j].value * step->squashed[j].slope +
                          d_o[j] * peephole(cell, 2 * H + j);
        double dc = dclamped * step->clamped[j].slope;
        di[j] = dc * (g[j].value - (cell->options->coupled_gates ? c : 0)) * i[j].slope;
        df[j] = dc * c * f[j].slope;
        dg[j] = dc * i[j].value * g[j].slope;
        dbefore.c[j] = dc * f[j].value + di[j] * peephole(cell, j) + df[j] * peephole(cell, H + j);
        if (cell->weights[PEEPHOLE]) {
            cell->gradients[PEEPHOLE][j] += di[j] * c;
            cell->gradients[PEEPHOLE][H + j] += df[j] * c;
            cell->gradients[PEEPHOLE][2 * H + j] += d_o[j] * step->after.c[j];
        }
    }
    reference_add(db, da, 4 * H);
}

static cell_state zero_state(const reference_cell *cell, test_heap *heap)
{
    return (cell_state){heap_doubles(heap, NULL, cell->sizes.projected),
                        heap_doubles(heap, NULL, cell->sizes.hidden)};
}

cell_step reference_cell_forward(reference_cell *cell, const double *x, cell_state before,
                                 test_heap *heap)
{
    size_t H = cell->sizes.hidden;
    size_t sums = cell->sizes.gates * H;
    cell_step step = {
        .x = x,
        .before = before,
        .after = zero_state(cell, heap),
        .b = heap_doubles(heap, cell->weights[BIAS_HH], sums),
        .gates = heap_allocate(heap, sums, sizeof(activated)),
        .clamped = heap_allocate(heap, H, sizeof(activated)),
        .squashed = heap_allocate(heap, H, sizeof(activated)),
        .gated = heap_doubles(heap, NULL, H),
    };
    double *a = heap_doubles(heap, cell->weights[BIAS_IH], sums);
    if (cell->weights[WEIGHT_IH])
        reference_linear(a, cell->weights[WEIGHT_IH], x, sums, cell->sizes.input);
    else
        for (size_t start = 0; start < sums; start += H)
            reference_add(a + start, x, H);
    reference_linear(step.b, cell->weights[WEIGHT_HH], before.h, direct_rows(cell),
                     cell->sizes.projected);

    if (cell->options->cell == ANYRNN_LSTM)
        lstm_forward(cell, &step, a);
    else if (cell->options->cell == ANYRNN_GRU)
        gru_forward(cell, &step, a);
    else
        rnn_forward(cell, &step, a);
    return step;
}

cell_state reference_cell_backward(const reference_cell *cell, const cell_step *step,
                                   cell_state dafter, double *dx, test_heap *heap)
{
    size_t H = cell->sizes.hidden;
    size_t sums = cell->sizes.gates * H;
    cell_state dbefore = zero_state(cell, heap);
    double *da = heap_doubles(heap, NULL, sums);
    double *db = heap_doubles(heap, NULL, sums);
    if (cell->options->cell == ANYRNN_LSTM)
        lstm_backward(cell, step, dafter, dbefore, da, db, heap);
    else if (cell->options->cell == ANYRNN_GRU)
        gru_backward(cell, step, dafter, dbefore, da, db, heap);
    else
        rnn_backward(cell, step, dafter, da, db);

    reference_add(cell->gradients[BIAS_HH], db, sums);
    reference_linear_backward(db, cell->weights[WEIGHT_HH], cell->gradients[WEIGHT_HH],
                              step->before.h, dbefore.h, direct_rows(cell), cell->sizes.projected);
    reference_add(cell->gradients[BIAS_IH], da, sums);
    if (cell->weights[WEIGHT_IH])
        reference_linear_backward(da, cell->weights[WEIGHT_IH], cell->gradients[WEIGHT_IH], step->x,
                                  dx, sums, cell->sizes.input);
    else
        for (size_t start = 0; start < sums; start += H)
            reference_add(dx, da + start, H);
    return dbefore;
}
