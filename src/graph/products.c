/* products.c: lowers a contraction, as a strided product if it can be made one.
 *
 * A sum of products over a box of levels is a batched matrix product, whose matrices may have
 * overlapping rows, as a convolution's do. Plain contractions around it do the rest: they pad or
 * unfold an operand, put the result's axes in order, or add up its overlapping windows. */
#include "base/sizes.h"
#include "base/types.h"
#include "graph/nest.h"
#include "graph/passes.h"

typedef struct product_draft {
    anyrnn_graph *graph;
    bool for_gpu;
    nest *loops;
    node *operands[2];
} product_draft;

static node *add_nest(anyrnn_graph *graph, const nest *loops, node **operands, int count,
                      node model)
{
    model.op = model.op ? model.op : OP_CONTRACT;
    model.nest = loops;
    model.operand_count = count;
    model.operands = operands;
    return ar_add_node(graph, &model);
}

node *ar_converted_array(anyrnn_graph *graph, node *array, anyrnn_type type)
{
    contraction form = ar_elementwise_form(FN_COPY, type, &array, 1, &array->shape);
    return add_nest(graph, ar_solve(graph, &form, &array, &array->shape), &array, 1,
                    (node){.shape = array->shape, .type = type});
}

/* An array of shape `to` with the elements of `from` at `indices`, and zeros outside it. */
static node *rearrange(anyrnn_graph *graph, node *from, const linear *indices, const shape *to,
                       anyrnn_type type)
{
    nest *copy = AR_NEW(graph->scope, nest, 1);
    *copy = (nest){AGGREGATE_ASSIGN, FN_COPY, type, (int)to->rank, (int)to->rank};
    memcpy(copy->sizes, to->sizes, sizeof to->sizes);
    for (int axis = 0; axis < from->shape.rank; axis++) {
        copy->indices[0][axis] = indices[axis];
        ar_guard_axis(graph, copy, 0, axis, from->shape.sizes[axis]);
    }
    return add_nest(graph, copy, &from, 1, (node){.shape = *to, .type = type});
}

/* ---- Roles */

static bool uses_level(const nest *loops, int operand, int level)
{
    for (int axis = 0; axis < MOST_AXES; axis++)
        if (loops->indices[operand][axis].of_level[level] != 0)
            return true;
    return false;
}

typedef struct level_list {
    int count, items[MOST_LEVELS];
} level_list;

static void append_role(level_list *list, const nest *loops, level_role role)
{
    for (int level = 0; level < loops->level_count; level++)
        if (loops->roles[level] == role)
            list->items[list->count++] = level;
}

static int count_role(const nest *loops, level_role role)
{
    level_list list = {0};
    append_role(&list, loops, role);
    return list.count;
}

/* Returns whether the nest is a product, and few enough levels for an operand to be unfolded. */
static bool assign_roles(nest *loops)
{
    if (loops->aggregation != AGGREGATE_SUM || loops->function != ANYRNN_MULTIPLY ||
        !ar_is_float(loops->type))
        return false;
    for (int i = 0; i < loops->limits.count; i++)
        if (loops->limits.items[i].operand == NO_OPERAND)
            return false;
    for (int level = 0; level < loops->level_count; level++) {
        bool in_a = uses_level(loops, 0, level);
        bool in_b = uses_level(loops, 1, level);
        if (loops->sizes[level] == 0)
            return false;
        loops->roles[level] = loops->sizes[level] == 1 ? ROLE_NONE
                              : level >= loops->rank   ? ROLE_DEPTH
                              : in_a == in_b           ? ROLE_BATCH
                              : in_a                   ? ROLE_ROW
                                                       : ROLE_COLUMN;
    }
    int rows = count_role(loops, ROLE_ROW);
    int columns = count_role(loops, ROLE_COLUMN);
    int depths = count_role(loops, ROLE_DEPTH);
    return rows > 0 && columns > 0 && depths > 0 &&
           count_role(loops, ROLE_BATCH) + rows + columns + depths - 1 <= MOST_AXES;
}

static level_role last_role(const nest *loops)
{
    int level = loops->rank - 1;
    while (loops->roles[level] == ROLE_NONE)
        level--;
    return loops->roles[level];
}

