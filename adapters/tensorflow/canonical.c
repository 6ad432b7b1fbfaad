/* canonical.c: the size of the opaque buffer, and its conversion to and from lists of tensors.
 *
 * For each layer and direction, `weights` has each gate's input matrix, each gate's recurrent one
 * and any projection, and `biases` each gate's input bias and each gate's recurrent one.
 */
#include "ops.h"

#include <inttypes.h>
#include <stdio.h>

enum { NUM_LAYERS, NUM_UNITS, INPUT_SIZE, SIZES };

typedef struct gate_order {
    int count;
    anyrnn_gate gates[4];
} gate_order;

static const gate_order gate_orders[] = {
    [ANYRNN_LSTM] = {4,
                     {ANYRNN_GATE_INPUT, ANYRNN_GATE_FORGET, ANYRNN_GATE_CANDIDATE,
                      ANYRNN_GATE_OUTPUT}},
    [ANYRNN_GRU] = {3, {ANYRNN_GATE_RESET, ANYRNN_GATE_UPDATE, ANYRNN_GATE_CANDIDATE}},
    [ANYRNN_RNN_TANH] = {1, {ANYRNN_GATE_CANDIDATE}},
    [ANYRNN_RNN_RELU] = {1, {ANYRNN_GATE_CANDIDATE}}};

static bool acquire_sized_layer(op_run *run, problem *posed)
{
    static const char *const names[] = {"num_layers", "num_units", "input_size"};
    int64_t sizes[SIZES];
    for (int i = 0; i < SIZES; i++) {
        array scalar;
        if (!get_shaped_input(run, i, names[i], SCALAR, &scalar))
            return false;
        sizes[i] = *(const int32_t *)scalar.data;
    }
    anyrnn_layer_options options;
    if (!size_cudnn_options(run, sizes[NUM_LAYERS], sizes[INPUT_SIZE], sizes[NUM_UNITS], &options))
        return false;
    posed->layer = acquire_layer(run, &options);
    return posed->layer != NULL;
}

bool params_size(op_run *run, problem *posed)
{
    array size;
    if (!acquire_sized_layer(run, posed) || !make_output(run, 0, SHAPE(1), &size))
        return false;
    int64_t elements = anyrnn_layer_parameter_elements(posed->layer->layer);
    if (tf.ExpectedOutputDataType(run->context, 0) != TF_INT32)
        *(int64_t *)size.data = elements;
    else if (elements <= INT32_MAX)
        *(int32_t *)size.data = (int32_t)elements;
    else
        return fail(run, TF_INVALID_ARGUMENT,
                    "S is int32, expected int64: there are %" PRId64 " parameters", elements);
    return true;
}

static int tensors_per_cell(const anyrnn_layer_options *options, bool of_biases)
{
    return 2 * gate_orders[options->cell].count + (!of_biases && options->projection_size);
}

static bool check_counts(op_run *run, const anyrnn_layer_options *options)
{
    int cells = options->layers * count_directions(options);
    int weights = cells * tensors_per_cell(options, false);
    int biases = cells * tensors_per_cell(options, true);
    const kernel *node = run->kernel;
    return (node->weight_count == weights && node->bias_count == biases) ||
           fail(run, TF_INVALID_ARGUMENT,
                "there are %" PRId64 " weights and %" PRId64 " biases, expected %d and %d",
                node->weight_count, node->bias_count, weights, biases);
}

/* One tensor of the two lists. A skipped input matrix has no columns. */
typedef struct entry {
    anyrnn_piece piece;
    array shape;
    char name[32];
} entry;

/* `number` counts the weights and then the biases. */
static bool locate(op_run *run, const shared_layer *of, int number, entry *found)
{
    bool is_bias = number >= run->kernel->weight_count;
    int place = is_bias ? number - (int)run->kernel->weight_count : number;
    int per_cell = tensors_per_cell(&of->options, is_bias), id = place % per_cell;
    const gate_order *order = &gate_orders[of->options.cell];
    static const anyrnn_role roles[2][3] = {{ANYRNN_WEIGHT_IH, ANYRNN_WEIGHT_HH, ANYRNN_WEIGHT_HR},
                                            {ANYRNN_BIAS_IH, ANYRNN_BIAS_HH}};
    anyrnn_piece *piece = &found->piece;
    *piece = (anyrnn_piece){.size = sizeof *piece,
                            .convention = ANYRNN_CUDNN,
                            .index = place / per_cell,
                            .role = roles[is_bias][id / order->count]};
    if (piece->role != ANYRNN_WEIGHT_HR)
        piece->gate = order->gates[id % order->count];
    if (!succeeded(run, anyrnn_weights_locate(of->layer, piece, &run->error)))
        return false;
    int64_t rows = piece->rows ? piece->rows : of->options.hidden_size;
    found->shape = is_bias ? SHAPE(rows) : SHAPE(rows, piece->columns);
    snprintf(found->name, sizeof found->name, "%s[%d]", is_bias ? "biases" : "weights", place);
    return true;
}

bool params_to_canonical(op_run *run, problem *posed)
{
    array params = get_input(run, SIZES);
    if (!acquire_sized_layer(run, posed) || !check_counts(run, &posed->layer->options) ||
        !check_params(run, posed->layer, "params", params))
        return false;
    for (int number = 0; number < tf.NumOutputs(run->context); number++) {
        entry each;
        array tensor;
        if (!locate(run, posed->layer, number, &each) ||
            !make_output(run, number, each.shape, &tensor))
            return false;
        if (tensor.bytes &&
            !succeeded(run,
                       anyrnn_weights_get(posed->layer->layer, &each.piece, params.data,
                                          params.bytes, tensor.data, tensor.bytes, &run->error)))
            return false;
    }
    return true;
}

/* A matrix may also come flat, as TensorFlow's own kernel allows. */
static bool get_entry(op_run *run, const shared_layer *of, int number, entry *each, array *tensor)
{
    *tensor = get_input(run, SIZES + number);
    return locate(run, of, number, each) &&
           (has_shape(*tensor, SHAPE(each->piece.rows * each->piece.columns)) ||
            check_shape(run, each->name, *tensor, each->shape));
}

bool canonical_to_params(op_run *run, problem *posed)
{
    if (!acquire_sized_layer(run, posed) || !check_counts(run, &posed->layer->options))
        return false;
    const anyrnn_layer *layer = posed->layer->layer;
    int count = tf.NumInputs(run->context) - SIZES;
    entry each;
    array tensor, params;
    /* Checked first, since wrong sizes could ask for any amount of memory. */
    for (int number = 0; number < count; number++)
        if (!get_entry(run, posed->layer, number, &each, &tensor))
            return false;
    if (!make_output(run, 0, SHAPE(anyrnn_layer_parameter_elements(layer)), &params))
        return false;
    for (int number = 0; number < count; number++) {
        if (!get_entry(run, posed->layer, number, &each, &tensor))
            return false;
        if (tensor.bytes &&
            !succeeded(run, anyrnn_weights_set(layer, &each.piece, tensor.data, tensor.bytes,
                                               params.data, params.bytes, &run->error)))
            return false;
    }
    return true;
}
