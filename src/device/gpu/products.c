/* products.c: large products, and the sums and writes that end a wide stage. The plan has cut them
 * into pieces, such as an LSTM's gates; pieces that lie side by side in memory become one job
 * again. */
#include "device/gpu/loop.h"

#include <stdlib.h>

/* A result that more terms than this are added into keeps all its bits. */
enum { MOST_ROUNDED_TERMS = 4 };

static int operand_kind(const loop_builder *build)
{
    return ar_copy_kind(build, build->work->program->operand, build->body != NULL);
}

static const value_copy *operand_copy(const loop_builder *build, int value)
{
    return &build->values[value].copies[operand_kind(build)];
}

static gpu_view operand_view(const loop_builder *build, int value)
{
    return operand_copy(build, value)->view;
}

static bool follows(gpu_view next, gpu_view first, int64_t elements)
{
    return next.array == first.array && next.offset == first.offset + elements;
}

/* The whole array of a matrix, or a copy of it in the type of operands. */
static gpu_view matrix_view(loop_builder *build, plan_array matrix, output_set wanted)
{
    gpu_work *work = build->work;
    gpu_view whole = {matrix.buffer, 0, matrix.pitch};
    gpu_array copy = work->arrays.items[matrix.buffer];
    if (copy.type == work->program->operand)
        return whole;
    for (int j = work->jobs.count - 1; j >= 0 && work->jobs.items[j].task == build->task; j--) {
        gpu_job *job = &work->jobs.items[j];
        if (job->kind == JOB_CONVERT && job->a.array == whole.array &&
            job->a.pitch == whole.pitch) {
            job->wanted |= wanted;
            return job->c;
        }
    }
    copy.home = HOME_SCRATCH;
    copy.type = work->program->operand;
    gpu_job job = {JOB_CONVERT, wanted,      build->task,
                   .a = whole,  .b = {NONE}, .c = {ar_add_array(work, copy), 0, matrix.pitch}};
    AR_APPEND(build->scope, work->jobs, job);
    return job.c;
}

/* The terms from `first` on that lie side by side. Returns the one after them. */
static int find_adjacent_terms(const loop_builder *build, const plan_step *step, int first,
                               int64_t *depth)
{
    const plan_term *terms = step->terms.items;
    gpu_view start = operand_view(build, terms[first].value);
    int end = first;
    for (*depth = 0; end < step->terms.count && terms[end].depth == terms[first].depth + *depth &&
                     follows(operand_view(build, terms[end].value), start, *depth);
         end++)
        *depth += build->values[terms[end].value].width;
    return end;
}

/* One step has too few rows to fill the GPU with tiles, and cuBLAS seldom makes up for that. So the
 * depth is cut into parts, whose results the next kernel adds up. Tensor cores gain only from deep
 * parts, and only from aligned ones, since parts are not padded. */
static int count_parts(const loop_builder *build, const plan_step *step, int64_t columns)
{
    enum { TILE_ROWS = 64 };
    const gpu_program *program = build->work->program;
    if (!build->body || ar_needs_padding(build, columns))
        return 1;
    bool is_plain = !ar_uses_tensor_cores(program);
    int64_t tile_columns = is_plain ? 128 : 32;
    int64_t least_depth = is_plain ? 128 : 1024;
    int64_t depth;
    find_adjacent_terms(build, step, 0, &depth);
    int64_t tiles =
        ar_divide_up(ar_max(1, build->scan.batch), TILE_ROWS) * ar_divide_up(columns, tile_columns);
    int parts = 1;
    while (parts < MOST_PRODUCT_PARTS && depth / parts / 2 >= least_depth &&
           tiles * parts <= program->target->processors &&
           (is_plain || depth % (16 * (int64_t)parts) == 0))
        parts *= 2;
    return parts;
}

/* Adjacent results, and where they go. */
typedef struct result_run {
    const plan_result *first;
    int64_t width;
    gpu_view view;
    int parts;
    int64_t part_columns;
    bool ends_row; /* only padding follows */
} result_run;

