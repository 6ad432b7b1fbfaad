/* demand.c: marks each task, step and buffer with the outputs that need it, so that one plan serves
 * whichever of them a call asks for. */
#include "plan/planner.h"

typedef struct tracing {
    plan_buffer *buffers;
    plan_part part;
    bool changed;
} tracing;

static void want(tracing *pass, output_set *set, output_set more)
{
    pass->changed |= (more & ~*set) != 0;
    *set |= more;
}

static void want_array(tracing *pass, const plan_array *array, output_set more)
{
    if (array->buffer != NONE)
        want(pass, &pass->buffers[array->buffer].wanted[pass->part], more);
}

static output_set demand_for_result(const tracing *pass, const plan_loop *loop, int result)
{
    const plan_value *value = &loop->values.items[result];
    if (value->place == PLACE_TOKENS)
        return value->wanted | pass->buffers[value->array.buffer].wanted[pass->part];
    return value->wanted |
           (value->place == PLACE_NEXT ? loop->values.items[value->state].wanted : 0);
}

static void trace_step(tracing *pass, plan_loop *loop, plan_step *step)
{
    for (int i = 0; i < step->writes.count; i++)
        step->wanted |= demand_for_result(pass, loop, step->writes.items[i]);
    if (ar_step_fills_array(step))
        step->wanted = pass->buffers[step->array.buffer].wanted[pass->part];
    want_array(pass, &step->array, step->wanted);
    for (int i = 0; i < step->results.count; i++)
        want_array(pass, &step->results.items[i].matrix, step->wanted);

    for (int i = 0; i < step->reads.count; i++)
        want(pass, &loop->values.items[step->reads.items[i]].wanted, step->wanted);
    /* A step that runs needs somewhere to put all its results. */
    for (int i = 0; i < step->writes.count; i++)
        want(pass, &loop->values.items[step->writes.items[i]].wanted, step->wanted);
}

static void trace_loop(tracing *pass, plan_task *task)
{
    plan_loop *loop = task->loop;
    do {
        pass->changed = false;
        for (int s = loop->steps.count - 1; s >= 0; s--) {
            trace_step(pass, loop, &loop->steps.items[s]);
            task->wanted |= loop->steps.items[s].wanted;
        }
    } while (pass->changed);
    for (int v = 0; v < loop->values.count; v++)
        want_array(pass, &loop->values.items[v].array, loop->values.items[v].wanted);
    const node *controls[] = {loop->scan->lengths, loop->scan->mask, loop->scan->reset};
    for (int i = 0; i < 3; i++)
        if (controls[i])
            pass->buffers[controls[i]->is.index].wanted[pass->part] |= task->wanted;
}

static void trace_operation(tracing *pass, plan_task *task)
{
    bool is_update = task->operation->op == OP_UPDATE;
    output_set *result = &pass->buffers[task->result].wanted[pass->part];
    *result |= is_update ? WANTED_ALWAYS : 0;
    task->wanted = *result;
    for (int i = 0; i < task->operands.count; i++)
        pass->buffers[task->operands.items[i]].wanted[pass->part] |= task->wanted;
}

void ar_trace_demand(plan *of)
{
    for (int b = 0; b < of->buffers.count; b++) {
        plan_buffer *buffer = &of->buffers.items[b];
        if (buffer->home == HOME_OUTPUT)
            buffer->wanted[buffer->part] = ar_output_bit(buffer->index);
        else if (buffer->home == HOME_CONSTANTS || buffer->home == HOME_TAPE)
            buffer->wanted[buffer->part] = WANTED_ALWAYS;
    }
    for (int part = 0; part < PART_COUNT; part++) {
        tracing pass = {of->buffers.items, (plan_part)part, false};
        for (int w = of->parts[part].count - 1; w >= 0; w--) {
            const plan_wave *wave = &of->parts[part].items[w];
            for (int t = 0; t < wave->count; t++)
                (wave->items[t].loop ? trace_loop : trace_operation)(&pass, &wave->items[t]);
        }
    }
}
