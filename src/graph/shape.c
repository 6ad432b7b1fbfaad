/* shape.c: shapes whose axes are fixed sizes or dimensions. */
#include "graph/shape.h"

#include "base/sizes.h"

#include <string.h>

int64_t ar_element_count(const shape *of, const int64_t *dimensions)
{
    int64_t count = 1;
    for (int axis = 0; axis < of->rank; axis++)
        count = ar_times(count, ar_size_in_run(of->sizes[axis], dimensions));
    return count;
}

bool ar_same_shape(const shape *a, const shape *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

bool ar_shape_is_fixed(const shape *of)
{
    for (int axis = 0; axis < of->rank; axis++)
        if (of->sizes[axis] < 0)
            return false;
    return true;
}

int64_t ar_product_of_fixed_sizes(const shape *of)
{
    int64_t product = 1;
    for (int axis = 0; axis < of->rank; axis++)
        product = ar_times(product, ar_max(of->sizes[axis], 1));
    return product;
}

static int occurrences(const shape *of, int64_t size)
{
    int count = 0;
    for (int axis = 0; axis < of->rank; axis++)
        count += of->sizes[axis] == size;
    return count;
}

static bool has_dimensions_of(const shape *a, const shape *b)
{
    for (int axis = 0; axis < b->rank; axis++)
        if (b->sizes[axis] < 0 && occurrences(a, b->sizes[axis]) != occurrences(b, b->sizes[axis]))
            return false;
    return true;
}

bool ar_same_element_count(const shape *a, const shape *b)
{
    return ar_product_of_fixed_sizes(a) == ar_product_of_fixed_sizes(b) &&
           has_dimensions_of(a, b) && has_dimensions_of(b, a);
}

bool ar_broadcast_shapes(const shape *a, const shape *b, shape *result)
{
    shape joined = a->rank >= b->rank ? *a : *b;
    const shape *shorter = a->rank >= b->rank ? b : a;
    for (int axis = 0; axis < shorter->rank; axis++) {
        int64_t *size = &joined.sizes[joined.rank - shorter->rank + axis];
        if (*size == 1)
            *size = shorter->sizes[axis];
        else if (shorter->sizes[axis] != 1 && shorter->sizes[axis] != *size)
            return false;
    }
    *result = joined;
    return true;
}

static bool ends_in_fixed_axis(const shape *of)
{
    return of->rank > 0 && of->sizes[of->rank - 1] > 0;
}

int64_t ar_row_width(const shape *of)
{
    return ends_in_fixed_axis(of) ? of->sizes[of->rank - 1] : 1;
}

shape ar_row_axes(const shape *of)
{
    shape rows = {0};
    for (int axis = 0; axis < of->rank - ends_in_fixed_axis(of); axis++)
        if (of->sizes[axis] != 1)
            rows.sizes[rows.rank++] = of->sizes[axis];
    return rows;
}
