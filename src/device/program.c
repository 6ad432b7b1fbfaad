/* program.c: compiling graphs for a device, and checking each call before the device sees it. */
#include "base/sizes.h"
#include "base/threads.h"
#include "base/types.h"
#include "device/device.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

struct anyrnn_program {
    ar_scope scope;
    uint64_t serial;
    text_line name;
    anyrnn_device *device;
    const plan *plan;
    executable *compiled;
};

static anyrnn_status check_value(const anyrnn_graph *graph, const char *list, int64_t index,
                                 const node *value, anyrnn_error *error)
{
    if (value && value->graph == graph && !value->scan)
        return ANYRNN_OK;
    return AR_INVALID(error,
                      "%s[%" PRId64 "] is %s, expected a value of this graph outside any scan",
                      list, index,
                      !value                  ? "NULL"
                      : value->graph == graph ? "inside a scan"
                                              : "from another graph");
}

static anyrnn_status check_list(const char *name, const void *list, int64_t count,
                                anyrnn_error *error)
{
    if (count < 0 || count > INT_MAX / 4)
        return AR_INVALID(error, "the count of %s is %" PRId64 ", expected 0 to %d", name, count,
                          INT_MAX / 4);
    if (count > 0 && !list)
        return AR_INVALID(error, "%s is NULL, expected a list of %" PRId64, name, count);
    return ANYRNN_OK;
}

static anyrnn_status check_outputs(const anyrnn_graph *graph, const char *name, node *const *values,
                                   int64_t count, anyrnn_error *error)
{
    AR_TRY(check_list(name, values, count, error));
    for (int64_t i = 0; i < count; i++)
        AR_TRY(check_value(graph, name, i, values[i], error));
    return ANYRNN_OK;
}

static anyrnn_status check_update(const anyrnn_graph *graph, const anyrnn_update *updates,
                                  int64_t index, anyrnn_error *error)
{
    const node *variable = updates[index].variable;
    const node *value = updates[index].value;
    AR_TRY(check_value(graph, "the variable of updates", index, variable, error));
    AR_TRY(check_value(graph, "the value of updates", index, value, error));
    if (variable->op != OP_VARIABLE)
        return AR_INVALID(error,
                          "updates[%" PRId64 "].variable is not a variable, expected one "
                          "from anyrnn_variable",
                          index);
    if (!ar_same_shape(&variable->shape, &value->shape))
        return AR_INVALID(error, "the update of %s has shape %s, expected %s", variable->name,
                          ar_shape_text(graph, &value->shape).text,
                          ar_shape_text(graph, &variable->shape).text);
    for (int64_t i = 0; i < index; i++)
        if (updates[i].variable == variable)
            return AR_INVALID(error, "%s is updated twice, expected once", variable->name);
    return ANYRNN_OK;
}

static anyrnn_status check_options(const anyrnn_graph *graph, const anyrnn_program_options *options,
                                   anyrnn_error *error)
{
    AR_TRY(check_outputs(graph, "outputs", options->outputs, options->output_count, error));
    AR_TRY(check_outputs(graph, "deferred", options->deferred, options->deferred_count, error));
    AR_TRY(check_list("updates", options->updates, options->update_count, error));
    if (options->update_count > 0 && (options->deferred_count > 0 || options->frozen))
        return AR_INVALID(error, "updates and %s are both given, expected one or the other",
                          options->frozen ? "frozen" : "deferred");
    if (options->output_count + options->deferred_count + options->update_count == 0)
        return AR_INVALID(error, "the program has no outputs or updates, expected at least one");
    for (int64_t i = 0; i < options->update_count; i++)
        AR_TRY(check_update(graph, options->updates, i, error));
    for (int i = 0; options->frozen && i < graph->variables.count; i++)
        if (!options->frozen[i])
            return AR_INVALID(error, "frozen[%d] (%s) is NULL, expected an array", i,
                              graph->variables.items[i]->name);
    return ANYRNN_OK;
}

