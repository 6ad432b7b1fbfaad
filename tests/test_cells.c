/* test_cells.c: cells of many shapes in a scan, each as a graph and as plain loops. */
#include "reference/activation.h"
#include "reference/linear.h"
#include "support/plain_scan.h"

#include <math.h>

static anyrnn_value *tanh_of_sum(anyrnn_graph *graph, anyrnn_value *a, anyrnn_value *b)
{
    return anyrnn_unary(graph, ANYRNN_TANH, anyrnn_add(graph, a, b));
}

/* Element j of weight [W, W] times x. */
static double product(size_t W, const double *weight, const double *x, size_t j)
{
    return reference_dot(weight + j * W, x, W);
}

/* h' = tanh(w x + r^T h + bias + held) */
static graph_step build_elman(anyrnn_graph *graph, anyrnn_value *const *in)
{
    anyrnn_value *sum = anyrnn_add(graph, anyrnn_linear(graph, in[CELL_X], in[CELL_W]),
                                   anyrnn_matmul(graph, in[CELL_H], in[CELL_R]));
    anyrnn_value *h = tanh_of_sum(graph, sum, anyrnn_add(graph, in[CELL_BIAS], in[CELL_HELD]));
    return (graph_step){.y = h, .h = h};
}

static void step_elman(size_t W, const double *const *in, plain_step out)
{
    for (size_t j = 0; j < W; j++) {
        double sum = product(W, in[CELL_W], in[CELL_X], j) + in[CELL_BIAS][j] + in[CELL_HELD][j];
        for (size_t k = 0; k < W; k++)
            sum += in[CELL_H][k] * in[CELL_R][k * W + j];
        out.y[j] = out.h[j] = tanh(sum);
    }
}

TEST(matmul_linear_and_held_rows)
{
    assert_scan_cell((scan_cell){build_elman, step_elman, .h_widths = 1});
}

static anyrnn_value *joined(anyrnn_graph *graph, anyrnn_value *a, anyrnn_value *b)
{
    return anyrnn_concat(graph, (anyrnn_value *[]){a, b}, 2, -1);
}

/* h' = tanh(joint [x, h] + bias) */
static graph_step build_joint(anyrnn_graph *graph, anyrnn_value *const *in)
{
    anyrnn_value *sum = anyrnn_linear(graph, joined(graph, in[CELL_X], in[CELL_H]), in[CELL_JOINT]);
    anyrnn_value *h = tanh_of_sum(graph, sum, in[CELL_BIAS]);
    return (graph_step){.y = h, .h = h};
}

static void step_joint(size_t W, const double *const *in, plain_step out)
{
    for (size_t j = 0; j < W; j++)
        out.y[j] = out.h[j] =
            tanh(product(W, in[CELL_JOINT], in[CELL_X], 2 * j) +
                 product(W, in[CELL_JOINT], in[CELL_H], 2 * j + 1) + in[CELL_BIAS][j]);
}

TEST(product_with_a_concatenation)
{
    assert_scan_cell((scan_cell){build_joint, step_joint, .h_widths = 1});
}

/* With s = w above r: h' = tanh((s h)[:W] - (s h)[W:] / 2 + (s x)[1:W + 1]). The last slice has
 * rows of both blocks. */
static graph_step build_stacked(anyrnn_graph *graph, anyrnn_value *const *in)
{
    int64_t W = anyrnn_size(in[CELL_X], -1);
    anyrnn_value *stacked = anyrnn_concat(graph, (anyrnn_value *[]){in[CELL_W], in[CELL_R]}, 2, 0);
    anyrnn_value *of_h = anyrnn_linear(graph, in[CELL_H], stacked);
    anyrnn_value *lower =
        anyrnn_multiply(graph, anyrnn_slice(graph, of_h, -1, W, W), anyrnn_number(graph, -0.5));
    anyrnn_value *of_x = anyrnn_slice(graph, anyrnn_linear(graph, in[CELL_X], stacked), -1, 1, W);
    anyrnn_value *h =
        tanh_of_sum(graph, anyrnn_add(graph, anyrnn_slice(graph, of_h, -1, 0, W), lower), of_x);
    return (graph_step){.y = h, .h = h};
}

static void step_stacked(size_t W, const double *const *in, plain_step out)
{
    for (size_t j = 0; j < W; j++) {
        double of_x = product(W, in[j + 1 < W ? CELL_W : CELL_R], in[CELL_X], (j + 1) % W);
        out.y[j] = out.h[j] = tanh(product(W, in[CELL_W], in[CELL_H], j) -
                                   product(W, in[CELL_R], in[CELL_H], j) / 2 + of_x);
    }
}

