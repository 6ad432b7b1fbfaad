/* fuzz_safetensors.c: any bytes as a model file. What loads must survive a copy into a new model.
 */
#include "fuzz.h"

enum { MOST_DATA = 1 << 16 };

static anyrnn_error error;

static void copy_layer(anyrnn_model *model, const char *name, const char *cell)
{
    anyrnn_layer_choice choice = {.size = sizeof choice, .name = name, .cell = cell};
    anyrnn_layer_options options = {.size = sizeof options}, copied = options;
    const void *parameters, *copied_parameters;
    if (!is_accepted(anyrnn_model_layer(model, &choice, &options, &parameters, &error), &error))
        return;
    anyrnn_layer *layer;
    if (!is_accepted(anyrnn_layer_create(NULL, &options, &layer, &error), &error))
        return;
    size_t bytes = (size_t)anyrnn_layer_parameter_elements(layer) * sizeof(float);
    anyrnn_layer_destroy(layer);

    anyrnn_model *copy;
    expect_ok(anyrnn_model_create(&copy, &error), &error);
    expect_ok(anyrnn_model_add_layer(copy, NULL, &options, parameters, bytes, &error), &error);
    expect_ok(anyrnn_model_layer(copy, NULL, &copied, &copied_parameters, &error), &error);
    expect(copied.cell == options.cell && copied.direction == options.direction &&
               copied.input_size == options.input_size && copied.layers == options.layers &&
               copied.hidden_size == options.hidden_size && copied.biases == options.biases &&
               copied.dropout == options.dropout && copied.gate_clip == options.gate_clip &&
               copied.activation_count == options.activation_count,
           "the same options from a copy");
    expect(memcmp(parameters, copied_parameters, bytes) == 0, "the same parameters from a copy");
    anyrnn_model_destroy(copy);
}

/* Copying reads all that the shapes promise. */
static void copy_tensors(const anyrnn_model *model)
{
    anyrnn_model *copy;
    expect_ok(anyrnn_model_create(&copy, &error), &error);
    const char *name;
    for (int i = 0; (name = anyrnn_model_tensor_name(model, i)); i++) {
        anyrnn_array tensor = {.size = sizeof tensor};
        if (is_accepted(anyrnn_model_tensor(model, name, &tensor, &error), &error))
            is_accepted(anyrnn_model_add_tensor(copy, name, &tensor, &error), &error);
    }
    anyrnn_model_destroy(copy);
}

static void load(const void *file, size_t size)
{
    static const char *const cells[] = {NULL, "rnn_relu", "gru", "lstm"};
    anyrnn_model *model;
    if (!is_accepted(anyrnn_model_load_memory(file, size, &model, &error), &error))
        return;
    const char *name;
    for (int i = 0; (name = anyrnn_model_text_name(model, i)); i++)
        expect(anyrnn_model_text(model, name), "a text for each name");
    for (int i = 0; (name = anyrnn_model_layer_name(model, i)); i++)
        for (size_t cell = 0; cell < sizeof cells / sizeof *cells; cell++)
            copy_layer(model, name, cells[cell]);
    copy_tensors(model);
    anyrnn_model_destroy(model);
}

/* The largest number that ends a list, which in a sound header is the size of the data. */
static size_t guess_data_bytes(const uint8_t *header, size_t size)
{
    size_t largest = 0;
    for (size_t i = 0, number = 0; i < size; i++) {
        if (header[i] == ']' && number > largest && number <= MOST_DATA)
            largest = number;
        number = header[i] >= '0' && header[i] <= '9' ? number * 10 + header[i] - '0' : 0;
    }
    return largest;
}

/* Few mutations keep a file's lengths right, so a bare header is given its length and its data. */
static void load_header(const uint8_t *header, uint64_t size)
{
    size_t bytes = sizeof size + size + guess_data_bytes(header, size);
    uint8_t *file = malloc(bytes);
    memset(file, 0x3c, bytes);
    memcpy(file, &size, sizeof size);
    memcpy(file + sizeof size, header, size);
    load(file, bytes);
    free(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    load(data, size);
    if (size > 0 && data[0] == '{')
        load_header(data, size);
    return 0;
}
