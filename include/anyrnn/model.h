/* model.h: model files, which are safetensors with PyTorch's names. docs/models.md has the format.
 *
 * A model holds named tensors and texts, among them any number of recurrent layers. It owns copies
 * of all that it is given, and what it gives out lives as long as it does. Threads can share one
 * only in the calls that take it as const.
 */
#ifndef ANYRNN_MODEL_H
#define ANYRNN_MODEL_H

#include <anyrnn/layer.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct anyrnn_model anyrnn_model;

/* A file that can't be read gives ANYRNN_FILE_FAILED, and a damaged one ANYRNN_INVALID_ARGUMENT.
 * These two calls alone need a library that was built with cJSON. */
ANYRNN_API anyrnn_status anyrnn_model_load(const char *path, anyrnn_model **model,
                                           anyrnn_error *error);
ANYRNN_API anyrnn_status anyrnn_model_load_memory(const void *file, size_t bytes,
                                                  anyrnn_model **model, anyrnn_error *error);

/* An empty model. */
ANYRNN_API anyrnn_status anyrnn_model_create(anyrnn_model **model, anyrnn_error *error);
ANYRNN_API void anyrnn_model_destroy(anyrnn_model *model);

/* Replaces the file in one step: after a failure or a crash, the old one is still whole. */
ANYRNN_API anyrnn_status anyrnn_model_save(const anyrnn_model *model, const char *path,
                                           anyrnn_error *error);

/* ---- Reading. Each of these three gives name number `index`, or NULL past the last one. A layer's
 * name is the prefix of its tensors without the last dot: "encoder.rnn", or "" for none. */

ANYRNN_API const char *anyrnn_model_layer_name(const anyrnn_model *model, int64_t index);
ANYRNN_API const char *anyrnn_model_tensor_name(const anyrnn_model *model, int64_t index);
ANYRNN_API const char *anyrnn_model_text_name(const anyrnn_model *model, int64_t index);

typedef struct anyrnn_layer_choice {
    size_t size;
    const char *name; /* needed if the model has several layers */
    /* "lstm", "gru", "rnn_tanh" or "rnn_relu", where a plain PyTorch file doesn't tell. It must not
     * contradict the file. */
    const char *cell;
    anyrnn_type type;  /* to which the parameters are converted, whatever the file has... */
    int32_t keep_type; /* ...unless this is 1 */
} anyrnn_layer_choice;

/* Fills `options`, whose size must be set, and points `parameters` at all of them back to back:
 * ready for anyrnn_layer_create and anyrnn_layer_freeze. Each call makes a new copy of the
 * parameters. `choice` and `parameters` may be NULL. */
ANYRNN_API anyrnn_status anyrnn_model_layer(anyrnn_model *model, const anyrnn_layer_choice *choice,
                                            anyrnn_layer_options *options, const void **parameters,
                                            anyrnn_error *error);

/* Fills `tensor`, whose size must be set. Its type is the file's, so look before you cast. */
ANYRNN_API anyrnn_status anyrnn_model_tensor(const anyrnn_model *model, const char *name,
                                             anyrnn_array *tensor, anyrnn_error *error);

/* An entry of the metadata, or NULL if there is none. */
ANYRNN_API const char *anyrnn_model_text(const anyrnn_model *model, const char *name);

/* ---- Adding. Names and texts are UTF-8, and a name can be used once. A failed call adds nothing.
 */

/* `parameters` holds all of them back to back, in exactly `bytes`. If it is NULL, the model must
 * have them as tensors already. `name` may be NULL for none. A further tensor that is named like a
 * parameter of the layer is refused here, or if it is added later, on reading. */
ANYRNN_API anyrnn_status anyrnn_model_add_layer(anyrnn_model *model, const char *name,
                                                const anyrnn_layer_options *options,
                                                const void *parameters, size_t bytes,
                                                anyrnn_error *error);
ANYRNN_API anyrnn_status anyrnn_model_add_tensor(anyrnn_model *model, const char *name,
                                                 const anyrnn_array *tensor, anyrnn_error *error);
/* Names that start with "anyrnn." belong to the format. */
ANYRNN_API anyrnn_status anyrnn_model_add_text(anyrnn_model *model, const char *name,
                                               const char *text, anyrnn_error *error);

#ifdef __cplusplus
}
#endif

#endif
