/* contraction.c: builds contractions, and the exact arithmetic that is made of them. */
#include "graph/contraction.h"

#include "base/sizes.h"
#include "base/types.h"
#include "graph/build.h"
#include "graph/nest.h"

static node *add_contraction(anyrnn_graph *graph, const contraction *form, node *const *operands,
                             node model)
{
    contraction *kept = AR_NEW(graph->scope, contraction, 1);
    *kept = *form;
    model.op = OP_CONTRACT;
    model.nest = ar_solve(graph, form, operands, &model.shape);
    model.form = kept;
    model.operand_count = form->operand_count;
    model.operands = (node **)operands;
    memset(kept->index_names, 0, sizeof kept->index_names); /* they are only lent */
    return ar_add_node(graph, &model);
}

static anyrnn_type arithmetic_for(const anyrnn_graph *graph, anyrnn_type type)
{
    return ar_is_float(type) ? ar_arithmetic_type(graph->type) : type;
}

static void require_single_terms(anyrnn_graph *graph, const nest *loops)
{
    for (int level = loops->rank; level < loops->level_count; level++)
        if (loops->most[level] > 1)
            AR_REJECT(graph, "an element of the result could be assigned twice, expected the "
                             "result's indices to determine all the others");
}

/* A maximum of ones, which is 0 where it has no terms. */
static node *reached_elements(anyrnn_graph *graph, const node *of)
{
    contraction marking = *of->form;
    marking.aggregation = AGGREGATE_MAX;
    marking.function = FN_POSITION;
    marking.position = (affine){.constant = 1};
    marking.type = ANYRNN_BOOL;
    return add_contraction(graph, &marking, of->operands,
                           (node){.shape = of->shape, .type = ANYRNN_BOOL});
}

node *ar_contract(anyrnn_graph *graph, const contraction *form, node *const *operands,
                  node *fallback, const shape *result)
{
    if (fallback)
        ar_require_shape(graph, "the default", fallback, result);
    node *by_rows =
        ar_is_float(form->type) ? ar_contract_rows(graph, form, operands, result) : NULL;
    if (by_rows)
        return by_rows; /* which reach every element */
    bool is_in_scan = fallback && fallback->scan;
    for (int i = 0; i < form->operand_count; i++)
        is_in_scan |= operands[i]->scan != NULL;
    if (is_in_scan)
        AR_RAISE(graph->scope, ANYRNN_UNSUPPORTED,
                 "a cell can't do this contraction, expected floats, a result of the form "
                 "[batch, width], no constraints, and a product with a matrix, a slice, an "
                 "elementwise term, or its sum, maximum or minimum over a row");

    node model = {.shape = *result, .type = arithmetic_for(graph, form->type)};
    node *made = add_contraction(graph, form, operands, model);
    if (form->aggregation == AGGREGATE_ASSIGN)
        require_single_terms(graph, made->nest);
    if (!fallback)
        return made;
    node *reached = reached_elements(graph, made);
    return ar_is_float(form->type)
               ? ar_map(graph, FN_SELECT, reached, made, fallback)
               : ar_exact(graph, FN_SELECT, form->type, reached, made, fallback);
}

contraction ar_elementwise_form(int function, anyrnn_type type, node *const *operands, int count,
                                const shape *result)
{
    contraction form = {AGGREGATE_ASSIGN, function, type, (int)result->rank, count};
    for (int axis = 0; axis < result->rank; axis++)
        form.result[axis].of_index[axis] = 1;
    for (int i = 0; i < count; i++) {
        const shape *own = &operands[i]->shape;
        for (int axis = 0; axis < own->rank; axis++)
            form.operands[i][axis].of_index[result->rank - own->rank + axis] =
                own->sizes[axis] != 1;
    }
    return form;
}

static node *add_elementwise(anyrnn_graph *graph, int function, anyrnn_type type,
                             node *const *operands, node model)
{
    int count = ar_operands_read(function);
    for (int i = 0; i < count; i++) {
        if (operands[i]->scan)
            AR_RAISE(graph->scope, ANYRNN_UNSUPPORTED,
                     "a cell can't compute in %s, expected its own float type", ar_type_name(type));
        ar_broadcast_with(graph, ar_function_name(function), &model, operands[i]);
    }
    contraction form = ar_elementwise_form(function, type, operands, count, &model.shape);
    model.is.is_elementwise = true;
    return add_contraction(graph, &form, operands, model);
}

node *ar_exact(anyrnn_graph *graph, int function, anyrnn_type type, node *a, node *b, node *c)
{
    if (function == FN_NOT && type == ANYRNN_BOOL)
        return ar_exact(graph, ANYRNN_EQUAL, type, a,
                        ar_tabulate(graph, &(affine){0}, &(shape){0}, type), NULL);
    if (function == FN_SELECT)
        a = ar_convert(graph, a, ANYRNN_BOOL);
    bool compares = function >= ANYRNN_LESS && function <= ANYRNN_EQUAL;
    return add_elementwise(graph, function, type, (node *[]){a, b, c},
                           (node){.type = compares ? ANYRNN_BOOL : type});
}

