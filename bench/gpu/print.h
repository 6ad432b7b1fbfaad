/* print.h: the results, as lines for people or as JSON for bench/gpu_compare.py. */
#ifndef BENCH_GPU_PRINT_H
#define BENCH_GPU_PRINT_H

#include "contest.h"

/* The card and the libraries' versions. Needs a started GPU. */
void print_machine(const settings *chosen);
void print_contest(const contest *held, const settings *chosen);
/* Geometric means for each precision and list of schedules. */
void print_means(const contest *contests, size_t count, const settings *chosen);

#endif
