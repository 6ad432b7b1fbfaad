/* device.c: CUDA's entry in the device table: opening a GPU and reading its limits. */
#include "device/cuda/state.h"

#include <stdio.h>
#include <stdlib.h>

enum { OLDEST_ARCHITECTURE = 75, MOST_DEVICES = 64, NAME_BYTES = 16 };

static char names[MOST_DEVICES][NAME_BYTES];
static int device_count;

static void list_devices(void)
{
    if (ar_open_driver(NULL) != ANYRNN_OK || ar_cuda.cuDeviceGetCount(&device_count) != 0)
        device_count = 0;
    device_count = (int)ar_min(device_count, MOST_DEVICES);
    for (int i = 0; i < device_count; i++)
        snprintf(names[i], NAME_BYTES, "cuda:%d", i % MOST_DEVICES);
}

static const char *name_device(int index)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list_devices);
    return index < device_count ? names[index] : NULL;
}

anyrnn_status ar_enter_device(const cuda_device *device, int *capture_mode, anyrnn_error *error)
{
    AR_TRY(AR_DRIVER(error, cuCtxPushCurrent_v2, device->context));
    *capture_mode = CUDA_CAPTURE_RELAXED;
    ar_cuda.cuThreadExchangeStreamCaptureMode(capture_mode);
    return ANYRNN_OK;
}

void ar_leave_device(int capture_mode)
{
    ar_cuda.cuThreadExchangeStreamCaptureMode(&capture_mode);
    ar_cuda.cuCtxPopCurrent_v2(&(cuda_handle){0});
}

/* Lets a kernel have all the shared memory and the largest clusters. */
static anyrnn_status lift_limits(const cuda_device *device, cuda_handle kernel, anyrnn_error *error)
{
    if (device->has_clusters)
        AR_TRY(AR_DRIVER(error, cuFuncSetAttribute, kernel, CUDA_KERNEL_LARGE_CLUSTERS, 1));
    return AR_DRIVER(error, cuFuncSetAttribute, kernel, CUDA_KERNEL_SHARED_BYTES,
                     device->gpu.target.shared_bytes);
}

static anyrnn_status read_limits(cuda_device *cuda, anyrnn_error *error)
{
    gpu_target *target = &cuda->gpu.target;
    int major, minor, cooperates, has_clusters;
    const struct {
        int attribute, *value;
    } queries[] = {{CUDA_MAJOR, &major},
                   {CUDA_MINOR, &minor},
                   {CUDA_PROCESSORS, &target->processors},
                   {CUDA_SHARED_BYTES, &target->shared_bytes},
                   {CUDA_DOUBLE_RATIO, &target->double_ratio},
                   {CUDA_COOPERATES, &cooperates},
                   {CUDA_HAS_CLUSTERS, &has_clusters}};
    major = minor = cooperates = has_clusters = 0;
    for (size_t i = 0; i < sizeof queries / sizeof *queries; i++)
        AR_TRY(AR_DRIVER(error, cuDeviceGetAttribute, queries[i].value, queries[i].attribute,
                         cuda->handle));
    AR_TRY(AR_DRIVER(error, cuDeviceGetName, cuda->description, sizeof cuda->description,
                     cuda->handle));
    target->architecture = 10 * major + minor;
    target->cooperates = cooperates;
    cuda->has_clusters = has_clusters;
    snprintf(cuda->architecture, sizeof cuda->architecture, "sm_%d", target->architecture);
    if (target->architecture < OLDEST_ARCHITECTURE)
        return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                       "%s has compute capability %d.%d, expected 7.5 or more", cuda->description,
                       major, minor);
    return ANYRNN_OK;
}

/* With one block to a multiprocessor. A size that the device refuses stays at 0. */
static anyrnn_status count_clusters(cuda_device *cuda, anyrnn_error *error)
{
    cuda_handle probe = cuda->utilities[UTILITY_copy_array];
    AR_TRY(lift_limits(cuda, probe, error));
    for (uint32_t size = 2; cuda->has_clusters && size <= LARGEST_CLUSTER; size++) {
        cuda_launch_attribute cluster = {CUDA_LAUNCH_CLUSTER, .values = {size, 1, 1}};
        cuda_launch_shape of = {{size, 1, 1},
                                {UTILITY_THREADS, 1, 1},
                                (uint32_t)cuda->gpu.target.shared_bytes,
                                NULL,
                                &cluster,
                                1};
        if (ar_cuda.cuOccupancyMaxActiveClusters(&cuda->gpu.target.clusters[size], probe, &of) != 0)
            cuda->gpu.target.clusters[size] = 0;
    }
    return ANYRNN_OK;
}

static anyrnn_status load_utilities(cuda_device *cuda, anyrnn_error *error)
{
    loaded_module module = {"#include \"utilities.cu\"\n"};
    AR_TRY(ar_load_modules(&cuda->gpu, &module, 1, error));
    cuda->utility_module = module.handle;
#define FIND_UTILITY(name, arguments) {#name, &cuda->utilities[UTILITY_##name]},
    const struct {
        const char *name;
        cuda_handle *kernel;
    } all[] = {{"upload_words", &cuda->upload_words},
               {"split_outer", &cuda->split_outer},
               {"join_outer", &cuda->join_outer},
               UTILITIES(FIND_UTILITY)};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        AR_TRY(AR_DRIVER(error, cuModuleGetFunction, all[i].kernel, module.handle, all[i].name));
    return count_clusters(cuda, error);
}

