/* statements.c: prints a section's loads, arithmetic and stores, for a token `t`. */
#include "device/gpu/printer.h"

static gpu_value *value_at(const printer *out, int value)
{
    return &out->build->values[value];
}

static const gpu_array *array_of(const printer *out, gpu_view view)
{
    return &out->build->work->arrays.items[view.array];
}

/* For one of the caller's arrays. See gpu_variant. */
static bool is_plain(const printer *out, gpu_view view)
{
    return out->build->work->variant.is_plain && !ar_shape_is_fixed(array_of(out, view)->shape);
}

/* A view's element type, and how many of its elements are aligned to move as one. */
static const char *access_form(const printer *out, gpu_view view, int64_t width)
{
    const gpu_array *array = array_of(out, view);
    bool is_aligned = !ar_is_callers(array) || is_plain(out, view);
    int64_t run = is_aligned && array->type <= ANYRNN_BFLOAT16
                      ? ar_min(out->kernel->layout.vector, 16 / ar_type_bytes(array->type))
                      : 1;
    while ((width | view.pitch | view.offset) % run != 0)
        run /= 2;
    return ar_format(out->scope, "%s, %" PRId64, ar_kernel_type(array->type), run);
}

/* The array and the start of a row in it. Pieces of one of our own arrays share an argument, and so
 * the arithmetic of their addresses. */
static const char *row_place(printer *out, gpu_view view, access_kind kind, const char *row)
{
    int64_t offset = ar_is_callers(array_of(out, view)) ? 0 : view.offset;
    view.offset -= offset;
    return ar_format(out->scope, "%s + %" PRId64 ", %s * (i64)%" PRId64,
                     ar_argument(out, view, kind),
                     offset * ar_type_bytes(array_of(out, view)->type), row, view.pitch);
}

/* The arguments that find a row to read: the array, the start, the columns and the condition. */
static const char *row_to_read(printer *out, gpu_view view, int64_t width, const char *row,
                               const char *condition)
{
    const char *place = row_place(out, view, ACCESS_READ, row);
    if (ar_is_callers(array_of(out, view)))
        condition =
            ar_format(out->scope, "%s && %s", condition, ar_argument(out, view, ACCESS_READ));
    return ar_format(out->scope, "%s, c%d, %s", place, ar_columns(out, width), condition);
}

static const char *slot_in(const printer *out, gpu_view view)
{
    return array_of(out, view)->extent == EXTENT_STEPS ? "t.step_slot" : "t.slot";
}

/* The token's row in the array of a READ or a WRITE. */
static const char *position_in(const printer *out, const plan_step *step)
{
    if (ar_has_scan_layout(out->build, step))
        return "t.position";
    return step->is.layout == LAYOUT_HELD ? "t.row" : "(t.time * in.scan.batch + t.row)";
}

static const char *element(const printer *out, int value)
{
    return ar_format(out->scope, "v%d[%s]", value_at(out, value)->name,
                     value_at(out, value)->width == 1 ? "0" : "i");
}

int ar_name(printer *out, int value, source_text *declared_in)
{
    gpu_value *named = value_at(out, value);
    named->named_in = out->section;
    named->name = out->names++;
    named->is_early = !out->lull.has_passed;
    int columns = ar_columns(out, named->width);
    ar_print(out->scope, declared_in, "real v%d[COUNT_OF(c%d)];\n", named->name, columns);
    return named->name;
}

/* ---- Loads */

static source_text *load_text(printer *out)
{
    return out->lull.has_passed ? &out->lull.loads : &out->body;
}

static void print_load(printer *out, int name, gpu_view view, int64_t width, const char *row,
                       const char *condition)
{
    const char *form = access_form(out, view, width);
    const char *place = row_to_read(out, view, width, row, condition);
    if (!out->kernel->is_resident) {
        AR_PRINT(out, body, "LOAD(%s, v%d, %s);\n", form, name, place);
        return;
    }
    AR_PRINT(out, setup, "FETCHED(f%d, %s, c%d);\n", name, form, ar_columns(out, width));
    AR_PRINT(out, lull.fetches, "FETCH(f%d, %s);\n", name, place);
    AR_PRINT(out, lull.announcements, "ANNOUNCE(f%d, %s);\n", name, place);
    ar_print(out->scope, load_text(out), "UNPACK(f%d, v%d);\n", name, name);
}

static const char *exactly(const printer *out, double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    if (out->build->work->program->real == ANYRNN_FLOAT64)
        return ar_format(out->scope, "double_from(0x%" PRIx64 "UL)", bits);
    return ar_format(out->scope, "float_from(0x%" PRIx32 "U)", ar_bits_of_float((float)number));
}

