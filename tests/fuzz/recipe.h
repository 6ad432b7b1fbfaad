/* recipe.h: a random cell, as a list of terms that the library and a plain evaluation both follow.
 */
#ifndef TESTS_RECIPE_H
#define TESTS_RECIPE_H

#include "cases/draws.h"

#include <anyrnn/graph.h>

enum { MOST_TERMS = 256, MOST_PASSES = 2, MOST_WRITTEN = 3 };

typedef enum term_kind {
    /* Leaves, which have an array */
    TERM_READ,   /* [slots, width] */
    TERM_HELD,   /* [batch, width] */
    TERM_STATE,  /* [batch, width] at first, and then `next` of the step before */
    TERM_VECTOR, /* [width] */
    TERM_MATRIX, /* [width, depth]; only a product's second operand */
    /* The rest */
    TERM_NUMBER,
    TERM_MAP, /* operands of width 1 are repeated */
    TERM_SELECT,
    TERM_LINEAR,
    TERM_MATMUL,
    TERM_REDUCE,
    TERM_SLICE,
    TERM_CONCAT
} term_kind;

typedef struct term {
    term_kind kind;
    size_t width;
    int operand_count, operands[3]; /* earlier terms */
    int function;                   /* an anyrnn_elementwise or anyrnn_reduction */
    size_t start, depth;
    double number;
    int next;
    bool is_used;
} term;

/* A pass has states of one direction, and may use any term of the pass before. */
typedef struct recipe_pass {
    int first, end;
    bool reverse;
} recipe_pass;

typedef struct cell_recipe {
    term terms[MOST_TERMS];
    recipe_pass passes[MOST_PASSES];
    int written[MOST_WRITTEN];
    int term_count, pass_count, written_count;
} cell_recipe;

/* Widths are `width` or near a small multiple of it. A smooth cell has no comparison or corner. */
void draw_recipe(cell_recipe *recipe, size_t width, bool is_smooth, test_draws *draws);
void print_recipe(const cell_recipe *recipe);

#endif
