/* system_posix.c: system.h for Linux, macOS and their like. */
#include "base/system.h"

#ifndef _WIN32
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

_Static_assert(PATH_BYTES >= PATH_MAX, "realpath has room");

const char *ar_getenv(const char *name)
{
    return getenv(name);
}

int ar_stat(const char *path, struct stat *facts)
{
    return stat(path, facts);
}

bool ar_is_same_file(const char *path, const char *other)
{
    struct stat a;
    struct stat b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

FILE *ar_open(const char *path, int flags)
{
    return fopen(path, flags & O_EXCL ? "wbxe" : flags & O_WRONLY ? "wbe" : "rbe");
}

int ar_fsync(FILE *file)
{
    return fsync(fileno(file));
}

int ar_chmod(const char *path, int mode)
{
    return chmod(path, (mode_t)mode);
}

int ar_make_private_folder(const char *path)
{
    return mkdir(path, S_IRWXU);
}

int ar_rename(const char *from, const char *to)
{
    return rename(from, to);
}

int ar_unlink(const char *path)
{
    return unlink(path);
}

int ar_find_writable(const char *path, char *target)
{
    return access(path, W_OK) == 0 && realpath(path, target) ? 0 : -1;
}

void *ar_open_library(const char *path)
{
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

const char *ar_library_failure(void)
{
    return dlerror();
}

void *ar_find_symbol(void *library, const char *name)
{
    return dlsym(library, name);
}

void ar_own_path(char *path)
{
    static char here;
    Dl_info own;
    snprintf(path, PATH_BYTES, "%s", dladdr(&here, &own) && own.dli_fname ? own.dli_fname : "");
}
#endif
