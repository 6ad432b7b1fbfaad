/* arithmetic.inc: runs a fused kernel's instructions. */

INLINE vec truth(mask condition)
{
    return (vec)(condition & (mask)splat(1));
}

INLINE mask is_nan(vec x)
{
    return ~(x <= splat(INFINITY));
}

INLINE vec larger(vec a, vec b)
{
    return choose((a >= b) | is_nan(a), a, b);
}

/* The rare functions come from the C library. */
static vec lane_by_lane(int function, vec a, vec b)
{
    for (int lane = 0; lane < LANES; lane++) {
        if (function == ANYRNN_SIN)
            a[lane] = BY_TYPE(sinf, sin)(a[lane]);
        else if (function == ANYRNN_COS)
            a[lane] = BY_TYPE(cosf, cos)(a[lane]);
        else if (function == ANYRNN_ATAN)
            a[lane] = BY_TYPE(atanf, atan)(a[lane]);
        else if (function == ANYRNN_ERF)
            a[lane] = BY_TYPE(erff, erf)(a[lane]);
        else if (function == ANYRNN_FLOOR)
            a[lane] = BY_TYPE(floorf, floor)(a[lane]);
        else
            a[lane] = BY_TYPE(powf, pow)(a[lane], b[lane]);
    }
    return a;
}

/* Every elementwise function, as an expression in a, b and c. */
#define ELEMENTWISE(X)                                                                             \
    X(FN_COPY, a)                                                                                  \
    X(FN_SELECT, choose(a == splat(0), c, b))                                                      \
    X(FN_MULTIPLY_ADD, multiply_add(a, b, c))                                                      \
    X(FN_TANH_GRADIENT, multiply_add(-b, b, splat(1)) * a)                                         \
    X(FN_SIGMOID_GRADIENT, multiply_add(-b, b, b) * a)                                             \
    X(FN_RELU_GRADIENT, choose(b <= splat(0), splat(0), a))                                        \
    X(ANYRNN_NEGATE, -a)                                                                           \
    X(ANYRNN_ABS, (vec)((bits)a << 1 >> 1))                                                        \
    X(ANYRNN_SQRT, square_root(a))                                                                 \
    X(ANYRNN_EXP, vector_exp(a))                                                                   \
    X(ANYRNN_EXPM1, vector_expm1(a))                                                               \
    X(ANYRNN_LOG, vector_log(a))                                                                   \
    X(ANYRNN_LOG1P, vector_log1p(a))                                                               \
    X(ANYRNN_TANH, vector_tanh(a))                                                                 \
    X(ANYRNN_SIGMOID, vector_sigmoid(a))                                                           \
    X(ANYRNN_RELU, at_least(splat(0), a))                                                          \
    X(ANYRNN_ADD, a + b)                                                                           \
    X(ANYRNN_SUBTRACT, a - b)                                                                      \
    X(ANYRNN_MULTIPLY, (a * b))                                                                    \
    X(ANYRNN_DIVIDE, a / b)                                                                        \
    X(ANYRNN_MINIMUM, -larger(-a, -b))                                                             \
    X(ANYRNN_MAXIMUM, larger(a, b))                                                                \
    X(ANYRNN_LESS, truth(a < b))                                                                   \
    X(ANYRNN_LESS_EQUAL, truth(a <= b))                                                            \
    X(ANYRNN_EQUAL, truth(a == b))

