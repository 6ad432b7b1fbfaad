/* cudnn.c: CudnnRNN and CudnnRNNBackprop in their three versions. */
#include "ops.h"
#include "reserve.h"

#include <inttypes.h>
#include <string.h>

enum { SEQUENCE_LENGTHS = SOURCES, HOST_RESERVED = RESERVE_SPACE + 1 };

static bool read_lengths(op_run *run, problem *posed)
{
    array given;
    int64_t batch = posed->call.batch;
    if (!get_shaped_input(run, SEQUENCE_LENGTHS, "sequence_lengths", SHAPE(batch), &given))
        return false;
    posed->call.lengths = posed->lengths = allocate(run, (size_t)batch * sizeof *posed->lengths);
    for (int64_t row = 0; posed->lengths && row < batch; row++)
        posed->lengths[row] = ((const int32_t *)given.data)[row];
    return posed->lengths != NULL;
}

/* Without time_major, a state's shape is [N, L D, width] but its bytes are still [L D, N, width]:
 * TensorFlow hands it to cuDNN as it is. */
static bool pose_cudnn(op_run *run, problem *posed, bool has_lengths)
{
    if (!get_sources(run, posed))
        return false;
    const kernel *node = run->kernel;
    const array *sources = posed->sources;
    int batch_axis = node->time_major ? 1 : 0, other_axis = 1 - batch_axis;
    int64_t batch = sources[INPUT].sizes[batch_axis], cells = sources[INPUT_H].sizes[other_axis];
    int directions = count_directions(&node->options);
    if (cells == 0 || cells % directions)
        return fail(run, TF_INVALID_ARGUMENT,
                    "axis %d of input_h is %" PRId64 ", expected the number of layers times %d",
                    other_axis, cells, directions);
    int64_t units = sources[node->num_proj && has_cell_state(run) ? INPUT_C : INPUT_H].sizes[2];
    anyrnn_layer_options options;
    if (!size_cudnn_options(run, cells / directions, sources[INPUT].sizes[2], units, &options))
        return false;

    int64_t width = node->num_proj ? node->num_proj : units;
    posed->results[OUTPUT_H] =
        node->time_major ? SHAPE(cells, batch, width) : SHAPE(batch, cells, width);
    posed->results[OUTPUT_C] = posed->results[OUTPUT_H];
    posed->results[OUTPUT_C].sizes[2] = units;
    posed->convention = ANYRNN_CUDNN;
    posed->call = (anyrnn_call){.steps = sources[INPUT].sizes[other_axis],
                                .batch = batch,
                                .layout = node->time_major ? ANYRNN_TIME_MAJOR : ANYRNN_BATCH_MAJOR,
                                .training = node->is_training};
    if (!pose(run, &options, posed))
        return false;
    posed->results[OUTPUT] =
        SHAPE(sources[INPUT].sizes[0], sources[INPUT].sizes[1], directions * width);
    return !has_lengths || read_lengths(run, posed);
}

/* cuDNN ends a sequence of length 0 in zeros, where the library keeps its initial state. */
static void clear_empty_rows(const problem *posed, array states)
{
    if (!posed->lengths || !states.data)
        return;
    int64_t rows = states.sizes[0] * states.sizes[1];
    size_t row_bytes = states.bytes / (size_t)rows;
    for (int64_t row = 0; row < rows; row++)
        if (posed->lengths[row % posed->call.batch] == 0)
            memset((char *)states.data + row * row_bytes, 0, row_bytes);
}

static bool forward(op_run *run, problem *posed, bool has_lengths)
{
    if (!pose_cudnn(run, posed, has_lengths))
        return false;
    /* An odd multiplier keeps the runs of neighbouring seeds apart. */
    uint64_t runs = atomic_fetch_add(&run->kernel->runs, 1);
    posed->call.seed = run->kernel->seed + runs * UINT64_C(0x9e3779b97f4a7c15);
    if (!run_forward(run, posed))
        return false;
    clear_empty_rows(posed, posed->results[OUTPUT_H]);
    clear_empty_rows(posed, posed->results[OUTPUT_C]);
    return tf.NumOutputs(run->context) == HOST_RESERVED || make_dummy_output(run, HOST_RESERVED);
}

static bool backprop(op_run *run, problem *posed, bool has_lengths)
{
    int first = SOURCES + has_lengths;
    array results[RESULTS], gradients[SOURCES];
    if (!pose_cudnn(run, posed, has_lengths) || !get_like_results(run, posed, first, "", results))
        return false;
    array reserve_space = get_input(run, first + 2 * RESULTS);
    if (!read_seed(reserve_space, &posed->call.seed))
        return fail(run, TF_INVALID_ARGUMENT,
                    "reserve_space is of another origin, expected that of a forward op that anyrnn "
                    "ran with is_training");
    if (!run_backward(run, posed, first + RESULTS, reserve_space, gradients))
        return false;
    clear_empty_rows(posed, gradients[INPUT_H]);
    clear_empty_rows(posed, gradients[INPUT_C]);
    return true;
}

bool cudnn_forward(op_run *run, problem *posed)
{
    return forward(run, posed, false);
}

bool cudnn_forward_v3(op_run *run, problem *posed)
{
    return forward(run, posed, true);
}

bool cudnn_backprop(op_run *run, problem *posed)
{
    return backprop(run, posed, false);
}

bool cudnn_backprop_v3(op_run *run, problem *posed)
{
    return backprop(run, posed, true);
}
