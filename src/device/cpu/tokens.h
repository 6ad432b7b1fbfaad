/* tokens.h: which steps of which rows a scan visits, and in what order.
 *
 * Padded and masked steps are left out altogether, so they cost nothing and what they hold reaches
 * nothing. The rows are dealt into *groups*, each a small batch of its own, sorted longest first.
 * A group's tokens lie together, step after step, and the rows still going are always the first. */
#ifndef AR_CPU_TOKENS_H
#define AR_CPU_TOKENS_H

#include "base/sizes.h"
#include "device/device.h"

typedef struct sorted_row {
    int64_t index;
    int64_t length; /* real steps */
} sorted_row;

typedef struct scan_tokens {
    int64_t steps, batch, count, longest;
    anyrnn_layout layout;
    const int64_t *lengths;
    const uint8_t *mask, *reset;
    int64_t groups, lanes; /* lane i takes the groups i, i + lanes, ... */
    /* Only with lengths or a mask */
    sorted_row *sorted;
    int64_t *group_starts; /* [groups + 1] tokens */
    int64_t
        *shorter_total; /* [batch + 1], packed layout: the sum of the lengths from each row on */
} scan_tokens;

/* Fills in the sizes and arrays. Returns the bytes that ar_sort_rows needs. */
int64_t ar_bind_scan(scan_tokens *tokens, const anyrnn_scan *scan, const device_call *call);

/* Checks the lengths, counts the tokens, and folds the rows' lengths into `digest`. */
anyrnn_status ar_sort_rows(scan_tokens *tokens, const anyrnn_scan *scan, const device_call *call,
                           char *memory, uint64_t *digest, anyrnn_error *error);

void ar_form_groups(scan_tokens *tokens, int64_t groups, int64_t lanes);

enum { MOST_GROUP_ROWS = 128 };

typedef struct row_group {
    const scan_tokens *scan;
    int64_t rows, first_token, tokens;
    int64_t indices[MOST_GROUP_ROWS], lengths[MOST_GROUP_ROWS];
    int64_t cursors[MOST_GROUP_ROWS]; /* with a mask: the time of each row's latest token */
} row_group;

void ar_open_group(row_group *group, const scan_tokens *scan, int64_t index, bool reverse);

/* The rows that have a real step number `step`. */
int64_t ar_rows_at(const row_group *group, int64_t step);

/* Consecutive steps of a group, ascending whichever way the loop runs. */
typedef struct token_chunk {
    int64_t first_step, steps;
    int64_t first_token, tokens; /* within the group */
    int64_t *starts;             /* [steps + 1], within the chunk */
    int64_t *times;              /* [tokens]: where each is on the caller's time axis */
    int64_t *positions;          /* [tokens]: see ar_locate_tokens */
    int located_layout;
} token_chunk;

/* The first call finds `steps` at 0. Returns false after the last chunk. */
bool ar_next_chunk(row_group *group, token_chunk *chunk, bool reverse, int64_t capacity);

/* The row of an array in this layout that holds a time and batch row. */
int64_t ar_position(const scan_tokens *scan, int layout, int64_t time, int64_t row);
const int64_t *ar_locate_tokens(const row_group *group, token_chunk *chunk, int layout);

static inline int64_t ar_row_limit(const scan_tokens *scan, int64_t row)
{
    return scan->lengths ? scan->lengths[row] : scan->steps;
}

static inline bool ar_flag_at(const scan_tokens *scan, const uint8_t *flags, int64_t time,
                              int64_t row)
{
    return flags[scan->layout == ANYRNN_BATCH_MAJOR ? row * scan->steps + time
                                                    : time * scan->batch + row];
}

static inline bool ar_is_real(const scan_tokens *scan, int64_t time, int64_t row)
{
    return !scan->mask || ar_flag_at(scan, scan->mask, time, row);
}

/* Whether a reset lies between `time` and the row's next real step, or its end, in that direction.
 * From outside the row, `time` is -1 or its limit. */
bool ar_crosses_reset(const scan_tokens *scan, int64_t row, int64_t time, bool backwards,
                      bool ignores_first_reset);

#endif
