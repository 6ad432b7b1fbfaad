/* memory.c: device memory. An allocation ends just before a closed gap, and its addresses are not
 * used again. */
#include "driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 4096, ALIGNMENT = 256, GAP = 1 << 20 };
static const size_t address_space = (size_t)1 << 40;

typedef struct allocation {
    char *pages, *start;
    size_t page_bytes, bytes;
    bool usable; /* a pool's memory is not, until its stream gets that far */
    bool freed;  /* by the host; the stream may not be there yet */
    struct allocation *next;
} allocation;

static allocation *allocations;
static char *_Atomic space;
static size_t space_used, bytes_held;

static size_t round_up(size_t bytes, size_t multiple)
{
    return (bytes + multiple - 1) / multiple * multiple;
}

static char *map_closed(char *at, size_t bytes)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0);
    char *start = mmap(at, bytes, PROT_NONE, flags, -1, 0);
    REQUIRE(start != MAP_FAILED, "the host refused %zu bytes of address space", bytes);
    return start;
}

char *reserve(size_t bytes)
{
    return map_closed(NULL, bytes);
}

void protect(char *start, size_t bytes, bool open)
{
    int failed = mprotect(start, bytes, open ? PROT_READ | PROT_WRITE : PROT_NONE);
    REQUIRE(!failed, "the host refused to protect %zu bytes", bytes);
}

/* A page of it, in step with `address`. */
static const char *garbage_for(const void *address)
{
    static uint16_t halves[PAGE / 2 + 1];
    if (!halves[0]) {
        for (size_t i = 0; i <= PAGE / 2; i++)
            halves[i] = 0x7ff9;
    }
    return (const char *)halves + (uintptr_t)address % 2;
}

void emulator_spoil(void *start, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += PAGE)
        memcpy((char *)start + done, garbage_for(start), bytes - done < PAGE ? bytes - done : PAGE);
}

bool is_spoiled(const void *start, size_t bytes)
{
    return memcmp(start, garbage_for(start), bytes) == 0;
}

void open_device_memory(bool open)
{
    for (allocation *each = allocations; each; each = each->next) {
        if (each->usable)
            protect(each->pages, each->page_bytes, open);
    }
}

/* The allocation that `address` is in or near. */
static allocation *nearest(const void *address)
{
    for (allocation *each = allocations; each; each = each->next) {
        if ((uintptr_t)address - (uintptr_t)(each->pages - GAP / 2) < each->page_bytes + GAP)
            return each;
    }
    return NULL;
}

static bool is_device_address(const void *address)
{
    return space && (uintptr_t)address - (uintptr_t)space < address_space;
}

void describe_address(const void *address, char *text, size_t capacity)
{
    const allocation *near = nearest(address);
    if (near)
        snprintf(text, capacity, "byte %td of an allocation of %zu%s",
                 (const char *)address - near->start, near->bytes,
                 near->usable ? "" : ", whose stream has not made it yet");
    else
        snprintf(text, capacity, "%p, which is %s", address,
                 is_device_address(address) ? "freed or unallocated" : "not device memory");
}

void emulator_require_memory(const char *what, const void *start, size_t bytes)
{
    const allocation *near = nearest(start);
    size_t offset = near ? (size_t)((const char *)start - near->start) : 0;
    if (near && offset <= near->bytes && bytes <= near->bytes - offset)
        return;
    char text[200];
    describe_address(start, text, sizeof text);
    emulator_fault("%s covers %zu bytes from %s", what, bytes, text);
}

/* ---- Allocating */

static allocation *create_allocation(size_t bytes)
{
    REQUIRE(bytes > 0, "an allocation of 0 bytes");
    size_t limit = emulator_setting("EMULATOR_MEMORY_BYTES", INT64_C(4) << 30);
    if (bytes > limit || bytes_held > limit - bytes)
        return NULL;
    if (!space)
        space = reserve(address_space);
    allocation *made = emulator_allocate(sizeof *made);
    made->bytes = bytes;
    made->page_bytes = round_up(bytes, PAGE);
    made->pages = space + space_used + GAP / 2;
    made->start = made->pages + made->page_bytes - round_up(bytes, ALIGNMENT);
    made->next = allocations;
    allocations = made;
    space_used += made->page_bytes + GAP;
    REQUIRE(space_used <= address_space, "the emulator has used up its addresses");
    bytes_held += bytes;
    emulator_count()->allocations++;
    emulator_count()->live_objects++;
    return made;
}

static void make_usable(void *argument)
{
    allocation *made = *(allocation **)argument;
    made->usable = true;
    protect(made->pages, made->page_bytes, true);
    if (!emulator_setting("EMULATOR_DRY", 0))
        emulator_spoil(made->pages, made->page_bytes);
}

static allocation *give_up(char *memory)
{
    allocation *found = nearest(memory);
    REQUIRE(found && found->start == memory && !found->freed, "%p was freed, but is not allocated",
            (void *)memory);
    found->freed = true;
    bytes_held -= found->bytes;
    emulator_count()->live_objects--;
    return found;
}

