/* main.c: the anyrnn program: picks the command, prints help and reports failures. */
#include "program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct command {
    const char *name;
    int (*run)(const arguments *given);
    unsigned groups;
    const char *summary, *details, *operands;
} command;

static const command commands[] = {
    {"devices", run_devices, TAKES_DEVICE, "List this machine's devices", ""},
    {"check", run_check, TAKES_DEVICE | TAKES_CASES, "Test a device against the float64 reference",
     "Runs every kind of layer, forward and backward, and on the CPU also as a stream with each\n"
     "type of weights. Exits with 1 if a case fails.\n"
     "With --schedules, cases that fit none of them are counted apart. With --tf32, float32 cases\n"
     "have the tolerances of float16, and the few that can't avoid a kink, as of ReLU, compare "
     "only\n"
     "their outputs.\n"},
    {"bench", run_bench, TAKES_DEVICE | TAKES_SHAPES | TAKES_TIMING,
     "Time one shape, or rows of the suite",
     "Without rows or shape options, times the suite's rows for that kind of device. Shape "
     "options\n"
     "change the rows named, or else describe a shape of their own. Inference runs a frozen "
     "layer.\n"
     "Training is forward, then backward to the input and the weights, which are repacked on each\n"
     "call. The arrays are in host memory, so on a GPU the times include the transfers.\n\n"
     "  anyrnn bench amp lm\n"
     "  anyrnn bench train-24-300    (an LSTM of that batch and width)\n"
     "  anyrnn bench --stream int8\n"
     "  anyrnn bench --cell gru --input 80 --hidden 512 --steps 200 --batch 16 --train\n"},
    {"explain", run_explain, TAKES_DEVICE | TAKES_SHAPES, "Print a layer's plan and its memory",
     "Takes the same rows and shape options as bench, and runs nothing.\n\n"
     "  anyrnn explain tagger\n"
     "  anyrnn explain --cell my_cell.tile --train\n"
     "  anyrnn explain --hidden 128 --layers 2 --bidirectional --train\n"},
    {"run", run_model, TAKES_DEVICE | TAKES_FILES | TAKES_ARRAYS,
     "Run a model file's layer on an array",
     "The input is [steps, batch, features], of any real type that NumPy saves. Without its batch\n"
     "axis it is one sequence, and the output, states, mask and reset lack that axis too.\n\n"
     "  anyrnn run model.safetensors x.npy -o y.npy --lengths lengths.npy --hn state.npy\n",
     "MODEL INPUT.npy -o OUTPUT.npy "},
    {"inspect", run_inspect, TAKES_FILES, "List a model file's layers, tensors and metadata",
     "Exits with 1 if the file or one of its layers is damaged.\n", "MODEL "},
};
enum { COMMAND_COUNT = sizeof commands / sizeof *commands };

static void print_overview(FILE *to)
{
    fputs("Usage: anyrnn COMMAND [OPTION]...\n"
          "Run, test, time and inspect recurrent layers.\n\nCommands:\n",
          to);
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        fprintf(to, "  %-10s%s\n", commands[i].name, commands[i].summary);
    fputs("\n`anyrnn COMMAND --help` lists a command's options; `anyrnn --version` prints the\n"
          "version. The exit status is 0 on success, 1 on failure and 2 for wrong usage.\n",
          to);
}

static int print_help(const command *chosen)
{
    printf("Usage: anyrnn %s %s[OPTION]...\n%s.\n%s\nOptions:\n", chosen->name,
           chosen->groups & TAKES_SHAPES ? "[ROW]... "
           : chosen->operands            ? chosen->operands
                                         : "",
           chosen->summary, chosen->details);
    print_options(chosen->groups);
    return EXIT_SUCCESS;
}

static int run_command(const char *name, int count, char **words)
{
    for (const command *each = commands; each < commands + COMMAND_COUNT; each++) {
        if (strcmp(name, each->name) != 0)
            continue;
        arguments given = parse_arguments(count, words, each->groups);
        int status = given.help ? print_help(each) : each->run(&given);
        free(given.shapes);
        return status;
    }
    die(EXIT_USAGE, "unknown command '%s'; try `anyrnn --help`", name);
}

int main(int count, char **words)
{
    if (count < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    int status = EXIT_SUCCESS;
    if (strcmp(words[1], "--help") == 0 || strcmp(words[1], "-h") == 0)
        print_overview(stdout);
    else if (strcmp(words[1], "--version") == 0)
        printf("anyrnn %s\n", anyrnn_version());
    else
        status = run_command(words[1], count - 2, words + 2);
    if (fflush(stdout) != 0 || ferror(stdout))
        die(EXIT_FAILURE, "could not write to standard output");
    return status;
}
