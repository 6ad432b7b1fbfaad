/* loader.c: opens the ICD loader, lists its devices, and turns its failures into ours. */
#include "device/opencl/state.h"

#include "base/symbols.h"

enum { MOST_PLATFORMS = 32, MOST_DEVICES = 64 };

opencl_functions ar_opencl;

static struct listed_device {
    opencl_handle handle, context;
    char name[16];
    int rank;
} devices[MOST_DEVICES];
static int device_count;
static anyrnn_error outcome;

/* What a driver last said through a context, which is often all that explains an error code. */
static pthread_mutex_t notice_lock = PTHREAD_MUTEX_INITIALIZER;
static char notice[600];

static anyrnn_status open_loader(anyrnn_error *error)
{
#define LIST_SYMBOL(result, name, parameters) {#name, &ar_opencl.name},
    static const library_symbol symbols[] = {OPENCL_FUNCTIONS(LIST_SYMBOL){0}};
    void *library =
        ar_open_library(ON_WINDOWS ? "OpenCL.dll"
                        : ON_MACOS ? "/System/Library/Frameworks/OpenCL.framework/OpenCL"
                                   : "libOpenCL.so.1");
    if (!library)
        return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                       "no OpenCL loader was found (%s): install your GPU's OpenCL driver",
                       ar_library_failure());
    const char *missing = ar_bind_symbols(library, symbols);
    if (missing)
        return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                       "the OpenCL loader has no %s, expected OpenCL 1.2 or later", missing);
    return ANYRNN_OK;
}

/* GPUs with memory of their own, integrated GPUs, accelerators, processors. */
static int rank_of(opencl_handle device)
{
    uint64_t type = 0;
    uint32_t is_integrated = 0;
    ar_opencl.clGetDeviceInfo(device, OPENCL_DEVICE_TYPE, sizeof type, &type, NULL);
    ar_opencl.clGetDeviceInfo(device, OPENCL_DEVICE_HOST_UNIFIED_MEMORY, sizeof is_integrated,
                              &is_integrated, NULL);
    if (type & OPENCL_DEVICE_TYPE_GPU)
        return is_integrated != 0;
    return type & OPENCL_DEVICE_TYPE_CPU ? 3 : 2;
}

static void add_platform(opencl_handle platform)
{
    opencl_handle found[MOST_DEVICES];
    uint32_t count = 0;
    if (ar_opencl.clGetDeviceIDs(platform, OPENCL_DEVICE_TYPE_ALL, MOST_DEVICES, found, &count) !=
        0)
        return;
    for (uint32_t i = 0; i < count && device_count < MOST_DEVICES; i++) {
        int rank = rank_of(found[i]);
        int place = device_count++;
        for (; place > 0 && devices[place - 1].rank > rank; place--)
            devices[place] = devices[place - 1];
        devices[place] = (struct listed_device){found[i], .rank = rank};
    }
}

static void list_devices(void)
{
    opencl_handle platforms[MOST_PLATFORMS];
    uint32_t count = 0;
    if (open_loader(&outcome) != ANYRNN_OK)
        return;
    if (ar_opencl.clGetPlatformIDs(MOST_PLATFORMS, platforms, &count) != 0)
        count = 0;
    for (uint32_t i = 0; i < count && i < MOST_PLATFORMS; i++)
        add_platform(platforms[i]);
    for (int i = 0; i < device_count; i++)
        snprintf(devices[i].name, sizeof devices[i].name, "opencl:%d", i % MOST_DEVICES);
    if (device_count == 0)
        ar_describe_error(&outcome, ANYRNN_UNSUPPORTED,
                          "no OpenCL device was found: install your GPU's OpenCL driver");
}

const char *ar_opencl_name(int ordinal)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list_devices);
    return ordinal < device_count ? devices[ordinal].name : NULL;
}

static void take_notice(const char *text, const void *details, size_t bytes, void *context)
{
    (void)details, (void)bytes, (void)context;
    pthread_mutex_lock(&notice_lock);
    snprintf(notice, sizeof notice, ": %s", text);
    pthread_mutex_unlock(&notice_lock);
}

anyrnn_status ar_opencl_find(int ordinal, opencl_handle *device, opencl_handle *context,
                             anyrnn_error *error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (!ar_opencl_name(0))
        return AR_FAIL(error, ANYRNN_UNSUPPORTED, "%s", outcome.message);
    if (ordinal >= device_count)
        return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                       "the device is \"opencl:%d\", expected a number under %d", ordinal,
                       device_count);
    struct listed_device *listed = &devices[ordinal];
    int result = 0;
    pthread_mutex_lock(&lock);
    if (!listed->context)
        listed->context =
            ar_opencl.clCreateContext(NULL, 1, &listed->handle, take_notice, NULL, &result);
    *device = listed->handle;
    *context = listed->context;
    pthread_mutex_unlock(&lock);
    return ar_check_opencl(result, "clCreateContext", error);
}

anyrnn_status ar_check_opencl(int result, const char *function, anyrnn_error *error)
{
    if (result == 0)
        return ANYRNN_OK;
    bool is_full =
        result == OPENCL_MEM_OBJECT_ALLOCATION_FAILURE || result == OPENCL_OUT_OF_HOST_MEMORY;
    anyrnn_status status = is_full ? ANYRNN_OUT_OF_MEMORY : ANYRNN_DEVICE_FAILED;
    pthread_mutex_lock(&notice_lock);
    ar_describe_error(error, status, "%s%s failed with OpenCL error %d%s",
                      is_full ? "out of memory on the device: " : "", function, result, notice);
    notice[0] = '\0';
    pthread_mutex_unlock(&notice_lock);
    return status;
}
