/* tensors.c: tensor descriptors. */
#include "tensors.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static const struct {
    const char *name;
    size_t bytes;
} types[] = {
    [miopenHalf] = {"miopenHalf", 2},         [miopenFloat] = {"miopenFloat", 4},
    [miopenInt32] = {"miopenInt32", 4},       [miopenInt8] = {"miopenInt8", 1},
    [miopenBFloat16] = {"miopenBFloat16", 2}, [miopenDouble] = {"miopenDouble", 8},
    [miopenInt64] = {"miopenInt64", 8},
};

size_t type_bytes(miopenDataType_t type)
{
    return (size_t)type < sizeof types / sizeof *types ? types[type].bytes : 0;
}

tensor dense_tensor(miopenDataType_t type, int rank, const int64_t *sizes)
{
    tensor made = {.type = type, .rank = rank};
    for (int axis = rank - 1; axis >= 0; axis--) {
        made.sizes[axis] = sizes[axis];
        made.strides[axis] = axis == rank - 1 ? 1 : made.strides[axis + 1] * sizes[axis + 1];
    }
    return made;
}

/* From the first element to the last, in bytes. */
static size_t span_of(const tensor *given)
{
    int64_t last = 0;
    for (int axis = 0; axis < given->rank; axis++)
        last += (given->sizes[axis] - 1) * given->strides[axis];
    return (size_t)(last + 1) * type_bytes(given->type);
}

typedef struct phrase {
    char text[MOST_AXES * 24];
} phrase;

static phrase spell_label(label which)
{
    phrase made;
    snprintf(made.text, sizeof made.text, which.has_step ? "%s[%d]" : "%s", which.name, which.step);
    return made;
}

static phrase spell_list(const int64_t *numbers, int count)
{
    phrase made = {""};
    for (int i = 0, used = 0; i < count; i++)
        used += snprintf(made.text + used, sizeof made.text - used, "%s%" PRId64, i ? ", " : "",
                         numbers[i]);
    return made;
}

static miopenStatus_t check_set(label which, const tensor *given)
{
    if (!given || given->rank == 0)
        return REFUSE("%s is %s, expected a tensor descriptor that has been set",
                      spell_label(which).text, given ? "empty" : "NULL");
    return miopenStatusSuccess;
}

miopenStatus_t check_type(label which, const tensor *given, miopenDataType_t type)
{
    TRY(check_set(which, given));
    if (given->type != type)
        return REFUSE("%s has type %s, expected %s as in rnnDesc", spell_label(which).text,
                      types[given->type].name, types[type].name);
    return miopenStatusSuccess;
}

/* MIOpen would ignore the strides, and read the wrong elements. */
static miopenStatus_t check_dense(label which, const tensor *given)
{
    tensor dense = dense_tensor(given->type, given->rank, given->sizes);
    for (int axis = 0; axis < given->rank; axis++)
        if (given->sizes[axis] > 1 && given->strides[axis] != dense.strides[axis])
            return REFUSE("%s has strides [%s], expected [%s] (dense)", spell_label(which).text,
                          spell_list(given->strides, given->rank).text,
                          spell_list(dense.strides, dense.rank).text);
    return miopenStatusSuccess;
}

miopenStatus_t check_tensor(label which, const tensor *given, tensor wanted, const char *axes)
{
    TRY(check_type(which, given, wanted.type));
    for (int axis = 0; axis < given->rank || axis < wanted.rank; axis++)
        if (size_of_axis(given, axis) != size_of_axis(&wanted, axis))
            return REFUSE("%s is [%s], expected [%s] (%s)", spell_label(which).text,
                          spell_list(given->sizes, given->rank).text,
                          spell_list(wanted.sizes, wanted.rank).text, axes);
    return check_dense(which, given);
}

miopenStatus_t check_weights(const char *name, const tensor *given, miopenDataType_t type,
                             size_t bytes)
{
    TRY(check_type(LABEL(name), given, type));
    TRY(check_dense(LABEL(name), given));
    if (span_of(given) < bytes)
        return REFUSE("%s is [%s], expected at least %zu elements", name,
                      spell_list(given->sizes, given->rank).text, bytes / types[type].bytes);
    return miopenStatusSuccess;
}

