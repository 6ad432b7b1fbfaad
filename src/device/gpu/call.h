/* call.h: what every GPU device does with a program and a call, and the driver table through which
 * that reaches the vendor's library. */
#ifndef AR_GPU_CALL_H
#define AR_GPU_CALL_H

#include "base/embedded.h"
#include "device/device.h"
#include "device/gpu/kernels/arguments.h"
#include "device/gpu/work.h"

#include <pthread.h>

typedef struct gpu_driver gpu_driver;

/* The start of a GPU's `state`. */
typedef struct gpu_device {
    const gpu_driver *driver;
    gpu_target target;
    char *cache; /* NULL for none */
} gpu_device;

/* Allocates the device's state, of `bytes` zeros that start with a copy of `start`. */
anyrnn_status ar_new_gpu(anyrnn_device *device, size_t bytes, gpu_device start,
                         const anyrnn_device_options *options, anyrnn_error *error);

/* A source, and its module once that is loaded. */
typedef struct loaded_module {
    const char *source;
    void *handle;
    bool is_borrowed;
} loaded_module;

/* ---- Programs */

typedef struct loaded_work {
    struct loaded_work *next;
    ar_scope scope;
    const gpu_work *work;
    loaded_module *modules;
    void **kernels; /* by source */
    bool is_loaded; /* which it is not until it first runs */
    bool uses_lane[LANE_COUNT];
} loaded_work;

struct executable {
    anyrnn_device *owner;
    gpu_device *device;
    gpu_program program;
    char *constants;
    pthread_mutex_t lock; /* for the list */
    loaded_work *variants;
};

/* variants.c */
anyrnn_status ar_find_work(executable *compiled, gpu_variant variant, bool to_run,
                           const loaded_work **found, anyrnn_error *error);
executable *ar_gpu_compile(anyrnn_device *device, ar_scope *scope, const plan *of);
void ar_gpu_destroy(executable *compiled);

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

typedef struct gpu_call {
    executable *compiled;
    gpu_device *device;
    const device_call *call;
    bool only_explains;
    const loaded_work *loaded;
    const gpu_work *work;
    uint64_t lengths_digest;
    measured_scan *scans;
    placed_array *arrays;
    int64_t scratch_bytes, tape_bytes, constant_bytes;
    int64_t workspace_offsets[LANE_COUNT]; /* in scratch, for each lane's job at hand */

    char *scratch;
    struct queue_state *queues; /* the driver's own */
} gpu_call;

/* measure.c: sizes the scans, finds the work and lays out its memory. Afterwards, even on failure,
 * `scans` and `arrays` are to be freed. */
anyrnn_status ar_measure_call(gpu_call *run, anyrnn_error *error);
int64_t ar_rows_of(const gpu_call *run, const gpu_array *array);
void ar_place_arrays(gpu_call *run, char *tape);
/* The scan, with the job's chunk and direction. */
scan_arguments ar_chunk_of(const gpu_call *run, const gpu_job *job);

/* call.c: the entries of a device table... */
anyrnn_status ar_gpu_explain(const executable *compiled, const device_call *call,
                             anyrnn_report *report, anyrnn_error *error);
anyrnn_status ar_gpu_run(const executable *compiled, const device_call *call, anyrnn_error *error);
anyrnn_status ar_gpu_set_up(executable *compiled, const device_call *call, anyrnn_error *error);
anyrnn_status ar_gpu_allocate(anyrnn_device *device, int64_t bytes, char **memory,
                              anyrnn_error *error);

/* ...and the parts of a driver's `run`. The first leaves `scratch` NULL if the caller has none. */
anyrnn_status ar_take_callers_scratch(gpu_call *run, anyrnn_error *error);
anyrnn_status ar_queue_call(gpu_call *run, anyrnn_error *error);

/* queue.c: queues a job on its lane, if the call wants it. */
anyrnn_status ar_queue_job(const gpu_call *run, const gpu_job *job, anyrnn_error *error);

/* What a printed kernel is launched with. */
typedef struct kernel_arguments {
    scan_arguments scan;
    char *arrays[MOST_KERNEL_ARGUMENTS];
} kernel_arguments;

typedef struct gpu_matrix {
    typed_array array;
    int64_t pitch;
    int64_t batch_stride; /* to the next in a batch; may be 0 */
} gpu_matrix;

/* One product of a job. */
typedef struct product_call {
    const gpu_call *run;
    gpu_product sizes;
    gpu_matrix a, b, c;
    int lane;
    char *workspace;
    int64_t workspace_bytes;
    int64_t batch; /* 0 or 1 for a single product */
} product_call;

