/* miopen.h: anyrnn's stand-in for the RNN part of MIOpen's C API. Link with -lanyrnn_miopen.
 *
 * Names, values and signatures are those of MIOpen 3.3. EVERY BUFFER IS HOST MEMORY: HIP pointers
 * are not supported. docs/miopen.md lists the other differences.
 *
 * Sizes: T steps, N batch, I input width, H hidden size, L layers, D directions, G gates (LSTM 4,
 * GRU 3, RNN 1). A call that fails says why on standard error.
 */
#ifndef ANYRNN_MIOPEN_H
#define ANYRNN_MIOPEN_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#if defined(__GNUC__) && !defined(_WIN32)
#pragma GCC visibility push(default)
#endif

typedef struct miopenHandle *miopenHandle_t;
typedef struct miopenTensorDescriptor *miopenTensorDescriptor_t;
typedef struct miopenRNNDescriptor *miopenRNNDescriptor_t;
typedef struct miopenDropoutDescriptor *miopenDropoutDescriptor_t;
typedef struct ihipStream_t *miopenAcceleratorQueue_t;

typedef enum {
    miopenStatusSuccess = 0,
    miopenStatusNotInitialized = 1,
    miopenStatusInvalidValue = 2,
    miopenStatusBadParm = 3,
    miopenStatusAllocFailed = 4,
    miopenStatusInternalError = 5, /* the device failed */
    miopenStatusNotImplemented = 6,
    miopenStatusUnknownError = 7, /* the workspace or the reserve is too small */
    miopenStatusUnsupportedOp = 8,
    miopenStatusGpuOperationsSkipped = 9,
    miopenStatusVersionMismatch = 10
} miopenStatus_t;

/* An RNN takes the first two. */
typedef enum {
    miopenHalf = 0,
    miopenFloat = 1,
    miopenInt32 = 2,
    miopenInt8 = 3,
    miopenBFloat16 = 5,
    miopenDouble = 6,
    miopenInt64 = 9
} miopenDataType_t;

typedef enum {
    miopenRNNRELU = 0,
    miopenRNNTANH = 1,
    miopenLSTM = 2,
    miopenGRU = 3
} miopenRNNMode_t;
/* With miopenRNNskip, I = H and x itself is added to each gate of the first layer. */
typedef enum { miopenRNNlinear = 0, miopenRNNskip = 1 } miopenRNNInputMode_t;
/* Both run the same code. */
typedef enum { miopenRNNdefault = 0, miopenRNNfundamental = 1 } miopenRNNAlgo_t;
typedef enum { miopenRNNunidirection = 0, miopenRNNbidirection = 1 } miopenRNNDirectionMode_t;
typedef enum { miopenRNNNoBias = 0, miopenRNNwithBias = 1 } miopenRNNBiasMode_t;
/* With padding, each step of x, y and their gradients has room for N rows. */
typedef enum { miopenRNNIONotPadded = 0, miopenRNNIOWithPadding = 1 } miopenRNNPaddingMode_t;
typedef enum { MIOPEN_RNG_PSEUDO_XORWOW = 0 } miopenRNGType_t;

/* The status's own name, such as "miopenStatusBadParm". */
const char *miopenGetErrorString(miopenStatus_t error);

/* ---- Handles. The first one opens the device that ANYRNN_DEVICE names, and the last one closes
 * it. A stream is only remembered: every call has finished when it returns. */

miopenStatus_t miopenCreate(miopenHandle_t *handle);
miopenStatus_t miopenCreateWithStream(miopenHandle_t *handle, miopenAcceleratorQueue_t stream);
miopenStatus_t miopenDestroy(miopenHandle_t handle);
miopenStatus_t miopenSetStream(miopenHandle_t handle, miopenAcceleratorQueue_t streamID);
miopenStatus_t miopenGetStream(miopenHandle_t handle, miopenAcceleratorQueue_t *streamID);

/* ---- Tensors have 1 to 8 axes. The RNN calls need them dense, and ignore trailing 1s. */

