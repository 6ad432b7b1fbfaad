/* shape.h: shapes whose axes are fixed sizes (positive) or dimensions (negative handles).
 *
 * Kernels see any array as rows of a fixed width. The width is the last axis if that is fixed, and
 * otherwise 1; the other axes make up the rows. */
#ifndef AR_SHAPE_H
#define AR_SHAPE_H

#include <stdbool.h>
#include <stdint.h>

enum { MOST_AXES = 8 };

typedef struct shape {
    int64_t rank;
    int64_t sizes[MOST_AXES]; /* zero past the rank, so that shapes compare as bytes */
} shape;

/* Dimension number i has the handle -1 - i. */
static inline int64_t ar_size_in_run(int64_t size, const int64_t *dimensions)
{
    return size < 0 ? dimensions[-1 - size] : size;
}

/* AR_TOO_LARGE on overflow. */
int64_t ar_element_count(const shape *of, const int64_t *dimensions);
int64_t ar_product_of_fixed_sizes(const shape *of);

bool ar_same_shape(const shape *a, const shape *b);
bool ar_shape_is_fixed(const shape *of);

/* Whether the two have the same number of elements, whatever the dimensions turn out to be. */
bool ar_same_element_count(const shape *a, const shape *b);

/* NumPy's rule. Returns false if the shapes don't fit. */
bool ar_broadcast_shapes(const shape *a, const shape *b, shape *result);

int64_t ar_row_width(const shape *of);

/* The axes that make up the rows, less those of size 1. Rank 0 means a single row. */
shape ar_row_axes(const shape *of);

#endif
