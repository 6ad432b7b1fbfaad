/* exchanges.c: prints what a team does together, reductions and resident products, and the kernel
 * that packs the matrices for those. See exchange.cuh and product.cuh. */
#include "device/gpu/printer.h"

int ar_add_mailbox(printer *out, int copies, int rows, int64_t filled, int64_t pitch)
{
    gpu_schedule schedule = out->kernel->layout.schedule;
    copies = schedule == SCHEDULE_CLUSTER ? 2 : schedule == SCHEDULE_GRID ? 1 : copies;
    bool is_opencl = ar_is_opencl(out->build->work->program);
    int64_t bytes = ar_round_up(rows * pitch, is_opencl ? 32 : out->has_products ? CACHE_LINE : 16);
    AR_PRINT(out, setup,
             "MAILBOX(m%d, %" PRId64 ", %" PRId64 ", %d, %d, %" PRId64 ", %" PRId64 ");\n",
             out->mailboxes, out->mailbox_bytes, bytes, copies, rows, filled, pitch);
    out->mailbox_bytes += (is_opencl ? 0 : CACHE_LINE) + copies * bytes; /* with its bells */
    return out->mailboxes++;
}

void ar_print_delivery(printer *out, int mailbox, const char *wait)
{
    AR_PRINT(out, body, "}\nPOST(m%d);\n", mailbox);
    if (out->kernel->is_resident && !out->lull.has_passed) {
        out->lull.has_passed = true;
        out->lull.before = out->body;
        out->body = (source_text){0};
    }
    AR_PRINT(out, body, "%sif (at.works) {\n", wait);
}

/* How many lanes can merge their parts without a mailbox. OpenCL promises no warps. */
static int warp_of(const printer *out)
{
    return ar_is_opencl(out->build->work->program) ? 1 : WARP;
}

bool ar_reductions_exchange(const printer *out)
{
    return out->kernel->layout.members > 1 || out->kernel->layout.lanes > warp_of(out);
}

int ar_sum_beside(const printer *out, const gpu_value *spread)
{
    for (int i = 0;; i++) {
        const plan_instruction *each = &out->build->values[out->reductions.items[i]].instruction;
        if (each->function == FN_SUM && each->operands[0] == spread->instruction.operands[0])
            return i;
    }
}

static void print_merge(printer *out, int mailbox, int reduction)
{
    const gpu_value *values = out->build->values;
    const gpu_value *value = &values[out->reductions.items[reduction]];
    if (value->instruction.function != FN_SPREAD) {
        AR_PRINT(out, body, "MERGE_PARTS(by_%s, v%d, m%d, %d);\n",
                 ar_function_name(value->instruction.function), value->name, mailbox, reduction);
        return;
    }
    int sum = ar_sum_beside(out, value);
    int columns = ar_columns(out, values[value->instruction.operands[0]].width);
    AR_PRINT(out, body, "MERGE_SPREADS(v%d, m%d, %d, v%d, %d, c%d);\n", value->name, mailbox,
             reduction, values[out->reductions.items[sum]].name, sum, columns);
}

static void exchange_parts(printer *out, int_list reductions)
{
    const gpu_layout *layout = &out->kernel->layout;
    gpu_value *values = out->build->values;
    int64_t bytes = (int64_t)reductions.count * layout->rows * layout->members *
                    ar_divide_up(layout->lanes, warp_of(out)) *
                    ar_type_bytes(out->build->work->program->real);
    int mailbox = ar_add_mailbox(out, 2, 1, bytes, bytes);
    for (int i = 0; i < reductions.count; i++)
        AR_PRINT(out, body, "PUT_PART(m%d, %d, v%d);\n", mailbox, i,
                 values[reductions.items[i]].name);
    ar_print_delivery(out, mailbox, ar_format(out->scope, "WAIT(m%d);\n", mailbox));
    for (int i = 0; i < reductions.count; i++) {
        values[reductions.items[i]].is_early &= !out->lull.has_passed;
        print_merge(out, mailbox, i);
    }
}

