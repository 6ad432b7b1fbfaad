/* model.c: a model's life, and its tables of tensors and texts. */
#include "io/model.h"

#include "base/sizes.h"
#include "base/text.h"
#include "base/types.h"

#include <search.h>
#include <stdlib.h>

static const char dtypes[][5] = {"F32", "F64", "F16", "BF16", "I32", "I64", "BOOL",
                                 "I8",  "I16", "U8",  "U16",  "U32", "U64"};

int ar_type_of_dtype(const char *dtype)
{
    for (int type = 0; type <= ANYRNN_UINT64; type++)
        if (strcmp(dtype, dtypes[type]) == 0)
            return type;
    return -1;
}

int64_t ar_count_elements(int rank, const int64_t *sizes)
{
    int64_t count = 1;
    for (int axis = 0; axis < rank; axis++)
        count = ar_times(count, sizes[axis]);
    return count;
}

const char *ar_shape_words(anyrnn_model *model, int rank, const int64_t *sizes)
{
    text_line line = {0};
    for (int axis = 0; axis < rank; axis++)
        ar_append_text(&line, "%s%" PRId64, axis ? ", " : "", sizes[axis]);
    return ar_format(&model->scope, "[%s]", line.text);
}

char *ar_cut(char **rest, char separator)
{
    char *first = *rest;
    *rest = first ? strchr(first, separator) : NULL;
    if (*rest)
        *(*rest)++ = '\0';
    return first;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void *ar_look_up(const name_table *table, const char *name)
{
    void **found = tfind(&name, &table->tree, compare_names);
    return found ? *found : NULL;
}

static void enter(anyrnn_model *model, name_table *table, void *entry)
{
    AR_APPEND(&model->scope, table->list, entry);
    if (!tsearch(entry, &table->tree, compare_names))
        AR_RAISE(&model->scope, ANYRNN_OUT_OF_MEMORY, "out of memory for a model's names");
}

static void shorten_table(name_table *table, int count)
{
    while (table->list.count > count)
        tdelete(table->list.items[--table->list.count], &table->tree, compare_names);
}

/* How long each of a model's lists is. */
typedef struct model_extent {
    int tensors, texts, described, plain, buffers, cells;
} model_extent;

static void shorten_model(anyrnn_model *model, model_extent kept)
{
    shorten_table(&model->tensors, kept.tensors);
    shorten_table(&model->texts, kept.texts);
    shorten_table(&model->described, kept.described);
    shorten_table(&model->plain, kept.plain);
    while (model->buffers.count > kept.buffers)
        free(model->buffers.items[--model->buffers.count]);
    while (model->cells.count > kept.cells)
        anyrnn_function_destroy(model->cells.items[--model->cells.count]);
}

static const char *name_at(const name_table *table, int64_t index)
{
    return index >= 0 && index < table->list.count ? *(const char **)table->list.items[index]
                                                   : NULL;
}

anyrnn_status anyrnn_model_create(anyrnn_model **model, anyrnn_error *error)
{
    AR_REQUIRE(error, model);
    *model = calloc(1, sizeof **model);
    return *model ? ANYRNN_OK : AR_NO_MEMORY(error, sizeof **model, "a model");
}

void anyrnn_model_destroy(anyrnn_model *model)
{
    if (!model)
        return;
    shorten_model(model, (model_extent){0});
    ar_scope_release(&model->scope);
    free(model);
}

anyrnn_status ar_change_model(anyrnn_model *model, void (*work)(anyrnn_model *, const void *),
                              const void *context, anyrnn_error *error)
{
    AR_REQUIRE(error, model);
    model->scope.error.status = ANYRNN_OK;
    const model_extent before = {model->tensors.list.count,   model->texts.list.count,
                                 model->described.list.count, model->plain.list.count,
                                 model->buffers.count,        model->cells.count};
    if (setjmp(model->scope.escape))
        shorten_model(model, before);
    else
        work(model, context);
    anyrnn_layer_destroy(model->trial);
    model->trial = NULL;
    return ar_scope_status(&model->scope, error);
}

void ar_model_try(anyrnn_model *model, anyrnn_status status)
{
    if (status != ANYRNN_OK)
        ar_escape(&model->scope);
}

anyrnn_status ar_blame(const char *kind, const char *name, anyrnn_status status,
                       anyrnn_error *error)
{
    if (status != ANYRNN_OK && error) {
        anyrnn_error cause = *error;
        ar_describe_error(error, status, "%s '%.200s': %s", kind, name, cause.message);
    }
    return status;
}

void *ar_model_buffer(anyrnn_model *model, int64_t bytes, const char *purpose)
{
    AR_APPEND(&model->scope, model->buffers, NULL);
    void *buffer = (uint64_t)bytes < SIZE_MAX ? malloc((size_t)bytes + 1) : NULL;
    if (!buffer)
        ar_model_try(model, AR_NO_MEMORY(&model->scope.error, bytes, purpose));
    return model->buffers.items[model->buffers.count - 1] = buffer;
}

/* Other readers refuse a whole file for one bad byte. */
void ar_check_utf8(anyrnn_model *model, const char *what, const char *text)
{
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        int more = (*at >= 0xc0) + (*at >= 0xe0) + (*at >= 0xf0);
        uint32_t code = *at & (more ? 0x7fU >> more : 0xffU);
        int seen = 0;
        for (; seen < more && (at[seen + 1] & 0xc0) == 0x80; seen++)
            code = code << 6 | (at[seen + 1] & 0x3fU);
        if (seen < more || code < least[more] || code > (more ? 0x10ffffU : 0x7fU) ||
            code >> 11 == 0x1b)
            AR_BAD_MODEL(model, "%s has the byte 0x%02x after '%.*s', expected UTF-8", what, *at,
                         (int)ar_min((const char *)at - text, 100), text);
        at += 1 + more;
    }
}

