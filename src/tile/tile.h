/* tile.h: Tile text, and its evaluation into a graph. Failures are raised, with a line, a column
 * and a caret. */
#ifndef AR_TILE_H
#define AR_TILE_H

#include "graph/graph.h"

/* Immutable, and generic in sizes and types. Threads can share one. */
typedef struct tile_function tile_function;

/* Keeps copies of the strings in `scope`. `file` is for messages, and `entry` picks one of several
 * functions by name; either may be NULL. */
const tile_function *ar_parse_tile(ar_scope *scope, const char *text, size_t length,
                                   const char *file, const char *entry);

uint64_t ar_hash_name(uint64_t seed, const char *name);

/* NULL past the last one. */
const char *ar_tile_input(const tile_function *function, int index);
const char *ar_tile_output(const tile_function *function, int index);

/* A tensor in Tile's terms. */
typedef struct tile_tensor {
    /* NULL if there are no elements. It may be stored as another type than `type`, and then holds
     * the same numbers, or for floats perhaps more precise ones. */
    node *node;
    anyrnn_type type;
    shape shape; /* the node's; with no node, some size is 0 */
    /* A tuple can go from one Tile function to another, in place of all the above. The caller says
     * beforehand which outputs may be one. */
    const struct tile_value *tuple;
    bool may_be_tuple;
} tile_tensor;

/* Adds the function's nodes to `graph`, and raises in its scope. The inputs may have dimensions in
 * their shapes, and may be inside a scan. An int32 OP_NUMBER is a constant, and can be a size. */
void ar_apply_tile(anyrnn_graph *graph, const tile_function *function, const tile_tensor *inputs,
                   tile_tensor *outputs);

#endif
