/* char_lm.c: trains a character model on text files, then writes a sample.
 *
 *   bytes -> embedding -> two LSTM layers -> softmax over the next byte
 *
 * The LSTM is a layer. The embedding, the softmax head and Adam are three small graphs.
 */
#include "char_lm_text.h"

#include <anyrnn/anyrnn.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { EMBEDDING = 32, HIDDEN = 192, LAYERS = 2, STEPS = 32, BATCH = 32 };
/* Training ends after this long, or sooner on a small text, which it would learn by heart. */
enum { MOST_SECONDS = 30, MOST_PASSES = 14, SAMPLE_BYTES = 600 };
static const double peak_rate = 0.008, weight_decay = 0.5, dropout = 0.25, temperature = 0.7;
static const double mean_decay = 0.9, square_decay = 0.99;

static anyrnn_error error;
static anyrnn_device *device;

static void check(anyrnn_status status)
{
    if (status != ANYRNN_OK)
        die("anyrnn", error.message);
}

/* In (0, 1). */
static double uniform(void)
{
    return (rand() + 0.5) / (RAND_MAX + 1.0);
}

/* ---- The graphs. A run's lists follow the order in which these declare things. */

static anyrnn_graph *new_graph(void)
{
    anyrnn_graph *graph = NULL;
    check(anyrnn_graph_create(ANYRNN_FLOAT32, &graph, &error));
    return graph;
}

/* Any mistake made while building the graph is reported here. */
static anyrnn_program *compile(anyrnn_graph *graph, anyrnn_program_options options)
{
    anyrnn_program *program = NULL;
    options.size = sizeof options;
    check(anyrnn_program_compile(device, graph, &options, &program, &error));
    anyrnn_graph_destroy(graph);
    return program;
}

static anyrnn_value *scale(anyrnn_graph *graph, double factor, anyrnn_value *x)
{
    return anyrnn_multiply(graph, anyrnn_number(graph, factor), x);
}

/* Running gives x. Resuming gives the table's gradient, once that of x is known. */
static anyrnn_program *compile_embedding(void)
{
    anyrnn_graph *graph = new_graph();
    int64_t count = anyrnn_dimension(graph, "count");
    anyrnn_value *bytes = anyrnn_input(graph, "bytes", ANYRNN_INT32, ANYRNN_SHAPE(count));
    anyrnn_value *dx = anyrnn_input(graph, "dx", ANYRNN_FLOAT32, ANYRNN_SHAPE(count, EMBEDDING));
    anyrnn_value *table = anyrnn_variable(graph, "table", ANYRNN_SHAPE(BYTES, EMBEDDING));
    anyrnn_value *x = anyrnn_gather(graph, table, bytes);
    anyrnn_value *gradient = NULL;
    anyrnn_differentiate(graph, &x, &dx, 1, &table, &gradient, 1);
    anyrnn_program_options options = {
        .outputs = &x, .output_count = 1, .deferred = &gradient, .deferred_count = 1};
    return compile(graph, options);
}

/* Gives the logits, the mean cross-entropy, and its gradients by y, the weight and the bias. */
static anyrnn_program *compile_head(void)
{
    anyrnn_graph *graph = new_graph();
    int64_t count = anyrnn_dimension(graph, "count");
    anyrnn_value *y = anyrnn_input(graph, "y", ANYRNN_FLOAT32, ANYRNN_SHAPE(count, HIDDEN));
    anyrnn_value *targets = anyrnn_input(graph, "targets", ANYRNN_INT32, ANYRNN_SHAPE(count, 1));
    anyrnn_value *weight = anyrnn_variable(graph, "weight", ANYRNN_SHAPE(BYTES, HIDDEN));
    anyrnn_value *bias = anyrnn_variable(graph, "bias", ANYRNN_SHAPE(BYTES));

    anyrnn_value *logits = anyrnn_add(graph, anyrnn_linear(graph, y, weight), bias);
    anyrnn_value *largest = anyrnn_reduce(graph, ANYRNN_MAX, logits, -1);
    logits = anyrnn_subtract(graph, logits, anyrnn_unary(graph, ANYRNN_DETACH, largest));
    anyrnn_value *odds = anyrnn_unary(graph, ANYRNN_EXP, logits);
    anyrnn_value *total = anyrnn_reduce(graph, ANYRNN_SUM, odds, -1);
    anyrnn_value *one_hot = anyrnn_binary(graph, ANYRNN_EQUAL, targets, anyrnn_range(graph, BYTES));
    anyrnn_value *hit =
        anyrnn_reduce(graph, ANYRNN_SUM, anyrnn_multiply(graph, one_hot, logits), -1);
    anyrnn_value *losses = anyrnn_subtract(graph, anyrnn_unary(graph, ANYRNN_LOG, total), hit);
    anyrnn_value *sum = anyrnn_reduce(graph, ANYRNN_SUM, losses, 0);
    anyrnn_value *loss = anyrnn_divide(graph, sum, anyrnn_count(graph, count));

    anyrnn_value *outputs[5] = {logits, loss};
    anyrnn_differentiate(graph, &loss, NULL, 1, (anyrnn_value *[]){y, weight, bias}, outputs + 2,
                         3);
    return compile(graph, (anyrnn_program_options){.outputs = outputs, .output_count = 5});
}

