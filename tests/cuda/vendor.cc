/* vendor.cc: our declarations of NVIDIA's libraries agree with its headers. Compiling is the test;
 * it is C++ because only that can take a function's type apart. */
#include <cublas_v2.h>
#include <cuda.h>
#include <nvrtc.h>

#include <cstddef>
#include <string_view>

#define _Alignas alignas
#include "emulator/emulator.h"
#include "support/alike.hh"
#include "vendor.h"

#define CHECK_CONSTANT(ours, theirs, value) static_assert((int)ours == (int)theirs, #theirs);
CUDA_CONSTANTS(CHECK_CONSTANT)
static_assert(CUDA_SUCCESS == 0 && NVRTC_SUCCESS == 0 && CUBLAS_STATUS_SUCCESS == 0);

#define CHECK_STRUCT(ours, theirs)                                                                 \
    static_assert(sizeof(ours) == sizeof(theirs) && alignof(ours) == alignof(theirs))
#define CHECK_FIELD(ours, our_field, theirs, their_field)                                          \
    static_assert(offsetof(ours, our_field) == offsetof(theirs, their_field) &&                    \
                  sizeof(ours().our_field) == sizeof(theirs().their_field))

CHECK_STRUCT(cuda_launch_attribute, CUlaunchAttribute);
CHECK_FIELD(cuda_launch_attribute, id, CUlaunchAttribute, id);
CHECK_FIELD(cuda_launch_attribute, values, CUlaunchAttribute, value);
CHECK_FIELD(cuda_launch_attribute, values[0], CUlaunchAttribute, value.cooperative);
CHECK_FIELD(cuda_launch_attribute, values[0], CUlaunchAttribute, value.clusterDim.x);
CHECK_FIELD(cuda_launch_attribute, values[1], CUlaunchAttribute, value.clusterDim.y);
CHECK_FIELD(cuda_launch_attribute, values[2], CUlaunchAttribute, value.clusterDim.z);

CHECK_STRUCT(cuda_launch_shape, CUlaunchConfig);
CHECK_FIELD(cuda_launch_shape, blocks[0], CUlaunchConfig, gridDimX);
CHECK_FIELD(cuda_launch_shape, blocks[2], CUlaunchConfig, gridDimZ);
CHECK_FIELD(cuda_launch_shape, threads[0], CUlaunchConfig, blockDimX);
CHECK_FIELD(cuda_launch_shape, threads[2], CUlaunchConfig, blockDimZ);
CHECK_FIELD(cuda_launch_shape, shared_bytes, CUlaunchConfig, sharedMemBytes);
CHECK_FIELD(cuda_launch_shape, stream, CUlaunchConfig, hStream);
CHECK_FIELD(cuda_launch_shape, attributes, CUlaunchConfig, attrs);
CHECK_FIELD(cuda_launch_shape, attribute_count, CUlaunchConfig, numAttrs);

CHECK_STRUCT(cuda_pool_properties, CUmemPoolProps);
CHECK_FIELD(cuda_pool_properties, kind, CUmemPoolProps, allocType);
CHECK_FIELD(cuda_pool_properties, handle_kinds, CUmemPoolProps, handleTypes);
CHECK_FIELD(cuda_pool_properties, location, CUmemPoolProps, location.type);
CHECK_FIELD(cuda_pool_properties, device, CUmemPoolProps, location.id);

static_assert(!agree((int (*)(int, int)) nullptr, cuInit));
static_assert(!agree((int (*)(size_t)) nullptr, cuInit));
static_assert(!agree((int (*)(size_t *)) nullptr, cuDriverGetVersion));

/* The headers make a function's old name a macro for its current version. */
#define EXPANDED_TEXT(name) TEXT(name)
#define TEXT(name) #name
#define CHECK_NAME(name, parameters) static_assert(std::string_view(#name) == EXPANDED_TEXT(name));
#define CHECK_TYPE(name, parameters) static_assert(agree((int(*) parameters) nullptr, name), #name);

DRIVER_FUNCTIONS(CHECK_NAME)
NVRTC_FUNCTIONS(CHECK_NAME)
BLAS_FUNCTIONS(CHECK_NAME)
CAPTURE_FUNCTIONS(CHECK_NAME)

/* In C++ the header overloads these with inline forms. */
constexpr cublasStatus_t (*exported_gemm)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int,
                                          int, int, const void *, const void *, cudaDataType, int,
                                          const void *, cudaDataType, int, const void *, void *,
                                          cudaDataType, int, cublasComputeType_t,
                                          cublasGemmAlgo_t) = cublasGemmEx;
#define cublasGemmEx exported_gemm
constexpr cublasStatus_t (*exported_batched_gemm)(cublasHandle_t, cublasOperation_t,
                                                  cublasOperation_t, int, int, int, const void *,
                                                  const void *, cudaDataType, int, long long,
                                                  const void *, cudaDataType, int, long long,
                                                  const void *, void *, cudaDataType, int,
                                                  long long, int, cublasComputeType_t,
                                                  cublasGemmAlgo_t) = cublasGemmStridedBatchedEx;
#define cublasGemmStridedBatchedEx exported_batched_gemm

DRIVER_FUNCTIONS(CHECK_TYPE)
NVRTC_FUNCTIONS(CHECK_TYPE)
BLAS_FUNCTIONS(CHECK_TYPE)
CAPTURE_FUNCTIONS(CHECK_TYPE)
