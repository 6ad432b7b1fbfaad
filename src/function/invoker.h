/* invoker.h: an invoker's bindings, and its programs. */
#ifndef AR_INVOKER_H
#define AR_INVOKER_H

#include "function/instance.h"

enum { MOST_INSTANCES = 32 };

typedef enum binding_kind { UNBOUND, BOUND_TENSOR, BOUND_ARRAY, BOUND_NUMBER } binding_kind;

/* Two bindings may share memory if their uses add up to less than USE_OUTPUT: an update leaves the
 * old contents in place until the end. */
typedef enum binding_use { USE_READ, USE_UPDATE, USE_OUTPUT } binding_use;

typedef struct binding {
    const char *name;
    binding_use use;
    binding_kind kind;
    int64_t bytes;
    anyrnn_tensor *tensor; /* a reference */
    char *host;            /* the array, or `number` */
    _Alignas(double) char number[sizeof(double)];
    /* On a GPU, the copy of an array or number */
    char *staged;
    int64_t staged_capacity;
    bool is_staged; /* a number is copied once */
} binding;

struct anyrnn_invoker {
    anyrnn_device *device;
    anyrnn_function *function;
    int binding_count;
    binding *bindings;                            /* the inputs, then the outputs */
    array_form *forms;                            /* of each binding */
    int64_t *numbers;                             /* likewise; see NO_NUMBER */
    bool is_checked;                              /* since the last change of a binding */
    const binding **by_address;                   /* room for the check on overlaps */
    void **addresses;                             /* room for a run's lists */
    function_instance *instances[MOST_INSTANCES]; /* the last used first */
};

#endif
