/* shape.c: reads shapes from the built-in suite, and counts the work in them. */
#include "program.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char suite[] = {
#include "shapes.tsv.inc"
    '\0'};
static const char default_row[] = "custom\tcpu\tlstm\t256\t256\t1\t1\t100\t32\tfull\tinfer\t";

static const cell_kind kinds[] = {
    {"lstm", 4, ANYRNN_LSTM, false, NULL},
    {"gru", 3, ANYRNN_GRU, false, NULL},
    {"rnn_tanh", 1, ANYRNN_RNN_TANH, false, NULL},
    {"rnn_relu", 1, ANYRNN_RNN_RELU, false, NULL},
    {"layernorm_lstm", 4, ANYRNN_LSTM, true, "layernorm_lstm"},
};

enum { MOST_SIZE = 1 << 24, MOST_LAYERS = 4096, MOST_FIELD_LENGTH = 128 };

/* Only --cell can name one, so there is one at most. It is shown by its file's bare name. */
static const cell_kind *written_kind(const char *given)
{
    static char name[32];
    static cell_kind kind = {.name = name};
    const char *bare = strrchr(given, '/') ? strrchr(given, '/') + 1 : given;
    snprintf(name, sizeof name, "%.*s", (int)strcspn(bare, "."), bare);
    for (char *c = name; *c; c++)
        if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\') /* it goes into JSON */
            *c = '_';
    kind.tile = given;
    return &kind;
}

static const cell_kind *find_kind(const char *name)
{
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (strcmp(name, kinds[i].name) == 0)
            return &kinds[i];
    }
    anyrnn_error error;
    const char *text;
    if (!strpbrk(name, "./\\") && anyrnn_cell_source(name, &text, &error) != ANYRNN_OK)
        die(EXIT_USAGE,
            "cell is '%s', expected lstm, gru, rnn_tanh, rnn_relu, a .tile file or a cell that "
            "comes in Tile: %s",
            name, error.message);
    return written_kind(name);
}

static void check_combination(const shape *of)
{
    if (of->carried && of->training)
        die(EXIT_USAGE, "%s carries its state, which is for inference only", of->name);
}

static shape parse_row(const char *row, const char *const *changes)
{
    char columns[SHAPE_FIELDS][MOST_FIELD_LENGTH];
    const char *fields[SHAPE_FIELDS];
    for (int field = 0; field < SHAPE_FIELDS; field++) {
        size_t length = strcspn(row, "\t\n");
        snprintf(columns[field], sizeof columns[field], "%.*s", (int)length, row);
        row += length + (row[length] == '\t');
        fields[field] = changes && changes[field] ? changes[field] : columns[field];
    }
    shape parsed = {
        .kind = find_kind(fields[SHAPE_CELL]),
        .input = parse_count("input", fields[SHAPE_INPUT], MOST_SIZE),
        .hidden = parse_count("hidden", fields[SHAPE_HIDDEN], MOST_SIZE),
        .layers = parse_count("layers", fields[SHAPE_LAYERS], MOST_LAYERS),
        .directions = parse_count("dirs", fields[SHAPE_DIRECTIONS], 2),
        .steps = parse_count("steps", fields[SHAPE_STEPS], INT32_MAX),
        .batch = parse_count("batch", fields[SHAPE_BATCH], MOST_SIZE),
        .on_cpu = strstr(fields[SHAPE_ON], "cpu") != NULL,
        .on_gpu = strstr(fields[SHAPE_ON], "gpu") != NULL,
        .ragged = strcmp(fields[SHAPE_LENGTHS], "ragged") == 0,
        .training = strcmp(fields[SHAPE_JOB], "train") == 0,
        .carried = strstr(fields[SHAPE_STANDS_FOR], SHAPE_CARRIED) != NULL,
    };
    snprintf(parsed.name, sizeof parsed.name, "%.31s", fields[SHAPE_NAME]);
    check_combination(&parsed);
    return parsed;
}