static void swap_operands(product_draft *draft)
{
    nest *loops = draft->loops;
    const nest *old = ar_copy_nest(draft->graph->scope, loops);
    node *first = draft->operands[0];
    draft->operands[0] = draft->operands[1];
    draft->operands[1] = first;
    for (int i = 0; i < 2; i++)
        memcpy(loops->indices[i], old->indices[!i], sizeof loops->indices[i]);
    for (int i = 0; i < loops->limits.count; i++)
        loops->limits.items[i].operand = !old->limits.items[i].operand;
    assign_roles(loops);
}

/* Only the last run of neighbouring axes has one stride. Those before it repeat the product. */
static void keep_last_run(nest *loops, level_role role)
{
    bool has_begun = false;
    bool has_ended = false;
    for (int level = loops->rank - 1; level >= 0; level--) {
        level_role own = loops->roles[level];
        has_ended |= has_begun && own != role && own != ROLE_NONE;
        has_begun |= own == role;
        if (has_ended && own == role)
            loops->roles[level] = ROLE_BATCH;
    }
}

/* Whether an array with these levels for axes is plain matrices: each role is one run of them, in
 * order, and the last is not the batch. */
static bool is_in_runs(const nest *loops, const level_list *axes)
{
    bool is_seen[ROLE_NONE] = {0};
    for (int i = 0; i < axes->count;) {
        level_role role = loops->roles[axes->items[i]];
        level_list run = {0};
        append_role(&run, loops, role);
        if (is_seen[role] || run.count > axes->count - i ||
            memcmp(run.items, axes->items + i, (size_t)run.count * sizeof(int)) != 0)
            return false;
        is_seen[role] = true;
        i += run.count;
    }
    return axes->count > 0 && loops->roles[axes->items[axes->count - 1]] != ROLE_BATCH &&
           is_seen[ROLE_ROW] + is_seen[ROLE_COLUMN] + is_seen[ROLE_DEPTH] == 2;
}

/* ---- The result */

/* Level list->items[i] becomes level i. */
static linear renumbered(const linear *value, const level_list *list)
{
    linear made = {.rest = value->rest};
    for (int i = 0; i < list->count; i++)
        made.of_level[i] = value->of_level[list->items[i]];
    return made;
}

static bool result_is_plain(const product_draft *draft)
{
    level_list axes = {0};
    for (int level = 0; level < draft->loops->rank; level++)
        if (draft->loops->roles[level] != ROLE_NONE)
            axes.items[axes.count++] = level;
    return draft->for_gpu ? is_in_runs(draft->loops, &axes) : last_role(draft->loops) != ROLE_BATCH;
}

/* Makes the result [batch, rows, columns], and sets `back` to the indices of the old one in it. */
static shape reorder_result(product_draft *draft, linear *back)
{
    nest *loops = draft->loops;
    const nest *old = ar_copy_nest(draft->graph->scope, loops);
    level_list order = {0};
    for (int role = ROLE_BATCH; role <= ROLE_DEPTH; role++)
        append_role(&order, old, (level_role)role);
    loops->level_count = order.count;
    loops->rank = order.count - count_role(old, ROLE_DEPTH);
    shape made = {.rank = loops->rank};
    for (int level = 0; level < order.count; level++) {
        loops->sizes[level] = old->sizes[order.items[level]];
        loops->roles[level] = old->roles[order.items[level]];
    }
    for (int axis = 0; axis < made.rank; axis++) {
        made.sizes[axis] = loops->sizes[axis];
        back[axis].of_level[order.items[axis]] = 1;
    }
    for (int i = 0; i < 2; i++)
        for (int axis = 0; axis < MOST_AXES; axis++)
            loops->indices[i][axis] = renumbered(&old->indices[i][axis], &order);
    return made;
}

/* ---- The operands */

/* cuBLAS multiplies 16-bit operands as they are. */
static anyrnn_type operand_type(const product_draft *draft)
{
    return draft->for_gpu ? draft->graph->type : ar_arithmetic_type(draft->graph->type);
}

static bool is_plain_operand(const product_draft *draft, int operand)
{
    const shape *own = &draft->operands[operand]->shape;
    level_list axes = {0};
    for (int axis = 0; axis < own->rank; axis++) {
        int level = ar_bare_level(&draft->loops->indices[operand][axis]);
        if (own->sizes[axis] == 1)
            continue;
        if (level < 0 || draft->loops->sizes[level] != own->sizes[axis])
            return false;
        axes.items[axes.count++] = level;
    }
    return is_in_runs(draft->loops, &axes);
}

