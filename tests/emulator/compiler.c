/* compiler.c: the stand-in for NVRTC: g++ makes a shared object, whose bytes are the image. */
#include "vendor.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define DECLARE_EXPORTED(name, parameters)                                                         \
    __attribute__((visibility("default"))) int name parameters;
NVRTC_FUNCTIONS(DECLARE_EXPORTED)

enum { CREATION_FAILED = 2, INVALID_OPTION = 5, COMPILATION_FAILED = 6, MOST_WORDS = 96 };

static const char *const fixed_words[] = {
    "g++",
    "-xc++",
    "-std=c++17",
    "-pipe",
    "-shared",
    "-fPIC",
    "-nostdinc",
    "-nostdlib",
    "-fvisibility=hidden",
    "-fno-exceptions",
    "-fno-rtti",
    "-fno-strict-aliasing",
    "-fno-math-errno",
    "-fno-stack-protector",
    "-ffp-contract=off",
    "-fsanitize=alignment",
    "-fno-sanitize-recover=all",
    "-Werror=return-type",
    "-Werror=frame-larger-than=100000",
    "-fmax-errors=5",
    ("-I" KERNEL_HEADERS),
};
enum { FIXED_WORDS = sizeof fixed_words / sizeof *fixed_words };

typedef struct contents {
    char *bytes; /* with a 0 after them */
    size_t count;
} contents;

typedef struct compilation {
    char folder[PATH_MAX / 2];
    contents log, image;
} compilation;

typedef struct path {
    char text[PATH_MAX];
} path;

static path path_in(const char *folder, const char *name)
{
    path joined;
    snprintf(joined.text, sizeof joined.text, "%s/%s", folder, name);
    return joined;
}

static contents read_file(path from)
{
    contents read = {0};
    FILE *file = fopen(from.text, "rb");
    if (!file)
        return read;
    struct stat status;
    if (fstat(fileno(file), &status) == 0)
        read.bytes = calloc(status.st_size + 1, 1);
    if (read.bytes)
        read.count = fread(read.bytes, 1, status.st_size, file);
    fclose(file);
    return read;
}

static bool write_file(path to, const char *text)
{
    FILE *file = fopen(to.text, "w");
    if (!file)
        return false;
    bool written = fputs(text, file) >= 0;
    return fclose(file) == 0 && written;
}

static const char *kept_folder(void)
{
    return getenv("EMULATOR_KEEP");
}

static bool has_fma(void)
{
    return __builtin_cpu_supports("fma");
}

static uint32_t hash_text(uint32_t hash, const char *text)
{
    for (; text && *text; text++)
        hash = hash * 31 + (unsigned char)*text;
    return hash;
}

/* The minor version stands for all that shapes an image here, so that no cache goes stale. */
int nvrtcVersion(int *major, int *minor)
{
    static const char *const headers[] = {"maths.cuh", "primitives.cuh", "services.h"};
    uint32_t hash = (kept_folder() ? 2 : 0) + has_fma();
    for (size_t i = 0; i < FIXED_WORDS; i++)
        hash = hash_text(hash, fixed_words[i]);
    for (size_t i = 0; i < sizeof headers / sizeof *headers; i++) {
        contents header = read_file(path_in(KERNEL_HEADERS, headers[i]));
        hash = hash_text(hash, header.bytes);
        free(header.bytes);
    }
    *major = 13;
    *minor = (int)(100 + hash % 999983);
    return 0;
}

int nvrtcCreateProgram(cuda_handle *program, const char *source, const char *name, int count,
                       const char *const *headers, const char *const *header_names)
{
    (void)name;
    compilation *made = calloc(1, sizeof *made);
    if (!made)
        return CREATION_FAILED;
    const char *parent = kept_folder() ? kept_folder() : getenv("TMPDIR");
    snprintf(made->folder, sizeof made->folder, "%s/source-XXXXXX", parent ? parent : P_tmpdir);
    bool written = mkdtemp(made->folder) && write_file(path_in(made->folder, "source.cu"), source);
    for (int i = 0; written && i < count; i++) {
        if (strcmp(header_names[i], "primitives.cuh") != 0)
            written = write_file(path_in(made->folder, header_names[i]), headers[i]);
    }
    *program = made;
    if (!written)
        nvrtcDestroyProgram(program);
    return written ? 0 : CREATION_FAILED;
}

static int remove_entry(const char *name, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(name);
}

int nvrtcDestroyProgram(cuda_handle *program)
{
    compilation *old = *program;
    if (old && !kept_folder())
        nftw(old->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    if (old) {
        free(old->log.bytes);
        free(old->image.bytes);
    }
    free(old);
    *program = NULL;
    return 0;
}

static bool run_command(const char **words, path log)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.text, O_WRONLY | O_CREAT, 0600);
    pid_t child = 0;
    int status = posix_spawnp(&child, words[0], &actions, NULL, (char **)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (status != 0) {
        write_file(log, "the emulator needs g++, and could not start it");
        return false;
    }
    return TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0;
}

/* Of the options, only definitions and the architecture matter here. */
int nvrtcCompileProgram(cuda_handle program, int count, const char *const *options)
{
    static const char architecture_option[] = "--gpu-architecture=sm_";
    compilation *of = program;
    if (count > MOST_WORDS - FIXED_WORDS - 8)
        return INVALID_OPTION;
    const char *words[MOST_WORDS] = {0};
    memcpy(words, fixed_words, sizeof fixed_words);
    const char **next = words + FIXED_WORDS;
    char architecture[48] = "";
    for (int i = 0; i < count; i++) {
        if (strncmp(options[i], architecture_option, strlen(architecture_option)) == 0)
            snprintf(architecture, sizeof architecture, "-D__CUDA_ARCH__=%ld0",
                     strtol(options[i] + strlen(architecture_option), NULL, 10));
        if (strncmp(options[i], "-D", 2) == 0)
            *next++ = options[i];
    }
    if (!*architecture)
        return INVALID_OPTION;
    path source = path_in(of->folder, "source.cu");
    path image = path_in(of->folder, "image");
    path log = path_in(of->folder, "log");
    *next++ = architecture;
    *next++ = has_fma() ? "-mfma" : "-mno-fma";
    *next++ = kept_folder() ? "-g" : "-Og";
    *next++ = source.text;
    *next++ = "-o";
    *next = image.text;
    bool compiled = run_command(words, log);
    of->log = read_file(log);
    of->image = read_file(image);
    return compiled ? 0 : COMPILATION_FAILED;
}

int nvrtcGetProgramLogSize(cuda_handle program, size_t *bytes)
{
    *bytes = ((compilation *)program)->log.count + 1;
    return 0;
}

int nvrtcGetProgramLog(cuda_handle program, char *log)
{
    const contents *own = &((compilation *)program)->log;
    memcpy(log, own->bytes ? own->bytes : "", own->count + 1);
    return 0;
}

int nvrtcGetCUBINSize(cuda_handle program, size_t *bytes)
{
    *bytes = ((compilation *)program)->image.count;
    return 0;
}

int nvrtcGetCUBIN(cuda_handle program, char *image)
{
    const contents *own = &((compilation *)program)->image;
    if (own->bytes)
        memcpy(image, own->bytes, own->count);
    return 0;
}
