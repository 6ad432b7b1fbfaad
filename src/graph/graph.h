/* graph.h: the graph's nodes.
 *
 * A scan has no body. A node inside a scan stands for all its *tokens*, one row for each real step
 * of each sequence, and the recurrence is a cycle through a STATE and its CARRY. So one set of
 * rules differentiates everything, and what is not on a cycle is free to leave the loop.
 *
 * A node's operands come before it. The only edge that points forward is a state's `carry`.
 *
 * Graphs come in two forms. The builder's form is what the user wrote, node for node. In *row form*
 * (see lower.h), all arithmetic is inside scans and arrays are only read, rearranged and written.
 */
#ifndef AR_GRAPH_H
#define AR_GRAPH_H

#include "base/scope.h"
#include "base/text.h"
#include "graph/shape.h"

#include <anyrnn/graph.h>

typedef enum node_op {
    /* Leaves */
    OP_INPUT,    /* index, optional */
    OP_VARIABLE, /* index */
    OP_NUMBER,   /* number */
    OP_COUNT,    /* a scalar: the size of dimension `start` */
    OP_RANGE,

    /* Rearranging arrays */
    OP_RESHAPE,
    OP_TRANSPOSE,       /* axis, other_axis */
    OP_BROADCAST,       /* also a plain copy */
    OP_REDUCE,          /* function, axis */
    OP_SLICE,           /* axis, start */
    OP_CONCAT,          /* axis */
    OP_GATHER,          /* (table, indices) */
    OP_SCATTER,         /* (rows, indices): sums rows into a table of zeros */
    OP_CONTRACT,        /* nest, is_elementwise, keeps_type; in the builder's form also `form` */
    OP_STRIDED_PRODUCT, /* (a, b), nest. Row form only */

    /* Row by row. In row form, `start` is the first column taken from the array or matrix. */
    OP_MAP,     /* function. An operand may be a single row, a single column or both */
    OP_PRODUCT, /* (matrix, term...), transposed; `depths` has each term's first matrix row */
    OP_RANDOM,  /* (seed), index: the stream */
    OP_READ,    /* (array), layout */
    OP_STATE,   /* (initial), reverse, ignores_first_reset */
    OP_CARRY,   /* (state, next) */

    /* From rows to an array. In row form each fills the part at `first_row`, `start` of one. */
    OP_WRITE, /* (rows), layout */
    OP_FINAL, /* (carry) */
    OP_TOTAL, /* (rows): their sum */
    OP_OUTER, /* (a, b): the sum over rows of the outer products, [width of a, width of b] */

    /* Row form only */
    OP_UNIFORM,  /* (array), start: one row that serves for all */
    OP_ASSEMBLE, /* (part...): the array that they fill */
    OP_OUTPUT,   /* (array), index */
    OP_UPDATE    /* (array), index: the variable */
} node_op;

/* Functions beyond anyrnn_elementwise's. */
enum {
    FN_COPY = 128,
    FN_SELECT,
    /* (gradient, result): gradient times the activation's slope */
    FN_TANH_GRADIENT,
    FN_SIGMOID_GRADIENT,
    FN_RELU_GRADIENT,
    FN_MULTIPLY_ADD, /* a b + c */
    /* Contractions and exact arithmetic only */
    FN_WHERE_EQUAL, /* c where a equals b, else 0 */
    FN_POSITION,    /* see ar_tabulate */
    FN_AND,
    FN_OR,
    FN_XOR,
    FN_NOT,
    FN_SHIFT_LEFT,  /* a count that is negative or too large shifts everything out */
    FN_SHIFT_RIGHT, /* likewise; keeps the sign */
    FN_REMAINDER,   /* of ANYRNN_DIVIDE */
    /* These mix the columns of a row. */
    FN_SUM,
    FN_MAX,
    FN_SPREAD, /* the sum of (a - its mean)^2 + b. A GPU makes these, each after a's FN_SUM */
    FN_SLICE,  /* from column `start` */
    FN_JOIN
};

const char *ar_function_name(int function);

static inline bool ar_mixes_columns(int function)
{
    return function >= FN_SUM;
}

/* Beyond anyrnn_layout's: [batch, width], the same at every step. */
enum { LAYOUT_HELD = ANYRNN_PACKED + 1 };

/* Has no padding, so that it compares as bytes. */
typedef struct node_attributes {
    double number;
    int64_t start, first_row;
    int32_t function, index, layout, axis, other_axis;
    bool optional, transposed, reverse;
    /* A reset at step 0 cuts off the initial state of a forward pass, but not the final state of a
     * reverse one. A state's gradient travels the other way over the same cuts. */
    bool ignores_first_reset;
    bool is_elementwise, keeps_type; /* see ar_exact and ar_output_as */
    bool unused[6];
} node_attributes;

typedef struct anyrnn_value node;
typedef struct contraction contraction;
typedef struct nest nest;
typedef AR_LIST(node *) node_list;

struct anyrnn_value {
    node_op op;
    int id; /* its place in the graph's list */
    const anyrnn_graph *graph;
    anyrnn_scan *scan; /* NULL outside; inside, the shape is [batch, width] */
    shape shape;
    anyrnn_type type;
    node_attributes is;
    int operand_count;
    node **operands;
    const int64_t *depths; /* OP_PRODUCT */
    node *carry;           /* OP_STATE */
    const char *name;      /* OP_INPUT, OP_VARIABLE */
    const contraction *form;
    const nest *nest;
};

struct anyrnn_scan {
    const anyrnn_graph *graph;
    int id;
    int64_t steps;
    shape batch; /* one axis, except in row form's scans over plain arrays, which have one step */
    anyrnn_layout layout;
    int64_t tokens;
    node *lengths, *mask, *reset;
};

struct anyrnn_graph {
    ar_scope *scope;
    anyrnn_type type;
    node_list nodes, inputs, variables;
    AR_LIST(anyrnn_scan *) scans;
    AR_LIST(const char *) dimensions;
    int random_streams;
    /* Row form: a hash table of the nodes that ar_intern_node made. */
    node **interned;
    int interned_count, interned_capacity;
};

#define AR_REJECT(graph, ...) AR_RAISE((graph)->scope, ANYRNN_INVALID_ARGUMENT, __VA_ARGS__)

anyrnn_graph *ar_new_graph(ar_scope *scope, anyrnn_type type);

/* Appends a copy of `model`, with copies of its operand list and depths. */
node *ar_add_node(anyrnn_graph *graph, const node *model);

/* As ar_add_node, but returns an equal node if this function made one before. */
node *ar_intern_node(anyrnn_graph *graph, const node *model);

anyrnn_scan *ar_add_scan(anyrnn_graph *graph, const anyrnn_scan *model);

/* The shape of an array that a scan reads or writes. */
shape ar_sequence_shape(const anyrnn_scan *scan, int layout, int64_t width);

/* Sets marks[id] for the roots and all that they depend on, carries included. */
void ar_mark_needed(ar_scope *scope, node *const *roots, int count, bool *marks);

/* For messages, such as "[steps, batch, 16]". */
text_line ar_shape_text(const anyrnn_graph *graph, const shape *of);

static inline int64_t ar_width(const node *of)
{
    return ar_row_width(&of->shape);
}

static inline bool ar_is_single_row(const node *of)
{
    return !of->scan && ar_row_axes(&of->shape).rank == 0;
}

/* Whether the node turns rows into an array. */
static inline bool ar_is_sink(const node *of)
{
    return of->op >= OP_WRITE && of->op <= OP_OUTER;
}

#endif
