/* system.h: the calls on files, libraries and the environment that differ between Windows and the
 * rest. Paths are UTF-8 on Windows. Calls on files return as their POSIX namesakes do. */
#ifndef AR_SYSTEM_H
#define AR_SYSTEM_H

#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>

enum { PATH_BYTES = 4096 };

#ifdef _WIN32
enum { ON_WINDOWS = true };
#else
enum { ON_WINDOWS = false };
#endif
#ifdef __APPLE__
enum { ON_MACOS = true };
#else
enum { ON_MACOS = false };
#endif

#define PATH_SEPARATORS (ON_WINDOWS ? "/\\" : "/")

/* On Windows, the text lasts until this thread has asked for 8 more. */
const char *ar_getenv(const char *name);

int ar_stat(const char *path, struct stat *facts);
/* Whether both exist and are one file, by whatever names. */
bool ar_is_same_file(const char *path, const char *other);
/* Binary, and closed to child processes. `flags` are those of open. */
FILE *ar_open(const char *path, int flags);
int ar_fsync(FILE *file);
int ar_chmod(const char *path, int mode);
int ar_make_private_folder(const char *path);
/* Replaces any file at `to`. */
int ar_rename(const char *from, const char *to);
int ar_unlink(const char *path);
/* Follows links, into `target` [PATH_BYTES]. Fails unless the file there may be written. */
int ar_find_writable(const char *path, char *target);

/* NULL on failure, which ar_library_failure then explains. */
void *ar_open_library(const char *path);
const char *ar_library_failure(void);
void *ar_find_symbol(void *library, const char *name);
/* The library or program that holds this code, into `path` [PATH_BYTES]. Empty if unknown. */
void ar_own_path(char *path);

#endif
