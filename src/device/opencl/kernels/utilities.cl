/* utilities.cl: the module of the kernels that no graph shapes. */
#define ROUGH 0
#define WIDE_UTILITY_THREADS UTILITY_THREADS
#define SHARED_BYTES (UTILITY_THREADS * sizeof(i64))
#include "primitives.cl"

/* The sum of `own` over this thread and those before it. `total` gets that over all. */
DEVICE i64 running_sum(SHARED char *shared, i64 own, i64 *total)
{
    SHARED i64 *all = (SHARED i64 *)shared;
    all[thread_index()] = own;
    sync_block();
    i64 sum = *total = 0;
    for (int thread = 0; thread < UTILITY_THREADS; thread++) {
        *total += all[thread];
        sum = thread == thread_index() ? *total : sum;
    }
    sync_block();
    return sum;
}

#include "utilities.h"