miopenStatus_t miopenCreateTensorDescriptor(miopenTensorDescriptor_t *tensorDesc);
miopenStatus_t miopenDestroyTensorDescriptor(miopenTensorDescriptor_t tensorDesc);
/* NULL strides mean dense. */
miopenStatus_t miopenSetTensorDescriptor(miopenTensorDescriptor_t tensorDesc,
                                         miopenDataType_t dataType, int nbDims, const int *dimsA,
                                         const int *stridesA);
miopenStatus_t miopenSet4dTensorDescriptor(miopenTensorDescriptor_t tensorDesc,
                                           miopenDataType_t dataType, int n, int c, int h, int w);
/* Writes one entry for each axis. Any result may be NULL. */
miopenStatus_t miopenGetTensorDescriptor(miopenTensorDescriptor_t tensorDesc,
                                         miopenDataType_t *dataType, int *dimsA, int *stridesA);
/* The number of axes. */
miopenStatus_t miopenGetTensorDescriptorSize(miopenTensorDescriptor_t tensorDesc, int *size);
miopenStatus_t miopenGetTensorNumBytes(miopenTensorDescriptor_t tensorDesc, size_t *numBytes);

/* ---- Dropout between layers, in training. `states` is the caller's, and holds the generator:
 * setting seeds it, and restoring takes it as it is. With `state_evo` each training call moves it
 * on; without, each call drops the same elements. `use_mask` must be false. */

miopenStatus_t miopenCreateDropoutDescriptor(miopenDropoutDescriptor_t *dropoutDesc);
miopenStatus_t miopenDestroyDropoutDescriptor(miopenDropoutDescriptor_t dropoutDesc);
miopenStatus_t miopenDropoutGetStatesSize(miopenHandle_t handle, size_t *stateSizeInBytes);
miopenStatus_t miopenSetDropoutDescriptor(miopenDropoutDescriptor_t dropoutDesc,
                                          miopenHandle_t handle, float dropout, void *states,
                                          size_t stateSizeInBytes, unsigned long long seed,
                                          bool use_mask, bool state_evo, miopenRNGType_t rng_mode);
miopenStatus_t miopenRestoreDropoutDescriptor(miopenDropoutDescriptor_t dropoutDesc,
                                              miopenHandle_t handle, float dropout, void *states,
                                              size_t stateSizeInBytes, unsigned long long seed,
                                              bool use_mask, bool state_evo,
                                              miopenRNGType_t rng_mode);

/* ---- RNN descriptors. Setting one turns padding off. A getter's results may be NULL. */

miopenStatus_t miopenCreateRNNDescriptor(miopenRNNDescriptor_t *rnnDesc);
miopenStatus_t miopenDestroyRNNDescriptor(miopenRNNDescriptor_t rnnDesc);
miopenStatus_t miopenSetRNNDescriptor(miopenRNNDescriptor_t rnnDesc, int hsize, int nlayers,
                                      miopenRNNInputMode_t inMode,
                                      miopenRNNDirectionMode_t direction, miopenRNNMode_t rnnMode,
                                      miopenRNNBiasMode_t biasMode, miopenRNNAlgo_t algo,
                                      miopenDataType_t dataType);
/* `dropoutDesc` is NULL for none, or must last until the last forward call. */
miopenStatus_t miopenSetRNNDescriptor_V2(miopenRNNDescriptor_t rnnDesc, int hsize, int nlayers,
                                         miopenDropoutDescriptor_t dropoutDesc,
                                         miopenRNNInputMode_t inMode,
                                         miopenRNNDirectionMode_t direction,
                                         miopenRNNMode_t rnnMode, miopenRNNBiasMode_t biasMode,
                                         miopenRNNAlgo_t algo, miopenDataType_t dataType);
miopenStatus_t miopenGetRNNDescriptor(miopenRNNDescriptor_t rnnDesc, miopenRNNMode_t *rnnMode,
                                      miopenRNNAlgo_t *algoMode, miopenRNNInputMode_t *inputMode,
                                      miopenRNNDirectionMode_t *dirMode,
                                      miopenRNNBiasMode_t *biasMode, int *hiddenSize, int *layer);
