/* prepare.c: packs the matrices and pads the uniform rows of a loop before it runs. */
#include "device/cpu/run.h"

static void pack_matrices(const cpu_run *run, const cpu_loop *loop, const cpu_step *step,
                          char *panels, team_seat seat)
{
    const product_kernel *kernel = step->product;
    const plan_value *values = loop->plan->values.items;
    int64_t width = values[step->plan->results.items[0].value].width;
    span columns = ar_own_columns(run->compiled, width, seat);
    int64_t first_panel = ar_own_lines(kernel->lines, seat).first * kernel->result_count;
    for (int r = 0; r < kernel->result_count && columns.count > 0; r++) {
        const plan_result *result = &step->plan->results.items[r];
        plan_array matrix = result->matrix;

        matrix_packing packing = {
            .panel = panels + (first_panel + r) * ar_panel_bytes(kernel->depth),
            .panel_step = kernel->result_count * ar_panel_bytes(kernel->depth),
            .type = ar_array_type(run, &matrix),
            .width = columns.count,
            .depth_stride = result->transposed ? 1 : matrix.pitch,
            .width_stride = result->transposed ? matrix.pitch : 1,
            .fills_line = width == 1};
        for (int t = 0; t < step->plan->terms.count; t++) {
            plan_term term = step->plan->terms.items[t];
            packing.corner = ar_matrix_corner(run, result, term.depth, columns.first);
            packing.depth = values[term.value].width;
            run->compiled->kernels->pack(&packing);
            packing.panel += packing.depth * LINE;
        }
    }
}

static void pad_uniform(const cpu_run *run, const plan_value *value, char *row)
{
    run->compiled->kernels->load(&(row_transfer){.rows = row,
                                                 .array = ar_element_at(run, &value->array, 0, 0),
                                                 .type = ar_array_type(run, &value->array),
                                                 .positions = &(int64_t){0},
                                                 .count = 1,
                                                 .width = value->width,
                                                 .fills_line = value->width == 1,
                                                 .number = value->array.number});
}

void ar_prepare(const cpu_run *run, const plan_task *task, bool constants, team_seat seat)
{
    const cpu_loop *loop = &run->compiled->loops[task->id];
    const task_schedule *schedule = &run->tasks[task->id];
    for (int v = seat.member; v < loop->plan->values.count; v += seat.members) {
        const plan_value *value = &loop->plan->values.items[v];
        prepared row = loop->values[v].row;
        if (value->place == PLACE_UNIFORM && row.is_constant == constants &&
            (constants || ar_is_wanted(run, value->wanted)))
            pad_uniform(run, value, ar_prepared_at(run, schedule, row));
    }
    for (int s = 0; s < loop->plan->steps.count; s++) {
        const cpu_step *step = &loop->steps[s];
        if (step->product && step->panels.is_constant == constants &&
            (constants ||
             (ar_is_wanted(run, step->plan->wanted) && !ar_skips_packing(run, schedule, step))))
            pack_matrices(run, loop, step, ar_prepared_at(run, schedule, step->panels), seat);
    }
}
