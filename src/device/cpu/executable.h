/* executable.h: a plan as the CPU runs it, with strides, registers, panels and barriers worked out.
 */
#ifndef AR_CPU_EXECUTABLE_H
#define AR_CPU_EXECUTABLE_H

#include "base/threads.h"
#include "device/cpu/isa.h"
#include "device/cpu/trials.h"
#include "device/device.h"

typedef struct cpu_device {
    const instruction_set *isa;
    int threads;    /* as asked for: this decides how sums are split, and so their bits */
    int processors; /* no more threads than this ever run */
    lent_threads lent;
    text_line description, isas;
} cpu_device;

/* Packed panels or a padded uniform row: with the constants, or else made on each call. */
typedef struct prepared {
    bool is_constant;
    int64_t offset;
} prepared;

typedef struct cpu_value {
    int64_t lines, stride;
    int64_t register_offset;
    prepared row; /* PLACE_UNIFORM */
} cpu_value;

typedef struct cpu_step {
    const plan_step *plan;
    bool waits;       /* for the team, because it reads columns that others wrote */
    bool splits_rows; /* a fused kernel that needs whole rows, so the team deals out rows instead */
    fused_kernel fused;
    product_kernel *product;
    prepared panels;
    int64_t partial_offset; /* of a sum, in each lane's partial sums */
} cpu_step;

/* What the choice of threads and chunks is based on. */
typedef struct loop_profile {
    double token_ns, recurrent_token_ns;
    int64_t recurrent_bytes, wide_bytes; /* of matrices read or summed into */
    int64_t widest;                      /* lines */
} loop_profile;

typedef struct cpu_loop {
    const plan_loop *plan;
    cpu_value *values;
    cpu_step *steps;
    int_list *saved_values; /* by stage: those of PLACE_TOKENS that it is the first to touch */
    bool has_states;
    int64_t prepared_bytes, partial_bytes, register_bytes;
    loop_profile profile;
} cpu_loop;

typedef struct scan_profile {
    loop_profile heaviest; /* the most of each figure among its loops */
    int abreast;           /* the most recurrent loops in one wave: 2 if bidirectional */
} scan_profile;

struct executable {
    const plan *plan;
    const cpu_device *device;
    const cpu_kernels *kernels;
    int64_t real_bytes;
    cpu_loop *loops;            /* by task id */
    scan_profile *scans;        /* by scan id */
    int64_t prepared_constants; /* bytes; the constant buffers follow these */
    host_memory constants;
    team_trials *trials; /* by part */
};

executable *ar_cpu_compile(anyrnn_device *device, ar_scope *scope, const plan *of);

/* barriers.c: sets `waits` and `splits_rows`. */
void ar_place_barriers(ar_scope *scope, cpu_loop *loop);

static inline int64_t ar_lines_of(const executable *compiled, int64_t width)
{
    return ar_divide_up(ar_times(width, compiled->real_bytes), LINE);
}

#endif