/* Gives each level an axis of its own. The operand's last axis stays last. */
static void unfold(product_draft *draft, int operand)
{
    nest *loops = draft->loops;
    node *from = draft->operands[operand];
    level_role own = operand == 0 ? ROLE_ROW : ROLE_COLUMN;
    bool is_batched = false;
    bool ends_in_own = false;
    for (int level = 0; level < loops->rank; level++) {
        is_batched |= loops->roles[level] == ROLE_BATCH && uses_level(loops, operand, level);
        ends_in_own |= loops->roles[level] == own &&
                       loops->indices[operand][from->shape.rank - 1].of_level[level] != 0;
    }
    level_list order = {0};
    if (is_batched)
        append_role(&order, loops, ROLE_BATCH);
    append_role(&order, loops, ends_in_own ? ROLE_DEPTH : own);
    append_role(&order, loops, ends_in_own ? own : ROLE_DEPTH);

    shape to = {.rank = order.count};
    linear indices[MOST_AXES];
    for (int axis = 0; axis < MOST_AXES; axis++) {
        indices[axis] = renumbered(&loops->indices[operand][axis], &order);
        loops->indices[operand][axis] = (linear){0};
    }
    for (int axis = 0; axis < order.count; axis++) {
        to.sizes[axis] = loops->sizes[order.items[axis]];
        loops->indices[operand][axis].of_level[order.items[axis]] = 1;
    }
    draft->operands[operand] = rearrange(draft->graph, from, indices, &to, operand_type(draft));
}

/* Surrounds the operand with the zeros that its indices reach, unless those are many or unknown. */
static bool pad(product_draft *draft, int operand)
{
    enum { MOST_GROWTH = 4 };
    node *from = draft->operands[operand];
    linear *indices = draft->loops->indices[operand];
    linear inside[MOST_AXES] = {0};
    shape to = from->shape;
    for (int axis = 0; axis < to.rank; axis++) {
        int level = ar_bare_level(&indices[axis]);
        int64_t greatest;
        inside[axis].of_level[axis] = 1;
        if (level >= 0 && draft->loops->sizes[level] == to.sizes[axis])
            continue;
        if (!ar_fixed_range(draft->loops, &indices[axis], &inside[axis].rest.constant, &greatest))
            return false;
        to.sizes[axis] = greatest - inside[axis].rest.constant + 1;
    }
    if (ar_product_of_fixed_sizes(&to) / MOST_GROWTH > ar_product_of_fixed_sizes(&from->shape))
        return false;
    for (int axis = 0; axis < to.rank; axis++)
        indices[axis].rest.constant -= inside[axis].rest.constant;
    draft->operands[operand] = rearrange(draft->graph, from, inside, &to, operand_type(draft));
    return true;
}

static bool may_be_absent(const node *array)
{
    return array->op == OP_RESHAPE ? may_be_absent(array->operands[0]) : array->is.optional;
}

/* The CPU follows any strides, as long as they stay inside the array. */
static void prepare_operand(product_draft *draft, int operand)
{
    node *array = draft->operands[operand];
    bool leaves_array = false;
    for (int i = 0; i < draft->loops->limits.count; i++)
        leaves_array |= draft->loops->limits.items[i].operand == operand;
    if (draft->for_gpu ? leaves_array || !is_plain_operand(draft, operand)
                       : leaves_array && !pad(draft, operand))
        unfold(draft, operand);
    else if (!leaves_array && (array->type != operand_type(draft) || may_be_absent(array)))
        draft->operands[operand] = ar_converted_array(draft->graph, array, operand_type(draft));
}

static node *add_product(product_draft *draft, const shape *result)
{
    anyrnn_type real = ar_arithmetic_type(draft->graph->type);
    if (last_role(draft->loops) == ROLE_ROW)
        swap_operands(draft);
    nest roles_kept = *draft->loops;
    keep_last_run(draft->loops, ROLE_COLUMN);
    keep_last_run(draft->loops, ROLE_ROW);
    bool reorders = !result_is_plain(draft);
    linear back[MOST_AXES] = {0};
    if (reorders)
        *draft->loops = roles_kept;
    shape made = reorders ? reorder_result(draft, back) : *result;
    for (int i = 0; i < 2; i++)
        prepare_operand(draft, i);
    draft->loops->limits.count = 0;
    node *product = add_nest(draft->graph, draft->loops, draft->operands, 2,
                             (node){OP_STRIDED_PRODUCT, .shape = made, .type = real});
    return reorders ? rearrange(draft->graph, product, back, result, real) : product;
}

