/* vendor.h: our own declarations of the parts of OpenCL 1.2 that we use, so that building needs
 * none of its headers. A result of 0 is success. */
#ifndef AR_OPENCL_VENDOR_H
#define AR_OPENCL_VENDOR_H

#include <stddef.h>
#include <stdint.h>

/* Platforms, devices, contexts, queues, buffers, programs and kernels are all opaque pointers. */
typedef void *opencl_handle;

/* X(the standard's name without its CL_, its value) */
#define OPENCL_CONSTANTS(X)                                                                        \
    X(MEM_OBJECT_ALLOCATION_FAILURE, -4)                                                           \
    X(OUT_OF_HOST_MEMORY, -6)                                                                      \
    X(DEVICE_TYPE_CPU, 2)                                                                          \
    X(DEVICE_TYPE_GPU, 4)                                                                          \
    X(MEM_READ_WRITE, 1)                                                                           \
    X(PLATFORM_NAME, 0x0902)                                                                       \
    X(DEVICE_TYPE, 0x1000)                                                                         \
    X(DEVICE_VENDOR_ID, 0x1001)                                                                    \
    X(DEVICE_MAX_COMPUTE_UNITS, 0x1002)                                                            \
    X(DEVICE_MAX_WORK_GROUP_SIZE, 0x1004)                                                          \
    X(DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010)                                                           \
    X(DEVICE_LOCAL_MEM_SIZE, 0x1023)                                                               \
    X(DEVICE_ENDIAN_LITTLE, 0x1026)                                                                \
    X(DEVICE_NAME, 0x102B)                                                                         \
    X(DRIVER_VERSION, 0x102D)                                                                      \
    X(DEVICE_VERSION, 0x102F)                                                                      \
    X(DEVICE_PLATFORM, 0x1031)                                                                     \
    X(DEVICE_DOUBLE_FP_CONFIG, 0x1032)                                                             \
    X(DEVICE_HOST_UNIFIED_MEMORY, 0x1035)                                                          \
    X(PROGRAM_BINARY_SIZES, 0x1165)                                                                \
    X(PROGRAM_BINARIES, 0x1166)                                                                    \
    X(PROGRAM_BUILD_LOG, 0x1183)

#define DEFINE_CONSTANT(name, value) OPENCL_##name = (value),
enum { OPENCL_CONSTANTS(DEFINE_CONSTANT) };
#undef DEFINE_CONSTANT

#define OPENCL_DEVICE_TYPE_ALL UINT32_MAX

typedef void opencl_notice(const char *text, const void *details, size_t bytes, void *context);
typedef void opencl_built(opencl_handle program, void *context);

#define OPENCL_INFO uint32_t what, size_t room, void *value, size_t *bytes
#define OPENCL_EVENTS uint32_t awaited_count, const opencl_handle *awaited, opencl_handle *event

/* X(the result, the exported name, its parameters) */
#define OPENCL_FUNCTIONS(X)                                                                        \
    X(int, clGetPlatformIDs, (uint32_t room, opencl_handle * platforms, uint32_t * count))         \
    X(int, clGetPlatformInfo, (opencl_handle platform, OPENCL_INFO))                               \
    X(int, clGetDeviceIDs,                                                                         \
      (opencl_handle platform, uint64_t types, uint32_t room, opencl_handle * devices,             \
       uint32_t * count))                                                                          \
    X(int, clGetDeviceInfo, (opencl_handle device, OPENCL_INFO))                                   \
    X(opencl_handle, clCreateContext,                                                              \
      (const intptr_t *properties, uint32_t count, const opencl_handle *devices,                   \
       opencl_notice *notice, void *context, int *result))                                         \
    X(opencl_handle, clCreateCommandQueue,                                                         \
      (opencl_handle context, opencl_handle device, uint64_t properties, int *result))             \
    X(int, clReleaseCommandQueue, (opencl_handle queue))                                           \
    X(int, clFlush, (opencl_handle queue))                                                         \
    X(int, clFinish, (opencl_handle queue))                                                        \
    X(opencl_handle, clCreateBuffer,                                                               \
      (opencl_handle context, uint64_t flags, size_t bytes, void *host, int *result))              \
    X(int, clReleaseMemObject, (opencl_handle buffer))                                             \
    X(int, clEnqueueWriteBuffer,                                                                   \
      (opencl_handle queue, opencl_handle buffer, uint32_t waits, size_t offset, size_t bytes,     \
       const void *from, OPENCL_EVENTS))                                                           \
    X(int, clEnqueueReadBuffer,                                                                    \
      (opencl_handle queue, opencl_handle buffer, uint32_t waits, size_t offset, size_t bytes,     \
       void *to, OPENCL_EVENTS))                                                                   \
    X(int, clEnqueueCopyBuffer,                                                                    \
      (opencl_handle queue, opencl_handle from, opencl_handle to, size_t from_offset,              \
       size_t to_offset, size_t bytes, OPENCL_EVENTS))                                             \
    X(int, clEnqueueFillBuffer,                                                                    \
      (opencl_handle queue, opencl_handle buffer, const void *pattern, size_t pattern_bytes,       \
       size_t offset, size_t bytes, OPENCL_EVENTS))                                                \
    X(opencl_handle, clCreateProgramWithSource,                                                    \
      (opencl_handle context, uint32_t count, const char **texts, const size_t *lengths,           \
       int *result))                                                                               \
    X(opencl_handle, clCreateProgramWithBinary,                                                    \
      (opencl_handle context, uint32_t count, const opencl_handle *devices, const size_t *bytes,   \
       const unsigned char **images, int *outcomes, int *result))                                  \
    X(int, clBuildProgram,                                                                         \
      (opencl_handle program, uint32_t count, const opencl_handle *devices, const char *options,   \
       opencl_built *built, void *context))                                                        \
    X(int, clGetProgramInfo, (opencl_handle program, OPENCL_INFO))                                 \
    X(int, clGetProgramBuildInfo, (opencl_handle program, opencl_handle device, OPENCL_INFO))      \
    X(int, clReleaseProgram, (opencl_handle program))                                              \
    X(opencl_handle, clCreateKernel, (opencl_handle program, const char *name, int *result))       \
    X(int, clReleaseKernel, (opencl_handle kernel))                                                \
    X(int, clSetKernelArg,                                                                         \
      (opencl_handle kernel, uint32_t index, size_t bytes, const void *value))                     \
    X(int, clEnqueueNDRangeKernel,                                                                 \
      (opencl_handle queue, opencl_handle kernel, uint32_t axes, const size_t *offsets,            \
       const size_t *threads, const size_t *block_threads, OPENCL_EVENTS))

#endif