void ar_check_new_name(anyrnn_model *model, const name_table *table, const char *kind,
                       const char *name)
{
    ar_check_utf8(model, "a name", name);
    if (ar_look_up(table, name))
        AR_BAD_MODEL(model, "there are two %s named '%.200s', expected one", kind, name);
}

static void note_layer(anyrnn_model *model, name_table *layers, const char *prefix, int length)
{
    model_text *layer = AR_NEW(&model->scope, model_text, 1);
    layer->text = ar_format(&model->scope, "%.*s", length, prefix);
    layer->name = ar_format(&model->scope, "%.*s",
                            length - (length > 0 && prefix[length - 1] == '.'), prefix);
    if (ar_look_up(layers, layer->name))
        return;
    if (layers->list.count == MOST_MODEL_LAYERS)
        AR_BAD_MODEL(model, "there are over %d recurrent layers, expected at most that",
                     MOST_MODEL_LAYERS);
    enter(model, layers, layer);
}

bool ar_is_informative(const char *name)
{
    return strncmp(strrchr(name, '.'), ".info_", strlen(".info_")) == 0;
}

void ar_add_text(anyrnn_model *model, const char *name, const char *text)
{
    ar_check_new_name(model, &model->texts, "texts", name);
    ar_check_utf8(model, "a text", text);
    size_t ours = strlen(AR_OUR_TEXTS);
    bool is_format = strcmp(name, AR_FORMAT_TEXT) == 0;
    if (is_format && strcmp(text, AR_FORMAT_VERSION) != 0)
        AR_RAISE(&model->scope, ANYRNN_UNSUPPORTED,
                 AR_FORMAT_TEXT " is '%.20s', expected " AR_FORMAT_VERSION
                                ": it needs a newer anyrnn than " AR_VERSION,
                 text);
    if (!is_format && strncmp(name, AR_OUR_TEXTS, ours) == 0 && !ar_is_informative(name))
        note_layer(model, &model->described, name + ours,
                   (int)(strrchr(name, '.') + 1 - (name + ours)));
    model_text *entry = AR_NEW(&model->scope, model_text, 1);
    entry->name = ar_format(&model->scope, "%s", name);
    entry->text = ar_format(&model->scope, "%s", text);
    enter(model, &model->texts, entry);
}

model_tensor *ar_add_tensor(anyrnn_model *model, model_tensor tensor)
{
    ar_check_new_name(model, &model->tensors, "tensors", tensor.name);
    if (strcmp(tensor.name, "__metadata__") == 0)
        AR_BAD_MODEL(model, "a tensor is named __metadata__, which safetensors reserves");
    ar_check_utf8(model, "a dtype", tensor.dtype);
    int prefix = ar_suggested_prefix(tensor.name);
    if (prefix >= 0)
        note_layer(model, &model->plain, tensor.name, prefix);
    model_tensor *entry = AR_NEW(&model->scope, model_tensor, 1);
    *entry = tensor;
    entry->name = ar_format(&model->scope, "%s", tensor.name);
    entry->dtype = ar_format(&model->scope, "%s", tensor.dtype);
    entry->sizes = AR_NEW(&model->scope, int64_t, tensor.rank);
    for (int axis = 0; axis < tensor.rank; axis++)
        entry->sizes[axis] = tensor.sizes[axis];
    enter(model, &model->tensors, entry);
    return entry;
}

