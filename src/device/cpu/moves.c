/* moves.c: the steps that move rows between arrays and a loop's values, and resets. Each member of
 * a team moves its own columns. */
#include "device/cpu/run.h"

/* A member's columns of a value, from the frame's current row, paired with those of an array. */
static row_transfer transfer_of(const loop_job *job, int index, const plan_array *array)
{
    const executable *compiled = job->run->compiled;
    const plan_value *value = &job->loop->plan->values.items[index];
    span columns = ar_own_columns(compiled, value->width, job->seat);
    anyrnn_type type = ar_array_type(job->run, array);

    return (row_transfer){.rows = ar_value_at(job, index) + columns.first * compiled->real_bytes,
                          .array = ar_element_at(job->run, array, 0, columns.first),
                          .stride = job->loop->values[index].stride,
                          .pitch = array->pitch * ar_type_bytes(type),
                          .type = type,
                          .width = columns.count,
                          .fills_line = value->width == 1 && columns.count == 1,
                          .number = array->number};
}

/* The same for `count` rows from `first` on. */
static row_transfer rows_of(row_transfer whole, int64_t first, int64_t count,
                            const int64_t *positions)
{
    whole.rows += first * whole.stride;
    whole.count = count;
    whole.positions = positions;
    return whole;
}

static void zero_row(const loop_job *job, row_transfer whole, int64_t row)
{
    whole.array = NULL;
    whole.number = 0;
    whole = rows_of(whole, row, 1, NULL);
    job->run->compiled->kernels->load(&whole);
}

static void move_tokens(loop_job *job, const plan_step *step)
{
    const cpu_kernels *kernels = job->run->compiled->kernels;
    bool is_write = step->kind == STEP_WRITE;
    int value = is_write ? step->reads.items[0] : step->writes.items[0];
    row_transfer transfer = rows_of(transfer_of(job, value, &step->array), 0, job->chunk.tokens,
                                    ar_locate_tokens(&job->group, &job->chunk, step->is.layout));
    (is_write ? kernels->store : kernels->load)(&transfer);
}

static void draw_tokens(loop_job *job, const plan_step *step)
{
    int value = step->writes.items[0];
    const int64_t *seed = (const int64_t *)job->run->buffers[step->array.buffer];
    span columns =
        ar_own_columns(job->run->compiled, job->loop->plan->values.items[value].width, job->seat);
    random_source source = {seed ? (uint64_t)*seed : 0, (uint64_t)step->is.index,
                            step->array.column + columns.first};
    row_transfer transfer =
        rows_of(transfer_of(job, value, &(plan_array){.buffer = NONE}), 0, job->chunk.tokens,
                ar_locate_tokens(&job->group, &job->chunk, ANYRNN_TIME_MAJOR));
    job->run->compiled->kernels->draw(&transfer, &source);
}

/* A row's state is in copy 0 before its first step, and in copy length % 2 after its last. */
static void move_state(loop_job *job, const plan_step *step)
{
    const cpu_kernels *kernels = job->run->compiled->kernels;
    const row_group *group = &job->group;
    const scan_tokens *scan = group->scan;
    bool is_final = step->kind == STEP_FINAL;
    bool reverse = job->loop->plan->reverse;
    job->frame.rows[PLACE_STATE] = 0;
    row_transfer whole =
        transfer_of(job, is_final ? step->reads.items[0] : step->writes.items[0], &step->array);
    bool is_uniform = !scan->sorted && !scan->reset; /* then all rows go at once */
    int64_t count = is_uniform ? group->rows : 1;
    for (int64_t r = 0; r < group->rows; r += count) {
        int64_t copy = is_final != reverse ? group->lengths[r] & 1 : 0;
        int64_t row = group->indices[r];
        row_transfer some =
            rows_of(whole, copy * job->schedule->group_rows + r, count, &group->indices[r]);
        if (!is_final && scan->reset &&
            ar_crosses_reset(scan, row, reverse ? ar_row_limit(scan, row) : -1, reverse,
                             step->is.ignores_first_reset))
            zero_row(job, some, 0);
        else
            (is_final ? kernels->store : kernels->load)(&some);
    }
}

