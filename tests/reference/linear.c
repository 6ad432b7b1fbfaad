/* linear.c: the vector arithmetic of the reference. */
#include "linear.h"

static void add_scaled(double *y, double scale, const double *x, size_t count)
{
    for (size_t i = 0; i < count; i++)
        y[i] += scale * x[i];
}

double reference_dot(const double *a, const double *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

void reference_add(double *y, const double *x, size_t count)
{
    if (y && x)
        add_scaled(y, 1, x, count);
}

void reference_linear(double *y, const double *weight, const double *x, size_t rows, size_t columns)
{
    for (size_t row = 0; row < rows; row++)
        y[row] += reference_dot(weight + row * columns, x, columns);
}

void reference_linear_backward(const double *dy, const double *weight, double *dweight,
                               const double *x, double *dx, size_t rows, size_t columns)
{
    for (size_t row = 0; row < rows; row++) {
        add_scaled(dx, dy[row], weight + row * columns, columns);
        add_scaled(dweight + row * columns, dy[row], x, columns);
    }
}
