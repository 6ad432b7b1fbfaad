/* run.c: computes a node's outputs, and makes up for where ONNX's layouts and rules aren't ours. */
#include "run.h"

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

void zero_states_of_empty_rows(const job *run)
{
    if (run->steps > 0 && !run->inputs[IN_LENGTHS].data)
        return;
    for (int output = OUT_HIDDEN; output <= OUT_CELL; output++)
        for (int64_t row = 0; run->outputs[output] && row < run->batch; row++)
            for (int64_t d = 0; d < run->asked->directions && length_of(run, row) == 0; d++) {
                size_t skipped = (size_t)place_of_state(run, d, row) * row_bytes(run);
                memset((char *)run->outputs[output] + skipped, 0, row_bytes(run));
            }
}

static OrtStatus *forward(const job *run, const int64_t *lengths, const void *hidden,
                          const void *cell_state)
{
    anyrnn_call call = {.size = sizeof call,
                        .steps = run->steps,
                        .batch = run->batch,
                        .layout = run->asked->layout,
                        .parameters = run->cell->parameters,
                        .input = run->inputs[IN_X].data,
                        .lengths = lengths,
                        .initial_hidden = hidden,
                        .initial_cell = cell_state,
                        .output = run->outputs[OUT_Y],
                        .final_hidden = run->outputs[OUT_HIDDEN],
                        .final_cell = run->outputs[OUT_CELL]};
    if (run->cell->in_place)
        return forward_in_place(run->cell, run->asked, run->inputs, &call);
    TRY_ANYRNN(anyrnn_layer_forward(run->cell->layer, &call, &error));
    return NULL;
}

/* anyrnn has the batch before the direction in Y, and after it in states. ONNX has one order for
 * both, so one of the two is transposed. `spare` has room for two states. */
static OrtStatus *forward_transposed(const job *run, const int64_t *lengths, char *spare)
{
    const void *initial[] = {run->inputs[IN_HIDDEN].data, run->inputs[IN_CELL].data};
    size_t bytes = state_bytes(run);
    if (run->asked->layout == ANYRNN_TIME_MAJOR) {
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
