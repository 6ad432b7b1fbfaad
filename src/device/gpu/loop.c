/* loop.c: takes a loop through its stages, and cuts its arithmetic into sections. */
#include "device/gpu/loop.h"

enum { ROW_KERNEL_THREADS = 256, ROW_KERNEL_VECTOR = 4 };

gpu_job *ar_append_job(loop_builder *build, gpu_job job)
{
    job_list *jobs = build->body ? build->body : &build->work->jobs;
    AR_APPEND(build->scope, *jobs, job);
    return &jobs->items[jobs->count - 1];
}

gpu_job *ar_add_job(loop_builder *build, job_kind kind, output_set wanted)
{
    return ar_append_job(
        build, (gpu_job){kind, wanted, build->task, .a = {NONE}, .b = {NONE}, .c = {NONE}});
}

gpu_section *ar_new_section(loop_builder *build, const plan_stage *stage)
{
    gpu_section *section = AR_NEW(build->scope, gpu_section, 1);
    *section = (gpu_section){build->sections_made++, stage, .widest = 1};
    if (!stage)
        build->wide = section;
    return build->open = section;
}

gpu_kernel *ar_draft_kernel(loop_builder *build, gpu_section *section, kernel_span over)
{
    gpu_kernel *kernel = AR_NEW(build->scope, gpu_kernel, 1);
    kernel->span = over;
    AR_APPEND(build->scope, build->drafts, ((kernel_draft){kernel, section, .offices = NONE}));
    ar_add_job(build, JOB_KERNEL, section->wanted)->kernel = kernel;
    return kernel;
}

void ar_close_section(loop_builder *build)
{
    gpu_section *section = build->open;
    bool starts_step = build->body && build->body->count == 0;
    if (section->items.count + section->sinks.count == 0 && !starts_step)
        return;
    ar_draft_kernel(build, section, section->stage ? SPAN_BATCH : SPAN_TOKENS);
    ar_new_section(build, section->stage);
}

/* Slices, joins and long reductions read any column, so their operands come from earlier kernels.
 */
static void add_through_memory(loop_builder *build, const plan_step *step,
                               plan_instruction instruction)
{
    for (int i = 0; i < instruction.operand_count; i++)
        ar_store_value(build, instruction.operands[i], false);
    ar_close_section(build);
    ar_define(build, instruction.result, FROM_INSTRUCTION, step);
    if (!ar_is_reduction(instruction.function))
        return;
    build->open->reduces = true;
    build->open->widest =
        ar_min(build->values[instruction.operands[0]].width, LONGEST_REGISTER_ROW);
    ar_close_section(build);
}

void ar_add_instruction(loop_builder *build, const plan_step *step, plan_instruction instruction)
{
    int64_t operand_width = build->values[instruction.operands[0]].width;
    build->values[instruction.result].instruction = instruction;
    if (ar_goes_through_memory(build, instruction.function)) {
        add_through_memory(build, step, instruction);
        return;
    }
    /* A round's reductions stay together, since a spread needs the parts of its sum. */
    if (build->open->items.count >= MOST_SECTION_ITEMS && (build->body || !build->open->stage) &&
        !ar_is_reduction(instruction.function))
        ar_close_section(build);
    for (int i = 0; i < instruction.operand_count; i++)
        ar_reach(build, instruction.operands[i], false);
    ar_define(build, instruction.result, FROM_INSTRUCTION, step);
    build->open->widest = ar_max(build->open->widest, operand_width);
    build->open->reduces |= ar_is_reduction(instruction.function);
}

/* Odd for reductions, and past those that the instruction waits for. */
static int level_of(const loop_builder *build, const plan_step *fused,
                    const plan_instruction *instruction)
{
    int level = 0;
    for (int i = 0; i < instruction->operand_count; i++) {
        const gpu_value *operand = &build->values[instruction->operands[i]];
        if (operand->step == fused)
            level = (int)ar_max(level, ar_round_up(operand->level, 2));
    }
    return level + ar_is_reduction(instruction->function);
}

