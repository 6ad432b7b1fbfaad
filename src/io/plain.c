/* plain.c: works out a layer of a plain PyTorch file from its tensors' names and shapes. */
#include "io/model.h"

#include <string.h>

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

int ar_suggested_prefix(const char *tensor)
{
    static const char endings[][13] = {"weight_ih_l0", "weight_hh_l0", "weight_ih", "weight_hh"};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        int prefix = (int)strlen(tensor) - (int)strlen(endings[i]);
        if (prefix >= 0 && strcmp(tensor + prefix, endings[i]) == 0)
            return prefix;
    }
    return -1;
}

static const model_tensor *find(anyrnn_model *model, const char *prefix, const char *name)
{
    return ar_look_up(&model->tensors, ar_format(&model->scope, "%s%s", prefix, name));
}

bool ar_is_single_cell(anyrnn_model *model, const char *prefix)
{
    return !find(model, prefix, "weight_ih_l0") && !find(model, prefix, "weight_hh_l0") &&
           (find(model, prefix, "weight_ih") || find(model, prefix, "weight_hh"));
}

static const int64_t *matrix_sizes(anyrnn_model *model, const char *prefix, const char *name)
{
    const model_tensor *found = find(model, prefix, name);
    if (!found)
        AR_BAD_MODEL(model,
                     "there is no tensor '%.200s%s'; if it is pruned or parametrized, make that "
                     "permanent before saving",
                     prefix, name);
    if (found->rank != 2 || found->sizes[0] == 0 || found->sizes[1] == 0)
        AR_BAD_MODEL(model, "tensor '%.200s' has shape %s, expected a matrix", found->name,
                     ar_shape_words(model, found->rank, found->sizes));
    return found->sizes;
}

static anyrnn_cell cell_of(anyrnn_model *model, const int64_t *recurrent, int64_t hidden_size,
                           const char *word)
{
    int64_t gates = recurrent[0] % hidden_size ? 0 : recurrent[0] / hidden_size;
    if (gates != 1 && gates != 3 && gates != 4)
        AR_BAD_MODEL(model,
                     "weight_hh has shape %s, expected 1, 3 or 4 gates of %" PRId64 " rows each",
                     ar_shape_words(model, 2, recurrent), hidden_size);
    if (gates > 1)
        return gates == 4 ? ANYRNN_LSTM : ANYRNN_GRU;
    if (!word || (strcmp(word, "rnn_tanh") != 0 && strcmp(word, "rnn_relu") != 0))
        AR_BAD_MODEL(model, "it is a plain RNN, and the file doesn't say whether with tanh or "
                            "ReLU: pass rnn_tanh or rnn_relu as the cell");
    return strcmp(word, "rnn_relu") == 0 ? ANYRNN_RNN_RELU : ANYRNN_RNN_TANH;
}

/* People's own cells borrow nn.LSTMCell's names, and add such things as a layer norm. */
static void refuse_own_cell(anyrnn_model *model, const char *prefix,
                            const anyrnn_layer_options *options)
{
    for (int i = 0; *prefix && i < model->tensors.list.count; i++) {
        const char *name = anyrnn_model_tensor_name(model, i);
        if (starts_with(name, prefix) && !ar_is_pytorch_parameter(name + strlen(prefix)))
            AR_BAD_MODEL(model,
                         "it also has the tensor '%.200s', so it may be a cell with other "
                         "equations: pass %s as the cell if it is PyTorch's",
                         name, ar_cell_word(model, options));
    }
}

bool ar_is_pytorch_parameter(const char *name)
{
    static const char stems[][10] = {"weight_ih", "weight_hh", "weight_hr", "bias_ih", "bias_hh"};
    name += starts_with(name, "parametrizations.") ? strlen("parametrizations.") : 0;
    for (size_t i = 0; i < sizeof stems / sizeof *stems; i++)
        if (starts_with(name, stems[i]))
            return true;
    return starts_with(name, "peephole_l");
}

anyrnn_layer_options ar_infer_options(anyrnn_model *model, const char *prefix, const char *cell)
{
    bool is_single = ar_is_single_cell(model, prefix);
    const int64_t *recurrent =
        matrix_sizes(model, prefix, is_single ? "weight_hh" : "weight_hh_l0");
    anyrnn_layer_options options = {
        .size = sizeof options,
        .input_size = matrix_sizes(model, prefix, is_single ? "weight_ih" : "weight_ih_l0")[1],
        .hidden_size = recurrent[1],
        .layers = 1};
    if (!find(model, prefix, is_single ? "bias_ih" : "bias_ih_l0") &&
        !find(model, prefix, is_single ? "bias_hh" : "bias_hh_l0"))
        options.biases = ANYRNN_NO_BIAS;
    if (find(model, prefix, "weight_hr_l0")) {
        options.projection_size = recurrent[1];
        options.hidden_size = matrix_sizes(model, prefix, "weight_hr_l0")[1];
    }
    options.cell = cell_of(model, recurrent, options.hidden_size, cell);
    if (is_single) {
        if (!cell)
            refuse_own_cell(model, prefix, &options);
        return options;
    }
    if (find(model, prefix, "weight_hh_l0_reverse"))
        options.direction = ANYRNN_BIDIRECTIONAL;
    while (find(model, prefix, ar_format(&model->scope, "weight_hh_l%d", options.layers)))
        options.layers++;
    return options;
}
