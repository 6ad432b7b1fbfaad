/* cache.h: compiled kernels on disk. Whatever goes wrong here costs only time. */
#ifndef AR_GPU_CACHE_H
#define AR_GPU_CACHE_H

#include <stddef.h>
#include <stdint.h>

/* Starts as zeros, and takes in all that the image depends on. */
typedef struct cache_key {
    uint64_t halves[2];
} cache_key;

void ar_add_to_key(cache_key *key, const void *bytes, size_t count);
void ar_add_text_to_key(cache_key *key, const char *text);

/* Returns the image, for the caller to free, or NULL. `folder` may be NULL for no cache. */
char *ar_read_cache(const char *folder, cache_key key, size_t *bytes);
void ar_write_cache(const char *folder, cache_key key, const char *image, size_t bytes);

#endif
