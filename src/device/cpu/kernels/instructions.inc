/* instructions.inc: what each instruction computes, for a vector or for a row. */
#include "device/cpu/merge.h"

INLINE vec truth(mask condition)
{
    return (vec)(condition & (mask)splat(1));
}

INLINE mask is_nan(vec x)
{
    return ~(x <= splat(INFINITY));
}

INLINE vec larger(vec a, vec b)
{
    return choose((a >= b) | is_nan(a), a, b);
}

/* The rare functions come from the C library. */
static vec lane_by_lane(int function, vec a, vec b)
{
    _Pragma("GCC unroll 1") for (int lane = 0; lane < LANES; lane++)
    {
        if (function == ANYRNN_SIN)
            a[lane] = BY_TYPE(sinf, sin)(a[lane]);
        else if (function == ANYRNN_COS)
            a[lane] = BY_TYPE(cosf, cos)(a[lane]);
        else if (function == ANYRNN_ATAN)
            a[lane] = BY_TYPE(atanf, atan)(a[lane]);
        else if (function == ANYRNN_ERF)
            a[lane] = BY_TYPE(erff, erf)(a[lane]);
        else if (function == ANYRNN_FLOOR)
            a[lane] = BY_TYPE(floorf, floor)(a[lane]);
        else
            a[lane] = BY_TYPE(powf, pow)(a[lane], b[lane]);
    }
    return a;
}

/* Every elementwise function, as an expression in a, b and c. */
#define ELEMENTWISE(X)                                                                             \
    X(FN_COPY, a)                                                                                  \
    X(FN_SELECT, choose(a == splat(0), c, b))                                                      \
    X(FN_MULTIPLY_ADD, multiply_add(a, b, c))                                                      \
    X(FN_TANH_GRADIENT, multiply_add(-b, b, splat(1)) * a)                                         \
    X(FN_SIGMOID_GRADIENT, multiply_add(-b, b, b) * a)                                             \
    X(FN_RELU_GRADIENT, choose(b <= splat(0), splat(0), a))                                        \
    X(FN_SIGMOID_TIMES, vector_sigmoid(a) * b)                                                     \
    X(FN_TANH_TIMES, vector_tanh(a) * b)                                                           \
    X(FN_SIGMOID_TIMES_PLUS, multiply_add(vector_sigmoid(a), b, c))                                \
    X(FN_TANH_TIMES_PLUS, multiply_add(vector_tanh(a), b, c))                                      \
    X(ANYRNN_NEGATE, -a)                                                                           \
    X(ANYRNN_ABS, (vec)((bits)a << 1 >> 1))                                                        \
    X(ANYRNN_SQRT, square_root(a))                                                                 \
    X(ANYRNN_EXP, vector_exp(a))                                                                   \
    X(ANYRNN_EXPM1, vector_expm1(a))                                                               \
    X(ANYRNN_LOG, vector_log(a))                                                                   \
    X(ANYRNN_LOG1P, vector_log1p(a))                                                               \
    X(ANYRNN_TANH, vector_tanh(a))                                                                 \
    X(ANYRNN_SIGMOID, vector_sigmoid(a))                                                           \
    X(ANYRNN_RELU, at_least(splat(0), a))                                                          \
    X(ANYRNN_ADD, a + b)                                                                           \
    X(ANYRNN_SUBTRACT, a - b)                                                                      \
    X(ANYRNN_MULTIPLY, (a * b))                                                                    \
    X(ANYRNN_DIVIDE, a / b)                                                                        \
    X(ANYRNN_MINIMUM, -larger(-a, -b))                                                             \
    X(ANYRNN_MAXIMUM, larger(a, b))                                                                \
    X(ANYRNN_LESS, truth(a < b))                                                                   \
    X(ANYRNN_LESS_EQUAL, truth(a <= b))                                                            \
    X(ANYRNN_EQUAL, truth(a == b))

typedef vec vector_function(vec a, vec b, vec c, int rare);

#define DEFINE_FUNCTION(name, expression)                                                          \
    INLINE vec evaluate_##name(vec a, vec b, vec c, int rare)                                      \
    {                                                                                              \
        (void)b, (void)c, (void)rare;                                                              \
        return expression;                                                                         \
    }

#define ROUTINE_CASE(name, expression)                                                             \
    case name:                                                                                     \
        return run_##name;

INLINE vec merge(bool is_sum, vec a, vec b)
{
    return is_sum ? a + b : larger(a, b);
}

INLINE real merge_lanes(bool is_sum, vec all)
{
    real lanes[LANES];
    store(lanes, 0, all);
    UNROLLED
    for (int half = LANES / 2; half > 0; half /= 2) {
        UNROLLED
        for (int i = 0; i < half; i++) {
            real other = lanes[i + half];
            lanes[i] = is_sum                             ? lanes[i] + other
                       : other > lanes[i] || isnan(other) ? other
                                                          : lanes[i];
        }
    }
    return lanes[0];
}

INLINE real reduce_row(bool is_sum, const real *row, int64_t width)
{
    enum { CHAINS = 4 }; /* hides the latency of an addition */
    const vec neutral = splat(is_sum ? 0 : -INFINITY);
    vec partial[CHAINS] = {neutral, neutral, neutral, neutral};
    int64_t done = 0;
    for (; done + CHAINS * LANES <= width; done += CHAINS * LANES) {
        UNROLLED
        for (int v = 0; v < CHAINS; v++)
            partial[v] = merge(is_sum, partial[v], load(row + done, v));
    }
    vec all =
        merge(is_sum, merge(is_sum, partial[0], partial[1]), merge(is_sum, partial[2], partial[3]));
    vec lane_numbers = {0};
    for (int lane = 0; lane < LANES; lane++)
        lane_numbers[lane] = (real)lane;
    for (; done < width; done += LANES) {
        mask is_inside = lane_numbers < splat((real)(width - done));
        all = merge(is_sum, all, choose(is_inside, load(row + done, 0), neutral));
    }

    return merge_lanes(is_sum, all);
}

/* Halving a long row keeps the rounding error from growing with its width. */
static real sum_row(const real *row, int64_t width)
{
    enum { LONGEST_PLAIN_SUM = 1024 };
    if (width <= LONGEST_PLAIN_SUM)
        return reduce_row(true, row, width);
    int64_t half = ar_round_up(width / 2, LINE_REALS);
    return sum_row(row, half) + sum_row(row + half, width - half);
}

INLINE void mix_row(const column_mix *mix, char *out, const char *first, const char *second)
{
    const real *a = (const real *)first;
    size_t bytes = (size_t)mix->width * sizeof(real);
    size_t first_bytes = (size_t)mix->first_width * sizeof(real);
    if (mix->function == FN_SUM) {
        fill_line(out, sum_row(a, mix->first_width));
    } else if (mix->function == FN_MAX) {
        fill_line(out, reduce_row(false, a, mix->first_width));
    } else if (mix->function == FN_JOIN) {
        memcpy(out, a, first_bytes);
        memcpy(out + first_bytes, second, bytes - first_bytes);
    } else if (mix->width == 1) {
        fill_line(out, a[mix->start]);
    } else {
        memcpy(out, a + mix->start, bytes);
    }
}
