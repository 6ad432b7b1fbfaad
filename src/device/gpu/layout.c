/* layout.c: lays a kernel out over threads and blocks. For a recurrence, it tries every schedule,
 * team and tiling that fits the device, and takes the one with the fewest estimated cycles a step.
 */
#include "device/gpu/loop.h"

#include <math.h>

enum {
    CHUNK_BYTES = 64,
    TILE = 16,
    MOST_ROWS = 64,
    MOST_OWNED = 16,             /* columns of a value in one thread of a team with products */
    MOST_TAGGED_WORDS = 16,      /* that a thread has in flight */
    SPILLING_CYCLES = 100000000, /* too few registers: only if nothing else is allowed */
    SPARE_REGISTERS = 44         /* for addresses, counters and the terms in flight */
};

static int power_from(int64_t number, int most)
{
    int power = 1;
    while (power < number && power < most)
        power *= 2;
    return power;
}

gpu_layout ar_row_layout(const gpu_target *target, int64_t widest, bool reduces, int threads,
                         int vector)
{
    threads = (int)ar_min(threads, target->utility_threads);
    while (widest % vector != 0)
        vector /= 2;
    int lanes = power_from(widest / vector, threads);
    if (reduces && target->dialect == DIALECT_OPENCL)
        lanes = (int)ar_min(
            lanes, power_from(ar_max(WARP, widest / 16), threads)); /* each reads all parts */
    else if (reduces && lanes == 2 * WARP)
        lanes = WARP; /* which then needs no shared memory */
    int members = reduces ? 1 : (int)ar_divide_up(widest, (int64_t)lanes * vector);
    return (gpu_layout){
        SCHEDULE_BLOCK,  threads, lanes,    vector,
        threads / lanes, members, !reduces, ar_max(1, 16 * target->processors / members)};
}

int64_t ar_slice_of(const gpu_layout *layout, int64_t width)
{
    return layout->has_strips ? (int64_t)layout->lanes * layout->vector
                              : ar_padded_width(ar_divide_up(width, layout->members));
}

/* Staggers the banks: for the stores of tensor cores, or else for the rows that one warp collects.
 */
static int sum_pitch_of(const gpu_program *program, const gpu_layout *layout, int outputs)
{
    int stagger = (int)ar_max(4, (int64_t)layout->lanes * layout->vector) % WARP;
    return ar_uses_tensor_cores(program) ? outputs + 4
                                         : outputs + (stagger + WARP - outputs % WARP) % WARP;
}

product_sizes ar_product_sizes(const loop_builder *build, const gpu_layout *layout,
                               const resident_product *product)
{
    const gpu_program *program = build->work->program;
    const plan_step *step = product->step;
    product_tiling tiling = product->tiling;
    product_sizes sizes = {step->results.count, build->values[step->writes.items[0]].width};
    sizes.slice = ar_slice_of(layout, sizes.width);
    for (int t = 0; t < step->terms.count; t++)
        sizes.depth_bytes += ar_padded_width(build->values[step->terms.items[t].value].width) *
                             ar_type_bytes(program->operand);
    /* An odd number of chunks puts neighbouring rows into different banks. */
    sizes.term_pitch = ((int64_t)tiling.down * tiling.chunks | 1) * CHUNK_BYTES;
    sizes.sum_pitch = sum_pitch_of(program, layout, tiling.across * tiling.tiles * TILE);
    sizes.sum_bytes = ar_round_up((int64_t)tiling.down * (layout->rows + (layout->rows % 8 != 0)) *
                                      sizes.sum_pitch * ar_type_bytes(program->real),
                                  CACHE_LINE);
    sizes.spare_bytes =
        (int64_t)(tiling.chunks - tiling.kept) * tiling.tiles * 32 * layout->threads;
    int pass = (int)ar_max(1, tiling.batch) * (ar_uses_tensor_cores(program) ? 8 : 1);
    sizes.early_rows =
        layout->schedule != SCHEDULE_GRID || layout->has_tags
            ? layout->rows
            : (int)ar_min(layout->rows, ar_round_up(ar_divide_up(layout->rows, 4), pass));
    return sizes;
}

/* ---- What a stage does, apart from its products */

static double issues_of(int function)
{
    if (function == ANYRNN_SIGMOID || function == ANYRNN_EXP)
        return 6;
    bool is_cheap =
        function == ANYRNN_NEGATE || function == ANYRNN_ABS || function == ANYRNN_RELU ||
        (function >= ANYRNN_ADD && function != ANYRNN_POWER && function != ANYRNN_DIVIDE);
    return is_cheap ? 1.3 : 12;
}

