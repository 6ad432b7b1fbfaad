/* stream_compile.c: gives a plan's values their places in a stream, and lists its actions. */
#include "device/cpu/stream.h"

#include "device/cpu/merge.h"

/* A stream's memory starts with a line of zeros, and one for results that are only padding. */
enum { ZEROS = 0, DISCARDED = CACHE_LINE, FIRST_CONSTANT = 2 * CACHE_LINE };

typedef struct pending_matrix {
    matrix_part part;
    const float *factors;
    int action;
    int64_t offset;
} pending_matrix;

typedef struct compiler {
    ar_scope *scope;
    const plan *plan;
    const char *const *arrays;
    stream_program *program;
    char *constants;
    int64_t constants_used;
    AR_LIST(pending_matrix) matrices;

    const plan_loop *loop;
    stream_place *places;    /* by value */
    int *uses;               /* likewise, for merging */
    const plan_step **leads; /* by step: the product that it has taken in, or NULL */
    bool *is_lead;           /* by step */
} compiler;

static void require(const compiler *pass, bool holds)
{
    if (!holds)
        AR_RAISE(pass->scope, ANYRNN_UNSUPPORTED,
                 "the cell works on whole sequences, expected one that takes a step at a time");
}

/* With one row, that serves for every step. */
static stream_place claim_rows(compiler *pass, int64_t lines, int64_t rows)
{
    int64_t offset = ar_claim(&pass->program->memory_bytes, ar_times(lines * LINE, rows), LINE);
    if (pass->program->memory_bytes >= AR_TOO_LARGE / 2)
        AR_RAISE(pass->scope, ANYRNN_INVALID_ARGUMENT,
                 "the sizes are too large: the byte count of a stream overflows");
    return (stream_place){offset, rows > 1 ? lines * LINE : 0, LINE};
}

static stream_place place_uniform(compiler *pass, const plan_value *value)
{
    int64_t offset = ar_claim(&pass->constants_used, ar_float_lines(value->width) * LINE, LINE);
    float *row = (float *)(pass->constants + offset);
    bool fills_line = value->width == 1;
    require(pass, ar_is_constant(pass->plan, &value->array));
    for (int64_t i = 0; i < (fills_line ? LINE_FLOATS : value->width); i++)
        row[i] = ar_constant_at(pass->plan, pass->arrays, &value->array, 0, fills_line ? 0 : i);
    return (stream_place){offset, 0, LINE};
}

/* For each value, the next state that is a plain copy of it and can lend it its rows; or NONE. */
static int *find_lenders(const compiler *pass)
{
    const plan_value *values = pass->loop->values.items;
    int *lenders = AR_NEW(pass->scope, int, pass->loop->values.count);
    for (int v = 0; v < pass->loop->values.count; v++)
        lenders[v] = NONE;
    for (int s = 0; s < pass->loop->steps.count; s++) {
        const plan_step *step = &pass->loop->steps.items[s];
        for (int i = 0; i < step->instructions.count; i++) {
            const plan_instruction *each = &step->instructions.items[i];
            const plan_value *to = &values[each->result];
            const plan_value *from = &values[each->operands[0]];
            if (each->function == FN_COPY && to->place == PLACE_NEXT &&
                from->place == PLACE_CHUNK && to->width == from->width)
                lenders[each->operands[0]] = each->result;
        }
    }
    return lenders;
}

static stream_place place_value(compiler *pass, const plan_value *value)
{
    int64_t lines = ar_float_lines(value->width);
    require(pass, value->place != PLACE_TOKENS);
    switch (value->place) {
    case PLACE_UNIFORM:
        return place_uniform(pass, value);
    case PLACE_STATE:
        return claim_rows(pass, lines, STREAM_CHUNK + 1);
    case PLACE_NEXT: /* comes after its state */
        return (stream_place){ar_row_offset(&pass->places[value->state], 1), lines * LINE, LINE};
    default:
        return claim_rows(pass, lines, value->place == PLACE_CHUNK ? STREAM_CHUNK : 1);
    }
}

