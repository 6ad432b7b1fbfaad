/* kernels.h: what each instruction set's kernels take, and the table that holds them.
 *
 * Inside a loop, every row is padded to whole *lines* of 64 bytes, so kernels have no edge cases
 * and the padding may hold anything. A value of width 1 fills its whole line, which makes
 * broadcasting it free. Only the transfer kernels and the sums touch the caller's dense arrays. */
#ifndef AR_CPU_KERNELS_H
#define AR_CPU_KERNELS_H

#include "base/memory.h"
#include "base/sharing.h"
#include "base/sizes.h"
#include "plan/plan.h"

#define LINE ((int64_t)CACHE_LINE)

/* The threads of a *team* work on the same rows, each on its own lines of every value. */
typedef struct team_seat {
    int member, members;
} team_seat;

static inline span ar_own_lines(int64_t lines, team_seat seat)
{
    return ar_share(lines, seat.member, seat.members);
}

typedef struct operand {
    int value;
    value_place place;
    int64_t stride;  /* bytes from row to row; 0 if uniform */
    int64_t advance; /* bytes from line to line; 0 if the width is 1 */
} operand;

/* Memory that later steps will touch, as the addresses of pairs of lines. A product leaves the way
 * to memory idle, so its tiles fetch these as they go. They stay at `last`, which is a dummy. */
typedef struct fetch_list {
    uintptr_t *next, *last;
} fetch_list;

/* A tile of fewer rows is limited by its loads, and fetches nothing. */
enum { FEWEST_FETCHING_ROWS = 5 };

/* What a product may be given besides its operands. Neither changes a result. */
typedef struct product_extras {
    fetch_list *fetches;
    work_offer *offer; /* through which other threads can help */
} product_extras;

/* Where a thread finds the values. Moving on by a step changes `rows` alone. */
typedef struct cpu_frame {
    char **origins;
    int64_t rows[PLACE_COUNT];
    product_extras extras;
} cpu_frame;

static inline char *ar_address(const cpu_frame *frame, const operand *of)
{
    return frame->origins[of->value] + frame->rows[of->place] * of->stride;
}

/* ---- A fused kernel is a list of instructions, each run over a tile of rows that stays in cache.
 */

typedef struct vector_instruction vector_instruction;

/* Takes at least one row and one line. */
typedef void instruction_routine(const vector_instruction *instruction, const cpu_frame *frame,
                                 int64_t rows, span lines);

/* The widths and `start` matter only to the functions that mix columns. */
typedef struct column_mix {
    int function;
    int64_t width, first_width, start;
} column_mix;

struct vector_instruction {
    instruction_routine *run;
    int64_t lines;
    operand result, operands[3];
    column_mix mix;
};

typedef struct fused_kernel {
    vector_instruction *instructions;
    int count;
    int64_t tile_rows;
} fused_kernel;

/* ---- A product's matrices are packed as *panels*: one line of result columns, all the way down.
 * Panel (line * result_count + result) makes a team member's panels one run of memory. */

enum { MOST_SEGMENTS = 8, BLOCK_DEPTH = 512 };

/* `depth` columns of a term, from `offset` bytes into its row. */
typedef struct product_segment {
    operand term;
    int64_t offset, depth;
} product_segment;

/* Summed in registers, and then added to the result. The blocks depend on the widths alone, so a
 * row's bits don't depend on the batch, the chunk or the team. */
typedef struct product_block {
    int64_t first, depth;
    int segment_count;
    product_segment segments[MOST_SEGMENTS];
} product_block;

/* An odd number of lines spreads the panels that a tile reads together over the cache's sets. */
static inline int64_t ar_panel_bytes(int64_t depth)
{
    return ar_times(depth | 1, LINE);
}

typedef struct product_kernel {
    int64_t lines, depth;
    int result_count, block_count;
    operand results[MOST_RESULTS], addends[MOST_RESULTS]; /* a missing addend has the value NONE */
    product_block *blocks;
} product_kernel;

/* A block of a matrix, on its way into consecutive lines' panels. */
typedef struct matrix_packing {
    char *panel;
    int64_t panel_step; /* bytes */
    const char *corner; /* NULL means zeros */
    anyrnn_type type;
    int64_t depth, width;
    int64_t depth_stride, width_stride; /* elements; one of them is 1 */
    bool fills_line;                    /* the whole result has width 1 */
} matrix_packing;

/* result = addend + term times the transpose of `matrix` [width, depth], read where it lies. For so
 * few rows that packing would take longer than the product. */
typedef struct unpacked_product {
    char *result;
    const char *addend, *term, *matrix;                       /* the addend may be NULL */
    int64_t result_stride, addend_stride, term_stride, pitch; /* bytes */
    int64_t rows, depth, width;
} unpacked_product;

/* sums [height, width] = or += the transpose of a [rows, height] times b [rows, width]. */
typedef struct row_sum {
    char *sums;
    const char *a, *b;
    int64_t pitch, a_stride, b_stride; /* bytes */
    int64_t rows, height, width;
    bool overwrites;
    product_extras extras;
} row_sum;

/* Between consecutive padded rows and the rows of a dense array at `positions`. */
typedef struct row_transfer {
    char *rows, *array;
    int64_t stride, pitch; /* bytes */
    anyrnn_type type;
    const int64_t *positions;
    int64_t count, width;
    bool fills_line;
    double number; /* loaded if there is no array */
} row_transfer;

typedef struct random_source {
    uint64_t seed, stream;
    int64_t first_column;
} random_source;

typedef struct cpu_kernels {
    instruction_routine *(*routine_for)(int function);
    void (*fuse)(const fused_kernel *kernel, const cpu_frame *frame, span rows, team_seat seat);
    /* With `backwards` it takes the panels in the opposite order, starting with those that the call
     * before left in cache. */
    void (*multiply)(const product_kernel *kernel, const char *panels, const cpu_frame *frame,
                     int64_t rows, team_seat seat, bool backwards);
    void (*multiply_row)(const product_kernel *kernel, const char *panels, const cpu_frame *frame,
                         team_seat seat, bool backwards);
    void (*multiply_unpacked)(const unpacked_product *product);
    void (*pack)(const matrix_packing *packing);
    void (*outer)(const row_sum *sum);
    void (*total)(const row_sum *sum); /* as if a were one column of ones */
    void (*add)(char *sums, const char *terms, int64_t count);
    void (*load)(const row_transfer *transfer);
    void (*store)(const row_transfer *transfer);
    void (*draw)(const row_transfer *transfer, const random_source *source);
} cpu_kernels;

#endif
