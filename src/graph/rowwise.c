/* rowwise.c: finds the contractions that work row by row, and builds them from the graph's ordinary
 * operations. These fuse with their neighbours, and can run inside a scan. */
#include "base/sizes.h"
#include "graph/build.h"
#include "graph/nest.h"

#include <string.h>

typedef struct matching {
    anyrnn_graph *graph;
    const nest *loops;
    node *const *operands;
    const shape *result;
    int row_axes; /* the result's first, which any operand has all of or none of */
} matching;

static bool is_whole_level(const matching *match, int operand, int axis, int level)
{
    const linear *index = &match->loops->indices[operand][axis];
    int64_t size = match->operands[operand]->shape.sizes[axis];
    if (size != match->loops->sizes[level])
        return false;
    return size == 1 || ar_bare_level(index) == level; /* with no limits, the one index is 0 */
}

static bool has_the_rows(const matching *match, int operand)
{
    if (match->operands[operand]->shape.rank != match->row_axes + 1)
        return false;
    for (int axis = 0; axis < match->row_axes; axis++)
        if (!is_whole_level(match, operand, axis, axis))
            return false;
    return true;
}

static node *match_product(const matching *match, int x)
{
    const nest *loops = match->loops;
    node *matrix = match->operands[!x];
    int column = match->row_axes;
    int depth = loops->rank;
    if (matrix->shape.rank != 2 || matrix->scan || !ar_shape_is_fixed(&matrix->shape) ||
        !has_the_rows(match, x))
        return NULL;
    bool is_one_deep = loops->level_count == depth;
    if (is_one_deep ? match->operands[x]->shape.sizes[column] != 1
                    : !is_whole_level(match, x, column, depth))
        return NULL;
    for (int transposed = 0; transposed <= 1; transposed++)
        if (is_whole_level(match, !x, !transposed, column) &&
            (is_one_deep ? matrix->shape.sizes[transposed] == 1
                         : is_whole_level(match, !x, transposed, depth)))
            return ar_product(match->graph, match->operands[x], matrix, transposed);
    return NULL;
}

/* The columns that an operand gives as `level` runs: some neighbours, or one for all. */
static bool find_columns(const matching *match, int operand, int level, span *columns)
{
    const shape *own = &match->operands[operand]->shape;
    *columns = (span){0, 1};
    if (own->rank == 0)
        return true;
    if (own->sizes[own->rank - 1] < 0 || (own->rank > 1 && !has_the_rows(match, operand)))
        return false;
    linear index = match->loops->indices[operand][own->rank - 1];
    int64_t factor = level < 0 ? 0 : index.of_level[level];
    *columns = (span){index.rest.constant, factor ? match->loops->sizes[level] : 1};
    index.rest.constant = 0;
    if (factor)
        return ar_bare_level(&index) == level;
    return memcmp(&index, &(linear){0}, sizeof index) == 0;
}

/* The terms of each row, side by side along `level`; -1 for one term a row. */
static node *match_terms(const matching *match, int count, int level)
{
    anyrnn_graph *graph = match->graph;
    span columns[MOST_FACTORS];
    node *parts[MOST_FACTORS] = {0};
    node whole = {.shape = *match->result};
    whole.shape.rank = match->row_axes + 1;
    whole.shape.sizes[match->row_axes] = level < 0 ? 1 : match->loops->sizes[level];
    for (int i = 0; i < count; i++)
        if (!find_columns(match, i, level, &columns[i]))
            return NULL;
    for (int i = 0; i < count; i++) {
        node *operand = match->operands[i];
        parts[i] = columns[i].count == ar_width(operand)
                       ? operand
                       : ar_slice(graph, operand, (int)operand->shape.rank - 1, columns[i].first,
                                  columns[i].count);
        whole.scan = whole.scan ? whole.scan : operand->scan;
    }
    int function = match->loops->function;
    node *terms =
        function == FN_WHERE_EQUAL
            ? ar_map(graph, FN_SELECT, ar_map(graph, ANYRNN_EQUAL, parts[0], parts[1], NULL),
                     parts[2], ar_number(graph, 0))
            : ar_map(graph, function, parts[0], function == FN_COPY ? NULL : parts[1], NULL);
    return ar_expand(graph, terms, whole.scan, &whole.shape);
}

static node *aggregate(anyrnn_graph *graph, aggregation how, node *terms)
{
    int axis = (int)terms->shape.rank - 1;
    if (how != AGGREGATE_MIN)
        return ar_reduce(graph, how == AGGREGATE_SUM ? FN_SUM : FN_MAX, terms, axis);
    node *negated = ar_map(graph, ANYRNN_NEGATE, terms, NULL, NULL);
    return ar_map(graph, ANYRNN_NEGATE, ar_reduce(graph, FN_MAX, negated, axis), NULL, NULL);
}

/* With or without a last axis in the result that is not one of the rows'. */
static node *match_rows(const matching *match, int count)
{
    const nest *loops = match->loops;
    bool has_column = match->row_axes < match->result->rank;
    bool aggregates = loops->level_count > loops->rank;
    int64_t width = has_column ? loops->sizes[match->row_axes] : 1;
    node *made = NULL;
    if (width < 0 || match->row_axes == MOST_AXES)
        return NULL;
    if (has_column && loops->function == ANYRNN_MULTIPLY && loops->aggregation == AGGREGATE_SUM)
        for (int x = 0; x < 2 && !made; x++)
            made = match_product(match, x);
    if (made || (aggregates && width > 1))
        return made;
    made = match_terms(match, count, aggregates ? loops->rank : has_column ? match->row_axes : -1);
    if (made && aggregates)
        made = aggregate(match->graph, loops->aggregation, made);
    return made && !has_column ? ar_reshape(match->graph, made, match->result) : made;
}

node *ar_contract_rows(anyrnn_graph *graph, const contraction *form, node *const *operands,
                       const shape *result)
{
    const nest *loops = ar_solve(graph, form, operands, result);
    int inner_levels = loops->level_count - loops->rank;
    bool can_aggregate = form->aggregation != AGGREGATE_PRODUCT &&
                         form->aggregation != AGGREGATE_ASSIGN && loops->sizes[loops->rank] > 0;
    if (loops->limits.count > 0 || inner_levels > 1 || (inner_levels == 1 && !can_aggregate))
        return NULL;
    bool is_in_scan = false;
    for (int i = 0; i < form->operand_count; i++)
        is_in_scan |= operands[i]->scan != NULL;
    if (is_in_scan && result->rank != 2)
        return NULL;

    matching match = {graph, loops, operands, result, (int)result->rank - 1};
    int count = ar_operands_read(form->function);
    node *made = result->rank > 0 ? match_rows(&match, count) : NULL;
    match.row_axes++;
    return made || is_in_scan ? made : match_rows(&match, count);
}
