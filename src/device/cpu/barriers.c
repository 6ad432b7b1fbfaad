/* barriers.c: finds where the threads of a team must wait for each other.
 *
 * A member writes only its own lines of a value, so it waits only before reading *all* of one that
 * was written since the last barrier. An LSTM step needs one barrier. Overwriting what another
 * member still reads is ruled out by a barrier between chunks, and by keeping two copies of states
 * and step values, used in turn. */
#include "device/cpu/executable.h"

typedef struct analysis {
    ar_scope *scope;
    cpu_loop *loop;
    int barriers;    /* so far, from 1 */
    int *written_at; /* by value: `barriers` at the time */
    int *writer; /* by value: the step, from 1; for a state, the one that wrote its next value */
} analysis;

static int_list read_whole_by_kernel(analysis *pass, cpu_step *step, int number)
{
    int_list whole = {0};
    for (int i = 0; i < step->fused.count; i++) {
        const vector_instruction *instruction = &step->fused.instructions[i];
        step->splits_rows |= ar_mixes_columns(instruction->mix.function);
        for (int j = 0; j < 3 && instruction->lines > 1; j++) {
            const operand *used = &instruction->operands[j];
            if (used->advance != 0)
                continue;
            AR_APPEND(pass->scope, whole, used->value);
            step->splits_rows |= used->place != PLACE_STATE && pass->writer[used->value] == number;
        }
    }
    return whole;
}

static int_list read_whole(analysis *pass, cpu_step *step, int number)
{
    const plan_step *planned = step->plan;
    if (planned->kind == STEP_PRODUCT) /* the terms come first */
        return (int_list){planned->reads.items, planned->terms.count, 0};
    if (planned->kind == STEP_OUTER)
        return (int_list){planned->reads.items + 1, 1, 0};
    return read_whole_by_kernel(pass, step, number);
}

static void analyse_step(analysis *pass, int index)
{
    cpu_step *step = &pass->loop->steps[index];
    const plan_value *values = pass->loop->plan->values.items;
    const int_list *writes = &step->plan->writes;
    for (int i = 0; i < writes->count; i++) {
        int value = writes->items[i];
        pass->writer[value] = index + 1;
        if (values[value].place == PLACE_NEXT)
            pass->writer[values[value].state] = index + 1;
    }

    int_list whole = read_whole(pass, step, index + 1);
    step->waits |= step->splits_rows;
    for (int i = 0; i < whole.count; i++) {
        int value = whole.items[i];
        step->waits |= pass->written_at[value] == pass->barriers;
        /* One step later, that writer overwrites the very copy that is read here. */
        if (values[value].place == PLACE_STATE && pass->writer[value])
            pass->loop->steps[pass->writer[value] - 1].waits = true;
    }
    pass->barriers += step->waits;
    for (int i = 0; i < writes->count; i++)
        pass->written_at[writes->items[i]] = pass->barriers;
    pass->barriers += step->splits_rows; /* it waits afterwards too */
}

static void mark_states_written(analysis *pass, const plan_stage *stage)
{
    const plan_loop *loop = pass->loop->plan;
    for (int s = stage->first_step; s < stage->end_step; s++) {
        const int_list *reads = &loop->steps.items[s].reads;
        for (int i = 0; i < reads->count; i++)
            if (loop->values.items[reads->items[i]].place == PLACE_STATE)
                pass->written_at[reads->items[i]] = pass->barriers;
    }
}

void ar_place_barriers(ar_scope *scope, cpu_loop *loop)
{
    int values = loop->plan->values.count;
    analysis pass = {scope, loop, 1, AR_NEW(scope, int, values), AR_NEW(scope, int, values)};
    for (int i = 0; i < loop->plan->stages.count; i++) {
        const plan_stage *stage = &loop->plan->stages.items[i];
        mark_states_written(&pass, stage);
        for (int s = stage->first_step; s < stage->end_step; s++)
            analyse_step(&pass, s);
    }
}
