/* description.c: a layer's options as texts of the metadata. These spellings are the file format.
 */
#include "function/function.h"
#include "io/model.h"
#include "tile/syntax.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

typedef enum option_form { WORD, FLAG, INT32, INT64, REAL, OTHER } option_form;

typedef struct option {
    char name[20];
    option_form form;
    size_t offset;
    const char *words; /* each followed by a space, in the order of their values */
} option;

#define FIELD(name, form, words)                                                                   \
    {                                                                                              \
#name, form, offsetof(anyrnn_layer_options, name), words                                   \
    }
#define CELL_WORDS "lstm gru rnn_tanh rnn_relu tile "
#define FLAG_WORDS "false true "

enum { TILE_CELL = ANYRNN_RNN_RELU + 1 };

static const option known_options[] = {
    FIELD(type, WORD, "float32 float64 float16 bfloat16 "),
    FIELD(input_size, INT64, NULL),
    FIELD(hidden_size, INT64, NULL),
    FIELD(layers, INT32, NULL),
    FIELD(direction, WORD, "forward reverse bidirectional "),
    FIELD(biases, WORD, "both none input recurrent "),
    FIELD(skip_input, FLAG, FLAG_WORDS),
    FIELD(reset_before, FLAG, FLAG_WORDS),
    FIELD(peepholes, FLAG, FLAG_WORDS),
    FIELD(coupled_gates, FLAG, FLAG_WORDS),
    FIELD(projection_size, INT64, NULL),
    FIELD(dropout, REAL, NULL),
    FIELD(recurrent_dropout, REAL, NULL),
    FIELD(gate_clip, REAL, NULL),
    FIELD(cell_min, REAL, NULL),
    FIELD(cell_max, REAL, NULL),
    {"cell", OTHER},
    {"activations", OTHER},
    {"source", OTHER},
    {"entry", OTHER},
    {"tensors", OTHER},
    {"batch_first", OTHER},
};
enum { OPTIONS = sizeof known_options / sizeof *known_options };

static const char activation_words[] = "sigmoid tanh relu affine leaky_relu thresholded_relu "
                                       "scaled_tanh hard_sigmoid elu softsign softplus ";

static const char *word_at(anyrnn_model *model, const char *words, int place)
{
    for (; place > 0; place--)
        words = strchr(words, ' ') + 1;
    return ar_format(&model->scope, "%.*s", (int)strcspn(words, " "), words);
}

static int place_of_word(anyrnn_model *model, const char *name, const char *text, const char *words)
{
    int place = 0;
    for (const char *at = words; *at; at = strchr(at, ' ') + 1, place++)
        if (strlen(text) == strcspn(at, " ") && strncmp(at, text, strlen(text)) == 0)
            return place;
    AR_BAD_MODEL(model, "%s is '%.50s', expected one of: %.*s", name, text, (int)strlen(words) - 1,
                 words);
}

const char *ar_cell_word(anyrnn_model *model, const anyrnn_layer_options *options)
{
    return word_at(model, CELL_WORDS, options->function ? TILE_CELL : (int)options->cell);
}

/* The file has a decimal point, and the C library whatever the host program's locale says. */
static const char *swap_point(anyrnn_model *model, const char *text, const char *from,
                              const char *to)
{
    const char *at = strstr(text, from);
    return at ? ar_format(&model->scope, "%.*s%s%s", (int)(at - text), text, to, at + strlen(from))
              : ar_format(&model->scope, "%s", text);
}

static double read_real(anyrnn_model *model, const char *name, const char *text)
{
    char *end;
    const char *local = swap_point(model, text, ".", localeconv()->decimal_point);
    double number = strtod(local, &end);
    if (end == local || *end || text[strspn(text, "0123456789.+-eEinf")])
        AR_BAD_MODEL(model, "%s has '%.50s', expected a number", name, text);
    return number;
}

/* With no more digits than it takes to read the same number back. */
static const char *real_words(anyrnn_model *model, double number)
{
    char text[40];
    int digits = 15;
    do
        snprintf(text, sizeof text, "%.*g", digits++, number);
    while (digits <= 17 && strtod(text, NULL) != number);
    return swap_point(model, text, localeconv()->decimal_point, ".");
}

static int64_t read_whole(anyrnn_model *model, const char *name, const char *text)
{
    char *end;
    int64_t number = strtoll(text, &end, 10);
    if (end == text || *end || number < 0 || number > INT32_MAX)
        AR_BAD_MODEL(model, "%s is '%.50s', expected a whole number under 2^31", name, text);
    return number;
}

static void read_field(anyrnn_model *model, const option *field, const char *text, void *into)
{
    if (field->form == WORD)
        *(int *)into = place_of_word(model, field->name, text, field->words);
    else if (field->form == FLAG)
        *(bool *)into = place_of_word(model, field->name, text, field->words);
    else if (field->form == INT32)
        *(int32_t *)into = (int32_t)read_whole(model, field->name, text);
    else if (field->form == INT64)
        *(int64_t *)into = read_whole(model, field->name, text);
    else if (field->form == REAL)
        *(double *)into = read_real(model, field->name, text);
}

/* NULL if the field has its default. */
static const char *field_words(anyrnn_model *model, const option *field, const void *value)
{
    if (field->form == REAL)
        return *(const double *)value != 0 ? real_words(model, *(const double *)value) : NULL;
    int64_t number = field->form == OTHER   ? 0
                     : field->form == FLAG  ? *(const bool *)value
                     : field->form == INT64 ? *(const int64_t *)value
                                            : *(const int32_t *)value;
    if (number == 0)
        return NULL;
    return field->words ? word_at(model, field->words, (int)number)
                        : ar_format(&model->scope, "%" PRId64, number);
}

