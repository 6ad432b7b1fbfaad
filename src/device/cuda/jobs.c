/* jobs.c: queues a call's copies and jobs on its lanes. */
#include "device/cuda/state.h"

static anyrnn_status launch_shaped(cuda_handle kernel, int64_t blocks, cuda_launch_shape *of,
                                   void *arguments, anyrnn_error *error)
{
    of->blocks[0] = (uint32_t)blocks;
    of->blocks[1] = of->blocks[2] = of->threads[1] = of->threads[2] = 1;
    return AR_DRIVER(error, cuLaunchKernelEx, of, kernel, &arguments, NULL);
}

anyrnn_status ar_launch(cuda_handle kernel, int64_t blocks, int threads, int shared_bytes,
                        void *arguments, cuda_handle stream, anyrnn_error *error)
{
    cuda_launch_shape of = {
        .threads = {(uint32_t)threads}, .shared_bytes = (uint32_t)shared_bytes, .stream = stream};
    return launch_shaped(kernel, blocks, &of, arguments, error);
}

anyrnn_status ar_cuda_launch_utility(const gpu_call *run, int lane, utility_launch launch,
                                     anyrnn_error *error)
{
    return ar_launch(ar_cuda_of(run)->utilities[launch.kernel], launch.blocks, launch.threads,
                     launch.shared_bytes, launch.arguments, run->queues->streams[lane], error);
}

/* A cluster, or a cooperative grid, starts only when all its blocks can be there at once. */
anyrnn_status ar_cuda_launch_kernel(const gpu_call *run, int lane, const gpu_kernel *kernel,
                                    int64_t blocks, kernel_arguments *arguments,
                                    anyrnn_error *error)
{
    const gpu_layout *layout = &kernel->layout;
    cuda_launch_attribute together = {CUDA_LAUNCH_COOPERATIVE, .values = {1}};
    if (layout->schedule == SCHEDULE_CLUSTER)
        together = (cuda_launch_attribute){CUDA_LAUNCH_CLUSTER,
                                           .values = {(uint32_t)layout->members, 1, 1}};
    cuda_launch_shape of = {.threads = {(uint32_t)layout->threads},
                            .shared_bytes = (uint32_t)kernel->shared_bytes,
                            .stream = run->queues->streams[lane],
                            .attributes = &together,
                            .attribute_count = layout->schedule != SCHEDULE_BLOCK};
    return launch_shaped(run->loaded->kernels[kernel->source], blocks, &of, arguments, error);
}

/* ---- Copies */

static anyrnn_status upload_in_launches(const gpu_call *run, const placed_array *array,
                                        anyrnn_error *error)
{
    for (int64_t done = 0, count = array->bytes / (int64_t)sizeof(i64); done < count;
         done += UPLOADED_WORDS) {
        upload_arguments made = {(i64 *)array->address + done,
                                 ar_min(UPLOADED_WORDS, count - done)};
        memcpy(made.words, array->host + done * (int64_t)sizeof(i64),
               (size_t)made.count * sizeof(i64));
        AR_TRY(ar_launch(ar_cuda_of(run)->upload_words, 1, UPLOADED_WORDS, 0, &made,
                         run->queues->streams[0], error));
    }
    return ANYRNN_OK;
}

anyrnn_status ar_cuda_upload(const gpu_call *run, const placed_array *array, anyrnn_error *error)
{
    return run->call->launch ? upload_in_launches(run, array, error)
                             : AR_DRIVER(error, cuMemcpyHtoDAsync_v2, array->address, array->host,
                                         (size_t)array->bytes, run->queues->streams[0]);
}

anyrnn_status ar_cuda_download(const gpu_call *run, const placed_array *array, anyrnn_error *error)
{
    return AR_DRIVER(error, cuMemcpyDtoHAsync_v2, array->host, array->address, (size_t)array->bytes,
                     run->queues->streams[0]);
}

/* ---- Lanes */

static cuda_handle signal_of(const gpu_call *run, const gpu_job *job)
{
    return run->queues->lanes->signals[job->lane][job->signal % LANE_EVENTS];
}

/* A job that isn't wanted still waits and signals, since later ones count on its waits. */
static anyrnn_status queue_job(const gpu_call *run, const gpu_job *job, anyrnn_error *error)
{
    cuda_handle stream = run->queues->streams[job->lane];
    for (int lane = 0; lane < LANE_COUNT; lane++)
        if (job->awaited[lane] != NONE)
            AR_TRY(AR_DRIVER(error, cuStreamWaitEvent, stream,
                             signal_of(run, &run->work->jobs.items[job->awaited[lane]]), 0));
    AR_TRY(ar_queue_job(run, job, error));
    return job->signal == NONE ? ANYRNN_OK
                               : AR_DRIVER(error, cuEventRecord, signal_of(run, job), stream);
}

