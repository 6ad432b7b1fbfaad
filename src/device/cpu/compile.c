/* compile.c: works out the strides, registers and panels of a plan's loops. */
#include "base/types.h"
#include "device/cpu/executable.h"
#include "device/cpu/merge.h"

/* A tile of one value. With a dozen alive at once, they fit the L1 cache. */
enum { TILE_BYTES = 2048 };

/* Rough speeds of one core. They only choose between schedules. */
static const double multiply_adds_per_ns = 45;
static const double ns_per_line = 1;

typedef struct compiler {
    ar_scope *scope;
    executable *compiled;
    cpu_loop *loop;
    plan_part part;
    int *last_use; /* by value: an instruction of the kernel at hand */
    int *uses;     /* by value, for merging */
} compiler;

static prepared reserve_prepared(compiler *pass, const plan_array *source, int64_t bytes)
{
    bool is_constant = pass->part != PART_SETUP && ar_is_constant(pass->compiled->plan, source);
    int64_t *used = is_constant ? &pass->compiled->prepared_constants : &pass->loop->prepared_bytes;
    prepared place = {is_constant, *used};
    *used = ar_plus(*used, bytes);
    return place;
}

static cpu_value lay_out_value(compiler *pass, const plan_value *value)
{
    cpu_value laid = {.lines = ar_lines_of(pass->compiled, value->width)};
    if (value->place == PLACE_UNIFORM)
        laid.row = reserve_prepared(pass, &value->array, laid.lines * LINE);
    else if (value->place == PLACE_TOKENS || value->place == PLACE_REGISTER || laid.lines < 4)
        laid.stride = laid.lines * LINE;
    else /* an odd stride spreads a column of rows over all the sets of the cache */
        laid.stride = (laid.lines | 1) * LINE;
    pass->loop->has_states |= value->place == PLACE_STATE;
    pass->loop->profile.widest = ar_max(pass->loop->profile.widest, laid.lines);
    return laid;
}

static operand operand_of(const cpu_loop *loop, int value)
{
    if (value == NONE)
        return (operand){.value = NONE};
    const plan_value *planned = &loop->plan->values.items[value];
    return (operand){value, planned->place, loop->values[value].stride,
                     planned->width > 1 ? LINE : 0};
}

static vector_instruction compile_instruction(const compiler *pass, const plan_instruction *planned)
{
    const cpu_loop *loop = pass->loop;
    const plan_value *values = loop->plan->values.items;
    vector_instruction made = {pass->compiled->kernels->routine_for(planned->function),
                               loop->values[planned->result].lines,
                               operand_of(loop, planned->result),
                               .mix = {planned->function, values[planned->result].width,
                                       values[planned->operands[0]].width, planned->start}};
    for (int i = 0; i < 3; i++)
        made.operands[i] = operand_of(loop, planned->operands[i < planned->operand_count ? i : 0]);
    return made;
}

/* Frees the registers that instruction `at` is the last to read: those that its result may
 * overwrite as it goes, or else the others. */
static void release_registers(compiler *pass, const vector_instruction *instruction, int at,
                              bool in_place, int_list *free_slots)
{
    for (int i = 0; i < 3; i++) {
        const operand *used = &instruction->operands[i];
        bool lines_up = !ar_mixes_columns(instruction->mix.function) &&
                        used->stride == instruction->result.stride;
        if (used->place != PLACE_REGISTER || pass->last_use[used->value] != at ||
            lines_up != in_place)
            continue;
        pass->last_use[used->value] = NONE;
        AR_APPEND(pass->scope, *free_slots, used->value);
    }
}

/* `free_slots` lists dead values, whose memory the next result takes over. */
static void allocate_registers(compiler *pass, const fused_kernel *kernel, int64_t slot_bytes)
{
    cpu_value *values = pass->loop->values;
    for (int i = 0; i < kernel->count; i++)
        for (int j = 0; j < 3; j++)
            pass->last_use[kernel->instructions[i].operands[j].value] = i;
    int_list free_slots = {0};
    int64_t used = 0;
    for (int i = 0; i < kernel->count; i++) {
        const vector_instruction *instruction = &kernel->instructions[i];
        release_registers(pass, instruction, i, true, &free_slots);
        int64_t *offset = &values[instruction->result.value].register_offset;
        if (instruction->result.place == PLACE_REGISTER && free_slots.count > 0) {
            *offset = values[free_slots.items[--free_slots.count]].register_offset;
        } else if (instruction->result.place == PLACE_REGISTER) {
            *offset = used;
            used = ar_plus(used, slot_bytes);
        }
        release_registers(pass, instruction, i, false, &free_slots);
    }
    pass->loop->register_bytes = ar_max(pass->loop->register_bytes, used);
}

