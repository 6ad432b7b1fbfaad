/* test_limits.c: each refusal of docs/limits.md, in a process that has little memory to spare. */
#include "process.h"
#include "support/invoking.h"

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MIB = 1 << 20, SPARE_BYTES = 256 * MIB, WIDEST = 1 << 24 };

static char text[17 * MIB];
static const int64_t ones[65] = {[0 ... 64] = 1};

#define ASSERT_NO_MEMORY(status, words) ASSERT_REFUSED(status, ANYRNN_OUT_OF_MEMORY, words)

/* ---- Layers, devices and graphs */

static anyrnn_layer *layer;

static anyrnn_status try_layer(anyrnn_layer_options options)
{
    options.size = sizeof options;
    anyrnn_layer_destroy(layer);
    return anyrnn_layer_create(shared_device(), &options, &layer, &test_error);
}
#define TRY_LAYER(input, hidden, ...)                                                              \
    try_layer((anyrnn_layer_options){.input_size = (input), .hidden_size = (hidden), __VA_ARGS__})

/* The arrays are far too short, and must never be reached. */
static anyrnn_status try_call(int64_t steps, int64_t batch, anyrnn_tape *tape)
{
    anyrnn_call call = {sizeof call, steps, batch, text, .parameters = text, .tape = tape};
    return anyrnn_layer_forward(layer, &call, &test_error);
}

TEST(layers)
{
    ASSERT_OK(TRY_LAYER(WIDEST, WIDEST, .projection_size = WIDEST));
    ASSERT_INVALID(TRY_LAYER(WIDEST + 1, 1, ), "input_size is 16777217");
    ASSERT_INVALID(TRY_LAYER(1, WIDEST + 1, ), "hidden_size is 16777217");
    ASSERT_INVALID(TRY_LAYER(1, 1, .projection_size = WIDEST + 1), "projection_size is 16777217");
    ASSERT_OK(TRY_LAYER(1, 1, .layers = 4096));
    ASSERT_INVALID(TRY_LAYER(1, 1, .layers = 4097), "layers is 4097");
    ASSERT_OK(TRY_LAYER(1, 1, ));
    ASSERT_INVALID(try_call(INT64_C(1) << 29, INT64_C(1) << 29, NULL), "under 2^60 bytes");
}

TEST(sizes_within_the_limits_but_beyond_memory)
{
    anyrnn_tape *tape = create_tape();
    ASSERT_OK(TRY_LAYER(WIDEST, WIDEST, ));
    ASSERT_NO_MEMORY(anyrnn_layer_freeze(layer, text, &test_error), "the frozen parameters");
    ASSERT_NO_MEMORY(try_call(100, 1, NULL), "out of memory");
    ASSERT_OK(TRY_LAYER(1, 1, .layers = 4096, .direction = ANYRNN_BIDIRECTIONAL));
    ASSERT_NO_MEMORY(try_call(1, 1, tape), "out of memory while building");
    ASSERT_OK(TRY_LAYER(1, 1, ));
    ASSERT_NO_MEMORY(try_call(INT64_C(1) << 40, 1, tape), "bytes for the tape");
    ASSERT_NO_MEMORY(try_call(1, INT64_C(1) << 40, tape), "out of memory");
    ASSERT_OK(try_call(10, 10, tape));
    anyrnn_tape_destroy(tape);

    anyrnn_network *network;
    anyrnn_layer_options wide = {sizeof wide, .input_size = WIDEST, .hidden_size = WIDEST};
    ASSERT_NO_MEMORY(anyrnn_network_create(&wide, text, NULL, &network, &test_error),
                     "out of memory");
    anyrnn_tensor *tensor;
    anyrnn_array zeros = {sizeof zeros, ANYRNN_INT8, ANYRNN_SHAPE(2 * (int64_t)SPARE_BYTES)};
    ASSERT_NO_MEMORY(anyrnn_tensor_create(shared_device(), &zeros, &tensor, &test_error),
                     "536870912 bytes for a tensor");
}

TEST(threads)
{
    anyrnn_device *device = open_cpu(NULL, 1024);
    anyrnn_device_close(device);
    anyrnn_device_options options = {sizeof options, "cpu", .threads = 1025};
    ASSERT_INVALID(anyrnn_device_open(&options, &device, &test_error), "threads is 1025");
}

/* ---- Tile */

static char *repeat(char *end, const char *pattern, int count)
{
    for (int i = 0; i < count; i++)
        end += sprintf(end, pattern, i + 1, i, i);
    return end;
}

