/* device.c: OpenCL's entry in the device table: opening a device and reading its limits. */
#include "device/opencl/state.h"

#include <stdlib.h>

enum {
    FEWEST_THREADS = 64,
    LEAST_SHARED_BYTES = 16 << 10,
    VENDOR_AMD = 0x1002,
    VENDOR_NVIDIA = 0x10de
};

/* Gives 0 for what the device won't tell. */
static uint64_t number_of(const opencl_device *device, uint32_t what)
{
    union {
        uint32_t narrow;
        uint64_t wide;
    } value = {.wide = 0};
    size_t bytes = 0;
    ar_opencl.clGetDeviceInfo(device->handle, what, sizeof value, &value, &bytes);
    return bytes == sizeof value.narrow ? value.narrow : value.wide;
}

static text_line text_of(const opencl_device *device, uint32_t what)
{
    text_line line = {0};
    ar_opencl.clGetDeviceInfo(device->handle, what, sizeof line.text - 1, line.text, NULL);
    return line;
}

static anyrnn_status read_names(opencl_device *device, anyrnn_error *error)
{
    opencl_handle platform = NULL;
    text_line platform_name = {0};
    AR_TRY(AR_OPENCL(error, clGetDeviceInfo, device->handle, OPENCL_DEVICE_PLATFORM,
                     sizeof platform, &platform, NULL));
    ar_opencl.clGetPlatformInfo(platform, OPENCL_PLATFORM_NAME, sizeof platform_name.text - 1,
                                platform_name.text, NULL);
    ar_append_text(&device->description, "%s (%s)", text_of(device, OPENCL_DEVICE_NAME).text,
                   platform_name.text);
    text_line version = text_of(device, OPENCL_DEVICE_VERSION);
    ar_append_text(&device->identity, "%s %s %s", text_of(device, OPENCL_DRIVER_VERSION).text,
                   device->description.text, version.text);
    ar_append_text(&device->version, "%.10s", version.text);
    if (strcmp(device->version.text, "OpenCL 1.2") < 0)
        return AR_FAIL(error, ANYRNN_UNSUPPORTED, "%s has %s, expected OpenCL 1.2 or later",
                       device->description.text, device->version.text);
    return ANYRNN_OK;
}

static anyrnn_status read_limits(opencl_device *device, anyrnn_error *error)
{
    gpu_target *target = &device->gpu.target;
    uint64_t vendor = number_of(device, OPENCL_DEVICE_VENDOR_ID);
    uint64_t most_threads = number_of(device, OPENCL_DEVICE_MAX_WORK_GROUP_SIZE);
    uint64_t shared_bytes = number_of(device, OPENCL_DEVICE_LOCAL_MEM_SIZE);
    if (most_threads < FEWEST_THREADS || shared_bytes < LEAST_SHARED_BYTES)
        return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                       "%s has work-groups of %" PRIu64 " and %" PRIu64
                       " bytes of local memory, expected at least %d and %d",
                       device->description.text, most_threads, shared_bytes, FEWEST_THREADS,
                       LEAST_SHARED_BYTES);
    if (sizeof(void *) != sizeof(uint64_t) || !number_of(device, OPENCL_DEVICE_ENDIAN_LITTLE))
        return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                       "OpenCL needs a 64-bit host and a little-endian device");
    device->is_processor = number_of(device, OPENCL_DEVICE_TYPE) == OPENCL_DEVICE_TYPE_CPU;
    device->has_float64 = number_of(device, OPENCL_DEVICE_DOUBLE_FP_CONFIG) != 0;
    device->largest_buffer = ar_min((int64_t)number_of(device, OPENCL_DEVICE_MAX_MEM_ALLOC_SIZE),
                                    (int64_t)1 << (PLACE_BIAS_BITS - 4));

    /* OpenCL doesn't tell how many registers there are, and a kernel that runs short of them may be
     * refused the largest work-groups. These two vendors have 256 KB or more to a compute unit. */
    bool is_roomy = !device->is_processor && (vendor == VENDOR_AMD || vendor == VENDOR_NVIDIA);
    target->registers = is_roomy ? 65536 : 24576;
    target->most_threads = is_roomy ? 1024 : 256;
    while ((uint64_t)target->most_threads > most_threads)
        target->most_threads /= 2;
    target->utility_threads = target->wide_utility_threads = (int)ar_min(256, target->most_threads);
    target->shared_bytes =
        (int)ar_min((int64_t)shared_bytes, 64 << 10) - 64; /* drivers keep some */
    target->processors =
        (int)ar_max(1, (int64_t)number_of(device, OPENCL_DEVICE_MAX_COMPUTE_UNITS));
    return ANYRNN_OK;
}