miopenStatus_t miopenGetRNNDescriptor_V2(miopenRNNDescriptor_t rnnDesc, int *hiddenSize, int *layer,
                                         miopenDropoutDescriptor_t *dropoutDesc,
                                         miopenRNNInputMode_t *inputMode,
                                         miopenRNNDirectionMode_t *dirMode,
                                         miopenRNNMode_t *rnnMode, miopenRNNBiasMode_t *biasMode,
                                         miopenRNNAlgo_t *algoMode, miopenDataType_t *dataType);
miopenStatus_t miopenSetRNNPaddingMode(miopenRNNDescriptor_t rnnDesc,
                                       miopenRNNPaddingMode_t paddingMode);
miopenStatus_t miopenGetRNNPaddingMode(miopenRNNDescriptor_t rnnDesc,
                                       miopenRNNPaddingMode_t *paddingMode);

/* ---- Parameters. Of `xDesc`, only the type and the second axis, I, matter. */

miopenStatus_t miopenGetRNNParamsSize(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                      miopenTensorDescriptor_t xDesc, size_t *numBytes,
                                      miopenDataType_t dtype);
/* Sets `wDesc` to two axes, of which the second is D G H. */
miopenStatus_t miopenGetRNNParamsDescriptor(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                            miopenTensorDescriptor_t xDesc,
                                            miopenTensorDescriptor_t wDesc, miopenDataType_t dtype);

/* One gate's matrix [H, width] or bias [H]. `layer` is layer * D + direction. IDs 0 to G - 1 act on
 * the input, and G to 2 G - 1 on the state. An LSTM's gates are input, forget, output, candidate; a
 * GRU's are update, reset, candidate. Sizes count bytes, and offsets count elements.
 *
 * The offset and get calls also set the gate's descriptor, and do only that if their last argument
 * is NULL. A matrix that miopenRNNskip leaves out has size 0, and the other calls refuse it. With
 * miopenRNNNoBias a bias still has a size, and the other calls succeed and do nothing. */
miopenStatus_t miopenGetRNNLayerParamSize(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                          int layer, miopenTensorDescriptor_t xDesc, int paramID,
                                          size_t *numBytes);
miopenStatus_t miopenGetRNNLayerBiasSize(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                         int layer, int biasID, size_t *numBytes);
miopenStatus_t miopenGetRNNLayerParamOffset(miopenRNNDescriptor_t rnnDesc, int layer,
                                            miopenTensorDescriptor_t xDesc, int paramID,
                                            miopenTensorDescriptor_t paramDesc,
                                            size_t *layerParamOffset);
miopenStatus_t miopenGetRNNLayerBiasOffset(miopenRNNDescriptor_t rnnDesc, int layer,
                                           miopenTensorDescriptor_t xDesc, int biasID,
                                           miopenTensorDescriptor_t biasDesc,
                                           size_t *layerBiasOffset);
/* These two COPY the values to `layerParam` or `layerBias`; cuDNN's give an address instead. */
miopenStatus_t miopenGetRNNLayerParam(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                      int layer, miopenTensorDescriptor_t xDesc,
                                      miopenTensorDescriptor_t wDesc, const void *w, int paramID,
                                      miopenTensorDescriptor_t paramDesc, void *layerParam);
miopenStatus_t miopenGetRNNLayerBias(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                     int layer, miopenTensorDescriptor_t xDesc,
                                     miopenTensorDescriptor_t wDesc, const void *w, int biasID,
                                     miopenTensorDescriptor_t biasDesc, void *layerBias);
miopenStatus_t miopenSetRNNLayerParam(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                      int layer, miopenTensorDescriptor_t xDesc,
                                      miopenTensorDescriptor_t wDesc, void *w, int paramID,
                                      miopenTensorDescriptor_t paramDesc, const void *layerParam);
miopenStatus_t miopenSetRNNLayerBias(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                     int layer, miopenTensorDescriptor_t xDesc,
                                     miopenTensorDescriptor_t wDesc, void *w, int biasID,
                                     miopenTensorDescriptor_t biasDesc, const void *layerBias);