static anyrnn_status build(anyrnn_program *program, const anyrnn_graph *graph,
                           const anyrnn_program_options *options, anyrnn_error *error)
{
    ar_scope *scope = &program->scope;
    if (setjmp(scope->escape))
        return ar_scope_status(scope, error);
    const device_table *table = program->device->table;
    ar_append_text(&program->name, "%s", options->name ? options->name : "graph");
    program->plan = ar_make_plan(scope, graph, options, table->is_gpu);
    program->compiled = table->compile(program->device, scope, program->plan);
    device_call setup = {PART_SETUP, WANTED_ALWAYS, AR_NEW(scope, int64_t, graph->dimensions.count),
                         .variables = (void *const *)options->frozen};
    return table->set_up(program->compiled, &setup, error);
}

anyrnn_status anyrnn_program_compile(anyrnn_device *device, const anyrnn_graph *graph,
                                     const anyrnn_program_options *options,
                                     anyrnn_program **program, anyrnn_error *error)
{
    static atomic_uint_least64_t programs_made;
    AR_REQUIRE(error, program);
    *program = NULL;
    AR_TRY(anyrnn_graph_status(graph, error));
    anyrnn_program_options given;
    AR_TRY(ar_read_struct("options", options, &given, sizeof given, error));
    AR_TRY(check_options(graph, &given, error));

    anyrnn_program *made = calloc(1, sizeof *made);
    if (!made)
        return AR_NO_MEMORY(error, sizeof *made, "a program");
    made->serial = atomic_fetch_add(&programs_made, 1) + 1;
    anyrnn_status status = ar_device_acquire(device, &made->device, error);
    if (status == ANYRNN_OK)
        status = build(made, graph, &given, error);
    if (status == ANYRNN_OK)
        *program = made;
    else
        anyrnn_program_destroy(made);
    return status;
}

void anyrnn_program_destroy(anyrnn_program *program)
{
    if (!program)
        return;
    if (program->compiled)
        program->device->table->destroy(program->compiled);
    anyrnn_device_close(program->device);
    ar_scope_release(&program->scope);
    free(program);
}

static text_line dimensions_text(const anyrnn_graph *graph, const int64_t *dimensions)
{
    text_line line = {0};
    for (int i = 0; i < graph->dimensions.count; i++)
        ar_append_text(&line, " %s=%" PRId64, graph->dimensions.items[i], dimensions[i]);
    return line;
}

static anyrnn_status read_launch(const anyrnn_device *device, const anyrnn_launch *given,
                                 anyrnn_launch *launch, anyrnn_error *error)
{
    if (!given)
        return ANYRNN_OK;
    if (!device->table->is_gpu)
        return AR_INVALID(error, "launch is given, expected NULL: the device is %s",
                          device->info.name);
    AR_TRY(ar_read_struct("launch", given, launch, sizeof *launch, error));
    return ar_check_range("launch.workspace_bytes", launch->workspace_bytes, 0, INT64_MAX, error);
}

/* The call may point at `launch`. */
static anyrnn_status read_call(const anyrnn_program *program, const anyrnn_run *run, plan_part part,
                               device_call *call, anyrnn_launch *launch, anyrnn_error *error)
{
    AR_REQUIRE(error, program);
    anyrnn_run given;
    AR_TRY(ar_read_struct("run", run, &given, sizeof given, error));
    const anyrnn_graph *graph = program->plan->graph;
    AR_TRY(check_list("dimensions", given.dimensions, graph->dimensions.count, error));
    for (int i = 0; i < graph->dimensions.count; i++)
        AR_TRY(
            ar_check_range(graph->dimensions.items[i], given.dimensions[i], 0, INT64_MAX, error));
    for (int b = 0; b < program->plan->buffers.count; b++) {
        const plan_buffer *buffer = &program->plan->buffers.items[b];
        int64_t elements = ar_element_count(&buffer->shape, given.dimensions);
        if (ar_times(elements, ar_type_bytes(buffer->type)) == AR_TOO_LARGE)
            return AR_INVALID(error,
                              "the sizes are too large: with%s, an array of shape %s overflows, "
                              "expected under 2^60 bytes",
                              dimensions_text(graph, given.dimensions).text,
                              ar_shape_text(graph, &buffer->shape).text);
    }
    *call = (device_call){part,
                          WANTED_ALWAYS,
                          given.dimensions,
                          given.inputs,
                          given.variables,
                          given.outputs,
                          given.accumulate,
                          .tape = given.tape,
                          .launch = given.launch ? launch : NULL};
    return read_launch(program->device, given.launch, launch, error);
}

