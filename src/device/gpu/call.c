/* call.c: one call on a GPU: gets its memory, and moves host arrays there and back. */
#include "device/gpu/call.h"

#include <stdlib.h>

enum { WORKSPACE_ALIGNMENT = 256 };

anyrnn_status ar_new_gpu(anyrnn_device *device, size_t bytes, gpu_device start,
                         const anyrnn_device_options *options, anyrnn_error *error)
{
    size_t path_bytes = options->cache ? strlen(options->cache) + 1 : 0;
    char *state = device->state = calloc(1, bytes + path_bytes);
    if (!state)
        return AR_NO_MEMORY(error, bytes + path_bytes, "a device");
    start.cache = options->cache ? memcpy(state + bytes, options->cache, path_bytes) : NULL;
    *(gpu_device *)state = start;
    return ANYRNN_OK;
}

anyrnn_status ar_gpu_allocate(anyrnn_device *device, int64_t bytes, char **memory,
                              anyrnn_error *error)
{
    gpu_device *gpu = device->state;
    int saved;
    AR_TRY(gpu->driver->enter(gpu, &saved, error));
    anyrnn_status status = gpu->driver->allocate(gpu, bytes, "a tensor", memory, error);
    gpu->driver->leave(gpu, saved);
    return status;
}

static anyrnn_status ask_caller(const anyrnn_launch *launch, int64_t bytes, bool for_tape,
                                char **memory, anyrnn_error *error)
{
    *memory = bytes > 0 ? launch->allocate(launch->context, bytes, for_tape) : NULL;
    if (bytes > 0 && !*memory)
        return AR_FAIL(error, ANYRNN_OUT_OF_MEMORY,
                       "out of memory on the GPU: launch.allocate gave no %" PRId64
                       " bytes for the %s",
                       bytes, for_tape ? "tape" : "workspace");
    if ((uintptr_t)*memory % WORKSPACE_ALIGNMENT != 0)
        return AR_INVALID(error, "launch.allocate gave %p, expected a multiple of %d",
                          (void *)*memory, WORKSPACE_ALIGNMENT);
    return ANYRNN_OK;
}

static anyrnn_status reserve_own_tape(gpu_call *run, anyrnn_tape *tape, anyrnn_error *error)
{
    if (tape->owner != run->compiled->owner || tape->owned_bytes < run->tape_bytes) {
        ar_release_device_tape(tape);
        AR_TRY(run->device->driver->allocate(run->device, run->tape_bytes, "the tape", &tape->owned,
                                             error));
        tape->owned_bytes = run->tape_bytes;
        AR_TRY(ar_device_acquire(run->compiled->owner, &tape->owner, error));
    }
    tape->on_device = tape->owned;
    return ANYRNN_OK;
}

static anyrnn_status prepare_tape(gpu_call *run, anyrnn_error *error)
{
    const device_call *call = run->call;
    if (!call->tape)
        return ANYRNN_OK;
    AR_TRY(ar_match_lengths(call, run->lengths_digest, error));
    if (call->part != PART_MAIN)
        return ANYRNN_OK;
    if (call->launch && call->launch->allocate)
        return ask_caller(call->launch, run->tape_bytes, true, &call->tape->on_device, error);
    return reserve_own_tape(run, call->tape, error);
}

anyrnn_status ar_take_callers_scratch(gpu_call *run, anyrnn_error *error)
{
    anyrnn_launch launch = run->call->launch ? *run->call->launch : (anyrnn_launch){0};
    if ((uintptr_t)launch.workspace % WORKSPACE_ALIGNMENT != 0)
        return AR_INVALID(error, "launch.workspace is %p, expected a multiple of %d",
                          launch.workspace, WORKSPACE_ALIGNMENT);
    if (run->scratch_bytes == 0 ||
        (launch.workspace && launch.workspace_bytes >= run->scratch_bytes)) {
        run->scratch = launch.workspace;
        return ANYRNN_OK;
    }
    if (launch.allocate)
        return ask_caller(&launch, run->scratch_bytes, false, &run->scratch, error);
    if (launch.workspace)
        return AR_INVALID(error,
                          "launch.workspace_bytes is %" PRId64 ", expected at least %" PRId64,
                          launch.workspace_bytes, run->scratch_bytes);
    return ANYRNN_OK;
}