static anyrnn_status start(cuda_device *cuda, int ordinal, anyrnn_error *error)
{
    AR_TRY(AR_DRIVER(error, cuDeviceGet, &cuda->handle, ordinal));
    AR_TRY(read_limits(cuda, error));
    AR_TRY(ar_open_nvrtc(error));
    AR_TRY(AR_DRIVER(error, cuDevicePrimaryCtxRetain, &cuda->context, cuda->handle));
    int capture_mode;
    AR_TRY(ar_enter_device(cuda, &capture_mode, error));
    anyrnn_status status = load_utilities(cuda, error);
    ar_leave_device(capture_mode);
    return status;
}

static void close_cuda(anyrnn_device *device)
{
    cuda_device *cuda = device->state;
    int capture_mode;
    if (cuda->context && ar_enter_device(cuda, &capture_mode, NULL) == ANYRNN_OK) {
        ar_release_resources(cuda);
        if (cuda->utility_module)
            ar_cuda.cuModuleUnload(cuda->utility_module);
        ar_leave_device(capture_mode);
        ar_cuda.cuDevicePrimaryCtxRelease_v2(cuda->handle);
    }
    pthread_mutex_destroy(&cuda->lock);
    free(cuda);
}

/* ---- The driver table */

static memory_kind kind_of(const void *pointer)
{
    unsigned kind = 0;
    ar_cuda.cuPointerGetAttributes(1, &(int){CUDA_POINTER_KIND}, &(void *){&kind}, pointer);
    return kind == CUDA_IN_DEVICE_MEMORY ? MEMORY_ON_DEVICE
           : kind                        ? MEMORY_REACHABLE
                                         : MEMORY_UNKNOWN;
}

static bool holds(const void *pointer)
{
    return pointer && kind_of(pointer) == MEMORY_ON_DEVICE;
}

static anyrnn_status enter(gpu_device *device, int *capture_mode, anyrnn_error *error)
{
    return ar_enter_device((cuda_device *)device, capture_mode, error);
}

static void leave(gpu_device *device, int capture_mode)
{
    (void)device;
    ar_leave_device(capture_mode);
}

static anyrnn_status allocate(gpu_device *device, int64_t bytes, const char *purpose, char **memory,
                              anyrnn_error *error)
{
    (void)device;
    return ar_allocate_on_device(bytes, purpose, memory, error);
}

static void free_memory(anyrnn_device *device, char *memory)
{
    int capture_mode;
    if (memory && ar_enter_device(device->state, &capture_mode, NULL) == ANYRNN_OK) {
        ar_cuda.cuMemFree_v2(memory);
        ar_leave_device(capture_mode);
    }
}

static void unload_module(void *module)
{
    ar_cuda.cuModuleUnload(module);
}

static anyrnn_status find_kernel(const gpu_device *device, void *module, const char *name,
                                 void **kernel, anyrnn_error *error)
{
    cuda_handle found = NULL;
    AR_TRY(AR_DRIVER(error, cuModuleGetFunction, &found, module, name));
    AR_TRY(lift_limits((const cuda_device *)device, found, error));
    *kernel = found;
    return ANYRNN_OK;
}

static const gpu_driver driver = {.kind_of = kind_of,
                                  .enter = enter,
                                  .leave = leave,
                                  .allocate = allocate,

                                  .load_modules = ar_load_modules,
                                  .unload_module = unload_module,
                                  .find_kernel = find_kernel,
                                  .workspace_bytes = ar_blas_bytes,
                                  .run = ar_cuda_run,
                                  .upload = ar_cuda_upload,
                                  .download = ar_cuda_download,
                                  .queue_jobs = ar_cuda_queue_jobs,
                                  .launch_kernel = ar_cuda_launch_kernel,
                                  .launch_utility = ar_cuda_launch_utility,
                                  .multiply = ar_cuda_multiply};

static anyrnn_status open_cuda(anyrnn_device *device, const anyrnn_device_options *options,
                               int ordinal, anyrnn_error *error)
{
    gpu_target target = {DIALECT_CUDA, .utility_threads = UTILITY_THREADS,
                         .wide_utility_threads = WIDE_UTILITY_THREADS, .tf32 = options->tf32};
    AR_TRY(ar_read_schedules(options->schedules, &target, error));
    AR_TRY(ar_open_driver(error));
    if (!name_device(ordinal))
        return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                       "the device is \"cuda:%d\", expected a number under %d", ordinal,
                       device_count);
    AR_TRY(ar_new_gpu(device, sizeof(cuda_device), (gpu_device){&driver, target}, options, error));
    cuda_device *cuda = device->state;
    pthread_mutex_init(&cuda->lock, NULL);
    anyrnn_status status = start(cuda, ordinal, error);
    device->info = (anyrnn_device_info){.name = names[ordinal],
                                        .description = cuda->description,
                                        .isa = cuda->architecture,
                                        .isas = cuda->architecture,
                                        .threads = cuda->gpu.target.processors,
                                        .is_gpu = 1};
    if (status != ANYRNN_OK)
        close_cuda(device);
    return status;
}

const device_table ar_cuda_device = {.name = "cuda",
                                     .is_gpu = true,
                                     .name_device = name_device,
                                     .open = open_cuda,
                                     .close = close_cuda,
                                     .compile = ar_gpu_compile,
                                     .set_up = ar_gpu_set_up,
                                     .destroy = ar_gpu_destroy,
                                     .run = ar_gpu_run,
                                     .explain = ar_gpu_explain,
                                     .holds = holds,
                                     .allocate = ar_gpu_allocate,
                                     .free_memory = free_memory,
                                     .copy_in = ar_cuda_copy_in,
                                     .copy_out = ar_cuda_copy_out};
