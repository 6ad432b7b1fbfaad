/* functions.inc: the part of TensorFlow's C API that we call, as FUNCTION(result, name, arguments).
 * tests/tensorflow/declarations.c holds it against TensorFlow's headers. */
FUNCTION(TF_Status *, NewStatus, (void))
FUNCTION(void, DeleteStatus, (TF_Status *))
FUNCTION(void, SetStatus, (TF_Status *, TF_Code, const char *))
FUNCTION(TF_Code, GetCode, (const TF_Status *))
FUNCTION(const char *, Message, (const TF_Status *))

FUNCTION(size_t, DataTypeSize, (TF_DataType))
FUNCTION(TF_Tensor *, NewTensor,
         (TF_DataType, const int64_t *, int, void *, size_t, void (*)(void *, size_t, void *),
          void *))
FUNCTION(void, DeleteTensor, (TF_Tensor *))
FUNCTION(int, NumDims, (const TF_Tensor *))
FUNCTION(int64_t, Dim, (const TF_Tensor *, int))
FUNCTION(size_t, TensorByteSize, (const TF_Tensor *))
FUNCTION(void *, TensorData, (const TF_Tensor *))

FUNCTION(TF_OpDefinitionBuilder *, NewOpDefinitionBuilder, (const char *))
FUNCTION(void, OpDefinitionBuilderAddInput, (TF_OpDefinitionBuilder *, const char *))
FUNCTION(void, OpDefinitionBuilderAddOutput, (TF_OpDefinitionBuilder *, const char *))
FUNCTION(void, OpDefinitionBuilderAddAttr, (TF_OpDefinitionBuilder *, const char *))
FUNCTION(void, OpDefinitionBuilderSetShapeInferenceFunction,
         (TF_OpDefinitionBuilder *, void (*)(TF_ShapeInferenceContext *, TF_Status *)))
FUNCTION(void, ShapeInferenceContextSetUnknownShape, (TF_ShapeInferenceContext *, TF_Status *))
FUNCTION(void, RegisterOpDefinition, (TF_OpDefinitionBuilder *, TF_Status *))

FUNCTION(TF_KernelBuilder *, NewKernelBuilder,
         (const char *, const char *, void *(*)(TF_OpKernelConstruction *),
          void (*)(void *, TF_OpKernelContext *), void (*)(void *)))
FUNCTION(void, RegisterKernelBuilder, (const char *, TF_KernelBuilder *, TF_Status *))

FUNCTION(bool, OpKernelConstruction_HasAttr, (TF_OpKernelConstruction *, const char *, TF_Status *))
FUNCTION(void, OpKernelConstruction_GetAttrType,
         (TF_OpKernelConstruction *, const char *, TF_DataType *, TF_Status *))
FUNCTION(void, OpKernelConstruction_GetAttrInt64,
         (TF_OpKernelConstruction *, const char *, int64_t *, TF_Status *))
FUNCTION(void, OpKernelConstruction_GetAttrFloat,
         (TF_OpKernelConstruction *, const char *, float *, TF_Status *))
FUNCTION(void, OpKernelConstruction_GetAttrBool,
         (TF_OpKernelConstruction *, const char *, TF_Bool *, TF_Status *))
FUNCTION(void, OpKernelConstruction_GetAttrString,
         (TF_OpKernelConstruction *, const char *, char *, size_t, TF_Status *))
FUNCTION(void, OpKernelConstruction_Failure, (TF_OpKernelConstruction *, TF_Status *))

FUNCTION(int, NumInputs, (TF_OpKernelContext *))
FUNCTION(int, NumOutputs, (TF_OpKernelContext *))
FUNCTION(void, GetInput, (TF_OpKernelContext *, int, TF_Tensor **, TF_Status *))
FUNCTION(TF_DataType, ExpectedOutputDataType, (TF_OpKernelContext *, int))
FUNCTION(TF_Tensor *, AllocateOutput,
         (TF_OpKernelContext *, int, TF_DataType, const int64_t *, int, size_t, TF_Status *))
FUNCTION(void, SetOutput, (TF_OpKernelContext *, int, const TF_Tensor *, TF_Status *))
FUNCTION(void, OpKernelContext_Failure, (TF_OpKernelContext *, TF_Status *))