/* Each token gets the saved next value of the step that the state came from. */
static void shift_tokens(loop_job *job, const plan_step *step)
{
    const row_group *group = &job->group;
    const token_chunk *chunk = &job->chunk;
    row_transfer to = transfer_of(job, step->writes.items[0], &step->array);
    row_transfer saved = transfer_of(job, step->reads.items[0], &step->array);
    size_t bytes = (size_t)(ar_lines_of(job->run->compiled, to.width) * LINE);
    bool reverse = step->is.reverse;
    for (int64_t i = 0; i < chunk->steps; i++) {
        int64_t start = chunk->starts[i];
        int64_t rows = chunk->starts[i + 1] - start;
        int64_t neighbours = ar_rows_at(group, chunk->first_step + i + (reverse ? 1 : -1));
        int64_t source = reverse ? start + rows : start - neighbours;
        int64_t carried = ar_min(rows, neighbours);
        for (int64_t r = 0; r < carried; r++)
            memcpy(to.rows + (start + r) * to.stride, saved.rows + (source + r) * saved.stride,
                   bytes);
        row_transfer initial =
            rows_of(to, start + carried, rows - carried, group->indices + carried);
        job->run->compiled->kernels->load(&initial);
        for (int64_t r = 0; group->scan->reset && r < rows; r++)
            if (ar_crosses_reset(group->scan, group->indices[r], chunk->times[start + r], !reverse,
                                 step->is.ignores_first_reset))
                zero_row(job, to, start + r);
    }
}

void ar_run_move(loop_job *job, const plan_step *step)
{
    if (step->kind == STEP_INITIAL || step->kind == STEP_FINAL)
        move_state(job, step);
    else if (step->kind == STEP_SHIFT)
        shift_tokens(job, step);
    else if (step->kind == STEP_RANDOM)
        draw_tokens(job, step);
    else
        move_tokens(job, step);
}

void ar_zero_padding(loop_job *job, const plan_step *write)
{
    const scan_tokens *scan = job->group.scan;
    span columns = ar_own_columns(
        job->run->compiled, job->loop->plan->values.items[write->reads.items[0]].width, job->seat);
    size_t bytes = (size_t)(columns.count * ar_type_bytes(ar_array_type(job->run, &write->array)));
    for (int64_t r = 0; r < job->group.rows; r++) {
        int64_t row = job->group.indices[r];
        int64_t limit = ar_row_limit(scan, row);
        int64_t end = write->is.layout == ANYRNN_PACKED ? limit : scan->steps;
        for (int64_t time = scan->mask ? 0 : limit; time < end; time++) {
            if (time < limit && ar_is_real(scan, time, row))
                continue;
            int64_t position = ar_position(scan, write->is.layout, time, row);
            memset(ar_element_at(job->run, &write->array, position, columns.first), 0, bytes);
        }
    }
}

static void reset_row(loop_job *job, const plan_stage *stage, int64_t r, int64_t time)
{
    const plan_loop *loop = job->loop->plan;
    for (int s = stage->first_step; s < stage->end_step; s++) {
        const int_list *writes = &loop->steps.items[s].writes;
        for (int i = 0; i < writes->count; i++) {
            const plan_value *value = &loop->values.items[writes->items[i]];
            if (value->place == PLACE_NEXT &&
                ar_crosses_reset(job->group.scan, job->group.indices[r], time, loop->reverse,
                                 value->ignores_first_reset))
                zero_row(job, transfer_of(job, writes->items[i], &value->array), r);
        }
    }
}

/* Zeroes the next states of the rows that are about to cross a reset. */
void ar_apply_resets(loop_job *job, const plan_stage *stage, int64_t step_in_chunk)
{
    const int64_t *starts = job->chunk.starts + step_in_chunk;
    bool has_waited = false;
    for (int64_t r = 0; r < starts[1] - starts[0]; r++) {
        int64_t time = job->chunk.times[starts[0] + r];
        if (!ar_crosses_reset(job->group.scan, job->group.indices[r], time,
                              job->loop->plan->reverse, false))
            continue;
        if (!has_waited)
            ar_wait_for_team(job); /* the others may still be reading those rows */
        has_waited = true;
        reset_row(job, stage, r, time);
    }
}
