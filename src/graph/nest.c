/* nest.c: solves a contraction's indices for nested loops.
 *
 * Every condition has the form 0 <= value < bound, an equation being one with a bound of 1. Adding
 * whole multiples of one variable to another visits the same assignments, and Euclid's algorithm
 * does that until a condition has one unplaced variable left. That variable is the next level. */
#include "graph/nest.h"

#include "base/sizes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Sums of indices stay far from overflowing, for dimensions up to the second. */
static const double largest_value = 0x1p61;
static const double largest_dimension = 0x1p36;

typedef struct solver {
    anyrnn_graph *graph;
    const contraction *form;
    nest *made; /* the variables from `level_count` on are not placed yet */
    int variable_count;
    bool is_frugal;
    AR_LIST(linear *) values; /* all that a change of variables must reach */
} solver;

int ar_operands_read(int function)
{
    if (function == FN_POSITION)
        return 0;
    if (function == FN_SELECT || function == FN_WHERE_EQUAL)
        return 3;
    return function < ANYRNN_ADD || function == FN_COPY || function == FN_NOT ? 1 : 2;
}

static _Noreturn void refuse_as_too_large(anyrnn_graph *graph)
{
    AR_REJECT(graph, "the contraction's indices could overflow, expected values under 2^61");
}

static int64_t plus_times(anyrnn_graph *graph, int64_t sum, int64_t a, int64_t b)
{
    if (fabs((double)sum) + fabs((double)a * (double)b) > largest_value)
        refuse_as_too_large(graph);
    return sum + a * b;
}

static void add_number(anyrnn_graph *graph, run_number *to, const run_number *term, int64_t factor)
{
    for (int d = 0; d < MOST_SYMBOLS; d++)
        to->of_dimension[d] = plus_times(graph, to->of_dimension[d], term->of_dimension[d], factor);
    to->constant = plus_times(graph, to->constant, term->constant, factor);
}

static run_number number_of_size(anyrnn_graph *graph, int64_t size)
{
    run_number made = {.constant = ar_max(size, 0)};
    if (size < -MOST_SYMBOLS)
        AR_RAISE(graph->scope, ANYRNN_UNSUPPORTED,
                 "a contraction uses dimension %s, expected one of the graph's first %d",
                 graph->dimensions.items[-1 - size], MOST_SYMBOLS);
    if (size < 0)
        made.of_dimension[-1 - size] = 1;
    return made;
}

static bool is_fixed(const run_number *number)
{
    return memcmp(number->of_dimension, (run_number){0}.of_dimension,
                  sizeof number->of_dimension) == 0;
}

/* The fixed size or dimension that a bound is, or else 0. */
static int64_t size_of_number(const run_number *number)
{
    if (is_fixed(number))
        return ar_max(number->constant, 0);
    int d = 0;
    while (number->of_dimension[d] == 0)
        d++;
    run_number bare = {0};
    bare.of_dimension[d] = 1;
    return memcmp(&bare, number, sizeof bare) == 0 ? -1 - d : 0;
}

static int last_level(const linear *value)
{
    int level = MOST_LEVELS - 1;
    while (level > 0 && value->of_level[level] == 0)
        level--;
    return level;
}

int ar_bare_level(const linear *value)
{
    linear bare = {0};
    bare.of_level[last_level(value)] = 1;
    return memcmp(&bare, value, sizeof bare) == 0 ? last_level(value) : -1;
}

bool ar_fixed_range(const nest *of, const linear *value, int64_t *least, int64_t *greatest)
{
    *least = *greatest = value->rest.constant;
    for (int level = 0; level < of->level_count; level++) {
        int64_t factor = value->of_level[level];
        if (factor != 0 && of->sizes[level] <= 0)
            return false;
        *(factor < 0 ? least : greatest) += factor * (of->sizes[level] - 1);
    }
    return is_fixed(&value->rest);
}

bool ar_uses_dimensions(const nest *of)
{
    bool uses = !is_fixed(&of->position.rest);
    for (int level = 0; level < of->level_count; level++)
        uses |= of->sizes[level] < 0;
    for (int i = 0; i < of->limits.count; i++)
        uses |= !is_fixed(&of->limits.items[i].value.rest) || !is_fixed(&of->limits.items[i].bound);
    return uses;
}

