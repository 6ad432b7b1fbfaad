/* lower.c: rewrites the builder's form into row form (see passes.h).
 *
 * A source node that works by row becomes *pieces*, one for each run of columns between its cuts.
 * Any other becomes an array. Either is turned into the other where a user needs that. */
#include "base/sizes.h"
#include "base/types.h"
#include "graph/passes.h"

typedef struct lowering {
    anyrnn_graph *graph; /* the one being made */
    bool frozen, for_gpu;
    int users_scans; /* these come first, and keep their ids */
    /* By source id */
    const cut_list *cuts;
    node ***pieces;
    node **arrays;
    node **converted; /* of an array whose type only contractions read */
} lowering;

static int piece_count(const lowering *pass, const node *source)
{
    return pass->cuts[source->id].count + 1;
}

static span piece_columns(const lowering *pass, const node *source, int index)
{
    const cut_list *cuts = &pass->cuts[source->id];
    int64_t first = index > 0 ? cuts->items[index - 1] : 0;
    return (span){first, (index < cuts->count ? cuts->items[index] : ar_width(source)) - first};
}

/* The scan of one step over the rows of a plain array. */
static anyrnn_scan *plain_scan(lowering *pass, const shape *of)
{
    anyrnn_graph *graph = pass->graph;
    shape rows = ar_row_axes(of);
    for (int i = pass->users_scans; i < graph->scans.count; i++)
        if (ar_same_shape(&graph->scans.items[i]->batch, &rows))
            return graph->scans.items[i];
    return ar_add_scan(graph, &(anyrnn_scan){.steps = 1, .batch = rows});
}

static anyrnn_scan *scan_of(lowering *pass, const node *source)
{
    return source->scan ? pass->graph->scans.items[source->scan->id]
                        : plain_scan(pass, &source->shape);
}

static node *add_rows(lowering *pass, node_op op, anyrnn_scan *scan, int64_t width,
                      node_attributes is, node *operand)
{
    node model = {.op = op, .scan = scan, .shape = {1, {width}}, .is = is};
    model.operand_count = 1;
    model.operands = &operand;
    return op == OP_STATE ? ar_add_node(pass->graph, &model) : ar_intern_node(pass->graph, &model);
}

/* Spreads a number, a uniform row or a single column out to the full width of every token. */
static node *spread(lowering *pass, anyrnn_scan *scan, int64_t width, node *value)
{
    if (value->scan && ar_width(value) == width)
        return value;
    return add_rows(pass, OP_MAP, scan, width, (node_attributes){.function = FN_COPY}, value);
}

static node *unspread(node *value)
{
    return value->op == OP_MAP && value->is.function == FN_COPY ? value->operands[0] : value;
}

static bool is_number(const node *value, double number)
{
    return value->op == OP_NUMBER && value->is.number == number;
}

/* Such as the gradient of columns that nothing used. Products leave these out. */
static bool is_zeros(node *piece)
{
    return is_number(unspread(piece), 0);
}

/* The operand that the function returns unchanged, if any. */
static node *identity_operand(int function, node **operands)
{
    if (function == FN_COPY || function == ANYRNN_DETACH)
        return operands[0];
    if (function != ANYRNN_ADD && function != ANYRNN_MULTIPLY)
        return NULL;
    double neutral = function == ANYRNN_MULTIPLY;
    if (is_number(operands[0], neutral))
        return operands[1];
    return is_number(operands[1], neutral) ? operands[0] : NULL;
}

static node *add_map(lowering *pass, int function, anyrnn_scan *scan, int64_t width,
                     node **operands, int count)
{
    int64_t needed = ar_mixes_columns(function) ? width : 1; /* one, if all operands are spread */
    for (int i = 0; i < count && !ar_mixes_columns(function); i++) {
        operands[i] = unspread(operands[i]);
        needed = ar_max(needed, ar_width(operands[i]));
    }
    node *same = identity_operand(function, operands);
    if (same)
        return spread(pass, scan, width, same);
    node model = {.op = OP_MAP,
                  .scan = scan,
                  .shape = {1, {needed}},
                  .is.function = function,
                  .operand_count = count,
                  .operands = operands};
    return spread(pass, scan, width, ar_intern_node(pass->graph, &model));
}

