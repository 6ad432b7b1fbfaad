/* options.h: the command line of the GPU benchmark. */
#ifndef BENCH_GPU_OPTIONS_H
#define BENCH_GPU_OPTIONS_H

#include "precision.h"
#include "shape.h"

enum { MOST_SCHEDULE_LISTS = 8 };

typedef struct settings {
    shape *shapes;
    size_t shape_count;
    const precision *precisions[PRECISIONS];
    size_t precision_count;
    /* anyrnn runs once with each of these. NULL stands for its default. */
    const char *schedule_lists[MOST_SCHEDULE_LISTS];
    size_t schedule_list_count;
    size_t algorithm_count; /* how many of cuDNN's to try */
    double seconds;
    unsigned limit_seconds;
    bool warm, json;
} settings;

/* Exits if the words are wrong, and after answering --help, --list or --version. */
settings parse_options(int count, char **words);

#endif
