/* opencl.c: times rows of shapes.tsv on the first OpenCL device, with all arrays in its memory and
 * a wait after each call. Prints each row's name and seconds.
 *
 *   opencl SECONDS ROW...
 *
 * Only tensors have such arrays in the public API, so this takes them from the device's table. */
#include "device/device.h"

#define shape bench_shape /* the library has one too */
#include "program.h"
#include "workload.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_ARRAYS = 32 };

static char *arrays[MOST_ARRAYS];
static int array_count;

static void *copy_to_device(anyrnn_device *device, const void *host, size_t bytes)
{
    anyrnn_error error;
    char **copy = &arrays[array_count++];
    require(device->table->allocate(device, (int64_t)bytes, copy, &error), &error);
    require(device->table->copy_in(device, *copy, host, (int64_t)bytes, &error), &error);
    return *copy;
}

static void wait_for_device(anyrnn_device *device)
{
    anyrnn_error error;
    char byte;
    require(device->table->copy_out(device, &byte, arrays[0], 1, &error), &error);
}

int main(int count, char **words)
{
    if (count < 3)
        die(EXIT_USAGE, "usage: opencl SECONDS ROW...");
    anyrnn_device *device = open_device(
        &(anyrnn_device_options){.size = sizeof(anyrnn_device_options), .name = "opencl"});
    device_arrays on_device = {device, copy_to_device, wait_for_device};
    for (int w = 2; w < count; w++) {
        shape row = shape_named(words[w], NULL);
        workload *work = workload_create(device, &row, ANYRNN_FLOAT32);
        printf("%s %.6g\n", row.name,
               workload_time_on_device(work, strtod(words[1], NULL), &on_device));
        workload_destroy(work);
        while (array_count > 0)
            device->table->free_memory(device, arrays[--array_count]);
    }
    anyrnn_device_close(device);
    return EXIT_SUCCESS;
}
