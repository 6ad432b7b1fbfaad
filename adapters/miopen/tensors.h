/* tensors.h: tensor descriptors, and the checks that the RNN calls make of them. */
#ifndef MIOPEN_TENSORS_H
#define MIOPEN_TENSORS_H

#include "errors.h"

enum { MOST_AXES = 8 };
/* Leaves room to add a few sizes in bytes without overflow. */
#define MOST_ELEMENTS ((int64_t)1 << 56)

typedef struct miopenTensorDescriptor {
    miopenDataType_t type;
    int rank; /* 0 until it is set */
    int64_t sizes[MOST_AXES], strides[MOST_AXES];
} tensor;

/* 0 for an unknown type. */
size_t type_bytes(miopenDataType_t type);

tensor dense_tensor(miopenDataType_t type, int rank, const int64_t *sizes);

/* 1 past the last axis. */
static inline int64_t size_of_axis(const tensor *given, int axis)
{
    return axis < given->rank ? given->sizes[axis] : 1;
}

/* What messages call a descriptor: "hxDesc", or with a step "xDesc[3]". */
typedef struct label {
    const char *name;
    bool has_step;
    int step;
} label;

#define LABEL(text) ((label){.name = (text)})

/* That it is there, is set and has the type. */
miopenStatus_t check_type(label which, const tensor *given, miopenDataType_t type);
/* That it is `wanted`, a dense one, apart from trailing 1s. `axes` says what the sizes mean. */
miopenStatus_t check_tensor(label which, const tensor *given, tensor wanted, const char *axes);
/* That it is dense and has room for the parameters, in any shape. */
miopenStatus_t check_weights(const char *name, const tensor *given, miopenDataType_t type,
                             size_t bytes);

#endif