TEST(product_with_stacked_matrices)
{
    assert_scan_cell((scan_cell){build_stacked, step_stacked, .h_widths = 1});
}

/* h holds the last three outputs, and y = tanh(joint [the two older] + x). */
static graph_step build_register(anyrnn_graph *graph, anyrnn_value *const *in)
{
    int64_t W = anyrnn_size(in[CELL_X], -1);
    anyrnn_value *older = anyrnn_slice(graph, in[CELL_H], -1, W, 2 * W);
    anyrnn_value *y = tanh_of_sum(graph, anyrnn_linear(graph, older, in[CELL_JOINT]), in[CELL_X]);
    return (graph_step){.y = y,
                        .h = joined(graph, y, anyrnn_slice(graph, in[CELL_H], 1, 0, 2 * W))};
}

static void step_register(size_t W, const double *const *in, plain_step out)
{
    for (size_t j = 0; j < W; j++)
        out.y[j] = out.h[j] =
            tanh(product(2 * W, in[CELL_JOINT], in[CELL_H] + W, j) + in[CELL_X][j]);
    reference_add(out.h + W, in[CELL_H], 2 * W);
}

TEST(shift_register)
{
    assert_scan_cell((scan_cell){build_register, step_register, .h_widths = 3});
}

/* Each unit reads its neighbour, so the state can't be shared out by columns in silence. */
static graph_step build_rotation(anyrnn_graph *graph, anyrnn_value *const *in)
{
    int64_t W = anyrnn_size(in[CELL_X], -1);
    anyrnn_value *rotated = joined(graph, anyrnn_slice(graph, in[CELL_H], -1, 1, W - 1),
                                   anyrnn_slice(graph, in[CELL_H], -1, 0, 1));
    anyrnn_value *sum = anyrnn_add(graph, anyrnn_linear(graph, in[CELL_H], in[CELL_R]), rotated);
    anyrnn_value *h = tanh_of_sum(graph, sum, in[CELL_X]);
    return (graph_step){.y = h, .h = h};
}

static void step_rotation(size_t W, const double *const *in, plain_step out)
{
    for (size_t j = 0; j < W; j++)
        out.y[j] = out.h[j] =
            tanh(product(W, in[CELL_R], in[CELL_H], j) + in[CELL_H][(j + 1) % W] + in[CELL_X][j]);
}

TEST(state_rotated_by_one_unit)
{
    assert_scan_cell((scan_cell){build_rotation, step_rotation, .h_widths = 1});
}

static graph_step build_delay(__attribute__((unused)) anyrnn_graph *graph, anyrnn_value *const *in)
{
    return (graph_step){.y = in[CELL_C], .h = in[CELL_X], .c = in[CELL_H]};
}

static void step_delay(size_t W, const double *const *in, plain_step out)
{
    reference_add(out.y, in[CELL_C], W);
    reference_add(out.h, in[CELL_X], W);
    reference_add(out.c, in[CELL_H], W);
}

TEST(states_that_only_delay)
{
    assert_scan_cell((scan_cell){build_delay, step_delay, .h_widths = 1, .c_widths = 1});
}

static graph_step build_swap(anyrnn_graph *graph, anyrnn_value *const *in)
{
    return (graph_step){
        .y = anyrnn_multiply(graph, in[CELL_X], in[CELL_H]), .h = in[CELL_C], .c = in[CELL_H]};
}

static void step_swap(size_t W, const double *const *in, plain_step out)
{
    for (size_t j = 0; j < W; j++)
        out.y[j] = in[CELL_X][j] * in[CELL_H][j];
    reference_add(out.h, in[CELL_C], W);
    reference_add(out.c, in[CELL_H], W);
}

TEST(states_that_swap)
{
    assert_scan_cell((scan_cell){build_swap, step_swap, .h_widths = 1, .c_widths = 1});
}

/* h never changes, and c becomes the held rows. */
static graph_step build_still(anyrnn_graph *graph, anyrnn_value *const *in)
{
    anyrnn_value *y =
        tanh_of_sum(graph, anyrnn_multiply(graph, in[CELL_X], in[CELL_H]), in[CELL_C]);
    return (graph_step){.y = y, .h = in[CELL_H], .c = in[CELL_HELD]};
}

static void step_still(size_t W, const double *const *in, plain_step out)
{
    for (size_t j = 0; j < W; j++)
        out.y[j] = tanh(in[CELL_X][j] * in[CELL_H][j] + in[CELL_C][j]);
    reference_add(out.h, in[CELL_H], W);
    reference_add(out.c, in[CELL_HELD], W);
}

