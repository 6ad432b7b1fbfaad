/* memory.h: large host buffers that are kept and reused, since fresh pages are slow to touch. */
#ifndef AR_MEMORY_H
#define AR_MEMORY_H

#include "base/error.h"

enum { CACHE_LINE = 64 };

typedef struct host_memory {
    char *bytes; /* aligned to a cache line */
    int64_t capacity;
    void *allocation;
} host_memory;

/* Makes room for `bytes`. Growing loses the contents. `purpose` is for the message. */
anyrnn_status ar_memory_reserve(host_memory *memory, int64_t bytes, const char *purpose,
                                anyrnn_error *error);
void ar_memory_release(host_memory *memory);

#endif
