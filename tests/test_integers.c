/* test_integers.c: exact arithmetic and conversions in every integer type, against 128-bit numbers.
 */
#include "base/types.h"
#include "graph/build.h"
#include "graph/contraction.h"
#include "support/harness.h"

#include <math.h>

__extension__ typedef __int128 wide;

typedef struct integer_type {
    anyrnn_type type;
    int bits;
    bool is_signed;
} integer_type;

static const integer_type integer_types[] = {
    {ANYRNN_INT8, 8, true},     {ANYRNN_INT16, 16, true},  {ANYRNN_INT32, 32, true},
    {ANYRNN_INT64, 64, true},   {ANYRNN_UINT8, 8, false},  {ANYRNN_UINT16, 16, false},
    {ANYRNN_UINT32, 32, false}, {ANYRNN_UINT64, 64, false}};

static wide lowest(integer_type of)
{
    return of.is_signed ? -((wide)1 << (of.bits - 1)) : 0;
}

static wide highest(integer_type of)
{
    return lowest(of) + ((wide)1 << of.bits) - 1;
}

static wide wrapped(wide x, integer_type to)
{
    return ((x - lowest(to)) & (((wide)1 << to.bits) - 1)) + lowest(to);
}

/* The tests run on little-endian machines. */
static wide element_of(const char *array, size_t index, integer_type type)
{
    uint64_t bits = 0;
    memcpy(&bits, array + index * (size_t)type.bits / 8, (size_t)type.bits / 8);
    return wrapped(bits, type);
}

static wide product_of(wide a, wide b)
{
    uint64_t low_bits = (uint64_t)a * (uint64_t)b;
    return low_bits;
}

static wide power_of(wide a, wide b)
{
    if (b < 0)
        return a == 1 || a == -1 ? power_of(a, -b) : 0;
    wide half = b == 0 ? 1 : power_of(a, b / 2);
    return product_of(product_of(half, half), b % 2 ? a : 1);
}

static wide expected_of(int function, wide a, wide b)
{
    bool shifts_out = b < 0 || b > 63;
    const wide results[] = {[ANYRNN_NEGATE] = -a,
                            [ANYRNN_ABS] = a < 0 ? -a : a,
                            [ANYRNN_ADD] = a + b,
                            [ANYRNN_SUBTRACT] = a - b,
                            [ANYRNN_MULTIPLY] = product_of(a, b),
                            [ANYRNN_DIVIDE] = b ? a / b : 0,
                            [ANYRNN_POWER] = function == ANYRNN_POWER ? power_of(a, b) : 0,
                            [ANYRNN_MINIMUM] = a < b ? a : b,
                            [ANYRNN_MAXIMUM] = a < b ? b : a,
                            [ANYRNN_LESS] = a < b,
                            [ANYRNN_LESS_EQUAL] = a <= b,
                            [ANYRNN_EQUAL] = a == b,
                            [FN_SELECT] = a ? b : a,
                            [FN_AND] = a & b,
                            [FN_OR] = a | b,
                            [FN_XOR] = a ^ b,
                            [FN_NOT] = ~a,
                            [FN_SHIFT_LEFT] = shifts_out ? 0 : product_of(a, (wide)1 << b),
                            [FN_SHIFT_RIGHT] = a >> (shifts_out ? 64 : b),
                            [FN_REMAINDER] = b ? a % b : a};
    return results[function];
}

enum { MOST_OUTPUTS = 24, MOST_ELEMENTS = 256 };

typedef struct typed_outputs {
    node *nodes[MOST_OUTPUTS];
    _Alignas(int64_t) char arrays[MOST_OUTPUTS][MOST_ELEMENTS * sizeof(int64_t)];
} typed_outputs;

static anyrnn_graph *new_graph(anyrnn_type type)
{
    anyrnn_graph *graph = NULL;
    ASSERT_OK(anyrnn_graph_create(type, &graph, &test_error));
    return graph;
}

static void run_once(anyrnn_graph *graph, const void *input, typed_outputs *outputs, size_t count)
{
    anyrnn_program *program = NULL;
    anyrnn_program_options options = {sizeof options, .outputs = outputs->nodes,
                                      .output_count = (int64_t)count};
    ASSERT_OK(anyrnn_program_compile(NULL, graph, &options, &program, &test_error));
    void *arrays[MOST_OUTPUTS];
    for (size_t i = 0; i < count; i++)
        arrays[i] = outputs->arrays[i];
    anyrnn_run run = {sizeof run, .inputs = &input, .outputs = arrays};
    ASSERT_OK(anyrnn_program_run(program, &run, &test_error));
    anyrnn_program_destroy(program);
    anyrnn_graph_destroy(graph);
}

