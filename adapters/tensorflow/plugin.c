/* plugin.c: finds TensorFlow's C API and registers the ops and kernels, when the file is loaded. */
#include "ops.h"

#include <stdio.h>
#include <stdlib.h>

/* The file that has the C API, in later and earlier versions. Python loads it privately, so the
 * global scope doesn't have its functions. */
#ifdef _WIN32
#define NOUSER /* which has an INPUT of its own */
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#define FILES "_pywrap_tensorflow_common.dll", "_pywrap_tensorflow_internal.pyd"
#define FIND_LOADED(file) GetModuleHandleA(file)
#define FIND_FUNCTION(library, name) (void *)GetProcAddress(library, name)
#else
#include <dlfcn.h>
#ifdef __APPLE__
#define FILES "@rpath/libtensorflow_framework.2.dylib"
#else
#define FILES "libtensorflow_framework.so.2"
#endif
#define FIND_LOADED(file) dlopen(file, RTLD_NOW | RTLD_NOLOAD)
#define FIND_FUNCTION(library, name) dlsym(library, name)
#endif

tensorflow_functions tf;

static char failure[256];

/* Why loading registered nothing or not everything; empty if all is well. */
ANYRNN_API const char *anyrnn_tensorflow_failure(void)
{
    return failure;
}

static bool find_functions(void)
{
    static const struct {
        const char *name;
        void *slot;
    } wanted[] = {
#define FUNCTION(result, name, arguments) {"TF_" #name, &tf.name},
#include "functions.inc"
#undef FUNCTION
    };
    static const char *const files[] = {FILES, NULL};
    const char *const *file = files;
    while (*file && !FIND_LOADED(*file))
        file++;
    void *library = *file ? FIND_LOADED(*file) : NULL;
    if (!library)
        snprintf(failure, sizeof failure, "%s is not loaded in this process", files[0]);
    for (size_t i = 0; !*failure && i < sizeof wanted / sizeof *wanted; i++)
        if (!(*(void **)wanted[i].slot = FIND_FUNCTION(library, wanted[i].name)))
            snprintf(failure, sizeof failure, "%s lacks %s", *file, wanted[i].name);
    return !*failure;
}

static void compute(bool (*op)(op_run *, problem *), kernel *node, TF_OpKernelContext *context)
{
    op_run started = {.kernel = node, .context = context, .status = tf.NewStatus()};
    problem posed = {0};
    if (!op(&started, &posed))
        tf.OpKernelContext_Failure(context, started.status);
    release_problem(&posed);
    tf.DeleteStatus(started.status);
}

/* TensorFlow doesn't tell a kernel which op it serves, so each needs a function of its own. */
#define COMPUTE(op)                                                                                \
    static void compute_##op(void *node, TF_OpKernelContext *context)                              \
    {                                                                                              \
        compute(op, node, context);                                                                \
    }
COMPUTE(cudnn_forward)
COMPUTE(cudnn_forward_v3)
COMPUTE(cudnn_backprop)
COMPUTE(cudnn_backprop_v3)
COMPUTE(params_size)
COMPUTE(params_to_canonical)
COMPUTE(canonical_to_params)
COMPUTE(keras_forward)
COMPUTE(keras_backprop)
COMPUTE(keras_second_backprop)

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})
#define LAYER_INPUTS                                                                               \
    "input: T", "input_h: T", "input_c: T", "params: T", "mask: bool", "activations: double",      \
        "seed: int64"
#define RESULT_GRADIENTS "output_backprop: T", "output_h_backprop: T", "output_c_backprop: T"
#define SOURCE_GRADIENTS                                                                           \
    "input_backprop: T", "input_h_backprop: T", "input_c_backprop: T", "params_backprop: T"

