/* stream_run.c: takes a block of steps through a stream's actions. Calls nothing that could wait.
 */
#include "device/cpu/isa.h"

#include <string.h>

void ar_load_link(const stream_link *link, char *memory, int64_t step, const float *row)
{
    float *to = (float *)(memory + ar_row_offset(&link->place, step));
    if (!row) {
        memset(to, 0, (size_t)(ar_float_lines(link->width) * LINE));
    } else if (link->width > 1) {
        memcpy(to, row + link->column, (size_t)link->width * sizeof *to);
    } else {
        float number = row[link->column];
        for (int i = 0; i < LINE_FLOATS; i++)
            to[i] = number;
    }
}

void ar_store_link(const stream_link *link, const char *memory, int64_t step, float *row)
{
    memcpy(row + link->column, memory + ar_row_offset(&link->place, step),
           (size_t)link->width * sizeof *row);
}

static void load_rows(stream_link link, char *memory, int64_t steps, const float *rows,
                      int64_t width)
{
    for (int64_t step = 0; step < steps; step++)
        ar_load_link(&link, memory, step, rows + step * width);
}

static void store_rows(stream_link link, const char *memory, int64_t steps, float *rows,
                       int64_t width)
{
    if (link.width == width && link.place.stride == width * (int64_t)sizeof *rows) {
        link.width *= steps; /* nothing lies between the rows on either side */
        steps = 1;
    }
    for (int64_t step = 0; step < steps; step++)
        ar_store_link(&link, memory, step, rows + step * width);
}

static void run_passes(const stream_program *program, char *memory, int64_t steps)
{
    for (int p = 0; p < program->passes.count; p++) {
        const stream_pass *pass = &program->passes.items[p];
        const stream_action *first = program->actions.items + pass->first;
        const stream_action *end = program->actions.items + pass->end;
        if (pass->is_whole)
            program->multiply->first_rows(first, memory, steps);
        else
            for (int64_t step = 0; step < steps; step++)
                for (const stream_action *action = first; action < end; action++)
                    action->run(action, memory, step);
    }
}

static void run_chunk(const stream_program *program, char *memory, int64_t steps,
                      const float *input, float *output)
{
    for (int i = 0; i < program->reads.count; i++)
        load_rows(program->reads.items[i], memory, steps, input, program->input_width);
    run_passes(program, memory, steps);
    for (int i = 0; output && i < program->writes.count; i++)
        store_rows(program->writes.items[i], memory, steps, output, program->output_width);
    for (int i = 0; i < program->states.count; i++) {
        const stream_place *state = &program->states.items[i].place;
        memcpy(memory + state->offset, memory + ar_row_offset(state, steps), (size_t)state->stride);
    }
}

void ar_run_stream(const stream_program *program, char *memory, int64_t steps, const float *input,
                   float *output)
{
    float_mode mode = ar_enter_kernel_mode();
    for (int64_t done = 0; done < steps; done += STREAM_CHUNK)
        run_chunk(program, memory, ar_min(STREAM_CHUNK, steps - done),
                  input + done * program->input_width,
                  output ? output + done * program->output_width : NULL);
    ar_restore_float_mode(mode);
}

/* Touches every page of the memory, and rehearses so that those of the kernels are mapped too. That
 * writes no state's first row. */
void ar_start_stream(const stream_program *program, char *memory)
{
    enum { REHEARSED_STEPS = 5 }; /* a tile of rows, and a row left over */
    memset(memory, 0, (size_t)program->memory_bytes);
    memcpy(memory, program->constants, (size_t)program->constant_bytes);
    float_mode mode = ar_enter_kernel_mode();
    run_passes(program, memory, REHEARSED_STEPS);
    ar_restore_float_mode(mode);
}
