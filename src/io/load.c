/* load.c: reads a safetensors file: 8 bytes of length, the header, and the tensors back to back.
 * Nothing is allocated for a size that the file only claims. */
#include "base/files.h"
#include "io/model.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A file, or else memory. */
typedef struct source {
    FILE *file;
    const char *memory;
    int64_t left;
} source;

static anyrnn_status take(source *from, void *into, int64_t bytes, anyrnn_error *error)
{
    from->left -= bytes;
    if (!from->file) {
        memcpy(into, from->memory, (size_t)bytes);
        from->memory += bytes;
    } else if (fread(into, 1, (size_t)bytes, from->file) != (size_t)bytes) {
        return AR_FAIL(error, ANYRNN_FILE_FAILED, "can't read it: %s",
                       ferror(from->file) ? strerror(errno) : "it has just become shorter");
    }
    return ANYRNN_OK;
}

static anyrnn_status read_header(anyrnn_model *model, source *from, anyrnn_error *error)
{
    char start[9];
    uint64_t bytes;
    if (from->left <= (int64_t)sizeof start)
        return AR_INVALID(error, "it has only %" PRId64 " bytes, expected a safetensors file",
                          from->left);
    AR_TRY(take(from, start, sizeof start, error));
    memcpy(&bytes, start, sizeof bytes);
    if (memcmp(start, "version h", sizeof start) == 0)
        return AR_INVALID(error, "it is a Git LFS pointer, expected the file: run `git lfs pull`");
    if (start[8] != '{' || bytes == 0)
        return AR_INVALID(error, "it is not a safetensors file; anyrnn-convert makes one from "
                                 "PyTorch, Keras and ONNX files");
    if (bytes - 1 > (uint64_t)from->left)
        return AR_INVALID(error,
                          "it is truncated: the header claims %" PRIu64 " bytes, and %" PRId64
                          " are there",
                          bytes, from->left + 1);
    if (bytes > LARGEST_HEADER)
        return AR_INVALID(error, "the header has %" PRIu64 " bytes, expected at most %d", bytes,
                          LARGEST_HEADER);
    char *json = calloc((size_t)bytes + 1, 1);
    if (!json)
        return AR_NO_MEMORY(error, bytes, "the header");
    json[0] = start[8];
    anyrnn_status status = take(from, json + 1, (int64_t)bytes - 1, error);
    if (status == ANYRNN_OK)
        status = ar_read_header(model, json, (size_t)bytes, error);
    free(json);
    return status;
}

static int compare_places(const void *first, const void *second)
{
    const model_tensor *a = *(void *const *)first;
    const model_tensor *b = *(void *const *)second;
    int64_t order = a->start != b->start ? a->start - b->start : a->bytes - b->bytes;
    return (order > 0) - (order < 0);
}

static void read_data(anyrnn_model *model, const void *context)
{
    source *from = (source *)context;
    void **tensors = model->tensors.list.items;
    int count = model->tensors.list.count;
    if (count > 0)
        qsort(tensors, (size_t)count, sizeof *tensors, compare_places);
    int64_t end = 0;
    for (int i = 0; i < count; i++) {
        const model_tensor *each = tensors[i];
        if (each->start != end)
            AR_BAD_MODEL(model,
                         "tensor '%.200s' starts at byte %" PRId64 ", expected %" PRId64
                         ": tensors can't overlap or leave gaps",
                         each->name, each->start, end);
        end += each->bytes;
    }
    if (end != from->left)
        AR_BAD_MODEL(model,
                     "it is %s: the tensors take %" PRId64 " bytes, and %" PRId64 " are there",
                     end > from->left ? "truncated" : "too long", end, from->left);
    for (int i = 0; i < count; i++) {
        model_tensor *each = tensors[i];
        each->data = ar_model_buffer(model, each->bytes, "a tensor");
        ar_model_try(model, take(from, each->data, each->bytes, &model->scope.error));
    }
}

static anyrnn_status load(source *from, anyrnn_model **model, anyrnn_error *error)
{
    anyrnn_model *made;
    AR_TRY(anyrnn_model_create(&made, error));
    anyrnn_status status = read_header(made, from, error);
    if (status == ANYRNN_OK)
        status = ar_change_model(made, read_data, from, error);
    if (status == ANYRNN_OK)
        *model = made;
    else
        anyrnn_model_destroy(made);
    return status;
}

anyrnn_status anyrnn_model_load(const char *path, anyrnn_model **model, anyrnn_error *error)
{
    AR_REQUIRE(error, model);
    *model = NULL;
    AR_REQUIRE(error, path);
    source from = {0};
    AR_TRY(ar_open_to_read(path, &from.file, &from.left, error));
    anyrnn_status status = ar_blame("file", path, load(&from, model, error), error);
    fclose(from.file);
    return status;
}

anyrnn_status anyrnn_model_load_memory(const void *file, size_t bytes, anyrnn_model **model,
                                       anyrnn_error *error)
{
    AR_REQUIRE(error, model);
    *model = NULL;
    AR_REQUIRE(error, file);
    return load(&(source){.memory = file, .left = (int64_t)bytes}, model, error);
}
