/* mirror.h: copies of host arrays in device memory, and a layer's trial made on such copies. */
#ifndef TESTS_MIRROR_H
#define TESTS_MIRROR_H

#include "gpu.h"

enum { MOST_MIRRORED = 128 };

typedef struct mirrored_array {
    void *host;
    char *memory;
    size_t lead, bytes; /* the array starts after `lead` guarded bytes */
    bool written;
} mirrored_array;

/* All zeros is an empty one. */
typedef struct array_mirror {
    bool unaligned; /* arrays get the alignment of their elements and no more */
    mirrored_array arrays[MOST_MIRRORED];
    size_t count;
} array_mirror;

/* Each returns the copy, or NULL for NULL. An array that is there already keeps its copy. */
void *mirror_to_read(array_mirror *mirror, const void *host, size_t count, size_t element_bytes);
void *mirror_to_write(array_mirror *mirror, test_buffer host);
/* Uploads all the arrays again. */
void mirror_refresh(const array_mirror *mirror);
/* Downloads the arrays to write, and asserts that nothing else has changed. */
void mirror_collect(const array_mirror *mirror);
void mirror_release(array_mirror *mirror);

/* Points the trial's call and gradients at copies, except for the lengths and the seed. */
void mirror_trial(array_mirror *mirror, layer_trial *trial);

#endif
