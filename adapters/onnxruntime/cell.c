/* cell.c: makes a node's layer, and moves ONNX's weights into it. */
#include "cell.h"

#include <stdlib.h>
#include <string.h>

static anyrnn_layer_options layer_options(const attributes *asked, const widths *sizes,
                                          const tensor *inputs)
{
    return (anyrnn_layer_options){.size = sizeof(anyrnn_layer_options),
                                  .cell = asked->cell,
                                  .type = sizes->type,
                                  .input_size = sizes->input,
                                  .hidden_size = sizes->hidden,
                                  .direction = asked->direction,
                                  .biases = inputs[IN_B].type ? ANYRNN_BOTH_BIASES : ANYRNN_NO_BIAS,
                                  .reset_before = asked->reset_before,
                                  .peepholes = inputs[IN_P].type,
                                  .coupled_gates = asked->coupled_gates,
                                  .gate_clip = asked->clip,
                                  .activations =
                                      asked->activation_count ? asked->activations : NULL,
                                  .activation_count = asked->activation_count};
}

/* `start` is where the input begins in ANYRNN_ONNX, which has them back to back. */
static OrtStatus *add_piece(cell *made, int input, int64_t start, anyrnn_piece ours)
{
    anyrnn_piece theirs = ours;
    theirs.convention = ANYRNN_ONNX;
    TRY_ANYRNN(anyrnn_weights_locate(made->layer, &ours, &error));
    TRY_ANYRNN(anyrnn_weights_locate(made->layer, &theirs, &error));
    size_t each = made->widths.element_bytes;
    made->pieces[made->piece_count++] = (piece){.input = input,
                                                .from = (size_t)(theirs.offset - start) * each,
                                                .to = (size_t)ours.offset * each,
                                                .bytes = (size_t)(ours.rows * ours.columns) * each};
    return NULL;
}

static OrtStatus *add_role(cell *made, const attributes *asked, int input, int64_t start,
                           anyrnn_role role)
{
    static const anyrnn_gate lstm[] = {ANYRNN_GATE_INPUT, ANYRNN_GATE_FORGET, ANYRNN_GATE_OUTPUT,
                                       ANYRNN_GATE_CANDIDATE};
    static const anyrnn_gate others[] = {ANYRNN_GATE_CANDIDATE, ANYRNN_GATE_RESET,
                                         ANYRNN_GATE_UPDATE};
    const anyrnn_gate *gates = asked->cell == ANYRNN_LSTM ? lstm : others;
    int64_t gate_count = role == ANYRNN_PEEPHOLE ? 3 : asked->gates;
    for (int index = 0; index < asked->directions; index++)
        for (int g = 0; g < gate_count; g++) {
            anyrnn_piece ours = {
                .size = sizeof ours, .index = index, .role = role, .gate = gates[g]};
            TRY(add_piece(made, input, start, ours));
        }
    return NULL;
}

/* Located once, because finding a tiny cell's pieces takes longer than running it. */
static OrtStatus *list_pieces(cell *made, const attributes *asked, const tensor *inputs)
{
    int64_t rows = asked->directions * asked->gates * made->widths.hidden;
    int64_t start = 0;
    TRY(add_role(made, asked, IN_W, start, ANYRNN_WEIGHT_IH));
    start += rows * made->widths.input;
    TRY(add_role(made, asked, IN_R, start, ANYRNN_WEIGHT_HH));
    start += rows * made->widths.hidden;
    if (inputs[IN_B].type) {
        TRY(add_role(made, asked, IN_B, start, ANYRNN_BIAS_IH));
        TRY(add_role(made, asked, IN_B, start, ANYRNN_BIAS_HH));
        start += 2 * rows;
    }
    return inputs[IN_P].type ? add_role(made, asked, IN_P, start, ANYRNN_PEEPHOLE) : NULL;
}

size_t parameter_bytes(const cell *made)
{
    return (size_t)anyrnn_layer_parameter_elements(made->layer) * made->widths.element_bytes;
}

OrtStatus *create_cell(anyrnn_device *device, const attributes *asked, const widths *sizes,
                       const tensor *inputs, cell *made)
{
    *made = (cell){.widths = *sizes};
    anyrnn_layer_options options = layer_options(asked, sizes, inputs);
    TRY_ANYRNN(anyrnn_layer_create(device, &options, &made->layer, &error));
    made->parameters = malloc(parameter_bytes(made));
    return made->parameters ? list_pieces(made, asked, inputs) : NO_MEMORY("the weights");
}

void release_cell(cell *made)
{
    anyrnn_program_destroy(made->in_place);
    anyrnn_network_destroy(made->networks[0]);
    anyrnn_network_destroy(made->networks[1]);
    anyrnn_layer_destroy(made->layer);
    free(made->parameters);
    *made = (cell){0};
}

void gather_weights(cell *made, const tensor *inputs)
{
    for (const piece *each = made->pieces; each < made->pieces + made->piece_count; each++)
        if (!made->in_place || (each->input != IN_W && each->input != IN_R))
            memcpy((char *)made->parameters + each->to,
                   (const char *)inputs[each->input].data + each->from, each->bytes);
}

/* Each direction has its own half of the parameters and activations. */
static OrtStatus *create_networks(cell *made, const attributes *asked, const tensor *inputs)
{
    anyrnn_layer_options options = layer_options(asked, &made->widths, inputs);
    options.direction = ANYRNN_FORWARD;
    options.activation_count /= asked->directions;
    const char *parameters = made->parameters;
    for (int64_t d = 0; d < asked->directions; d++) {
        if (options.activations)
            options.activations = asked->activations + d * options.activation_count;
        TRY_ANYRNN(anyrnn_network_create(&options, parameters, NULL, &made->networks[d], &error));
        parameters += parameter_bytes(made) / (size_t)asked->directions;
    }
    return NULL;
}

OrtStatus *freeze_cell(cell *made, const attributes *asked, const tensor *inputs, bool for_streams)
{
    gather_weights(made, inputs);
    TRY_ANYRNN(anyrnn_layer_freeze(made->layer, made->parameters, &error));
    if (for_streams)
        TRY(create_networks(made, asked, inputs));
    free(made->parameters);
    made->parameters = NULL;
    return NULL;
}