/* ---- Running. x and dx have a descriptor for each step, [rows, I], and y and dy one of
 * [rows, D H]. The first step has N rows, and no step has more than the one before it.
 *
 * States are [L D, N, H]. A NULL state is zeros, or is not wanted; its descriptor is still needed.
 * Only an LSTM touches the c arrays. */

miopenStatus_t miopenGetRNNWorkspaceSize(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                         int sequenceLen, const miopenTensorDescriptor_t *xDesc,
                                         size_t *numBytes);
miopenStatus_t miopenGetRNNTrainingReserveSize(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                               int sequenceLen,
                                               const miopenTensorDescriptor_t *xDesc,
                                               size_t *numBytes);
/* The size of x, and that of one state. */
miopenStatus_t miopenGetRNNInputTensorSize(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                           int seqLen, miopenTensorDescriptor_t *xDesc,
                                           size_t *numBytes);
miopenStatus_t miopenGetRNNHiddenTensorSize(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                            int seqLen, miopenTensorDescriptor_t *xDesc,
                                            size_t *numBytes);

miopenStatus_t miopenRNNForwardInference(
    miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, int sequenceLen,
    const miopenTensorDescriptor_t *xDesc, const void *x, miopenTensorDescriptor_t hxDesc,
    const void *hx, miopenTensorDescriptor_t cxDesc, const void *cx, miopenTensorDescriptor_t wDesc,
    const void *w, const miopenTensorDescriptor_t *yDesc, void *y, miopenTensorDescriptor_t hyDesc,
    void *hy, miopenTensorDescriptor_t cyDesc, void *cy, void *workSpace, size_t workSpaceNumBytes);

miopenStatus_t miopenRNNForwardTraining(
    miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, int sequenceLen,
    const miopenTensorDescriptor_t *xDesc, const void *x, miopenTensorDescriptor_t hxDesc,
    const void *hx, miopenTensorDescriptor_t cxDesc, const void *cx, miopenTensorDescriptor_t wDesc,
    const void *w, const miopenTensorDescriptor_t *yDesc, void *y, miopenTensorDescriptor_t hyDesc,
    void *hy, miopenTensorDescriptor_t cyDesc, void *cy, void *workSpace, size_t workSpaceNumBytes,
    void *reserveSpace, size_t reserveSpaceNumBytes);

/* Needs the reserve of miopenRNNForwardTraining, or a copy, and the same values in w. */
miopenStatus_t miopenRNNBackwardData(
    miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, int sequenceLen,
    const miopenTensorDescriptor_t *yDesc, const void *y, const miopenTensorDescriptor_t *dyDesc,
    const void *dy, miopenTensorDescriptor_t dhyDesc, const void *dhy,
    miopenTensorDescriptor_t dcyDesc, const void *dcy, miopenTensorDescriptor_t wDesc,
    const void *w, miopenTensorDescriptor_t hxDesc, const void *hx, miopenTensorDescriptor_t cxDesc,
    const void *cx, const miopenTensorDescriptor_t *dxDesc, void *dx,
    miopenTensorDescriptor_t dhxDesc, void *dhx, miopenTensorDescriptor_t dcxDesc, void *dcx,
    void *workSpace, size_t workSpaceNumBytes, void *reserveSpace, size_t reserveSpaceNumBytes);

/* Overwrites dw. Needs the reserve and the untouched workspace of miopenRNNBackwardData. */
miopenStatus_t miopenRNNBackwardWeights(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                        int sequenceLen, const miopenTensorDescriptor_t *xDesc,
                                        const void *x, miopenTensorDescriptor_t hxDesc,
                                        const void *hx, const miopenTensorDescriptor_t *yDesc,
                                        const void *y, miopenTensorDescriptor_t dwDesc, void *dw,
                                        void *workSpace, size_t workSpaceNumBytes,
                                        const void *reserveSpace, size_t reserveSpaceNumBytes);

#if defined(__GNUC__) && !defined(_WIN32)
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
