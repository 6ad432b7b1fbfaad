/* device.h: the table of functions that a kind of device fills in. */
#ifndef AR_DEVICE_H
#define AR_DEVICE_H

#include "base/memory.h"
#include "plan/plan.h"

#include <stdatomic.h>

struct anyrnn_tape {
    uint64_t program;       /* the serial number of the one that recorded it; 0 if empty */
    text_line name;         /* of that program */
    host_memory dimensions; /* of that run */
    /* The device's own */
    host_memory saved;
    uint64_t lengths_digest;
    char *on_device; /* `owned`, or memory that the caller gave */
    char *owned;
    int64_t owned_bytes;
    anyrnn_device *owner; /* a reference, while it owns any */
};

void ar_release_device_tape(anyrnn_tape *tape);

/* One part of a plan to run. The lists have been checked against the plan. */
typedef struct device_call {
    plan_part part;
    output_set wanted;
    const int64_t *dimensions;
    const void *const *inputs; /* may be NULL when explaining */
    void *const *variables;
    void *const *outputs;
    const bool *accumulate;
    anyrnn_tape *tape;
    const anyrnn_launch *launch; /* NULL for host arrays */
    text_line *schedule; /* if not NULL, the device describes its choices here for the log */
} device_call;

/* `input` may be NULL. */
static inline const void *ar_given_input(const device_call *call, const node *input)
{
    return input && call->inputs ? call->inputs[input->is.index] : NULL;
}

/* lengths.c. The lengths, if there are any, are in host memory. */
anyrnn_status ar_check_lengths(const device_call *call, const anyrnn_scan *scan,
                               anyrnn_error *error);
/* Notes a digest of the rows' lengths on the call's tape, or compares it with the one there. */
anyrnn_status ar_match_lengths(const device_call *call, uint64_t digest, anyrnn_error *error);

typedef struct executable executable; /* a device's own form of a plan */

typedef struct device_table {
    const char *name;
    bool is_gpu;
    /* The full name of this kind's device number `index`, or NULL past the last one. */
    const char *(*name_device)(int index);
    /* Fills in device->info and device->state. `options` has the environment's defaults in it. */
    anyrnn_status (*open)(anyrnn_device *device, const anyrnn_device_options *options, int ordinal,
                          anyrnn_error *error);
    void (*close)(anyrnn_device *device);

    /* Allocates from `scope`, and raises there. */
    executable *(*compile)(anyrnn_device *device, ar_scope *scope, const plan *of);
    /* Runs the setup part and packs constant matrices. `destroy` frees what this makes. */
    anyrnn_status (*set_up)(executable *compiled, const device_call *call, anyrnn_error *error);
    void (*destroy)(executable *compiled);

    anyrnn_status (*run)(const executable *compiled, const device_call *call, anyrnn_error *error);
    /* Prints the part's schedule, and raises the report's byte counts to what the part needs. */
    anyrnn_status (*explain)(const executable *compiled, const device_call *call,
                             anyrnn_report *report, anyrnn_error *error);

    /* Memory for tensors: `bytes` is above 0, and an address may be an opaque handle. A run takes
     * such arrays, on a GPU with a launch that has only its size set. Copies and those runs happen
     * in the order of their calls. Freeing takes NULL, and memory that queued work still uses. */
    anyrnn_status (*allocate)(anyrnn_device *device, int64_t bytes, char **memory,
                              anyrnn_error *error);
    void (*free_memory)(anyrnn_device *device, char *memory);

    /* GPUs only. The CPU's memory is the host's. */
    bool (*holds)(const void *pointer);
    /* Has read the host's bytes when it returns. */
    anyrnn_status (*copy_in)(anyrnn_device *device, char *to, const void *from, int64_t bytes,
                             anyrnn_error *error);
    /* Waits for the bytes. */
    anyrnn_status (*copy_out)(anyrnn_device *device, void *to, const char *from, int64_t bytes,
                              anyrnn_error *error);
} device_table;

struct anyrnn_device {
    const device_table *table;
    atomic_int references;
    anyrnn_device_info info;
    bool logs;
    void *state;
};

extern const device_table ar_cpu_device, ar_cuda_device, ar_opencl_device;

/* NULL means the best. */
const char *ar_default_isa(void);

/* For an array that the library itself has to read. */
anyrnn_status ar_check_on_host(const anyrnn_device *device, const char *name, const void *array,
                               anyrnn_error *error);

/* Gives another reference to `given`, or opens the default device if that is NULL. */
anyrnn_status ar_device_acquire(anyrnn_device *given, anyrnn_device **device, anyrnn_error *error);

#endif