static void profile_instructions(const loop_builder *build, const plan_step *step,
                                 stage_profile *profile)
{
    for (int i = 0; i < step->instructions.count; i++) {
        const plan_instruction *instruction = &step->instructions.items[i];
        int *round = &build->values[instruction->result].reduction_round;
        for (int k = 0; k < instruction->operand_count; k++)
            *round = (int)ar_max(*round, build->values[instruction->operands[k]].reduction_round);
        *round += ar_is_reduction(instruction->function);
        profile->reduction_rounds = (int)ar_max(profile->reduction_rounds, *round);
        profile->reductions += ar_is_reduction(instruction->function);
        profile->issues += issues_of(instruction->function);
        profile->goes_through_memory |= ar_goes_through_memory(build, instruction->function);
    }
    profile->instructions += step->instructions.count;
}

static void profile_values(const loop_builder *build, const int_list *values,
                           const plan_stage *stage, stage_profile *profile)
{
    for (int i = 0; i < values->count; i++) {
        const plan_value *value = &build->loop->values.items[values->items[i]];
        if (build->values[values->items[i]].profiled_in == stage)
            continue;
        build->values[values->items[i]].profiled_in = stage;
        profile->widest = ar_max(profile->widest, value->width);
        bool moves = value->place == PLACE_CHUNK || value->place == PLACE_TOKENS;
        profile->moved_values += moves;
        profile->held_values +=
            moves || value->place == PLACE_STATE || value->place == PLACE_UNIFORM;
        if (build->values[values->items[i]].source == FROM_ADDEND)
            profile->held_values += 2;
    }
}

static stage_profile profile_stage(const loop_builder *build, const plan_stage *stage)
{
    stage_profile profile = {.widest = 1};
    for (int s = stage->first_step; s < stage->end_step; s++) {
        const plan_step *step = &build->loop->steps.items[s];
        profile_instructions(build, step, &profile);
        profile_values(build, &step->reads, stage, &profile);
        profile_values(build, &step->writes, stage, &profile);
    }
    profile.issues += 5.0 * profile.moved_values;
    for (int s = stage->first_step; s < stage->end_step; s++) /* later stages count from 0 */
        for (int i = 0; i < build->loop->steps.items[s].writes.count; i++)
            build->values[build->loop->steps.items[s].writes.items[i]].reduction_round = 0;
    return profile;
}

/* ---- Estimates, in cycles. The constants are fitted to timings on an H200, within about 13%. */

typedef struct search {
    const loop_builder *build;
    const gpu_program *program;
    stage_profile profile;
    resident_product *products;
    int product_count;
    double best_cycles;
    gpu_layout best;
} search;

static double exchange_cycles(const gpu_layout *layout, int64_t bytes)
{
    double barriers = 0.3 * layout->threads;
    if (layout->schedule == SCHEDULE_CLUSTER)
        return barriers + 310 + 7 * layout->members + 0.12 * (double)bytes;
    if (layout->has_tags && bytes / 4 > (int64_t)MOST_TAGGED_WORDS * layout->threads)
        return INFINITY;
    if (layout->has_tags)
        return barriers + 1000 + 7 * layout->members + 0.085 * (double)bytes;
    if (layout->schedule == SCHEDULE_GRID)
        return barriers + 2100 + 7 * layout->members + 0.04 * (double)bytes;
    return barriers;
}

static double slowness_of(const gpu_program *program)
{
    return program->real == ANYRNN_FLOAT64 ? program->target->double_ratio : 1;
}

static int owned_columns(const gpu_layout *layout, int64_t width)
{
    return (int)ar_divide_up(ar_slice_of(layout, width), layout->lanes);
}

static double working_warps(const gpu_layout *layout)
{
    return (double)ar_divide_up((int64_t)layout->rows * layout->lanes, WARP);
}

/* The rows, or with tensor cores the groups of 8, that a product goes through. */
static int row_groups(const search *find, const gpu_layout *layout)
{
    return ar_uses_tensor_cores(find->program) ? (int)ar_divide_up(layout->rows, 8) : layout->rows;
}