TEST(states_that_stand_still)
{
    assert_scan_cell((scan_cell){build_still, step_still, .h_widths = 1, .c_widths = 1});
}

/* IndRNN: h' = tanh(bias h + x) */
static graph_step build_independent(anyrnn_graph *graph, anyrnn_value *const *in)
{
    anyrnn_value *kept = anyrnn_multiply(graph, in[CELL_BIAS], in[CELL_H]);
    anyrnn_value *h = tanh_of_sum(graph, kept, in[CELL_X]);
    return (graph_step){.y = h, .h = h};
}

static void step_independent(size_t W, const double *const *in, plain_step out)
{
    for (size_t j = 0; j < W; j++)
        out.y[j] = out.h[j] = tanh(in[CELL_BIAS][j] * in[CELL_H][j] + in[CELL_X][j]);
}

TEST(no_product)
{
    assert_scan_cell((scan_cell){build_independent, step_independent, .h_widths = 1});
}

static graph_step build_stateless(anyrnn_graph *graph, anyrnn_value *const *in)
{
    anyrnn_value *sum = anyrnn_linear(graph, in[CELL_X], in[CELL_W]);
    return (graph_step){.y = tanh_of_sum(graph, sum, in[CELL_BIAS])};
}

static void step_stateless(size_t W, const double *const *in, plain_step out)
{
    for (size_t j = 0; j < W; j++)
        out.y[j] = tanh(product(W, in[CELL_W], in[CELL_X], j) + in[CELL_BIAS][j]);
}

TEST(no_state)
{
    assert_scan_cell((scan_cell){build_stateless, step_stateless, .h_widths = 0});
}

/* h' = softmax(r h + x), and y = r h' uses the same matrix after the recurrence. */
static graph_step build_softmax(anyrnn_graph *graph, anyrnn_value *const *in)
{
    anyrnn_value *sum = anyrnn_add(graph, anyrnn_linear(graph, in[CELL_H], in[CELL_R]), in[CELL_X]);
    anyrnn_value *shifted = anyrnn_subtract(graph, sum, anyrnn_reduce(graph, ANYRNN_MAX, sum, -1));
    anyrnn_value *powers = anyrnn_unary(graph, ANYRNN_EXP, shifted);
    anyrnn_value *h = anyrnn_divide(graph, powers, anyrnn_reduce(graph, ANYRNN_SUM, powers, -1));
    return (graph_step){.y = anyrnn_linear(graph, h, in[CELL_R]), .h = h};
}

static void step_softmax(size_t W, const double *const *in, plain_step out)
{
    double total = 0;
    for (size_t j = 0; j < W; j++) {
        out.h[j] = exp(product(W, in[CELL_R], in[CELL_H], j) + in[CELL_X][j]);
        total += out.h[j];
    }
    for (size_t j = 0; j < W; j++)
        out.h[j] /= total;
    reference_linear(out.y, in[CELL_R], out.h, W, W);
}

TEST(softmax)
{
    assert_scan_cell((scan_cell){build_softmax, step_softmax, .h_widths = 1});
}

static anyrnn_value *row_share(anyrnn_graph *graph, anyrnn_value *x, double share)
{
    return anyrnn_multiply(graph, anyrnn_reduce(graph, ANYRNN_SUM, x, -1),
                           anyrnn_number(graph, share / (double)anyrnn_size(x, -1)));
}

/* Sums that wait for sums. With a = r h + x, m half its mean, and q the mean of (a - m)^2:
 * l = mean(a x + m h) and k = mean(m a + q x), then h' = tanh((a - m) / (1 + q) + l - k). */
static graph_step build_moments(anyrnn_graph *graph, anyrnn_value *const *in)
{
    anyrnn_value *x = in[CELL_X];
    anyrnn_value *a = anyrnn_add(graph, anyrnn_linear(graph, in[CELL_H], in[CELL_R]), x);
    anyrnn_value *m = row_share(graph, a, 0.5);
    anyrnn_value *d = anyrnn_subtract(graph, a, m);
    anyrnn_value *q = row_share(graph, anyrnn_multiply(graph, d, d), 1);
    anyrnn_value *one_scale =
        anyrnn_add(graph, anyrnn_multiply(graph, a, x), anyrnn_multiply(graph, m, in[CELL_H]));
    anyrnn_value *two_scales =
        anyrnn_add(graph, anyrnn_multiply(graph, m, a), anyrnn_multiply(graph, q, x));
    anyrnn_value *h = tanh_of_sum(
        graph, anyrnn_divide(graph, d, anyrnn_add(graph, q, anyrnn_number(graph, 1))),
        anyrnn_subtract(graph, row_share(graph, one_scale, 1), row_share(graph, two_scales, 1)));
    return (graph_step){.y = h, .h = h};
}

