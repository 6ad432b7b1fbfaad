/* plan.c: takes a graph through the passes, and deals its nodes out into waves of tasks. */
#include "plan/planner.h"

static plan_wave *wave_at(planner *pass, plan_part part, int wave)
{
    wave_list *waves = &pass->plan->parts[part];
    while (waves->count <= wave)
        AR_APPEND(pass->scope, *waves, (plan_wave){0});
    return &waves->items[wave];
}

static void add_task(planner *pass, plan_wave *wave, const node *operation, loop_draft *draft)
{
    plan_task task = {pass->plan->task_count++, .loop = draft ? draft->loop : NULL,
                      .operation = operation, .result = NONE};
    AR_APPEND(pass->scope, *wave, task);
    AR_APPEND(pass->scope, pass->drafts, draft);
}

static loop_draft *loop_for(planner *pass, const node *anchor)
{
    const node_facts *facts = ar_facts(pass, anchor);
    const anyrnn_scan *scan = anchor->scan ? anchor->scan : anchor->operands[0]->scan;
    plan_wave *wave = wave_at(pass, facts->part, facts->level);
    for (int t = 0; t < wave->count; t++) {
        loop_draft *draft = pass->drafts.items[wave->items[t].id];
        if (draft && draft->loop->scan == scan && draft->direction == facts->direction)
            return draft;
    }
    loop_draft *draft = AR_NEW(pass->scope, loop_draft, 1);
    *draft = (loop_draft){facts->part, facts->level, facts->direction,
                          .loop = AR_NEW(pass->scope, plan_loop, 1)};
    *draft->loop = (plan_loop){.scan = scan, .reverse = facts->direction < 0};
    add_task(pass, wave, NULL, draft);
    return draft;
}

/* Anchors belong to the loop of their level. A product of a recurrence's results is one, because
 * its operands are in cache there. Other rows go to the loops that need them. */
static bool is_anchor(const planner *pass, const node *of)
{
    return ar_is_sink(of) || pass->cycles.cyclic[of->id] ||
           (of->op == OP_PRODUCT && ar_facts(pass, of)->direction != 0);
}

static bool needs_task(planner *pass, const node *of)
{
    if (of->op == OP_OUTPUT)
        return !ar_bind_output_directly(pass, of);
    return of->op >= OP_COUNT && of->op <= OP_STRIDED_PRODUCT && of->op != OP_RESHAPE;
}

static void deal_out_nodes(planner *pass)
{
    const node_list *nodes = &pass->graph->nodes;
    for (int id = 0; id < nodes->count; id++) {
        node *each = nodes->items[id];
        const node_facts *facts = &pass->facts[id];
        if (is_anchor(pass, each)) {
            loop_draft *draft = loop_for(pass, each);
            AR_APPEND(pass->scope, draft->anchors, each);
        } else if (needs_task(pass, each)) {
            add_task(pass, wave_at(pass, facts->part, facts->level - 1), each, NULL);
        }
        for (int i = 0; each->op == OP_ASSEMBLE && i < each->operand_count; i++)
            ar_facts(pass, each->operands[i])->whole = each;
    }
    /* Updates come last, when nothing reads the old values any more. */
    int last_wave = pass->plan->parts[PART_MAIN].count;
    for (int id = 0; id < nodes->count; id++)
        if (nodes->items[id]->op == OP_UPDATE)
            add_task(pass, wave_at(pass, PART_MAIN, last_wave), nodes->items[id], NULL);
}

static void build_task(planner *pass, plan_task *task, plan_part part, int wave)
{
    if (task->loop) {
        ar_time_members(pass, pass->drafts.items[task->id]);
        ar_build_loop(pass, pass->drafts.items[task->id]);
        return;
    }
    for (int i = 0; i < task->operation->operand_count; i++)
        AR_APPEND(pass->scope, task->operands,
                  ar_use_buffer(pass, task->operation->operands[i], part, wave));
    task->result = ar_use_buffer(pass, task->operation, part, wave);
}

const plan *ar_make_plan(ar_scope *scope, const anyrnn_graph *source,
                         const anyrnn_program_options *options, bool for_gpu)
{
    plan *made = AR_NEW(scope, plan, 1);
    made->graph = ar_lower(scope, source, options, for_gpu);
    made->frozen = options->frozen != NULL;
    made->for_gpu = for_gpu;
    made->output_counts[PART_MAIN] = (int)options->output_count;
    made->output_counts[PART_DEFERRED] = (int)options->deferred_count;
    ar_hoist(made->graph);
    ar_simplify(made->graph);

    planner pass = {scope,
                    made,
                    made->graph,
                    ar_find_cycles(made->graph),
                    ar_count_uses(made->graph),
                    .facts = AR_NEW(scope, node_facts, made->graph->nodes.count)};
    for (int id = 0; id < made->graph->nodes.count; id++)
        pass.facts[id].buffer = NONE;
    ar_assign_levels(&pass);
    ar_bind_leaves(&pass);
    deal_out_nodes(&pass);
    ar_choose_members(&pass);
    for (int part = 0; part < PART_COUNT; part++)
        for (int w = 0; w < made->parts[part].count; w++)
            for (int t = 0; t < made->parts[part].items[w].count; t++)
                build_task(&pass, &made->parts[part].items[w].items[t], (plan_part)part, w);
    ar_share_scratch(&pass);
    ar_trace_demand(made);
    return made;
}
