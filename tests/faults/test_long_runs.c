/* test_long_runs.c: memory stays flat over 100,000 calls of varying shapes. */
#include "faults.h"
#include "process.h"
#include "support/invoking.h"

enum { CALLS = 100000, STEPS = 12, BATCH = 9, WIDTH = 8, ROOM = STEPS * BATCH * WIDTH };
/* The C library rounds requests as it likes, and the system may bring in a huge page. */
enum { HEAP_SLACK = 4 << 10, RESIDENT_SLACK = 4 << 20 };

static test_draws draws;
static float input[ROOM], output[ROOM], input_gradient[ROOM], weights[ROOM], weight_gradient[ROOM];
static anyrnn_layer *layer;
static anyrnn_tape *tape;
static anyrnn_invoker *invoker;

/* A tenth as many calls come first, to fill whatever is kept on purpose. */
static void assert_memory_is_flat(void (*call)(void), long count)
{
    skip_under_sanitizer("address", "it holds back what is freed");
    for (long i = 0; i < count / 10; i++)
        call();
    long resident = process_memory().resident, heap = bytes_held, things = things_held;
    for (long i = 0; i < count; i++)
        call();
    heap = bytes_held - heap;
    resident = process_memory().resident - resident;
    print_message("%ld calls added %ld bytes to the heap, and %ld in all\n", count, heap, resident);
    assert_int_equal(things_held, things);
    assert_true(heap <= HEAP_SLACK && resident <= RESIDENT_SLACK);
}

static int create_objects(__attribute__((unused)) void **state)
{
    anyrnn_layer_options options = {sizeof options, testing_a_gpu() ? ANYRNN_RNN_TANH : ANYRNN_LSTM,
                                    .input_size = 4, .hidden_size = 6};
    tape = create_tape();
    return anyrnn_layer_create(NULL, &options, &layer, NULL) ||
           anyrnn_layer_initialize(layer, weights, 1, NULL);
}

static int destroy_objects(void **state)
{
    anyrnn_layer_destroy(layer);
    anyrnn_tape_destroy(tape);
    return release_objects(state);
}

static int64_t draw_up_to(size_t most)
{
    return (int64_t)draw_below(&draws, most + 1);
}

static void train(const anyrnn_call *call)
{
    anyrnn_gradients gradients = {sizeof gradients, output, .input = input_gradient,
                                  .parameters = weight_gradient};
    ASSERT_OK(anyrnn_layer_forward(layer, call, &test_error));
    if (call->tape)
        ASSERT_OK(anyrnn_layer_backward(layer, call, &gradients, &test_error));
}

static void call_layer_in_any_way(void)
{
    int64_t lengths[BATCH];
    anyrnn_call call = {sizeof call, .input = input, .output = output, .parameters = weights};
    call.steps = draw_up_to(STEPS);
    call.batch = draw_up_to(BATCH);
    call.layout = (anyrnn_layout)draw_up_to(ANYRNN_PACKED);
    for (int64_t row = 0; row < call.batch; row++)
        lengths[row] =
            draw_up_to(row > 0 && call.layout == ANYRNN_PACKED ? lengths[row - 1] : call.steps);
    call.lengths = call.layout == ANYRNN_PACKED || draw_chance(&draws, 0.5) ? lengths : NULL;
    call.tape = draw_chance(&draws, 0.5) ? tape : NULL;
    train(&call);
    if (draw_chance(&draws, 0.01)) {
        call.tape = create_tape();
        train(&call);
        call.steps = -1;
        ASSERT_INVALID(anyrnn_layer_forward(layer, &call, &test_error), "steps");
        anyrnn_tape_destroy(call.tape);
    }
}

TEST(a_layer)
{
    needs_cpu("a GPU would compile kernels for each way to call");
    assert_memory_is_flat(call_layer_in_any_way, CALLS);
}

static void train_on_any_steps(void)
{
    train(&(anyrnn_call){sizeof(anyrnn_call), 1 + draw_up_to(STEPS - 1), 3, input, output, weights,
                         .tape = tape});
}

enum { STEP_DOUBLINGS = 16, BATCH_DOUBLINGS = 12 };

/* This makes and keeps a schedule as a run does, but compiles no kernel. */
static void explain_size(int64_t steps, int64_t batch)
{
    anyrnn_call call = {sizeof call, steps, batch, .tape = tape};
    anyrnn_report report = {.size = sizeof report};
    ASSERT_OK(anyrnn_layer_explain(layer, &call, &report, &test_error));
}

static int64_t draw_size(size_t doublings)
{
    int64_t power = INT64_C(1) << draw_up_to(doublings);
    return power + draw_up_to(power - 1);
}

static void explain_any_size(void)
{
    int64_t steps = draw_size(STEP_DOUBLINGS);
    explain_size(steps, draw_size(BATCH_DOUBLINGS));
}

/* A schedule is kept for each range of batches and number of chunks. Some pairs occur only at the
 * top of a range and just under a doubling of the steps, where draws seldom fall. */
static void explain_every_range(void)
{
    for (int64_t steps = 1; steps < INT64_C(2) << STEP_DOUBLINGS; steps = 2 * steps + 1)
        for (int doublings = 0; doublings <= BATCH_DOUBLINGS; doublings++)
            for (int64_t quarters = 5; quarters <= 8; quarters++)
                explain_size(steps, (quarters << doublings) / 4);
}

TEST(a_layer_on_a_gpu)
{
    if (!testing_a_gpu()) {
        print_message("Needs ANYRNN_DEVICE to name a GPU\n");
        skip();
    }
    explain_every_range();
    assert_memory_is_flat(explain_any_size, CALLS);
    assert_memory_is_flat(train_on_any_steps, CALLS / 100);
}

/* There are more shapes than an invoker keeps programs for. */
static void invoke_with_any_size(void)
{
    int64_t size = 1 + draw_up_to(35);
    anyrnn_array x = {sizeof x, ANYRNN_FLOAT32, 1, &size, input};
    anyrnn_array y = {sizeof y, ANYRNN_FLOAT32, 1, &size, output};
    anyrnn_tensor *tensor;
    ASSERT_OK(anyrnn_tensor_create(shared_device(), &x, &tensor, &test_error));
    ASSERT_OK(anyrnn_invoker_bind(invoker, "X", tensor, &test_error));
    anyrnn_tensor_destroy(tensor);
    ASSERT_OK(anyrnn_invoker_bind_array(invoker, "Y", &y, &test_error));
    invoke(invoker);
}

TEST(an_invoker)
{
    needs_cpu("a GPU takes a second to compile each shape");
    invoker = create_invoker(parse_function("function (X) -> (Y) { Y = X * X; }"));
    assert_memory_is_flat(invoke_with_any_size, CALLS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_layer, create_objects, destroy_objects),
        cmocka_unit_test_setup_teardown(a_layer_on_a_gpu, create_objects, destroy_objects),
        INVOKING_TEST(an_invoker),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
