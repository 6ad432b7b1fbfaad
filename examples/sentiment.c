/* sentiment.c: trains a classifier on files of "sentence, tab, 0 or 1" lines.
 *
 *   words -> embedding -> bidirectional LSTM -> self-attention -> mean -> sigmoid
 *
 * The LSTM is a layer, and the rest is in sentiment.tile. The model, its gradient and Adam are
 * composed into one function, so a training step is one call and the parameters stay on the device.
 */
#include "sentiment_text.h"

#include <anyrnn/anyrnn.h>

#include <math.h>
#include <time.h>

enum { EMBEDDING = 100, HIDDEN = 64, BATCH = 32, PASSES = 4 };
/* Each length of batch is a program of its own, so there are only a few. */
enum { PADDING_UNIT = 16 };
enum { PARAMETERS = 11, LINE = 400 };

static const char tile_text[] = {
#include "sentiment.tile.inc"
};

static anyrnn_error error;
static anyrnn_device *device;

static void check(anyrnn_status status)
{
    if (status != ANYRNN_OK)
        die("anyrnn", error.message);
}

/* ---- The functions */

static anyrnn_function *parse(const char *entry)
{
    anyrnn_source source = {sizeof source, tile_text, .file = "sentiment.tile", .entry = entry};
    anyrnn_function *function;
    check(anyrnn_function_parse(&source, &function, &error));
    return function;
}

/* Gives up the parts' functions, which the composition keeps alive. */
static anyrnn_function *compose(const anyrnn_part *parts, int count, const char *outputs)
{
    anyrnn_composition composition = {sizeof composition, parts, count, outputs};
    anyrnn_function *function;
    check(anyrnn_function_compose(&composition, &function, &error));
    for (int i = 0; i < count; i++)
        anyrnn_function_destroy((anyrnn_function *)parts[i].function);
    return function;
}

static anyrnn_function *compose_model(const anyrnn_layer *lstm)
{
    anyrnn_layer_function_options ragged = {sizeof ragged, ANYRNN_BATCH_MAJOR, "lengths"};
    anyrnn_function *recurrence;
    check(anyrnn_layer_function(lstm, &ragged, &recurrence, &error));
    anyrnn_part parts[] = {
        {sizeof(anyrnn_part), .function = parse("embed")},
        {sizeof(anyrnn_part), recurrence, .wires = "input=Embedded lengths=Lengths output=States"},
        {sizeof(anyrnn_part), .function = parse("attend")},
        {sizeof(anyrnn_part), .function = parse("classify")},
    };
    return compose(parts, 4, "Loss Chances");
}

/* The gradient by each parameter P is dP. Adam keeps mean_P and square_P. */
static anyrnn_function *compose_step(const anyrnn_function *model, const char *const *names)
{
    anyrnn_part parts[1 + PARAMETERS];
    char list[LINE] = "", wires[PARAMETERS][LINE], updates[PARAMETERS][LINE];
    for (int i = 0; i < PARAMETERS; i++) {
        const char *p = names[i];
        snprintf(list + strlen(list), LINE - strlen(list), "%s ", p);
        snprintf(wires[i], LINE, "Value=%s Gradient=d%s Mean=mean_%s Square=square_%s", p, p, p, p);
        snprintf(updates[i], LINE, "NextValue=%s NextMean=mean_%s NextSquare=square_%s", p, p, p);
        parts[1 + i] = (anyrnn_part){sizeof *parts, parse("adam"), wires[i], updates[i]};
    }
    anyrnn_gradient_options options = {sizeof options, list, "Loss", .keep_results = 1};
    anyrnn_function *gradient;
    check(anyrnn_function_differentiate(model, &options, &gradient, &error));
    parts[0] = (anyrnn_part){sizeof *parts, .function = gradient};
    return compose(parts, 1 + PARAMETERS, "");
}

/* ---- The parameters */

typedef struct classifier {
    anyrnn_invoker *predict, *step;
} classifier;

static void bind_parameter(classifier net, const char *name, int32_t rank, const int64_t *sizes,
                           float *values)
{
    const char *prefixes[] = {"", "mean_", "square_"};
    for (int i = 0; i < 3; i++) {
        char full_name[LINE];
        snprintf(full_name, LINE, "%s%s", prefixes[i], name);
        anyrnn_array contents = {sizeof contents, ANYRNN_FLOAT32, rank, sizes, i ? NULL : values};
        anyrnn_tensor *tensor;
        check(anyrnn_tensor_create(device, &contents, &tensor, &error));
        check(anyrnn_invoker_bind(net.step, full_name, tensor, &error));
        if (i == 0)
            check(anyrnn_invoker_bind(net.predict, name, tensor, &error));
        anyrnn_tensor_destroy(tensor);
    }
}

static void bind_random(classifier net, const char *name, double bound, int32_t rank,
                        const int64_t *sizes)
{
    size_t count = (size_t)(sizes[0] * (rank == 2 ? sizes[1] : 1));
    float *values = allocated(malloc(count * sizeof *values));
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(bound * (2.0 * rand() / RAND_MAX - 1));
    bind_parameter(net, name, rank, sizes, values);
    free(values);
}

