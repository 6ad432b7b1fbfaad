/* contraction.h: contractions, and arithmetic in types other than the graph's own.
 *
 * A contraction visits every integer assignment of its index variables, negative ones included, for
 * which each array's indices are whole and in range and each constraint holds. It computes a *term*
 * from the operands' elements, and aggregates the terms that fall on one element of the result. */
#ifndef AR_CONTRACTION_H
#define AR_CONTRACTION_H

#include "graph/graph.h"

enum { MOST_INDICES = 16, MOST_CONSTRAINTS = 16, MOST_FACTORS = 3, MOST_SYMBOLS = 16 };

/* (constant + the weighted index variables + the weighted dimensions) / divisor, exactly. */
typedef struct affine {
    int64_t of_index[MOST_INDICES];
    int64_t of_dimension[MOST_SYMBOLS]; /* by number: the graph's first few */
    int64_t constant;
    int64_t divisor; /* positive; 0 means 1 */
} affine;

/* 0 <= index < bound. The bound has no index variables and no divisor. */
typedef struct constraint {
    affine index, bound;
} constraint;

typedef enum aggregation {
    AGGREGATE_SUM,
    AGGREGATE_PRODUCT,
    AGGREGATE_MAX,
    AGGREGATE_MIN,
    AGGREGATE_ASSIGN /* refused if two terms could fall on one element */
} aggregation;

/* Where a contraction was written, for a failure that shows only later. */
typedef struct origin {
    /* Raises the scope's error again, with the place. */
    void (*raise)(ar_scope *scope, const void *text, int place);
    const void *text; /* lives as long as the graph */
    int place;
} origin;

struct contraction {
    aggregation aggregation;
    /* The term: FN_COPY of one operand, ANYRNN_MULTIPLY, ANYRNN_ADD or ANYRNN_EQUAL of two, or
     * FN_WHERE_EQUAL of three. Further operands only limit the indices. */
    int function;
    /* Of the operands once converted, and of the result. Any float type means the graph's
     * arithmetic. */
    anyrnn_type type;
    int index_count, operand_count, constraint_count;
    affine result[MOST_AXES], operands[MOST_FACTORS][MOST_AXES];
    constraint constraints[MOST_CONSTRAINTS];
    const char *index_names[MOST_INDICES]; /* for messages; may be NULL */
    affine position;                       /* FN_POSITION's term */
    origin origin;                         /* may be empty */
};

/* All of these raise on a misfit, as the calls of build.h do, and can be differentiated. Integers
 * and bools are differentiated as the real numbers that they are, and their gradients are floats.
 *
 * A node's `type` is how it is stored. The calls of build.h take a node of any type, and read it as
 * the graph's arithmetic. */

/* Elements on which no term falls are 0, or those of `fallback` [result] if that is not NULL.
 * Inside a scan, the first axis must be one index variable throughout, and the contraction one that
 * rows can do: a product with a matrix, a sum, maximum or minimum of a row, a slice, or
 * elementwise.
 */
node *ar_contract(anyrnn_graph *graph, const contraction *form, node *const *operands,
                  node *fallback, const shape *result);

/* Elementwise with broadcasting, in an integer type or bool, to which the operands are converted
 * first. Only outside scans. Unused operands are NULL. Results wrap around; comparisons give bool.
 * Takes ANYRNN_NEGATE, ABS, ADD, SUBTRACT, MULTIPLY, DIVIDE (towards 0, and x / 0 is 0), POWER,
 * MINIMUM, MAXIMUM, LESS, LESS_EQUAL, EQUAL, FN_SELECT (whose condition is not converted), and
 * FN_AND to FN_REMAINDER. */
node *ar_exact(anyrnn_graph *graph, int function, anyrnn_type type, node *a, node *b, node *c);

/* x stored as any type, which rounds it. A float becomes an integer towards 0, saturating, and NaN
 * becomes 0; no gradient passes then, nor into a bool. Only outside scans. */
node *ar_convert(anyrnn_graph *graph, node *x, anyrnn_type type);

/* An integer array whose elements are `value`, with index variable i the position along axis i:
 * exact constants, sizes and ranges. */
node *ar_tabulate(anyrnn_graph *graph, const affine *value, const shape *of, anyrnn_type type);

/* For a program's outputs, which otherwise have the graph's type: this one has `type`. Nothing else
 * may use the node. */
node *ar_output_as(anyrnn_graph *graph, node *x, anyrnn_type type);

/* ---- Within the graph's own code */

contraction ar_elementwise_form(int function, anyrnn_type type, node *const *operands, int count,
                                const shape *result);

/* rowwise.c. NULL if the contraction does not work row by row. */
node *ar_contract_rows(anyrnn_graph *graph, const contraction *form, node *const *operands,
                       const shape *result);

static inline bool ar_has_gradient(const contraction *form)
{
    bool is_extreme = form->aggregation == AGGREGATE_MAX || form->aggregation == AGGREGATE_MIN;
    return is_extreme ? form->operand_count == 1 : form->aggregation != AGGREGATE_PRODUCT;
}

bool ar_term_passes_gradient(const node *of, int operand);

/* The gradient of an operand, where y has the gradient g and is not elementwise. */
node *ar_contraction_rule(anyrnn_graph *graph, node *y, node *g, int operand);

#endif