/* multiply.c. `step` is NONE outside a recurrence. */
anyrnn_status ar_queue_product(const gpu_call *run, const gpu_job *job, int lane, int64_t step,
                               anyrnn_error *error);
anyrnn_status ar_queue_strided_product(const gpu_call *run, const gpu_job *job,
                                       anyrnn_error *error);
span ar_product_rows(const gpu_call *run, const gpu_job *job, bool is_step);
gpu_matrix ar_from_row(gpu_matrix of, int64_t row);

/* arrays.c: the jobs that the utility kernels do. */
anyrnn_status ar_queue_utility(const gpu_call *run, const gpu_job *job, anyrnn_error *error);
anyrnn_status ar_queue_zeros(const gpu_call *run, typed_array to, int64_t rows, int64_t width,
                             int64_t pitch, int lane, anyrnn_error *error);
/* Zeroes the rows past the real tokens, where the host doesn't know how many those are. */
anyrnn_status ar_queue_surplus(const gpu_call *run, const gpu_job *job, gpu_view view,
                               int64_t width, anyrnn_error *error);
/* ---- Drivers */

typedef enum memory_kind { MEMORY_UNKNOWN, MEMORY_REACHABLE, MEMORY_ON_DEVICE } memory_kind;

#define NUMBER_UTILITY(name, arguments) UTILITY_##name,
typedef enum utility { UTILITIES(NUMBER_UTILITY) UTILITY_COUNT } utility;
#undef NUMBER_UTILITY

typedef struct utility_launch {
    utility kernel;
    int64_t blocks;
    int threads, shared_bytes;
    void *arguments;
} utility_launch;

struct gpu_driver {
    memory_kind (*kind_of)(const void *pointer);
    /* All the rest is called between these two. */
    anyrnn_status (*enter)(gpu_device *device, int *saved, anyrnn_error *error);
    void (*leave)(gpu_device *device, int saved);

    /* Gives NULL for no bytes. */
    anyrnn_status (*allocate)(gpu_device *device, int64_t bytes, const char *purpose, char **memory,
                              anyrnn_error *error);

    /* Loads those that aren't loaded. */
    anyrnn_status (*load_modules)(const gpu_device *device, loaded_module *modules, int count,
                                  anyrnn_error *error);
    void (*unload_module)(void *module);
    anyrnn_status (*find_kernel)(const gpu_device *device, void *module, const char *name,
                                 void **kernel, anyrnn_error *error);
    void (*release_kernel)(void *kernel); /* NULL if kernels go with their module */

    int64_t (*workspace_bytes)(const gpu_call *run, const gpu_job *job, bool is_step);
    /* Finds scratch, has ar_queue_call queue the call, and waits for that unless it has a launch.
     * The rest are what that uses. No launch is empty. */
    anyrnn_status (*run)(gpu_call *run, anyrnn_error *error);
    anyrnn_status (*upload)(const gpu_call *run, const placed_array *array, anyrnn_error *error);
    anyrnn_status (*download)(const gpu_call *run, const placed_array *array, anyrnn_error *error);
    anyrnn_status (*queue_jobs)(const gpu_call *run, anyrnn_error *error);
    anyrnn_status (*launch_kernel)(const gpu_call *run, int lane, const gpu_kernel *kernel,
                                   int64_t blocks, kernel_arguments *arguments,
                                   anyrnn_error *error);
    anyrnn_status (*launch_utility)(const gpu_call *run, int lane, utility_launch launch,
                                    anyrnn_error *error);
    anyrnn_status (*multiply)(const product_call *call, span rows, anyrnn_error *error);
};

static inline bool ar_is_on_device(const gpu_call *run, const void *pointer)
{
    return pointer && run->device->driver->kind_of(pointer) == MEMORY_ON_DEVICE;
}

static inline bool ar_call_adds_to(const gpu_call *run, int array)
{
    const bool *accumulate = run->call->accumulate;
    return accumulate && run->work->arrays.items[array].home == HOME_OUTPUT &&
           accumulate[run->work->program->plan->buffers.items[array].index];
}

static inline typed_array ar_typed_view(const gpu_call *run, gpu_view view)
{
    anyrnn_type type = run->work->arrays.items[view.array].type;
    char *start = run->arrays[view.array].address;
    return (typed_array){start ? start + view.offset * ar_type_bytes(type) : NULL, 0, (int)type,
                         ar_call_adds_to(run, view.array)};
}

static inline const measured_scan *ar_scan_of(const gpu_call *run, const gpu_job *job)
{
    return &run->scans[job->task->loop->scan->id];
}

#endif
