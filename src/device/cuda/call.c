/* call.c: one call on the GPU: gets its memory and streams, and moves host arrays there and back.
 */
#include "device/cuda/state.h"

#include <stdlib.h>

enum { WORKSPACE_ALIGNMENT = 256 };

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

static anyrnn_status reserve_own_tape(cuda_call *run, anyrnn_tape *tape, anyrnn_error *error)
{
    if (tape->owner != run->compiled->owner || tape->owned_bytes < run->tape_bytes) {
        ar_release_device_tape(tape);
        AR_TRY(ar_allocate_on_device(run->tape_bytes, "the tape", &tape->owned, error));
        tape->owned_bytes = run->tape_bytes;
        AR_TRY(ar_device_acquire(run->compiled->owner, &tape->owner, error));
    }
    tape->on_device = tape->owned;
    return ANYRNN_OK;
}

static anyrnn_status prepare_tape(cuda_call *run, anyrnn_error *error)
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

static anyrnn_status find_scratch(cuda_call *run, bool *is_borrowed, anyrnn_error *error)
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
    AR_TRY(
        ar_borrow_memory(run->device, run->scratch_bytes, run->streams[0], &run->scratch, error));
    *is_borrowed = true;
    return ANYRNN_OK;
}

static anyrnn_status upload(const cuda_call *run, anyrnn_error *error)
{
    for (int a = 0; a < run->work->arrays.count; a++) {
        const placed_array *array = &run->arrays[a];
        if (!array->host ||
            (run->work->arrays.items[a].home == HOME_OUTPUT && !ar_call_adds_to(run, a)))
            continue;
        AR_TRY(run->call->launch ? ar_queue_upload(run, array, error)
                                 : AR_DRIVER(error, cuMemcpyHtoDAsync_v2, array->address,
                                             array->host, (size_t)array->bytes, run->streams[0]));
    }
    return ANYRNN_OK;
}

static anyrnn_status download_array(const cuda_call *run, int index, anyrnn_error *error)
{
    const placed_array *array = &run->arrays[index];
    return array->host ? AR_DRIVER(error, cuMemcpyDtoHAsync_v2, array->host, array->address,
                                   (size_t)array->bytes, run->streams[0])
                       : ANYRNN_OK;
}

static anyrnn_status download(const cuda_call *run, anyrnn_error *error)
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
static anyrnn_status create_constants(cuda_call *run, anyrnn_error *error)
{
    const plan *of = run->work->program->plan;
    AR_TRY(ar_allocate_on_device(run->constant_bytes, "constants and frozen parameters",
                                 &run->compiled->constants, error));
    for (int i = 0; of->frozen && i < of->graph->variables.count; i++) {
        if (ar_is_in_device_memory(run->call->variables[i]))
            return AR_INVALID(error, "frozen[%d] (%s) is in device memory, expected host memory", i,
                              of->graph->variables.items[i]->name);
        run->arrays[of->graph->inputs.count + i].host = run->call->variables[i];
    }
    return ANYRNN_OK;
}

static anyrnn_status queue_call(cuda_call *run, anyrnn_error *error)
{
    const device_call *call = run->call;
    ar_place_arrays(run, call->tape ? call->tape->on_device : NULL);
    AR_TRY(upload(run, error));
    AR_TRY(ar_queue_jobs(run, error));
    if (call->schedule)
        ar_summarize_work(run->work, call->schedule);
    if (call->schedule && call->launch)
        ar_append_text(call->schedule, " queued in");
    return download(run, error);
}

static anyrnn_status run_on_lanes(cuda_call *run, anyrnn_error *error)
{
    const anyrnn_launch *launch = run->call->launch;
    memcpy(run->streams, run->lanes->streams, sizeof run->streams);
    if (launch)
        run->streams[0] = launch->stream;
    bool is_borrowed = false;
    AR_TRY(find_scratch(run, &is_borrowed, error));
    anyrnn_status status = queue_call(run, error);
    if (is_borrowed)
        ar_cuda.cuMemFreeAsync(run->scratch, run->streams[0]);
    int waited = launch ? 0 : ar_cuda.cuStreamSynchronize(run->streams[0]);
    return status != ANYRNN_OK ? status : ar_check_driver(waited, "cuStreamSynchronize", error);
}

/* What tells the call's stream from others. One handle stands for every thread's default stream. */
static const void *stream_identity(const cuda_call *run)
{
    static _Thread_local char this_thread;
    const anyrnn_launch *launch = run->call->launch;
    if (!launch)
        return run->device;
    return (uintptr_t)launch->stream == CUDA_STREAM_OF_THREAD ? &this_thread : launch->stream;
}

static anyrnn_status run_measured(cuda_call *run, void *unused, anyrnn_error *error)
{
    (void)unused;
    AR_TRY(run->call->part == PART_SETUP ? create_constants(run, error) : prepare_tape(run, error));
    if (run->call->part == PART_SETUP && run->constant_bytes == 0)
        return ANYRNN_OK;
    AR_TRY(ar_borrow_lanes(run->device, stream_identity(run), &run->lanes, error));
    return run_on_lanes(run, error);
}

static anyrnn_status fill_report(cuda_call *run, void *context, anyrnn_error *error)
{
    (void)error;
    anyrnn_report *report = context;
    report->scratch_bytes = ar_max(report->scratch_bytes, run->scratch_bytes);
    report->tape_bytes = run->tape_bytes;
    ar_print_work(run->work, report);
    return ANYRNN_OK;
}

/* Measures a call, and then does `action` with it. */
typedef anyrnn_status call_action(cuda_call *run, void *context, anyrnn_error *error);

static anyrnn_status with_call(const executable *compiled, const device_call *call,
                               call_action *action, void *context, anyrnn_error *error)
{
    /* Its variants grow under its lock. */
    cuda_call run = {(executable *)compiled, compiled->device, call, action == fill_report};
    int capture_mode;
    AR_TRY(ar_enter_device(run.device, &capture_mode, error));
    anyrnn_status status = ar_measure_call(&run, error);
    if (status == ANYRNN_OK)
        status = action(&run, context, error);
    ar_give_back(run.device, run.lanes, run.blas);
    ar_leave_device(capture_mode);
    free(run.scans);
    free(run.arrays);
    return status;
}

anyrnn_status ar_cuda_run(const executable *compiled, const device_call *call, anyrnn_error *error)
{
    return with_call(compiled, call, run_measured, NULL, error);
}

anyrnn_status ar_cuda_set_up(executable *compiled, const device_call *call, anyrnn_error *error)
{
    return with_call(compiled, call, run_measured, NULL, error);
}

anyrnn_status ar_cuda_explain(const executable *compiled, const device_call *call,
                              anyrnn_report *report, anyrnn_error *error)
{
    return with_call(compiled, call, fill_report, report, error);
}
