/* arguments.c: the command line's options: one table for parsing them and for the help. */
#include "buffer.h"
#include "program.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An option sets one of these, or one of a shape's fields. */
enum {
    DEVICE = SHAPE_FIELDS,
    THREADS,
    ISA,
    SCHEDULES,
    TF32,
    TYPE,
    PART,
    SECONDS,
    STREAM,
    LIST,
    JSON,
    HELP,
    LAYER,
    MODEL_CELL,
    ARRAYS,
    SETTINGS = ARRAYS + ARRAY_FILES
};
enum { ANY_COMMAND = TAKES_DEVICE | TAKES_SHAPES | TAKES_TIMING | TAKES_CASES | TAKES_FILES };

typedef struct option {
    const char *flag;
    const char *operand; /* its name in the help, or NULL for a switch */
    const char *implied; /* the value that a switch stands for */
    int setting;
    unsigned group;
    const char *help;
} option;

static const option options[] = {
    {"--cell", "NAME", NULL, SHAPE_CELL, TAKES_SHAPES,
     "lstm (default), gru, rnn_tanh, rnn_relu, one of cells/ such as slstm, or FILE.tile"},
    {"--input", "N", NULL, SHAPE_INPUT, TAKES_SHAPES, "input size (default 256)"},
    {"--hidden", "N", NULL, SHAPE_HIDDEN, TAKES_SHAPES, "hidden size (default 256)"},
    {"--layers", "N", NULL, SHAPE_LAYERS, TAKES_SHAPES, "stacked layers (default 1)"},
    {"--steps", "N", NULL, SHAPE_STEPS, TAKES_SHAPES, "sequence length (default 100)"},
    {"--batch", "N", NULL, SHAPE_BATCH, TAKES_SHAPES, "sequences in a call (default 32)"},
    {"--bidirectional", NULL, "2", SHAPE_DIRECTIONS, TAKES_SHAPES, "run both directions"},
    {"--ragged", NULL, "ragged", SHAPE_LENGTHS, TAKES_SHAPES,
     "spread the lengths evenly from steps/6 to steps"},
    {"--infer", NULL, "infer", SHAPE_JOB, TAKES_SHAPES, "forward only (default)"},
    {"--train", NULL, "train", SHAPE_JOB, TAKES_SHAPES, "forward and backward"},
    {"--carry", NULL, SHAPE_CARRIED, SHAPE_STANDS_FOR, TAKES_SHAPES,
     "carry the state from call to call, in inference"},
    {"--type", "NAME", NULL, TYPE, TAKES_SHAPES, "float32 (default), float64, float16 or bfloat16"},
    {"--part", "I/N", NULL, PART, TAKES_CASES,
     "every Nth case, those equal to I modulo N, to share among N processes"},
    {"--seconds", "S", NULL, SECONDS, TAKES_TIMING, "time spent sampling a shape (default 0.5)"},
    {"--stream", "WEIGHTS", NULL, STREAM, TAKES_TIMING,
     "time a stream whose weights are float32, float16 or int8"},
    {"--list", NULL, "", LIST, TAKES_TIMING, "print the shapes without timing them"},
    {"--json", NULL, "", JSON, TAKES_TIMING, "print one JSON object a shape"},
    {"--output", "FILE", NULL, ARRAYS + OUTPUT_FILE, TAKES_ARRAYS,
     "or -o: where to write the output"},
    {"--layer", "NAME", NULL, LAYER, TAKES_ARRAYS, "which layer, if the model has several"},
    {"--cell", "NAME", NULL, MODEL_CELL, TAKES_ARRAYS,
     "rnn_tanh or rnn_relu, for a plain PyTorch file"},
    {"--type", "NAME", NULL, TYPE, TAKES_ARRAYS,
     "to compute in (default float32, or a model's float64)"},
    {"--lengths", "FILE", NULL, ARRAYS + LENGTHS_FILE, TAKES_ARRAYS,
     "[batch]: the steps of each sequence"},
    {"--mask", "FILE", NULL, ARRAYS + MASK_FILE, TAKES_ARRAYS, "[steps, batch]: 0 skips a step"},
    {"--reset", "FILE", NULL, ARRAYS + RESET_FILE, TAKES_ARRAYS,
     "[steps, batch]: 1 starts from a zero state"},
    {"--h0", "FILE", NULL, ARRAYS + INITIAL_HIDDEN_FILE, TAKES_ARRAYS,
     "[layers * directions, batch, width]: the initial hidden state (default 0)"},
    {"--c0", "FILE", NULL, ARRAYS + INITIAL_CELL_FILE, TAKES_ARRAYS,
     "likewise an LSTM's initial cell state"},
    {"--hn", "FILE", NULL, ARRAYS + FINAL_HIDDEN_FILE, TAKES_ARRAYS,
     "where to write the final hidden state"},
    {"--cn", "FILE", NULL, ARRAYS + FINAL_CELL_FILE, TAKES_ARRAYS,
     "where to write the final cell state"},
    {"--device", "NAME", NULL, DEVICE, TAKES_DEVICE,
     "as `anyrnn devices` names it (default $ANYRNN_DEVICE, else cpu)"},
    {"--threads", "N", NULL, THREADS, TAKES_DEVICE,
     "CPU: at most this many (default $ANYRNN_THREADS, else all processors)"},
    {"--isa", "NAME", NULL, ISA, TAKES_DEVICE,
     "CPU: avx512, avx2, neon or portable (default $ANYRNN_ISA, else the best)"},
    {"--schedules", "LIST", NULL, SCHEDULES, TAKES_DEVICE,
     "GPU: any of block,cluster,grid,steps (default $ANYRNN_SCHEDULES, else all)"},
    {"--tf32", NULL, "", TF32, TAKES_DEVICE,
     "GPU: let float32 products round their operands to TF32"},
    {"--help", NULL, "", HELP, ANY_COMMAND, "print this help"},
};
enum { OPTION_COUNT = sizeof options / sizeof *options };

