/* activation.h: ONNX's activations and their derivatives. */
#ifndef TESTS_ACTIVATION_H
#define TESTS_ACTIVATION_H

#include <anyrnn/layer.h>

typedef struct activated {
    double value, slope;
    double margin; /* from the argument to the nearest jump in value or slope */
} activated;

activated reference_activate(anyrnn_activation activation, double x);
activated reference_clamp(double x, double low, double high);
double reference_sigmoid(double x);

#endif
