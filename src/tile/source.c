/* source.c: points at a place in Tile text, for messages. */
#include "tile/syntax.h"

#include <string.h>

/* How much of a long line is shown. */
enum { BYTES_BEFORE = 80, BYTES_AFTER = 40 };

static bool ends_line(const char *at)
{
    return *at == '\n' || (*at == '\r' && at[1] != '\n');
}

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

int ar_line_of(const tile_source *source, int place)
{
    int line = 1;
    for (int i = 0; i < place; i++)
        line += ends_line(source->text + i);
    return line;
}

/* Two lines. Only printable ASCII and tabs are shown, so that the caret stands under its column. */
static text_line excerpt(const char *line, const char *at)
{
    const char *first = at - line > BYTES_BEFORE ? at - BYTES_BEFORE : line;
    size_t rest = strcspn(at, "\r\n");
    const char *end = at + (rest > BYTES_AFTER ? BYTES_AFTER : rest);
    text_line shown = {0};
    text_line margin = {0};
    ar_append_text(&shown, "%s", first > line ? "..." : "");
    ar_append_text(&margin, "%s", first > line ? "   " : "");
    for (const char *byte = first; byte < end; byte++) {
        if (continues_character(*byte) && byte != at)
            continue;
        ar_append_text(&shown, "%c", *byte == '\t' || (*byte >= ' ' && *byte <= '~') ? *byte : '?');
        if (byte < at)
            ar_append_text(&margin, "%c", *byte == '\t' ? '\t' : ' ');
    }
    ar_append_text(&shown, "%s\n%s^", rest > BYTES_AFTER ? "..." : "", margin.text);
    return shown;
}

void ar_raise_at(ar_scope *scope, const tile_source *source, int place)
{
    const char *at = source->text + place;
    const char *line = at;
    int column = 1;
    for (; line > source->text && !ends_line(line - 1); line--)
        column += !continues_character(line[-1]);

    text_line where = {0};
    if (source->file)
        ar_append_text(&where, "%.200s:%d:%d", source->file, ar_line_of(source, place), column);
    else
        ar_append_text(&where, "line %d, column %d", ar_line_of(source, place), column);
    anyrnn_error cause = scope->error;
    AR_RAISE(scope, cause.status, "%s: %.500s\n%s", where.text, cause.message,
             excerpt(line, at).text);
}
