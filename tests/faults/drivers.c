/* drivers.c: the library's dlsym comes here, and gets driver calls that can run out of memory.
 *
 * A scenario runs hundreds of times, so each source is compiled once and its program is kept. */
#include "device/cuda/vendor.h"
#include "device/gpu/cache.h"
#include "device/opencl/vendor.h"
#include "faults.h"

#include <pthread.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): declarations */
#define DECLARE_CUDA(name, parameters) int(*name) parameters;
#define DECLARE_OPENCL(result, name, parameters) result(*name) parameters;
static struct {
    DRIVER_FUNCTIONS(DECLARE_CUDA)
    NVRTC_FUNCTIONS(DECLARE_CUDA)
    BLAS_FUNCTIONS(DECLARE_CUDA)
    OPENCL_FUNCTIONS(DECLARE_OPENCL)
} real;

enum { NO_BUFFER = OPENCL_MEM_OBJECT_ALLOCATION_FAILURE, NO_HOST = OPENCL_OUT_OF_HOST_MEMORY };
enum { NEVER = 0 };
typedef void *handle;

/* X(name, its result when out of memory, the things that it adds, parameters, arguments) */
#define PLAIN_SPIES(X)                                                                             \
    X(cuDevicePrimaryCtxRetain, CUDA_NO_MEMORY, 1, (handle * a, int b), (a, b))                    \
    X(cuDevicePrimaryCtxRelease_v2, NEVER, -1, (int a), (a))                                       \
    X(cuModuleLoadData, CUDA_NO_MEMORY, 1, (handle * a, const void *b), (a, b))                    \
    X(cuModuleUnload, NEVER, -1, (handle a), (a))                                                  \
    X(cuModuleGetFunction, CUDA_NO_MEMORY, 0, (handle * a, handle b, const char *c), (a, b, c))    \
    X(cuLaunchKernelEx, CUDA_NO_MEMORY, 0,                                                         \
      (const cuda_launch_shape *a, handle b, void **c, void **d), (a, b, c, d))                    \
    X(cuMemAlloc_v2, CUDA_NO_MEMORY, 1, (char **a, size_t b), (a, b))                              \
    X(cuMemFree_v2, NEVER, -1, (char *a), (a))                                                     \
    X(cuMemPoolCreate, CUDA_NO_MEMORY, 1, (handle * a, const cuda_pool_properties *b), (a, b))     \
    X(cuMemPoolDestroy, NEVER, -1, (handle a), (a))                                                \
    X(cuMemAllocFromPoolAsync, CUDA_NO_MEMORY, 1, (char **a, size_t b, handle c, handle d),        \
      (a, b, c, d))                                                                                \
    X(cuMemFreeAsync, NEVER, -1, (char *a, handle b), (a, b))                                      \
    X(cuMemcpyHtoDAsync_v2, CUDA_NO_MEMORY, 0, (char *a, const void *b, size_t c, handle d),       \
      (a, b, c, d))                                                                                \
    X(cuMemcpyDtoHAsync_v2, CUDA_NO_MEMORY, 0, (void *a, const char *b, size_t c, handle d),       \
      (a, b, c, d))                                                                                \
    X(cuStreamCreate, CUDA_NO_MEMORY, 1, (handle * a, unsigned b), (a, b))                         \
    X(cuStreamDestroy_v2, NEVER, -1, (handle a), (a))                                              \
    X(cuEventCreate, CUDA_NO_MEMORY, 1, (handle * a, unsigned b), (a, b))                          \
    X(cuEventDestroy_v2, NEVER, -1, (handle a), (a))                                               \
    X(cublasCreate_v2, BLAS_NO_MEMORY, 1, (handle * a), (a))                                       \
    X(cublasDestroy_v2, NEVER, -1, (handle a), (a))                                                \
    X(cublasSetWorkspace_v2, BLAS_NO_MEMORY, 0, (handle a, void *b, size_t c), (a, b, c))          \
    X(clReleaseCommandQueue, NEVER, -1, (handle a), (a))                                           \
    X(clReleaseMemObject, NEVER, -1, (handle a), (a))                                              \
    X(clReleaseKernel, NEVER, -1, (handle a), (a))                                                 \
    X(clEnqueueWriteBuffer, NO_BUFFER, 0,                                                          \
      (handle a, handle b, uint32_t c, size_t d, size_t e, const void *f, OPENCL_EVENTS),          \
      (a, b, c, d, e, f, awaited_count, awaited, event))                                           \
    X(clEnqueueReadBuffer, NO_HOST, 0,                                                             \
      (handle a, handle b, uint32_t c, size_t d, size_t e, void *f, OPENCL_EVENTS),                \
      (a, b, c, d, e, f, awaited_count, awaited, event))                                           \
    X(clEnqueueNDRangeKernel, NO_BUFFER, 0,                                                        \
      (handle a, handle b, uint32_t c, const size_t *d, const size_t *e, const size_t *f,          \
       OPENCL_EVENTS),                                                                             \
      (a, b, c, d, e, f, awaited_count, awaited, event))

#define DEFINE_PLAIN(name, failure, added, parameters, arguments)                                  \
    static int spy_##name parameters                                                               \
    {                                                                                              \
        int result =                                                                               \
            (int)failure != NEVER && is_refused(OF_MEMORY) ? (int)failure : real.name arguments;   \
        things_held += (long)(result == 0) * added;                                                \
        return result;                                                                             \
    }
