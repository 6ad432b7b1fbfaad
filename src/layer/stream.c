/* stream.c: one sequence's state, and the checks on its calls. */
#include "layer/network.h"

/* Has lines of its own, so that streams on different threads don't slow each other. */
struct anyrnn_stream {
    anyrnn_network *network;
    host_memory allocation; /* of this struct */
    _Alignas(CACHE_LINE) char memory[];
};

anyrnn_status anyrnn_stream_create(const anyrnn_network *network, anyrnn_stream **stream,
                                   anyrnn_error *error)
{
    AR_REQUIRE(error, stream);
    *stream = NULL;
    AR_REQUIRE(error, network);
    host_memory allocation = {0};
    AR_TRY(ar_memory_reserve(&allocation, (int64_t)sizeof **stream + network->program.memory_bytes,
                             "a stream", error));
    anyrnn_stream *made = (anyrnn_stream *)allocation.bytes;
    made->allocation = allocation;
    made->network = (anyrnn_network *)network;
    atomic_fetch_add(&made->network->borrowers, 1);
    ar_start_stream(&network->program, made->memory);
    *stream = made;
    return ANYRNN_OK;
}

void anyrnn_stream_destroy(anyrnn_stream *stream)
{
    if (!stream)
        return;
    anyrnn_network_destroy(stream->network);
    host_memory allocation = stream->allocation;
    ar_memory_release(&allocation);
}

anyrnn_status anyrnn_stream_run(anyrnn_stream *stream, int64_t steps, const float *input,
                                float *output, anyrnn_error *error)
{
    AR_REQUIRE(error, stream);
    const stream_program *program = &stream->network->program;
    int64_t widest = ar_max(program->input_width, program->output_width);
    if (steps < 0 || ar_times(steps, widest * (int64_t)sizeof(float)) == AR_TOO_LARGE)
        return AR_INVALID(
            error, "steps is %" PRId64 ", expected 0 or more, for arrays under 2^60 bytes", steps);
    if (steps == 0)
        return ANYRNN_OK;
    AR_REQUIRE(error, input);
    uintptr_t in = (uintptr_t)input;
    uintptr_t out = (uintptr_t)output;
    if (output && in < out + steps * program->output_width * sizeof(float) &&
        out < in + steps * program->input_width * sizeof(float))
        return AR_INVALID(error, "output overlaps input, expected separate arrays");
    ar_run_stream(program, stream->memory, steps, input, output);
    return ANYRNN_OK;
}

static anyrnn_status check_state_call(const anyrnn_stream *stream, const float *cell,
                                      anyrnn_error *error)
{
    AR_REQUIRE(error, stream);
    if (cell && stream->network->info.cell_width == 0)
        return AR_INVALID(error, "cell is given, expected NULL: the layer has no cell state");
    return ANYRNN_OK;
}

/* The row of `hidden` or `cell` that a link takes its columns from; NULL if that array is. */
static const float *state_row(const anyrnn_network_info *info, const stream_link *link,
                              const float *hidden, const float *cell)
{
    int each = info->cell_width > 0 ? 2 : 1;
    int64_t layer = (link->input - 1) / each;
    if ((link->input - 1) % each)
        return cell ? cell + layer * info->cell_width : NULL;
    return hidden ? hidden + layer * info->hidden_width : NULL;
}

anyrnn_status anyrnn_stream_get_state(const anyrnn_stream *stream, float *hidden, float *cell,
                                      anyrnn_error *error)
{
    AR_TRY(check_state_call(stream, cell, error));
    const link_list *states = &stream->network->program.states;
    for (int i = 0; i < states->count; i++) {
        float *row = (float *)state_row(&stream->network->info, &states->items[i], hidden, cell);
        if (row)
            ar_store_link(&states->items[i], stream->memory, 0, row);
    }
    return ANYRNN_OK;
}

anyrnn_status anyrnn_stream_set_state(anyrnn_stream *stream, const float *hidden, const float *cell,
                                      anyrnn_error *error)
{
    AR_TRY(check_state_call(stream, cell, error));
    const link_list *states = &stream->network->program.states;
    for (int i = 0; i < states->count; i++)
        ar_load_link(&states->items[i], stream->memory, 0,
                     state_row(&stream->network->info, &states->items[i], hidden, cell));
    return ANYRNN_OK;
}

void anyrnn_stream_reset(anyrnn_stream *stream)
{
    anyrnn_stream_set_state(stream, NULL, NULL, NULL);
}
