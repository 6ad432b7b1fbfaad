/* values.h: the values of Tile's expressions while a function is applied to a graph.
 *
 * Constants fold, and become nodes only where a tensor meets them. Floats are the graph's ordinary
 * nodes, which fuse and can stand inside a scan. So are integers and bools while their range shows
 * that the graph's floats hold them exactly; other integers take the exact operations. */
#ifndef AR_VALUES_H
#define AR_VALUES_H

#include "base/types.h"
#include "graph/build.h"
#include "tile/syntax.h"

typedef enum value_kind {
    VALUE_TENSOR,
    VALUE_WHOLE,
    VALUE_REAL,
    VALUE_AFFINE, /* an index, or a size that depends on run-time dimensions */
    VALUE_TUPLE
} value_kind;

typedef struct interval {
    double low, high;
} interval;

struct tile_value {
    value_kind kind;
    anyrnn_type type;
    shape shape;
    node *node;     /* NULL unless this is a tensor with elements */
    interval range; /* of integers and bools */
    int64_t whole;
    double real;
    const affine *affine;
    int member_count;
    const tile_value *const *members;
};

/* Failures are raised on the graph without a place. ar_evaluate adds the one noted here. */
struct evaluation {
    anyrnn_graph *graph;
    const tile_source *source;
    int place;
    const char *helper; /* the library function that is called there, if it is running */
    int caller;         /* the place of the outermost call under way, or -1 */
    int first_node;
    const tile_source *kept_source; /* a copy in the graph, once one is needed */
};

#define REJECT(run, ...) AR_REJECT((run)->graph, __VA_ARGS__)
#define UNSUPPORTED(run, ...) AR_RAISE((run)->graph->scope, ANYRNN_UNSUPPORTED, __VA_ARGS__)
#define SHAPE_OF(run, value) ar_shape_text((run)->graph, &(value)->shape).text

static inline void ar_point_at(evaluation *run, int place)
{
    if (!run->helper)
        run->place = place;
}

static inline anyrnn_scan *ar_scan_of(const tile_value *value)
{
    return value->node ? value->node->scan : NULL;
}

/* ---- values.c */

const tile_value *ar_whole_value(evaluation *run, int64_t number);
const tile_value *ar_real_value(evaluation *run, double number);
/* A whole number if nothing in `form` varies. */
const tile_value *ar_affine_value(evaluation *run, const affine *form);
/* A size of a shape: a number or a dimension. */
const tile_value *ar_size_value(evaluation *run, int64_t size);
const tile_value *ar_tuple_value(evaluation *run, const tile_value *const *members, int count);
const tile_value *ar_tensor_value(evaluation *run, node *of, anyrnn_type type);
/* A tensor whose elements are known to lie in `range`. */
const tile_value *ar_bounded_value(evaluation *run, node *of, anyrnn_type type, interval range);
/* Has no node if the shape has no elements. */
const tile_value *ar_zeros_value(evaluation *run, const shape *of, anyrnn_type type);

bool ar_is_empty(const shape *of);
anyrnn_type ar_common_type(anyrnn_type left, anyrnn_type right);
interval ar_range_of_type(anyrnn_type type);
bool ar_range_fits(interval range, anyrnn_type type);
/* The graph's arithmetic holds the integers up to 2 to this power. */
int ar_exact_bits(const evaluation *run);
/* Whether it holds every integer of the range. */
bool ar_is_small(const evaluation *run, interval range);
/* Whether the graph's ordinary nodes can move the value's elements without changing them. */
bool ar_is_ordinary(const evaluation *run, const tile_value *value);

/* The value as an operand of an ordinary node whose result has `type`. */
node *ar_ordinary_node(evaluation *run, const tile_value *value, anyrnn_type type);
node *ar_exact_number(anyrnn_graph *graph, int64_t number);
/* An integer or bool as an operand of an exact operation in `type`. */
node *ar_exact_node(evaluation *run, const tile_value *value, anyrnn_type type);

/* For messages, such as "a float32 tensor [2, 3]". */
text_line ar_value_text(const evaluation *run, const tile_value *value);
/* These raise unless the value is of the kind wanted. `what` is for the message. */
void ar_require_no_tuple(evaluation *run, const char *what, const tile_value *value);
int64_t ar_read_whole(evaluation *run, const char *what, const tile_value *value);
int64_t ar_read_size(evaluation *run, const char *what, const tile_value *value);

/* ---- constants.c */

/* The function of constants, or of sizes as far as it is linear; otherwise NULL. */
const tile_value *ar_fold(evaluation *run, int function, const tile_value *const *operands,
                          int count);
affine ar_read_affine(evaluation *run, const char *what, const tile_value *value);
const tile_value *ar_index_arithmetic(evaluation *run, int function, const tile_value *a,
                                      const tile_value *b);

/* ---- elementwise.c */

/* Any function of anyrnn_elementwise or ar_exact, by Tile's rules. Unused operands are NULL. */
const tile_value *ar_elementwise(evaluation *run, int function, const tile_value *a,
                                 const tile_value *b, const tile_value *c);
const tile_value *ar_cast(evaluation *run, const tile_value *x, anyrnn_type type);
/* x, as float32 unless it is a float already. */
const tile_value *ar_floating(evaluation *run, const tile_value *x);

/* ---- contract.c. `values` are those of the function's operations. */

const tile_value *ar_evaluate_contraction(evaluation *run, const written_contraction *written,
                                          const tile_value *const *values);

/* ---- arrays.c and random.c: built-in functions */

typedef const tile_value *builtin_function(const builtin_call *call);

builtin_function ar_call_size, ar_call_shape, ar_call_index, ar_call_reshape, ar_call_slice,
    ar_call_split, ar_call_concat, ar_call_gather, ar_call_scatter, ar_call_product,
    ar_call_row_reduce, ar_call_prng_step;

/* The call's arguments after the first, as sizes. */
shape ar_read_shape(const builtin_call *call);

/* ---- evaluate.c */

/* Runs `work`, and adds the evaluation's place to whatever that raises. */
void ar_evaluate(anyrnn_graph *graph, const tile_function *function,
                 void (*work)(evaluation *run, void *context), void *context);
/* Fills in those of the function's `values` from `first` up to `end` that are NULL. */
void ar_run_operations(evaluation *run, const tile_function *function, const tile_value **values,
                       int first, int end);

#endif
