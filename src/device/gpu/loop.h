/* loop.h: one loop on its way to jobs and kernels.
 *
 * Its arithmetic is cut into *sections*, each a kernel or half of one. A value that is cheap to
 * load is loaded afresh by every section that uses it. Any other gets a copy in memory once
 * something outside its own section asks for one, so kernels are printed only when the loop is
 * finished. */
#ifndef AR_GPU_LOOP_H
#define AR_GPU_LOOP_H

#include "device/gpu/work.h"

typedef struct gpu_section gpu_section;

typedef enum value_source {
    FROM_MEMORY, /* an earlier loop or a large product left it in a copy */
    FROM_UNIFORM,
    FROM_READ,
    FROM_RANDOM,
    FROM_SHIFT,
    FROM_ADDEND, /* a large product plus its addend */
    /* These belong to one section. */
    FROM_INSTRUCTION,
    FROM_STATE,
    FROM_PRODUCT /* that a printed kernel does itself */
} value_source;

/* In order of preference. Rounded copies have the type of products' operands, where that is
 * shorter. */
enum { COPY_EXACT = 0, COPY_OF_STEP = 1, COPY_ROUNDED = 2, COPY_KINDS = 4 };

typedef struct value_copy {
    gpu_view view;            /* no array if there is no such copy */
    const gpu_section *maker; /* NULL if it was there from the start */
    bool ends_row;            /* padding follows, up to a multiple of 8 columns */
} value_copy;

typedef struct gpu_value {
    value_source source;
    int64_t width;
    output_set wanted;
    const plan_step *step; /* that defines it; a state's is its INITIAL */
    plan_instruction instruction;
    gpu_section *section;
    int level;       /* the reductions that it waits for within its step */
    bool is_rounded; /* a rounded copy loses nothing */
    gpu_view carry;  /* a state between chunks */
    int uses;
    const plan_step *write; /* one of its uses, if any is a WRITE */
    value_copy copies[COPY_KINDS];

    /* Notes of the layout search and of the printer */
    const plan_stage *profiled_in;
    int reduction_round;
    const gpu_section *named_in;
    int name;
    bool is_early; /* there before the lull */
} gpu_value;

/* See product.cuh, and for OpenCL recurrent.cl. */
typedef struct product_tiling {
    int across, down, tiles, chunks, kept, batch;
    int groups, parts; /* OpenCL */
} product_tiling;

/* A product within a printed kernel. On OpenCL those of a step are such too. */
typedef struct resident_product {
    const plan_step *step;
    product_tiling tiling;
    int first_result; /* the values before their addends */
    int packed;       /* the array */
    /* For a step */
    gpu_layout layout;
    gpu_view terms;
} resident_product;

/* A value to compute or to keep in a copy, or else a resident product. */
typedef struct section_item {
    int value;
    resident_product *product;
    bool only_stores_terms; /* for the next kernel of a step */
} section_item;

/* A WRITE, FINAL or TOTAL. A total leaves a row of `partials` for each row of each team, or in a
 * resident kernel for each row of the batch. */
typedef struct section_sink {
    const plan_step *step;
    gpu_view partials;
} section_sink;

struct gpu_section {
    int order;               /* in which sections run */
    const plan_stage *stage; /* if it is recurrent */
    output_set wanted;
    int64_t widest;
    bool reduces, is_resident;
    const resident_product *step_product; /* that it begins with, or NULL */
    AR_LIST(section_item) items;
    AR_LIST(section_sink) sinks;
    int_list next_states; /* those that its end carries into the following step */
};

typedef struct kernel_draft {
    gpu_kernel *kernel;
    gpu_section *section;
    /* A step's first kernel begins with the last section of the step before. */
    gpu_section *finishing;
    gpu_kernel *packer; /* of a resident kernel's matrices */
    int offices;        /* the array of a grid's mailboxes, or NONE */
} kernel_draft;

typedef struct loop_builder {
    gpu_work *work;
    ar_scope *scope;
    const plan_task *task;
    const plan_loop *loop;
    scan_class scan;
    int abreast;        /* the recurrent loops of its wave */
    bool has_long_rows; /* too long for registers, so that reductions go through memory */
    bool pads;          /* see padding.c */

    gpu_value *values; /* the plan's, then the products' parts before their addends */
    int value_count;
    gpu_section *wide;
    gpu_section *open; /* `wide`, except within a recurrent stage */
    int sections_made;
    job_list *body; /* within a stage that goes step by step */
    AR_LIST(kernel_draft) drafts;
} loop_builder;

/* loop.c */
void ar_add_loop(gpu_work *work, const plan_task *task, int abreast);
gpu_job *ar_add_job(loop_builder *build, job_kind kind, output_set wanted);
gpu_job *ar_append_job(loop_builder *build, gpu_job job);
/* Launches the open section if it has anything to do, and opens another. */
void ar_close_section(loop_builder *build);
void ar_add_instructions(loop_builder *build, const plan_step *fused);
void ar_add_instruction(loop_builder *build, const plan_step *step, plan_instruction instruction);
gpu_section *ar_new_section(loop_builder *build, const plan_stage *stage);
gpu_kernel *ar_draft_kernel(loop_builder *build, gpu_section *section, kernel_span over);

