/* arguments.h: what kernels are launched with. Both the library and the kernels include this. */
#ifndef AR_CUDA_ARGUMENTS_H
#define AR_CUDA_ARGUMENTS_H

typedef long long i64;

/* Where a token came from. `position` is its row in the caller's sequences. */
typedef struct token_origin {
    i64 row, time, position;
} token_origin;

/* A row with n tokens has n + 1 *gaps* around them, each with these flags. */
enum { GAP_HAS_RESET = 1, GAP_HAS_FIRST_RESET = 2 };

/* Without lengths, masks or resets a token's number is its position, and there are no tables. With
 * them, the real tokens are numbered row after row. */
typedef struct scan_arguments {
    i64 steps, batch;
    i64 tokens;  /* with tables, at most this many */
    i64 *starts; /* [batch + 1] */
    token_origin *origins;
    unsigned char *gaps; /* a row's begin at starts[row] + row */
    /* The chunk. Steps count in the loop's direction. */
    i64 first_step, end_step, first_token, end_token;
    i64 step; /* for a kernel that is launched once a step */
    int chunk, reverse, is_batch_major;
} scan_arguments;

typedef struct listing_arguments {
    scan_arguments scan;
    const i64 *lengths;
    const unsigned char *mask, *reset;
    i64 packed_rows; /* of the packed sequences */
    int is_packed;
} listing_arguments;

/* An array whose anyrnn_type is known only at run time. With no memory it reads as `number`. */
typedef struct typed_array {
    char *data;
    double number;
    int type;
    int adds; /* whether writing adds to what is there */
} typed_array;

enum { COPIED_AXES = 8 };

typedef struct copy_arguments {
    typed_array to, from;
    i64 count, sizes[COPIED_AXES], to_strides[COPIED_AXES], from_strides[COPIED_AXES];
    int rank;
    int counts_up; /* writes 0, 1, 2 and so on instead */
} copy_arguments;

/* [outer, length, inner] to [outer, inner], by blocks of `columns` of the inner axis. */
typedef struct reduce_arguments {
    typed_array to, from;
    i64 outer, length, inner;
    int columns, is_sum;
} reduce_arguments;

/* table [height, width], indices [count], rows [count, width] */
typedef struct lookup_arguments {
    typed_array table, indices, rows;
    i64 height, width, count;
    i64 owners; /* scattering: how many ways the table's rows are dealt out */
} lookup_arguments;

/* Columns of the rows past a scan's real tokens. */
typedef struct surplus_arguments {
    scan_arguments scan;
    typed_array array;
    i64 width, pitch;
} surplus_arguments;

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
