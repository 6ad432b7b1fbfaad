/* function.h: functions written in Tile, their gradients and compositions, and running them.
 *
 * A *list* is one string of names, separated by spaces or commas. The library keeps no pointer to
 * any string that it is given.
 */
#ifndef ANYRNN_FUNCTION_H
#define ANYRNN_FUNCTION_H

#include <anyrnn/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Functions are immutable, and hold for any sizes, types and device. Threads can share one. */

typedef struct anyrnn_function anyrnn_function;

typedef struct anyrnn_source {
    size_t size;
    const char *text;
    int64_t length;    /* in bytes; 0 if the text ends in a zero */
    const char *file;  /* optional: its name in messages */
    const char *entry; /* optional: which function, if the text has several */
} anyrnn_source;

/* Mistakes in shapes and types show only when the function meets its inputs. */
ANYRNN_API anyrnn_status anyrnn_function_parse(const anyrnn_source *source,
                                               anyrnn_function **function, anyrnn_error *error);
ANYRNN_API void anyrnn_function_destroy(anyrnn_function *function);

/* The name of number `index`, valid as long as the function; NULL past the last one. An output
 * whose name is taken already, as in `function (X) -> (X) {}`, gets a ' added. */
ANYRNN_API const char *anyrnn_function_input(const anyrnn_function *function, int64_t index);
ANYRNN_API const char *anyrnn_function_output(const anyrnn_function *function, int64_t index);

typedef struct anyrnn_gradient_options {
    size_t size;
    const char *inputs;   /* a list. Default: all */
    const char *output;   /* is summed first. Default: the first */
    int64_t keep_results; /* 1: the function's outputs follow the gradients, and its updates stay */
} anyrnn_gradient_options;

/* A function of the same inputs, with an output dX for each listed input X. That has X's shape, and
 * X's type if that is a floating-point one. `options` may be NULL. */
ANYRNN_API anyrnn_status anyrnn_function_differentiate(const anyrnn_function *function,
                                                       const anyrnn_gradient_options *options,
                                                       anyrnn_function **gradient,
                                                       anyrnn_error *error);

/* One call within a composition. Both lists may be NULL. Their members read OWN=OUTER: a name of
 * the function, then one of the composition. */
typedef struct anyrnn_part {
    size_t size;
    const anyrnn_function *function;
    /* Renames inputs and outputs. Those left out keep their names. */
    const char *wires;
    /* Each stores an output in the tensor that is bound to an input of the composition, converted
     * to that tensor's type. The whole invocation sees the old contents. Such an output has no name
     * in the composition unless a wire gives it one. */
    const char *updates;
} anyrnn_part;

/* A part reads the outputs of earlier ones by name. Any other name that it reads or updates is an
 * input of the composition; those are in order of first use. */
typedef struct anyrnn_composition {
    size_t size;
    const anyrnn_part *parts;
    int64_t part_count;
    const char *outputs; /* a list. Default: those of the last part */
} anyrnn_composition;

ANYRNN_API anyrnn_status anyrnn_function_compose(const anyrnn_composition *composition,
                                                 anyrnn_function **function, anyrnn_error *error);

/* A builder call, as in graph.h: adds a function without updates to a graph. The lists have the
 * function's order. Shapes may hold dimensions. On failure the outputs are NULL. */
ANYRNN_API void anyrnn_apply(anyrnn_graph *graph, const anyrnn_function *function,
                             anyrnn_value *const *inputs, int32_t input_count,
                             anyrnn_value **outputs, int32_t output_count);

/* ---- Tensors stay in their device's memory. Threads can share one that none maps or writes. */

/* An array in host memory, or only its type and shape. */
typedef struct anyrnn_array {
    size_t size;
    anyrnn_type type;
    int32_t rank;         /* 0 to 8 */
    const int64_t *sizes; /* 0 or more each. ANYRNN_SHAPE spells these two fields */
    void *data;
} anyrnn_array;

typedef struct anyrnn_tensor anyrnn_tensor;

/* A copy of `contents`, or zeros if that has no data. */
ANYRNN_API anyrnn_status anyrnn_tensor_create(anyrnn_device *device, const anyrnn_array *contents,
                                              anyrnn_tensor **tensor, anyrnn_error *error);
ANYRNN_API void anyrnn_tensor_destroy(anyrnn_tensor *tensor);

typedef enum anyrnn_access {
    ANYRNN_READ = 0,     /* waits for earlier invocations, and reports a device's failure in them */
    ANYRNN_OVERWRITE = 1 /* the data starts undefined, and is the tensor's once unmapped */
} anyrnn_access;

/* Fills `mapped`, whose data is valid until the tensor is unmapped, and its sizes as long as the
 * tensor. Until then the tensor can't be mapped again, nor used by an invocation. */
ANYRNN_API anyrnn_status anyrnn_tensor_map(anyrnn_tensor *tensor, anyrnn_access access,
                                           anyrnn_array *mapped, anyrnn_error *error);
ANYRNN_API anyrnn_status anyrnn_tensor_unmap(anyrnn_tensor *tensor, anyrnn_error *error);

/* ---- An invoker runs a function on a device, and belongs to one thread at a time.
 *
 * It compiles a program for each combination of its inputs' shapes and types, and keeps the 32 last
 * used. A binding lasts until its name is bound again. Every input needs one; an output without one
 * is skipped. What is written must not overlap anything else that is bound. */

typedef struct anyrnn_invoker anyrnn_invoker;

/* `device` may be NULL for the default one, if no tensors will be bound. */
ANYRNN_API anyrnn_status anyrnn_invoker_create(anyrnn_device *device,
                                               const anyrnn_function *function,
                                               anyrnn_invoker **invoker, anyrnn_error *error);
ANYRNN_API void anyrnn_invoker_destroy(anyrnn_invoker *invoker);

/* To an input or an output. The tensor is of the invoker's device; NULL removes any binding. */
ANYRNN_API anyrnn_status anyrnn_invoker_bind(anyrnn_invoker *invoker, const char *name,
                                             anyrnn_tensor *tensor, anyrnn_error *error);
/* Likewise the caller's own array, whose data each invocation reads or writes: on the CPU in place,
 * on a GPU through a copy. An input that is updated needs a tensor. */
ANYRNN_API anyrnn_status anyrnn_invoker_bind_array(anyrnn_invoker *invoker, const char *name,
                                                   const anyrnn_array *array, anyrnn_error *error);
/* A scalar input. An integer type must hold the number exactly. A new number compiles nothing,
 * unless the function needs its int32 numbers as sizes or axes. */
ANYRNN_API anyrnn_status anyrnn_invoker_bind_number(anyrnn_invoker *invoker, const char *name,
                                                    anyrnn_type type, double number,
                                                    anyrnn_error *error);

/* The type and shape that an output has with the inputs now bound. Its data is NULL, and its sizes
 * are valid until an input is bound again. */
ANYRNN_API anyrnn_status anyrnn_invoker_describe(anyrnn_invoker *invoker, const char *output,
                                                 anyrnn_array *description, anyrnn_error *error);

/* On a GPU this queues the work, in order with all else on that device's tensors, and waits only if
 * an output is bound to an array. */
ANYRNN_API anyrnn_status anyrnn_invoker_run(anyrnn_invoker *invoker, anyrnn_error *error);

/* Reports on a run with the inputs now bound and all outputs wanted. */
ANYRNN_API anyrnn_status anyrnn_invoker_explain(anyrnn_invoker *invoker, anyrnn_report *report,
                                                anyrnn_error *error);

#ifdef __cplusplus
}
#endif

#endif
