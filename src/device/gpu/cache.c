/* cache.c: a file for each key, holding the image and then a digest of both. */
#include "device/gpu/cache.h"

#include "base/files.h"
#include "base/random.h"
#include "base/system.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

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

static bool name_file(char *path, const char *folder, cache_key key)
{
    return folder && snprintf(path, PATH_BYTES, "%s/%016" PRIx64 "%016" PRIx64 ".kernels", folder,
                              key.halves[0], key.halves[1]) < PATH_BYTES;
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
    char path[PATH_BYTES];
    FILE *file;
    int64_t whole;
    if (!name_file(path, folder, key) || ar_open_to_read(path, &file, &whole, NULL) != ANYRNN_OK)
        return NULL;
    *bytes = (size_t)whole - sizeof key;
    bool is_plausible = whole > (int64_t)sizeof key && whole <= LARGEST_IMAGE;
    char *image = is_plausible ? read_checked(file, *bytes, key) : NULL;
    fclose(file);
    return image;
}

static void make_folders_of(char *path)
{
    for (char *end = path; (end = strpbrk(end + 1, PATH_SEPARATORS));) {
        char separator = *end;
        *end = '\0';
        ar_make_private_folder(path);
        *end = separator;
    }
}

typedef struct cache_entry {
    const char *image;
    size_t bytes;
    cache_key digest;
} cache_entry;

static void write_entry(FILE *file, const void *context)
{
    const cache_entry *entry = context;
    fwrite(entry->image, 1, entry->bytes, file);
    fwrite(&entry->digest, sizeof entry->digest, 1, file);
}

void ar_write_cache(const char *folder, cache_key key, const char *image, size_t bytes)
{
    char path[PATH_BYTES];
    if (!name_file(path, folder, key))
        return;
    make_folders_of(path);
    ar_add_to_key(&key, image, bytes);
    ar_replace_file(path, write_entry, &(cache_entry){image, bytes, key}, NULL);
}