void ar_flush_reductions(printer *out)
{
    if (out->reductions.count > 0 && ar_reductions_exchange(out))
        exchange_parts(out, out->reductions);
    for (int i = 0; i < out->reductions.count; i++)
        ar_print_copies(out, out->reductions.items[i]);
    out->reductions.count = 0;
}

static const char *operand_type(const gpu_program *program)
{
    bool is_tf32 = program->operand == ANYRNN_FLOAT32 && ar_uses_tensor_cores(program);
    return is_tf32 ? "tf32" : ar_kernel_type(program->operand);
}

static void declare_product(printer *out, int number, const resident_product *product,
                            product_sizes sizes)
{
    const gpu_program *program = out->build->work->program;
    product_tiling tiling = product->tiling;
    AR_PRINT(out, setup,
             "struct S%d { enum { RESULTS = %" PRId64 ", WIDTH = %" PRId64 ", SLICE = %" PRId64
             ", DEPTH_BYTES = %" PRId64 ", TERM_PITCH = %" PRId64 ",\n",
             number, sizes.results, sizes.width, sizes.slice, sizes.depth_bytes, sizes.term_pitch);
    AR_PRINT(out, setup,
             "ACROSS = %d, DOWN = %d, TILES = %d, CHUNKS = %d, KEPT = %d, BATCH = %d, EARLY_ROWS = "
             "%d,\n",
             tiling.across, tiling.down, tiling.tiles, tiling.chunks, tiling.kept, tiling.batch,
             sizes.early_rows);
    AR_PRINT(out, setup,
             "USES_TENSOR_CORES = %d, SUM_PITCH = %d,\nSUM_PLACE = L::MAILBOX_BYTES + %" PRId64
             ", SPARE_PLACE = SUM_PLACE + %" PRId64 " }; };\n",
             ar_uses_tensor_cores(program), sizes.sum_pitch, out->product_bytes, sizes.sum_bytes);
    const char *packed = ar_argument(out, (gpu_view){product->packed}, ACCESS_READ);
    AR_PRINT(out, setup, "const product<L, %s, S%d> p%d(%s, at);\n", operand_type(program), number,
             number, packed);
    out->product_bytes += sizes.sum_bytes + sizes.spare_bytes;
}

static void put_terms(printer *out, const plan_step *step, int mailbox, int64_t pitch)
{
    enum { MOST_TOGETHER = 4 };
    const gpu_program *program = out->build->work->program;
    const gpu_value *values = out->build->values;
    const plan_term *terms = step->terms.items;
    int64_t start = 0;
    for (int first = 0, end; first < step->terms.count; first = end) {
        int64_t width = values[terms[first].value].width;
        source_text names = {0};
        for (end = first; end < ar_min(step->terms.count, first + MOST_TOGETHER) &&
                          values[terms[end].value].width == width;
             end++)
            ar_print(out->scope, &names, ", v%d", ar_obtain(out, terms[end].value));
        int columns = ar_columns(out, width);
        AR_PRINT(out, body, "PUT_TERMS(%s, m%d, at.row * %" PRId64 " + %" PRId64 ", c%d%s);\n",
                 operand_type(program), mailbox, pitch, start, columns, names.text);
        start += (end - first) * ar_padded_width(width) * ar_type_bytes(program->operand);
    }
}

/* Returns its number. */
static int print_warp_product(printer *out, const resident_product *product)
{
    const gpu_layout *layout = &out->kernel->layout;
    const plan_step *step = product->step;
    product_sizes sizes = ar_product_sizes(out->build, layout, product);
    int number = ar_add_mailbox(out, 1, layout->rows, sizes.depth_bytes, sizes.term_pitch);
    declare_product(out, number, product, sizes);

    put_terms(out, step, number, sizes.term_pitch);
    ar_print_delivery(out, number, ar_format(out->scope, "MULTIPLY(p%d, m%d);\n", number, number));
    return number;
}

