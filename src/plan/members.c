/* members.c: decides what each loop computes, and what it saves for later loops.
 *
 * A loop starts from its anchors and pulls in all the rows that they need. Where it meets rows that
 * an earlier loop computed, these are either saved, or are cheap to compute again from saved ones.
 * That one rule picks what a forward pass keeps for its backward pass. */
#include "plan/planner.h"

/* Costs, in additions. */
enum { COSTLY_FUNCTION = 4, MOST_RECOMPUTED = 20, TOO_COSTLY = 1000 };

static bool is_from_earlier_loop(const planner *pass, const loop_draft *draft, const node *of)
{
    const loop_draft *owner = ar_facts(pass, of)->owner;
    return owner && (owner->part != draft->part || owner->wave != draft->wave);
}

member_role ar_role_in(const planner *pass, const loop_draft *draft, const node *of)
{
    if (of->op == OP_UNIFORM || of->op == OP_NUMBER)
        return ROLE_UNIFORM;
    if (!is_from_earlier_loop(pass, draft, of))
        return ROLE_COMPUTED;
    if (ar_facts(pass, of)->saved)
        return ROLE_IMPORTED;
    return of->op == OP_STATE ? ROLE_SHIFTED : ROLE_COMPUTED;
}

static void enlist(planner *pass, loop_draft *draft, node *reached)
{
    node_facts *facts = ar_facts(pass, reached);
    if (facts->visitor == draft)
        return;
    facts->visitor = draft;
    AR_APPEND(pass->scope, draft->members, reached);
}

static void enlist_operands(planner *pass, loop_draft *draft, const node *user)
{
    if (user->op == OP_READ || user->op == OP_RANDOM || user->op == OP_STATE)
        return; /* their operand is an array, or the number that fills one */
    for (int i = user->op == OP_PRODUCT; i < user->operand_count; i++)
        enlist(pass, draft, user->operands[i]);
}

static void start_from_anchors(planner *pass, loop_draft *draft)
{
    draft->members.count = 0;
    for (int i = 0; i < draft->anchors.count; i++)
        enlist(pass, draft, draft->anchors.items[i]);
}

static void claim_rows(planner *pass, loop_draft *draft)
{
    start_from_anchors(pass, draft);
    for (int i = 0; i < draft->members.count; i++) {
        const node *each = draft->members.items[i];
        node_facts *facts = ar_facts(pass, each);
        if (ar_role_in(pass, draft, each) == ROLE_UNIFORM)
            continue;
        if (is_from_earlier_loop(pass, draft, each)) {
            facts->demanded = true;
            continue;
        }
        if (!facts->owner)
            facts->owner = draft;
        enlist_operands(pass, draft, each);
    }
}

static int function_cost(int function)
{
    if (function == FN_SUM || function == FN_MAX)
        return TOO_COSTLY; /* a whole row of work, for a single column of memory */
    bool is_cheap = function == ANYRNN_NEGATE || function == ANYRNN_ABS ||
                    function == ANYRNN_RELU || (function >= ANYRNN_ADD && function != ANYRNN_POWER);
    return is_cheap ? 1 : COSTLY_FUNCTION;
}

static int recomputing_cost(const planner *pass, const node *of, const int *costs)
{
    switch (of->op) {
    case OP_READ:
        return 1;
    case OP_RANDOM:
        return COSTLY_FUNCTION;
    case OP_STATE:
        return ar_facts(pass, of->carry->operands[1])->saved ? 1 : TOO_COSTLY;
    case OP_MAP:
        break;
    default:
        return of->scan ? TOO_COSTLY : 0;
    }
    int cost = function_cost(of->is.function);
    for (int i = 0; i < of->operand_count; i++)
        cost += costs[of->operands[i]->id];
    return cost < TOO_COSTLY ? cost : TOO_COSTLY;
}

static void choose_saved(planner *pass)
{
    const node_list *nodes = &pass->graph->nodes;
    /* A state is its next value one step later, so saving that serves for both. */
    for (int id = 0; id < nodes->count; id++)
        if (nodes->items[id]->op == OP_STATE && pass->facts[id].demanded)
            ar_facts(pass, nodes->items[id]->carry->operands[1])->saved = true;

    int *costs = AR_NEW(pass->scope, int, nodes->count);
    for (int id = 0; id < nodes->count; id++) {
        node_facts *facts = &pass->facts[id];
        int cost = recomputing_cost(pass, nodes->items[id], costs);
        facts->saved |= facts->demanded && cost > MOST_RECOMPUTED;
        costs[id] = facts->saved ? 0 : cost;
    }
}

static void list_members(planner *pass, loop_draft *draft)
{
    start_from_anchors(pass, draft);
    for (int i = 0; i < draft->members.count; i++) {
        const node *each = draft->members.items[i];
        member_role role = ar_role_in(pass, draft, each);
        if (role == ROLE_COMPUTED)
            enlist_operands(pass, draft, each);
        else if (role == ROLE_SHIFTED)
            enlist(pass, draft, each->carry->operands[1]);
    }
}

static void for_each_loop(planner *pass, void (*action)(planner *, loop_draft *))
{
    for (int id = 0; id < pass->graph->nodes.count; id++)
        pass->facts[id].visitor = NULL;
    for (int part = 0; part < PART_COUNT; part++) {
        const wave_list *waves = &pass->plan->parts[part];
        for (int w = 0; w < waves->count; w++)
            for (int t = 0; t < waves->items[w].count; t++)
                if (waves->items[w].items[t].loop)
                    action(pass, pass->drafts.items[waves->items[w].items[t].id]);
    }
}

void ar_choose_members(planner *pass)
{
    for_each_loop(pass, claim_rows);
    choose_saved(pass);
    for_each_loop(pass, list_members);
}
