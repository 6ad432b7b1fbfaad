/* libraries.c: finds the driver, NVRTC and cuBLAS, and turns their failures into ours. */
#include "device/cuda/libraries.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { OLDEST_RELEASE = 12, NEWEST_RELEASE = 13 };

cuda_functions ar_cuda;

typedef struct symbol {
    const char *name;
    void *pointer; /* to the function pointer */
} symbol;

#define LIST_SYMBOL(name, parameters) {#name, &ar_cuda.name},
static const symbol driver_symbols[] = {DRIVER_FUNCTIONS(LIST_SYMBOL){0}};
static const symbol nvrtc_symbols[] = {NVRTC_FUNCTIONS(LIST_SYMBOL){0}};
static const symbol blas_symbols[] = {BLAS_FUNCTIONS(LIST_SYMBOL){0}};

/* Written once each. */
static anyrnn_error driver_outcome, nvrtc_outcome, blas_outcome;
static int driver_release;

/* Returns the name of the first that is missing, or NULL. */
static const char *bind_symbols(void *library, const symbol *symbols)
{
    for (; symbols->name; symbols++) {
        void *found = dlsym(library, symbols->name);
        if (!found)
            return symbols->name;
        memcpy(symbols->pointer, &found, sizeof found);
    }
    return NULL;
}

static anyrnn_status start_driver(anyrnn_error *error)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                       "no CUDA driver was found (%s): install NVIDIA's driver, 530 or later",
                       dlerror());
    const char *missing = bind_symbols(library, driver_symbols);
    if (missing)
        return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                       "the CUDA driver has no %s: install NVIDIA's driver, 530 or later", missing);
    int result = ar_cuda.cuInit(0);
    const char *reason = "unknown error";
    if (result != 0) {
        ar_cuda.cuGetErrorString(result, &reason);
        return AR_FAIL(
            error, ANYRNN_UNSUPPORTED,
            "the CUDA driver did not start (error %d: %s), expected an NVIDIA GPU with its "
            "driver installed",
            result, reason ? reason : "unknown error");
    }
    AR_TRY(AR_DRIVER(error, cuDriverGetVersion, &driver_release));
    driver_release /= 1000;
    return ANYRNN_OK;
}

/* Where the loader looks, then in NVIDIA's wheels beside our Python package, then in the toolkit.
 */
static void *find_library(const char *file, const char *wheel, int release)
{
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    Dl_info self;
    const char *own = dladdr(&ar_cuda, &self) && self.dli_fname ? self.dli_fname : "";
    const char *slash = strrchr(own, '/');
    char path[PATH_MAX];
    if (!library && slash) {
        snprintf(path, sizeof path, "%.*s/../nvidia/%s/lib/%s", (int)(slash - own), own,
                 release == 12 ? wheel : "cu13", file);
        library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    }
    snprintf(path, sizeof path, "/usr/local/cuda/lib64/%s", file);
    return library ? library : dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

/* A release newer than the driver's would make code that the driver can't run. */
static anyrnn_status open_from_toolkit(const char *title, const char *name, const char *wheel,
                                       const char *package, const symbol *symbols,
                                       anyrnn_error *error)
{
    int newest = driver_release < NEWEST_RELEASE ? driver_release : NEWEST_RELEASE;
    char file[32];
    for (int release = newest; release >= OLDEST_RELEASE; release--) {
        snprintf(file, sizeof file, "lib%s.so.%d", name, release);
        void *library = find_library(file, wheel, release);
        if (library && !bind_symbols(library, symbols))
            return ANYRNN_OK;
    }
    return AR_FAIL(
        error, ANYRNN_UNSUPPORTED,
        "%s (lib%s.so.%d) was not found: install the CUDA toolkit, or pip install %s%s, or "
        "add its folder to LD_LIBRARY_PATH",
        title, name, newest, package, newest == 12 ? "-cu12" : "");
}

static void try_driver(void)
{
    start_driver(&driver_outcome);
}

static void try_nvrtc(void)
{
    open_from_toolkit("NVRTC", "nvrtc", "cuda_nvrtc", "nvidia-cuda-nvrtc", nvrtc_symbols,
                      &nvrtc_outcome);
}

static void try_blas(void)
{
    open_from_toolkit("cuBLAS", "cublas", "cublas", "nvidia-cublas", blas_symbols, &blas_outcome);
}

static anyrnn_status report(const anyrnn_error *outcome, anyrnn_error *error)
{
    if (outcome->status != ANYRNN_OK && error)
        *error = *outcome;
    return outcome->status;
}

anyrnn_status ar_open_driver(anyrnn_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, try_driver);
    return report(&driver_outcome, error);
}

anyrnn_status ar_open_nvrtc(anyrnn_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, try_nvrtc);
    return report(&nvrtc_outcome, error);
}

anyrnn_status ar_open_blas(anyrnn_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, try_blas);
    return report(&blas_outcome, error);
}

anyrnn_status ar_check_driver(int result, const char *function, anyrnn_error *error)
{
    if (result == 0)
        return ANYRNN_OK;
    if (result == CUDA_NO_MEMORY)
        return AR_FAIL(error, ANYRNN_OUT_OF_MEMORY, "out of memory on the GPU, in %s", function);
    const char *reason = NULL;
    ar_cuda.cuGetErrorString(result, &reason);
    return AR_FAIL(error, ANYRNN_DEVICE_FAILED, "%s failed with CUDA error %d: %s", function,
                   result, reason ? reason : "unknown error");
}

anyrnn_status ar_check_blas(int result, const char *function, anyrnn_error *error)
{
    if (result == 0)
        return ANYRNN_OK;
    if (result == BLAS_NO_MEMORY)
        return AR_FAIL(error, ANYRNN_OUT_OF_MEMORY, "out of memory on the GPU, in %s", function);
    return AR_FAIL(error, ANYRNN_DEVICE_FAILED, "%s failed with cuBLAS status %d", function,
                   result);
}
