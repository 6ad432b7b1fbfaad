/* libraries.c: finds the driver, NVRTC and cuBLAS, and turns their failures into ours. */
#include "device/cuda/libraries.h"

#include "base/files.h"
#include "base/symbols.h"

#include <pthread.h>

enum { OLDEST_RELEASE = 12, NEWEST_RELEASE = 13 };

cuda_functions ar_cuda;

#define LIST_SYMBOL(name, parameters) {#name, &ar_cuda.name},
static const library_symbol driver_symbols[] = {DRIVER_FUNCTIONS(LIST_SYMBOL){0}};
static const library_symbol nvrtc_symbols[] = {NVRTC_FUNCTIONS(LIST_SYMBOL){0}};
static const library_symbol blas_symbols[] = {BLAS_FUNCTIONS(LIST_SYMBOL){0}};

/* Written once each. */
static anyrnn_error driver_outcome, nvrtc_outcome, blas_outcome;
static int driver_release;

static anyrnn_status start_driver(anyrnn_error *error)
{
    void *library = ar_open_library(ON_WINDOWS ? "nvcuda.dll" : "libcuda.so.1");
    if (!library)
        return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                       "no CUDA driver was found (%s): install NVIDIA's driver, 530 or later",
                       ar_library_failure());
    const char *missing = ar_bind_symbols(library, driver_symbols);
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

/* A library of the CUDA toolkit. */
typedef struct toolkit_part {
    const char *title, *name;
    const char *windows_ending; /* after the release */
    const char *wheel, *package;
    const library_symbol *symbols;
} toolkit_part;

static void name_file(char *file, size_t room, const toolkit_part *part, int release)
{
    if (ON_WINDOWS)
        snprintf(file, room, "%s64_%d%s.dll", part->name, release, part->windows_ending);
    else
        snprintf(file, room, "lib%s.so.%d", part->name, release);
}

/* Where the loader looks, then in NVIDIA's wheels beside our Python package, then in the toolkit.
 * On Windows that puts itself on the loader's path. */
static void *find_library(const char *file, const char *wheel, int release)
{
    void *library = ar_open_library(file);
    char own[PATH_BYTES];
    char path[2 * PATH_BYTES];
    ar_own_path(own);
    if (!library && ar_folder_length(own) > 0) {
        const char *folder = !ON_WINDOWS ? "lib" : release == 12 ? "bin" : "bin/x86_64";
        snprintf(path, sizeof path, "%.*s../nvidia/%s/%s/%s", ar_folder_length(own), own,
                 release == 12 ? wheel : "cu13", folder, file);
        library = ar_open_library(path);
    }
    snprintf(path, sizeof path, "/usr/local/cuda/lib64/%s", file);
    return library || ON_WINDOWS ? library : ar_open_library(path);
}

/* A release newer than the driver's would make code that the driver can't run. */
static anyrnn_status open_from_toolkit(const toolkit_part *part, anyrnn_error *error)
{
    int newest = driver_release < NEWEST_RELEASE ? driver_release : NEWEST_RELEASE;
    char file[32];
    for (int release = newest; release >= OLDEST_RELEASE; release--) {
        name_file(file, sizeof file, part, release);
        void *library = find_library(file, part->wheel, release);
        if (library && !ar_bind_symbols(library, part->symbols))
            return ANYRNN_OK;
    }
    name_file(file, sizeof file, part, newest);
    return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                   "%s (%s) was not found: install the CUDA toolkit, or pip install %s%s, or add "
                   "its folder to %s",
                   part->title, file, part->package, newest == 12 ? "-cu12" : "",
                   ON_WINDOWS ? "PATH" : "LD_LIBRARY_PATH");
}

static void try_driver(void)
{
    start_driver(&driver_outcome);
}

static void try_nvrtc(void)
{
    toolkit_part nvrtc = {"NVRTC",      "nvrtc", "0_0", "cuda_nvrtc", "nvidia-cuda-nvrtc",
                          nvrtc_symbols};
    open_from_toolkit(&nvrtc, &nvrtc_outcome);
}

static void try_blas(void)
{
    toolkit_part blas = {"cuBLAS", "cublas", "", "cublas", "nvidia-cublas", blas_symbols};
    open_from_toolkit(&blas, &blas_outcome);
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