/* Every call of the driver costs the host microseconds, so a lane waits for the caller's stream,
 * and that for the lane, only where no job's own wait has seen to it. */
static anyrnn_status open_lanes(const gpu_call *run, anyrnn_error *error)
{
    cuda_handle start = run->queues->lanes->edges[0];
    bool is_open[LANE_COUNT] = {true};
    bool is_recorded = false;
    for (int j = 0; j < run->work->jobs.count; j++) {
        const gpu_job *job = &run->work->jobs.items[j];
        for (int lane = 0; lane < LANE_COUNT; lane++)
            is_open[job->lane] |= job->awaited[lane] != NONE;
        if (is_open[job->lane])
            continue;
        if (!is_recorded)
            AR_TRY(AR_DRIVER(error, cuEventRecord, start, run->queues->streams[0]));
        AR_TRY(AR_DRIVER(error, cuStreamWaitEvent, run->queues->streams[job->lane], start, 0));
        is_recorded = is_open[job->lane] = true;
    }
    return ANYRNN_OK;
}

static anyrnn_status close_lane(const gpu_call *run, int lane, anyrnn_error *error)
{
    cuda_handle end = run->queues->lanes->edges[lane];
    AR_TRY(AR_DRIVER(error, cuEventRecord, end, run->queues->streams[lane]));
    return AR_DRIVER(error, cuStreamWaitEvent, run->queues->streams[0], end, 0);
}

anyrnn_status ar_cuda_queue_jobs(const gpu_call *run, anyrnn_error *error)
{
    bool is_awaited[LANE_COUNT] = {0};
    anyrnn_status status = open_lanes(run, error);
    for (int j = 0; j < run->work->jobs.count && status == ANYRNN_OK; j++) {
        const gpu_job *job = &run->work->jobs.items[j];
        status = queue_job(run, job, error);
        is_awaited[job->lane] = job->signal != NONE;
    }
    for (int lane = 1; lane < LANE_COUNT && status == ANYRNN_OK; lane++)
        if (run->loaded->uses_lane[lane] && !is_awaited[lane])
            status = close_lane(run, lane, error);
    /* Even after a failure, the memory is in use until the lanes have finished. */
    for (int lane = 1; lane < LANE_COUNT && status != ANYRNN_OK; lane++)
        if (run->loaded->uses_lane[lane])
            close_lane(run, lane, NULL);
    return status;
}

static anyrnn_status run_on_lanes(gpu_call *run, anyrnn_error *error)
{
    const anyrnn_launch *launch = run->call->launch;
    cuda_handle *streams = run->queues->streams;
    memcpy(streams, run->queues->lanes->streams, sizeof run->queues->streams);
    if (launch)
        streams[0] = launch->stream;
    AR_TRY(ar_take_callers_scratch(run, error));
    bool borrows = !run->scratch && run->scratch_bytes > 0;
    if (borrows)
        AR_TRY(ar_borrow_memory(ar_cuda_of(run), run->scratch_bytes, streams[0], &run->scratch,
                                error));
    anyrnn_status status = ar_queue_call(run, error);
    if (borrows)
        ar_cuda.cuMemFreeAsync(run->scratch, streams[0]);
    int waited = launch ? 0 : ar_cuda.cuStreamSynchronize(streams[0]);
    return status != ANYRNN_OK ? status : ar_check_driver(waited, "cuStreamSynchronize", error);
}

/* What tells the call's stream from others. One handle stands for every thread's default stream. */
static const void *stream_identity(const gpu_call *run)
{
    static _Thread_local char this_thread;
    const anyrnn_launch *launch = run->call->launch;
    if (!launch)
        return run->device;
    return (uintptr_t)launch->stream == CUDA_STREAM_OF_THREAD ? &this_thread : launch->stream;
}

anyrnn_status ar_cuda_run(gpu_call *run, anyrnn_error *error)
{
    struct queue_state queues = {0};
    AR_TRY(ar_borrow_lanes(ar_cuda_of(run), stream_identity(run), &queues.lanes, error));
    run->queues = &queues;
    anyrnn_status status = run_on_lanes(run, error);
    ar_give_back(ar_cuda_of(run), queues.lanes, queues.blas);
    run->queues = NULL;
    return status;
}