static double multiply_cycles(const search *find, const gpu_layout *layout, product_tiling tiling,
                              product_sizes sizes)
{
    int groups = row_groups(find, layout);
    double warps = (double)layout->threads / WARP;
    double passes = (double)groups / tiling.batch;
    double fragments = 2.0 * tiling.chunks * tiling.tiles;
    double spare = passes * ((double)sizes.spare_bytes / 147 + 28 * (tiling.chunks - tiling.kept));
    if (ar_uses_tensor_cores(find->program))
        return spare + 2.1 * warps * fragments * groups +
               0.17 * warps * tiling.chunks * (layout->rows + 1) +
               2 * warps * tiling.tiles * groups;
    double each = 16.0 / (double)ar_type_bytes(find->program->operand) * slowness_of(find->program);
    double issues = groups * (fragments * each + tiling.chunks + 7 * tiling.tiles);
    return spare + 90 * (passes - 1) + issues * fmax(warps / 4, 1.1) +
           0.64 * warps * tiling.chunks * groups;
}

static double product_cycles(const search *find, const gpu_layout *layout,
                             const resident_product *product)
{
    product_sizes sizes = ar_product_sizes(find->build, layout, product);
    double reads =
        (double)(sizes.results * product->tiling.down * owned_columns(layout, sizes.width));
    double collect = reads * fmax(2, working_warps(layout) / 2);
    double multiply = multiply_cycles(find, layout, product->tiling, sizes);
    double early = exchange_cycles(layout, sizes.early_rows * sizes.depth_bytes);
    double whole = exchange_cycles(layout, layout->rows * sizes.depth_bytes);
    return fmax(early, whole - multiply * sizes.early_rows / layout->rows) + multiply + collect;
}

/* Shared memory and registers that are still free. */
typedef struct room {
    int64_t bytes;
    int registers;
} room;

static int64_t shared_bytes_of(const gpu_layout *layout, product_sizes sizes)
{
    int copies = layout->schedule == SCHEDULE_CLUSTER ? 2 : 1;
    return CACHE_LINE + ar_round_up(sizes.term_pitch * layout->rows, CACHE_LINE) * copies +
           sizes.sum_bytes + sizes.spare_bytes;
}

/* What a product needs beside its weights: its sums and terms, or before that the tagged words.
 * Some of the arithmetic's registers are idle meanwhile, for each of a thread's columns. */
static int working_registers(const search *find, const gpu_layout *layout, product_sizes sizes,
                             product_tiling tiling)
{
    enum { FREE_TAGGED_WORDS = 6, IDLE_TEMPORARIES = 4 };
    int sum_words =
        ar_uses_tensor_cores(find->program) ? 4 : (int)ar_type_bytes(find->program->real) / 2;
    int64_t tagged =
        layout->has_tags ? ar_divide_up(layout->rows * sizes.depth_bytes / 4, layout->threads) : 0;
    int64_t needed = ar_max((int64_t)tiling.batch * (tiling.tiles * sum_words + 4),
                            2 * (tagged - FREE_TAGGED_WORDS));
    return (int)ar_max(0, needed - (int64_t)IDLE_TEMPORARIES * owned_columns(layout, sizes.width));
}

static product_tiling tiling_across(const search *find, const gpu_layout *layout,
                                    product_sizes sizes, int across, int registers)
{
    int down = layout->threads / WARP / across;
    product_tiling tiling = {across, down,
                             (int)ar_divide_up(sizes.results * sizes.slice, (int64_t)TILE * across),
                             (int)ar_divide_up(sizes.depth_bytes, (int64_t)CHUNK_BYTES * down)};
    int groups = row_groups(find, layout);
    tiling.batch = (int)ar_max(1, ar_min(ar_min(groups, 4), 8 / tiling.tiles));
    while (groups % tiling.batch != 0)
        tiling.batch--;
    registers -= working_registers(find, layout, sizes, tiling);
    tiling.kept = registers < 0 ? NONE : (int)ar_min(tiling.chunks, registers / (8 * tiling.tiles));
    return tiling;
}

/* Gives the product its best tiling within `left`, and takes from that. Infinity if there is none.
 */
static double tile_product(const search *find, const gpu_layout *layout, resident_product *product,
                           room *left)
{
    product_sizes sizes = ar_product_sizes(find->build, layout, product);
    double best = INFINITY;
    for (int across = 1; across <= layout->threads / WARP; across *= 2) {
        resident_product trial = {product->step,
                                  tiling_across(find, layout, sizes, across, left->registers)};
        bool spills = trial.tiling.kept == NONE;
        trial.tiling.kept = spills ? 0 : trial.tiling.kept;
        if (shared_bytes_of(layout, ar_product_sizes(find->build, layout, &trial)) > left->bytes)
            continue;
        double cycles = product_cycles(find, layout, &trial) + spills * SPILLING_CYCLES;
        if (cycles < best)
            *product = trial;
        best = fmin(best, cycles);
    }
    left->bytes -= shared_bytes_of(layout, ar_product_sizes(find->build, layout, product));
    left->registers -= 8 * product->tiling.tiles * product->tiling.kept;
    return best;
}

