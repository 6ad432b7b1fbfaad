/* parse.c: parses Tile's functions and statements. */
#include "base/random.h"
#include "tile/parser.h"

#include <string.h>

uint64_t ar_hash_name(uint64_t seed, const char *name)
{
    for (const char *c = name; *c; c++)
        seed = ar_mix64(seed) + (unsigned char)*c;
    return ar_mix64(seed);
}

named *ar_find_name(const parser *parse, const tile_function *owner, const char *name)
{
    for (uint64_t hash = ar_hash_name(owner ? (uint64_t)owner->place + 1 : 0, name);; hash++) {
        named *slot = &parse->names[hash % parse->name_capacity];
        if (!slot->name || (slot->owner == owner && strcmp(slot->name, name) == 0))
            return slot;
    }
}

static void define(parser *parse, token name, reference value)
{
    const char *text = ar_token_text(parse, name);
    named *slot = ar_find_name(parse, parse->function, text);
    if (slot->name && slot->number < parse->function->inputs.count &&
        parse->function->outputs.count)
        PARSE_ERROR(parse, name.place,
                    "%s is defined already, as an input, expected a new name such as %s'", text,
                    text);
    if (slot->name)
        PARSE_ERROR(parse, name.place,
                    "%s is defined already, expected a new name: each is assigned once", text);
    *slot = (named){parse->function, text, value.operation};
}

static void append(parser *parse, reference_list *list, reference added)
{
    AR_APPEND(parse->scope, *list, added);
}

static reference derive(parser *parse, operation added, reference operand)
{
    append(parse, &added.operands, operand);
    return ar_add_operation(parse, added);
}

static void parse_list(parser *parse, reference (*parse_one)(parser *), reference_list *list,
                       int most, const char *what)
{
    do {
        if (list->count == most)
            PARSE_ERROR(parse, ar_peek(parse, 0).place, "too many %s, expected at most %d", what,
                        most);
        append(parse, list, parse_one(parse));
    } while (ar_accept(parse, ","));
}

static void end_list(parser *parse, const char *closing)
{
    if (!ar_accept(parse, closing))
        ar_unexpected(parse, ar_format(parse->scope, "',' or '%s'", closing));
}

/* Moves to the next comma or closing bracket of the list that the parser is in. */
static void skip_member(parser *parse)
{
    for (int depth = 0; ar_peek(parse, 0).kind != TOKEN_END; parse->at++) {
        bool closes = ar_token_is(parse, 0, ")") || ar_token_is(parse, 0, "]");
        if (ar_token_is(parse, 0, ";") || ar_token_is(parse, 0, "->") ||
            (depth == 0 && (closes || ar_token_is(parse, 0, ","))))
            return;
        depth += ar_token_is(parse, 0, "(") + ar_token_is(parse, 0, "[") - closes;
    }
}

/* Returns the name of an attribute, and lists the first token of each argument. */
static token skim_attribute(parser *parse, int_list *arguments)
{
    ar_expect(parse, "[");
    ar_expect(parse, "[");
    if (ar_peek(parse, 0).kind != TOKEN_LOWER)
        ar_unexpected(parse, "the name of an attribute");
    token name = parse->tokens.items[parse->at++];
    if (ar_accept(parse, "(")) {
        do {
            AR_APPEND(parse->scope, *arguments, parse->at);
            skip_member(parse);
        } while (ar_accept(parse, ","));
        end_list(parse, ")");
    }
    ar_expect(parse, "]");
    ar_expect(parse, "]");
    return name;
}

/* ---- Headings. A size may use a dimension that a later input names, so the inputs are skimmed
 * first, and their expressions parsed afterwards. */

typedef struct skimmed_input {
    int_list sizes, initial; /* the first token of each */
} skimmed_input;

