/* syntax.h: a parsed Tile function.
 *
 * A function is a flat list of operations, each after those that it uses, and a name is the number
 * of the operation that gives its value. So nothing recurses over a long expression. */
#ifndef AR_SYNTAX_H
#define AR_SYNTAX_H

#include "graph/contraction.h"
#include "tile/tile.h"

/* docs/tile.md states these. */
enum {
    MOST_SOURCE_BYTES = 1 << 20,
    MOST_NAME_BYTES = 100,
    MOST_NESTING = 100,
    MOST_CALL_DEPTH = 32,
    MOST_PARTS = 1024,        /* of a split or concat */
    MOST_OPERATIONS = 1 << 16 /* with every call expanded */
};

/* A *place* is an offset into the text. */
typedef struct tile_source {
    const char *text; /* ends in a NUL, and has no other */
    const char *file; /* may be NULL */
    bool is_library;
} tile_source;

int ar_line_of(const tile_source *source, int place);

/* Raises the scope's error again, with the place's line and column, its text and a caret. */
_Noreturn void ar_raise_at(ar_scope *scope, const tile_source *source, int place);

#define AR_REJECT_AT(scope, source, place, ...)                                                    \
    (ar_describe_error(&(scope)->error, ANYRNN_INVALID_ARGUMENT, __VA_ARGS__),                     \
     ar_raise_at(scope, source, place))

/* An operation's value, and the place that uses it. */
typedef struct reference {
    int operation, place;
} reference;

typedef AR_LIST(reference) reference_list;

/* Such as X[i, j + 1]. */
typedef struct tensor_access {
    const char *name;
    reference tensor; /* only its place, for a contraction's result */
    reference_list indices;
} tensor_access;

typedef struct written_contraction {
    aggregation aggregation;
    int function; /* as in struct contraction */
    tensor_access result, operands[MOST_FACTORS];
    int operand_count;
    reference_list sizes, constrained, bounds;
    bool has_default;
    reference fallback;
    AR_LIST(const char *) index_names;
} written_contraction;

typedef enum operation_kind {
    DO_INPUT,
    DO_DIMENSION,        /* the size of axis `whole` of the operand */
    DO_WHOLE,            /* whole */
    DO_REAL,             /* real */
    DO_INDEX,            /* index variable number `whole` */
    DO_INDEX_ARITHMETIC, /* the anyrnn_elementwise `whole`, on fractions */
    DO_CALL,             /* builtin or callee */
    DO_UNPACK,           /* the operand, which must be a tuple of `whole` members */
    DO_MEMBER,           /* member `whole` of the operand */
    DO_CONTRACTION
} operation_kind;

typedef struct builtin builtin;

typedef struct operation {
    operation_kind kind;
    int place;
    reference_list operands;
    int64_t whole;
    double real;
    const char *name; /* of an input, a dimension or what is called */
    const builtin *builtin;
    tile_function *callee;
    const written_contraction *contraction;
    bool is_used; /* as an operand or an output, or by its name */
} operation;

typedef struct function_input {
    const char *name;
    int place;
    bool has_sizes;
    reference_list sizes;
    reference_list initial; /* the arguments of its attribute `init` */
} function_input;

typedef struct function_output {
    const char *name;
    reference value;
    int updates; /* the input S if this is S', else -1 */
} function_output;

struct tile_function {
    const tile_source *source;
    const char *name; /* may be NULL */
    int place;
    AR_LIST(function_input) inputs;
    AR_LIST(function_output) outputs;
    /* The inputs, then the rest of the heading: its dimensions, sizes and attributes. Then the
     * statements. */
    AR_LIST(operation) operations;
    int heading_count;
    tile_function *namesake; /* an earlier one, with another number of inputs */

    /* With every call expanded */
    enum { UNMEASURED, MEASURING, MEASURED } progress;
    int cost, depth;
};

typedef struct evaluation evaluation;
typedef struct tile_value tile_value;

typedef struct builtin_call {
    evaluation *run;
    const char *name;
    int code; /* the builtin's */
    int count;
    const tile_value *const *arguments;
    bool is_used; /* its result */
} builtin_call;

struct builtin {
    const char *name;
    int least, most; /* arguments */
    const tile_value *(*apply)(const builtin_call *call);
    int code;
    bool takes_tuples, is_for_library;
};

/* builtins.c: NULL if there is none. */
const builtin *ar_find_builtin(const char *name);

#endif
