/* measure.c: sizes a call's scans, finds its work, and lays out its memory. */
#include "base/random.h"
#include "device/gpu/call.h"

#include <stdlib.h>

enum { ALIGNMENT = 256 };

static const plan *plan_of(const gpu_call *run)
{
    return run->compiled->program.plan;
}

/* The caller's array for a buffer, or NULL. */
static char *given_array(const gpu_call *run, int buffer)
{
    const plan_buffer *planned = &plan_of(run)->buffers.items[buffer];
    const device_call *call = run->call;
    if (planned->home == HOME_INPUT)
        return call->inputs ? (char *)call->inputs[planned->index] : NULL;
    if (planned->home == HOME_VARIABLE)
        return call->variables ? call->variables[planned->index] : NULL;
    bool is_output = planned->home == HOME_OUTPUT && planned->part == call->part;
    return is_output && call->outputs ? call->outputs[planned->index] : NULL;
}

/* ---- Scans */

static void count_tokens(gpu_call *run, measured_scan *scan, const int64_t *lengths,
                         const uint8_t *mask)
{
    scan_arguments *sizes = &scan->sizes;
    sizes->tokens = scan->longest = 0;
    for (int64_t row = 0; row < sizes->batch; row++) {
        int64_t limit = lengths ? lengths[row] : sizes->steps;
        int64_t length = limit;
        for (int64_t time = 0; mask && time < limit; time++)
            length -= !mask[sizes->is_batch_major ? row * sizes->steps + time
                                                  : time * sizes->batch + row];
        sizes->tokens = ar_plus(sizes->tokens, length);
        scan->longest = ar_max(scan->longest, length);
        run->lengths_digest = ar_mix64(run->lengths_digest + (uint64_t)length + 1);
    }
}

/* What is in device memory can't be read here, and then only bounds the number of tokens. */
static anyrnn_status measure_scan(gpu_call *run, const anyrnn_scan *scan, scan_class *class,
                                  anyrnn_error *error)
{
    const device_call *call = run->call;
    const int64_t *lengths = ar_given_input(call, scan->lengths);
    const uint8_t *mask = ar_given_input(call, scan->mask);
    measured_scan *measured = &run->scans[scan->id];
    int64_t steps = ar_size_in_run(scan->steps, call->dimensions);
    int64_t batch = ar_element_count(&scan->batch, call->dimensions);
    *measured = (measured_scan){{steps, batch, ar_times(steps, batch),
                                 .is_batch_major = scan->layout == ANYRNN_BATCH_MAJOR},
                                steps};
    *class = (scan_class){ar_given_input(call, scan->reset) ? FORM_RAGGED_WITH_RESETS
                          : lengths || mask                 ? FORM_RAGGED
                                                            : FORM_DENSE,
                          ar_batch_class(steps, batch), 1};
    if (class->form == FORM_DENSE)
        class->chunks = ar_chunk_count(&run->compiled->program, call->part, scan, steps, batch);
    measured->chunks = class->chunks;
    run->lengths_digest = ar_mix64(run->lengths_digest + (class->form != FORM_DENSE));

    bool reads_mask = mask && !call->launch && !ar_is_on_device(run, mask);
    if (ar_is_on_device(run, lengths)) {
        if (scan->layout == ANYRNN_PACKED)
            measured->sizes.tokens = ar_size_in_run(scan->tokens, call->dimensions);
        return ANYRNN_OK;
    }
    AR_TRY(ar_check_lengths(call, scan, error));
    if (lengths || reads_mask)
        count_tokens(run, measured, lengths, reads_mask ? mask : NULL);
    measured->is_counted = reads_mask || !mask;
    return ANYRNN_OK;
}

static scan_arguments chunk_of(scan_arguments scan, int chunk, int chunks, bool reverse)
{
    span steps = ar_share(scan.steps, chunk, chunks);
    scan.first_step = steps.first;
    scan.end_step = steps.first + steps.count;
    scan.first_token = (reverse ? scan.steps - scan.end_step : steps.first) * scan.batch;
    scan.end_token = chunks > 1 ? scan.first_token + steps.count * scan.batch : scan.tokens;
    scan.chunk = chunk;
    scan.reverse = reverse;
    return scan;
}

scan_arguments ar_chunk_of(const gpu_call *run, const gpu_job *job)
{
    return chunk_of(ar_scan_of(run, job)->sizes, job->chunk, job->chunks, job->task->loop->reverse);
}

/* ---- Memory */

static int64_t claim(int64_t *used, int64_t bytes)
{
    return ar_claim(used, bytes, ALIGNMENT);
}

