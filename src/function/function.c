/* function.c: a function's life, functions from text, and applying one in a graph of the user's. */
#include "function/function.h"

#include "base/sizes.h"

#include <stdlib.h>
#include <string.h>

/* These bound the stack and the graph that a few calls of compose could ask for. */
enum { DEEPEST = 128, MOST_CALLS = 1 << 16 };

static anyrnn_status try_defining(function_definer *define, anyrnn_function *made,
                                  const void *context, anyrnn_error *error)
{
    if (setjmp(made->scope.escape))
        return ar_scope_status(&made->scope, error);
    define(made, context);
    return ANYRNN_OK;
}

anyrnn_status ar_make_function(function_definer *define, const void *context,
                               anyrnn_function **function, anyrnn_error *error)
{
    AR_REQUIRE(error, function);
    *function = NULL;
    anyrnn_function *made = calloc(1, sizeof *made);
    if (!made)
        return AR_NO_MEMORY(error, sizeof *made, "a function");
    atomic_init(&made->references, 1);
    made->calls = 1;
    anyrnn_status status = try_defining(define, made, context, error);
    if (status == ANYRNN_OK)
        *function = made;
    else
        anyrnn_function_destroy(made);
    return status;
}

anyrnn_function *ar_function_acquire(const anyrnn_function *function)
{
    anyrnn_function *shared = (anyrnn_function *)function;
    atomic_fetch_add(&shared->references, 1);
    return shared;
}

void anyrnn_function_destroy(anyrnn_function *function)
{
    if (!function || atomic_fetch_sub(&function->references, 1) > 1)
        return;
    for (int i = 0; i < function->callees.count; i++)
        anyrnn_function_destroy(function->callees.items[i]);
    if (function->release)
        function->release(function->held);
    ar_scope_release(&function->scope);
    free(function);
}

void ar_add_callee(anyrnn_function *made, const anyrnn_function *callee, int times)
{
    AR_APPEND(&made->scope, made->callees, ar_function_acquire(callee));
    made->depth = (int)ar_max(made->depth, callee->depth + 1);
    made->calls += times * callee->calls;
    if (made->depth > DEEPEST)
        AR_REFUSE(made, "functions are nested %d deep, expected at most %d", made->depth, DEEPEST);
    if (made->calls > MOST_CALLS)
        AR_REFUSE(made, "the function unfolds to over %d calls, expected fewer", MOST_CALLS);
}

void ar_read_options(anyrnn_function *made, const char *name, const void *given, void *copy,
                     size_t size)
{
    if (ar_read_struct(name, given, copy, size, &made->scope.error) != ANYRNN_OK)
        ar_escape(&made->scope);
}

static const char *name_at(const name_list *names, int64_t index)
{
    return index >= 0 && index < names->count ? names->items[index] : NULL;
}

const char *anyrnn_function_input(const anyrnn_function *function, int64_t index)
{
    return function ? name_at(&function->inputs, index) : NULL;
}

const char *anyrnn_function_output(const anyrnn_function *function, int64_t index)
{
    return function ? name_at(&function->outputs, index) : NULL;
}

/* ---- From text */

static void apply_text(anyrnn_graph *graph, const anyrnn_function *function,
                       const tile_tensor *inputs, tile_tensor *results)
{
    ar_apply_tile(graph, function->tile, inputs, results);
}

static void define_from_text(anyrnn_function *made, const void *given)
{
    anyrnn_source source;
    ar_read_options(made, "source", given, &source, sizeof source);
    if (!source.text)
        AR_REFUSE(made, "source.text is NULL, expected a string");
    if (source.length < 0)
        AR_REFUSE(made, "source.length is %" PRId64 ", expected 0 or more", source.length);
    size_t length = source.length ? (size_t)source.length : strlen(source.text);
    made->tile = ar_parse_tile(&made->scope, source.text, length, source.file, source.entry);
    made->body = apply_text;
    for (int i = 0; ar_tile_input(made->tile, i); i++)
        ar_add_name(&made->scope, &made->inputs, ar_tile_input(made->tile, i));
    for (int i = 0; ar_tile_output(made->tile, i); i++) {
        const char *name = ar_tile_output(made->tile, i);
        while (ar_has_name(made, name))
            name = ar_format(&made->scope, "%s'", name);
        ar_add_name(&made->scope, &made->outputs, name);
    }
}

