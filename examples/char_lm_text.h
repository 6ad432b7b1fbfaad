/* char_lm_text.h: the handling of text for char_lm.c. Nothing here is about anyrnn. */
#ifndef CHAR_LM_TEXT_H
#define CHAR_LM_TEXT_H

#include <errno.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BYTES = 256 };
/* One block in HELD_OUT_PERIOD is kept out of training, or fewer in a long text. */
enum { BLOCK = 512, HELD_OUT_PERIOD = 10, MOST_HELD_OUT = 1 << 16 };
enum { SHORTEST_TEXT = BLOCK * HELD_OUT_PERIOD };

static void die(const char *subject, const char *problem)
{
    fprintf(stderr, "char_lm: %s: %s\n", subject, problem);
    exit(EXIT_FAILURE);
}

static void *allocated(void *memory)
{
    if (!memory)
        die("memory", "there is not enough");
    return memory;
}

typedef struct text {
    uint8_t *bytes;
    size_t length;
} text;

static void append_file(text *to, const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        die(path, strerror(errno));
    size_t start = to->length;
    while (!feof(file)) {
        size_t room = to->length + BLOCK;
        to->bytes = allocated(realloc(to->bytes, to->length + room));
        to->length += fread(to->bytes + to->length, 1, room, file);
        if (ferror(file))
            die(path, strerror(errno));
    }
    fclose(file);
    if (to->length == start)
        die(path, "the file is empty");
}

static text read_text(char **paths, int count)
{
    text joined = {0};
    for (int i = 0; i < count; i++)
        append_file(&joined, paths[i]);
    if (joined.length < SHORTEST_TEXT) {
        char problem[80];
        snprintf(problem, sizeof problem, "too short: %zu bytes, expected %d or more",
                 joined.length, SHORTEST_TEXT);
        die(count == 1 ? paths[0] : "the text", problem);
    }
    return joined;
}

/* Moves blocks from all over `training` into a text of their own. */
static text hold_out(text *training)
{
    text held_out = {allocated(malloc(MOST_HELD_OUT)), 0};
    size_t length = training->length;
    size_t period = HELD_OUT_PERIOD + length / MOST_HELD_OUT;
    training->length = 0;
    for (size_t i = 0; i < length; i++) {
        text *to = i / BLOCK % period == period - 1 ? &held_out : training;
        to->bytes[to->length++] = training->bytes[i];
    }
    return held_out;
}

/* The log of each byte's share of the text, smoothed. */
static void count_unigrams(text of, float *log_shares)
{
    size_t counts[BYTES] = {0};
    for (size_t i = 0; i < of.length; i++)
        counts[of.bytes[i]]++;
    for (int byte = 0; byte < BYTES; byte++)
        log_shares[byte] = logf(((float)counts[byte] + 0.1F) / ((float)of.length + 0.1F * BYTES));
}

/* How many bytes follow `first` in its UTF-8 character. */
static int continuation_bytes(int first)
{
    return (first >= 0xC0) + (first >= 0xE0) + (first >= 0xF0);
}

/* Whether `byte` can follow `last` in printable UTF-8, where `owed` bytes finish a character. */
static bool may_follow(int last, int owed, int byte)
{
    if (owed == 0)
        return byte == '\n' || byte == '\t' || (byte >= ' ' && byte <= '~') ||
               (byte >= 0xC2 && byte <= 0xF4);
    int least = last == 0xC2 || last == 0xE0 ? 0xA0 : last == 0xF0 ? 0x90 : 0x80;
    int most = last == 0xED ? 0x9F : last == 0xF4 ? 0x8F : 0xBF;
    return byte >= least && byte <= most;
}

#endif