/* Reductions that don't depend on each other come together, so that they share one exchange. */
void ar_add_instructions(loop_builder *build, const plan_step *fused)
{
    int last_level = 0;
    for (int i = 0; i < fused->instructions.count; i++) {
        gpu_value *result = &build->values[fused->instructions.items[i].result];
        result->step = fused;
        result->level = level_of(build, fused, &fused->instructions.items[i]);
        last_level = (int)ar_max(last_level, result->level);
    }
    for (int level = 0; level <= last_level; level++)
        for (int i = 0; i < fused->instructions.count; i++)
            if (build->values[fused->instructions.items[i].result].level == level)
                ar_add_instruction(build, fused, fused->instructions.items[i]);
}

static void add_wide_stage(loop_builder *build, const plan_stage *stage)
{
    const plan_step *step = &build->loop->steps.items[stage->first_step];
    const plan_step *end = &build->loop->steps.items[stage->end_step];
    for (; step < end && !ar_step_fills_array(step); step++) {
        if (step->kind == STEP_FUSED)
            ar_add_instructions(build, step);
        else if (step->kind == STEP_PRODUCT)
            ar_add_product(build, step);
        else
            ar_define_load(build, step);
    }
    ar_add_sinks(build, step, (int)(end - step));
}

/* Kernels write only the real tokens of a sequence. */
static void clear_padding(loop_builder *build)
{
    for (int s = 0; build->scan.form != FORM_DENSE && s < build->loop->steps.count; s++) {
        const plan_step *step = &build->loop->steps.items[s];
        if (step->kind != STEP_WRITE)
            continue;
        gpu_job *job = ar_add_job(build, JOB_CLEAR, step->wanted);
        job->c = ar_view_of(&step->array);
        job->product.width = build->values[step->reads.items[0]].width;
    }
}

static void lay_out_row_kernel(const loop_builder *build, const kernel_draft *draft)
{
    const gpu_section *section = draft->section;
    const gpu_section *other = draft->finishing ? draft->finishing : section;
    const gpu_target *target = build->work->program->target;
    gpu_layout *layout = &draft->kernel->layout;
    if (other->step_product) {
        *layout = other->step_product->layout;
        layout->members =
            (int)ar_divide_up(ar_max(section->widest, other->widest), ar_slice_of(layout, 0));
        layout->teams = INT32_MAX / layout->members;
        draft->kernel->multiplies = true;
        return;
    }
    *layout =
        ar_row_layout(target, ar_max(section->widest, other->widest),
                      section->reduces || other->reduces, ROW_KERNEL_THREADS, ROW_KERNEL_VECTOR);
    for (int i = 0; i < section->sinks.count; i++) {
        if (section->sinks.items[i].step->kind != STEP_TOTAL)
            continue;
        /* Few teams leave few partial sums, and a fixed number of them repeats the bits. */
        draft->kernel->span = SPAN_FIXED;
        layout->teams = ar_max(1, 2 * target->processors / layout->members);
        build->work->arrays.items[section->sinks.items[i].partials.array].rows =
            layout->teams * layout->rows;
    }
}

void ar_add_loop(gpu_work *work, const plan_task *task, int abreast)
{
    const plan_loop *loop =
        ar_is_opencl(work->program) ? task->loop : ar_with_fewer_rounds(work->scope, task->loop);
    loop_builder build = {work,   work->scope, task, loop, work->variant.scans[loop->scan->id],
                          abreast};
    build.pads = ar_loop_pads(&build);
    ar_list_values(&build);
    clear_padding(&build);
    ar_new_section(&build, NULL);
    for (int i = 0; i < loop->stages.count; i++)
        (loop->stages.items[i].recurrent ? ar_add_recurrence
                                         : add_wide_stage)(&build, &loop->stages.items[i]);
    ar_close_section(&build);
    for (int i = 0; i < build.drafts.count; i++) {
        if (!build.drafts.items[i].kernel->is_resident)
            lay_out_row_kernel(&build, &build.drafts.items[i]);
        ar_print_kernel(&build, &build.drafts.items[i]);
    }
}
