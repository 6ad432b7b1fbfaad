/* contract.c: evaluates a written contraction: its sizes, indices and type. */
#include "tile/values.h"

#include <math.h>

typedef struct contracting {
    evaluation *run;
    const written_contraction *written;
    const tile_value *const *values;
    contraction form;
    shape result;
    const tile_value *operands[MOST_FACTORS];
    const tile_value *fallback;
    anyrnn_type type; /* of the result */
    bool has_empty_operand, in_scan;
} contracting;

static const tile_value *value_at(const contracting *work, reference used)
{
    ar_point_at(work->run, used.place);
    return work->values[used.operation];
}

static void read_indices(const contracting *work, const tensor_access *access, affine *indices)
{
    for (int axis = 0; axis < access->indices.count; axis++)
        indices[axis] =
            ar_read_affine(work->run, "the index", value_at(work, access->indices.items[axis]));
}

static void read_operands(contracting *work)
{
    evaluation *run = work->run;
    for (int i = 0; i < work->written->operand_count; i++) {
        const tensor_access *access = &work->written->operands[i];
        const tile_value *operand = work->operands[i] = value_at(work, access->tensor);
        ar_require_no_tuple(run, access->name, operand);
        if (operand->shape.rank != access->indices.count)
            REJECT(run, "%s has shape %s, expected as many axes as it has indices here: %d",
                   access->name, SHAPE_OF(run, operand), access->indices.count);
        read_indices(work, access, work->form.operands[i]);
        work->form.type = i ? ar_common_type(work->form.type, operand->type) : operand->type;
        work->has_empty_operand |= ar_is_empty(&operand->shape);
        work->in_scan |= ar_scan_of(operand) != NULL;
    }
    work->type = work->form.function == ANYRNN_EQUAL ? ANYRNN_BOOL : work->form.type;
}

static void raise_in_text(ar_scope *scope, const void *source, int place)
{
    ar_raise_at(scope, source, place);
}

/* The graph may outlive the function, so it gets copies. */
static void keep_for_messages(contracting *work)
{
    evaluation *run = work->run;
    ar_scope *scope = run->graph->scope;
    for (int i = 0; i < work->form.index_count; i++)
        work->form.index_names[i] = ar_format(scope, "%s", work->written->index_names.items[i]);
    if (ar_has_gradient(&work->form))
        return;
    if (!run->kept_source) {
        tile_source *copy = AR_NEW(scope, tile_source, 1);
        copy->text = ar_format(scope, "%s", run->source->text);
        copy->file = run->source->file ? ar_format(scope, "%s", run->source->file) : NULL;
        run->kept_source = copy;
    }
    work->form.origin =
        (origin){raise_in_text, run->kept_source, work->written->result.tensor.place};
}

static void read_form(contracting *work)
{
    const written_contraction *written = work->written;
    contraction *form = &work->form;
    form->aggregation = written->aggregation;
    form->function = written->function;
    form->operand_count = written->operand_count;
    form->index_count = written->index_names.count;
    keep_for_messages(work);
    read_indices(work, &written->result, form->result);
    work->result.rank = written->sizes.count;
    for (int axis = 0; axis < work->result.rank; axis++)
        work->result.sizes[axis] =
            ar_read_size(work->run, "the size", value_at(work, written->sizes.items[axis]));
    read_operands(work);
    form->constraint_count = written->bounds.count;
    for (int i = 0; i < form->constraint_count; i++) {
        form->constraints[i].index =
            ar_read_affine(work->run, "the index", value_at(work, written->constrained.items[i]));
        form->constraints[i].bound =
            ar_read_affine(work->run, "the bound", value_at(work, written->bounds.items[i]));
    }
}

/* The default, in the result's type and shape. */
static const tile_value *read_fallback(const contracting *work)
{
    evaluation *run = work->run;
    const tile_value *given = value_at(work, work->written->fallback);
    ar_require_no_tuple(run, "the default", given);
    shape joined;
    if (!ar_broadcast_shapes(&given->shape, &work->result, &joined) ||
        !ar_same_shape(&joined, &work->result))
        REJECT(run, "the default has shape %s, expected the result's: %s", SHAPE_OF(run, given),
               ar_shape_text(run->graph, &work->result).text);
    if (!ar_is_float(work->type))
        given = ar_cast(run, given, work->type);
    if (given->kind == VALUE_TENSOR && ar_same_shape(&given->shape, &work->result))
        return given;
    return ar_elementwise(run, ANYRNN_ADD, ar_zeros_value(run, &work->result, work->type), given,
                          NULL);
}

