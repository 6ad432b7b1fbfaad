/* builtins.c: the table of the built-in functions that are written in C, and the simple ones. */
#include "tile/values.h"

static const tile_value *call_elementwise(const builtin_call *call)
{
    const tile_value *const *given = call->arguments;
    return ar_elementwise(call->run, call->code, given[0], call->count > 1 ? given[1] : NULL,
                          call->count > 2 ? given[2] : NULL);
}

static const tile_value *call_swapped(const builtin_call *call)
{
    return ar_elementwise(call->run, call->code, call->arguments[1], call->arguments[0], NULL);
}

static const tile_value *call_not_equal(const builtin_call *call)
{
    return ar_elementwise(call->run, ANYRNN_EQUAL, call_elementwise(call),
                          ar_whole_value(call->run, 0), NULL);
}

static const tile_value *call_floating(const builtin_call *call)
{
    return ar_floating(call->run, call->arguments[0]);
}

/* The code is the family's type of 32 bits. */
static const tile_value *call_cast(const builtin_call *call)
{
    anyrnn_type family = call->code;
    if (family == ANYRNN_BOOL)
        return ar_cast(call->run, call->arguments[0], family);
    int64_t bits = ar_read_whole(call->run, "the number of bits", call->arguments[1]);
    for (anyrnn_type type = ANYRNN_FLOAT32; type <= ANYRNN_UINT64; type++)
        if (type != ANYRNN_BOOL && 8 * ar_type_bytes(type) == bits &&
            ar_is_float(type) == ar_is_float(family) &&
            ar_is_unsigned(type) == ar_is_unsigned(family))
            return ar_cast(call->run, call->arguments[0], type);
    REJECT(call->run, "the number of bits is %" PRId64 ", expected %s16, 32 or 64", bits,
           ar_is_float(family) ? "" : "8, ");
}

static const tile_value *call_tuple(const builtin_call *call)
{
    return ar_tuple_value(call->run, call->arguments, call->count);
}

static const tile_value *call_element(const builtin_call *call)
{
    const tile_value *tuple = call->arguments[0];
    if (tuple->kind != VALUE_TUPLE)
        REJECT(call->run, "the first argument is %s, expected a tuple",
               ar_value_text(call->run, tuple).text);
    int64_t position = ar_read_whole(call->run, "the position", call->arguments[1]);
    if (position < 0 || position >= tuple->member_count)
        REJECT(call->run, "the position is %" PRId64 ", expected 0 to %d", position,
               tuple->member_count - 1);
    return tuple->members[position];
}

static const tile_value *call_prng_part(const builtin_call *call)
{
    const tile_value *step = call->arguments[0];
    if (step->kind != VALUE_TUPLE || step->member_count != 2)
        REJECT(call->run, "the argument is %s, expected the result of prng_step",
               ar_value_text(call->run, step).text);
    return step->members[call->code];
}

/* The size that two sizes share. If the code is set, 1 goes with any. */
static const tile_value *call_match(const builtin_call *call)
{
    const tile_value *const *given = call->arguments;
    int64_t a = ar_read_size(call->run, "a size", given[0]);
    int64_t b = ar_read_size(call->run, "a size", given[1]);
    if (a != b && !(call->code && (a == 1 || b == 1)))
        REJECT(call->run, "the sizes are %s and %s, expected equal ones%s",
               ar_value_text(call->run, given[0]).text, ar_value_text(call->run, given[1]).text,
               call->code ? " or 1" : "");
    return given[a == 1];
}

/* PlaidML drops a statement whose result nothing uses, and its own Winograd convolution has such an
 * assertion that is false. The plain name is not PlaidML's, and is always checked. */
static const tile_value *call_assert(const builtin_call *call)
{
    bool is_checked = call->is_used || strcmp(call->name, "assert") == 0;
    if (is_checked && ar_read_whole(call->run, "the condition", call->arguments[0]) == 0)
        REJECT(call->run, "%s fails, expected its condition to hold", call->name);
    return call->arguments[0];
}

#define UNARY(name, function)                                                                      \
    {                                                                                              \
        name, 1, 1, call_elementwise, function                                                     \
    }
#define BINARY(name, function)                                                                     \
    {                                                                                              \
        name, 2, 2, call_elementwise, function                                                     \
    }

