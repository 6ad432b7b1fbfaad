/* stream.h: a plan as a stream runs it: one sequence on one thread, with nothing left to decide.
 *
 * A loop's values have fixed places in the stream's memory, with padded rows as in kernels.h, and
 * its steps are a flat list of *actions*. A state has one row more than a chunk: step t reads row t
 * and writes row t + 1, and the last row becomes the first for the next chunk. */
#ifndef AR_CPU_STREAM_H
#define AR_CPU_STREAM_H

#include "device/cpu/kernels.h"

enum { STREAM_CHUNK = 12, LINE_FLOATS = CACHE_LINE / sizeof(float) };

/* In bytes, within the stream's memory. `stride` and `advance` are as in an operand. */
typedef struct stream_place {
    int64_t offset, stride, advance;
} stream_place;

static inline int64_t ar_row_offset(const stream_place *place, int64_t row)
{
    return place->offset + row * place->stride;
}

/* Where one line of a product starts from, and where it goes. */
typedef struct product_line {
    stream_place addend, result;
} product_line;

/* One term times a matrix, whose *panels* each hold `panel_lines` lines of result columns, all the
 * way down. An int8 panel goes down two at a time, and ends with its columns' scales and then their
 * offsets: a weight is scale * integer + offset. A float product of one row may have a *lead*: a
 * second term, whose weights come first. */
typedef struct stream_product {
    const char *panels;
    int64_t panel_count, panel_bytes, depth, lead_depth;
    const product_line *lines;
} stream_product;

/* What an int8 product takes for a term. Each element is multiplied by a factor that was divided
 * out of the matrix, and is then `scale` times one of the 16-bit integers in the lines that follow.
 */
typedef struct quantised_row {
    float scale, sum;
} quantised_row;

/* Sums of this many products of 8 and 16 bits fit in 32. */
enum { DEEPEST_INT8 = 512 };

typedef struct stream_action stream_action;
typedef void stream_routine(const stream_action *action, char *memory, int64_t row);

struct stream_action {
    stream_routine *run;
    int64_t lines;
    stream_place result, operands[3];
    column_mix mix;
    const float *factors; /* to quantise; 0 in the padding */
    stream_product product;
};

typedef struct product_routines {
    stream_routine *one_row;
    void (*first_rows)(const stream_action *action, char *memory, int64_t rows);
} product_routines;

typedef struct stream_kernels {
    stream_routine *(*routine_for)(int function);
    stream_routine *quantise;
    product_routines float32, float16, int8;
    int panel_lines;
    int paired_columns; /* an int8 panel has this many columns of one depth, then those of the next
                         */
} stream_kernels;

/* Actions that take a chunk step by step, or else one product that takes it whole. */
typedef struct stream_pass {
    int first, end;
    bool is_whole;
} stream_pass;

/* Some columns of one of the graph's inputs, or of its first output. */
typedef struct stream_link {
    stream_place place;
    int input;
    int64_t column, width;
} stream_link;

typedef AR_LIST(stream_link) link_list;

typedef struct stream_program {
    const stream_kernels *kernels;
    anyrnn_type weights;
    const product_routines *multiply;
    AR_LIST(stream_action) actions;
    AR_LIST(stream_pass) passes;
    link_list reads, writes, states;
    int64_t input_width, output_width;
    const char *constants; /* the start of each stream's memory */
    int64_t constant_bytes, memory_bytes, panel_bytes;
    host_memory panels; /* for the owner to release, even after a failure */
} stream_program;

/* device.c: runs a float32 plan's setup part, with no device. Points `arrays`, by buffer, at the
 * variables and into `constants`, which is to be released even after a failure. */
void ar_evaluate_constants(ar_scope *scope, const plan *of, const void *const *variables,
                           host_memory *constants, const char **arrays);

/* stream_compile.c. The plan is frozen, and is one forward scan from input 0 to output 0, whose
 * states start from the other inputs. `arrays` has its constant buffers. The caller has set
 * `kernels` and `weights`. What lasts comes from `scope`, and failures are raised there. */
void ar_compile_stream(ar_scope *scope, const plan *of, const char *const *arrays,
                       stream_program *program);

/* stream_weights.c: the part of a product step's matrices that one action multiplies by. */
typedef struct matrix_part {
    const plan *plan;
    const char *const *arrays;
    const plan_step *step;
    int64_t width, first, depth;
    const struct matrix_part *lead; /* or NULL */
} matrix_part;

/* Fills in all but `panels` and `lines`. */
stream_product ar_size_product(const stream_program *program, const matrix_part *part);
/* For int8: a factor for each depth, in whole lines. */
const float *ar_balance_depths(ar_scope *scope, const matrix_part *part);
void ar_pack_product(ar_scope *scope, const stream_program *program, const matrix_part *part,
                     const float *factors, char *panels);
float ar_constant_at(const plan *of, const char *const *arrays, const plan_array *array,
                     int64_t row, int64_t column);

/* stream_run.c. `memory` has the program's memory_bytes, aligned to a line. */
void ar_start_stream(const stream_program *program, char *memory);
void ar_run_stream(const stream_program *program, char *memory, int64_t steps, const float *input,
                   float *output);
/* `row` is the whole of an input, or NULL for zeros. */
void ar_load_link(const stream_link *link, char *memory, int64_t step, const float *row);
void ar_store_link(const stream_link *link, const char *memory, int64_t step, float *row);

static inline int64_t ar_float_lines(int64_t width)
{
    return ar_divide_up(width, LINE_FLOATS);
}

#endif
