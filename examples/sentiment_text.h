/* sentiment_text.h: the handling of text for sentiment.c. Nothing here is about anyrnn. */
#ifndef SENTIMENT_TEXT_H
#define SENTIMENT_TEXT_H

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Longer sentences are cut off. Word 0 stands for all that are not in the vocabulary. */
enum { MOST_WORDS = 64, LARGEST_VOCABULARY = 1 << 16, SLOTS = 2 * LARGEST_VOCABULARY };
enum { HELD_OUT_PERIOD = 5, FEWEST_SENTENCES = 10 };

static void die(const char *subject, const char *problem)
{
    fprintf(stderr, "sentiment: %s: %s\n", subject, problem);
    exit(EXIT_FAILURE);
}

static void *allocated(void *memory)
{
    if (!memory)
        die("memory", "there is not enough");
    return memory;
}

typedef struct sentence {
    uint64_t hashes[MOST_WORDS];
    int32_t words[MOST_WORDS];
    int length, label;
} sentence;

typedef struct sentences {
    sentence *items;
    size_t count;
} sentences;

typedef struct corpus {
    sentences training, held_out;
    int32_t vocabulary;
} corpus;

static void append(sentences *to, const sentence *added)
{
    if ((to->count & (to->count - 1)) == 0)
        to->items = allocated(realloc(to->items, (2 * to->count + 1) * sizeof *added));
    to->items[to->count++] = *added;
}

static bool is_in_word(char byte)
{
    return isalnum((unsigned char)byte) || byte == '\'' || (unsigned char)byte >= 0x80;
}

/* A word is known by its hash, which is never 0. A sentence without words has one unknown word. */
static sentence split_words(const char *text, const char *end, int label)
{
    sentence split = {.label = label};
    for (; text < end && split.length < MOST_WORDS; text++) {
        uint64_t hash = 0;
        for (; text < end && is_in_word(*text); text++)
            hash = (hash + (uint64_t)tolower((unsigned char)*text)) * 0x100000001b3 % INT64_MAX + 1;
        if (hash)
            split.hashes[split.length++] = hash;
    }
    split.length += split.length == 0;
    return split;
}

/* Returns false if the line is neither blank nor well formed. The label may be in quotes. */
static bool read_line(corpus *to, char *line, char *end)
{
    while (end > line && strchr(" \t\"", end[-1]))
        end--;
    *end = '\0';
    char *tab = strrchr(line, '\t');
    if (!tab)
        return end == line;
    char *rest;
    double label = strtod(tab + strspn(tab, " \t\""), &rest);
    if (rest != end || (label != 0 && label != 1))
        return false;
    sentence read = split_words(line, tab, (int)label);
    size_t number = to->training.count + to->held_out.count + 1;
    append(number % HELD_OUT_PERIOD ? &to->training : &to->held_out, &read);
    return true;
}

/* The bytes are followed by a zero. */
static char *read_bytes(const char *path, size_t *length)
{
    FILE *file = fopen(path, "rb");
    char *bytes = NULL;
    for (*length = 0; file && !feof(file) && !ferror(file);) {
        size_t room = *length + BUFSIZ;
        bytes = allocated(realloc(bytes, *length + room + 1));
        *length += fread(bytes + *length, 1, room, file);
    }
    if (!bytes || ferror(file))
        die(path, strerror(errno));
    fclose(file);
    bytes[*length] = '\0';
    return bytes;
}

static void read_file(corpus *to, const char *path)
{
    size_t length;
    char *text = read_bytes(path, &length);
    if (strlen(text) < length)
        die(path, "there are zero bytes, as in UTF-16; save the file as UTF-8");
    for (char *space = text; (space = strstr(space, "\xC2\xA0"));) /* non-breaking */
        space[0] = space[1] = ' ';
    char *line = text + (strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0);
    for (long number = 1; *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
        if (!read_line(to, line, end)) {
            char problem[80];
            snprintf(problem, sizeof problem, "line %ld: expected a sentence, a tab, and 0 or 1",
                     number);
            die(path, problem);
        }
        line = next;
    }
    free(text);
}

typedef struct vocabulary {
    uint64_t hashes[SLOTS];
    int32_t words[SLOTS], count;
} vocabulary;

static void number_words(vocabulary *known, sentences of, bool learns)
{
    for (sentence *each = of.items; each < of.items + of.count; each++) {
        for (int i = 0; i < each->length && each->hashes[i]; i++) {
            size_t slot = each->hashes[i] % (SLOTS - 1);
            while (known->hashes[slot] && known->hashes[slot] != each->hashes[i])
                slot = (slot + 1) % SLOTS;
            if (!known->hashes[slot] && learns && known->count < LARGEST_VOCABULARY) {
                known->hashes[slot] = each->hashes[i];
                known->words[slot] = known->count++;
            }
            each->words[i] = known->words[slot];
        }
    }
}

/* Every fifth sentence is held out, and the vocabulary is that of the others. */
static corpus read_corpus(char **paths, int count)
{
    corpus read = {0};
    for (int i = 0; i < count; i++)
        read_file(&read, paths[i]);
    if (read.training.count + read.held_out.count < FEWEST_SENTENCES) {
        char problem[80];
        snprintf(problem, sizeof problem, "too short: %zu sentences, expected %d or more",
                 read.training.count + read.held_out.count, FEWEST_SENTENCES);
        die(count == 1 ? paths[0] : "the files", problem);
    }
    static vocabulary known;
    known.count = 1;
    number_words(&known, read.training, true);
    number_words(&known, read.held_out, false);
    read.vocabulary = known.count;
    return read;
}

#endif