static anyrnn_value *blend(anyrnn_graph *graph, double decay, anyrnn_value *old, anyrnn_value *x)
{
    return anyrnn_add(graph, scale(graph, decay, old), scale(graph, 1 - decay, x));
}

/* Adam with decoupled weight decay, over all `count` parameters. Bias correction is in the rate. */
static anyrnn_program *compile_adam(int64_t count)
{
    anyrnn_graph *graph = new_graph();
    anyrnn_value *gradient = anyrnn_input(graph, "gradient", ANYRNN_FLOAT32, ANYRNN_SHAPE(count));
    anyrnn_value *rate = anyrnn_input(graph, "rate", ANYRNN_FLOAT64, 0, NULL);
    anyrnn_value *values = anyrnn_variable(graph, "values", ANYRNN_SHAPE(count));
    anyrnn_value *mean = anyrnn_variable(graph, "mean", ANYRNN_SHAPE(count));
    anyrnn_value *square = anyrnn_variable(graph, "square", ANYRNN_SHAPE(count));

    anyrnn_value *squared = anyrnn_multiply(graph, gradient, gradient);
    anyrnn_value *next_mean = blend(graph, mean_decay, mean, gradient);
    anyrnn_value *next_square = blend(graph, square_decay, square, squared);
    anyrnn_value *root = anyrnn_unary(graph, ANYRNN_SQRT, next_square);
    anyrnn_value *step =
        anyrnn_divide(graph, next_mean, anyrnn_add(graph, root, anyrnn_number(graph, 1e-8)));
    step = anyrnn_add(graph, step, scale(graph, weight_decay, values));
    anyrnn_value *next_values = anyrnn_subtract(graph, values, anyrnn_multiply(graph, rate, step));

    anyrnn_update updates[] = {{values, next_values}, {mean, next_mean}, {square, next_square}};
    return compile(graph, (anyrnn_program_options){.updates = updates, .update_count = 3});
}

/* ---- The model */

/* Back to back, so that Adam sees one array. */
typedef struct parameters {
    float table[BYTES * EMBEDDING], weight[BYTES * HIDDEN], bias[BYTES], lstm[];
} parameters;

typedef struct state {
    float hidden[LAYERS * BATCH * HIDDEN], cell[LAYERS * BATCH * HIDDEN];
} state;

typedef struct model {
    anyrnn_layer *lstm;
    anyrnn_program *embedding, *head, *adam;
    anyrnn_tape *embedding_tape, *lstm_tape;
    parameters *values, *gradients, *mean, *square;
    uint64_t updates;

    /* The arrays of one call: [steps, batch, width], with up to STEPS and BATCH. */
    int32_t bytes[STEPS * BATCH], targets[STEPS * BATCH];
    float x[STEPS * BATCH * EMBEDDING], dx[STEPS * BATCH * EMBEDDING];
    float y[STEPS * BATCH * HIDDEN], dy[STEPS * BATCH * HIDDEN];
    state before, after;
} model;

static void create_model(model *net, const float *unigrams)
{
    anyrnn_layer_options options = {
        .size = sizeof options,
        .cell = ANYRNN_LSTM,
        .input_size = EMBEDDING,
        .hidden_size = HIDDEN,
        .layers = LAYERS,
        .dropout = dropout,
    };
    check(anyrnn_layer_create(device, &options, &net->lstm, &error));
    size_t count = sizeof(parameters) / sizeof(float) + anyrnn_layer_parameter_elements(net->lstm);
    net->embedding = compile_embedding();
    net->head = compile_head();
    net->adam = compile_adam((int64_t)count);
    check(anyrnn_tape_create(&net->embedding_tape, &error));
    check(anyrnn_tape_create(&net->lstm_tape, &error));
    parameters **arrays[] = {&net->values, &net->gradients, &net->mean, &net->square};
    for (int i = 0; i < 4; i++)
        *arrays[i] = allocated(calloc(count, sizeof(float)));

    check(anyrnn_layer_initialize(net->lstm, net->values->lstm, /* seed */ 1, &error));
    for (int i = 0; i < BYTES * EMBEDDING; i++)
        net->values->table[i] = (float)(2 * uniform() - 1);
    for (int i = 0; i < BYTES * HIDDEN; i++)
        net->values->weight[i] = (float)((2 * uniform() - 1) / sqrt(HIDDEN));
    memcpy(net->values->bias, unigrams, sizeof net->values->bias);
}

