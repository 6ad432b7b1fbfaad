/* layers.c: takes a layer out of a model, or puts one in, matching its parameters with tensors. */
#include "base/sizes.h"
#include "base/text.h"
#include "base/types.h"
#include "function/function.h"
#include "io/model.h"
#include "layer/layer.h"

static const model_text *choose(anyrnn_model *model, const char *name)
{
    if (!name && !anyrnn_model_layer_name(model, 1))
        name = anyrnn_model_layer_name(model, 0);
    const model_text *found = name ? ar_look_up(&model->described, name) : NULL;
    if (found || (name && (found = ar_look_up(&model->plain, name))))
        return found;
    text_line known = {0};
    const char *each;
    int count = 0;
    for (; (each = anyrnn_model_layer_name(model, count)); count++)
        ar_append_text(&known, "%s'%s'", count ? ", " : "", each);
    if (count == 0)
        AR_BAD_MODEL(model,
                     "there is no recurrent layer among the %d tensors, expected names that end "
                     "in weight_hh_l0 or weight_hh",
                     model->tensors.list.count);
    if (name)
        AR_BAD_MODEL(model, "there is no layer '%.200s', expected one of %s", name, known.text);
    AR_BAD_MODEL(model, "there are %d layers: pass the name of one of %s", count, known.text);
}

static const anyrnn_layer *make_trial(anyrnn_model *model, const anyrnn_layer_options *options)
{
    ar_model_try(model, ar_create_bare_layer(options, &model->trial, &model->scope.error));
    return model->trial;
}

/* Even listing the parameters takes memory, which a few bytes of metadata must not command. */
static void check_parameter_count(anyrnn_model *model, const anyrnn_layer_options *options)
{
    const anyrnn_function *cell = options->function;
    int64_t least =
        cell ? (cell->inputs.count - cell->outputs.count - 1) * ar_max(options->layers, 1) : 0;
    if (least > model->tensors.list.count)
        AR_BAD_MODEL(model, "it has at least %" PRId64 " parameters, and the model only %d tensors",
                     least, model->tensors.list.count);
}

static void check_fit(anyrnn_model *model, const model_tensor *tensor, const anyrnn_parameter *own)
{
    if (tensor->rank != own->rank ||
        memcmp(tensor->sizes, own->sizes, (size_t)own->rank * sizeof *own->sizes) != 0)
        AR_BAD_MODEL(model, "tensor '%.200s' has shape %s, expected %s", tensor->name,
                     ar_shape_words(model, tensor->rank, tensor->sizes),
                     ar_shape_words(model, own->rank, own->sizes));
    if (tensor->type < 0 || !ar_is_float(tensor->type))
        AR_BAD_MODEL(model, "tensor '%.200s' has dtype %.20s, expected F32, F64, F16 or BF16",
                     tensor->name, tensor->dtype);
}

/* The tensor of each of the trial layer's parameters. */
static model_tensor **match(anyrnn_model *model, const char *prefix)
{
    int count = model->trial->parameter_count;
    model_tensor **found = AR_NEW(&model->scope, model_tensor *, count);
    for (int i = 0; i < model->tensors.list.count; i++)
        ((model_tensor *)model->tensors.list.items[i])->is_matched = false;
    const char *listed = ar_layer_text(model, prefix, "tensors");
    char *rest = listed ? ar_format(&model->scope, "%s", listed) : NULL;
    bool is_single = !model->trial->function && ar_is_single_cell(model, prefix) &&
                     ar_cell_count(model->trial) == 1;
    for (int i = 0; i < count; i++) {
        const anyrnn_parameter *own = anyrnn_layer_parameter(model->trial, i);
        const char *name = listed ? ar_cut(&rest, '\n') : own->name;
        if (!name || (rest && i == count - 1))
            AR_BAD_MODEL(model, "its list of tensors is too %s, expected %d names",
                         name ? "long" : "short", count);
        int length = (int)(strlen(name) - (is_single && !listed ? strlen("_l0") : 0));
        name = ar_format(&model->scope, "%s%.*s", prefix, length, name);
        found[i] = ar_look_up(&model->tensors, name);
        if (!found[i])
            AR_BAD_MODEL(model, "there is no tensor '%.200s', expected one of shape %s", name,
                         ar_shape_words(model, own->rank, own->sizes));
        if (found[i]->is_matched)
            AR_BAD_MODEL(model, "its list of tensors has '%.200s' twice, expected once", name);
        found[i]->is_matched = true;
        check_fit(model, found[i], own);
    }
    return found;
}

