/* base.h: errors, element types, devices and tapes, which both levels of the API share.
 *
 * Conventions of the whole API:
 * - Arrays are dense and row-major, and need only the alignment of their element type.
 * - A struct that starts with `size` can grow: set `.size = sizeof the_struct` and leave what you
 *   don't use at zero, which always means the default.
 * - A call that can fail returns a status, and fills `error` unless that is NULL.
 * - Objects keep alive what they use, so they can be destroyed in any order. Destroying NULL does
 *   nothing.
 */
#ifndef ANYRNN_BASE_H
#define ANYRNN_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && defined(ANYRNN_BUILDING_SHARED)
#define ANYRNN_API __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define ANYRNN_API __attribute__((visibility("default")))
#else
#define ANYRNN_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version, such as "0.1.0". */
ANYRNN_API const char *anyrnn_version(void);

typedef enum anyrnn_status {
    ANYRNN_OK = 0,
    ANYRNN_INVALID_ARGUMENT = 1, /* the request is wrong */
    ANYRNN_UNSUPPORTED = 2,      /* the request makes sense, but this build or machine can't */
    ANYRNN_OUT_OF_MEMORY = 3,
    ANYRNN_DEVICE_FAILED = 4, /* a GPU's driver or compiler reported an error */
    ANYRNN_FILE_FAILED = 5    /* the system could not read or write a file */
} anyrnn_status;

/* Written only on failure. The message names the argument, its value and what was expected. */
typedef struct anyrnn_error {
    anyrnn_status status;
    char message[1020];
} anyrnn_error;

typedef enum anyrnn_type {
    ANYRNN_FLOAT32 = 0,
    ANYRNN_FLOAT64 = 1,
    ANYRNN_FLOAT16 = 2,  /* storage: sums and carried states are float32 */
    ANYRNN_BFLOAT16 = 3, /* likewise */
    ANYRNN_INT32 = 4,
    ANYRNN_INT64 = 5,
    ANYRNN_BOOL = 6, /* one byte; anything but 0 is true */
    ANYRNN_INT8 = 7,
    ANYRNN_INT16 = 8,
    ANYRNN_UINT8 = 9,
    ANYRNN_UINT16 = 10,
    ANYRNN_UINT32 = 11,
    ANYRNN_UINT64 = 12
} anyrnn_type;

/* How a batch of sequences lies in an array of rows. */
typedef enum anyrnn_layout {
    ANYRNN_TIME_MAJOR = 0,  /* [steps, batch, width]; masks and resets are [steps, batch] */
    ANYRNN_BATCH_MAJOR = 1, /* [batch, steps, width]; masks and resets are [batch, steps] */
    /* [sum of lengths, width]: step after step, without padding, as in PyTorch's PackedSequence.
     * Needs lengths that never increase. Masks and resets are [steps, batch]. */
    ANYRNN_PACKED = 2
} anyrnn_layout;

/* ---- Devices: where the work is done. One can be shared by any threads, layers and programs. */

typedef struct anyrnn_device anyrnn_device;

typedef struct anyrnn_device_options {
    size_t size;
    const char *name; /* "cpu", "cuda[:N]" or "opencl[:N]". Default: $ANYRNN_DEVICE, else "cpu" */
    const char
        *isa; /* CPU: "avx512", "avx2", "neon", "portable". Default: $ANYRNN_ISA, else the best */
    int32_t threads; /* at most this many, up to 1024. Default: $ANYRNN_THREADS, else one for each
                        processor in the affinity mask */
    int32_t log;     /* 1: a line for each call on standard error; -1: none. Default: $ANYRNN_LOG */
    /* To run on a host program's OpenMP threads instead of competing with them, give all three:
     * its GOMP_parallel, omp_get_num_threads and omp_get_thread_num. They go unused in a child that
     * was forked after this library was loaded. */
    void (*openmp_parallel)(void (*work)(void *), void *argument, unsigned threads, unsigned flags);
    int (*openmp_thread_count)(void);
    int (*openmp_thread_number)(void);
    /* GPU: the schedules that a recurrence may use, such as "block,grid,steps"; a call that fits
     * none of them fails. Default: $ANYRNN_SCHEDULES, else "block,cluster,grid,steps" */
    const char *schedules;
    /* GPU: the folder for compiled kernels. Default: $ANYRNN_CACHE, else anyrnn in the user's cache
     */
    const char *cache;
    int64_t tf32; /* 1: float32 products may round their operands to TF32 */
    /* 1: the host's OpenMP threads spin between regions, so that even brief calls gain by them */
    int64_t openmp_spins;
} anyrnn_device_options;