static bool is_implied(const nest *of, const nest_limit *limit)
{
    int64_t size = size_of_number(&limit->bound);
    int level = ar_bare_level(&limit->value);
    int64_t least;
    int64_t greatest;
    if (size < 0)
        return level >= 0 && of->sizes[level] == size;
    return ar_fixed_range(of, &limit->value, &least, &greatest) && least >= 0 && greatest < size;
}

void ar_guard_axis(anyrnn_graph *graph, nest *to, int operand, int axis, int64_t size)
{
    const linear *index = &to->indices[operand][axis];
    nest_limit limit = {*index, number_of_size(graph, size), last_level(index), operand};
    if (!is_implied(to, &limit))
        AR_APPEND(graph->scope, to->limits, limit);
}

nest *ar_copy_nest(ar_scope *scope, const nest *of)
{
    nest *copy = AR_NEW(scope, nest, 1);
    *copy = *of;
    memset(&copy->limits, 0, sizeof copy->limits);
    for (int i = 0; i < of->limits.count; i++)
        AR_APPEND(scope, copy->limits, of->limits.items[i]);
    return copy;
}

/* ---- The conditions */

static linear numerator_of(const solver *pass, const affine *index)
{
    linear made = {0};
    run_number rest = {.constant = index->constant};
    memcpy(rest.of_dimension, index->of_dimension, sizeof rest.of_dimension);
    add_number(pass->graph, &made.rest, &rest, 1);
    for (int i = 0; i < pass->form->index_count; i++)
        made.of_level[pass->made->rank + i] = plus_times(pass->graph, 0, index->of_index[i], 1);
    return made;
}

static void add_limit(solver *pass, linear value, run_number bound, int operand)
{
    AR_APPEND(pass->graph->scope, pass->made->limits, ((nest_limit){value, bound, 0, operand}));
}

static void add_equation(solver *pass, const affine *index, int variable)
{
    linear difference = numerator_of(pass, index);
    difference.of_level[variable] = -ar_max(index->divisor, 1);
    add_limit(pass, difference, (run_number){.constant = 1}, NO_OPERAND);
}

/* A quotient is a variable of its own, which makes it whole. */
static linear whole_index(solver *pass, const affine *index)
{
    if (index->divisor <= 1)
        return numerator_of(pass, index);
    if (pass->variable_count == MOST_LEVELS)
        AR_REJECT(pass->graph,
                  "the contraction's result axes, index variables and divided indices "
                  "are too many, expected up to %d together",
                  MOST_LEVELS);
    linear quotient = {0};
    quotient.of_level[pass->variable_count] = 1;
    add_equation(pass, index, pass->variable_count++);
    return quotient;
}

/* Last axes come last, so that the innermost loop tends to read neighbours. */
static void list_conditions(solver *pass, node *const *operands, const shape *result)
{
    const contraction *form = pass->form;
    for (int axis = 0; axis < result->rank; axis++)
        add_equation(pass, &form->result[axis], axis);
    for (int back = MOST_AXES; back > 0; back--) {
        for (int i = 0; i < form->operand_count; i++) {
            int64_t axis = operands[i]->shape.rank - back;
            if (axis < 0)
                continue;
            linear *index = &pass->made->indices[i][axis];
            *index = whole_index(pass, &form->operands[i][axis]);
            add_limit(pass, *index, number_of_size(pass->graph, operands[i]->shape.sizes[axis]), i);
            AR_APPEND(pass->graph->scope, pass->values, index);
        }
    }
    for (int c = 0; c < form->constraint_count; c++) {
        const constraint *each = &form->constraints[c];
        run_number given = numerator_of(pass, &each->bound).rest;
        run_number bound = {0};
        add_number(pass->graph, &bound, &given, ar_max(each->index.divisor, 1));
        add_limit(pass, numerator_of(pass, &each->index), bound, NO_OPERAND);
    }
    pass->made->position = numerator_of(pass, &form->position);
    AR_APPEND(pass->graph->scope, pass->values, &pass->made->position);
    for (int i = 0; i < pass->made->limits.count; i++)
        AR_APPEND(pass->graph->scope, pass->values, &pass->made->limits.items[i].value);
}

/* ---- Changes of variables */

