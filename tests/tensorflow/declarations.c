/* declarations.c: compiles only if the plug-in's declarations agree with TensorFlow's headers. */
#include <tensorflow/c/kernels.h>

/* ops.h leaves these to C++. */
typedef struct TF_DimensionHandle TF_DimensionHandle;
typedef struct TF_OpDefinitionBuilder TF_OpDefinitionBuilder;
typedef struct TF_ShapeHandle TF_ShapeHandle;
typedef struct TF_ShapeInferenceContext TF_ShapeInferenceContext;
#include <tensorflow/c/ops.h>

#define FUNCTION(result, name, arguments)                                                          \
    _Static_assert(__builtin_types_compatible_p(__typeof__(TF_##name), result arguments), #name);
#include "../../adapters/tensorflow/functions.inc"
