/* kernel.c: reads a node's attributes, and moves tensors and failures across the C API. */
#include "kernel.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* TensorFlow has checked each attribute against the op, so one that is there can be read. */
typedef struct node {
    TF_OpKernelConstruction *construction;
    TF_Status *status;
} node;

static bool has(node of, const char *name)
{
    return tf.OpKernelConstruction_HasAttr(of.construction, name, of.status);
}

static int64_t integer(node of, const char *name, int64_t value)
{
    if (has(of, name))
        tf.OpKernelConstruction_GetAttrInt64(of.construction, name, &value, of.status);
    return value;
}

static double rate(node of, const char *name)
{
    float value = 0;
    if (has(of, name))
        tf.OpKernelConstruction_GetAttrFloat(of.construction, name, &value, of.status);
    return value;
}

static bool flag(node of, const char *name, TF_Bool value)
{
    if (has(of, name))
        tf.OpKernelConstruction_GetAttrBool(of.construction, name, &value, of.status);
    return value;
}

/* The place of the attribute's text among `choices`, which end with NULL; 0 if it is absent. */
static int choice(node of, const char *name, const char *const *choices)
{
    char text[32] = {0};
    if (has(of, name))
        tf.OpKernelConstruction_GetAttrString(of.construction, name, text, sizeof text - 1,
                                              of.status);
    for (int i = 0; choices[i]; i++)
        if (strcmp(text, choices[i]) == 0)
            return i;
    return 0;
}

static anyrnn_type element_type(node of)
{
    TF_DataType type = TF_FLOAT;
    tf.OpKernelConstruction_GetAttrType(of.construction, "T", &type, of.status);
    switch (type) {
    case TF_DOUBLE:
        return ANYRNN_FLOAT64;
    case TF_HALF:
        return ANYRNN_FLOAT16;
    case TF_BFLOAT16:
        return ANYRNN_BFLOAT16;
    default:
        return ANYRNN_FLOAT32;
    }
}

static void read_attributes(node of, kernel *made)
{
    /* Each in the order of its enum. */
    static const char *const cells[] = {"lstm", "gru", "rnn_tanh", "rnn_relu", NULL};
    static const char *const directions[] = {"unidirectional", "reverse", "bidirectional", NULL};
    static const char *const biases[] = {"both", "none", "input", NULL};
    static const char *const input_modes[] = {"linear_input", "skip_input", "auto_select", NULL};
    made->options = (anyrnn_layer_options){.size = sizeof made->options,
                                           .cell = choice(of, "rnn_mode", cells),
                                           .type = element_type(of),
                                           .direction = choice(of, "direction", directions),
                                           .biases = choice(of, "biases", biases),
                                           .reset_before = flag(of, "reset_before", false),
                                           .dropout = rate(of, "dropout"),
                                           .recurrent_dropout = rate(of, "recurrent_dropout")};
    made->input_mode = choice(of, "input_mode", input_modes);
    made->time_major = flag(of, "time_major", true);
    made->is_training = flag(of, "is_training", true);
    made->return_sequences = flag(of, "return_sequences", true);
    made->num_proj = integer(of, "num_proj", 0);
    made->weight_count = integer(of, "num_params_weights", integer(of, "num_params", 0));
    made->bias_count = integer(of, "num_params_biases", made->weight_count);
    made->seed = (uint64_t)integer(of, "seed", 0) << 32 | (uint64_t)integer(of, "seed2", 0);
}

void *create_kernel(TF_OpKernelConstruction *construction)
{
    node of = {construction, tf.NewStatus()};
    kernel *made = calloc(1, sizeof *made);
    if (made) {
        read_attributes(of, made);
    } else {
        tf.SetStatus(of.status, TF_RESOURCE_EXHAUSTED, "anyrnn: no memory for a kernel");
        tf.OpKernelConstruction_Failure(construction, of.status);
    }
    tf.DeleteStatus(of.status);
    return made;
}

