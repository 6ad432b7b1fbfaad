/* contest.h: a shape in a precision, and how each contender did on it. */
#ifndef BENCH_GPU_CONTEST_H
#define BENCH_GPU_CONTEST_H

#include "answer.h"
#include "contender.h"
#include "failure.h"
#include "options.h"

typedef enum outcome {
    ABSENT, /* not asked for */
    PENDING,
    RUNNING,
    TIMED,
    BEHIND, /* dropped: its time is that of one call, or less */
    FAILED  /* its note says why; for cuDNN, usually that the algorithm refused the shape */
} outcome;

typedef struct trial {
    outcome outcome;
    bool checked; /* its errors are against cuDNN's; else they are 0, or NaN if not finite */
    double errors[ERROR_KINDS];
    double seconds, eager_seconds;
    /* On the host, from creating the layer until its first call returns: in the process that times
     * it, and before that in the one that filled the kernel cache, if any. */
    double first_seconds, warming_seconds;
    int64_t working_bytes;
    char note[NOTE_BYTES];
} trial;

/* A trial for each of cuDNN's algorithms, then one for each of anyrnn's lists of schedules. */
enum { OUR_FIRST_TRIAL = ALGORITHMS, TRIALS = ALGORITHMS + MOST_SCHEDULE_LISTS };

typedef struct contest {
    const shape *shape;
    const precision *precision;
    trial trials[TRIALS];
    bool printed;
} contest;

/* Runs the pending trials. One that ends the process is left RUNNING. */
void contest_run(contest *held, const settings *chosen);
/* Compiles the kernels of one trial into their disk cache. */
void contest_warm(contest *held, int index, const settings *chosen);
/* The trial of cuDNN's fastest algorithm, or NULL if none was timed. */
const trial *contest_best_peer(const contest *held);

#endif
