/* strided.h: an array's elements seen along some axes, for the operations that rearrange arrays. */
#ifndef AR_STRIDED_H
#define AR_STRIDED_H

#include "base/sizes.h"
#include "graph/graph.h"

/* In elements. */
typedef struct strided_axes {
    int64_t first, rank, sizes[MOST_AXES], strides[MOST_AXES];
} strided_axes;

static inline strided_axes ar_dense_axes(const shape *of, const int64_t *dimensions)
{
    strided_axes made = {.rank = of->rank};
    for (int64_t axis = of->rank - 1, stride = 1; axis >= 0; axis--) {
        made.sizes[axis] = ar_size_in_run(of->sizes[axis], dimensions);
        made.strides[axis] = stride;
        stride = ar_times(stride, made.sizes[axis]);
    }
    return made;
}

static inline int64_t ar_count_between(const strided_axes *of, int64_t first_axis, int64_t end_axis)
{
    int64_t count = 1;
    for (int64_t axis = first_axis; axis < end_axis; axis++)
        count = ar_times(count, of->sizes[axis]);
    return count;
}

/* The operand of a transpose, slice, broadcast or plain copy, along the axes of the result. */
static inline strided_axes ar_rearranged(const node *operation, strided_axes from)
{
    strided_axes seen = from;
    node_attributes is = operation->is;
    if (operation->op == OP_TRANSPOSE) {
        seen.strides[is.axis] = from.strides[is.other_axis];
        seen.strides[is.other_axis] = from.strides[is.axis];
    } else if (operation->op == OP_SLICE) {
        seen.first = is.start * from.strides[is.axis];
    } else {
        int64_t added = operation->shape.rank - from.rank;
        for (int64_t axis = 0; axis < operation->shape.rank; axis++)
            seen.strides[axis] =
                axis < added || from.sizes[axis - added] == 1 ? 0 : from.strides[axis - added];
    }
    return seen;
}

#endif
