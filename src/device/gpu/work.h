/* work.h: one part of a plan as a GPU runs it: arrays, and jobs on a few parallel lanes.
 *
 * A loop takes all its tokens through one stage after another. A wide stage is large products with
 * printed kernels between them. A recurrent one has a *schedule*: it is one kernel that keeps its
 * matrices on the chip, in a block, a cluster or a grid, or else it is launched step by step. */
#ifndef AR_GPU_WORK_H
#define AR_GPU_WORK_H

#include "base/sizes.h"
#include "base/types.h"
#include "plan/plan.h"

typedef enum gpu_schedule {
    SCHEDULE_BLOCK,
    SCHEDULE_CLUSTER,
    SCHEDULE_GRID,
    SCHEDULE_STEPS,
    SCHEDULE_COUNT
} gpu_schedule;

enum { LONGEST_REGISTER_ROW = 8192, LARGEST_CLUSTER = 16, WARP = 32, LANE_COUNT = 4 };
enum { MOST_KERNEL_ARGUMENTS = 4000 }; /* a CUDA launch takes 32 KB */
/* An OpenCL launch takes 1 KB: so many arguments, and so many buffers, the *memories*. */
enum { DIRECT_ARGUMENTS = 64, MOST_CALLERS_MEMORIES = 32, MOST_MEMORIES = 35 };

typedef enum gpu_dialect { DIALECT_CUDA, DIALECT_OPENCL } gpu_dialect;

/* A GPU's limits, and the user's choices. */
typedef struct gpu_target {
    gpu_dialect dialect;
    int utility_threads, wide_utility_threads;
    int most_threads, registers; /* OpenCL: of a block, and of a processor */
    int architecture;            /* CUDA: 90 for compute capability 9.0 */
    int processors, shared_bytes;
    int double_ratio;                  /* float32's speed over float64's */
    int clusters[LARGEST_CLUSTER + 1]; /* by size: how many run at once */
    bool cooperates;
    bool allows[SCHEDULE_COUNT];
    bool tf32;
} gpu_target;

/* In elements. */
typedef struct gpu_view {
    int array;
    int64_t offset, pitch;
} gpu_view;

/* What all the work made from one plan agrees on. */
typedef struct gpu_program {
    const plan *plan;
    const gpu_target *target;
    anyrnn_type real, operand; /* of arithmetic, and of the operands of products */
    const anyrnn_type *types;  /* by buffer */
    const gpu_view *rows; /* by buffer: where those of its tokens lie, maybe within another's */
    int64_t (
        *token_bytes)[PART_COUNT]; /* by scan: roughly the scratch of a recurrence, for a token */
} gpu_program;

/* storage.c */
gpu_program ar_gpu_program(ar_scope *scope, const plan *of, const gpu_target *target);

static inline bool ar_is_opencl(const gpu_program *program)
{
    return program->target->dialect == DIALECT_OPENCL;
}

static inline const char *ar_real_name(const gpu_program *program)
{
    return program->real == ANYRNN_FLOAT64 ? "double" : "float";
}

static inline bool ar_uses_tensor_cores(const gpu_program *program)
{
    bool is_short = program->operand == ANYRNN_BFLOAT16 ||
                    (program->operand == ANYRNN_FLOAT32 && program->target->tf32);
    return program->operand == ANYRNN_FLOAT16 || (is_short && program->target->architecture >= 80);
}

/* The names are those of tokens.h. */
typedef enum token_form { FORM_DENSE, FORM_RAGGED, FORM_RAGGED_WITH_RESETS } token_form;

typedef struct scan_class {
    token_form form;
    int batch;  /* from ar_batch_class */
    int chunks; /* from ar_chunk_count if dense, else 1 */
} scan_class;

/* All that work depends on in a call. Its kernels don't depend on the chunks, and so not on the
 * steps. */
typedef struct gpu_variant {
    plan_part part;
    bool is_plain; /* the caller's arrays of changing size all start on 16 bytes, and none is added
                      to */
    const scan_class *scans; /* by id */
} gpu_variant;