static void place_values(compiler *pass)
{
    const plan_value *values = pass->loop->values.items;
    int count = pass->loop->values.count;
    const int *lenders = find_lenders(pass);
    pass->places = AR_NEW(pass->scope, stream_place, count);
    for (int v = 0; v < count; v++) {
        if (lenders[v] == NONE)
            pass->places[v] = place_value(pass, &values[v]);
        pass->places[v].advance = values[v].width > 1 ? LINE : 0;
    }
    for (int v = 0; v < count; v++)
        if (lenders[v] != NONE)
            pass->places[v] = pass->places[lenders[v]];
}

/* Nothing looks ahead in time, so a pass may run on through several stages. */
static void add_action(compiler *pass, stream_action action, bool is_whole)
{
    stream_program *program = pass->program;
    int count = program->passes.count;
    if (is_whole || count == 0 || program->passes.items[count - 1].is_whole)
        AR_APPEND(pass->scope, program->passes,
                  ((stream_pass){program->actions.count, 0, is_whole}));
    AR_APPEND(pass->scope, program->actions, action);
    program->passes.items[program->passes.count - 1].end = program->actions.count;
}

static void add_instruction(compiler *pass, const plan_instruction *planned)
{
    const plan_value *values = pass->loop->values.items;
    int64_t width = values[planned->result].width;
    stream_action action = {
        pass->program->kernels->routine_for(planned->function), ar_float_lines(width),
        pass->places[planned->result],
        .mix = {planned->function, width, values[planned->operands[0]].width, planned->start}};
    for (int i = 0; i < planned->operand_count; i++)
        action.operands[i] = pass->places[planned->operands[i]];
    if (planned->function != FN_COPY || action.result.offset != action.operands[0].offset)
        add_action(pass, action, false);
}

static void add_fused_step(compiler *pass, const plan_step *step)
{
    merged_list merged = ar_merge_instructions(pass->scope, pass->loop, step, pass->uses);
    for (int i = 0; i < merged.count; i++)
        add_instruction(pass, &merged.items[i]);
}

static stream_place line_of(stream_place place, int64_t line)
{
    place.offset += line * LINE;
    return place;
}

/* All but the step's first product add to its results so far. */
static const product_line *list_lines(const compiler *pass, const matrix_part *part,
                                      int64_t panel_count, bool is_first)
{
    int64_t each = ar_float_lines(part->width);
    int64_t count = panel_count * pass->program->kernels->panel_lines;
    product_line *lines = AR_NEW(pass->scope, product_line, count);
    for (int64_t i = 0; i < count; i++) {
        lines[i] = (product_line){{.offset = ZEROS}, {.offset = DISCARDED}};
        if (i / each >= part->step->results.count)
            continue;
        const plan_result *result = &part->step->results.items[i / each];
        int addend = is_first ? result->addend : result->value;
        if (part->lead)
            addend = part->lead->step->results.items[i / each].addend;
        lines[i].result = line_of(pass->places[result->value], i % each);
        if (addend != NONE)
            lines[i].addend = line_of(pass->places[addend], i % each);
    }
    return lines;
}

/* Returns where the quantised term is. */
static stream_place add_quantiser(compiler *pass, stream_place term, int64_t depth,
                                  const float *factors, bool is_whole)
{
    int64_t lines = ar_float_lines(depth);
    stream_action action = {
        pass->program->kernels->quantise,
        lines,
        claim_rows(pass, 1 + ar_divide_up(lines, 2), is_whole ? STREAM_CHUNK : 1),
        {term},
        .factors = factors};
    add_action(pass, action, false);
    return action.result;
}

static void add_product(compiler *pass, const matrix_part *part, stream_place term, bool is_first,
                        bool recurrent)
{
    stream_program *program = pass->program;
    stream_product product = ar_size_product(program, part);
    product.lines = list_lines(pass, part, product.panel_count, is_first);
    int64_t bytes = ar_times(product.panel_count, product.panel_bytes);
    bool is_whole = !recurrent;
    const float *factors = NULL;
    if (program->weights == ANYRNN_INT8) {
        factors = ar_balance_depths(pass->scope, part);
        term = add_quantiser(pass, term, part->depth, factors, is_whole);
    }
    pending_matrix matrix = {*part, factors, program->actions.count,
                             ar_claim(&program->panel_bytes, bytes, LINE)};
    AR_APPEND(pass->scope, pass->matrices, matrix);
    stream_action action = {program->multiply->one_row, .operands = {term}, .product = product};
    if (part->lead)
        action.operands[1] = pass->places[part->lead->step->terms.items[0].value];
    add_action(pass, action, is_whole);
}

