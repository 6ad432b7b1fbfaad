/* capture.c: events, and graphs captured from the streams that events tie together. */
#include "streams.h"

#include <stdlib.h>

CAPTURE_FUNCTIONS(DECLARE_EXPORTED)

enum { MOST_MEMBERS = 16 };

/* For each stream of the capture, how many pieces of its work come before some point. */
typedef struct progress {
    int64_t counts[MOST_MEMBERS];
} progress;

/* There is one at a time. Its first member is the stream that began it. */
static struct {
    queue *members[MOST_MEMBERS];
    progress reached[MOST_MEMBERS];
    int count;
    int64_t number;
    queue *recorded;
} capture;

typedef struct recorded_event {
    mark point;
    int64_t capture; /* the number of the one that it was last recorded in, or 0 */
    progress reached;
} recorded_event;

static int member_of(const queue *stream)
{
    for (int i = 0; i < capture.count; i++) {
        if (capture.members[i] == stream)
            return i;
    }
    return -1;
}

static int join(queue *stream)
{
    REQUIRE(capture.count < MOST_MEMBERS, "a capture has too many streams for the emulator");
    capture.members[capture.count] = stream;
    capture.reached[capture.count] = (progress){0};
    return capture.count++;
}

queue *destination_of(cuda_handle stream)
{
    int member = member_of(queue_of(stream));
    if (member < 0)
        return queue_of(stream);
    capture.reached[member].counts[member]++;
    return capture.recorded;
}

void forbid_in_capture(const char *what, cuda_handle stream)
{
    REQUIRE(member_of(queue_of(stream)) < 0, "%s on a stream that is being captured", what);
}

void forbid_beside_capture(const char *what)
{
    REQUIRE(capture.count == 0 || capture_is_relaxed(), "%s during a capture", what);
}

/* ---- Events, which also draw streams into a capture */

int cuEventCreate(cuda_handle *event, unsigned flags)
{
    IN_CONTEXT();
    REQUIRE(flags == CUDA_EVENT_UNTIMED, "timed events are not emulated");
    *event = emulator_allocate(sizeof(recorded_event));
    emulator_count()->live_objects++;
    return 0;
}

int cuEventDestroy_v2(cuda_handle event)
{
    IN_CONTEXT();
    REQUIRE(event, "a null event was destroyed");
    free(event);
    emulator_count()->live_objects--;
    return 0;
}

int cuEventRecord(cuda_handle event, cuda_handle stream)
{
    IN_CONTEXT();
    REQUIRE(event, "a null event was recorded");
    recorded_event *record = event;
    queue *in = queue_of(stream);
    int member = member_of(in);
    if (member < 0)
        *record = (recorded_event){.point = {in, in->queued}};
    else
        *record = (recorded_event){.capture = capture.number, .reached = capture.reached[member]};
    return 0;
}

int cuStreamWaitEvent(cuda_handle stream, cuda_handle event, unsigned flags)
{
    IN_CONTEXT();
    REQUIRE(event && flags == 0, "a wait for a null event, or with flags");
    const recorded_event *record = event;
    queue *waiting = queue_of(stream);
    if (!record->capture) {
        forbid_in_capture("a wait for an event from outside the capture", stream);
        append_work(waiting, NULL, NULL, 0)->awaited = record->point;
        return 0;
    }
    REQUIRE(capture.count > 0 && record->capture == capture.number,
            "a wait for an event of a capture that has ended");
    int member = member_of(waiting) < 0 ? join(waiting) : member_of(waiting);
    int64_t *counts = capture.reached[member].counts;
    for (int i = 0; i < capture.count; i++)
        counts[i] = counts[i] > record->reached.counts[i] ? counts[i] : record->reached.counts[i];
    return 0;
}

/* ---- Graphs. One is a queue that never runs, in the order of recording. */

int cuStreamBeginCapture_v2(cuda_handle stream, int mode)
{
    IN_CONTEXT();
    REQUIRE(stream && mode == 0 && capture.count == 0,
            "only one global capture, on a stream of its own, is emulated");
    join(queue_of(stream));
    capture.number++;
    capture.recorded = emulator_allocate(sizeof(queue));
    return 0;
}

int cuStreamEndCapture(cuda_handle stream, cuda_handle *graph)
{
    IN_CONTEXT();
    REQUIRE(member_of(queue_of(stream)) == 0, "this stream did not begin a capture");
    for (int i = 0; i < capture.count; i++)
        REQUIRE(capture.reached[0].counts[i] == capture.reached[i].counts[i],
                "a capture ended with work on a stream that was not joined");
    capture.count = 0;
    *graph = capture.recorded;
    return 0;
}

static void append_all(queue *to, const queue *from)
{
    for (const work *each = from->first; each; each = each->next)
        append_work(to, each->run, each->argument, each->bytes);
}

int cuGraphInstantiateWithFlags(cuda_handle *runnable, cuda_handle graph, uint64_t flags)
{
    IN_CONTEXT();
    REQUIRE(flags == 0, "a graph's flags are not emulated");
    *runnable = emulator_allocate(sizeof(queue));
    append_all(*runnable, graph);
    return 0;
}

int cuGraphLaunch(cuda_handle runnable, cuda_handle stream)
{
    IN_CONTEXT();
    append_all(destination_of(stream), runnable);
    return 0;
}

int cuGraphDestroy(cuda_handle graph)
{
    IN_CONTEXT();
    queue *old = graph;
    while (old->first)
        drop_first(old);
    free(old);
    return 0;
}

int cuGraphExecDestroy(cuda_handle runnable)
{
    return cuGraphDestroy(runnable);
}
