/* plan.h: what a device runs. A plan is immutable, and holds for any sizes of the dimensions.
 *
 *   part    setup (once, at compile time), main (a run), deferred (a resume)
 *   wave    tasks that don't depend on each other, such as the two directions of a layer
 *   task    one rearrangement of arrays, or a loop over the tokens of a scan
 *   stage   a loop takes a *chunk* of steps through its stages in turn. A wide stage works on the
 *           whole chunk at once, a recurrent one step by step. The device picks the chunk's length
 *   step    a product, a fused kernel, or a move between arrays and the loop's values */
#ifndef AR_PLAN_H
#define AR_PLAN_H

#include "graph/graph.h"

typedef enum plan_part { PART_SETUP, PART_MAIN, PART_DEFERRED, PART_COUNT } plan_part;

/* The outputs of a part that need a piece of work; it is skipped if a call wants none of them.
 * Outputs 63 apart share a bit, which at worst does more work than was needed. */
typedef uint64_t output_set;
#define WANTED_ALWAYS ((output_set)1 << 63)

static inline output_set ar_output_bit(int64_t index)
{
    return (output_set)1 << index % 63;
}

typedef enum buffer_home {
    HOME_INPUT,
    HOME_VARIABLE,
    HOME_OUTPUT,
    HOME_CONSTANTS, /* made in setup and kept with the program */
    HOME_TAPE,      /* made in the main part and kept for the deferred one */
    HOME_SCRATCH
} buffer_home;

/* A dense array, or (with `scan`) a row of `shape` for each token, in an order the device picks. */
typedef struct plan_buffer {
    buffer_home home;
    int index; /* of the input, variable, or output within its part */
    anyrnn_type type;
    shape shape;
    const anyrnn_scan *scan;
    plan_part part; /* the one that writes it */
    int first_wave, last_wave;
    int memory_of; /* itself, or an earlier scratch buffer of the same size that is done with */
    output_set wanted[PART_COUNT];
} plan_buffer;

enum { NONE = -1 };

/* The corner of a block in a buffer whose rows are `pitch` long; or, with no buffer, a number. */
typedef struct plan_array {
    int buffer;
    int64_t pitch, row, column;
    double number;
} plan_array;

/* How long a loop's value must last. */
typedef enum value_place {
    PLACE_REGISTER, /* within one fused kernel */
    PLACE_STEP,     /* within one step of a recurrent stage */
    PLACE_CHUNK,
    PLACE_TOKENS,  /* beyond the loop, in array.buffer */
    PLACE_STATE,   /* a state as the step finds it */
    PLACE_NEXT,    /* what the value `state` becomes for the following step */
    PLACE_UNIFORM, /* one row for all tokens, from `array` */
    PLACE_COUNT
} value_place;

typedef struct plan_value {
    value_place place;
    int64_t width;
    plan_array array;
    int state;
    bool ignores_first_reset; /* PLACE_STATE */
    output_set wanted;
} plan_value;

/* An operand of width 1 is broadcast. */
typedef struct plan_instruction {
    int function, result, operand_count, operands[3];
    int64_t start; /* FN_SLICE */
} plan_instruction;

/* Multiplies the matrix rows from `depth` on. */
typedef struct plan_term {
    int value;
    int64_t depth;
} plan_term;

/* value = addend + the sum over the terms of term times matrix. `column` counts in the result. */
typedef struct plan_result {
    int value, addend;
    plan_array matrix;
    bool transposed;
} plan_result;

enum { MOST_RESULTS = 8 };

typedef enum step_kind {
    STEP_READ,    /* writes[0] from `array`, in is.layout */
    STEP_RANDOM,  /* writes[0] from the seed in `array`, stream is.index */
    STEP_SHIFT,   /* writes[0], a finished loop's state, from its saved next values reads[0] and its
                     initial ones in `array`; is.reverse, is.ignores_first_reset */
    STEP_INITIAL, /* the state writes[0] from `array` */
    STEP_FUSED,   /* instructions */
    STEP_PRODUCT, /* terms, and up to MOST_RESULTS results of one width, all constant or none */
    STEP_WRITE,   /* reads[0] to `array`, in is.layout */
    STEP_FINAL,   /* the state reads[0] to `array` */
    STEP_TOTAL,   /* `array` = the sum over tokens of reads[0] */
    STEP_OUTER    /* `array` = the sum over tokens of reads[0] (a column) times reads[1] (a row) */
} step_kind;

typedef struct plan_step {
    step_kind kind;
    output_set wanted;
    int_list reads, writes;
    plan_array array;
    node_attributes is;
    AR_LIST(plan_instruction) instructions;
    AR_LIST(plan_term) terms;
    AR_LIST(plan_result) results;
} plan_step;

static inline bool ar_step_fills_array(const plan_step *step)
{
    return step->kind >= STEP_WRITE;
}

static inline bool ar_step_sums(const plan_step *step)
{
    return step->kind == STEP_TOTAL || step->kind == STEP_OUTER;
}

typedef struct plan_stage {
    bool recurrent;
    int first_step, end_step;
} plan_stage;

/* The steps are: the INITIAL ones, those of the stages, and the FINAL ones. */
typedef struct plan_loop {
    const anyrnn_scan *scan;
    bool reverse;
    AR_LIST(plan_value) values;
    AR_LIST(plan_step) steps;
    AR_LIST(plan_stage) stages;
} plan_loop;

/* A loop, or else `operation` from the buffers `operands` into `result`. OP_OUTPUT and OP_UPDATE
 * are copies. */
typedef struct plan_task {
    int id; /* counts through the whole plan */
    output_set wanted;
    plan_loop *loop;
    const node *operation;
    int_list operands;
    int result;
} plan_task;

typedef AR_LIST(plan_task) plan_wave;
typedef AR_LIST(plan_wave) wave_list;

typedef struct plan {
    anyrnn_graph *graph; /* in row form */
    bool frozen;
    bool for_gpu;
    int output_counts[PART_COUNT];
    int task_count;
    AR_LIST(plan_buffer) buffers; /* the inputs come first, then the variables */
    wave_list parts[PART_COUNT];
} plan;

/* Whether the array is known at compile time, so that a device can pack it once. */
static inline bool ar_is_constant(const plan *of, const plan_array *array)
{
    buffer_home home =
        array->buffer == NONE ? HOME_CONSTANTS : of->buffers.items[array->buffer].home;
    return home == HOME_CONSTANTS || (home == HOME_VARIABLE && of->frozen);
}

/* Runs the passes and the planner. All memory comes from `scope`, and failures are raised there. */
const plan *ar_make_plan(ar_scope *scope, const anyrnn_graph *source,
                         const anyrnn_program_options *options, bool for_gpu);

/* Prints one task, under a heading that the device supplies. */
void ar_print_task(const plan *of, const plan_task *task, const anyrnn_report *report);

#endif
