/* waves.c: one thread's way through the waves of a call. */
#include "device/cpu/run.h"

typedef struct worker {
    cpu_run *run;
    team_seat seat; /* among all the call's threads */
    bool has_worked;
} worker;

/* Waits until all threads have finished what came before. */
static void begin_phase(worker *self)
{
    if (self->has_worked)
        ar_barrier_wait(&self->run->barriers[self->run->threads], self->seat.members, NULL, NULL);
    self->has_worked = true;
}

static void help_until_all_finish(worker *self)
{
    cpu_run *run = self->run;
    work_offer *own = &run->offers[self->seat.member];
    ar_note_sleep(run, own->slept_ns);
    own->slept_ns = 0;
    offer_list offers = {run->offers, self->seat.members, self->seat.member};
    ar_barrier_wait(&run->barriers[run->threads], self->seat.members, ar_help, &offers);
    self->has_worked = false;
}

static void run_operation(const loop_job *job, const plan_task *task)
{
    if (task->operation->op == OP_CONTRACT)
        ar_run_contraction(job, task);
    else if (task->operation->op == OP_STRIDED_PRODUCT)
        ar_run_strided_product(job, task);
    else
        ar_run_operation(job->run, task);
}

static void run_jobs(const worker *self, const plan_wave *tasks, const wave_schedule *wave)
{
    cpu_run *run = self->run;
    int teams = (int)ar_min(wave->teams, self->seat.members);
    int team_size = (int)ar_min(wave->team_size, self->seat.members / teams);
    int team = self->seat.member / team_size;
    if (team >= teams)
        return;
    loop_job job; /* large, and filled in as it is needed */
    job.run = run;
    job.seat = (team_seat){self->seat.member % team_size, team_size};
    job.barrier = &run->barriers[team];
    job.offer = wave->shares ? &run->offers[self->seat.member] : NULL;
    job.team_offers =
        (offer_list){run->offers + self->seat.member - job.seat.member, team_size, job.seat.member};
    job.team_memory = run->wave_scratch + wave->team_offset + team * wave->team_bytes;
    job.thread_memory =
        run->wave_scratch + wave->thread_offset + self->seat.member * wave->thread_bytes;
    job.memory_is_busy = false;

    /* The teams take turns, the major tasks first so that those spread evenly. */
    for (int minor = 0, turn = 0; minor <= 1; minor++) {
        for (int t = 0; t < tasks->count; t++) {
            const plan_task *task = &tasks->items[t];
            job.loop = &run->compiled->loops[task->id];
            job.schedule = &run->tasks[task->id];
            int64_t jobs = job.schedule->is_minor == minor ? job.schedule->jobs : 0;
            for (job.lane = 0; job.lane < jobs;
                 job.lane++, turn = turn + 1 < teams ? turn + 1 : 0) {
                if (turn == team && task->loop)
                    ar_run_lane(&job);
                else if (turn == team && job.seat.member == 0)
                    run_operation(&job, task);
            }
        }
    }
}

static void run_wave(worker *self, const plan_wave *tasks, const wave_schedule *wave)
{
    const cpu_run *run = self->run;
    if (wave->prepares) {
        begin_phase(self);
        for (int t = 0; t < tasks->count; t++)
            if (tasks->items[t].loop && run->tasks[tasks->items[t].id].jobs > 0)
                ar_prepare(run, &tasks->items[t], false, self->seat);
    }
    begin_phase(self);
    run_jobs(self, tasks, wave);
    if (wave->shares)
        help_until_all_finish(self);
    if (wave->gathers_partials) {
        begin_phase(self);
        for (int t = 0; t < tasks->count; t++)
            if (tasks->items[t].loop && run->tasks[tasks->items[t].id].jobs > 1)
                ar_gather_partials(run, &tasks->items[t], self->seat);
    }
}

static void accumulate_outputs(worker *self)
{
    const cpu_run *run = self->run;
    const plan *planned = run->compiled->plan;
    begin_phase(self);
    for (int b = 0; b < planned->buffers.count; b++) {
        const plan_buffer *buffer = &planned->buffers.items[b];
        if (buffer->home == HOME_OUTPUT && run->offsets[b] != NONE &&
            run->call->outputs[buffer->index])
            ar_accumulate_output(run, b, self->seat);
    }
}

static void prefetch_bytes(const void *start, size_t bytes)
{
    for (size_t i = 0; i < bytes; i += CACHE_LINE)
        __builtin_prefetch((const char *)start + i);
}

/* The caller's thread has just written all this. Fetched as it is needed, one line after another,
 * it would take a good part of a brief call. */
static void fetch_schedule(const cpu_run *run)
{
    enum { MOST_BYTES = 24 * CACHE_LINE };
    prefetch_bytes(run, sizeof *run);
    prefetch_bytes(run->call, sizeof *run->call);
    const char *end = (const char *)(run->buffers + run->compiled->plan->buffers.count);
    prefetch_bytes(run->scans, (size_t)ar_min(end - (const char *)run->scans, MOST_BYTES));
}

void ar_run_waves(void *run, int index, int count)
{
    worker self = {run, {index, count}, false};
    if (index > 0)
        fetch_schedule(run);
    float_mode mode = ar_enter_kernel_mode();
    for (int w = 0; w < self.run->waves->count; w++)
        if (self.run->wave_schedules[w].teams > 0)
            run_wave(&self, &self.run->waves->items[w], &self.run->wave_schedules[w]);
    if (self.run->call->accumulate)
        accumulate_outputs(&self);
    ar_restore_float_mode(mode);
}