static skimmed_input skim_input(parser *parse)
{
    skimmed_input skimmed = {0};
    if (ar_token_is(parse, 0, "[")) {
        token attribute = skim_attribute(parse, &skimmed.initial);
        if (strcmp(ar_token_text(parse, attribute), "init") != 0 || skimmed.initial.count < 1 ||
            skimmed.initial.count > 2)
            PARSE_ERROR(parse, attribute.place,
                        "an input can't have this attribute, expected init(value) or "
                        "init(low, high)");
    }
    token name = ar_expect_tensor_name(parse);
    function_input input = {ar_token_text(parse, name), name.place, ar_accept(parse, "[")};
    if (input.has_sizes && !ar_accept(parse, "]")) {
        do {
            if (skimmed.sizes.count == MOST_AXES)
                PARSE_ERROR(parse, ar_peek(parse, 0).place, "too many axes, expected at most %d",
                            MOST_AXES);
            AR_APPEND(parse->scope, skimmed.sizes, parse->at);
            skip_member(parse);
        } while (ar_accept(parse, ","));
        end_list(parse, "]");
    }
    define(parse, name, ar_add_operation(parse, (operation){DO_INPUT, name.place}));
    AR_APPEND(parse->scope, parse->function->inputs, input);
    return skimmed;
}

/* A size that is a new name alone defines it. */
static void name_dimensions(parser *parse, const skimmed_input *skimmed, int input)
{
    const int_list *sizes = &skimmed[input].sizes;
    for (int axis = 0; axis < sizes->count; axis++) {
        parse->at = sizes->items[axis];
        token name = ar_peek(parse, 0);
        const char *text = ar_token_text(parse, name);
        bool is_alone = ar_token_is(parse, 1, ",") || ar_token_is(parse, 1, "]");
        if (name.kind != TOKEN_UPPER || !is_alone)
            continue;
        const named *known = ar_find_name(parse, parse->function, text);
        if (known->name && known->number < parse->function->inputs.count &&
            skimmed[known->number].sizes.count > 0)
            PARSE_ERROR(parse, name.place,
                        "%s names both a tensor and a size, expected a name for each", text);
        if (known->name)
            continue;
        operation dimension = {DO_DIMENSION, name.place, .whole = axis, .name = text};
        define(parse, name, derive(parse, dimension, (reference){input, name.place}));
    }
}

static void parse_skimmed(parser *parse, const int_list *starts, const char *closing,
                          reference_list *into)
{
    for (int i = 0; i < starts->count; i++) {
        parse->at = starts->items[i];
        append(parse, into, ar_parse_expression(parse));
        if (!ar_accept(parse, ","))
            end_list(parse, closing);
    }
}

static void parse_inputs(parser *parse)
{
    AR_LIST(skimmed_input) skimmed = {0};
    ar_expect(parse, "(");
    if (!ar_accept(parse, ")")) {
        do {
            skimmed_input input = skim_input(parse);
            AR_APPEND(parse->scope, skimmed, input);
        } while (ar_accept(parse, ","));
        end_list(parse, ")");
    }
    int end = parse->at;
    for (int i = 0; i < skimmed.count; i++)
        name_dimensions(parse, skimmed.items, i);
    for (int i = 0; i < skimmed.count; i++) {
        function_input *input = &parse->function->inputs.items[i];
        parse_skimmed(parse, &skimmed.items[i].sizes, "]", &input->sizes);
        parse_skimmed(parse, &skimmed.items[i].initial, ")", &input->initial);
    }
    parse->function->heading_count = parse->function->operations.count;
    parse->at = end;
}

static void parse_outputs(parser *parse)
{
    ar_expect(parse, "(");
    do {
        token name = ar_expect_tensor_name(parse);
        function_output output = {ar_token_text(parse, name), {.place = name.place}};
        AR_APPEND(parse->scope, parse->function->outputs, output);
    } while (ar_accept(parse, ","));
    end_list(parse, ")");
}