/* A scan's tables: the starts, the origins and the gaps. */
static int64_t table_bytes(const scan_arguments *sizes)
{
    return ar_plus(ar_times(sizes->batch + 1, sizeof(i64) + 1),
                   ar_times(sizes->tokens, sizeof(token_origin) + 1));
}

int64_t ar_rows_of(const gpu_call *run, const gpu_array *array)
{
    if (array->extent == EXTENT_ROWS)
        return array->rows;
    const measured_scan *scan = &run->scans[array->scan->id];
    if (array->extent == EXTENT_TOKENS)
        return scan->sizes.tokens;
    if (array->extent == EXTENT_CHUNK)
        return ar_times(ar_divide_up(scan->sizes.steps, scan->chunks), scan->sizes.batch);
    return array->extent == EXTENT_STEPS ? 2 * (scan->sizes.batch + array->rows)
                                         : scan->sizes.batch;
}

static int64_t array_bytes(const gpu_call *run, const gpu_array *array)
{
    if (array->extent == EXTENT_SHAPE)
        return ar_times(ar_element_count(array->shape, run->call->dimensions),
                        ar_type_bytes(array->type));
    if (array->extent == EXTENT_TABLES)
        return table_bytes(&run->scans[array->scan->id].sizes);
    return ar_times(ar_rows_of(run, array), ar_times(array->pitch, ar_type_bytes(array->type)));
}

/* Jobs on different lanes run at once, so each lane has a workspace. */
static void lay_out_workspaces(gpu_call *run)
{
    const gpu_driver *driver = run->device->driver;
    int64_t bytes[LANE_COUNT] = {0};
    for (int j = 0; j < run->work->jobs.count; j++) {
        const gpu_job *job = &run->work->jobs.items[j];
        bytes[job->lane] = ar_max(bytes[job->lane], driver->workspace_bytes(run, job, false));
        for (int i = 0; i < job->body.count; i++)
            bytes[job->lane] =
                ar_max(bytes[job->lane], driver->workspace_bytes(run, &job->body.items[i], true));
    }
    for (int lane = 0; lane < LANE_COUNT; lane++)
        run->workspace_offsets[lane] = claim(&run->scratch_bytes, bytes[lane]);
}

/* Lengths and seeds. */
static bool may_stay_on_host(const plan *of, int buffer)
{
    const plan_buffer *planned = &of->buffers.items[buffer];
    bool found =
        planned->home == HOME_INPUT && planned->type == ANYRNN_INT64 && planned->shape.rank == 0;
    for (int i = 0; i < of->graph->scans.count; i++)
        found |= of->graph->scans.items[i]->lengths &&
                 of->graph->scans.items[i]->lengths->is.index == buffer;
    return found;
}

static anyrnn_status refuse_memory(const gpu_call *run, int buffer, anyrnn_error *error)
{
    const anyrnn_graph *graph = plan_of(run)->graph;
    const plan_buffer *planned = &plan_of(run)->buffers.items[buffer];
    text_line name = {0};
    if (planned->home == HOME_OUTPUT)
        ar_append_text(&name, "output %d", planned->index);
    else
        ar_append_text(&name, "%s",
                       (planned->home == HOME_INPUT ? graph->inputs : graph->variables)
                           .items[planned->index]
                           ->name);
    return AR_INVALID(error, "%s is in %s", name.text,
                      run->call->launch
                          ? "host memory, expected device memory: the call has a launch"
                          : "device memory, expected host memory or a launch");
}

/* An array that the call doesn't need keeps no address. */
static anyrnn_status lay_out_given(gpu_call *run, int buffer, anyrnn_error *error)
{
    const device_call *call = run->call;
    placed_array *placed = &run->arrays[buffer];
    char *given = given_array(run, buffer);
    if (!(plan_of(run)->buffers.items[buffer].wanted[call->part] & call->wanted) ||
        placed->bytes == 0)
        return ANYRNN_OK;
    bool may_be_copied = !call->launch || may_stay_on_host(plan_of(run), buffer);
    bool is_staged = run->work->arrays.items[buffer].is_staged;
    if ((may_be_copied || is_staged) && (given || run->only_explains))
        placed->offset = claim(&run->scratch_bytes, placed->bytes);
    if (!given || run->only_explains)
        return ANYRNN_OK;
    memory_kind kind = run->device->driver->kind_of(given);
    bool is_on_device = kind == MEMORY_ON_DEVICE;
    if (call->launch ? !may_be_copied && kind == MEMORY_UNKNOWN : is_on_device)
        return refuse_memory(run, buffer, error);
    *(is_staged || (may_be_copied && !is_on_device) ? &placed->host : &placed->address) = given;
    return ANYRNN_OK;
}