/* values.c */
void ar_list_values(loop_builder *build);
int ar_add_value(loop_builder *build, int64_t width, output_set wanted);
/* Says where a value comes from. If that belongs to a section, it is the open one. */
gpu_value *ar_define(loop_builder *build, int value, value_source source, const plan_step *step);
void ar_define_load(loop_builder *build, const plan_step *step);
/* Sees to it that the open section can have the value. */
void ar_reach(loop_builder *build, int value, bool may_round);
/* Sees to it that the value has a copy for sections from the open one on. */
void ar_store_value(loop_builder *build, int value, bool may_round);
/* Gives the values copies of this kind. New ones lie side by side. */
void ar_copy_values(loop_builder *build, const int *values, int count, int kind);
gpu_view ar_new_rows(loop_builder *build, anyrnn_type type, int64_t width, bool of_step);
int ar_copy_kind(const loop_builder *build, anyrnn_type type, bool of_step);
bool ar_loads_afresh(const loop_builder *build, const gpu_value *value, const gpu_section *in);
/* The best copy that is there when the section runs, or NULL. */
const value_copy *ar_copy_for(const gpu_value *value, const gpu_section *in);

/* products.c: large products, and the steps that end a wide stage. */
enum { MOST_PRODUCT_PARTS = 32 };
void ar_add_product(loop_builder *build, const plan_step *step);
void ar_add_sinks(loop_builder *build, const plan_step *steps, int count);

/* padding.c. An `index` is that of an outer product's job. */
bool ar_loop_pads(const loop_builder *build);
/* Adds the jobs that must come before `job`, which is not yet among them. */
void ar_pad_product(gpu_work *work, gpu_job *job, bool terms_end_row, bool results_end_row);
void ar_pad_outer(const loop_builder *build, int index);
/* Has the job leave all its bits in padded scratch, and adds one to deliver them. */
void ar_sum_in_scratch(gpu_work *work, int index);

/* rounds.c. The result may be `loop` itself, or share its lists. */
const plan_loop *ar_with_fewer_rounds(ar_scope *scope, const plan_loop *loop);

/* recurrence.c */
void ar_add_recurrence(loop_builder *build, const plan_stage *stage);

/* layout.c */
typedef struct stage_profile {
    int64_t widest;
    int instructions, reductions, reduction_rounds;
    int held_values, moved_values; /* by a thread across a product, and to or from memory */
    double issues;                 /* machine instructions for a column */
    bool goes_through_memory;
} stage_profile;

enum { MOST_SECTION_ITEMS = 400 };
enum { CACHE_LINE = 128 }; /* as in exchange.cuh */
gpu_layout ar_row_layout(const gpu_target *target, int64_t widest, bool reduces, int threads,
                         int vector);
int64_t ar_slice_of(const gpu_layout *layout, int64_t width);
/* Picks a stage's schedule. For a resident one it fills in the products' tilings. */
gpu_layout ar_choose_layout(const loop_builder *build, const plan_stage *stage,
                            resident_product *products, int count);

/* A resident product's sizes. */
typedef struct product_sizes {
    int64_t results, width, slice;
    int64_t depth_bytes, term_pitch; /* of a row of terms, without and with room for the tiling */
    int64_t sum_bytes, spare_bytes;  /* in shared memory */
    int sum_pitch;                   /* in elements */
    int early_rows;                  /* that have arrived when multiplying begins */
} product_sizes;

product_sizes ar_product_sizes(const loop_builder *build, const gpu_layout *layout,
                               const resident_product *product);

/* tiling.c. It fills in the products' tilings for either schedule. Without `may_reside` and the
 * steps schedule, or if nothing fits, the result is that schedule all the same. */
gpu_layout ar_choose_opencl_layout(const loop_builder *build, const stage_profile *profile,
                                   bool may_reside, resident_product *products, int count);
int64_t ar_depth_in_quads(const loop_builder *build, const plan_step *product);
/* Of one part of a product's sums. */
int64_t ar_part_bytes(const loop_builder *build, const gpu_layout *layout, product_tiling tiling);

/* kernels.c */
void ar_print_kernel(const loop_builder *build, const kernel_draft *draft);

/* Whether products should keep off rows of this width, and use a padded copy. */
static inline bool ar_needs_padding(const loop_builder *build, int64_t width)
{
    return build->pads && ar_is_misaligned(build->work->program, width);
}

static inline bool ar_is_reduction(int function)
{
    return function == FN_SUM || function == FN_MAX || function == FN_SPREAD;
}

/* The product that a step's kernel does, or NULL. */
static inline const resident_product *ar_step_product(const kernel_draft *draft)
{
    return (draft->finishing ? draft->finishing : draft->section)->step_product;
}

/* Whether the instruction takes its operands from their copies in memory. */
static inline bool ar_goes_through_memory(const loop_builder *build, int function)
{
    return ar_is_reduction(function) ? build->has_long_rows : ar_mixes_columns(function);
}

/* For a READ or a WRITE. Held rows have not, and their gradients are time-major in any scan. */
static inline bool ar_has_scan_layout(const loop_builder *build, const plan_step *step)
{
    return step->is.layout == (int)build->loop->scan->layout;
}

static inline anyrnn_type ar_view_type(const loop_builder *build, gpu_view view)
{
    return build->work->arrays.items[view.array].type;
}

#endif
