/* work.c: turns the tasks of one part of a plan into jobs. */
#include "device/gpu/loop.h"

#include <stdlib.h>

/* 1, 2, 3, 4, 6, 8, 12, 16, and then four for each doubling, until any GPU is full. */
int ar_batch_class(int64_t steps, int64_t batch)
{
    enum { LARGEST = 8192, ROOM_STEPS = 8 };
    if (ar_times(ar_plus(steps, ROOM_STEPS), batch) > INT32_MAX)
        return 0;
    int power = 1;
    while (power < batch && power < LARGEST)
        power *= 2;
    /* A team multiplies all its rows, real or not, so larger batches get finer classes. */
    int grain = power > 16 ? power / 8 : (int)ar_max(1, power / 4);
    return (int)ar_round_up(ar_max(1, ar_min(batch, LARGEST)), grain);
}

static void list_buffers(gpu_work *work)
{
    const plan *of = work->program->plan;
    for (int b = 0; b < of->buffers.count; b++) {
        const plan_buffer *buffer = &of->buffers.items[b];
        gpu_view rows = work->program->rows[b];
        ar_add_array(work, (gpu_array){buffer->home, work->program->types[b],
                                       buffer->scan ? EXTENT_TOKENS : EXTENT_SHAPE, &buffer->shape,
                                       buffer->scan, .pitch = rows.array == b ? rows.pitch : 0});
    }
}

/* One job makes a ragged scan's tables, for whichever of its loops a call wants. */
static void ask_for_tables(gpu_work *work, const plan_task *task)
{
    const anyrnn_scan *scan = task->loop->scan;
    int *tables = &work->tables[scan->id];
    if (work->variant.scans[scan->id].form == FORM_DENSE)
        return;
    if (*tables == NONE) {
        *tables =
            ar_add_array(work, (gpu_array){HOME_SCRATCH, ANYRNN_BOOL, EXTENT_TABLES, .scan = scan});
        gpu_job job = {JOB_TABLES, .task = task, .a = {NONE}, .b = {NONE}, .c = {*tables}};
        AR_APPEND(work->scope, work->jobs, job);
    }
    for (int j = 0; j < work->jobs.count; j++)
        if (work->jobs.items[j].c.array == *tables)
            work->jobs.items[j].wanted |= task->wanted;
}

static bool has_recurrence(const plan_loop *loop)
{
    return loop && loop->steps.count > 0 && loop->steps.items[0].kind == STEP_INITIAL;
}

static int count_recurrences(const plan_wave *wave)
{
    int count = 0;
    for (int t = 0; t < wave->count; t++)
        count += has_recurrence(wave->items[t].loop);
    return count;
}

static void add_loop(gpu_work *work, const plan_task *task, int abreast)
{
    ask_for_tables(work, task);
    int first_job = work->jobs.count;
    int first_array = work->arrays.count;
    int chunks = work->variant.scans[task->loop->scan->id].chunks;
    ar_add_loop(work, task, abreast);
    if (chunks > 1 && has_recurrence(task->loop))
        ar_split_into_chunks(work, first_job, first_array, chunks);
}

static void add_operation(gpu_work *work, const plan_task *task)
{
    gpu_job job = {JOB_OPERATION, task->wanted, task,
                   .a = {NONE},   .b = {NONE},  .c = {task->result}};
    if (task->operation->op == OP_STRIDED_PRODUCT)
        job.kind = JOB_STRIDED_PRODUCT;
    if (task->operation->op == OP_CONTRACT) {
        job.kind = JOB_KERNEL;
        job.kernel = ar_contraction_kernel(work, task);
    }
    AR_APPEND(work->scope, work->jobs, job);
}

typedef struct phased_job {
    int phase, index;
    gpu_job job;
} phased_job;

static int by_phase(const void *left, const void *right)
{
    const phased_job *a = left;
    const phased_job *b = right;
    return a->phase != b->phase ? a->phase - b->phase : a->index - b->index;
}

/* The tasks go in step from one recurrence to the next, or the first would take all the lanes. */
static void interleave(const gpu_work *work, gpu_job *jobs, int count)
{
    phased_job *sorted = AR_NEW(work->scope, phased_job, count);
    for (int j = 0, recurrences = 0; j < count; j++) {
        recurrences = j > 0 && jobs[j].task == jobs[j - 1].task ? recurrences : 0;
        sorted[j] = (phased_job){2 * recurrences + ar_is_recurrence(&jobs[j]), j, jobs[j]};
        recurrences += ar_is_recurrence(&jobs[j]);
    }
    qsort(sorted, (size_t)count, sizeof *sorted, by_phase);
    for (int j = 0; j < count; j++)
        jobs[j] = sorted[j].job;
}

static void add_wave(gpu_work *work, const plan_wave *wave)
{
    int first = work->jobs.count;
    int abreast = count_recurrences(wave);
    for (int t = 0; t < wave->count; t++) {
        const plan_task *task = &wave->items[t];
        if (task->loop) {
            add_loop(work, task, abreast);
        } else {
            add_operation(work, task);
        }
    }
    if (abreast > 1)
        interleave(work, work->jobs.items + first, work->jobs.count - first);
}

gpu_work *ar_make_work(ar_scope *scope, const gpu_program *program, gpu_variant variant)
{
    int scans = program->plan->graph->scans.count;
    scan_class *classes = AR_NEW(scope, scan_class, scans);
    gpu_work *work = AR_NEW(scope, gpu_work, 1);
    *work = (gpu_work){scope,
                       program,
                       {variant.part, variant.is_plain, classes},
                       .tables = AR_NEW(scope, int, scans)};
    for (int i = 0; i < scans; i++) {
        classes[i] = variant.scans[i];
        work->tables[i] = NONE;
    }
    list_buffers(work);
    const wave_list *waves = &program->plan->parts[variant.part];
    for (int w = 0; w < waves->count; w++)
        add_wave(work, &waves->items[w]);
    ar_order_jobs(work);
    return work;
}
