/* loop.c: takes one lane of a loop through its groups, chunks, stages and steps. */
#include "device/cpu/run.h"

/* The bytes of a value in the team's memory. The extra line staggers equal values in the cache. */
static int64_t value_bytes(const cpu_loop *loop, const task_schedule *schedule, int value)
{
    value_place place = loop->plan->values.items[value].place;
    if (place != PLACE_CHUNK && place != PLACE_STEP && place != PLACE_STATE)
        return 0;
    int64_t rows = place == PLACE_CHUNK ? schedule->chunk_rows : 2 * schedule->group_rows;
    return ar_times(loop->values[value].stride, rows) + LINE;
}

int64_t ar_team_bytes(const cpu_loop *loop, const task_schedule *schedule)
{
    int64_t bytes = 0;
    for (int v = 0; v < loop->plan->values.count; v++)
        bytes = ar_plus(bytes, value_bytes(loop, schedule, v));
    return bytes;
}

/* The registers, the chunk's three lists, the frame's origins, and the two lists of fetches. */
int64_t ar_thread_bytes(const cpu_loop *loop, const task_schedule *schedule)
{
    int64_t lists = (3 * schedule->chunk_rows + 1) * (int64_t)sizeof(int64_t);
    int64_t origins = loop->plan->values.count * (int64_t)sizeof(char *);
    int64_t fetches = schedule->fetches_ahead ? (int64_t)sizeof(uintptr_t[2][MOST_FETCHES]) : 0;
    return ar_plus(loop->register_bytes, ar_round_up(lists + origins + fetches, LINE));
}

static void lay_out_frame(loop_job *job)
{
    const cpu_loop *loop = job->loop;
    job->chunk.starts = (int64_t *)(job->thread_memory + loop->register_bytes);
    job->chunk.times = job->chunk.starts + job->schedule->chunk_rows + 1;
    job->chunk.positions = job->chunk.times + job->schedule->chunk_rows;
    char **origins = (char **)(job->chunk.positions + job->schedule->chunk_rows);
    job->frame = (cpu_frame){.origins = origins, .extras.offer = job->offer};
    job->fetch_memory = (uintptr_t *)(origins + loop->plan->values.count);

    char *unused = job->team_memory;
    for (int v = 0; v < loop->plan->values.count; v++) {
        const plan_value *value = &loop->plan->values.items[v];
        if (value->place == PLACE_REGISTER)
            origins[v] = job->thread_memory + loop->values[v].register_offset;
        else if (value->place == PLACE_UNIFORM)
            origins[v] = ar_prepared_at(job->run, job->schedule, loop->values[v].row);
        else if (value->place == PLACE_TOKENS)
            origins[v] = job->run->buffers[value->array.buffer];
        else
            origins[v] = value->place == PLACE_NEXT ? origins[value->state] : unused;
        unused += value_bytes(loop, job->schedule, v);
    }
}

void ar_wait_for_team(loop_job *job)
{
    if (job->seat.members > 1)
        ar_note_sleep(job->run, ar_barrier_wait(job->barrier, job->seat.members,
                                                job->offer ? ar_help : NULL, &job->team_offers));
}

static void wait_for_memory(loop_job *job)
{
    if (job->memory_is_busy)
        ar_wait_for_team(job);
    job->memory_is_busy = false;
}

static void run_product(const loop_job *job, const cpu_step *step, int64_t rows, bool backwards)
{
    const cpu_kernels *kernels = job->run->compiled->kernels;
    const char *panels = ar_prepared_at(job->run, job->schedule, step->panels);
    if (job->schedule->has_few_tokens && ar_skips_packing(job->run, job->schedule, step))
        ar_multiply_unpacked(job, step, rows);
    else if (rows == 1)
        kernels->multiply_row(step->product, panels, &job->frame, job->seat, backwards);
    else
        kernels->multiply(step->product, panels, &job->frame, rows, job->seat, backwards);
}

static void run_step(loop_job *job, const cpu_step *step, int64_t rows, bool backwards)
{
    const cpu_kernels *kernels = job->run->compiled->kernels;
    team_seat seat = job->seat;
    if (step->product)
        run_product(job, step, rows, backwards);
    else if (step->splits_rows)
        kernels->fuse(&step->fused, &job->frame, ar_share(rows, seat.member, seat.members),
                      (team_seat){0, 1});
    else if (step->plan->kind == STEP_FUSED)
        kernels->fuse(&step->fused, &job->frame, (span){0, rows}, seat);
    else if (ar_step_sums(step->plan))
        ar_run_sum(job, step);
    else
        ar_run_move(job, step->plan);
}

