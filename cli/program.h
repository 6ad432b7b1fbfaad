/* program.h: what the commands of the anyrnn program share. */
#ifndef CLI_PROGRAM_H
#define CLI_PROGRAM_H

#include "shape.h"

#include <anyrnn/anyrnn.h>

#include <stdio.h>

enum { EXIT_USAGE = 2 };

/* The groups of options that a command can take. */
enum {
    TAKES_DEVICE = 1,
    TAKES_SHAPES = 2,
    TAKES_TIMING = 4,
    TAKES_CASES = 8,
    TAKES_FILES = 16,
    TAKES_ARRAYS = 32
};

/* The .npy files of `anyrnn run`: those that it writes, then those that it reads. */
enum {
    OUTPUT_FILE,
    FINAL_HIDDEN_FILE,
    FINAL_CELL_FILE,
    INITIAL_HIDDEN_FILE,
    INITIAL_CELL_FILE,
    LENGTHS_FILE,
    MASK_FILE,
    RESET_FILE,
    ARRAY_FILES
};

typedef struct arguments {
    anyrnn_device_options device;
    shape *shapes; /* the rows named, or the one that the flags give; else none */
    size_t shape_count;
    anyrnn_type type;
    size_t part, parts; /* the cases whose number leaves `part` when divided by `parts` */
    double seconds;
    const char *stream; /* the type of its weights, or NULL */
    char **files;       /* the words that are no options */
    size_t file_count;
    const char *arrays[ARRAY_FILES];
    anyrnn_layer_choice choice;
    bool json, list, help;
} arguments;

/* Reads the words after the command's name. Exits with EXIT_USAGE if they are wrong. */
arguments parse_arguments(int count, char **words, unsigned groups);
void print_options(unsigned groups);

/* Prints the message on standard error and exits with `status`. */
_Noreturn void die(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Control characters, which a file may have put there, are shown as ?, and `new_line` starts each
 * further line. */
void print_text(FILE *to, const char *text, const char *new_line);
/* Dies with the error's message unless `status` is ANYRNN_OK. */
void require(anyrnn_status status, const anyrnn_error *error);
/* Zeroed memory, or dies. */
void *allocate(size_t count, size_t size);
/* `text` as a number from 1 to `most`, or dies naming `what`. */
int64_t parse_count(const char *what, const char *text, int64_t most);

anyrnn_device *open_device(const anyrnn_device_options *options);
anyrnn_device_info describe_device(const anyrnn_device *device);
bool is_gpu(const anyrnn_device *device);
/* One line: the name, the hardware, the instruction set, and the threads or multiprocessors. */
void print_device(const anyrnn_device *device);

anyrnn_model *load_model(const char *path);
/* The option that gives what the message asks for, in parentheses; else empty. */
const char *flag_for(const anyrnn_error *error);

/* The commands. Each returns the exit status. */
int run_devices(const arguments *given);
int run_check(const arguments *given);
int run_bench(const arguments *given);
int run_explain(const arguments *given);
int run_model(const arguments *given);
int run_inspect(const arguments *given);

#endif
