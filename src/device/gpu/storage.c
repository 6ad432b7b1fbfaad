/* storage.c: the types in which a 16-bit graph keeps the rows that one loop saves for another.
 *
 * They are rounded to 16 bits where all that reads them would round them anyway, and where they are
 * a recurrence's gates on the tape, which are bounded and make up most of it. */
#include "device/gpu/work.h"

typedef struct saved_rows {
    bool is_gate;
    bool needs_all_bits[PART_COUNT];
} saved_rows;

static bool rounds_operand(const plan *of, const plan_loop *loop, const plan_step *step, int index,
                           const bool *needs_all_bits)
{
    switch (step->kind) {
    case STEP_PRODUCT:
        return index < step->terms.count;
    case STEP_SHIFT:
        return !needs_all_bits[step->writes.items[0]] &&
               loop->values.items[step->writes.items[0]].place != PLACE_TOKENS;
    case STEP_WRITE:
        return of->buffers.items[step->array.buffer].type == of->graph->type;
    default:
        return step->kind == STEP_OUTER;
    }
}

static void find_gates(const plan_loop *loop, const plan_stage *stage, saved_rows *saved)
{
    for (int s = stage->first_step; stage->recurrent && s < stage->end_step; s++) {
        for (int i = 0; i < loop->steps.items[s].instructions.count; i++) {
            const plan_instruction *instruction = &loop->steps.items[s].instructions.items[i];
            const plan_value *result = &loop->values.items[instruction->result];
            if (result->place == PLACE_TOKENS)
                saved[result->array.buffer].is_gate =
                    instruction->function == ANYRNN_SIGMOID || instruction->function == ANYRNN_TANH;
        }
    }
}

static void survey_loop(ar_scope *scope, const plan *of, const plan_loop *loop, plan_part part,
                        saved_rows *saved)
{
    bool *needs_all_bits = AR_NEW(scope, bool, loop->values.count);
    bool *is_own = AR_NEW(scope, bool, loop->values.count);
    for (int s = loop->steps.count - 1; s >= 0; s--) {
        const plan_step *step = &loop->steps.items[s];
        for (int i = 0; i < step->reads.count; i++)
            needs_all_bits[step->reads.items[i]] |=
                !rounds_operand(of, loop, step, i, needs_all_bits);
        for (int i = 0; i < step->writes.count; i++)
            is_own[step->writes.items[i]] = true;
    }
    for (int v = 0; v < loop->values.count; v++)
        if (loop->values.items[v].place == PLACE_TOKENS && !is_own[v])
            saved[loop->values.items[v].array.buffer].needs_all_bits[part] |= needs_all_bits[v];
    for (int i = 0; i < loop->stages.count; i++)
        find_gates(loop, &loop->stages.items[i], saved);
}

/* The gradient of a maximum finds its winners by equality, which a rounded copy would miss. */
static bool takes_maxima(const anyrnn_graph *graph)
{
    for (int id = 0; id < graph->nodes.count; id++)
        if (graph->nodes.items[id]->is.function == FN_MAX)
            return true;
    return false;
}

gpu_program ar_gpu_program(ar_scope *scope, const plan *of, const gpu_target *target)
{
    saved_rows *saved = AR_NEW(scope, saved_rows, of->buffers.count);
    for (int part = 0; part < PART_COUNT; part++)
        for (int w = 0; w < of->parts[part].count; w++)
            for (int t = 0; t < of->parts[part].items[w].count; t++)
                if (of->parts[part].items[w].items[t].loop)
                    survey_loop(scope, of, of->parts[part].items[w].items[t].loop, (plan_part)part,
                                saved);

    bool rounds_gates = !takes_maxima(of->graph);
    anyrnn_type *types = AR_NEW(scope, anyrnn_type, of->buffers.count);
    for (int b = 0; b < of->buffers.count; b++) {
        const bool *needs_all_bits = saved[b].needs_all_bits;
        bool rounds = of->buffers.items[b].scan && !needs_all_bits[PART_SETUP] &&
                      !needs_all_bits[PART_MAIN] &&
                      (!needs_all_bits[PART_DEFERRED] || (saved[b].is_gate && rounds_gates));
        types[b] = rounds ? of->graph->type : of->buffers.items[b].type;
    }
    return (gpu_program){of, target, ar_arithmetic_type(of->graph->type), of->graph->type, types};
}
