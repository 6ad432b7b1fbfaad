/* plugin_device.c: a pluggable device of type GPU with no kernels of its own, and so, like
 * DirectML's, none for CudnnRNN. Its memory is the host's, and all its work is done at once. */
#include <tensorflow/c/experimental/stream_executor/stream_executor.h>

#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

typedef const SP_Device *device;
typedef const SP_Platform *platform;
typedef SP_DeviceMemoryBase memory;

static void *host_allocate(device on, uint64_t size)
{
    return aligned_alloc(256, (size / 256 + 1) * 256);
}

static void host_free(device on, void *address)
{
    free(address);
}

static void allocate(device on, uint64_t size, int64_t space, memory *made)
{
    *made = (memory){SP_DEVICE_MEMORY_BASE_STRUCT_SIZE, .opaque = host_allocate(on, size), size};
}

static void deallocate(device on, memory *old)
{
    free(old->opaque);
}

static TF_Bool usage(device on, int64_t *available, int64_t *total)
{
    *available = *total = INT64_C(1) << 30;
    return 1;
}

static void to_host(device on, SP_Stream stream, void *to, const memory *from, uint64_t size,
                    TF_Status *status)
{
    memcpy(to, from->opaque, size);
}

static void to_device(device on, SP_Stream stream, memory *to, const void *from, uint64_t size,
                      TF_Status *status)
{
    memcpy(to->opaque, from, size);
}

static void within(device on, SP_Stream stream, memory *to, const memory *from, uint64_t size,
                   TF_Status *status)
{
    memcpy(to->opaque, from->opaque, size);
}

static SE_EventStatus complete(device on, SP_Event event)
{
    return SE_EVENT_COMPLETE;
}

/* Stands for every callback that has nothing to do, whatever its arguments. */
static int64_t nothing(void)
{
    return 0;
}

/* Stands for every callback that TensorFlow requires, but that these tests never reach. */
static void unused(void)
{
    abort();
}

#define NOTHING ((void *)nothing)
#define UNUSED ((void *)unused)

static void create_executor(platform of, SE_CreateStreamExecutorParams *params, TF_Status *status)
{
    *params->stream_executor = (SP_StreamExecutor){.struct_size = SP_STREAMEXECUTOR_STRUCT_SIZE,
                                                   .allocate = allocate,
                                                   .deallocate = deallocate,
                                                   .host_memory_allocate = host_allocate,
                                                   .host_memory_deallocate = host_free,
                                                   .get_allocator_stats = NOTHING,
                                                   .device_memory_usage = usage,
                                                   .create_stream = NOTHING,
                                                   .destroy_stream = NOTHING,
                                                   .create_stream_dependency = NOTHING,
                                                   .get_stream_status = NOTHING,
                                                   .create_event = NOTHING,
                                                   .destroy_event = NOTHING,
                                                   .get_event_status = complete,
                                                   .record_event = NOTHING,
                                                   .wait_for_event = NOTHING,
                                                   .create_timer = UNUSED,
                                                   .destroy_timer = UNUSED,
                                                   .start_timer = UNUSED,
                                                   .stop_timer = UNUSED,
                                                   .memcpy_dtoh = to_host,
                                                   .memcpy_htod = to_device,
                                                   .memcpy_dtod = within,
                                                   .sync_memcpy_dtoh = UNUSED,
                                                   .sync_memcpy_htod = UNUSED,
                                                   .sync_memcpy_dtod = UNUSED,
                                                   .block_host_for_event = NOTHING,
                                                   .block_host_until_done = NOTHING,
                                                   .synchronize_all_activity = NOTHING,
                                                   .mem_zero = UNUSED,
                                                   .memset = UNUSED,
                                                   .memset32 = UNUSED,
                                                   .host_callback = UNUSED};
}

static void create_timer_fns(platform of, SP_TimerFns *timer, TF_Status *status)
{
    *timer = (SP_TimerFns){SP_TIMER_FNS_STRUCT_SIZE, .nanoseconds = UNUSED};
}

static void count_devices(platform of, int *count, TF_Status *status)
{
    *count = 1;
}

static void create_device(platform of, SE_CreateDeviceParams *params, TF_Status *status)
{
    *params->device = (SP_Device){SP_DEVICE_STRUCT_SIZE, .hardware_name = "stand-in"};
}

void SE_InitPlugin(SE_PlatformRegistrationParams *params, TF_Status *status)
{
    *params->platform = (SP_Platform){SP_PLATFORM_STRUCT_SIZE, .name = "STAND_IN", .type = "GPU"};
    *params->platform_fns = (SP_PlatformFns){.struct_size = SP_PLATFORM_FNS_STRUCT_SIZE,
                                             .get_device_count = count_devices,
                                             .create_device = create_device,
                                             .destroy_device = NOTHING,
                                             .create_device_fns = NOTHING,
                                             .destroy_device_fns = NOTHING,
                                             .create_stream_executor = create_executor,
                                             .destroy_stream_executor = NOTHING,
                                             .create_timer_fns = create_timer_fns,
                                             .destroy_timer_fns = NOTHING};
    params->destroy_platform = NOTHING;
    params->destroy_platform_fns = NOTHING;
}

void TF_InitKernel(void)
{
}
