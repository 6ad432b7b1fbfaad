/* names.c: lists of names. */
#include "function/function.h"

#include <string.h>

static int *slot_of(const name_list *names, const char *name)
{
    for (uint64_t hash = ar_hash_name(0, name);; hash++) {
        int *slot = &names->slots[hash % (2 * (uint64_t)names->capacity)];
        if (*slot == 0 || strcmp(names->items[*slot - 1], name) == 0)
            return slot;
    }
}

void ar_add_name(ar_scope *scope, name_list *names, const char *name)
{
    bool grows = names->count == names->capacity;
    AR_APPEND(scope, *names, name);
    if (grows)
        names->slots = AR_NEW(scope, int, 2 * (size_t)names->capacity);
    for (int i = grows ? 0 : names->count - 1; i < names->count; i++) {
        int *slot = slot_of(names, names->items[i]);
        if (*slot == 0)
            *slot = i + 1;
    }
}

int ar_place_in_list(const name_list *names, const char *name)
{
    return names->count > 0 ? *slot_of(names, name) - 1 : -1;
}

name_list ar_split_list(ar_scope *scope, const char *list)
{
    static const char separators[] = " ,\t\r\n";
    name_list names = {0};
    while (list && *(list += strspn(list, separators))) {
        size_t length = strcspn(list, separators);
        ar_add_name(scope, &names, memcpy(AR_NEW(scope, char, length + 1), list, length));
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
