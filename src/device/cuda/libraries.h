/* libraries.h: NVIDIA's libraries, which are opened when first needed and never closed. */
#ifndef AR_CUDA_LIBRARIES_H
#define AR_CUDA_LIBRARIES_H

#include "base/error.h"
#include "device/cuda/vendor.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration */
#define DECLARE_FUNCTION(name, parameters) int(*name) parameters;
typedef struct cuda_functions {
    DRIVER_FUNCTIONS(DECLARE_FUNCTION)
    NVRTC_FUNCTIONS(DECLARE_FUNCTION)
    BLAS_FUNCTIONS(DECLARE_FUNCTION)
} cuda_functions;
#undef DECLARE_FUNCTION

/* Each group is there once its library has been opened. */
extern cuda_functions ar_cuda;

anyrnn_status ar_open_driver(anyrnn_error *error);
anyrnn_status ar_open_nvrtc(anyrnn_error *error);
anyrnn_status ar_open_blas(anyrnn_error *error);

anyrnn_status ar_check_driver(int result, const char *function, anyrnn_error *error);
anyrnn_status ar_check_blas(int result, const char *function, anyrnn_error *error);

/* Each calls the function, and gives a status. */
#define AR_DRIVER(error, name, ...) ar_check_driver(ar_cuda.name(__VA_ARGS__), #name, error)
#define AR_BLAS(error, name, ...) ar_check_blas(ar_cuda.name(__VA_ARGS__), #name, error)

#endif
