/* turnout.c: how many of its planned threads a call runs with, which changes no result. */
#include "device/cpu/run.h"

enum { ALL_HALVINGS = 30 };

static void shrink_teams(cpu_run *run, int halvings)
{
    run->threads = 1;
    for (int w = 0; w < run->waves->count; w++) {
        wave_schedule *wave = &run->wave_schedules[w];
        wave->team_size = ar_halved_team(wave->team_size, halvings);
        wave->shares &= halvings < ALL_HALVINGS;
        run->threads = (int)ar_max(run->threads, (int64_t)wave->teams * wave->team_size);
    }
}

/* ---- A team is only as fast as its slowest member. When other programs keep taking its
 * processors, calls do without teams and helpers for a while. */

enum { TELLING_SLEEPS = 3, MOST_STRIKES = 4, LONGEST_RETREAT_NS = 2000000000 };
static atomic_llong crowded_until;
static atomic_int strikes; /* stalled calls in a row */

static bool threads_depend_on_each_other(const cpu_run *run)
{
    for (int w = 0; w < run->waves->count; w++)
        if (run->wave_schedules[w].team_size > 1 || run->wave_schedules[w].shares)
            return true;
    return false;
}

/* One stalled call may be chance. From the second on, the retreat is 2, 4 and then 8 times as long
 * as the call. */
static void judge_crowding(cpu_run *run, int64_t start)
{
    int64_t ns = atomic_load(&run->sleeps) < TELLING_SLEEPS ? 0 : ar_nanoseconds() - start;
    bool has_stalled = ns > 0 && atomic_load(&run->slept_ns) > ns * (run->threads - 1) / 2;
    int before = atomic_load(&strikes);
    int count = has_stalled ? (int)ar_min(before + 1, MOST_STRIKES) : 0;
    if (count != before)
        atomic_store(&strikes, count);
    if (count > 1)
        atomic_store(&crowded_until, start + ns + ar_min(ns << (count - 1), LONGEST_RETREAT_NS));
}

/* Less work than this is over before a sleeping thread could join in. */
enum { BRIEF_NS = 80000 };

static bool can_start_in_time(const cpu_run *run, const lent_threads *lent)
{
    return run->threads == 1 || run->ns >= BRIEF_NS ||
           (lent->parallel ? lent->spins : ar_pool_is_ready(run->threads));
}

void ar_run_threads(cpu_run *run)
{
    const lent_threads *lent = &run->compiled->device->lent;
    trial_turn turn = {0};
    if (run->doubtful_team > 1)
        turn = ar_begin_turn(&run->compiled->trials[run->call->part], (int64_t)run->ns,
                             run->doubtful_team);
    if (turn.halvings > 0)
        shrink_teams(run, turn.halvings);
    if (!can_start_in_time(run, lent)) {
        run->threads = 1;
        turn.record = NULL;
    }
    bool is_watched = run->threads > 1 && threads_depend_on_each_other(run);
    int64_t start = is_watched || turn.record ? ar_nanoseconds() : 0;
    if (is_watched && start < atomic_load(&crowded_until)) {
        shrink_teams(run, ALL_HALVINGS);
        is_watched = false;
        turn.record = NULL;
    }
    ar_parallel(lent, run->threads, ar_run_waves, run);
    if (turn.record)
        ar_end_turn(turn, ar_nanoseconds() - start);
    if (is_watched)
        judge_crowding(run, start);
}
