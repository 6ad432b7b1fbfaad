/* kernels.c: prints the three kinds of kernel: over all tokens, for one step, and resident. */
#include "device/gpu/printer.h"

/* Far enough ahead for memory to answer. */
enum { STEPS_ANNOUNCED = 4, STRETCH_STEPS = 1024 };

static void print_section(printer *out, const gpu_section *section)
{
    out->section = section;
    ar_print_items(out);
    ar_print_sinks(out);
}

static const char *over_tokens(printer *out, const gpu_section *section)
{
    print_section(out, section);
    return ar_format(out->scope,
                     "for (i64 first = in.scan.first_token + at.team * ROWS; first < "
                     "token_end(FORM, &in.scan); "
                     "first += at.teams * ROWS) {\n"
                     "const token t = token_numbered(FORM, &in.scan, first + at.row);\n"
                     "%sif (at.works) {\n%s}\n}\nconst bool has_totals = in.scan.chunk > 0;\n%s",
                     ar_text(out->temporaries), ar_text(out->body), ar_text(out->totals));
}

static const char *over_rows(const printer *out, const char *text)
{
    return ar_format(
        out->scope,
        "for (i64 first = at.team * ROWS; first < in.scan.batch; "
        "first += at.teams * ROWS) {\n"
        "const sequence s = sequence_of(FORM, &in.scan, first + at.row, at.has_row);\n%s}\n",
        text);
}

/* ---- States */

static int state_of(const printer *out, int next)
{
    return out->build->loop->values.items[next].state;
}

static void print_cut(printer *out, source_text *to, int state, const char *gap)
{
    int name = out->build->values[state].name;
    if (out->build->scan.form == FORM_RAGGED_WITH_RESETS)
        ar_print(out->scope, to, "EACH(v%d) v%d[i] = is_cut(%s, %d) ? 0 : v%d[i];\n", name, name,
                 gap, out->build->loop->values.items[state].ignores_first_reset, name);
}

static void print_initial_states(printer *out, source_text *to, int_list next_states)
{
    for (int i = 0; i < next_states.count; i++) {
        int state = state_of(out, next_states.items[i]);
        ar_print_initial(out, to, out->build->values[state].step, out->build->values[state].name,
                         "s");
        print_cut(out, to, state, "entry_gap(&in.scan, s)");
    }
    if (out->build->scan.form != FORM_DENSE)
        return;
    ar_print(out->scope, to, "if (in.scan.chunk > 0) {\n");
    for (int i = 0; i < next_states.count; i++)
        ar_print_carry(out, to, state_of(out, next_states.items[i]), false);
    ar_print(out->scope, to, "}\n");
}

/* `next_names` has the number of each state's next value. */
static void print_carries(printer *out, int_list next_states, const int *next_names)
{
    for (int i = 0; i < next_states.count; i++) {
        int state = state_of(out, next_states.items[i]);
        int name = out->build->values[state].name;
        AR_PRINT(out, body, "EACH(v%d) v%d[i] = v%d[i];\n", name, name, next_names[i]);
        print_cut(out, &out->body, state, "exit_gap(&in.scan, t)");
    }
}

static int *obtain_next_states(printer *out, int_list next_states)
{
    int *names = AR_NEW(out->scope, int, next_states.count);
    for (int i = 0; i < next_states.count; i++)
        names[i] = ar_obtain(out, next_states.items[i]);
    return names;
}

static void name_states(printer *out, int_list next_states, source_text *declared_in)
{
    for (int i = 0; i < next_states.count; i++)
        ar_name(out, state_of(out, next_states.items[i]), declared_in);
}

/* After a row's last step in this chunk. */
static void print_finals(printer *out, source_text *to, const gpu_section *last)
{
    ar_print(out->scope, to, "if (s.end_step == s.length) {\n");
    for (int i = 0; i < last->sinks.count; i++)
        if (last->sinks.items[i].step->kind == STEP_FINAL)
            ar_print_final(out, to, last->sinks.items[i].step);
    ar_print(out->scope, to, "} else {\n");
    for (int i = 0; out->build->scan.form == FORM_DENSE && i < last->next_states.count; i++)
        ar_print_carry(out, to, state_of(out, last->next_states.items[i]), true);
    ar_print(out->scope, to, "}\n");
}

static void print_state_copies(printer *out, int_list next_states)
{
    for (int i = 0; i < next_states.count; i++)
        ar_print_copies(out, state_of(out, next_states.items[i]));
}

/* ---- One step. Finishing the step before in the same kernel saves a launch. */

static void print_turn_of_step(printer *out, const kernel_draft *draft)
{
    int_list next_states = draft->finishing->next_states;
    AR_PRINT(out, body, "t = token_at(FORM, &in.scan, s, in.scan.step - 1);\n");
    out->step = "in.scan.step - 1";
    print_section(out, draft->finishing);
    const int *next_names = obtain_next_states(out, next_states);
    out->section = draft->section;
    name_states(out, next_states, &out->temporaries);
    AR_PRINT(out, body, "if (in.scan.step == in.scan.first_step) {\n");
    print_initial_states(out, &out->body, next_states);
    AR_PRINT(out, body, "} else {\n");
    print_carries(out, next_states, next_names);
    AR_PRINT(out, body, "}\nif (in.scan.step == s.end_step)\n");
    print_finals(out, &out->body, draft->finishing);
}

