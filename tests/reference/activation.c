/* activation.c: ONNX's activations and their derivatives. */
#include "activation.h"

#include <math.h>

double reference_sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

activated reference_clamp(double x, double low, double high)
{
    double margin = fmin(fabs(x - low), fabs(x - high));
    if (x < low)
        return (activated){low, 0, margin};
    if (x > high)
        return (activated){high, 0, margin};
    return (activated){x, 1, margin};
}

static activated smooth(double value, double slope)
{
    return (activated){value, slope, INFINITY};
}

static activated scaled_tanh(double alpha, double beta, double x)
{
    double y = tanh(beta * x);
    return smooth(alpha * y, alpha * beta * (1 - y * y));
}

static activated hard_sigmoid(double alpha, double beta, double x)
{
    activated y = reference_clamp(alpha * x + beta, 0, 1);
    return (activated){y.value, alpha * y.slope, y.margin / fabs(alpha)};
}

activated reference_activate(anyrnn_activation activation, double x)
{
    double alpha = activation.alpha;
    double beta = activation.beta;
    switch (activation.kind) {
    case ANYRNN_ACTIVATION_SIGMOID:
        return smooth(reference_sigmoid(x), reference_sigmoid(x) * reference_sigmoid(-x));
    case ANYRNN_ACTIVATION_TANH:
        return scaled_tanh(1, 1, x);
    case ANYRNN_ACTIVATION_RELU:
        return (activated){x > 0 ? x : 0, x > 0, fabs(x)};
    case ANYRNN_ACTIVATION_AFFINE:
        return smooth(alpha * x + beta, alpha);
    case ANYRNN_ACTIVATION_LEAKY_RELU:
        return (activated){x < 0 ? alpha * x : x, x <= 0 ? alpha : 1, fabs(x)};
    case ANYRNN_ACTIVATION_THRESHOLDED_RELU:
        return (activated){x >= alpha ? x : 0, x >= alpha, fabs(x - alpha)};
    case ANYRNN_ACTIVATION_SCALED_TANH:
        return scaled_tanh(alpha, beta, x);
    case ANYRNN_ACTIVATION_HARD_SIGMOID:
        return hard_sigmoid(alpha, beta, x);
    case ANYRNN_ACTIVATION_ELU:
        return (activated){x < 0 ? alpha * expm1(x) : x, x < 0 ? alpha * exp(x) : 1, fabs(x)};
    case ANYRNN_ACTIVATION_SOFTSIGN:
        return smooth(x / (1 + fabs(x)), 1 / ((1 + fabs(x)) * (1 + fabs(x))));
    case ANYRNN_ACTIVATION_SOFTPLUS:
        return smooth(fmax(x, 0) + log1p(exp(-fabs(x))), reference_sigmoid(x));
    }
    return smooth(NAN, NAN);
}
