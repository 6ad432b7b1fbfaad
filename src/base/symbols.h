/* symbols.h: fills a table of function pointers from a library that was opened at run time. */
#ifndef AR_SYMBOLS_H
#define AR_SYMBOLS_H

#include "base/system.h"

#include <string.h>

typedef struct library_symbol {
    const char *name; /* NULL ends a list */
    void *pointer;    /* to the function pointer */
} library_symbol;

/* Returns the name of the first that is missing, or NULL. */
static inline const char *ar_bind_symbols(void *library, const library_symbol *symbols)
{
    for (; symbols->name; symbols++) {
        void *found = ar_find_symbol(library, symbols->name);
        if (!found)
            return symbols->name;
        memcpy(symbols->pointer, &found, sizeof found);
    }
    return NULL;
}

#endif
