/* kernel.h: one node's attributes, and one run of it: its tensors and its failure.
 *
 * A function of the plug-in that returns false or NULL has put the reason in the run's status.
 */
#ifndef TENSORFLOW_KERNEL_H
#define TENSORFLOW_KERNEL_H

#include "vendor.h"

#include <anyrnn/anyrnn.h>

#include <stdatomic.h>

typedef enum input_mode { LINEAR_INPUT, SKIP_INPUT, AUTO_SELECT } input_mode;

/* An attribute that the op lacks has the value that such an op implies. */
typedef struct kernel {
    anyrnn_layer_options options; /* all that doesn't depend on the tensors */
    input_mode input_mode;
    bool time_major, is_training, return_sequences;
    int64_t num_proj;
    int64_t weight_count, bias_count; /* of the canonical lists */
    uint64_t seed;
    atomic_uint_fast64_t runs; /* so that each drops other elements */
} kernel;

void *create_kernel(TF_OpKernelConstruction *construction);

enum { MOST_AXES = 3 };

/* A tensor that TensorFlow keeps alive until the run ends. Only its first axes are listed. */
typedef struct array {
    void *data;
    size_t bytes;
    int rank;
    int64_t sizes[MOST_AXES];
} array;

#define SHAPE(...)                                                                                 \
    ((array){.rank = (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)),                    \
             .sizes = {__VA_ARGS__}})
#define SCALAR ((array){0})

typedef struct op_run {
    kernel *kernel;
    TF_OpKernelContext *context;
    TF_Status *status;
    anyrnn_error error;
} op_run;

/* Always false. */
__attribute__((format(printf, 3, 4))) bool fail(op_run *run, TF_Code code, const char *format, ...);
/* Whether a call of the library, given &run->error, succeeded. */
bool succeeded(op_run *run, anyrnn_status status);
/* NULL on failure; to be freed. */
void *allocate(op_run *run, size_t bytes);

array get_input(op_run *run, int index);
bool has_shape(array given, array expected);
bool check_shape(op_run *run, const char *name, array given, array expected);
/* get_input, then check_shape. */
bool get_shaped_input(op_run *run, int index, const char *name, array expected, array *input);

bool make_output(op_run *run, int index, array shape, array *output);
/* A scalar 0, where the op has an output that means nothing. */
bool make_dummy_output(op_run *run, int index);

#endif