static void find_output(parser *parse, function_output *output)
{
    const tile_function *function = parse->function;
    named *found = ar_find_name(parse, function, output->name);
    if (!found->name)
        PARSE_ERROR(parse, output->value.place, "the output %s is never assigned", output->name);
    if (found->is_output)
        PARSE_ERROR(parse, output->value.place, "the output %s is listed twice, expected once",
                    output->name);
    found->is_output = true;
    function->operations.items[found->number].is_used = true;
    output->value.operation = found->number;
    const char *unprimed =
        ar_format(parse->scope, "%.*s", (int)strcspn(output->name, "'"), output->name);
    const named *old = ar_find_name(parse, function, unprimed);
    bool is_update = old != found && old->name && old->number < function->inputs.count;
    output->updates = is_update ? old->number : -1;
}

/* ---- Statements */

static void parse_operand(parser *parse, written_contraction *written)
{
    tensor_access *access = &written->operands[written->operand_count++];
    access->name = ar_token_text(parse, ar_peek(parse, 0));
    access->tensor = ar_parse_tensor_name(parse);
    ar_expect(parse, "[");
    if (!ar_token_is(parse, 0, "]"))
        parse_list(parse, ar_parse_index, &access->indices, MOST_AXES, "axes");
    end_list(parse, "]");
}

static void parse_term(parser *parse, written_contraction *written)
{
    ar_expect(parse, "(");
    parse_operand(parse, written);
    written->function = ar_accept(parse, "*")    ? ANYRNN_MULTIPLY
                        : ar_accept(parse, "+")  ? ANYRNN_ADD
                        : ar_accept(parse, "==") ? ANYRNN_EQUAL
                                                 : FN_COPY;
    if (written->function != FN_COPY)
        parse_operand(parse, written);
    if (written->function == ANYRNN_EQUAL && ar_accept(parse, "?")) {
        written->function = FN_WHERE_EQUAL;
        parse_operand(parse, written);
    }
    if (!ar_accept(parse, ")"))
        ar_unexpected(parse, "')': a term is A[..], A[..] * B[..], A[..] + B[..], A[..] == B[..] "
                             "or A[..] == B[..] ? C[..]");
}

static aggregation parse_aggregation(parser *parse)
{
    static const char *const signs[] = {[AGGREGATE_SUM] = "+",
                                        [AGGREGATE_PRODUCT] = "*",
                                        [AGGREGATE_MAX] = ">",
                                        [AGGREGATE_MIN] = "<",
                                        [AGGREGATE_ASSIGN] = "="};
    for (aggregation each = AGGREGATE_SUM; each <= AGGREGATE_ASSIGN; each++)
        if (ar_accept(parse, signs[each]))
            return each;
    ar_unexpected(parse, "an aggregation: +, *, >, < or =");
}

static void parse_result(parser *parse, written_contraction *written)
{
    reference_list *indices = &written->result.indices;
    ar_expect(parse, "[");
    if (!ar_token_is(parse, 0, ":") && !ar_token_is(parse, 0, "]"))
        parse_list(parse, ar_parse_index, indices, MOST_AXES, "axes");
    if (ar_accept(parse, ":") && !ar_token_is(parse, 0, "]"))
        parse_list(parse, ar_parse_expression, &written->sizes, MOST_AXES, "axes");
    end_list(parse, "]");
    if (written->sizes.count != indices->count)
        PARSE_ERROR(
            parse, ar_peek(parse, -1).place,
            "%s has %d indices and %d sizes, expected a size for each, as in Y[i, j : M, N]",
            written->result.name, indices->count, written->sizes.count);
}

static void parse_clauses(parser *parse, written_contraction *written)
{
    while (ar_accept(parse, ",")) {
        if (written->bounds.count == MOST_CONSTRAINTS)
            PARSE_ERROR(parse, ar_peek(parse, 0).place, "too many constraints, expected at most %d",
                        MOST_CONSTRAINTS);
        append(parse, &written->constrained, ar_parse_index(parse));
        if (!ar_accept(parse, "<"))
            ar_unexpected(parse, "'<': a constraint is index < bound");
        append(parse, &written->bounds, ar_parse_expression(parse));
    }
    for (;;) {
        if (!written->has_default && ar_accept(parse, "default")) {
            written->has_default = true;
            written->fallback = ar_parse_tensor_name(parse);
        } else if (!ar_accept(parse, "no_defract")) {
            return;
        }
    }
}

