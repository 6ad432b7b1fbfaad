/* threads.h: the process's one pool of worker threads, and barriers between them. */
#ifndef AR_THREADS_H
#define AR_THREADS_H

#include "base/memory.h"

#include <stdatomic.h>

enum { MOST_THREADS = 1024 };

/* The number of processors that the calling thread may run on. */
int ar_processor_count(void);

int64_t ar_nanoseconds(void);

/* The workers start when first needed, and end when the last user leaves. */
void ar_pool_enter(void);
void ar_pool_leave(void);

typedef void parallel_work(void *context, int index, int count);

/* See anyrnn_device_options. All NULL means the pool. */
typedef struct lent_threads {
    void (*parallel)(void (*work)(void *), void *argument, unsigned threads, unsigned flags);
    int (*count)(void);
    int (*number)(void);
    bool spins;
} lent_threads;

/* Runs work(context, index, count) for each index below `count`, all at the same time. `count` is
 * at most `threads`: it is 1 when another caller has the pool, and less if threads can't start. */
void ar_parallel(const lent_threads *lent, int threads, parallel_work *work, void *context);

/* For work that takes less time than waking a thread: whether the pool's are awake, or such calls
 * come so quickly that waking them will pay. */
bool ar_pool_is_ready(int threads);

/* Something to do while waiting. Returns whether it found any. */
typedef bool idle_work(void *context);

/* Spins, doing `idle` if that is given, and sleeps once it has had nothing to do for a while.
 * Returns the nanoseconds of that last wait if it came to sleeping, else 0. */
int64_t ar_wait_for_change(atomic_uint *word, unsigned old, idle_work *idle, void *context);
/* Adds one, and wakes those who wait. */
void ar_advance(atomic_uint *word);

/* All zero to begin with. */
typedef struct thread_barrier {
    _Alignas(CACHE_LINE) atomic_int arrived;
    atomic_uint round;
} thread_barrier;

/* Waits and returns as ar_wait_for_change does. */
int64_t ar_barrier_wait(thread_barrier *barrier, int members, idle_work *idle, void *context);

#endif
