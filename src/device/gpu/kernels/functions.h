/* functions.h: the elementwise functions, under the names that the graph has for them.
 *
 * The files in this folder are both CUDA C++ and OpenCL C. Before them come a dialect's primitives,
 * `real`, the type of all arithmetic, and ROUGH, for 16-bit graphs.
 *
 * Multiply-adds are fused where the code says so and nowhere else, so that a value which the
 * backward pass recomputes has the bits that it had. */

DEVICE real do_copy(real a) { return a; }
DEVICE real do_negate(real a) { return -a; }
DEVICE real do_abs(real a) { return fabs(a); }
DEVICE real do_exp(real a) { return exp(a); }
DEVICE real do_expm1(real a) { return expm1(a); }
DEVICE real do_log(real a) { return log(a); }
DEVICE real do_log1p(real a) { return log1p(a); }
DEVICE real do_tanh(real a) { return ROUGH ? rough_tanh(a) : saturating_tanh(a); }
DEVICE real do_relu(real a) { return a < 0 ? 0 : a; }
DEVICE real do_sin(real a) { return sin(a); }
DEVICE real do_cos(real a) { return cos(a); }
DEVICE real do_atan(real a) { return atan(a); }
DEVICE real do_erf(real a) { return erf(a); }
DEVICE real do_floor(real a) { return floor(a); }
DEVICE real do_add(real a, real b) { return a + b; }
DEVICE real do_subtract(real a, real b) { return a - b; }
DEVICE real do_multiply(real a, real b) { return a * b; }
DEVICE real do_minimum(real a, real b) { return a <= b || a != a ? a : b; }
DEVICE real do_maximum(real a, real b) { return a >= b || a != a ? a : b; }
DEVICE real do_less(real a, real b) { return a < b; }
DEVICE real do_less_equal(real a, real b) { return a <= b; }
DEVICE real do_equal(real a, real b) { return a == b; }
DEVICE real do_select(real a, real b, real c) { return a == 0 ? c : b; }
DEVICE real do_multiply_add(real a, real b, real c) { return fma(a, b, c); }
DEVICE real do_tanh_gradient(real a, real b) { return do_multiply_add(-b, b, 1) * a; }
DEVICE real do_sigmoid_gradient(real a, real b) { return do_multiply_add(-b, b, b) * a; }
DEVICE real do_relu_gradient(real a, real b) { return b <= 0 ? 0 : a; }

/* The library's power is not exact even for these two, the commonest. */
DEVICE real do_power(real a, real b) { return b == 1 ? a : b == 2 ? a * a : pow(a, b); }

/* The division operator branches, and nothing else runs meanwhile. One correction makes up for it.
 */
DEVICE real do_divide(real a, real b)
{
    if (sizeof(real) == 8)
        return a / b;
    real rough = quick_quotient(a, b);
    real error = fma(-rough, b, a) * quick_reciprocal(b);
    return fabs(error) < fabs(rough) ? rough + error : rough;
}

/* The library's root branches too. */
DEVICE real do_sqrt(real a)
{
    if (sizeof(real) == 8)
        return sqrt(a);
    real rough = quick_root(a);
    real error = fma(-rough, rough, a) * quick_reciprocal(rough + rough);
    return fabs(error) < rough ? rough + error : rough;
}

DEVICE real do_sigmoid(real a)
{
    if (sizeof(real) == 4)
        return quick_reciprocal(1 + quick_exp2(a * -1.4426950408889634F));
    return 1 / (1 + exp(-a));
}
