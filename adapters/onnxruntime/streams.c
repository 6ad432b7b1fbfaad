/* streams.c: runs a node as streams, one sequence and direction after another. A stream has next to
 * no cost for each call, so this beats the layer where there is little work, or nothing to batch.
 */
#include "run.h"

#include "clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Work is counted in bytes of weights read. */
enum {
    STEP_COST = 12 << 10,   /* of a stream's call for one step */
    LAYER_COST = 640 << 10, /* the most work that the layer, with its dearer call, does no sooner */
    /* A stream has one thread. Larger weights are better spread over several cores' caches. */
    CACHED_BYTES = 320 << 10,
};

/* Its steps lie one after another, so a stream takes them all in one call. */
static bool is_one_block(const attributes *asked, int64_t batch)
{
    return asked->direction == ANYRNN_FORWARD && batch == 1;
}

static bool suits_streams(const cell *of, const attributes *asked, int64_t steps, int64_t batch)
{
    size_t bytes = parameter_bytes(of);
    double token_cost = (double)bytes + (double)(asked->directions * STEP_COST);
    return (is_one_block(asked, batch) && bytes <= CACHED_BYTES) ||
           (double)steps * (double)batch * token_cost <= LAYER_COST;
}

bool may_stream(const cell *of, const attributes *asked)
{
    return of->widths.type == ANYRNN_FLOAT32 && suits_streams(of, asked, 1, 1);
}

bool prefers_streams(const job *run)
{
    return run->cell->networks[0] && run->steps > 0 && run->batch > 0 &&
           suits_streams(run->cell, run->asked, run->steps, run->batch);
}

static float *row_of(const void *array, int64_t row, int64_t width)
{
    return array ? (float *)array + row * width : NULL;
}

static OrtStatus *run_steps(const job *run, anyrnn_stream *stream, int64_t direction, int64_t row)
{
    int64_t directions = run->asked->directions;
    int64_t width = run->cell->widths.input, hidden = run->cell->widths.hidden;
    bool is_time_major = run->asked->layout == ANYRNN_TIME_MAJOR;
    bool is_reverse = direction == 1 || run->asked->direction == ANYRNN_REVERSE;
    int64_t length = length_of(run, row);
    for (int64_t i = 0, count = 1; i < run->steps; i += count) {
        int64_t step = is_reverse && i < length ? length - 1 - i : i;
        int64_t from = is_time_major ? step * run->batch + row : row * run->steps + step;
        int64_t to = is_time_major ? (step * directions + direction) * run->batch + row
                                   : from * directions + direction;
        const float *x = row_of(run->inputs[IN_X].data, from, width);
        float *y = row_of(run->outputs[OUT_Y], to, hidden);
        count = is_one_block(run->asked, run->batch) && i < length ? length : 1;
        if (i < length)
            TRY_ANYRNN(anyrnn_stream_run(stream, count, x, y, &error));
        else if (y)
            memset(y, 0, (size_t)hidden * sizeof *y);
    }
    return NULL;
}

static OrtStatus *run_sequence(const job *run, anyrnn_stream *stream, int64_t direction,
                               int64_t row)
{
    int64_t place = place_of_state(run, direction, row), hidden = run->cell->widths.hidden;
    TRY_ANYRNN(anyrnn_stream_set_state(stream, row_of(run->inputs[IN_HIDDEN].data, place, hidden),
                                       row_of(run->inputs[IN_CELL].data, place, hidden), &error));
    TRY(run_steps(run, stream, direction, row));
    TRY_ANYRNN(anyrnn_stream_get_state(stream, row_of(run->outputs[OUT_HIDDEN], place, hidden),
                                       row_of(run->outputs[OUT_CELL], place, hidden), &error));
    return NULL;
}

OrtStatus *run_streams(const job *run, anyrnn_stream **streams, bool logs)
{
    int64_t start = logs ? nanoseconds() : 0;
    for (int64_t direction = 0; direction < run->asked->directions; direction++) {
        if (!streams[direction])
            TRY_ANYRNN(
                anyrnn_stream_create(run->cell->networks[direction], &streams[direction], &error));
        for (int64_t row = 0; row < run->batch; row++)
            TRY(run_sequence(run, streams[direction], direction, row));
    }
    zero_states_of_empty_rows(run);
    if (logs) /* a stream itself never prints */
        fprintf(stderr,
                "anyrnn: cpu %s input=%" PRId64 " hidden=%" PRId64 " directions=%" PRId64
                " frozen steps=%" PRId64 " batch=%" PRId64 " float32 forward stream %.1f us\n",
                run->asked->cell_name, run->cell->widths.input, run->cell->widths.hidden,
                run->asked->directions, run->steps, run->batch,
                (double)(nanoseconds() - start) / 1e3);
    return NULL;
}
