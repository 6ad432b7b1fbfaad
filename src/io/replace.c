/* replace.c: writes a draft beside a file, and renames it once it is on the disk. */
#include "io/replace.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* These return 0 or an errno. */
static int fill_and_close(FILE *file, file_writer *writer, const void *context, bool syncs)
{
    if (!file)
        return errno;
    writer(file, context);
    bool failed = ferror(file) || fflush(file) != 0 || (syncs && fsync(fileno(file)) != 0);
    int cause = !failed ? 0 : errno ? errno : EIO;
    return fclose(file) != 0 && !cause ? errno : cause;
}

/* Not mkstemp, whose files are private whatever the umask says. */
static FILE *open_draft(char *draft, size_t room, const char *path)
{
    const char *slash = strrchr(path, '/');
    int folder = slash ? (int)(slash + 1 - path) : 0;
    FILE *file = NULL;
    errno = EEXIST;
    for (int attempt = 0; !file && errno == EEXIST && attempt < 10000; attempt++) {
        snprintf(draft, room, "%.*s.anyrnn-%ld-%d", folder, path, (long)getpid(), attempt);
        file = fopen(draft, "wbxe");
    }
    return file;
}

static int replace(const char *path, file_writer *writer, const void *context)
{
    struct stat old;
    char target[PATH_MAX];
    char draft[PATH_MAX + 64];
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return fill_and_close(fopen(path, "wbe"), writer, context, false);
    if (exists ? access(path, W_OK) != 0 || !realpath(path, target) : errno != ENOENT)
        return errno;
    path = exists ? target : path;
    FILE *file = open_draft(draft, sizeof draft, path);
    if (!file)
        return errno;
    if (exists) /* some file systems have no permissions */
        fchmod(fileno(file), old.st_mode & 0777);
    int cause = fill_and_close(file, writer, context, true);
    if (!cause && rename(draft, path) != 0)
        cause = errno;
    if (cause)
        unlink(draft);
    return cause;
}

anyrnn_status ar_replace_file(const char *path, file_writer *writer, const void *context,
                              anyrnn_error *error)
{
    int cause = replace(path, writer, context);
    return cause ? AR_FAIL(error, ANYRNN_FILE_FAILED, "can't write '%.200s': %s", path,
                           strerror(cause))
                 : ANYRNN_OK;
}
