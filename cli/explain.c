/* explain.c: `anyrnn explain`: a shape's plan and memory. */
#include "program.h"
#include "workload.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void print_line(void *context, const char *line)
{
    (void)context;
    puts(line);
}

static void print_bytes(const char *what, int64_t bytes)
{
    printf("%s: %" PRId64 " bytes (%.2f MB)\n", what, bytes, (double)bytes / 1e6);
}

static void explain(anyrnn_device *device, shape of, anyrnn_type type)
{
    workload *work = workload_create(device, &of, type);
    putchar('\n');
    shape_print(&of);
    putchar('\n');
    anyrnn_report report = workload_explain(work, print_line);
    print_bytes("scratch", report.scratch_bytes);
    print_bytes("kept for backward", report.tape_bytes);
    workload_destroy(work);
}

int run_explain(const arguments *given)
{
    anyrnn_device *device = open_device(&given->device);
    print_device(device);
    for (size_t i = 0; i < given->shape_count; i++)
        explain(device, given->shapes[i], given->type);
    if (given->shape_count == 0)
        explain(device, shape_custom(NULL), given->type);
    anyrnn_device_close(device);
    return EXIT_SUCCESS;
}
