/* devices.c: `anyrnn devices`, and opening a device for the other commands. */
#include "program.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

anyrnn_device *open_device(const anyrnn_device_options *options)
{
    anyrnn_error error;
    anyrnn_device *device = NULL;
    require(anyrnn_device_open(options, &device, &error), &error);
    return device;
}

static anyrnn_device_info describe(const anyrnn_device *device)
{
    anyrnn_error error;
    anyrnn_device_info info = {.size = sizeof info};
    require(anyrnn_device_describe(device, &info, &error), &error);
    return info;
}

void print_device(const anyrnn_device *device)
{
    anyrnn_device_info info = describe(device);
    printf("%s: %s, %s, %" PRId64 " thread%s\n", info.name, info.description, info.isa,
           info.threads, info.threads == 1 ? "" : "s");
}

static void list_device(anyrnn_device_options options, const char *name)
{
    options.name = name;
    anyrnn_device *device = open_device(&options);
    print_device(device);
    printf("  instruction sets: %s\n", describe(device).isas);
    anyrnn_device_close(device);
}

int run_devices(const arguments *given)
{
    if (given->device.name) {
        list_device(given->device, given->device.name);
        return EXIT_SUCCESS;
    }
    for (int32_t index = 0; anyrnn_device_name(index); index++)
        list_device(given->device, anyrnn_device_name(index));
    return EXIT_SUCCESS;
}