/* `depth` counts from the term's first column. */
static gpu_job multiply_terms(loop_builder *build, const plan_step *step, result_run run, int term,
                              span depth)
{
    plan_array matrix = run.first->matrix;
    gpu_view whole = matrix_view(build, matrix, step->wanted);
    int64_t start = step->terms.items[term].depth + depth.first;
    gpu_job job = {JOB_PRODUCT, step->wanted,
                   build->task, .a = operand_view(build, step->terms.items[term].value),
                   .b = whole,  .c = run.view};
    job.product = (gpu_product){depth.count, run.width, false, run.first->transposed,
                                term > 0 || depth.first > 0};
    job.a.offset += depth.first;
    job.b.offset = run.first->transposed ? matrix.column * whole.pitch + start
                                         : start * whole.pitch + matrix.column;
    return job;
}

static void multiply_run(loop_builder *build, const plan_step *step, result_run run)
{
    for (int t = 0, end; t < step->terms.count; t = end) {
        int64_t depth;
        end = find_adjacent_terms(build, step, t, &depth);
        int parts = t == 0 ? run.parts : 1;
        gpu_job job = multiply_terms(build, step, run, t, (span){0, depth / parts});
        job.product.parts = parts;
        job.product.part_columns = run.part_columns;
        if (build->pads && parts == 1)
            ar_pad_product(build->work, &job,
                           operand_copy(build, step->terms.items[end - 1].value)->ends_row,
                           run.ends_row);
        ar_append_job(build, job);
        span rest = {depth - depth % parts, depth % parts};
        if (rest.count > 0)
            ar_append_job(build, multiply_terms(build, step, run, t, rest));
    }
}

static int by_matrix_column(const void *left, const void *right)
{
    const plan_array *a = &((const plan_result *)left)->matrix;
    const plan_array *b = &((const plan_result *)right)->matrix;
    if (a->buffer != b->buffer)
        return a->buffer - b->buffer;
    return (a->column > b->column) - (a->column < b->column);
}

/* The array that a result is headed for, if the product can write there itself. */
static gpu_view destination_of(const loop_builder *build, const plan_step *step,
                               const plan_result *result)
{
    const plan_value *planned = &build->loop->values.items[result->value];
    const gpu_value *value = &build->values[result->value];
    gpu_view view = {NONE};
    if (build->body || result->addend != NONE || ar_needs_padding(build, value->width))
        return view;
    if (planned->place == PLACE_TOKENS)
        view = build->work->program->rows[planned->array.buffer];
    else if (value->write && value->uses == 1 && build->scan.form == FORM_DENSE &&
             ar_has_scan_layout(build, value->write))
        view = ar_view_of(&value->write->array);
    if (view.array != NONE && step->terms.count > MOST_ROUNDED_TERMS &&
        ar_view_type(build, view) != build->work->program->real)
        view.array = NONE;
    return view;
}

static int find_at(loop_builder *build, int value, gpu_view view)
{
    int kind = ar_copy_kind(build, ar_view_type(build, view), build->body != NULL);
    build->values[value].copies[kind].view = view;
    return value;
}

/* `run` is of this result alone, in fresh memory. */
static void define_result(loop_builder *build, const plan_step *step, result_run run)
{
    const plan_result *result = run.first;
    gpu_value *value = &build->values[result->value];
    int bare = find_at(build, ar_add_value(build, run.width, step->wanted), run.view);
    for (int i = 1; i < run.parts; i++) {
        run.view.offset += run.part_columns;
        int part = find_at(build, ar_add_value(build, run.width, step->wanted), run.view);
        int sum = ar_add_value(build, run.width, step->wanted);
        ar_add_instruction(build, step, (plan_instruction){ANYRNN_ADD, sum, 2, {bare, part}});
        bare = sum;
    }
    bool adds = result->addend != NONE;
    value->instruction = (plan_instruction){
        adds ? ANYRNN_ADD : FN_COPY, result->value, 1 + adds, {bare, result->addend}, 0};
    if (build->body)
        ar_add_instruction(build, step, value->instruction);
    else
        ar_define(build, result->value, FROM_ADDEND, step);
}

static void copy_terms(loop_builder *build, const plan_step *step)
{
    /* A product's reads begin with its terms. */
    ar_copy_values(build, step->reads.items, step->terms.count, operand_kind(build));
    ar_close_section(build);
}