miopenStatus_t miopenCreateTensorDescriptor(miopenTensorDescriptor_t *tensorDesc)
{
    CREATE(tensorDesc);
    return miopenStatusSuccess;
}

miopenStatus_t miopenDestroyTensorDescriptor(miopenTensorDescriptor_t tensorDesc)
{
    free(tensorDesc);
    return miopenStatusSuccess;
}

miopenStatus_t miopenSetTensorDescriptor(miopenTensorDescriptor_t tensorDesc,
                                         miopenDataType_t dataType, int nbDims, const int *dimsA,
                                         const int *stridesA)
{
    REQUIRE(tensorDesc);
    if (!dimsA)
        return FAIL(miopenStatusInvalidValue, "dimsA is NULL, expected a pointer");
    if (check_range("nbDims", nbDims, 1, MOST_AXES) != miopenStatusSuccess)
        return miopenStatusInvalidValue;
    if (type_bytes(dataType) == 0)
        return REFUSE("dataType is %d, expected a miopenDataType_t", (int)dataType);
    int64_t sizes[MOST_AXES];
    double elements = 1, span = 1;
    for (int axis = 0; axis < nbDims; axis++) {
        if (dimsA[axis] < 1)
            return REFUSE("dimsA[%d] is %d, expected at least 1", axis, dimsA[axis]);
        if (stridesA && stridesA[axis] < 1)
            return REFUSE("stridesA[%d] is %d, expected at least 1", axis, stridesA[axis]);
        sizes[axis] = dimsA[axis];
        elements *= dimsA[axis];
        span += stridesA ? (dimsA[axis] - 1.0) * stridesA[axis] : 0;
    }
    if (elements > (double)MOST_ELEMENTS || span > (double)MOST_ELEMENTS)
        return REFUSE("dimsA is [%s], expected a tensor that spans at most 2^56 elements",
                      spell_list(sizes, nbDims).text);
    *tensorDesc = dense_tensor(dataType, nbDims, sizes);
    for (int axis = 0; stridesA && axis < nbDims; axis++)
        tensorDesc->strides[axis] = stridesA[axis];
    return miopenStatusSuccess;
}

miopenStatus_t miopenSet4dTensorDescriptor(miopenTensorDescriptor_t tensorDesc,
                                           miopenDataType_t dataType, int n, int c, int h, int w)
{
    return miopenSetTensorDescriptor(tensorDesc, dataType, 4, (int[]){n, c, h, w}, NULL);
}

static miopenStatus_t narrow(const char *name, const int64_t *numbers, int count, int *results)
{
    for (int i = 0; results && i < count; i++) {
        if (numbers[i] > INT_MAX)
            return REFUSE("%s[%d] would be %" PRId64 ", which no int holds", name, i, numbers[i]);
        results[i] = (int)numbers[i];
    }
    return miopenStatusSuccess;
}

/* An empty descriptor is no error: a bias query leaves one so if the RNN has no biases. */
miopenStatus_t miopenGetTensorDescriptor(miopenTensorDescriptor_t tensorDesc,
                                         miopenDataType_t *dataType, int *dimsA, int *stridesA)
{
    REQUIRE(tensorDesc);
    if (dataType)
        *dataType = tensorDesc->rank ? tensorDesc->type : miopenFloat;
    TRY(narrow("dimsA", tensorDesc->sizes, tensorDesc->rank, dimsA));
    return narrow("stridesA", tensorDesc->strides, tensorDesc->rank, stridesA);
}

miopenStatus_t miopenGetTensorDescriptorSize(miopenTensorDescriptor_t tensorDesc, int *size)
{
    REQUIRE(tensorDesc);
    REQUIRE(size);
    *size = tensorDesc->rank;
    return miopenStatusSuccess;
}

miopenStatus_t miopenGetTensorNumBytes(miopenTensorDescriptor_t tensorDesc, size_t *numBytes)
{
    TRY(check_set(LABEL("tensorDesc"), tensorDesc));
    REQUIRE(numBytes);
    *numBytes = span_of(tensorDesc);
    return miopenStatusSuccess;
}