void ar_add_array(anyrnn_model *model, const char *name, const anyrnn_array *array)
{
    int64_t bytes =
        ar_times(ar_count_elements(array->rank, array->sizes), ar_type_bytes(array->type));
    if (bytes == AR_TOO_LARGE || (bytes > 0 && !array->data))
        AR_BAD_MODEL(model, "tensor '%.200s' has shape %s, expected %s", name,
                     ar_shape_words(model, array->rank, array->sizes),
                     array->data ? "under 2^60 bytes" : "data that is not NULL");
    model_tensor *added =
        ar_add_tensor(model, (model_tensor){name, dtypes[array->type], (int)array->type,
                                            array->rank, (int64_t *)array->sizes, .bytes = bytes});
    added->data = ar_model_buffer(model, bytes, "a tensor");
    if (bytes > 0)
        memcpy(added->data, array->data, (size_t)bytes);
}

typedef struct named_array {
    const char *name;
    anyrnn_array array;
} named_array;

static void add_named_array(anyrnn_model *model, const void *context)
{
    const named_array *given = context;
    ar_add_array(model, given->name, &given->array);
}

anyrnn_status anyrnn_model_add_tensor(anyrnn_model *model, const char *name,
                                      const anyrnn_array *tensor, anyrnn_error *error)
{
    AR_REQUIRE(error, name);
    named_array given = {name};
    AR_TRY(ar_read_struct("tensor", tensor, &given.array, sizeof given.array, error));
    AR_TRY(ar_check_range("tensor.type", given.array.type, 0, ANYRNN_UINT64, error));
    AR_TRY(ar_check_range("tensor.rank", given.array.rank, 0, MOST_FILE_AXES, error));
    for (int axis = 0; axis < given.array.rank; axis++) {
        AR_REQUIRE(error, tensor->sizes);
        AR_TRY(ar_check_range("a size of tensor", tensor->sizes[axis], 0, (1LL << 53) - 1, error));
    }
    return ar_change_model(model, add_named_array, &given, error);
}

static void add_named_text(anyrnn_model *model, const void *context)
{
    const model_text *given = context;
    ar_add_text(model, given->name, given->text);
}

anyrnn_status anyrnn_model_add_text(anyrnn_model *model, const char *name, const char *text,
                                    anyrnn_error *error)
{
    AR_REQUIRE(error, name);
    AR_REQUIRE(error, text);
    return ar_change_model(model, add_named_text, &(model_text){name, text}, error);
}

/* Where layers are described, a name that looks like a layer's may be a part of one of those. */
const char *anyrnn_model_layer_name(const anyrnn_model *model, int64_t index)
{
    return model ? name_at(model->described.list.count ? &model->described : &model->plain, index)
                 : NULL;
}

const char *anyrnn_model_tensor_name(const anyrnn_model *model, int64_t index)
{
    return model ? name_at(&model->tensors, index) : NULL;
}

const char *anyrnn_model_text_name(const anyrnn_model *model, int64_t index)
{
    return model ? name_at(&model->texts, index) : NULL;
}

const char *anyrnn_model_text(const anyrnn_model *model, const char *name)
{
    const model_text *found = model && name ? ar_look_up(&model->texts, name) : NULL;
    return found ? found->text : NULL;
}

anyrnn_status anyrnn_model_tensor(const anyrnn_model *model, const char *name, anyrnn_array *tensor,
                                  anyrnn_error *error)
{
    AR_REQUIRE(error, model);
    AR_REQUIRE(error, name);
    anyrnn_array own;
    AR_TRY(ar_read_struct("tensor", tensor, &own, sizeof own, error));
    const model_tensor *found = ar_look_up(&model->tensors, name);
    if (!found)
        return AR_INVALID(error, "there is no tensor '%.200s' among the model's %d", name,
                          model->tensors.list.count);
    if (found->type < 0)
        return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                       "tensor '%.200s' has dtype %.20s, for which anyrnn has no type", name,
                       found->dtype);
    own = (anyrnn_array){own.size, found->type, found->rank, found->sizes, found->data};
    ar_write_struct(tensor, &own, sizeof own);
    return ANYRNN_OK;
}
