/* save.c: writes a model as a safetensors file. */
#include "io/model.h"
#include "base/files.h"

#include <stdlib.h>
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

static void print_string(FILE *json, const char *before, const char *text)
{
    fprintf(json, "%s\"", before);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ' || *at == '"' || *at == '\\')
            fprintf(json, "\\u%04x", *at);
        else
            fputc(*at, json);
    }
    fputc('"', json);
}

static void print_header(FILE *json, const anyrnn_model *model)
{
    fputs("{\"__metadata__\":{", json);
    for (int i = 0; i < model->texts.list.count; i++) {
        const model_text *each = model->texts.list.items[i];
        print_string(json, i ? "," : "", each->name);
        print_string(json, ":", each->text);
    }
    fputc('}', json);
    int64_t start = 0;
    int64_t cursor = 0;
    for (const model_tensor *each; (each = next_tensor(model, &cursor)); start += each->bytes) {
        print_string(json, ",", each->name);
        print_string(json, ":{\"dtype\":", each->dtype);
        fputs(",\"shape\":[", json);
        for (int axis = 0; axis < each->rank; axis++)
            fprintf(json, "%s%" PRId64, axis ? "," : "", each->sizes[axis]);
        fprintf(json, "],\"data_offsets\":[%" PRId64 ",%" PRId64 "]}", start, start + each->bytes);
    }
    fputc('}', json);
    fprintf(json, "%*s", (int)(-ftell(json) & (WIDEST_ELEMENT - 1)), "");
}

typedef struct contents {
    const anyrnn_model *model;
    char *header;
    size_t header_bytes;
} contents;

static void write_contents(FILE *file, const void *context)
{
    const contents *all = context;
    uint64_t length = all->header_bytes;
    fwrite(&length, sizeof length, 1, file);
    fwrite(all->header, 1, all->header_bytes, file);
    int64_t cursor = 0;
    for (const model_tensor *each; !ferror(file) && (each = next_tensor(all->model, &cursor));)
        fwrite(each->data, 1, (size_t)each->bytes, file);
}

static anyrnn_status make_header(contents *all, anyrnn_error *error)
{
    FILE *json = open_memstream(&all->header, &all->header_bytes);
    if (json)
        print_header(json, all->model);
    bool failed = !json || ferror(json);
    if ((json && fclose(json) != 0) || failed)
        return AR_FAIL(error, ANYRNN_OUT_OF_MEMORY, "out of memory for the header");
    if (all->header_bytes > LARGEST_HEADER)
        return AR_INVALID(error, "the header would have %zu bytes, expected at most %d",
                          all->header_bytes, LARGEST_HEADER);
    return ANYRNN_OK;
}

anyrnn_status anyrnn_model_save(const anyrnn_model *model, const char *path, anyrnn_error *error)
{
    AR_REQUIRE(error, model);
    AR_REQUIRE(error, path);
    if (model->is_broken)
        return AR_INVALID(error,
                          "the model is incomplete, since memory ran out in an earlier call");
    contents all = {model};
    anyrnn_status status = make_header(&all, error);
    if (status == ANYRNN_OK)
        status = ar_replace_file(path, write_contents, &all, error);
    free(all.header);
    return status;
}
