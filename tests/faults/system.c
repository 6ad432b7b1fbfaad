/* system.c: the linker puts these between the library and the system, to refuse and to count. */
#include "base/scope.h"
#include "faults.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef HAS_CJSON
#include <cJSON.h>

/* The linker can't reach into a shared library. */
__attribute__((constructor)) static void watch_cjson(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){malloc, free});
}
#endif

static bool lacks(unsigned kind)
{
    if (!is_refused(kind))
        return false;
    errno = kind == OF_DISK ? ENOSPC : ENOMEM;
    return true;
}

static void *hold(void *thing)
{
    things_held += thing != NULL;
    return thing;
}

static void *hold_memory(void *memory)
{
    bytes_held += (long)malloc_usable_size(memory);
    return hold(memory);
}

static void let_go(void *memory)
{
    bytes_held -= (long)malloc_usable_size(memory);
    things_held -= memory != NULL;
}

/* NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the linker's names */
#define WRAP(result, name, ...)                                                                    \
    result __real_##name(__VA_ARGS__);                                                             \
    result __wrap_##name(__VA_ARGS__)

/* ---- Memory */

WRAP(void *, malloc, size_t bytes)
{
    return lacks(OF_MEMORY) ? NULL : hold_memory(__real_malloc(bytes));
}

WRAP(void *, calloc, size_t count, size_t bytes)
{
    return lacks(OF_MEMORY) ? NULL : hold_memory(__real_calloc(count, bytes));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t bytes)
{
    return lacks(OF_MEMORY) ? NULL : hold_memory(__real_aligned_alloc(alignment, bytes));
}

WRAP(void *, realloc, void *old, size_t bytes)
{
    if (lacks(OF_MEMORY))
        return NULL;
    let_go(old);
    return hold_memory(__real_realloc(old, bytes));
}

WRAP(void, free, void *memory)
{
    let_go(memory);
    __real_free(memory);
}

typedef int comparison(const void *a, const void *b);

WRAP(void *, tsearch, const void *key, void **tree, comparison *compare)
{
    return lacks(OF_MEMORY) ? NULL : hold(__real_tsearch(key, tree, compare));
}

WRAP(void *, tdelete, const void *key, void **tree, comparison *compare)
{
    void *parent = __real_tdelete(key, tree, compare);
    things_held -= parent != NULL;
    return parent;
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
     void *(*work)(void *), void *argument)
{
    return lacks(OF_MEMORY) ? EAGAIN : __real_pthread_create(thread, attributes, work, argument);
}

/* ---- Arenas, which fail in their own way when asked for too much */

WRAP(void *, ar_allocate, ar_scope *scope, size_t count, size_t size)
{
    return __real_ar_allocate(scope, lacks(OF_PIECES) ? SIZE_MAX : count, size);
}

WRAP(void *, ar_grow, ar_scope *scope, const void *items, int *capacity, size_t size)
{
    __wrap_ar_allocate(scope, 0, 1);
    return __real_ar_grow(scope, items, capacity, size);
}

char *__wrap_ar_format(ar_scope *scope, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = __wrap_ar_allocate(scope, size, 1);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

/* ---- Files. A disk can be found full at any of these calls. */

static void fail_all_writes(FILE *file)
{
    int full = open("/dev/full", O_WRONLY | O_CLOEXEC);
    if (full < 0 || dup2(full, fileno(file)) < 0)
        fail_test("can't open /dev/full");
    close(full);
}

WRAP(FILE *, fopen, const char *path, const char *mode)
{
    bool writes = strchr(mode, 'w');
    if (lacks(OF_MEMORY) || (writes && lacks(OF_DISK)))
        return NULL;
    FILE *file = hold(__real_fopen(path, mode));
    if (file && writes && is_refused(OF_DISK))
        fail_all_writes(file);
    return file;
}

WRAP(int, fsync, int file)
{
    (void)file; /* thousands of real ones would only take time */
    return lacks(OF_DISK) ? -1 : 0;
}

WRAP(int, fclose, FILE *file)
{
    bool writes = (fcntl(fileno(file), F_GETFL) & O_ACCMODE) != O_RDONLY;
    things_held--;
    int result = __real_fclose(file);
    return writes && lacks(OF_DISK) ? EOF : result;
}

WRAP(int, rename, const char *from, const char *to)
{
    return lacks(OF_DISK) ? -1 : __real_rename(from, to);
}

WRAP(int, mkdir, const char *path, mode_t mode)
{
    return access(path, F_OK) != 0 && lacks(OF_DISK) ? -1 : __real_mkdir(path, mode);
}
/* NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses) */
