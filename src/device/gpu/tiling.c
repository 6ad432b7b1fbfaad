/* tiling.c: as layout.c, for OpenCL, whose blocks can't wait for each other. A recurrence runs in
 * one launch where each block can take whole rows, or else with a launch for each product and step,
 * whose blocks share out the columns too. See recurrent.cl. */
#include "device/gpu/loop.h"

#include <math.h>

enum { MOST_BATCH = 8, MOST_OWNED = 16, MOST_PARTS = 32, WIDEST_STRIP = 64, SPARE_REGISTERS = 40 };

/* Estimates are in cycles, of a processor with 128 lanes. Launches take 8,000 to 19,000. */
enum { LAUNCH = 12500, KERNEL_START = 5000, NEAR_CACHE_BYTES = 192 << 10 };

int64_t ar_depth_in_quads(const loop_builder *build, const plan_step *product)
{
    int64_t quads = 0;
    for (int t = 0; t < product->terms.count; t++)
        quads += ar_divide_up(build->values[product->terms.items[t].value].width, 4);
    return quads;
}

int64_t ar_part_bytes(const loop_builder *build, const gpu_layout *layout, product_tiling tiling)
{
    return ar_type_bytes(build->work->program->real) * layout->rows * 4 *
           (tiling.across * tiling.tiles + 1);
}

static int64_t width_of(const loop_builder *build, const plan_step *product)
{
    return build->values[product->writes.items[0]].width;
}

static int words_of(const loop_builder *build)
{
    return (int)ar_type_bytes(build->work->program->real) / 4;
}

static int registers_for(const loop_builder *build, int threads)
{
    return (int)ar_min(255, build->work->program->target->registers / threads) - SPARE_REGISTERS;
}

/* For the sums, and the weights and terms in flight. */
static int working_registers(const loop_builder *build, product_tiling tiling)
{
    return words_of(build) * 4 * (tiling.tiles * (tiling.batch + 4) + 1);
}

/* Fills in the rest from the tiles, batch and groups. False if that doesn't fit. */
static bool complete(const loop_builder *build, const gpu_layout *layout, const plan_step *product,
                     int64_t bytes, product_tiling *tiling)
{
    int64_t outputs = product->results.count * ar_slice_of(layout, width_of(build, product)) / 4;
    int64_t quads = ar_depth_in_quads(build, product);
    if (outputs % tiling->tiles != 0 || outputs / tiling->tiles * tiling->groups > layout->threads)
        return false;
    tiling->across = (int)outputs / tiling->tiles;
    tiling->chunks = (int)ar_divide_up(quads, layout->threads / (tiling->across * tiling->groups));
    tiling->down = (int)ar_divide_up(quads, tiling->chunks);
    tiling->parts = (int)ar_min(ar_min(tiling->down, MOST_PARTS),
                                bytes / ar_part_bytes(build, layout, *tiling));
    return tiling->parts > 0;
}

/* The slowest of arithmetic, loads and waiting hides most of the others. */
static double product_cycles(const gpu_layout *layout, const plan_step *product,
                             product_tiling tiling, double waiting)
{
    double warps = ceil(tiling.across * tiling.groups * tiling.down / 32.0);
    double streamed = tiling.chunks - tiling.kept;
    double arithmetic = 17.0 * tiling.chunks * tiling.tiles * tiling.batch * fmax(warps / 4, 1.3);
    double term_load = layout->has_strips ? 4 : 2;
    double loads =
        warps * (16 * streamed * tiling.tiles + term_load * tiling.chunks * tiling.batch);
    double slowest = fmax(arithmetic, fmax(loads, waiting));
    double turns = ceil((double)tiling.down / tiling.parts);
    double handing = 60 * turns + 4 * warps * tiling.tiles * tiling.batch * (2 - 1 / turns);
    double collecting = (double)product->results.count * tiling.parts * layout->vector *
                        fmax(3, layout->rows * layout->lanes / 32.0);
    return 0.7 * slowest + 0.3 * (arithmetic + loads + waiting) + handing + collecting;
}