/* Where an integer contraction's results lie if nothing wraps around. A row has no more terms than
 * its operands have combinations of elements. */
static interval range_in_scan(const contracting *work)
{
    const contraction *form = &work->form;
    double largest = form->function == ANYRNN_MULTIPLY;
    double terms = 1;
    bool has_negatives = false;
    for (int i = 0; i < form->operand_count; i++) {
        interval own = work->operands[i]->range;
        double size = fmax(1, fmax(-own.low, own.high));
        largest = form->function == ANYRNN_MULTIPLY ? largest * size : largest + size;
        terms *= (double)ar_product_of_fixed_sizes(&work->operands[i]->shape);
        has_negatives |= own.low < 0;
    }
    if (form->aggregation == AGGREGATE_SUM)
        largest *= terms;
    if (form->aggregation == AGGREGATE_PRODUCT)
        largest = pow(largest, terms);
    if (work->fallback)
        largest = fmax(largest, fmax(-work->fallback->range.low, work->fallback->range.high));
    return (interval){has_negatives || work->fallback ? -largest : 0, largest};
}

static node *operand_node(const contracting *work, const tile_value *operand)
{
    anyrnn_type type = work->form.type;
    return ar_is_float(type) ? ar_ordinary_node(work->run, operand, type)
                             : ar_exact_node(work->run, operand, type);
}

static node *add_contraction(const contracting *work)
{
    node *operands[MOST_FACTORS] = {0};
    for (int i = 0; i < work->form.operand_count; i++)
        operands[i] = operand_node(work, work->operands[i]);
    node *fallback = work->fallback ? operand_node(work, work->fallback) : NULL;
    return ar_contract(work->run->graph, &work->form, operands, fallback, &work->result);
}

/* A sum of bools is true if any term is, and a product if all are. */
static const tile_value *contract_to_bool(contracting *work)
{
    contraction *form = &work->form;
    if (form->type == ANYRNN_BOOL || (work->in_scan && !ar_is_float(form->type)))
        form->type = ANYRNN_FLOAT32;
    else if (!ar_is_float(form->type) && form->type != ANYRNN_UINT64)
        form->type = ANYRNN_INT64; /* which compares any others rightly */
    if (form->aggregation == AGGREGATE_PRODUCT)
        form->aggregation = AGGREGATE_MIN;
    const tile_value *counts = ar_tensor_value(work->run, add_contraction(work), form->type);
    return ar_cast(work->run, counts, ANYRNN_BOOL);
}

static const tile_value *contract_integers_in_scan(contracting *work)
{
    interval range = range_in_scan(work);
    if (!ar_is_small(work->run, range) || !ar_range_fits(range, work->type))
        UNSUPPORTED(work->run,
                    "inside a scan, this contraction of %s could overflow, expected floats",
                    ar_type_name(work->type));
    work->form.type = ANYRNN_FLOAT32;
    return ar_bounded_value(work->run, add_contraction(work), work->type, range);
}

const tile_value *ar_evaluate_contraction(evaluation *run, const written_contraction *written,
                                          const tile_value *const *values)
{
    contracting work = {run, written, values};
    read_form(&work);
    work.fallback = written->has_default ? read_fallback(&work) : NULL;
    ar_point_at(run, written->result.tensor.place);

    bool has_terms = !ar_is_empty(&work.result) && !work.has_empty_operand;
    if (!has_terms && work.fallback && work.fallback->node)
        return ar_bounded_value(run, work.fallback->node, work.type, work.fallback->range);
    if (!has_terms)
        return ar_zeros_value(run, &work.result, work.type);
    if (work.type == ANYRNN_BOOL)
        return contract_to_bool(&work);
    if (work.in_scan && !ar_is_float(work.type))
        return contract_integers_in_scan(&work);
    return ar_tensor_value(run, add_contraction(&work), work.type);
}
