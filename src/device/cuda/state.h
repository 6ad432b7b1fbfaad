/* state.h: the CUDA device: what it keeps open, its compiled programs, and one call. */
#ifndef AR_CUDA_STATE_H
#define AR_CUDA_STATE_H

#include "device/cuda/kernels/arguments.h"
#include "device/cuda/libraries.h"
#include "device/device.h"
#include "device/gpu/work.h"

#include <pthread.h>

/* The kernels of utilities.cu. */
#define UTILITIES(X)                                                                               \
    X(copy_array)                                                                                  \
    X(reduce_array)                                                                                \
    X(gather_rows)                                                                                 \
    X(scatter_rows)                                                                                \
    X(clear_surplus) X(upload_words) X(count_tokens) X(list_tokens) X(split_outer) X(join_outer)

#define DECLARE_UTILITY(name) cuda_handle name;
typedef struct utility_kernels {
    UTILITIES(DECLARE_UTILITY)
} utility_kernels;
#undef DECLARE_UTILITY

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
    int handle;
    cuda_handle context;
    gpu_target target;
    bool has_clusters;
    char description[128], architecture[16];
    char *cache; /* NULL for none */
    utility_kernels utilities;
    cuda_handle utility_module;

    pthread_mutex_t lock; /* for these */
    cuda_handle pool;
    lane_set *idle_lanes;
    blas_handle *idle_blas;
} cuda_device;

/* Makes the device's context current, and lets this thread set things up during a capture. */
anyrnn_status ar_enter_device(const cuda_device *device, int *capture_mode, anyrnn_error *error);
void ar_leave_device(int capture_mode);
/* Lets a kernel have all the shared memory and the largest clusters. */
anyrnn_status ar_lift_limits(const cuda_device *device, cuda_handle kernel, anyrnn_error *error);

/* A source, which may include any file of kernels/, and its module once that is loaded. */
typedef struct cuda_module {
    const char *source;
    cuda_handle handle;
    bool is_borrowed;
} cuda_module;

/* compiler.c: loads those that aren't loaded, from the cache or by compiling them side by side. */
anyrnn_status ar_load_modules(const cuda_device *device, cuda_module *modules, int count,
                              anyrnn_error *error);

/* Made at build time from kernels/. */
extern const int ar_kernel_file_count;
extern const char *const ar_kernel_file_names[], *const ar_kernel_files[];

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

/* ---- Programs */

typedef struct cuda_work {
    struct cuda_work *next;
    ar_scope scope;
    const gpu_work *work;
    cuda_module *modules;
    cuda_handle *kernels; /* by source */
    bool is_loaded;       /* which it is not until it first runs */
    bool uses_lane[LANE_COUNT];
} cuda_work;

struct executable {
    anyrnn_device *owner;
    cuda_device *device;
    gpu_program program;
    char *constants;
    pthread_mutex_t lock; /* for the list */
    cuda_work *variants;
};

/* variants.c */
anyrnn_status ar_find_work(executable *compiled, gpu_variant variant, bool to_run,
                           const cuda_work **found, anyrnn_error *error);
void ar_release_variants(executable *compiled);

/* ---- Calls */

typedef struct measured_scan {
    scan_arguments sizes;
    int64_t longest; /* at most */
    int chunks;
    bool is_counted; /* whether `sizes.tokens` is exact */
} measured_scan;

typedef struct placed_array {
    char *address;
    char *host; /* the caller's array, if that is copied to and from `address` */
    int64_t bytes, offset;
} placed_array;

typedef struct cuda_call {
    executable *compiled;
    cuda_device *device;
    const device_call *call;
    bool only_explains;
    const cuda_work *loaded;
    const gpu_work *work;
    uint64_t lengths_digest;
    measured_scan *scans;
    placed_array *arrays;
    int64_t scratch_bytes, tape_bytes, constant_bytes;
    int64_t blas_offsets[LANE_COUNT];

    char *scratch;
    lane_set *lanes;
    blas_handle *blas;
    cuda_handle streams[LANE_COUNT];
} cuda_call;

/* measure.c: sizes the scans, finds the work and lays out its memory. Afterwards, even on failure,
 * `scans` and `arrays` are to be freed. */
anyrnn_status ar_measure_call(cuda_call *run, anyrnn_error *error);
int64_t ar_rows_of(const cuda_call *run, const gpu_array *array);
void ar_place_arrays(cuda_call *run, char *tape);
/* The scan, with the job's chunk and direction. */
scan_arguments ar_chunk_of(const cuda_call *run, const gpu_job *job);
bool ar_is_in_device_memory(const void *pointer);

/* call.c */
anyrnn_status ar_cuda_explain(const executable *compiled, const device_call *call,
                              anyrnn_report *report, anyrnn_error *error);
anyrnn_status ar_cuda_run(const executable *compiled, const device_call *call, anyrnn_error *error);
anyrnn_status ar_cuda_set_up(executable *compiled, const device_call *call, anyrnn_error *error);

/* tensors.c */
anyrnn_status ar_cuda_allocate(anyrnn_device *device, int64_t bytes, char **memory,
                               anyrnn_error *error);
anyrnn_status ar_cuda_copy_in(anyrnn_device *device, char *to, const void *from, int64_t bytes,
                              anyrnn_error *error);
anyrnn_status ar_cuda_copy_out(anyrnn_device *device, void *to, const char *from, int64_t bytes,
                               anyrnn_error *error);

/* jobs.c: queues the work on the call's streams. */
anyrnn_status ar_queue_jobs(cuda_call *run, anyrnn_error *error);
anyrnn_status ar_launch(cuda_handle kernel, int64_t blocks, int threads, int shared_bytes,
                        void *arguments, cuda_handle stream, anyrnn_error *error);

/* products.c. `step` is NONE outside a recurrence. */
int64_t ar_blas_bytes(const cuda_call *run, const gpu_job *job, bool is_step);
anyrnn_status ar_queue_product(cuda_call *run, const gpu_job *job, int lane, int64_t step,
                               anyrnn_error *error);

/* arrays.c: the jobs that the utility kernels do. */
anyrnn_status ar_queue_utility(const cuda_call *run, const gpu_job *job, anyrnn_error *error);
anyrnn_status ar_queue_zeros(const cuda_call *run, typed_array to, int64_t rows, int64_t width,
                             int64_t pitch, cuda_handle stream, anyrnn_error *error);
/* Zeroes the rows past the real tokens, where the host doesn't know how many those are. */
anyrnn_status ar_queue_surplus(const cuda_call *run, const gpu_job *job, gpu_view view,
                               int64_t width, anyrnn_error *error);
anyrnn_status ar_queue_upload(const cuda_call *run, const placed_array *array, anyrnn_error *error);

static inline bool ar_call_adds_to(const cuda_call *run, int array)
{
    const bool *accumulate = run->call->accumulate;
    return accumulate && run->work->arrays.items[array].home == HOME_OUTPUT &&
           accumulate[run->work->program->plan->buffers.items[array].index];
}

static inline typed_array ar_typed_view(const cuda_call *run, gpu_view view)
{
    anyrnn_type type = run->work->arrays.items[view.array].type;
    char *start = run->arrays[view.array].address;
    return (typed_array){start ? start + view.offset * ar_type_bytes(type) : NULL, 0, (int)type,
                         ar_call_adds_to(run, view.array)};
}

static inline const measured_scan *ar_scan_of(const cuda_call *run, const gpu_job *job)
{
    return &run->scans[job->task->loop->scan->id];
}

#endif
