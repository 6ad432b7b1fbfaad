/* parser.h: what the steps from Tile text to functions share. */
#ifndef AR_PARSER_H
#define AR_PARSER_H

#include "tile/syntax.h"

typedef enum token_kind {
    TOKEN_END,
    TOKEN_UPPER, /* the name of a tensor or dimension */
    TOKEN_LOWER, /* that of an index or function */
    TOKEN_WHOLE,
    TOKEN_REAL,
    TOKEN_FIXED /* punctuation or a keyword */
} token_kind;

typedef struct token {
    token_kind kind;
    int place, length;
} token;

/* Each function's names are apart from every other's, and from those of functions. */
typedef struct named {
    const tile_function *owner;
    const char *name;
    int number; /* of an operation, or of a function if there is no owner */
    bool is_output;
} named;

typedef struct parser {
    ar_scope *scope;
    const tile_source *source;
    AR_LIST(token) tokens;
    int at, nesting;
    named *names;
    size_t name_capacity;
    AR_LIST(tile_function *) functions;
    tile_function *function;          /* the one being read */
    written_contraction *contraction; /* likewise */
} parser;

#define PARSE_ERROR(parse, place, ...)                                                             \
    AR_REJECT_AT((parse)->scope, (parse)->source, place, __VA_ARGS__)

/* ---- tokens.c */

void ar_read_tokens(parser *parse);
const char *ar_token_text(const parser *parse, token of);
int64_t ar_token_whole(const parser *parse, token of);
double ar_token_real(const parser *parse, token of);

/* The token `ahead` places after the next one, or the end. */
token ar_peek(const parser *parse, int ahead);
bool ar_token_is(const parser *parse, int ahead, const char *fixed);
/* Takes the next token if it is this one. */
bool ar_accept(parser *parse, const char *fixed);
void ar_expect(parser *parse, const char *fixed);
token ar_expect_tensor_name(parser *parse);
/* Says that the next token is not what was `expected`. */
_Noreturn void ar_unexpected(const parser *parse, const char *expected);

/* ---- expressions.c. An index is a sum of products, and only there may index variables stand. */

reference ar_add_operation(parser *parse, operation added);
reference ar_parse_expression(parser *parse);
reference ar_parse_index(parser *parse);
reference ar_parse_tensor_name(parser *parse);

/* ---- parse.c */

/* The name's entry. If it has none, one whose `name` is NULL, for the caller to fill. */
named *ar_find_name(const parser *parse, const tile_function *owner, const char *name);
void ar_parse_functions(parser *parse);

#endif
