/* contraction.c: prints a contraction's loops as a kernel.
 *
 * An element of the result belongs to one thread, or to a few neighbours who take turns along one
 * level and then merge their parts in a fixed order. Level number n is the variable l<n>. */
#include "device/gpu/printer.h"
#include "graph/nest.h"

#include <stdlib.h>

/* Float sums start afresh this often, since a long one would lose digits. */
enum { TERMS_IN_A_SUBTOTAL = 256 };
/* Where an element has one term, finding its indices is most of the work. Neighbours share that. */
enum { VECTOR_OF_COPIES = 4 };

typedef struct nest_printer {
    printer out;
    const gpu_work *work;
    const plan_task *task;
    const nest *loops;
    int lanes, shared_level;
    int vector; /* neighbouring elements that a thread takes at once */
} nest_printer;

#define TEXT(at, ...) ar_format((at)->out.scope, __VA_ARGS__)

/* ---- Indices */

static const char *size_text(nest_printer *at, int64_t size)
{
    if (size >= 0)
        return TEXT(at, "(i64)%" PRId64, size);
    return TEXT(at, "(i64)%s", ar_argument(&at->out, (gpu_view){NONE, size}, ACCESS_SIZE));
}

/* Leaves out the levels from `end` on. */
static const char *linear_text(nest_printer *at, const linear *value, int end)
{
    const char *text = TEXT(at, "(i64)%" PRId64, value->rest.constant);
    for (int d = 0; d < MOST_SYMBOLS; d++)
        if (value->rest.of_dimension[d] != 0)
            text = TEXT(at, "%s + (i64)%" PRId64 " * %s", text, value->rest.of_dimension[d],
                        size_text(at, -1 - d));
    for (int level = 0; level < end; level++)
        if (value->of_level[level] != 0)
            text = TEXT(at, "%s + (i64)%" PRId64 " * l%d", text, value->of_level[level], level);
    return TEXT(at, "(%s)", text);
}

static const char *bound_text(nest_printer *at, const nest_limit *limit)
{
    return linear_text(at, &(linear){.rest = limit->bound}, 0);
}

/* Opens the loop over a thread's elements, and the block for one that exists and may have terms. */
static void print_element(nest_printer *at)
{
    const nest *loops = at->loops;
    const shape *result = &at->task->operation->shape;
    const char *type =
        ar_shape_is_fixed(result) && ar_product_of_fixed_sizes(result) <= INT32_MAX ? "u32" : "u64";
    AR_PRINT(&at->out, body, "%s rest = n;\n", type);
    for (int level = loops->rank - 1; level >= 0; level--) {
        const char *size = size_text(at, loops->sizes[level]);
        AR_PRINT(&at->out, body, "i64 l%d = rest %% (%s)%s;\nrest /= (%s)%s;\n", level, type, size,
                 type, size);
    }
    AR_PRINT(&at->out, body,
             "number results[VECTOR];\nUNROLLED\nfor (int i = 0; i < VECTOR; i++, l%d++) {\n"
             "number result = 0;\nbool is_reached = false;\nif (n < count",
             loops->rank - 1);
    for (int i = 0; i < loops->limits.count; i++) {
        const nest_limit *limit = &loops->limits.items[i];
        if (limit->level >= loops->rank)
            continue;
        const char *value = linear_text(at, &limit->value, loops->rank);
        AR_PRINT(&at->out, body, " && %s >= 0 && %s < %s", value, value, bound_text(at, limit));
    }
    AR_PRINT(&at->out, body, ") {\n");
}

