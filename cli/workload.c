/* workload.c: the arrays and the calls behind a shape. */
#include "workload.h"

#include "buffer.h"
#include "program.h"
#include "timing.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ARRAYS = 8, CACHE_LINE = 64, MOST_SOURCE_BYTES = 1 << 20 };

struct workload {
    shape shape;
    anyrnn_type type;
    anyrnn_tape *tape;           /* NULL for inference */
    const device_arrays *arrays; /* NULL for host arrays */
    void *blocks[MOST_ARRAYS];
    size_t block_count;

    anyrnn_layer_options options;
    const void *parameters;
    anyrnn_stream *stream;
    anyrnn_layer *layer;
    anyrnn_layer_info widths;
    int64_t *lengths;
    anyrnn_call call;
    anyrnn_gradients gradients;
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
    size_t bytes = rows * width * float_type_bytes(work->type);
    return work->arrays ? work->arrays->copy(work->arrays->device, values, bytes) : values;
}

static void *new_sequence(workload *work, int64_t width)
{
    return new_array(work, work->shape.steps * work->shape.batch, width, 1);
}

static void *new_weights(workload *work, int64_t count)
{
    return new_array(work, count, 1, 1 / sqrtf((float)work->shape.hidden));
}

static void *new_state(workload *work, int64_t width)
{
    const shape *of = &work->shape;
    return new_array(work, of->layers * of->directions * of->batch, width, 0);
}

/* Returns the length of the text, which the caller frees. */
static int64_t read_source(const char *path, char **text)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        die(EXIT_USAGE, "can't open %s: %s", path, strerror(errno));
    *text = allocate(MOST_SOURCE_BYTES + 2, 1);
    size_t length = fread(*text, 1, MOST_SOURCE_BYTES + 1, file);
    if (ferror(file))
        die(EXIT_USAGE, "can't read %s: %s", path, strerror(errno));
    if (length > MOST_SOURCE_BYTES)
        die(EXIT_USAGE, "%s is too long, expected at most %d bytes", path, MOST_SOURCE_BYTES);
    fclose(file);
    return (int64_t)length;
}

static anyrnn_function *parse_cell(const char *name_or_path)
{
    anyrnn_error error;
    anyrnn_function *function;
    char *read = NULL;
    anyrnn_source source = {.size = sizeof source, .file = name_or_path};
    if (anyrnn_cell_source(name_or_path, &source.text, NULL) != ANYRNN_OK) {
        source.length = read_source(name_or_path, &read);
        source.text = read;
    }
    require(anyrnn_function_parse(&source, &function, &error), &error);
    free(read);
    return function;
}

static void create_layer(anyrnn_device *device, workload *work)
{
    const shape *of = &work->shape;
    anyrnn_error error;
    anyrnn_function *function = of->kind->tile ? parse_cell(of->kind->tile) : NULL;
    work->options = (anyrnn_layer_options){
        .size = sizeof work->options,
        .cell = of->kind->cell,
        .type = work->type,
        .input_size = of->input,
        .hidden_size = of->hidden,
        .layers = (int32_t)of->layers,
        .direction = of->directions == 2 ? ANYRNN_BIDIRECTIONAL : ANYRNN_FORWARD,
        .function = function,
    };
    require(anyrnn_layer_create(device, &work->options, &work->layer, &error), &error);
    anyrnn_function_destroy(function); /* the layer keeps it */
    work->widths.size = sizeof work->widths;
    require(anyrnn_layer_describe(work->layer, &work->widths, &error), &error);
    void *parameters = new_weights(work, anyrnn_layer_parameter_elements(work->layer));
    if (function) /* its numbers may run away from any others */
        require(anyrnn_layer_initialize(work->layer, parameters, 1, &error), &error);
    work->parameters = parameters;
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
    work->call.output = new_sequence(work, work->widths.output_width);
    if (of->carried)
        work->call.initial_hidden = work->call.final_hidden =
            new_state(work, work->widths.hidden_width);
    if (of->carried && work->widths.cell_width > 0)
        work->call.initial_cell = work->call.final_cell = new_state(work, work->widths.cell_width);
    if (of->training) {
        work->gradients.size = sizeof work->gradients;
        work->gradients.output = new_sequence(work, work->widths.output_width);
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
    if (work->arrays)
        work->arrays->wait(work->arrays->device);
}

workload *workload_create(anyrnn_device *device, const shape *of, anyrnn_type type)
{
    workload *work = allocate(1, sizeof *work);
    work->shape = *of;
    work->type = type;
    anyrnn_error error;
    if (of->training)
        require(anyrnn_tape_create(&work->tape, &error), &error);
    create_layer(device, work);
    return work;
}

void workload_destroy(workload *work)
{
    anyrnn_stream_destroy(work->stream);
    anyrnn_layer_destroy(work->layer);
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
    require(anyrnn_layer_explain(work->layer, &work->call, &report, &error), &error);
    return report;
}

double workload_weights(const workload *work)
{
    double weights = 0;
    const anyrnn_parameter *each;
    for (int64_t i = 0; (each = anyrnn_layer_parameter(work->layer, i)); i++)
        weights += each->rank == 2 ? (double)(each->sizes[0] * each->sizes[1]) : 0;
    return weights;
}

double workload_time(workload *work, double seconds)
{
    give_layer_arrays(work);
    return median_call_seconds(call_layer, work, seconds);
}

static void call_stream(void *context)
{
    const workload *work = context;
    anyrnn_error error;
    require(anyrnn_stream_run(work->stream, work->call.steps, work->call.input, work->call.output,
                              &error),
            &error);
}

call_times workload_time_stream(workload *work, const anyrnn_network_options *options,
                                double seconds)
{
    anyrnn_error error;
    anyrnn_network *network;
    require(anyrnn_network_create(&work->options, work->parameters, options, &network, &error),
            &error);
    require(anyrnn_stream_create(network, &work->stream, &error), &error);
    anyrnn_network_destroy(network);
    give_layer_arrays(work);
    return time_each_call(call_stream, work, seconds);
}

double workload_time_on_device(workload *work, double seconds, const device_arrays *arrays)
{
    static const anyrnn_launch launch = {.size = sizeof launch};
    size_t bytes = anyrnn_layer_parameter_elements(work->layer) * float_type_bytes(work->type);
    if (work->call.parameters)
        work->call.parameters = arrays->copy(arrays->device, work->call.parameters, bytes);
    work->call.launch = &launch;
    work->arrays = arrays;
    return workload_time(work, seconds);
}
