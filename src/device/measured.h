/* measured.h: a contraction's levels as strides, once a run has given the dimensions. */
#ifndef AR_MEASURED_H
#define AR_MEASURED_H

#include "graph/nest.h"

/* An element's place in its array, or a position. The arithmetic wraps around: a level may be far
 * out of range of an array while the sum is within it. */
typedef struct level_strides {
    uint64_t first, of_level[MOST_LEVELS];
} level_strides;

level_strides ar_operand_strides(const node *operation, int operand, const int64_t *dimensions);

enum { PRODUCT_A, PRODUCT_B, PRODUCT_RESULT, PRODUCT_ARRAYS };

/* The levels of one role, outermost first. Those that follow on in all three arrays are one; there
 * is always at least one. */
typedef struct level_group {
    int count;
    int64_t size; /* of all together */
    int64_t sizes[MOST_AXES], strides[PRODUCT_ARRAYS][MOST_AXES];
} level_group;

/* The result's rows are one level, and its columns lie side by side. For a GPU every group is one
 * level, and each operand has a stride of 1 along one of its two, and no overlapping rows. */
typedef struct measured_product {
    int64_t first[PRODUCT_ARRAYS];
    level_group groups[ROLE_NONE];
} measured_product;

measured_product ar_measure_product(const node *operation, const int64_t *dimensions);

/* The stride of the innermost level. */
static inline int64_t ar_last_stride(const level_group *group, int array)
{
    return group->strides[array][group->count - 1];
}

#endif
