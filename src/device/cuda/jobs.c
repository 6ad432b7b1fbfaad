/* jobs.c: queues a call's jobs on its lanes, and launches the printed kernels. */
#include "device/cuda/state.h"

static anyrnn_status launch_shaped(cuda_handle kernel, int64_t blocks, cuda_launch_shape *of,
                                   void *arguments, anyrnn_error *error)
{
    of->blocks[0] = (uint32_t)blocks;
    of->blocks[1] = of->blocks[2] = of->threads[1] = of->threads[2] = 1;
    return blocks > 0 ? AR_DRIVER(error, cuLaunchKernelEx, of, kernel, &arguments, NULL)
                      : ANYRNN_OK;
}

anyrnn_status ar_launch(cuda_handle kernel, int64_t blocks, int threads, int shared_bytes,
                        void *arguments, cuda_handle stream, anyrnn_error *error)
{
    cuda_launch_shape of = {
        .threads = {(uint32_t)threads}, .shared_bytes = (uint32_t)shared_bytes, .stream = stream};
    return launch_shaped(kernel, blocks, &of, arguments, error);
}

static int64_t count_teams(const gpu_kernel *kernel, const scan_arguments *sizes)
{
    const gpu_layout *layout = &kernel->layout;
    int64_t rows =
        kernel->span == SPAN_TOKENS ? sizes->end_token - sizes->first_token : sizes->batch;
    int64_t teams = kernel->span == SPAN_FIXED ? layout->teams : ar_divide_up(rows, layout->rows);
    return ar_min(teams, layout->teams);
}

static uintptr_t value_of(const cuda_call *run, gpu_access argument)
{
    if (argument.kind == ACCESS_NUMBER)
        return (uintptr_t)argument.view.offset;
    typed_array array = ar_typed_view(run, argument.view);
    return argument.kind == ACCESS_FLAG ? (uintptr_t)array.adds : (uintptr_t)array.data;
}

/* A cluster, or a cooperative grid, starts only when all its blocks can be there at once. */
static anyrnn_status queue_kernel(const cuda_call *run, const gpu_job *job, int lane, int64_t step,
                                  anyrnn_error *error)
{
    const gpu_kernel *kernel = job->kernel;
    struct {
        scan_arguments scan;
        uintptr_t arrays[MOST_KERNEL_ARGUMENTS];
    } arguments;
    arguments.scan = ar_chunk_of(run, job);
    arguments.scan.step = step;
    for (int i = 0; i < kernel->arguments.count; i++)
        arguments.arrays[i] = value_of(run, kernel->arguments.items[i]);

    const gpu_layout *layout = &kernel->layout;
    cuda_launch_attribute together = {CUDA_LAUNCH_COOPERATIVE, .values = {1}};
    if (layout->schedule == SCHEDULE_CLUSTER)
        together = (cuda_launch_attribute){CUDA_LAUNCH_CLUSTER,
                                           .values = {(uint32_t)layout->members, 1, 1}};
    cuda_launch_shape of = {.threads = {(uint32_t)layout->threads},
                            .shared_bytes = (uint32_t)kernel->shared_bytes,
                            .stream = run->streams[lane],
                            .attributes = &together,
                            .attribute_count = layout->schedule != SCHEDULE_BLOCK};
    int64_t blocks = count_teams(kernel, &arguments.scan) * layout->members;
    return launch_shaped(run->loaded->kernels[kernel->source], blocks, &of, &arguments, error);
}

static anyrnn_status queue_steps(cuda_call *run, const gpu_job *job, anyrnn_error *error)
{
    scan_arguments chunk = ar_chunk_of(run, job);
    int64_t end = ar_min(chunk.end_step, ar_scan_of(run, job)->longest);
    for (int64_t step = chunk.first_step; step <= end && chunk.batch > 0; step++) {
        for (int j = 0; j < (step < end ? job->body.count : 1); j++) {
            const gpu_job *each = &job->body.items[j];
            AR_TRY(each->kernel ? queue_kernel(run, each, job->lane, step, error)
                                : ar_queue_product(run, each, job->lane, step, error));
        }
    }
    return ANYRNN_OK;
}

static anyrnn_status queue_wanted(cuda_call *run, const gpu_job *job, anyrnn_error *error)
{
    switch (job->kind) {
    case JOB_KERNEL:
        return queue_kernel(run, job, job->lane, 0, error);
    case JOB_PRODUCT:
        return ar_queue_product(run, job, job->lane, NONE, error);
    case JOB_STEPS:
        return queue_steps(run, job, error);
    default:
        return ar_queue_utility(run, job, error);
    }
}

static cuda_handle signal_of(const cuda_call *run, const gpu_job *job)
{
    return run->lanes->signals[job->lane][job->signal % LANE_EVENTS];
}

/* A job that isn't wanted still waits and signals, since later ones count on its waits. */
static anyrnn_status queue_job(cuda_call *run, const gpu_job *job, anyrnn_error *error)
{
    cuda_handle stream = run->streams[job->lane];
    for (int lane = 0; lane < LANE_COUNT; lane++)
        if (job->awaited[lane] != NONE)
            AR_TRY(AR_DRIVER(error, cuStreamWaitEvent, stream,
                             signal_of(run, &run->work->jobs.items[job->awaited[lane]]), 0));
    if (job->wanted & run->call->wanted)
        AR_TRY(queue_wanted(run, job, error));
    return job->signal == NONE ? ANYRNN_OK
                               : AR_DRIVER(error, cuEventRecord, signal_of(run, job), stream);
}

/* Has lane `to` wait for all that is on lane `from` so far. */
static anyrnn_status link_lanes(const cuda_call *run, int from, int to, anyrnn_error *error)
{
    AR_TRY(AR_DRIVER(error, cuEventRecord, run->lanes->edges[from], run->streams[from]));
    return AR_DRIVER(error, cuStreamWaitEvent, run->streams[to], run->lanes->edges[from], 0);
}

anyrnn_status ar_queue_jobs(cuda_call *run, anyrnn_error *error)
{
    anyrnn_status status = ANYRNN_OK;
    for (int lane = 1; lane < LANE_COUNT && status == ANYRNN_OK; lane++)
        if (run->loaded->uses_lane[lane])
            status = link_lanes(run, 0, lane, error);
    for (int j = 0; j < run->work->jobs.count && status == ANYRNN_OK; j++)
        status = queue_job(run, &run->work->jobs.items[j], error);
    /* Even after a failure, the memory is in use until the lanes have finished. */
    for (int lane = 1; lane < LANE_COUNT; lane++) {
        if (run->loaded->uses_lane[lane] && status == ANYRNN_OK)
            status = link_lanes(run, lane, 0, error);
        else if (run->loaded->uses_lane[lane])
            link_lanes(run, lane, 0, NULL);
    }
    return status;
}