static void destroy_model(model *net)
{
    anyrnn_layer_destroy(net->lstm);
    anyrnn_program_destroy(net->embedding);
    anyrnn_program_destroy(net->head);
    anyrnn_program_destroy(net->adam);
    anyrnn_tape_destroy(net->embedding_tape);
    anyrnn_tape_destroy(net->lstm_tape);
    free(net->values);
    free(net->gradients);
    free(net->mean);
    free(net->square);
}

/* Reads net->bytes, going on from the last call's state, and returns the loss on net->targets.
 * Fills `logits` and `gradients` unless they are NULL. */
static float run_model(model *net, int64_t steps, int64_t batch, float *logits,
                       parameters *gradients)
{
    float loss = 0;
    int64_t count = steps * batch;
    anyrnn_run embedding = {
        .size = sizeof embedding,
        .dimensions = &count,
        .inputs = (const void *[]){net->bytes, net->dx},
        .variables = (void *[]){net->values->table},
        .outputs = (void *[]){net->x},
        .tape = net->embedding_tape,
    };
    anyrnn_call lstm = {
        .size = sizeof lstm,
        .steps = steps,
        .batch = batch,
        .input = net->x,
        .output = net->y,
        .parameters = net->values->lstm,
        .initial_hidden = net->before.hidden,
        .initial_cell = net->before.cell,
        .final_hidden = net->after.hidden,
        .final_cell = net->after.cell,
        .training = gradients != NULL,
        .seed = net->updates,
        .tape = gradients ? net->lstm_tape : NULL,
    };
    anyrnn_run head = {
        .size = sizeof head,
        .dimensions = &count,
        .inputs = (const void *[]){net->y, net->targets},
        .variables = (void *[]){net->values->weight, net->values->bias},
        .outputs = gradients
                       ? (void *[]){logits, &loss, net->dy, gradients->weight, gradients->bias}
                       : (void *[]){logits, &loss, NULL, NULL, NULL},
    };
    net->before = net->after;
    check(anyrnn_program_run(net->embedding, &embedding, &error));
    check(anyrnn_layer_forward(net->lstm, &lstm, &error));
    check(anyrnn_program_run(net->head, &head, &error));
    if (gradients) {
        anyrnn_gradients through = {.size = sizeof through,
                                    .output = net->dy,
                                    .input = net->dx,
                                    .parameters = gradients->lstm};
        check(anyrnn_layer_backward(net->lstm, &lstm, &through, &error));
        embedding.outputs = (void *[]){gradients->table};
        check(anyrnn_program_resume(net->embedding, &embedding, &error));
    }
    return loss;
}

static void update_model(model *net, double rate)
{
    double updates = (double)++net->updates;
    rate *= sqrt(1 - pow(square_decay, updates)) / (1 - pow(mean_decay, updates));
    anyrnn_run run = {
        .size = sizeof run,
        .inputs = (const void *[]){net->gradients, &rate},
        .variables = (void *[]){net->values, net->mean, net->square},
    };
    check(anyrnn_program_run(net->adam, &run, &error));
}

/* The rows start evenly spaced around the text; each loads `steps` bytes from `offset` on. */
static void load_batch(model *net, text from, size_t offset, size_t steps, size_t batch)
{
    for (size_t i = 0; i < steps * batch; i++) {
        size_t at = i % batch * (from.length / batch) + offset + i / batch;
        net->bytes[i] = from.bytes[at % from.length];
        net->targets[i] = from.bytes[(at + 1) % from.length];
    }
}

/* ---- Training, testing and sampling */

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* One line that rewrites itself on a terminal; elsewhere, a line for each tenth. */
static void show_progress(double before, double done, double loss, double speed)
{
    bool terminal = isatty(STDOUT_FILENO);
    double marks = terminal ? 100 : 10;
    if (floor(before * marks) == floor(done * marks))
        return;
    printf("[%-30.*s] %3d%%  loss %.2f  %6.0f characters/s%c", (int)(30 * done),
           "##############################", (int)(100 * done), loss, speed,
           terminal && done < 1 ? '\r' : '\n');
    fflush(stdout);
}