/* A row of a plain array, or the number that stands for it. */
static void print_array_row(printer *out, source_text *to, const plan_array *array, int name,
                            int64_t width, const char *row, const char *condition)
{
    if (array->buffer == NONE) {
        ar_print(out->scope, to, "EACH(v%d) v%d[i] = %s;\n", name, name,
                 exactly(out, array->number));
        return;
    }
    const char *place = row_to_read(out, ar_view_of(array), width, row, condition);
    ar_print(out->scope, to, "LOAD(%s, v%d, %s);\n", access_form(out, ar_view_of(array), width),
             name, place);
}

void ar_print_initial(printer *out, source_text *to, const plan_step *step, int name,
                      const char *token)
{
    print_array_row(out, to, &step->array, name, value_at(out, step->writes.items[0])->width,
                    ar_format(out->scope, "%s.row", token),
                    ar_format(out->scope, "%s.is_real", token));
}

static void print_shift(printer *out, const gpu_value *value)
{
    const plan_step *step = value->step;
    /* Relative to the loop's direction, so that both directions have the same text. */
    const char *reverse =
        step->is.reverse == out->build->loop->reverse ? "in.scan.reverse" : "!in.scan.reverse";
    gpu_view saved = ar_copy_for(value_at(out, step->reads.items[0]), out->section)->view;
    print_load(out, value->name, saved, value->width,
               ar_format(out->scope, "neighbour_slot(t, %s)", reverse),
               ar_format(out->scope, "has_neighbour(t, %s)", reverse));
    source_text *to = load_text(out);
    ar_print(out->scope, to, "if (t.is_real && !has_neighbour(t, %s)) {\n", reverse);
    ar_print_initial(out, to, step, value->name, "t");
    ar_print(out->scope, to, "}\n");
    if (out->build->scan.form == FORM_RAGGED_WITH_RESETS)
        ar_print(out->scope, to,
                 "EACH(v%d) v%d[i] = is_cut(%s ? t.gaps[1] : t.gaps[0], %d) ? 0 : v%d[i];\n",
                 value->name, value->name, reverse, step->is.ignores_first_reset, value->name);
}

static void print_random(printer *out, const gpu_value *value)
{
    const plan_step *step = value->step;
    const char *seed = ar_argument(out, (gpu_view){step->array.buffer}, ACCESS_READ);
    const char *stream = ar_argument(out, (gpu_view){NONE, step->is.index}, ACCESS_NUMBER);
    int columns = ar_columns(out, value->width);
    ar_print(out->scope, load_text(out),
             "DRAW(v%d, %s, (u64)%s, t.time * in.scan.batch + t.row, %" PRId64 ", c%d);\n",
             value->name, seed, stream, step->array.column, columns);
}

static void print_call(printer *out, source_text *to, const gpu_value *value)
{
    const plan_instruction *instruction = &value->instruction;
    ar_print(out->scope, to, "EACH(v%d) v%d[i] = do_%s(", value->name, value->name,
             ar_function_name(instruction->function));
    for (int i = 0; i < instruction->operand_count; i++)
        ar_print(out->scope, to, "%s%s", i ? ", " : "", element(out, instruction->operands[i]));
    ar_print(out->scope, to, ");\n");
}

static void obtain_operands(printer *out, const gpu_value *value)
{
    for (int i = 0; i < value->instruction.operand_count; i++)
        ar_obtain(out, value->instruction.operands[i]);
}

int ar_obtain(printer *out, int value)
{
    const gpu_value *wanted = value_at(out, value);
    if (wanted->named_in == out->section)
        return wanted->name;
    value_source source =
        ar_loads_afresh(out->build, wanted, out->section) ? wanted->source : FROM_MEMORY;
    int name = ar_name(out, value, source == FROM_UNIFORM ? &out->setup : &out->temporaries);
    if (source == FROM_UNIFORM) {
        print_array_row(out, &out->setup, &out->build->loop->values.items[value].array, name,
                        wanted->width, "0", "true");
    } else if (source == FROM_READ) {
        print_load(out, name, ar_view_of(&wanted->step->array), wanted->width,
                   position_in(out, wanted->step), "t.is_real");
    } else if (source == FROM_RANDOM) {
        print_random(out, wanted);
    } else if (source == FROM_SHIFT) {
        print_shift(out, wanted);
    } else if (source == FROM_ADDEND) {
        obtain_operands(out, wanted);
        print_call(out, load_text(out), wanted);
    } else {
        gpu_view view = ar_copy_for(wanted, out->section)->view;
        print_load(out, name, view, wanted->width, slot_in(out, view), "t.is_real");
    }
    return name;
}

