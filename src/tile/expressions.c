/* expressions.c: parses expressions and indices into operations. */
#include "tile/parser.h"

#include <string.h>

enum { EQUALITY = 4, ORDER = 5, SUM = 7, PRODUCT = 8 };

typedef struct infix {
    const char *symbol, *builtin;
    int tightness;
    anyrnn_elementwise on_indices; /* from SUM up */
} infix;

static const infix infixes[] = {
    {"^", "bit_xor", 1},
    {"|", "bit_or", 2},
    {"&", "bit_and", 3},
    {"==", "cmp_eq", EQUALITY},
    {"!=", "cmp_ne", EQUALITY},
    {"<", "cmp_lt", ORDER},
    {">", "cmp_gt", ORDER},
    {"<=", "cmp_le", ORDER},
    {">=", "cmp_ge", ORDER},
    {"<<", "bit_left", 6},
    {">>", "bit_right", 6},
    {"+", "add", SUM, ANYRNN_ADD},
    {"-", "sub", SUM, ANYRNN_SUBTRACT},
    {"*", "mul", PRODUCT, ANYRNN_MULTIPLY},
    {"/", "div", PRODUCT, ANYRNN_DIVIDE},
};

reference ar_add_operation(parser *parse, operation added)
{
    tile_function *function = parse->function;
    if (function->operations.count == MOST_OPERATIONS)
        PARSE_ERROR(parse, added.place, "the function is too long, expected at most %d operations",
                    MOST_OPERATIONS);
    for (int i = 0; i < added.operands.count; i++)
        function->operations.items[added.operands.items[i].operation].is_used = true;
    AR_APPEND(parse->scope, function->operations, added);
    return (reference){function->operations.count - 1, added.place};
}

/* The result's place is the start of the whole expression; the operation's that of its sign. */
static reference combine(parser *parse, operation added, const reference *operands, int count)
{
    for (int i = 0; i < count; i++)
        AR_APPEND(parse->scope, added.operands, operands[i]);
    reference result = ar_add_operation(parse, added);
    result.place = operands[0].place < added.place ? operands[0].place : added.place;
    return result;
}

static operation on_values(const char *name, int place)
{
    return (operation){DO_CALL, place, .name = name, .builtin = ar_find_builtin(name)};
}

static operation on_indices(anyrnn_elementwise function, int place)
{
    return (operation){DO_INDEX_ARITHMETIC, place, .whole = function};
}

reference ar_parse_tensor_name(parser *parse)
{
    token name = ar_expect_tensor_name(parse);
    const named *found = ar_find_name(parse, parse->function, ar_token_text(parse, name));
    if (!found->name)
        PARSE_ERROR(parse, name.place,
                    "%s is not defined, expected an input, a dimension or an earlier result",
                    ar_token_text(parse, name));
    parse->function->operations.items[found->number].is_used = true;
    return (reference){found->number, name.place};
}

static reference parse_index_variable(parser *parse)
{
    token given = parse->tokens.items[parse->at++];
    const char *name = ar_token_text(parse, given);
    written_contraction *written = parse->contraction;
    int number = 0;
    while (number < written->index_names.count &&
           strcmp(written->index_names.items[number], name) != 0)
        number++;
    if (number == MOST_INDICES)
        PARSE_ERROR(parse, given.place, "too many index variables, expected at most %d",
                    MOST_INDICES);
    if (number == written->index_names.count)
        AR_APPEND(parse->scope, written->index_names, name);
    return ar_add_operation(parse, (operation){DO_INDEX, given.place, .whole = number});
}

static reference parse_call(parser *parse)
{
    token name = ar_peek(parse, 0);
    operation call = {DO_CALL, name.place, .name = ar_token_text(parse, name)};
    parse->at += 2;
    if (ar_accept(parse, ")"))
        return ar_add_operation(parse, call);
    do {
        reference argument = ar_parse_expression(parse);
        AR_APPEND(parse->scope, call.operands, argument);
    } while (ar_accept(parse, ","));
    if (!ar_accept(parse, ")"))
        ar_unexpected(parse, "',' or ')'");
    return ar_add_operation(parse, call);
}