/* The largest of the batch sizes that share a schedule with this one; 0 if there are too many
 * tokens for resident kernels, which count them in 32 bits. */
int ar_batch_class(int64_t steps, int64_t batch);

/* chunks.c */
int ar_chunk_count(const gpu_program *program, plan_part part, const anyrnn_scan *scan,
                   int64_t steps, int64_t batch);
/* Replaces the last jobs, one loop's, whose own arrays are the last too. */
struct gpu_work;
void ar_split_into_chunks(struct gpu_work *work, int first_job, int first_array, int chunks);

/* ---- Memory */

typedef enum array_extent {
    EXTENT_SHAPE,  /* that of its plan buffer */
    EXTENT_TOKENS, /* a row for each token */
    EXTENT_CHUNK,  /* a row for each token of one chunk */
    EXTENT_BATCH,  /* a row for each sequence */
    EXTENT_STEPS,  /* two steps' rows, which take turns, each with `rows` to spare */
    EXTENT_ROWS,   /* `rows` */
    EXTENT_TABLES  /* a ragged scan's tables */
} array_extent;

/* The plan's buffers come first, with the same numbers. */
typedef struct gpu_array {
    buffer_home home;
    anyrnn_type type;
    array_extent extent;
    const shape *shape;
    const anyrnn_scan *scan;
    int64_t rows, pitch;
    int chunk;
    bool is_staged; /* the caller's, but copied to scratch even from device memory */
    bool reverse;   /* whether the chunks are counted from the end */
    int memory_of;  /* itself, or an earlier scratch array that is done with; NONE if unused */
} gpu_array;

typedef enum access_kind {
    ACCESS_READ,
    ACCESS_WRITE, /* elements that no other job writes */
    ACCESS_AMEND, /* elements that earlier jobs may have written */
                  /* These are only kernels' arguments. */
    ACCESS_FLAG,  /* whether the call adds to this output */
    ACCESS_SIZE,  /* of the dimension that the offset is */
    ACCESS_NUMBER /* the offset itself, so that layers which differ only there share a kernel */
} access_kind;

typedef struct gpu_access {
    gpu_view view;
    access_kind kind;
    int memory; /* of an OpenCL kernel's argument; 0 is scratch */
} gpu_access;

typedef AR_LIST(gpu_access) access_list;

/* ---- Jobs */

/* See rows.cuh. */
typedef struct gpu_layout {
    gpu_schedule schedule;
    int threads, lanes, vector, rows, members;
    bool has_strips; /* every value's slice is lanes * vector, and the members never meet */
    int64_t teams;   /* at most */
    bool has_tags;   /* a grid does without its counter; see exchange.cuh */
} gpu_layout;

typedef enum kernel_span {
    SPAN_TOKENS,   /* teams share out the tokens */
    SPAN_BATCH,    /* the rows of the batch */
    SPAN_ELEMENTS, /* those of a contraction's result */
    SPAN_FIXED     /* all the teams are launched */
} kernel_span;

typedef struct gpu_kernel {
    gpu_layout layout;
    kernel_span span;
    bool is_resident, is_packer;
    bool multiplies; /* begins one step with a product */
    access_list arguments;
    int_list memories; /* what tells apart those from 1 on */
    int shared_bytes;
    int source; /* equal kernels share one */
} gpu_kernel;

/* c [rows, width] = a [rows, depth] b [depth, width], or for an outer product
 * c [depth, width] = the transpose of a [rows, depth] times b [rows, width]. */
typedef struct gpu_product {
    int64_t depth, width;
    bool is_outer, b_is_transposed, adds;
    int shift; /* an outer product's b is a state: the saved rows of this many steps on, or
                  `initial` */
    int parts; /* if over 1, so many products of successive depths, whose results... */
    int64_t part_columns; /* ...lie this far apart in c */
} gpu_product;