node *ar_convert(anyrnn_graph *graph, node *x, anyrnn_type type)
{
    return x->type == type ? x : add_elementwise(graph, FN_COPY, type, &x, (node){.type = type});
}

node *ar_tabulate(anyrnn_graph *graph, const affine *value, const shape *of, anyrnn_type type)
{
    contraction form = ar_elementwise_form(FN_POSITION, type, NULL, 0, of);
    form.position = *value;
    return add_contraction(graph, &form, NULL, (node){.shape = *of, .type = type});
}

node *ar_output_as(anyrnn_graph *graph, node *x, anyrnn_type type)
{
    if (type == graph->type)
        return x;
    return add_elementwise(graph, FN_COPY, type, &x, (node){.type = type, .is.keeps_type = true});
}

/* ---- Gradients. Each is a sum over the same assignments, onto the indices of one operand. */

bool ar_term_passes_gradient(const node *of, int operand)
{
    int function = of->nest->function;
    if (function == FN_COPY && !ar_is_float(of->type))
        return operand == 0 && (!of->is.is_elementwise ||
                                (!ar_is_float(of->operands[0]->type) && of->type != ANYRNN_BOOL));
    if (function == FN_WHERE_EQUAL)
        return operand == 2;
    return operand < ar_operands_read(function) && function < FN_POSITION &&
           (function < ANYRNN_LESS || function > ANYRNN_EQUAL) &&
           (function != FN_SELECT || operand > 0);
}

/* The arrays of a contraction by number, its result included. */
enum { RESULT = -1 };

typedef struct factor {
    node *value;
    int indexed_as;
} factor;

static node *sum_onto(anyrnn_graph *graph, const node *y, int target, int function,
                      const factor *factors, int count)
{
    const contraction *source = y->form;
    contraction form = *source;
    node *operands[MOST_FACTORS];
    form.aggregation = AGGREGATE_SUM;
    form.function = function;
    form.type = ar_arithmetic_type(graph->type);
    form.operand_count = count;
    for (int i = 0; i <= count; i++) {
        int array = i < count ? factors[i].indexed_as : target;
        memcpy(i < count ? form.operands[i] : form.result,
               array == RESULT ? source->result : source->operands[array], sizeof form.result);
    }
    for (int i = 0; i < count; i++)
        operands[i] = factors[i].value;
    return ar_contract(graph, &form, operands, NULL,
                       target == RESULT ? &y->shape : &y->operands[target]->shape);
}

static node *extreme_rule(anyrnn_graph *graph, node *y, node *g)
{
    factor factors[] = {{y->operands[0], 0}, {y, RESULT}, {NULL, RESULT}};
    node *winners = sum_onto(graph, y, RESULT, ANYRNN_EQUAL, factors, 2);
    winners = ar_map(graph, ANYRNN_MAXIMUM, winners, ar_number(graph, 1), NULL);
    factors[2].value = ar_map(graph, ANYRNN_DIVIDE, g, winners, NULL);
    return sum_onto(graph, y, 0, FN_WHERE_EQUAL, factors, 3);
}

static _Noreturn void refuse_gradient(ar_scope *scope, const contraction *form)
{
    ar_describe_error(&scope->error, ANYRNN_UNSUPPORTED,
                      "there is no gradient for a contraction that takes %s, expected a sum, an "
                      "assignment, or the maximum or minimum of one tensor",
                      form->aggregation == AGGREGATE_PRODUCT
                          ? "a product"
                          : "the maximum or minimum over several tensors");
    if (form->origin.raise)
        form->origin.raise(scope, form->origin.text, form->origin.place);
    ar_escape(scope);
}

node *ar_contraction_rule(anyrnn_graph *graph, node *y, node *g, int operand)
{
    const contraction *form = y->form;
    if (!ar_has_gradient(form))
        refuse_gradient(graph->scope, form);
    if (form->aggregation == AGGREGATE_MAX || form->aggregation == AGGREGATE_MIN)
        return extreme_rule(graph, y, g);
    if (form->function == FN_WHERE_EQUAL)
        return sum_onto(graph, y, 2, FN_WHERE_EQUAL,
                        (factor[]){{y->operands[0], 0}, {y->operands[1], 1}, {g, RESULT}}, 3);
    /* The other operand of a sum is not read, but still decides which terms there are. */
    factor factors[] = {{g, RESULT}, {y->operands[form->operand_count - 1 - operand], !operand}};
    return sum_onto(graph, y, operand,
                    form->function == ANYRNN_MULTIPLY ? ANYRNN_MULTIPLY : FN_COPY, factors,
                    form->operand_count > 1 ? 2 : 1);
}
