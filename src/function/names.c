/* names.c: lists of names. */
#include "function/function.h"

#include <string.h>

name_list ar_split_list(ar_scope *scope, const char *list)
{
    static const char separators[] = " ,\t\r\n";
    name_list names = {0};
    while (list && *(list += strspn(list, separators))) {
        size_t length = strcspn(list, separators);
        AR_APPEND(scope, names, memcpy(AR_NEW(scope, char, length + 1), list, length));
        list += length;
    }
    return names;
}

bool ar_has_name(const anyrnn_function *function, const char *name)
{
    return ar_place_in_list(&function->inputs, name) >= 0 ||
           ar_place_in_list(&function->outputs, name) >= 0;
}

text_line ar_names_text(const name_list *names)
{
    text_line line = {0};
    for (int i = 0; i < names->count; i++)
        ar_append_text(&line, "%s%s", i ? ", " : "", names->items[i]);
    ar_append_text(&line, "%s", names->count ? "" : "(none)");
    return line;
}
