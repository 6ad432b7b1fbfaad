/* launch.c: queues a call, and turns the addresses in a kernel's arguments into buffers and places.
 */
#include "device/opencl/state.h"

enum { ARGUMENT_WORDS = 128 }; /* the least that the standard allows */
_Static_assert(sizeof(scan_arguments) / 8 + DIRECT_ARGUMENTS + 1 + MOST_MEMORIES <= ARGUMENT_WORDS,
               "a printed kernel's arguments fit");

/* The first argument is a struct, and the rest are buffers. */
typedef struct kernel_launch {
    opencl_handle kernel;
    int64_t blocks;
    int threads, memory_count;
    size_t bytes;
    uint64_t words[ARGUMENT_WORDS];
    opencl_handle memories[MOST_MEMORIES];
} kernel_launch;

static anyrnn_status queue_launch(const opencl_device *device, const kernel_launch *launch,
                                  anyrnn_error *error)
{
    AR_TRY(AR_OPENCL(error, clSetKernelArg, launch->kernel, 0, launch->bytes, launch->words));
    for (int i = 0; i < launch->memory_count; i++)
        AR_TRY(AR_OPENCL(error, clSetKernelArg, launch->kernel, 1 + i, sizeof(opencl_handle),
                         &launch->memories[i]));
    size_t threads = (size_t)launch->threads;
    return AR_OPENCL(error, clEnqueueNDRangeKernel, device->queue, launch->kernel, 1, NULL,
                     &(size_t){threads * (size_t)launch->blocks}, &threads, 0, NULL, NULL);
}

/* Returns the place. A memory's other addresses lie in the same buffer, or are NULL. */
static uint64_t translate(kernel_launch *launch, int memory, const char *address)
{
    if (address)
        launch->memories[memory] = ar_buffer_of(address);
    return ar_place_of(address);
}

static void copy_arguments_in(kernel_launch *launch, const argument_form *form,
                              const void *arguments)
{
    memcpy(launch->words, arguments, launch->bytes = form->bytes);
    for (int i = 0; i < MOST_ADDRESSES && form->addresses[i].is_there; i++) {
        const char *address;
        memcpy(&address, (const char *)arguments + form->addresses[i].offset, sizeof address);
        launch->words[form->addresses[i].offset / sizeof(uint64_t)] =
            translate(launch, form->addresses[i].memory, address);
    }
}

anyrnn_status ar_launch_fixed(const opencl_device *device, opencl_handle kernel,
                              const argument_form *form, const void *arguments, int64_t blocks,
                              int threads, anyrnn_error *error)
{
    kernel_launch launch = {kernel, blocks, threads, FIXED_MEMORIES};
    copy_arguments_in(&launch, form, arguments);
    return queue_launch(device, &launch, error);
}

