/* fuzz_tile.c: any text as Tile. What parses is compiled: as a function, as that one's gradient,
 * and as a cell. What is small enough is run too. */
#include "fuzz.h"

#include "base/types.h"
#include "function/function.h"
#include "tile/syntax.h"

enum { MOST_ARRAYS = 24, MOST_INPUT_AXES = 4, MOST_BYTES = 1 << 16, MOST_SCRATCH = 1 << 20 };

static anyrnn_device *device;
static anyrnn_error error;

/* A short text can rightly ask for a huge array. Then malloc fails, and the library must cope. */
// NOLINTNEXTLINE(bugprone-reserved-identifier): ASan looks for this name
__attribute__((visibility("default"))) const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=32";
}

static bool fits(anyrnn_status status)
{
    return status != ANYRNN_OUT_OF_MEMORY && is_accepted(status, &error);
}

/* A comment that starts with //@ picks the inputs' types and sizes, with a byte for each choice. */
typedef struct choices {
    const uint8_t *at, *end;
} choices;

static int choose(choices *from, int count, int usual)
{
    return from->at < from->end ? *from->at++ % count : usual;
}

static choices find_choices(const uint8_t *data, size_t size)
{
    const uint8_t *mark = memmem(data, size, "//@", 3);
    return (choices){mark ? mark + 3 : data + size, data + size};
}

typedef struct arrays {
    void *data[2 * MOST_ARRAYS];
    int count;
} arrays;

/* False if the array is too large to be worth it, or is empty with a huge size beside the 0. */
static bool bind_data(anyrnn_invoker *invoker, const char *name, anyrnn_array array, arrays *held)
{
    double elements = 1;
    for (int axis = 0; axis < array.rank; axis++)
        elements *= (double)array.sizes[axis];
    if (elements * 8 > MOST_BYTES)
        return false;
    size_t bytes = (size_t)elements * ar_type_bytes(array.type);
    uint8_t *data = array.data = held->data[held->count++] = malloc(bytes ? bytes : 1);
    for (size_t i = 0; i < bytes; i++)
        data[i] = (uint8_t)(i * 73 + held->count);
    return is_accepted(anyrnn_invoker_bind_array(invoker, name, &array, &error), &error);
}

static void bind_inputs(anyrnn_invoker *invoker, const tile_function *parsed, choices from,
                        arrays *held)
{
    for (int i = 0; i < parsed->inputs.count; i++) {
        const function_input *input = &parsed->inputs.items[i];
        int64_t sizes[MOST_INPUT_AXES];
        anyrnn_array array = {.size = sizeof array, .sizes = sizes};
        array.type = (anyrnn_type)choose(&from, ANYRNN_UINT64 + 1, ANYRNN_FLOAT32);
        array.rank = input->has_sizes && input->sizes.count <= MOST_INPUT_AXES
                         ? input->sizes.count
                         : choose(&from, MOST_INPUT_AXES + 1, 2);
        for (int axis = 0; axis < array.rank; axis++)
            sizes[axis] = choose(&from, 7, 4);
        if (array.rank == 0 && array.type == ANYRNN_INT32)
            expect_ok(anyrnn_invoker_bind_number(invoker, input->name, array.type,
                                                 choose(&from, 9, 4) - 2, &error),
                      &error);
        else
            expect(bind_data(invoker, input->name, array, held), "a small input");
    }
}

static bool bind_outputs(anyrnn_invoker *invoker, const anyrnn_function *function, arrays *held)
{
    const char *name;
    for (int i = 0; (name = anyrnn_function_output(function, i)); i++) {
        anyrnn_array array = {.size = sizeof array};
        expect_ok(anyrnn_invoker_describe(invoker, name, &array, &error), &error);
        if (i == MOST_ARRAYS || !bind_data(invoker, name, array, held))
            return false;
    }
    return true;
}

static void read_line(__attribute__((unused)) void *context, const char *line)
{
    expect(!strstr(line, "(null)"), "a plan without missing names");
}

static bool invoke(const anyrnn_function *function, const tile_function *parsed, choices from,
                   bool may_run)
{
    anyrnn_invoker *invoker;
    arrays held = {0};
    expect_ok(anyrnn_invoker_create(device, function, &invoker, &error), &error);
    bind_inputs(invoker, parsed, from, &held);
    anyrnn_report report = {.size = sizeof report, .print = read_line};
    bool compiles = fits(anyrnn_invoker_explain(invoker, &report, &error));
    if (compiles && may_run && report.scratch_bytes <= MOST_SCRATCH &&
        bind_outputs(invoker, function, &held))
        fits(anyrnn_invoker_run(invoker, &error));
    anyrnn_invoker_destroy(invoker);
    while (held.count > 0)
        free(held.data[--held.count]);
    return compiles;
}

static void explain_as_cell(const anyrnn_function *function)
{
    anyrnn_layer_options options = {
        .size = sizeof options, .function = function, .input_size = 4, .hidden_size = 4};
    anyrnn_layer *layer;
    if (!fits(anyrnn_layer_create(device, &options, &layer, &error)))
        return;
    anyrnn_call call = {.size = sizeof call, .steps = 3, .batch = 2};
    expect_ok(anyrnn_tape_create(&call.tape, &error), &error);
    anyrnn_report report = {.size = sizeof report, .print = read_line};
    fits(anyrnn_layer_explain(layer, &call, &report, &error));
    anyrnn_tape_destroy(call.tape);
    anyrnn_layer_destroy(layer);
}

/* A constraint such as k < 1000000000 asks for any amount of work on small arrays. */
static bool has_long_number(const uint8_t *data, size_t size)
{
    for (size_t i = 0, digits = 0; i < size; i++) {
        digits = data[i] >= '0' && data[i] <= '9' ? digits + 1 : 0;
        if (digits > 2)
            return true;
    }
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    anyrnn_device_options options = {.size = sizeof options, .name = "cpu", .threads = 1};
    if (!device)
        expect_ok(anyrnn_device_open(&options, &device, &error), &error);
    anyrnn_source source = {sizeof source, size ? (const char *)data : "", (int64_t)size};
    anyrnn_function *function, *gradient = NULL;
    if (!is_accepted(anyrnn_function_parse(&source, &function, &error), &error))
        return 0;
    const tile_function *parsed = function->tile;
    choices from = find_choices(data, size);
    bool may_run = !memchr(data, '<', size) || !has_long_number(data, size);
    if (parsed->inputs.count <= MOST_ARRAYS && invoke(function, parsed, from, may_run) &&
        is_accepted(anyrnn_function_differentiate(function, NULL, &gradient, &error), &error))
        invoke(gradient, parsed, from, may_run);
    explain_as_cell(function);
    anyrnn_function_destroy(gradient);
    anyrnn_function_destroy(function);
    return 0;
}
