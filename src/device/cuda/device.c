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

anyrnn_status ar_lift_limits(const cuda_device *device, cuda_handle kernel, anyrnn_error *error)
{
    if (device->has_clusters)
        AR_TRY(AR_DRIVER(error, cuFuncSetAttribute, kernel, CUDA_KERNEL_LARGE_CLUSTERS, 1));
    return AR_DRIVER(error, cuFuncSetAttribute, kernel, CUDA_KERNEL_SHARED_BYTES,
                     device->target.shared_bytes);
}

static anyrnn_status read_limits(cuda_device *cuda, anyrnn_error *error)
{
    gpu_target *target = &cuda->target;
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
    cuda_handle probe = cuda->utilities.copy_array;
    AR_TRY(ar_lift_limits(cuda, probe, error));
    for (uint32_t size = 2; cuda->has_clusters && size <= LARGEST_CLUSTER; size++) {
        cuda_launch_attribute cluster = {CUDA_LAUNCH_CLUSTER, .values = {size, 1, 1}};
        cuda_launch_shape of = {{size, 1, 1},
                                {UTILITY_THREADS, 1, 1},
                                (uint32_t)cuda->target.shared_bytes,
                                NULL,
                                &cluster,
                                1};
        if (ar_cuda.cuOccupancyMaxActiveClusters(&cuda->target.clusters[size], probe, &of) != 0)
            cuda->target.clusters[size] = 0;
    }
    return ANYRNN_OK;
}

static anyrnn_status load_utilities(cuda_device *cuda, anyrnn_error *error)
{
    utility_kernels *kernels = &cuda->utilities;
    cuda_module module = {"#include \"utilities.cu\"\n"};
    AR_TRY(ar_load_modules(cuda, &module, 1, error));
    cuda->utility_module = module.handle;
#define FIND_UTILITY(name) {#name, &kernels->name},
    const struct {
        const char *name;
        cuda_handle *kernel;
    } all[] = {UTILITIES(FIND_UTILITY)};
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

static anyrnn_status open_cuda(anyrnn_device *device, const anyrnn_device_options *options,
                               int ordinal, anyrnn_error *error)
{
    gpu_target target = {.tf32 = options->tf32};
    AR_TRY(ar_read_schedules(options->schedules, &target, error));
    AR_TRY(ar_open_driver(error));
    if (!name_device(ordinal))
        return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                       "the device is \"cuda:%d\", expected a number under %d", ordinal,
                       device_count);
    size_t bytes = sizeof(cuda_device) + (options->cache ? strlen(options->cache) + 1 : 0);
    cuda_device *cuda = device->state = calloc(1, bytes);
    if (!cuda)
        return AR_NO_MEMORY(error, bytes, "a device");
    cuda->target = target;
    cuda->cache = options->cache ? memcpy(cuda + 1, options->cache, bytes - sizeof *cuda) : NULL;
    pthread_mutex_init(&cuda->lock, NULL);
    anyrnn_status status = start(cuda, ordinal, error);
    device->info = (anyrnn_device_info){.name = names[ordinal],
                                        .description = cuda->description,
                                        .isa = cuda->architecture,
                                        .isas = cuda->architecture,
                                        .threads = cuda->target.processors};
    if (status != ANYRNN_OK)
        close_cuda(device);
    return status;
}

static executable *compile(anyrnn_device *device, ar_scope *scope, const plan *of)
{
    executable *compiled = AR_NEW(scope, executable, 1);
    compiled->owner = device;
    compiled->device = device->state;
    compiled->program = ar_gpu_program(scope, of, &compiled->device->target);
    pthread_mutex_init(&compiled->lock, NULL);
    return compiled;
}

static void free_memory(anyrnn_device *device, char *memory)
{
    int capture_mode;
    if (memory && ar_enter_device(device->state, &capture_mode, NULL) == ANYRNN_OK) {
        ar_cuda.cuMemFree_v2(memory);
        ar_leave_device(capture_mode);
    }
}

static void destroy(executable *compiled)
{
    int capture_mode;
    bool has_entered = ar_enter_device(compiled->device, &capture_mode, NULL) == ANYRNN_OK;
    ar_release_variants(compiled);
    if (has_entered)
        ar_leave_device(capture_mode);
    free_memory(compiled->owner, compiled->constants);
    pthread_mutex_destroy(&compiled->lock);
}

const device_table ar_cuda_device = {.name = "cuda",
                                     .is_gpu = true,
                                     .name_device = name_device,
                                     .open = open_cuda,
                                     .close = close_cuda,
                                     .compile = compile,
                                     .set_up = ar_cuda_set_up,
                                     .destroy = destroy,
                                     .run = ar_cuda_run,
                                     .explain = ar_cuda_explain,
                                     .holds = ar_is_in_device_memory,
                                     .free_memory = free_memory,
                                     .allocate = ar_cuda_allocate,
                                     .copy_in = ar_cuda_copy_in,
                                     .copy_out = ar_cuda_copy_out};
