/* schedule.c: chooses a call's lanes, teams and chunks from its sizes, and lays out its memory. */
#include "device/cpu/run.h"

#include <math.h>
#include <string.h>

enum {
    /* Matrices up to this size stay in a core's L1, L2 or L3 cache beside the rows. */
    L1_MATRIX_BYTES = 24 << 10,
    L2_MATRIX_BYTES = 320 << 10,
    L3_MATRIX_BYTES = 8 << 20,
    /* Rows and tokens whose arithmetic hides the fetching of matrices that don't. */
    ROWS_TO_HIDE_FETCH = 12,
    TOKENS_TO_HIDE_FETCH = 384,
    /* Up to here, packing a deep matrix costs more than it saves. */
    FEW_TOKENS = 64,
    FEW_STEPS = 4,
    MOST_CHUNKS_IN_ONE_SUM = 256,
    /* Arrays of fewer lines are likely to be in the cache. */
    LINES_WORTH_FETCHING = 2048,
};

/* The least work that pays for another lane, for another thread if it is awake, and for another
 * member of a team between barriers. */
static const double lane_ns = 20000;
static const double thread_ns = 4000;
static const double team_step_ns = 1500;
/* With this much, a member pays on any machine. */
static const double safe_team_step_ns = 12000;
/* A shorter task leaves no lag that a helper could make up. */
static const double sharing_ns = 200000;
static const double matrix_bytes_per_ns = 60;

static double loop_ns(const loop_profile *loop, const scan_tokens *scan)
{
    double bytes = (double)scan->longest * (double)loop->recurrent_bytes + (double)loop->wide_bytes;
    return (double)scan->count * loop->token_ns + bytes / matrix_bytes_per_ns;
}

/* How many shares of `each` there are in `work`: from 1 to `most`. */
static int64_t shares_in(double work, double each, int64_t most)
{
    return work >= each * (double)most ? most : ar_max(1, (int64_t)(work / each));
}

/* Depends on nothing but the program and the sizes, so that forward and backward agree. */
static void choose_groups(const cpu_run *run, const scan_profile *profile, scan_tokens *scan)
{
    const loop_profile *loop = &profile->heaviest;
    int64_t threads = ar_max(1, run->compiled->device->threads / ar_max(1, profile->abreast));
    int64_t lanes = ar_min(shares_in(loop_ns(loop, scan), lane_ns, threads), scan->batch);
    int64_t without_teams = lanes;
    if (loop->recurrent_bytes > L2_MATRIX_BYTES)
        lanes = ar_min(lanes, scan->batch / ROWS_TO_HIDE_FETCH);
    if (loop->wide_bytes > L2_MATRIX_BYTES)
        lanes = ar_min(lanes, scan->count / TOKENS_TO_HIDE_FETCH);
    lanes = ar_max(lanes, 1);
    while (lanes < without_teams && threads % lanes != 0)
        lanes--; /* so that the teams can use all threads */
    int64_t groups = lanes * ar_divide_up(scan->batch, lanes * MOST_GROUP_ROWS);
    ar_form_groups(scan, groups, lanes);
}

/* Short chunks stay in cache, but each has to fetch the hoisted matrices again. */
static int64_t chunk_target(const loop_profile *loop)
{
    if (loop->wide_bytes + loop->recurrent_bytes <= L1_MATRIX_BYTES)
        return 64;
    return loop->wide_bytes <= L3_MATRIX_BYTES ? 128 : TOKENS_TO_HIDE_FETCH;
}

static int64_t largest_team(const loop_profile *loop, const scan_tokens *scan, int threads)
{
    int64_t most = ar_min(threads, loop->widest);
    if (loop->recurrent_token_ns == 0)
        return most;
    double rows = (double)scan->count / (double)ar_max(1, ar_times(scan->longest, scan->groups));
    double step_ns = rows * loop->token_ns + (double)loop->recurrent_bytes / matrix_bytes_per_ns;
    return shares_in(step_ns, team_step_ns, most);
}

