/* files.c: a file is replaced by writing a draft beside it, and renaming that once it is on the
 * disk. */
#include "base/files.h"

#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

int ar_folder_length(const char *path)
{
    int length = (int)strlen(path);
    while (length > 0 && !strchr(PATH_SEPARATORS, path[length - 1]))
        length--;
    return length;
}

static anyrnn_status report(const char *action, const char *path, int cause, anyrnn_error *error)
{
    bool lacks_memory = cause == ENOMEM;
    anyrnn_status status = lacks_memory ? ANYRNN_OUT_OF_MEMORY : ANYRNN_FILE_FAILED;
    return AR_FAIL(error, status, "can't %s '%.200s': %s", action, path,
                   lacks_memory ? "out of memory" : strerror(cause));
}

anyrnn_status ar_open_to_read(const char *path, FILE **file, int64_t *bytes, anyrnn_error *error)
{
    struct stat facts;
    *file = NULL;
    if (ar_stat(path, &facts) == 0 && !S_ISREG(facts.st_mode))
        return AR_FAIL(error, ANYRNN_FILE_FAILED, "can't read '%.200s': it is not a regular file",
                       path);
    *file = ar_open(path, O_RDONLY);
    if (*file && fstat(fileno(*file), &facts) == 0) {
        *bytes = facts.st_size;
        return ANYRNN_OK;
    }
    int cause = errno;
    if (*file)
        fclose(*file);
    return report("read", path, cause, error);
}

/* These return 0 or an errno. */
static int fill_and_close(FILE *file, file_writer *writer, const void *context, bool syncs)
{
    if (!file)
        return errno;
    writer(file, context);
    bool failed = ferror(file) || fflush(file) != 0 || (syncs && ar_fsync(file) != 0);
    int cause = !failed ? 0 : errno ? errno : EIO;
    return fclose(file) != 0 && !cause ? errno : cause;
}

/* Not mkstemp, whose files are private whatever the umask says. */
static FILE *open_draft(char *draft, size_t room, const char *path)
{
    int folder = ar_folder_length(path);
    FILE *file = NULL;
    errno = EEXIST;
    for (int attempt = 0; !file && errno == EEXIST && attempt < 10000; attempt++) {
        snprintf(draft, room, "%.*s.anyrnn-%ld-%d", folder, path, (long)getpid(), attempt);
        file = ar_open(draft, O_WRONLY | O_CREAT | O_EXCL);
    }
    return file;
}

static int replace(const char *path, file_writer *writer, const void *context)
{
    struct stat old;
    char target[PATH_BYTES];
    char draft[PATH_BYTES + 64];
    bool exists = ar_stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return fill_and_close(ar_open(path, O_WRONLY), writer, context, false);
    if (exists ? ar_find_writable(path, target) != 0 : errno != ENOENT)
        return errno;
    path = exists ? target : path;
    FILE *file = open_draft(draft, sizeof draft, path);
    if (!file)
        return errno;
    if (exists) /* some file systems have no permissions */
        ar_chmod(draft, (int)old.st_mode & 0777);
    int cause = fill_and_close(file, writer, context, true);
    if (!cause && ar_rename(draft, path) != 0)
        cause = errno;
    if (cause)
        ar_unlink(draft);
    return cause;
}

anyrnn_status ar_replace_file(const char *path, file_writer *writer, const void *context,
                              anyrnn_error *error)
{
    int cause = replace(path, writer, context);
    return cause ? report("write", path, cause, error) : ANYRNN_OK;
}
