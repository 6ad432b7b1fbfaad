/* constants.c: arithmetic that is done before the run: on constants, sizes and indices. */
#include "base/sizes.h"
#include "tile/values.h"

#include <math.h>

static _Noreturn void overflow(evaluation *run)
{
    REJECT(run, "the result overflows, expected an integer under 2^63 in size");
}

/* Neither gives INT64_MIN, so any result can be negated. */
static int64_t plus(evaluation *run, int64_t a, int64_t b)
{
    int64_t sum;
    if (__builtin_add_overflow(a, b, &sum) || sum == INT64_MIN)
        overflow(run);
    return sum;
}

static int64_t times(evaluation *run, int64_t a, int64_t b)
{
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product) || product == INT64_MIN)
        overflow(run);
    return product;
}

static int64_t power(evaluation *run, int64_t base, int64_t exponent)
{
    if (base == 1 || base == -1)
        return exponent % 2 ? base : 1;
    if (base == 0 || exponent < 0)
        return exponent == 0;
    int64_t result = 1;
    for (int64_t i = 0; i < exponent; i++)
        result = times(run, result, base);
    return result;
}

static int64_t fold_bits(evaluation *run, int function, int64_t a, int64_t b)
{
    switch (function) {
    case FN_AND:
        return a & b;
    case FN_OR:
        return a | b;
    case FN_XOR:
        return a ^ b;
    case FN_NOT:
        return ~a;
    case FN_SHIFT_LEFT:
        return a == 0 ? 0 : times(run, a, power(run, 2, b));
    default: /* FN_SHIFT_RIGHT */
        return a >> (b < 0 || b > 63 ? 63 : b);
    }
}

static int64_t fold_wholes(evaluation *run, int function, int64_t a, int64_t b)
{
    switch (function) {
    case ANYRNN_NEGATE:
        return -a;
    case ANYRNN_ABS:
        return a < 0 ? -a : a;
    case ANYRNN_ADD:
        return plus(run, a, b);
    case ANYRNN_SUBTRACT:
        return plus(run, a, -b);
    case ANYRNN_MULTIPLY:
        return times(run, a, b);
    case ANYRNN_DIVIDE:
    case FN_REMAINDER:
        if (b == 0)
            REJECT(run, "the divisor is 0, expected any other integer");
        return function == ANYRNN_DIVIDE ? a / b : a % b;
    case ANYRNN_POWER:
        return power(run, a, b);
    case ANYRNN_MINIMUM:
        return a < b ? a : b;
    case ANYRNN_MAXIMUM:
        return a > b ? a : b;
    case ANYRNN_LESS:
        return a < b;
    case ANYRNN_LESS_EQUAL:
        return a <= b;
    case ANYRNN_EQUAL:
        return a == b;
    default:
        return plus(run, fold_bits(run, function, a, b), 0);
    }
}

static double fold_reals(int function, double a, double b)
{
    static double (*const unary[])(double) = {
        [ANYRNN_ABS] = fabs, [ANYRNN_SQRT] = sqrt,   [ANYRNN_EXP] = exp,     [ANYRNN_EXPM1] = expm1,
        [ANYRNN_LOG] = log,  [ANYRNN_LOG1P] = log1p, [ANYRNN_TANH] = tanh,   [ANYRNN_SIN] = sin,
        [ANYRNN_COS] = cos,  [ANYRNN_ERF] = erf,     [ANYRNN_FLOOR] = floor, [ANYRNN_ATAN] = atan};
    switch (function) {
    case ANYRNN_NEGATE:
        return -a;
    case ANYRNN_SIGMOID:
        return 1 / (1 + exp(-a));
    case ANYRNN_RELU:
        return a < 0 ? 0 : a;
    case ANYRNN_DETACH:
        return a;
    case ANYRNN_ADD:
        return a + b;
    case ANYRNN_SUBTRACT:
        return a - b;
    case ANYRNN_MULTIPLY:
        return a * b;
    case ANYRNN_DIVIDE:
        return a / b;
    case ANYRNN_POWER:
        return pow(a, b);
    case ANYRNN_MINIMUM:
        return a < b || isnan(a) ? a : b;
    case ANYRNN_MAXIMUM:
        return a > b || isnan(a) ? a : b;
    case ANYRNN_LESS:
        return a < b;
    case ANYRNN_LESS_EQUAL:
        return a <= b;
    case ANYRNN_EQUAL:
        return a == b;
    default:
        return unary[function](a);
    }
}

affine ar_read_affine(evaluation *run, const char *what, const tile_value *value)
{
    if (value->kind == VALUE_AFFINE)
        return *value->affine;
    return (affine){.constant = ar_read_whole(run, what, value), .divisor = 1};
}

enum { NUMERATORS = MOST_INDICES + MOST_SYMBOLS + 1 };

