/* test_guard_pages.c: the caller's arrays touch closed pages, and those that are only read can't be
 * written. One stray byte is a crash, even from a vector instruction that no sanitizer sees. */
#include "cases/catalog.h"
#include "support/invoking.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* An array that ends at a page starts, as a rule, with no more than its elements' alignment. The
 * API asks for that much, and so does a sanitizer, but a packed file may not give it. */
typedef enum placement {
    ORDINARY,
    AT_THE_START,
    AT_THE_END,
#ifndef IS_SANITIZED
    A_BYTE_BEFORE_THE_END,
#endif
    PLACEMENTS
} placement;

enum { MOST_GUARDED = 256 };

static placement place;
static struct guarded {
    char *pages, *copy;
    void *original;
    size_t page_bytes, bytes;
    bool is_written;
} guarded[MOST_GUARDED];
static size_t guarded_count;

static void *guard(const void *array, size_t bytes, bool is_written)
{
    if (!array || place == ORDINARY)
        return (void *)array;
    for (size_t i = 0; i < guarded_count; i++)
        if (guarded[i].original == array)
            return guarded[i].copy;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t reach = bytes + (place > AT_THE_END);
    size_t open = (reach + page - 1) / page * page;
    char *pages = mmap(NULL, open + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(pages != MAP_FAILED && guarded_count < MOST_GUARDED);
    char *copy = pages + page + (place == AT_THE_START ? 0 : open - reach);
    assert_int_equal(mprotect(pages + page, open, PROT_READ | PROT_WRITE), 0);
    memcpy(copy, array, bytes);
    if (!is_written)
        assert_int_equal(mprotect(pages + page, open, PROT_READ), 0);
    guarded[guarded_count++] =
        (struct guarded){pages, copy, (void *)array, open + 2 * page, bytes, is_written};
    return copy;
}

/* Copies back what was written. */
static void release_guarded(void)
{
    while (guarded_count > 0) {
        const struct guarded *each = &guarded[--guarded_count];
        if (each->is_written)
            memcpy(each->original, each->copy, each->bytes);
        munmap(each->pages, each->page_bytes);
    }
}

static void *guard_buffer(test_buffer buffer, bool is_written)
{
    return guard(buffer.data, buffer_bytes(buffer), is_written);
}

/* ---- Layers */

static void guard_lists(layer_trial *trial)
{
    const parameter_table *table = &trial->problem->parameters;
    size_t element = float_type_bytes(trial->problem->spec.options.type);
    const void **values = (const void **)trial->call.parameter_list;
    void **gradients = (void **)trial->gradients.parameter_list;
    for (size_t i = 0; i < table->count; i++) {
        size_t bytes = table->entries[i].rows * table->entries[i].columns * element;
        if (values)
            values[i] = guard(values[i], bytes, false);
        if (gradients)
            gradients[i] = guard(gradients[i], bytes, true);
    }
    trial->call.parameter_list = guard(values, table->count * sizeof *values, false);
    trial->gradients.parameter_list = guard(gradients, table->count * sizeof *gradients, false);
}

static void guard_trial(layer_trial *trial)
{
    void *values[ARRAY_ROLES], *gradients[ARRAY_ROLES];
    /* Results first, since a final state may be its own initial one. */
    for (int role = ARRAY_ROLES - 1; role >= 0; role--) {
        values[role] = guard_buffer(trial->value_buffers[role], role >= OUTPUT);
        gradients[role] = guard_buffer(trial->gradient_buffers[role], role < OUTPUT);
    }
    guard_lists(trial);
    anyrnn_call old = trial->call;
    void *const *listed_gradients = trial->gradients.parameter_list;
    trial->call = problem_call(trial->problem, values);
    trial->call.layout = old.layout;
    trial->call.tape = old.tape;
    trial->call.parameter_list = old.parameter_list;
    trial->call.lengths = guard(old.lengths, old.batch * sizeof *old.lengths, false);
    trial->call.mask = guard(old.mask, old.steps * old.batch, false);
    trial->call.reset = guard(old.reset, old.steps * old.batch, false);
    trial->gradients = problem_gradients(trial->problem, gradients);
    trial->gradients.parameter_list = listed_gradients;
}

static void solve_guarded(const layer_problem *problem, anyrnn_device *device)
{
    anyrnn_layer *layer = create_layer(problem, device);
    anyrnn_tape *tapes[] = {NULL, create_tape()};
    for (place = AT_THE_START; place < PLACEMENTS; place++) {
        for (size_t i = 0; i < COUNT_OF(tapes); i++) {
            layer_trial trial = trial_prepare(problem, tapes[i]);
            guard_trial(&trial);
            assert_trial_runs(&trial, layer);
            release_guarded();
            assert_trial_correct(&trial);
            trial_release(&trial);
        }
    }
    anyrnn_tape_destroy(tapes[1]);
    anyrnn_layer_destroy(layer);
}

TEST(layers_keep_within_their_arrays)
{
    device_list list = {0};
    open_tested_devices(&list, 3);
    for (size_t index = 0; index < catalog_count(); index++) {
        if (!is_in_this_part(index))
            continue;
        layer_problem *problem = problem_create(catalog_case(index));
        for (size_t i = 0; i < list.count; i++)
            solve_guarded(problem, list.devices[i]);
        problem_destroy(problem);
    }
    close_devices(&list);
}

/* ---- The rest must give the bits that ordinary arrays do, whose values other tests check. */

enum { ROOM = 1 << 14 };

static float numbers[2][ROOM];
static double results[PLACEMENTS][ROOM];

static void assert_placement_changes_nothing(void (*work)(void *result), const char *what)
{
    memset(results, 0, sizeof results);
    for (place = ORDINARY; place < PLACEMENTS; place++) {
        work(results[place]);
        release_guarded();
        if (memcmp((char *)results[place], (char *)results[ORDINARY], sizeof *results) != 0)
            fail_test("%s: placement %d changes the result", what, (int)place);
    }
}

static const int64_t widths[] = {1, 3, 17, 33};

static struct {
    int64_t width;
    anyrnn_type type;
    anyrnn_invoker *invoker;
    const char *isa;
} setting;

static void bind_guarded(const char *name, anyrnn_array array, void *data, bool is_written)
{
    size_t bytes = bytes_of_type(array.type);
    for (int axis = 0; axis < array.rank; axis++)
        bytes *= (size_t)array.sizes[axis];
    assert_in_range(bytes, 1, sizeof *numbers);
    array.data = guard(data, bytes, is_written);
    ASSERT_OK(anyrnn_invoker_bind_array(setting.invoker, name, &array, &test_error));
}

static void invoke_guarded(void *result)
{
    anyrnn_array square = {sizeof square, setting.type, ANYRNN_SHAPE(setting.width, setting.width)};
    bind_guarded("A", square, numbers[0], false);
    bind_guarded("B", square, numbers[1], false);
    anyrnn_array output = {.size = sizeof output};
    ASSERT_OK(anyrnn_invoker_describe(setting.invoker, "C", &output, &test_error));
    bind_guarded("C", output, result, true);
    invoke(setting.invoker);
}

TEST(functions_keep_within_their_arrays)
{
    static const char *const bodies[] = {
        "C = A * B + A;",
        "C = softmax(A) + row_max(B);",
        "C = concat(slice(A, N - 1, 1), B);",
        "C = linear(A, B);",
        "C = matmul(A, B);",
        "I[i : N] = >(B[i, j]); C = gather(A, as_int(I * 1000, 32));",
        "C[i, j : N, N] = +(A[k, i] * B[k, j]);",
        "C[i, j : N, N] = =(A[j, N - 1 - i]);",
        "C[j : N] = >(A[i, j] + B[j, i]);",
        "C[i, t : N, N] = +(A[t + k - 1, c] * B[i, c]), k < 3;",
    };
    static const anyrnn_type types[] = {ANYRNN_FLOAT32, ANYRNN_FLOAT16, ANYRNN_FLOAT64,
                                        ANYRNN_INT8};
    needs_cpu("a GPU only copies the host's arrays");
    device_list list = {0};
    open_each_isa(&list, 2);
    for (size_t i = 0; i < COUNT_OF(bodies) * list.count; i++) {
        char text[200] = "function (A[N, N], B[N, N]) -> (C) {";
        stpcpy(stpcpy(strchr(text, '\0'), bodies[i / list.count]), "}");
        ASSERT_OK(anyrnn_invoker_create(list.devices[i % list.count], parse_function(text),
                                        &setting.invoker, &test_error));
        for (size_t j = 0; j < COUNT_OF(widths) * COUNT_OF(types); j++) {
            setting.width = widths[j / COUNT_OF(types)];
            setting.type = types[j % COUNT_OF(types)];
            assert_placement_changes_nothing(invoke_guarded, text);
        }
        anyrnn_invoker_destroy(setting.invoker);
    }
    close_devices(&list);
}

static anyrnn_layer_options lstm_of_setting(size_t *parameter_bytes)
{
    int64_t width = setting.width;
    *parameter_bytes = (size_t)(4 * width * (2 * width + 2)) * sizeof(float);
    return (anyrnn_layer_options){sizeof(anyrnn_layer_options), .input_size = width,
                                  .hidden_size = width};
}

static void stream_guarded(void *result)
{
    enum { STEPS = 7 };
    size_t bytes, row = (size_t)setting.width * sizeof(float);
    anyrnn_layer_options layer = lstm_of_setting(&bytes);
    anyrnn_network_options options = {sizeof options, setting.isa, setting.type};
    anyrnn_network *network;
    anyrnn_stream *stream;
    ASSERT_OK(anyrnn_network_create(&layer, guard(numbers[0], bytes, false), &options, &network,
                                    &test_error));
    ASSERT_OK(anyrnn_stream_create(network, &stream, &test_error));
    const float *one = guard(numbers[1], row, false);
    char *next = result;
    ASSERT_OK(anyrnn_stream_set_state(stream, one, one, &test_error));
    ASSERT_OK(anyrnn_stream_run(stream, 1, one, guard(next, row, true), &test_error));
    ASSERT_OK(anyrnn_stream_get_state(stream, guard(next + row, row, true),
                                      guard(next + 2 * row, row, true), &test_error));
    ASSERT_OK(anyrnn_stream_run(stream, STEPS, guard(numbers[1] + 1, STEPS * row, false),
                                guard(next + 3 * row, STEPS * row, true), &test_error));
    anyrnn_stream_destroy(stream);
    anyrnn_network_destroy(network);
}

TEST(streams_keep_within_their_arrays)
{
    static const anyrnn_type types[] = {ANYRNN_FLOAT32, ANYRNN_FLOAT16, ANYRNN_INT8};
    device_list list = {0};
    open_each_isa(&list, 1);
    for (size_t i = 0; i < list.count * COUNT_OF(types); i++) {
        setting.isa = describe_device(list.devices[i % list.count]).isa;
        setting.type = types[i / list.count];
        for (size_t j = 0; j < COUNT_OF(widths); j++) {
            setting.width = widths[j];
            assert_placement_changes_nothing(stream_guarded, setting.isa);
        }
    }
    close_devices(&list);
}

static void move_weights_guarded(void *result)
{
    size_t bytes;
    anyrnn_layer_options options = lstm_of_setting(&bytes);
    anyrnn_layer *layer;
    ASSERT_OK(anyrnn_layer_create(NULL, &options, &layer, &test_error));
    const void *given = guard(numbers[0], bytes, false);
    ASSERT_OK(anyrnn_layer_freeze(layer, given, &test_error));
    ASSERT_OK(anyrnn_layer_initialize(layer, guard(result, bytes, true), 1, &test_error));
    size_t converted;
    ASSERT_OK(anyrnn_weights_bytes(layer, ANYRNN_KERAS, &converted, &test_error));
    ASSERT_OK(anyrnn_weights_convert(layer, ANYRNN_PYTORCH, given, bytes, ANYRNN_KERAS,
                                     guard((char *)result + bytes, converted, true), converted,
                                     &test_error));
    anyrnn_layer_destroy(layer);
}

TEST(weights_are_moved_within_their_arrays)
{
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        setting.width = widths[i];
        assert_placement_changes_nothing(move_weights_guarded, "weights");
    }
}

