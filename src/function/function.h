/* function.h: what every kind of function shares. A function is a recipe that adds nodes to a
 * graph.
 */
#ifndef AR_FUNCTION_H
#define AR_FUNCTION_H

#include "tile/tile.h"

#include <anyrnn/function.h>

#include <stdatomic.h>
#include <string.h>

/* Grows by ar_add_name. */
typedef struct name_list {
    const char **items;
    int count, capacity;
    int *slots; /* a hash table of twice the capacity, with each name's place plus 1 */
} name_list;

/* `results` has room for the outputs, then for the value of each update. Raises in the graph. */
typedef void function_body(anyrnn_graph *graph, const anyrnn_function *function,
                           const tile_tensor *inputs, tile_tensor *results);

struct anyrnn_function {
    ar_scope scope; /* holds all of the below */
    atomic_int references;
    name_list inputs, outputs;
    int_list updated; /* the input that each update replaces */

    function_body *body;
    const tile_function *tile; /* NULL unless the function is parsed text */
    const void *details;       /* the body's own */

    AR_LIST(anyrnn_function *) callees; /* a reference to each */
    int depth;
    int64_t calls; /* of all that applying it applies */
    /* Optional: gives up a reference to something else. */
    void (*release)(void *held);
    void *held;
};

/* Gives another reference, which anyrnn_function_destroy gives up. */
anyrnn_function *ar_function_acquire(const anyrnn_function *function);

/* Makes a function that `define` fills in, raising in the function's scope. */
typedef void function_definer(anyrnn_function *made, const void *context);
anyrnn_status ar_make_function(function_definer *define, const void *context,
                               anyrnn_function **function, anyrnn_error *error);

#define AR_REFUSE(function, ...) AR_RAISE(&(function)->scope, ANYRNN_INVALID_ARGUMENT, __VA_ARGS__)

/* As ar_read_struct. */
void ar_read_options(anyrnn_function *made, const char *name, const void *given, void *copy,
                     size_t size);

/* Keeps `callee` alive, and counts it `times` towards the limit on a function's size. */
void ar_add_callee(anyrnn_function *made, const anyrnn_function *callee, int times);

/* Applies a function, and puts `place` in front of the message of any failure. */
void ar_call_within(const char *place, anyrnn_graph *graph, const anyrnn_function *function,
                    const tile_tensor *inputs, tile_tensor *results);

static inline int ar_result_count(const anyrnn_function *function)
{
    return function->outputs.count + function->updated.count;
}

/* names.c */
/* Keeps the pointer. */
void ar_add_name(ar_scope *scope, name_list *names, const char *name);
/* Its first, or -1 if it is not there. */
int ar_place_in_list(const name_list *names, const char *name);
/* Copies the members of a list. NULL has none. */
name_list ar_split_list(ar_scope *scope, const char *list);
/* Among the inputs or outputs. No two of those share a name. */
bool ar_has_name(const anyrnn_function *function, const char *name);
/* For messages, such as "A, B, C". */
text_line ar_names_text(const name_list *names);

#endif