/* The strings live as long as the device. */
typedef struct anyrnn_device_info {
    size_t size;
    const char *name;        /* as in anyrnn_device_options */
    const char *description; /* the hardware, for people */
    const char *isa;         /* the instruction set in use */
    const char *isas;        /* all that this machine runs, best first, separated by spaces */
    int64_t threads;         /* on a GPU, its multiprocessors */
    int64_t log;             /* 1 if it writes a line for each call, else 0 */
    int64_t is_gpu;          /* 0 for the CPU, and for an OpenCL driver that runs on it */
} anyrnn_device_info;

/* The name of this machine's device number `index`, or NULL past the last one. The CPU is 0. */
ANYRNN_API const char *anyrnn_device_name(int32_t index);

/* `options` may be NULL. */
ANYRNN_API anyrnn_status anyrnn_device_open(const anyrnn_device_options *options,
                                            anyrnn_device **device, anyrnn_error *error);
ANYRNN_API void anyrnn_device_close(anyrnn_device *device);
ANYRNN_API anyrnn_status anyrnn_device_describe(const anyrnn_device *device,
                                                anyrnn_device_info *info, anyrnn_error *error);

/* ---- Launches: calls on arrays that are in a GPU's memory already.
 *
 * A call without a launch takes host arrays on any device, and has finished when it returns. A call
 * with one takes device arrays, queues its work on the stream and waits for nothing, so it can be
 * captured in a CUDA graph. Only lengths and seeds may still be in host memory: those are checked
 * and read during the call. Lengths in device memory are read when the work runs, and clamped.
 * OpenCL keeps only tensors in device memory, so a launch is of no use there. */

typedef struct anyrnn_launch {
    size_t size;
    void *stream; /* a CUstream or cudaStream_t of the device's primary context */
    /* Optional working memory, aligned to 256 bytes: a report's scratch_bytes is enough. With
     * neither this nor `allocate`, the library takes it from a pool of its own, in stream order. */
    void *workspace;
    int64_t workspace_bytes;
    /* Optional: gives device memory, aligned to 256 bytes, or NULL if there is none. Memory for the
     * tape must last until the last backward call has run, and a workspace until this call has.
     * Without this a tape has memory of its own, and a call that enlarges that waits for the
     * device. */
    void *(*allocate)(void *context, int64_t bytes, bool for_tape);
    void *context;
} anyrnn_launch;

/* ---- Tapes: what a forward call keeps for its backward call.
 *
 * A tape holds one forward call, which any number of backward calls can read. The next forward call
 * replaces it and reuses the memory, so keep one tape for a whole training loop. */

typedef struct anyrnn_tape anyrnn_tape;

ANYRNN_API anyrnn_status anyrnn_tape_create(anyrnn_tape **tape, anyrnn_error *error);
ANYRNN_API void anyrnn_tape_destroy(anyrnn_tape *tape);

/* What a call would do, from anyrnn_layer_explain or anyrnn_program_explain. */
typedef struct anyrnn_report {
    size_t size;
    /* In, optional: receives the plan line by line. The wording is for people and may change. */
    void (*print)(void *context, const char *line);
    void *context;
    int64_t scratch_bytes; /* out: working memory, the larger of forward's and backward's */
    int64_t tape_bytes;    /* out: memory kept from forward to backward */
} anyrnn_report;

#ifdef __cplusplus
}
#endif

#endif