static anyrnn_status lay_out_arrays(gpu_call *run, anyrnn_error *error)
{
    const gpu_array *arrays = run->work->arrays.items;
    placed_array *placed = run->arrays;
    for (int a = 0; a < run->work->arrays.count; a++) {
        int owner = arrays[a].home == HOME_SCRATCH ? arrays[a].memory_of : a;
        if (owner != NONE)
            placed[owner].bytes = ar_max(placed[owner].bytes, array_bytes(run, &arrays[a]));
    }
    for (int a = 0; a < run->work->arrays.count; a++) {
        buffer_home home = arrays[a].home;
        if (home == HOME_CONSTANTS || (home == HOME_VARIABLE && plan_of(run)->frozen))
            placed[a].offset = claim(&run->constant_bytes, placed[a].bytes);
        else if (home == HOME_TAPE)
            placed[a].offset = claim(&run->tape_bytes, placed[a].bytes);
        else if (home == HOME_SCRATCH)
            placed[a].offset = claim(&run->scratch_bytes, placed[a].bytes);
        else
            AR_TRY(lay_out_given(run, a, error));
    }
    lay_out_workspaces(run);
    if (run->scratch_bytes >= AR_TOO_LARGE || run->tape_bytes >= AR_TOO_LARGE)
        return AR_INVALID(error,
                          "the sizes are too large: the byte count of scratch or tape overflows");
    return ANYRNN_OK;
}

static bool is_plain(const gpu_call *run)
{
    const device_call *call = run->call;
    for (int b = 0; b < plan_of(run)->buffers.count; b++) {
        const plan_buffer *buffer = &plan_of(run)->buffers.items[b];
        const char *given = given_array(run, b);
        if (!given || buffer->type > ANYRNN_BFLOAT16 || ar_shape_is_fixed(&buffer->shape))
            continue;
        if ((call->launch && (uintptr_t)given % 16 != 0) ||
            (buffer->home == HOME_OUTPUT && call->accumulate && call->accumulate[buffer->index]))
            return false;
    }
    return true;
}

anyrnn_status ar_measure_call(gpu_call *run, anyrnn_error *error)
{
    const anyrnn_graph *graph = plan_of(run)->graph;
    size_t scan_bytes =
        (size_t)(graph->scans.count + 1) * (sizeof *run->scans + sizeof(scan_class));
    run->scans = malloc(scan_bytes);
    if (!run->scans)
        return AR_NO_MEMORY(error, scan_bytes, "a call");
    scan_class *classes = (scan_class *)(run->scans + graph->scans.count);
    for (int i = 0; i < graph->scans.count; i++)
        AR_TRY(measure_scan(run, graph->scans.items[i], &classes[i], error));

    gpu_variant variant = {run->call->part, is_plain(run), classes};
    AR_TRY(ar_find_work(run->compiled, variant, !run->only_explains, &run->loaded, error));
    run->work = run->loaded->work;
    run->arrays = calloc((size_t)run->work->arrays.count + 1, sizeof *run->arrays);
    if (!run->arrays)
        return AR_NO_MEMORY(error, (size_t)run->work->arrays.count * sizeof *run->arrays, "a call");
    return lay_out_arrays(run, error);
}

static char *home_of(const gpu_call *run, int array, char *tape)
{
    buffer_home home = run->work->arrays.items[array].home;
    if (home == HOME_CONSTANTS || (home == HOME_VARIABLE && plan_of(run)->frozen))
        return run->compiled->constants;
    if (home == HOME_TAPE)
        return tape;
    return home == HOME_SCRATCH || run->arrays[array].host ? run->scratch : NULL;
}

void ar_place_arrays(gpu_call *run, char *tape)
{
    for (int a = 0; a < run->work->arrays.count; a++) {
        const gpu_array *array = &run->work->arrays.items[a];
        int owner = array->home == HOME_SCRATCH ? array->memory_of : a;
        char *home = home_of(run, a, tape);
        if (home && owner != NONE)
            run->arrays[a].address = home + run->arrays[owner].offset;
        if (array->extent == EXTENT_CHUNK && owner != NONE) { /* as if it had all the tokens */
            const measured_scan *scan = &run->scans[array->scan->id];
            run->arrays[a].address -=
                chunk_of(scan->sizes, array->chunk, scan->chunks, array->reverse).first_token *
                array->pitch * ar_type_bytes(array->type);
        }
        if (array->extent != EXTENT_TABLES)
            continue;
        scan_arguments *sizes = &run->scans[array->scan->id].sizes;
        sizes->starts = (i64 *)run->arrays[a].address;
        sizes->origins = (token_origin *)(sizes->starts + sizes->batch + 1);
        sizes->gaps = (unsigned char *)(sizes->origins + sizes->tokens);
    }
}
