/* faults.h: runs a scenario again and again, each time with the next of its requests refused. */
#ifndef TESTS_FAULTS_H
#define TESTS_FAULTS_H

#include "support/harness.h"

#include <stdatomic.h>

/* Kinds of request, which make sets. */
enum {
    OF_MEMORY = 1 << 0, /* the C library's, cJSON's or a GPU driver's; also a new thread */
    OF_PIECES = 1 << 1, /* of an arena. Which of them needs a new block changes with the sizes */
    OF_DISK = 1 << 2
};

/* For the stand-ins of the system and the drivers: counts a request, and says if it must fail. */
bool is_refused(unsigned kind);
/* Allocations, open files and a driver's objects. */
extern atomic_long things_held;
/* The bytes of those allocations, without what a driver has. */
extern atomic_long bytes_held;

/* Makes a scenario's call, which reports to test_error. It may fail only if a request was refused,
 * and must name that cause. Then `check` runs, and either the call is made again or the scenario
 * returns. */
#define ATTEMPT_CHECKING(call, check)                                                              \
    do {                                                                                           \
        begin_call();                                                                              \
        if (end_call(call, #call) == ANYRNN_OK)                                                    \
            break;                                                                                 \
        check;                                                                                     \
        if (gives_up())                                                                            \
            return;                                                                                \
        ASSERT_OK(call);                                                                           \
    } while (0)
#define ATTEMPT(call) ATTEMPT_CHECKING(call, (void)0)

void begin_call(void);
anyrnn_status end_call(anyrnn_status status, const char *call);
bool gives_up(void);

/* Each request of these kinds is refused in two runs. In one it is the only refusal, and the
 * scenario goes on with the same objects. In the other all later requests fail too, and it gives
 * up. Nothing may be held after `clean_up`. Returns the number of calls that failed. */
long refuse_each_in_turn(unsigned kinds, void (*scenario)(void), void (*clean_up)(void));

#endif
