/* written.c: layers whose cell is written in Tile, and the cells of that kind that we ship. */
#include "base/embedded.h"
#include "function/function.h"
#include "layer/layer.h"

#include <string.h>

extern const embedded_files ar_shipped_cells;

anyrnn_status anyrnn_cell_source(const char *name, const char **text, anyrnn_error *error)
{
    AR_REQUIRE(error, text);
    *text = NULL;
    AR_REQUIRE(error, name);
    text_line known = {0};
    for (int i = 0; i < ar_shipped_cells.count; i++) {
        const char *file = ar_shipped_cells.names[i];
        size_t length = strcspn(file, ".");
        if (strlen(name) == length && strncmp(name, file, length) == 0)
            *text = ar_shipped_cells.texts[i];
        ar_append_text(&known, "%s%.*s", i ? ", " : "", (int)length, file);
    }
    return *text ? ANYRNN_OK
                 : AR_INVALID(error, "there is no cell '%.100s' in Tile, expected one of %s", name,
                              known.text);
}

static anyrnn_status check_options(const anyrnn_layer_options *options, anyrnn_error *error)
{
    const struct {
        const char *name;
        bool is_set;
    } built_in_only[] = {
        {"cell", options->cell != 0},
        {"biases", options->biases != ANYRNN_BOTH_BIASES},
        {"skip_input", options->skip_input},
        {"reset_before", options->reset_before},
        {"peepholes", options->peepholes},
        {"coupled_gates", options->coupled_gates},
        {"projection_size", options->projection_size != 0},
        {"gate_clip", options->gate_clip != 0},
        {"cell_min or cell_max", options->cell_min != 0 || options->cell_max != 0},
        {"activations", options->activations || options->activation_count != 0},
        {"recurrent_dropout", options->recurrent_dropout != 0},
    };
    for (size_t i = 0; i < sizeof built_in_only / sizeof *built_in_only; i++)
        if (built_in_only[i].is_set)
            return AR_INVALID(error,
                              "%s is set, expected its default: it is for the built-in cells, and "
                              "this one is written in Tile",
                              built_in_only[i].name);
    if (!options->function->tile)
        return AR_INVALID(error, "function is a gradient, a composition or a layer, expected one "
                                 "from anyrnn_function_parse");
    return ANYRNN_OK;
}

static const tile_cell *size_cell(anyrnn_layer *layer, int64_t input_size)
{
    const anyrnn_layer_options *options = &layer->options;
    return ar_size_cell(&layer->scope, layer->function->tile, options->type, input_size,
                        options->hidden_size);
}

static anyrnn_status size_later_cells(anyrnn_layer *layer, anyrnn_error *error)
{
    int64_t input_size = layer->directions * layer->output_width;
    if (setjmp(layer->scope.escape))
        return AR_FAIL(error, layer->scope.error.status,
                       "after the first layer, the input size is %" PRId64 ": %s", input_size,
                       layer->scope.error.message);
    const tile_cell *later = layer->written[1] = size_cell(layer, input_size);
    bool is_alike = later->output_width == layer->output_width;
    for (int s = 0; s < later->states.count; s++)
        is_alike &= later->states.items[s].width == layer->written[0]->states.items[s].width;
    if (!is_alike)
        return AR_INVALID(error,
                          "layers is %d, expected 1: the widths of the output and states of %s "
                          "change with its input size",
                          layer->options.layers, later->name);
    return ANYRNN_OK;
}

anyrnn_status ar_set_up_written_cell(anyrnn_layer *layer, anyrnn_error *error)
{
    AR_TRY(check_options(&layer->options, error));
    layer->function = ar_function_acquire(layer->options.function);
    if (setjmp(layer->scope.escape))
        return ar_scope_status(&layer->scope, error);
    const tile_cell *first = layer->written[0] = size_cell(layer, layer->options.input_size);
    layer->cell_name = first->name;
    layer->states = first->states.count > 1 ? 2 : 1;
    layer->output_width = first->output_width;
    memcpy(layer->state_widths, first->state_widths, sizeof layer->state_widths);
    return layer->options.layers > 1 ? size_later_cells(layer, error) : ANYRNN_OK;
}

anyrnn_value *ar_build_written_cell(anyrnn_graph *graph, const tile_cell *cell, anyrnn_value *x,
                                    anyrnn_value *const *parameters, anyrnn_value **states)
{
    if (anyrnn_graph_status(graph, NULL) != ANYRNN_OK)
        return NULL;
    if (setjmp(graph->scope->escape))
        return NULL;
    bool is_own = x->graph == graph && x->scan == states[0]->scan;
    for (int i = 0; i < cell->parameters.count; i++)
        is_own &= parameters[i]->graph == graph && !parameters[i]->scan;
    if (!is_own)
        AR_REJECT(graph, "the input or a parameter is misplaced, expected values of this graph: "
                         "the input inside the scan, and the parameters outside");
    return ar_step_cell(graph, cell, x, parameters, states);
}