/* ---- Stores */

/* Where a value's stores go, and under what name. */
static source_text *store_text(printer *out, const gpu_value *value, const char **name)
{
    *name = ar_format(out->scope, "v%d", value->name);
    if (!out->kernel->is_resident)
        return &out->body;
    if (!out->lull.has_passed || value->is_early)
        return &out->lull.stores;
    *name = ar_format(out->scope, "held%d", out->names++);
    int columns = ar_columns(out, value->width);
    AR_PRINT(out, setup, "real %s[COUNT_OF(c%d)] = {0};\n", *name, columns);
    AR_PRINT(out, lull.holds, "EACH(%s) %s[i] = v%d[i];\n", *name, *name, value->name);
    return &out->lull.late_stores;
}

void ar_print_copies(printer *out, int value)
{
    const gpu_value *stored = value_at(out, value);
    for (int kind = 0; kind < COPY_KINDS; kind++) {
        gpu_view view = stored->copies[kind].view;
        if (view.array == NONE || stored->copies[kind].maker != out->section)
            continue;
        const char *name;
        source_text *to = store_text(out, stored, &name);
        const char *place = row_place(out, view, ACCESS_WRITE, slot_in(out, view));
        int columns = ar_columns(out, stored->width);
        ar_print(out->scope, to, "STORE(%s, %s, %s, c%d, t.is_real);\n",
                 access_form(out, view, stored->width), place, name, columns);
    }
}

static void print_output(printer *out, source_text *to, const plan_step *step, const char *name,
                         const char *row, const char *condition)
{
    gpu_view view = ar_view_of(&step->array);
    int64_t width = value_at(out, step->reads.items[0])->width;
    bool was_cleared = step->kind == STEP_WRITE && out->build->scan.form != FORM_DENSE;
    const char *array = ar_argument(out, view, was_cleared ? ACCESS_AMEND : ACCESS_WRITE);
    const char *adds = array_of(out, view)->home == HOME_OUTPUT && !is_plain(out, view)
                           ? ar_argument(out, view, ACCESS_FLAG)
                           : "false";
    int columns = ar_columns(out, width);
    ar_print(out->scope, to, "OUTPUT(%s, %s, %s, %s * (i64)%" PRId64 ", %s, c%d, %s);\n",
             access_form(out, view, width), array, adds, row, view.pitch, name, columns, condition);
}

void ar_print_final(printer *out, source_text *to, const plan_step *step)
{
    const char *name = ar_format(out->scope, "v%d", value_at(out, step->reads.items[0])->name);
    print_output(out, to, step, name, "s.row", "s.is_real");
}

static void print_total(printer *out, const section_sink *sink)
{
    const gpu_value *value = value_at(out, sink->step->reads.items[0]);
    const char *total = ar_format(out->scope, "total%d", out->names++);
    int columns = ar_columns(out, value->width);
    AR_PRINT(out, setup, "real %s[COUNT_OF(c%d)] = {0};\n", total, columns);
    const char *name;
    source_text *to = store_text(out, value, &name);
    ar_print(out->scope, to, "EACH(%s) %s[i] += t.is_real ? %s[i] : 0;\n", total, total, name);

    const char *array = ar_argument(out, sink->partials, ACCESS_AMEND);
    bool by_row = out->kernel->is_resident;
    AR_PRINT(out, totals, "OUTPUT(%s, %s, has_totals, %s * (i64)%" PRId64 ", %s, c%d, %s);\n",
             access_form(out, sink->partials, value->width), array,
             by_row ? "s.row" : "(at.team * ROWS + at.row)", sink->partials.pitch, total, columns,
             by_row ? "s.is_real" : "true");
    AR_PRINT(out, totals, "EACH(%s) %s[i] = 0;\n", total, total);
}

void ar_print_carry(printer *out, source_text *to, int state, bool stores)
{
    const gpu_value *value = value_at(out, state);
    const char *array = ar_argument(out, value->carry, ACCESS_AMEND);
    const char *form = access_form(out, value->carry, value->width);
    int columns = ar_columns(out, value->width);
    if (stores)
        ar_print(out->scope, to,
                 "STORE(%s, %s, carry_slot(&in.scan, s, 1) * %" PRId64 ", v%d, c%d, s.is_real);\n",
                 form, array, value->carry.pitch, value->name, columns);
    else
        ar_print(out->scope, to,
                 "LOAD(%s, v%d, %s, carry_slot(&in.scan, s, 0) * %" PRId64 ", c%d, s.is_real);\n",
                 form, value->name, array, value->carry.pitch, columns);
}