static classifier create_classifier(int64_t words)
{
    anyrnn_layer_options options = {.size = sizeof options,
                                    .cell = ANYRNN_LSTM,
                                    .input_size = EMBEDDING,
                                    .hidden_size = HIDDEN,
                                    .direction = ANYRNN_BIDIRECTIONAL};
    anyrnn_layer *lstm;
    check(anyrnn_layer_create(device, &options, &lstm, &error));
    const char *names[PARAMETERS] = {"Table", "Weight", "Bias"};
    for (int i = 3; i < PARAMETERS; i++)
        names[i] = anyrnn_layer_parameter(lstm, i - 3)->name;

    classifier net;
    anyrnn_function *model = compose_model(lstm);
    anyrnn_function *step = compose_step(model, names);
    check(anyrnn_invoker_create(device, model, &net.predict, &error));
    check(anyrnn_invoker_create(device, step, &net.step, &error));

    const int64_t width = (int64_t)2 * HIDDEN;
    bind_random(net, "Table", 0.1, ANYRNN_SHAPE(words, EMBEDDING));
    bind_random(net, "Weight", 1 / sqrt((double)width), ANYRNN_SHAPE(1, width));
    bind_random(net, "Bias", 1 / sqrt((double)width), ANYRNN_SHAPE(1));
    const anyrnn_parameter *each;
    for (int i = 0; (each = anyrnn_layer_parameter(lstm, i)); i++)
        bind_random(net, each->name, 1 / sqrt(HIDDEN), each->rank, each->sizes);

    anyrnn_function_destroy(step);
    anyrnn_function_destroy(model);
    anyrnn_layer_destroy(lstm);
    return net;
}

/* ---- Training and testing */

static void bind_array(anyrnn_invoker *to, const char *name, anyrnn_type type, int32_t rank,
                       const int64_t *sizes, void *data)
{
    anyrnn_array array = {sizeof array, type, rank, sizes, data};
    check(anyrnn_invoker_bind_array(to, name, &array, &error));
}

/* Runs on the sentences from `first` on. The last batch is filled up from the start. */
static void run_batch(anyrnn_invoker *invoker, sentences from, size_t first)
{
    int32_t words[BATCH * MOST_WORDS];
    int64_t lengths[BATCH];
    float labels[BATCH];
    int64_t steps = PADDING_UNIT;
    for (size_t row = 0; row < BATCH; row++) {
        lengths[row] = from.items[(first + row) % from.count].length;
        while (steps < lengths[row])
            steps += PADDING_UNIT;
    }
    for (size_t row = 0; row < BATCH; row++) {
        const sentence *each = &from.items[(first + row) % from.count];
        memcpy(words + row * steps, each->words, steps * sizeof *words);
        labels[row] = (float)each->label;
    }
    bind_array(invoker, "Words", ANYRNN_INT32, ANYRNN_SHAPE(BATCH, steps), words);
    bind_array(invoker, "Lengths", ANYRNN_INT64, ANYRNN_SHAPE(BATCH), lengths);
    bind_array(invoker, "Labels", ANYRNN_FLOAT32, ANYRNN_SHAPE(BATCH, 1), labels);
    check(anyrnn_invoker_run(invoker, &error));
}

static void train(anyrnn_invoker *step, sentences on, int *steps_taken)
{
    for (size_t i = 1; i < on.count; i++) {
        sentence *other = &on.items[(size_t)rand() % (i + 1)];
        sentence moved = *other;
        *other = on.items[i];
        on.items[i] = moved;
    }
    for (size_t first = 0; first < on.count; first += BATCH) {
        check(anyrnn_invoker_bind_number(step, "Step", ANYRNN_FLOAT32, ++*steps_taken, &error));
        run_batch(step, on, first);
    }
}

static double accuracy(anyrnn_invoker *predict, sentences on)
{
    float chances[BATCH];
    size_t hits = 0;
    bind_array(predict, "Chances", ANYRNN_FLOAT32, ANYRNN_SHAPE(BATCH, 1), chances);
    for (size_t i = 0; i < on.count; i++) {
        if (i % BATCH == 0)
            run_batch(predict, on, i);
        hits += (chances[i % BATCH] > 0.5F) == on.items[i].label;
    }
    return 100.0 * (double)hits / (double)on.count;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

int main(int count, char **words)
{
    unsigned seed = 1;
    int first = count > 1 && sscanf(words[1], "--seed=%u", &seed) == 1 ? 2 : 1;
    if (count <= first || words[first][0] == '-') {
        bool is_asked = count > first && strcmp(words[first], "--help") == 0;
        fputs("Usage: sentiment [--seed=N] FILE...\nTrains a classifier on the files. Each line is "
              "a sentence, a tab, and 0 or 1.\n",
              is_asked ? stdout : stderr);
        return is_asked ? 0 : 2;
    }
    srand(seed);
    corpus data = read_corpus(words + first, count - first);
    anyrnn_device_info info = {.size = sizeof info};
    check(anyrnn_device_open(NULL, &device, &error));
    check(anyrnn_device_describe(device, &info, &error));
    printf("Training on %zu sentences with %d different words, on %s (%s)\n", data.training.count,
           data.vocabulary - 1, info.name, info.description);

    double start = now();
    classifier net = create_classifier(data.vocabulary);
    for (int pass = 1, steps_taken = 0; pass <= PASSES; pass++) {
        train(net.step, data.training, &steps_taken);
        printf("pass %d: held-out accuracy %.1f%%\n", pass, accuracy(net.predict, data.held_out));
    }
    fflush(stdout);
    fprintf(stderr, "%.2f seconds\n", now() - start);

    anyrnn_invoker_destroy(net.predict);
    anyrnn_invoker_destroy(net.step);
    anyrnn_device_close(device);
    free(data.training.items);
    free(data.held_out.items);
    return 0;
}
