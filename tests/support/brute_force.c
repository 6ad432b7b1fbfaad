/* brute_force.c: small contractions, evaluated by trying every assignment of their variables. */
#include "brute_force.h"

#include <math.h>

int plain_operand_count(const plain_contraction *of)
{
    return of->term == TERM_COPY ? 1 : of->term == TERM_WHERE ? 3 : 2;
}

size_t plain_elements(const plain_array *of)
{
    size_t count = 1;
    for (int axis = 0; axis < of->rank; axis++)
        count *= (size_t)of->axes[axis].size;
    return count;
}

static bool is_within(const plain_index *index, const int64_t *variables, double *value)
{
    int64_t sum = index->constant;
    for (int v = 0; v < MOST_VARIABLES; v++)
        sum += index->weights[v] * variables[v];
    *value = (double)sum / (double)index->divisor;
    return *value >= 0 && *value < (double)index->size;
}

/* Sets the element of each array, if the assignment is valid. */
static bool locate(const plain_contraction *of, const int64_t *variables, size_t *places)
{
    double value;
    for (int c = 0; c < of->constraint_count; c++)
        if (!is_within(&of->constraints[c], variables, &value))
            return false;
    for (int a = 0; a <= THE_RESULT; a++) {
        places[a] = 0;
        for (int axis = 0; axis < of->arrays[a].rank; axis++) {
            const plain_index *index = &of->arrays[a].axes[axis];
            if (!is_within(index, variables, &value) || value != floor(value))
                return false;
            places[a] = places[a] * (size_t)index->size + (size_t)value;
        }
    }
    return true;
}

static bool advance(const plain_contraction *of, int64_t *variables)
{
    for (int v = 0; v < of->variable_count; v++) {
        if (variables[v]++ < of->high[v])
            return true;
        variables[v] = of->low[v];
    }
    return false;
}

/* With its derivatives by the operands. */
static double term_at(const plain_contraction *of, const size_t *places, double *slopes)
{
    double x[THE_RESULT] = {0};
    for (int a = 0; a < plain_operand_count(of); a++) {
        x[a] = of->arrays[a].values[places[a]];
        slopes[a] = of->term == TERM_COPY || of->term == TERM_PLUS;
    }
    if (of->term == TERM_TIMES) {
        slopes[0] = x[1];
        slopes[1] = x[0];
        return x[0] * x[1];
    }
    if (of->term == TERM_WHERE) {
        slopes[2] = x[0] == x[1];
        return x[0] == x[1] ? x[2] : 0;
    }
    return of->term == TERM_EQUAL ? x[0] == x[1] : x[0] + x[1];
}

static double merged(char aggregation, double a, double b)
{
    if (aggregation == '>' || aggregation == '<')
        return aggregation == '>' ? fmax(a, b) : fmin(a, b);
    return aggregation == '*' ? a * b : a + b;
}

typedef enum pass { FIND_RESULTS, COUNT_WINNERS, FIND_GRADIENTS } pass;

static void visit_all(plain_contraction *of, pass now, int *terms, int *winners)
{
    const plain_array *result = &of->arrays[THE_RESULT];
    bool is_extreme = of->aggregation == '>' || of->aggregation == '<';
    int64_t variables[MOST_VARIABLES] = {0};
    for (int v = 0; v < of->variable_count; v++)
        variables[v] = of->low[v];
    do {
        size_t places[THE_RESULT + 1];
        double slopes[THE_RESULT] = {0};
        if (!locate(of, variables, places))
            continue;
        size_t at = places[THE_RESULT];
        double term = term_at(of, places, slopes);
        if (now == FIND_RESULTS)
            result->values[at] =
                terms[at]++ ? merged(of->aggregation, result->values[at], term) : term;
        bool wins = term == result->values[at];
        winners[at] += now == COUNT_WINNERS && wins;
        for (int a = 0; now == FIND_GRADIENTS && a < plain_operand_count(of); a++)
            of->arrays[a].gradient[places[a]] +=
                result->gradient[at] * slopes[a] * (is_extreme ? (double)wins / winners[at] : 1);
    } while (advance(of, variables));
}

int brute_force(plain_contraction *of, test_heap *heap)
{
    plain_array *result = &of->arrays[THE_RESULT];
    size_t count = plain_elements(result);
    int *terms = heap_allocate(heap, count, sizeof *terms);
    int *winners = heap_allocate(heap, count, sizeof *winners);
    result->values = heap_doubles(heap, of->defaults, count);
    for (int a = 0; a < plain_operand_count(of); a++)
        of->arrays[a].gradient = heap_doubles(heap, NULL, plain_elements(&of->arrays[a]));
    for (pass now = FIND_RESULTS; now <= FIND_GRADIENTS; now++)
        visit_all(of, now, terms, winners);

    int most = 0;
    of->default_gradient = heap_doubles(heap, NULL, count);
    for (size_t i = 0; i < count; i++) {
        most = terms[i] > most ? terms[i] : most;
        of->default_gradient[i] = terms[i] ? 0 : result->gradient[i];
    }
    return most;
}