static void print_loop(nest_printer *at, int level)
{
    const nest *loops = at->loops;
    if (loops->sizes[level] == 0)
        AR_PRINT(&at->out, body, "i64 high%d = 1L << 62, low%d = -high%d;\n", level, level, level);
    else
        AR_PRINT(&at->out, body, "i64 high%d = %s - 1, low%d = 0;\n", level,
                 size_text(at, loops->sizes[level]), level);
    for (int i = 0; i < loops->limits.count; i++) {
        const nest_limit *limit = &loops->limits.items[i];
        if (limit->level != level)
            continue;
        int64_t factor = limit->value.of_level[level];
        const char *below = linear_text(at, &limit->value, level);
        const char *above = TEXT(at, "%s - 1 - %s", bound_text(at, limit), below);
        AR_PRINT(&at->out, body,
                 "low%d = ar_integer_maximum(low%d, -ar_divide_down(%s, %lldL), true);\n"
                 "high%d = ar_integer_minimum(high%d, ar_divide_down(%s, %lldL), true);\n",
                 level, level, factor > 0 ? below : above, llabs(factor), level, level,
                 factor > 0 ? above : below, llabs(factor));
    }
    bool is_shared = level == at->shared_level;
    AR_PRINT(&at->out, body, "for (i64 l%d = low%d + %s; l%d <= high%d; l%d += %s) {\n", level,
             level, is_shared ? "lane" : "0", level, level, level, is_shared ? "LANES" : "1");
}

/* ---- Terms */

static const char *integer_type_text(anyrnn_type type)
{
    static const char *const names[] = {
        [ANYRNN_INT8] = "signed char",   [ANYRNN_UINT8] = "unsigned char",
        [ANYRNN_BOOL] = "unsigned char", [ANYRNN_INT16] = "short",
        [ANYRNN_UINT16] = "u16",         [ANYRNN_INT32] = "int",
        [ANYRNN_UINT32] = "u32",         [ANYRNN_INT64] = "i64",
        [ANYRNN_UINT64] = "u64"};
    return names[type];
}

/* `name` is that of ar_wrap or AR_SATURATE. */
static const char *fitted(nest_printer *at, const char *name, const char *value)
{
    anyrnn_type type = at->loops->type;
    return TEXT(at, "%s(%s, %d, %d)", name, value, ar_integer_bits(type), !ar_is_unsigned(type));
}

static void print_operand(nest_printer *at, int index)
{
    const node *operand = at->task->operation->operands[index];
    int array = at->task->operands.items[index];
    anyrnn_type stored = at->work->arrays.items[array].type;
    const char *data = ar_argument(&at->out, (gpu_view){array}, ACCESS_READ);
    const char *place = "0";
    for (int axis = 0; axis < operand->shape.rank; axis++)
        place = TEXT(at, "(%s * %s + %s)", place, size_text(at, operand->shape.sizes[axis]),
                     linear_text(at, &at->loops->indices[index][axis], MOST_LEVELS));
    const char *element =
        ar_is_float(stored)
            ? TEXT(at, "read_number(TYPE_%s, AT(char, %s), %s)", ar_type_name(stored), data, place)
            : TEXT(at, "(AT(%s, %s)[%s]%s)", integer_type_text(stored), data, place,
                   stored == ANYRNN_BOOL ? " != 0" : "");
    if (at->work->arrays.items[array].home == HOME_INPUT) /* which may be absent */
        element = TEXT(at, "(%s ? %s : 0)", data, element);
    if (!ar_is_float(at->loops->type))
        element = fitted(at, ar_is_float(stored) ? "AR_SATURATE" : "ar_wrap", element);
    AR_PRINT(&at->out, body, "const number x%d = %s;\n", index, element);
}

static const char *applied(nest_printer *at, int function, const char *a, const char *b)
{
    anyrnn_type type = at->loops->type;
    if (function == FN_COPY)
        return a;
    if (ar_is_float(type))
        return TEXT(at, "do_%s(%s, %s)", ar_function_name(function), a, b);
    return fitted(at, "ar_wrap",
                  TEXT(at, "ar_integer_%s(%s, %s, %d)", ar_function_name(function), a, b,
                       !ar_is_unsigned(type)));
}