/* Without a counter, members stay within a step of each other only if each has something to send.
 */
static bool all_members_send(const search *find, const gpu_layout *layout)
{
    bool sends = find->profile.reductions > 0;
    for (int p = 0; p < find->product_count; p++) {
        const plan_step *step = find->products[p].step;
        for (int t = 0; t < step->terms.count; t++) {
            int64_t width = find->build->values[step->terms.items[t].value].width;
            sends |= ar_divide_up(width, ar_slice_of(layout, width)) == layout->members;
        }
    }
    return sends;
}

static double step_cycles(const search *find, const gpu_layout *layout)
{
    const stage_profile *profile = &find->profile;
    int owned = owned_columns(layout, profile->widest);
    int words = (int)ar_type_bytes(find->program->real) / 4;
    int parts = (int)ar_divide_up(layout->lanes, WARP) * layout->members;
    int64_t part_bytes = (int64_t)parts * layout->rows * words * 4;
    /* A thread reads all of a few parts, and the lanes share out more. */
    int parts_read = profile->reductions * (parts <= 16 ? parts : 8);
    room left = {find->program->target->shared_bytes -
                     profile->reductions * (CACHE_LINE + 2 * ar_round_up(part_bytes, CACHE_LINE)),
                 (int)ar_min(255, 65536 / layout->threads) - SPARE_REGISTERS -
                     owned * words * (profile->held_values + profile->instructions / 3) -
                     words * parts_read / 3};
    if (owned > MOST_OWNED || ((layout->schedule == SCHEDULE_CLUSTER || layout->has_tags) &&
                               !all_members_send(find, layout)))
        return INFINITY;
    double accesses = (double)layout->rows * owned / layout->vector; /* to memory, for each value */
    double cycles = 100 + (48 + 1.5 * accesses) * profile->moved_values + 12 * parts_read +
                    profile->issues * (1.1 * owned * fmax(working_warps(layout) / 4, 1) - 1) +
                    profile->reduction_rounds *
                        (300 + 60 * layout->lanes / 32.0 + exchange_cycles(layout, part_bytes));
    for (int p = 0; p < find->product_count; p++)
        cycles += tile_product(find, layout, &find->products[p], &left);
    return cycles;
}

static void spread_rows(const search *find, gpu_layout *layout)
{
    int64_t slice = ar_slice_of(layout, find->profile.widest);
    layout->lanes = power_from(slice, layout->threads);
    while (layout->lanes * layout->rows > layout->threads)
        layout->lanes /= 2;
    layout->vector = 8;
    while (owned_columns(layout, find->profile.widest) % layout->vector != 0)
        layout->vector /= 2;
}

/* `capacity` teams of this size run at once. Each takes as many rows as it has room for. */
static void try_team(search *find, gpu_layout layout, int capacity)
{
    int64_t batch = find->build->scan.batch;
    int abreast = find->build->abreast;
    int64_t teams = ar_max(1, capacity / abreast);
    int most_rows =
        (int)ar_min(ar_min(MOST_ROWS, layout.threads / 4), ar_divide_up(batch, teams) + 7);
    for (layout.rows = 1; capacity > 0 && layout.rows <= ar_min(most_rows, batch); layout.rows++) {
        int64_t groups = ar_divide_up(batch, layout.rows);
        int64_t busy = ar_min(groups, teams);
        spread_rows(find, &layout);
        layout.teams = layout.schedule == SCHEDULE_BLOCK ? INT32_MAX : teams;
        double turns =
            (double)(ar_divide_up(groups, teams) * ar_divide_up(busy * abreast, capacity));
        /* Of two that are as fast, prefer the one that leaves more of the GPU to other work. */
        double share =
            (double)(busy * layout.members * abreast) / find->program->target->processors;
        double cycles = turns * step_cycles(find, &layout) * (1 + 0.03 * fmin(share, 1));
        if (!find->program->target->allows[layout.schedule])
            cycles *= 100; /* a last resort: see try_teams */
        if (cycles < find->best_cycles) {
            find->best_cycles = cycles;
            find->best = layout;
        }
    }
}

