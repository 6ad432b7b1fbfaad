/* compiler.c: from source to a built program, through the disk cache or else the driver's compiler.
 */
#include "device/gpu/cache.h"
#include "device/opencl/state.h"

#include <stdlib.h>

enum { MOST_PIECES = 64 };

/* A source with its includes filled in, since the driver would look for those on the disk. */
typedef struct piece_list {
    const char *texts[MOST_PIECES];
    size_t lengths[MOST_PIECES];
    uint32_t count;
} piece_list;

static void add_piece(piece_list *pieces, const char *text, size_t length)
{
    if (length > 0 && pieces->count < MOST_PIECES) {
        pieces->texts[pieces->count] = text;
        pieces->lengths[pieces->count++] = length;
    }
}

static void add_source(piece_list *pieces, const char *text)
{
    static const char directive[] = "#include \"";
    for (const char *found; (found = strstr(text, directive));) {
        add_piece(pieces, text, (size_t)(found - text));
        const char *name = found + strlen(directive);
        size_t length = strcspn(name, "\"");
        for (int i = 0; i < ar_opencl_files.count; i++)
            if (strlen(ar_opencl_files.names[i]) == length &&
                strncmp(ar_opencl_files.names[i], name, length) == 0)
                add_source(pieces, ar_opencl_files.texts[i]);
        text = name + length + 1;
    }
    add_piece(pieces, text, strlen(text));
}

static text_line options_of(const opencl_device *device)
{
    text_line options = {"-cl-std=CL1.2 -w"};
    ar_append_text(&options, " -DUTILITY_THREADS=%d -DDIRECT_ARGUMENTS=%d%s%s",
                   device->gpu.target.utility_threads, DIRECT_ARGUMENTS,
                   device->has_float64 ? "" : " -DLACKS_FLOAT64",
                   device->is_processor ? " -DIS_PROCESSOR" : "");
    return options;
}

static int build(const opencl_device *device, opencl_handle program)
{
    return ar_opencl.clBuildProgram(program, 1, &device->handle, options_of(device).text, NULL,
                                    NULL);
}

/* Asking PoCL for a binary compiles every kernel a second time, and it has a cache of its own. */
static const char *cache_of(const opencl_device *device)
{
    return device->is_processor ? NULL : device->gpu.cache;
}

/* NULL if the cache has nothing that the driver accepts. */
static opencl_handle load_cached(const opencl_device *device, cache_key key)
{
    size_t bytes = 0;
    char *image = ar_read_cache(cache_of(device), key, &bytes);
    opencl_handle program = image
                                ? ar_opencl.clCreateProgramWithBinary(
                                      device->context, 1, &device->handle, &bytes,
                                      &(const unsigned char *){(unsigned char *)image}, NULL, NULL)
                                : NULL;
    free(image);
    if (!program || build(device, program) == 0)
        return program;
    ar_opencl.clReleaseProgram(program);
    return NULL;
}

static void save(const opencl_device *device, cache_key key, opencl_handle program)
{
    size_t bytes = 0;
    if (!cache_of(device) ||
        ar_opencl.clGetProgramInfo(program, OPENCL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes,
                                   NULL) != 0 ||
        bytes == 0)
        return;
    char *image = calloc(bytes, 1);
    if (image && ar_opencl.clGetProgramInfo(program, OPENCL_PROGRAM_BINARIES, sizeof image, &image,
                                            NULL) == 0)
        ar_write_cache(cache_of(device), key, image, bytes);
    free(image);
}

static anyrnn_status report_log(const opencl_device *device, opencl_handle program, int result,
                                anyrnn_error *error)
{
    if (result == OPENCL_OUT_OF_HOST_MEMORY)
        return ar_check_opencl(result, "clBuildProgram", error);
    size_t bytes = 0;
    ar_opencl.clGetProgramBuildInfo(program, device->handle, OPENCL_PROGRAM_BUILD_LOG, 0, NULL,
                                    &bytes);
    char *log = calloc(bytes + 1, 1);
    if (log)
        ar_opencl.clGetProgramBuildInfo(program, device->handle, OPENCL_PROGRAM_BUILD_LOG, bytes,
                                        log, NULL);
    ar_describe_error(error, ANYRNN_DEVICE_FAILED, "clBuildProgram failed with OpenCL error %d: %s",
                      result, log ? log : "");
    free(log);
    return ANYRNN_DEVICE_FAILED;
}

static anyrnn_status load(const opencl_device *device, const char *source, opencl_handle *loaded,
                          anyrnn_error *error)
{
    piece_list pieces = {0};
    add_source(&pieces, source);
    cache_key key = {{0}};
    ar_add_text_to_key(&key, device->identity.text);
    ar_add_text_to_key(&key, options_of(device).text);
    for (uint32_t i = 0; i < pieces.count; i++)
        ar_add_to_key(&key, pieces.texts[i], pieces.lengths[i]);
    *loaded = load_cached(device, key);
    if (*loaded)
        return ANYRNN_OK;

    int result = 0;
    opencl_handle program = ar_opencl.clCreateProgramWithSource(
        device->context, pieces.count, pieces.texts, pieces.lengths, &result);
    AR_TRY(ar_check_opencl(result, "clCreateProgramWithSource", error));
    result = build(device, program);
    if (result != 0) {
        anyrnn_status status = report_log(device, program, result, error);
        ar_opencl.clReleaseProgram(program);
        return status;
    }
    save(device, key, program);
    *loaded = program;
    return ANYRNN_OK;
}

anyrnn_status ar_opencl_load_modules(const gpu_device *device, loaded_module *modules, int count,
                                     anyrnn_error *error)
{
    for (int m = 0; m < count; m++)
        if (!modules[m].handle)
            AR_TRY(
                load((const opencl_device *)device, modules[m].source, &modules[m].handle, error));
    return ANYRNN_OK;
}

anyrnn_status ar_opencl_find_kernel(const gpu_device *device, void *module, const char *name,
                                    void **kernel, anyrnn_error *error)
{
    (void)device;
    int result = 0;
    *kernel = ar_opencl.clCreateKernel(module, name, &result);
    return ar_check_opencl(result, "clCreateKernel", error);
}

anyrnn_status ar_find_fixed_kernel(opencl_device *device, const text_line *source, int number,
                                   const char *name, opencl_handle *kernel, anyrnn_error *error)
{
    fixed_module *module = device->fixed;
    while (module && strcmp(module->source.text, source->text) != 0)
        module = module->next;
    if (!module) {
        module = malloc(sizeof *module);
        if (!module)
            return AR_NO_MEMORY(error, sizeof *module, "kernels");
        *module = (fixed_module){device->fixed, *source};
        device->fixed = module;
    }
    if (!module->program)
        AR_TRY(load(device, source->text, &module->program, error));
    if (!module->kernels[number])
        AR_TRY(ar_opencl_find_kernel(&device->gpu, module->program, name, &module->kernels[number],
                                     error));
    *kernel = module->kernels[number];
    return ANYRNN_OK;
}

void ar_release_fixed_modules(opencl_device *device)
{
    for (fixed_module *module = device->fixed, *next; module; module = next) {
        next = module->next;
        for (int i = 0; i < UTILITY_COUNT; i++)
            if (module->kernels[i])
                ar_opencl.clReleaseKernel(module->kernels[i]);
        if (module->program)
            ar_opencl.clReleaseProgram(module->program);
        free(module);
    }
}
