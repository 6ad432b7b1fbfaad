/* grid.h: the threads, warps and blocks of the kernel that is running. */
#ifndef EMULATOR_GRID_H
#define EMULATOR_GRID_H

#include "driver.h"

enum { LANES = 32, MOST_WARPS = 32, MOST_BELLS = 64, PRIORITIES = 1 << 12 };
/* Closed addresses lie this far on each side of a block's shared memory. */
enum { SHARED_REACH = 1 << 20 };

/* Up to 16 bytes on their way into shared memory. */
typedef struct delivery {
    char *to;
    uint32_t bytes, phase;
    char value[16];
} delivery;

typedef struct deliveries {
    delivery *list;
    size_t count, capacity;
} deliveries;

typedef struct fiber {
    void *stack_pointer;
    struct warp *warp;
    struct fiber *next_waiter;
    const char *awaits; /* for the report of a deadlock; NULL once it has exited */
    thread_place place;
    uint32_t raises_seen, idle_polls;
    deliveries copies;
} fiber;

typedef struct barrier {
    uint32_t arrived, expected;
    fiber *waiters;
} barrier;

typedef struct mma_operands {
    float *sums;
    uint32_t a[4], b[2];
} mma_operands;

typedef struct warp {
    struct block *block;
    uint32_t ready; /* a bit for each lane */
    uint32_t priority;
    bool listed; /* among the warps that can run */

    const char *operation; /* that lanes have gathered for */
    uint32_t arrived;      /* a bit for each lane */
    uint32_t rounds;
    uint32_t words[2][LANES]; /* a lane may enter the next shuffle before another leaves this */
    mma_operands operands[LANES];
    fiber lanes[LANES];
} warp;

typedef struct bell {
    uint32_t phase;
    bool armed;
    int64_t bytes_due;
    deliveries sent;
    fiber *waiters;
} bell;

/* Made once, and used for one block after another. */
typedef struct block {
    char *shared, *shared_end, *stacks;
    uint32_t priority;
    barrier all_threads;   /* expects those that have not exited */
    barrier whole_cluster; /* in a cluster's first block */
    struct block **cluster;
    uint32_t bell_count;
    bell bells[MOST_BELLS];
    warp warps[MOST_WARPS];
} block;

/* ---- grid.c */

extern const launch *running_launch;
void arrive(barrier *at, const char *name);

/* ---- fibers.c */

extern fiber *running; /* NULL outside a kernel */

static inline uint32_t lane_of(const fiber *thread)
{
    return (uint32_t)thread->place.thread % LANES;
}

void start_fiber(fiber *thread, char *stack_top, void (*body)(void));
/* Returns when no fiber is ready. */
void run_ready_fibers(void);
void make_ready(warp *in, uint32_t lanes);
/* Stops the running fiber until it is made ready again. */
void suspend(const char *awaits);
void wait_among(fiber **waiters, const char *awaits);
void wake_all(fiber **waiters);
/* Sometimes lets another warp go first. */
void give_way(void);

/* ---- warps.c */

unsigned shuffle(unsigned word, int lane);
void mma(enum mma_type type, float *sums, const unsigned *a, unsigned b0, unsigned b1);

/* ---- bells.c */

void create_bell(void *address);
void arm_bell(void *address, unsigned bytes);
void await_bell(void *address, unsigned parity);
void send_to_member(int member, void *to, const void *value, unsigned bytes, void *address);
void require_nothing_in_flight(const block *exiting);

/* ---- services.c */

/* The offset of an aligned object in the running block's shared memory, or a fault. */
size_t shared_offset(const char *what, const void *address, size_t bytes);
/* `to` holds garbage until the delivery lands. */
void post(deliveries *among, char *to, const void *value, uint32_t bytes, uint32_t phase);
/* Lands the deliveries of phases before `phase`. */
void land(deliveries *among, uint32_t phase);
/* Lets threads that poll look again. False if that is hopeless. */
bool wake_pollers(void);

#endif
