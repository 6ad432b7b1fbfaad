/* test_arguments.c: a kernel with more arrays than an OpenCL launch has room for. */
#include "device/device.h"
#include "support/harness.h"

#include <stdio.h>

enum { ARRAYS = 40, ELEMENTS = 5, BYTES = ELEMENTS * sizeof(float) };

/* Output n is the sum of the inputs up to n. */
static anyrnn_program *compile_running_sums(anyrnn_device *device)
{
    anyrnn_graph *graph = NULL;
    ASSERT_OK(anyrnn_graph_create(ANYRNN_FLOAT32, &graph, &test_error));
    anyrnn_value *sums[ARRAYS];
    for (int n = 0; n < ARRAYS; n++) {
        char name[16];
        snprintf(name, sizeof name, "x%d", n);
        anyrnn_value *input = anyrnn_input(graph, name, ANYRNN_FLOAT32, 1, &(int64_t){ELEMENTS});
        sums[n] = n > 0 ? anyrnn_binary(graph, ANYRNN_ADD, sums[n - 1], input) : input;
    }
    anyrnn_program_options options = {
        .size = sizeof options, .outputs = sums, .output_count = ARRAYS};
    anyrnn_program *program = NULL;
    ASSERT_OK(anyrnn_program_compile(device, graph, &options, &program, &test_error));
    anyrnn_graph_destroy(graph);
    return program;
}

static void assert_sums_up(const anyrnn_launch *launch)
{
    anyrnn_device *device = open_tested_device(0);
    const device_table *table = device->table;
    anyrnn_program *program = compile_running_sums(device);
    float host[2 * ARRAYS][ELEMENTS];
    char *arrays[2 * ARRAYS];
    for (int n = 0; n < 2 * ARRAYS; n++) {
        for (int i = 0; i < ELEMENTS; i++)
            host[n][i] = (float)(n + 100 * i);
        arrays[n] = (char *)host[n];
        if (launch) {
            ASSERT_OK(table->allocate(device, BYTES, &arrays[n], &test_error));
            ASSERT_OK(table->copy_in(device, arrays[n], host[n], BYTES, &test_error));
        }
    }
    anyrnn_run run = {.size = sizeof run,
                      .inputs = (const void **)arrays,
                      .outputs = (void **)arrays + ARRAYS,
                      .launch = launch};
    ASSERT_OK(anyrnn_program_run(program, &run, &test_error));
    for (int n = 0; launch && n < 2 * ARRAYS; n++) {
        ASSERT_OK(table->copy_out(device, host[n], arrays[n], BYTES, &test_error));
        table->free_memory(device, arrays[n]);
    }
    for (int n = 0; n < ARRAYS; n++)
        for (int i = 0; i < ELEMENTS; i++)
            assert_true(host[ARRAYS + n][i] == (float)((n + 1) * (n + 200 * i)) / 2);
    anyrnn_program_destroy(program);
    anyrnn_device_close(device);
}

TEST(from_host_memory)
{
    assert_sums_up(NULL);
}

TEST(each_in_a_buffer_of_its_own)
{
    assert_sums_up(&(anyrnn_launch){.size = sizeof(anyrnn_launch)});
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(from_host_memory),
                                       cmocka_unit_test(each_in_a_buffer_of_its_own)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