/* Parses `text` and applies it to X [steps, 2048], after as many other dimensions. */
static anyrnn_status try_text(int earlier_dimensions)
{
    anyrnn_function *function;
    anyrnn_source source = {sizeof source, text};
    anyrnn_status status = anyrnn_function_parse(&source, &function, &test_error);
    if (status != ANYRNN_OK)
        return status;
    anyrnn_graph *graph;
    ASSERT_OK(anyrnn_graph_create(ANYRNN_FLOAT32, &graph, &test_error));
    for (int i = 0; i < earlier_dimensions; i++)
        anyrnn_dimension(graph, "other");
    int64_t steps = anyrnn_dimension(graph, "steps");
    anyrnn_value *x = anyrnn_input(graph, "x", ANYRNN_FLOAT32, ANYRNN_SHAPE(steps, 2048)), *y;
    anyrnn_apply(graph, function, &x, 1, &y, 1);
    status = anyrnn_graph_status(graph, &test_error);
    anyrnn_graph_destroy(graph);
    anyrnn_function_destroy(function);
    return status;
}

/* The text is `before`, the pattern with each number from 1 to `count`, and `after`. */
static anyrnn_status try_repeating(const char *before, const char *pattern, int count,
                                   const char *after)
{
    stpcpy(repeat(stpcpy(text, before), pattern, count), after);
    return try_text(0);
}

TEST(tile)
{
#define HEADING "function (X[T, D]) -> (Y) { "
#define FIRST "function f0(X) -> (X) {}"
    static const struct {
        const char *before, *pattern, *after, *words;
        int fewest_refused, most_tried;
    } limits[] = {
        {"", " ", "", "expected at most 1048576", MIB + 1, 2 * MIB},
        {HEADING "Y = ", "X", "; }", "expected at most 100", 101, 100000},
        {HEADING "Y = ", "X+", "X; }", "at most 65536 operations", 65536, 500000},
        {FIRST, "function f%d(X) -> (Y) { Y = f%d(X) + f%d(X); }", "", "calls expanded", 16, 30},
        {HEADING "Y = ", "(", "", "at most 100 levels", 101, 1000000},
        {FIRST, "function f%d(X) -> (Y) { Y = f%d(X); }", "", "at most 32 levels", 33, 10000},
        {"function (X[", "D%d, ", "D]) -> (X) {}", "too many axes", 8, 100000},
        {HEADING "Y[] = +(X[0, ", "i%d + ", "0]); }", "too many index variables", 17, 100000},
        {HEADING "Y[] = +(X[0, i])", ", i < %d", "; }", "too many constraints", 17, 50000},
        {HEADING "Y = concat(", "X, ", "X); }", "1024", 1024, 300000},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(limits); i++) {
        __typeof__(*limits) *each = &limits[i / 2];
        int count = i % 2 ? each->most_tried : each->fewest_refused;
        ASSERT_INVALID(try_repeating(each->before, each->pattern, count, each->after), each->words);
    }
    ASSERT_OK(try_repeating(HEADING "Y[] = +(X[0, i])", ", i < %d", 16, "; }"));
    ASSERT_OK(try_repeating(HEADING "Y = concat(", "X, ", 1023, "X); }"));
    ASSERT_OK(try_repeating(HEADING, "", 0, "P = split(X, 1024); Y = X; }"));
    ASSERT_INVALID(try_repeating(HEADING, "", 0, "P = split(X, 2048); Y = X; }"), "up to 1024");
    ASSERT_INVALID(try_repeating(HEADING, "P%d = split(X, 1024);", 600, "Y = X; }"),
                   "524288 nodes");
    stpcpy(text, HEADING "Y = X / T; }");
    ASSERT_OK(try_text(15));
    ASSERT_UNSUPPORTED(try_text(16), "one of the first 16");
}

/* ---- Graphs and functions */

TEST(axes)
{
    anyrnn_graph *graph;
    ASSERT_OK(anyrnn_graph_create(ANYRNN_FLOAT32, &graph, &test_error));
    assert_non_null(anyrnn_variable(graph, "w", 8, ones));
    anyrnn_variable(graph, "v", 9, ones);
    ASSERT_INVALID(anyrnn_graph_status(graph, &test_error), "is 9");
    anyrnn_graph_destroy(graph);
    anyrnn_tensor *tensor = create_tensor(ANYRNN_FLOAT32, 8, ones, NULL);
    anyrnn_array array = {sizeof array, ANYRNN_FLOAT32, 9, ones};
    ASSERT_INVALID(anyrnn_tensor_create(shared_device(), &array, &tensor, &test_error), "rank 9");
}

