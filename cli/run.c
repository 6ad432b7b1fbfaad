/* run.c: `anyrnn run`: one layer of a model file, on arrays in .npy files. */
#include "base/system.h"
#include "npy.h"
#include "program.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* An empty input holds no data that would bound its other sizes. */
enum { LARGEST_EMPTY_SIZE = 1 << 16 };

/* Each array has its shape from the start, and data only if its file is named. */
typedef struct run_arrays {
    npy_array input, of[ARRAY_FILES];
    int64_t steps, batch;
} run_arrays;

static void check_paths(const arguments *given)
{
    if (given->file_count != 2 || !given->arrays[OUTPUT_FILE])
        die(EXIT_USAGE, "expected `anyrnn run MODEL INPUT.npy -o OUTPUT.npy`");
    for (int i = OUTPUT_FILE; i <= FINAL_CELL_FILE; i++) {
        const char *path = given->arrays[i];
        if (path && ar_is_same_file(path, given->files[0]))
            die(EXIT_USAGE, "'%s' is the model, expected another file for a result", path);
        for (int earlier = OUTPUT_FILE; path && earlier < i; earlier++)
            if (given->arrays[earlier] && strcmp(given->arrays[earlier], path) == 0)
                die(EXIT_USAGE, "'%s' is named for two results, expected a file for each", path);
    }
}

/* Without --type, narrow floats are only how the file stores its weights. */
static anyrnn_layer *load_layer(const arguments *given, anyrnn_layer_options *options)
{
    anyrnn_error error;
    anyrnn_model *model = load_model(given->files[0]);
    anyrnn_layer_choice choice = given->choice;
    const void *parameters = NULL;
    anyrnn_status status = anyrnn_model_layer(model, &choice, options, NULL, &error);
    if (status == ANYRNN_OK) {
        choice.type =
            choice.keep_type && options->type == ANYRNN_FLOAT64 ? options->type : choice.type;
        choice.keep_type = 0;
        status = anyrnn_model_layer(model, &choice, options, &parameters, &error);
    }
    if (status != ANYRNN_OK)
        die(EXIT_FAILURE, "file '%s': %s%s", given->files[0], error.message, flag_for(&error));
    anyrnn_device *device = open_device(&given->device);
    anyrnn_layer *layer;
    require(anyrnn_layer_create(device, options, &layer, &error), &error);
    require(anyrnn_layer_freeze(layer, parameters, &error), &error);
    anyrnn_device_close(device);
    anyrnn_model_destroy(model);
    return layer;
}

static run_arrays read_input(const char *path, const anyrnn_layer_options *options)
{
    run_arrays all = {.input = read_npy(path, options->type)};
    const npy_array *x = &all.input;
    if (x->rank < 2 || x->rank > 3 || x->sizes[x->rank - 1] != options->input_size)
        die(EXIT_FAILURE,
            "'%s' has shape %s, expected (steps, batch, %" PRId64 ") or (steps, %" PRId64 ")", path,
            npy_shape_text(x).text, options->input_size, options->input_size);
    all.steps = x->sizes[0];
    all.batch = x->rank == 3 ? x->sizes[1] : 1;
    if ((all.steps == 0 || all.batch == 0) && (all.steps | all.batch) > LARGEST_EMPTY_SIZE)
        die(EXIT_FAILURE, "'%s' is empty but claims the shape %s, expected sizes up to %d", path,
            npy_shape_text(x).text, LARGEST_EMPTY_SIZE);
    return all;
}

/* [first, batch, width], less the batch if the input has none, and less a width of 0. */
static npy_array shaped(const run_arrays *all, anyrnn_type type, int64_t first, int64_t width)
{
    npy_array array = {.type = type, .rank = 1, .sizes = {first}};
    if (all->input.rank == 3)
        array.sizes[array.rank++] = all->batch;
    if (width > 0)
        array.sizes[array.rank++] = width;
    return array;
}

static void shape_arrays(run_arrays *all, const anyrnn_layer_options *options,
                         const anyrnn_layer_info *info)
{
    int64_t cells = (int64_t)options->layers * (options->direction == ANYRNN_BIDIRECTIONAL ? 2 : 1);
    npy_array *of = all->of;
    of[OUTPUT_FILE] = shaped(all, options->type, all->steps, info->output_width);
    of[FINAL_HIDDEN_FILE] = shaped(all, options->type, cells, info->hidden_width);
    of[FINAL_CELL_FILE] = shaped(all, options->type, cells, info->cell_width);
    of[INITIAL_HIDDEN_FILE] = of[FINAL_HIDDEN_FILE];
    of[INITIAL_CELL_FILE] = of[FINAL_CELL_FILE];
    of[LENGTHS_FILE] = (npy_array){.type = ANYRNN_INT64, .rank = 1, .sizes = {all->batch}};
    of[MASK_FILE] = of[RESET_FILE] = shaped(all, ANYRNN_BOOL, all->steps, 0);
}

static void read_into(const char *path, npy_array *expected)
{
    npy_array found = read_npy(path, expected->type);
    if (found.rank != expected->rank ||
        memcmp(found.sizes, expected->sizes, sizeof found.sizes) != 0)
        die(EXIT_FAILURE, "'%s' has shape %s, expected %s", path, npy_shape_text(&found).text,
            npy_shape_text(expected).text);
    expected->data = found.data;
}

static void forward(const anyrnn_layer *layer, const run_arrays *all)
{
    anyrnn_call call = {.size = sizeof call,
                        .steps = all->steps,
                        .batch = all->batch,
                        .input = all->input.data,
                        .output = all->of[OUTPUT_FILE].data,
                        .initial_hidden = all->of[INITIAL_HIDDEN_FILE].data,
                        .initial_cell = all->of[INITIAL_CELL_FILE].data,
                        .final_hidden = all->of[FINAL_HIDDEN_FILE].data,
                        .final_cell = all->of[FINAL_CELL_FILE].data,
                        .lengths = all->of[LENGTHS_FILE].data,
                        .mask = all->of[MASK_FILE].data,
                        .reset = all->of[RESET_FILE].data};
    anyrnn_error error;
    if (anyrnn_layer_forward(layer, &call, &error) != ANYRNN_OK)
        die(EXIT_FAILURE, "%s", error.message);
}

int run_model(const arguments *given)
{
    check_paths(given);
    anyrnn_error error;
    anyrnn_layer_options options = {.size = sizeof options};
    anyrnn_layer_info info = {.size = sizeof info};
    anyrnn_layer *layer = load_layer(given, &options);
    require(anyrnn_layer_describe(layer, &info, &error), &error);
    if (!info.cell_width && (given->arrays[INITIAL_CELL_FILE] || given->arrays[FINAL_CELL_FILE]))
        die(EXIT_USAGE, "a file is named for the cell state, but this layer has only a hidden one");

    run_arrays all = read_input(given->files[1], &options);
    shape_arrays(&all, &options, &info);
    for (int i = 0; i < ARRAY_FILES; i++) {
        if (given->arrays[i] && i <= FINAL_CELL_FILE)
            allocate_npy(&all.of[i]);
        else if (given->arrays[i])
            read_into(given->arrays[i], &all.of[i]);
    }
    forward(layer, &all);
    for (int i = 0; i < ARRAY_FILES; i++) {
        if (given->arrays[i] && i <= FINAL_CELL_FILE)
            write_npy(given->arrays[i], &all.of[i]);
        free(all.of[i].data);
    }
    free(all.input.data);
    anyrnn_layer_destroy(layer);
    return EXIT_SUCCESS;
}