static const char *term_text(nest_printer *at)
{
    int function = at->loops->function;
    if (function == FN_POSITION)
        return fitted(at, "ar_wrap", linear_text(at, &at->loops->position, MOST_LEVELS));
    if (function == FN_SELECT)
        return "x0 ? x1 : x2";
    if (function == FN_WHERE_EQUAL)
        return "x0 == x1 ? x2 : 0";
    return applied(at, function, "x0", ar_operands_read(function) == 2 ? "x1" : "0");
}

/* The first term stands in for the neutral element, so that a maximum of nothing can be 0. */
static void print_merge(nest_printer *at, const char *term)
{
    AR_PRINT(&at->out, body, "result = is_reached ? %s : %s;\nis_reached = true;\n",
             applied(at, ar_aggregating_function(at->loops->aggregation), "result", term), term);
}

static void print_terms(nest_printer *at)
{
    const nest *loops = at->loops;
    bool has_subtotals = ar_is_float(loops->type) && loops->aggregation == AGGREGATE_SUM &&
                         loops->level_count > loops->rank;
    if (has_subtotals)
        AR_PRINT(&at->out, body, "real subtotal = 0;\nu32 terms = 0;\n");
    for (int level = loops->rank; level < loops->level_count; level++)
        print_loop(at, level);
    for (int i = 0; i < ar_operands_read(loops->function); i++)
        print_operand(at, i);
    AR_PRINT(&at->out, body, "const number term = %s;\n", term_text(at));
    if (has_subtotals)
        AR_PRINT(
            &at->out, body,
            "subtotal += term;\nif (++terms %% %d == 0) {\nresult += subtotal;\nsubtotal = 0;\n}\n",
            TERMS_IN_A_SUBTOTAL);
    else
        print_merge(at, "term");
    for (int level = loops->rank; level < loops->level_count; level++)
        AR_PRINT(&at->out, body, "}\n");
    if (has_subtotals)
        AR_PRINT(&at->out, body, "result += subtotal;\nis_reached = true;\n");
}

/* ---- Results */

static void print_meeting(nest_printer *at)
{
    AR_PRINT(&at->out, body,
             "SHARED number *parts = (SHARED number *)shared_memory() + thread_index();\n"
             "SHARED int *has_part = (SHARED int *)(shared_memory() + THREADS * sizeof(i64)) + "
             "thread_index();\n"
             "for (int apart = LANES / 2; apart > 0; apart /= 2) {\n"
             "*parts = result;\n*has_part = is_reached;\nsync_block();\n"
             "if (lane < apart && has_part[apart]) {\n");
    print_merge(at, "parts[apart]");
    AR_PRINT(&at->out, body, "}\nsync_block();\n}\n");
    at->out.mailbox_bytes =
        at->out.kernel->layout.threads * (int64_t)(sizeof(int64_t) + sizeof(int));
}

static void print_store(nest_printer *at)
{
    gpu_view view = {at->task->result};
    const gpu_array *array = &at->work->arrays.items[view.array];
    const char *data = ar_argument(&at->out, view, ACCESS_WRITE);
    const char *type = ar_type_name(array->type);
    AR_PRINT(&at->out, body, "if (n < count && lane == 0)\n");
    if (at->vector == VECTOR_OF_COPIES && array->type == ANYRNN_FLOAT32 && !ar_is_callers(array)) {
        AR_PRINT(&at->out, body, "write_four_floats(AT(float, %s) + n, results);\n", data);
        return;
    }
    AR_PRINT(&at->out, body, "for (int i = 0; i < VECTOR; i++) {\n");
    if (ar_is_float(array->type) && array->home == HOME_OUTPUT)
        AR_PRINT(&at->out, body,
                 "if (%s)\nresults[i] += read_number(TYPE_%s, AT(char, %s), n + i);\n",
                 ar_argument(&at->out, view, ACCESS_FLAG), type, data);
    if (ar_is_float(array->type))
        AR_PRINT(&at->out, body, "write_number(TYPE_%s, AT(char, %s), n + i, results[i]);\n}\n",
                 type, data);
    else
        AR_PRINT(&at->out, body, "AT(%s, %s)[n + i] = results[i];\n}\n",
                 integer_type_text(array->type), data);
}

