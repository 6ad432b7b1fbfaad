/* instance.c: builds a function's graph for given inputs, and chooses that graph's type. */
#include "function/instance.h"

#include "graph/build.h"
#include "graph/contraction.h"

#include <stdlib.h>

static tile_tensor declare_input(anyrnn_graph *graph, const char *name, const array_form *form)
{
    tile_tensor input = {NULL, (anyrnn_type)form->type, form->shape};
    if (ar_form_bytes(form) == 0)
        return input;
    input.node = ar_add_node(graph, &(node){.op = OP_INPUT,
                                            .name = name,
                                            .type = input.type,
                                            .shape = input.shape,
                                            .is.index = graph->inputs.count});
    AR_APPEND(graph->scope, graph->inputs, input.node);
    return input;
}

static void add_nodes(function_instance *instance, const anyrnn_function *function)
{
    anyrnn_graph *graph = instance->graph;
    tile_tensor *inputs = AR_NEW(graph->scope, tile_tensor, function->inputs.count);
    tile_tensor *results = AR_NEW(graph->scope, tile_tensor, ar_result_count(function));
    for (int i = 0; i < function->inputs.count; i++) {
        inputs[i] = declare_input(graph, function->inputs.items[i], &instance->inputs[i]);
        if (instance->numbers && instance->numbers[i] != NO_NUMBER)
            inputs[i].node = ar_number(graph, (double)instance->numbers[i]);
    }
    function->body(graph, function, inputs, results);

    for (int i = 0; i < function->updated.count; i++) {
        int input = function->updated.items[i];
        tile_tensor *value = &results[function->outputs.count + i];
        if (!ar_same_shape(&value->shape, &inputs[input].shape))
            AR_REJECT(graph, "the update of %s has shape %s, expected %s",
                      function->inputs.items[input], ar_shape_text(graph, &value->shape).text,
                      ar_shape_text(graph, &inputs[input].shape).text);
        value->type = inputs[input].type;
    }
    ar_recut_rows(graph);
    instance->outputs = AR_NEW(graph->scope, node *, ar_result_count(function));
    instance->input_count = graph->inputs.count;
    instance->output_count = 0;
    for (int i = 0; i < ar_result_count(function); i++) {
        instance->results[i] = (array_form){results[i].type, results[i].shape};
        if (results[i].node)
            instance->outputs[instance->output_count++] =
                ar_output_as(graph, results[i].node, results[i].type);
    }
}

static anyrnn_status build(function_instance *instance, const anyrnn_function *function,
                           anyrnn_type type, anyrnn_error *error)
{
    anyrnn_graph_destroy(instance->graph);
    AR_TRY(anyrnn_graph_create(type, &instance->graph, error));
    if (setjmp(instance->graph->scope->escape))
        return ar_scope_status(instance->graph->scope, error);
    add_nodes(instance, function);
    return ANYRNN_OK;
}

/* ---- The graph's type follows from a first graph, in float32. */

static bool is_stored_as(const node *value, anyrnn_type type)
{
    while (value->op == OP_RESHAPE || value->op == OP_TRANSPOSE || value->op == OP_BROADCAST ||
           value->op == OP_SLICE || (value->op == OP_MAP && value->is.function == FN_COPY))
        value = value->operands[0];
    return value->type == type || (value->op == OP_NUMBER && value->is.number == 1);
}

/* A graph of a 16-bit type rounds its products' operands. So does a layer of that type, by its own
 * definition, and only layers have scans here. */
static bool loses_by_rounding(const node *of, anyrnn_type type)
{
    bool is_product =
        of->op == OP_PRODUCT || of->op == OP_OUTER ||
        (of->op == OP_CONTRACT && of->form->function == ANYRNN_MULTIPLY && ar_is_float(of->type));
    for (int i = 0; is_product && i < of->operand_count; i++)
        if (of->operands[i]->scan)
            return false;
    for (int i = 0; is_product && i < of->operand_count; i++)
        if (!is_stored_as(of->operands[i], type))
            return true;
    return false;
}

static anyrnn_type choose_type(const function_instance *instance, const anyrnn_function *function)
{
    unsigned floats = 0; /* a bit for each type among the inputs and results */
    for (int i = 0; i < function->inputs.count + ar_result_count(function); i++)
        if (ar_is_float((anyrnn_type)instance->inputs[i].type))
            floats |= 1U << instance->inputs[i].type;
    anyrnn_type type = floats & 1U << ANYRNN_FLOAT64     ? ANYRNN_FLOAT64
                       : floats == 1U << ANYRNN_FLOAT16  ? ANYRNN_FLOAT16
                       : floats == 1U << ANYRNN_BFLOAT16 ? ANYRNN_BFLOAT16
                                                         : ANYRNN_FLOAT32;
    const node_list *nodes = &instance->graph->nodes;
    for (int id = 0; id < nodes->count && type != ANYRNN_FLOAT64; id++) {
        if (nodes->items[id]->type == ANYRNN_FLOAT64)
            type = ANYRNN_FLOAT64;
        else if (loses_by_rounding(nodes->items[id], type))
            type = ANYRNN_FLOAT32;
    }
    return type;
}

static bool has_numbers(const int64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (numbers[i] != NO_NUMBER)
            return true;
    return false;
}

anyrnn_status ar_create_instance(const anyrnn_function *function, const array_form *inputs,
                                 const int64_t *numbers, function_instance **instance,
                                 anyrnn_error *error)
{
    size_t count = (size_t)function->inputs.count;
    size_t forms = count + (size_t)ar_result_count(function);
    size_t bytes = sizeof(function_instance) + forms * sizeof *inputs + count * sizeof *numbers;
    function_instance *made = calloc(1, bytes);
    if (!made)
        return AR_NO_MEMORY(error, bytes, "a function's shapes");
    made->inputs = memcpy(made + 1, inputs, count * sizeof *inputs);
    made->results = made->inputs + count;

    /* Numbers are built in only if that can't be avoided, so that a counter compiles once. */
    anyrnn_error cause;
    anyrnn_status status = build(made, function, ANYRNN_FLOAT32, &cause);
    if (status != ANYRNN_OK && status != ANYRNN_OUT_OF_MEMORY && has_numbers(numbers, count)) {
        made->numbers = memcpy(made->inputs + forms, numbers, count * sizeof *numbers);
        status = build(made, function, ANYRNN_FLOAT32, &cause);
    }
    anyrnn_type type = status == ANYRNN_OK ? choose_type(made, function) : ANYRNN_FLOAT32;
    if (type != ANYRNN_FLOAT32)
        status = build(made, function, type, &cause);
    if (status == ANYRNN_OK) {
        *instance = made;
        return ANYRNN_OK;
    }
    ar_destroy_instance(made);
    return AR_FAIL(error, status, "%s", cause.message);
}

anyrnn_status ar_compile_instance(function_instance *instance, anyrnn_device *device,
                                  anyrnn_error *error)
{
    if (instance->program || instance->output_count == 0)
        return ANYRNN_OK;
    anyrnn_program_options options = {.size = sizeof options,
                                      .name = "function",
                                      .outputs = instance->outputs,
                                      .output_count = instance->output_count};
    AR_TRY(anyrnn_program_compile(device, instance->graph, &options, &instance->program, error));
    anyrnn_graph_destroy(instance->graph);
    instance->graph = NULL;
    instance->outputs = NULL;
    return ANYRNN_OK;
}

void ar_destroy_instance(function_instance *instance)
{
    if (!instance)
        return;
    anyrnn_program_destroy(instance->program);
    anyrnn_graph_destroy(instance->graph);
    free(instance);
}
