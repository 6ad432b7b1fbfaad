/* run.c: computes a node's outputs, and makes up for where ONNX's layouts and rules aren't ours. */
#include "run.h"

#include "clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t row_bytes(const job *run)
{
    return (size_t)run->cell->widths.hidden * run->cell->widths.element_bytes;
}

/* Of one state, or of one step of Y. */
static size_t state_bytes(const job *run)
{
    return (size_t)(run->asked->directions * run->batch) * row_bytes(run);
}

static int64_t length_of(const job *run, int64_t row)
{
    const int32_t *lengths = run->inputs[IN_LENGTHS].data;
    return lengths ? lengths[row] : run->steps;
}

/* [outer, inner, H] to [inner, outer, H] */
static void transpose(const job *run, const char *from, int64_t outer, int64_t inner, char *to)
{
    size_t bytes = row_bytes(run);
    for (int64_t i = 0; i < inner; i++)
        for (int64_t o = 0; o < outer; o++, to += bytes)
            memcpy(to, from + (size_t)(o * inner + i) * bytes, bytes);
}

static void transpose_in_place(const job *run, char *array, int64_t outer, int64_t inner,
                               char *spare)
{
    memcpy(spare, array, state_bytes(run));
    transpose(run, spare, outer, inner, array);
}

/* The stock runtime's rule. anyrnn's own is that an empty row keeps its initial state. */
static void zero_states_of_empty_rows(const job *run)
{
    int64_t directions = run->asked->directions;
    for (int output = OUT_HIDDEN; output <= OUT_CELL; output++)
        for (int64_t row = 0; run->outputs[output] && row < run->batch; row++)
            for (int64_t d = 0; d < directions && length_of(run, row) == 0; d++) {
                int64_t place =
                    run->asked->is_batch_major ? row * directions + d : d * run->batch + row;
                memset((char *)run->outputs[output] + (size_t)place * row_bytes(run), 0,
                       row_bytes(run));
            }
}

static OrtStatus *forward(const job *run, const int64_t *lengths, const void *hidden,
                          const void *cell_state)
{
    anyrnn_call call = {.size = sizeof call,
                        .steps = run->steps,
                        .batch = run->batch,
                        .layout =
                            run->asked->is_batch_major ? ANYRNN_BATCH_MAJOR : ANYRNN_TIME_MAJOR,
                        .parameters = run->cell->parameters,
                        .input = run->inputs[IN_X].data,
                        .lengths = lengths,
                        .initial_hidden = hidden,
                        .initial_cell = cell_state,
                        .output = run->outputs[OUT_Y],
                        .final_hidden = run->outputs[OUT_HIDDEN],
                        .final_cell = run->outputs[OUT_CELL]};
    TRY_ANYRNN(anyrnn_layer_forward(run->cell->layer, &call, &error));
    return NULL;
}

/* anyrnn has the batch before the direction in Y, and after it in states. ONNX has one order for
 * both, so one of the two is transposed. `spare` has room for two states. */
static OrtStatus *forward_transposed(const job *run, const int64_t *lengths, char *spare)
{
    const void *initial[] = {run->inputs[IN_HIDDEN].data, run->inputs[IN_CELL].data};
    size_t bytes = state_bytes(run);
    if (!run->asked->is_batch_major) {
        TRY(forward(run, lengths, initial[0], initial[1]));
        char *y = run->outputs[OUT_Y];
        for (int64_t step = 0; y && step < run->steps; step++, y += bytes)
            transpose_in_place(run, y, run->batch, 2, spare);
        return NULL;
    }
    for (int s = 0; s < 2; s++)
        if (initial[s]) {
            transpose(run, initial[s], run->batch, 2, spare + s * bytes);
            initial[s] = spare + s * bytes;
        }
    TRY(forward(run, lengths, initial[0], initial[1]));
    for (int output = OUT_HIDDEN; output <= OUT_CELL; output++)
        if (run->outputs[output])
            transpose_in_place(run, run->outputs[output], 2, run->batch, spare);
    return NULL;
}

static OrtStatus *forward_in_any_layout(const job *run, const int64_t *lengths)
{
    if (run->asked->directions == 1 || run->batch == 1)
        return forward(run, lengths, run->inputs[IN_HIDDEN].data, run->inputs[IN_CELL].data);
    char *spare = malloc(2 * state_bytes(run));
    OrtStatus *status = spare ? forward_transposed(run, lengths, spare) : NO_MEMORY("the states");
    free(spare);
    return status;
}

static OrtStatus *forward_with_lengths(const job *run)
{
    int64_t *lengths = malloc((size_t)run->batch * sizeof *lengths);
    if (!lengths)
        return NO_MEMORY("sequence_lens");
    for (int64_t row = 0; row < run->batch; row++)
        lengths[row] = length_of(run, row);
    OrtStatus *status = forward_in_any_layout(run, lengths);
    free(lengths);
    return status;
}

OrtStatus *run_layer(const job *run)
{
    if (run->steps > 0 && run->batch > 0)
        TRY(run->inputs[IN_LENGTHS].data ? forward_with_lengths(run)
                                         : forward_in_any_layout(run, NULL));
    zero_states_of_empty_rows(run);
    return NULL;
}

OrtStatus *run_stream(const job *run, anyrnn_stream *stream, bool logs)
{
    int64_t start = logs ? nanoseconds() : 0;
    int64_t length = length_of(run, 0);
    char *y = run->outputs[OUT_Y];
    TRY_ANYRNN(anyrnn_stream_set_state(stream, run->inputs[IN_HIDDEN].data,
                                       run->inputs[IN_CELL].data, &error));
    TRY_ANYRNN(anyrnn_stream_run(stream, length, run->inputs[IN_X].data, (float *)y, &error));
    TRY_ANYRNN(
        anyrnn_stream_get_state(stream, run->outputs[OUT_HIDDEN], run->outputs[OUT_CELL], &error));
    if (y && length < run->steps)
        memset(y + (size_t)length * row_bytes(run), 0,
               (size_t)(run->steps - length) * row_bytes(run));
    zero_states_of_empty_rows(run);
    if (logs) /* a stream itself never prints */
        fprintf(stderr,
                "anyrnn: cpu %s input=%" PRId64 " hidden=%" PRId64 " frozen steps=%" PRId64
                " batch=1 float32 forward stream %.1f us\n",
                run->asked->cell_name, run->cell->widths.input, run->cell->widths.hidden,
                run->steps, (double)(nanoseconds() - start) / 1e3);
    return NULL;
}
