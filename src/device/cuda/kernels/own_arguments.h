/* own_arguments.h: as arguments.h, which comes first, for the utility kernels that only CUDA has.
 */
#ifndef AR_CUDA_OWN_ARGUMENTS_H
#define AR_CUDA_OWN_ARGUMENTS_H

enum { OUTER_TILE = 64, OUTER_TILE_BYTES = OUTER_TILE * OUTER_TILE * 4 };

/* c [height, width] = the transpose of a [rows, height] times b [rows, width] */
typedef struct outer_arguments {
    const char *a, *b;
    char *c, *partials; /* a tile for each block */
    i64 a_pitch, b_pitch, c_pitch;
    i64 rows, height, width, split_rows;
    int splits, tiles_across, adds;
} outer_arguments;

enum { UPLOADED_WORDS = 256 };

typedef struct upload_arguments {
    i64 *to, count, words[UPLOADED_WORDS];
} upload_arguments;

enum { UTILITY_THREADS = 256, WIDE_UTILITY_THREADS = 1024 };

#endif
