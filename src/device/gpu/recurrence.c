/* recurrence.c: a recurrent stage as one resident kernel, or as jobs for each step. */
#include "device/gpu/loop.h"

static int_list list_next_states(const loop_builder *build, const plan_stage *stage)
{
    int_list found = {0};
    for (int s = stage->first_step; s < stage->end_step; s++) {
        const int_list *writes = &build->loop->steps.items[s].writes;
        for (int i = 0; i < writes->count; i++)
            if (build->loop->values.items[writes->items[i]].place == PLACE_NEXT)
                AR_APPEND(build->scope, found, writes->items[i]);
    }
    return found;
}

/* Opens the section that has the states as a step finds them. */
static gpu_section *open_step(loop_builder *build, const plan_stage *stage, int_list next_states)
{
    gpu_section *section = ar_new_section(build, stage);
    for (int i = 0; i < next_states.count; i++) {
        int state = build->loop->values.items[next_states.items[i]].state;
        ar_define(build, state, FROM_STATE, build->values[state].step);
        section->widest = ar_max(section->widest, build->values[state].width);
        build->values[state].carry =
            ar_new_rows(build, build->work->program->real, build->values[state].width, true);
    }
    return section;
}

/* Has the open section carry the states on, and write them after a row's last step. */
static void end_step(loop_builder *build, int_list next_states)
{
    gpu_section *section = build->open;
    section->next_states = next_states;
    for (int i = 0; i < next_states.count; i++)
        ar_reach(build, next_states.items[i], false);
    for (int s = 0; s < build->loop->steps.count; s++) {
        const plan_step *step = &build->loop->steps.items[s];
        const gpu_section *owner =
            step->kind == STEP_FINAL ? build->values[step->reads.items[0]].section : NULL;
        if (owner && owner->stage == section->stage)
            AR_APPEND(build->scope, section->sinks, ((section_sink){step, {NONE}}));
    }
}

/* The wide section may have gained copies for the stage to read, so it goes only now. */
static void launch_wide_section(loop_builder *build)
{
    build->open = build->wide;
    ar_close_section(build);
    ar_new_section(build, NULL);
}

static void reach_terms(loop_builder *build, const plan_step *step)
{
    for (int t = 0; t < step->terms.count; t++) {
        ar_reach(build, step->terms.items[t].value, true);
        build->open->widest =
            ar_max(build->open->widest, build->values[step->terms.items[t].value].width);
    }
}

static void add_results(loop_builder *build, resident_product *product)
{
    const plan_step *step = product->step;
    AR_APPEND(build->scope, build->open->items, ((section_item){NONE, product}));
    product->first_result = build->value_count;
    for (int r = 0; r < step->results.count; r++) {
        const plan_result *result = &step->results.items[r];
        int bare = ar_add_value(build, build->values[result->value].width, step->wanted);
        ar_define(build, bare, FROM_PRODUCT, step);
        bool adds = result->addend != NONE;
        ar_add_instruction(
            build, step,
            (plan_instruction){
                adds ? ANYRNN_ADD : FN_COPY, result->value, 1 + adds, {bare, result->addend}, 0});
    }
}

static int add_bytes(loop_builder *build, int64_t rows, int64_t row_bytes)
{
    return ar_add_array(build->work, (gpu_array){HOME_SCRATCH, ANYRNN_BOOL, EXTENT_ROWS,
                                                 .rows = rows, .pitch = row_bytes});
}

static void add_packed(loop_builder *build, const gpu_layout *layout, resident_product *product)
{
    product_sizes sizes = ar_product_sizes(build, layout, product);
    product_tiling tiling = product->tiling;
    if (ar_is_opencl(build->work->program))
        product->packed =
            add_bytes(build, sizes.results * ar_round_up(sizes.width, sizes.slice),
                      ar_type_bytes(build->work->program->real) * 4 * tiling.chunks * tiling.down);
    else
        product->packed =
            add_bytes(build, sizes.results * layout->members * sizes.slice, sizes.depth_bytes);
}

static gpu_kernel *add_packer(loop_builder *build, output_set wanted)
{
    return ar_add_job(build, JOB_KERNEL, wanted)->kernel = AR_NEW(build->scope, gpu_kernel, 1);
}