void ar_add_product(loop_builder *build, const plan_step *step)
{
    copy_terms(build, step);
    int count = step->results.count;
    plan_result results[MOST_RESULTS];
    memcpy(results, step->results.items, (size_t)count * sizeof *results);
    qsort(results, (size_t)count, sizeof *results, by_matrix_column);

    const gpu_program *program = build->work->program;
    int64_t width = build->values[results[0].value].width;
    bool rounds = !build->body && step->terms.count <= MOST_ROUNDED_TERMS;
    int parts = count_parts(build, step, count * width);
    int64_t part_columns = ar_padded_width(count * width);
    gpu_view fresh = ar_new_rows(build, rounds ? program->operand : program->real,
                                 parts * part_columns, build->body != NULL);
    gpu_view views[MOST_RESULTS];
    for (int r = 0; r < count; r++, fresh.offset += width) {
        gpu_view destination = destination_of(build, step, &results[r]);
        views[r] = destination.array != NONE ? destination : fresh;
    }
    for (int r = 0, end; r < count; r = end) {
        result_run run = {&results[r], 0, views[r], parts, part_columns};
        for (end = r; end < count && results[end].transposed == results[r].transposed &&
                      results[end].matrix.buffer == results[r].matrix.buffer &&
                      results[end].matrix.column == results[r].matrix.column + run.width &&
                      follows(views[end], run.view, run.width);
             end++)
            run.width += width;
        run.ends_row = end == count && run.view.array == fresh.array;
        multiply_run(build, step, run);
    }
    for (int r = 0; r < count; r++) {
        if (views[r].array == fresh.array)
            define_result(build, step,
                          (result_run){&results[r], width, views[r], parts, part_columns});
        else
            find_at(build, results[r].value, views[r]);
    }
}

/* ---- Sinks */

/* Outer products first, since their copies can serve the others. */
static int by_destination(const void *left, const void *right)
{
    const plan_step *a = left;
    const plan_step *b = right;
    if (a->kind != b->kind)
        return (int)b->kind - (int)a->kind;
    if (a->array.buffer != b->array.buffer)
        return a->array.buffer - b->array.buffer;
    if (a->array.column != b->array.column)
        return a->array.column < b->array.column ? -1 : 1;
    return (a->array.row > b->array.row) - (a->array.row < b->array.row);
}

/* How many of the sums from `first` on fill one block of their array between them. */
static int count_adjacent(const loop_builder *build, const plan_step *first, const plan_step *end)
{
    int64_t filled = 0;
    int64_t stride = first->kind == STEP_OUTER ? first->array.pitch : 1;
    const plan_step *step = first;
    for (; step < end && step->kind == first->kind &&
           follows(ar_view_of(&step->array), ar_view_of(&first->array), filled * stride) &&
           (step->kind != STEP_OUTER || step->reads.items[1] == first->reads.items[1]);
         step++)
        filled += build->values[step->reads.items[0]].width;
    return (int)(step - first);
}

/* Where the steps' tokens lie one after another, an earlier loop's state needs no copy. */
static bool shifts_in_place(const loop_builder *build, const gpu_value *value)
{
    if (value->source != FROM_SHIFT || build->scan.form != FORM_DENSE ||
        build->loop->scan->layout == ANYRNN_BATCH_MAJOR)
        return false;
    const plan_array *initial = &value->step->array;
    const value_copy *saved = operand_copy(build, value->step->reads.items[0]);
    return saved->view.array != NONE && !saved->maker &&
           (initial->buffer == NONE
                ? initial->number == 0
                : ar_view_type(build, ar_view_of(initial)) == build->work->program->operand);
}

static void add_outer_jobs(loop_builder *build, const plan_step *steps, int count)
{
    for (int s = 0, end; s < count; s = end) {
        int b = steps[s].reads.items[1];
        gpu_job *job = ar_add_job(build, JOB_PRODUCT, steps[s].wanted);
        job->product = (gpu_product){.width = build->values[b].width, .is_outer = true};
        job->a = operand_view(build, steps[s].reads.items[0]);
        job->b = operand_view(build, b);
        job->c = ar_view_of(&steps[s].array);
        if (shifts_in_place(build, &build->values[b])) {
            const plan_step *shift = build->values[b].step;
            job->product.shift = shift->is.reverse ? 1 : -1;
            job->b = operand_view(build, shift->reads.items[0]);
            job->initial = ar_view_of(&shift->array);
        }
        for (end = s; end < count && follows(operand_view(build, steps[end].reads.items[0]), job->a,
                                             job->product.depth);
             end++)
            job->product.depth += build->values[steps[end].reads.items[0]].width;
        ar_pad_outer(build, build->work->jobs.count - 1);
    }
}