void ar_print_product(printer *out, const resident_product *product)
{
    ar_flush_reductions(out);
    int number = ar_is_opencl(out->build->work->program) ? ar_print_quad_product(out, product)
                                                         : print_warp_product(out, product);
    for (int r = 0; r < product->step->results.count; r++) {
        int name = ar_name(out, product->first_result + r, &out->temporaries);
        int columns = ar_columns(out, out->build->values[product->first_result].width);
        AR_PRINT(out, body, "COLLECT(p%d, v%d, %d, c%d);\n", number, name, r, columns);
    }
}

/* ---- Packing. The blocks take turns over the pieces, one for each result and term. */

matrix_piece ar_matrix_piece(const plan_step *product, int result, int term)
{
    const plan_result *of = &product->results.items[result];
    int64_t output_stride = of->transposed ? of->matrix.pitch : 1;
    int64_t depth_stride = of->transposed ? 1 : of->matrix.pitch;
    int64_t offset =
        of->matrix.column * output_stride + product->terms.items[term].depth * depth_stride;
    return (matrix_piece){{of->matrix.buffer, offset}, output_stride, depth_stride};
}

static void print_pieces(printer *out, const gpu_layout *team, const resident_product *product)
{
    const loop_builder *build = out->build;
    const plan_step *step = product->step;
    gpu_layout *layout = &out->kernel->layout;
    product_sizes sizes = ar_product_sizes(build, team, product);
    int64_t outputs = team->members * sizes.slice;
    const char *packed = ar_argument(out, (gpu_view){product->packed}, ACCESS_WRITE);
    for (int r = 0; r < step->results.count; r++) {
        int64_t start = r * outputs * sizes.depth_bytes;
        for (int t = 0; t < step->terms.count; t++) {
            int64_t depth = build->values[step->terms.items[t].value].width;
            int64_t bytes = ar_padded_width(depth) * ar_type_bytes(build->work->program->operand);
            matrix_piece piece = ar_matrix_piece(step, r, t);
            const char *array = ar_argument(out, piece.corner, ACCESS_READ);
            AR_PRINT(out, body,
                     "case %d: return pack<%s, %s, %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64
                     ", %" PRId64 ">(%s + %" PRId64 ", %" PRId64 ", %s, share, shares);\n",
                     layout->members++, operand_type(build->work->program),
                     ar_kernel_type(ar_view_type(build, piece.corner)), sizes.width, outputs, depth,
                     piece.output_stride, piece.depth_stride, packed, start, sizes.depth_bytes,
                     array);
            layout->teams =
                ar_max(layout->teams, ar_divide_up(outputs * bytes / 16, layout->threads));
            start += bytes;
        }
    }
}

void ar_print_packer(const loop_builder *build, const kernel_draft *draft)
{
    gpu_kernel *packer = draft->packer;
    *packer = (gpu_kernel){
        {.threads = build->work->program->target->utility_threads}, SPAN_FIXED, .is_packer = true};
    printer out = {build, build->scope, packer};
    const gpu_section *section = draft->finishing ? draft->finishing : draft->section;
    for (int i = 0; i < section->items.count; i++)
        if (section->items.items[i].product && !section->items.items[i].only_stores_terms)
            (ar_is_opencl(build->work->program) ? ar_print_quad_pieces : print_pieces)(
                &out, &draft->kernel->layout, section->items.items[i].product);
    if (draft->offices != NONE) {
        const gpu_array *offices = &build->work->arrays.items[draft->offices];
        const char *array = ar_argument(&out, (gpu_view){draft->offices}, ACCESS_WRITE);
        AR_PRINT(&out, body, "case %d: return clear_offices(%s, %" PRId64 ", share, shares);\n",
                 packer->layout.members++, array, offices->rows * offices->pitch);
    }
    int pieces = packer->layout.members;
    packer->layout.teams =
        ar_min(packer->layout.teams,
               ar_divide_up(8 * (int64_t)build->work->program->target->processors, pieces));
    ar_finish_kernel(
        &out, ar_format(build->scope,
                        "%sconst i64 share = block_index() / %d, shares = block_count() / %d;\n"
                        "switch (block_index() %% %d) {\n%s}\n",
                        ar_text(out.setup), pieces, pieces, pieces, out.body.text));
}
