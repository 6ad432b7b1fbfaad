/* threads.c: times rows of shapes.tsv with 1, 2, 4 and so on threads, and prints a Markdown table.
 *
 *   threads ROUNDS ROW...
 *
 * The counts take brief turns in one process, and are compared within a round, so that other load
 * on the machine weighs alike on both sides. */
#include "program.h"
#include "workload.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_COUNTS = 11, MOST_ROUNDS = 255 };
static const double turn_seconds = 0.02;

/* Contender i may use 2 to the i threads. */
typedef struct contest {
    int contenders, rounds;
    anyrnn_device *devices[MOST_COUNTS];
    double seconds[MOST_COUNTS][MOST_ROUNDS];
} contest;

static anyrnn_device *open_cpu(int threads)
{
    return open_device(&(anyrnn_device_options){
        .size = sizeof(anyrnn_device_options), .name = "cpu", .threads = threads});
}

static int most_threads(void)
{
    anyrnn_device *device = open_cpu(0);
    int threads = (int)describe_device(device).threads;
    anyrnn_device_close(device);
    return threads;
}

static void take_turns(contest *all, const shape *row)
{
    for (int round = 0; round < all->rounds; round++) {
        for (int turn = 0; turn < all->contenders; turn++) {
            int next = round % 2 ? all->contenders - 1 - turn : turn;
            workload *work = workload_create(all->devices[next], row, ANYRNN_FLOAT32);
            all->seconds[next][round] = workload_time(work, turn_seconds);
            workload_destroy(work);
        }
    }
}

/* The largest ratio of a count's time to that of a smaller count. */
static double worst_ratio(const contest *all)
{
    double worst = 0, ratios[MOST_ROUNDS];
    for (int more = 1; more < all->contenders; more++) {
        for (int fewer = 0; fewer < more; fewer++) {
            for (int round = 0; round < all->rounds; round++)
                ratios[round] = all->seconds[more][round] / all->seconds[fewer][round];
            worst = fmax(worst, sort_for_median(ratios, all->rounds));
        }
    }
    return worst;
}

static void print_heading(const contest *all)
{
    printf("| Threads |");
    for (int i = 0; i < all->contenders; i++)
        printf(" %d |", 1 << i);
    printf(" Worst against fewer |\n|---|");
    for (int i = 0; i <= all->contenders; i++)
        printf("---:|");
    putchar('\n');
}

static void print_row(contest *all, const shape *row)
{
    double worst = worst_ratio(all); /* before the rounds are sorted */
    printf("| %s |", row->name);
    for (int i = 0; i < all->contenders; i++)
        printf(" %.1f |", 1e6 * sort_for_median(all->seconds[i], all->rounds));
    printf(" %+.1f%% |\n", 100 * (worst - 1));
    fflush(stdout);
}

int main(int count, char **words)
{
    if (count < 3)
        die(EXIT_USAGE, "usage: threads ROUNDS ROW...");
    static contest all;
    all.rounds = (int)parse_count("ROUNDS", words[1], MOST_ROUNDS);
    for (int most = most_threads(); 1 << all.contenders <= most; all.contenders++)
        all.devices[all.contenders] = open_cpu(1 << all.contenders);
    if (all.contenders < 2)
        die(EXIT_USAGE, "the CPU device has one thread, expected more to compare it with");

    print_heading(&all);
    for (int w = 2; w < count; w++) {
        shape row = shape_named(words[w], NULL);
        take_turns(&all, &row);
        print_row(&all, &row);
    }
    for (int i = 0; i < all.contenders; i++)
        anyrnn_device_close(all.devices[i]);
    return EXIT_SUCCESS;
}