static const matrix_part *whole_part(const compiler *pass, const plan_step *step, int64_t width)
{
    plan_term term = step->terms.items[0];
    matrix_part *part = AR_NEW(pass->scope, matrix_part, 1);
    *part = (matrix_part){pass->plan, pass->arrays, step,
                          width,      term.depth,   pass->loop->values.items[term.value].width};
    return part;
}

static void add_product_step(compiler *pass, const plan_step *step, bool recurrent)
{
    const plan_value *values = pass->loop->values.items;
    require(pass, ar_is_constant(pass->plan, &step->results.items[0].matrix));
    matrix_part part = {pass->plan, pass->arrays, step, values[step->results.items[0].value].width};
    int s = (int)(step - pass->loop->steps.items);
    if (pass->is_lead[s])
        return;
    if (pass->leads[s])
        part.lead = whole_part(pass, pass->leads[s], part.width);
    for (int t = 0; t < step->terms.count; t++) {
        plan_term term = step->terms.items[t];
        int64_t depth = values[term.value].width;
        int64_t most = pass->program->weights == ANYRNN_INT8 ? DEEPEST_INT8 : depth;
        for (int64_t done = 0; done < depth; done += most) {
            part.first = term.depth + done;
            part.depth = ar_min(most, depth - done);
            add_product(pass, &part, line_of(pass->places[term.value], done / LINE_FLOATS),
                        t == 0 && done == 0, recurrent);
            part.lead = NULL;
        }
    }
}

static void add_link(compiler *pass, link_list *links, const plan_step *step, int value,
                     buffer_home home)
{
    require(pass, step->array.buffer != NONE);
    const plan_buffer *buffer = &pass->plan->buffers.items[step->array.buffer];
    require(pass, buffer->home == home && (buffer->index > 0) == (step->kind == STEP_INITIAL));
    stream_link link = {pass->places[value], buffer->index, step->array.column,
                        pass->loop->values.items[value].width};
    AR_APPEND(pass->scope, *links, link);
}

static void add_step(compiler *pass, const plan_step *step, bool recurrent)
{
    stream_program *program = pass->program;
    if (step->kind == STEP_READ)
        add_link(pass, &program->reads, step, step->writes.items[0], HOME_INPUT);
    else if (step->kind == STEP_WRITE)
        add_link(pass, &program->writes, step, step->reads.items[0], HOME_OUTPUT);
    else if (step->kind == STEP_PRODUCT)
        add_product_step(pass, step, recurrent);
    else if (step->kind == STEP_FUSED)
        add_fused_step(pass, step);
    else
        require(pass, false);
}

/* The result of `step` that makes `value`, or NULL. */
static const plan_result *result_for(const plan_step *step, int value)
{
    for (int r = 0; r < step->results.count; r++)
        if (step->results.items[r].value == value)
            return &step->results.items[r];
    return NULL;
}

static int count_reads(const plan_loop *loop, int value)
{
    int count = 0;
    for (int s = 0; s < loop->steps.count; s++)
        for (int i = 0; i < loop->steps.items[s].reads.count; i++)
            count += loop->steps.items[s].reads.items[i] == value;
    return count;
}

/* If `early` is a shallow product that makes the addends of `step` and nothing else, returns it
 * with its results in their order. */
static const plan_step *as_lead(const compiler *pass, const plan_step *early, const plan_step *step)
{
    enum { DEEPEST_LEAD = 8 };
    const plan_value *values = pass->loop->values.items;
    int count = step->results.count;
    if (early->kind != STEP_PRODUCT || early->terms.count != 1 || early->results.count != count ||
        values[early->terms.items[0].value].width > DEEPEST_LEAD)
        return NULL;
    plan_step *lead = AR_NEW(pass->scope, plan_step, 1);
    lead->terms = early->terms;
    for (int r = 0; r < count; r++) {
        const plan_result *result = &step->results.items[r];
        const plan_result *made = result_for(early, result->addend);
        if (!made || count_reads(pass->loop, made->value) > 1 ||
            values[made->value].place != PLACE_CHUNK ||
            values[made->value].width != values[result->value].width)
            return NULL;
        AR_APPEND(pass->scope, lead->results, *made);
    }
    return lead;
}

