/* sums.c: the steps that sum over all tokens.
 *
 * Lane 0 sums into the array and the others into partial sums, which are then added in a fixed
 * order, so the bits are the same on every run. A long lane sums its chunks into subtotals first:
 * added to one running sum, a million steps would lose three digits. */
#include "device/cpu/run.h"

/* The whole of a lane's sums, without the operands. The subtotals count as further lanes. */
static row_sum lane_sums(const cpu_run *run, const cpu_loop *loop, const task_schedule *schedule,
                         const cpu_step *step, int64_t lane)
{
    const int_list *reads = &step->plan->reads;
    const plan_value *values = loop->plan->values.items;
    row_sum sum = {.height = reads->count == 2 ? values[reads->items[0]].width : 1,
                   .width = values[reads->items[reads->count - 1]].width};
    sum.pitch = (lane ? sum.width : step->plan->array.pitch) * run->compiled->real_bytes;
    sum.sums = lane ? run->wave_scratch + schedule->partial_offset +
                          (lane - 1) * loop->partial_bytes + step->partial_offset
                    : ar_element_at(run, &step->plan->array, 0, 0);
    return sum;
}

/* A member takes its own columns of the first operand: rows of an outer product's result. */
static row_sum own_sums(const loop_job *job, const cpu_step *step, int64_t lane,
                        int64_t *skipped_bytes)
{
    const executable *compiled = job->run->compiled;
    row_sum sum = lane_sums(job->run, job->loop, job->schedule, step, lane);
    bool is_outer = step->plan->kind == STEP_OUTER;
    int64_t *divided = is_outer ? &sum.height : &sum.width;
    span own = ar_own_columns(compiled, *divided, job->seat);
    *divided = own.count;
    *skipped_bytes = own.first * compiled->real_bytes;
    sum.sums += is_outer && own.count > 0 ? own.first * sum.pitch : *skipped_bytes;
    return sum;
}

static int64_t subtotal_of(const loop_job *job)
{
    return job->schedule->jobs + job->lane;
}

static bool is_wanted_sum(const cpu_run *run, const cpu_step *step)
{
    return ar_step_sums(step->plan) && ar_is_wanted(run, step->plan->wanted);
}

static void add_rows(const cpu_run *run, const row_sum *to, row_sum from, span rows)
{
    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        run->compiled->kernels->add(to->sums + row * to->pitch, from.sums + row * from.pitch,
                                    to->width);
}

void ar_run_sum(loop_job *job, const cpu_step *step)
{
    const cpu_kernels *kernels = job->run->compiled->kernels;
    const int *reads = step->plan->reads.items;
    int64_t skipped;
    bool has_subtotals = job->schedule->chunks_per_subtotal > 0;
    row_sum sum = own_sums(job, step, has_subtotals ? subtotal_of(job) : job->lane, &skipped);
    sum.rows = job->chunk.tokens;
    sum.overwrites = has_subtotals ? job->chunks_in_subtotal == 0 : !job->has_summed;
    sum.a_stride = job->loop->values[reads[0]].stride;
    sum.b_stride = job->loop->values[reads[step->plan->reads.count - 1]].stride;
    if (step->plan->kind == STEP_TOTAL) {
        sum.b = ar_value_at(job, reads[0]) + skipped;
        kernels->total(&sum);
    } else if (sum.height > 0) {
        sum.a = ar_value_at(job, reads[0]) + skipped;
        sum.b = ar_value_at(job, reads[1]);
        sum.extras = job->frame.extras;
        kernels->outer(&sum);
    }
}

/* With no subtotal, it only makes sure that the lane's sums have been set. */
static void add_subtotal(const loop_job *job, const cpu_step *step)
{
    int64_t skipped;
    row_sum sum = own_sums(job, step, job->lane, &skipped);
    size_t bytes = (size_t)(sum.width * job->run->compiled->real_bytes);
    for (int64_t row = 0; !job->has_summed && sum.sums && row < sum.height; row++)
        memset(sum.sums + row * sum.pitch, 0, bytes);
    if (job->chunks_in_subtotal > 0)
        add_rows(job->run, &sum, own_sums(job, step, subtotal_of(job), &skipped),
                 (span){0, sum.height});
}

void ar_end_lane_sums(loop_job *job)
{
    for (int s = 0; job->loop->partial_bytes > 0 && s < job->loop->plan->steps.count; s++)
        if (is_wanted_sum(job->run, &job->loop->steps[s]))
            add_subtotal(job, &job->loop->steps[s]);
    job->has_summed = true;
    job->chunks_in_subtotal = 0;
}

void ar_end_chunk_sums(loop_job *job)
{
    if (job->schedule->chunks_per_subtotal == 0)
        job->has_summed = true;
    else if (++job->chunks_in_subtotal == job->schedule->chunks_per_subtotal)
        ar_end_lane_sums(job);
}

void ar_gather_partials(const cpu_run *run, const plan_task *task, team_seat seat)
{
    const cpu_loop *loop = &run->compiled->loops[task->id];
    const task_schedule *schedule = &run->tasks[task->id];
    for (int s = 0; s < loop->plan->steps.count; s++) {
        const cpu_step *step = &loop->steps[s];
        if (!is_wanted_sum(run, step))
            continue;
        row_sum whole = lane_sums(run, loop, schedule, step, 0);
        for (int64_t lane = 1; lane < schedule->jobs; lane++)
            add_rows(run, &whole, lane_sums(run, loop, schedule, step, lane),
                     ar_share(whole.height, seat.member, seat.members));
    }
}
