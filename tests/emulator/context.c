/* context.c: the device's properties, its primary context, and the driver's lock. */
#include "driver.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static atomic_bool initialized;
static atomic_int retained; /* its address is the context's handle */
static _Thread_local int pushed;
static _Thread_local int capture_mode;

int64_t emulator_setting(const char *name, int64_t otherwise)
{
    const char *text = getenv(name);
    if (!text || !*text)
        return otherwise;
    char *end = NULL;
    int64_t value = strtoll(text, &end, 10);
    REQUIRE(!*end && value >= 0, "%s is '%s', expected a whole number", name, text);
    return value;
}

int architecture(void)
{
    return (int)emulator_setting("EMULATOR_ARCH", 90);
}

int processors(void)
{
    return (int)emulator_setting("EMULATOR_PROCESSORS", 16);
}

static bool is_for_data_centres(void)
{
    return architecture() == 80 || architecture() == 90 || architecture() == 100;
}

int most_shared_bytes(void)
{
    int kilobytes = architecture() < 80 ? 64 : 99;
    if (is_for_data_centres())
        kilobytes = architecture() == 80 ? 163 : 227;
    return (int)emulator_setting("EMULATOR_SHARED_BYTES", kilobytes * INT64_C(1024));
}

int largest_cluster(void)
{
    return (int)emulator_setting("EMULATOR_CLUSTER", architecture() >= 90 ? 16 : 0);
}

uint32_t draw(uint32_t count)
{
    static uint64_t state;
    if (!state)
        state = (uint64_t)emulator_setting("EMULATOR_SEED", 1) * 0x9e3779b97f4a7c15U + 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((state >> 32) * count >> 32);
}

emulator_counts *emulator_count(void)
{
    static emulator_counts counts;
    return &counts;
}

void *emulator_allocate(size_t bytes)
{
    void *memory = calloc(1, bytes ? bytes : 1);
    REQUIRE(memory, "the host has no %zu bytes left", bytes);
    return memory;
}

int emulator_enter(const char *function)
{
    REQUIRE(pushed > 0, "%s was called without a current context", function);
    REQUIRE(retained > 0, "%s was called after the context was released", function);
    return pthread_mutex_lock(&lock);
}

void emulator_leave(const int *held)
{
    (void)held;
    pthread_mutex_unlock(&lock);
}

int cuInit(unsigned flags)
{
    REQUIRE(flags == 0, "cuInit takes no flags");
    if (emulator_setting("EMULATOR_DEVICES", 1) == 0)
        return NO_DEVICE;
    initialized = true;
    return 0;
}

int cuDriverGetVersion(int *version)
{
    *version = 13000;
    return 0;
}

int cuGetErrorString(int result, const char **text)
{
    static const char *const texts[] = {
        [0] = "no error",
        [INVALID_VALUE] = "invalid argument",
        [CUDA_NO_MEMORY] = "out of memory",
        [NO_DEVICE] = "no CUDA-capable device is detected",
        [INVALID_DEVICE] = "invalid device ordinal",
        [INVALID_IMAGE] = "device kernel image is invalid",
        [NO_BINARY_FOR_GPU] = "no kernel image is available for execution on the device",
        [NOT_FOUND] = "named symbol not found",
    };
    *text = result >= 0 && result <= NOT_FOUND ? texts[result] : NULL;
    return *text ? 0 : INVALID_VALUE;
}

static int check_device(int device)
{
    REQUIRE(initialized, "the driver was used before cuInit succeeded");
    return device == 0 ? 0 : INVALID_DEVICE;
}

int cuDeviceGetCount(int *count)
{
    *count = 1;
    return check_device(0);
}

int cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return check_device(ordinal);
}

int cuDeviceGetName(char *name, int bytes, int device)
{
    snprintf(name, bytes, "Emulated GPU");
    return check_device(device);
}

static int attribute_value(int attribute)
{
    switch (attribute) {
    case CUDA_PROCESSORS:
        return processors();
    case CUDA_MAJOR:
        return architecture() / 10;
    case CUDA_MINOR:
        return architecture() % 10;
    case CUDA_DOUBLE_RATIO:
        return is_for_data_centres() ? 2 : 64;
    case CUDA_COOPERATES:
        return 1;
    case CUDA_SHARED_BYTES:
        return most_shared_bytes();
    case CUDA_HAS_CLUSTERS:
        return largest_cluster() > 0;
    default:
        emulator_fault("device attribute %d is not emulated", attribute);
    }
}

int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    *value = attribute_value(attribute);
    return check_device(device);
}

int cuDevicePrimaryCtxRetain(cuda_handle *context, int device)
{
    if (check_device(device))
        return INVALID_DEVICE;
    retained++;
    *context = (void *)&retained;
    return 0;
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
    if (check_device(device))
        return INVALID_DEVICE;
    pthread_mutex_lock(&lock);
    REQUIRE(retained > 0, "the context was released more often than retained");
    if (--retained == 0) {
        finish_all_streams();
        /* They would leak in a program whose other users keep the context. */
        REQUIRE(emulator_count()->live_objects == 0, "%ld objects outlive the context",
                (long)emulator_count()->live_objects);
    }
    pthread_mutex_unlock(&lock);
    return 0;
}

int cuCtxPushCurrent_v2(cuda_handle context)
{
    REQUIRE(context == (void *)&retained && retained > 0, "a dead context was pushed");
    pushed++;
    return 0;
}

int cuCtxPopCurrent_v2(cuda_handle *context)
{
    REQUIRE(pushed > 0, "a context was popped, but none is current");
    pushed--;
    if (context)
        *context = (void *)&retained;
    return 0;
}

bool capture_is_relaxed(void)
{
    return capture_mode == CUDA_CAPTURE_RELAXED;
}

int cuThreadExchangeStreamCaptureMode(int *mode)
{
    REQUIRE(*mode >= 0 && *mode <= CUDA_CAPTURE_RELAXED, "%d is not a capture mode", *mode);
    int previous = capture_mode;
    capture_mode = *mode;
    *mode = previous;
    return 0;
}
