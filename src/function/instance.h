/* instance.h: a function made specific to the shapes and types of its inputs. */
#ifndef AR_INSTANCE_H
#define AR_INSTANCE_H

#include "function/function.h"
#include "function/tensor.h"

/* In a list of the inputs' numbers: this one is not a plain int32. */
#define NO_NUMBER INT64_MIN

/* The program's inputs and outputs are those of the function's inputs and results that have
 * elements, in order. An update is an output that has its tensor's type. */
typedef struct function_instance {
    array_form *inputs, *results;  /* one list, in this order */
    int64_t *numbers;              /* NULL, unless the function needs them before the run */
    node **outputs;                /* of the graph */
    int input_count, output_count; /* of the program */
    anyrnn_graph *graph;           /* until it is compiled */
    anyrnn_program *program;
} function_instance;

anyrnn_status ar_create_instance(const anyrnn_function *function, const array_form *inputs,
                                 const int64_t *numbers, function_instance **instance,
                                 anyrnn_error *error);
/* Unless that has been done, or there is nothing to compute. */
anyrnn_status ar_compile_instance(function_instance *instance, anyrnn_device *device,
                                  anyrnn_error *error);
void ar_destroy_instance(function_instance *instance);

/* recut.c: may change the shapes of a graph of fixed sizes, but not the order of any elements. */
void ar_recut_rows(anyrnn_graph *graph);

#endif