/* Puts `variable + change` in the place of `variable`. */
static void substitute(solver *pass, int variable, const linear *change)
{
    for (int i = 0; i < pass->values.count; i++) {
        linear *value = pass->values.items[i];
        int64_t factor = value->of_level[variable];
        if (factor == 0)
            continue;
        for (int v = 0; v < pass->variable_count; v++)
            value->of_level[v] =
                plus_times(pass->graph, value->of_level[v], change->of_level[v], factor);
        add_number(pass->graph, &value->rest, &change->rest, factor);
    }
}

static void add_to_variable(solver *pass, int variable, int other, int64_t factor)
{
    linear change = {0};
    change.of_level[other] = factor;
    substitute(pass, variable, &change);
}

static void swap_variables(solver *pass, int a, int b)
{
    for (int i = 0; i < pass->values.count; i++) {
        int64_t *factors = pass->values.items[i]->of_level;
        int64_t kept = factors[a];
        factors[a] = factors[b];
        factors[b] = kept;
    }
}

/* Leaves the first unplaced variable as the only one in `value`. */
static void isolate(solver *pass, const linear *value)
{
    int first = pass->made->level_count;
    for (int other = first + 1; other < pass->variable_count; other++) {
        while (value->of_level[other] != 0) {
            add_to_variable(pass, other, first, -(value->of_level[first] / value->of_level[other]));
            swap_variables(pass, first, other);
        }
    }
}

/* `value` has the level once, added or subtracted, and becomes the level itself. */
static void rename_level(solver *pass, int level, const linear *value)
{
    if (value->of_level[level] < 0)
        add_to_variable(pass, level, level, -2);
    linear change = {0};
    add_number(pass->graph, &change.rest, &value->rest, -1);
    for (int earlier = 0; earlier < level; earlier++)
        change.of_level[earlier] = -value->of_level[earlier];
    substitute(pass, level, &change);
}

/* ---- Placing the variables */

/* How many values the limit leaves its variables, once they are made one; 0 if it has none. */
static int64_t values_left(const solver *pass, const nest_limit *limit, int *variables)
{
    int64_t step = 0;
    *variables = 0;
    for (int v = pass->made->level_count; v < pass->variable_count; v++) {
        step = ar_common_divisor(step, limit->value.of_level[v]);
        *variables += limit->value.of_level[v] != 0;
    }
    if (step == 0)
        return 0;
    return is_fixed(&limit->bound) ? ar_max(1, ar_divide_up(limit->bound.constant, step))
                                   : AR_TOO_LARGE;
}

/* First the limits that leave no choice. Then the simplest, or if frugal the tightest. */
static const nest_limit *next_limit(const solver *pass)
{
    const nest_limit *best = NULL;
    int64_t lowest = INT64_MAX;
    for (int i = 0; i < pass->made->limits.count; i++) {
        int variables;
        int64_t left = values_left(pass, &pass->made->limits.items[i], &variables);
        int64_t cost = left == 1 ? 0 : pass->is_frugal ? left : variables;
        if (left > 0 && cost < lowest) {
            best = &pass->made->limits.items[i];
            lowest = cost;
        }
    }
    return best;
}

static void place_level(solver *pass, const nest_limit *tightest)
{
    nest *made = pass->made;
    int level = made->level_count;
    int variables;
    isolate(pass, &tightest->value);
    made->most[level] = values_left(pass, tightest, &variables);
    for (int i = 0; i < made->limits.count; i++) {
        const nest_limit *other = &made->limits.items[i];
        int64_t left = values_left(pass, other, &variables);
        if (variables == 1 && other->value.of_level[level] != 0 && left < made->most[level]) {
            tightest = other;
            made->most[level] = left;
        }
    }
    if (llabs(tightest->value.of_level[level]) == 1) {
        rename_level(pass, level, &tightest->value);
        made->sizes[level] = size_of_number(&tightest->bound);
    }
    if (made->sizes[level] != 1) {
        made->level_count++;
        return;
    }
    add_to_variable(pass, level, level, -1); /* it is always 0 */
    made->sizes[level] = 0;
    swap_variables(pass, level, --pass->variable_count);
}

static bool is_used(const solver *pass, int variable)
{
    for (int i = 0; i < pass->values.count; i++)
        if (pass->values.items[i]->of_level[variable] != 0)
            return true;
    return false;
}

