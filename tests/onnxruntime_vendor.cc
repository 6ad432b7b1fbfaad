/* onnxruntime_vendor.cc: the plug-in's declarations agree with ONNX Runtime's headers. Compiling is
 * the test. */
#include <cstddef>
#include <onnxruntime_c_api.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <type_traits>

#define FUNCTION(table, place, result, name, arguments)                                            \
    static_assert(offsetof(table, name) == (place) * sizeof(void *), #name);                       \
    static_assert(std::is_convertible_v<decltype(table::name), result(*) arguments>, #name);
#include "../adapters/onnxruntime/functions.inc"

namespace ours
{
struct OrtNodeComputeInfo;
struct OrtEp;
struct OrtEpFactory;
#include "../adapters/onnxruntime/vendor.h"
} // namespace ours

#define SAME_VALUE(name) static_assert(int(ours::name) == int(name), #name)
SAME_VALUE(ORT_FAIL);
SAME_VALUE(ORT_INVALID_ARGUMENT);
SAME_VALUE(ORT_NOT_IMPLEMENTED);
SAME_VALUE(OrtHardwareDeviceType_CPU);
SAME_VALUE(ORT_OP_ATTR_INT);
SAME_VALUE(ORT_OP_ATTR_FLOAT);
SAME_VALUE(ORT_OP_ATTR_FLOATS);
SAME_VALUE(ORT_OP_ATTR_STRING);
SAME_VALUE(ORT_OP_ATTR_STRINGS);
SAME_VALUE(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
SAME_VALUE(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16);
SAME_VALUE(ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE);
SAME_VALUE(ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16);

/* Later versions append fields. */
#define SAME_SIZE(type)                                                                            \
    static_assert(ORT_API_VERSION > ours::ORT_VERSION || sizeof(ours::type) == sizeof(type), #type)
SAME_SIZE(OrtApiBase);
SAME_SIZE(OrtNodeFusionOptions);
SAME_SIZE(OrtNodeComputeInfo);
SAME_SIZE(OrtEp);
SAME_SIZE(OrtEpFactory);

template <class Result, class... Arguments> constexpr int arity(Result (*)(Arguments...))
{
    return sizeof...(Arguments);
}

#define SAME_PLACE(type, name) static_assert(offsetof(ours::type, name) == offsetof(type, name))
#define SAME_CALL(type, name)                                                                      \
    SAME_PLACE(type, name);                                                                        \
    static_assert(arity(decltype(ours::type::name){}) == arity(decltype(type::name){}))
SAME_PLACE(OrtNodeFusionOptions, drop_constant_initializers);
SAME_CALL(OrtApiBase, GetApi);
SAME_CALL(OrtApiBase, GetVersionString);
SAME_CALL(OrtNodeComputeInfo, CreateState);
SAME_CALL(OrtNodeComputeInfo, Compute);
SAME_CALL(OrtNodeComputeInfo, ReleaseState);
SAME_CALL(OrtEp, GetName);
SAME_CALL(OrtEp, GetCapability);
SAME_CALL(OrtEp, Compile);
SAME_CALL(OrtEp, ReleaseNodeComputeInfos);
SAME_CALL(OrtEpFactory, GetName);
SAME_CALL(OrtEpFactory, GetVendor);
SAME_CALL(OrtEpFactory, GetSupportedDevices);
SAME_CALL(OrtEpFactory, CreateEp);
SAME_CALL(OrtEpFactory, ReleaseEp);
SAME_CALL(OrtEpFactory, GetVendorId);
SAME_CALL(OrtEpFactory, GetVersion);
SAME_CALL(OrtEpFactory, CreateDataTransfer);
SAME_CALL(OrtEpFactory, IsStreamAware);
