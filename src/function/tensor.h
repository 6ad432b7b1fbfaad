/* tensor.h: arrays that stay in a device's memory. */
#ifndef AR_TENSOR_H
#define AR_TENSOR_H

#include "base/sizes.h"
#include "base/types.h"
#include "device/device.h"

#include <anyrnn/function.h>

/* A type and sizes, which may be 0. Has no padding, so that it compares as bytes. */
typedef struct array_form {
    int64_t type;
    shape shape;
} array_form;

static inline int64_t ar_form_bytes(const array_form *of)
{
    return ar_times(ar_element_count(&of->shape, NULL), ar_type_bytes((anyrnn_type)of->type));
}

/* For messages, such as "float32 [2, 3]". */
text_line ar_form_text(const array_form *of);

/* Checks the caller's anyrnn_array. `name` is for messages. */
anyrnn_status ar_read_array(const char *name, const anyrnn_array *given, array_form *form,
                            void **data, anyrnn_error *error);
/* `to` comes to point at the form's sizes. */
anyrnn_status ar_write_array(const char *name, anyrnn_array *to, const array_form *form, void *data,
                             anyrnn_error *error);

enum { NOT_MAPPED = -1 };

struct anyrnn_tensor {
    atomic_int references;
    anyrnn_device *device;
    array_form form;
    int64_t bytes;
    char *memory; /* NULL if there are no elements */
    /* An update is computed into this, which then changes places with `memory`. */
    char *spare;
    atomic_int access; /* or NOT_MAPPED */
    void *mirror;      /* on a GPU, the host's copy while it is mapped */
};

#endif
