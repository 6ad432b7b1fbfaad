/* nest.h: a contraction as nested loops, which any thread can run for any element of the result.
 *
 * The loops' counters are *levels*. The first are the result's axes, and the rest visit the terms
 * of one element. Each is bounded by those before it, so there is no search and no two threads
 * meet. */
#ifndef AR_NEST_H
#define AR_NEST_H

#include "base/sizes.h"
#include "graph/contraction.h"

enum { MOST_LEVELS = 32, NO_OPERAND = -1 };

/* Known once the dimensions are. */
typedef struct run_number {
    int64_t of_dimension[MOST_SYMBOLS], constant;
} run_number;

typedef struct linear {
    int64_t of_level[MOST_LEVELS];
    run_number rest;
} linear;

/* 0 <= value < bound */
typedef struct nest_limit {
    linear value;
    run_number bound;
    int level;   /* the last that it involves */
    int operand; /* whose axis it guards, or NO_OPERAND */
} nest_limit;

/* In a strided product, result [batch, row, column] sums a [batch, row, depth] times
 * b [batch, depth, column]. Each of the four may be several levels. */
typedef enum level_role { ROLE_BATCH, ROLE_ROW, ROLE_COLUMN, ROLE_DEPTH, ROLE_NONE } level_role;

struct nest {
    aggregation aggregation;
    int function;
    anyrnn_type type;
    int rank; /* a scalar counts as [1] */
    int level_count;
    /* A level runs from 0 to this size or dimension. With 0, limits alone bound it. */
    int64_t sizes[MOST_LEVELS];
    int64_t most[MOST_LEVELS]; /* values for one choice of the levels before; may be AR_TOO_LARGE */
    AR_LIST(nest_limit) limits; /* only those that the sizes don't imply */
    linear indices[MOST_FACTORS][MOST_AXES], position;
    level_role roles[MOST_LEVELS]; /* OP_STRIDED_PRODUCT, which has no limits */
};

/* Raises if the terms are infinitely many, or the indices could overflow. */
nest *ar_solve(anyrnn_graph *graph, const contraction *form, node *const *operands,
               const shape *result);

/* The most passes through the levels from `first` on. A dimension counts as large. */
double ar_count_visits(const nest *of, int first);

/* ranges.c: for each index variable of a contraction's node, a range that holds all its values, or
 * an empty one if none is found. */
void ar_bound_indices(const node *of, span *ranges);

/* With its own list of limits. */
nest *ar_copy_nest(ar_scope *scope, const nest *of);

/* Adds the limit that keeps an operand's index within `size`, unless that is implied. */
void ar_guard_axis(anyrnn_graph *graph, nest *to, int operand, int axis, int64_t size);

/* The least and greatest value over the levels' sizes. False unless those are all fixed. */
bool ar_fixed_range(const nest *of, const linear *value, int64_t *least, int64_t *greatest);

bool ar_uses_dimensions(const nest *of);

/* The level that `value` is, with no factor or addition; otherwise -1. */
int ar_bare_level(const linear *value);

/* How many operands a term reads. The rest only limit the indices. */
int ar_operands_read(int function);

/* The function that merges two terms. */
static inline int ar_aggregating_function(aggregation how)
{
    static const int functions[] = {ANYRNN_ADD, ANYRNN_MULTIPLY, ANYRNN_MAXIMUM, ANYRNN_MINIMUM,
                                    FN_COPY};
    return functions[how];
}

static inline int64_t ar_number_in_run(const run_number *number, const int64_t *dimensions)
{
    int64_t sum = number->constant;
    for (int d = 0; d < MOST_SYMBOLS; d++)
        if (number->of_dimension[d] != 0)
            sum += number->of_dimension[d] * dimensions[d];
    return sum;
}

#endif
