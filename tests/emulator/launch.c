/* launch.c: holds a launch against the limits of the device and the kernel, and queues it. */
#include "driver.h"

#include <stdio.h>
#include <string.h>

enum { PORTABLE_CLUSTER = 8, MOST_CLUSTER = 16, MOST_THREADS = 1024, MOST_ARGUMENT_BYTES = 32764 };

static void read_attribute(const cuda_launch_attribute *attribute, launch *into)
{
    const char *name = into->kernel->name;
    if (attribute->id == CUDA_LAUNCH_COOPERATIVE) {
        into->cooperative = attribute->values[0] != 0;
        return;
    }
    REQUIRE(attribute->id == CUDA_LAUNCH_CLUSTER, "launch attribute %d is not emulated",
            attribute->id);
    into->cluster = attribute->values[0];
    REQUIRE(largest_cluster() > 0, "%s asks for clusters, and the device has none", name);
    REQUIRE(into->cluster >= 2 && into->cluster <= MOST_CLUSTER && attribute->values[1] == 1 &&
                attribute->values[2] == 1,
            "%s has clusters of %u x %u x %u", name, into->cluster, attribute->values[1],
            attribute->values[2]);
    REQUIRE(into->cluster <= PORTABLE_CLUSTER || into->kernel->large_clusters,
            "%s has clusters of %u without the non-portable attribute", name, into->cluster);
    REQUIRE(into->blocks % into->cluster == 0, "%s has %u blocks in clusters of %u", name,
            into->blocks, into->cluster);
}

static launch read_shape(const cuda_launch_shape *shape, const loaded_kernel *kernel)
{
    REQUIRE(kernel, "a launch of a null kernel");
    launch read = {kernel, shape->blocks[0], shape->threads[0], shape->shared_bytes, 1, false};
    REQUIRE(read.blocks >= 1 && read.blocks <= INT32_MAX && shape->blocks[1] == 1 &&
                shape->blocks[2] == 1,
            "%s has %u x %u x %u blocks", kernel->name, read.blocks, shape->blocks[1],
            shape->blocks[2]);
    REQUIRE(read.threads >= 32 && read.threads <= MOST_THREADS && read.threads % 32 == 0 &&
                shape->threads[1] == 1 && shape->threads[2] == 1,
            "%s has %u x %u x %u threads", kernel->name, read.threads, shape->threads[1],
            shape->threads[2]);
    REQUIRE(!kernel->entry || read.threads <= kernel->entry->most_threads,
            "%s has %u threads, and was compiled for %u", kernel->name, read.threads,
            kernel->entry->most_threads);
    REQUIRE(read.shared_bytes <= (uint32_t)kernel->shared_bytes,
            "%s has %u bytes of shared memory, and is allowed %d", kernel->name, read.shared_bytes,
            kernel->shared_bytes);
    for (uint32_t i = 0; i < shape->attribute_count; i++)
        read_attribute(&shape->attributes[i], &read);
    return read;
}

/* A multiprocessor holds one block, which is all that a kernel's launch bounds promise. */
static int resident_clusters(uint32_t cluster)
{
    return cluster > 1 && (int)cluster > largest_cluster() ? 0 : processors() / (int)cluster;
}

int cuOccupancyMaxActiveClusters(int *count, cuda_handle kernel, const cuda_launch_shape *of)
{
    IN_CONTEXT();
    *count = resident_clusters(read_shape(of, kernel).cluster);
    return 0;
}

static void run_launch(void *argument)
{
    const launch *of = argument;
    if (emulator_setting("EMULATOR_TRACE", 0))
        fprintf(stderr, "%s: %u blocks of %u threads, %u shared bytes, clusters of %u%s\n",
                of->kernel->name, of->blocks, of->threads, of->shared_bytes, of->cluster,
                of->cooperative ? ", cooperative" : "");
    if (!emulator_setting("EMULATOR_DRY", 0))
        run_grid(of);
}

int cuLaunchKernelEx(const cuda_launch_shape *of, cuda_handle kernel, void **arguments,
                     void **extra)
{
    IN_CONTEXT();
    static struct {
        launch head;
        char argument[MOST_ARGUMENT_BYTES];
    } queued;
    launch *made = &queued.head;
    *made = read_shape(of, kernel);
    const char *name = made->kernel->name;
    uint32_t resident = resident_clusters(made->cluster) * made->cluster;
    REQUIRE(resident > 0, "%s has clusters of %u, which do not fit the device", name,
            made->cluster);
    REQUIRE(!made->cooperative || made->blocks <= resident,
            "%s is a cooperative grid of %u blocks, and the device holds %u", name, made->blocks,
            resident);
    size_t bytes = made->kernel->entry ? made->kernel->entry->argument_bytes : 0;
    REQUIRE(arguments && !extra && bytes <= MOST_ARGUMENT_BYTES,
            "%s needs one argument of up to %d bytes", name, MOST_ARGUMENT_BYTES);
    memcpy(queued.argument, arguments[0], bytes);
    emulator_enqueue(of->stream, run_launch, &queued, sizeof *made + bytes);
    emulator_count()->launches++;
    emulator_count()->cluster_launches += made->cluster > 1;
    emulator_count()->cooperative_launches += made->cooperative;
    return 0;
}
