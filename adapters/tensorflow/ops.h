/* ops.h: what each kernel computes. The caller releases the problem, which starts as zeros. */
#ifndef TENSORFLOW_OPS_H
#define TENSORFLOW_OPS_H

#include "problem.h"

/* cudnn.c: TensorFlow's CudnnRNN ops; V3 has sequence_lengths. */
bool cudnn_forward(op_run *run, problem *posed);
bool cudnn_forward_v3(op_run *run, problem *posed);
bool cudnn_backprop(op_run *run, problem *posed);
bool cudnn_backprop_v3(op_run *run, problem *posed);

/* canonical.c: the ops on their opaque buffer. */
bool params_size(op_run *run, problem *posed);
bool params_to_canonical(op_run *run, problem *posed);
bool canonical_to_params(op_run *run, problem *posed);

/* keras.c: our own ops, for what Keras layers need and CudnnRNN can't express. */
bool keras_forward(op_run *run, problem *posed);
bool keras_backprop(op_run *run, problem *posed);
bool keras_second_backprop(op_run *run, problem *posed);

/* second.c: the gradient of run_backward. From input `first` on come the gradients of the results,
 * and then those of run_backward's outputs. The outputs are shaped as sources, then as results. */
bool run_second_backward(op_run *run, problem *posed, int first);

#endif
