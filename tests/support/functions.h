/* functions.h: the graph's elementwise functions, as libm computes them. */
#ifndef TESTS_FUNCTIONS_H
#define TESTS_FUNCTIONS_H

#include <anyrnn/graph.h>

typedef struct plain_function {
    const char *name;
    anyrnn_elementwise function;
    double low, high; /* operands from here make it finite and well conditioned */
} plain_function;

enum { PLAIN_FUNCTION_COUNT = 25 };
extern const plain_function plain_functions[PLAIN_FUNCTION_COUNT];

/* Functions of one operand ignore `b`. */
double plain_apply(anyrnn_elementwise function, double a, double b);
anyrnn_value *graph_apply(anyrnn_graph *graph, anyrnn_elementwise function, anyrnn_value *a,
                          anyrnn_value *b);

#endif
