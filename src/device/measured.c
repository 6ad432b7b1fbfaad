/* measured.c: a contraction's levels as strides, once a run has given the dimensions. */
#include "device/measured.h"

#include "device/strided.h"

level_strides ar_operand_strides(const node *operation, int operand, const int64_t *dimensions)
{
    strided_axes axes = ar_dense_axes(&operation->operands[operand]->shape, dimensions);
    level_strides made = {0};
    for (int axis = 0; axis < axes.rank; axis++) {
        const linear *index = &operation->nest->indices[operand][axis];
        uint64_t stride = (uint64_t)axes.strides[axis];
        made.first += (uint64_t)ar_number_in_run(&index->rest, dimensions) * stride;
        for (int level = 0; level < operation->nest->level_count; level++)
            made.of_level[level] += (uint64_t)index->of_level[level] * stride;
    }
    return made;
}

static void add_level(level_group *group, int64_t size, const int64_t *strides)
{
    bool follows = group->count > 0;
    for (int array = 0; array < PRODUCT_ARRAYS && follows; array++)
        follows = ar_last_stride(group, array) == strides[array] * size;
    if (!follows)
        group->sizes[group->count++] = 1;
    group->size = ar_times(group->size, size);
    group->sizes[group->count - 1] = ar_times(group->sizes[group->count - 1], size);
    for (int array = 0; array < PRODUCT_ARRAYS; array++)
        group->strides[array][group->count - 1] = strides[array];
}

measured_product ar_measure_product(const node *operation, const int64_t *dimensions)
{
    const nest *loops = operation->nest;
    level_strides a = ar_operand_strides(operation, 0, dimensions);
    level_strides b = ar_operand_strides(operation, 1, dimensions);
    strided_axes result = ar_dense_axes(&operation->shape, dimensions);
    measured_product made = {{(int64_t)a.first, (int64_t)b.first}};
    for (int role = 0; role < ROLE_NONE; role++) {
        made.groups[role].size = 1;
        for (int level = 0; level < loops->level_count; level++)
            if ((int)loops->roles[level] == role)
                add_level(&made.groups[role], ar_size_in_run(loops->sizes[level], dimensions),
                          (int64_t[]){(int64_t)a.of_level[level], (int64_t)b.of_level[level],
                                      level < loops->rank ? result.strides[level] : 0});
        if (made.groups[role].count == 0)
            add_level(&made.groups[role], 1, (int64_t[PRODUCT_ARRAYS]){0});
    }
    return made;
}
