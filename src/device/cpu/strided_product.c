/* strided_product.c: batched products whose operands have any strides, on the loops' own kernels.
 *
 * A thread takes a block of one result through the depth, a piece at a time. Pieces that are not
 * plain matrices are gathered first, so a convolution's windows exist only in the cache. */
#include "device/cpu/run.h"
#include "device/measured.h"

enum { PIECE_DEPTH = BLOCK_DEPTH, PIECE_ROWS = 240, PIECE_COLUMNS = 512 };

/* Some members of a group, and where they lie in one operand. */
typedef struct offsets {
    int64_t count;
    int64_t stride; /* if they are evenly spaced, else 0 */
    int64_t *items; /* bytes */
} offsets;

typedef struct block_run {
    const cpu_kernels *kernels;
    int64_t real_bytes;
    measured_product sizes;
    char *arrays[PRODUCT_ARRAYS]; /* of the current member of the batch */
    int64_t result_pitch;         /* bytes */
    offsets rows, columns, depths[2];
    char *gathered[2], *panels, *last_lines;
} block_run;

static int64_t offset_of(const level_group *group, int array, int64_t member)
{
    int64_t offset = 0;
    for (int i = group->count - 1; i >= 0; member /= group->sizes[i--])
        offset += member % group->sizes[i] * group->strides[array][i];
    return offset;
}

static void list_offsets(const block_run *run, offsets *to, level_role role, int array,
                         span members)
{
    const level_group *group = &run->sizes.groups[role];
    int64_t length = group->sizes[group->count - 1];
    int64_t stride = ar_last_stride(group, array) * run->real_bytes;
    to->count = members.count;
    to->stride = stride;
    for (int64_t i = 0; i < members.count;) {
        int64_t offset = offset_of(group, array, members.first + i) * run->real_bytes;
        int64_t end = ar_min(members.count, i + length - (members.first + i) % length);
        if (i > 0 && offset != to->items[i - 1] + stride)
            to->stride = 0;
        for (; i < end; i++, offset += stride)
            to->items[i] = offset;
    }
}

/* A matrix whose rows are dense. */
typedef struct matrix_rows {
    char *start;
    int64_t pitch; /* bytes */
} matrix_rows;

/* An odd number of lines spreads the rows over the cache. */
static int64_t padded_pitch(int64_t bytes)
{
    return (ar_divide_up(bytes, LINE) | 1) * LINE;
}

static matrix_rows gather(const block_run *run, int array, const offsets *rows,
                          const offsets *columns)
{
    enum { SHORTEST_COPY = 4 };
    int64_t bytes = run->real_bytes;
    matrix_rows made = {run->gathered[array], padded_pitch(columns->count * bytes)};
    for (int64_t first = 0, end; first < columns->count; first = end) {
        const int64_t *items = columns->items;
        for (end = first + 1; end < columns->count && items[end] == items[end - 1] + bytes;)
            end++;
        if (end - first < SHORTEST_COPY)
            end = columns->count;
        bool is_dense = items[end - 1] - items[first] == (end - 1 - first) * bytes;
        for (int64_t column = first + 1; column < end && is_dense; column++)
            is_dense = items[column] == items[column - 1] + bytes;
        for (int64_t row = 0; row < rows->count; row++) {
            const char *from = run->arrays[array] + rows->items[row];
            char *to = made.start + row * made.pitch;
            if (is_dense)
                memcpy(to + first * bytes, from + items[first], (size_t)((end - first) * bytes));
            else if (bytes == sizeof(float))
                for (int64_t column = first; column < end; column++)
                    ((float *)to)[column] = *(const float *)(from + items[column]);
            else
                for (int64_t column = first; column < end; column++)
                    ((double *)to)[column] = *(const double *)(from + items[column]);
        }
    }
    return made;
}

static matrix_rows rows_of(const block_run *run, int array, const offsets *rows,
                           const offsets *columns)
{
    if (rows->stride <= 0 || columns->stride != run->real_bytes)
        return gather(run, array, rows, columns);
    return (matrix_rows){run->arrays[array] + rows->items[0] + columns->items[0], rows->stride};
}

static bool is_dense_along(const block_run *run, level_role role, int array)
{
    return ar_last_stride(&run->sizes.groups[role], array) == 1;
}

