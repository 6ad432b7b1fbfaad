/* contraction.c: runs any contraction's loops, for a *strip* of neighbours in the result at a time.
 *
 * Terms are computed in runs: across the strip, or along the innermost level where that reads
 * better. A strip is then one element. */
#include "base/integers.h"
#include "device/cpu/run.h"
#include "device/cpu/terms.h"
#include "device/measured.h"

#include <stdlib.h>

enum { MOST_LIMITS = 2 * MOST_LEVELS + MOST_CONSTRAINTS };

typedef struct walk {
    const nest *loops;
    int across, last;  /* the strip's level, and the innermost */
    bool runs_inwards; /* along the innermost level */
    int operand_count; /* a position counts as one */
    int64_t sizes[MOST_LEVELS];
    element_run operands[MOST_FACTORS];
    level_strides strides[MOST_FACTORS];
    int64_t rests[MOST_LIMITS], bounds[MOST_LIMITS];

    int64_t levels[MOST_LEVELS]; /* the strip's own stays 0 */
    int64_t strip_first;
    bool is_reached[MOST_TERMS];
    term results[MOST_TERMS], terms[MOST_FACTORS][MOST_TERMS];
} walk;

/* ---- Bounds */

typedef struct interval {
    int64_t low, high; /* both included */
} interval;

/* The part of `range` in which factor times the value lies within `allowed`. */
static interval narrowed(interval range, int64_t factor, interval allowed)
{
    if (factor == 0)
        return allowed.low <= 0 && allowed.high >= 0 ? range : (interval){1, 0};
    if (factor < 0)
        allowed = (interval){-allowed.high, -allowed.low};
    return (interval){ar_max(range.low, -ar_divide_down(-allowed.low, llabs(factor))),
                      ar_min(range.high, ar_divide_down(allowed.high, llabs(factor)))};
}

/* What a limit leaves for the strip's level and those from `end` on. */
static interval room_in(const walk *at, int limit, int end)
{
    const linear *value = &at->loops->limits.items[limit].value;
    int64_t used = at->rests[limit];
    for (int level = 0; level < end; level++)
        used += value->of_level[level] * at->levels[level];
    return (interval){-used, at->bounds[limit] - 1 - used};
}

/* The values that have a term for some element of the strip. */
static interval range_of(const walk *at, int level, interval strip)
{
    interval range = {0, at->sizes[level] - 1};
    if (at->loops->sizes[level] == 0)
        range = (interval){INT64_MIN, INT64_MAX};
    for (int i = 0; i < at->loops->limits.count; i++) {
        const nest_limit *limit = &at->loops->limits.items[i];
        if (limit->level != level)
            continue;
        interval room = room_in(at, i, level);
        int64_t at_low = limit->value.of_level[at->across] * strip.low;
        int64_t at_high = limit->value.of_level[at->across] * strip.high;
        room = (interval){room.low - ar_max(at_low, at_high), room.high - ar_min(at_low, at_high)};
        range = narrowed(range, limit->value.of_level[level], room);
    }
    return range;
}

/* The elements that the limits of these levels allow. */
static interval allowed_part(const walk *at, interval strip, int first_level, int level)
{
    for (int i = 0; i < at->loops->limits.count; i++) {
        const nest_limit *limit = &at->loops->limits.items[i];
        if (limit->level >= first_level && limit->level <= level)
            strip = narrowed(strip, limit->value.of_level[at->across], room_in(at, i, level + 1));
    }
    return strip;
}

/* ---- Terms */