static const builtin builtins[] = {
    BINARY("add", ANYRNN_ADD),
    BINARY("sub", ANYRNN_SUBTRACT),
    BINARY("mul", ANYRNN_MULTIPLY),
    BINARY("div", ANYRNN_DIVIDE),
    BINARY("mod", FN_REMAINDER),
    BINARY("pow", ANYRNN_POWER),
    BINARY("max", ANYRNN_MAXIMUM),
    BINARY("min", ANYRNN_MINIMUM),
    BINARY("cmp_eq", ANYRNN_EQUAL),
    BINARY("cmp_lt", ANYRNN_LESS),
    BINARY("cmp_le", ANYRNN_LESS_EQUAL),
    {"cmp_ne", 2, 2, call_not_equal, ANYRNN_EQUAL},
    {"cmp_gt", 2, 2, call_swapped, ANYRNN_LESS},
    {"cmp_ge", 2, 2, call_swapped, ANYRNN_LESS_EQUAL},
    {"cond", 3, 3, call_elementwise, FN_SELECT},
    BINARY("bit_and", FN_AND),
    BINARY("bit_or", FN_OR),
    BINARY("bit_xor", FN_XOR),
    BINARY("bit_left", FN_SHIFT_LEFT),
    BINARY("bit_right", FN_SHIFT_RIGHT),
    UNARY("bit_not", FN_NOT),
    UNARY("neg", ANYRNN_NEGATE),
    UNARY("abs", ANYRNN_ABS),
    UNARY("sqrt", ANYRNN_SQRT),
    UNARY("exp", ANYRNN_EXP),
    UNARY("expm1", ANYRNN_EXPM1),
    UNARY("log", ANYRNN_LOG),
    UNARY("log1p", ANYRNN_LOG1P),
    UNARY("tanh", ANYRNN_TANH),
    UNARY("sigmoid", ANYRNN_SIGMOID),
    UNARY("relu", ANYRNN_RELU),
    UNARY("sin", ANYRNN_SIN),
    UNARY("cos", ANYRNN_COS),
    UNARY("atan", ANYRNN_ATAN),
    UNARY("erf", ANYRNN_ERF),
    UNARY("floor", ANYRNN_FLOOR),
    UNARY("detach", ANYRNN_DETACH),

    {"as_float", 2, 2, call_cast, ANYRNN_FLOAT32},
    {"as_int", 2, 2, call_cast, ANYRNN_INT32},
    {"as_uint", 2, 2, call_cast, ANYRNN_UINT32},
    {"as_bool", 1, 2, call_cast, ANYRNN_BOOL},
    {"floating", 1, 1, call_floating, .is_for_library = true},

    {"size", 2, 2, ar_call_size},
    {"shape", 1, 1, ar_call_shape},
    {"index", 2, 2, ar_call_index},
    {"reshape", 1, 1 + MOST_AXES, ar_call_reshape},
    {"slice", 3, 3, ar_call_slice},
    {"split", 2, 2, ar_call_split},
    {"concat", 1, MOST_PARTS, ar_call_concat},
    {"gather", 2, 2, ar_call_gather},
    {"scatter", 3, 3, ar_call_scatter},
    {"matmul", 2, 2, ar_call_product, false},
    {"times_transpose", 2, 2, ar_call_product, true, .is_for_library = true},
    {"row_sum", 1, 1, ar_call_row_reduce, FN_SUM},
    {"row_max", 1, 1, ar_call_row_reduce, FN_MAX},

    {"tuple", 1, MOST_OPERATIONS, call_tuple, .takes_tuples = true},
    {"element", 2, 2, call_element, .takes_tuples = true},
    {"prng_step", 1, 1 + MOST_AXES, ar_call_prng_step},
    {"prng_state", 1, 1, call_prng_part, 0, .takes_tuples = true},
    {"prng_value", 1, 1, call_prng_part, 1, .takes_tuples = true},
    {"match", 2, 2, call_match, false},
    {"broadcast", 2, 2, call_match, true},
    {"assert", 1, 1, call_assert},
};

const builtin *ar_find_builtin(const char *name)
{
    if (strncmp(name, "assert_", strlen("assert_")) == 0) /* the rest of it says what is asserted */
        name = "assert";
    for (size_t i = 0; i < sizeof builtins / sizeof *builtins; i++)
        if (strcmp(name, builtins[i].name) == 0)
            return &builtins[i];
    return NULL;
}
