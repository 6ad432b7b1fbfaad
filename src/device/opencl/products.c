/* products.c: tiles a large product to fill the device, and launches product.cl for it. */
#include "device/measured.h"
#include "device/opencl/state.h"

enum {
    SHORTEST_SPLIT = 128,
    LONGEST_SUM = 1 << 14, /* a longer one loses digits, and is split if there is room */
    MOST_PARTIALS_BYTES = 64 << 20
};

/* See product.cl. */
typedef struct large_tiling {
    int side, quads, stretch;
    int64_t tiles, splits, split_bytes;
} large_tiling;

static int64_t panel_bytes(large_tiling tiling, int64_t element)
{
    return 4 * element * tiling.stretch * (tiling.side * tiling.quads + 1) * 4;
}

static large_tiling tiling_with(const gpu_program *program, const product_arguments *sizes,
                                int quads, int64_t room)
{
    const gpu_target *target = program->target;
    int64_t element = ar_type_bytes(program->real);
    large_tiling tiling = {target->most_threads >= 256 ? 16 : 8, quads, 16};
    while (panel_bytes(tiling, element) > target->shared_bytes)
        tiling.stretch /= 2;
    int64_t tile = (int64_t)tiling.side * quads * 4;
    tiling.tiles =
        sizes->count * ar_divide_up(sizes->height, tile) * ar_divide_up(sizes->width, tile);
    tiling.split_bytes = ar_max(
        1, ar_times(ar_times(sizes->count * sizes->height, ar_round_up(sizes->width, 4)), element));
    int64_t to_fill = (quads == 1 ? 4 : 2) * (int64_t)target->processors / ar_max(1, tiling.tiles);
    int64_t wanted =
        ar_max(ar_min(to_fill, sizes->depth / SHORTEST_SPLIT), sizes->depth / LONGEST_SUM);
    tiling.splits = ar_max(1, ar_min(wanted, room / tiling.split_bytes));
    return tiling;
}

/* In multiply-adds of the busiest processor. Small tiles do fewer for what they read. */
static double cost_of(const gpu_program *program, const product_arguments *sizes,
                      large_tiling tiling)
{
    double turns = (double)ar_divide_up(tiling.tiles * tiling.splits, program->target->processors);
    double depth = (double)sizes->depth / (double)tiling.splits + (tiling.splits > 1 ? 96 : 32);
    return turns * depth * (tiling.quads == 1 ? 1.4 : 4);
}

static large_tiling choose_tiling(const gpu_call *run, const product_arguments *sizes, int64_t room)
{
    const gpu_program *program = run->work->program;
    large_tiling small = tiling_with(program, sizes, 1, room);
    if (program->real == ANYRNN_FLOAT64)
        return small;
    large_tiling large = tiling_with(program, sizes, 2, room);
    return cost_of(program, sizes, large) < cost_of(program, sizes, small) ? large : small;
}

static product_arguments sizes_of(gpu_product product, int64_t rows)
{
    return (product_arguments){.height = product.is_outer ? product.depth : rows,
                               .width = product.width,
                               .depth = product.is_outer ? rows : product.depth,
                               .count = 1};
}

static product_arguments sizes_of_job(const gpu_call *run, const gpu_job *job)
{
    if (job->kind == JOB_PRODUCT)
        return sizes_of(job->product, ar_product_rows(run, job, false).count);
    measured_product sizes = ar_measure_product(job->task->operation, run->call->dimensions);
    return (product_arguments){.height = sizes.groups[ROLE_ROW].size,
                               .width = sizes.groups[ROLE_COLUMN].size,
                               .depth = sizes.groups[ROLE_DEPTH].size,
                               .count = sizes.groups[ROLE_BATCH].size};
}

int64_t ar_partials_bytes(const gpu_call *run, const gpu_job *job)
{
    product_arguments sizes = sizes_of_job(run, job);
    large_tiling tiling = choose_tiling(run, &sizes, MOST_PARTIALS_BYTES);
    return tiling.splits > 1 ? tiling.splits * tiling.split_bytes : 0;
}

static matrix_argument argument_for(gpu_matrix of)
{
    int64_t stride = of.batch_stride;
    uint64_t quad = 4 * (uint64_t)ar_type_bytes((anyrnn_type)of.array.type);
    return (matrix_argument){of.array.data, of.pitch, stride,
                             ar_place_of(of.array.data) % quad == 0 &&
                                 (of.pitch | stride) % 4 == 0};
}

static anyrnn_status launch_product(const product_call *call, product_arguments made,
                                    bool a_is_deep, anyrnn_error *error)
{
    typedef product_arguments listed;
    static const argument_form form = {sizeof made, {product_arguments_ADDRESSES(LIST_ADDRESS)}};
    opencl_device *device = ar_opencl_of(call->run);
    large_tiling tiling = choose_tiling(call->run, &made, call->workspace_bytes);
    made.split_depth = ar_round_up(ar_divide_up(made.depth, tiling.splits), tiling.stretch);
    made.splits = ar_divide_up(made.depth, made.split_depth);
    made.partials = made.splits > 1 ? call->workspace : NULL;
    made.adds = call->c.array.adds;

    text_line source = {0};
    ar_append_text(&source,
                   "#define REAL %s\n#define OPERAND %d\n#define RESULT %d\n#define A_IS_DEEP "
                   "%d\n#define B_IS_DEEP %d\n#define SIDE %d\n#define QUADS %d\n#define STRETCH "
                   "%d\n#include \"product.cl\"\n",
                   ar_real_name(call->run->work->program), call->a.array.type, call->c.array.type,
                   a_is_deep, call->sizes.b_is_transposed, tiling.side, tiling.quads,
                   tiling.stretch);
    int threads = tiling.side * tiling.side;
    opencl_handle kernel;
    AR_TRY(ar_find_fixed_kernel(device, &source, 0, "multiply", &kernel, error));
    AR_TRY(
        ar_launch_fixed(device, kernel, &form, &made, tiling.tiles * made.splits, threads, error));
    if (made.splits == 1)
        return ANYRNN_OK;
    AR_TRY(ar_find_fixed_kernel(device, &source, 1, "join_splits", &kernel, error));
    int64_t elements = tiling.split_bytes / ar_type_bytes(call->run->work->program->real);
    return ar_launch_fixed(device, kernel, &form, &made, ar_divide_up(elements, threads), threads,
                           error);
}

anyrnn_status ar_opencl_multiply(const product_call *call, span rows, anyrnn_error *error)
{
    bool is_outer = call->sizes.is_outer;
    product_arguments made = sizes_of(call->sizes, rows.count);
    made.count = ar_max(1, call->batch);
    made.a = argument_for(ar_from_row(call->a, rows.first));
    made.b = argument_for(ar_from_row(call->b, is_outer ? rows.first : 0));
    made.c = argument_for(ar_from_row(call->c, is_outer ? 0 : rows.first));
    return launch_product(call, made, !is_outer, error);
}
