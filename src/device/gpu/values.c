/* values.c: where a loop's values come from, and the copies that carry them between jobs. */
#include "device/gpu/loop.h"

int ar_copy_kind(const loop_builder *build, anyrnn_type type, bool of_step)
{
    return (type == build->work->program->real ? COPY_EXACT : COPY_ROUNDED) +
           (of_step ? COPY_OF_STEP : 0);
}

int ar_add_value(loop_builder *build, int64_t width, output_set wanted)
{
    gpu_value *value = &build->values[build->value_count];
    *value = (gpu_value){FROM_MEMORY, width, wanted};
    for (int kind = 0; kind < COPY_KINDS; kind++)
        value->copies[kind].view.array = NONE;
    return build->value_count++;
}

/* The copy that the plan gives a saved value, or NULL. */
static value_copy *saved_copy(const loop_builder *build, int value)
{
    if (value >= build->loop->values.count ||
        build->loop->values.items[value].place != PLACE_TOKENS)
        return NULL;
    anyrnn_type type =
        build->work->arrays.items[build->loop->values.items[value].array.buffer].type;
    return &build->values[value].copies[ar_copy_kind(build, type, false)];
}

static void note_uses(const loop_builder *build, const plan_step *step)
{
    for (int i = 0; i < step->reads.count; i++) {
        gpu_value *read = &build->values[step->reads.items[i]];
        read->uses++;
        read->write = step->kind == STEP_WRITE ? step : read->write;
    }
    for (int i = 0; step->kind == STEP_INITIAL && i < step->writes.count; i++)
        build->values[step->writes.items[i]].step = step;
}

void ar_list_values(loop_builder *build)
{
    const plan_loop *loop = build->loop;
    int count = loop->values.count;
    for (int i = 0; i < loop->stages.count; i++) {
        plan_stage stage = loop->stages.items[i];
        for (int s = stage.first_step; s < stage.end_step; s++)
            count +=
                loop->steps.items[s].results.count * (stage.recurrent ? 2 * MOST_PRODUCT_PARTS : 1);
    }
    build->values = AR_NEW(build->scope, gpu_value, count);
    for (int v = 0; v < loop->values.count; v++) {
        const plan_value *planned = &loop->values.items[v];
        ar_add_value(build, planned->width, planned->wanted);
        build->has_long_rows |= planned->width > LONGEST_REGISTER_ROW;
        if (planned->place == PLACE_UNIFORM)
            build->values[v].source = FROM_UNIFORM;
        value_copy *saved = saved_copy(build, v);
        if (saved)
            *saved =
                (value_copy){build->work->program->rows[planned->array.buffer], .ends_row = true};
    }
    for (int s = 0; s < loop->steps.count; s++)
        note_uses(build, &loop->steps.items[s]);
}

/* In a ragged scan, finding a token's position would hold up every step of a recurrence. */
bool ar_loads_afresh(const loop_builder *build, const gpu_value *value, const gpu_section *in)
{
    bool needs_position = value->source == FROM_RANDOM ||
                          (value->source == FROM_READ && value->step->is.layout != LAYOUT_HELD);
    return value->source < FROM_INSTRUCTION &&
           !(needs_position && in->stage && build->scan.form != FORM_DENSE);
}

static void add_item(loop_builder *build, gpu_section *section, int index)
{
    const gpu_value *value = &build->values[index];
    AR_APPEND(build->scope, section->items, ((section_item){index, NULL}));
    section->wanted |= value->wanted;
    section->widest = ar_max(section->widest, value->width);
}

/* The section that stores a new copy: its own, or else the wide one, which loads it to do that. */
static const gpu_section *maker_of(loop_builder *build, int index)
{
    if (build->values[index].section)
        return build->values[index].section;
    gpu_section *open = build->open;
    build->open = build->wide;
    ar_reach(build, index, false);
    add_item(build, build->wide, index);
    build->open = open;
    return build->wide;
}

