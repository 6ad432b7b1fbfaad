/* functions.inc: the calls that we make. Each is FUNCTION(table, its place there, result, name,
 * arguments). ONNX Runtime only ever appends to its tables. */
FUNCTION(OrtApi, 0, OrtStatus *, CreateStatus, (OrtErrorCode, const char *))
FUNCTION(OrtApi, 1, OrtErrorCode, GetErrorCode, (const OrtStatus *))
FUNCTION(OrtApi, 2, const char *, GetErrorMessage, (const OrtStatus *))
FUNCTION(OrtApi, 51, OrtStatus *, GetTensorMutableData, (OrtValue *, void **))
FUNCTION(OrtApi, 90, OrtStatus *, KernelContext_GetInput,
         (const OrtKernelContext *, size_t, const OrtValue **))
FUNCTION(OrtApi, 91, OrtStatus *, KernelContext_GetOutput,
         (OrtKernelContext *, size_t, const int64_t *, size_t, OrtValue **))
FUNCTION(OrtApi, 93, void, ReleaseStatus, (OrtStatus *))
FUNCTION(OrtApi, 272, OrtStatus *, ReadOpAttr,
         (const OrtOpAttr *, OrtOpAttrType, void *, size_t, size_t *))
FUNCTION(OrtApi, 274, OrtStatus *, KernelContext_ParallelFor,
         (const OrtKernelContext *, void (*)(void *, size_t), size_t, size_t, void *))
FUNCTION(OrtApi, 289, OrtStatus *, GetValueInfoName, (const OrtValueInfo *, const char **))
FUNCTION(OrtApi, 298, void, GetKeyValuePairs,
         (const OrtKeyValuePairs *, const char *const **, const char *const **, size_t *))
FUNCTION(OrtApi, 300, void, ReleaseKeyValuePairs, (OrtKeyValuePairs *))
FUNCTION(OrtApi, 307, OrtHardwareDeviceType, HardwareDevice_Type, (const OrtHardwareDevice *))
FUNCTION(OrtApi, 317, const OrtEpApi *, GetEpApi, (void))
FUNCTION(OrtApi, 318, OrtStatus *, GetTensorSizeInBytes, (const OrtValue *, size_t *))
FUNCTION(OrtApi, 326, OrtStatus *, ValueInfo_GetInitializerValue,
         (const OrtValueInfo *, const OrtValue **))
FUNCTION(OrtApi, 331, OrtStatus *, ValueInfo_IsConstantInitializer, (const OrtValueInfo *, bool *))
FUNCTION(OrtApi, 344, OrtStatus *, Graph_GetNumNodes, (const OrtGraph *, size_t *))
FUNCTION(OrtApi, 345, OrtStatus *, Graph_GetNodes, (const OrtGraph *, const OrtNode **, size_t))
FUNCTION(OrtApi, 349, OrtStatus *, Node_GetName, (const OrtNode *, const char **))
FUNCTION(OrtApi, 350, OrtStatus *, Node_GetOperatorType, (const OrtNode *, const char **))
FUNCTION(OrtApi, 351, OrtStatus *, Node_GetDomain, (const OrtNode *, const char **))
FUNCTION(OrtApi, 352, OrtStatus *, Node_GetSinceVersion, (const OrtNode *, int *))
FUNCTION(OrtApi, 354, OrtStatus *, Node_GetInputs, (const OrtNode *, const OrtValueInfo **, size_t))
FUNCTION(OrtApi, 356, OrtStatus *, Node_GetOutputs,
         (const OrtNode *, const OrtValueInfo **, size_t))
FUNCTION(OrtApi, 359, OrtStatus *, Node_GetNumAttributes, (const OrtNode *, size_t *))
FUNCTION(OrtApi, 360, OrtStatus *, Node_GetAttributes,
         (const OrtNode *, const OrtOpAttr **, size_t))
FUNCTION(OrtApi, 364, OrtStatus *, OpAttr_GetName, (const OrtOpAttr *, const char **))
FUNCTION(OrtApi, 378, OrtStatus *, GetTensorData, (const OrtValue *, const void **))
FUNCTION(OrtApi, 379, OrtStatus *, GetSessionOptionsConfigEntries,
         (const OrtSessionOptions *, OrtKeyValuePairs **))
FUNCTION(OrtApi, 414, OrtStatus *, GetTensorElementTypeAndShapeDataReference,
         (const OrtValue *, ONNXTensorElementDataType *, const int64_t **, size_t *))
FUNCTION(OrtEpApi, 0, OrtStatus *, CreateEpDevice,
         (OrtEpFactory *, const OrtHardwareDevice *, const OrtKeyValuePairs *,
          const OrtKeyValuePairs *, OrtEpDevice **))
FUNCTION(OrtEpApi, 2, OrtStatus *, EpGraphSupportInfo_AddNodesToFuse,
         (OrtEpGraphSupportInfo *, const OrtNode *const *, size_t, const OrtNodeFusionOptions *))
