/* evaluation.c: a recipe's results and gradients in float64. */
#include "evaluation.h"

#include <math.h>

/* Where a state's value comes from, if not from a slot. */
enum { FROM_INITIAL = -1, FROM_RESET = -2 };

typedef struct evaluation {
    const recipe_problem *problem;
    const term *terms;
    recipe_answer answer;
    double noise;
    uint64_t noise_state;
    size_t *slots;                                     /* by token */
    double *values[MOST_TERMS], *adjoints[MOST_TERMS]; /* [slots, width] */
} evaluation;

/* One real step of a row, or the end of the row. */
typedef struct place {
    size_t row, slot;
    ptrdiff_t before;
} place;

static double rounded(evaluation *job, double value)
{
    if (fabs(value) > job->answer.largest)
        job->answer.largest = fabs(value);
    job->noise_state = job->noise_state * 6364136223846793005U + 1442695040888963407U;
    return value * (1 + job->noise * (double)(int64_t)job->noise_state * 0x1p-63);
}

static double *row_of(const evaluation *job, double *const *arrays, int index, size_t slot)
{
    return arrays[index] + slot * job->terms[index].width;
}

static bool is_less(evaluation *job, double a, double b)
{
    if (a != b)
        job->answer.margin = fmin(job->answer.margin, fabs(a - b) / fmax(1, fabs(a)));
    return a < b;
}

/* An element, and its derivative by each operand. */
typedef struct element {
    double value, slopes[3];
} element;

static element unary(evaluation *job, int function, double x)
{
    double y;
    switch (function) {
    case ANYRNN_NEGATE:
        return (element){-x, {-1}};
    case ANYRNN_ABS:
        return (element){fabs(x), {is_less(job, x, 0) ? -1 : x > 0}};
    case ANYRNN_RELU:
        return is_less(job, 0, x) ? (element){x, {1}} : (element){0};
    case ANYRNN_FLOOR:
        return (element){round(x) - is_less(job, x, round(x))};
    case ANYRNN_DETACH:
        return (element){x};
    case ANYRNN_SQRT:
        return (element){rounded(job, sqrt(x)), {0.5 / sqrt(x)}};
    case ANYRNN_EXP:
        return (element){rounded(job, exp(x)), {exp(x)}};
    case ANYRNN_EXPM1:
        y = rounded(job, expm1(x));
        return (element){y, {y + 1}};
    case ANYRNN_LOG:
        return (element){rounded(job, log(x)), {1 / x}};
    case ANYRNN_LOG1P:
        return (element){rounded(job, log1p(x)), {1 / (1 + x)}};
    case ANYRNN_TANH:
        y = rounded(job, tanh(x));
        return (element){y, {1 - y * y}};
    case ANYRNN_SIGMOID:
        y = rounded(job, 1 / (1 + exp(-x)));
        return (element){y, {y * (1 - y)}};
    case ANYRNN_SIN:
        return (element){rounded(job, sin(x)), {cos(x)}};
    case ANYRNN_COS:
        return (element){rounded(job, cos(x)), {-sin(x)}};
    case ANYRNN_ERF:
        return (element){rounded(job, erf(x)), {exp(-x * x) / sqrt(atan(1))}};
    default: /* ANYRNN_ATAN */
        return (element){rounded(job, atan(x)), {1 / (1 + x * x)}};
    }
}

static element binary(evaluation *job, int function, double a, double b)
{
    const element first = {a, {1, 0}}, second = {b, {0, 1}};
    switch (function) {
    case ANYRNN_ADD:
        return (element){rounded(job, a + b), {1, 1}};
    case ANYRNN_SUBTRACT:
        return (element){rounded(job, a - b), {1, -1}};
    case ANYRNN_MULTIPLY:
        return (element){rounded(job, a * b), {b, a}};
    case ANYRNN_DIVIDE:
        return (element){rounded(job, a / b), {1 / b, -a / b / b}};
    case ANYRNN_POWER:
        return (element){rounded(job, pow(a, b)), {b * pow(a, b - 1), pow(a, b) * log(a)}};
    case ANYRNN_MINIMUM:
        return is_less(job, b, a) ? second : first;
    case ANYRNN_MAXIMUM:
        return is_less(job, a, b) ? second : first;
    case ANYRNN_LESS:
        return (element){is_less(job, a, b)};
    case ANYRNN_LESS_EQUAL:
        return (element){!is_less(job, b, a)};
    default: /* ANYRNN_EQUAL */
        return (element){!is_less(job, a, b) && a == b};
    }
}

/* ---- Each of these computes a term's row `y` or, given its adjoint `dy`, passes that back. */

