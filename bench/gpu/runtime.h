/* runtime.h: one stream, with its memory, graphs and clocks. CUDA's errors end the process. */
#ifndef BENCH_GPU_RUNTIME_H
#define BENCH_GPU_RUNTIME_H

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>

#define REQUIRE_CUDA(call) require_cuda(call, #call)
void require_cuda(cudaError_t status, const char *call);

/* With every byte at this value, each floating-point type reads as NaN. */
enum { POISON = 0xff };

/* Queues some work on the stream. Says why with `fail` if it can't. */
typedef bool gpu_work(void *context);

/* From now on, SIGALRM ends the process if one wait for the GPU takes `limit_seconds`, or the host
 * takes a few times that between two waits. */
void gpu_start(unsigned limit_seconds);
cudaStream_t gpu_stream(void);
void gpu_wait(void);
/* Seconds on the host's clock. */
double host_seconds(void);

/* Device memory with `fill` in every byte. It lasts until a release to an earlier mark. */
void *gpu_allocate(int64_t bytes, int fill);
size_t gpu_mark(void);
void gpu_release_to(size_t mark);
void gpu_fill(void *to, int64_t bytes, int fill);
/* In stream order. If either side is in host memory, wait before touching that. */
void gpu_copy(void *to, const void *from, int64_t bytes);

/* NULL if the work failed or could not be captured. */
cudaGraphExec_t gpu_capture(gpu_work *work, void *context);
/* The gpu_work whose context is a cudaGraphExec_t. */
bool gpu_replay(void *graph);

enum { MOST_TIMED_CALLS = 200 };
typedef enum pacing { BACK_TO_BACK, EACH_AWAITED } pacing;

/* The median seconds of `count` calls, between events; 0 if one failed. */
double gpu_median_seconds(gpu_work *work, void *context, int count, pacing pace);

#endif