void ar_print_sinks(printer *out)
{
    for (int i = 0; i < out->section->sinks.count; i++) {
        const section_sink *sink = &out->section->sinks.items[i];
        if (sink->step->kind == STEP_FINAL)
            continue;
        ar_obtain(out, sink->step->reads.items[0]);
        if (sink->step->kind == STEP_TOTAL) {
            print_total(out, sink);
            continue;
        }
        const char *name;
        source_text *to = store_text(out, value_at(out, sink->step->reads.items[0]), &name);
        print_output(out, to, sink->step, name, position_in(out, sink->step), "t.is_real");
    }
}

/* ---- Arithmetic */

/* The type and the arguments that find an operand's row in memory, from a column on. */
static const char *stored_row(printer *out, int operand, int64_t column, const char **type,
                              const char **condition)
{
    gpu_view view = ar_copy_for(value_at(out, operand), out->section)->view;
    const char *array = ar_argument(out, view, ACCESS_READ);
    *type = ar_kernel_type(array_of(out, view)->type);
    *condition = ar_format(out->scope, "t.is_real && %s", array);
    return ar_format(out->scope, "%s, %s * %" PRId64 " + %" PRId64, array, slot_in(out, view),
                     view.pitch, column);
}

static void print_rearrangement(printer *out, const gpu_value *value)
{
    const plan_instruction *instruction = &value->instruction;
    int columns = ar_columns(out, value->width);
    AR_PRINT(out, body, "EACH(v%d) v%d[i] = 0;\n", value->name, value->name);
    for (int64_t i = 0, first = 0; i < instruction->operand_count; i++) {
        const char *type;
        const char *condition;
        const char *row =
            stored_row(out, instruction->operands[i], instruction->start, &type, &condition);
        int64_t end = first + value_at(out, instruction->operands[i])->width;
        AR_PRINT(out, body, "LOAD_COLUMNS(%s, v%d, %" PRId64 ", %" PRId64 ", %s, c%d, %s);\n", type,
                 value->name, first, end, row, columns, condition);
        first = end;
    }
}

static void print_reduction(printer *out, const gpu_value *value)
{
    const char *by = ar_function_name(value->instruction.function);
    const gpu_value *operand = value_at(out, value->instruction.operands[0]);
    if (out->build->has_long_rows) {
        const char *type;
        const char *condition;
        const char *row = stored_row(out, value->instruction.operands[0], 0, &type, &condition);
        AR_PRINT(out, body, "REDUCE_STORED(by_%s, v%d, %s, %s, %" PRId64 ", %s);\n", by,
                 value->name, type, row, operand->width, condition);
        return;
    }
    obtain_operands(out, value);
    int columns = ar_columns(out, operand->width);
    if (value->instruction.function != FN_SPREAD) {
        AR_PRINT(out, body, "REDUCE(by_%s, v%d, v%d, c%d);\n", by, value->name, operand->name,
                 columns);
        return;
    }
    AR_PRINT(out, body, "SPREAD(v%d, v%d, v%d, v%d, c%d);\n", value->name,
             value_at(out, out->reductions.items[ar_sum_beside(out, value)])->name, operand->name,
             value_at(out, value->instruction.operands[1])->name, columns);
}

static void print_value(printer *out, int index)
{
    const gpu_value *value = value_at(out, index);
    int function = value->instruction.function;
    if (value->source == FROM_INSTRUCTION && ar_is_reduction(function)) {
        ar_name(out, index, &out->temporaries);
        print_reduction(out, value);
        AR_APPEND(out->scope, out->reductions, index);
        return;
    }
    ar_flush_reductions(out);
    if (value->source != FROM_INSTRUCTION) {
        ar_obtain(out, index);
    } else if (ar_mixes_columns(function)) {
        ar_name(out, index, &out->temporaries);
        print_rearrangement(out, value);
    } else {
        obtain_operands(out, value);
        ar_name(out, index, &out->temporaries);
        print_call(out, &out->body, value);
    }
    ar_print_copies(out, index);
}

void ar_print_items(printer *out)
{
    for (int i = 0; i < out->section->items.count; i++) {
        const section_item *item = &out->section->items.items[i];
        if (item->only_stores_terms)
            ar_print_stored_terms(out, item->product);
        else if (item->product)
            ar_print_product(out, item->product);
        else
            print_value(out, item->value);
    }
    ar_flush_reductions(out);
}
