/* storage.c: where the rows that one loop saves for another lie, and in what type.
 *
 * In a 16-bit graph they are rounded to 16 bits where all that reads them would round them anyway,
 * and where a recurrence puts them on the tape for the backward pass alone. */
#include "device/gpu/work.h"

typedef struct saved_rows {
    const plan_stage *recurrence; /* that makes them, or NULL */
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

static void find_recurrent_rows(const plan_loop *loop, const plan_stage *stage, saved_rows *saved)
{
    for (int s = stage->first_step; stage->recurrent && s < stage->end_step; s++) {
        for (int i = 0; i < loop->steps.items[s].writes.count; i++) {
            const plan_value *result = &loop->values.items[loop->steps.items[s].writes.items[i]];
            if (result->place == PLACE_TOKENS)
                saved[result->array.buffer].recurrence = stage;
        }
    }
}

/* What is computed and passes between stages, for one layer of a stack. Totals are summed by the
 * kernel that computes their terms. */
static int64_t scratch_columns(ar_scope *scope, const plan_loop *loop)
{
    bool *is_stored = AR_NEW(scope, bool, loop->values.count);
    for (int s = 0; s < loop->steps.count; s++) {
        const plan_step *step = &loop->steps.items[s];
        for (int i = 0; step->kind != STEP_TOTAL && i < step->reads.count; i++)
            is_stored[step->reads.items[i]] = true;
    }
    int64_t columns = 0;
    for (int s = 0; s < loop->steps.count; s++) {
        const plan_step *step = &loop->steps.items[s];
        for (int i = 0; step->kind >= STEP_FUSED && i < step->writes.count; i++)
            if (loop->values.items[step->writes.items[i]].place == PLACE_CHUNK &&
                is_stored[step->writes.items[i]])
                columns += loop->values.items[step->writes.items[i]].width;
    }
    int recurrences = 0;
    for (int i = 0; i < loop->stages.count; i++)
        recurrences += loop->stages.items[i].recurrent;
    return recurrences > 0 ? columns / recurrences : 0;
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
        find_recurrent_rows(loop, &loop->stages.items[i], saved);
}

/* The gradient of a maximum finds its winners by equality, which a rounded copy would miss. */
static bool takes_maxima(const anyrnn_graph *graph)
{
    for (int id = 0; id < graph->nodes.count; id++)
        if (graph->nodes.items[id]->is.function == FN_MAX)
            return true;
    return false;
}

/* What one recurrence puts on the tape lies side by side, as far as it has one type. A step then
 * works out one address for all of it. */
static const gpu_view *place_rows(ar_scope *scope, const plan *of, const saved_rows *saved,
                                  const anyrnn_type *types)
{
    gpu_view *rows = AR_NEW(scope, gpu_view, of->buffers.count);
    int_list hosts = {0};
    for (int b = 0; b < of->buffers.count; b++) {
        const plan_buffer *buffer = &of->buffers.items[b];
        int64_t width = ar_padded_width(ar_row_width(&buffer->shape));
        bool joins =
            saved[b].recurrence && buffer->home == HOME_TAPE && width <= LONGEST_REGISTER_ROW;
        int host = b;
        for (int i = hosts.count - 1; joins && host == b && i >= 0; i--)
            if (saved[hosts.items[i]].recurrence == saved[b].recurrence &&
                types[hosts.items[i]] == types[b])
                host = hosts.items[i];
        if (joins && host == b)
            AR_APPEND(scope, hosts, b);
        rows[b] = (gpu_view){host, rows[host].pitch};
        rows[host].pitch += width;
    }
    for (int b = 0; b < of->buffers.count; b++)
        rows[b].pitch = rows[rows[b].array].pitch;
    return rows;
}

gpu_program ar_gpu_program(ar_scope *scope, const plan *of, const gpu_target *target)
{
    saved_rows *saved = AR_NEW(scope, saved_rows, of->buffers.count);
    int64_t(*token_bytes)[PART_COUNT] =
        ar_allocate(scope, (size_t)of->graph->scans.count, sizeof *token_bytes);
    for (int part = 0; part < PART_COUNT; part++) {
        for (int w = 0; w < of->parts[part].count; w++) {
            for (int t = 0; t < of->parts[part].items[w].count; t++) {
                const plan_loop *loop = of->parts[part].items[w].items[t].loop;
                if (!loop)
                    continue;
                survey_loop(scope, of, loop, (plan_part)part, saved);
                int64_t *bytes = &token_bytes[loop->scan->id][part];
                *bytes =
                    ar_max(*bytes, scratch_columns(scope, loop) * ar_type_bytes(of->graph->type));
            }
        }
    }

    bool rounds_tape = !takes_maxima(of->graph);
    anyrnn_type *types = AR_NEW(scope, anyrnn_type, of->buffers.count);
    for (int b = 0; b < of->buffers.count; b++) {
        const bool *needs_all_bits = saved[b].needs_all_bits;
        /* Single columns, such as a norm's variance, cost little and may need the range. */
        bool is_wide_tape = saved[b].recurrence && ar_row_width(&of->buffers.items[b].shape) > 1;
        bool rounds = of->buffers.items[b].scan && !needs_all_bits[PART_SETUP] &&
                      !needs_all_bits[PART_MAIN] &&
                      (!needs_all_bits[PART_DEFERRED] || (is_wide_tape && rounds_tape));
        types[b] = rounds ? of->graph->type : of->buffers.items[b].type;
    }
    return (gpu_program){of,
                         target,
                         ar_arithmetic_type(of->graph->type),
                         of->graph->type,
                         types,
                         place_rows(scope, of, saved, types),
                         token_bytes};
}