/* ---- A launch for each step */

/* False if the strip's columns are too many for the threads. */
static bool spread_strip(gpu_layout *layout, int strip)
{
    for (layout->vector = 1; layout->vector <= 8 && strip % layout->vector == 0;
         layout->vector *= 2) {
        layout->lanes = strip / layout->vector;
        if (layout->lanes * layout->rows <= layout->threads)
            return true;
    }
    return false;
}

static double step_cycles(const loop_builder *build, const resident_product *product)
{
    const gpu_layout *layout = &product->layout;
    product_tiling tiling = product->tiling;
    int64_t batch = build->scan.batch > 0 ? build->scan.batch : 1024;
    int64_t blocks = ar_divide_up(batch, layout->rows) *
                     ar_divide_up(width_of(build, product->step), ar_slice_of(layout, 0));
    double turns = (double)ar_divide_up(blocks, build->work->program->target->processors);
    double bytes = 16.0 * words_of(build) * (4 * tiling.across * tiling.tiles + layout->rows) *
                   tiling.chunks * tiling.down;
    double waiting = fmax(bytes / 40, ceil(tiling.chunks / 2.0) * 1100);
    return turns *
           (product_cycles(layout, product->step, tiling, waiting) + 800 + 250 * layout->vector);
}

static void try_strips(const loop_builder *build, resident_product trial, resident_product *best,
                       double *best_cycles)
{
    const gpu_target *target = build->work->program->target;
    trial.layout.rows = trial.tiling.batch * trial.tiling.groups;
    if (working_registers(build, trial.tiling) >
        ar_max(registers_for(build, trial.layout.threads), 48))
        return;
    for (int strip = 4; strip <= WIDEST_STRIP; strip += 4) {
        if (!spread_strip(&trial.layout, strip) ||
            !complete(build, &trial.layout, trial.step, target->shared_bytes, &trial.tiling))
            continue;
        double cycles = step_cycles(build, &trial);
        if (cycles < *best_cycles) {
            *best_cycles = cycles;
            *best = trial;
        }
    }
}

static double tile_step_product(const loop_builder *build, resident_product *product)
{
    double best = INFINITY;
    resident_product trial = {product->step, .layout = {SCHEDULE_BLOCK, .has_strips = true}};
    product_tiling *tiling = &trial.tiling;
    int *threads = &trial.layout.threads;
    int64_t most_threads = ar_min(512, build->work->program->target->most_threads);
    for (*threads = 64; *threads <= most_threads; *threads *= 2)
        for (tiling->tiles = 1; tiling->tiles <= 2; tiling->tiles++)
            for (tiling->batch = 1; tiling->batch <= MOST_BATCH; tiling->batch++)
                for (tiling->groups = 1; tiling->groups <= 8; tiling->groups *= 2)
                    try_strips(build, trial, product, &best);
    return fmax(LAUNCH, KERNEL_START + best);
}

/* ---- One launch */

/* For the weights that aren't in registers. The near cache holds on to some however many there are.
 * The rest come from the far one, which can't serve all processors at their full rate. */
static double streaming_cycles(const loop_builder *build, const gpu_layout *layout,
                               product_tiling tiling)
{
    enum { FAR_LATENCY = 450, BYTES_A_CYCLE_ALONE = 90, BYTES_A_CYCLE_IN_A_CROWD = 35 };
    double chunks = tiling.chunks - tiling.kept;
    double bytes = 64.0 * words_of(build) * chunks * tiling.tiles * tiling.across * tiling.down;
    if (bytes <= NEAR_CACHE_BYTES)
        return 20 * chunks;
    double busy = fmin(1, (double)ar_divide_up(build->scan.batch, layout->rows) /
                              build->work->program->target->processors);
    double rate = fmin(BYTES_A_CYCLE_ALONE, BYTES_A_CYCLE_IN_A_CROWD / busy);
    return fmax((bytes - NEAR_CACHE_BYTES) / rate, ceil(chunks / 2) * FAR_LATENCY);
}