static bool has_reduction(const loop_builder *build, const plan_stage *stage)
{
    bool found = false;
    for (int s = stage->first_step; s < stage->end_step; s++)
        for (int i = 0; i < build->loop->steps.items[s].instructions.count; i++)
            found |= ar_is_reduction(build->loop->steps.items[s].instructions.items[i].function);
    return found;
}

/* One kernel stores the terms, and the next begins with the product. That deals out the columns to
 * many blocks, so it can't go on to a reduction. */
static void add_step_product(loop_builder *build, const plan_stage *stage,
                             resident_product *product)
{
    add_packed(build, &product->layout, product);
    int64_t pitch = 4 * ar_depth_in_quads(build, product->step);
    product->terms = ar_new_rows(build, build->work->program->real, pitch, true);
    build->work->arrays.items[product->terms.array].rows = product->layout.rows;
    reach_terms(build, product->step);
    AR_APPEND(build->scope, build->open->items, ((section_item){NONE, product, true}));
    ar_close_section(build);
    build->open->step_product = product;
    add_results(build, product);
    if (has_reduction(build, stage))
        ar_close_section(build);
}

static void add_steps(loop_builder *build, const plan_stage *stage, output_set wanted,
                      resident_product *products)
{
    job_list body = {0};
    int first_draft = build->drafts.count;
    int_list next_states = list_next_states(build, stage);
    build->body = &body;
    open_step(build, stage, next_states);
    for (int s = stage->first_step; s < stage->end_step; s++) {
        const plan_step *step = &build->loop->steps.items[s];
        if (step->kind == STEP_FUSED)
            ar_add_instructions(build, step);
        else if (ar_is_opencl(build->work->program))
            add_step_product(build, stage, products++);
        else
            ar_add_product(build, step);
    }
    if (body.count == 0)
        ar_close_section(build);
    end_step(build, next_states);
    build->drafts.items[first_draft].finishing = build->open;
    build->body = NULL;
    int end_draft = build->drafts.count;
    launch_wide_section(build);
    for (int d = first_draft; d < end_draft; d++)
        if (ar_step_product(&build->drafts.items[d]))
            build->drafts.items[d].packer = add_packer(build, wanted);
    ar_add_job(build, JOB_STEPS, wanted)->body = body;
}

static void add_resident(loop_builder *build, const plan_stage *stage, output_set wanted,
                         gpu_layout layout, resident_product *products)
{
    int_list next_states = list_next_states(build, stage);
    gpu_section *section = open_step(build, stage, next_states);
    section->is_resident = true;
    resident_product *product = products;
    for (int s = stage->first_step; s < stage->end_step; s++) {
        if (build->loop->steps.items[s].kind == STEP_FUSED) {
            ar_add_instructions(build, &build->loop->steps.items[s]);
            continue;
        }
        add_packed(build, &layout, product);
        reach_terms(build, product->step);
        add_results(build, product++);
    }
    end_step(build, next_states);
    launch_wide_section(build);

    gpu_kernel *packer = product > products ? add_packer(build, wanted) : NULL;
    section->wanted = wanted;
    gpu_kernel *kernel = ar_draft_kernel(build, section, SPAN_BATCH);
    kernel->layout = layout;
    kernel->is_resident = true;
    kernel_draft *draft = &build->drafts.items[build->drafts.count - 1];
    draft->packer = packer;
    if (layout.schedule == SCHEDULE_GRID)
        draft->offices = add_bytes(build, layout.teams, 0); /* the printer finds their size */
}

void ar_add_recurrence(loop_builder *build, const plan_stage *stage)
{
    resident_product *products =
        AR_NEW(build->scope, resident_product, stage->end_step - stage->first_step);
    int count = 0;
    output_set wanted = 0;
    for (int s = stage->first_step; s < stage->end_step; s++) {
        const plan_step *step = &build->loop->steps.items[s];
        wanted |= step->wanted;
        if (step->kind == STEP_PRODUCT)
            products[count++].step = step;
    }
    gpu_layout layout = ar_choose_layout(build, stage, products, count);
    if (layout.schedule == SCHEDULE_STEPS)
        add_steps(build, stage, wanted, products);
    else
        add_resident(build, stage, wanted, layout, products);
}