/* Where chunks don't depend on each other, threads do better with whole rows than as a team. */
static int64_t count_slices(const cpu_loop *loop, const scan_tokens *scan,
                            const task_schedule *task, int threads)
{
    if (loop->has_states || loop->partial_bytes > 0 || loop->profile.wide_bytes > L2_MATRIX_BYTES)
        return 1;
    int64_t chunks = scan->count / ar_max(1, task->chunk_rows) / scan->lanes;
    return ar_max(1, ar_min(chunks, shares_in(task->ns, thread_ns, threads) / scan->lanes));
}

static int64_t claim(int64_t *used, int64_t bytes)
{
    return ar_claim(used, bytes, LINE);
}

static void schedule_operation(cpu_run *run, const plan_task *planned, wave_schedule *wave,
                               int threads)
{
    const node *operation = planned->operation;
    task_schedule *task = &run->tasks[planned->id];
    task->ns = (double)ar_element_count(&operation->shape, run->call->dimensions) / 4;
    if (!operation->nest)
        return;
    task->ns += ar_contraction_ns(operation, run->call->dimensions);
    task->jobs = shares_in(task->ns, lane_ns, threads);
    if (operation->op == OP_STRIDED_PRODUCT)
        wave->thread_bytes = ar_max(wave->thread_bytes, ar_strided_product_bytes(run, planned));
}

/* Returns the largest team that the task could use. */
static int64_t schedule_task(cpu_run *run, const plan_task *planned, wave_schedule *wave,
                             int64_t *used, int threads)
{
    task_schedule *task = &run->tasks[planned->id];
    *task = (task_schedule){.jobs = ar_is_wanted(run, planned->wanted)};
    if (!task->jobs)
        return 1;
    if (!planned->loop) {
        schedule_operation(run, planned, wave, threads);
        return 1;
    }
    const cpu_loop *loop = &run->compiled->loops[planned->id];
    const scan_tokens *scan = &run->scans[planned->loop->scan->id];
    task->tokens = scan->count;
    task->has_few_tokens = scan->count <= FEW_TOKENS && scan->longest <= FEW_STEPS;
    task->ns = loop_ns(&loop->profile, scan);
    int64_t recurrences = ar_max(1, planned->loop->stages.count / 2); /* each has its barriers */
    task->step_ns =
        task->ns / (double)ar_max(1, ar_times(scan->longest, scan->groups)) / (double)recurrences;
    task->group_rows = scan->groups ? ar_divide_up(scan->batch, scan->groups) : 0;
    task->chunk_rows = ar_min(ar_max(chunk_target(&loop->profile), task->group_rows),
                              ar_times(task->group_rows, scan->longest));
    task->fetches_ahead = loop->profile.wide_bytes + loop->profile.recurrent_bytes > 0 &&
                          ar_times(scan->count, loop->profile.widest) >= LINES_WORTH_FETCHING;
    task->slices = count_slices(loop, scan, task, threads);
    task->jobs = scan->lanes * task->slices;
    task->prepared_offset = claim(used, loop->prepared_bytes);
    int64_t chunks = scan->count / ar_max(1, task->chunk_rows) / scan->lanes;
    task->chunks_per_subtotal = chunks > MOST_CHUNKS_IN_ONE_SUM ? (int64_t)sqrt((double)chunks) : 0;
    int64_t partials = scan->lanes - 1 + (task->chunks_per_subtotal ? scan->lanes : 0);
    task->partial_offset = claim(used, ar_times(loop->partial_bytes, partials));
    wave->prepares |= loop->prepared_bytes > 0;
    wave->gathers_partials |= loop->partial_bytes > 0 && scan->lanes > 1;
    wave->team_bytes = ar_max(wave->team_bytes, ar_team_bytes(loop, task));
    wave->thread_bytes = ar_max(wave->thread_bytes, ar_thread_bytes(loop, task));
    return task->slices > 1 ? 1 : largest_team(&loop->profile, scan, threads);
}

