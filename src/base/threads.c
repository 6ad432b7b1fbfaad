/* threads.c: the process's one pool of worker threads, and barriers between them. */
#include "base/threads.h"

#include <pthread.h>
#include <time.h>
#ifdef _WIN32
#include <windows.h>
#else
#include <sched.h>
#include <signal.h>
#include <unistd.h>
#endif

/* Waking a thread takes tens of microseconds, so a wait spins for longer than that first. An idle
 * worker gives up sooner, because the host program may want its processor. */
enum { BARRIER_SPIN_NS = 300000, IDLE_SPIN_NS = 100000 };

/* Where threads sleep. Whoever wakes one of them wakes all. */
typedef struct bedroom {
    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    pthread_cond_t wake;
    atomic_int sleepers;
} bedroom;

/* A job takes one cache line, so that it reaches its worker in one transfer. */
typedef struct worker {
    _Alignas(CACHE_LINE) atomic_uint jobs; /* rises by one for each job */
    parallel_work *work;                   /* NULL tells it to end */
    void *context;
    int count;
    atomic_bool is_awake;
    pthread_t thread;
    bedroom between_jobs; /* its own, or calls with fewer threads would wake it at every barrier */
} worker;

static struct {
    thread_barrier finished;
    bedroom within_calls;
    pthread_mutex_t owner; /* held through a parallel call, and to change `users` */
    int users, started;
    atomic_int wakers_processor;
    bool is_forked; /* GNU OpenMP hangs in a child */
} pool = {.owner = PTHREAD_MUTEX_INITIALIZER,
          .within_calls = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER}};

static worker workers[MOST_THREADS - 1];

int ar_processor_count(void)
{
#if defined(__linux__)
    cpu_set_t masks[8]; /* room for 8192 processors */
    return sched_getaffinity(0, sizeof masks, masks) == 0 ? CPU_COUNT_S(sizeof masks, masks) : 1;
#elif defined(_WIN32)
    DWORD_PTR mask, system_mask;
    bool known = GetProcessAffinityMask(GetCurrentProcess(), &mask, &system_mask) && mask;
    return known ? __builtin_popcountll(mask) : 1;
#else
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
#endif
}

static _Thread_local bool is_worker;

static void note_wakers_processor(void)
{
#ifdef __linux__
    atomic_store(&pool.wakers_processor, sched_getcpu());
#endif
}

/* Linux may start or wake a thread on its waker's processor while others are idle, above all in a
 * virtual machine. Two that wait for each other then look like one thread's load, and stay there.
 * The host's threads are left where they are. */