/* In halves, so that no column is copied many times. */
static node *join(lowering *pass, node *const *parts, int count)
{
    if (count == 1)
        return parts[0];
    node *left = join(pass, parts, count / 2);
    node *right = join(pass, parts + count / 2, count - count / 2);
    return add_map(pass, FN_JOIN, right->scan, ar_width(left) + ar_width(right),
                   (node *[]){left, right}, 2);
}

static span overlap(span a, span b)
{
    int64_t first = ar_max(a.first, b.first);
    return (span){first, ar_min(a.first + a.count, b.first + b.count) - first};
}

/* Usually one whole piece. Otherwise real slices and joins make up the columns. */
static node *columns_of_pieces(lowering *pass, const node *source, span columns)
{
    node_list parts = {0};
    for (int i = 0; i < piece_count(pass, source); i++) {
        span own = piece_columns(pass, source, i);
        span used = overlap(own, columns);
        node *piece = pass->pieces[source->id][i];
        if (used.count <= 0)
            continue;
        node_attributes slice = {.function = FN_SLICE, .start = used.first - own.first};
        if (used.count < own.count)
            piece = add_rows(pass, OP_MAP, piece->scan, used.count, slice, piece);
        AR_APPEND(pass->graph->scope, parts, piece);
    }
    return join(pass, parts.items, parts.count);
}

/* The number that fills `source`, or NULL. */
static node *filling_number(lowering *pass, const node *source)
{
    while (source->op == OP_MAP && source->is.function == FN_COPY)
        source = source->operands[0];
    if (source->op != OP_NUMBER)
        return NULL;
    return ar_intern_node(pass->graph, &(node){.op = OP_NUMBER, .is.number = source->is.number});
}

static node *add_array(lowering *pass, node_op op, const shape *of, node_attributes is,
                       node **operands, int count)
{
    node model = {.op = op, .shape = *of, .is = is, .operand_count = count, .operands = operands};
    bool owns_memory = op == OP_ASSEMBLE || ar_is_sink(&model);
    return owns_memory ? ar_add_node(pass->graph, &model) : ar_intern_node(pass->graph, &model);
}

static node *copy_array(lowering *pass, node *array)
{
    return add_array(pass, OP_BROADCAST, &array->shape, (node_attributes){0}, &array, 1);
}

/* An array of shape `of`, filled by one `op` for each of the pieces of `source`. */
static node *assemble(lowering *pass, node_op op, int layout, const node *source, node **pieces,
                      const shape *of)
{
    int count = piece_count(pass, source);
    node **parts = AR_NEW(pass->graph->scope, node *, count);
    for (int i = 0; i < count; i++) {
        node_attributes is = {.layout = layout, .start = piece_columns(pass, source, i).first};
        parts[i] = add_array(pass, op, &pieces[i]->shape, is, &pieces[i], 1);
    }
    return add_array(pass, OP_ASSEMBLE, of, (node_attributes){0}, parts, count);
}

static node *stored_array(lowering *pass, const node *source)
{
    if (pass->arrays[source->id])
        return pass->arrays[source->id];
    node **pieces = pass->pieces[source->id];
    node *number = NULL;
    if (source->op == OP_NUMBER) {
        number = spread(pass, scan_of(pass, source), 1, filling_number(pass, source));
        pieces = &number;
    }
    return pass->arrays[source->id] =
               assemble(pass, OP_WRITE, ANYRNN_TIME_MAJOR, source, pieces, &source->shape);
}

/* For matrices and uniform rows, which a device packs: the one use of a frozen variable itself. */
static node *array_to_pack(lowering *pass, const node *source)
{
    node *array = stored_array(pass, source);
    if (ar_all_kernels_read(array->type))
        return array;
    if (!pass->converted[source->id])
        pass->converted[source->id] =
            ar_converted_array(pass->graph, array, ar_arithmetic_type(pass->graph->type));
    return pass->converted[source->id];
}

static node *array_of(lowering *pass, const node *source)
{
    node *array = array_to_pack(pass, source);
    return pass->frozen && array->op == OP_VARIABLE ? copy_array(pass, array) : array;
}

