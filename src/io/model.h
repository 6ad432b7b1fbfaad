/* model.h: a model is tables of tensors, texts and layers. Failures are raised in its scope. */
#ifndef AR_MODEL_H
#define AR_MODEL_H

#include "base/scope.h"

#include <anyrnn/model.h>

#define AR_OUR_TEXTS "anyrnn."
#define AR_FORMAT_TEXT AR_OUR_TEXTS "format"
#define AR_FORMAT_VERSION "1"

enum { LARGEST_HEADER = 16 << 20, MOST_MODEL_LAYERS = 1024, MOST_FILE_AXES = 64 };

/* Entries start with their name, and stay in the order of their coming. */
typedef struct name_table {
    void *tree;
    AR_LIST(void *) list;
} name_table;

typedef struct model_text {
    const char *name, *text;
} model_text;

typedef AR_LIST(model_text) model_texts;

typedef struct model_tensor {
    const char *name;
    const char *dtype; /* as the file spells it */
    int type;          /* an anyrnn_type, or -1 for one that we only carry */
    int rank;
    int64_t *sizes;
    int64_t start, bytes; /* within the data of the file that it came from */
    void *data;
    bool is_matched; /* with a parameter of the layer that is being read */
} model_tensor;

struct anyrnn_model {
    ar_scope scope;
    name_table tensors, texts;
    /* The layers that the metadata describes, and those that tensors' names suggest. Each is a
     * model_text with the prefix of its tensors. */
    name_table described, plain;
    AR_LIST(void *) buffers;
    AR_LIST(anyrnn_function *) cells;
    anyrnn_layer *trial; /* lists the parameters of the layer that is being read or added */
};

#define AR_BAD_MODEL(model, ...) AR_RAISE(&(model)->scope, ANYRNN_INVALID_ARGUMENT, __VA_ARGS__)

/* model.c */
/* Runs `work`, and returns what that raises. A failure takes back all that `work` has added. */
anyrnn_status ar_change_model(anyrnn_model *model, void (*work)(anyrnn_model *, const void *),
                              const void *context, anyrnn_error *error);
/* Raises a failure that a call has described in the model's scope. */
void ar_model_try(anyrnn_model *model, anyrnn_status status);
/* Puts "`kind` '`name`': " in front of a failure's message. */
anyrnn_status ar_blame(const char *kind, const char *name, anyrnn_status status,
                       anyrnn_error *error);
void *ar_model_buffer(anyrnn_model *model, int64_t bytes, const char *purpose);
/* NULL if it is not there. */
void *ar_look_up(const name_table *table, const char *name);
void ar_check_utf8(anyrnn_model *model, const char *what, const char *text);
void ar_check_new_name(anyrnn_model *model, const name_table *table, const char *kind,
                       const char *name);
/* Whether the name of one of our texts has a key that readers ignore. */
bool ar_is_informative(const char *name);
/* Both refuse a name that is taken. The tensor's strings and sizes are copied; it gets no data. */
void ar_add_text(anyrnn_model *model, const char *name, const char *text);
model_tensor *ar_add_tensor(anyrnn_model *model, model_tensor tensor);
void ar_add_array(anyrnn_model *model, const char *name, const anyrnn_array *array);
/* Ends `*rest` at the separator, and moves it past that or to NULL. Returns what it was. */
char *ar_cut(char **rest, char separator);
/* The anyrnn_type that safetensors spells so, or -1. */
int ar_type_of_dtype(const char *dtype);
/* Sticks at AR_TOO_LARGE. */
int64_t ar_count_elements(int rank, const int64_t *sizes);
const char *ar_shape_words(anyrnn_model *model, int rank, const int64_t *sizes);

/* header.c: adds the texts, and the tensors without their data. A zero follows the `bytes`. */
anyrnn_status ar_read_header(anyrnn_model *model, const char *json, size_t bytes,
                             anyrnn_error *error);

/* description.c: a layer's options as texts. `prefix` is its name and a dot, or empty. */
const char *ar_layer_text(anyrnn_model *model, const char *prefix, const char *name);
anyrnn_layer_options ar_read_description(anyrnn_model *model, const char *prefix);
model_texts ar_describe_layer(anyrnn_model *model, const char *prefix,
                              const anyrnn_layer_options *options);
const char *ar_cell_word(anyrnn_model *model, const anyrnn_layer_options *options);

/* plain.c: layers that only the names and shapes of their tensors describe. */
/* The length of the prefix if this tensor suggests a layer, else -1. */
int ar_suggested_prefix(const char *tensor);
/* Whether the names are those of nn.LSTMCell and its kin, which lack "_l0". */
bool ar_is_single_cell(anyrnn_model *model, const char *prefix);
/* Whether a name without its prefix starts as a parameter's does, or is a parametrization's. */
bool ar_is_pytorch_parameter(const char *name);
/* `cell` is the user's word, or NULL. */
anyrnn_layer_options ar_infer_options(anyrnn_model *model, const char *prefix, const char *cell);

#endif
