/* buffers.c: gives arrays and saved rows their buffers, and finds where each must live. */
#include "base/types.h"
#include "plan/planner.h"

static int add_buffer(planner *pass, const node *of, buffer_home home, int index)
{
    plan *made = pass->plan;
    plan_buffer buffer = {.home = home,
                          .index = index,
                          .type = home == HOME_OUTPUT && !of->is.keeps_type ? pass->graph->type
                                                                            : of->type,
                          .shape = of->shape,
                          .scan = of->scan,
                          .part = ar_facts(pass, of)->part,
                          .first_wave = NONE,
                          .memory_of = made->buffers.count};
    AR_APPEND(pass->scope, made->buffers, buffer);
    return ar_facts(pass, of)->buffer = buffer.memory_of;
}

void ar_bind_leaves(planner *pass)
{
    const anyrnn_graph *graph = pass->graph;
    for (int i = 0; i < graph->inputs.count; i++)
        add_buffer(pass, graph->inputs.items[i], HOME_INPUT, i);
    for (int i = 0; i < graph->variables.count; i++)
        add_buffer(pass, graph->variables.items[i], HOME_VARIABLE, i);
}

/* Sums are built up in their own memory, which must then have the arithmetic's type. A GPU finishes
 * a sum over tokens before it rounds that. */
static bool accumulates(const plan *of, const node *array)
{
    for (int i = 0; array->op == OP_ASSEMBLE && i < array->operand_count; i++)
        if (array->operands[i]->op == OP_TOTAL || array->operands[i]->op == OP_OUTER)
            return !of->for_gpu;
    return array->op == OP_SCATTER || (array->op == OP_STRIDED_PRODUCT && !of->for_gpu);
}

static bool is_made_in(const planner *pass, const node *array, plan_part part)
{
    for (int i = 0; array->op == OP_ASSEMBLE && i < array->operand_count; i++)
        if (ar_facts(pass, array->operands[i])->part != part)
            return false;
    return ar_facts(pass, array)->part == part;
}

bool ar_bind_output_directly(planner *pass, const node *output)
{
    plan_part part = ar_facts(pass, output)->part;
    int index = output->is.index - (part == PART_MAIN ? 0 : pass->plan->output_counts[PART_MAIN]);
    const node *array = output->operands[0];
    while (array->op == OP_RESHAPE && pass->uses[array->id] == 1)
        array = array->operands[0];
    bool is_direct =
        pass->uses[array->id] == 1 && array->op != OP_INPUT && array->op != OP_VARIABLE &&
        is_made_in(pass, array, part) &&
        (array->is.keeps_type || array->type == ar_arithmetic_type(pass->graph->type)) &&
        (array->type == pass->graph->type || !accumulates(pass->plan, array));
    add_buffer(pass, is_direct ? array : output, HOME_OUTPUT, index);
    return is_direct;
}

int ar_use_buffer(planner *pass, const node *of, plan_part part, int wave)
{
    if (of->op == OP_UPDATE)
        of = pass->graph->variables.items[of->is.index];
    while (of->op == OP_RESHAPE)
        of = of->operands[0];
    int index = ar_facts(pass, of)->buffer;
    if (index == NONE)
        index = add_buffer(pass, of, HOME_SCRATCH, 0);

    /* Tasks are built in order, so the first use is the one that writes. */
    plan_buffer *buffer = &pass->plan->buffers.items[index];
    if (buffer->first_wave == NONE) {
        buffer->part = part;
        buffer->first_wave = wave;
    }
    if (buffer->home == HOME_SCRATCH && buffer->part != part)
        buffer->home = buffer->part == PART_SETUP ? HOME_CONSTANTS : HOME_TAPE;
    buffer->last_wave = wave;
    return index;
}

static bool can_follow(const plan_buffer *later, const plan_buffer *earlier)
{
    return later->part == earlier->part && later->first_wave > earlier->last_wave &&
           later->scan == earlier->scan && later->type == earlier->type &&
           ar_same_shape(&later->shape, &earlier->shape);
}

void ar_share_scratch(planner *pass)
{
    plan_buffer *buffers = pass->plan->buffers.items;
    int_list tenants = {0}; /* the latest buffer in each piece of memory */
    for (int b = 0; b < pass->plan->buffers.count; b++) {
        if (buffers[b].home != HOME_SCRATCH)
            continue;
        int place = 0;
        while (place < tenants.count && !can_follow(&buffers[b], &buffers[tenants.items[place]]))
            place++;
        if (place == tenants.count)
            AR_APPEND(pass->scope, tenants, b);
        buffers[b].memory_of = buffers[tenants.items[place]].memory_of;
        tenants.items[place] = b;
    }
}
