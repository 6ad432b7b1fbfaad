/* evaluate.c: applies a Tile function to a graph, an operation at a time. */
#include "tile/values.h"

/* Few operations make more than a handful of nodes, but split and concat can. */
enum { MOST_NODES = 8 * MOST_OPERATIONS };

static const tile_value **call_function(evaluation *run, const tile_function *function,
                                        const tile_value *const *arguments);

static const tile_value *run_callee(evaluation *run, const operation *call,
                                    const tile_value *const *arguments)
{
    const tile_function *callee = call->callee;
    evaluation outside = *run;
    if (callee->source->is_library && !run->helper)
        run->helper = callee->name;
    if (!callee->source->is_library && run->caller < 0)
        run->caller = call->place;
    const tile_value **results = call_function(run, callee, arguments);
    outside.kept_source = run->kept_source;
    *run = outside;
    return callee->outputs.count == 1 ? results[0]
                                      : ar_tuple_value(run, results, callee->outputs.count);
}

static const tile_value *run_call(evaluation *run, const operation *call,
                                  const tile_value *const *values)
{
    int count = call->operands.count;
    const tile_value **arguments = AR_NEW(run->graph->scope, const tile_value *, count);
    for (int i = 0; i < count; i++) {
        arguments[i] = values[call->operands.items[i].operation];
        ar_point_at(run, call->operands.items[i].place);
        if (call->builtin && !call->builtin->takes_tuples)
            ar_require_no_tuple(run, "this", arguments[i]);
    }
    ar_point_at(run, call->place);
    if (!call->builtin)
        return run_callee(run, call, arguments);
    return call->builtin->apply(
        &(builtin_call){run, call->name, call->builtin->code, count, arguments, call->is_used});
}

static const tile_value *index_variable(evaluation *run, int64_t number)
{
    affine form = {.divisor = 1};
    form.of_index[number] = 1;
    return ar_affine_value(run, &form);
}

static const tile_value *run_operation(evaluation *run, const operation *each,
                                       const tile_value *const *values)
{
    switch (each->kind) {
    case DO_WHOLE:
        return ar_whole_value(run, each->whole);
    case DO_REAL:
        return ar_real_value(run, each->real);
    case DO_INDEX:
        return index_variable(run, each->whole);
    case DO_CALL:
        return run_call(run, each, values);
    case DO_CONTRACTION:
        return ar_evaluate_contraction(run, each->contraction, values);
    default:
        break;
    }
    const tile_value *first = values[each->operands.items[0].operation];
    const tile_value *last = values[each->operands.items[each->operands.count - 1].operation];
    if (each->kind == DO_DIMENSION)
        return ar_size_value(run, first->shape.sizes[each->whole]);
    if (each->kind == DO_INDEX_ARITHMETIC)
        return ar_index_arithmetic(run, (int)each->whole, first, last);
    if (each->kind == DO_MEMBER)
        return first->members[each->whole];
    if (first->member_count != each->whole)
        REJECT(run, "this is %s, expected %" PRId64 " results, one for each name",
               ar_value_text(run, first).text, each->whole);
    return first;
}

void ar_run_operations(evaluation *run, const tile_function *function, const tile_value **values,
                       int first, int end)
{
    for (int i = first; i < end; i++) {
        ar_point_at(run, function->operations.items[i].place);
        if (!values[i])
            values[i] = run_operation(run, &function->operations.items[i], values);
        if (run->graph->nodes.count - run->first_node > MOST_NODES)
            REJECT(run, "the function is too large, expected at most %d nodes", MOST_NODES);
    }
}

static void check_rank(evaluation *run, const function_input *input, const tile_value *given)
{
    ar_point_at(run, input->place);
    ar_require_no_tuple(run, input->name, given);
    if (given->shape.rank != input->sizes.count)
        REJECT(run, "%s has shape %s, expected %d ax%cs", input->name, SHAPE_OF(run, given),
               input->sizes.count, input->sizes.count == 1 ? 'i' : 'e');
}

static void check_sizes(evaluation *run, const function_input *input, const tile_value *given,
                        const tile_value *const *values)
{
    shape expected = {input->sizes.count};
    for (int axis = 0; axis < expected.rank; axis++) {
        reference size = input->sizes.items[axis];
        ar_point_at(run, size.place);
        expected.sizes[axis] = ar_read_size(run, "the size", values[size.operation]);
    }
    for (int axis = 0; axis < expected.rank; axis++) {
        ar_point_at(run, input->sizes.items[axis].place);
        if (expected.sizes[axis] != given->shape.sizes[axis])
            REJECT(run, "%s has shape %s, expected %s", input->name, SHAPE_OF(run, given),
                   ar_shape_text(run->graph, &expected).text);
    }
}

