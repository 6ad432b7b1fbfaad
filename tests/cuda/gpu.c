/* gpu.c: the CUDA driver for the tests' own use. */
#include "gpu.h"

#include <dlfcn.h>
#include <string.h>

gpu_driver gpu;

static void skip_because(const char *need, const char *reason)
{
    print_message("Needs %s: %s\n", need, reason);
    skip();
}

void *open_library(const char *name)
{
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        skip_because(name, dlerror());
    return library;
}

void find_function(void *library, const char *name, void *into)
{
    void *found = dlsym(library, name);
    if (!found)
        fail_test("%s", dlerror());
    memcpy(into, &found, sizeof found);
}

void gpu_open(void)
{
    if (gpu.context)
        return;
    void *library = open_library("libcuda.so.1");
#define FIND(name, parameters) find_function(library, #name, &gpu.name);
    DRIVER_FUNCTIONS(FIND)
    CAPTURE_FUNCTIONS(FIND)
    if (dlsym(library, "emulator_count")) {
        emulator_counts *(*count)(void);
        find_function(library, "emulator_count", &count);
        gpu.counts = count();
    }
    if (gpu.cuInit(0) != 0)
        skip_because("a GPU", "the driver finds none");
    ASSERT_CUDA(gpu.cuDevicePrimaryCtxRetain(&gpu.context, 0));
    gpu_enter();
    ASSERT_CUDA(gpu.cuStreamCreate(&gpu.stream, CUDA_STREAM_INDEPENDENT));
    gpu_leave();
}

void gpu_enter(void)
{
    ASSERT_CUDA(gpu.cuCtxPushCurrent_v2(gpu.context));
}

void gpu_leave(void)
{
    cuda_handle context = NULL;
    ASSERT_CUDA(gpu.cuCtxPopCurrent_v2(&context));
}

int gpu_attribute(int attribute)
{
    int value = 0;
    ASSERT_CUDA(gpu.cuDeviceGetAttribute(&value, attribute, 0));
    return value;
}

void needs_emulator(const char *reason)
{
    gpu_open();
    if (!gpu.counts)
        skip_because("the emulator", reason);
}

char *gpu_allocate(size_t bytes)
{
    char *memory = NULL;
    gpu_enter();
    ASSERT_CUDA(gpu.cuMemAlloc_v2(&memory, bytes));
    gpu_leave();
    return memory;
}

void gpu_free(char *memory)
{
    gpu_enter();
    ASSERT_CUDA(gpu.cuStreamSynchronize(gpu.stream));
    ASSERT_CUDA(gpu.cuMemFree_v2(memory));
    gpu_leave();
}

void gpu_upload(char *to, const void *from, size_t bytes)
{
    gpu_enter();
    ASSERT_CUDA(gpu.cuMemcpyHtoDAsync_v2(to, from, bytes, gpu.stream));
    gpu_leave();
}

void gpu_download(void *to, const char *from, size_t bytes)
{
    gpu_enter();
    ASSERT_CUDA(gpu.cuMemcpyDtoHAsync_v2(to, from, bytes, gpu.stream));
    ASSERT_CUDA(gpu.cuStreamSynchronize(gpu.stream));
    gpu_leave();
}

void gpu_begin_capture(void)
{
    gpu_enter();
    ASSERT_CUDA(gpu.cuStreamBeginCapture_v2(gpu.stream, 0));
    gpu_leave();
}

cuda_handle gpu_end_capture(void)
{
    cuda_handle graph = NULL, runnable = NULL;
    gpu_enter();
    ASSERT_CUDA(gpu.cuStreamEndCapture(gpu.stream, &graph));
    ASSERT_CUDA(gpu.cuGraphInstantiateWithFlags(&runnable, graph, 0));
    ASSERT_CUDA(gpu.cuGraphDestroy(graph));
    gpu_leave();
    return runnable;
}

void gpu_replay(cuda_handle graph)
{
    gpu_enter();
    ASSERT_CUDA(gpu.cuGraphLaunch(graph, gpu.stream));
    gpu_leave();
}

void gpu_destroy_graph(cuda_handle graph)
{
    gpu_enter();
    ASSERT_CUDA(gpu.cuGraphExecDestroy(graph));
    gpu_leave();
}

anyrnn_device *open_gpu(anyrnn_device_options options)
{
    gpu_open();
    options.size = sizeof options;
    options.name = "cuda";
    anyrnn_device *device = NULL;
    ASSERT_OK(anyrnn_device_open(&options, &device, &test_error));
    return device;
}

void assert_solved_with(const char *schedules, layer_case spec, const char *text, int lines)
{
    anyrnn_device *device = open_gpu((anyrnn_device_options){.schedules = schedules});
    layer_problem *problem = problem_create(spec);
    anyrnn_layer *layer = create_layer(problem, device);
    if (count_plan_lines(layer, spec, text) < lines)
        fail_test("expected \"%s\" in at least %d lines of the plan", text, lines);
    assert_layer_solves(layer, problem);
    anyrnn_layer_destroy(layer);
    problem_destroy(problem);
    anyrnn_device_close(device);
}