/* Some columns of `source` as an operand in `scan`: rows, a uniform row or a number. */
static node *operand_in(lowering *pass, anyrnn_scan *scan, const node *source, span columns)
{
    node *number = filling_number(pass, source);
    if (number)
        return number;
    node_attributes is = {.start = columns.first};
    if (scan_of(pass, source) != scan)
        return add_rows(pass, OP_UNIFORM, NULL, columns.count, is, array_to_pack(pass, source));
    if (ar_works_by_row(source))
        return columns_of_pieces(pass, source, columns);
    return add_rows(pass, OP_READ, scan, columns.count, is, array_of(pass, source));
}

static node *rows_of(lowering *pass, const node *source, span columns)
{
    anyrnn_scan *scan = scan_of(pass, source);
    return spread(pass, scan, columns.count, operand_in(pass, scan, source, columns));
}

static node **pieces_of(lowering *pass, const node *source)
{
    if (!pass->pieces[source->id]) {
        pass->pieces[source->id] = AR_NEW(pass->graph->scope, node *, 1);
        pass->pieces[source->id][0] = rows_of(pass, source, (span){0, ar_width(source)});
    }
    return pass->pieces[source->id];
}

static node *lower_map(lowering *pass, const node *source, anyrnn_scan *scan, span columns)
{
    node *operands[3] = {0};
    for (int i = 0; i < source->operand_count; i++) {
        const node *operand = source->operands[i];
        operands[i] =
            operand_in(pass, scan, operand, ar_width(operand) == 1 ? (span){0, 1} : columns);
    }
    return add_map(pass, source->is.function, scan, columns.count, operands, source->operand_count);
}

/* A transposed matrix that is blocks one above another, such as gates that lie apart in memory, is
 * not put together for a product that needs only one. Moves `columns` into the block. */
static const node *block_with(const node *matrix, span *columns)
{
    bool is_stacked = matrix->op == OP_CONCAT && matrix->is.axis == 0;
    int64_t first = columns->first;
    for (int i = 0; is_stacked && i < matrix->operand_count && first >= 0; i++) {
        int64_t rows = matrix->operands[i]->shape.sizes[0];
        if (first + columns->count <= rows) {
            columns->first = first;
            return matrix->operands[i];
        }
        first -= rows;
    }
    return matrix;
}

static node *lower_product(lowering *pass, const node *source, anyrnn_scan *scan, span columns)
{
    const node *x = source->operands[1];
    node **operands = AR_NEW(pass->graph->scope, node *, 1 + piece_count(pass, x));
    int64_t *depths = AR_NEW(pass->graph->scope, int64_t, piece_count(pass, x));
    int terms = 0;
    const node *matrix = source->operands[0];
    if (source->is.transposed && !pass->for_gpu) /* a GPU merges the products of one matrix */
        matrix = block_with(matrix, &columns);
    operands[0] = array_to_pack(pass, matrix);
    for (int i = 0; i < piece_count(pass, x); i++) {
        if (is_zeros(pieces_of(pass, x)[i]))
            continue;
        depths[terms++] = piece_columns(pass, x, i).first;
        operands[terms] = pieces_of(pass, x)[i];
    }
    if (terms == 0)
        return spread(pass, scan, columns.count, unspread(pieces_of(pass, x)[0]));
    node_attributes is = {.transposed = source->is.transposed, .start = columns.first};
    return ar_intern_node(pass->graph, &(node){.op = OP_PRODUCT,
                                               .scan = scan,
                                               .shape = {1, {columns.count}},
                                               .is = is,
                                               .operand_count = 1 + terms,
                                               .operands = operands,
                                               .depths = depths});
}

/* Neighbouring pieces of one width are combined first, which leaves fewer reductions. */
static node *lower_reduce(lowering *pass, const node *source, anyrnn_scan *scan)
{
    const node *x = source->operands[0];
    node **pieces = pieces_of(pass, x);
    int combine = source->is.function == FN_SUM ? ANYRNN_ADD : ANYRNN_MAXIMUM;
    node *result = NULL;
    for (int i = 0; i < piece_count(pass, x);) {
        node *piece = pieces[i++];
        int64_t width = ar_width(piece);
        for (; i < piece_count(pass, x) && ar_width(pieces[i]) == width; i++)
            piece = add_map(pass, combine, scan, width, (node *[]){piece, pieces[i]}, 2);
        node *reduced = width == 1
                            ? piece
                            : add_rows(pass, OP_MAP, scan, 1,
                                       (node_attributes){.function = source->is.function}, piece);
        result = result ? add_map(pass, combine, scan, 1, (node *[]){result, reduced}, 2) : reduced;
    }
    return result;
}

