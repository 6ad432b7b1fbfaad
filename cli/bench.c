/* bench.c: `anyrnn bench`: times shapes, for people or as JSON for bench/compare.py. */
#include "program.h"
#include "workload.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const char *json_bool(bool value)
{
    return value ? "true" : "false";
}

static void print_json_shape(const shape *of)
{
    printf("{\"name\": \"%s\", \"cell\": \"%s\", \"input\": %" PRId64 ", \"hidden\": %" PRId64
           ", \"layers\": %" PRId64 ", \"directions\": %" PRId64 ", \"steps\": %" PRId64
           ", \"batch\": %" PRId64,
           of->name, of->kind->name, of->input, of->hidden, of->layers, of->directions, of->steps,
           of->batch);
    printf(", \"training\": %s, \"carried\": %s, \"flops\": %.0f, \"weight_bytes\": %.0f",
           json_bool(of->training), json_bool(of->carried), shape_flops(of),
           shape_weights(of) * sizeof(float));
    int64_t *lengths = shape_lengths(of);
    for (int64_t row = 0; row < of->batch; row++)
        printf("%s%" PRId64, row == 0 ? ", \"lengths\": [" : ", ", lengths[row]);
    putchar(']');
    free(lengths);
}

static void bench(anyrnn_device *device, const shape *of, const arguments *given)
{
    double seconds = 0;
    anyrnn_report report = {0};
    if (!given->list) {
        workload *work = workload_create(device, of);
        report = workload_explain(work, NULL);
        seconds = workload_time(work, given->seconds);
        workload_destroy(work);
    }
    (given->json ? print_json_shape : shape_print)(of);
    if (!given->list && given->json)
        printf(", \"seconds\": %.6g, \"scratch_bytes\": %" PRId64 ", \"tape_bytes\": %" PRId64,
               seconds, report.scratch_bytes, report.tape_bytes);
    else if (!given->list)
        printf(" %11.1f us %6.1f GFLOP/s", seconds * 1e6, shape_flops(of) / seconds / 1e9);
    puts(given->json ? "}" : "");
    fflush(stdout);
}

int run_bench(const arguments *given)
{
    anyrnn_device *device = open_device(&given->device);
    if (!given->json && !given->list)
        print_device(device);
    for (size_t i = 0; i < given->shape_count; i++)
        bench(device, &given->shapes[i], given);
    shape row;
    for (size_t i = 0; given->shape_count == 0 && shape_in_suite(i, &row); i++) {
        if (row.on_cpu)
            bench(device, &row, given);
    }
    anyrnn_device_close(device);
    return EXIT_SUCCESS;
}
