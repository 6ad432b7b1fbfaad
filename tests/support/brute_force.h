/* brute_force.h: small contractions, evaluated by trying every assignment of their variables. */
#ifndef TESTS_BRUTE_FORCE_H
#define TESTS_BRUTE_FORCE_H

#include "cases/draws.h"

enum { MOST_VARIABLES = 8, MOST_RANK = 4, MOST_BOUNDS = 4, THE_RESULT = 3 };

/* (constant + the weighted variables) / divisor, which is below `size`. */
typedef struct plain_index {
    int64_t weights[MOST_VARIABLES], constant, divisor, size;
} plain_index;

typedef struct plain_array {
    int rank;
    plain_index axes[MOST_RANK];
    double *values, *gradient; /* an operand's values are given, and the result's gradient */
} plain_array;

typedef enum plain_term { TERM_COPY, TERM_TIMES, TERM_PLUS, TERM_EQUAL, TERM_WHERE } plain_term;

typedef struct plain_contraction {
    char aggregation; /* one of + * > < = */
    plain_term term;
    int variable_count, constraint_count;
    int64_t low[MOST_VARIABLES], high[MOST_VARIABLES]; /* all valid assignments lie within these */
    plain_array arrays[THE_RESULT + 1];
    plain_index constraints[MOST_BOUNDS];
    double *defaults, *default_gradient; /* or NULL */
} plain_contraction;

int plain_operand_count(const plain_contraction *of);
size_t plain_elements(const plain_array *of);

/* Fills in the result's values and the operands' gradients. Returns the most terms of an element.
 */
int brute_force(plain_contraction *of, test_heap *heap);

#endif