/* Members own whole lines, and a step waits for the one with the most. So where meeting is a good
 * part of a step, the team drops those that it can without adding to that share. */
static void trim_team(cpu_run *run, const plan_task *task, wave_schedule *wave)
{
    if (wave->team_size == 1 || run->tasks[task->id].step_ns >= safe_team_step_ns * wave->team_size)
        return;
    int64_t lines = run->compiled->loops[task->id].profile.widest;
    wave->team_size = (int)ar_divide_up(lines, ar_divide_up(lines, wave->team_size));
    run->doubtful_team = (int)ar_max(run->doubtful_team, wave->team_size);
}

/* Returns the bytes of scratch. */
static int64_t schedule_wave(cpu_run *run, const plan_wave *tasks, wave_schedule *wave, int threads)
{
    *wave = (wave_schedule){0};
    int64_t used = 0;
    int64_t team_size = 1;
    double total_ns = 0;
    double longest_ns = 0;
    const plan_task *longest = tasks->items;
    for (int t = 0; t < tasks->count; t++) {
        int64_t team = schedule_task(run, &tasks->items[t], wave, &used, threads);
        double ns = run->tasks[tasks->items[t].id].ns;
        team_size = ns > longest_ns ? team : team_size;
        longest = ns > longest_ns ? &tasks->items[t] : longest;
        longest_ns = ns > longest_ns ? ns : longest_ns;
        total_ns += ns;
    }
    int64_t major_jobs = 0;
    for (int t = 0; t < tasks->count; t++) {
        task_schedule *task = &run->tasks[tasks->items[t].id];
        task->is_minor = task->ns < longest_ns / 4;
        major_jobs += task->is_minor ? 0 : task->jobs;
    }
    if (major_jobs == 0)
        return 0;

    run->ns += total_ns;
    int64_t useful = shares_in(total_ns, thread_ns, threads);
    wave->teams = (int)ar_min(major_jobs, useful);
    wave->team_size = (int)ar_min(team_size, useful / wave->teams);
    trim_team(run, longest, wave);
    int busy = wave->teams * wave->team_size;
    wave->shares = busy > 1 && longest_ns >= sharing_ns;
    if (wave->shares)
        memset(run->offers, 0, (size_t)threads * sizeof *run->offers);
    run->threads = busy > run->threads ? busy : run->threads;
    wave->team_offset = claim(&used, ar_times(wave->team_bytes, wave->teams));
    wave->thread_offset = claim(&used, ar_times(wave->thread_bytes, busy));
    return used;
}

static int64_t buffer_bytes(const cpu_run *run, const plan_buffer *buffer)
{
    int64_t elements = ar_element_count(&buffer->shape, run->call->dimensions);
    if (!buffer->scan)
        return ar_times(elements, ar_type_bytes(buffer->type));
    return ar_times(ar_lines_of(run->compiled, elements) * LINE,
                    run->scans[buffer->scan->id].count);
}

/* An output that is added to, or that shares its work with a wanted one, is computed in scratch. */
static bool output_needs_scratch(const cpu_run *run, const plan_buffer *buffer)
{
    const device_call *call = run->call;
    if (!call->outputs || !ar_is_wanted(run, buffer->wanted[call->part]))
        return false;
    return !call->outputs[buffer->index] || (call->accumulate && call->accumulate[buffer->index]);
}