static void check_arithmetic(integer_type type)
{
    static const int functions[] = {ANYRNN_NEGATE,
                                    ANYRNN_ABS,
                                    ANYRNN_ADD,
                                    ANYRNN_SUBTRACT,
                                    ANYRNN_MULTIPLY,
                                    ANYRNN_DIVIDE,
                                    ANYRNN_POWER,
                                    ANYRNN_MINIMUM,
                                    ANYRNN_MAXIMUM,
                                    ANYRNN_LESS,
                                    ANYRNN_LESS_EQUAL,
                                    ANYRNN_EQUAL,
                                    FN_SELECT,
                                    FN_AND,
                                    FN_OR,
                                    FN_XOR,
                                    FN_NOT,
                                    FN_SHIFT_LEFT,
                                    FN_SHIFT_RIGHT,
                                    FN_REMAINDER};
    const wide numbers[] = {0,
                            1,
                            2,
                            3,
                            7,
                            31,
                            64,
                            -1,
                            -2,
                            -7,
                            lowest(type),
                            lowest(type) + 1,
                            highest(type),
                            highest(type) / 3};
    const size_t count = COUNT_OF(numbers);
    _Alignas(int64_t) char input[COUNT_OF(numbers) * sizeof(int64_t)];
    for (size_t i = 0; i < count; i++)
        memcpy(input + i * (size_t)type.bits / 8, &numbers[i], (size_t)type.bits / 8);

    static typed_outputs outputs;
    anyrnn_graph *graph = new_graph(ANYRNN_FLOAT32);
    node *b = anyrnn_input(graph, "b", type.type, ANYRNN_SHAPE((int64_t)count));
    node *a = anyrnn_reshape(graph, b, ANYRNN_SHAPE((int64_t)count, 1));
    for (size_t f = 0; f < COUNT_OF(functions); f++)
        outputs.nodes[f] =
            ar_output_as(graph, ar_exact(graph, functions[f], type.type, a, b, a), type.type);
    run_once(graph, input, &outputs, COUNT_OF(functions));

    for (size_t f = 0; f < COUNT_OF(functions); f++) {
        size_t width = functions[f] < ANYRNN_ADD || functions[f] == FN_NOT ? 1 : count;
        for (size_t i = 0; i < count * width; i++) {
            wide expected = expected_of(functions[f], element_of(input, i / width, type),
                                        element_of(input, i % width, type));
            if (element_of(outputs.arrays[f], i, type) != wrapped(expected, type))
                fail_test("%s %s of numbers %zu and %zu is wrong", ar_type_name(type.type),
                          ar_function_name(functions[f]), i / width, i % width);
        }
    }
}

TEST(arithmetic_is_exact_and_wraps_around)
{
    for (size_t t = 0; t < COUNT_OF(integer_types); t++)
        if (is_in_this_part(t))
            check_arithmetic(integer_types[t]);
}

TEST(floats_saturate_on_their_way_to_integers)
{
    static const float numbers[] = {0,        0.9F,      -0.9F,   -1.5F,    127.5F,  128,
                                    -128.9F,  -129,      256,     65536,    0x1p31F, -0x1p31F,
                                    0x1p32F,  0x1.8p62F, 0x1p63F, -0x1p63F, 0x1p64F, -1e30F,
                                    INFINITY, -INFINITY, NAN};
    static typed_outputs outputs;
    const size_t types = COUNT_OF(integer_types);
    anyrnn_graph *graph = new_graph(ANYRNN_FLOAT32);
    node *x = anyrnn_input(graph, "x", ANYRNN_FLOAT32, ANYRNN_SHAPE(COUNT_OF(numbers)));
    for (size_t t = 0; t < types; t++)
        outputs.nodes[t] = ar_output_as(graph, x, integer_types[t].type);
    outputs.nodes[types] = ar_output_as(graph, x, ANYRNN_BOOL);
    run_once(graph, numbers, &outputs, types + 1);

    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        wide whole = isnan(numbers[i]) ? 0 : (wide)fminf(fmaxf(numbers[i], -1e30F), 1e30F);
        for (size_t t = 0; t < types; t++) {
            integer_type type = integer_types[t];
            wide expected = whole < lowest(type)    ? lowest(type)
                            : whole > highest(type) ? highest(type)
                                                    : whole;
            if (element_of(outputs.arrays[t], i, type) != expected)
                fail_test("%g as %s is wrong", (double)numbers[i], ar_type_name(type.type));
        }
        assert_int_equal(outputs.arrays[types][i], i > 0);
    }
}

TEST(integers_become_floats_with_their_sign)
{
    static const uint64_t numbers[] = {UINT64_MAX, (uint64_t)1 << 63, 200};
    static typed_outputs outputs;
    anyrnn_graph *graph = new_graph(ANYRNN_FLOAT32);
    node *x = anyrnn_input(graph, "x", ANYRNN_UINT64, ANYRNN_SHAPE(3));
    outputs.nodes[0] = x;
    outputs.nodes[1] = ar_convert(graph, x, ANYRNN_INT64);
    outputs.nodes[2] =
        anyrnn_add(graph, ar_convert(graph, x, ANYRNN_INT8), anyrnn_number(graph, 0.5));
    run_once(graph, numbers, &outputs, 3);
    assert_memory_equal(outputs.arrays[0], ((float[]){0x1p64F, 0x1p63F, 200}), 3 * sizeof(float));
    assert_memory_equal(outputs.arrays[1], ((float[]){-1, -0x1p63F, 200}), 3 * sizeof(float));
    assert_memory_equal(outputs.arrays[2], ((float[]){-0.5F, 0.5F, -55.5F}), 3 * sizeof(float));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arithmetic_is_exact_and_wraps_around),
        cmocka_unit_test(floats_saturate_on_their_way_to_integers),
        cmocka_unit_test(integers_become_floats_with_their_sign),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
