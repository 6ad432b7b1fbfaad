/* layernorm_lstm.c: the equations of examples/layernorm_lstm.h and their derivatives. */
#include "activation.h"
#include "linear.h"
#include "reference.h"

#include <math.h>

typedef struct norm_step {
    int gain; /* the index of the gain's array; the shift's is next */
    size_t width;
    double deviation;
    double *normal; /* before gain and shift */
    double *y;
} norm_step;

typedef struct normed_step {
    double *h, *c; /* as the step leaves them */
    double *gates; /* [4 H] */
    norm_step from_x, from_h, cell;
} normed_step;

static double mean(const double *x, size_t count)
{
    double sum = 0;
    for (size_t j = 0; j < count; j++)
        sum += x[j];
    return sum / (double)count;
}

static norm_step normalize(const normed_problem *problem, int gain, const double *x,
                           test_heap *heap)
{
    size_t width = problem->counts[gain];
    norm_step norm = {.gain = gain,
                      .width = width,
                      .normal = heap_doubles(heap, NULL, width),
                      .y = heap_doubles(heap, NULL, width)};
    double center = mean(x, width);
    double squares = 0;
    for (size_t j = 0; j < width; j++)
        squares += (x[j] - center) * (x[j] - center);
    norm.deviation = sqrt(squares / (double)width + 1e-5);
    for (size_t j = 0; j < width; j++) {
        norm.normal[j] = (x[j] - center) / norm.deviation;
        norm.y[j] = norm.normal[j] * problem->values[gain][j] + problem->values[gain + 1][j];
    }
    return norm;
}

/* Returns the gradient of the norm's argument. */
static double *normalize_backward(const normed_problem *problem, const norm_step *norm,
                                  const double *dy, test_heap *heap)
{
    double *dx = heap_doubles(heap, NULL, norm->width);
    for (size_t j = 0; j < norm->width; j++) {
        problem->gradients[norm->gain][j] += dy[j] * norm->normal[j];
        problem->gradients[norm->gain + 1][j] += dy[j];
        dx[j] = dy[j] * problem->values[norm->gain][j];
    }
    double center = mean(dx, norm->width);
    double along = reference_dot(dx, norm->normal, norm->width) / (double)norm->width;
    for (size_t j = 0; j < norm->width; j++)
        dx[j] = (dx[j] - center - along * norm->normal[j]) / norm->deviation;
    return dx;
}

static normed_step step_forward(const normed_problem *problem, const double *x,
                                const normed_step *previous, test_heap *heap)
{
    size_t H = problem->hidden;
    double *a = heap_doubles(heap, NULL, 4 * H);
    double *b = heap_doubles(heap, NULL, 4 * H);
    reference_linear(a, problem->values[NORMED_WEIGHT_IH], x, 4 * H, problem->input);
    reference_linear(b, problem->values[NORMED_WEIGHT_HH], previous->h, 4 * H, H);
    normed_step step = {
        .h = heap_doubles(heap, NULL, H),
        .c = heap_doubles(heap, NULL, H),
        .gates = heap_doubles(heap, NULL, 4 * H),
        .from_x = normalize(problem, NORMED_GAIN_IH, a, heap),
        .from_h = normalize(problem, NORMED_GAIN_HH, b, heap),
    };
    for (size_t j = 0; j < 4 * H; j++) {
        double sum = step.from_x.y[j] + step.from_h.y[j];
        step.gates[j] = j >= 2 * H && j < 3 * H ? tanh(sum) : reference_sigmoid(sum);
    }
    const double *i = step.gates, *f = i + H, *g = f + H, *o = g + H;
    for (size_t j = 0; j < H; j++)
        step.c[j] = f[j] * previous->c[j] + i[j] * g[j];
    step.cell = normalize(problem, NORMED_GAIN_CELL, step.c, heap);
    for (size_t j = 0; j < H; j++)
        step.h[j] = o[j] * tanh(step.cell.y[j]);
    return step;
}

/* Turns `dh` and `dc` into the gradients of the state that step[-1] left. */
static void step_backward(const normed_problem *problem, size_t token, const normed_step *step,
                          double *dh, double *dc, test_heap *heap)
{
    size_t H = problem->hidden, I = problem->input;
    const double *i = step->gates, *f = i + H, *g = f + H, *o = g + H;
    double *dsums = heap_doubles(heap, NULL, 4 * H);
    double *dnormed = heap_doubles(heap, NULL, H);
    for (size_t j = 0; j < H; j++) {
        double squashed = tanh(step->cell.y[j]);
        dsums[3 * H + j] = dh[j] * squashed * o[j] * (1 - o[j]);
        dnormed[j] = dh[j] * o[j] * (1 - squashed * squashed);
        dh[j] = 0;
    }
    reference_add(dc, normalize_backward(problem, &step->cell, dnormed, heap), H);
    for (size_t j = 0; j < H; j++) {
        dsums[j] = dc[j] * g[j] * i[j] * (1 - i[j]);
        dsums[H + j] = dc[j] * step[-1].c[j] * f[j] * (1 - f[j]);
        dsums[2 * H + j] = dc[j] * i[j] * (1 - g[j] * g[j]);
        dc[j] *= f[j];
    }
    double *const *values = problem->values;
    double *const *gradients = problem->gradients;
    reference_linear_backward(normalize_backward(problem, &step->from_x, dsums, heap),
                              values[NORMED_WEIGHT_IH], gradients[NORMED_WEIGHT_IH],
                              values[NORMED_X] + token * I, gradients[NORMED_X] + token * I, 4 * H,
                              I);
    reference_linear_backward(normalize_backward(problem, &step->from_h, dsums, heap),
                              values[NORMED_WEIGHT_HH], gradients[NORMED_WEIGHT_HH], step[-1].h, dh,
                              4 * H, H);
}

static void run_row(const normed_problem *problem, size_t row)
{
    size_t H = problem->hidden;
    test_heap heap = {0};
    normed_step *steps = heap_allocate(&heap, problem->steps + 1, sizeof *steps);
    steps[0].h = steps[0].c = heap_doubles(&heap, NULL, H);
    for (size_t t = 0; t < problem->steps; t++) {
        size_t token = t * problem->batch + row;
        const double *x = problem->values[NORMED_X] + token * problem->input;
        steps[t + 1] = step_forward(problem, x, &steps[t], &heap);
        for (size_t j = 0; j < H; j++)
            problem->values[NORMED_Y][token * H + j] = steps[t + 1].h[j];
    }
    double *dh = heap_doubles(&heap, NULL, H);
    double *dc = heap_doubles(&heap, NULL, H);
    for (size_t t = problem->steps; t-- > 0;) {
        size_t token = t * problem->batch + row;
        reference_add(dh, problem->gradients[NORMED_Y] + token * H, H);
        step_backward(problem, token, &steps[t + 1], dh, dc, &heap);
    }
    heap_release(&heap);
}

void reference_layernorm_lstm(const normed_problem *problem)
{
    for (size_t row = 0; row < problem->batch; row++)
        run_row(problem, row);
}
