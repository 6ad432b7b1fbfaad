/* trials.c: finds by trial how large a team a repeated call should have. */
#include "device/cpu/trials.h"

#include "base/sizes.h"

#include <stddef.h>

#define GET(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define SET(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

/* A window of timed calls is long enough to wake threads and to move the weights between caches.
 * The pause before a trial is 4 windows, and quadruples with each challenger that loses. */
enum { WINDOW_NS = 400000, SHORTEST_WINDOW = 2, LONGEST_WINDOW = 16, MOST_LOSSES = 3 };
enum { HOLDER, CHALLENGER };

static void start_round(team_trials *trials, int holder, int challenger, int losses)
{
    SET(trials->holder, holder);
    SET(trials->challenger, challenger);
    SET(trials->losses, losses);
    SET(trials->calls, 0);
    SET(trials->best_ns[HOLDER], 0);
    SET(trials->best_ns[CHALLENGER], 0);
}

/* Threads have to earn their place, so only a larger team needs a margin to win. A winner's next
 * challenger lies further the same way, and otherwise it comes from the other side. */
static void decide(team_trials *trials, int team_size)
{
    int64_t held = GET(trials->best_ns[HOLDER]);
    int64_t tried = GET(trials->best_ns[CHALLENGER]);
    bool is_smaller = GET(trials->challenger) > GET(trials->holder);
    bool wins = tried > 0 && tried < (is_smaller ? held : held - held / 20);
    int holder = wins ? GET(trials->challenger) : GET(trials->holder);
    int way = is_smaller == wins ? 1 : -1;
    if (holder == 0 || ar_halved_team(team_size, holder) == 1)
        way = holder == 0 ? 1 : -1;
    start_round(trials, holder, holder + way,
                wins ? 0 : (int)ar_min(GET(trials->losses) + 1, MOST_LOSSES));
}

trial_turn ar_begin_turn(team_trials *trials, int64_t work_ns, int team_size)
{
    if (GET(trials->work_ns) != work_ns) {
        SET(trials->work_ns, work_ns);
        start_round(trials, 0, 1, 0);
    }
    int64_t call_ns = work_ns / team_size + 1;
    int64_t window = ar_max(SHORTEST_WINDOW, ar_min(WINDOW_NS / call_ns, LONGEST_WINDOW));
    int64_t pause = window << 2 * (GET(trials->losses) + 1);
    int calls = GET(trials->calls);
    if (calls >= pause + 2 * window) {
        decide(trials, team_size);
        calls = 0;
    }
    SET(trials->calls, calls + 1);
    if (calls < pause + window)
        return (trial_turn){GET(trials->holder), calls < pause ? NULL : &trials->best_ns[HOLDER]};
    return (trial_turn){GET(trials->challenger), &trials->best_ns[CHALLENGER]};
}

void ar_end_turn(trial_turn turn, int64_t ns)
{
    if (GET(*turn.record) == 0 || ns < GET(*turn.record))
        SET(*turn.record, ns);
}