static anyrnn_status upload(const gpu_call *run, anyrnn_error *error)
{
    for (int a = 0; a < run->work->arrays.count; a++) {
        const placed_array *array = &run->arrays[a];
        if (!array->host ||
            (run->work->arrays.items[a].home == HOME_OUTPUT && !ar_call_adds_to(run, a)))
            continue;
        AR_TRY(run->device->driver->upload(run, array, error));
    }
    return ANYRNN_OK;
}

static anyrnn_status download_array(const gpu_call *run, int index, anyrnn_error *error)
{
    const placed_array *array = &run->arrays[index];
    return array->host ? run->device->driver->download(run, array, error) : ANYRNN_OK;
}

static anyrnn_status download(const gpu_call *run, anyrnn_error *error)
{
    for (int a = 0; a < run->work->arrays.count; a++)
        if (run->work->arrays.items[a].home == HOME_OUTPUT)
            AR_TRY(download_array(run, a, error));
    for (int j = 0; j < run->work->jobs.count; j++) {
        const plan_task *task = run->work->jobs.items[j].task;
        if (task->operation && task->operation->op == OP_UPDATE)
            AR_TRY(download_array(run, task->result, error));
    }
    return ANYRNN_OK;
}

/* The program keeps its frozen variables whole, among its constants. */
static anyrnn_status create_constants(gpu_call *run, anyrnn_error *error)
{
    const plan *of = run->work->program->plan;
    AR_TRY(run->device->driver->allocate(run->device, run->constant_bytes,
                                         "constants and frozen parameters",
                                         &run->compiled->constants, error));
    for (int i = 0; of->frozen && i < of->graph->variables.count; i++) {
        if (ar_is_on_device(run, run->call->variables[i]))
            return AR_INVALID(error, "frozen[%d] (%s) is in device memory, expected host memory", i,
                              of->graph->variables.items[i]->name);
        run->arrays[of->graph->inputs.count + i].host = run->call->variables[i];
    }
    return ANYRNN_OK;
}

anyrnn_status ar_queue_call(gpu_call *run, anyrnn_error *error)
{
    const device_call *call = run->call;
    ar_place_arrays(run, call->tape ? call->tape->on_device : NULL);
    AR_TRY(upload(run, error));
    AR_TRY(run->device->driver->queue_jobs(run, error));
    if (call->schedule)
        ar_summarize_work(run->work, call->schedule);
    if (call->schedule && call->launch)
        ar_append_text(call->schedule, " queued in");
    return download(run, error);
}

static anyrnn_status run_measured(gpu_call *run, void *unused, anyrnn_error *error)
{
    (void)unused;
    AR_TRY(run->call->part == PART_SETUP ? create_constants(run, error) : prepare_tape(run, error));
    if (run->call->part == PART_SETUP && run->constant_bytes == 0)
        return ANYRNN_OK;
    return run->device->driver->run(run, error);
}

static anyrnn_status fill_report(gpu_call *run, void *context, anyrnn_error *error)
{
    (void)error;
    anyrnn_report *report = context;
    report->scratch_bytes = ar_max(report->scratch_bytes, run->scratch_bytes);
    report->tape_bytes = run->tape_bytes;
    ar_print_work(run->work, report);
    return ANYRNN_OK;
}

/* Measures a call, and then does `action` with it. */
typedef anyrnn_status call_action(gpu_call *run, void *context, anyrnn_error *error);

static anyrnn_status with_call(const executable *compiled, const device_call *call,
                               call_action *action, void *context, anyrnn_error *error)
{
    /* Its variants grow under its lock. */
    gpu_call run = {(executable *)compiled, compiled->device, call, action == fill_report};
    int saved;
    AR_TRY(run.device->driver->enter(run.device, &saved, error));
    anyrnn_status status = ar_measure_call(&run, error);
    if (status == ANYRNN_OK)
        status = action(&run, context, error);
    run.device->driver->leave(run.device, saved);
    free(run.scans);
    free(run.arrays);
    return status;
}

anyrnn_status ar_gpu_run(const executable *compiled, const device_call *call, anyrnn_error *error)
{
    return with_call(compiled, call, run_measured, NULL, error);
}

anyrnn_status ar_gpu_set_up(executable *compiled, const device_call *call, anyrnn_error *error)
{
    return with_call(compiled, call, run_measured, NULL, error);
}

anyrnn_status ar_gpu_explain(const executable *compiled, const device_call *call,
                             anyrnn_report *report, anyrnn_error *error)
{
    return with_call(compiled, call, fill_report, report, error);
}
