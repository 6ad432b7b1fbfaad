/* main.c: runs the contests in child processes, so that a crash or a hang loses one trial alone.
 *
 * This process never touches the GPU, since its children could not use CUDA if it had. The results
 * are in memory that they all share.
 */
#include "print.h"
#include "program.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* Each stall costs the whole limit, and many suggest that all the rest would stall too. */
enum { MOST_STALLS = 6 };
/* An algorithm that is this slow and far behind is not tried on its row's other precisions. */
static const double wasteful_seconds = 1;

typedef struct board {
    settings chosen;
    bool machine_printed;
    atomic_size_t next_warming; /* counts through the trials of all contests, DYNAMIC's first */
    size_t count;
    contest contests[]; /* by row, then precision */
} board;

static board *create_board(settings chosen)
{
    size_t count = chosen.shape_count * chosen.precision_count;
    board *all = mmap(NULL, sizeof *all + count * sizeof(contest), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (all == MAP_FAILED)
        die(EXIT_FAILURE, "mmap: %s", strerror(errno));
    all->chosen = chosen;
    all->count = count;
    for (size_t i = 0; i < count; i++) {
        contest *held = &all->contests[i];
        held->shape = &chosen.shapes[i / chosen.precision_count];
        held->precision = chosen.precisions[i % chosen.precision_count];
        for (size_t peer = 0; peer < chosen.algorithm_count && !held->shape->kind->normed; peer++)
            held->trials[peer].outcome = PENDING;
        for (size_t list = 0; list < chosen.schedule_list_count; list++)
            held->trials[OUR_FIRST_TRIAL + list].outcome = PENDING;
    }
    return all;
}

static void start_child(void (*work)(board *), board *all)
{
    fflush(stdout);
    pid_t child = fork();
    if (child < 0)
        die(EXIT_FAILURE, "fork: %s", strerror(errno));
    if (child > 0)
        return;
    gpu_start(all->chosen.limit_seconds);
    work(all);
    fflush(stdout);
    _Exit(EXIT_SUCCESS);
}

/* The wait status of the next child to end. */
static int await_child(void)
{
    int status = 0;
    if (wait(&status) < 0)
        die(EXIT_FAILURE, "wait: %s", strerror(errno));
    return status;
}

static void give_up(trial *result, const char *reason)
{
    result->outcome = FAILED;
    if (!result->note[0])
        snprintf(result->note, sizeof result->note, "%s", reason);
}

static size_t warming_end(const board *all)
{
    return (OUR_FIRST_TRIAL - DYNAMIC + all->chosen.schedule_list_count) * all->count;
}

static void warm_some(board *all)
{
    for (size_t at = all->next_warming++; at < warming_end(all); at = all->next_warming++) {
        contest *held = &all->contests[at % all->count];
        int index = DYNAMIC + (int)(at / all->count);
        trial *result = &held->trials[index];
        if (result->outcome != PENDING)
            continue;
        gpu_wait(); /* restarts the time limit */
        result->outcome = index == DYNAMIC ? RUNNING : PENDING;
        contest_warm(held, index, &all->chosen);
        result->outcome = PENDING;
    }
}

static void warm_all(board *all)
{
    double start = host_seconds();
    size_t wanted =
        all->count * (all->chosen.schedule_list_count + (all->chosen.algorithm_count > DYNAMIC));
    size_t processors = sysconf(_SC_NPROCESSORS_ONLN);
    size_t children = 0;
    for (; children < processors && children < wanted; children++)
        start_child(warm_some, all);
    while (children > 0) {
        bool ended_early = await_child() != 0;
        /* The counter stays at 0 if the GPU can't be started at all. */
        if (ended_early && all->next_warming > 0 && all->next_warming < warming_end(all))
            start_child(warm_some, all);
        else
            children--;
    }
    for (contest *held = all->contests; held < all->contests + all->count; held++) {
        if (held->trials[DYNAMIC].outcome == RUNNING)
            give_up(&held->trials[DYNAMIC], "did not finish compiling");
    }
    fprintf(stderr, "Compiled the kernels in %.1f s\n", host_seconds() - start);
}

static void skip_later_precisions(board *all, const contest *held, int index)
{
    for (contest *other = all->contests; other < all->contests + all->count; other++) {
        if (other->shape == held->shape && other->trials[index].outcome == PENDING)
            give_up(&other->trials[index], "skipped: far behind in another precision");
    }
}

static void time_rest(board *all)
{
    if (!all->machine_printed)
        print_machine(&all->chosen);
    all->machine_printed = true;
    for (contest *held = all->contests; held < all->contests + all->count; held++) {
        if (held->printed)
            continue;
        contest_run(held, &all->chosen);
        print_contest(held, &all->chosen);
        held->printed = true;
        for (int index = STANDARD + 1; index < ALGORITHMS; index++) {
            const trial *result = &held->trials[index];
            if (result->outcome == BEHIND && result->seconds > wasteful_seconds)
                skip_later_precisions(all, held, index);
        }
    }
}

static bool stalled(int status)
{
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
}

/* Fails the trial that ended its process. False if none was running. */
static bool blame_trial(board *all, int status)
{
    const char *reason = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "ended its process";
    for (contest *held = all->contests; held < all->contests + all->count; held++) {
        for (int index = 0; index < TRIALS; index++) {
            if (held->trials[index].outcome != RUNNING)
                continue;
            give_up(&held->trials[index], stalled(status) ? "ran past the time limit" : reason);
            if (stalled(status) && index > STANDARD && index < ALGORITHMS)
                skip_later_precisions(all, held, index);
            return true;
        }
    }
    return false;
}

static void time_all(board *all)
{
    for (int stalls = 0; stalls < MOST_STALLS;) {
        start_child(time_rest, all);
        int status = await_child();
        if (status == 0)
            return;
        if (!blame_trial(all, status))
            die(EXIT_FAILURE, "could not use the GPU");
        stalls += stalled(status);
    }
    die(EXIT_FAILURE, "stopping: %d trials ran past the time limit", MOST_STALLS);
}

static bool ours_all_ran(const board *all)
{
    for (const contest *held = all->contests; held < all->contests + all->count; held++) {
        for (int index = OUR_FIRST_TRIAL; index < TRIALS; index++) {
            if (held->trials[index].outcome == FAILED)
                return false;
        }
    }
    return true;
}

int main(int count, char **words)
{
    board *all = create_board(parse_options(count, words));
    if (all->chosen.warm)
        warm_all(all);
    time_all(all);
    if (!all->chosen.json && all->chosen.shape_count > 1)
        print_means(all->contests, all->count, &all->chosen);
    /* In JSON, judging the trials is left to the reader. */
    return all->chosen.json || ours_all_ran(all) ? EXIT_SUCCESS : EXIT_FAILURE;
}
