/* state.h: the CUDA device: what it keeps open, and its side of a call. */
#ifndef AR_CUDA_STATE_H
#define AR_CUDA_STATE_H

#include "device/cuda/libraries.h"
#include "device/gpu/call.h"

#include "device/cuda/kernels/own_arguments.h"

/* An event that is used again while a wait for it is still to be queued only makes that wait
 * longer. */
enum { LANE_EVENTS = 8 };

/* The streams that work for one of the caller's. They join its capture, and so can serve no other.
 */
typedef struct lane_set {
    struct lane_set *next;
    const void *served;
    cuda_handle streams[LANE_COUNT]; /* the first is for calls on host arrays */
    cuda_handle signals[LANE_COUNT][LANE_EVENTS], edges[LANE_COUNT];
} lane_set;

typedef struct blas_handle {
    struct blas_handle *next;
    cuda_handle handle;
} blas_handle;

typedef struct cuda_device {
    gpu_device gpu;
    int handle;
    cuda_handle context;
    bool has_clusters;
    char description[128], architecture[16];
    cuda_handle utilities[UTILITY_COUNT], upload_words, split_outer, join_outer;
    cuda_handle utility_module;

    pthread_mutex_t lock; /* for these */
    cuda_handle pool;
    lane_set *idle_lanes;
    blas_handle *idle_blas;
} cuda_device;

/* Makes the device's context current, and lets this thread set things up during a capture. */
anyrnn_status ar_enter_device(const cuda_device *device, int *capture_mode, anyrnn_error *error);
void ar_leave_device(int capture_mode);

/* compiler.c: from the cache, or by compiling side by side. A source may include any of the files.
 */
anyrnn_status ar_load_modules(const gpu_device *device, loaded_module *modules, int count,
                              anyrnn_error *error);
extern const embedded_files ar_cuda_files;

/* resources.c: what a call borrows from its device. Giving back NULL does nothing. */
anyrnn_status ar_borrow_lanes(cuda_device *device, const void *served, lane_set **lanes,
                              anyrnn_error *error);
anyrnn_status ar_borrow_blas(cuda_device *device, blas_handle **blas, anyrnn_error *error);
void ar_give_back(cuda_device *device, lane_set *lanes, blas_handle *blas);
/* From the device's pool, to be freed on the same stream. */
anyrnn_status ar_borrow_memory(cuda_device *device, int64_t bytes, cuda_handle stream,
                               char **memory, anyrnn_error *error);
anyrnn_status ar_allocate_on_device(int64_t bytes, const char *purpose, char **memory,
                                    anyrnn_error *error);
void ar_release_resources(cuda_device *device);

struct queue_state {
    lane_set *lanes;
    blas_handle *blas;
    int blas_lane; /* and the size of its workspace, as last set */
    int64_t blas_bytes;
    cuda_handle streams[LANE_COUNT];
};

static inline cuda_device *ar_cuda_of(const gpu_call *run)
{
    return (cuda_device *)run->device;
}

/* tensors.c */
anyrnn_status ar_cuda_copy_in(anyrnn_device *device, char *to, const void *from, int64_t bytes,
                              anyrnn_error *error);
anyrnn_status ar_cuda_copy_out(anyrnn_device *device, void *to, const char *from, int64_t bytes,
                               anyrnn_error *error);

/* jobs.c and products.c: one launch, and the entries of the driver table. */
anyrnn_status ar_launch(cuda_handle kernel, int64_t blocks, int threads, int shared_bytes,
                        void *arguments, cuda_handle stream, anyrnn_error *error);
anyrnn_status ar_cuda_run(gpu_call *run, anyrnn_error *error);
anyrnn_status ar_cuda_upload(const gpu_call *run, const placed_array *array, anyrnn_error *error);
anyrnn_status ar_cuda_download(const gpu_call *run, const placed_array *array, anyrnn_error *error);
anyrnn_status ar_cuda_queue_jobs(const gpu_call *run, anyrnn_error *error);
anyrnn_status ar_cuda_launch_kernel(const gpu_call *run, int lane, const gpu_kernel *kernel,
                                    int64_t blocks, kernel_arguments *arguments,
                                    anyrnn_error *error);
anyrnn_status ar_cuda_launch_utility(const gpu_call *run, int lane, utility_launch launch,
                                     anyrnn_error *error);
int64_t ar_blas_bytes(const gpu_call *run, const gpu_job *job, bool is_step);
anyrnn_status ar_cuda_multiply(const product_call *call, span rows, anyrnn_error *error);

#endif