static node *lower_concat(lowering *pass, const node *source, span columns)
{
    node_list parts = {0};
    int64_t start = 0;
    for (int i = 0; i < source->operand_count; i++) {
        const node *part = source->operands[i];
        span used = overlap((span){start, ar_width(part)}, columns);
        if (used.count > 0)
            AR_APPEND(pass->graph->scope, parts,
                      rows_of(pass, part, (span){used.first - start, used.count}));
        start += ar_width(part);
    }
    return join(pass, parts.items, parts.count);
}

/* A carry has the cuts of its state. */
static node *lower_carry(lowering *pass, const node *source, span columns)
{
    node *state = columns_of_pieces(pass, source->operands[0], columns);
    node *operands[] = {state, rows_of(pass, source->operands[1], columns)};
    node model = {.op = OP_CARRY, .scan = state->scan, .shape = state->shape};
    model.operand_count = 2;
    model.operands = operands;
    return state->carry = ar_add_node(pass->graph, &model);
}

static node *lower_piece(lowering *pass, const node *source, span columns)
{
    anyrnn_scan *scan = scan_of(pass, source);
    const node *first = source->operands[0];
    switch (source->op) {
    case OP_MAP:
        return lower_map(pass, source, scan, columns);
    case OP_PRODUCT:
        return lower_product(pass, source, scan, columns);
    case OP_REDUCE:
        return lower_reduce(pass, source, scan);
    case OP_SLICE:
        return rows_of(pass, first, (span){source->is.start + columns.first, columns.count});
    case OP_CONCAT:
        return lower_concat(pass, source, columns);
    case OP_CARRY:
        return lower_carry(pass, source, columns);
    default: /* OP_RANDOM, OP_READ, OP_STATE: columns from an array */
        break;
    }
    node *number = filling_number(pass, first);
    if (number && source->op == OP_READ)
        return spread(pass, scan, columns.count, number);
    node_attributes is = source->is;
    is.start = columns.first;
    return add_rows(pass, source->op, scan, columns.count, is,
                    number ? number : array_of(pass, first));
}

static node *outer_part(lowering *pass, node **operands, const shape *block, node_attributes is)
{
    if (!is_zeros(operands[0]) && !is_zeros(operands[1]))
        return add_array(pass, OP_OUTER, block, is, operands, 2);
    node *zero = unspread(operands[is_zeros(operands[1])]);
    node *zeros = spread(pass, plain_scan(pass, block), block->sizes[1], zero);
    return add_array(pass, OP_WRITE, block, is, &zeros, 1);
}

static node *lower_outer(lowering *pass, const node *source)
{
    const node *a = source->operands[0];
    const node *b = source->operands[1];
    node_list parts = {0};
    for (int i = 0; i < piece_count(pass, a); i++) {
        for (int j = 0; j < piece_count(pass, b); j++) {
            span rows = piece_columns(pass, a, i);
            span columns = piece_columns(pass, b, j);
            node *operands[] = {pieces_of(pass, a)[i], pieces_of(pass, b)[j]};
            node_attributes is = {.first_row = rows.first, .start = columns.first};
            shape block = {2, {rows.count, columns.count}};
            AR_APPEND(pass->graph->scope, parts, outer_part(pass, operands, &block, is));
        }
    }
    return add_array(pass, OP_ASSEMBLE, &source->shape, (node_attributes){0}, parts.items,
                     parts.count);
}

static node *lower_array(lowering *pass, const node *source)
{
    if (source->op == OP_OUTER)
        return lower_outer(pass, source);
    if (ar_is_sink(source)) {
        const node *rows = source->operands[0];
        return assemble(pass, source->op, source->is.layout, rows, pieces_of(pass, rows),
                        &source->shape);
    }
    node **operands = AR_NEW(pass->graph->scope, node *, source->operand_count);
    bool takes_any_type = source->op == OP_CONTRACT || source->op == OP_RESHAPE;
    for (int i = 0; i < source->operand_count; i++) {
        const node *operand = source->operands[i];
        operands[i] = takes_any_type && !ar_is_float(operand->type) ? stored_array(pass, operand)
                                                                    : array_of(pass, operand);
    }
    if (source->op == OP_CONTRACT)
        return ar_lower_contraction(pass->graph, source, operands, pass->for_gpu);
    return add_array(pass, source->op, &source->shape, source->is, operands, source->operand_count);
}