gpu_value *ar_define(loop_builder *build, int value, value_source source, const plan_step *step)
{
    gpu_value *defined = &build->values[value];
    defined->source = source;
    defined->step = step;
    if (source >= FROM_INSTRUCTION)
        defined->section = build->open;
    if (source == FROM_INSTRUCTION)
        add_item(build, build->open, value);
    value_copy *saved = saved_copy(build, value);
    if (saved)
        saved->maker = maker_of(build, value);
    return defined;
}

void ar_define_load(loop_builder *build, const plan_step *step)
{
    value_source source = step->kind == STEP_READ     ? FROM_READ
                          : step->kind == STEP_RANDOM ? FROM_RANDOM
                                                      : FROM_SHIFT;
    gpu_value *value = ar_define(build, step->writes.items[0], source, step);
    if (source != FROM_READ)
        return;
    const gpu_program *program = build->work->program;
    anyrnn_type type = ar_view_type(build, ar_view_of(&step->array));
    value->is_rounded = type == program->operand;
    /* Products can read a dense sequence where it lies. */
    value_copy *copy = &value->copies[ar_copy_kind(build, type, false)];
    if (type == program->operand && build->scan.form == FORM_DENSE &&
        ar_has_scan_layout(build, step) && !ar_needs_padding(build, step->array.pitch) &&
        copy->view.array == NONE)
        copy->view = ar_view_of(&step->array);
}

gpu_view ar_new_rows(loop_builder *build, anyrnn_type type, int64_t width, bool of_step)
{
    gpu_array rows = {HOME_SCRATCH, type, of_step ? EXTENT_STEPS : EXTENT_TOKENS,
                      .scan = build->loop->scan, .pitch = ar_padded_width(width)};
    return (gpu_view){ar_add_array(build->work, rows), 0, rows.pitch};
}

void ar_copy_values(loop_builder *build, const int *values, int count, int kind)
{
    int64_t width = 0;
    for (int i = 0; i < count; i++)
        if (build->values[values[i]].copies[kind].view.array == NONE)
            width += build->values[values[i]].width;
    if (width == 0)
        return;
    const gpu_program *program = build->work->program;
    gpu_view view = ar_new_rows(build, kind & COPY_ROUNDED ? program->operand : program->real,
                                width, kind & COPY_OF_STEP);
    for (int i = 0; i < count; i++) {
        gpu_value *value = &build->values[values[i]];
        if (value->copies[kind].view.array != NONE)
            continue;
        value->copies[kind] =
            (value_copy){view, maker_of(build, values[i]), view.offset + value->width == width};
        view.offset += value->width;
    }
}

const value_copy *ar_copy_for(const gpu_value *value, const gpu_section *in)
{
    for (int kind = 0; kind < COPY_KINDS; kind++) {
        const value_copy *copy = &value->copies[kind];
        if (copy->view.array == NONE || (copy->maker && copy->maker->order >= in->order))
            continue;
        if (!(kind & COPY_OF_STEP) || !copy->maker || copy->maker->stage == in->stage)
            return copy;
    }
    return NULL;
}

void ar_reach(loop_builder *build, int value, bool may_round)
{
    const gpu_value *reached = &build->values[value];
    if (reached->section == build->open)
        return;
    if (!ar_loads_afresh(build, reached, build->open)) {
        ar_store_value(build, value, may_round);
    } else if (reached->source == FROM_ADDEND) {
        for (int i = 0; i < reached->instruction.operand_count; i++)
            ar_reach(build, reached->instruction.operands[i], false);
    }
}

void ar_store_value(loop_builder *build, int value, bool may_round)
{
    const gpu_value *stored = &build->values[value];
    if (stored->source == FROM_MEMORY || stored->copies[COPY_EXACT].view.array != NONE)
        return;
    const gpu_program *program = build->work->program;
    bool of_step =
        build->open->stage && stored->section && stored->section->stage == build->open->stage;
    anyrnn_type type = may_round || stored->is_rounded ? program->operand : program->real;
    ar_copy_values(build, &value, 1, ar_copy_kind(build, type, of_step));
}