static argument_form form_of(utility kernel, const char **name)
{
#define FIND_FORM(own, arguments)                                                                  \
    if (kernel == UTILITY_##own) {                                                                 \
        typedef arguments listed;                                                                  \
        *name = #own;                                                                              \
        return (argument_form){sizeof(listed), {arguments##_ADDRESSES(LIST_ADDRESS)}};             \
    }
    UTILITIES(FIND_FORM)
    return (argument_form){0};
}

anyrnn_status ar_opencl_launch_utility(const gpu_call *run, int lane, utility_launch launch,
                                       anyrnn_error *error)
{
    (void)lane;
    opencl_device *device = ar_opencl_of(run);
    const char *name = NULL;
    argument_form form = form_of(launch.kernel, &name);
    text_line source = {0};
    ar_append_text(&source, "#define REAL %s\n#include \"utilities.cl\"\n",
                   device->has_float64 ? "double" : "float");
    opencl_handle kernel;
    AR_TRY(ar_find_fixed_kernel(device, &source, (int)launch.kernel, name, &kernel, error));
    return ar_launch_fixed(device, kernel, &form, launch.arguments, launch.blocks, launch.threads,
                           error);
}

anyrnn_status ar_opencl_launch_kernel(const gpu_call *run, int lane, const gpu_kernel *kernel,
                                      int64_t blocks, kernel_arguments *arguments,
                                      anyrnn_error *error)
{
    typedef kernel_arguments listed;
    static const argument_form scan_form = {sizeof(scan_arguments), {SCAN_ADDRESSES(LIST_ADDRESS)}};
    kernel_launch launch = {run->loaded->kernels[kernel->source], blocks, kernel->layout.threads,
                            1 + kernel->memories.count, .memories = {ar_buffer_of(run->scratch)}};
    copy_arguments_in(&launch, &scan_form, arguments);
    int count = kernel->arguments.count;
    uint64_t places[MOST_KERNEL_ARGUMENTS];
    for (int i = 0; i < count; i++) {
        const gpu_access *argument = &kernel->arguments.items[i];
        places[i] = argument->kind < ACCESS_FLAG
                        ? translate(&launch, argument->memory, arguments->arrays[i])
                        : (uintptr_t)arguments->arrays[i];
    }
    if (count > DIRECT_ARGUMENTS) {
        char *table = run->scratch + run->workspace_offsets[lane];
        AR_TRY(ar_upload_in_pieces(ar_opencl_of(run), table, places + DIRECT_ARGUMENTS,
                                   (count - DIRECT_ARGUMENTS) * (int64_t)sizeof *places, error));
        places[DIRECT_ARGUMENTS] = ar_place_of(table);
    }
    size_t bytes = (size_t)ar_min(count, DIRECT_ARGUMENTS + 1) * sizeof *places;
    memcpy((char *)launch.words + launch.bytes, places, bytes);
    launch.bytes += count > 0 ? bytes : sizeof *places;
    return queue_launch(ar_opencl_of(run), &launch, error);
}

int64_t ar_opencl_workspace_bytes(const gpu_call *run, const gpu_job *job, bool is_step)
{
    (void)is_step;
    if (job->kernel)
        return ar_max(0, job->kernel->arguments.count - DIRECT_ARGUMENTS) *
               (int64_t)sizeof(uint64_t);
    return job->kind == JOB_PRODUCT || job->kind == JOB_STRIDED_PRODUCT
               ? ar_partials_bytes(run, job)
               : 0;
}

anyrnn_status ar_opencl_queue_jobs(const gpu_call *run, anyrnn_error *error)
{
    for (int j = 0; j < run->work->jobs.count; j++)
        AR_TRY(ar_queue_job(run, &run->work->jobs.items[j], error));
    return ANYRNN_OK;
}

/* The queue is in order, so one piece of scratch serves all calls. */
static anyrnn_status use_own_scratch(gpu_call *run, anyrnn_error *error)
{
    opencl_device *device = ar_opencl_of(run);
    if (device->scratch_bytes < run->scratch_bytes) {
        ar_opencl_free(device->scratch);
        device->scratch_bytes = 0;
        AR_TRY(ar_opencl_allocate(run->device, run->scratch_bytes, "the workspace",
                                  &device->scratch, error));
        device->scratch_bytes = run->scratch_bytes;
    }
    run->scratch = device->scratch;
    return ANYRNN_OK;
}

anyrnn_status ar_opencl_run(gpu_call *run, anyrnn_error *error)
{
    const anyrnn_launch *launch = run->call->launch;
    opencl_device *device = ar_opencl_of(run);
    if (launch && (launch->stream || launch->workspace || launch->allocate))
        return AR_INVALID(
            error,
            "launch.%s is given, expected NULL: an OpenCL device has its own queue and memory",
            launch->stream      ? "stream"
            : launch->workspace ? "workspace"
                                : "allocate");
    AR_TRY(use_own_scratch(run, error));
    anyrnn_status status = ar_queue_call(run, error);
    /* Even after a failure, the queue may be using the host's arrays. */
    int waited = launch ? ar_opencl.clFlush(device->queue) : ar_opencl.clFinish(device->queue);
    if (status == ANYRNN_OUT_OF_MEMORY) /* a driver may allocate only on first use */
        device->scratch_bytes = 0;
    return status != ANYRNN_OK ? status
                               : ar_check_opencl(waited, launch ? "clFlush" : "clFinish", error);
}
