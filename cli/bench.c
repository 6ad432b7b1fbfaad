/* bench.c: `anyrnn bench`: times shapes, for people or as JSON for bench/compare.py. */
#include "buffer.h"
#include "program.h"
#include "workload.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *json_bool(bool value)
{
    return value ? "true" : "false";
}

static void print_json_shape(const shape *of, anyrnn_type type)
{
    printf("{\"name\": \"%s\", \"cell\": \"%s\", \"input\": %" PRId64 ", \"hidden\": %" PRId64
           ", \"layers\": %" PRId64 ", \"directions\": %" PRId64 ", \"steps\": %" PRId64
           ", \"batch\": %" PRId64,
           of->name, of->kind->name, of->input, of->hidden, of->layers, of->directions, of->steps,
           of->batch);
    printf(", \"training\": %s, \"carried\": %s, \"flops\": %.0f, \"weight_bytes\": %.0f",
           json_bool(of->training), json_bool(of->carried), shape_flops(of),
           shape_weights(of) * (double)float_type_bytes(type));
    int64_t *lengths = shape_lengths(of);
    for (int64_t row = 0; row < of->batch; row++)
        printf("%s%" PRId64, row == 0 ? ", \"lengths\": [" : ", ", lengths[row]);
    putchar(']');
    free(lengths);
}

static anyrnn_type stream_weights(const anyrnn_device *device, const arguments *given)
{
    if (is_gpu(device) || given->type != ANYRNN_FLOAT32 || given->device.threads > 1)
        die(EXIT_USAGE, "a stream takes float32 arrays on one thread of the CPU, expected no other "
                        "type, device or threads");
    if (strcmp(given->stream, "float32") == 0)
        return ANYRNN_FLOAT32;
    if (strcmp(given->stream, "float16") == 0)
        return ANYRNN_FLOAT16;
    if (strcmp(given->stream, "int8") != 0)
        die(EXIT_USAGE, "stream is '%s', expected float32, float16 or int8", given->stream);
    return ANYRNN_INT8;
}

static void bench_stream(anyrnn_device *device, shape *of, const arguments *given)
{
    anyrnn_network_options options = {sizeof options, given->device.isa,
                                      stream_weights(device, given)};
    if (of->training || of->batch > 1)
        die(EXIT_USAGE, "%s can't be a stream, expected --infer and --batch 1", of->name);
    of->carried = true;
    workload *work = workload_create(device, of, given->type);
    of->weights = workload_weights(work);
    call_times times = workload_time_stream(work, &options, given->seconds);
    workload_destroy(work);
    if (given->json) {
        print_json_shape(of, given->type);
        printf(", \"seconds\": %.6g, \"tail_seconds\": ", times.median);
        printf(isnan(times.tail) ? "null}\n" : "%.6g}\n", times.tail);
    } else {
        shape_print(of);
        printf(" %9.2f us, ", times.median * 1e6);
        printf(isnan(times.tail) ? "too few calls for a percentile\n" : "99.9%% within %.2f us\n",
               times.tail * 1e6);
    }
    fflush(stdout);
}

static void bench(anyrnn_device *device, shape *of, const arguments *given)
{
    if (given->stream && !given->list) {
        bench_stream(device, of, given);
        return;
    }
    double seconds = 0;
    anyrnn_report report = {0};
    if (!given->list || of->kind->gates == 0) {
        workload *work = workload_create(device, of, given->type);
        of->weights = workload_weights(work);
        report = workload_explain(work, NULL);
        seconds = given->list ? 0 : workload_time(work, given->seconds);
        workload_destroy(work);
    }
    if (given->json)
        print_json_shape(of, given->type);
    else
        shape_print(of);
    if (!given->list && given->json)
        printf(", \"seconds\": %.6g, \"scratch_bytes\": %" PRId64 ", \"tape_bytes\": %" PRId64,
               seconds, report.scratch_bytes, report.tape_bytes);
    else if (!given->list)
        printf(" %11.1f us %6.1f GFLOP/s", seconds * 1e6, shape_flops(of) / seconds / 1e9);
    puts(given->json ? "}" : "");
    fflush(stdout);
}

static void print_heading(const anyrnn_device *device, const arguments *given)
{
    print_device(device);
    if (is_gpu(device))
        printf("%s%s arrays in host memory: the times include the transfers\n",
               float_type_name(given->type),
               given->device.tf32 && given->type == ANYRNN_FLOAT32 ? " (TF32)" : "");
}

int run_bench(const arguments *given)
{
    anyrnn_device_options options = given->device;
    options.threads = given->stream ? 1 : options.threads;
    anyrnn_device *device = open_device(&options);
    if (given->stream)
        stream_weights(device, given); /* refuses before anything is printed */
    if (!given->json && !given->list)
        print_heading(device, given);
    for (size_t i = 0; i < given->shape_count; i++)
        bench(device, &given->shapes[i], given);
    shape row;
    for (size_t i = 0; given->shape_count == 0 && shape_in_suite(i, &row); i++) {
        if (given->stream ? row.carried : is_gpu(device) ? row.on_gpu : row.on_cpu)
            bench(device, &row, given);
    }
    anyrnn_device_close(device);
    return EXIT_SUCCESS;
}
