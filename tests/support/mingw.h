/* mingw.h: the few POSIX calls of the tests that MinGW lacks. */
#ifndef TESTS_MINGW_H
#define TESTS_MINGW_H

#ifdef _WIN32
#include <direct.h>
#include <io.h>
#include <stdlib.h>
#include <string.h>

/* An empty value unsets a variable there. */
#define setenv(name, value, replaces) _putenv_s(name, value)
#define unsetenv(name) _putenv_s(name, "")
#define mkdtemp(name) (_mktemp(name) && _mkdir(name) == 0)

#define stpcpy copy_and_find_end
static inline char *copy_and_find_end(char *to, const char *from)
{
    return strcpy(to, from) + strlen(from);
}

static inline int rand_r(unsigned *seed)
{
    *seed = *seed * 1664525 + 1013904223;
    return (int)(*seed >> 8);
}
#endif

#endif