/* A skipped step keeps its barriers, which later steps count on. */
static void run_stage_on(loop_job *job, const plan_stage *stage, span tokens, bool backwards)
{
    job->frame.rows[PLACE_CHUNK] = tokens.first;
    job->frame.rows[PLACE_TOKENS] = job->group.first_token + job->chunk.first_token + tokens.first;
    for (int s = stage->first_step; s < stage->end_step; s++) {
        const cpu_step *step = &job->loop->steps[s];
        if (step->waits)
            ar_wait_for_team(job);
        if (ar_is_wanted(job->run, step->plan->wanted))
            run_step(job, step, tokens.count, backwards);
        if (step->splits_rows)
            ar_wait_for_team(job);
    }
}

/* A state has two copies. That at the boundary before step s is copy s % 2, whichever way it runs.
 */
static void run_recurrence(loop_job *job, int index)
{
    const plan_stage *stage = &job->loop->plan->stages.items[index];
    bool fetches = job->schedule->fetches_ahead && job->loop->saved_values[index].count > 0;
    const token_chunk *chunk = &job->chunk;
    bool reverse = job->loop->plan->reverse;
    int64_t copy_rows = job->schedule->group_rows;
    for (int64_t i = 0; i < chunk->steps; i++) {
        int64_t step = reverse ? chunk->steps - 1 - i : i;
        int64_t copy = (chunk->first_step + step + reverse) & 1;
        job->frame.rows[PLACE_STATE] = copy * copy_rows;
        job->frame.rows[PLACE_NEXT] = (1 - copy) * copy_rows;
        job->frame.rows[PLACE_STEP] = job->seat.members > 1 ? copy * copy_rows : 0;
        span tokens = {chunk->starts[step], chunk->starts[step + 1] - chunk->starts[step]};
        if (fetches && tokens.count >= FEWEST_FETCHING_ROWS)
            job->frame.extras.fetches = ar_list_for_step(job, index, tokens);
        run_stage_on(job, stage, tokens, copy);
        if (job->group.scan->reset)
            ar_apply_resets(job, stage, step);
    }
}

static void for_wanted_steps(loop_job *job, step_kind kind,
                             void (*action)(loop_job *, const plan_step *))
{
    const plan_loop *loop = job->loop->plan;
    for (int s = 0; s < loop->steps.count; s++)
        if (loop->steps.items[s].kind == kind &&
            ar_is_wanted(job->run, loop->steps.items[s].wanted))
            action(job, &loop->steps.items[s]);
}

static void run_chunk(loop_job *job)
{
    const plan_loop *loop = job->loop->plan;
    fetch_list *fetches = job->schedule->fetches_ahead ? ar_list_for_chunk(job) : NULL;
    wait_for_memory(job);
    for (int i = 0; i < loop->stages.count; i++) {
        job->frame.extras.fetches = fetches;
        if (loop->stages.items[i].recurrent)
            run_recurrence(job, i);
        else
            run_stage_on(job, &loop->stages.items[i], (span){0, job->chunk.tokens}, false);
    }
    ar_end_chunk_sums(job);
    job->memory_is_busy = true;
}

static void run_group(loop_job *job, bool is_first_slice)
{
    const plan_loop *loop = job->loop->plan;
    wait_for_memory(job);
    for_wanted_steps(job, STEP_INITIAL, ar_run_move);
    if (job->group.scan->sorted && is_first_slice)
        for_wanted_steps(job, STEP_WRITE, ar_zero_padding);
    job->chunk.steps = 0;
    while (ar_next_chunk(&job->group, &job->chunk, loop->reverse, job->schedule->chunk_rows)) {
        if (job->chunks_to_skip-- > 0)
            continue;
        run_chunk(job);
        job->chunks_to_skip = job->schedule->slices - 1;
    }
    for_wanted_steps(job, STEP_FINAL, ar_run_move);
    job->memory_is_busy = true;
}

void ar_run_lane(loop_job *job)
{
    const plan_loop *loop = job->loop->plan;
    const scan_tokens *scan = &job->run->scans[loop->scan->id];
    lay_out_frame(job);
    job->has_summed = false;
    job->chunks_in_subtotal = 0;
    job->chunks_to_skip = job->lane / scan->lanes;
    for (int64_t group = job->lane % scan->lanes; group < scan->groups; group += scan->lanes) {
        ar_open_group(&job->group, scan, group, loop->reverse);
        run_group(job, job->lane < scan->lanes);
    }
    ar_end_lane_sums(job);
}
