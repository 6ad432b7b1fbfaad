/* chunks.c: repeats a loop's jobs for each chunk of its steps. Scratch then holds two or three
 * chunks instead of all the tokens, and one chunk's large products run beside the next one's
 * recurrence. */
#include "device/gpu/loop.h"

/* Every chunk loads the matrices again, which only a large loop makes up for. */
enum {
    FEWEST_CHUNKS = 4,
    MOST_CHUNKS = 16,
    FEWEST_CHUNK_STEPS = 16,        /* the tags of exchange.cuh need 4 */
    SMALL_SCRATCH_BYTES = 512 << 10 /* for each multiprocessor */
};

int ar_chunk_count(const gpu_program *program, plan_part part, const anyrnn_scan *scan,
                   int64_t steps, int64_t batch)
{
    int64_t bytes = ar_times(ar_times(steps, batch), program->token_bytes[scan->id][part]);
    int64_t small = (int64_t)program->target->processors * SMALL_SCRATCH_BYTES;
    /* In a batch-major scan, a chunk's tokens are not together. */
    if (scan->layout == ANYRNN_BATCH_MAJOR || bytes <= small ||
        steps < (int64_t)FEWEST_CHUNKS * FEWEST_CHUNK_STEPS)
        return 1;
    int chunks = FEWEST_CHUNKS;
    while (chunks < MOST_CHUNKS && steps >= (int64_t)2 * chunks * FEWEST_CHUNK_STEPS &&
           8 * bytes > small * chunks)
        chunks *= 2;
    return chunks;
}

/* The loop's own arrays of tokens, which each chunk has afresh. */
typedef struct renaming {
    gpu_work *work;
    int first_array, count;
    int *current;
} renaming;

static void renew_arrays(const renaming *names, int chunk, bool reverse)
{
    for (int i = 0; i < names->count; i++) {
        gpu_array array = names->work->arrays.items[names->first_array + i];
        array.extent = array.extent == EXTENT_TOKENS ? EXTENT_CHUNK : array.extent;
        array.chunk = chunk;
        array.reverse = reverse;
        names->current[i] = array.extent == EXTENT_CHUNK ? ar_add_array(names->work, array)
                                                         : names->first_array + i;
    }
}

static void rename_view(const renaming *names, gpu_view *view)
{
    if (view->array >= names->first_array)
        view->array = names->current[view->array - names->first_array];
}

static gpu_kernel *copy_kernel(const renaming *names, const gpu_kernel *kernel)
{
    gpu_kernel *copy = AR_NEW(names->work->scope, gpu_kernel, 1);
    *copy = *kernel;
    copy->arguments = (access_list){0};
    for (int i = 0; i < kernel->arguments.count; i++) {
        AR_APPEND(names->work->scope, copy->arguments, kernel->arguments.items[i]);
        rename_view(names, &copy->arguments.items[i].view);
    }
    return copy;
}

static void add_copy(const renaming *names, job_list *jobs, gpu_job job, int chunk, int chunks)
{
    job_list body = job.body;
    job.chunk = chunk;
    job.chunks = chunks;
    job.product.adds |= job.product.is_outer && chunk > 0;
    job.kernel = job.kernel ? copy_kernel(names, job.kernel) : NULL;
    rename_view(names, &job.a);
    rename_view(names, &job.b);
    rename_view(names, &job.c);
    job.body = (job_list){0};
    for (int j = 0; j < body.count; j++)
        add_copy(names, &job.body, body.items[j], chunk, chunks);
    AR_APPEND(names->work->scope, *jobs, job);
}

static bool runs_in(const gpu_job *job, int chunk, int chunks)
{
    if (job->kind == JOB_CONVERT || job->kind == JOB_PAD_MATRIX ||
        (job->kernel && job->kernel->is_packer))
        return chunk == 0;
    return (job->kind != JOB_TOTAL && job->kind != JOB_ROUND) || chunk == chunks - 1;
}

void ar_split_into_chunks(gpu_work *work, int first_job, int first_array, int chunks)
{
    for (int j = first_job, end = work->jobs.count; j < end; j++) {
        const gpu_job *job = &work->jobs.items[j];
        /* A 16-bit result would be rounded after every chunk. */
        if (job->product.is_outer && work->arrays.items[job->c.array].type != work->program->real)
            ar_sum_in_scratch(work, j);
    }
    int count = work->jobs.count - first_job;
    gpu_job *whole = AR_COPY(work->scope, work->jobs.items + first_job, count);
    int arrays = work->arrays.count - first_array;
    renaming names = {work, first_array, arrays, AR_NEW(work->scope, int, arrays)};
    work->jobs.count = first_job;
    for (int chunk = 0; chunk < chunks; chunk++) {
        renew_arrays(&names, chunk, whole->task->loop->reverse);
        for (int j = 0; j < count; j++)
            if (runs_in(&whole[j], chunk, chunks))
                add_copy(&names, &work->jobs, whole[j], chunk, chunks);
    }
}