static int64_t *numerator(affine *form, int i)
{
    return i < MOST_INDICES     ? &form->of_index[i]
           : i < NUMERATORS - 1 ? &form->of_dimension[i - MOST_INDICES]
                                : &form->constant;
}

static bool varies(affine form)
{
    for (int i = 0; i < NUMERATORS - 1; i++)
        if (*numerator(&form, i) != 0)
            return true;
    return false;
}

/* The numerators of a and b with these weights, over `divisor`, in lowest terms. */
static const tile_value *blend(evaluation *run, affine a, int64_t a_weight, affine b,
                               int64_t b_weight, int64_t divisor)
{
    int64_t factor = divisor;
    for (int i = 0; i < NUMERATORS; i++) {
        int64_t *sum = numerator(&a, i);
        *sum = plus(run, times(run, *sum, a_weight), times(run, *numerator(&b, i), b_weight));
        factor = ar_common_divisor(factor, *sum);
    }
    factor = divisor < 0 ? -factor : factor;
    for (int i = 0; i < NUMERATORS; i++)
        *numerator(&a, i) /= factor;
    a.divisor = divisor / factor;
    return ar_affine_value(run, &a);
}

const tile_value *ar_index_arithmetic(evaluation *run, int function, const tile_value *a,
                                      const tile_value *b)
{
    affine x = ar_read_affine(run, "a term of the index", a);
    if (function == ANYRNN_NEGATE)
        return blend(run, x, -1, x, 0, x.divisor);
    affine y = ar_read_affine(run, "a term of the index", b);
    if (function == ANYRNN_DIVIDE) {
        if (varies(y) || y.constant == 0)
            REJECT(run, "an index is divided by %s, expected a fixed number other than 0",
                   varies(y) ? "an index or a run-time dimension" : "0");
        return blend(run, x, y.divisor, y, 0, times(run, x.divisor, y.constant));
    }
    int64_t divisor = times(run, x.divisor, y.divisor);
    if (function != ANYRNN_MULTIPLY)
        return blend(run, x, y.divisor, y, function == ANYRNN_ADD ? x.divisor : -x.divisor,
                     divisor);
    if (varies(x) && varies(y))
        REJECT(run, "both factors are indices or run-time dimensions, expected one to be a fixed "
                    "number: an index is affine");
    return varies(x) ? blend(run, x, y.constant, y, 0, divisor)
                     : blend(run, y, x.constant, x, 0, divisor);
}

static double real_of(const tile_value *value)
{
    return value->kind == VALUE_WHOLE ? (double)value->whole : value->real;
}

static const tile_value *fold_sizes(evaluation *run, int function, const tile_value *a,
                                    const tile_value *b)
{
    if (a->kind == VALUE_REAL || b->kind == VALUE_REAL)
        return NULL;
    bool is_scaling =
        function == ANYRNN_MULTIPLY && (a->kind == VALUE_WHOLE || b->kind == VALUE_WHOLE);
    if (is_scaling || function == ANYRNN_NEGATE || function == ANYRNN_ADD ||
        function == ANYRNN_SUBTRACT)
        return ar_index_arithmetic(run, function, a, b);
    bool is_comparison = function >= ANYRNN_LESS && function <= ANYRNN_EQUAL;
    const tile_value *gap = is_comparison ? ar_index_arithmetic(run, ANYRNN_SUBTRACT, a, b) : NULL;
    if (gap && gap->kind == VALUE_WHOLE) /* as in N == N */
        return ar_whole_value(run, fold_wholes(run, function, gap->whole, 0));
    return NULL;
}

static const tile_value *fold_choice(evaluation *run, const tile_value *const *operands)
{
    if (operands[0]->kind == VALUE_AFFINE)
        return NULL;
    const tile_value *chosen = operands[real_of(operands[0]) != 0 ? 1 : 2];
    if (operands[1]->kind != VALUE_REAL && operands[2]->kind != VALUE_REAL)
        return chosen;
    return chosen->kind == VALUE_AFFINE ? NULL : ar_real_value(run, real_of(chosen));
}

const tile_value *ar_fold(evaluation *run, int function, const tile_value *const *operands,
                          int count)
{
    for (int i = 0; i < count; i++)
        if (operands[i]->kind == VALUE_TENSOR)
            return NULL;
    if (count == 3)
        return fold_choice(run, operands);
    const tile_value *a = operands[0];
    const tile_value *b = operands[count - 1];
    if (a->kind == VALUE_AFFINE || b->kind == VALUE_AFFINE)
        return fold_sizes(run, function, a, b);
    if (a->kind == VALUE_WHOLE && b->kind == VALUE_WHOLE)
        return ar_whole_value(run, fold_wholes(run, function, a->whole, b->whole));
    double result = fold_reals(function, real_of(a), real_of(b));
    return function >= ANYRNN_LESS ? ar_whole_value(run, (int64_t)result)
                                   : ar_real_value(run, result);
}