static void lay_out_buffers(cpu_run *run)
{
    const plan *planned = run->compiled->plan;
    run->constant_bytes = run->compiled->prepared_constants;
    for (int b = 0; b < planned->buffers.count; b++) {
        const plan_buffer *buffer = &planned->buffers.items[b];
        bool is_ours = buffer->part == run->call->part;
        int64_t *home = NULL;
        if (buffer->home == HOME_CONSTANTS)
            home = &run->constant_bytes;
        else if (buffer->home == HOME_TAPE)
            home = &run->tape_bytes;
        else if (is_ours && (buffer->home == HOME_SCRATCH ||
                             (buffer->home == HOME_OUTPUT && output_needs_scratch(run, buffer))))
            home = &run->scratch_bytes;

        if (home && buffer->memory_of == b) /* the extra line staggers equal buffers in the cache */
            run->offsets[b] = claim(home, buffer_bytes(run, buffer) + LINE);
        else
            run->offsets[b] = home ? run->offsets[buffer->memory_of] : NONE;
    }
}

/* Finds the tables' places in `memory`, or with NULL only their size. */
static int64_t place_tables(cpu_run *run, char *memory, int threads)
{
    const plan *planned = run->compiled->plan;
    int64_t used = 0;
    int64_t barriers = claim(&used, (threads + 1) * (int64_t)sizeof *run->barriers);
    int64_t offers = claim(&used, threads * (int64_t)sizeof *run->offers);
    int64_t scans = claim(&used, planned->graph->scans.count * (int64_t)sizeof *run->scans);
    int64_t tasks = claim(&used, planned->task_count * (int64_t)sizeof *run->tasks);
    int64_t waves = claim(&used, run->waves->count * (int64_t)sizeof *run->wave_schedules);
    int64_t offsets = claim(&used, planned->buffers.count * (int64_t)sizeof *run->offsets);
    int64_t buffers = claim(&used, planned->buffers.count * (int64_t)sizeof *run->buffers);
    if (memory) {
        run->barriers = (thread_barrier *)(memory + barriers);
        run->offers = (work_offer *)(memory + offers);
        run->scans = (scan_tokens *)(memory + scans);
        run->tasks = (task_schedule *)(memory + tasks);
        run->wave_schedules = (wave_schedule *)(memory + waves);
        run->offsets = (int64_t *)(memory + offsets);
        run->buffers = (char **)(memory + buffers);
    }
    return used;
}

static anyrnn_status measure_scans(cpu_run *run, host_memory *tables, int threads,
                                   anyrnn_error *error)
{
    const anyrnn_graph *graph = run->compiled->plan->graph;
    int64_t bytes = place_tables(run, NULL, threads);
    for (int i = 0; i < graph->scans.count; i++)
        claim(&bytes, ar_bind_scan(&(scan_tokens){0}, graph->scans.items[i], run->call));
    AR_TRY(ar_memory_reserve(tables, bytes, "the order of the rows", error));

    int64_t used = place_tables(run, tables->bytes, threads);
    for (int i = 0; i < graph->scans.count; i++) {
        const anyrnn_scan *scan = graph->scans.items[i];
        char *memory = tables->bytes + claim(&used, ar_bind_scan(&run->scans[i], scan, run->call));
        AR_TRY(ar_sort_rows(&run->scans[i], scan, run->call, memory, &run->lengths_digest, error));
        choose_groups(run, &run->compiled->scans[i], &run->scans[i]);
    }
    return ANYRNN_OK;
}

anyrnn_status ar_schedule(cpu_run *run, workspace *memory, anyrnn_error *error)
{
    const cpu_device *device = run->compiled->device;
    int threads = (int)ar_min(device->threads, device->processors);
    run->waves = &run->compiled->plan->parts[run->call->part];
    run->threads = 1;
    AR_TRY(measure_scans(run, &memory->tables, threads, error));
    lay_out_buffers(run);
    int64_t wave_bytes = 0;
    for (int w = 0; w < run->waves->count; w++)
        wave_bytes = ar_max(wave_bytes, schedule_wave(run, &run->waves->items[w],
                                                      &run->wave_schedules[w], threads));
    run->wave_offset = claim(&run->scratch_bytes, wave_bytes);
    memset(run->barriers, 0, (size_t)(run->threads + 1) * sizeof *run->barriers);
    return ANYRNN_OK;
}