/* Storing a hoisted product of a few inputs costs more than multiplying them at each step. */
static void find_leads(compiler *pass)
{
    const plan_loop *loop = pass->loop;
    pass->leads = AR_NEW(pass->scope, const plan_step *, loop->steps.count);
    pass->is_lead = AR_NEW(pass->scope, bool, loop->steps.count);
    for (int i = 1; i < loop->stages.count && pass->program->weights != ANYRNN_INT8; i++) {
        const plan_stage *before = &loop->stages.items[i - 1], *stage = &loop->stages.items[i];
        if (before->recurrent || !stage->recurrent)
            continue;
        for (int s = stage->first_step; s < stage->end_step; s++) {
            const plan_step *step = &loop->steps.items[s];
            for (int e = before->first_step; step->kind == STEP_PRODUCT && e < before->end_step;
                 e++) {
                const plan_step *lead = as_lead(pass, &loop->steps.items[e], step);
                if (lead) {
                    pass->leads[s] = lead;
                    pass->is_lead[e] = true;
                }
            }
        }
    }
}

static void add_loop(compiler *pass, const plan_loop *loop)
{
    const plan_step *steps = loop->steps.items;
    pass->loop = loop;
    pass->uses = AR_NEW(pass->scope, int, loop->values.count);
    place_values(pass);
    find_leads(pass);
    for (int s = 0; s < loop->steps.count && steps[s].kind == STEP_INITIAL; s++)
        add_link(pass, &pass->program->states, &steps[s], steps[s].writes.items[0], HOME_INPUT);
    for (int i = 0; i < loop->stages.count; i++)
        for (int s = loop->stages.items[i].first_step; s < loop->stages.items[i].end_step; s++)
            add_step(pass, &steps[s], loop->stages.items[i].recurrent);
}

static void reserve_constants(compiler *pass, const plan_wave *wave)
{
    int64_t bytes = FIRST_CONSTANT;
    for (int t = 0; t < wave->count; t++) {
        const plan_loop *loop = wave->items[t].loop;
        require(pass, loop && !loop->reverse);
        for (int v = 0; v < loop->values.count; v++)
            if (loop->values.items[v].place == PLACE_UNIFORM)
                bytes += ar_float_lines(loop->values.items[v].width) * LINE;
    }
    pass->program->constants = pass->constants = AR_NEW(pass->scope, char, bytes);
    pass->program->constant_bytes = pass->program->memory_bytes = bytes;
    pass->constants_used = FIRST_CONSTANT;
}

static void pack_matrices(const compiler *pass)
{
    stream_program *program = pass->program;
    if (ar_memory_reserve(&program->panels, program->panel_bytes, "packed parameters",
                          &pass->scope->error) != ANYRNN_OK)
        ar_escape(pass->scope);
    for (int i = 0; i < pass->matrices.count; i++) {
        const pending_matrix *matrix = &pass->matrices.items[i];
        char *panels = program->panels.bytes + matrix->offset;
        ar_pack_product(pass->scope, program, &matrix->part, matrix->factors, panels);
        program->actions.items[matrix->action].product.panels = panels;
    }
}

void ar_compile_stream(ar_scope *scope, const plan *of, const char *const *arrays,
                       stream_program *program)
{
    compiler pass = {.scope = scope, .plan = of, .arrays = arrays, .program = program};
    program->multiply = program->weights == ANYRNN_INT8      ? &program->kernels->int8
                        : program->weights == ANYRNN_FLOAT16 ? &program->kernels->float16
                                                             : &program->kernels->float32;
    require(&pass, of->parts[PART_MAIN].count == 1);
    const plan_wave *wave = &of->parts[PART_MAIN].items[0];
    reserve_constants(&pass, wave);
    for (int t = 0; t < wave->count; t++)
        add_loop(&pass, wave->items[t].loop);
    pack_matrices(&pass);
}