static void lower_node(lowering *pass, const node *source)
{
    if (ar_works_by_row(source)) {
        node **pieces = AR_NEW(pass->graph->scope, node *, piece_count(pass, source));
        for (int i = 0; i < piece_count(pass, source); i++)
            pieces[i] = lower_piece(pass, source, piece_columns(pass, source, i));
        pass->pieces[source->id] = pieces;
    } else if (source->op > OP_NUMBER) {
        pass->arrays[source->id] = lower_array(pass, source);
    }
}

static void copy_leaves(lowering *pass, const node_list *from, node_list *to)
{
    for (int i = 0; i < from->count; i++) {
        node *copy = ar_add_node(pass->graph, from->items[i]);
        copy->name = ar_format(pass->graph->scope, "%s", copy->name);
        pass->arrays[from->items[i]->id] = copy;
        AR_APPEND(pass->graph->scope, *to, copy);
    }
}

static void copy_declarations(lowering *pass, const anyrnn_graph *source)
{
    anyrnn_graph *graph = pass->graph;
    for (int i = 0; i < source->dimensions.count; i++)
        AR_APPEND(graph->scope, graph->dimensions,
                  ar_format(graph->scope, "%s", source->dimensions.items[i]));
    copy_leaves(pass, &source->inputs, &graph->inputs);
    copy_leaves(pass, &source->variables, &graph->variables);
    for (int i = 0; i < source->scans.count; i++) {
        anyrnn_scan *scan = ar_add_scan(graph, source->scans.items[i]);
        scan->lengths = scan->lengths ? pass->arrays[scan->lengths->id] : NULL;
        scan->mask = scan->mask ? pass->arrays[scan->mask->id] : NULL;
        scan->reset = scan->reset ? pass->arrays[scan->reset->id] : NULL;
    }
}

static void add_root(lowering *pass, node_op op, int index, const node *source)
{
    node *array = source->is.keeps_type ? stored_array(pass, source) : array_of(pass, source);
    const node *storage = array;
    while (storage->op == OP_RESHAPE)
        storage = storage->operands[0];
    if (op == OP_UPDATE && storage->op == OP_VARIABLE)
        array = copy_array(pass, array); /* another update may overwrite it first */
    add_array(pass, op, &array->shape, (node_attributes){.index = index}, &array, 1);
}

anyrnn_graph *ar_lower(ar_scope *scope, const anyrnn_graph *source,
                       const anyrnn_program_options *options, bool for_gpu)
{
    int count = source->nodes.count;
    node_list roots = {0};
    for (int i = 0; i < options->output_count; i++)
        AR_APPEND(scope, roots, options->outputs[i]);
    for (int i = 0; i < options->deferred_count; i++)
        AR_APPEND(scope, roots, options->deferred[i]);
    int outputs = roots.count;
    for (int i = 0; i < options->update_count; i++)
        AR_APPEND(scope, roots, options->updates[i].value);
    bool *needed = AR_NEW(scope, bool, count);
    ar_mark_needed(scope, roots.items, roots.count, needed);

    lowering pass = {ar_new_graph(scope, source->type),
                     options->frozen != NULL,
                     for_gpu,
                     source->scans.count,
                     ar_find_cuts(scope, source, needed),
                     AR_NEW(scope, node **, count),
                     AR_NEW(scope, node *, count),
                     AR_NEW(scope, node *, count)};
    copy_declarations(&pass, source);
    for (int id = 0; id < count; id++)
        if (needed[id])
            lower_node(&pass, source->nodes.items[id]);
    for (int i = 0; i < roots.count; i++) {
        if (i < outputs)
            add_root(&pass, OP_OUTPUT, i, roots.items[i]);
        else
            add_root(&pass, OP_UPDATE, options->updates[i - outputs].variable->is.index,
                     roots.items[i]);
    }
    return pass.graph;
}