static void map(evaluation *job, const term *of, size_t slot, double *y, const double *dy)
{
    for (size_t j = 0; j < of->width; j++) {
        double in[3] = {0};
        size_t columns[3] = {0};
        for (int i = 0; i < of->operand_count; i++) {
            columns[i] = job->terms[of->operands[i]].width == 1 ? 0 : j;
            in[i] = row_of(job, job->values, of->operands[i], slot)[columns[i]];
        }
        element made = of->operand_count == 1   ? unary(job, of->function, in[0])
                       : of->operand_count == 2 ? binary(job, of->function, in[0], in[1])
                       : in[0] != 0             ? (element){in[1], {0, 1, 0}}
                                                : (element){in[2], {0, 0, 1}};
        if (!dy)
            y[j] = made.value;
        for (int i = 0; dy && i < of->operand_count; i++)
            row_of(job, job->adjoints, of->operands[i], slot)[columns[i]] +=
                rounded(job, dy[j] * made.slopes[i]);
    }
}

static void product(evaluation *job, const term *of, size_t slot, double *y, const double *dy)
{
    size_t depth = job->terms[of->operands[0]].width;
    const double *x = row_of(job, job->values, of->operands[0], slot);
    double *dx = row_of(job, job->adjoints, of->operands[0], slot);
    const double *matrix = job->problem->leaves[of->operands[1]];
    double *gradient = job->answer.gradients[of->operands[1]];
    for (size_t j = 0; j < of->width; j++)
        for (size_t k = 0; k < depth; k++) {
            size_t at = of->kind == TERM_LINEAR ? j * depth + k : k * of->width + j;
            if (dy) {
                dx[k] += rounded(job, dy[j] * matrix[at]);
                gradient[at] += rounded(job, dy[j] * x[k]);
            } else {
                y[j] += rounded(job, matrix[at] * x[k]);
            }
        }
}

static void reduce(evaluation *job, const term *of, size_t slot, double *y, const double *dy)
{
    size_t width = job->terms[of->operands[0]].width, ties = 0;
    const double *x = row_of(job, job->values, of->operands[0], slot);
    double *dx = row_of(job, job->adjoints, of->operands[0], slot);
    bool is_sum = of->function == ANYRNN_SUM;
    for (size_t k = 0; !dy && k < width; k++)
        *y = is_sum ? *y + rounded(job, x[k]) : k == 0 ? x[0] : fmax(*y, x[k]);
    for (size_t k = 0; !is_sum && k < width; k++)
        ties += !is_less(job, x[k], *y);
    for (size_t k = 0; dy && k < width; k++)
        dx[k] += rounded(job, is_sum ? *dy : x[k] == *y ? *dy / (double)ties : 0);
}

static void copy(size_t count, const double *x, double *dx, double *y, const double *dy)
{
    for (size_t j = 0; j < count; j++)
        if (dy)
            dx[j] += dy[j];
        else
            y[j] = x[j];
}

static void copy_leaf(evaluation *job, int leaf, size_t row, double *y, const double *dy)
{
    size_t width = job->terms[leaf].width;
    copy(width, job->problem->leaves[leaf] + row * width,
         row_of(job, job->answer.gradients, leaf, row), y, dy);
}

static void copy_row(evaluation *job, int from, size_t slot, double *y, const double *dy)
{
    copy(job->terms[from].width, row_of(job, job->values, from, slot),
         row_of(job, job->adjoints, from, slot), y, dy);
}

static void copy_state(evaluation *job, int state, place at, double *y, const double *dy)
{
    if (at.before == FROM_INITIAL)
        copy_leaf(job, state, at.row, y, dy);
    else if (at.before != FROM_RESET)
        copy_row(job, job->terms[state].next, (size_t)at.before, y, dy);
}

static void visit(evaluation *job, int index, place at, bool backward)
{
    const term *of = &job->terms[index];
    double *y = row_of(job, job->values, index, at.slot);
    const double *dy = backward ? row_of(job, job->adjoints, index, at.slot) : NULL;
    int a = of->operands[0];
    size_t left = job->terms[a].width;
    switch (of->kind) {
    case TERM_READ:
    case TERM_HELD:
    case TERM_VECTOR:
        copy_leaf(job, index,
                  of->kind == TERM_READ   ? at.slot
                  : of->kind == TERM_HELD ? at.row
                                          : 0,
                  y, dy);
        break;
    case TERM_STATE:
        copy_state(job, index, at, y, dy);
        break;
    case TERM_MATRIX:
    case TERM_NUMBER:
        *y = of->number;
        break;
    case TERM_MAP:
    case TERM_SELECT:
        map(job, of, at.slot, y, dy);
        break;
    case TERM_LINEAR:
    case TERM_MATMUL:
        product(job, of, at.slot, y, dy);
        break;
    case TERM_REDUCE:
        reduce(job, of, at.slot, y, dy);
        break;
    case TERM_SLICE:
        copy(of->width, row_of(job, job->values, a, at.slot) + of->start,
             row_of(job, job->adjoints, a, at.slot) + of->start, y, dy);
        break;
    case TERM_CONCAT:
        copy_row(job, a, at.slot, y, dy);
        copy_row(job, of->operands[1], at.slot, y + left, dy ? dy + left : NULL);
    }
}

