/* contest.c: gives each contender its turn: a first call, a capture, timed replays and a check. */
#include "contest.h"

#include <math.h>

/* An algorithm is dropped when one call takes this many times as long as the best, unless the call
 * is so short that a hiccup could explain that. */
static const double hopeless_ratio = 2, hiccup_seconds = 5e-3;
/* Calls longer than this hardly vary, so one sample does. */
static const double steady_seconds = 0.02;
enum { FEWEST_SAMPLES = 3 };

/* What the trials of a contest share within one process. */
typedef struct arena {
    contest *held;
    const settings *chosen;
    problem *posed;
    answer *reference;
} arena;

const trial *contest_best_peer(const contest *held)
{
    const trial *best = NULL;
    for (const trial *each = held->trials; each < held->trials + ALGORITHMS; each++) {
        if (each->outcome == TIMED && (!best || each->seconds < best->seconds))
            best = each;
    }
    return best;
}

static bool is_hopeless(const contest *held, int index)
{
    const trial *best = contest_best_peer(held);
    return index != STANDARD && index < OUR_FIRST_TRIAL && best &&
           held->trials[index].seconds > hopeless_ratio * best->seconds + hiccup_seconds;
}

static int sample_count(double call_seconds, double seconds)
{
    double fewest = call_seconds > steady_seconds ? 1 : FEWEST_SAMPLES;
    return (int)fmin(fmax(seconds / call_seconds, fewest), MOST_TIMED_CALLS);
}

static bool enter(const arena *in, int index, contender *made)
{
    if (index < OUR_FIRST_TRIAL)
        return cudnn_contender(in->posed, (algorithm)index, made);
    return our_contender(in->posed, in->chosen->schedule_lists[index - OUR_FIRST_TRIAL], made);
}

static void check(arena *in, int index, const contender *entered)
{
    trial *result = &in->held->trials[index];
    entered->collect(entered->state);
    answer *taken = answer_take(in->posed);
    result->checked = in->reference != NULL;
    answer_compare(taken, result->checked ? in->reference : taken, result->errors);
    if (index == STANDARD)
        in->reference = taken;
    else
        answer_destroy(taken);
}

static outcome time_replays(arena *in, int index, const contender *entered, cudaGraphExec_t graph)
{
    trial *result = &in->held->trials[index];
    result->seconds = gpu_median_seconds(gpu_replay, graph, 1, BACK_TO_BACK);
    if (is_hopeless(in->held, index))
        return BEHIND;
    /* Only now, so that the check sees a replay that starts from what another left behind. */
    problem_poison(in->posed);
    int count = sample_count(result->seconds, in->chosen->seconds);
    result->seconds = gpu_median_seconds(gpu_replay, graph, count, BACK_TO_BACK);
    check(in, index, entered);
    return TIMED;
}

static outcome time_eager(const arena *in, trial *result, const contender *entered)
{
    int count = sample_count(result->seconds, in->chosen->seconds / 4);
    result->eager_seconds = gpu_median_seconds(entered->call, entered->state, count, EACH_AWAITED);
    return result->eager_seconds > 0 ? TIMED : FAILED;
}

static outcome compete(arena *in, int index, contender *entered)
{
    trial *result = &in->held->trials[index];
    double start = host_seconds();
    if (!enter(in, index, entered) || !entered->call(entered->state))
        return FAILED;
    double returned = host_seconds();
    gpu_wait();
    result->first_seconds = returned - start;
    result->seconds = host_seconds() - returned; /* the call takes at least what was left of it */
    result->working_bytes = entered->working_bytes(entered->state);
    if (is_hopeless(in->held, index))
        return BEHIND;

    cudaGraphExec_t graph = gpu_capture(entered->call, entered->state);
    if (!graph)
        return FAILED;
    outcome reached = time_replays(in, index, entered, graph);
    REQUIRE_CUDA(cudaGraphExecDestroy(graph));
    return index < OUR_FIRST_TRIAL ? reached : time_eager(in, result, entered);
}

static void run_trial(arena *in, int index)
{
    trial *result = &in->held->trials[index];
    result->outcome = RUNNING;
    note_failures_in(result->note);
    if (!in->posed)
        in->posed = problem_create(in->held->shape, in->held->precision);
    size_t mark = gpu_mark();
    contender entered = {0};
    outcome reached = compete(in, index, &entered);
    cudaGetLastError(); /* a refusal may leave one behind; the wait reports those that last */
    gpu_wait();
    entered.destroy(entered.state);
    gpu_release_to(mark);
    note_failures_in(NULL);
    result->outcome = reached;
}

void contest_run(contest *held, const settings *chosen)
{
    arena in = {.held = held, .chosen = chosen};
    for (int index = 0; index < TRIALS; index++) {
        /* If an earlier process timed the reference, its answer ended with that process. */
        outcome so_far = held->trials[index].outcome;
        if (so_far == PENDING || (index == STANDARD && so_far == TIMED))
            run_trial(&in, index);
    }
    answer_destroy(in.reference);
    if (in.posed)
        problem_destroy(in.posed);
}

void contest_warm(contest *held, int index, const settings *chosen)
{
    if (index == DYNAMIC) {
        cudnn_compile(held->shape, held->precision);
        return;
    }
    arena in = {held, chosen, problem_create(held->shape, held->precision), NULL};
    contender entered = {0};
    double start = host_seconds();
    if (enter(&in, index, &entered) && entered.call(entered.state))
        held->trials[index].warming_seconds = host_seconds() - start;
    gpu_wait();
    entered.destroy(entered.state);
    problem_destroy(in.posed);
}
