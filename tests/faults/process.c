/* process.c: a test's own working folder, and its process's memory. */
#include "process.h"

#include "support/harness.h"

#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char folder[PATH_MAX];

int enter_folder(__attribute__((unused)) void **unused)
{
    const char *parent = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/anyrnn-XXXXXX", parent ? parent : P_tmpdir);
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *name, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(name);
}

int remove_folder(__attribute__((unused)) void **unused)
{
    return chdir("..") | nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

size_t count_files(const char *pattern)
{
    glob_t found = {0};
    glob(pattern, GLOB_PERIOD | GLOB_MARK, NULL, &found);
    size_t count = 0;
    for (size_t i = 0; i < found.gl_pathc; i++)
        count += strrchr(found.gl_pathv[i], '\0')[-1] != '/';
    globfree(&found);
    return count;
}

size_t read_file(const char *path, char *bytes, size_t room)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        fail_test("can't open %s", path);
    size_t size = fread(bytes, 1, room, file);
    fclose(file);
    assert_true(size < room);
    return size;
}

memory_use process_memory(void)
{
    char line[200] = "", *rest;
    read_file("/proc/self/statm", line, sizeof line);
    long mapped = strtol(line, &rest, 10);
    long page = sysconf(_SC_PAGESIZE);
    return (memory_use){mapped * page, strtol(rest, NULL, 10) * page};
}
