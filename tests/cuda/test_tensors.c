/* test_tensors.c: what repeated invocations ask of the driver. */
#include "gpu.h"
#include "support/invoking.h"

TEST(tensors_stay_on_the_device_and_only_a_mapping_waits)
{
    gpu_open();
    anyrnn_function *add = parse_function("function (S, X, Rate) -> (T) { T = S + X * Rate; }");
    anyrnn_invoker *invoker = create_invoker(compose(NULL, PARTS({add, NULL, "T=S"})));
    anyrnn_tensor *sum = bind_input(invoker, "S", ANYRNN_FLOAT32, ANYRNN_SHAPE(2), NULL);
    bind_input(invoker, "X", ANYRNN_FLOAT32, ANYRNN_SHAPE(2), (float[]){1, 3});
    ASSERT_OK(anyrnn_invoker_bind_number(invoker, "Rate", ANYRNN_FLOAT32, 1, &test_error));
    invoke(invoker);

    const emulator_counts *counts = gpu.counts ? gpu.counts : &(emulator_counts){0};
    emulator_counts before = *counts;
    for (int i = 0; i < 9; i++)
        invoke(invoker);
    assert_int_equal(counts->host_copies, before.host_copies);
    assert_int_equal(counts->live_objects, before.live_objects);
    for (int rate = 1; rate <= 100; rate++) {
        ASSERT_OK(anyrnn_invoker_bind_number(invoker, "Rate", ANYRNN_FLOAT32, rate, &test_error));
        invoke(invoker);
    }
    assert_int_equal(counts->waits, before.waits);
    ASSERT_FLOATS(sum, 5060, 15180);
}

TEST(device_memory_is_no_host_array)
{
    gpu_open();
    anyrnn_invoker *invoker = create_invoker(parse_function("function (X) -> (Y) { Y = -X; }"));
    anyrnn_array array = {sizeof array, ANYRNN_FLOAT32, 0, NULL, gpu_allocate(sizeof(float))};
    ASSERT_INVALID(anyrnn_invoker_bind_array(invoker, "X", &array, &test_error),
                   "X is in device memory");
    gpu_free(array.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        INVOKING_TEST(tensors_stay_on_the_device_and_only_a_mapping_waits),
        INVOKING_TEST(device_memory_is_no_host_array),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
