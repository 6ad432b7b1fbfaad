/* queue.c: turns a job into launches. */
#include "device/gpu/call.h"

static int64_t count_teams(const gpu_call *run, const gpu_job *job, const scan_arguments *sizes)
{
    const gpu_kernel *kernel = job->kernel;
    const gpu_layout *layout = &kernel->layout;
    int64_t rows =
        kernel->span == SPAN_TOKENS ? sizes->end_token - sizes->first_token : sizes->batch;
    if (kernel->span == SPAN_ELEMENTS)
        rows = run->arrays[job->c.array].address
                   ? ar_element_count(&job->task->operation->shape, run->call->dimensions)
                   : 0;
    int64_t teams = kernel->span == SPAN_FIXED ? layout->teams : ar_divide_up(rows, layout->rows);
    return ar_min(teams, layout->teams);
}

static char *value_of(const gpu_call *run, gpu_access argument)
{
    if (argument.kind < ACCESS_FLAG)
        return ar_typed_view(run, argument.view).data;
    intptr_t number = argument.kind == ACCESS_FLAG ? ar_call_adds_to(run, argument.view.array)
                      : argument.kind == ACCESS_SIZE
                          ? ar_size_in_run(argument.view.offset, run->call->dimensions)
                          : argument.view.offset;
    return (char *)number; /* NOLINT(performance-no-int-to-ptr): never followed */
}

static anyrnn_status queue_kernel(const gpu_call *run, const gpu_job *job, int lane, int64_t step,
                                  anyrnn_error *error)
{
    const gpu_kernel *kernel = job->kernel;
    kernel_arguments arguments;
    arguments.scan = job->task->loop ? ar_chunk_of(run, job) : (scan_arguments){0};
    arguments.scan.step = step;
    for (int i = 0; i < kernel->arguments.count; i++)
        arguments.arrays[i] = value_of(run, kernel->arguments.items[i]);
    int64_t blocks = count_teams(run, job, &arguments.scan) * kernel->layout.members;
    return blocks > 0
               ? run->device->driver->launch_kernel(run, lane, kernel, blocks, &arguments, error)
               : ANYRNN_OK;
}

static anyrnn_status queue_steps(const gpu_call *run, const gpu_job *job, anyrnn_error *error)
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

anyrnn_status ar_queue_job(const gpu_call *run, const gpu_job *job, anyrnn_error *error)
{
    if (!(job->wanted & run->call->wanted))
        return ANYRNN_OK;
    switch (job->kind) {
    case JOB_KERNEL:
        return queue_kernel(run, job, job->lane, 0, error);
    case JOB_PRODUCT:
        return ar_queue_product(run, job, job->lane, NONE, error);
    case JOB_STRIDED_PRODUCT:
        return ar_queue_strided_product(run, job, error);
    case JOB_STEPS:
        return queue_steps(run, job, error);
    default:
        return ar_queue_utility(run, job, error);
    }
}
