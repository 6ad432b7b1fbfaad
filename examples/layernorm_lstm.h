/* layernorm_lstm.h: a cell that no vendor library has, built with the graph API.
 *
 *   i f g o = norm_ih(weight_ih x) + norm_hh(weight_hh h)
 *   c' = sigmoid(f) c + sigmoid(i) tanh(g)
 *   h' = sigmoid(o) tanh(norm_cell(c'))
 *
 * Each norm is PyTorch's LayerNorm over the whole width, with epsilon 1e-5, a gain and a shift.
 */
#ifndef LAYERNORM_LSTM_H
#define LAYERNORM_LSTM_H

#include <anyrnn/anyrnn.h>

/* The program's variables, in order: weight_ih [4 H, I], weight_hh [4 H, H], then the gain and
 * shift of norm_ih [4 H], of norm_hh [4 H] and of norm_cell [H]. */
enum { LAYERNORM_LSTM_VARIABLES = 8 };

/* Compiles one layer that starts from a zero state.
 *   dimensions: steps, batch
 *   inputs:     x [steps, batch, I], the gradient of y (for resume alone)
 *   outputs:    y [steps, batch, H]
 *   deferred:   if `training`, the gradients of x and of each variable */
anyrnn_status layernorm_lstm_compile(anyrnn_device *device, anyrnn_type type, int64_t input_size,
                                     int64_t hidden_size, bool training, anyrnn_program **program,
                                     anyrnn_error *error);

#endif