anyrnn_status anyrnn_function_parse(const anyrnn_source *source, anyrnn_function **function,
                                    anyrnn_error *error)
{
    return ar_make_function(define_from_text, source, function, error);
}

/* ---- Applying */

static bool try_call(anyrnn_graph *graph, const anyrnn_function *function,
                     const tile_tensor *inputs, tile_tensor *results)
{
    if (setjmp(graph->scope->escape))
        return false;
    function->body(graph, function, inputs, results);
    return true;
}

void ar_call_within(const char *place, anyrnn_graph *graph, const anyrnn_function *function,
                    const tile_tensor *inputs, tile_tensor *results)
{
    ar_scope *scope = graph->scope;
    jmp_buf outer;
    memcpy(outer, scope->escape, sizeof outer);
    bool succeeded = try_call(graph, function, inputs, results);
    memcpy(scope->escape, outer, sizeof outer);
    if (!succeeded)
        AR_RAISE(scope, scope->error.status, "%s",
                 ar_format(scope, "%s: %s", place, scope->error.message));
}

static void require_list(anyrnn_graph *graph, const char *what, const void *list, int count,
                         const name_list *names)
{
    if (count != names->count || (count > 0 && !list))
        AR_REJECT(graph, "anyrnn_apply: %s is %s with a count of %d, expected %d: %s", what,
                  list ? "given" : "NULL", count, names->count, ar_names_text(names).text);
}

static void apply_to_values(anyrnn_graph *graph, const anyrnn_function *function,
                            node *const *values, node **outputs)
{
    if (function->updated.count > 0)
        AR_REJECT(graph, "anyrnn_apply: the function updates %s, expected one without updates",
                  function->inputs.items[function->updated.items[0]]);
    tile_tensor *inputs = AR_NEW(graph->scope, tile_tensor, function->inputs.count);
    tile_tensor *results = AR_NEW(graph->scope, tile_tensor, function->outputs.count);
    for (int i = 0; i < function->inputs.count; i++) {
        if (!values[i] || values[i]->graph != graph)
            AR_REJECT(graph, "anyrnn_apply: inputs[%d] (%s) is %s, expected a value of this graph",
                      i, function->inputs.items[i], values[i] ? "from another graph" : "NULL");
        inputs[i] = (tile_tensor){values[i], values[i]->type, values[i]->shape};
    }
    ar_call_within("anyrnn_apply", graph, function, inputs, results);
    for (int i = 0; i < function->outputs.count; i++) {
        if (!results[i].node)
            AR_REJECT(graph, "anyrnn_apply: output %s has shape %s, expected sizes from 1 up",
                      function->outputs.items[i], ar_shape_text(graph, &results[i].shape).text);
        outputs[i] = results[i].node;
    }
}

static bool try_applying(anyrnn_graph *graph, const anyrnn_function *function, node *const *inputs,
                         int input_count, node **outputs, int output_count)
{
    if (!graph || graph->scope->error.status != ANYRNN_OK)
        return false;
    if (setjmp(graph->scope->escape))
        return false;
    if (!function)
        AR_REJECT(graph, "anyrnn_apply: function is NULL, expected a pointer");
    require_list(graph, "inputs", inputs, input_count, &function->inputs);
    require_list(graph, "outputs", outputs, output_count, &function->outputs);
    apply_to_values(graph, function, inputs, outputs);
    return true;
}

void anyrnn_apply(anyrnn_graph *graph, const anyrnn_function *function, anyrnn_value *const *inputs,
                  int32_t input_count, anyrnn_value **outputs, int32_t output_count)
{
    if (!try_applying(graph, function, inputs, input_count, outputs, output_count) && outputs)
        for (int i = 0; i < output_count; i++)
            outputs[i] = NULL;
}
