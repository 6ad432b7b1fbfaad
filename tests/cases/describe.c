/* describe.c: a layer case in words. */
#include "catalog.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

typedef struct phrase {
    char *text;
    size_t size;
} phrase;

__attribute__((format(printf, 3, 4))) static void add_if(phrase *words, bool condition,
                                                         const char *format, ...)
{
    if (!condition)
        return;
    size_t used = strlen(words->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words->text + used, words->size - used, format, arguments);
    va_end(arguments);
}

static void describe_options(phrase *words, const layer_case *spec)
{
    static const char *const directions[] = {"", " reverse", " bidirectional"};
    static const char *const biases[] = {"", " no-bias", " input-bias", " recurrent-bias"};
    static const char *const activations[] = {
        "sigmoid",     "tanh",         "relu", "affine",   "leaky-relu", "thresholded-relu",
        "scaled-tanh", "hard-sigmoid", "elu",  "softsign", "softplus"};
    const anyrnn_layer_options *options = &spec->options;
    add_if(words, options->projection_size > 0, " P=%d", (int)options->projection_size);
    add_if(words, options->layers > 1, " L=%d", (int)options->layers);
    add_if(words, true, "%s%s", directions[options->direction], biases[options->biases]);
    add_if(words, options->skip_input, " skip-input");
    add_if(words, options->reset_before, " reset-before");
    add_if(words, options->peepholes, " peepholes");
    add_if(words, options->coupled_gates, " coupled");
    add_if(words, options->dropout > 0, " dropout=%g", options->dropout);
    add_if(words, options->gate_clip > 0, " gate-clip");
    add_if(words, options->cell_min != 0 || options->cell_max != 0, " cell-clip");
    for (int64_t i = 0; i < options->activation_count; i++)
        add_if(words, true, "%s%s", i == 0 ? " F=" : ",",
               activations[spec->activations[i].kind - ANYRNN_ACTIVATION_SIGMOID]);
}

static void describe_call(phrase *words, const layer_case *spec)
{
    static const char *const layouts[] = {"", " batch-major", " packed"};
    static const char *const features[] = {"lengths",  "empty-rows",  "mask",       "reset",
                                           "list",     "sparse-list", "accumulate", "frozen",
                                           "in-place", "evaluation"};
    static const char *const arrays[ARRAY_ROLES] = {"x", "w", "h0", "c0", "y", "hn", "cn"};
    add_if(words, true, "%s", layouts[spec->layout]);
    for (size_t bit = 0; bit < COUNT_OF(features); bit++)
        add_if(words, spec->features & 1U << bit, " %s", features[bit]);
    add_if(words, spec->null_values || spec->null_gradients, " without");
    for (array_role role = 0; role < ARRAY_ROLES; role++) {
        add_if(words, spec->null_values & ROLE(role), " %s", arrays[role]);
        add_if(words, spec->null_gradients & ROLE(role), " d%s", arrays[role]);
    }
}

void catalog_describe(const layer_case *spec, char *text, size_t size)
{
    static const char *const cells[] = {"lstm", "gru", "rnn-tanh", "rnn-relu"};
    const anyrnn_layer_options *options = &spec->options;
    snprintf(text, size, "%s %s T=%zu N=%zu I=%d H=%d", cells[options->cell],
             float_type_name(options->type), spec->steps, spec->batch, (int)options->input_size,
             (int)options->hidden_size);
    phrase words = {text, size};
    describe_options(&words, spec);
    describe_call(&words, spec);
}
