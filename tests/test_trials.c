/* test_trials.c: the choice of a team's size, against made-up times. */
#include "device/cpu/trials.h"
#include "support/harness.h"

enum { TEAM = 8, SIZES = 4, CALLS = 20000, BRIEF_WORK = 10000 };

/* Returns the mean time of a call, given the times with 8, 4, 2 and 1 members. */
static double mean_time(team_trials *trials, int64_t work_ns, const int64_t times[SIZES])
{
    int64_t total = 0;
    for (int call = 0; call < CALLS; call++) {
        trial_turn turn = ar_begin_turn(trials, work_ns, TEAM);
        assert_in_range(turn.halvings, 0, SIZES - 1);
        total += times[turn.halvings];
        if (turn.record)
            ar_end_turn(turn, times[turn.halvings]);
    }
    return (double)total / CALLS;
}

TEST(calls_settle_on_the_fastest_team_and_follow_a_change)
{
    static const int64_t times[][SIZES] = {
        {1000, 2000, 4000, 8000}, {3000, 2000, 1000, 1500}, {4000, 3000, 2000, 1000}};
    for (int64_t work_ns = BRIEF_WORK; work_ns <= 1000 * (int64_t)BRIEF_WORK; work_ns *= 1000) {
        team_trials trials = {0};
        for (size_t i = 0; i < 2 * COUNT_OF(times); i++) {
            mean_time(&trials, work_ns, times[i % COUNT_OF(times)]);
            assert_true(mean_time(&trials, work_ns, times[i % COUNT_OF(times)]) < 1020);
        }
    }
}

TEST(a_near_tie_goes_to_the_smaller_team)
{
    team_trials trials = {0};
    mean_time(&trials, BRIEF_WORK, (int64_t[]){1020, 1000, 2000, 4000});
    assert_int_equal(trials.holder, 1);
    mean_time(&trials, BRIEF_WORK, (int64_t[]){980, 1000, 2000, 4000});
    assert_int_equal(trials.holder, 1);
}

TEST(halving_an_odd_team_skips_no_power_of_two)
{
    static const int sizes[] = {7, 4, 2, 1, 1};
    for (size_t halvings = 0; halvings < COUNT_OF(sizes); halvings++)
        assert_int_equal(ar_halved_team(7, (int)halvings), sizes[halvings]);
}

TEST(a_call_of_other_sizes_starts_from_its_planned_team)
{
    team_trials trials = {0};
    mean_time(&trials, BRIEF_WORK, (int64_t[]){4000, 3000, 2000, 1000});
    for (int call = 1; call < CALLS; call++)
        assert_int_equal(ar_begin_turn(&trials, BRIEF_WORK + 1 + call % 2, TEAM).halvings, 0);
}

TEST(a_team_that_was_never_timed_does_not_win)
{
    team_trials trials = {0};
    int shrunk = 0;
    for (int call = 0; call < CALLS; call++) {
        trial_turn turn = ar_begin_turn(&trials, BRIEF_WORK, TEAM);
        shrunk += turn.halvings > 0;
        if (turn.record && turn.halvings == 0)
            ar_end_turn(turn, 1000);
    }
    assert_in_range(shrunk, 1, CALLS / 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_settle_on_the_fastest_team_and_follow_a_change),
        cmocka_unit_test(a_near_tie_goes_to_the_smaller_team),
        cmocka_unit_test(halving_an_odd_team_skips_no_power_of_two),
        cmocka_unit_test(a_call_of_other_sizes_starts_from_its_planned_team),
        cmocka_unit_test(a_team_that_was_never_timed_does_not_win),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
