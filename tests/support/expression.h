/* expression.h: the full test of a graph: its values and derivatives, however it is run. */
#ifndef TESTS_EXPRESSION_H
#define TESTS_EXPRESSION_H

#include "workbench.h"

/* Adds leaves to an empty bench, and results with what they should be. */
typedef void expression_builder(workbench *bench, const void *context);

/* Holds the results against what the builder expects, and their derivatives up to `order` (0 to 2)
 * by every floating-point leaf against finite differences. Does so in float64 and float32, on each
 * instruction set, with the derivatives as outputs and as deferred outputs. */
void assert_expression(const char *name, expression_builder *build, const void *context, int order);

#endif
