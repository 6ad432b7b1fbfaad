/* resources.c: the streams, cuBLAS handles and memory that calls borrow from their device. */
#include "device/cuda/state.h"

#include <stdlib.h>

/* Past this many, the set that has been idle for longest serves the next new stream. */
enum { MOST_LANE_SETS = 64 };

static void destroy_lanes(lane_set *lanes)
{
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        for (int i = 0; i < LANE_EVENTS && lanes->signals[lane][i]; i++)
            ar_cuda.cuEventDestroy_v2(lanes->signals[lane][i]);
        if (lanes->edges[lane])
            ar_cuda.cuEventDestroy_v2(lanes->edges[lane]);
        if (lanes->streams[lane])
            ar_cuda.cuStreamDestroy_v2(lanes->streams[lane]);
    }
    free(lanes);
}

static anyrnn_status create_lanes(lane_set *lanes, anyrnn_error *error)
{
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        AR_TRY(AR_DRIVER(error, cuStreamCreate, &lanes->streams[lane], CUDA_STREAM_INDEPENDENT));
        AR_TRY(AR_DRIVER(error, cuEventCreate, &lanes->edges[lane], CUDA_EVENT_UNTIMED));
        for (int i = 0; i < LANE_EVENTS; i++)
            AR_TRY(AR_DRIVER(error, cuEventCreate, &lanes->signals[lane][i], CUDA_EVENT_UNTIMED));
    }
    return ANYRNN_OK;
}

anyrnn_status ar_borrow_lanes(cuda_device *device, const void *served, lane_set **lanes,
                              anyrnn_error *error)
{
    pthread_mutex_lock(&device->lock);
    lane_set **link = &device->idle_lanes;
    for (int seen = 1; *link && (*link)->served != served && seen < MOST_LANE_SETS; seen++)
        link = &(*link)->next;
    *lanes = *link;
    if (*lanes) {
        *link = (*lanes)->next;
        (*lanes)->served = served;
    }
    pthread_mutex_unlock(&device->lock);
    if (*lanes)
        return ANYRNN_OK;

    lane_set *made = calloc(1, sizeof *made);
    if (!made)
        return AR_NO_MEMORY(error, sizeof *made, "streams");
    made->served = served;
    anyrnn_status status = create_lanes(made, error);
    if (status == ANYRNN_OK)
        *lanes = made;
    else
        destroy_lanes(made);
    return status;
}

static void destroy_blas(blas_handle *blas)
{
    if (blas->handle)
        ar_cuda.cublasDestroy_v2(blas->handle);
    free(blas);
}

anyrnn_status ar_borrow_blas(cuda_device *device, blas_handle **blas, anyrnn_error *error)
{
    pthread_mutex_lock(&device->lock);
    *blas = device->idle_blas;
    if (*blas)
        device->idle_blas = (*blas)->next;
    pthread_mutex_unlock(&device->lock);
    if (*blas)
        return ANYRNN_OK;

    AR_TRY(ar_open_blas(error));
    blas_handle *made = calloc(1, sizeof *made);
    if (!made)
        return AR_NO_MEMORY(error, sizeof *made, "a cuBLAS handle");
    anyrnn_status status = AR_BLAS(error, cublasCreate_v2, &made->handle);
    if (status == ANYRNN_OK)
        status = AR_BLAS(error, cublasSetMathMode, made->handle, BLAS_FULL_SUMS);
    if (status == ANYRNN_OK)
        *blas = made;
    else
        destroy_blas(made);
    return status;
}

void ar_give_back(cuda_device *device, lane_set *lanes, blas_handle *blas)
{
    pthread_mutex_lock(&device->lock);
    if (lanes) {
        lanes->next = device->idle_lanes;
        device->idle_lanes = lanes;
    }
    if (blas) {
        blas->next = device->idle_blas;
        device->idle_blas = blas;
    }
    pthread_mutex_unlock(&device->lock);
}

static anyrnn_status check_allocation(int result, const char *function, int64_t bytes,
                                      const char *purpose, anyrnn_error *error)
{
    if (result != CUDA_NO_MEMORY)
        return ar_check_driver(result, function, error);
    return AR_FAIL(error, ANYRNN_OUT_OF_MEMORY,
                   "out of memory on the GPU: %" PRId64
                   " bytes for %s; use fewer steps or a smaller batch",
                   bytes, purpose);
}

/* It keeps what it has been given back, since the next call will want as much. */
static anyrnn_status create_pool(cuda_device *device, anyrnn_error *error)
{
    cuda_pool_properties properties = {
        .kind = CUDA_POOL_PINNED, .location = CUDA_POOL_ON_DEVICE, .device = device->handle};
    AR_TRY(AR_DRIVER(error, cuMemPoolCreate, &device->pool, &properties));
    return AR_DRIVER(error, cuMemPoolSetAttribute, device->pool, CUDA_POOL_KEPT_BYTES,
                     &(uint64_t){UINT64_MAX});
}

anyrnn_status ar_borrow_memory(cuda_device *device, int64_t bytes, cuda_handle stream,
                               char **memory, anyrnn_error *error)
{
    pthread_mutex_lock(&device->lock);
    anyrnn_status status = device->pool ? ANYRNN_OK : create_pool(device, error);
    pthread_mutex_unlock(&device->lock);
    AR_TRY(status);
    return check_allocation(
        ar_cuda.cuMemAllocFromPoolAsync(memory, (size_t)bytes, device->pool, stream),
        "cuMemAllocFromPoolAsync", bytes, "the workspace", error);
}

anyrnn_status ar_allocate_on_device(int64_t bytes, const char *purpose, char **memory,
                                    anyrnn_error *error)
{
    *memory = NULL;
    return bytes == 0 ? ANYRNN_OK
                      : check_allocation(ar_cuda.cuMemAlloc_v2(memory, (size_t)bytes), "cuMemAlloc",
                                         bytes, purpose, error);
}

void ar_release_resources(cuda_device *device)
{
    for (lane_set *lanes = device->idle_lanes, *next; lanes; lanes = next) {
        next = lanes->next;
        destroy_lanes(lanes);
    }
    for (blas_handle *blas = device->idle_blas, *next; blas; blas = next) {
        next = blas->next;
        destroy_blas(blas);
    }
    if (device->pool)
        ar_cuda.cuMemPoolDestroy(device->pool);
}
