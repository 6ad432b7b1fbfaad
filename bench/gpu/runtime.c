/* runtime.c: the CUDA runtime calls behind runtime.h. */
#include "runtime.h"

#include "failure.h"
#include "program.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MOST_BLOCKS = 256, HOST_LIMIT_FACTOR = 4 };

static cudaStream_t stream;
static cudaEvent_t starts[MOST_TIMED_CALLS], ends[MOST_TIMED_CALLS];
static void *blocks[MOST_BLOCKS];
static size_t block_count;
static unsigned wait_limit;

void require_cuda(cudaError_t status, const char *call)
{
    if (status != cudaSuccess)
        die(EXIT_FAILURE, "%.*s: %s", (int)strcspn(call, "("), call, cudaGetErrorString(status));
}

void gpu_start(unsigned limit_seconds)
{
    wait_limit = limit_seconds;
    REQUIRE_CUDA(cudaSetDevice(0));
    REQUIRE_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    for (int i = 0; i < MOST_TIMED_CALLS; i++) {
        REQUIRE_CUDA(cudaEventCreate(&starts[i]));
        REQUIRE_CUDA(cudaEventCreate(&ends[i]));
    }
    gpu_wait();
}

cudaStream_t gpu_stream(void)
{
    return stream;
}

void gpu_wait(void)
{
    alarm(wait_limit);
    REQUIRE_CUDA(cudaStreamSynchronize(stream));
    alarm(HOST_LIMIT_FACTOR * wait_limit);
}

double host_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

void *gpu_allocate(int64_t bytes, int fill)
{
    if (bytes == 0)
        return NULL;
    if (block_count == MOST_BLOCKS)
        die(EXIT_FAILURE, "a case needs more than %d arrays", MOST_BLOCKS);
    void *block = NULL;
    REQUIRE_CUDA(cudaMalloc(&block, bytes));
    blocks[block_count++] = block;
    gpu_fill(block, bytes, fill);
    return block;
}

size_t gpu_mark(void)
{
    return block_count;
}

void gpu_release_to(size_t mark)
{
    gpu_wait();
    while (block_count > mark)
        REQUIRE_CUDA(cudaFree(blocks[--block_count]));
}

void gpu_fill(void *to, int64_t bytes, int fill)
{
    REQUIRE_CUDA(cudaMemsetAsync(to, fill, bytes, stream));
}

void gpu_copy(void *to, const void *from, int64_t bytes)
{
    REQUIRE_CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
}

cudaGraphExec_t gpu_capture(gpu_work *work, void *context)
{
    cudaGraph_t graph = NULL;
    cudaGraphExec_t ready = NULL;
    REQUIRE_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
    bool queued = work(context);
    cudaError_t status = cudaStreamEndCapture(stream, &graph);
    if (queued && status == cudaSuccess)
        status = cudaGraphInstantiateWithFlags(&ready, graph, 0);
    if (graph)
        REQUIRE_CUDA(cudaGraphDestroy(graph));
    if (!queued || status != cudaSuccess) {
        fail("capturing a graph: %s", cudaGetErrorString(status));
        cudaGetLastError(); /* clears it */
        return NULL;
    }
    REQUIRE_CUDA(cudaGraphUpload(ready, stream));
    gpu_wait();
    return ready;
}

bool gpu_replay(void *graph)
{
    REQUIRE_CUDA(cudaGraphLaunch(graph, stream));
    return true;
}

static int compare_floats(const void *a, const void *b)
{
    float left = *(const float *)a;
    float right = *(const float *)b;
    return (left > right) - (left < right);
}

double gpu_median_seconds(gpu_work *work, void *context, int count, pacing pace)
{
    for (int i = 0; i < count; i++) {
        REQUIRE_CUDA(cudaEventRecord(starts[i], stream));
        if (!work(context))
            return 0;
        REQUIRE_CUDA(cudaEventRecord(ends[i], stream));
        if (pace == EACH_AWAITED)
            gpu_wait();
    }
    gpu_wait();
    float milliseconds[MOST_TIMED_CALLS] = {0};
    for (int i = 0; i < count; i++)
        REQUIRE_CUDA(cudaEventElapsedTime(&milliseconds[i], starts[i], ends[i]));
    qsort(milliseconds, count, sizeof *milliseconds, compare_floats);
    return (milliseconds[(count - 1) / 2] + milliseconds[count / 2]) / 2e3;
}
