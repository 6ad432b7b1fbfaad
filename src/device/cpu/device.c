/* device.c: the CPU's entry in the device table: finds memory for a call, and starts its threads.
 */
#include "device/cpu/run.h"

#include <stdlib.h>

/* ---- Workspaces are shared by all devices, so that a model's layers don't keep one each. */

enum { SPARE_WORKSPACES = 16 };
static _Atomic(workspace *) spares[SPARE_WORKSPACES];
static atomic_int open_devices;

static void free_workspace(workspace *memory)
{
    if (!memory)
        return;
    ar_memory_release(&memory->tables);
    ar_memory_release(&memory->data);
    free(memory);
}

static workspace *take_workspace(void)
{
    for (int i = 0; i < SPARE_WORKSPACES; i++) {
        workspace *spare = atomic_exchange(&spares[i], NULL);
        if (spare)
            return spare;
    }
    return calloc(1, sizeof(workspace));
}

static void return_workspace(workspace *memory)
{
    for (int i = 0; i < SPARE_WORKSPACES && memory; i++)
        memory = atomic_exchange(&spares[i], memory);
    free_workspace(memory);
}

static const char *name_device(int index)
{
    return index == 0 ? "cpu" : NULL;
}

static anyrnn_status open_cpu(anyrnn_device *device, const anyrnn_device_options *options,
                              int ordinal, anyrnn_error *error)
{
    (void)ordinal;
    cpu_device found = {.processors = ar_processor_count(), .description = ar_processor_name()};
    found.lent = (lent_threads){options->openmp_parallel, options->openmp_thread_count,
                                options->openmp_thread_number, options->openmp_spins};
    if (!found.lent.parallel != !found.lent.count || !found.lent.parallel != !found.lent.number)
        return AR_INVALID(error, "only some of openmp_parallel, openmp_thread_count and "
                                 "openmp_thread_number are given, expected all or none");
    AR_TRY(ar_choose_isa(options->isa, &found.isa, &found.isas, error));
    found.threads =
        options->threads ? options->threads : (int)ar_min(found.processors, MOST_THREADS);
    cpu_device *cpu = malloc(sizeof *cpu);
    if (!cpu)
        return AR_NO_MEMORY(error, sizeof *cpu, "a device");
    *cpu = found;
    device->state = cpu;
    device->info = (anyrnn_device_info){.name = "cpu",
                                        .description = cpu->description.text,
                                        .isa = cpu->isa->name,
                                        .isas = cpu->isas.text,
                                        .threads = cpu->threads};
    atomic_fetch_add(&open_devices, 1);
    ar_pool_enter();
    return ANYRNN_OK;
}

static void close_cpu(anyrnn_device *device)
{
    ar_pool_leave();
    if (atomic_fetch_sub(&open_devices, 1) == 1)
        for (int i = 0; i < SPARE_WORKSPACES; i++)
            free_workspace(atomic_exchange(&spares[i], NULL));
    free(device->state);
}

static char *address_of(const cpu_run *run, const workspace *memory, int index)
{
    const device_call *call = run->call;
    const plan_buffer *buffer = &run->compiled->plan->buffers.items[index];
    int64_t offset = run->offsets[index];
    switch (buffer->home) {
    case HOME_INPUT:
        return call->inputs ? (char *)call->inputs[buffer->index] : NULL;
    case HOME_VARIABLE:
        return call->variables ? call->variables[buffer->index] : NULL;
    case HOME_CONSTANTS:
        return run->compiled->constants.bytes + offset;
    case HOME_TAPE:
        return call->tape ? call->tape->saved.bytes + offset : NULL;
    default:
        if (offset != NONE)
            return memory->data.bytes + offset;
        return buffer->home == HOME_OUTPUT && buffer->part == call->part
                   ? call->outputs[buffer->index]
                   : NULL;
    }
}

static anyrnn_status execute(cpu_run *run, workspace *memory, anyrnn_error *error)
{
    AR_TRY(ar_memory_reserve(&memory->data, run->scratch_bytes, "scratch", error));
    run->wave_scratch = memory->data.bytes + run->wave_offset;
    for (int b = 0; b < run->compiled->plan->buffers.count; b++)
        run->buffers[b] = address_of(run, memory, b);
    ar_run_threads(run);
    return ANYRNN_OK;
}

/* Schedules a call, and then does `action` with it. */
typedef anyrnn_status run_action(cpu_run *run, workspace *memory, void *context,
                                 anyrnn_error *error);

static anyrnn_status with_schedule(const executable *compiled, const device_call *call,
                                   run_action *action, void *context, anyrnn_error *error)
{
    workspace *memory = take_workspace();
    if (!memory)
        return AR_NO_MEMORY(error, sizeof *memory, "a workspace");
    cpu_run run = {.compiled = compiled, .call = call};
    anyrnn_status status = ar_schedule(&run, memory, error);
    if (status == ANYRNN_OK)
        status = action(&run, memory, context, error);
    return_workspace(memory);
    return status;
}