static const char *text_name(anyrnn_model *model, const char *prefix, const char *name)
{
    return ar_format(&model->scope, AR_OUR_TEXTS "%s%s", prefix, name);
}

const char *ar_layer_text(anyrnn_model *model, const char *prefix, const char *name)
{
    return anyrnn_model_text(model, text_name(model, prefix, name));
}

static const char *needed_text(anyrnn_model *model, const char *prefix, const char *name)
{
    const char *text = ar_layer_text(model, prefix, name);
    if (!text)
        AR_BAD_MODEL(model, "the metadata lacks %.250s", text_name(model, prefix, name));
    return text;
}

/* Ignoring an option of a later release would give wrong numbers. */
static void refuse_unknown_options(anyrnn_model *model, const char *prefix)
{
    const char *start = text_name(model, prefix, "");
    size_t length = strlen(start);
    for (int i = 0; i < model->texts.list.count; i++) {
        const char *name = anyrnn_model_text_name(model, i);
        bool is_fine = strncmp(name, start, length) != 0 || strchr(name + length, '.') ||
                       strcmp(name, AR_FORMAT_TEXT) == 0 || ar_is_informative(name);
        for (int known = 0; !is_fine && known < OPTIONS; known++)
            is_fine = strcmp(name + length, known_options[known].name) == 0;
        if (!is_fine)
            AR_RAISE(&model->scope, ANYRNN_UNSUPPORTED,
                     "the option '%.100s' is unknown: it needs a newer anyrnn than " AR_VERSION,
                     name + length);
    }
}

/* Such as "hard_sigmoid 0.2 0.5, tanh": each a name, then alpha and beta unless both are 0. */
static void read_activations(anyrnn_model *model, const char *text, anyrnn_layer_options *options)
{
    AR_LIST(anyrnn_activation) list = {0};
    char *rest = ar_format(&model->scope, "%s", text);
    for (char *one; (one = ar_cut(&rest, ','));) {
        one += *one == ' ';
        const char *name = ar_cut(&one, ' ');
        const char *alpha = ar_cut(&one, ' ');
        int place = place_of_word(model, "an activation", name, activation_words);
        anyrnn_activation each = {ANYRNN_ACTIVATION_SIGMOID + place,
                                  alpha ? read_real(model, "activations", alpha) : 0,
                                  alpha ? read_real(model, "activations", one ? one : "") : 0};
        AR_APPEND(&model->scope, list, each);
    }
    options->activations = list.items;
    options->activation_count = list.count;
}

static const char *activations_words(anyrnn_model *model, const anyrnn_layer_options *options)
{
    const char *text = NULL;
    for (int64_t i = 0; i < options->activation_count; i++) {
        const anyrnn_activation *each = &options->activations[i];
        text = ar_format(
            &model->scope, "%s%s%s", i ? text : "", i ? ", " : "",
            word_at(model, activation_words, (int)each->kind - ANYRNN_ACTIVATION_SIGMOID));
        if (each->alpha != 0 || each->beta != 0)
            text = ar_format(&model->scope, "%s %s %s", text, real_words(model, each->alpha),
                             real_words(model, each->beta));
    }
    return text;
}

static const anyrnn_function *parse_cell(anyrnn_model *model, const char *prefix)
{
    anyrnn_source source = {sizeof source, needed_text(model, prefix, "source"),
                            .entry = ar_layer_text(model, prefix, "entry")};
    AR_APPEND(&model->scope, model->cells, NULL);
    anyrnn_function **cell = &model->cells.items[model->cells.count - 1];
    ar_model_try(model, anyrnn_function_parse(&source, cell, &model->scope.error));
    return *cell;
}

anyrnn_layer_options ar_read_description(anyrnn_model *model, const char *prefix)
{
    anyrnn_layer_options options = {sizeof options};
    needed_text(model, "", "format");
    refuse_unknown_options(model, prefix);
    int cell = place_of_word(model, "cell", needed_text(model, prefix, "cell"), CELL_WORDS);
    if (cell == TILE_CELL)
        options.function = parse_cell(model, prefix);
    else if (ar_layer_text(model, prefix, "source"))
        AR_BAD_MODEL(model, "there is a source, expected none: the cell is not tile");
    else
        options.cell = cell;
    for (const option *field = known_options; field < known_options + OPTIONS; field++) {
        const char *text = ar_layer_text(model, prefix, field->name);
        if (text)
            read_field(model, field, text, (char *)&options + field->offset);
    }
    const char *activations = ar_layer_text(model, prefix, "activations");
    if (activations)
        read_activations(model, activations, &options);
    const char *batch_first = ar_layer_text(model, prefix, "batch_first");
    if (batch_first) /* only Python's layers have a use for it */
        place_of_word(model, "batch_first", batch_first, FLAG_WORDS);
    return options;
}

model_texts ar_describe_layer(anyrnn_model *model, const char *prefix,
                              const anyrnn_layer_options *options)
{
    const tile_function *tile = options->function ? options->function->tile : NULL;
    model_text all[OPTIONS + 4] = {{"cell", ar_cell_word(model, options)},
                                   {"source", tile ? tile->source->text : NULL},
                                   {"entry", tile ? tile->name : NULL},
                                   {"activations", activations_words(model, options)}};
    for (int i = 0; i < OPTIONS; i++) {
        const option *field = &known_options[i];
        all[i + 4] = (model_text){field->name,
                                  field_words(model, field, (const char *)options + field->offset)};
    }
    model_texts texts = {0};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        model_text each = {text_name(model, prefix, all[i].name), all[i].text};
        if (each.text)
            AR_APPEND(&model->scope, texts, each);
    }
    return texts;
}
