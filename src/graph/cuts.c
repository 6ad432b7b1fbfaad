/* cuts.c: finds the columns at which to split values so that their slices and joins vanish. */
#include "base/sizes.h"
#include "graph/passes.h"

#include <string.h>

/* A state that shifts its own columns would be cut at every one. A value with more cuts than this
 * stays whole, and its slices and joins run as copies. So does one that would crumble into more
 * than a few narrow pieces: a product has a block for each pair, and a GPU takes minutes to compile
 * those. */
enum { MOST_CUTS = 63, FEW_CUTS = 7, NARROW_PIECE = 4 };

typedef struct cutting {
    ar_scope *scope;
    cut_list *cuts;
    bool *stays_whole;
    bool changed, overflowed;
} cutting;

bool ar_works_by_row(const node *of)
{
    if (of->op == OP_REDUCE || of->op == OP_SLICE || of->op == OP_CONCAT)
        return of->is.axis == of->shape.rank - 1 && of->operands[0]->shape.sizes[of->is.axis] > 0;
    return of->op >= OP_MAP && of->op <= OP_CARRY;
}

static void keep_whole(cutting *pass, const node *value)
{
    if (pass->stays_whole[value->id])
        return;
    pass->stays_whole[value->id] = pass->changed = pass->overflowed = true;
    pass->cuts[value->id].count = 0;
}

static void add_cut(cutting *pass, const node *to, int64_t column)
{
    if (column <= 0 || column >= ar_width(to) || !ar_works_by_row(to) || pass->stays_whole[to->id])
        return;
    cut_list *list = &pass->cuts[to->id];
    int place = 0;
    while (place < list->count && list->items[place] < column)
        place++;
    if (place < list->count && list->items[place] == column)
        return;
    AR_APPEND(pass->scope, *list, column);
    memmove(list->items + place + 1, list->items + place,
            (size_t)(list->count - 1 - place) * sizeof column);
    list->items[place] = column;
    pass->changed = true;
    if (list->count > ar_min(MOST_CUTS, ar_max(FEW_CUTS, ar_width(to) / NARROW_PIECE)))
        keep_whole(pass, to);
}

/* `part` is the columns of `whole` from `start` on, so they have their cuts in common. */
static void align(cutting *pass, const node *part, const node *whole, int64_t start)
{
    if (ar_width(part) == ar_width(whole) &&
        pass->stays_whole[part->id] != pass->stays_whole[whole->id])
        keep_whole(pass, pass->stays_whole[part->id] ? whole : part);
    add_cut(pass, whole, start);
    add_cut(pass, whole, start + ar_width(part));
    for (int i = 0; i < pass->cuts[part->id].count; i++)
        add_cut(pass, whole, pass->cuts[part->id].items[i] + start);
    for (int i = 0; i < pass->cuts[whole->id].count; i++)
        add_cut(pass, part, pass->cuts[whole->id].items[i] - start);
}

static void align_operands(cutting *pass, const node *user)
{
    int64_t start = 0;
    for (int i = 0; i < user->operand_count; i++) {
        const node *operand = user->operands[i];
        if (ar_is_single_row(operand) != ar_is_single_row(user))
            continue; /* read from an array, where any columns will do */
        if (user->op == OP_SLICE)
            align(pass, user, operand, user->is.start);
        else if (user->op == OP_CONCAT)
            align(pass, operand, user, start);
        else if ((user->op == OP_MAP || user->op == OP_CARRY) &&
                 ar_width(operand) == ar_width(user))
            align(pass, operand, user, 0);
        start += user->op == OP_CONCAT ? ar_width(operand) : 0;
    }
}

static void spread_cuts(cutting *pass, const node_list *nodes, const bool *needed)
{
    pass->changed = true;
    for (bool backwards = true; pass->changed; backwards = !backwards) {
        pass->changed = false;
        for (int i = 0; i < nodes->count; i++) {
            const node *user = nodes->items[backwards ? nodes->count - 1 - i : i];
            if (needed[user->id] && ar_works_by_row(user))
                align_operands(pass, user);
        }
    }
}

cut_list *ar_find_cuts(ar_scope *scope, const anyrnn_graph *graph, const bool *needed)
{
    int count = graph->nodes.count;
    cutting pass = {scope, .stays_whole = AR_NEW(scope, bool, count), .overflowed = true};
    while (pass.overflowed) { /* start again, without the cuts that came from such a value */
        pass.overflowed = false;
        pass.cuts = AR_NEW(scope, cut_list, count);
        spread_cuts(&pass, &graph->nodes, needed);
    }
    return pass.cuts;
}
