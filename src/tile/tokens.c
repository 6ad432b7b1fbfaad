/* tokens.c: cuts Tile text into tokens, and hands them to the parser. */
#include "tile/parser.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Not those of ctype.h, which depend on the locale. */
static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_upper(char c)
{
    return c >= 'A' && c <= 'Z';
}

static bool is_letter(char c)
{
    return is_upper(c) || (c >= 'a' && c <= 'z');
}

static int after_digits(const char *text, int place)
{
    while (is_digit(text[place]))
        place++;
    return place;
}

static int after_blanks(const parser *parse, int place)
{
    const char *text = parse->source->text;
    for (;;) {
        place += (int)strspn(text + place, " \t\r\n\f\v");
        if (text[place] != '/' || (text[place + 1] != '/' && text[place + 1] != '*'))
            return place;
        int start = place;
        place += 2;
        if (text[start + 1] == '/') {
            place += (int)strcspn(text + place, "\r\n");
            continue;
        }
        for (; text[place] != '*' || text[place + 1] != '/'; place++)
            if (!text[place])
                PARSE_ERROR(parse, start, "this comment never ends, expected */");
        place += 2;
    }
}

static token read_number(const parser *parse, int place)
{
    const char *text = parse->source->text;
    int whole_end = after_digits(text, place);
    int end = text[whole_end] == '.' ? after_digits(text, whole_end + 1) : whole_end;
    if (text[end] == 'e' || text[end] == 'E') {
        int exponent = end + 1 + (text[end + 1] == '-' || text[end + 1] == '+');
        end = is_digit(text[exponent]) ? after_digits(text, exponent) : end;
    }
    if (whole_end == place || text[end - 1] == '.')
        PARSE_ERROR(parse, place, "a number needs a digit on each side of its point, as in 0.5");
    return (token){end == whole_end ? TOKEN_WHOLE : TOKEN_REAL, place, end - place};
}

static bool spells(const parser *parse, token given, const char *word)
{
    const char *text = parse->source->text + given.place;
    return *text == *word && strncmp(text, word, given.length) == 0 && !word[given.length];
}

/* # makes any name a tensor's, and $ an index's. */
static token read_name(const parser *parse, int place)
{
    const char *text = parse->source->text;
    char first = text[place];
    token name = {is_upper(first) || first == '#' ? TOKEN_UPPER : TOKEN_LOWER,
                  place + !is_letter(first)};
    int end = name.place;
    while (is_letter(text[end]) || is_digit(text[end]) || text[end] == '_')
        end++;
    name.length = end + (text[end] == '\'') - name.place;
    if (name.length > MOST_NAME_BYTES)
        PARSE_ERROR(parse, place, "this name has %d characters, expected at most %d", name.length,
                    MOST_NAME_BYTES);
    if (is_letter(first) && (spells(parse, name, "function") || spells(parse, name, "default") ||
                             spells(parse, name, "no_defract")))
        name.kind = TOKEN_FIXED;
    return name;
}

static token read_punctuation(const parser *parse, int place)
{
    static const char pairs[] = "== != <= >= << >> -> ";
    static const struct {
        const char *text, *instead;
    } missing[] = {{"&&", "&"},
                   {"||", "|"},
                   {"%", "mod(A, B)"},
                   {"!", "~ or == 0"},
                   {"#", "// to start a comment"},
                   {"**", "pow(A, B)"},
                   {"\xe2\x80\x99", "the plain '"},
                   {"@", "matmul(A, B)"}};
    const char *at = parse->source->text + place;
    for (const char *pair = pairs; *pair; pair += 3)
        if (at[0] == pair[0] && at[1] == pair[1])
            return (token){TOKEN_FIXED, place, 2};
    for (size_t i = 0; i < sizeof missing / sizeof *missing; i++)
        if (strncmp(at, missing[i].text, strlen(missing[i].text)) == 0)
            PARSE_ERROR(parse, place, "Tile has no %s, expected %s", missing[i].text,
                        missing[i].instead);
    if (strchr("()[]{},;:?=<>+-*/&|^~", *at))
        return (token){TOKEN_FIXED, place, 1};
    if (*at > ' ' && *at <= '~')
        PARSE_ERROR(parse, place, "stray %c, expected a name, a number or an operator", *at);
    PARSE_ERROR(parse, place, "stray byte 0x%02x, expected printable ASCII outside comments",
                (unsigned char)*at);
}

