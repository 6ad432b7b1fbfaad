/* vendor.cc: our declarations of OpenCL agree with the Khronos headers. Compiling is the test. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "device/opencl/vendor.h"
#include "support/alike.hh"

#define CHECK_CONSTANT(name, value) static_assert(OPENCL_##name == CL_##name, #name);
OPENCL_CONSTANTS(CHECK_CONSTANT)
static_assert(CL_SUCCESS == 0 && OPENCL_DEVICE_TYPE_ALL == CL_DEVICE_TYPE_ALL);

#define CHECK_TYPE(result, name, parameters)                                                       \
    static_assert(agree((result(*) parameters) nullptr, name), #name);
OPENCL_FUNCTIONS(CHECK_TYPE)
static_assert(!agree((int (*)(int)) nullptr, clFinish));
