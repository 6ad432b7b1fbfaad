/* inspect.c: `anyrnn inspect`: the layers, tensors and metadata of a model file. */
#include "base/types.h"
#include "io/model.h"
#include "program.h"

#include <stdio.h>
#include <stdlib.h>

anyrnn_model *load_model(const char *path)
{
    anyrnn_model *model;
    anyrnn_error error;
    if (anyrnn_model_load(path, &model, &error) != ANYRNN_OK)
        die(EXIT_FAILURE, "%s", error.message);
    return model;
}

const char *flag_for(const anyrnn_error *error)
{
    return strstr(error->message, "pass the name")  ? " (--layer NAME)"
           : strstr(error->message, " as the cell") ? " (--cell NAME)"
                                                    : "";
}

static void print_option(const char *name, const char *text)
{
    fputs("  ", stdout);
    print_text(stdout, name, " ");
    printf(": ");
    print_text(stdout, text, "\n    ");
    putchar('\n');
}

typedef struct listing {
    const anyrnn_layer_options *options;
    bool is_cell_known;
} listing;

static void print_options_of(anyrnn_model *model, const void *context)
{
    const listing *layer = context;
    model_texts texts = ar_describe_layer(model, "", layer->options);
    for (int i = 0; i < texts.count; i++) {
        const char *name = texts.items[i].name + strlen(AR_OUR_TEXTS);
        if (layer->is_cell_known || strcmp(name, "cell") != 0)
            print_option(name, texts.items[i].text);
    }
    if (layer->options->type == ANYRNN_FLOAT32)
        print_option("type", ar_type_name(ANYRNN_FLOAT32));
}

/* False if the layer is damaged, rather than just in need of its cell's name. */
static bool print_layer(anyrnn_model *model, const char *name)
{
    static const char *const guesses[] = {"rnn_tanh", "gru", "lstm"};
    anyrnn_layer_choice choice = {.size = sizeof choice, .name = name, .keep_type = 1};
    anyrnn_layer_options options = {.size = sizeof options};
    anyrnn_error error;
    anyrnn_status status = anyrnn_model_layer(model, &choice, &options, NULL, &error);
    for (size_t i = 0; status != ANYRNN_OK && i < sizeof guesses / sizeof *guesses; i++) {
        choice.cell = guesses[i];
        status = anyrnn_model_layer(model, &choice, &options, NULL, NULL);
    }
    if (choice.cell) {
        print_text(stdout, error.message, "\n  ");
        puts(flag_for(&error));
    } else {
        fputs("layer '", stdout);
        print_text(stdout, name, " ");
        puts("'");
    }
    if (status == ANYRNN_OK)
        require(
            ar_change_model(model, print_options_of, &(listing){&options, !choice.cell}, &error),
            &error);
    return status == ANYRNN_OK;
}

static void print_tensors(const anyrnn_model *model)
{
    printf("%d tensors\n", model->tensors.list.count);
    for (int i = 0; i < model->tensors.list.count; i++) {
        const model_tensor *each = model->tensors.list.items[i];
        fputs("  ", stdout);
        print_text(stdout, each->name, " ");
        fputs(": ", stdout);
        print_text(stdout, each->type < 0 ? each->dtype : ar_type_name(each->type), " ");
        fputs(" [", stdout);
        for (int axis = 0; axis < each->rank; axis++)
            printf("%s%" PRId64, axis ? ", " : "", each->sizes[axis]);
        puts("]");
    }
}

/* Those that no layer has shown. */
static void print_texts(const anyrnn_model *model)
{
    const char *name;
    bool is_first = true;
    for (int i = 0; (name = anyrnn_model_text_name(model, i)); i++) {
        if (strncmp(name, AR_OUR_TEXTS, strlen(AR_OUR_TEXTS)) == 0 &&
            strcmp(name, AR_FORMAT_TEXT) != 0 && !ar_is_informative(name) &&
            strcmp(strrchr(name, '.'), ".batch_first") != 0)
            continue;
        if (is_first)
            puts("metadata");
        is_first = false;
        print_option(name, anyrnn_model_text(model, name));
    }
}

int run_inspect(const arguments *given)
{
    if (given->file_count != 1)
        die(EXIT_USAGE, "expected `anyrnn inspect MODEL`");
    anyrnn_model *model = load_model(given->files[0]);
    bool is_sound = true;
    const char *name;
    for (int i = 0; (name = anyrnn_model_layer_name(model, i)); i++)
        is_sound &= print_layer(model, name);
    if (!anyrnn_model_layer_name(model, 0))
        puts("no recurrent layer");
    print_tensors(model);
    print_texts(model);
    anyrnn_model_destroy(model);
    if (!is_sound)
        die(EXIT_FAILURE, "file '%s': a layer can't be loaded, as its entry says", given->files[0]);
    return EXIT_SUCCESS;
}