static token read_token(const parser *parse, int place)
{
    const char *at = parse->source->text + place;
    if (is_digit(*at) || (*at == '.' && is_digit(at[1])))
        return read_number(parse, place);
    if (is_letter(*at) || ((*at == '#' || *at == '$') && is_letter(at[1])))
        return read_name(parse, place);
    return read_punctuation(parse, place);
}

void ar_read_tokens(parser *parse)
{
    int end = 0;
    for (int place; parse->source->text[place = after_blanks(parse, end)];) {
        token read = read_token(parse, place);
        AR_APPEND(parse->scope, parse->tokens, read);
        end = read.place + read.length;
    }
    AR_APPEND(parse->scope, parse->tokens, ((token){TOKEN_END, end}));
}

const char *ar_token_text(const parser *parse, token of)
{
    return memcpy(AR_NEW(parse->scope, char, of.length + 1), parse->source->text + of.place,
                  of.length);
}

int64_t ar_token_whole(const parser *parse, token of)
{
    int64_t number = 0;
    for (int i = 0; i < of.length; i++)
        if (__builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, parse->source->text[of.place + i] - '0', &number))
            PARSE_ERROR(parse, of.place, "this integer is too large, expected under 2^63");
    return number;
}

/* strtod's decimal point depends on the locale, so it gets a number without one. */
double ar_token_real(const parser *parse, token of)
{
    const char *text = ar_token_text(parse, of);
    int whole = after_digits(text, 0);
    int point = text[whole] == '.';
    int end = after_digits(text, whole + point);
    double exponent = text[end] ? fmax(-1e9, fmin(strtod(text + end + 1, NULL), 1e9)) : 0;
    int decimals = end - whole - point;
    double number = strtod(ar_format(parse->scope, "%.*s%.*se%d", whole, text, decimals,
                                     text + whole + point, (int)exponent - decimals),
                           NULL);
    if (isinf(number))
        PARSE_ERROR(parse, of.place, "this number is too large, expected under 1.8e308");
    return number;
}

token ar_peek(const parser *parse, int ahead)
{
    int last = parse->tokens.count - 1;
    return parse->tokens.items[parse->at + ahead < last ? parse->at + ahead : last];
}

bool ar_token_is(const parser *parse, int ahead, const char *fixed)
{
    token next = ar_peek(parse, ahead);
    return next.kind == TOKEN_FIXED && spells(parse, next, fixed);
}

bool ar_accept(parser *parse, const char *fixed)
{
    bool found = ar_token_is(parse, 0, fixed);
    parse->at += found;
    return found;
}

void ar_unexpected(const parser *parse, const char *expected)
{
    token next = ar_peek(parse, 0);
    if (next.kind == TOKEN_END)
        PARSE_ERROR(parse, next.place, "the text ends, expected %s", expected);
    PARSE_ERROR(parse, next.place, "found '%.100s', expected %s", ar_token_text(parse, next),
                expected);
}

void ar_expect(parser *parse, const char *fixed)
{
    if (ar_accept(parse, fixed))
        return;
    if (*fixed != ';')
        ar_unexpected(parse, ar_format(parse->scope, "'%s'", fixed));
    token last = ar_peek(parse, -1); /* the next one may be lines away */
    int end = last.place + last.length;
    if (ar_line_of(parse->source, end) == ar_line_of(parse->source, ar_peek(parse, 0).place))
        ar_unexpected(parse, "an operator or ';'");
    PARSE_ERROR(parse, end, "the line ends, expected ';'");
}

token ar_expect_tensor_name(parser *parse)
{
    if (ar_peek(parse, 0).kind != TOKEN_UPPER)
        ar_unexpected(parse, "the name of a tensor, which starts with a capital");
    return parse->tokens.items[parse->at++];
}