/* Alignment leaves a margin on each side, where a stray write shows only afterwards. */
static void check_margins(const allocation *of)
{
    char *end = of->start + of->bytes;
    protect(of->pages, of->page_bytes, true);
    REQUIRE(is_spoiled(of->pages, of->start - of->pages),
            "something wrote before an allocation of %zu bytes", of->bytes);
    REQUIRE(is_spoiled(end, of->pages + of->page_bytes - end),
            "something wrote past an allocation of %zu bytes", of->bytes);
}

static void destroy_allocation(void *argument)
{
    allocation *old = *(allocation **)argument;
    REQUIRE(old->usable, "memory was freed before its stream had made it");
    if (!emulator_setting("EMULATOR_DRY", 0))
        check_margins(old);
    map_closed(old->pages, old->page_bytes);
    allocation **link = &allocations;
    while (*link != old)
        link = &(*link)->next;
    *link = old->next;
    free(old);
}

int cuMemAlloc_v2(char **memory, size_t bytes)
{
    IN_CONTEXT();
    forbid_beside_capture("cuMemAlloc");
    allocation *made = create_allocation(bytes);
    if (!made)
        return CUDA_NO_MEMORY;
    make_usable(&made);
    protect(made->pages, made->page_bytes, false);
    *memory = made->start;
    return 0;
}

int cuMemFree_v2(char *memory)
{
    IN_CONTEXT();
    if (!memory)
        return 0;
    allocation *old = give_up(memory);
    finish_all_streams();
    destroy_allocation(&old);
    return 0;
}

int cuMemPoolCreate(cuda_handle *pool, const cuda_pool_properties *properties)
{
    IN_CONTEXT();
    const cuda_pool_properties plain = {.kind = CUDA_POOL_PINNED, .location = CUDA_POOL_ON_DEVICE};
    REQUIRE(memcmp(properties, &plain, sizeof plain) == 0, "a pool must be pinned on device 0");
    *pool = emulator_allocate(1);
    emulator_count()->live_objects++;
    return 0;
}

int cuMemPoolSetAttribute(cuda_handle pool, int attribute, void *value)
{
    IN_CONTEXT();
    REQUIRE(pool && value && attribute == CUDA_POOL_KEPT_BYTES, "a wrong attribute for a pool");
    return 0;
}

int cuMemPoolDestroy(cuda_handle pool)
{
    IN_CONTEXT();
    REQUIRE(pool, "a null pool was destroyed");
    free(pool);
    emulator_count()->live_objects--;
    return 0;
}

int cuMemAllocFromPoolAsync(char **memory, size_t bytes, cuda_handle pool, cuda_handle stream)
{
    IN_CONTEXT();
    REQUIRE(pool, "an allocation from a null pool");
    forbid_in_capture("a pool's allocation, which is not emulated there,", stream);
    *memory = NULL;
    if (bytes == 0)
        return 0;
    allocation *made = create_allocation(bytes);
    if (!made)
        return CUDA_NO_MEMORY;
    emulator_enqueue(stream, make_usable, &made, sizeof made);
    *memory = made->start;
    return 0;
}

int cuMemFreeAsync(char *memory, cuda_handle stream)
{
    IN_CONTEXT();
    if (!memory)
        return 0;
    allocation *old = give_up(memory);
    emulator_enqueue(stream, destroy_allocation, &old, sizeof old);
    return 0;
}

/* Unlike the others, this needs no context. */
int cuPointerGetAttributes(unsigned count, int *attributes, void **values, const void *at)
{
    for (unsigned i = 0; i < count; i++) {
        REQUIRE(attributes[i] == CUDA_POINTER_KIND, "pointer attribute %d is not emulated",
                attributes[i]);
        *(unsigned *)values[i] = is_device_address(at) ? CUDA_IN_DEVICE_MEMORY : 0;
    }
    return 0;
}

/* ---- Copying. The host's bytes are read at once, and written as late as possible. */

typedef struct copy {
    void *to;
    const void *from; /* NULL for `staged` */
    size_t bytes;
    char staged[];
} copy;

static void run_copy(void *argument)
{
    const copy *of = argument;
    memcpy(of->to, of->from ? of->from : of->staged, of->bytes);
}

int cuMemcpyHtoDAsync_v2(char *to, const void *from, size_t bytes, cuda_handle stream)
{
    IN_CONTEXT();
    if (bytes == 0)
        return 0;
    emulator_require_memory("a copy to the device", to, bytes);
    forbid_in_capture("a copy from the host, which each replay would read again,", stream);
    REQUIRE(from && !is_device_address(from), "a copy to the device is not from the host");
    copy *made = emulator_allocate(sizeof *made + bytes);
    *made = (copy){.to = to, .bytes = bytes};
    memcpy(made->staged, from, bytes);
    emulator_enqueue(stream, run_copy, made, sizeof *made + bytes);
    free(made);
    emulator_count()->host_copies++;
    return 0;
}

int cuMemcpyDtoHAsync_v2(void *to, const char *from, size_t bytes, cuda_handle stream)
{
    IN_CONTEXT();
    if (bytes == 0)
        return 0;
    emulator_require_memory("a copy from the device", from, bytes);
    REQUIRE(to && !is_device_address(to), "a copy from the device is not to the host");
    emulator_enqueue(stream, run_copy, &(copy){to, from, bytes}, sizeof(copy));
    emulator_count()->host_copies++;
    return 0;
}
