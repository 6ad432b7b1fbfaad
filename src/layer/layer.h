/* layer.h: a layer is a family of programs, built through the public graph API when first needed.
 */
#ifndef AR_LAYER_H
#define AR_LAYER_H

#include "tile/cell.h"

#include <anyrnn/anyrnn.h>

#include <stdatomic.h>

typedef enum parameter_kind {
    WEIGHT_IH,
    WEIGHT_HH,
    BIAS_IH,
    BIAS_HH,
    WEIGHT_HR,
    PEEPHOLE,
    PARAMETER_KINDS
} parameter_kind;

typedef struct layer_parameter {
    anyrnn_parameter shown;
    parameter_kind kind; /* in a built-in cell */
    int cell;            /* layer * directions + direction */
    double low, high;    /* its first values are uniform between these */
} layer_parameter;

enum { MOST_ACTIVATIONS = 3, MOST_STATES = 2 };

/* What differs between the programs of one layer. All else is decided when they run. */
typedef struct variant {
    anyrnn_layout layout;
    bool drops, has_tape;
} variant;

enum { VARIANTS = (ANYRNN_PACKED + 1) * 2 * 2 };

struct anyrnn_layer {
    atomic_int borrowers; /* functions that keep it alive */
    anyrnn_device *device;
    anyrnn_layer_options options; /* with `layers` filled in, and without `activations` */
    anyrnn_activation activations[2][MOST_ACTIVATIONS];
    int directions, gates;
    int states;                        /* of one cell: hidden, and in an LSTM also cell */
    int64_t state_widths[MOST_STATES]; /* P, H */
    int64_t output_width;              /* of one direction */
    const char *cell_name;

    /* A cell written in Tile, sized for the first layer and for the later ones; else NULL. */
    anyrnn_function *function;
    const tile_cell *written[2];
    ar_scope scope; /* holds those, and the parameters' list */

    layer_parameter *parameters;
    int parameter_count;
    int64_t parameter_elements;
    char *frozen;

    _Atomic(anyrnn_program *) *programs; /* [VARIANTS] */
};

static inline int ar_cell_count(const anyrnn_layer *layer)
{
    return layer->options.layers * layer->directions;
}

/* NULL for a built-in cell. */
static inline const tile_cell *ar_written_cell(const anyrnn_layer *layer, int cell)
{
    return layer->written[cell >= layer->directions];
}

/* The inputs of every variant. After these come the initial value and the gradient of the final
 * value of each state of each cell. The outputs are `output` and the final values; the deferred
 * ones the gradients of `input`, of the initial values and, unless frozen, of the parameters. */
enum { IN_INPUT, IN_LENGTHS, IN_MASK, IN_RESET, IN_SEED, IN_OUTPUT_GRADIENT, IN_STATES };

/* options.c */
anyrnn_status ar_read_layer_options(anyrnn_layer *layer, const anyrnn_layer_options *given,
                                    anyrnn_error *error);

/* written.c */
anyrnn_status ar_set_up_written_cell(anyrnn_layer *layer, anyrnn_error *error);
/* As ar_step_cell, but fails as a builder call does. */
anyrnn_value *ar_build_written_cell(anyrnn_graph *graph, const tile_cell *cell, anyrnn_value *x,
                                    anyrnn_value *const *parameters, anyrnn_value **states);

/* parameters.c */
anyrnn_status ar_list_parameters(anyrnn_layer *layer, anyrnn_error *error);
/* Points list[i] at parameter i within `flat`. */
void ar_point_at_parameters(const anyrnn_layer *layer, const void *flat, const void **list);

/* cells.c: one step of one cell. Parameters that the layer lacks are NULL. */
typedef struct cell_step {
    anyrnn_graph *graph;
    const anyrnn_layer *layer;
    const anyrnn_activation *activations;
    anyrnn_value *parameters[PARAMETER_KINDS];
    anyrnn_value *recurrent_scales; /* of recurrent dropout, or NULL */
} cell_step;

/* Replaces `states` by their next values. The first is also the cell's output. */
void ar_build_cell(const cell_step *step, anyrnn_value *x, anyrnn_value **states);

/* variant.c */
anyrnn_status ar_compile_variant(const anyrnn_layer *layer, variant wanted,
                                 anyrnn_program **program, anyrnn_error *error);

/* layer.c. A bare layer has no device, so it can be described and applied but not frozen or run. A
 * static program that makes no other kind links no GPU code. */
anyrnn_status ar_create_bare_layer(const anyrnn_layer_options *options, anyrnn_layer **layer,
                                   anyrnn_error *error);
/* Compiles the variant unless that has been done. */
anyrnn_status ar_layer_program(const anyrnn_layer *layer, variant wanted,
                               const anyrnn_program **program, anyrnn_error *error);

#endif