static _Noreturn void refuse_as_unbounded(const solver *pass)
{
    text_line names = {0};
    for (int i = 0; i < pass->form->index_count; i++)
        if (pass->form->index_names[i])
            ar_append_text(&names, "%s %s", names.text[0] ? "," : "", pass->form->index_names[i]);
    AR_REJECT(pass->graph,
              "the indices%s can take infinitely many values, expected a constraint that bounds "
              "each one",
              names.text);
}

static double magnitude_of(const run_number *number)
{
    double sum = fabs((double)number->constant);
    for (int d = 0; d < MOST_SYMBOLS; d++)
        sum += fabs((double)number->of_dimension[d]) * largest_dimension;
    return sum;
}

static void check_magnitudes(anyrnn_graph *graph, const nest *made)
{
    double largest[MOST_LEVELS];
    for (int level = 0; level < made->level_count; level++) {
        int64_t size = made->sizes[level];
        largest[level] = size > 0 ? (double)size : size < 0 ? largest_dimension : largest_value;
        for (int i = 0; i < made->limits.count; i++) {
            const nest_limit *limit = &made->limits.items[i];
            if (limit->level != level)
                continue;
            double sum = magnitude_of(&limit->bound) + magnitude_of(&limit->value.rest);
            for (int earlier = 0; earlier < level; earlier++)
                sum += fabs((double)limit->value.of_level[earlier]) * largest[earlier];
            double factor = fabs((double)limit->value.of_level[level]);
            if (sum + (size != 0 ? factor * largest[level] : 0) > largest_value)
                refuse_as_too_large(graph);
            if (size == 0)
                largest[level] = fmin(largest[level], sum / factor);
        }
    }
}

static void drop_implied_limits(nest *made)
{
    int kept = 0;
    for (int i = 0; i < made->limits.count; i++)
        if (!is_implied(made, &made->limits.items[i]))
            made->limits.items[kept++] = made->limits.items[i];
    made->limits.count = kept;
}

static nest *solve(anyrnn_graph *graph, const contraction *form, node *const *operands,
                   const shape *result, bool is_frugal)
{
    int rank = (int)ar_max(result->rank, 1);
    nest *made = AR_NEW(graph->scope, nest, 1);
    *made = (nest){form->aggregation, form->function, form->type, rank, rank};
    solver pass = {graph, form, made, rank + form->index_count, is_frugal};
    list_conditions(&pass, operands, result);
    for (int axis = 0; axis < rank; axis++) {
        made->sizes[axis] = axis < result->rank ? result->sizes[axis] : 1;
        made->most[axis] = made->sizes[axis] < 0 ? AR_TOO_LARGE : made->sizes[axis];
        if (made->sizes[axis] == 1)
            add_to_variable(&pass, axis, axis, -1);
    }
    for (int v = pass.variable_count - 1; v >= rank; v--)
        if (!is_used(&pass, v))
            swap_variables(&pass, v, --pass.variable_count);

    while (made->level_count < pass.variable_count) {
        const nest_limit *limit = next_limit(&pass);
        if (!limit)
            refuse_as_unbounded(&pass);
        place_level(&pass, limit);
    }
    for (int i = 0; i < made->limits.count; i++)
        made->limits.items[i].level = last_level(&made->limits.items[i].value);
    check_magnitudes(graph, made);
    drop_implied_limits(made);
    return made;
}

double ar_count_visits(const nest *of, int first)
{
    double visits = 1;
    for (int level = first; level < of->level_count; level++)
        visits *= of->most[level] < AR_TOO_LARGE ? (double)of->most[level] : 0x1p20;
    return visits;
}

/* The simplest levels keep the order of memory, and show products. But where only several narrow
 * limits together bound the variables, most of their passes find no term. */
nest *ar_solve(anyrnn_graph *graph, const contraction *form, node *const *operands,
               const shape *result)
{
    enum { LEAST_SAVING = 16 };
    nest *simple = solve(graph, form, operands, result, false);
    if (simple->limits.count == 0 || simple->level_count - simple->rank < 2)
        return simple;
    nest *frugal = solve(graph, form, operands, result, true);
    bool saves = LEAST_SAVING * ar_count_visits(frugal, 0) < ar_count_visits(simple, 0);
    return saves ? frugal : simple;
}