/* Each beginning of it ends in the middle of something, and has no zero after it. */
TEST(a_text_is_read_within_its_length)
{
    static const char text[] =
        "\xef\xbb\xbf/* \xc3\xa9 */ function (X, [[init(0, 1)]] W[2]) -> (Y')"
        " { Y' = X <= 1.5e-3; // x\r\n}";
    place = AT_THE_END;
    for (size_t length = 1; length < sizeof text; length++) {
        anyrnn_source source = {sizeof source, guard(text, length, false), (int64_t)length};
        anyrnn_function *function;
        assert_int_equal(anyrnn_function_parse(&source, &function, &test_error),
                         length == strlen(text) ? ANYRNN_OK : ANYRNN_INVALID_ARGUMENT);
        anyrnn_function_destroy(function);
        release_guarded();
    }
}

int main(void)
{
    test_draws draws = {1};
    for (size_t i = 0; i < COUNT_OF(numbers) * ROOM; i++)
        numbers[i / ROOM][i % ROOM] = (float)draw_unit(&draws) - 0.5F;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layers_keep_within_their_arrays),
        INVOKING_TEST(functions_keep_within_their_arrays),
        cmocka_unit_test(streams_keep_within_their_arrays),
        cmocka_unit_test(weights_are_moved_within_their_arrays),
        cmocka_unit_test(a_text_is_read_within_its_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