static anyrnn_status check_leaf(const plan *of, const device_call *call, const node *leaf,
                                int buffer, const void *array, anyrnn_error *error)
{
    if (array || leaf->is.optional ||
        !(of->buffers.items[buffer].wanted[call->part] & call->wanted) ||
        ar_element_count(&leaf->shape, call->dimensions) == 0)
        return ANYRNN_OK;
    return AR_INVALID(error, "%s is NULL, expected an array of shape %s", leaf->name,
                      ar_shape_text(of->graph, &leaf->shape).text);
}

/* Also finds which outputs are wanted. */
static anyrnn_status check_arrays(const plan *of, device_call *call, anyrnn_error *error)
{
    const node_list *inputs = &of->graph->inputs;
    const node_list *variables = &of->graph->variables;
    AR_TRY(check_list("outputs", call->outputs, of->output_counts[call->part], error));
    for (int i = 0; i < of->output_counts[call->part]; i++)
        call->wanted |= call->outputs[i] ? ar_output_bit(i) : 0;

    AR_TRY(check_list("inputs", call->inputs, inputs->count, error));
    for (int i = 0; i < inputs->count; i++)
        AR_TRY(check_leaf(of, call, inputs->items[i], i, call->inputs[i], error));
    if (of->frozen)
        return call->variables ? AR_INVALID(error, "variables is given, expected NULL: the program "
                                                   "is frozen")
                               : ANYRNN_OK;
    AR_TRY(check_list("variables", call->variables, variables->count, error));
    for (int i = 0; i < variables->count; i++)
        AR_TRY(check_leaf(of, call, variables->items[i], inputs->count + i, call->variables[i],
                          error));
    return ANYRNN_OK;
}

static anyrnn_status run_part(const anyrnn_program *program, device_call *call, anyrnn_error *error)
{
    const anyrnn_device *device = program->device;
    if (!device->logs)
        return device->table->run(program->compiled, call, error);

    text_line schedule = {0};
    device_call logged = *call;
    logged.schedule = &schedule;
    int64_t start = ar_nanoseconds();
    AR_TRY(device->table->run(program->compiled, &logged, error));
    double microseconds = (double)(ar_nanoseconds() - start) / 1e3;

    const anyrnn_graph *graph = program->plan->graph;
    text_line sizes = dimensions_text(graph, call->dimensions);
    fprintf(stderr, "anyrnn: %s %s%s %s %s %s %.1f us\n", device->info.name, program->name.text,
            sizes.text, ar_type_name(graph->type), call->part == PART_MAIN ? "forward" : "backward",
            schedule.text, microseconds);
    return ANYRNN_OK;
}

static anyrnn_status check_tape_given(const plan *of, const anyrnn_tape *tape, anyrnn_error *error)
{
    if (!tape && of->output_counts[PART_DEFERRED] > 0)
        return AR_INVALID(error, "tape is NULL, expected one: the program has deferred outputs");
    if (tape && of->output_counts[PART_DEFERRED] == 0)
        return AR_INVALID(error,
                          "tape is given, expected NULL: the program has no deferred outputs");
    return ANYRNN_OK;
}

