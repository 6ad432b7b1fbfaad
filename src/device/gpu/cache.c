/* cache.c: a file for each key, holding the image and then a digest of both. */
#include "device/gpu/cache.h"

#include "base/random.h"

#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LARGEST_IMAGE = 1 << 30 };

static void add_word(cache_key *key, uint64_t word)
{
    key->halves[0] = ar_mix64(key->halves[0] + word + 1);
    key->halves[1] = ar_mix64((key->halves[1] ^ word) + key->halves[0]);
}

void ar_add_to_key(cache_key *key, const void *bytes, size_t count)
{
    add_word(key, count);
    for (size_t done = 0; done < count; done += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + done,
               count - done < sizeof word ? count - done : sizeof word);
        add_word(key, word);
    }
}

void ar_add_text_to_key(cache_key *key, const char *text)
{
    ar_add_to_key(key, text, strlen(text));
}

static bool name_file(char *path, const char *folder, cache_key key, const char *ending)
{
    return folder && snprintf(path, PATH_MAX, "%s/%016" PRIx64 "%016" PRIx64 "%s", folder,
                              key.halves[0], key.halves[1], ending) < PATH_MAX;
}

static char *read_checked(FILE *file, size_t bytes, cache_key key)
{
    char *image = malloc(bytes);
    cache_key digest;
    if (image && fread(image, bytes, 1, file) == 1 && fread(&digest, sizeof digest, 1, file) == 1) {
        ar_add_to_key(&key, image, bytes);
        if (memcmp(&key, &digest, sizeof key) == 0)
            return image;
    }
    free(image);
    return NULL;
}

char *ar_read_cache(const char *folder, cache_key key, size_t *bytes)
{
    char path[PATH_MAX];
    struct stat status;
    if (!name_file(path, folder, key, ".kernels") || stat(path, &status) != 0 ||
        status.st_size <= (off_t)sizeof key || status.st_size > LARGEST_IMAGE)
        return NULL;
    FILE *file = fopen(path, "rbe");
    if (!file)
        return NULL;
    *bytes = (size_t)status.st_size - sizeof key;
    char *image = read_checked(file, *bytes, key);
    fclose(file);
    return image;
}

static void make_folders_of(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

/* Under another name until it is whole, so that no reader sees a part. */
void ar_write_cache(const char *folder, cache_key key, const char *image, size_t bytes)
{
    char path[PATH_MAX];
    char draft[PATH_MAX];
    if (!name_file(path, folder, key, ".kernels") || !name_file(draft, folder, key, ".XXXXXX"))
        return;
    make_folders_of(path);
    int file = mkstemp(draft);
    if (file < 0)
        return;
    ar_add_to_key(&key, image, bytes);
    bool is_whole = write(file, image, bytes) == (ssize_t)bytes &&
                    write(file, &key, sizeof key) == (ssize_t)sizeof key;
    if (close(file) != 0 || !is_whole || rename(draft, path) != 0)
        unlink(draft);
}