/* Whether the name is like weight_ih_l2 or W_l0_reverse, for any layer and direction. */
static bool is_numbered_parameter(const anyrnn_layer *layer, const char *name)
{
    const char *number = name + strlen(name);
    number -= number - name > 8 && strcmp(number - 8, "_reverse") == 0 ? 8 : 0;
    size_t stem = (size_t)(number - name);
    while (stem > 0 && name[stem - 1] >= '0' && name[stem - 1] <= '9')
        stem--;
    if (name + stem == number || stem < 2 || strncmp(name + stem - 2, "_l", 2) != 0)
        return false;
    return layer->function ? layer->parameter_count > 0 &&
                                 strncmp(name, layer->parameters[0].shown.name, stem) == 0
                           : ar_is_pytorch_parameter(name);
}

/* A parameter that the options leave out means that they, or the tensors, are not what was saved.
 */
static void refuse_leftovers(anyrnn_model *model, const char *prefix, bool is_described)
{
    size_t length = strlen(prefix);
    for (int i = 0; i < model->tensors.list.count; i++) {
        const model_tensor *each = model->tensors.list.items[i];
        if (!each->is_matched && strncmp(each->name, prefix, length) == 0 &&
            (is_described ? is_numbered_parameter(model->trial, each->name + length)
                          : ar_is_pytorch_parameter(each->name + length)))
            AR_BAD_MODEL(model, "tensor '%.200s' has no place in it, going by %s", each->name,
                         is_described ? "the metadata" : "the other tensors");
    }
}

/* Where the tensors differ, a type that holds them all. */
static anyrnn_type stored_type(model_tensor **tensors, int count, anyrnn_type described)
{
    int type = count > 0 ? tensors[0]->type : (int)described;
    for (int i = 1; i < count; i++)
        if (tensors[i]->type != type)
            type = type == ANYRNN_FLOAT64 ? type : (int)ar_arithmetic_type(tensors[i]->type);
    return type;
}

static const void *gather(anyrnn_model *model, model_tensor **tensors, anyrnn_type type)
{
    const anyrnn_layer *layer = model->trial;
    char *flat = ar_model_buffer(model, ar_times(layer->parameter_elements, ar_type_bytes(type)),
                                 "the parameters");
    for (int i = 0; i < layer->parameter_count; i++) {
        const model_tensor *from = tensors[i];
        char *to = flat + layer->parameters[i].shown.offset * ar_type_bytes(type);
        if (from->type == (int)type)
            memcpy(to, from->data, (size_t)from->bytes);
        else
            for (int64_t at = 0; at < from->bytes / ar_type_bytes(from->type); at++)
                ar_store(to, type, at, ar_load(from->data, from->type, at));
    }
    return flat;
}

typedef struct reading {
    anyrnn_layer_choice choice;
    const model_text *chosen;
    anyrnn_layer_options options;
    const void **parameters;
} reading;

static void read_layer(anyrnn_model *model, const void *context)
{
    reading *job = (reading *)context;
    job->chosen = choose(model, job->choice.name);
    const char *prefix = job->chosen->text;
    const char *cell = job->choice.cell;
    bool is_described = ar_look_up(&model->described, job->chosen->name);
    job->options =
        is_described ? ar_read_description(model, prefix) : ar_infer_options(model, prefix, cell);
    if (cell && strcmp(cell, ar_cell_word(model, &job->options)) != 0)
        AR_BAD_MODEL(model, "the cell given is '%.50s', expected %s as in the file", cell,
                     ar_cell_word(model, &job->options));
    check_parameter_count(model, &job->options);
    job->options.layers = make_trial(model, &job->options)->options.layers;
    model_tensor **tensors = match(model, prefix);
    refuse_leftovers(model, prefix, is_described);
    job->options.type = job->choice.keep_type
                            ? stored_type(tensors, model->trial->parameter_count, job->options.type)
                            : job->choice.type;
    if (job->parameters)
        *job->parameters = gather(model, tensors, job->options.type);
}

