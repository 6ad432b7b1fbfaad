/* arguments.h: what kernels are launched with. Both the library and the kernels include this. */
#ifndef AR_GPU_ARGUMENTS_H
#define AR_GPU_ARGUMENTS_H

/* OpenCL's arguments hold no pointers, so an address there is a number, and AT gives its pointer.
 */
#ifdef __OPENCL_VERSION__
typedef long i64;
#define GLOBAL __global
#define SHARED __local
#define ADDRESS(type) ulong
#else
typedef long long i64;
#define GLOBAL
#define SHARED
#define ADDRESS(type) type * /* NOLINT(bugprone-macro-parentheses): a type */
#endif
#define AT(type, address) ((GLOBAL type *)(address)) /* NOLINT(bugprone-macro-parentheses) */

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
    i64 tokens;          /* with tables, at most this many */
    ADDRESS(i64) starts; /* [batch + 1] */
    ADDRESS(token_origin) origins;
    ADDRESS(unsigned char) gaps; /* a row's begin at starts[row] + row */
    /* The chunk. Steps count in the loop's direction. */
    i64 first_step, end_step, first_token, end_token;
    i64 step; /* for a kernel that is launched once a step */
    int chunk, reverse, is_batch_major;
} scan_arguments;

typedef struct listing_arguments {
    scan_arguments scan;
    ADDRESS(const i64) lengths;
    ADDRESS(const unsigned char) mask;
    ADDRESS(const unsigned char) reset;
    i64 packed_rows; /* of the packed sequences */
    int is_packed;
} listing_arguments;

/* An array whose anyrnn_type is known only at run time. With no memory it reads as `number`. */
typedef struct typed_array {
    ADDRESS(char) data;
    i64 number;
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

/* The kernels of utilities.h: X(name, its arguments) */
#define UTILITIES(X)                                                                               \
    X(copy_array, copy_arguments)                                                                  \
    X(reduce_array, reduce_arguments)                                                              \
    X(gather_rows, lookup_arguments)                                                               \
    X(scatter_rows, lookup_arguments)                                                              \
    X(clear_surplus, surplus_arguments)                                                            \
    X(count_tokens, listing_arguments) X(list_tokens, listing_arguments)

/* The addresses in each, for a driver that must be told of them: X(a number for its allocation,
 * field). */
#define SCAN_ADDRESSES(X) X(0, scan.starts) X(0, scan.origins) X(0, scan.gaps)
#define copy_arguments_ADDRESSES(X) X(0, to.data) X(1, from.data)
#define reduce_arguments_ADDRESSES(X) X(0, to.data) X(1, from.data)
#define lookup_arguments_ADDRESSES(X) X(0, table.data) X(1, indices.data) X(2, rows.data)
#define surplus_arguments_ADDRESSES(X) SCAN_ADDRESSES(X) X(1, array.data)
#define listing_arguments_ADDRESSES(X) SCAN_ADDRESSES(X) X(1, lengths) X(2, mask) X(3, reset)

#endif