static void parse_contraction(parser *parse, token name)
{
    written_contraction *written = parse->contraction =
        AR_NEW(parse->scope, written_contraction, 1);
    written->result = (tensor_access){ar_token_text(parse, name), {.place = name.place}};
    parse_result(parse, written);
    ar_expect(parse, "=");
    written->aggregation = parse_aggregation(parse);
    parse_term(parse, written);
    parse_clauses(parse, written);
    define(
        parse, name,
        ar_add_operation(parse, (operation){DO_CONTRACTION, name.place, .contraction = written}));
}

/* The first name has been read. Several names take the members of a tuple. */
static void parse_assignment(parser *parse, token first)
{
    const token *names = &parse->tokens.items[parse->at - 1]; /* every other one is a comma */
    int64_t count = 1;
    for (; ar_accept(parse, ","); count++)
        ar_expect_tensor_name(parse);
    ar_expect(parse, "=");
    reference value = ar_parse_expression(parse);
    if (count == 1) {
        define(parse, first, value);
        return;
    }
    value = derive(parse, (operation){DO_UNPACK, value.place, .whole = count}, value);
    for (int64_t i = 0; i < count; i++)
        define(parse, names[2 * i],
               derive(parse, (operation){DO_MEMBER, names[2 * i].place, .whole = i}, value));
}

static void parse_statement(parser *parse)
{
    int_list hints = {0};
    while (ar_token_is(parse, 0, "["))
        skim_attribute(parse, &hints);
    token name = ar_expect_tensor_name(parse);
    if (ar_token_is(parse, 0, "["))
        parse_contraction(parse, name);
    else
        parse_assignment(parse, name);
    ar_expect(parse, ";");
}

/* ---- Functions */

static void list_function(parser *parse, tile_function *function)
{
    const char *name = function->name ? function->name : "";
    named *slot = ar_find_name(parse, NULL, name);
    function->namesake = slot->name ? parse->functions.items[slot->number] : NULL;
    for (const tile_function *other = function->namesake; other; other = other->namesake) {
        if (!function->name)
            PARSE_ERROR(parse, function->place,
                        "a second function has no name, expected one, as in function gate(X)");
        if (other->inputs.count == function->inputs.count)
            PARSE_ERROR(parse, function->place, "%s is defined already, on line %d", name,
                        ar_line_of(parse->source, other->place));
    }
    *slot = (named){NULL, name, parse->functions.count};
    AR_APPEND(parse->scope, parse->functions, function);
}

static void parse_function(parser *parse)
{
    tile_function *function = parse->function = AR_NEW(parse->scope, tile_function, 1);
    function->source = parse->source;
    function->place = ar_peek(parse, 0).place;
    ar_expect(parse, "function");
    token name = ar_peek(parse, 0);
    if (name.kind == TOKEN_LOWER || name.kind == TOKEN_UPPER) {
        function->name = ar_token_text(parse, name);
        parse->at++;
    }
    parse_inputs(parse);
    list_function(parse, function);
    ar_expect(parse, "->");
    parse_outputs(parse);
    ar_expect(parse, "{");
    while (!ar_accept(parse, "}")) {
        if (ar_peek(parse, 0).kind == TOKEN_END || ar_token_is(parse, 0, "function"))
            ar_unexpected(parse, "'}'");
        parse_statement(parse);
    }
    for (int i = 0; i < function->outputs.count; i++)
        find_output(parse, &function->outputs.items[i]);
}

void ar_parse_functions(parser *parse)
{
    ar_read_tokens(parse);
    /* Every name that is defined has another token beside it, so half the table stays empty. */
    parse->name_capacity = (size_t)parse->tokens.count + 1;
    parse->names = AR_NEW(parse->scope, named, parse->name_capacity);
    do
        parse_function(parse);
    while (ar_peek(parse, 0).kind != TOKEN_END);
}
