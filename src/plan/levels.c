/* levels.c: finds the part and the earliest wave of each node.
 *
 * Rows can flow on within one loop for as long as all recurrences run the same way. A new wave is
 * needed where directions meet, and wherever a whole array must be finished first. */
#include "graph/nest.h"
#include "plan/planner.h"

static bool is_constant(const planner *pass, const node *of, const bool *constant)
{
    if (of->op == OP_VARIABLE)
        return pass->plan->frozen;
    if (of->op == OP_INPUT || of->op == OP_COUNT || of->op == OP_STATE || of->op == OP_OUTPUT ||
        of->op == OP_UPDATE || of->is.keeps_type || !ar_shape_is_fixed(&of->shape) ||
        (of->nest && ar_uses_dimensions(of->nest)))
        return false;
    const anyrnn_scan *scan = of->scan;
    if (scan && (scan->steps != 1 || !ar_shape_is_fixed(&scan->batch) || scan->lengths ||
                 scan->mask || scan->layout == ANYRNN_PACKED))
        return false;
    for (int i = 0; i < of->operand_count; i++)
        if (!constant[of->operands[i]->id])
            return false;
    return true;
}

static void assign_parts(planner *pass)
{
    int count = pass->graph->nodes.count;
    bool *constant = AR_NEW(pass->scope, bool, count);
    node_list setup_roots = {0};
    node_list main_roots = {0};
    for (int id = 0; id < count; id++) {
        node *each = pass->graph->nodes.items[id];
        constant[id] = is_constant(pass, each, constant);
        if (constant[id] && !each->scan && !ar_is_sink(each))
            AR_APPEND(pass->scope, setup_roots, each);
        if (each->op == OP_UPDATE ||
            (each->op == OP_OUTPUT && each->is.index < pass->plan->output_counts[PART_MAIN]))
            AR_APPEND(pass->scope, main_roots, each);
    }
    bool *in_setup = AR_NEW(pass->scope, bool, count);
    bool *in_main = AR_NEW(pass->scope, bool, count);
    ar_mark_needed(pass->scope, setup_roots.items, setup_roots.count, in_setup);
    ar_mark_needed(pass->scope, main_roots.items, main_roots.count, in_main);
    for (int id = 0; id < count; id++) {
        /* Only the loop of a recurrence has its final state, whichever part needs that. */
        const node *each = pass->graph->nodes.items[id];
        int like = each->op == OP_FINAL ? each->operands[0]->id : id;
        pass->facts[id].part = in_setup[like]  ? PART_SETUP
                               : in_main[like] ? PART_MAIN
                                               : PART_DEFERRED;
    }
}

/* The latest level among some nodes, and the directions found at it. */
typedef struct frontier {
    int level;
    bool forward, reverse;
} frontier;

static void extend(frontier *front, int level, int direction)
{
    if (level > front->level)
        *front = (frontier){.level = level};
    if (level == front->level) {
        front->forward |= direction > 0;
        front->reverse |= direction < 0;
    }
}

static frontier operand_frontier(const planner *pass, node *const *members, int count)
{
    frontier front = {0};
    const int *component = pass->cycles.component;
    for (int m = 0; m < count; m++) {
        for (int i = 0; i < members[m]->operand_count; i++) {
            const node *operand = members[m]->operands[i];
            const node_facts *facts = ar_facts(pass, operand);
            if (component[operand->id] != component[members[m]->id] &&
                facts->part == ar_facts(pass, members[m])->part)
                extend(&front, facts->level, operand->scan ? facts->direction : 0);
        }
    }
    return front;
}

static int direction_of_cycle(const planner *pass, node *const *members, int count)
{
    int direction = 0;
    for (int m = 0; m < count; m++) {
        if (!members[m]->scan)
            AR_REJECT(pass->graph, "a state's next value depends on a finished sequence or final "
                                   "state that needs it, expected only values of the same step");
        if (members[m]->op != OP_STATE)
            continue;
        int own = members[m]->is.reverse ? -1 : 1;
        if (direction == -own)
            AR_REJECT(pass->graph, "a forward and a reverse state depend on each other, expected "
                                   "one direction in each recurrence");
        direction = own;
    }
    return direction;
}

/* Whether an array node is only another name for memory that is there already. */
static bool takes_no_time(const node *of)
{
    return of->op <= OP_NUMBER || of->op == OP_RESHAPE || of->op == OP_UNIFORM;
}

static void place_component(planner *pass, node *const *members, int count)
{
    frontier front = operand_frontier(pass, members, count);
    int own = count > 1 ? direction_of_cycle(pass, members, count) : 0;
    extend(&front, front.level, own);
    int level = front.level;
    int direction = front.forward - front.reverse;
    if (front.forward && front.reverse) {
        level++;
        direction = own;
    }
    if (!members[0]->scan && !ar_is_sink(members[0]) && !takes_no_time(members[0]))
        level++;
    for (int m = 0; m < count; m++) {
        ar_facts(pass, members[m])->level = level;
        ar_facts(pass, members[m])->direction = direction;
    }
}

void ar_assign_levels(planner *pass)
{
    assign_parts(pass);
    node *const *order = pass->cycles.order;
    const int *component = pass->cycles.component;
    int count = pass->graph->nodes.count;
    for (int first = 0, end = 0; first < count; first = end) {
        for (; end < count && component[order[end]->id] == component[order[first]->id]; end++)
            ar_facts(pass, order[end])->rank = end;
        place_component(pass, order + first, end - first);
    }
}
