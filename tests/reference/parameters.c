/* parameters.c: the sizes of a layer, and the names, shapes and order of its parameters. */
#include "reference.h"

#include <stdio.h>

layer_sizes reference_sizes(const anyrnn_layer_options *options)
{
    static const size_t gates[] = {
        [ANYRNN_LSTM] = 4, [ANYRNN_GRU] = 3, [ANYRNN_RNN_TANH] = 1, [ANYRNN_RNN_RELU] = 1};
    return (layer_sizes){
        .layers = options->layers ? options->layers : 1,
        .directions = options->direction == ANYRNN_BIDIRECTIONAL ? 2 : 1,
        .gates = gates[options->cell],
        .input = options->input_size,
        .hidden = options->hidden_size,
        .projected = options->projection_size ? options->projection_size : options->hidden_size,
    };
}

int64_t reference_activation_count(anyrnn_cell cell)
{
    return cell == ANYRNN_LSTM ? 3 : cell == ANYRNN_GRU ? 2 : 1;
}

static void list_cell(const anyrnn_layer_options *options, size_t layer, size_t direction,
                      parameter_table *table)
{
    layer_sizes sizes = reference_sizes(options);
    size_t sums = sizes.gates * sizes.hidden;
    size_t input = layer == 0 ? sizes.input : sizes.directions * sizes.projected;
    bool both_biases = options->biases == ANYRNN_BOTH_BIASES;
    const struct {
        const char *name;
        bool present;
        int32_t rank;
        size_t rows, columns;
    } kinds[PARAMETER_KINDS] = {
        {"weight_ih", layer > 0 || !options->skip_input, 2, sums, input},
        {"weight_hh", true, 2, sums, sizes.projected},
        {"bias_ih", both_biases || options->biases == ANYRNN_INPUT_BIAS, 1, sums, 1},
        {"bias_hh", both_biases || options->biases == ANYRNN_RECURRENT_BIAS, 1, sums, 1},
        {"weight_hr", options->projection_size > 0, 2, sizes.projected, sizes.hidden},
        {"peephole", options->peepholes, 1, 3 * sizes.hidden, 1},
    };
    for (parameter_kind kind = 0; kind < PARAMETER_KINDS; kind++) {
        if (!kinds[kind].present)
            continue;
        reference_parameter *entry = &table->entries[table->count++];
        *entry = (reference_parameter){
            .kind = kind,
            .state_index = layer * sizes.directions + direction,
            .rank = kinds[kind].rank,
            .rows = kinds[kind].rows,
            .columns = kinds[kind].columns,
            .offset = table->elements,
        };
        snprintf(entry->name, sizeof entry->name, "%s_l%zu%s", kinds[kind].name, layer,
                 direction == 1 ? "_reverse" : "");
        table->elements += entry->rows * entry->columns;
    }
}

parameter_table reference_parameters(const anyrnn_layer_options *options, test_heap *heap)
{
    layer_sizes sizes = reference_sizes(options);
    size_t most = sizes.layers * sizes.directions * PARAMETER_KINDS;
    parameter_table table = {.entries = heap_allocate(heap, most, sizeof *table.entries)};
    for (size_t layer = 0; layer < sizes.layers; layer++)
        for (size_t direction = 0; direction < sizes.directions; direction++)
            list_cell(options, layer, direction, &table);
    return table;
}
