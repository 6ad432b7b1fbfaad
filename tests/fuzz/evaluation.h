/* evaluation.h: a recipe's results and gradients in float64, by plain loops that share no code with
 * the library: one term, row and step at a time. */
#ifndef TESTS_EVALUATION_H
#define TESTS_EVALUATION_H

#include "cases/sequences.h"
#include "recipe.h"

/* The results are the written sequences, then each state's final value. The loss is the sum of
 * their elements times those of the weights. */
typedef struct recipe_problem {
    cell_recipe recipe;
    test_sequences sequences;
    const double *leaves[MOST_TERMS];  /* by term */
    const double *weights[MOST_TERMS]; /* by result */
} recipe_problem;

typedef struct recipe_answer {
    double **results;
    double *gradients[MOST_TERMS]; /* by term, for the leaves */
    double margin;  /* the nearest that a comparison came to a tie, without being one */
    double largest; /* of all values and adjoints, needed or not */
} recipe_answer;

/* Everything that a device may round is moved by a random share of up to `noise`. */
recipe_answer evaluate_recipe(const recipe_problem *problem, double noise, test_heap *heap);

#endif