/* `count` of them, from the strip's element `element` and along `level`. */
static term *compute_terms(walk *at, int64_t element, int level, int64_t count)
{
    const nest *loops = at->loops;
    for (int i = 0; i < at->operand_count; i++) {
        const level_strides *strides = &at->strides[i];
        uint64_t first = strides->first + strides->of_level[at->across] * (uint64_t)element;
        for (int each = 0; each < loops->level_count; each++)
            first += strides->of_level[each] * (uint64_t)at->levels[each];
        at->operands[i].first = (int64_t)first;
        at->operands[i].stride = (int64_t)strides->of_level[level];
        for (int64_t n = 0; loops->function == FN_POSITION && n < count; n++)
            at->terms[0][n].whole = (int64_t)(first + strides->of_level[level] * (uint64_t)n);
        if (loops->function != FN_POSITION)
            ar_load_terms(at->terms[i], loops->type, at->operands[i], count);
    }
    ar_combine_terms(loops->function, loops->type, at->terms[0],
                     at->operand_count > 1 ? at->terms[1] : NULL, at->terms[2], count);
    return at->terms[0];
}

/* A first term stands in for the neutral element, so that a maximum of nothing can be 0. */
static void aggregate(walk *at, int64_t first, const term *terms, int64_t count)
{
    int function = ar_aggregating_function(at->loops->aggregation);
    bool *is_reached = at->is_reached + first;
    for (int64_t start = 0, end; start < count; start = end) {
        bool was_reached = is_reached[start];
        const bool *change = memchr(is_reached + start, !was_reached, (size_t)(count - start));
        end = change ? change - is_reached : count;
        term *results = at->results + first + start;
        if (was_reached) {
            ar_combine_terms(function, at->loops->type, results, terms + start, NULL, end - start);
        } else {
            memcpy(results, terms + start, (size_t)(end - start) * sizeof *terms);
            memset(is_reached + start, true, (size_t)(end - start));
        }
    }
}

static void run_inwards(walk *at, int64_t element, interval range)
{
    int function = ar_aggregating_function(at->loops->aggregation);
    for (int64_t first = range.low; first <= range.high; first += MOST_TERMS) {
        int64_t count = ar_min(MOST_TERMS, range.high - first + 1);
        at->levels[at->last] = first;
        term *terms = compute_terms(at, element, at->last, count);
        for (; count > 1; count -= count / 2)
            ar_combine_terms(function, at->loops->type, terms, terms + count - count / 2, NULL,
                             count / 2);
        aggregate(at, element - at->strip_first, terms, 1);
    }
}

static void visit(walk *at, int level, interval strip)
{
    if (strip.low > strip.high)
        return;
    if (level > at->last) {
        int64_t count = strip.high - strip.low + 1;
        aggregate(at, strip.low - at->strip_first, compute_terms(at, strip.low, at->across, count),
                  count);
        return;
    }
    interval range = range_of(at, level, strip);
    if (level == at->last && at->runs_inwards) {
        run_inwards(at, strip.low, range);
        return;
    }
    for (at->levels[level] = range.low; at->levels[level] <= range.high; at->levels[level]++)
        visit(at, level + 1, allowed_part(at, strip, level, level));
}

static void run_strip(walk *at, element_run result, int64_t count)
{
    int64_t rest = result.first;
    for (int level = at->across; level >= 0; rest /= at->sizes[level--])
        at->levels[level] = rest % at->sizes[level];
    at->strip_first = at->levels[at->across];
    at->levels[at->across] = 0;
    memset(at->is_reached, false, (size_t)count);
    memset(at->results, 0, (size_t)count * sizeof(term));
    interval strip = {at->strip_first, at->strip_first + count - 1};
    strip = allowed_part(at, strip, 0, at->across);
    for (int64_t element = strip.low; at->runs_inwards && element <= strip.high; element++)
        visit(at, at->across + 1, (interval){element, element});
    if (!at->runs_inwards)
        visit(at, at->across + 1, strip);
    ar_store_terms(result, at->results, at->loops->type, count);
}

/* ---- Setting out */

static bool is_limited(const nest *loops, int level)
{
    for (int i = 0; i < loops->limits.count; i++)
        if (loops->limits.items[i].value.of_level[level] != 0)
            return true;
    return false;
}

/* Makes one level of `inner` and those before it, back to `first`, as far as they follow on in
 * every operand. */