static void pack_panels(const block_run *run)
{
    const offsets *depths = &run->depths[PRODUCT_B];
    bool is_transposed = !is_dense_along(run, ROLE_COLUMN, PRODUCT_B);
    matrix_rows matrix = is_transposed ? rows_of(run, PRODUCT_B, &run->columns, depths)
                                       : rows_of(run, PRODUCT_B, depths, &run->columns);
    int64_t stride = matrix.pitch / run->real_bytes;
    run->kernels->pack(&(matrix_packing){
        run->panels, ar_panel_bytes(depths->count), matrix.start,
        run->real_bytes == sizeof(float) ? ANYRNN_FLOAT32 : ANYRNN_FLOAT64, depths->count,
        run->columns.count, is_transposed ? 1 : stride, is_transposed ? stride : 1});
}

static void multiply_lines(const block_run *run, matrix_rows terms, span lines, matrix_rows sums,
                           bool adds)
{
    int64_t depth = run->depths[PRODUCT_A].count;
    operand sum = {1, PLACE_CHUNK, sums.pitch, LINE};
    product_block block = {0, depth, 1, {{{0, PLACE_CHUNK, terms.pitch, LINE}, 0, depth}}};
    product_kernel kernel = {lines.count, depth, 1, 1, {sum}, {adds ? sum : (operand){NONE}},
                             &block};
    cpu_frame frame = {(char *[]){terms.start, sums.start}};
    run->kernels->multiply(&kernel, run->panels + lines.first * ar_panel_bytes(depth), &frame,
                           run->rows.count, (team_seat){0, 1}, false);
}

/* The kernel writes whole lines, so a last part of one goes by way of a copy. */
static void multiply_rows(const block_run *run, char *results, bool adds)
{
    int64_t lines = run->columns.count * run->real_bytes / LINE;
    int64_t rest = run->columns.count * run->real_bytes % LINE;
    matrix_rows terms = rows_of(run, PRODUCT_A, &run->rows, &run->depths[PRODUCT_A]);
    if (lines > 0)
        multiply_lines(run, terms, (span){0, lines}, (matrix_rows){results, run->result_pitch},
                       adds);
    if (rest == 0)
        return;
    multiply_lines(run, terms, (span){lines, 1}, (matrix_rows){run->last_lines, LINE}, false);
    for (int64_t row = 0; row < run->rows.count; row++) {
        char *to = results + row * run->result_pitch + lines * LINE;
        if (adds)
            run->kernels->add(to, run->last_lines + row * LINE, rest / run->real_bytes);
        else
            memcpy(to, run->last_lines + row * LINE, (size_t)rest);
    }
}

static void multiply_transposed(const block_run *run, matrix_rows b, char *results, bool adds)
{
    const offsets *depths = &run->depths[PRODUCT_A];
    matrix_rows a = gather(run, PRODUCT_A, depths, &run->rows);
    run->kernels->outer(&(row_sum){results, a.start, b.start, run->result_pitch, a.pitch, b.pitch,
                                   depths->count, run->rows.count, run->columns.count, !adds});
}

static span piece_of(span whole, int64_t index, int64_t most)
{
    span piece = ar_share(whole.count, index, ar_divide_up(whole.count, most));
    return (span){whole.first + piece.first, piece.count};
}

static void run_block(block_run *run, span rows, span columns)
{
    span depth = {0, run->sizes.groups[ROLE_DEPTH].size};
    bool is_transposed =
        is_dense_along(run, ROLE_ROW, PRODUCT_A) && !is_dense_along(run, ROLE_DEPTH, PRODUCT_A);
    list_offsets(run, &run->columns, ROLE_COLUMN, PRODUCT_B, columns);
    for (int64_t d = 0; d * PIECE_DEPTH < depth.count; d++) {
        for (int array = 0; array < 2; array++)
            list_offsets(run, &run->depths[array], ROLE_DEPTH, array,
                         piece_of(depth, d, PIECE_DEPTH));
        matrix_rows b = {0};
        if (is_transposed)
            b = gather(run, PRODUCT_B, &run->depths[PRODUCT_B], &run->columns);
        else
            pack_panels(run);
        for (int64_t r = 0; r * PIECE_ROWS < rows.count; r++) {
            span piece = piece_of(rows, r, PIECE_ROWS);
            char *results = run->arrays[PRODUCT_RESULT] + piece.first * run->result_pitch +
                            columns.first * run->real_bytes;
            list_offsets(run, &run->rows, ROLE_ROW, PRODUCT_A, piece);
            if (is_transposed)
                multiply_transposed(run, b, results, d > 0);
            else
                multiply_rows(run, results, d > 0);
        }
    }
}

