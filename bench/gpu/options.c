/* options.c: reads this program's own options, and leaves the shapes to cli/arguments.c. */
#include "options.h"

#include "contender.h"
#include "program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: gpu [ROW]... [OPTION]...\n"
    "Time anyrnn and cuDNN as CUDA graph replays, and compare their results. Without rows or\n"
    "shape options, times the suite's GPU rows.\n\nOptions:\n"
    "  --precisions LIST of float32, tf32, float16, bfloat16 (default all but tf32)\n"
    "  --schedules LIST  such as block,grid,steps, or default; repeat it to time several lists\n"
    "  --cudnn WHICH     its algorithms: all (default), standard, or none to time anyrnn alone\n"
    "  --warm            first fill the kernel caches, with a process for each processor\n"
    "  --milliseconds N  time spent sampling each contender (default 50)\n"
    "  --limit N         give up on a contender that keeps the GPU for N seconds (default 5)\n"
    "  --json            print one JSON object for the machine, then one a contender\n"
    "  --list            print the rows' names\n"
    "  --version         print the version of cuDNN\n";

static void read_precisions(settings *chosen, char *list)
{
    chosen->precision_count = 0;
    for (char *name = strtok(list, ","); name; name = strtok(NULL, ",")) {
        if (chosen->precision_count == PRECISIONS)
            die(EXIT_USAGE, "--precisions takes at most %d names", PRECISIONS);
        chosen->precisions[chosen->precision_count++] = precision_named(name);
    }
    if (chosen->precision_count == 0)
        die(EXIT_USAGE, "--precisions needs a name");
}

static void add_schedule_list(settings *chosen, const char *list)
{
    if (chosen->schedule_list_count == MOST_SCHEDULE_LISTS)
        die(EXIT_USAGE, "--schedules can be given at most %d times", MOST_SCHEDULE_LISTS);
    chosen->schedule_lists[chosen->schedule_list_count++] =
        strcmp(list, "default") == 0 ? NULL : list;
}

static size_t parse_algorithms(const char *which)
{
    if (strcmp(which, "all") == 0)
        return ALGORITHMS;
    if (strcmp(which, "standard") == 0)
        return STANDARD + 1;
    if (strcmp(which, "none") != 0)
        die(EXIT_USAGE, "--cudnn is '%s', expected all, standard or none", which);
    return 0;
}

static char *value_after(char **words)
{
    if (!words[1])
        die(EXIT_USAGE, "%s needs a value", words[0]);
    return words[1];
}

/* Whether words[0] is one of our options that take a value. */
static bool read_setting(settings *chosen, char **words)
{
    if (strcmp(words[0], "--precisions") == 0 || strcmp(words[0], "--type") == 0)
        read_precisions(chosen, value_after(words));
    else if (strcmp(words[0], "--schedules") == 0)
        add_schedule_list(chosen, value_after(words));
    else if (strcmp(words[0], "--cudnn") == 0)
        chosen->algorithm_count = parse_algorithms(value_after(words));
    else if (strcmp(words[0], "--milliseconds") == 0)
        chosen->seconds = 1e-3 * (double)parse_count(words[0], value_after(words), 1000);
    else if (strcmp(words[0], "--limit") == 0)
        chosen->limit_seconds = (unsigned)parse_count(words[0], value_after(words), 3600);
    else
        return false;
    return true;
}

static void add_gpu_rows(settings *chosen)
{
    shape row;
    size_t rows = 0;
    while (shape_in_suite(rows, &row))
        rows++;
    free(chosen->shapes);
    chosen->shapes = allocate(rows, sizeof row);
    for (size_t i = 0; shape_in_suite(i, &row); i++) {
        if (row.on_gpu)
            chosen->shapes[chosen->shape_count++] = row;
    }
}

static void choose_shapes(settings *chosen, arguments given)
{
    chosen->shapes = given.shapes;
    chosen->shape_count = given.shape_count;
    if (given.shape_count == 0)
        add_gpu_rows(chosen);
    for (const shape *of = chosen->shapes; of < chosen->shapes + chosen->shape_count; of++) {
        if (of->kind->tile && (!of->kind->normed || of->layers > 1 || of->directions > 1 ||
                               of->ragged || of->carried))
            die(EXIT_USAGE, "of the cells in Tile, this program has only layernorm_lstm, with one "
                            "layer, one direction, full lengths and no carried state");
        if (of->carried)
            die(EXIT_USAGE, "%s carries its state, which only the CPU benchmark times", of->name);
    }
}

static void answer_questions(const settings *chosen, bool wants_help, bool list, bool version)
{
    if (wants_help) {
        fputs(help, stdout);
        print_options(TAKES_SHAPES);
    }
    for (size_t i = 0; list && i < chosen->shape_count; i++)
        puts(chosen->shapes[i].name);
    if (version)
        puts(cudnn_version());
    if (wants_help || list || version)
        exit(EXIT_SUCCESS);
}

settings parse_options(int count, char **words)
{
    settings chosen = {.algorithm_count = ALGORITHMS, .seconds = 0.05, .limit_seconds = 5};
    read_precisions(&chosen, (char[]){"float32,float16,bfloat16"});
    bool list = false;
    bool version = false;
    int others = 0; /* they gather at the front of `words` */
    for (int at = 1; at < count; at++) {
        if (read_setting(&chosen, words + at))
            at++;
        else if (strcmp(words[at], "--warm") == 0)
            chosen.warm = true;
        else if (strcmp(words[at], "--json") == 0)
            chosen.json = true;
        else if (strcmp(words[at], "--list") == 0)
            list = true;
        else if (strcmp(words[at], "--version") == 0)
            version = true;
        else
            words[others++] = words[at];
    }
    if (chosen.schedule_list_count == 0)
        add_schedule_list(&chosen, "default");
    arguments given = parse_arguments(others, words, TAKES_SHAPES);
    if (given.type != ANYRNN_FLOAT32)
        die(EXIT_USAGE, "--type takes its value as the next word");
    choose_shapes(&chosen, given);
    answer_questions(&chosen, given.help, list, version);
    return chosen;
}