/* Returns the nanoseconds for each token, as do the next two. */
static double compile_fused(compiler *pass, cpu_step *step)
{
    fused_kernel *kernel = &step->fused;
    merged_list merged =
        ar_merge_instructions(pass->scope, pass->loop->plan, step->plan, pass->uses);
    kernel->count = merged.count;
    kernel->instructions = AR_NEW(pass->scope, vector_instruction, kernel->count);
    int64_t widest = 1;
    double lines = 0;
    for (int i = 0; i < kernel->count; i++) {
        kernel->instructions[i] = compile_instruction(pass, &merged.items[i]);
        widest = ar_max(widest, kernel->instructions[i].lines);
        lines += (double)kernel->instructions[i].lines;
    }
    kernel->tile_rows = ar_max(1, TILE_BYTES / LINE / widest);
    allocate_registers(pass, kernel, (kernel->tile_rows * widest + 1) * LINE);
    return lines * ns_per_line;
}

/* Deep terms are cut into even blocks, and shallow ones share a block. */
static void divide_depth(compiler *pass, const plan_step *step, product_kernel *kernel)
{
    AR_LIST(product_block) blocks = {0};
    for (int t = 0; t < step->terms.count; t++) {
        int value = step->terms.items[t].value;
        int64_t depth = pass->loop->plan->values.items[value].width;
        int64_t cuts = ar_divide_up(depth, BLOCK_DEPTH);
        for (int64_t cut = 0; cut < cuts; cut++) {
            span share = ar_share(depth, cut, cuts);
            if (blocks.count == 0 ||
                blocks.items[blocks.count - 1].segment_count == MOST_SEGMENTS ||
                blocks.items[blocks.count - 1].depth + share.count > BLOCK_DEPTH)
                AR_APPEND(pass->scope, blocks, (product_block){.first = kernel->depth});
            product_block *block = &blocks.items[blocks.count - 1];
            block->segments[block->segment_count++] =
                (product_segment){operand_of(pass->loop, value),
                                  share.first * pass->compiled->real_bytes, share.count};
            block->depth += share.count;
            kernel->depth += share.count;
        }
    }
    kernel->blocks = blocks.items;
    kernel->block_count = blocks.count;
}

static double count_matrix(compiler *pass, int64_t bytes, bool recurrent)
{
    loop_profile *profile = &pass->loop->profile;
    int64_t *total = recurrent ? &profile->recurrent_bytes : &profile->wide_bytes;
    *total = ar_plus(*total, bytes);
    return (double)bytes / sizeof(float) / multiply_adds_per_ns;
}

static double compile_product(compiler *pass, cpu_step *step, bool recurrent)
{
    const plan_result *results = step->plan->results.items;
    product_kernel *kernel = step->product = AR_NEW(pass->scope, product_kernel, 1);
    kernel->result_count = step->plan->results.count;
    kernel->lines = pass->loop->values[results[0].value].lines;
    for (int i = 0; i < kernel->result_count; i++) {
        kernel->results[i] = operand_of(pass->loop, results[i].value);
        kernel->addends[i] = operand_of(pass->loop, results[i].addend);
    }
    divide_depth(pass, step->plan, kernel);
    int64_t bytes =
        ar_times(ar_times(kernel->lines, kernel->result_count), ar_panel_bytes(kernel->depth));
    step->panels = reserve_prepared(pass, &results[0].matrix, bytes);
    return count_matrix(pass, bytes, recurrent);
}

static double compile_sum(compiler *pass, cpu_step *step)
{
    int64_t bytes = pass->compiled->real_bytes;
    for (int i = 0; i < step->plan->reads.count; i++)
        bytes = ar_times(bytes, pass->loop->plan->values.items[step->plan->reads.items[i]].width);
    step->partial_offset = pass->loop->partial_bytes;
    pass->loop->partial_bytes = ar_plus(step->partial_offset, ar_round_up(bytes, LINE));
    return count_matrix(pass, bytes, false);
}

static void compile_step(compiler *pass, cpu_step *step, bool recurrent)
{
    const plan_step *planned = step->plan;
    const int_list *moved = planned->writes.count ? &planned->writes : &planned->reads;
    double ns = (double)pass->loop->values[moved->items[0]].lines * ns_per_line;
    if (planned->kind == STEP_FUSED)
        ns = compile_fused(pass, step);
    else if (planned->kind == STEP_PRODUCT)
        ns = compile_product(pass, step, recurrent);
    else if (ar_step_sums(planned))
        ns = compile_sum(pass, step);
    pass->loop->profile.token_ns += ns;
    pass->loop->profile.recurrent_token_ns += recurrent ? ns : 0;
}

