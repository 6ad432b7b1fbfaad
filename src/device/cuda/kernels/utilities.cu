/* utilities.cu: the module of the kernels that no graph shapes. */
typedef double real;
constexpr bool ROUGH = false;
#include "outer.cuh"

#include "elements.h"

/* Host memory that travels in the launch itself, which a CUDA graph keeps. */
KERNEL(upload_words, UPLOADED_WORDS, upload_arguments)
{
    if (thread_index() < in.count)
        in.to[thread_index()] = in.words[thread_index()];
}

/* The sum of `own` over this thread and those before it. `total` gets that over all. */
DEVICE i64 running_sum(char *shared, i64 own, i64 *total)
{
    i64 *warp_totals = (i64 *)shared;
    int lane = thread_index() % 32, warp = thread_index() / 32;
    UNROLLED
    for (int back = 1; back < 32; back *= 2) {
        int source = (lane - back) & 31;
        i64 earlier = shuffle((u32)own, source) | (u64)shuffle((u64)own >> 32, source) << 32;
        own += lane >= back ? earlier : 0;
    }
    if (lane == 31)
        warp_totals[warp] = own;
    sync_block();
    *total = 0;
    for (int w = 0; w < UTILITY_THREADS / 32; w++) {
        own += w < warp ? warp_totals[w] : 0;
        *total += warp_totals[w];
    }
    sync_block();
    return own;
}

#include "utilities.h"
