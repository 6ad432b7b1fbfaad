/* problem.c: sizes a shape's arrays and fills them with random numbers. */
#include "problem.h"

#include "layernorm_lstm.h"
#include "program.h"
#include "runtime.h"
#include "timing.h"

#include <math.h>
#include <stdlib.h>

/* Longer arrays repeat this many numbers. It is a prime, so their rows still differ. */
enum { PERIOD = 1048573 };

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static array new_array(const problem *posed, int64_t count)
{
    int64_t bytes = count * posed->precision->bytes;
    return (array){gpu_allocate(bytes, POISON), bytes};
}

static array new_random(const problem *posed, int64_t count, float bound)
{
    array made = new_array(posed, count);
    int64_t drawn = smaller(count, PERIOD);
    float *values = allocate(drawn, sizeof *values);
    void *elements = allocate(drawn, posed->precision->bytes);
    fill_uniform(values, drawn, bound);
    precision_store(posed->precision, elements, values, drawn);

    int64_t filled = drawn * posed->precision->bytes;
    gpu_copy(made.data, elements, filled);
    for (; filled < made.bytes; filled *= 2)
        gpu_copy(made.data + filled, made.data, smaller(filled, made.bytes - filled));
    gpu_wait();
    free(values);
    free(elements);
    return made;
}

static int64_t parameter_elements(const shape *of, int64_t index)
{
    int64_t sums = of->kind->gates * of->hidden;
    if (of->kind->normed && index > WEIGHT_HH) /* the last two are those of norm_cell */
        return index < LAYERNORM_LSTM_VARIABLES - 2 ? sums : of->hidden;
    bool first_layer = index / PARAMETER_KINDS < of->directions;
    if (index % PARAMETER_KINDS == WEIGHT_IH)
        return sums * (first_layer ? of->input : of->directions * of->hidden);
    return index % PARAMETER_KINDS == WEIGHT_HH ? sums * of->hidden : sums;
}

static int64_t elements_before(const shape *of, int64_t index)
{
    int64_t elements = 0;
    for (int64_t i = 0; i < index; i++)
        elements += parameter_elements(of, i);
    return elements;
}

int64_t problem_parameter_count(const problem *posed)
{
    const shape *of = posed->shape;
    return of->kind->normed ? LAYERNORM_LSTM_VARIABLES
                            : PARAMETER_KINDS * of->layers * of->directions;
}

array problem_parameter(const problem *posed, array all, int64_t index)
{
    int64_t bytes = posed->precision->bytes;
    return (array){all.data + elements_before(posed->shape, index) * bytes,
                   parameter_elements(posed->shape, index) * bytes};
}

static int longest_first(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a;
    int64_t right = *(const int64_t *)b;
    return (left < right) - (left > right);
}

problem *problem_create(const shape *of, const precision *in)
{
    problem *posed = allocate(1, sizeof *posed);
    *posed = (problem){of, in, shape_lengths(of), .mark = gpu_mark()};
    qsort(posed->lengths, of->batch, sizeof *posed->lengths, longest_first);
    int64_t tokens = 0;
    for (int64_t row = 0; row < of->batch; row++)
        tokens += posed->lengths[row];
    int64_t outputs = tokens * of->directions * of->hidden;
    int64_t states = of->layers * of->directions * of->batch * of->hidden;
    int64_t parameters = elements_before(of, problem_parameter_count(posed));

    posed->input = new_random(posed, tokens * of->input, 1);
    posed->parameters = new_random(posed, parameters, 1 / sqrtf((float)of->hidden));
    posed->output = new_array(posed, outputs);
    posed->final_hidden = new_array(posed, states);
    posed->final_cell = new_array(posed, of->kind->cell == ANYRNN_LSTM ? states : 0);
    if (of->training) {
        posed->output_gradient = new_random(posed, outputs, 1);
        posed->input_gradient = new_array(posed, tokens * of->input);
        posed->parameter_gradients = new_array(posed, parameters);
    }
    return posed;
}

void problem_destroy(problem *posed)
{
    gpu_release_to(posed->mark);
    free(posed->lengths);
    free(posed);
}

void problem_poison(const problem *posed)
{
    const array written[] = {posed->output, posed->input_gradient, posed->parameter_gradients};
    for (size_t i = 0; i < sizeof written / sizeof *written; i++) {
        if (written[i].data)
            gpu_fill(written[i].data, written[i].bytes, POISON);
    }
}