/* ---- Threads */

static bool reads_neighbours(const nest_printer *at, int level)
{
    int64_t rank = at->task->operation->operands[0]->shape.rank;
    return rank > 0 && llabs(at->loops->indices[0][rank - 1].of_level[level]) == 1;
}

/* Neighbours share an element where they then read neighbours, or the GPU would not be full. */
static void share_elements(nest_printer *at, int threads)
{
    enum { THREADS_WANTED = 1 << 16, GUESSED_SIZE = 64 };
    const nest *loops = at->loops;
    int last = loops->level_count - 1;
    at->lanes = 1;
    at->shared_level = NONE;
    bool is_in_fours = loops->sizes[last] > 0 && loops->sizes[last] % VECTOR_OF_COPIES == 0;
    at->vector = last < loops->rank && is_in_fours ? VECTOR_OF_COPIES : 1;
    if (last < loops->rank)
        return;
    bool follows_memory = loops->most[last] >= WARP / 2 && reads_neighbours(at, last) &&
                          !reads_neighbours(at, loops->rank - 1);
    at->shared_level = last;
    for (int level = last - 1; level >= loops->rank && !follows_memory; level--)
        if (loops->most[level] > loops->most[at->shared_level])
            at->shared_level = level;
    int64_t elements = 1;
    for (int level = 0; level < loops->rank; level++)
        elements = ar_times(elements, loops->sizes[level] < 0 ? GUESSED_SIZE : loops->sizes[level]);
    while (at->lanes <= ar_min(threads, loops->most[at->shared_level]) / 2 &&
           (ar_times(elements, at->lanes) < THREADS_WANTED || (follows_memory && at->lanes < WARP)))
        at->lanes *= 2;
}

gpu_kernel *ar_contraction_kernel(gpu_work *work, const plan_task *task)
{
    const gpu_target *target = work->program->target;
    loop_builder build = {.scope = work->scope, .work = work};
    gpu_kernel *kernel = AR_NEW(work->scope, gpu_kernel, 1);
    nest_printer at = {{&build, work->scope, kernel}, work, task, task->operation->nest};
    int threads = target->utility_threads;
    share_elements(&at, threads);
    kernel->span = SPAN_ELEMENTS;
    kernel->layout = (gpu_layout){SCHEDULE_BLOCK,
                                  threads,
                                  at.lanes,
                                  at.vector,
                                  threads / at.lanes * at.vector,
                                  1,
                                  .teams = 32 * (int64_t)target->processors};

    AR_PRINT(&at.out, body,
             "enum { THREADS = %d, LANES = %d, VECTOR = %d, ROWS = %d };\ntypedef %s "
             "number;\nconst i64 count = 1",
             threads, at.lanes, at.vector, kernel->layout.rows,
             ar_is_float(at.loops->type) ? "real" : "i64");
    for (int level = 0; level < at.loops->rank; level++)
        AR_PRINT(&at.out, body, " * %s", size_text(&at, at.loops->sizes[level]));
    AR_PRINT(&at.out, body,
             ";\nconst int lane = thread_index() %% LANES;\n"
             "for (i64 first = (i64)block_index() * ROWS; first < count; first += "
             "(i64)block_count() * ROWS) {\n"
             "const i64 n = first + thread_index() / LANES * VECTOR;\n");
    print_element(&at);
    print_terms(&at);
    AR_PRINT(&at.out, body, "}\n");
    if (at.lanes > 1)
        print_meeting(&at);
    AR_PRINT(&at.out, body, "results[i] = result;\n}\n");
    print_store(&at);
    AR_PRINT(&at.out, body, "}\n");
    ar_finish_kernel(&at.out, at.out.body.text);
    return kernel;
}