/* Finds the pieces' places in `memory`, or with NULL only their size. */
static int64_t place_pieces(block_run *run, char *memory)
{
    const level_group *groups = run->sizes.groups;
    int64_t rows = ar_min(groups[ROLE_ROW].size, PIECE_ROWS);
    int64_t columns = ar_min(groups[ROLE_COLUMN].size, PIECE_COLUMNS);
    int64_t depth = ar_min(groups[ROLE_DEPTH].size, PIECE_DEPTH);
    int64_t padding = 2 * LINE / run->real_bytes;
    int64_t a = (rows + padding) * (depth + padding) * run->real_bytes;
    int64_t b = (columns + padding) * (depth + padding) * run->real_bytes;
    int64_t bytes[] = {a, b, b, rows * LINE,
                       (rows + columns + 2 * depth) * (int64_t)sizeof(int64_t)};
    char *lists = NULL;
    char **places[] = {&run->gathered[0], &run->gathered[1], &run->panels, &run->last_lines,
                       &lists};
    int64_t used = 0;
    for (size_t i = 0; i < sizeof bytes / sizeof *bytes; i++) {
        int64_t offset = ar_claim(&used, bytes[i], LINE);
        *places[i] = memory ? memory + offset : NULL;
    }
    if (memory) {
        run->rows.items = (int64_t *)lists;
        run->columns.items = run->rows.items + rows;
        run->depths[0].items = run->columns.items + columns;
        run->depths[1].items = run->depths[0].items + depth;
    }
    return used;
}

static block_run new_run(const cpu_run *run, const plan_task *task)
{
    return (block_run){run->compiled->kernels, run->compiled->real_bytes,
                       ar_measure_product(task->operation, run->call->dimensions)};
}

int64_t ar_strided_product_bytes(const cpu_run *run, const plan_task *task)
{
    block_run sized = new_run(run, task);
    return place_pieces(&sized, NULL);
}

/* Whole lines, except at the end. */
static span columns_of(const block_run *run, int64_t index, int64_t shares)
{
    int64_t width = run->sizes.groups[ROLE_COLUMN].size;
    int64_t line_reals = LINE / run->real_bytes;
    span lines = ar_share(ar_divide_up(width, line_reals), index, shares);
    int64_t first = lines.first * line_reals;
    return (span){first, ar_min(lines.count * line_reals, width - first)};
}

/* The jobs share out the rows of all the blocks of columns of all the batch. No sum is split, so
 * their number changes no bits. */
void ar_run_strided_product(const loop_job *job, const plan_task *task)
{
    block_run run = new_run(job->run, task);
    const level_group *groups = run.sizes.groups;
    char *const *buffers = job->run->buffers;
    char *starts[] = {buffers[task->operands.items[0]], buffers[task->operands.items[1]],
                      buffers[task->result]};
    int64_t height = groups[ROLE_ROW].size;
    int64_t blocks = ar_divide_up(groups[ROLE_COLUMN].size, PIECE_COLUMNS);
    int64_t elements = groups[ROLE_BATCH].size * height * groups[ROLE_COLUMN].size;
    if (groups[ROLE_DEPTH].size == 0 && job->lane == 0 && elements > 0)
        memset(starts[PRODUCT_RESULT], 0, (size_t)(elements * run.real_bytes));
    if (groups[ROLE_DEPTH].size == 0)
        return;
    place_pieces(&run, job->thread_memory);
    run.result_pitch = ar_last_stride(&groups[ROLE_ROW], PRODUCT_RESULT) * run.real_bytes;
    span own = ar_share(groups[ROLE_BATCH].size * blocks * height, job->lane, job->schedule->jobs);
    while (own.count > 0) {
        int64_t block = own.first / height;
        span rows = {own.first % height, ar_min(own.count, height - own.first % height)};
        for (int array = 0; array < PRODUCT_ARRAYS; array++)
            run.arrays[array] =
                starts[array] +
                (run.sizes.first[array] + offset_of(&groups[ROLE_BATCH], array, block / blocks)) *
                    run.real_bytes;
        run_block(&run, rows, columns_of(&run, block % blocks, blocks));
        own = (span){own.first + rows.count, own.count - rows.count};
    }
}
