/* answer.c: samples a problem's results, and measures the distance between two samples. */
#include "answer.h"

#include "program.h"
#include "runtime.h"

#include <math.h>
#include <stdlib.h>

enum { RUNS = 512, RUN_LENGTH = 1024, MOST_SAMPLED = RUNS * RUN_LENGTH };

typedef struct sample {
    float *values;
    int64_t count;
} sample;

struct answer {
    int64_t count;
    sample samples[]; /* the output, the input's gradient, then each parameter's */
};

/* The last run ends where the array does, since that is where a partial tile would be. */
static void copy_runs(void *to, array from, int64_t element_bytes)
{
    int64_t width = RUN_LENGTH * element_bytes;
    int64_t pitch = (from.bytes - width) / element_bytes / (RUNS - 1) * element_bytes;
    const char *first = from.data + from.bytes - width - (RUNS - 1) * pitch;
    REQUIRE_CUDA(cudaMemcpy2DAsync(to, width, first, pitch, width, RUNS, cudaMemcpyDeviceToHost,
                                   gpu_stream()));
}

static sample take_sample(array from, const precision *in)
{
    bool whole = from.bytes <= MOST_SAMPLED * in->bytes;
    int64_t count = whole ? from.bytes / in->bytes : MOST_SAMPLED;
    void *elements = allocate(count, in->bytes);
    if (whole)
        gpu_copy(elements, from.data, from.bytes);
    else
        copy_runs(elements, from, in->bytes);
    gpu_wait();
    sample taken = {allocate(count, sizeof(float)), count};
    precision_load(in, taken.values, elements, count);
    free(elements);
    return taken;
}

answer *answer_take(const problem *posed)
{
    const precision *in = posed->precision;
    int64_t parameters = problem_parameter_count(posed);
    answer *taken = allocate(1, sizeof *taken + (2 + parameters) * sizeof(sample));
    taken->samples[taken->count++] = take_sample(posed->output, in);
    if (!posed->shape->training)
        return taken;
    taken->samples[taken->count++] = take_sample(posed->input_gradient, in);
    for (int64_t i = 0; i < parameters; i++) {
        array gradient = problem_parameter(posed, posed->parameter_gradients, i);
        taken->samples[taken->count++] = take_sample(gradient, in);
    }
    return taken;
}

void answer_destroy(answer *taken)
{
    for (int64_t i = 0; taken && i < taken->count; i++)
        free(taken->samples[i].values);
    free(taken);
}

static double relative_error(sample actual, sample expected)
{
    double differences = 0;
    double magnitudes = 0;
    for (int64_t i = 0; i < actual.count; i++) {
        double difference = (double)actual.values[i] - expected.values[i];
        differences += difference * difference;
        magnitudes += (double)expected.values[i] * expected.values[i];
    }
    double error = differences == 0 ? 0 : sqrt(differences / magnitudes);
    return isfinite(error) ? error : NAN;
}

void answer_compare(const answer *actual, const answer *expected, double *errors)
{
    for (int kind = 0; kind < ERROR_KINDS; kind++)
        errors[kind] = 0;
    for (int64_t i = 0; i < actual->count; i++) {
        double *worst = &errors[i < WEIGHT_GRADIENT_ERROR ? i : WEIGHT_GRADIENT_ERROR];
        double error = relative_error(actual->samples[i], expected->samples[i]);
        if (isnan(error) || error > *worst)
            *worst = error;
    }
}
