/* memory.c: large host buffers that are kept and reused. */
#include "base/memory.h"

#include "base/sizes.h"

#include <stdlib.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

/* Huge pages make first touches cheap, and lay weights evenly over the sets of the L2 cache. */
enum { HUGE_PAGE = 2 << 20, WORTH_HUGE_PAGES = 256 << 10 };

anyrnn_status ar_memory_reserve(host_memory *memory, int64_t bytes, const char *purpose,
                                anyrnn_error *error)
{
    if (memory->bytes && bytes <= memory->capacity)
        return ANYRNN_OK;
    if (bytes >= AR_TOO_LARGE || (uint64_t)bytes > SIZE_MAX / 2)
        return AR_INVALID(error, "the sizes are too large: the byte count of %s overflows",
                          purpose);
    ar_memory_release(memory);

    int64_t alignment = bytes >= WORTH_HUGE_PAGES ? HUGE_PAGE : CACHE_LINE;
    int64_t capacity = ar_round_up(bytes, alignment);
    char *allocation = malloc((size_t)(capacity + alignment));
    if (!allocation)
        return AR_NO_MEMORY(error, bytes, purpose);
    char *aligned = allocation + (-(uintptr_t)allocation & (uintptr_t)(alignment - 1));
#ifdef MADV_HUGEPAGE
    if (alignment == HUGE_PAGE)
        madvise(aligned, (size_t)capacity, MADV_HUGEPAGE);
#endif
    *memory = (host_memory){aligned, capacity, allocation};
    return ANYRNN_OK;
}

void ar_memory_release(host_memory *memory)
{
    free(memory->allocation);
    *memory = (host_memory){0};
}