static anyrnn_status start(opencl_device *device, int ordinal, anyrnn_error *error)
{
    AR_TRY(ar_opencl_find(ordinal, &device->handle, &device->context, error));
    AR_TRY(read_names(device, error));
    AR_TRY(read_limits(device, error));
    int result = 0;
    device->queue = ar_opencl.clCreateCommandQueue(device->context, device->handle, 0, &result);
    return ar_check_opencl(result, "clCreateCommandQueue", error);
}

static void close_opencl(anyrnn_device *device)
{
    opencl_device *opencl = device->state;
    if (opencl->queue) {
        ar_opencl.clFinish(opencl->queue);
        ar_opencl.clReleaseCommandQueue(opencl->queue);
    }
    ar_release_fixed_modules(opencl);
    ar_opencl_free(opencl->scratch);
    pthread_mutex_destroy(&opencl->lock);
    free(opencl);
}

/* ---- The driver table */

static anyrnn_status enter(gpu_device *device, int *saved, anyrnn_error *error)
{
    (void)error;
    *saved = 0;
    pthread_mutex_lock(&((opencl_device *)device)->lock);
    return ANYRNN_OK;
}

static void leave(gpu_device *device, int saved)
{
    (void)saved;
    pthread_mutex_unlock(&((opencl_device *)device)->lock);
}

static void unload_module(void *module)
{
    ar_opencl.clReleaseProgram(module);
}

static void release_kernel(void *kernel)
{
    ar_opencl.clReleaseKernel(kernel);
}

static const gpu_driver driver = {.kind_of = ar_opencl_kind_of,
                                  .enter = enter,
                                  .leave = leave,
                                  .allocate = ar_opencl_allocate,
                                  .load_modules = ar_opencl_load_modules,
                                  .unload_module = unload_module,
                                  .find_kernel = ar_opencl_find_kernel,
                                  .release_kernel = release_kernel,
                                  .workspace_bytes = ar_opencl_workspace_bytes,
                                  .run = ar_opencl_run,
                                  .upload = ar_opencl_upload,
                                  .download = ar_opencl_download,
                                  .queue_jobs = ar_opencl_queue_jobs,
                                  .launch_kernel = ar_opencl_launch_kernel,
                                  .launch_utility = ar_opencl_launch_utility,
                                  .multiply = ar_opencl_multiply};

/* ---- The device table */

static anyrnn_status open_opencl(anyrnn_device *device, const anyrnn_device_options *options,
                                 int ordinal, anyrnn_error *error)
{
    gpu_target target = {DIALECT_OPENCL};
    AR_TRY(ar_read_schedules(options->schedules, &target, error));
    AR_TRY(
        ar_new_gpu(device, sizeof(opencl_device), (gpu_device){&driver, target}, options, error));
    opencl_device *opencl = device->state;
    pthread_mutex_init(&opencl->lock, NULL);
    anyrnn_status status = start(opencl, ordinal, error);
    device->info = (anyrnn_device_info){.name = ar_opencl_name(ordinal),
                                        .description = opencl->description.text,
                                        .isa = opencl->version.text,
                                        .isas = opencl->version.text,
                                        .threads = opencl->gpu.target.processors,
                                        .is_gpu = !opencl->is_processor};
    if (status != ANYRNN_OK)
        close_opencl(device);
    return status;
}

static executable *compile(anyrnn_device *device, ar_scope *scope, const plan *of)
{
    const opencl_device *opencl = device->state;
    bool needs_float64 = of->graph->type == ANYRNN_FLOAT64;
    for (int b = 0; b < of->buffers.count; b++)
        needs_float64 |= of->buffers.items[b].type == ANYRNN_FLOAT64;
    if (needs_float64 && !opencl->has_float64)
        AR_RAISE(scope, ANYRNN_UNSUPPORTED,
                 "the type is float64, which %s lacks, expected float32, float16 or bfloat16",
                 opencl->description.text);
    return ar_gpu_compile(device, scope, of);
}

static void free_memory(anyrnn_device *device, char *memory)
{
    (void)device;
    ar_opencl_free(memory);
}

static bool holds(const void *pointer)
{
    return ar_opencl_kind_of(pointer) == MEMORY_ON_DEVICE;
}

const device_table ar_opencl_device = {.name = "opencl",
                                       .is_gpu = true,
                                       .name_device = ar_opencl_name,
                                       .open = open_opencl,
                                       .close = close_opencl,
                                       .compile = compile,
                                       .set_up = ar_gpu_set_up,
                                       .destroy = ar_gpu_destroy,
                                       .run = ar_gpu_run,
                                       .explain = ar_gpu_explain,
                                       .allocate = ar_gpu_allocate,
                                       .free_memory = free_memory,
                                       .holds = holds,
                                       .copy_in = ar_opencl_copy_in,
                                       .copy_out = ar_opencl_copy_out};
