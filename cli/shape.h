/* shape.h: a layer and the sizes of a call on it, from a row of bench/shapes.tsv or from flags. */
#ifndef CLI_SHAPE_H
#define CLI_SHAPE_H

#include <anyrnn/anyrnn.h>

/* The columns of bench/shapes.tsv. */
enum {
    SHAPE_NAME,
    SHAPE_ON,
    SHAPE_CELL,
    SHAPE_INPUT,
    SHAPE_HIDDEN,
    SHAPE_LAYERS,
    SHAPE_DIRECTIONS,
    SHAPE_STEPS,
    SHAPE_BATCH,
    SHAPE_LENGTHS,
    SHAPE_JOB,
    SHAPE_STANDS_FOR,
    SHAPE_FIELDS
};

/* In the last column, these words mean that each call starts from the state that the last left. */
#define SHAPE_CARRIED "state carried"

typedef struct cell_kind {
    const char *name;
    int64_t gates;
    anyrnn_cell cell;
    bool normed;      /* the cell of examples/layernorm_lstm.h, which peers have too */
    const char *tile; /* the name or the file of a cell written in Tile, or NULL */
} cell_kind;

typedef struct shape {
    char name[32];
    const cell_kind *kind;
    int64_t input, hidden, layers, directions, steps, batch;
    bool on_cpu, on_gpu, ragged, training, carried;
    double weights; /* of a cell that has no number of gates, once its layer has been made */
} shape;

/* `changes` [SHAPE_FIELDS] is NULL, or replaces the fields for which it has a text. These two exit
 * with a message if the name or a field is wrong. */
shape shape_named(const char *name, const char *const *changes);
shape shape_custom(const char *const *changes);
/* Reads row `index` of the suite; false past the last one. */
bool shape_in_suite(size_t index, shape *row);

/* [batch], for the caller to free. Ragged ones are spread evenly from steps/6 to steps, shuffled.
 */
int64_t *shape_lengths(const shape *of);
/* The number of elements in all weight matrices. */
double shape_weights(const shape *of);
/* The floating-point operations of a call's matrix products, over its real steps. */
double shape_flops(const shape *of);
/* Prints the name and the sizes in columns, without ending the line. */
void shape_print(const shape *of);

#endif