static anyrnn_status make_constants(cpu_run *run, workspace *memory, void *constants,
                                    anyrnn_error *error)
{
    AR_TRY(ar_memory_reserve(constants, run->constant_bytes, "constants and packed parameters",
                             error));
    AR_TRY(execute(run, memory, error));
    float_mode mode = ar_enter_kernel_mode();
    for (int part = PART_MAIN; part < PART_COUNT; part++) {
        const wave_list *waves = &run->compiled->plan->parts[part];
        for (int w = 0; w < waves->count; w++)
            for (int t = 0; t < waves->items[w].count; t++)
                if (waves->items[w].items[t].loop)
                    ar_prepare(run, &waves->items[w].items[t], true, (team_seat){0, 1});
    }
    ar_restore_float_mode(mode);
    return ANYRNN_OK;
}

static anyrnn_status set_up(executable *compiled, const device_call *call, anyrnn_error *error)
{
    return with_schedule(compiled, call, make_constants, &compiled->constants, error);
}

static void destroy(executable *compiled)
{
    ar_memory_release(&compiled->constants);
}

/* The workspace is not one of the spares, which only closing a device frees. */
void ar_evaluate_constants(ar_scope *scope, const plan *of, const void *const *variables,
                           host_memory *constants, const char **arrays)
{
    plan setup = *of;
    setup.parts[PART_MAIN] = (wave_list){0};
    cpu_device cpu = {.isa = &ar_compact_isa, .threads = 1, .processors = 1};
    executable *compiled = ar_cpu_compile(&(anyrnn_device){.state = &cpu}, scope, &setup);
    device_call call = {PART_SETUP, WANTED_ALWAYS,
                        AR_NEW(scope, int64_t, of->graph->dimensions.count),
                        .variables = (void *const *)variables};
    cpu_run run = {.compiled = compiled, .call = &call};
    workspace memory = {0};
    anyrnn_status status = ar_schedule(&run, &memory, &scope->error);
    if (status == ANYRNN_OK)
        status = make_constants(&run, &memory, &compiled->constants, &scope->error);
    for (int b = 0; status == ANYRNN_OK && b < of->buffers.count; b++)
        arrays[b] = run.buffers[b];
    *constants = compiled->constants;
    ar_memory_release(&memory.tables);
    ar_memory_release(&memory.data);
    if (status != ANYRNN_OK)
        ar_escape(scope);
}

static anyrnn_status run_with_tape(cpu_run *run, workspace *memory, void *unused,
                                   anyrnn_error *error)
{
    (void)unused;
    const device_call *call = run->call;
    if (call->tape)
        AR_TRY(ar_match_lengths(call, run->lengths_digest, error));
    if (call->tape && call->part == PART_MAIN)
        AR_TRY(ar_memory_reserve(&call->tape->saved, run->tape_bytes, "the tape", error));
    AR_TRY(execute(run, memory, error));
    if (call->schedule)
        ar_summarize_schedule(run, call->schedule);
    return ANYRNN_OK;
}

static anyrnn_status run_cpu(const executable *compiled, const device_call *call,
                             anyrnn_error *error)
{
    return with_schedule(compiled, call, run_with_tape, NULL, error);
}

static anyrnn_status fill_report(cpu_run *run, workspace *memory, void *context,
                                 anyrnn_error *error)
{
    (void)memory;
    anyrnn_report *report = context;
    if (run->scratch_bytes >= AR_TOO_LARGE || run->tape_bytes >= AR_TOO_LARGE)
        return AR_INVALID(error,
                          "the sizes are too large: the byte count of scratch or tape overflows");
    report->scratch_bytes = ar_max(report->scratch_bytes, run->scratch_bytes);
    report->tape_bytes = run->tape_bytes;
    ar_print_schedule(run, report);
    return ANYRNN_OK;
}

static anyrnn_status explain(const executable *compiled, const device_call *call,
                             anyrnn_report *report, anyrnn_error *error)
{
    return with_schedule(compiled, call, fill_report, report, error);
}

/* The byte before the memory says how far back its allocation starts. */
static anyrnn_status allocate(anyrnn_device *device, int64_t bytes, char **memory,
                              anyrnn_error *error)
{
    (void)device;
    char *start = (uint64_t)bytes < SIZE_MAX / 2 ? malloc((size_t)bytes + CACHE_LINE) : NULL;
    if (!start)
        return AR_NO_MEMORY(error, bytes, "a tensor");
    char gap = (char)(CACHE_LINE - (uintptr_t)start % CACHE_LINE);
    *memory = start + gap;
    (*memory)[-1] = gap;
    return ANYRNN_OK;
}

static void free_memory(anyrnn_device *device, char *memory)
{
    (void)device;
    if (memory)
        free(memory - memory[-1]);
}

const device_table ar_cpu_device = {.name = "cpu",
                                    .name_device = name_device,
                                    .open = open_cpu,
                                    .close = close_cpu,
                                    .compile = ar_cpu_compile,
                                    .set_up = set_up,
                                    .destroy = destroy,
                                    .run = run_cpu,
                                    .explain = explain,
                                    .allocate = allocate,
                                    .free_memory = free_memory};