static void list_saved_values(compiler *pass)
{
    const plan_loop *planned = pass->loop->plan;
    int_list *lists = pass->loop->saved_values =
        AR_NEW(pass->scope, int_list, planned->stages.count);
    bool *is_listed = AR_NEW(pass->scope, bool, planned->values.count);
    for (int i = 0; i < planned->stages.count; i++) {
        const plan_stage *stage = &planned->stages.items[i];
        for (int s = stage->first_step; s < stage->end_step; s++) {
            const plan_step *step = &planned->steps.items[s];
            for (int j = 0; j < step->reads.count + step->writes.count; j++) {
                int value = j < step->reads.count ? step->reads.items[j]
                                                  : step->writes.items[j - step->reads.count];
                if (planned->values.items[value].place == PLACE_TOKENS && !is_listed[value])
                    AR_APPEND(pass->scope, lists[i], value);
                is_listed[value] = true;
            }
        }
    }
}

static void compile_loop(compiler *pass, const plan_loop *planned)
{
    cpu_loop *loop = pass->loop;
    loop->plan = planned;
    loop->values = AR_NEW(pass->scope, cpu_value, planned->values.count);
    loop->steps = AR_NEW(pass->scope, cpu_step, planned->steps.count);
    pass->last_use = AR_NEW(pass->scope, int, planned->values.count);
    pass->uses = AR_NEW(pass->scope, int, planned->values.count);
    for (int v = 0; v < planned->values.count; v++)
        loop->values[v] = lay_out_value(pass, &planned->values.items[v]);
    for (int s = 0; s < planned->steps.count; s++)
        loop->steps[s].plan = &planned->steps.items[s];
    for (int i = 0; i < planned->stages.count; i++) {
        const plan_stage *stage = &planned->stages.items[i];
        for (int s = stage->first_step; s < stage->end_step; s++)
            compile_step(pass, &loop->steps[s], stage->recurrent);
    }
    list_saved_values(pass);
    ar_place_barriers(pass->scope, loop);
}

static void profile_scan(scan_profile *scan, const loop_profile *loop)
{
    loop_profile *most = &scan->heaviest;
    most->token_ns = loop->token_ns > most->token_ns ? loop->token_ns : most->token_ns;
    most->recurrent_bytes = ar_max(most->recurrent_bytes, loop->recurrent_bytes);
    most->wide_bytes = ar_max(most->wide_bytes, loop->wide_bytes);
}

static void compile_wave(compiler *pass, const plan_wave *wave)
{
    for (int t = 0; t < wave->count; t++) {
        const plan_loop *planned = wave->items[t].loop;
        if (!planned)
            continue;
        pass->loop = &pass->compiled->loops[wave->items[t].id];
        compile_loop(pass, planned);
        scan_profile *scan = &pass->compiled->scans[planned->scan->id];
        profile_scan(scan, &pass->loop->profile);
        int abreast = 0;
        for (int other = 0; other <= t; other++) {
            const cpu_loop *beside = &pass->compiled->loops[wave->items[other].id];
            abreast += beside->plan && beside->plan->scan == planned->scan &&
                       beside->profile.recurrent_token_ns > 0;
        }
        scan->abreast = (int)ar_max(scan->abreast, abreast);
    }
}

executable *ar_cpu_compile(anyrnn_device *device, ar_scope *scope, const plan *of)
{
    const cpu_device *cpu = device->state;
    anyrnn_type real = ar_arithmetic_type(of->graph->type);
    executable *compiled = AR_NEW(scope, executable, 1);
    *compiled = (executable){of,
                             cpu,
                             real == ANYRNN_FLOAT64 ? cpu->isa->float64 : cpu->isa->float32,
                             ar_type_bytes(real),
                             AR_NEW(scope, cpu_loop, of->task_count),
                             .scans = AR_NEW(scope, scan_profile, of->graph->scans.count),
                             .trials = AR_NEW(scope, team_trials, PART_COUNT)};
    compiler pass = {.scope = scope, .compiled = compiled};
    for (pass.part = PART_SETUP; pass.part < PART_COUNT; pass.part++)
        for (int w = 0; w < of->parts[pass.part].count; w++)
            compile_wave(&pass, &of->parts[pass.part].items[w]);
    return compiled;
}