/* Gives the product its best tiling with these bytes and registers, and takes from them. */
static double tile_resident_product(const loop_builder *build, const gpu_layout *layout,
                                    resident_product *product, int64_t bytes, int *registers)
{
    double best = INFINITY;
    int words = words_of(build);
    bytes -= ar_round_up(16 * ar_depth_in_quads(build, product->step) * words * layout->rows, 32);
    for (int tiles = 1; tiles <= 4; tiles *= 2) {
        product_tiling tiling = {.tiles = tiles, .batch = layout->rows, .groups = 1};
        if (!complete(build, layout, product->step, bytes, &tiling))
            continue;
        int chunk = 16 * words * tiles;
        int left = *registers - working_registers(build, tiling);
        tiling.kept =
            left + chunk >= tiling.chunks * chunk ? tiling.chunks : (int)ar_max(0, left / chunk);
        double cycles =
            product_cycles(layout, product->step, tiling, streaming_cycles(build, layout, tiling));
        bool spills = left < -chunk;
        /* Measured on an H200 at up to 3 times as slow as fewer tiles; the cause is not known. */
        bool streams_four_tiles = tiles == 4 && tiling.kept < tiling.chunks;
        cycles *= spills || streams_four_tiles ? 4 : 1;
        if (cycles < best)
            product->tiling = tiling;
        best = fmin(best, cycles);
    }
    *registers -= 16 * words * product->tiling.tiles * product->tiling.kept;
    return best;
}

static double resident_cycles(const loop_builder *build, const stage_profile *profile,
                              const gpu_layout *layout, resident_product *products, int count)
{
    const gpu_target *target = build->work->program->target;
    int64_t owned = ar_divide_up(profile->widest, layout->lanes);
    if (owned > MOST_OWNED)
        return INFINITY;
    int words = words_of(build);
    int64_t bytes = target->shared_bytes -
                    (int64_t)profile->reductions * (64 + 8 * words * layout->rows * layout->lanes);
    int registers = registers_for(build, layout->threads) -
                    (int)owned * words * (profile->held_values + profile->instructions / 3);
    double warps = ceil(layout->rows * layout->lanes / 32.0);
    double cycles = 400 + 2 * profile->issues * (double)owned * fmax(warps / 4, 1) +
                    profile->reductions * (100 + layout->lanes * fmax(warps / 2, 2));
    for (int p = 0; p < count; p++)
        cycles += tile_resident_product(build, layout, &products[p], bytes / count, &registers);
    return cycles *
           (double)ar_divide_up(ar_divide_up(build->scan.batch, layout->rows), target->processors);
}

gpu_layout ar_choose_opencl_layout(const loop_builder *build, const stage_profile *profile,
                                   bool may_reside, resident_product *products, int count)
{
    const gpu_target *target = build->work->program->target;
    gpu_layout best = {SCHEDULE_STEPS};
    double best_cycles =
        target->allows[SCHEDULE_STEPS] ? (double)(profile->reductions > 0) * LAUNCH : INFINITY;
    for (int p = 0; p < count && target->allows[SCHEDULE_STEPS]; p++)
        best_cycles += tile_step_product(build, &products[p]);
    resident_product *trials = AR_NEW(build->scope, resident_product, count);
    for (int threads = 64; may_reside && threads <= target->most_threads; threads *= 2) {
        for (int rows = 1; rows <= ar_min(MOST_BATCH, build->scan.batch); rows++) {
            gpu_layout layout = {SCHEDULE_BLOCK, threads, threads, 1, rows, 1, false, INT32_MAX};
            while (layout.lanes * rows > threads || layout.lanes >= 2 * profile->widest)
                layout.lanes /= 2;
            for (int p = 0; p < count; p++)
                trials[p] = (resident_product){products[p].step};
            double cycles = resident_cycles(build, profile, &layout, trials, count);
            if (cycles < best_cycles) {
                best_cycles = cycles;
                best = layout;
                memcpy(products, trials, (size_t)count * sizeof *trials);
            }
        }
    }
    return best;
}