/* The start of the following line, or NULL after the last. */
static const char *next_row(const char *row)
{
    const char *end = strchr(row, '\n');
    return end && end[1] ? end + 1 : NULL;
}

/* A name such as train-24-300: an LSTM's job, batch and width. */
static bool read_sized_name(const char *name, const char *const *changes, shape *row)
{
    char job[6], batch[10], width[10], more, fields[128];
    if (sscanf(name, "%5[a-z]-%9[0-9]-%9[0-9]%c", job, batch, width, &more) != 3 ||
        (strcmp(job, "train") != 0 && strcmp(job, "infer") != 0))
        return false;
    snprintf(fields, sizeof fields, "%s\tcpu,gpu\tlstm\t%s\t%s\t1\t1\t32\t%s\tfull\t%s\t", name,
             width, width, batch, job);
    *row = parse_row(fields, changes);
    return true;
}

shape shape_named(const char *name, const char *const *changes)
{
    shape sized;
    if (read_sized_name(name, changes, &sized))
        return sized;
    char known[sizeof suite] = "";
    for (const char *row = next_row(suite); row; row = next_row(row)) {
        size_t length = strcspn(row, "\t");
        if (strlen(name) == length && strncmp(row, name, length) == 0)
            return parse_row(row, changes);
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, " %.*s", (int)length, row);
    }
    die(EXIT_USAGE, "row is '%s', expected JOB-BATCH-WIDTH, such as train-24-300, or one of:%s",
        name, known);
}

shape shape_custom(const char *const *changes)
{
    return parse_row(default_row, changes);
}

bool shape_in_suite(size_t index, shape *row)
{
    const char *line = next_row(suite);
    for (size_t i = 0; line && i < index; i++)
        line = next_row(line);
    if (line)
        *row = parse_row(line, NULL);
    return line != NULL;
}

/* The length of the sequence that has `rank` longer ones before it. */
static int64_t sorted_length(const shape *of, int64_t rank)
{
    if (!of->ragged || rank == 0)
        return of->steps;
    int64_t shortest = of->steps < 6 ? 1 : of->steps / 6;
    int64_t gaps = of->batch - 1;
    return of->steps - ((of->steps - shortest) * rank + gaps / 2) / gaps;
}

int64_t *shape_lengths(const shape *of)
{
    int64_t *lengths = allocate(of->batch, sizeof *lengths);
    for (int64_t rank = 0; rank < of->batch; rank++) {
        int64_t place = (int64_t)((((uint64_t)rank * 0x9e3779b97f4a7c15U) >> 32) % (rank + 1));
        lengths[rank] = lengths[place];
        lengths[place] = sorted_length(of, rank);
    }
    return lengths;
}

double shape_weights(const shape *of)
{
    if (of->kind->gates == 0)
        return of->weights;
    int64_t later_inputs = (of->layers - 1) * of->directions * of->hidden;
    int64_t columns = of->input + later_inputs + of->layers * of->hidden;
    return (double)(of->directions * of->kind->gates * of->hidden) * (double)columns;
}

double shape_flops(const shape *of)
{
    int64_t tokens = 0;
    for (int64_t rank = 0; rank < of->batch; rank++)
        tokens += sorted_length(of, rank);
    return (of->training ? 6 : 2) * shape_weights(of) * (double)tokens;
}

void shape_print(const shape *of)
{
    char layer[96];
    char call[96];
    snprintf(layer, sizeof layer, "%" PRId64 " x %s%s %" PRId64 ">%" PRId64, of->layers,
             of->directions == 2 ? "bi-" : "", of->kind->name, of->input, of->hidden);
    snprintf(call, sizeof call, "%" PRId64 " steps x %" PRId64 "%s%s", of->steps, of->batch,
             of->ragged ? " ragged" : "", of->carried ? " carried" : "");
    printf("%-11s %-26s %-22s %s", of->name, layer, call, of->training ? "train" : "infer");
}