/* ---- Results that are not a box of the index variables. In the gradient of a strided convolution
 * the windows overlap, and in a grouped one two variables share an axis. */

static bool result_uses(const node *source, int index)
{
    for (int axis = 0; axis < source->shape.rank; axis++)
        if (source->form->result[axis].of_index[index] != 0)
            return true;
    return false;
}

static void add_window_axis(contraction *separate, shape *windows, int index, span range)
{
    separate->result[windows->rank] = (affine){.constant = -range.first};
    separate->result[windows->rank].of_index[index] = 1;
    windows->sizes[windows->rank++] = range.count;
}

/* Gives each index variable of the result an axis, in the operands' order where they have one. */
static bool separate_windows(const node *source, contraction *separate, shape *windows)
{
    const contraction *form = source->form;
    span ranges[MOST_INDICES];
    bool needs_axis[MOST_INDICES];
    int needed = 0;
    ar_bound_indices(source, ranges);
    for (int index = 0; index < form->index_count; index++)
        needed += needs_axis[index] = result_uses(source, index);
    if (needed > MOST_AXES)
        return false;
    for (int i = 0; i < 2; i++) {
        for (int axis = 0; axis < source->operands[i]->shape.rank; axis++) {
            for (int index = 0; index < form->index_count; index++) {
                affine bare = {.divisor = ar_min(form->operands[i][axis].divisor, 1)};
                bare.of_index[index] = 1;
                if (!needs_axis[index] || memcmp(&bare, &form->operands[i][axis], sizeof bare) != 0)
                    continue;
                needs_axis[index] = false;
                span whole = {0, source->operands[i]->shape.sizes[axis]};
                add_window_axis(separate, windows, index,
                                ranges[index].count ? ranges[index] : whole);
            }
        }
    }
    for (int index = 0; index < form->index_count; index++) {
        if (needs_axis[index] && ranges[index].count == 0)
            return false;
        if (needs_axis[index])
            add_window_axis(separate, windows, index, ranges[index]);
    }
    return ar_product_of_fixed_sizes(windows) < AR_TOO_LARGE / (int64_t)sizeof(double);
}

/* Each element of the windows has to be stored, which pays only if it sums a few terms, and if the
 * result uses a good part of them: a band of a matrix doesn't. */
static bool is_worth_folding(const nest *windows, const nest *direct)
{
    enum { LEAST_DEPTH = 4, MOST_WASTE = 8 };
    return ar_count_visits(windows, windows->rank) >= LEAST_DEPTH &&
           ar_count_visits(windows, 0) <= MOST_WASTE * ar_count_visits(direct, 0);
}

static node *add_folded_product(product_draft *draft, const node *source)
{
    anyrnn_graph *graph = draft->graph;
    contraction form = *source->form;
    shape windows = {0};
    if (form.function != ANYRNN_MULTIPLY || !separate_windows(source, &form, &windows))
        return NULL;
    draft->loops = ar_solve(graph, &form, draft->operands, &windows);
    if (!assign_roles(draft->loops) || !is_worth_folding(draft->loops, source->nest))
        return NULL;
    node *product = add_product(draft, &windows);
    memcpy(form.operands[0], form.result, sizeof form.result);
    memcpy(form.result, source->form->result, sizeof form.result);
    form.function = FN_COPY;
    form.operand_count = 1;
    form.constraint_count = 0;
    return add_nest(graph, ar_solve(graph, &form, &product, &source->shape), &product, 1,
                    (node){.shape = source->shape, .type = source->type});
}

node *ar_lower_contraction(anyrnn_graph *graph, const node *source, node **operands, bool for_gpu)
{
    nest *loops = ar_copy_nest(graph->scope, source->nest);
    if (source->operand_count == 2) {
        product_draft draft = {graph, for_gpu, loops, {operands[0], operands[1]}};
        node *product = assign_roles(loops) ? add_product(&draft, &source->shape)
                                            : add_folded_product(&draft, source);
        if (product)
            return product;
    }
    return add_nest(graph, loops, operands, source->operand_count,
                    (node){.shape = source->shape, .type = source->type, .is = source->is});
}
