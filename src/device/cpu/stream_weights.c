/* stream_weights.c: packs a stream's matrices into panels of float32, float16 or int8. */
#include "base/types.h"
#include "device/cpu/stream.h"

#include <float.h>
#include <math.h>

float ar_constant_at(const plan *of, const char *const *arrays, const plan_array *array,
                     int64_t row, int64_t column)
{
    if (array->buffer == NONE)
        return (float)array->number;
    return (float)ar_load(arrays[array->buffer], of->buffers.items[array->buffer].type,
                          (array->row + row) * array->pitch + array->column + column);
}

static float weight_at(const matrix_part *part, const plan_result *result, int64_t depth,
                       int64_t column)
{
    plan_array whole = result->matrix;
    column += whole.column;
    whole.column = 0;
    depth += part->first;
    return ar_constant_at(part->plan, part->arrays, &whole, result->transposed ? column : depth,
                          result->transposed ? depth : column);
}

stream_product ar_size_product(const stream_program *program, const matrix_part *part)
{
    int64_t panel_lines = program->kernels->panel_lines;
    int64_t lead_depth = part->lead ? part->lead->depth : 0;
    int64_t column_bytes = program->weights == ANYRNN_INT8
                               ? ar_round_up(part->depth, 2) + 2 * (int64_t)sizeof(float)
                               : (lead_depth + part->depth) * ar_type_bytes(program->weights);
    int64_t lines = ar_float_lines(part->width) * part->step->results.count;
    return (stream_product){.panel_count = ar_divide_up(lines, panel_lines),
                            .panel_bytes = column_bytes * panel_lines * LINE_FLOATS,
                            .depth = part->depth,
                            .lead_depth = lead_depth};
}

/* Trained weights are larger for some inputs than for others, and those would set every scale. So
 * each input's root mean square moves from the matrix to the term, which has bits to spare. */
const float *ar_balance_depths(ar_scope *scope, const matrix_part *part)
{
    float *factors = AR_NEW(scope, float, ar_round_up(part->depth, LINE_FLOATS));
    const plan_result *results = part->step->results.items;
    int count = part->step->results.count;
    for (int64_t k = 0; k < part->depth; k++) {
        double squares = 0;
        for (int r = 0; r < count; r++) {
            for (int64_t column = 0; column < part->width; column++) {
                double weight = weight_at(part, &results[r], k, column);
                squares += weight * weight;
            }
        }
        factors[k] = (float)sqrt(squares / (double)(count * part->width));
    }
    return factors;
}

/* The weights of one column of the result, and their place among a panel's columns. */
typedef struct packed_column {
    const matrix_part *part;
    const plan_result *result;
    int64_t column;
    char *panel;
    int64_t place, places;
} packed_column;

static void check_column(ar_scope *scope, anyrnn_type weights, const packed_column *of)
{
    const float most = weights == ANYRNN_FLOAT16 ? 65504 : FLT_MAX;
    for (int64_t k = 0; k < of->part->depth; k++) {
        float weight = weight_at(of->part, of->result, k, of->column);
        if (fabsf(weight) <= most)
            continue;
        const plan *planned = of->part->plan;
        int buffer = of->result->matrix.buffer;
        bool is_named = buffer != NONE && planned->buffers.items[buffer].home == HOME_VARIABLE;
        AR_RAISE(scope, ANYRNN_INVALID_ARGUMENT, "%s holds %g, expected %g to %g: weights is %s",
                 is_named
                     ? planned->graph->variables.items[planned->buffers.items[buffer].index]->name
                     : "a matrix made from the parameters",
                 (double)weight, (double)-most, (double)most, ar_type_name(weights));
    }
}

static double balanced_weight(const packed_column *of, const float *factors, int64_t k)
{
    return factors[k] > 0 ? (double)weight_at(of->part, of->result, k, of->column) / factors[k] : 0;
}

/* The 256 integers span the column's own range. */
static void pack_int8(const packed_column *of, const float *factors, int64_t paired)
{
    int64_t depth = of->part->depth;
    double low = INFINITY;
    double high = -INFINITY;
    for (int64_t k = 0; k < depth; k++) {
        double weight = balanced_weight(of, factors, k);
        low = weight < low ? weight : low;
        high = weight > high ? weight : high;
    }
    double scale = (high - low) / 255;
    int8_t *integers = (int8_t *)of->panel + of->place / paired * paired * 2 + of->place % paired;
    for (int64_t k = 0; k < depth && scale > 0; k++) {
        int level = (int)((balanced_weight(of, factors, k) - low) / scale + 0.5);
        integers[k / 2 * 2 * of->places + k % 2 * paired] = (int8_t)(level - 128);
    }
    float *scales = (float *)(of->panel + ar_round_up(depth, 2) * of->places);
    scales[of->place] = (float)scale;
    scales[of->places + of->place] = (float)(low + 128 * scale);
}

static void pack_column(ar_scope *scope, const stream_program *program, const packed_column *of,
                        const float *factors)
{
    if (program->weights != ANYRNN_FLOAT32)
        check_column(scope, program->weights, of);
    if (program->weights == ANYRNN_INT8)
        pack_int8(of, factors, program->kernels->paired_columns);
    else
        for (int64_t k = 0; k < of->part->depth; k++)
            ar_store(of->panel, program->weights, k * of->places + of->place,
                     weight_at(of->part, of->result, k, of->column));
}

/* The results' lines follow one another. A result of width 1 fills its line. */
void ar_pack_product(ar_scope *scope, const stream_program *program, const matrix_part *part,
                     const float *factors, char *panels)
{
    stream_product sized = ar_size_product(program, part);
    memset(panels, 0, (size_t)(sized.panel_count * sized.panel_bytes));
    int64_t places = (int64_t)program->kernels->panel_lines * LINE_FLOATS;
    bool fills_line = part->width == 1;
    for (int r = 0; r < part->step->results.count; r++) {
        for (int64_t i = 0; i < (fills_line ? LINE_FLOATS : part->width); i++) {
            int64_t place = r * ar_round_up(part->width, LINE_FLOATS) + i;
            packed_column column = {part,
                                    &part->step->results.items[r],
                                    fills_line ? 0 : i,
                                    panels + place / places * sized.panel_bytes,
                                    place % places,
                                    places};
            if (part->lead) {
                packed_column lead = column;
                lead.part = part->lead;
                lead.result = &part->lead->step->results.items[r];
                pack_column(scope, program, &lead, factors);
                column.panel += sized.lead_depth * places * ar_type_bytes(program->weights);
            }
            pack_column(scope, program, &column, factors);
        }
    }
}
