/* expected.c: what a caller should get, from the float64 reference and none of the library. */
#include "caller.h"

#include "reference/reference.h"

#include <math.h>

int miopen_id(const caller *the, int id)
{
    static const int lstm[] = {0, 1, 3, 2}, gru[] = {1, 0, 2};
    int gate = id % the->gates;
    return id - gate + (the->gates == 4 ? lstm[gate] : the->gates == 3 ? gru[gate] : 0);
}

/* Walks the buffer: all matrices and then all biases; in each layer, the input's gates of both
 * directions and then the state's. */
gate_place miopen_place(const caller *the, int layer, int id, bool is_bias)
{
    const rnn_case *is = &the->is;
    int per_layer = 2 * is->directions * the->gates;
    gate_place place = {0};
    for (int piece = 0; piece < 2 * is->layers * per_layer; piece++) {
        bool bias = piece >= is->layers * per_layer;
        int depth = piece / per_layer % is->layers;
        int of_state = piece % per_layer / (is->directions * the->gates);
        int direction = piece / the->gates % is->directions;
        int width = bias              ? !is->no_bias
                    : of_state        ? is->hidden
                    : depth > 0       ? is->directions * is->hidden
                    : is->skips_input ? 0
                                      : is->input;
        place = (gate_place){place.offset + place.count, (size_t)is->hidden * width};
        if (bias == is_bias && depth * is->directions + direction == layer &&
            of_state * the->gates + piece % the->gates == id)
            break;
    }
    return place;
}

/* ---- A caller's arrays, as the reference has them */

typedef struct doubles {
    double *values; /* NULL if the caller's array is */
    size_t count;
} doubles;

static doubles widen_state(const caller *the, test_heap *heap, const float *state)
{
    doubles made = {state ? heap_doubles(heap, NULL, the->state_count) : NULL, the->state_count};
    for (size_t i = 0; state && i < made.count; i++)
        made.values[i] = state[i];
    return made;
}

static doubles widen_steps(const caller *the, test_heap *heap, const float *steps, size_t width)
{
    size_t step_size = the->batch * width;
    doubles made = {heap_doubles(heap, NULL, the->steps * step_size), the->steps * step_size};
    for (int step = 0; step < the->steps; step++)
        for (size_t i = 0; i < the->is.rows[the->is.is_padded ? 0 : step] * width; i++)
            made.values[step * step_size + i] = *steps++;
    return made;
}

static doubles widen_weights(const caller *the, test_heap *heap, parameter_table table,
                             const float *w)
{
    doubles made = {heap_doubles(heap, NULL, table.elements), table.elements};
    for (const reference_parameter *each = table.entries; each < table.entries + table.count;
         each++) {
        bool of_state = each->kind == WEIGHT_HH || each->kind == BIAS_HH;
        double *next = made.values + each->offset;
        for (int gate = 0; gate < the->gates; gate++) {
            gate_place place =
                miopen_place(the, (int)each->state_index,
                             miopen_id(the, of_state * the->gates + gate), each->rank == 1);
            for (size_t i = 0; i < place.count; i++)
                *next++ = w[place.offset + i];
        }
    }
    return made;
}

static void assert_near(const char *name, doubles found, const double *expected, double tolerance)
{
    double error = 0, norm = 0;
    for (size_t i = 0; found.values && i < found.count; i++) {
        error += pow(found.values[i] - expected[i], 2);
        norm += pow(expected[i], 2);
    }
    if (!(sqrt(error) <= tolerance * sqrt(norm)))
        fail_test("%s is off by %g in %g", name, sqrt(error), sqrt(norm));
}

static anyrnn_layer_options options_of(const rnn_case *is)
{
    static const anyrnn_cell cells[] = {ANYRNN_RNN_RELU, ANYRNN_RNN_TANH, ANYRNN_LSTM, ANYRNN_GRU};
    return (anyrnn_layer_options){.size = sizeof(anyrnn_layer_options),
                                  .cell = cells[is->mode],
                                  .input_size = is->input,
                                  .hidden_size = is->hidden,
                                  .layers = is->layers,
                                  .direction =
                                      is->directions == 2 ? ANYRNN_BIDIRECTIONAL : ANYRNN_FORWARD,
                                  .biases = is->no_bias ? ANYRNN_NO_BIAS : ANYRNN_BOTH_BIASES,
                                  .skip_input = is->skips_input,
                                  .dropout = is->dropout};
}

static const int64_t *lengths_of(const caller *the, test_heap *heap)
{
    int64_t *lengths = heap_allocate(heap, the->batch, sizeof *lengths);
    for (int step = 0; step < the->steps; step++)
        for (int row = 0; row < the->is.rows[step]; row++)
            lengths[row]++;
    return lengths;
}

static void assert_correct(const caller *the, bool trains)
{
    test_heap storage = {0}, *heap = &storage;
    anyrnn_layer_options options = options_of(&the->is);
    parameter_table table = reference_parameters(&options, heap);
    bool is_lstm = the->is.mode == miopenLSTM;
    size_t width = (size_t)the->is.directions * the->is.hidden;
    size_t tokens = (size_t)the->steps * the->batch;
    anyrnn_call call = {.steps = the->steps,
                        .batch = the->batch,
                        .lengths = lengths_of(the, heap),
                        .training = trains,
                        .seed = the->is.seed,
                        .input = widen_steps(the, heap, the->x, the->is.input).values,
                        .parameters = widen_weights(the, heap, table, the->w).values,
                        .initial_hidden = widen_state(the, heap, the->hx).values,
                        .initial_cell = widen_state(the, heap, is_lstm ? the->cx : NULL).values,
                        .output = heap_doubles(heap, NULL, tokens * width),
                        .final_hidden = heap_doubles(heap, NULL, the->state_count),
                        .final_cell = heap_doubles(heap, NULL, the->state_count)};
    anyrnn_gradients d = {.output = widen_steps(the, heap, the->dy, width).values,
                          .final_hidden = widen_state(the, heap, the->dhy).values,
                          .final_cell = widen_state(the, heap, is_lstm ? the->dcy : NULL).values,
                          .input = heap_doubles(heap, NULL, tokens * the->is.input),
                          .initial_hidden = heap_doubles(heap, NULL, the->state_count),
                          .initial_cell = heap_doubles(heap, NULL, the->state_count),
                          .parameters = heap_doubles(heap, NULL, table.elements)};
    reference_layer(&options, &call, &d);

    assert_near("y", widen_steps(the, heap, the->y, width), call.output, 1e-5);
    assert_near("hy", widen_state(the, heap, the->hy), call.final_hidden, 1e-5);
    assert_near("cy", widen_state(the, heap, is_lstm ? the->cy : NULL), call.final_cell, 1e-5);
    if (trains) {
        assert_near("dx", widen_steps(the, heap, the->dx, the->is.input), d.input, 1e-4);
        assert_near("dhx", widen_state(the, heap, the->dhx), d.initial_hidden, 1e-4);
        assert_near("dcx", widen_state(the, heap, is_lstm ? the->dcx : NULL), d.initial_cell, 1e-4);
        assert_near("dw", widen_weights(the, heap, table, the->dw), d.parameters, 1e-4);
    }
    heap_release(heap);
}

void assert_outputs_correct(const caller *the)
{
    assert_correct(the, false);
}

void assert_all_correct(const caller *the)
{
    assert_correct(the, true);
}
