/* print.c: a plan's tasks as text. */
#include "plan/plan.h"

static void append_buffer(text_line *line, const plan *of, int index)
{
    static const char *const homes[] = {[HOME_OUTPUT] = "output",
                                        [HOME_CONSTANTS] = "constant",
                                        [HOME_TAPE] = "tape",
                                        [HOME_SCRATCH] = "scratch"};
    const plan_buffer *buffer = &of->buffers.items[index];
    if (buffer->home == HOME_INPUT)
        ar_append_text(line, "%s", of->graph->inputs.items[buffer->index]->name);
    else if (buffer->home == HOME_VARIABLE)
        ar_append_text(line, "%s", of->graph->variables.items[buffer->index]->name);
    else
        ar_append_text(line, "%s%d", homes[buffer->home],
                       buffer->home == HOME_OUTPUT ? buffer->index : index);
}

static void append_array(text_line *line, const plan *of, const plan_array *array)
{
    if (array->buffer == NONE) {
        ar_append_text(line, "%g", array->number);
        return;
    }
    append_buffer(line, of, array->buffer);
    if (array->row)
        ar_append_text(line, "[%" PRId64 ":, %" PRId64 ":]", array->row, array->column);
    else if (array->column)
        ar_append_text(line, "[%" PRId64 ":]", array->column);
}

static void append_value(text_line *line, const plan *of, const plan_loop *loop, int index)
{
    const plan_value *value = &loop->values.items[index];
    if (value->place == PLACE_TOKENS || value->place == PLACE_UNIFORM)
        append_array(line, of, &value->array);
    else if (value->place == PLACE_NEXT)
        ar_append_text(line, "state%d'", value->state);
    else
        ar_append_text(line, "%s%d", value->place == PLACE_STATE ? "state" : "v", index);
}

static void append_values(text_line *line, const plan *of, const plan_loop *loop, const int *values,
                          int count)
{
    for (int i = 0; i < count; i++) {
        ar_append_text(line, "%s", i ? ", " : "");
        append_value(line, of, loop, values[i]);
    }
}

static void print_fused(const plan *of, const plan_loop *loop, const plan_step *step,
                        const anyrnn_report *report)
{
    text_line line = {"      fused kernel"};
    ar_print_line(report, &line);
    for (int i = 0; i < step->instructions.count; i++) {
        const plan_instruction *instruction = &step->instructions.items[i];
        ar_append_text(&line, "        ");
        append_value(&line, of, loop, instruction->result);
        ar_append_text(&line, " = %s(", ar_function_name(instruction->function));
        append_values(&line, of, loop, instruction->operands, instruction->operand_count);
        ar_append_text(&line, ")");
        ar_print_line(report, &line);
    }
}

static void print_product(const plan *of, const plan_loop *loop, const plan_step *step,
                          const anyrnn_report *report)
{
    int64_t depth = 0;
    for (int i = 0; i < step->terms.count; i++)
        depth += loop->values.items[step->terms.items[i].value].width;
    text_line line = {0};
    ar_append_text(&line, "      product %" PRId64 " -> %d x %" PRId64 " of ", depth,
                   step->results.count, loop->values.items[step->writes.items[0]].width);
    append_values(&line, of, loop, step->reads.items, step->terms.count);
    ar_print_line(report, &line);
    for (int i = 0; i < step->results.count; i++) {
        const plan_result *result = &step->results.items[i];
        ar_append_text(&line, "        ");
        append_value(&line, of, loop, result->value);
        ar_append_text(&line, " by ");
        append_array(&line, of, &result->matrix);
        if (result->addend != NONE) {
            ar_append_text(&line, " plus ");
            append_value(&line, of, loop, result->addend);
        }
        ar_print_line(report, &line);
    }
}

static void print_move(const plan *of, const plan_loop *loop, const plan_step *step,
                       const anyrnn_report *report)
{
    static const char *const kinds[] = {
        [STEP_READ] = "read",       [STEP_RANDOM] = "random",      [STEP_SHIFT] = "previous",
        [STEP_INITIAL] = "initial", [STEP_WRITE] = "write",        [STEP_FINAL] = "final",
        [STEP_TOTAL] = "total",     [STEP_OUTER] = "outer product"};
    bool in_stage = step->kind != STEP_INITIAL && step->kind != STEP_FINAL;
    text_line line = {0};
    ar_append_text(&line, "%s", in_stage ? "      " : "    ");
    if (ar_step_fills_array(step))
        append_array(&line, of, &step->array);
    append_values(&line, of, loop, step->writes.items, step->writes.count);
    ar_append_text(&line, " = %s(", kinds[step->kind]);
    append_values(&line, of, loop, step->reads.items, step->reads.count);
    if (!ar_step_fills_array(step)) {
        ar_append_text(&line, "%s", step->reads.count ? ", " : "");
        append_array(&line, of, &step->array);
    }
    ar_append_text(&line, ")");
    ar_print_line(report, &line);
}

static void print_loop(const plan *of, const plan_loop *loop, const anyrnn_report *report)
{
    for (int s = 0, stage = 0; s < loop->steps.count; s++) {
        const plan_step *step = &loop->steps.items[s];
        if (stage < loop->stages.count && loop->stages.items[stage].first_step == s) {
            text_line line = {0};
            ar_append_text(&line, "    %s",
                           loop->stages.items[stage++].recurrent ? "recurrence, step by step:"
                                                                 : "hoisted, a chunk at a time:");
            ar_print_line(report, &line);
        }
        if (step->kind == STEP_FUSED)
            print_fused(of, loop, step, report);
        else if (step->kind == STEP_PRODUCT)
            print_product(of, loop, step, report);
        else
            print_move(of, loop, step, report);
    }
}

void ar_print_task(const plan *of, const plan_task *task, const anyrnn_report *report)
{
    static const char *const operations[] = {[OP_COUNT] = "count",
                                             [OP_RANGE] = "range",
                                             [OP_TRANSPOSE] = "transpose",
                                             [OP_BROADCAST] = "copy",
                                             [OP_REDUCE] = "reduce",
                                             [OP_SLICE] = "slice",
                                             [OP_CONCAT] = "concat",
                                             [OP_GATHER] = "gather",
                                             [OP_SCATTER] = "scatter",
                                             [OP_CONTRACT] = "contraction",
                                             [OP_STRIDED_PRODUCT] = "strided product",
                                             [OP_OUTPUT] = "copy",
                                             [OP_UPDATE] = "update"};
    if (task->loop) {
        print_loop(of, task->loop, report);
        return;
    }
    text_line line = {"    "};
    append_buffer(&line, of, task->result);
    ar_append_text(&line, " = %s(", operations[task->operation->op]);
    for (int i = 0; i < task->operands.count; i++) {
        ar_append_text(&line, "%s", i ? ", " : "");
        append_buffer(&line, of, task->operands.items[i]);
    }
    ar_append_text(&line, ")");
    ar_print_line(report, &line);
}
