/* arithmetic.inc: runs a fused kernel's instructions. */

/* `function` is a constant here, so each gets a loop of its own without the unused operands. */
INLINE void map_rows(vector_function *function, const vector_instruction *instruction,
                     const cpu_frame *frame, int64_t rows, span lines)
{
    const operand *in = instruction->operands;
    char *out_row = ar_address(frame, &instruction->result) + lines.first * LINE;
    const char *a_row = ar_address(frame, &in[0]) + lines.first * in[0].advance;
    const char *b_row = ar_address(frame, &in[1]) + lines.first * in[1].advance;
    const char *c_row = ar_address(frame, &in[2]) + lines.first * in[2].advance;
    int64_t advances[] = {in[0].advance, in[1].advance, in[2].advance};
    for (;;) {
        char *out = out_row;
        const char *a = a_row;
        const char *b = b_row;
        const char *c = c_row;
        do {
            UNROLLED
            for (int v = 0; v < LINE_VECTORS; v++)
                store(out, v,
                      function(load(a, v), load(b, v), load(c, v), instruction->mix.function));
            a += advances[0];
            b += advances[1];
            c += advances[2];
            out += LINE;
        } while (out < out_row + lines.count * LINE);
        if (--rows == 0)
            return;
        out_row += instruction->result.stride;
        a_row += in[0].stride;
        b_row += in[1].stride;
        c_row += in[2].stride;
    }
}

#define DEFINE_ROUTINE(name, expression)                                                           \
    DEFINE_FUNCTION(name, expression)                                                              \
    static void run_##name(const vector_instruction *instruction, const cpu_frame *frame,          \
                           int64_t rows, span lines)                                               \
    {                                                                                              \
        map_rows(evaluate_##name, instruction, frame, rows, lines);                                \
    }
ELEMENTWISE(DEFINE_ROUTINE)
DEFINE_ROUTINE(rare, lane_by_lane(rare, a, b))

static void mix_columns(const vector_instruction *instruction, const cpu_frame *frame, int64_t rows,
                        span lines)
{
    (void)lines; /* always all of them */
    const operand *in = instruction->operands;
    for (int64_t row = 0; row < rows; row++)
        mix_row(&instruction->mix,
                ar_address(frame, &instruction->result) + row * instruction->result.stride,
                ar_address(frame, &in[0]) + row * in[0].stride,
                ar_address(frame, &in[1]) + row * in[1].stride);
}

static instruction_routine *routine_for(int function)
{
    switch (function) {
        ELEMENTWISE(ROUTINE_CASE)
    default:
        return ar_mixes_columns(function) ? mix_columns : run_rare;
    }
}

INLINE void fuse_tile(const fused_kernel *kernel, const cpu_frame *tile, int64_t rows,
                      team_seat seat)
{
    const vector_instruction *end = kernel->instructions + kernel->count;
    for (const vector_instruction *each = kernel->instructions; each < end; each++) {
        span lines = ar_own_lines(each->lines, seat);
        if (lines.count > 0)
            each->run(each, tile, rows, lines);
    }
}

static __attribute__((noinline)) void fuse_tiles(const fused_kernel *kernel, const cpu_frame *frame,
                                                 span rows, team_seat seat)
{
    cpu_frame tile = {.origins = frame->origins};
    for (int64_t done = 0; done < rows.count; done += kernel->tile_rows) {
        UNROLLED
        for (int place = PLACE_REGISTER + 1; place < PLACE_COUNT; place++)
            tile.rows[place] = frame->rows[place] + rows.first + done;
        fuse_tile(kernel, &tile, ar_min(kernel->tile_rows, rows.count - done), seat);
    }
}

/* A small cell's step is short enough to feel the setting up of tiles. */
static void fuse(const fused_kernel *kernel, const cpu_frame *frame, span rows, team_seat seat)
{
    if (rows.first == 0 && rows.count == 1 && seat.members == 1)
        fuse_tile(kernel, frame, 1, (team_seat){0, 1});
    else
        fuse_tiles(kernel, frame, rows, seat);
}