/* Returns the value of each output. */
static const tile_value **call_function(evaluation *run, const tile_function *function,
                                        const tile_value *const *arguments)
{
    ar_scope *scope = run->graph->scope;
    const function_input *inputs = function->inputs.items;
    const tile_value **values = AR_NEW(scope, const tile_value *, function->operations.count);
    for (int i = 0; i < function->inputs.count; i++) {
        values[i] = arguments[i];
        if (inputs[i].has_sizes)
            check_rank(run, &inputs[i], arguments[i]);
    }
    ar_run_operations(run, function, values, 0, function->heading_count);
    for (int i = 0; i < function->inputs.count; i++)
        check_sizes(run, &inputs[i], arguments[i], values);
    ar_run_operations(run, function, values, function->heading_count, function->operations.count);

    const tile_value **results = AR_NEW(scope, const tile_value *, function->outputs.count);
    for (int i = 0; i < function->outputs.count; i++)
        results[i] = values[function->outputs.items[i].value.operation];
    return results;
}

static bool attempt(evaluation *run, void (*work)(evaluation *, void *), void *context)
{
    if (setjmp(run->graph->scope->escape))
        return false;
    work(run, context);
    return true;
}

void ar_evaluate(anyrnn_graph *graph, const tile_function *function,
                 void (*work)(evaluation *run, void *context), void *context)
{
    ar_scope *scope = graph->scope;
    evaluation *run = AR_NEW(scope, evaluation, 1);
    *run = (evaluation){graph, function->source, function->place, NULL, -1, graph->nodes.count};
    jmp_buf handler;
    memcpy(handler, scope->escape, sizeof handler);
    bool succeeded = attempt(run, work, context);
    memcpy(scope->escape, handler, sizeof handler);
    if (succeeded)
        return;
    anyrnn_error cause = scope->error;
    text_line caller = {0};
    if (run->caller >= 0)
        ar_append_text(&caller, " (called from line %d)", ar_line_of(run->source, run->caller));
    ar_describe_error(&scope->error, cause.status, "%s%s%s%s", run->helper ? run->helper : "",
                      run->helper ? ": " : "", cause.message, caller.text);
    ar_raise_at(scope, run->source, run->place);
}

typedef struct application {
    const tile_function *function;
    const tile_tensor *inputs;
    tile_tensor *outputs;
} application;

static const tile_value *value_of_input(evaluation *run, const tile_tensor *given)
{
    if (given->tuple)
        return given->tuple;
    if (!given->node)
        return ar_zeros_value(run, &given->shape, given->type);
    if (given->node->op == OP_NUMBER && given->type == ANYRNN_INT32)
        return ar_whole_value(run, (int64_t)given->node->is.number);
    return ar_tensor_value(run, given->node, given->type);
}

static void apply(evaluation *run, void *context)
{
    const application *work = context;
    const tile_function *function = work->function;
    const tile_value **arguments =
        AR_NEW(run->graph->scope, const tile_value *, function->inputs.count);
    for (int i = 0; i < function->inputs.count; i++)
        arguments[i] = value_of_input(run, &work->inputs[i]);
    const tile_value **results = call_function(run, function, arguments);
    for (int i = 0; i < function->outputs.count; i++) {
        const tile_value *result = results[i];
        if (result->kind == VALUE_TUPLE && work->outputs[i].may_be_tuple) {
            work->outputs[i].tuple = result;
            continue;
        }
        ar_point_at(run, function->outputs.items[i].value.place);
        ar_require_no_tuple(run, function->outputs.items[i].name, result);
        node *made = result->kind == VALUE_TENSOR || ar_is_ordinary(run, result)
                         ? ar_ordinary_node(run, result, result->type)
                         : ar_exact_node(run, result, result->type);
        work->outputs[i] = (tile_tensor){made, result->type, result->shape};
    }
}

void ar_apply_tile(anyrnn_graph *graph, const tile_function *function, const tile_tensor *inputs,
                   tile_tensor *outputs)
{
    ar_evaluate(graph, function, apply, &(application){function, inputs, outputs});
}
