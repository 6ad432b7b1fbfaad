/* devices.c: `anyrnn devices`, and opening a device for the other commands. */
#include "program.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

anyrnn_device *open_device(const anyrnn_device_options *options)
{
    anyrnn_error error;
    anyrnn_device *device = NULL;
    require(anyrnn_device_open(options, &device, &error), &error);
    return device;
}

anyrnn_device_info describe_device(const anyrnn_device *device)
{
    anyrnn_error error;
    anyrnn_device_info info = {.size = sizeof info};
    require(anyrnn_device_describe(device, &info, &error), &error);
    return info;
}

static bool names_gpu(const char *name)
{
    return strcmp(name, "cpu") != 0;
}

bool is_gpu(const anyrnn_device *device)
{
    return names_gpu(describe_device(device).name);
}

void print_device(const anyrnn_device *device)
{
    anyrnn_device_info info = describe_device(device);
    printf("%s: %s, %s, %" PRId64 " %s%s\n", info.name, info.description, info.isa, info.threads,
           is_gpu(device) ? "multiprocessor" : "thread", info.threads == 1 ? "" : "s");
}

static void list_and_close(anyrnn_device *device)
{
    print_device(device);
    if (!is_gpu(device))
        printf("  instruction sets: %s\n", describe_device(device).isas);
    anyrnn_device_close(device);
}

/* Each kind gets only its own options. A GPU that lacks a library still has its line. */
static void list_named(const char *name, const anyrnn_device_options *given)
{
    anyrnn_device_options options = {.size = sizeof options, .name = name};
    if (names_gpu(name)) {
        options.schedules = given->schedules;
        options.tf32 = given->tf32;
    } else {
        options.isa = given->isa;
        options.threads = given->threads;
    }
    anyrnn_error error;
    anyrnn_device *device = NULL;
    anyrnn_status status = anyrnn_device_open(&options, &device, &error);
    if (status == ANYRNN_OK)
        list_and_close(device);
    else if (names_gpu(name) && status != ANYRNN_INVALID_ARGUMENT)
        printf("%s: can't be used: %s\n", name, error.message);
    else
        require(status, &error);
}

int run_devices(const arguments *given)
{
    if (given->device.name) {
        list_and_close(open_device(&given->device));
        return EXIT_SUCCESS;
    }
    for (int32_t index = 0; anyrnn_device_name(index); index++)
        list_named(anyrnn_device_name(index), &given->device);
    return EXIT_SUCCESS;
}