TEST(compositions)
{
    anyrnn_function *deep = parse_function("function (A) -> (B) { B = A * A; }");
    anyrnn_function *wide = deep;
    anyrnn_composition many = {sizeof many, &(anyrnn_part){sizeof(anyrnn_part), deep}, 4097};
    ASSERT_INVALID(anyrnn_function_compose(&many, &(anyrnn_function *){0}, &test_error),
                   "expected 1 to 4096");
    for (int depth = 0; depth < 128; depth++)
        deep = compose(NULL, PARTS({deep}));
    ASSERT_INVALID(try_composing(NULL, PARTS({deep})), "nested 129 deep");
    for (int depth = 0; depth < 15; depth++)
        wide = compose(NULL, PARTS({wide, "B=C"}, {wide, "A=C"}));
    ASSERT_INVALID(anyrnn_function_differentiate(wide, NULL, &(anyrnn_function *){0}, &test_error),
                   "over 65536 calls");
}

/* ---- Models */

TEST(making_models)
{
    anyrnn_model *model;
    ASSERT_OK(anyrnn_model_create(&model, &test_error));
    anyrnn_array array = {sizeof array, ANYRNN_FLOAT32, 65, ones, text};
    ASSERT_INVALID(anyrnn_model_add_tensor(model, "x", &array, &test_error), "rank is 65");
    anyrnn_layer_options rnn = {sizeof rnn, ANYRNN_RNN_TANH, .input_size = 1, .hidden_size = 1};
    for (int i = 0; i <= 1024; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        anyrnn_status status = anyrnn_model_add_layer(model, name, &rnn, text, 16, &test_error);
        if (i < 1024)
            ASSERT_OK(status);
        else
            ASSERT_INVALID(status, "over 1024 recurrent layers");
    }
    assert_null(anyrnn_model_tensor_name(model, INT64_C(4) * 1024));
    *((char *)memset(text, 'x', (size_t)16 * MIB) + (size_t)16 * MIB) = '\0';
    ASSERT_OK(anyrnn_model_add_text(model, "long", text, &test_error));
    ASSERT_INVALID(anyrnn_model_save(model, "model", &test_error), "expected at most 16777216");
    assert_int_equal(count_files("*"), 0);
    anyrnn_model_destroy(model);
}

/* The header is `text` up to `end`. The data is a hole, which takes no room on the disk. */
static anyrnn_status try_loading(const char *end, off_t data_bytes)
{
    uint64_t length = (uint64_t)(end - text);
    FILE *file = fopen("model", "wb");
    if (!file)
        fail_test("can't create a file");
    fwrite(&length, sizeof length, 1, file);
    fwrite(text, 1, length, file);
    assert_int_equal(fclose(file) | truncate("model", 8 + (off_t)length + data_bytes), 0);
    anyrnn_model *model;
    anyrnn_status status = anyrnn_model_load("model", &model, &test_error);
    anyrnn_model_destroy(model);
    return status;
}

TEST(loading_models)
{
#define EMPTY "{\"dtype\":\"F32\",\"shape\":[0],\"data_offsets\":[0,0]}"
#define SHAPED "{\"x\":{\"dtype\":\"U8\",\"data_offsets\":[0,1073741824],\"shape\":["
    if (try_loading(stpcpy(text, "{}"), 0) == ANYRNN_UNSUPPORTED) {
        print_message("Loading needs cJSON\n");
        skip();
    }
    memset(text + 2, ' ', sizeof text - 2);
    ASSERT_OK(try_loading(text + (size_t)16 * MIB, 0));
    ASSERT_INVALID(try_loading(text + (size_t)16 * MIB + 1, 0), "expected at most 16777216");
    char *end = repeat(stpcpy(text, "{"), "\"%d.weight_hh_l0\":" EMPTY ",", 1025);
    ASSERT_INVALID(try_loading(stpcpy(end - 1, "}"), 0), "over 1024 recurrent layers");
    end = stpcpy(text, SHAPED);
    ASSERT_INVALID(try_loading(stpcpy(repeat(end, "1,", 64), "1]}}"), 0), "up to 64 numbers");
    ASSERT_INVALID(try_loading(stpcpy(end, "1073741824]}}"), 0), "truncated");
    ASSERT_NO_MEMORY(try_loading(stpcpy(end, "1073741824]}}"), 1 << 30), "bytes for a tensor");
    ASSERT_NO_MEMORY(try_loading(stpcpy(repeat(end, "1,", 7000000), "1]}}"), 0), "the header");
}

static int cap_memory(__attribute__((unused)) void **state)
{
    rlim_t cap = (rlim_t)process_memory().mapped + SPARE_BYTES;
    return setrlimit(RLIMIT_AS, &(struct rlimit){cap, cap});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        INVOKING_TEST(layers),    INVOKING_TEST(sizes_within_the_limits_but_beyond_memory),
        INVOKING_TEST(threads),   INVOKING_TEST(tile),
        INVOKING_TEST(axes),      INVOKING_TEST(compositions),
        IN_FOLDER(making_models), IN_FOLDER(loading_models),
    };
    return cmocka_run_group_tests(tests, cap_memory, NULL);
}
