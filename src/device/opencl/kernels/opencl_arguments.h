/* opencl_arguments.h: as arguments.h, which comes first, for what only OpenCL has. */
#ifndef AR_OPENCL_ARGUMENTS_H
#define AR_OPENCL_ARGUMENTS_H

/* A kernel gets an address as a buffer and a *place*: 0 for none, or else the offset, which may be
 * negative, plus this power of 2. */
enum { PLACE_BIAS_BITS = 41 };

/* In elements. `stride` is from one matrix of a batch to the next. */
typedef struct matrix_argument {
    ADDRESS(char) data;
    i64 pitch, stride;
    i64 is_aligned; /* whether all its rows start on a multiple of 4 elements */
} matrix_argument;

/* c [height, width] = a [height, depth] b [depth, width], `count` times. With more than one split
 * of the depth, each leaves its sums in `partials` [splits, count, height, width]. */
typedef struct product_arguments {
    matrix_argument a, b, c;
    ADDRESS(char) partials;
    i64 height, width, depth, count, splits, split_depth;
    i64 adds;
} product_arguments;

#define product_arguments_ADDRESSES(X) X(0, a.data) X(1, b.data) X(2, c.data) X(3, partials)

#endif