PLAIN_SPIES(DEFINE_PLAIN)

/* These return what they make, and set `result`. */
#define MAKING_SPIES(X)                                                                            \
    X(clCreateCommandQueue, (handle a, handle b, uint64_t c, int *result), (a, b, c, result))      \
    X(clCreateBuffer, (handle a, uint64_t b, size_t c, void *d, int *result),                      \
      (a, b, c, d, result))                                                                        \
    X(clCreateKernel, (handle a, const char *b, int *result), (a, b, result))

#define DEFINE_MAKING(name, parameters, arguments)                                                 \
    static handle spy_##name parameters                                                            \
    {                                                                                              \
        *result = NO_HOST;                                                                         \
        handle made = is_refused(OF_MEMORY) ? NULL : real.name arguments;                          \
        things_held += made != NULL;                                                               \
        return made;                                                                               \
    }
MAKING_SPIES(DEFINE_MAKING)
/* NOLINTEND(bugprone-macro-parentheses) */

/* ---- Compilers */

enum { MOST_PROGRAMS = 64 };

typedef struct kept_program {
    cache_key key;
    _Atomic(handle) program;
    bool is_compiled;
} kept_program;

static kept_program kept[MOST_PROGRAMS];

/* No two threads have the same source at once. */
static kept_program *entry_of_source(cache_key key)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static kept_program *end = kept;
    pthread_mutex_lock(&lock);
    kept_program *entry = kept;
    while (entry < end && memcmp(&entry->key, &key, sizeof key) != 0)
        entry++;
    if (entry == end) {
        assert_true(++end < kept + MOST_PROGRAMS);
        entry->key = key;
    }
    pthread_mutex_unlock(&lock);
    things_held++;
    return entry;
}

static kept_program *entry_of_program(handle program)
{
    kept_program *entry = kept;
    while (entry->program != program)
        entry++;
    return entry;
}

static int spy_nvrtcCreateProgram(handle *program, const char *source, const char *name, int count,
                                  const char *const *headers, const char *const *names)
{
    if (is_refused(OF_MEMORY))
        return NVRTC_NO_MEMORY;
    cache_key key = {{0}};
    ar_add_text_to_key(&key, source);
    kept_program *entry = entry_of_source(key);
    *program = entry->program;
    int result =
        *program ? 0 : real.nvrtcCreateProgram(program, source, name, count, headers, names);
    entry->program = *program;
    return result;
}

static int spy_nvrtcCompileProgram(handle program, int count, const char *const *options)
{
    if (is_refused(OF_MEMORY))
        return NVRTC_NO_MEMORY;
    kept_program *entry = entry_of_program(program);
    int result = entry->is_compiled ? 0 : real.nvrtcCompileProgram(program, count, options);
    entry->is_compiled = result == 0;
    return result;
}

static int spy_nvrtcDestroyProgram(handle *program)
{
    things_held -= *program != NULL;
    return 0;
}

static handle spy_clCreateProgramWithSource(handle context, uint32_t count, const char **texts,
                                            const size_t *lengths, int *result)
{
    *result = is_refused(OF_MEMORY) ? NO_HOST : 0;
    if (*result != 0)
        return NULL;
    cache_key key = {{0}};
    for (uint32_t i = 0; i < count; i++)
        ar_add_to_key(&key, texts[i], lengths[i]);
    kept_program *entry = entry_of_source(key);
    if (!entry->program)
        entry->program = real.clCreateProgramWithSource(context, count, texts, lengths, result);
    return entry->program;
}

static int spy_clBuildProgram(handle program, uint32_t count, const handle *devices,
                              const char *options, opencl_built *built, void *context)
{
    if (is_refused(OF_MEMORY))
        return NO_HOST;
    kept_program *entry = entry_of_program(program);
    int result = entry->is_compiled
                     ? 0
                     : real.clBuildProgram(program, count, devices, options, built, context);
    entry->is_compiled = result == 0;
    return result;
}

static int spy_clReleaseProgram(handle program)
{
    things_held -= program != NULL;
    return 0;
}

#define COMPILER_SPIES(X)                                                                          \
    X(nvrtcCreateProgram, )                                                                        \
    X(nvrtcCompileProgram, )                                                                       \
    X(nvrtcDestroyProgram, )                                                                       \
    X(clCreateProgramWithSource, ) X(clBuildProgram, ) X(clReleaseProgram, )
#define LIST_SPY(name, ...) {#name, &real.name, (void *)spy_##name},

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
void *__real_dlsym(void *library, const char *name);
void *__wrap_dlsym(void *library, const char *name)
{
    static const struct {
        const char *name;
        void *real, *spy;
    } spies[] = {PLAIN_SPIES(LIST_SPY) MAKING_SPIES(LIST_SPY) COMPILER_SPIES(LIST_SPY)};
    void *found = __real_dlsym(library, name);
    for (size_t i = 0; found && i < COUNT_OF(spies); i++) {
        if (strcmp(name, spies[i].name) == 0) {
            memcpy(spies[i].real, &found, sizeof found);
            return spies[i].spy;
        }
    }
    return found;
}
/* NOLINTEND(bugprone-reserved-identifier) */