static reference parse_number(parser *parse, bool in_index)
{
    token given = parse->tokens.items[parse->at++];
    if (given.kind == TOKEN_REAL)
        return ar_add_operation(
            parse, (operation){DO_REAL, given.place, .real = ar_token_real(parse, given)});
    reference number = ar_add_operation(
        parse, (operation){DO_WHOLE, given.place, .whole = ar_token_whole(parse, given)});
    if (!in_index || ar_peek(parse, 0).kind != TOKEN_LOWER)
        return number;
    reference factors[] = {number, parse_index_variable(parse)}; /* as in 2t */
    return combine(parse, on_indices(ANYRNN_MULTIPLY, given.place), factors, 2);
}

static reference parse_primary(parser *parse, bool in_index)
{
    token next = ar_peek(parse, 0);
    if (next.kind == TOKEN_WHOLE || next.kind == TOKEN_REAL)
        return parse_number(parse, in_index);
    if (ar_accept(parse, "(")) {
        reference inner = in_index ? ar_parse_index(parse) : ar_parse_expression(parse);
        ar_expect(parse, ")");
        return inner;
    }
    if (next.kind != TOKEN_UPPER && next.kind != TOKEN_LOWER)
        ar_unexpected(parse, in_index ? "an index" : "a name, a number or '('");
    if (ar_token_is(parse, 1, "("))
        return parse_call(parse);
    if (next.kind == TOKEN_LOWER && !in_index)
        ar_unexpected(parse, "a tensor or dimension, whose names start with a capital");
    if (ar_token_is(parse, 1, "["))
        PARSE_ERROR(parse, ar_peek(parse, 1).place,
                    "indices stand only in a contraction, such as Y[i : N] = +(X[i, j])");
    return next.kind == TOKEN_LOWER ? parse_index_variable(parse) : ar_parse_tensor_name(parse);
}

static void descend(parser *parse)
{
    if (parse->nesting++ > MOST_NESTING)
        PARSE_ERROR(parse, ar_peek(parse, 0).place,
                    "the expression is nested too deeply, expected at most %d levels",
                    MOST_NESTING);
}

static reference parse_prefixed(parser *parse, bool in_index)
{
    int place = ar_peek(parse, 0).place;
    bool negates = ar_accept(parse, "-");
    bool inverts = !negates && !in_index && ar_accept(parse, "~");
    descend(parse);
    reference result =
        negates || inverts ? parse_prefixed(parse, in_index) : parse_primary(parse, in_index);
    parse->nesting--;
    if (!negates && !inverts)
        return result;
    operation prefix =
        in_index ? on_indices(ANYRNN_NEGATE, place) : on_values(negates ? "neg" : "bit_not", place);
    return combine(parse, prefix, &result, 1);
}

static const infix *next_infix(const parser *parse)
{
    for (size_t i = 0; i < sizeof infixes / sizeof *infixes; i++)
        if (ar_token_is(parse, 0, infixes[i].symbol))
            return &infixes[i];
    return NULL;
}

static reference parse_infixed(parser *parse, int loosest, bool in_index)
{
    reference left = parse_prefixed(parse, in_index);
    int previous = 0;
    for (const infix *sign; (sign = next_infix(parse)) && sign->tightness >= loosest;) {
        int place = parse->tokens.items[parse->at++].place;
        if (sign->tightness == previous && (previous == EQUALITY || previous == ORDER))
            PARSE_ERROR(parse, place, "comparisons don't chain, expected (A < B) & (B < C)");
        previous = sign->tightness;
        reference operands[] = {left, parse_infixed(parse, sign->tightness + 1, in_index)};
        left = combine(
            parse, in_index ? on_indices(sign->on_indices, place) : on_values(sign->builtin, place),
            operands, 2);
    }
    return left;
}

reference ar_parse_index(parser *parse)
{
    return parse_infixed(parse, SUM, true);
}

/* Unlike C's, this ?: groups to the left. */
reference ar_parse_expression(parser *parse)
{
    reference left = parse_infixed(parse, 1, false);
    while (ar_token_is(parse, 0, "?")) {
        int place = parse->tokens.items[parse->at++].place;
        descend(parse);
        reference chosen = ar_parse_expression(parse);
        parse->nesting--;
        ar_expect(parse, ":");
        reference operands[] = {left, chosen, parse_infixed(parse, 1, false)};
        left = combine(parse, on_values("cond", place), operands, 3);
    }
    return left;
}
