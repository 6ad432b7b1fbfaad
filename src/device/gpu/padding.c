/* padding.c: rounds the sizes of large products up to multiples of 8. On tensor cores, cuBLAS is up
 * to three times slower unless the sizes and the rows of all three matrices are whole packets. */
#include "device/gpu/loop.h"

/* The elements in the largest aligned piece of a packet that a row can be cut into. */
static int64_t alignment_of(int64_t size)
{
    return size & -size;
}

/* Padding takes several launches, so the product must lose more than that without it. */
static bool gains_by_padding(const loop_builder *build, const plan_step *step)
{
    enum { MULTIPLY_ADDS_A_STEP = 1 << 21 };
    const plan_value *values = build->loop->values.items;
    int64_t depth = 0;
    for (int t = 0; t < step->terms.count; t++)
        depth += values[step->terms.items[t].value].width;
    int64_t width = step->results.count * values[step->results.items[0].value].width;
    int64_t alignment = ar_min(alignment_of(depth), alignment_of(width));
    return ar_is_misaligned(build->work->program, alignment) &&
           ar_times(ar_times(depth, width), build->scan.batch) >= MULTIPLY_ADDS_A_STEP * alignment;
}

bool ar_loop_pads(const loop_builder *build)
{
    for (int s = 0; s < build->loop->steps.count; s++) {
        const plan_step *step = &build->loop->steps.items[s];
        if (step->kind == STEP_PRODUCT && gains_by_padding(build, step))
            return true;
    }
    return false;
}

/* `size`, or its padded form if the rows of the view have room for that. */
static int64_t size_within(gpu_view view, int64_t size)
{
    bool is_aligned = (view.offset | view.pitch) % 8 == 0;
    return is_aligned ? ar_padded_width(size) : size;
}

static gpu_view new_block(gpu_work *work, anyrnn_type type, int64_t rows, int64_t width)
{
    gpu_array block = {HOME_SCRATCH, type, EXTENT_ROWS, .rows = ar_padded_width(rows),
                       .pitch = ar_padded_width(width)};
    return (gpu_view){ar_add_array(work, block), 0, block.pitch};
}

/* Adds a job that serves `product`. */
static void add_helper(gpu_work *work, const gpu_job *product, job_kind kind, gpu_view from,
                       gpu_view to, gpu_product sizes)
{
    gpu_job job = {kind,        product->wanted, product->task,   .a = from,
                   .b = {NONE}, .c = to,         .product = sizes};
    AR_APPEND(work->scope, work->jobs, job);
}

/* Saved terms are padded where they lie. So even a backward pass may write to the tape, but only
 * zeros, into columns that hold nothing. */
void ar_pad_product(gpu_work *work, gpu_job *job, bool terms_end_row, bool results_end_row)
{
    gpu_product real = job->product;
    if (terms_end_row)
        job->product.depth = size_within(job->a, real.depth);
    if (results_end_row)
        job->product.width = size_within(job->c, real.width);
    int64_t added = job->product.depth - real.depth;
    if (added > 0)
        add_helper(work, job, JOB_PAD_TERMS, (gpu_view){NONE},
                   (gpu_view){job->a.array, job->a.offset + real.depth, job->a.pitch},
                   (gpu_product){.width = added});
    if (added == 0 && job->product.width == real.width && (job->b.offset | job->b.pitch) % 8 == 0)
        return;
    gpu_product block = real.b_is_transposed ? (gpu_product){real.width, real.depth}
                                             : (gpu_product){real.depth, real.width};
    gpu_view copy = new_block(work, work->program->operand, block.depth, block.width);
    add_helper(work, job, JOB_PAD_MATRIX, job->b, copy, block);
    job->b = copy;
}

void ar_sum_in_scratch(gpu_work *work, int index)
{
    gpu_job sum = work->jobs.items[index];
    gpu_view scratch = work->jobs.items[index].c =
        new_block(work, work->program->real, sum.product.depth, sum.product.width);
    add_helper(work, &sum, JOB_ROUND, scratch, sum.c,
               (gpu_product){sum.product.depth, sum.product.width});
}

/* The extra columns of the operands may hold anything, since they reach only those of the sum. */
void ar_pad_outer(const loop_builder *build, int index)
{
    gpu_work *work = build->work;
    const gpu_job given = work->jobs.items[index];
    bool pads = build->pads && (given.product.depth | given.product.width) % 8 != 0;
    /* Into misaligned 16-bit rows, cuBLAS also fails to share out a long sum. */
    if (pads || ar_is_misaligned(work->program, given.c.pitch))
        ar_sum_in_scratch(work, index);
    if (!pads)
        return;
    work->jobs.items[index].product.depth = size_within(given.a, given.product.depth);
    work->jobs.items[index].product.width = size_within(given.b, given.product.width);
}
