/* header.c: the JSON of a safetensors file. This is the only use of cJSON. */
#include "base/sizes.h"
#include "base/types.h"
#include "io/model.h"

#ifndef AR_HAS_CJSON

anyrnn_status ar_read_header(anyrnn_model *model, const char *json, size_t bytes,
                             anyrnn_error *error)
{
    (void)model;
    (void)json;
    (void)bytes;
    return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                   "this anyrnn was built without cJSON, which loading needs: install it "
                   "(libcjson-dev) and build again");
}

#else

#include <cJSON.h>
#include <errno.h>

/* Returns how many numbers the field has, from `least` to `most`. */
static int read_sizes(anyrnn_model *model, const cJSON *tensor, const char *field, int least,
                      int most, int64_t *sizes)
{
    const cJSON *list = cJSON_GetObjectItemCaseSensitive(tensor, field);
    int count = cJSON_IsArray(list) ? cJSON_GetArraySize(list) : -1;
    if (count < least || count > most)
        AR_BAD_MODEL(model, "tensor '%.200s' has no valid %s, expected a list of %s%d numbers",
                     tensor->string, field, least < most ? "up to " : "", most);
    for (const cJSON *item = list->child; item; item = item->next) {
        double size = cJSON_IsNumber(item) ? item->valuedouble : -1;
        if (!(size >= 0 && size < 0x1p53) || size != (double)(int64_t)size)
            AR_BAD_MODEL(model, "tensor '%.200s' has a bad %s, expected whole numbers under 2^53",
                         tensor->string, field);
        *sizes++ = (int64_t)size;
    }
    return count;
}

static void read_tensor(anyrnn_model *model, const cJSON *entry)
{
    int64_t sizes[MOST_FILE_AXES];
    int64_t offsets[2] = {0};
    model_tensor tensor = {entry->string, .sizes = sizes};
    tensor.dtype = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(entry, "dtype"));
    if (!tensor.dtype)
        AR_BAD_MODEL(model, "tensor '%.200s' has no dtype, expected one such as F32", tensor.name);
    tensor.type = ar_type_of_dtype(tensor.dtype);
    tensor.rank = read_sizes(model, entry, "shape", 0, MOST_FILE_AXES, sizes);
    read_sizes(model, entry, "data_offsets", 2, 2, offsets);
    tensor.start = offsets[0];
    tensor.bytes = offsets[1] - offsets[0];
    if (tensor.bytes < 0 ||
        (tensor.type >= 0 && tensor.bytes != ar_times(ar_count_elements(tensor.rank, sizes),
                                                      ar_type_bytes(tensor.type))))
        AR_BAD_MODEL(model, "tensor '%.200s' has %" PRId64 " bytes, which do not fit %.20s %s",
                     tensor.name, tensor.bytes, tensor.dtype,
                     ar_shape_words(model, tensor.rank, sizes));
    ar_add_tensor(model, tensor);
}

static void read_metadata(anyrnn_model *model, const cJSON *metadata)
{
    if (!cJSON_IsObject(metadata) && !cJSON_IsNull(metadata))
        AR_BAD_MODEL(model, "__metadata__ is not an object, expected names with strings");
    for (const cJSON *entry = metadata->child; entry; entry = entry->next) {
        if (!cJSON_IsString(entry))
            AR_BAD_MODEL(model, "the metadata's '%.200s' is not a string, expected one",
                         entry->string);
        ar_add_text(model, entry->string, entry->valuestring);
    }
}

static void read_entries(anyrnn_model *model, const void *root)
{
    for (const cJSON *entry = ((const cJSON *)root)->child; entry; entry = entry->next)
        (strcmp(entry->string, "__metadata__") == 0 ? read_metadata : read_tensor)(model, entry);
}

anyrnn_status ar_read_header(anyrnn_model *model, const char *json, size_t bytes,
                             anyrnn_error *error)
{
    const char *end = json;
    errno = 0;
    cJSON *root = cJSON_ParseWithLengthOpts(json, bytes + 1, &end, true);
    if (!root && errno == ENOMEM) /* cJSON itself gives no cause */
        return AR_FAIL(error, ANYRNN_OUT_OF_MEMORY, "out of memory while reading the header");
    anyrnn_status status =
        cJSON_IsObject(root)
            ? ar_change_model(model, read_entries, root, error)
            : AR_INVALID(error, "the header is not valid JSON, near its byte %td", end - json);
    cJSON_Delete(root);
    return status;
}

#endif
