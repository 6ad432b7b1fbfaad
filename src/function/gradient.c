/* gradient.c: the gradient of a function, as a function. */
#include "base/types.h"
#include "function/function.h"
#include "graph/build.h"

#include <string.h>

/* A gradient's graph is about this many times its function's. */
enum { GROWTH = 3 };

typedef struct gradient_details {
    int output;
    int_list inputs;
    bool keeps_results;
} gradient_details;

/* The same numbers at no cost, under a node that nothing else uses. Otherwise the gradient would
 * count the uses of x through other inputs too. */
static node *alias_of(anyrnn_graph *graph, node *x)
{
    bool is_rows = x->op == OP_MAP || x->op == OP_PRODUCT || x->op == OP_NUMBER;
    return is_rows ? ar_map(graph, FN_COPY, x, NULL, NULL) : ar_reshape(graph, x, &x->shape);
}

static void find_gradients(anyrnn_graph *graph, const gradient_details *of,
                           const tile_tensor *inputs, const tile_tensor *output,
                           tile_tensor *results)
{
    node_list sources = {0};
    for (int i = 0; i < of->inputs.count; i++)
        if (inputs[of->inputs.items[i]].node)
            AR_APPEND(graph->scope, sources, inputs[of->inputs.items[i]].node);
    node **gradients = AR_NEW(graph->scope, node *, sources.count);
    ar_differentiate(graph, &output->node, NULL, output->node ? 1 : 0, sources.items, gradients,
                     sources.count);
    for (int i = 0; i < of->inputs.count; i++) {
        results[i] = inputs[of->inputs.items[i]];
        if (results[i].node)
            results[i].node = *gradients++;
        if (!ar_is_float(results[i].type))
            results[i].type = ar_arithmetic_type(output->type);
    }
}

static void apply_gradient(anyrnn_graph *graph, const anyrnn_function *function,
                           const tile_tensor *given, tile_tensor *results)
{
    const gradient_details *of = function->details;
    const anyrnn_function *callee = function->callees.items[0];
    tile_tensor *inputs = AR_NEW(graph->scope, tile_tensor, callee->inputs.count);
    for (int i = 0; i < callee->inputs.count; i++) {
        inputs[i] = given[i];
        if (given[i].node)
            ar_require_outside(graph, callee->inputs.items[i], given[i].node);
    }
    for (int i = 0; i < of->inputs.count; i++) {
        tile_tensor *source = &inputs[of->inputs.items[i]];
        source->node = source->node ? alias_of(graph, source->node) : NULL;
    }
    tile_tensor *own = of->keeps_results
                           ? results + of->inputs.count
                           : AR_NEW(graph->scope, tile_tensor, ar_result_count(callee));
    callee->body(graph, callee, inputs, own);
    find_gradients(graph, of, inputs, &own[of->output], results);
}

static int require_name(anyrnn_function *made, const char *what, const name_list *names,
                        const char *name)
{
    int index = ar_place_in_list(names, name);
    if (index < 0)
        AR_REFUSE(made, "the function has no %s %s, expected one of: %s", what, name,
                  ar_names_text(names).text);
    return index;
}

static void add_output(anyrnn_function *made, const char *name)
{
    if (ar_has_name(made, name))
        AR_REFUSE(made, "the gradient would have the name %s twice, expected once", name);
    ar_add_name(&made->scope, &made->outputs, name);
}

typedef struct request {
    const anyrnn_function *function;
    const anyrnn_gradient_options *options;
} request;

static void define_gradient(anyrnn_function *made, const void *context)
{
    const request *given = context;
    const anyrnn_function *callee = given->function;
    anyrnn_gradient_options options = {0};
    if (!callee)
        AR_REFUSE(made, "function is NULL, expected a pointer");
    if (given->options)
        ar_read_options(made, "options", given->options, &options, sizeof options);
    if (options.keep_results != 0 && options.keep_results != 1)
        AR_REFUSE(made, "keep_results is %" PRId64 ", expected 0 or 1", options.keep_results);
    name_list sources =
        options.inputs ? ar_split_list(&made->scope, options.inputs) : callee->inputs;
    if (sources.count == 0 || callee->outputs.count == 0)
        AR_REFUSE(made, "there is no %s, expected at least one",
                  sources.count ? "output to differentiate" : "input to differentiate by");
    ar_add_callee(made, callee, GROWTH);

    gradient_details *details = AR_NEW(&made->scope, gradient_details, 1);
    made->body = apply_gradient;
    made->details = details;
    made->inputs = callee->inputs;
    if (options.output)
        details->output = require_name(made, "output", &callee->outputs, options.output);
    for (int i = 0; i < sources.count; i++) {
        AR_APPEND(&made->scope, details->inputs,
                  require_name(made, "input", &callee->inputs, sources.items[i]));
        add_output(made, ar_format(&made->scope, "d%s", sources.items[i]));
    }
    details->keeps_results = options.keep_results;
    for (int i = 0; details->keeps_results && i < callee->outputs.count; i++)
        add_output(made, callee->outputs.items[i]);
    if (details->keeps_results)
        made->updated = callee->updated;
}

anyrnn_status anyrnn_function_differentiate(const anyrnn_function *function,
                                            const anyrnn_gradient_options *options,
                                            anyrnn_function **gradient, anyrnn_error *error)
{
    return ar_make_function(define_gradient, &(request){function, options}, gradient, error);
}