static void try_teams(search *find, int threads)
{
    const gpu_target *target = find->program->target;
    for (int members = 1; members <= target->processors; members++) {
        gpu_layout layout = {.threads = threads, .members = members};
        if (ar_divide_up(find->profile.widest, ar_slice_of(&layout, find->profile.widest)) !=
            members)
            continue;       /* fewer members have the same slices */
        if (members == 1) { /* whatever is allowed: the hardware has no cluster of one */
            try_team(find, layout, target->processors);
            continue;
        }
        layout.schedule = SCHEDULE_CLUSTER;
        if (target->allows[SCHEDULE_CLUSTER] && members <= LARGEST_CLUSTER)
            try_team(find, layout, target->clusters[members]);
        layout.schedule = SCHEDULE_GRID;
        if (!target->allows[SCHEDULE_GRID] || !target->cooperates)
            continue;
        try_team(find, layout, target->processors / members);
        layout.has_tags = true;
        try_team(find, layout, target->processors / members);
    }
}

/* A launch counts for more than it takes in a CUDA graph, since outside one the host is the limit.
 */
static double stepwise_cycles(const search *find)
{
    enum { LAUNCH = 6000, PRODUCT_START = 4000, BYTES_A_CYCLE = 14 };
    const gpu_program *program = find->program;
    double processors = program->target->processors;
    double batch = find->build->scan.batch;
    double bytes = (double)ar_type_bytes(program->operand);
    bool is_plain = !ar_uses_tensor_cores(program);
    double rate = is_plain ? 85 / slowness_of(program) : 1800 / bytes; /* multiply-adds a cycle */
    double cycles = batch * (double)find->profile.widest * 4 * (find->profile.moved_values + 6) /
                    (BYTES_A_CYCLE * processors);
    for (int p = 0; p < find->product_count; p++) {
        product_sizes sizes =
            ar_product_sizes(find->build, &(gpu_layout){.members = 1}, &find->products[p]);
        double elements = (double)(sizes.results * sizes.width) * (double)sizes.depth_bytes / bytes;
        cycles += 2 * LAUNCH + (1 + is_plain) * PRODUCT_START +
                  elements * (batch / rate + bytes / (2 * BYTES_A_CYCLE)) / processors;
    }
    return cycles;
}

static _Noreturn void refuse(const search *find)
{
    AR_RAISE(find->build->scope, ANYRNN_UNSUPPORTED,
             "a recurrence %" PRId64
             " wide fits none of the schedules \"%s\" on this device, expected "
             "\"steps\" among them, which takes any",
             find->profile.widest, ar_schedules_text(find->program->target).text);
}

static bool has_resident_schedule(const gpu_target *target)
{
    return target->allows[SCHEDULE_BLOCK] ||
           (target->allows[SCHEDULE_CLUSTER] && target->clusters[2] > 0) ||
           (target->allows[SCHEDULE_GRID] && target->cooperates);
}

gpu_layout ar_choose_layout(const loop_builder *build, const plan_stage *stage,
                            resident_product *products, int count)
{
    const gpu_program *program = build->work->program;
    const bool *allows = program->target->allows;
    search find = {build,    program,         profile_stage(build, stage), products, count,
                   INFINITY, {SCHEDULE_STEPS}};
    const stage_profile *profile = &find.profile;
    bool may_reside = build->scan.batch > 0 && !profile->goes_through_memory &&
                      profile->instructions <= MOST_SECTION_ITEMS &&
                      has_resident_schedule(program->target);
    if (may_reside &&
        count == 0) /* no matrix to spread: blocks that never meet serve for all three */
        return ar_row_layout(program->target, profile->widest, profile->reductions > 0,
                             profile->reductions > 0 ? 256 : 128, 1);
    if (ar_is_opencl(program)) {
        gpu_layout layout = ar_choose_opencl_layout(build, profile, may_reside, products, count);
        if (layout.schedule == SCHEDULE_STEPS && !allows[SCHEDULE_STEPS])
            refuse(&find);
        return layout;
    }
    if (allows[SCHEDULE_STEPS])
        find.best_cycles = stepwise_cycles(&find);
    for (int threads = 128; may_reside && threads <= 512; threads *= 2)
        try_teams(&find, threads);
    if (isinf(find.best_cycles))
        refuse(&find);
    if (find.best.schedule != SCHEDULE_STEPS)
        step_cycles(&find, &find.best); /* leaves its tilings in the products */
    return find.best;
}
