/* explain.c: a call's schedule as text. */
#include "device/cpu/run.h"

static void append_split(text_line *line, const cpu_run *run, const plan_task *task,
                         const wave_schedule *wave)
{
    const task_schedule *schedule = &run->tasks[task->id];
    ar_append_text(line, "lanes=%" PRId64 " team=%d chunk=%" PRId64, schedule->jobs,
                   wave->team_size, schedule->chunk_rows);
}

void ar_summarize_schedule(const cpu_run *run, text_line *line)
{
    text_line split = {0};
    double longest = -1;
    for (int w = 0; w < run->waves->count; w++) {
        for (int t = 0; t < run->waves->items[w].count; t++) {
            const plan_task *task = &run->waves->items[w].items[t];
            if (run->tasks[task->id].ns <= longest)
                continue;
            longest = run->tasks[task->id].ns;
            split = (text_line){" "};
            append_split(&split, run, task, &run->wave_schedules[w]);
        }
    }
    ar_append_text(line, "%s threads=%d%s", run->compiled->device->isa->name, run->threads,
                   split.text);
}

void ar_print_schedule(const cpu_run *run, const anyrnn_report *report)
{
    text_line line = {"  cpu "};
    ar_summarize_schedule(run, &line);
    ar_print_line(report, &line);
    for (int w = 0; w < run->waves->count; w++) {
        for (int t = 0; t < run->waves->items[w].count; t++) {
            const plan_task *task = &run->waves->items[w].items[t];
            ar_append_text(&line, "  wave %d: ", w + 1);
            if (task->loop) {
                ar_append_text(&line, "%sloop over %" PRId64 " tokens, ",
                               task->loop->reverse ? "reverse " : "",
                               run->scans[task->loop->scan->id].count);
                append_split(&line, run, task, &run->wave_schedules[w]);
            } else {
                ar_append_text(&line, "whole arrays");
            }
            ar_print_line(report, &line);
            ar_print_task(run->compiled->plan, task, report);
        }
    }
}
