/* vendor.h: our own declarations of the parts of NVIDIA's driver, NVRTC and cuBLAS that we use, so
 * that building needs none of their headers. Every function returns 0 for success. */
#ifndef AR_CUDA_VENDOR_H
#define AR_CUDA_VENDOR_H

#include <stddef.h>
#include <stdint.h>

/* Contexts, streams, events, modules, functions, pools and programs are all opaque pointers, and
 * device addresses are passed as pointers too. */
typedef void *cuda_handle;

/* X(our name, the vendor's name, its value) */
#define CUDA_CONSTANTS(X)                                                                          \
    X(CUDA_NO_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                                                 \
    X(CUDA_PROCESSORS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                               \
    X(CUDA_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                \
    X(CUDA_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                \
    X(CUDA_DOUBLE_RATIO, CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 87)            \
    X(CUDA_COOPERATES, CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, 95)                                 \
    X(CUDA_SHARED_BYTES, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)                \
    X(CUDA_HAS_CLUSTERS, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, 120)                                  \
    X(CUDA_KERNEL_SHARED_BYTES, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                \
    X(CUDA_KERNEL_LARGE_CLUSTERS, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 14)         \
    X(CUDA_LAUNCH_COOPERATIVE, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 2)                                 \
    X(CUDA_LAUNCH_CLUSTER, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4)                               \
    X(CUDA_POINTER_KIND, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                                      \
    X(CUDA_IN_DEVICE_MEMORY, CU_MEMORYTYPE_DEVICE, 2)                                              \
    X(CUDA_STREAM_INDEPENDENT, CU_STREAM_NON_BLOCKING, 1)                                          \
    X(CUDA_EVENT_UNTIMED, CU_EVENT_DISABLE_TIMING, 2)                                              \
    X(CUDA_CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                     \
    X(CUDA_POOL_PINNED, CU_MEM_ALLOCATION_TYPE_PINNED, 1)                                          \
    X(CUDA_POOL_ON_DEVICE, CU_MEM_LOCATION_TYPE_DEVICE, 1)                                         \
    X(CUDA_POOL_KEPT_BYTES, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)                                  \
    X(NVRTC_NO_MEMORY, NVRTC_ERROR_OUT_OF_MEMORY, 1)                                               \
    X(BLAS_NO_MEMORY, CUBLAS_STATUS_ALLOC_FAILED, 3)                                               \
    X(BLAS_AS_IS, CUBLAS_OP_N, 0)                                                                  \
    X(BLAS_TRANSPOSED, CUBLAS_OP_T, 1)                                                             \
    X(BLAS_FLOAT32, CUDA_R_32F, 0)                                                                 \
    X(BLAS_FLOAT64, CUDA_R_64F, 1)                                                                 \
    X(BLAS_FLOAT16, CUDA_R_16F, 2)                                                                 \
    X(BLAS_BFLOAT16, CUDA_R_16BF, 14)                                                              \
    X(BLAS_IN_FLOAT32, CUBLAS_COMPUTE_32F, 68)                                                     \
    X(BLAS_IN_FLOAT64, CUBLAS_COMPUTE_64F, 70)                                                     \
    X(BLAS_IN_TF32, CUBLAS_COMPUTE_32F_FAST_TF32, 77)                                              \
    X(BLAS_ANY_ALGORITHM, CUBLAS_GEMM_DEFAULT, -1)                                                 \
    X(BLAS_FULL_SUMS, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, 16)

#define DEFINE_CONSTANT(ours, theirs, value) ours = (value),
enum { CUDA_CONSTANTS(DEFINE_CONSTANT) };
#undef DEFINE_CONSTANT

enum { CUDA_STREAM_OF_THREAD = 2 }; /* CU_STREAM_PER_THREAD */

/* CUlaunchAttribute */
typedef struct cuda_launch_attribute {
    _Alignas(8) int32_t id;
    int32_t gap;
    uint32_t values[16];
} cuda_launch_attribute;

/* CUlaunchConfig */
typedef struct cuda_launch_shape {
    uint32_t blocks[3], threads[3], shared_bytes;
    cuda_handle stream;
    cuda_launch_attribute *attributes;
    uint32_t attribute_count;
} cuda_launch_shape;

/* CUmemPoolProps */
typedef struct cuda_pool_properties {
    int32_t kind, handle_kinds, location, device;
    uint64_t unused[9];
} cuda_pool_properties;

/* X(the exported name, its parameters) */
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuInit, (unsigned flags))                                                                    \
    X(cuDriverGetVersion, (int *version))                                                          \
    X(cuGetErrorString, (int result, const char **text))                                           \
    X(cuDeviceGetCount, (int *count))                                                              \
    X(cuDeviceGet, (int *device, int ordinal))                                                     \
    X(cuDeviceGetName, (char *name, int bytes, int device))                                        \
    X(cuDeviceGetAttribute, (int *value, int attribute, int device))                               \
    X(cuDevicePrimaryCtxRetain, (cuda_handle * context, int device))                               \
    X(cuDevicePrimaryCtxRelease_v2, (int device))                                                  \
    X(cuCtxPushCurrent_v2, (cuda_handle context))                                                  \
    X(cuCtxPopCurrent_v2, (cuda_handle * context))                                                 \
    X(cuThreadExchangeStreamCaptureMode, (int *mode))                                              \
    X(cuModuleLoadData, (cuda_handle * module, const void *image))                                 \
    X(cuModuleUnload, (cuda_handle module))                                                        \
    X(cuModuleGetFunction, (cuda_handle * kernel, cuda_handle module, const char *name))           \
    X(cuFuncSetAttribute, (cuda_handle kernel, int attribute, int value))                          \
    X(cuOccupancyMaxActiveClusters, (int *count, cuda_handle kernel, const cuda_launch_shape *of)) \
    X(cuLaunchKernelEx,                                                                            \
      (const cuda_launch_shape *of, cuda_handle kernel, void **arguments, void **extra))           \
    X(cuMemAlloc_v2, (char **memory, size_t bytes))                                                \
    X(cuMemFree_v2, (char *memory))                                                                \
    X(cuMemPoolCreate, (cuda_handle * pool, const cuda_pool_properties *properties))               \
    X(cuMemPoolSetAttribute, (cuda_handle pool, int attribute, void *value))                       \
    X(cuMemPoolDestroy, (cuda_handle pool))                                                        \
    X(cuMemAllocFromPoolAsync,                                                                     \
      (char **memory, size_t bytes, cuda_handle pool, cuda_handle stream))                         \
    X(cuMemFreeAsync, (char *memory, cuda_handle stream))                                          \
    X(cuMemcpyHtoDAsync_v2, (char *to, const void *from, size_t bytes, cuda_handle stream))        \
    X(cuMemcpyDtoHAsync_v2, (void *to, const char *from, size_t bytes, cuda_handle stream))        \
    X(cuPointerGetAttributes, (unsigned count, int *attributes, void **values, const void *at))    \
    X(cuStreamCreate, (cuda_handle * stream, unsigned flags))                                      \
    X(cuStreamDestroy_v2, (cuda_handle stream))                                                    \
    X(cuStreamSynchronize, (cuda_handle stream))                                                   \
    X(cuStreamWaitEvent, (cuda_handle stream, cuda_handle event, unsigned flags))                  \
    X(cuEventCreate, (cuda_handle * event, unsigned flags))                                        \
    X(cuEventDestroy_v2, (cuda_handle event))                                                      \
    X(cuEventRecord, (cuda_handle event, cuda_handle stream))

#define NVRTC_FUNCTIONS(X)                                                                         \
    X(nvrtcVersion, (int *major, int *minor))                                                      \
    X(nvrtcCreateProgram, (cuda_handle * program, const char *source, const char *name, int count, \
                           const char *const *headers, const char *const *header_names))           \
    X(nvrtcDestroyProgram, (cuda_handle * program))                                                \
    X(nvrtcCompileProgram, (cuda_handle program, int count, const char *const *options))           \
    X(nvrtcGetProgramLogSize, (cuda_handle program, size_t * bytes))                               \
    X(nvrtcGetProgramLog, (cuda_handle program, char *log))                                        \
    X(nvrtcGetCUBINSize, (cuda_handle program, size_t * bytes))                                    \
    X(nvrtcGetCUBIN, (cuda_handle program, char *image))

#define BLAS_FUNCTIONS(X)                                                                          \
    X(cublasCreate_v2, (cuda_handle * blas))                                                       \
    X(cublasDestroy_v2, (cuda_handle blas))                                                        \
    X(cublasSetMathMode, (cuda_handle blas, int mode))                                             \
    X(cublasSetStream_v2, (cuda_handle blas, cuda_handle stream))                                  \
    X(cublasSetWorkspace_v2, (cuda_handle blas, void *workspace, size_t bytes))                    \
    X(cublasGemmEx,                                                                                \
      (cuda_handle blas, int a_form, int b_form, int m, int n, int k, const void *alpha,           \
       const void *a, int a_type, int a_pitch, const void *b, int b_type, int b_pitch,             \
       const void *beta, void *c, int c_type, int c_pitch, int arithmetic, int algorithm))         \
    X(cublasGemmStridedBatchedEx,                                                                  \
      (cuda_handle blas, int a_form, int b_form, int m, int n, int k, const void *alpha,           \
       const void *a, int a_type, int a_pitch, long long a_stride, const void *b, int b_type,      \
       int b_pitch, long long b_stride, const void *beta, void *c, int c_type, int c_pitch,        \
       long long c_stride, int batch, int arithmetic, int algorithm))

#endif
