/* planner.h: the state that the planner's phases hand on to each other. */
#ifndef AR_PLANNER_H
#define AR_PLANNER_H

#include "graph/passes.h"
#include "plan/plan.h"

/* A loop before it has steps. */
typedef struct loop_draft {
    plan_part part;
    int wave;
    int direction; /* 1, -1, or 0 if it has no recurrence */
    node_list anchors, members;
    plan_loop *loop;
} loop_draft;

/* What a node is to the loop being built. */
typedef enum member_role {
    ROLE_COMPUTED,
    ROLE_IMPORTED, /* saved by an earlier loop */
    ROLE_SHIFTED,  /* an earlier loop's state */
    ROLE_UNIFORM
} member_role;

/* Even stages are wide and odd ones recurrent. Within a stage, even phases are fused kernels and
 * odd ones products. */
typedef struct moment {
    int stage, phase;
} moment;

/* What is known of a node within the loop being built. */
typedef struct member {
    member_role role;
    moment at, deadline;
    const node *product; /* for a sum that is computed as this product with an addend */
    bool absorbed;       /* a product that is part of such a sum */
    bool leaves_step, leaves_stage;
    int value;
} member;

typedef struct node_facts {
    plan_part part;
    int rank;      /* its place in cycles.order */
    int level;     /* rows: the first wave that can compute it; arrays: that can read it */
    int direction; /* of the recurrences in that wave that it depends on */
    const loop_draft *owner, *visitor;
    bool demanded; /* by a loop later than its owner */
    bool saved;
    const node *whole; /* for a sink, the array that it is a part of */
    int buffer;
    member in_loop;
} node_facts;

typedef struct planner {
    ar_scope *scope;
    plan *plan;
    const anyrnn_graph *graph;
    graph_cycles cycles;
    const int *uses;
    node_facts *facts;
    AR_LIST(loop_draft *) drafts; /* by task id; NULL for other tasks */
} planner;

static inline node_facts *ar_facts(const planner *pass, const node *of)
{
    return &pass->facts[of->id];
}

/* levels.c: gives each node its part, level and direction. */
void ar_assign_levels(planner *pass);

/* members.c: decides what each loop computes, and what it saves for later ones. */
void ar_choose_members(planner *pass);
member_role ar_role_in(const planner *pass, const loop_draft *draft, const node *of);

/* timing.c: gives each member of a loop its moment. */
void ar_time_members(planner *pass, const loop_draft *draft);

/* The rows and uniform values that a member takes as data. */
node_list ar_data_operands(const planner *pass, const node *user);

/* steps.c: turns the timed members into values, steps and stages. */
void ar_build_loop(planner *pass, const loop_draft *draft);

/* buffers.c */
void ar_bind_leaves(planner *pass);
/* Makes the array's own buffer the output's, if it can, so that no copy is needed. */
bool ar_bind_output_directly(planner *pass, const node *output);
/* The buffer of an array or of saved rows, noting that it is used in this part and wave. */
int ar_use_buffer(planner *pass, const node *of, plan_part part, int wave);
void ar_share_scratch(planner *pass);

/* demand.c: fills in every `wanted`. */
void ar_trace_demand(plan *of);

#endif
