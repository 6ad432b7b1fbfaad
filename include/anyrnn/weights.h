/* weights.h: a layer's parameters as other systems lay them out, whole or gate by gate.
 *
 * These calls only move numbers, between arrays of the layer's `type` in host memory. Options that
 * change the mathematics, such as activations or reset_before, are yours to match. The sizes are
 * those of layer.h. A cell written in Tile has no gates, and is refused.
 */
#ifndef ANYRNN_WEIGHTS_H
#define ANYRNN_WEIGHTS_H

#include <anyrnn/layer.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each is one dense array. W is weight_ih and R weight_hh; bW and bR are their biases. */
typedef enum anyrnn_convention {
    /* Ours, as layer.h lists it. Gates: i f g o; r z n. */
    ANYRNN_PYTORCH = 0,
    /* For each layer, the operator's W [D, G H, I], R [D, G H, H], B [D, 2 G H] unless there is no
     * bias, and P [D, 3 H] (i o f) with peepholes. DirectML's too. Gates: i o f g; z r n. */
    ANYRNN_ONNX = 1,
    /* For each layer and direction, get_weights(): kernel [I, G H], recurrent_kernel [H, G H] and
     * any bias: [G H], or [2, G H] for a GRU without reset_before. Gates: i f g o; z r n. */
    ANYRNN_KERAS = 2,
    /* W, R and weight_hr for each layer and direction; then, likewise, those of bW and bR that the
     * layer has. Gates: i f g o; r z n. */
    ANYRNN_CUDNN = 3,
    /* For each layer, W of each direction and then R of each; then, unless there is no bias, bW
     * and bR likewise. Gates: i f o g; z r n. */
    ANYRNN_MIOPEN = 4
} anyrnn_convention;

/* The size of all parameters. Fails if the convention has no place for one of them. */
ANYRNN_API anyrnn_status anyrnn_weights_bytes(const anyrnn_layer *layer,
                                              anyrnn_convention convention, size_t *bytes,
                                              anyrnn_error *error);

/* `source_bytes` must be the size of all parameters, and `destination_bytes` at least that. The
 * arrays must not overlap, and a failure writes nothing.
 *
 * A bias that only the destination has is 0. One that only the source has is added to the other
 * bias; it must be 0 where that would change the layer (gate n of a GRU without reset_before).
 * Gradients convert like values as long as both sides have the same biases, as ours and cuDNN's
 * always do. */
ANYRNN_API anyrnn_status anyrnn_weights_convert(const anyrnn_layer *layer, anyrnn_convention from,
                                                const void *source, size_t source_bytes,
                                                anyrnn_convention to, void *destination,
                                                size_t destination_bytes, anyrnn_error *error);

typedef enum anyrnn_role {
    ANYRNN_WEIGHT_IH = 0, /* [H, I] for each gate, or [H, D P] after the first layer */
    ANYRNN_WEIGHT_HH = 1, /* [H, P] */
    ANYRNN_BIAS_IH = 2,   /* [H, 1]; also Keras's single bias */
    ANYRNN_BIAS_HH = 3,   /* [H, 1] */
    ANYRNN_WEIGHT_HR = 4, /* [P, H]; it belongs to no gate, so leave that at 0 */
    ANYRNN_PEEPHOLE = 5   /* [H, 1] */
} anyrnn_role;

typedef enum anyrnn_gate {
    ANYRNN_GATE_CANDIDATE = 0, /* an LSTM's g, a GRU's n, and all of an RNN */
    ANYRNN_GATE_INPUT = 1,
    ANYRNN_GATE_FORGET = 2,
    ANYRNN_GATE_OUTPUT = 3,
    ANYRNN_GATE_RESET = 4,
    ANYRNN_GATE_UPDATE = 5
} anyrnn_gate;

/* One gate's matrix or bias, within all parameters in some convention. */
typedef struct anyrnn_piece {
    size_t size;
    anyrnn_convention convention;
    int32_t index; /* layer * D + direction, as for states */
    anyrnn_role role;
    anyrnn_gate gate;

    /* Set by anyrnn_weights_locate, in elements: [r, c] is at offset + r row_stride + c
     * column_stride. Only Keras's matrices are not dense and row-major. If this layer lacks the
     * role in this convention, all five are 0. */
    int64_t rows, columns, offset, row_stride, column_stride;
} anyrnn_piece;

ANYRNN_API anyrnn_status anyrnn_weights_locate(const anyrnn_layer *layer, anyrnn_piece *piece,
                                               anyrnn_error *error);

/* Copy a piece out of or into `weights`, which holds all parameters in the piece's convention. The
 * other array is dense, [rows, columns]. Sizes are checked as by anyrnn_weights_convert. The piece
 * need not have been located, and must exist. */
ANYRNN_API anyrnn_status anyrnn_weights_get(const anyrnn_layer *layer, const anyrnn_piece *piece,
                                            const void *weights, size_t weights_bytes,
                                            void *destination, size_t destination_bytes,
                                            anyrnn_error *error);
ANYRNN_API anyrnn_status anyrnn_weights_set(const anyrnn_layer *layer, const anyrnn_piece *piece,
                                            const void *source, size_t source_bytes, void *weights,
                                            size_t weights_bytes, anyrnn_error *error);

#ifdef __cplusplus
}
#endif

#endif
