/* system_windows.c: system.h for Windows, whose narrow calls can't name every file. */
#include "base/system.h"

#ifdef _WIN32
#include <direct.h>
#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <string.h>
#include <windows.h>

typedef struct wide_text {
    wchar_t text[PATH_BYTES];
} wide_text;

/* What is too long or not UTF-8 becomes empty, and so names nothing. */
static wide_text widen(const char *text)
{
    wide_text wide;
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, wide.text, PATH_BYTES))
        wide.text[0] = L'\0';
    return wide;
}

/* `length` is what the call that filled `wide` returned. */
static bool narrow(const wide_text *wide, DWORD length, char *text)
{
    bool fits = length > 0 && length < PATH_BYTES &&
                WideCharToMultiByte(CP_UTF8, 0, wide->text, -1, text, PATH_BYTES, NULL, NULL);
    if (!fits)
        text[0] = '\0';
    return fits;
}

/* The C library's copy of the environment misses what a host with another one has set. */
const char *ar_getenv(const char *name)
{
    enum { KEPT = 8 };
    static _Thread_local char texts[KEPT][PATH_BYTES];
    static _Thread_local unsigned turn;
    char *text = texts[turn++ % KEPT];
    wide_text value;
    DWORD length = GetEnvironmentVariableW(widen(name).text, value.text, PATH_BYTES);
    return narrow(&value, length, text) ? text : NULL;
}

int ar_stat(const char *path, struct stat *facts)
{
    struct _stat64 found;
    if (_wstat64(widen(path).text, &found) != 0)
        return -1;
    _Static_assert(sizeof facts->st_size == sizeof found.st_size, "files can be large");
    *facts = (struct stat){.st_mode = found.st_mode, .st_size = found.st_size};
    return 0;
}

static HANDLE open_existing(const char *path, DWORD access)
{
    return CreateFileW(widen(path).text, access,
                       FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL, OPEN_EXISTING,
                       0, NULL);
}

static bool identify(const char *path, BY_HANDLE_FILE_INFORMATION *facts)
{
    HANDLE file = open_existing(path, 0);
    if (file == INVALID_HANDLE_VALUE)
        return false;
    bool is_known = GetFileInformationByHandle(file, facts);
    CloseHandle(file);
    return is_known;
}

bool ar_is_same_file(const char *path, const char *other)
{
    BY_HANDLE_FILE_INFORMATION a;
    BY_HANDLE_FILE_INFORMATION b;
    return identify(path, &a) && identify(other, &b) &&
           a.dwVolumeSerialNumber == b.dwVolumeSerialNumber &&
           a.nFileIndexHigh == b.nFileIndexHigh && a.nFileIndexLow == b.nFileIndexLow;
}

FILE *ar_open(const char *path, int flags)
{
    int number = _wopen(widen(path).text, flags | O_BINARY | O_NOINHERIT, S_IREAD | S_IWRITE);
    FILE *file = number < 0 ? NULL : _fdopen(number, flags & O_WRONLY ? "wb" : "rb");
    if (number >= 0 && !file)
        _close(number);
    return file;
}

int ar_fsync(FILE *file)
{
    return _commit(_fileno(file));
}

int ar_chmod(const char *path, int mode)
{
    return _wchmod(widen(path).text, mode & (S_IREAD | S_IWRITE));
}

int ar_make_private_folder(const char *path)
{
    return _wmkdir(widen(path).text); /* it inherits the rights of the user's own folders */
}

int ar_rename(const char *from, const char *to)
{
    if (MoveFileExW(widen(from).text, widen(to).text, MOVEFILE_REPLACE_EXISTING))
        return 0;
    errno = EACCES; /* as when another program has the file open */
    return -1;
}

int ar_unlink(const char *path)
{
    return _wunlink(widen(path).text);
}

int ar_find_writable(const char *path, char *target)
{
    HANDLE file = open_existing(path, GENERIC_WRITE);
    wide_text found;
    bool is_open = file != INVALID_HANDLE_VALUE;
    DWORD length = is_open ? GetFinalPathNameByHandleW(file, found.text, PATH_BYTES, 0) : 0;
    if (is_open)
        CloseHandle(file);
    errno = EACCES;
    return narrow(&found, length, target) ? 0 : -1;
}

/* A library that is named with its folder also finds those that it needs there. */
void *ar_open_library(const char *path)
{
    if (!strpbrk(path, PATH_SEPARATORS))
        return LoadLibraryW(widen(path).text);
    wide_text full;
    if (!_wfullpath(full.text, widen(path).text, PATH_BYTES))
        return NULL;
    return LoadLibraryExW(full.text, NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
}

const char *ar_library_failure(void)
{
    static _Thread_local char text[32];
    snprintf(text, sizeof text, "Windows error %lu", GetLastError());
    return text;
}

void *ar_find_symbol(void *library, const char *name)
{
    return (void *)GetProcAddress(library, name);
}

void ar_own_path(char *path)
{
    static const wchar_t here;
    HMODULE own = NULL;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS |
                           GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                       &here, &own);
    wide_text found;
    narrow(&found, GetModuleFileNameW(own, found.text, PATH_BYTES), path);
}
#endif
