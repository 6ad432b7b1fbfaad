/* recut.c: gives purely elementwise work rows of a good width.
 *
 * Kernels go row by row. Rows of a few elements waste most of each vector, and a single long one
 * leaves the cache between its passes. Where nothing broadcasts, any other rows do the same work.
 */
#include "function/instance.h"

enum { NARROWEST = 64, WIDEST = 1024, LINE_ELEMENTS = 16 };

static int64_t count_of(const node *value)
{
    return ar_product_of_fixed_sizes(&value->shape);
}

static bool is_purely_elementwise(const node *of)
{
    for (int i = 0; i < of->operand_count; i++)
        if (!ar_same_shape(&of->operands[i]->shape, &of->shape) && count_of(of->operands[i]) > 1)
            return false;
    return of->op <= OP_NUMBER || of->op == OP_MAP || of->op == OP_RESHAPE;
}

static shape with_good_rows(const node *of)
{
    int64_t count = count_of(of);
    if (count == 1 || (ar_width(of) >= NARROWEST && ar_width(of) <= WIDEST))
        return of->shape;
    for (int64_t unit = LINE_ELEMENTS; unit > 0; unit /= LINE_ELEMENTS)
        for (int64_t width = WIDEST; width >= NARROWEST; width -= unit)
            if (count % width == 0)
                return (shape){2, {count / width, width}};
    return (shape){1, {count}};
}

void ar_recut_rows(anyrnn_graph *graph)
{
    node *const *nodes = graph->nodes.items;
    for (int id = 0; id < graph->nodes.count; id++)
        if (!is_purely_elementwise(nodes[id]))
            return;
    for (int id = 0; id < graph->nodes.count; id++)
        nodes[id]->shape = with_good_rows(nodes[id]);
}
