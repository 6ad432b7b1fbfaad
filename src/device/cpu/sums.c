/* sums.c: the steps that sum over all tokens. Each lane sums its own, and the lanes are then added
 * in a fixed order, so the bits are the same on every run. */
#include "device/cpu/run.h"

/* The whole of a lane's sums, without the operands. */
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
static row_sum own_sums(const loop_job *job, const cpu_step *step, int64_t *skipped_bytes)
{
    const executable *compiled = job->run->compiled;
    row_sum sum = lane_sums(job->run, job->loop, job->schedule, step, job->lane);
    bool is_outer = step->plan->kind == STEP_OUTER;
    int64_t *divided = is_outer ? &sum.height : &sum.width;
    span own = ar_own_columns(compiled, *divided, job->seat);
    *divided = own.count;
    *skipped_bytes = own.first * compiled->real_bytes;
    sum.sums += is_outer && own.count > 0 ? own.first * sum.pitch : *skipped_bytes;
    return sum;
}

void ar_run_sum(loop_job *job, const cpu_step *step)
{
    const cpu_kernels *kernels = job->run->compiled->kernels;
    const int *reads = step->plan->reads.items;
    int64_t skipped;
    row_sum sum = own_sums(job, step, &skipped);
    sum.rows = job->chunk.tokens;
    sum.overwrites = !job->has_summed;
    sum.a_stride = job->loop->values[reads[0]].stride;
    sum.b_stride = job->loop->values[reads[step->plan->reads.count - 1]].stride;
    if (step->plan->kind == STEP_TOTAL) {
        sum.b = ar_value_at(job, reads[0]) + skipped;
        kernels->total(&sum);
    } else if (sum.height > 0) {
        sum.a = ar_value_at(job, reads[0]) + skipped;
        sum.b = ar_value_at(job, reads[1]);
        kernels->outer(&sum);
    }
}

void ar_zero_sum(loop_job *job, const cpu_step *step)
{
    int64_t skipped;
    row_sum sum = own_sums(job, step, &skipped);
    for (int64_t row = 0; sum.sums && row < sum.height; row++)
        memset(sum.sums + row * sum.pitch, 0, (size_t)(sum.width * job->run->compiled->real_bytes));
}

void ar_gather_partials(const cpu_run *run, const plan_task *task, team_seat seat)
{
    const cpu_loop *loop = &run->compiled->loops[task->id];
    const task_schedule *schedule = &run->tasks[task->id];
    for (int s = 0; s < loop->plan->steps.count; s++) {
        const cpu_step *step = &loop->steps[s];
        if (!ar_step_sums(step->plan) || !ar_is_wanted(run, step->plan->wanted))
            continue;
        row_sum whole = lane_sums(run, loop, schedule, step, 0);
        span rows = ar_share(whole.height, seat.member, seat.members);
        for (int64_t lane = 1; lane < schedule->jobs; lane++) {
            row_sum partial = lane_sums(run, loop, schedule, step, lane);
            for (int64_t row = rows.first; row < rows.first + rows.count; row++)
                run->compiled->kernels->add(whole.sums + row * whole.pitch,
                                            partial.sums + row * partial.pitch, whole.width);
        }
    }
}