bool fail(op_run *run, TF_Code code, const char *format, ...)
{
    char message[sizeof run->error.message + 16] = "anyrnn: ";
    size_t used = strlen(message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + used, sizeof message - used, format, arguments);
    va_end(arguments);
    tf.SetStatus(run->status, code, message);
    return false;
}

bool succeeded(op_run *run, anyrnn_status status)
{
    static const TF_Code codes[] = {[ANYRNN_INVALID_ARGUMENT] = TF_INVALID_ARGUMENT,
                                    [ANYRNN_UNSUPPORTED] = TF_UNIMPLEMENTED,
                                    [ANYRNN_OUT_OF_MEMORY] = TF_RESOURCE_EXHAUSTED};
    return status == ANYRNN_OK ||
           fail(run, status <= ANYRNN_OUT_OF_MEMORY ? codes[status] : TF_INTERNAL, "%s",
                run->error.message);
}

void *allocate(op_run *run, size_t bytes)
{
    void *memory = malloc(bytes ? bytes : 1);
    if (!memory)
        fail(run, TF_RESOURCE_EXHAUSTED, "no memory for %zu bytes", bytes);
    return memory;
}

/* Our handle is one of several to the tensor: the run's context holds another. */
static array view_and_release(TF_Tensor *tensor)
{
    array view = {tf.TensorData(tensor), tf.TensorByteSize(tensor), tf.NumDims(tensor), {0}};
    for (int axis = 0; axis < view.rank && axis < MOST_AXES; axis++)
        view.sizes[axis] = tf.Dim(tensor, axis);
    tf.DeleteTensor(tensor);
    return view;
}

array get_input(op_run *run, int index)
{
    TF_Tensor *tensor = NULL;
    tf.GetInput(run->context, index, &tensor, run->status); /* fails only on a wrong index */
    return view_and_release(tensor);
}

bool has_shape(array given, array expected)
{
    return given.rank == expected.rank &&
           memcmp(given.sizes, expected.sizes, sizeof given.sizes) == 0;
}

typedef struct shape_text {
    char text[24 * MOST_AXES + 8];
} shape_text;

static shape_text spell(array shape)
{
    shape_text spelled = {"["};
    char *end = spelled.text + 1;
    for (int axis = 0; axis < shape.rank && axis < MOST_AXES; axis++)
        end += sprintf(end, "%s%" PRId64, axis ? ", " : "", shape.sizes[axis]);
    sprintf(end, "%s]", shape.rank > MOST_AXES ? ", ..." : "");
    return spelled;
}

bool check_shape(op_run *run, const char *name, array given, array expected)
{
    return has_shape(given, expected) ||
           fail(run, TF_INVALID_ARGUMENT, "%s has shape %s, expected %s", name, spell(given).text,
                spell(expected).text);
}

bool get_shaped_input(op_run *run, int index, const char *name, array expected, array *input)
{
    *input = get_input(run, index);
    return check_shape(run, name, *input, expected);
}

bool make_output(op_run *run, int index, array shape, array *output)
{
    TF_DataType type = tf.ExpectedOutputDataType(run->context, index);
    /* TensorFlow aborts the process on a shape that overflows. */
    int64_t bytes = (int64_t)tf.DataTypeSize(type);
    for (int axis = 0; axis < shape.rank; axis++)
        if (__builtin_mul_overflow(bytes, shape.sizes[axis], &bytes))
            return fail(run, TF_INVALID_ARGUMENT,
                        "output %d would have shape %s, expected one under 2^63 bytes", index,
                        spell(shape).text);
    TF_Tensor *tensor = tf.AllocateOutput(run->context, index, type, shape.sizes, shape.rank,
                                          (size_t)bytes, run->status);
    if (tensor)
        *output = view_and_release(tensor);
    return tensor != NULL;
}

bool make_dummy_output(op_run *run, int index)
{
    array output;
    if (!make_output(run, index, SCALAR, &output))
        return false;
    memset(output.data, 0, output.bytes);
    return true;
}
