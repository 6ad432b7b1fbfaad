/* timing.c: orders the members of a loop into stages and phases.
 *
 * Products and reductions go as early as they can, and into a wide stage unless they are on a
 * cycle: that is the hoisting. Arithmetic then sinks towards its users, so that it fuses with them.
 */
#include "plan/planner.h"

#include <limits.h>
#include <stdlib.h>

enum { BEFORE_ALL = -1, ANY_PHASE = INT_MAX };

static member *member_of(const planner *pass, const node *of)
{
    return &ar_facts(pass, of)->in_loop;
}

static bool is_before(moment a, moment b)
{
    return a.stage < b.stage || (a.stage == b.stage && a.phase < b.phase);
}

static int even_from(int number)
{
    return (number + 1) & ~1;
}

node_list ar_data_operands(const planner *pass, const node *user)
{
    const member *self = member_of(pass, user);
    if (self->role == ROLE_SHIFTED)
        return (node_list){user->carry->operands + 1, 1, 1};
    if (self->role != ROLE_COMPUTED || user->op == OP_READ || user->op == OP_RANDOM ||
        user->op == OP_STATE || user->op == OP_FINAL)
        return (node_list){0};
    int skipped = user->op == OP_PRODUCT || user->op == OP_CARRY;
    int count = user->operand_count - skipped;
    return (node_list){user->operands + skipped, count, count};
}

/* The moment by which all the operands that are timed so far are there. */
static moment operands_ready(const planner *pass, const node *user)
{
    moment ready = {0, 0};
    node_list operands = ar_data_operands(pass, user);
    for (int i = 0; i < operands.count; i++)
        if (is_before(ready, member_of(pass, operands.items[i])->at))
            ready = member_of(pass, operands.items[i])->at;
    return ready;
}

/* The stage for the recurrence that starts at members[0]. */
static int recurrent_stage(const planner *pass, node *const *members, int available)
{
    const int *component = pass->cycles.component;
    int stage = 1;
    for (int m = 0; m < available && component[members[m]->id] == component[members[0]->id]; m++) {
        int ready = operands_ready(pass, members[m]).stage;
        stage = ready > stage ? ready | 1 : stage;
    }
    return stage;
}

/* Lets a product start from the other operand of the sum that it feeds, if that is there in time.
 */
static void absorb_product(const planner *pass, const node *sum)
{
    member *self = member_of(pass, sum);
    for (int i = 1; i >= 0 && !self->product; i--) {
        const node *product = sum->operands[i];
        const node *addend = sum->operands[!i];
        member *other = member_of(pass, product);
        if (product->op != OP_PRODUCT || other->role != ROLE_COMPUTED ||
            pass->uses[product->id] != 1 || ar_facts(pass, product)->saved ||
            ar_width(product) != ar_width(sum) || ar_width(addend) != ar_width(sum) ||
            other->at.stage != self->at.stage || !is_before(member_of(pass, addend)->at, other->at))
            continue;
        self->product = product;
        self->at = other->at;
        other->absorbed = true;
    }
}

/* Within a recurrence, a reduction would make threads that share a row meet in every step. */
static bool is_plain_arithmetic(const node *of)
{
    return of->op == OP_MAP && of->is.function != FN_SUM && of->is.function != FN_MAX;
}

static void time_early(const planner *pass, const node *of, int cycle_stage)
{
    member *self = member_of(pass, of);
    moment ready = operands_ready(pass, of);
    int stage = ready.stage;
    if (self->role == ROLE_COMPUTED && cycle_stage)
        stage = cycle_stage;
    else if (!is_plain_arithmetic(of))
        stage = even_from(stage);
    int phase = stage == ready.stage ? ready.phase : 0;
    if (ar_is_sink(of))
        self->at = (moment){stage, ANY_PHASE};
    else
        self->at = (moment){stage, of->op == OP_PRODUCT ? (phase + 1) | 1 : even_from(phase)};
    if (of->op == OP_MAP && of->is.function == ANYRNN_ADD)
        absorb_product(pass, of);
}

static void time_late(const planner *pass, const node *of)
{
    member *self = member_of(pass, of);
    moment deadline = self->deadline;
    bool is_load = of->op == OP_READ || of->op == OP_RANDOM || self->role == ROLE_SHIFTED;
    bool sinks = is_plain_arithmetic(of) && !self->product;
    bool is_used = deadline.stage != INT_MAX;
    if (is_used && is_load) {
        self->at = (moment){deadline.stage & ~1, BEFORE_ALL};
    } else if (is_used && sinks) {
        if (self->at.stage % 2 == 0 && deadline.stage > self->at.stage)
            self->at = (moment){deadline.stage, 0};
        if (deadline.stage == self->at.stage && deadline.phase != ANY_PHASE)
            self->at.phase = deadline.phase & ~1;
    }

    node_list operands = ar_data_operands(pass, of);
    for (int i = 0; i < operands.count; i++)
        if (is_before(self->at, member_of(pass, operands.items[i])->deadline))
            member_of(pass, operands.items[i])->deadline = self->at;
}

static int ascending(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static void sort_operands_first(const planner *pass, const node_list *members)
{
    int *ranks = AR_NEW(pass->scope, int, members->count);
    for (int m = 0; m < members->count; m++)
        ranks[m] = ar_facts(pass, members->items[m])->rank;
    qsort(ranks, (size_t)members->count, sizeof *ranks, ascending);
    for (int m = 0; m < members->count; m++)
        members->items[m] = pass->cycles.order[ranks[m]];
}

static bool takes_time(const planner *pass, const node *of)
{
    member_role role = member_of(pass, of)->role;
    return role == ROLE_COMPUTED || role == ROLE_SHIFTED;
}

void ar_time_members(planner *pass, const loop_draft *draft)
{
    node *const *members = draft->members.items;
    int count = draft->members.count;
    sort_operands_first(pass, &draft->members);
    for (int m = 0; m < count; m++)
        *member_of(pass, members[m]) = (member){.role = ar_role_in(pass, draft, members[m]),
                                                .at = {BEFORE_ALL, 0},
                                                .deadline = {INT_MAX, ANY_PHASE},
                                                .value = NONE};
    int cycle_stage = 0;
    for (int m = 0, component = NONE; m < count; m++) {
        const node *each = members[m];
        if (pass->cycles.component[each->id] != component) {
            bool recurs = pass->cycles.cyclic[each->id] && ar_facts(pass, each)->owner == draft;
            component = pass->cycles.component[each->id];
            cycle_stage = recurs ? recurrent_stage(pass, members + m, count - m) : 0;
        }
        if (takes_time(pass, each))
            time_early(pass, each, cycle_stage);
    }
    for (int m = count - 1; m >= 0; m--)
        if (takes_time(pass, members[m]))
            time_late(pass, members[m]);
}