static void merge_levels(walk *at, int first, int inner)
{
    int64_t *length = &at->sizes[inner];
    for (int level = inner - 1; level >= first && !is_limited(at->loops, inner); level--) {
        bool follows = !is_limited(at->loops, level);
        bool are_long = ar_min(*length, at->sizes[level]) > 1;
        for (int i = 0; are_long && i < at->operand_count; i++)
            follows &= at->strides[i].of_level[level] ==
                       at->strides[i].of_level[inner] * (uint64_t)*length;
        if (!follows)
            return;
        for (int i = 0; i < at->operand_count && *length == 1; i++)
            at->strides[i].of_level[inner] = at->strides[i].of_level[level];
        *length *= at->sizes[level];
        at->sizes[level] = 1;
    }
}

/* For a term: a share of a run's overhead, and the operands that it finds in another cache line. */
static double cost_along(const walk *at, int level, int64_t length)
{
    double cost = (level == at->across ? 30.0 : 90.0) / (double)ar_min(length, MOST_TERMS);
    for (int i = 0; i < at->operand_count; i++)
        cost += llabs((int64_t)at->strides[i].of_level[level]) > 4;
    return cost;
}

static void set_out(walk *at, const cpu_run *run, const plan_task *task)
{
    const nest *loops = at->loops = task->operation->nest;
    const int64_t *dimensions = run->call->dimensions;
    at->across = loops->rank - 1;
    at->last = loops->level_count - 1;
    at->operand_count = (int)ar_max(1, ar_operands_read(loops->function));
    for (int level = 0; level <= at->last; level++)
        at->sizes[level] = ar_size_in_run(loops->sizes[level], dimensions);
    for (int i = 0; i < loops->limits.count; i++) {
        at->rests[i] = ar_number_in_run(&loops->limits.items[i].value.rest, dimensions);
        at->bounds[i] = ar_number_in_run(&loops->limits.items[i].bound, dimensions);
    }
    at->strides[0].first = (uint64_t)ar_number_in_run(&loops->position.rest, dimensions);
    memcpy(at->strides[0].of_level, loops->position.of_level, sizeof loops->position.of_level);
    for (int i = 0; i < ar_operands_read(loops->function); i++) {
        int buffer = task->operands.items[i];
        at->operands[i] =
            (element_run){run->buffers[buffer], run->compiled->plan->buffers.items[buffer].type};
        at->strides[i] = ar_operand_strides(task->operation, i, dimensions);
    }
    merge_levels(at, 0, at->across);
    merge_levels(at, loops->rank, at->last);
    int64_t depth = loops->sizes[at->last] > 0 ? at->sizes[at->last] : loops->most[at->last];
    at->runs_inwards =
        at->last > at->across && cost_along(at, at->last, ar_max(depth, 1)) <
                                     cost_along(at, at->across, at->sizes[at->across]);
}

double ar_contraction_ns(const node *operation, const int64_t *dimensions)
{
    const nest *loops = operation->nest;
    double terms = 1;
    for (int level = 0; level < loops->level_count; level++)
        terms *= (double)(loops->sizes[level] ? ar_size_in_run(loops->sizes[level], dimensions)
                                              : ar_min(loops->most[level], MOST_TERMS));
    return operation->op == OP_STRIDED_PRODUCT ? terms / 40 : terms;
}

void ar_run_contraction(const loop_job *job, const plan_task *task)
{
    const cpu_run *run = job->run;
    int64_t elements = ar_element_count(&task->operation->shape, run->call->dimensions);
    span own = ar_share(elements, job->lane, job->schedule->jobs);
    if (own.count == 0)
        return;
    walk at;
    set_out(&at, run, task);
    element_run result = {run->buffers[task->result],
                          run->compiled->plan->buffers.items[task->result].type, own.first, 1};
    int64_t length = at.sizes[at.across];
    while (own.count > 0) {
        int64_t count = ar_min(ar_min(own.count, MOST_TERMS), length - result.first % length);
        run_strip(&at, result, count);
        result.first += count;
        own.count -= count;
    }
}
