/* compiler.c: from source to a loaded module, through the disk cache or else NVRTC. */
#include "device/cuda/cache.h"
#include "device/cuda/state.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_OPTIONS = 8 };

typedef struct option_list {
    const char *items[MOST_OPTIONS];
    int count;
} option_list;

static void add_text(cache_key *key, const char *text)
{
    ar_add_to_key(key, text, strlen(text));
}

static cache_key key_of(const char *source, const option_list *options, const int *version)
{
    cache_key key = {{0}};
    ar_add_to_key(&key, version, 2 * sizeof *version);
    for (int i = 0; i < options->count; i++)
        add_text(&key, options->items[i]);
    for (int i = 0; i < ar_kernel_file_count; i++)
        add_text(&key, ar_kernel_files[i]);
    add_text(&key, source);
    return key;
}

static anyrnn_status report_log(cuda_handle program, int result, const char *target,
                                anyrnn_error *error)
{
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
    int result = ar_cuda.nvrtcCreateProgram(&program, source, "anyrnn.cu", ar_kernel_file_count,
                                            ar_kernel_files, ar_kernel_file_names);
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

anyrnn_status ar_load_module(const cuda_device *device, const char *source, cuda_handle *module,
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
    char *image = ar_read_cache(device->cache, key);
    anyrnn_status status = ANYRNN_OK;
    if (!image) {
        size_t bytes = 0;
        status = compile(source, &options, &image, &bytes, error);
        if (status == ANYRNN_OK)
            ar_write_cache(device->cache, key, image, bytes);
    }
    if (status == ANYRNN_OK)
        status = AR_DRIVER(error, cuModuleLoadData, module, image);
    free(image);
    return status;
}
