/* ranges.c: finds a box around the values of a contraction's index variables. */
#include "graph/nest.h"

#include <math.h>
#include <string.h>

typedef struct box {
    double low[MOST_INDICES], high[MOST_INDICES];
} box;

/* Doubles are exact well beyond this. */
static const double largest = 0x1p48;

static bool has_dimensions(const affine *form)
{
    return memcmp(form->of_dimension, (affine){0}.of_dimension, sizeof form->of_dimension) != 0;
}

/* By 0 <= index < bound, unless that involves a dimension. */
static void tighten(box *around, const affine *index, int64_t bound)
{
    if (bound < 0 || has_dimensions(index))
        return;
    for (int own = 0; own < MOST_INDICES; own++) {
        double factor = (double)index->of_index[own];
        if (factor == 0)
            continue;
        double low = -(double)index->constant;
        double high = low + (double)bound * (double)ar_max(index->divisor, 1) - 1;
        double magnitude = fabs(low) + fabs(high) + fabs(factor);
        for (int other = 0; other < MOST_INDICES; other++) {
            double weight = (double)index->of_index[other];
            if (other == own || weight == 0)
                continue;
            double ends[] = {weight * around->low[other], weight * around->high[other]};
            low -= fmax(ends[0], ends[1]);
            high -= fmin(ends[0], ends[1]);
            magnitude += fabs(ends[0]) + fabs(ends[1]);
        }
        if (magnitude > largest)
            continue;
        around->low[own] = fmax(around->low[own], ceil(fmin(low / factor, high / factor)));
        around->high[own] = fmin(around->high[own], floor(fmax(low / factor, high / factor)));
    }
}

void ar_bound_indices(const node *of, span *ranges)
{
    const contraction *form = of->form;
    box around;
    for (int i = 0; i < MOST_INDICES; i++) {
        around.low[i] = -INFINITY;
        around.high[i] = INFINITY;
    }
    for (int round = 0; round < form->index_count; round++) {
        for (int axis = 0; axis < of->shape.rank; axis++)
            tighten(&around, &form->result[axis], of->shape.sizes[axis]);
        for (int i = 0; i < form->operand_count; i++)
            for (int axis = 0; axis < of->operands[i]->shape.rank; axis++)
                tighten(&around, &form->operands[i][axis], of->operands[i]->shape.sizes[axis]);
        for (int c = 0; c < form->constraint_count; c++)
            if (!has_dimensions(&form->constraints[c].bound))
                tighten(&around, &form->constraints[c].index, form->constraints[c].bound.constant);
    }
    for (int i = 0; i < MOST_INDICES; i++) {
        double count = around.high[i] - around.low[i] + 1;
        bool is_known = isfinite(count) && count > 0;
        ranges[i] = is_known ? (span){(int64_t)around.low[i], (int64_t)count} : (span){0, 0};
    }
}
