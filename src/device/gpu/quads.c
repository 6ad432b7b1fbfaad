/* quads.c: prints the products within a recurrence, and their packing, for OpenCL. See
 * recurrent.cl. */
#include "device/gpu/printer.h"

static int64_t width_of(const printer *out, int value)
{
    return out->build->values[value].width;
}

/* Returns its number. `pitch` is that of the terms. */
static int declare_product(printer *out, const resident_product *product, int64_t pitch)
{
    const gpu_layout *layout = &out->kernel->layout;
    product_tiling tiling = product->tiling;
    int64_t width = width_of(out, product->step->writes.items[0]);
    const struct {
        const char *name;
        int64_t value;
    } constants[] = {{"WIDTH", width},
                     {"SLICE", ar_slice_of(layout, width)},
                     {"QUADS", ar_depth_in_quads(out->build, product->step)},
                     {"PITCH", pitch},
                     {"ACROSS", tiling.across},
                     {"GROUPS", tiling.groups},
                     {"DOWN", tiling.down},
                     {"TILES", tiling.tiles},
                     {"BATCH", tiling.batch},
                     {"CHUNKS", tiling.chunks},
                     {"KEPT", tiling.kept},
                     {"PARTS", tiling.parts},
                     {"PLACE", out->product_bytes}};
    int number = out->names++;
    for (size_t i = 0; i < sizeof constants / sizeof *constants; i++)
        AR_PRINT(out, setup, "%s p%d_%s = %" PRId64, i ? "," : "enum {", number, constants[i].name,
                 constants[i].value);
    const char *packed = ar_argument(out, (gpu_view){product->packed}, ACCESS_READ);
    AR_PRINT(out, setup, " };\nPRODUCT(p%d, %s);\n", number, packed);
    out->product_bytes += tiling.parts * ar_part_bytes(out->build, layout, tiling);
    return number;
}

static void print_terms(printer *out, const plan_step *step, const char *condition, const char *row)
{
    for (int64_t t = 0, start = 0; t < step->terms.count; t++) {
        int value = step->terms.items[t].value;
        int name = ar_obtain(out, value);
        int columns = ar_columns(out, width_of(out, value));
        AR_PRINT(out, body, "if (%s)\nPUT_TERM(%s + %" PRId64 ", v%d, c%d);\n", condition, row,
                 start, name, columns);
        start += ar_round_up(width_of(out, value), 4);
    }
}

static const char *stored_terms(printer *out, const resident_product *product, access_kind kind,
                                const char *row)
{
    return ar_format(out->scope, "STORED_TERMS(%s, %s, %s, %d, %" PRId64 "L)",
                     ar_argument(out, product->terms, kind), out->step, row, product->layout.rows,
                     product->terms.pitch);
}

void ar_print_stored_terms(printer *out, const resident_product *product)
{
    ar_flush_reductions(out);
    print_terms(out, product->step, "t.is_real", stored_terms(out, product, ACCESS_WRITE, "t.row"));
}

int ar_print_quad_product(printer *out, const resident_product *product)
{
    if (!out->kernel->is_resident) {
        int number = declare_product(out, product, product->terms.pitch);
        AR_PRINT(out, body,
                 "}\nsync_block();\n"
                 "MULTIPLY(p%d, GLOBAL, %s, %s >= in.scan.first_step, false);\nif (at.works) {\n",
                 number, stored_terms(out, product, ACCESS_READ, "first"), out->step);
        return number;
    }
    int64_t pitch = 4 * ar_depth_in_quads(out->build, product->step);
    int64_t bytes =
        out->kernel->layout.rows * pitch * ar_type_bytes(out->build->work->program->real);
    int mailbox = ar_add_mailbox(out, 1, 1, bytes, bytes);
    int number = declare_product(out, product, pitch);
    print_terms(out, product->step, "true",
                ar_format(out->scope, "OUTBOX(m%d) + at.row * %" PRId64, mailbox, pitch));
    ar_print_delivery(out, mailbox,
                      ar_format(out->scope,
                                "WAIT(m%d);\nMULTIPLY(p%d, SHARED, m%d, true, step & 1);\n",
                                mailbox, number, mailbox));
    return number;
}

void ar_print_quad_pieces(printer *out, const gpu_layout *team, const resident_product *product)
{
    const plan_step *step = product->step;
    product_tiling tiling = product->tiling;
    gpu_layout *layout = &out->kernel->layout;
    int64_t width = width_of(out, step->writes.items[0]);
    int number = out->names++;
    AR_PRINT(out, setup, "const packing by%d = {%" PRId64 ", %d, %d, %d, %d};\n", number,
             ar_slice_of(team, width), tiling.across, tiling.down, tiling.tiles, tiling.chunks);
    const char *packed = ar_argument(out, (gpu_view){product->packed}, ACCESS_WRITE);
    for (int r = 0; r < step->results.count; r++) {
        for (int64_t t = 0, quad = 0; t < step->terms.count; t++) {
            int64_t depth = width_of(out, step->terms.items[t].value);
            matrix_piece piece = ar_matrix_piece(step, r, (int)t);
            const char *array = ar_argument(out, piece.corner, ACCESS_READ);
            AR_PRINT(out, body,
                     "case %d: pack(by%d, %s, %d, %" PRId64 ", TYPE_%s, %s, %" PRId64 ", %" PRId64
                     ", %" PRId64 ", %" PRId64 ", share, shares); break;\n",
                     layout->members++, number, packed, r, quad,
                     ar_kernel_type(ar_view_type(out->build, piece.corner)), array, width, depth,
                     piece.output_stride, piece.depth_stride);
            layout->teams =
                ar_max(layout->teams, ar_divide_up(width * depth, 4 * (int64_t)layout->threads));
            quad += ar_divide_up(depth, 4);
        }
    }
}