static void train(model *net, text on)
{
    double start = now();
    double loss = 0;
    double done = 0;
    for (size_t offset = 0; done < 1; offset += STEPS) {
        load_batch(net, on, offset, STEPS, BATCH);
        float latest = run_model(net, STEPS, BATCH, NULL, net->gradients);
        update_model(net, peak_rate * fmin(1, 2 * (1 - done)));
        loss += (latest - loss) / fmin((double)net->updates, 20);

        double before = done;
        double seconds = now() - start;
        double seen = (double)net->updates * STEPS * BATCH;
        done = fmin(1, fmax(seconds / MOST_SECONDS, seen / (double)on.length / MOST_PASSES));
        show_progress(before, done, loss, seen / seconds);
    }
}

/* Both losses are in nats a byte, over the same bytes. */
static void report_loss(model *net, text on, const float *unigrams)
{
    memset(&net->after, 0, sizeof net->after);
    size_t rows = on.length / BLOCK < BATCH ? on.length / BLOCK : BATCH;
    size_t calls = on.length / rows / STEPS;
    double loss = 0;
    double unigram = 0;
    for (size_t call = 0; call < calls; call++) {
        load_batch(net, on, call * STEPS, STEPS, rows);
        loss += run_model(net, STEPS, (int64_t)rows, NULL, NULL);
        for (size_t i = 0; i < STEPS * rows; i++)
            unigram -= unigrams[net->targets[i]] / (double)(STEPS * rows);
    }
    printf("held-out loss %.2f (unigram %.2f)\n\n", loss / (double)calls, unigram / (double)calls);
}

static void write_sample(model *net)
{
    memset(&net->after, 0, sizeof net->after);
    int last = '\n';
    for (int written = 0, owed = 0; written < SAMPLE_BYTES || owed > 0; written++) {
        float logits[BYTES];
        net->bytes[0] = last;
        run_model(net, 1, 1, logits, NULL);
        /* The largest logit after adding Gumbel noise is a draw from the softmax. */
        double best = -INFINITY;
        for (int byte = 0; byte < BYTES; byte++) {
            double score = logits[byte] / temperature - log(-log(uniform()));
            if (score > best && may_follow(net->bytes[0], owed, byte)) {
                best = score;
                last = byte;
            }
        }
        owed = owed ? owed - 1 : continuation_bytes(last);
        putchar(last);
    }
    putchar('\n');
}

static anyrnn_device_info describe_device(void)
{
    anyrnn_device_info info = {.size = sizeof info};
    check(anyrnn_device_describe(device, &info, &error));
    return info;
}

/* The first GPU, unless ANYRNN_DEVICE names a device or there is none that works. */
static anyrnn_device_info open_device(void)
{
    anyrnn_device_options gpu = {.size = sizeof gpu,
                                 .name = getenv("ANYRNN_DEVICE") ? NULL : anyrnn_device_name(1)};
    if (gpu.name && anyrnn_device_open(&gpu, &device, &error) != ANYRNN_OK)
        printf("Not using %s: %s\n", gpu.name, error.message);
    if (!device || !describe_device().is_gpu) {
        anyrnn_device_close(device);
        check(anyrnn_device_open(NULL, &device, &error));
    }
    return describe_device();
}

int main(int count, char **words)
{
    if (count < 2 || strcmp(words[1], "--help") == 0) {
        fputs("Usage: char_lm FILE...\nTrains a character model on the files, then writes a "
              "sample.\n",
              count < 2 ? stderr : stdout);
        return count < 2 ? 2 : 0;
    }
    text training = read_text(words + 1, count - 1);
    text held_out = hold_out(&training);
    float unigrams[BYTES];
    count_unigrams(training, unigrams);

    anyrnn_device_info info = open_device();
    static model net;
    create_model(&net, unigrams);
    printf("Training %d LSTM layers of %d units on %zu bytes, for up to %d seconds, on %s (%s)\n",
           LAYERS, HIDDEN, training.length, MOST_SECONDS, info.name, info.description);
    train(&net, training);
    report_loss(&net, held_out, unigrams);
    write_sample(&net);
    destroy_model(&net);
    anyrnn_device_close(device);
    free(training.bytes);
    free(held_out.bytes);
    return 0;
}
