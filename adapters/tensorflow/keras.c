/* keras.c: AnyrnnLayer and its gradients: one batch-major layer, with Keras's weights.
 *
 * Exported models hold these ops, so they can only grow, by attributes with defaults.
 *
 *   input        [N, T, I]
 *   input_h      [D, N, H], and input_c likewise; a scalar unless the cell is an LSTM
 *   params       the layer's get_weights(), flat and back to back
 *   mask         [N, T], or [0] for none
 *   activations  [count, 3]: the kind, alpha and beta of each anyrnn_activation
 *   seed         a scalar for the recurrent dropout, which a negative one turns off
 *   output       [N, T, D H] in the input's order, or [N, 0, D H] without return_sequences
 *
 * is_training only says whether to keep a tape: without one, a gradient repeats the forward pass.
 */
#include "ops.h"

enum { MASK = SOURCES, ACTIVATIONS, SEED, OUTPUT_BACKPROP };

static bool read_activations(op_run *run, anyrnn_activation *activations, int64_t *count)
{
    anyrnn_cell cell = run->kernel->options.cell;
    *count = cell == ANYRNN_LSTM ? 3 : cell == ANYRNN_GRU ? 2 : 1;
    array given;
    if (!get_shaped_input(run, ACTIVATIONS, "activations", SHAPE(*count, 3), &given))
        return false;
    const double(*rows)[3] = given.data;
    for (int i = 0; i < *count; i++) {
        double kind = rows[i][0];
        if (!(kind >= 0 && kind <= INT32_MAX) || kind != (int32_t)kind)
            return fail(run, TF_INVALID_ARGUMENT, "activations[%d, 0] is %g, expected a kind", i,
                        kind);
        activations[i] = (anyrnn_activation){(int32_t)kind, rows[i][1], rows[i][2]};
    }
    return true;
}

static bool pose_keras(op_run *run, problem *posed)
{
    anyrnn_layer_options options = run->kernel->options;
    anyrnn_activation activations[MOST_ACTIVATIONS];
    array seed, mask = get_input(run, MASK);
    if (!get_sources(run, posed) || !get_shaped_input(run, SEED, "seed", SCALAR, &seed) ||
        !read_activations(run, activations, &options.activation_count))
        return false;
    const int64_t *sizes = posed->sources[INPUT].sizes;
    int64_t batch = sizes[0], steps = sizes[1], units = posed->sources[INPUT_H].sizes[2];
    if (!has_shape(mask, SHAPE(0)) && !check_shape(run, "mask", mask, SHAPE(batch, steps)))
        return false;
    options.activations = activations;
    options.input_size = sizes[2];
    options.hidden_size = units;

    int directions = count_directions(&options);
    posed->results[OUTPUT_H] = posed->results[OUTPUT_C] = SHAPE(directions, batch, units);
    posed->convention = ANYRNN_KERAS;
    posed->call = (anyrnn_call){.steps = steps,
                                .batch = batch,
                                .layout = ANYRNN_BATCH_MAJOR,
                                .mask = mask.bytes ? mask.data : NULL,
                                .training = *(const int64_t *)seed.data >= 0,
                                .seed = *(const uint64_t *)seed.data};
    if (!pose(run, &options, posed))
        return false;
    posed->results[OUTPUT] =
        SHAPE(batch, run->kernel->return_sequences ? steps : 0, directions * units);
    return true;
}

bool keras_forward(op_run *run, problem *posed)
{
    return pose_keras(run, posed) && run_forward(run, posed);
}

bool keras_backprop(op_run *run, problem *posed)
{
    array reserve_space = get_input(run, OUTPUT_BACKPROP + RESULTS), gradients[SOURCES];
    return pose_keras(run, posed) &&
           run_backward(run, posed, OUTPUT_BACKPROP, reserve_space, gradients);
}

bool keras_second_backprop(op_run *run, problem *posed)
{
    return pose_keras(run, posed) && run_second_backward(run, posed, OUTPUT_BACKPROP);
}
