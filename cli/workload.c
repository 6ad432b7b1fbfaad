/* workload.c: the arrays and the calls behind a shape, for a layer or for the layer-norm graph. */
#include "workload.h"

#include "buffer.h"
#include "layernorm_lstm.h"
#include "program.h"
#include "timing.h"

#include <math.h>
#include <stdlib.h>

enum { VARIABLES = LAYERNORM_LSTM_VARIABLES, MOST_ARRAYS = 4 + 2 * VARIABLES, CACHE_LINE = 64 };

struct workload {
    shape shape;
    anyrnn_type type;
    anyrnn_tape *tape; /* NULL for inference */
    void *blocks[MOST_ARRAYS];
    size_t block_count;

    /* Either a layer... */
    anyrnn_layer *layer;
    int64_t *lengths;
    anyrnn_call call;
    anyrnn_gradients gradients;

    /* ...or a program, with the lists of layernorm_lstm.h. */
    anyrnn_program *program;
    int64_t dimensions[2];
    const void *inputs[2];
    void *variables[VARIABLES], *outputs[1], *deferred[1 + VARIABLES];
};

static void fill_random(test_buffer array, float bound)
{
    enum { CHUNK = 1024 };
    float drawn[CHUNK];
    double values[CHUNK];
    for (size_t first = 0; first < array.count; first += CHUNK) {
        size_t count = array.count - first < CHUNK ? array.count - first : CHUNK;
        fill_uniform(drawn, count, bound);
        for (size_t i = 0; i < count; i++)
            values[i] = drawn[i];
        char *start = (char *)array.data + first * float_type_bytes(array.type);
        buffer_fill((test_buffer){array.type, count, start}, values);
    }
}

/* Random values from +-`bound`, aligned as a framework's tensors are. */
static void *new_array(workload *work, int64_t rows, int64_t width, float bound)
{
    char *block = allocate(rows + CACHE_LINE / width + 1, width * float_type_bytes(work->type));
    work->blocks[work->block_count++] = block;
    char *values = block + -(uintptr_t)block % CACHE_LINE;
    fill_random((test_buffer){work->type, rows * width, values}, bound);
    return values;
}

static void *new_sequence(workload *work, int64_t width)
{
    return new_array(work, work->shape.steps * work->shape.batch, width, 1);
}

static void *new_weights(workload *work, int64_t count)
{
    return new_array(work, count, 1, 1 / sqrtf((float)work->shape.hidden));
}

static void *new_state(workload *work)
{
    const shape *of = &work->shape;
    return new_array(work, of->layers * of->directions * of->batch, of->hidden, 0);
}

static void create_layer(anyrnn_device *device, workload *work)
{
    const shape *of = &work->shape;
    anyrnn_error error;
    anyrnn_layer_options options = {
        .size = sizeof options,
        .cell = of->kind->cell,
        .type = work->type,
        .input_size = of->input,
        .hidden_size = of->hidden,
        .layers = (int32_t)of->layers,
        .direction = of->directions == 2 ? ANYRNN_BIDIRECTIONAL : ANYRNN_FORWARD,
    };
    require(anyrnn_layer_create(device, &options, &work->layer, &error), &error);
    void *parameters = new_weights(work, anyrnn_layer_parameter_elements(work->layer));
    if (!of->training)
        require(anyrnn_layer_freeze(work->layer, parameters, &error), &error);
    work->lengths = of->ragged ? shape_lengths(of) : NULL;
    work->call = (anyrnn_call){
        .size = sizeof work->call,
        .steps = of->steps,
        .batch = of->batch,
        .parameters = of->training ? parameters : NULL,
        .lengths = work->lengths,
        .training = of->training,
        .tape = work->tape,
    };
}