typedef enum job_kind {
    JOB_KERNEL,
    JOB_PRODUCT,
    JOB_STEPS,          /* `body` for each step, and its first job once more */
    JOB_TABLES,         /* c, a ragged scan's */
    JOB_CLEAR,          /* `product.width` columns of c, if the scan leaves out any of its rows */
    JOB_TOTAL,          /* c = the sum of the rows of a */
    JOB_CONVERT,        /* c = a, a whole array */
    JOB_ROUND,          /* c = a, a block of an outer product's size */
    JOB_PAD_MATRIX,     /* likewise, with zeros in the rest of c */
    JOB_PAD_TERMS,      /* zeros in `product.width` columns of c */
    JOB_OPERATION,      /* `task` */
    JOB_STRIDED_PRODUCT /* likewise */
} job_kind;

typedef struct gpu_job gpu_job;
typedef AR_LIST(gpu_job) job_list;

struct gpu_job {
    job_kind kind;
    output_set wanted;
    const plan_task *task;
    gpu_kernel *kernel;
    gpu_view a, b, c, initial;
    gpu_product product;
    job_list body;
    int chunk, chunks; /* 0 chunks means all the steps */

    int lane;
    int awaited[LANE_COUNT]; /* the job on each other lane to wait for, or NONE */
    int signal;              /* counts the awaited jobs of its lane; NONE if it is not one */
};

typedef struct source_text {
    char *text; /* NULL if empty */
    size_t length, capacity;
} source_text;

/* A kernel's body, which is named k<number> in its module. */
typedef struct gpu_source {
    const char *text;
    int module, number;
} gpu_source;

/* A resident kernel is slow to compile, and has a module of its own. The rest share one. */
typedef struct gpu_module {
    source_text source;
    int kernels;
    bool is_shared;
} gpu_module;

typedef struct gpu_work {
    ar_scope *scope;
    const gpu_program *program;
    gpu_variant variant;
    AR_LIST(gpu_array) arrays;
    int *tables; /* by scan: its array, or NONE */
    job_list jobs;
    AR_LIST(gpu_source) sources;
    AR_LIST(gpu_module) modules;
} gpu_work;

/* All memory comes from `scope`, and failures are raised there. */
gpu_work *ar_make_work(ar_scope *scope, const gpu_program *program, gpu_variant variant);

/* contraction.c */
gpu_kernel *ar_contraction_kernel(gpu_work *work, const plan_task *task);

/* order.c: shares out scratch, and deals the jobs to lanes. */
void ar_order_jobs(gpu_work *work);

/* explain.c. The summary is of the first recurrence. */
anyrnn_status ar_read_schedules(const char *list, gpu_target *target, anyrnn_error *error);
text_line ar_schedules_text(const gpu_target *target);
void ar_summarize_work(const gpu_work *work, text_line *line);
void ar_print_work(const gpu_work *work, const anyrnn_report *report);

/* Rows start on 16 bytes. */
static inline int64_t ar_padded_width(int64_t width)
{
    return ar_round_up(width, 8);
}

/* Whether tensor cores would meet rows that don't start on 16 bytes. */
static inline bool ar_is_misaligned(const gpu_program *program, int64_t pitch)
{
    return !ar_is_opencl(program) && ar_uses_tensor_cores(program) &&
           pitch * ar_type_bytes(program->operand) % 16 != 0;
}

static inline gpu_view ar_view_of(const plan_array *array)
{
    return (gpu_view){array->buffer, array->row * array->pitch + array->column, array->pitch};
}

static inline bool ar_is_recurrence(const gpu_job *job)
{
    return job->kind == JOB_STEPS || (job->kernel && job->kernel->is_resident);
}

static inline bool ar_is_callers(const gpu_array *array)
{
    return array->home <= HOME_OUTPUT;
}

static inline int ar_add_array(gpu_work *work, gpu_array array)
{
    AR_APPEND(work->scope, work->arrays, array);
    return work->arrays.count - 1;
}

#endif
