/* save.c: writes a model as a safetensors file. */
#include "base/files.h"
#include "io/model.h"

#include <string.h>

enum { WIDEST_ELEMENT = 8 };

/* Tensors are written in falling order of this, so that each is aligned to its elements. */
static int64_t alignment_of(const model_tensor *tensor)
{
    int64_t bytes = tensor->bytes | WIDEST_ELEMENT;
    return bytes & -bytes;
}

/* Walks the tensors in the file's order; `cursor` starts at 0. NULL after the last. */
static const model_tensor *next_tensor(const anyrnn_model *model, int64_t *cursor)
{
    int64_t count = model->tensors.list.count;
    while (*cursor < 4 * count) {
        const model_tensor *each = model->tensors.list.items[*cursor % count];
        if (alignment_of(each) == WIDEST_ELEMENT >> (*cursor)++ / count)
            return each;
    }
    return NULL;
}

/* Without a file it only counts, since the header's length comes before it. */
typedef struct json_text {
    FILE *file;
    uint64_t bytes;
} json_text;

static void print(json_text *json, const char *text, size_t bytes)
{
    json->bytes += bytes;
    if (json->file)
        fwrite(text, 1, bytes, json->file);
}

static void print_word(json_text *json, const char *text)
{
    print(json, text, strlen(text));
}

static void print_size(json_text *json, const char *before, int64_t size)
{
    char digits[24];
    print_word(json, before);
    print(json, digits, (size_t)snprintf(digits, sizeof digits, "%" PRId64, size));
}

static void print_string(json_text *json, const char *before, const char *text)
{
    print_word(json, before);
    print_word(json, "\"");
    for (const char *at = text; *at; at++) {
        char escape[8];
        if ((unsigned char)*at < ' ' || *at == '"' || *at == '\\')
            print(json, escape,
                  (size_t)snprintf(escape, sizeof escape, "\\u%04x", (unsigned char)*at));
        else
            print(json, at, 1);
    }
    print_word(json, "\"");
}

/* Returns its length, which spaces make a multiple of 8. */
static uint64_t print_header(FILE *file, const anyrnn_model *model)
{
    json_text json = {file};
    print_word(&json, "{\"__metadata__\":{");
    for (int i = 0; i < model->texts.list.count; i++) {
        const model_text *each = model->texts.list.items[i];
        print_string(&json, i ? "," : "", each->name);
        print_string(&json, ":", each->text);
    }
    print_word(&json, "}");
    int64_t start = 0;
    int64_t cursor = 0;
    for (const model_tensor *each; (each = next_tensor(model, &cursor)); start += each->bytes) {
        print_string(&json, ",", each->name);
        print_string(&json, ":{\"dtype\":", each->dtype);
        print_word(&json, ",\"shape\":[");
        for (int axis = 0; axis < each->rank; axis++)
            print_size(&json, axis ? "," : "", each->sizes[axis]);
        print_size(&json, "],\"data_offsets\":[", start);
        print_size(&json, ",", start + each->bytes);
        print_word(&json, "]}");
    }
    print_word(&json, "}");
    while (json.bytes % WIDEST_ELEMENT != 0)
        print_word(&json, " ");
    return json.bytes;
}

static void write_contents(FILE *file, const void *model)
{
    uint64_t length = print_header(NULL, model);
    fwrite(&length, sizeof length, 1, file);
    print_header(file, model);
    int64_t cursor = 0;
    for (const model_tensor *each; !ferror(file) && (each = next_tensor(model, &cursor));)
        fwrite(each->data, 1, (size_t)each->bytes, file);
}

anyrnn_status anyrnn_model_save(const anyrnn_model *model, const char *path, anyrnn_error *error)
{
    AR_REQUIRE(error, model);
    AR_REQUIRE(error, path);
    uint64_t length = print_header(NULL, model);
    if (length > LARGEST_HEADER)
        return AR_INVALID(error, "the header would have %" PRIu64 " bytes, expected at most %d",
                          length, LARGEST_HEADER);
    return ar_replace_file(path, write_contents, model, error);
}
