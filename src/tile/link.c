/* link.c: from Tile text to a function: checks the bytes, parses them and the library, and ties
 * each call to what it calls. */
#include "base/embedded.h"
#include "tile/parser.h"

#include <string.h>

extern const embedded_files ar_tile_library;

static const tile_source *keep_source(ar_scope *scope, const char *text, size_t length,
                                      const char *file)
{
    const char *name = file ? file : "the Tile source";
    if (length > MOST_SOURCE_BYTES)
        AR_RAISE(scope, ANYRNN_INVALID_ARGUMENT, "%s has %zu bytes, expected at most %d", name,
                 length, MOST_SOURCE_BYTES);
    bool has_wide_mark =
        length >= 2 && (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2));
    if (has_wide_mark || (length >= 4 && ((!text[0] && !text[2]) || (!text[1] && !text[3]))))
        AR_RAISE(scope, ANYRNN_INVALID_ARGUMENT, "%s looks like UTF-16, expected UTF-8 or ASCII",
                 name);
    if (length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) {
        text += 3;
        length -= 3;
    }
    tile_source *source = AR_NEW(scope, tile_source, 1);
    source->text = memcpy(AR_NEW(scope, char, length + 1), length ? text : "", length);
    source->file = file ? ar_format(scope, "%s", file) : NULL;
    if (strlen(source->text) != length)
        AR_REJECT_AT(scope, source, (int)strlen(source->text), "stray byte 0x00, expected text");
    return source;
}

static tile_function *function_named(const parser *parse, const char *name)
{
    const named *found = ar_find_name(parse, NULL, name);
    return found->name ? parse->functions.items[found->number] : NULL;
}

static _Noreturn void reject_count(const parser *parse, const operation *call, const char *expected)
{
    PARSE_ERROR(parse, call->place, "%s is given %d argument%s, expected %s", call->name,
                call->operands.count, call->operands.count == 1 ? "" : "s", expected);
}

static tile_function *choose_namesake(const parser *parse, const operation *call,
                                      tile_function *last)
{
    for (tile_function *each = last; each; each = each->namesake)
        if (each->inputs.count == call->operands.count)
            return each;
    const char *counts = ar_format(parse->scope, "%d", last->inputs.count);
    for (const tile_function *each = last->namesake; each; each = each->namesake)
        counts = ar_format(parse->scope, "%d or %.100s", each->inputs.count, counts);
    reject_count(parse, call, counts);
}

static const builtin *choose_builtin(const parser *parse, const operation *call)
{
    const builtin *found = ar_find_builtin(call->name);
    if (!found || (found->is_for_library && !parse->source->is_library))
        PARSE_ERROR(parse, call->place,
                    "there is no function %s, expected a built-in one or one of this source",
                    call->name);
    if (call->operands.count >= found->least && call->operands.count <= found->most)
        return found;
    if (found->least == found->most || found->most == MOST_OPERATIONS)
        reject_count(parse, call,
                     ar_format(parse->scope, "%d%s", found->least,
                               found->least < found->most ? " or more" : ""));
    reject_count(parse, call, ar_format(parse->scope, "%d to %d", found->least, found->most));
}

/* A source's own functions come first, so that a new built-in one breaks no program. */
static void link_calls(const parser *parse, const parser *library)
{
    for (int f = 0; f < parse->functions.count; f++) {
        const tile_function *function = parse->functions.items[f];
        for (int i = 0; i < function->operations.count; i++) {
            operation *call = &function->operations.items[i];
            if (call->kind != DO_CALL || call->builtin)
                continue;
            tile_function *own = function_named(parse, call->name);
            tile_function *found = own ? own : function_named(library, call->name);
            if (found)
                call->callee = choose_namesake(parse, call, found);
            else
                call->builtin = choose_builtin(parse, call);
        }
    }
}

/* `above` is the number of the user's calls that lead here. */
static void measure(ar_scope *scope, tile_function *function, int above)
{
    const tile_source *source = function->source;
    function->progress = MEASURING;
    function->cost = function->outputs.count;
    for (int i = 0; i < function->operations.count; i++) {
        const operation *each = &function->operations.items[i];
        tile_function *callee = each->callee;
        function->cost++;
        if (callee && callee->progress == MEASURING)
            AR_REJECT_AT(scope, source, each->place, "%s calls itself, expected no recursion",
                         callee->name);
        if (callee) {
            int step = !callee->source->is_library;
            if (callee->progress == UNMEASURED && above + step <= MOST_CALL_DEPTH)
                measure(scope, callee, above + step);
            if (above + step + callee->depth > MOST_CALL_DEPTH)
                AR_REJECT_AT(scope, source, each->place,
                             "calls are nested too deeply, expected at most %d levels",
                             MOST_CALL_DEPTH);
            if (step + callee->depth > function->depth)
                function->depth = step + callee->depth;
            function->cost += callee->cost;
        }
        /* A long list of arguments is work too. */
        function->cost += each->operands.count / 4;
        if (function->cost > MOST_OPERATIONS)
            AR_REJECT_AT(scope, source, each->place,
                         "the function is too long with its calls expanded, expected at most %d "
                         "operations",
                         MOST_OPERATIONS);
    }
    function->progress = MEASURED;
}

static const tile_function *choose_entry(const parser *parse, const char *entry)
{
    const tile_function *found = function_named(parse, entry ? entry : "");
    if (found)
        return found;
    if (!entry)
        return parse->functions.items[parse->functions.count - 1];
    text_line names = {0};
    for (int i = 0; i < parse->functions.count; i++)
        if (parse->functions.items[i]->name)
            ar_append_text(&names, "%s%s", *names.text ? ", " : "",
                           parse->functions.items[i]->name);
    AR_RAISE(parse->scope, ANYRNN_INVALID_ARGUMENT, "there is no function '%.100s', expected %s%s",
             entry, *names.text ? "one of " : "no name: the source's function has none",
             names.text);
}

const tile_function *ar_parse_tile(ar_scope *scope, const char *text, size_t length,
                                   const char *file, const char *entry)
{
    parser own = {scope, keep_source(scope, text, length, file)};
    ar_parse_functions(&own);

    tile_source *library_source = AR_NEW(scope, tile_source, 1);
    *library_source = (tile_source){ar_tile_library.texts[0], "library.tile", true};
    parser library = {scope, library_source};
    ar_parse_functions(&library);

    link_calls(&library, &library);
    link_calls(&own, &library);
    for (int i = 0; i < own.functions.count; i++)
        if (own.functions.items[i]->progress == UNMEASURED)
            measure(scope, own.functions.items[i], 0);
    return choose_entry(&own, entry);
}

const char *ar_tile_input(const tile_function *function, int index)
{
    return index >= 0 && index < function->inputs.count ? function->inputs.items[index].name : NULL;
}

const char *ar_tile_output(const tile_function *function, int index)
{
    bool exists = index >= 0 && index < function->outputs.count;
    return exists ? function->outputs.items[index].name : NULL;
}