void print_options(unsigned groups)
{
    for (const option *each = options; each < options + OPTION_COUNT; each++) {
        if (each->group & groups)
            printf("  %s %-*s%s\n", each->flag, 17 - (int)strlen(each->flag),
                   each->operand ? each->operand : "", each->help);
    }
}

int64_t parse_count(const char *what, const char *text, int64_t most)
{
    char *end = NULL;
    int64_t count = strtoll(text, &end, 10);
    if (*end || count < 1 || count > most)
        die(EXIT_USAGE, "%s is '%s', expected a whole number from 1 to %" PRId64, what, text, most);
    return count;
}

static double parse_seconds(const char *text)
{
    char *end = NULL;
    double seconds = strtod(text, &end);
    if (*end || !(seconds > 0 && seconds <= 3600))
        die(EXIT_USAGE, "seconds is '%s', expected a number above 0, up to 3600", text);
    return seconds;
}

static anyrnn_type parse_type(const char *text)
{
    for (anyrnn_type type = ANYRNN_FLOAT32; type <= ANYRNN_BFLOAT16; type++) {
        if (strcmp(text, float_type_name(type)) == 0)
            return type;
    }
    die(EXIT_USAGE, "type is '%s', expected float32, float64, float16 or bfloat16", text);
}

/* Parts can be counted from 0 or from 1: N/N is 0/N. */
static void parse_part(const char *text, arguments *into)
{
    char *slash = NULL;
    int64_t part = strtoll(text, &slash, 10);
    if (slash == text || *slash != '/')
        die(EXIT_USAGE, "part is '%s', expected I/N, such as 1/4", text);
    int64_t parts = parse_count("the N of part", slash + 1, INT32_MAX);
    if (part < 0 || part > parts)
        die(EXIT_USAGE, "part is '%s', expected an I from 0 to %" PRId64, text, parts);
    into->part = part % parts;
    into->parts = parts;
}

static const option *find_option(const char *word, unsigned groups)
{
    const char *flag = strcmp(word, "-h") == 0   ? "--help"
                       : strcmp(word, "-o") == 0 ? "--output"
                                                 : word;
    size_t length = strcspn(flag, "=");
    for (const option *each = options; each < options + OPTION_COUNT; each++) {
        if ((each->group & groups) && strlen(each->flag) == length &&
            strncmp(each->flag, flag, length) == 0)
            return each;
    }
    die(EXIT_USAGE, "this command does not take '%s'; --help lists its options", word);
}

/* Reads the option at words[0], as `--flag`, `--flag value` or `--flag=value`. Returns how many
 * words it took. */
static int read_option(int count, char **words, unsigned groups, const char **settings)
{
    const option *found = find_option(words[0], groups);
    const char *equals = strchr(words[0], '=');
    if (!found->operand) {
        if (equals)
            die(EXIT_USAGE, "%s takes no value", found->flag);
        settings[found->setting] = found->implied;
        return 1;
    }
    if (!equals && count < 2)
        die(EXIT_USAGE, "%s needs a value: %s", found->flag, found->help);
    settings[found->setting] = equals ? equals + 1 : words[1];
    return equals ? 1 : 2;
}

static bool sets_a_shape_field(const char *const *settings)
{
    for (int field = 0; field < SHAPE_FIELDS; field++) {
        if (settings[field])
            return true;
    }
    return false;
}

arguments parse_arguments(int count, char **words, unsigned groups)
{
    const char *settings[SETTINGS] = {0};
    size_t row_count = 0; /* the rows' names gather at the front of `words` */
    for (int at = 0; at < count;) {
        if (words[at][0] != '-' && (groups & (TAKES_SHAPES | TAKES_FILES)))
            words[row_count++] = words[at++];
        else
            at += read_option(count - at, words + at, groups, settings);
    }

    arguments given = {
        .device = {.size = sizeof given.device,
                   .name = settings[DEVICE],
                   .isa = settings[ISA],
                   .schedules = settings[SCHEDULES],
                   .tf32 = settings[TF32] != NULL},
        .shapes = allocate(row_count + 1, sizeof(shape)),
        .type = settings[TYPE] ? parse_type(settings[TYPE]) : ANYRNN_FLOAT32,
        .parts = 1,
        .seconds = settings[SECONDS] ? parse_seconds(settings[SECONDS]) : 0.5,
        .stream = settings[STREAM],
        .json = settings[JSON] != NULL,
        .list = settings[LIST] != NULL,
        .help = settings[HELP] != NULL,
    };
    if (settings[PART])
        parse_part(settings[PART], &given);
    if (settings[THREADS])
        given.device.threads = (int32_t)parse_count("threads", settings[THREADS], 1024);
    given.choice = (anyrnn_layer_choice){sizeof given.choice, settings[LAYER], settings[MODEL_CELL],
                                         given.type, !settings[TYPE]};
    memcpy(given.arrays, settings + ARRAYS, sizeof given.arrays);
    given.files = words;
    given.file_count = groups & TAKES_FILES ? row_count : 0;
    for (size_t row = given.file_count; row < row_count; row++)
        given.shapes[given.shape_count++] = shape_named(words[row], settings);
    if (row_count == 0 && sets_a_shape_field(settings))
        given.shapes[given.shape_count++] = shape_custom(settings);
    return given;
}