typedef vec vector_function(vec a, vec b, vec c, int rare);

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
                store(out, v, function(load(a, v), load(b, v), load(c, v), instruction->function));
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
    INLINE vec evaluate_##name(vec a, vec b, vec c, int rare)                                      \
    {                                                                                              \
        (void)b, (void)c, (void)rare;                                                              \
        return expression;                                                                         \
    }                                                                                              \
    static void run_##name(const vector_instruction *instruction, const cpu_frame *frame,          \
                           int64_t rows, span lines)                                               \
    {                                                                                              \
        map_rows(evaluate_##name, instruction, frame, rows, lines);                                \
    }
ELEMENTWISE(DEFINE_ROUTINE)
DEFINE_ROUTINE(rare, lane_by_lane(rare, a, b))

INLINE vec merge(bool is_sum, vec a, vec b)
{
    return is_sum ? a + b : larger(a, b);
}

INLINE real merge_lanes(bool is_sum, vec all)
{
    real lanes[LANES];
    store(lanes, 0, all);
    UNROLLED
    for (int half = LANES / 2; half > 0; half /= 2) {
        UNROLLED
        for (int i = 0; i < half; i++) {
            real other = lanes[i + half];
            lanes[i] = is_sum                             ? lanes[i] + other
                       : other > lanes[i] || isnan(other) ? other
                                                          : lanes[i];
        }
    }
    return lanes[0];
}

INLINE real reduce_row(bool is_sum, const real *row, int64_t width)
{
    enum { CHAINS = 4 }; /* hides the latency of an addition */
    const vec neutral = splat(is_sum ? 0 : -INFINITY);
    vec partial[CHAINS] = {neutral, neutral, neutral, neutral};
    int64_t done = 0;
    for (; done + CHAINS * LANES <= width; done += CHAINS * LANES) {
        UNROLLED
        for (int v = 0; v < CHAINS; v++)
            partial[v] = merge(is_sum, partial[v], load(row + done, v));
    }
    vec all =
        merge(is_sum, merge(is_sum, partial[0], partial[1]), merge(is_sum, partial[2], partial[3]));
    vec lane_numbers = {0};
    for (int lane = 0; lane < LANES; lane++)
        lane_numbers[lane] = (real)lane;
    for (; done < width; done += LANES) {
        mask is_inside = lane_numbers < splat((real)(width - done));
        all = merge(is_sum, all, choose(is_inside, load(row + done, 0), neutral));
    }

    return merge_lanes(is_sum, all);
}

/* Halving a long row keeps the rounding error from growing with its width. */
static real sum_row(const real *row, int64_t width)
{
    enum { LONGEST_PLAIN_SUM = 1024 };
    if (width <= LONGEST_PLAIN_SUM)
        return reduce_row(true, row, width);
    int64_t half = ar_round_up(width / 2, LINE_REALS);
    return sum_row(row, half) + sum_row(row + half, width - half);
}

static void mix_columns(const vector_instruction *instruction, const cpu_frame *frame, int64_t rows,
                        span lines)
{
    (void)lines; /* always all of them */
    const operand *operands = instruction->operands;
    size_t bytes = (size_t)instruction->width * sizeof(real);
    size_t first_bytes = (size_t)instruction->first_width * sizeof(real);
    for (int64_t row = 0; row < rows; row++) {
        char *out = ar_address(frame, &instruction->result) + row * instruction->result.stride;
        const real *a = (const real *)(ar_address(frame, &operands[0]) + row * operands[0].stride);
        if (instruction->function == FN_SUM) {
            fill_line(out, sum_row(a, instruction->first_width));
        } else if (instruction->function == FN_MAX) {
            fill_line(out, reduce_row(false, a, instruction->first_width));
        } else if (instruction->function == FN_JOIN) {
            memcpy(out, a, first_bytes);
            memcpy(out + first_bytes, ar_address(frame, &operands[1]) + row * operands[1].stride,
                   bytes - first_bytes);
        } else if (instruction->width == 1) {
            fill_line(out, a[instruction->start]);
        } else {
            memcpy(out, a + instruction->start, bytes);
        }
    }
}

#define ROUTINE_CASE(name, expression)                                                             \
    case name:                                                                                     \
        return run_##name;

static instruction_routine *routine_for(int function)
{
    switch (function) {
        ELEMENTWISE(ROUTINE_CASE)
    default:
        return ar_mixes_columns(function) ? mix_columns : run_rare;
    }
}

static void fuse(const fused_kernel *kernel, const cpu_frame *frame, span rows, team_seat seat)
{
    cpu_frame tile = {.origins = frame->origins};
    for (int64_t done = 0; done < rows.count; done += kernel->tile_rows) {
        UNROLLED
        for (int place = PLACE_REGISTER + 1; place < PLACE_COUNT; place++)
            tile.rows[place] = frame->rows[place] + rows.first + done;
        int64_t count = ar_min(kernel->tile_rows, rows.count - done);
        const vector_instruction *end = kernel->instructions + kernel->count;
        for (const vector_instruction *each = kernel->instructions; each < end; each++) {
            span lines = ar_own_lines(each->lines, seat);
            if (lines.count > 0)
                each->run(each, &tile, count, lines);
        }
    }
}
