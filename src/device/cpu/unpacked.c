/* unpacked.c: products that read their matrices in place. A step or two with parameters that are
 * not frozen would otherwise spend most of its time packing. */
#include "device/cpu/run.h"

bool ar_skips_packing(const cpu_run *run, const task_schedule *task, const cpu_step *step)
{
    if (!task->has_few_tokens || step->panels.is_constant || step->product->results[0].advance == 0)
        return false;
    if (task->tokens > 4 + step->product->depth / 4)
        return false; /* a short dot product spends its time adding up its lanes */
    anyrnn_type real = ar_arithmetic_type(run->compiled->plan->graph->type);
    for (int r = 0; r < step->plan->results.count; r++) {
        const plan_result *result = &step->plan->results.items[r];
        if (!result->transposed || ar_array_type(run, &result->matrix) != real ||
            !run->buffers[result->matrix.buffer])
            return false;
    }
    return true;
}

static void multiply_one(const loop_job *job, const plan_step *step, const plan_result *result,
                         int64_t rows)
{
    const executable *compiled = job->run->compiled;
    const cpu_value *values = job->loop->values;
    const plan_value *planned = job->loop->plan->values.items;
    span columns = ar_own_columns(compiled, planned[result->value].width, job->seat);
    int64_t skipped = columns.first * compiled->real_bytes;
    unpacked_product product = {.result = ar_value_at(job, result->value) + skipped,
                                .result_stride = values[result->value].stride,
                                .pitch = result->matrix.pitch * compiled->real_bytes,
                                .rows = rows,
                                .width = columns.count};
    for (int t = 0, addend = result->addend; t < step->terms.count; t++, addend = result->value) {
        plan_term term = step->terms.items[t];
        product.addend = addend == NONE ? NULL : ar_value_at(job, addend) + skipped;
        product.addend_stride = addend == NONE ? 0 : values[addend].stride;
        product.term = ar_value_at(job, term.value);
        product.term_stride = values[term.value].stride;
        product.depth = planned[term.value].width;
        product.matrix = ar_matrix_corner(job->run, result, term.depth, columns.first);
        compiled->kernels->multiply_unpacked(&product);
    }
}

void ar_multiply_unpacked(const loop_job *job, const cpu_step *step, int64_t rows)
{
    for (int r = 0; r < step->plan->results.count; r++)
        multiply_one(job, step->plan, &step->plan->results.items[r], rows);
}
