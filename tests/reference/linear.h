/* linear.h: the vector arithmetic of the reference. Matrices are row-major. */
#ifndef TESTS_LINEAR_H
#define TESTS_LINEAR_H

#include <stddef.h>

double reference_dot(const double *a, const double *b, size_t count);

/* y += x. If either is NULL, nothing happens. */
void reference_add(double *y, const double *x, size_t count);

/* y [rows] += weight [rows, columns] x [columns] */
void reference_linear(double *y, const double *weight, const double *x, size_t rows,
                      size_t columns);

/* The gradient of reference_linear: dx += weight^T dy, and dweight += dy x^T. */
void reference_linear_backward(const double *dy, const double *weight, double *dweight,
                               const double *x, double *dx, size_t rows, size_t columns);

#endif