static void step_moments(size_t W, const double *const *in, plain_step out)
{
    const double *x = in[CELL_X];
    double *a = out.y, m = 0, q = 0, l = 0, k = 0;
    for (size_t j = 0; j < W; j++) {
        a[j] = product(W, in[CELL_R], in[CELL_H], j) + x[j];
        m += 0.5 * a[j] / (double)W;
    }
    for (size_t j = 0; j < W; j++)
        q += (a[j] - m) * (a[j] - m) / (double)W;
    for (size_t j = 0; j < W; j++) {
        l += (a[j] * x[j] + m * in[CELL_H][j]) / (double)W;
        k += (m * a[j] + q * x[j]) / (double)W;
    }
    for (size_t j = 0; j < W; j++)
        out.y[j] = out.h[j] = tanh((a[j] - m) / (1 + q) + l - k);
}

TEST(sums_that_depend_on_sums)
{
    assert_scan_cell((scan_cell){build_moments, step_moments, .h_widths = 1});
}

/* c' = tanh(r h + x), then h' = tanh(w c' + c): two products in a row. */
static graph_step build_deep(anyrnn_graph *graph, anyrnn_value *const *in)
{
    anyrnn_value *c = tanh_of_sum(graph, anyrnn_linear(graph, in[CELL_H], in[CELL_R]), in[CELL_X]);
    anyrnn_value *h = tanh_of_sum(graph, anyrnn_linear(graph, c, in[CELL_W]), in[CELL_C]);
    return (graph_step){.y = anyrnn_multiply(graph, h, in[CELL_H]), .h = h, .c = c};
}

static void step_deep(size_t W, const double *const *in, plain_step out)
{
    for (size_t j = 0; j < W; j++)
        out.c[j] = tanh(product(W, in[CELL_R], in[CELL_H], j) + in[CELL_X][j]);
    for (size_t j = 0; j < W; j++) {
        out.h[j] = tanh(product(W, in[CELL_W], out.c, j) + in[CELL_C][j]);
        out.y[j] = out.h[j] * in[CELL_H][j];
    }
}

TEST(two_phases)
{
    assert_scan_cell((scan_cell){build_deep, step_deep, .h_widths = 1, .c_widths = 1});
}

/* y = w (x / h) and h' = 1 + sigmoid(y). A skipped step holds NaN / h or NaN / 0, which a weight
 * gradient over all steps at once must not take in. */
static graph_step build_dividing(anyrnn_graph *graph, anyrnn_value *const *in)
{
    anyrnn_value *y =
        anyrnn_linear(graph, anyrnn_divide(graph, in[CELL_X], in[CELL_H]), in[CELL_W]);
    anyrnn_value *gate = anyrnn_unary(graph, ANYRNN_SIGMOID, y);
    return (graph_step){.y = y, .h = anyrnn_add(graph, gate, anyrnn_number(graph, 1))};
}

static void step_dividing(size_t W, const double *const *in, plain_step out)
{
    for (size_t j = 0; j < W; j++) {
        for (size_t k = 0; k < W; k++)
            out.y[j] += in[CELL_W][j * W + k] * in[CELL_X][k] / in[CELL_H][k];
        out.h[j] = 1 + reference_sigmoid(out.y[j]);
    }
}

TEST(division_by_the_state_under_a_mask)
{
    assert_scan_cell(
        (scan_cell){build_dividing, step_dividing, .h_widths = 1, .divides_by_state = true});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matmul_linear_and_held_rows),
        cmocka_unit_test(product_with_a_concatenation),
        cmocka_unit_test(product_with_stacked_matrices),
        cmocka_unit_test(shift_register),
        cmocka_unit_test(state_rotated_by_one_unit),
        cmocka_unit_test(states_that_only_delay),
        cmocka_unit_test(states_that_swap),
        cmocka_unit_test(states_that_stand_still),
        cmocka_unit_test(no_product),
        cmocka_unit_test(no_state),
        cmocka_unit_test(softmax),
        cmocka_unit_test(sums_that_depend_on_sums),
        cmocka_unit_test(two_phases),
        cmocka_unit_test(division_by_the_state_under_a_mask),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
