/* tokens.c: which steps of which rows a scan visits, and in what order. */
#include "device/cpu/tokens.h"

#include "base/random.h"

#include <stdlib.h>

int64_t ar_bind_scan(scan_tokens *tokens, const anyrnn_scan *scan, const device_call *call)
{
    *tokens = (scan_tokens){.steps = ar_size_in_run(scan->steps, call->dimensions),
                            .batch = ar_element_count(&scan->batch, call->dimensions),
                            .layout = scan->layout,
                            .lengths = ar_given_input(call, scan->lengths),
                            .mask = ar_given_input(call, scan->mask),
                            .reset = ar_given_input(call, scan->reset)};
    if (!tokens->lengths && !tokens->mask)
        return 0;
    return ar_times(tokens->batch + 1, sizeof(sorted_row) + 2 * sizeof(int64_t));
}

static int longest_first(const void *left, const void *right)
{
    const sorted_row *a = left;
    const sorted_row *b = right;
    if (a->length != b->length)
        return a->length > b->length ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static void count_ragged(scan_tokens *tokens, char *memory, uint64_t *digest)
{
    int64_t batch = tokens->batch;
    tokens->sorted = (sorted_row *)memory;
    tokens->group_starts = (int64_t *)(tokens->sorted + batch);
    tokens->shorter_total = tokens->group_starts + batch + 1;
    tokens->shorter_total[batch] = tokens->count = 0;
    for (int64_t row = batch - 1; row >= 0; row--) {
        int64_t limit = ar_row_limit(tokens, row);
        int64_t length = limit;
        for (int64_t time = 0; tokens->mask && time < limit; time++)
            length -= !ar_is_real(tokens, time, row);
        tokens->sorted[row] = (sorted_row){row, length};
        tokens->shorter_total[row] = ar_plus(tokens->shorter_total[row + 1], limit);
        tokens->count = ar_plus(tokens->count, length);
        *digest = ar_mix64(*digest + (uint64_t)length + 1);
    }
    qsort(tokens->sorted, (size_t)batch, sizeof *tokens->sorted, longest_first);
    tokens->longest = batch > 0 ? tokens->sorted[0].length : 0;
}

anyrnn_status ar_sort_rows(scan_tokens *tokens, const anyrnn_scan *scan, const device_call *call,
                           char *memory, uint64_t *digest, anyrnn_error *error)
{
    AR_TRY(ar_check_lengths(call, scan, error));
    tokens->longest = tokens->steps;
    tokens->count = ar_times(tokens->steps, tokens->batch);
    if (tokens->lengths || tokens->mask)
        count_ragged(tokens, memory, digest);
    return ANYRNN_OK;
}

/* Sorted rows are dealt to the groups to and fro, which evens out their tokens. */
static const sorted_row *dealt_row(const scan_tokens *scan, int64_t group, int64_t round)
{
    bool turns_back = round % 2 == 1 && (round + 1) * scan->groups <= scan->batch;
    return &scan->sorted[round * scan->groups + (turns_back ? scan->groups - 1 - group : group)];
}

void ar_form_groups(scan_tokens *tokens, int64_t groups, int64_t lanes)
{
    tokens->groups = groups;
    tokens->lanes = lanes;
    if (!tokens->sorted)
        return;
    tokens->group_starts[0] = 0;
    for (int64_t group = 0; group < groups; group++) {
        int64_t end = tokens->group_starts[group];
        for (int64_t row = ar_share(tokens->batch, group, groups).count - 1; row >= 0; row--)
            end += dealt_row(tokens, group, row)->length;
        tokens->group_starts[group + 1] = end;
    }
}

void ar_open_group(row_group *group, const scan_tokens *scan, int64_t index, bool reverse)
{
    span rows = ar_share(scan->batch, index, scan->groups);
    group->scan = scan;
    group->rows = rows.count;
    group->first_token = scan->sorted ? scan->group_starts[index] : rows.first * scan->steps;
    group->tokens = scan->sorted ? scan->group_starts[index + 1] - group->first_token
                                 : rows.count * scan->steps;
    for (int64_t r = 0; r < rows.count; r++) {
        sorted_row row =
            scan->sorted ? *dealt_row(scan, index, r) : (sorted_row){rows.first + r, scan->steps};
        group->indices[r] = row.index;
        group->lengths[r] = row.length;
        group->cursors[r] = reverse ? ar_row_limit(scan, row.index) : -1;
    }
}

int64_t ar_rows_at(const row_group *group, int64_t step)
{
    int64_t rows = step < 0 ? 0 : group->rows;
    while (rows > 0 && group->lengths[rows - 1] <= step)
        rows--;
    return rows;
}

static void find_times(row_group *group, token_chunk *chunk, bool reverse)
{
    const scan_tokens *scan = group->scan;
    for (int64_t i = 0; i < chunk->steps; i++) {
        int64_t step = reverse ? chunk->steps - 1 - i : i;
        int64_t *times = chunk->times + chunk->starts[step];
        int64_t rows = chunk->starts[step + 1] - chunk->starts[step];
        for (int64_t r = 0; r < rows; r++) {
            int64_t *cursor = &group->cursors[r];
            if (scan->mask)
                do
                    *cursor += reverse ? -1 : 1;
                while (!ar_is_real(scan, *cursor, group->indices[r]));
            times[r] = scan->mask ? *cursor : chunk->first_step + step;
        }
    }
}

bool ar_next_chunk(row_group *group, token_chunk *chunk, bool reverse, int64_t capacity)
{
    if (chunk->steps == 0) {
        chunk->first_step = reverse ? group->lengths[0] : 0;
        chunk->first_token = reverse ? group->tokens : 0;
    } else if (!reverse) {
        chunk->first_step += chunk->steps;
        chunk->first_token += chunk->tokens;
    }
    int64_t left = reverse ? chunk->first_token : group->tokens - chunk->first_token;
    if (left == 0)
        return false;

    /* Aim for chunks of equal size, so that the last is not a sliver. */
    int64_t enough = left <= capacity ? left : ar_divide_up(left, ar_divide_up(left, capacity));
    chunk->steps = chunk->tokens = 0;
    while (chunk->tokens < enough) {
        int64_t rows =
            ar_rows_at(group, chunk->first_step + (reverse ? -1 - chunk->steps : chunk->steps));
        if (chunk->tokens + rows > capacity)
            break;
        chunk->tokens += rows;
        chunk->steps++;
    }
    chunk->first_step -= reverse ? chunk->steps : 0;
    chunk->first_token -= reverse ? chunk->tokens : 0;

    chunk->starts[0] = 0;
    for (int64_t i = 0; i < chunk->steps; i++)
        chunk->starts[i + 1] = chunk->starts[i] + ar_rows_at(group, chunk->first_step + i);
    chunk->located_layout = NONE;
    find_times(group, chunk, reverse);
    return true;
}

static int64_t packed_step_start(const scan_tokens *scan, int64_t time)
{
    int64_t longer = 0;
    for (int64_t end = scan->batch; longer < end;) {
        int64_t middle = longer + (end - longer) / 2;
        if (scan->lengths[middle] > time)
            longer = middle + 1;
        else
            end = middle;
    }
    return longer * time + scan->shorter_total[longer];
}

int64_t ar_position(const scan_tokens *scan, int layout, int64_t time, int64_t row)
{
    if (layout == LAYOUT_HELD)
        return row;
    if (layout == ANYRNN_BATCH_MAJOR)
        return row * scan->steps + time;
    if (layout == ANYRNN_PACKED && scan->lengths)
        return packed_step_start(scan, time) + row;
    return time * scan->batch + row;
}

const int64_t *ar_locate_tokens(const row_group *group, token_chunk *chunk, int layout)
{
    if (chunk->located_layout == layout)
        return chunk->positions;
    for (int64_t step = 0, token = 0; step < chunk->steps; step++)
        for (int64_t r = 0; token < chunk->starts[step + 1]; r++, token++)
            chunk->positions[token] =
                ar_position(group->scan, layout, chunk->times[token], group->indices[r]);
    chunk->located_layout = layout;
    return chunk->positions;
}

bool ar_crosses_reset(const scan_tokens *scan, int64_t row, int64_t time, bool backwards,
                      bool ignores_first_reset)
{
    /* A reset at t lies between t - 1 and t. */
    int64_t limit = ar_row_limit(scan, row);
    for (;;) {
        int64_t boundary = backwards ? time : time + 1;
        if (boundary >= ignores_first_reset && boundary < limit &&
            ar_flag_at(scan, scan->reset, boundary, row))
            return true;
        time += backwards ? -1 : 1;
        if (time < 0 || time >= limit || ar_is_real(scan, time, row))
            return false;
    }
}
