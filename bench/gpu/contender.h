/* contender.h: anyrnn or one of cuDNN's algorithms, made ready for a problem. */
#ifndef BENCH_GPU_CONTENDER_H
#define BENCH_GPU_CONTENDER_H

#include "problem.h"
#include "runtime.h"

/* The functions take `state`. Its device memory comes from gpu_allocate, and the caller releases
 * that after `destroy`. */
typedef struct contender {
    void *state;
    /* Forward; in training also backward, to the input and the weights. */
    gpu_work *call;
    /* After a call: puts its results in the problem's arrays, if they are elsewhere. */
    void (*collect)(void *state);
    /* After a call: the workspace, plus what is kept for backward. */
    int64_t (*working_bytes)(const void *state);
    void (*destroy)(void *state);
} contender;

/* In the order of trying. The first takes every shape, and its results are the reference. */
typedef enum algorithm { STANDARD, STATIC, SMALL_H, DYNAMIC, ALGORITHMS } algorithm;

/* These say why with `fail` if they return false. Destroy `made` either way. */
bool our_contender(const problem *posed, const char *schedules, contender *made);
bool cudnn_contender(const problem *posed, algorithm chosen, contender *made);

/* Compiles DYNAMIC's kernels, which the driver then keeps in its disk cache. */
void cudnn_compile(const shape *of, const precision *in);
/* Of the library that was loaded, such as "9.19.0". */
const char *cudnn_version(void);

#endif