anyrnn_status anyrnn_model_layer(anyrnn_model *model, const anyrnn_layer_choice *choice,
                                 anyrnn_layer_options *options, const void **parameters,
                                 anyrnn_error *error)
{
    reading job = {.parameters = parameters};
    if (choice)
        AR_TRY(ar_read_struct("choice", choice, &job.choice, sizeof job.choice, error));
    AR_TRY(ar_check_float_type("choice.type", job.choice.type, error));
    AR_TRY(ar_check_range("choice.keep_type", job.choice.keep_type, 0, 1, error));
    AR_TRY(ar_read_struct("options", options, &job.options, sizeof job.options, error));
    anyrnn_status status = ar_change_model(model, read_layer, &job, error);
    if (status != ANYRNN_OK)
        return job.chosen ? ar_blame("layer", job.chosen->name, status, error) : status;
    job.options.size = options->size;
    ar_write_struct(options, &job.options, sizeof job.options);
    return ANYRNN_OK;
}

typedef struct adding {
    const char *name;
    anyrnn_layer_options options;
    const char *parameters;
    size_t bytes;
} adding;

/* Does nothing but check, unless `is_for_real`. */
static void add_parameters(anyrnn_model *model, const char *prefix, const adding *job,
                           bool is_for_real)
{
    anyrnn_type type = job->options.type;
    size_t needed = (size_t)(model->trial->parameter_elements * ar_type_bytes(type));
    if (job->bytes != needed)
        AR_BAD_MODEL(model, "bytes is %zu, expected %zu", job->bytes, needed);
    const anyrnn_parameter *own;
    for (int i = 0; (own = anyrnn_layer_parameter(model->trial, i)); i++) {
        const char *name = ar_format(&model->scope, "%s%s", prefix, own->name);
        anyrnn_array array = {sizeof array, type, own->rank, own->sizes,
                              (char *)job->parameters + own->offset * ar_type_bytes(type)};
        if (is_for_real)
            ar_add_array(model, name, &array);
        else
            ar_check_new_name(model, &model->tensors, "tensors", name);
    }
}

static void add_layer(anyrnn_model *model, const void *context)
{
    const adding *job = context;
    const char *prefix = ar_format(&model->scope, "%s%s", job->name, *job->name ? "." : "");
    anyrnn_layer_options described = job->options;
    if (make_trial(model, &job->options)->parameter_count > 0)
        described.type = 0; /* the tensors tell */
    model_texts texts = ar_describe_layer(model, prefix, &described);
    for (int i = 0; i < texts.count; i++) {
        ar_check_new_name(model, &model->texts, "texts", texts.items[i].name);
        ar_check_utf8(model, "the cell's text", texts.items[i].text);
    }
    if (job->parameters) {
        add_parameters(model, prefix, job, false);
        add_parameters(model, prefix, job, true);
    }
    match(model, prefix);
    refuse_leftovers(model, prefix, true);
    if (!anyrnn_model_text(model, AR_FORMAT_TEXT))
        ar_add_text(model, AR_FORMAT_TEXT, AR_FORMAT_VERSION);
    for (int i = 0; i < texts.count; i++)
        ar_add_text(model, texts.items[i].name, texts.items[i].text);
}

anyrnn_status anyrnn_model_add_layer(anyrnn_model *model, const char *name,
                                     const anyrnn_layer_options *options, const void *parameters,
                                     size_t bytes, anyrnn_error *error)
{
    adding job = {name ? name : "", .parameters = parameters, bytes};
    AR_TRY(ar_read_struct("options", options, &job.options, sizeof job.options, error));
    return ar_blame("layer", job.name, ar_change_model(model, add_layer, &job, error), error);
}
