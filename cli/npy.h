/* npy.h: arrays in NumPy's .npy files. These calls exit with a message if they fail. */
#ifndef CLI_NPY_H
#define CLI_NPY_H

#include <anyrnn/base.h>

enum { MOST_NPY_AXES = 8 };

/* Dense and row-major. */
typedef struct npy_array {
    anyrnn_type type;
    int rank;
    int64_t sizes[MOST_NPY_AXES];
    void *data; /* for the caller to free */
} npy_array;

/* Converts any real numbers to `type`: a floating-point one, ANYRNN_INT64 or ANYRNN_BOOL. */
npy_array read_npy(const char *path, anyrnn_type type);
/* Of a floating-point type. NumPy has no bfloat16, so that is written as float32. */
void write_npy(const char *path, const npy_array *array);

/* Gives the array zeros of its type and shape. */
void allocate_npy(npy_array *array);

typedef struct shape_text {
    char text[24 * MOST_NPY_AXES];
} shape_text;

/* As Python writes a tuple. */
shape_text npy_shape_text(const npy_array *array);

#endif
