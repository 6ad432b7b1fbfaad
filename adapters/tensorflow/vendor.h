/* vendor.h: our own declarations of TensorFlow's C API, which is looked up in the running process.
 */
#ifndef TENSORFLOW_VENDOR_H
#define TENSORFLOW_VENDOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct TF_Status TF_Status;
typedef struct TF_Tensor TF_Tensor;
typedef struct TF_OpDefinitionBuilder TF_OpDefinitionBuilder;
typedef struct TF_ShapeInferenceContext TF_ShapeInferenceContext;
typedef struct TF_KernelBuilder TF_KernelBuilder;
typedef struct TF_OpKernelConstruction TF_OpKernelConstruction;
typedef struct TF_OpKernelContext TF_OpKernelContext;
typedef unsigned char TF_Bool;

typedef enum TF_Code {
    TF_OK = 0,
    TF_INVALID_ARGUMENT = 3,
    TF_RESOURCE_EXHAUSTED = 8,
    TF_UNIMPLEMENTED = 12,
    TF_INTERNAL = 13
} TF_Code;

typedef enum TF_DataType {
    TF_FLOAT = 1,
    TF_DOUBLE = 2,
    TF_INT32 = 3,
    TF_BFLOAT16 = 14,
    TF_HALF = 19
} TF_DataType;

typedef struct tensorflow_functions {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a declaration */
#define FUNCTION(result, name, arguments) result(*name) arguments;
#include "functions.inc"
#undef FUNCTION
} tensorflow_functions;

extern tensorflow_functions tf;

#endif