/* ---- Rows */

/* Lists the row's real steps in the order of the pass, and then its end. Returns their number. */
static size_t list_places(const evaluation *job, size_t row, bool reverse, place *places)
{
    const test_sequences *sequences = &job->problem->sequences;
    size_t length = sequences_length(sequences, row), count = 0;
    ptrdiff_t before = FROM_INITIAL;
    for (size_t done = 0; done < length; done++) {
        size_t t = reverse ? length - 1 - done : done;
        size_t mark = t + reverse, token = t * sequences->batch + row;
        if (sequences->reset && mark < length && sequences->reset[mark * sequences->batch + row])
            before = FROM_RESET;
        if (sequences_is_real(sequences, token)) {
            places[count++] = (place){row, job->slots[token], before};
            before = (ptrdiff_t)job->slots[token];
        }
    }
    places[count] = (place){row, 0, before};
    return count;
}

/* Takes the results, and starts the adjoints from their weights. */
static void finish_row(evaluation *job, size_t row, place *places)
{
    const cell_recipe *recipe = &job->problem->recipe;
    const double *const *weights = job->problem->weights;
    double **results = job->answer.results;
    int result = 0;
    for (size_t count = list_places(job, row, false, places); result < recipe->written_count;
         result++)
        for (size_t step = 0; step < count; step++) {
            int from = recipe->written[result];
            size_t slot = places[step].slot, at = slot * job->terms[from].width;
            copy_row(job, from, slot, results[result] + at, NULL);
            copy_row(job, from, slot, results[result] + at, weights[result] + at);
        }
    for (int pass = 0; pass < recipe->pass_count; pass++) {
        place end = places[list_places(job, row, recipe->passes[pass].reverse, places)];
        for (int i = recipe->passes[pass].first; job->terms[i].kind == TERM_STATE; i++, result++) {
            size_t at = row * job->terms[i].width;
            copy_state(job, i, end, results[result] + at, NULL);
            copy_state(job, i, end, results[result] + at, weights[result] + at);
        }
    }
}

static void evaluate_row(evaluation *job, size_t row, place *places)
{
    const cell_recipe *recipe = &job->problem->recipe;
    const recipe_pass *pass = recipe->passes;
    for (; pass < recipe->passes + recipe->pass_count; pass++)
        for (size_t step = 0, count = list_places(job, row, pass->reverse, places); step < count;
             step++)
            for (int i = pass->first; i < pass->end; i++)
                visit(job, i, places[step], false);
    finish_row(job, row, places);
    while (pass > recipe->passes) {
        pass--;
        for (size_t left = list_places(job, row, pass->reverse, places); left > 0; left--)
            for (int i = pass->end - 1; i >= pass->first; i--)
                visit(job, i, places[left - 1], true);
    }
}

recipe_answer evaluate_recipe(const recipe_problem *problem, double noise, test_heap *heap)
{
    const cell_recipe *recipe = &problem->recipe;
    const test_sequences *sequences = &problem->sequences;
    evaluation job = {problem, recipe->terms, {.margin = INFINITY}, noise};
    size_t slots = sequences->slot_count;
    job.slots = heap_allocate(heap, sequences->steps * sequences->batch, sizeof *job.slots);
    for (size_t slot = 0; slot < slots; slot++)
        job.slots[sequences->tokens[slot]] = slot;
    double **result = job.answer.results = heap_allocate(heap, MOST_TERMS, sizeof *result);
    for (int i = 0; i < recipe->written_count; i++)
        *result++ = heap_doubles(heap, NULL, slots * job.terms[recipe->written[i]].width);
    for (int i = 0; i < recipe->term_count; i++) {
        const term *each = &job.terms[i];
        job.values[i] = heap_doubles(heap, NULL, slots * each->width);
        job.adjoints[i] = heap_doubles(heap, NULL, slots * each->width);
        if (each->kind <= TERM_MATRIX) /* enough rows for any kind of leaf */
            job.answer.gradients[i] = heap_doubles(
                heap, NULL, (slots + sequences->batch + each->depth + 1) * each->width);
        if (each->kind == TERM_STATE)
            *result++ = heap_doubles(heap, NULL, sequences->batch * each->width);
    }
    place *places = heap_allocate(heap, sequences->steps + 1, sizeof *places);
    for (size_t row = 0; row < sequences->batch; row++)
        evaluate_row(&job, row, places);
    return job.answer;
}