anyrnn_status anyrnn_program_run(const anyrnn_program *program, const anyrnn_run *run,
                                 anyrnn_error *error)
{
    device_call call;
    anyrnn_launch launch;
    AR_TRY(read_call(program, run, PART_MAIN, &call, &launch, error));
    AR_TRY(check_tape_given(program->plan, call.tape, error));
    AR_TRY(check_arrays(program->plan, &call, error));
    anyrnn_tape *tape = call.tape;
    if (!tape)
        return run_part(program, &call, error);

    int dimensions = program->plan->graph->dimensions.count;
    tape->program = 0;
    AR_TRY(ar_memory_reserve(&tape->dimensions, dimensions * (int64_t)sizeof(int64_t), "a tape",
                             error));
    for (int i = 0; i < dimensions; i++)
        ((int64_t *)tape->dimensions.bytes)[i] = call.dimensions[i];
    AR_TRY(run_part(program, &call, error));
    tape->program = program->serial;
    tape->name = program->name;
    return ANYRNN_OK;
}

static anyrnn_status check_tape_fits(const anyrnn_program *program, const device_call *call,
                                     anyrnn_error *error)
{
    const anyrnn_tape *tape = call->tape;
    if (!tape || !tape->program)
        return AR_INVALID(error, "tape %s, expected that of this call's forward call",
                          tape ? "holds no forward call" : "is NULL");
    if (tape->program != program->serial && strcmp(tape->name.text, program->name.text) != 0)
        return AR_INVALID(error,
                          "tape is from another program or layer, or a call with other options: "
                          "\"%s\", expected \"%s\"",
                          tape->name.text, program->name.text);
    if (tape->program != program->serial)
        return AR_INVALID(error, "tape is from another program or layer, or from before a freeze, "
                                 "expected that of this call's forward call");
    const anyrnn_graph *graph = program->plan->graph;
    const int64_t *recorded = (const int64_t *)tape->dimensions.bytes;
    for (int i = 0; i < graph->dimensions.count; i++)
        if (call->dimensions[i] != recorded[i])
            return AR_INVALID(error, "%s is %" PRId64 ", expected %" PRId64 " as on the tape",
                              graph->dimensions.items[i], call->dimensions[i], recorded[i]);
    return ANYRNN_OK;
}

anyrnn_status anyrnn_program_resume(const anyrnn_program *program, const anyrnn_run *run,
                                    anyrnn_error *error)
{
    device_call call;
    anyrnn_launch launch;
    AR_TRY(read_call(program, run, PART_DEFERRED, &call, &launch, error));
    if (program->plan->output_counts[PART_DEFERRED] == 0)
        return AR_INVALID(error, "the program has no deferred outputs, expected some to resume");
    AR_TRY(check_tape_fits(program, &call, error));
    AR_TRY(check_arrays(program->plan, &call, error));
    return run_part(program, &call, error);
}

anyrnn_status anyrnn_program_explain(const anyrnn_program *program, const anyrnn_run *run,
                                     anyrnn_report *report, anyrnn_error *error)
{
    device_call given;
    anyrnn_launch launch;
    anyrnn_report copy;
    AR_TRY(read_call(program, run, PART_MAIN, &given, &launch, error));
    AR_TRY(ar_read_struct("report", report, &copy, sizeof copy, error));
    copy.scratch_bytes = copy.tape_bytes = 0;
    for (plan_part part = PART_MAIN; part < PART_COUNT; part++) {
        if (part == PART_DEFERRED && program->plan->output_counts[part] == 0)
            break;
        text_line heading = {0};
        ar_append_text(&heading, "%s %s", part == PART_MAIN ? "forward" : "backward",
                       program->name.text);
        ar_print_line(&copy, &heading);
        device_call call = {part, ~(output_set)0, given.dimensions, .inputs = given.inputs,
                            .launch = given.launch};
        AR_TRY(program->device->table->explain(program->compiled, &call, &copy, error));
    }
    ar_write_struct(report, &copy, sizeof copy);
    return ANYRNN_OK;
}