static void add_outers(loop_builder *build, const plan_step *steps, const plan_step *end)
{
    int *columns = AR_NEW(build->scope, int, end - steps);
    for (const plan_step *first = steps; first < end;) {
        int count = count_adjacent(build, first, end);
        for (int i = 0; i < count; i++)
            columns[i] = first[i].reads.items[0];
        ar_copy_values(build, columns, count, operand_kind(build));
        if (!shifts_in_place(build, &build->values[first->reads.items[1]]))
            ar_copy_values(build, &first->reads.items[1], 1, operand_kind(build));
        first += count;
    }
    ar_close_section(build);
    for (int count; steps < end; steps += count) {
        count = count_adjacent(build, steps, end);
        add_outer_jobs(build, steps, count);
    }
}

static void add_sink(loop_builder *build, gpu_section *section, section_sink sink)
{
    AR_APPEND(build->scope, section->sinks, sink);
    section->wanted |= sink.step->wanted;
    section->widest = ar_max(section->widest, build->values[sink.step->reads.items[0]].width);
}

/* A value is written by the kernel that computes it, where that kernel knows the position. */
static void add_write(loop_builder *build, const plan_step *step)
{
    const gpu_value *value = &build->values[step->reads.items[0]];
    gpu_view view = ar_view_of(&step->array);
    anyrnn_type type = ar_view_type(build, view);
    if (follows(value->copies[ar_copy_kind(build, type, false)].view, view, 0))
        return; /* its product has written it */
    gpu_section *section = value->section;
    if (!section || (section->stage && build->scan.form != FORM_DENSE) ||
        section->sinks.count >= MOST_SECTION_ITEMS) {
        if (build->open->sinks.count >= MOST_SECTION_ITEMS)
            ar_close_section(build);
        section = build->open;
        ar_reach(build, step->reads.items[0], type != build->work->program->real);
    }
    add_sink(build, section, (section_sink){step, {NONE}});
}

/* The resident kernel that computes all the values, or NULL. */
static gpu_section *resident_maker(const loop_builder *build, const plan_step *steps, int count)
{
    gpu_section *section = build->values[steps[0].reads.items[0]].section;
    for (int i = 0; i < count; i++)
        if (build->values[steps[i].reads.items[0]].section != section)
            return NULL;
    return section && section->is_resident ? section : NULL;
}

/* A total of something that products take too is a product with ones, and may round as they do. */
static void add_totals(loop_builder *build, const plan_step *steps, int count, job_list *finishers)
{
    int64_t width = 0;
    for (int i = 0; i < count; i++)
        width += build->values[steps[i].reads.items[0]].width;
    gpu_section *resident = resident_maker(build, steps, count);
    gpu_array partials = {HOME_SCRATCH, build->work->program->real,
                          resident ? EXTENT_BATCH : EXTENT_ROWS, .scan = build->loop->scan,
                          .pitch = width};
    gpu_job job = {JOB_TOTAL, steps->wanted, build->task, .b = {NONE},
                   .c = ar_view_of(&steps->array)};
    gpu_view view = job.a = (gpu_view){ar_add_array(build->work, partials), 0, width};
    AR_APPEND(build->scope, *finishers, job);
    for (int i = 0; i < count; i++) {
        const gpu_value *value = &build->values[steps[i].reads.items[0]];
        if (!resident)
            ar_reach(build, steps[i].reads.items[0],
                     value->copies[COPY_ROUNDED].view.array != NONE);
        add_sink(build, resident ? resident : build->open, (section_sink){&steps[i], view});
        view.offset += value->width;
    }
}

void ar_add_sinks(loop_builder *build, const plan_step *steps, int count)
{
    plan_step *sorted = AR_COPY(build->scope, steps, count);
    qsort(sorted, (size_t)count, sizeof *sorted, by_destination);
    const plan_step *end = sorted + count;
    const plan_step *step = sorted;
    while (step < end && step->kind == STEP_OUTER)
        step++;
    if (step > sorted)
        add_outers(build, sorted, step);

    job_list finishers = {0};
    for (int adjacent; step < end && step->kind == STEP_TOTAL; step += adjacent) {
        adjacent = count_adjacent(build, step, end);
        add_totals(build, step, adjacent, &finishers);
    }
    for (; step < end; step++)
        add_write(build, step);
    if (finishers.count > 0)
        ar_close_section(build);
    for (int j = 0; j < finishers.count; j++)
        AR_APPEND(build->scope, build->work->jobs, finishers.items[j]);
}
