/* explain.c: schedules and jobs as text, and the list of schedules that a user gives. */
#include "device/gpu/work.h"

static const char *const schedule_names[SCHEDULE_COUNT] = {"block", "cluster", "grid", "steps"};

anyrnn_status ar_read_schedules(const char *list, gpu_target *target, anyrnn_error *error)
{
    for (const char *next = list ? list : "block,cluster,grid,steps";; next++) {
        size_t length = strcspn(next, ",");
        int found = 0;
        while (found < SCHEDULE_COUNT && (strlen(schedule_names[found]) != length ||
                                          strncmp(schedule_names[found], next, length) != 0))
            found++;
        if (found == SCHEDULE_COUNT)
            return AR_INVALID(
                error,
                "schedules (or ANYRNN_SCHEDULES) is \"%s\", expected any of block, cluster, "
                "grid and steps, separated by commas",
                list);
        target->allows[found] = true;
        next += length;
        if (*next == '\0')
            return ANYRNN_OK;
    }
}

text_line ar_schedules_text(const gpu_target *target)
{
    text_line names = {0};
    for (int i = 0; i < SCHEDULE_COUNT; i++)
        if (target->allows[i])
            ar_append_text(&names, "%s%s", names.text[0] ? "," : "", schedule_names[i]);
    return names;
}

static void append_schedule(text_line *line, const gpu_job *job)
{
    const gpu_layout *layout = job->kernel ? &job->kernel->layout : NULL;
    if (layout)
        ar_append_text(line, "%s blocks=%d rows=%d threads=%d%s", schedule_names[layout->schedule],
                       layout->members, layout->rows, layout->threads,
                       layout->has_tags ? " tagged" : "");
    else
        ar_append_text(line, "%s launches=%d", schedule_names[SCHEDULE_STEPS], job->body.count);
    for (int j = 0; j < job->body.count; j++) {
        const gpu_kernel *kernel = job->body.items[j].kernel;
        if (kernel && kernel->multiplies)
            ar_append_text(line, " blocks=%d rows=%d threads=%d", kernel->layout.members,
                           kernel->layout.rows, kernel->layout.threads);
    }
}

void ar_summarize_work(const gpu_work *work, text_line *line)
{
    if (!ar_is_opencl(work->program))
        ar_append_text(line, "sm_%d ", work->program->target->architecture);
    ar_append_text(line, "jobs=%d", work->jobs.count);
    for (int j = 0; j < work->jobs.count; j++) {
        if (ar_is_recurrence(&work->jobs.items[j])) {
            ar_append_text(line, " ");
            append_schedule(line, &work->jobs.items[j]);
            return;
        }
    }
}

static void append_job(text_line *line, const gpu_job *job)
{
    static const char *const kinds[] = {[JOB_TABLES] = "list the tokens",
                                        [JOB_CLEAR] = "clear padding",
                                        [JOB_TOTAL] = "finish a total",
                                        [JOB_CONVERT] = "convert a matrix",
                                        [JOB_ROUND] = "deliver a sum",
                                        [JOB_PAD_MATRIX] = "pad a matrix",
                                        [JOB_PAD_TERMS] = "pad terms",
                                        [JOB_OPERATION] = "whole arrays",
                                        [JOB_STRIDED_PRODUCT] = "strided product"};
    if (ar_is_recurrence(job)) {
        ar_append_text(line, "recurrence: ");
        append_schedule(line, job);
    } else if (job->kind == JOB_PRODUCT) {
        ar_append_text(line, "%sproduct %" PRId64 " by %" PRId64,
                       job->product.is_outer ? "outer " : "", job->product.depth,
                       job->product.width);
    } else if (job->kind == JOB_KERNEL) {
        ar_append_text(line, job->kernel->is_packer ? "pack matrices"
                             : !job->task->loop     ? "contraction"
                                                    : "fused kernel");
    } else {
        ar_append_text(line, "%s", kinds[job->kind]);
    }
    if (job->kernel)
        ar_append_text(line, " (k%d)", job->kernel->source);
}

void ar_print_work(const gpu_work *work, const anyrnn_report *report)
{
    text_line line = {"  gpu "};
    ar_summarize_work(work, &line);
    ar_print_line(report, &line);
    const wave_list *waves = &work->program->plan->parts[work->variant.part];
    for (int w = 0; w < waves->count; w++) {
        for (int t = 0; t < waves->items[w].count; t++) {
            const plan_task *task = &waves->items[w].items[t];
            ar_append_text(&line, "  wave %d: task %d, %s", w + 1, task->id,
                           !task->loop           ? "whole arrays"
                           : task->loop->reverse ? "reverse loop"
                                                 : "loop");
            ar_print_line(report, &line);
            ar_print_task(work->program->plan, task, report);
        }
    }
    for (int j = 0; j < work->jobs.count; j++) {
        const gpu_job *job = &work->jobs.items[j];
        ar_append_text(&line, "  job %d, lane %d, task %d: ", j, job->lane, job->task->id);
        append_job(&line, job);
        for (int lane = 0; lane < LANE_COUNT; lane++)
            if (job->awaited[lane] != NONE)
                ar_append_text(&line, ", after job %d", job->awaited[lane]);
        ar_print_line(report, &line);
    }
}
