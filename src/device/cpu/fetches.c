/* fetches.c: lists the memory that a loop is about to touch, for its products to fetch.
 *
 * The tape and the caller's arrays are too large for the cache, and the steps that move them have
 * too little arithmetic to hide the wait. The lists are only hints, and change no result. */
#include "device/cpu/run.h"

static int64_t room_in(const fetch_list *list)
{
    return MOST_FETCHES - 1 - (list->last - list->next);
}

static void list_bytes(fetch_list *list, const char *start, int64_t bytes)
{
    int64_t from_line = (int64_t)((uintptr_t)start % LINE);
    int64_t pairs = ar_min(ar_divide_up(from_line + bytes, 2 * LINE), room_in(list));
    uintptr_t *to = list->last;
    for (int64_t i = 0; i < pairs; i++)
        to[i] = (uintptr_t)start + (uintptr_t)i * 2 * LINE;
    list->last += pairs;
}

/* A member's lines of the saved values that a stage is the first to touch, for as many of the
 * group's tokens as `current` has, and next in the loop's direction. */
static void list_saved(const loop_job *job, fetch_list *list, int stage, span current)
{
    int64_t next = current.first + (job->loop->plan->reverse ? -current.count : current.count);
    int64_t first = ar_max(next, 0);
    int64_t count = ar_min(next + current.count, job->group.tokens) - first;
    const int_list *saved = &job->loop->saved_values[stage];
    for (int i = 0; i < saved->count && count > 0; i++) {
        const cpu_value *value = &job->loop->values[saved->items[i]];
        const char *origin = job->frame.origins[saved->items[i]];
        span lines = ar_own_lines(value->lines, job->seat);
        if (!origin || lines.count == 0)
            continue;
        const char *rows = origin + (job->group.first_token + first) * value->stride;
        if (lines.count == value->lines)
            list_bytes(list, rows, count * value->stride);
        else
            for (int64_t r = 0; r < count; r++)
                list_bytes(list, rows + r * value->stride + lines.first * LINE, lines.count * LINE);
    }
}

/* A member's columns of a moved value's array, `delay` steps on from each token of the chunk. */
static void list_moved(const loop_job *job, fetch_list *list, const plan_step *move, int value,
                       int64_t delay)
{
    const token_chunk *chunk = &job->chunk;
    const scan_tokens *scan = job->group.scan;
    span columns =
        ar_own_columns(job->run->compiled, job->loop->plan->values.items[value].width, job->seat);
    const char *corner = ar_element_at(job->run, &move->array, 0, columns.first);
    int64_t bytes = ar_type_bytes(ar_array_type(job->run, &move->array));
    for (int64_t step = 0, token = 0; corner && step < chunk->steps && room_in(list) > 0; step++) {
        for (int64_t r = 0; token < chunk->starts[step + 1]; r++, token++) {
            int64_t row = job->group.indices[r];
            int64_t time = chunk->times[token] + delay;
            if (time < 0 || time >= ar_row_limit(scan, row))
                continue;
            int64_t position = ar_position(scan, move->is.layout, time, row);
            list_bytes(list, corner + position * move->array.pitch * bytes, columns.count * bytes);
        }
    }
}

/* The dummy is memory that is in the cache anyway. */
static fetch_list *close_list(fetch_list *list)
{
    *list->last = (uintptr_t)list;
    return list;
}

/* In the order of need: this chunk's writes, and then the next chunk's reads. */
fetch_list *ar_list_for_chunk(loop_job *job)
{
    const plan_loop *loop = job->loop->plan;
    const token_chunk *chunk = &job->chunk;
    const plan_step *steps_end = loop->steps.items + loop->steps.count;
    fetch_list *list = &job->chunk_fetches;
    list->next = list->last = job->fetch_memory;
    for (const plan_step *step = loop->steps.items; step < steps_end; step++)
        if (step->kind == STEP_WRITE && ar_is_wanted(job->run, step->wanted))
            list_moved(job, list, step, step->reads.items[0], 0);
    for (int i = 0; i < loop->stages.count; i++)
        if (!loop->stages.items[i].recurrent)
            list_saved(job, list, i, (span){chunk->first_token, chunk->tokens});
    for (const plan_step *step = loop->steps.items; step < steps_end; step++)
        if (step->kind == STEP_READ && ar_is_wanted(job->run, step->wanted))
            list_moved(job, list, step, step->writes.items[0],
                       loop->reverse ? -chunk->steps : chunk->steps);
    return close_list(list);
}

fetch_list *ar_list_for_step(loop_job *job, int stage, span tokens)
{
    fetch_list *list = &job->step_fetches;
    list->next = list->last = job->fetch_memory + MOST_FETCHES;
    list_saved(job, list, stage, (span){job->chunk.first_token + tokens.first, tokens.count});
    return close_list(list);
}