static const struct op {
    const char *name;
    void (*compute)(void *, TF_OpKernelContext *);
    const char *const *inputs, *const *outputs; /* of an op that TensorFlow lacks */
} ops[] = {
    {.name = "CudnnRNN", .compute = compute_cudnn_forward},
    {.name = "CudnnRNNV2", .compute = compute_cudnn_forward},
    {.name = "CudnnRNNV3", .compute = compute_cudnn_forward_v3},
    {.name = "CudnnRNNBackprop", .compute = compute_cudnn_backprop},
    {.name = "CudnnRNNBackpropV2", .compute = compute_cudnn_backprop},
    {.name = "CudnnRNNBackpropV3", .compute = compute_cudnn_backprop_v3},
    {.name = "CudnnRNNParamsSize", .compute = compute_params_size},
    {.name = "CudnnRNNParamsToCanonical", .compute = compute_params_to_canonical},
    {.name = "CudnnRNNParamsToCanonicalV2", .compute = compute_params_to_canonical},
    {.name = "CudnnRNNCanonicalToParams", .compute = compute_canonical_to_params},
    {.name = "CudnnRNNCanonicalToParamsV2", .compute = compute_canonical_to_params},
    {"AnyrnnLayer", compute_keras_forward, LIST(LAYER_INPUTS),
     LIST("output: T", "output_h: T", "output_c: T", "reserve_space: uint8")},
    {"AnyrnnLayerBackprop", compute_keras_backprop,
     LIST(LAYER_INPUTS, RESULT_GRADIENTS, "reserve_space: uint8"), LIST(SOURCE_GRADIENTS)},
    {"AnyrnnLayerSecondBackprop", compute_keras_second_backprop,
     LIST(LAYER_INPUTS, RESULT_GRADIENTS, "input_weight: T", "input_h_weight: T",
          "input_c_weight: T", "params_weight: T"),
     LIST(SOURCE_GRADIENTS, "output_second: T", "output_h_second: T", "output_c_second: T")},
};

static void define_op(const struct op *op, TF_Status *status)
{
    static const char *const attributes[] = {
        "T: {half, bfloat16, float, double}",
        "rnn_mode: {'lstm', 'gru', 'rnn_tanh'}",
        "direction: {'unidirectional', 'reverse', 'bidirectional'}",
        "biases: {'both', 'none', 'input'}",
        "reset_before: bool",
        "recurrent_dropout: float",
        "return_sequences: bool",
        "is_training: bool",
        NULL};
    TF_OpDefinitionBuilder *builder = tf.NewOpDefinitionBuilder(op->name);
    for (const char *const *each = op->inputs; *each; each++)
        tf.OpDefinitionBuilderAddInput(builder, *each);
    for (const char *const *each = op->outputs; *each; each++)
        tf.OpDefinitionBuilderAddOutput(builder, *each);
    for (const char *const *each = attributes; *each; each++)
        tf.OpDefinitionBuilderAddAttr(builder, *each);
    /* The C API can't put a shape together from sizes; the Python side sets them. */
    tf.OpDefinitionBuilderSetShapeInferenceFunction(builder,
                                                    tf.ShapeInferenceContextSetUnknownShape);
    tf.RegisterOpDefinition(builder, status);
}

/* A constructor and not TF_InitKernel, which tf.load_op_library doesn't call. With no constraint on
 * T, a kernel serves every type that its op allows. */
__attribute__((constructor)) static void register_ops(void)
{
    if (!find_functions())
        return;
    TF_Status *status = tf.NewStatus();
    for (const struct op *op = ops; !*failure && op < ops + sizeof ops / sizeof *ops; op++) {
        if (op->inputs)
            define_op(op, status);
        if (tf.GetCode(status) == TF_OK)
            tf.RegisterKernelBuilder(
                op->name, tf.NewKernelBuilder(op->name, "CPU", create_kernel, op->compute, free),
                status);
        if (tf.GetCode(status) != TF_OK)
            snprintf(failure, sizeof failure, "%s: %s", op->name, tf.Message(status));
    }
    tf.DeleteStatus(status);
}
