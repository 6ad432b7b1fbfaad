/* trials.h: finds by trial how large a team a repeated call should have.
 *
 * Whether a short step gains from more threads depends on how far apart their cores are, which
 * varies fivefold among machines, and over time in a virtual one. A team's size changes no result.
 * So now and then a few calls are timed, and a few more with a team half or twice as large. */
#ifndef AR_CPU_TRIALS_H
#define AR_CPU_TRIALS_H

#include "base/sizes.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* All zero to begin with. Callers on several threads can at worst spoil a trial. */
typedef struct team_trials {
    atomic_llong work_ns;    /* tells calls of other sizes apart */
    atomic_llong best_ns[2]; /* of the holder and of the challenger */
    atomic_int holder, challenger, losses, calls;
} team_trials;

typedef struct trial_turn {
    int halvings;         /* of the planned team */
    atomic_llong *record; /* NULL unless the call is to be timed */
} trial_turn;

/* Rounds up, so that no size is less than half of the one before. */
static inline int ar_halved_team(int team_size, int halvings)
{
    return (int)ar_divide_up(team_size, INT64_C(1) << halvings);
}

/* `work_ns` is the call's estimated time on one thread, and `team_size` is at least 2. */
trial_turn ar_begin_turn(team_trials *trials, int64_t work_ns, int team_size);
/* Only for a timed call that got the threads it asked for. */
void ar_end_turn(trial_turn turn, int64_t ns);

#endif