static void leave_wakers_processor(void)
{
#ifdef __linux__
    int shared = atomic_load(&pool.wakers_processor);
    cpu_set_t allowed;
    if (!is_worker || shared < 0 || sched_getcpu() != shared ||
        sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    cpu_set_t others = allowed;
    CPU_CLR(shared, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
#endif
}

int64_t ar_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static bool changes_soon(atomic_uint *word, unsigned old)
{
    for (int i = 0; i < 16; i++) {
        if (atomic_load_explicit(word, memory_order_acquire) != old)
            return true;
#if defined(__x86_64__) || defined(__i386__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("yield");
#endif
    }
    return false;
}

static bool spin_for_change(atomic_uint *word, unsigned old, int64_t ns, idle_work *idle,
                            void *context)
{
    enum { LOOKS_FOR_EACH_CLOCK = 8 };
    int64_t start = 0;
    for (int looks = 1;; looks++) {
        while (idle && atomic_load(word) == old && idle(context))
            start = 0;
        if (changes_soon(word, old))
            return true;
        if (looks % LOOKS_FOR_EACH_CLOCK != 0)
            continue;
        int64_t now = ar_nanoseconds();
        start = start ? start : now;
        if (now - start >= ns)
            return false;
    }
}

/* Returns the nanoseconds slept. */
static int64_t sleep_for_change(bedroom *room, atomic_uint *word, unsigned old)
{
    int64_t start = ar_nanoseconds();

    pthread_mutex_lock(&room->lock);
    atomic_fetch_add(&room->sleepers, 1);
    while (atomic_load(word) == old)
        pthread_cond_wait(&room->wake, &room->lock);
    atomic_fetch_sub(&room->sleepers, 1);
    pthread_mutex_unlock(&room->lock);
    leave_wakers_processor();
    return ar_nanoseconds() - start;
}

static void wake_sleepers(bedroom *room)
{
    if (atomic_load(&room->sleepers) == 0)
        return;
    note_wakers_processor();
    pthread_mutex_lock(&room->lock);
    pthread_cond_broadcast(&room->wake);
    pthread_mutex_unlock(&room->lock);
}

int64_t ar_wait_for_change(atomic_uint *word, unsigned old, idle_work *idle, void *context)
{
    if (spin_for_change(word, old, BARRIER_SPIN_NS, idle, context))
        return 0;
    return BARRIER_SPIN_NS + sleep_for_change(&pool.within_calls, word, old);
}

void ar_advance(atomic_uint *word)
{
    atomic_fetch_add(word, 1);
    wake_sleepers(&pool.within_calls);
}

/* Returns whether this was the last member, which lets the others go. */
static bool arrive(thread_barrier *barrier, int members)
{
    if (atomic_fetch_add(&barrier->arrived, 1) + 1 < members)
        return false;
    atomic_store_explicit(&barrier->arrived, 0, memory_order_relaxed);
    ar_advance(&barrier->round);
    return true;
}

int64_t ar_barrier_wait(thread_barrier *barrier, int members, idle_work *idle, void *context)
{
    if (members == 1)
        return 0;
    unsigned round = atomic_load_explicit(&barrier->round, memory_order_acquire);
    return arrive(barrier, members) ? 0 : ar_wait_for_change(&barrier->round, round, idle, context);
}

static void *serve(void *argument)
{
    worker *self = argument;
    is_worker = true;
    leave_wakers_processor();
    for (unsigned done = 0;; done++) {
        if (!spin_for_change(&self->jobs, done, IDLE_SPIN_NS, NULL, NULL)) {
            atomic_store(&self->is_awake, false);
            sleep_for_change(&self->between_jobs, &self->jobs, done);
        }
        bool goes_on = self->work != NULL;
        if (atomic_load_explicit(&self->is_awake, memory_order_relaxed) != goes_on)
            atomic_store_explicit(&self->is_awake, goes_on, memory_order_relaxed);
        if (!goes_on)
            return NULL;
        int count = self->count;
        self->work(self->context, (int)(self - workers) + 1, count);
        arrive(&pool.finished, count);
    }
}

static int create_thread(worker *fresh)
{
#ifdef _WIN32
    return pthread_create(&fresh->thread, NULL, serve, fresh);
#else
    /* The worker inherits this mask, which leaves the host's signals to the host's threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(&fresh->thread, NULL, serve, fresh);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
#endif
}

static void start_workers(int wanted)
{
    for (; pool.started < wanted; pool.started++) {
        worker *fresh = &workers[pool.started];
        atomic_store(&fresh->jobs, 0);
        fresh->between_jobs = (bedroom){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
        note_wakers_processor();
        if (create_thread(fresh) != 0)
            return;
    }
}

static void post_job(parallel_work *work, void *context, int count)
{
    for (int i = 0; i < count - 1; i++) {
        workers[i].work = work;
        workers[i].context = context;
        workers[i].count = count;
    }
    for (int i = 0; i < count - 1; i++)
        atomic_fetch_add(&workers[i].jobs, 1);
    for (int i = 0; i < count - 1; i++)
        wake_sleepers(&workers[i].between_jobs);
}

typedef struct lent_job {
    const lent_threads *lent;
    parallel_work *work;
    void *context;
} lent_job;

static void run_on_lent_thread(void *argument)
{
    const lent_job *job = argument;
    job->work(job->context, job->lent->number(), job->lent->count());
}

void ar_parallel(const lent_threads *lent, int threads, parallel_work *work, void *context)
{
    if (threads > 1 && lent->parallel && !pool.is_forked) {
        lent->parallel(run_on_lent_thread, &(lent_job){lent, work, context}, (unsigned)threads, 0);
        return;
    }
    if (threads <= 1 || pthread_mutex_trylock(&pool.owner) != 0) {
        work(context, 0, 1);
        return;
    }
    start_workers(threads - 1);
    int count = threads <= pool.started ? threads : pool.started + 1;
    post_job(work, context, count);
    work(context, 0, count);
    ar_barrier_wait(&pool.finished, count, NULL, NULL);
    pthread_mutex_unlock(&pool.owner);
}

bool ar_pool_is_ready(int threads)
{
    if (atomic_load_explicit(&workers[threads - 2].is_awake, memory_order_relaxed))
        return true;
    enum { BURST = 4 };
    static _Thread_local int64_t last_asked;
    static _Thread_local int asked_in_a_row;
    int64_t now = ar_nanoseconds();
    asked_in_a_row = now - last_asked < IDLE_SPIN_NS ? asked_in_a_row + 1 : 0;
    last_asked = now;
    return asked_in_a_row % BURST == BURST - 1;
}

#ifndef _WIN32
/* A forked child has none of the workers, and their locks may have been held. */
static void forget_workers(void)
{
    pool.owner = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    pool.within_calls = (bedroom){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    for (; pool.started > 0; pool.started--)
        atomic_store(&workers[pool.started - 1].is_awake, false);
    pool.is_forked = true;
    atomic_store(&pool.finished.arrived, 0);
}

/* At load time, since the host may have used OpenMP before any device is opened. */
__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_workers);
}
#endif

void ar_pool_enter(void)
{
    pthread_mutex_lock(&pool.owner);
    pool.users++;
    pthread_mutex_unlock(&pool.owner);
}

static void join(worker *ended)
{
    pthread_join(ended->thread, NULL);
    pthread_cond_destroy(&ended->between_jobs.wake);
    pthread_mutex_destroy(&ended->between_jobs.lock);
}

void ar_pool_leave(void)
{
    pthread_mutex_lock(&pool.owner);
    if (--pool.users == 0) {
        post_job(NULL, NULL, pool.started + 1);
        for (; pool.started > 0; pool.started--)
            join(&workers[pool.started - 1]);
    }
    pthread_mutex_unlock(&pool.owner);
}