static const char *for_one_step(printer *out, const kernel_draft *draft)
{
    if (draft->finishing)
        print_turn_of_step(out, draft);
    AR_PRINT(out, body, "t = token_at(FORM, &in.scan, s, in.scan.step);\n");
    out->step = "in.scan.step";
    if (draft->finishing)
        print_state_copies(out, draft->finishing->next_states);
    print_section(out, draft->section);
    return over_rows(out, ar_format(out->scope, "token t;\n%sif (at.works) {\n%s}\n",
                                    ar_text(out->temporaries), ar_text(out->body)));
}

/* ---- Resident */

static bool has_exchange(const printer *out, const kernel_draft *draft)
{
    return draft->packer || (draft->section->reduces && ar_reductions_exchange(out));
}

/* Statements about `t`, for another token. */
static const char *with_token(const printer *out, const char *token, source_text text)
{
    return text.text ? ar_format(out->scope, "{\nconst token t = %s;\n%s}\n", token, text.text)
                     : "";
}

/* Fetches stand outside the branch. Within it, the compiler may load into spare registers, and then
 * wait at its end for the loads, only to copy them. */
static const char *lull_text(const printer *out)
{
    const lull_texts *lull = &out->lull;
    const char *far =
        ar_format(out->scope, "token_at(FORM, &in.scan, s, step + %d)", STEPS_ANNOUNCED);
    return ar_format(out->scope,
                     "if (at.works) {\n%s}\nahead = token_at(FORM, &in.scan, s, step + 1);\n%s"
                     "if (at.works) {\n%s%s%s}\n",
                     ar_text(lull->loads), with_token(out, "ahead", lull->fetches),
                     with_token(out, "token_at(FORM, &in.scan, s, step - 1)", lull->late_stores),
                     ar_text(lull->stores), with_token(out, far, lull->announcements));
}

static const char *resident(printer *out, const kernel_draft *draft)
{
    const gpu_section *section = out->section = draft->section;
    source_text rows = {0};
    name_states(out, section->next_states, &out->setup);
    print_initial_states(out, &rows, section->next_states);

    out->lull.has_passed = !has_exchange(out, draft);
    AR_PRINT(out, body, "if (at.works) {\n");
    print_section(out, section);
    const int *next_names = obtain_next_states(out, section->next_states);
    AR_PRINT(out, body, "%sif (t.is_real) {\n", ar_text(out->lull.holds));
    print_carries(out, section->next_states, next_names);
    AR_PRINT(out, body, "}\n}\n");

    /* A token's gaps are fetched a step ahead. Totals are handed in after each stretch, or a long
     * sequence's would lose digits. */
    ar_print(
        out->scope, &rows,
        "const int begin = in.scan.first_step, end = latest_end(FORM, &in.scan, first, ROWS);\n"
        "token ahead = token_at(FORM, &in.scan, s, begin);\n%s"
        "bool has_totals = in.scan.chunk > 0;\n"
        "ROLLED\nfor (int step = begin; step < end; step++) {\n"
        "const token t = FORM == RAGGED_WITH_RESETS ? ahead : token_at(FORM, &in.scan, s, "
        "step);\n%s%s%s%s"
        "if ((u32)step %% %d == %d) {\n%shas_totals = true;\n}\n}\n%s%s",
        with_token(out, "ahead", out->lull.fetches), ar_text(out->temporaries),
        ar_text(out->lull.before), lull_text(out), ar_text(out->body), STRETCH_STEPS,
        STRETCH_STEPS - 1, ar_text(out->totals),
        with_token(out, "token_at(FORM, &in.scan, s, end - 1)", out->lull.late_stores),
        ar_text(out->totals));
    print_finals(out, &rows, section);
    return over_rows(out, rows.text);
}

void ar_print_kernel(const loop_builder *build, const kernel_draft *draft)
{
    static const char *const forms[] = {"DENSE", "RAGGED", "RAGGED_WITH_RESETS"};
    static const char *const schedules[] = {"BLOCK", "CLUSTER", "GRID"};
    printer out = {build, build->scope, draft->kernel, draft->packer != NULL};
    const char *offices =
        draft->offices == NONE ? "0" : ar_argument(&out, (gpu_view){draft->offices}, ACCESS_AMEND);
    const char *loops = draft->kernel->is_resident ? resident(&out, draft)
                        : draft->section->stage    ? for_one_step(&out, draft)
                                                   : over_tokens(&out, draft->section);
    int64_t office_bytes = 0;
    if (draft->offices != NONE)
        build->work->arrays.items[draft->offices].pitch = office_bytes =
            CACHE_LINE + (draft->kernel->layout.has_tags ? 4 : 2) * out.mailbox_bytes;

    const gpu_layout *layout = &draft->kernel->layout;
    const char *meeting = out.mailboxes > 0 ? "MEET();\n" : "";
    ar_finish_kernel(
        &out, ar_format(out.scope,
                        "enum { SCHEDULE = %s, THREADS = %d, LANES = %d, VECTOR = %d, ROWS = %d, "
                        "MEMBERS = %d,\nMAILBOX_BYTES = %" PRId64 ", OFFICE_BYTES = %" PRId64
                        ", TAGS = %d, FORM = %s };\n"
                        "TAKE_SEAT(%s);\n%s%s%s%s",
                        schedules[layout->schedule], layout->threads, layout->lanes, layout->vector,
                        layout->rows, layout->members, out.mailbox_bytes, office_bytes,
                        layout->has_tags, forms[build->scan.form], offices, ar_text(out.setup),
                        meeting, loops, "LEAVE();\n"));
    if (draft->packer)
        ar_print_packer(build, draft);
}
