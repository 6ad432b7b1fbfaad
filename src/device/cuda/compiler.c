/* compiler.c: from source to a loaded module, through the disk cache or else NVRTC. */
#include "base/threads.h"
#include "device/cuda/state.h"
#include "device/gpu/cache.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_OPTIONS = 8, MOST_COMPILERS = 8, COMPILER_STACK_BYTES = 16 << 20 };

typedef struct option_list {
    const char *items[MOST_OPTIONS];
    int count;
} option_list;

static cache_key key_of(const char *source, const option_list *options, const int *version)
{
    cache_key key = {{0}};
    ar_add_to_key(&key, version, 2 * sizeof *version);
    for (int i = 0; i < options->count; i++)
        ar_add_text_to_key(&key, options->items[i]);
    for (int i = 0; i < ar_cuda_files.count; i++)
        ar_add_text_to_key(&key, ar_cuda_files.texts[i]);
    ar_add_text_to_key(&key, source);
    return key;
}

static anyrnn_status report_log(cuda_handle program, int result, const char *target,
                                anyrnn_error *error)
{
    if (result == NVRTC_NO_MEMORY)
        return AR_FAIL(error, ANYRNN_OUT_OF_MEMORY, "out of memory in NVRTC, compiling kernels");
    size_t bytes = 0;
    char *log = program && ar_cuda.nvrtcGetProgramLogSize(program, &bytes) == 0
                    ? calloc(bytes + 1, 1)
                    : NULL;
    if (log)
        ar_cuda.nvrtcGetProgramLog(program, log);
    ar_describe_error(error, ANYRNN_DEVICE_FAILED, "NVRTC failed with error %d for %s: %s", result,
                      target, log ? log : "");
    free(log);
    return ANYRNN_DEVICE_FAILED;
}

static anyrnn_status compile(const char *source, const option_list *options, char **image,
                             size_t *bytes, anyrnn_error *error)
{
    cuda_handle program = NULL;
    int result = ar_cuda.nvrtcCreateProgram(&program, source, "anyrnn.cu", ar_cuda_files.count,
                                            ar_cuda_files.texts, ar_cuda_files.names);
    if (result == 0)
        result = ar_cuda.nvrtcCompileProgram(program, options->count, options->items);
    if (result == 0)
        result = ar_cuda.nvrtcGetCUBINSize(program, bytes);
    *image = result == 0 ? malloc(*bytes) : NULL;
    if (*image)
        result = ar_cuda.nvrtcGetCUBIN(program, *image);
    anyrnn_status status = result != 0 ? report_log(program, result, options->items[0], error)
                           : *image    ? ANYRNN_OK
                                       : AR_NO_MEMORY(error, *bytes, "compiled kernels");
    if (program)
        ar_cuda.nvrtcDestroyProgram(&program);
    return status;
}

static anyrnn_status find_image(const cuda_device *device, const char *source, char **image,
                                anyrnn_error *error)
{
    char target[48];
    snprintf(target, sizeof target, "--gpu-architecture=%s", device->architecture);
    option_list options = {{target, "--std=c++17", "--fmad=false",
                            "--device-as-default-execution-space", "--disable-warnings"},
                           5};
    int version[2] = {0};
    ar_cuda.nvrtcVersion(&version[0], &version[1]);
    if (version[0] >= 13) /* it would keep a second cache, wherever the driver has its own */
        options.items[options.count++] = "--no-cache";
    cache_key key = key_of(source, &options, version);
    size_t bytes = 0;
    *image = ar_read_cache(device->gpu.cache, key, &bytes);
    if (*image)
        return ANYRNN_OK;
    AR_TRY(compile(source, &options, image, &bytes, error));
    ar_write_cache(device->gpu.cache, key, *image, bytes);
    return ANYRNN_OK;
}

typedef struct outcome {
    char *image;
    anyrnn_error error;
} outcome;

typedef struct order {
    const cuda_device *device;
    const loaded_module *modules;
    outcome *outcomes;
    int count;
    atomic_int next;
} order;

static void *find_images(void *context)
{
    order *all = context;
    for (int m; (m = atomic_fetch_add(&all->next, 1)) < all->count;)
        if (!all->modules[m].handle)
            find_image(all->device, all->modules[m].source, &all->outcomes[m].image,
                       &all->outcomes[m].error);
    return NULL;
}

/* On this thread, and on as many others as will start. */
static void find_side_by_side(order *all)
{
    int missing = 0;
    for (int m = 0; m < all->count; m++)
        missing += !all->modules[m].handle;
    int64_t wanted = ar_min(ar_min(missing, ar_processor_count()), MOST_COMPILERS) - 1;
    pthread_t threads[MOST_COMPILERS];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, COMPILER_STACK_BYTES);
    int started = 0;
    while (started < wanted &&
           pthread_create(&threads[started], &attributes, find_images, all) == 0)
        started++;
    pthread_attr_destroy(&attributes);
    find_images(all);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}

static anyrnn_status load_image(const outcome *found, loaded_module *module, anyrnn_error *error)
{
    if (found->error.status != ANYRNN_OK)
        return AR_FAIL(error, found->error.status, "%s", found->error.message);
    return found->image ? AR_DRIVER(error, cuModuleLoadData, &module->handle, found->image)
                        : ANYRNN_OK;
}

anyrnn_status ar_load_modules(const gpu_device *device, loaded_module *modules, int count,
                              anyrnn_error *error)
{
    order all = {(const cuda_device *)device, modules, calloc((size_t)count + 1, sizeof(outcome)),
                 count};
    if (!all.outcomes)
        return AR_NO_MEMORY(error, (size_t)count * sizeof(outcome), "compiling kernels");
    find_side_by_side(&all);
    anyrnn_status status = ANYRNN_OK;
    for (int m = 0; m < count; m++) {
        if (status == ANYRNN_OK)
            status = load_image(&all.outcomes[m], &modules[m], error);
        free(all.outcomes[m].image);
    }
    free(all.outcomes);
    return status;
}
