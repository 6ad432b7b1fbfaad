/* functions.c: the graph's elementwise functions, as libm computes them. */
#include "functions.h"

#include "reference/activation.h"

#include <math.h>

/* All but detach, whose gradient is meant to differ from finite differences. */
const plain_function plain_functions[PLAIN_FUNCTION_COUNT] = {
    {"negate", ANYRNN_NEGATE, -3, 3},     {"abs", ANYRNN_ABS, -3, 3},
    {"sqrt", ANYRNN_SQRT, 0.2, 5},        {"exp", ANYRNN_EXP, -3, 3},
    {"expm1", ANYRNN_EXPM1, -3, 3},       {"log", ANYRNN_LOG, 0.2, 5},
    {"log1p", ANYRNN_LOG1P, -0.8, 4},     {"tanh", ANYRNN_TANH, -3, 3},
    {"sigmoid", ANYRNN_SIGMOID, -5, 5},   {"relu", ANYRNN_RELU, -3, 3},
    {"sin", ANYRNN_SIN, -7, 7},           {"cos", ANYRNN_COS, -7, 7},
    {"erf", ANYRNN_ERF, -3, 3},           {"floor", ANYRNN_FLOOR, -3, 3},
    {"atan", ANYRNN_ATAN, -3, 3},         {"add", ANYRNN_ADD, -3, 3},
    {"subtract", ANYRNN_SUBTRACT, -3, 3}, {"multiply", ANYRNN_MULTIPLY, -3, 3},
    {"divide", ANYRNN_DIVIDE, 0.5, 3},    {"power", ANYRNN_POWER, 0.3, 2.5},
    {"minimum", ANYRNN_MINIMUM, -3, 3},   {"maximum", ANYRNN_MAXIMUM, -3, 3},
    {"less", ANYRNN_LESS, -3, 3},         {"less_equal", ANYRNN_LESS_EQUAL, -3, 3},
    {"equal", ANYRNN_EQUAL, -3, 3},
};

double plain_apply(anyrnn_elementwise function, double a, double b)
{
    static double (*const from_libm[])(double) = {[ANYRNN_ABS] = fabs,
                                                  [ANYRNN_SQRT] = sqrt,
                                                  [ANYRNN_EXP] = exp,
                                                  [ANYRNN_EXPM1] = expm1,
                                                  [ANYRNN_LOG] = log,
                                                  [ANYRNN_LOG1P] = log1p,
                                                  [ANYRNN_TANH] = tanh,
                                                  [ANYRNN_SIN] = sin,
                                                  [ANYRNN_COS] = cos,
                                                  [ANYRNN_ERF] = erf,
                                                  [ANYRNN_ATAN] = atan,
                                                  [ANYRNN_FLOOR] = floor,
                                                  [ANYRNN_SIGMOID] = reference_sigmoid};
    switch (function) {
    case ANYRNN_NEGATE:
        return -a;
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
        return isnan(a) || a <= b ? a : b;
    case ANYRNN_MAXIMUM:
        return isnan(a) || a >= b ? a : b;
    case ANYRNN_LESS:
        return a < b;
    case ANYRNN_LESS_EQUAL:
        return a <= b;
    case ANYRNN_EQUAL:
        return a == b;
    default:
        return from_libm[function](a);
    }
}

anyrnn_value *graph_apply(anyrnn_graph *graph, anyrnn_elementwise function, anyrnn_value *a,
                          anyrnn_value *b)
{
    return function < ANYRNN_ADD ? anyrnn_unary(graph, function, a)
                                 : anyrnn_binary(graph, function, a, b);
}
