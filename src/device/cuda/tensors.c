/* tensors.c: copies to and from tensors. All work on those is queued on the context's default
 * stream. */
#include "device/cuda/state.h"

/* The driver reads ordinary host memory at once, but memory that the caller has pinned only when
 * the copy runs. */
static bool is_pinned(const void *host)
{
    unsigned kind = 0;
    ar_cuda.cuPointerGetAttributes(1, &(int){CUDA_POINTER_KIND}, &(void *){&kind}, host);
    return kind != 0;
}

anyrnn_status ar_cuda_copy_in(anyrnn_device *device, char *to, const void *from, int64_t bytes,
                              anyrnn_error *error)
{
    int capture_mode;
    AR_TRY(ar_enter_device(device->state, &capture_mode, error));
    anyrnn_status status = AR_DRIVER(error, cuMemcpyHtoDAsync_v2, to, from, (size_t)bytes, NULL);
    if (status == ANYRNN_OK && is_pinned(from))
        status = AR_DRIVER(error, cuStreamSynchronize, NULL);
    ar_leave_device(capture_mode);
    return status;
}

anyrnn_status ar_cuda_copy_out(anyrnn_device *device, void *to, const char *from, int64_t bytes,
                               anyrnn_error *error)
{
    int capture_mode;
    AR_TRY(ar_enter_device(device->state, &capture_mode, error));
    anyrnn_status status = AR_DRIVER(error, cuMemcpyDtoHAsync_v2, to, from, (size_t)bytes, NULL);
    if (status == ANYRNN_OK)
        status = AR_DRIVER(error, cuStreamSynchronize, NULL);
    ar_leave_device(capture_mode);
    return status;
}