static void give_layer_arrays(workload *work)
{
    const shape *of = &work->shape;
    work->call.input = new_sequence(work, of->input);
    work->call.output = new_sequence(work, of->directions * of->hidden);
    if (of->carried)
        work->call.initial_hidden = work->call.final_hidden = new_state(work);
    if (of->carried && of->kind->cell == ANYRNN_LSTM)
        work->call.initial_cell = work->call.final_cell = new_state(work);
    if (of->training) {
        work->gradients.size = sizeof work->gradients;
        work->gradients.output = new_sequence(work, of->directions * of->hidden);
        work->gradients.input = new_sequence(work, of->input);
        work->gradients.parameters =
            new_weights(work, anyrnn_layer_parameter_elements(work->layer));
    }
}

static void call_layer(void *context)
{
    const workload *work = context;
    anyrnn_error error;
    require(anyrnn_layer_forward(work->layer, &work->call, &error), &error);
    if (work->tape)
        require(anyrnn_layer_backward(work->layer, &work->call, &work->gradients, &error), &error);
}

static void create_program(anyrnn_device *device, workload *work)
{
    const shape *of = &work->shape;
    anyrnn_error error;
    require(layernorm_lstm_compile(device, work->type, of->input, of->hidden, of->training,
                                   &work->program, &error),
            &error);
    work->dimensions[0] = of->steps;
    work->dimensions[1] = of->batch;
}

static void give_program_arrays(workload *work)
{
    const shape *of = &work->shape;
    int64_t sums = 4 * of->hidden;
    const int64_t counts[VARIABLES] = {
        sums * of->input, sums * of->hidden, sums, sums, sums, sums, of->hidden, of->hidden,
    };
    for (int i = 0; i < VARIABLES; i++) {
        work->variables[i] = new_weights(work, counts[i]);
        work->deferred[1 + i] = new_weights(work, counts[i]);
    }
    work->inputs[0] = new_sequence(work, of->input);
    work->inputs[1] = new_sequence(work, of->hidden);
    work->outputs[0] = new_sequence(work, of->hidden);
    work->deferred[0] = new_sequence(work, of->input);
}

static anyrnn_run program_run(const workload *work)
{
    return (anyrnn_run){
        .size = sizeof(anyrnn_run),
        .dimensions = work->dimensions,
        .inputs = work->inputs,
        .variables = work->variables,
        .outputs = work->outputs,
        .tape = work->tape,
    };
}

static void call_program(void *context)
{
    const workload *work = context;
    anyrnn_error error;
    anyrnn_run run = program_run(work);
    require(anyrnn_program_run(work->program, &run, &error), &error);
    run.outputs = work->deferred;
    if (work->tape)
        require(anyrnn_program_resume(work->program, &run, &error), &error);
}

workload *workload_create(anyrnn_device *device, const shape *of, anyrnn_type type)
{
    workload *work = allocate(1, sizeof *work);
    work->shape = *of;
    work->type = type;
    anyrnn_error error;
    if (of->training)
        require(anyrnn_tape_create(&work->tape, &error), &error);
    (of->kind->normed ? create_program : create_layer)(device, work);
    return work;
}

void workload_destroy(workload *work)
{
    anyrnn_layer_destroy(work->layer);
    anyrnn_program_destroy(work->program);
    anyrnn_tape_destroy(work->tape);
    for (size_t i = 0; i < work->block_count; i++)
        free(work->blocks[i]);
    free(work->lengths);
    free(work);
}

anyrnn_report workload_explain(const workload *work, void (*print)(void *, const char *))
{
    anyrnn_error error;
    anyrnn_report report = {.size = sizeof report, .print = print};
    anyrnn_run run = program_run(work);
    require(work->layer ? anyrnn_layer_explain(work->layer, &work->call, &report, &error)
                        : anyrnn_program_explain(work->program, &run, &report, &error),
            &error);
    return report;
}

double workload_time(workload *work, double seconds)
{
    (work->layer ? give_layer_arrays : give_program_arrays)(work);
    return median_call_seconds(work->layer ? call_layer : call_program, work, seconds);
}
