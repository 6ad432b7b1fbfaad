/* streams.c: streams and events. Work waits until the host asks for it, and then some streams run
 * as far ahead of the others as their events allow. */
#include "driver.h"

#include <fenv.h>
#include <stdlib.h>
#include <string.h>

/* A point in a stream: after `count` pieces of its work. An event holds one. */
typedef struct mark {
    struct queue *stream;
    int64_t count;
} mark;

typedef struct work {
    void (*run)(void *argument); /* NULL for a wait */
    void *argument;
    mark awaited;
    struct work *next;
} work;

/* Never freed, since marks may outlive a stream. */
typedef struct queue {
    work *first, *last;
    int64_t queued, done;
    uint32_t priority;
    bool destroyed;
    struct queue *next;
} queue;

static queue default_stream;
static queue *streams = &default_stream;

static queue *queue_of(cuda_handle stream)
{
    if (!stream)
        return &default_stream;
    for (queue *each = streams; each; each = each->next) {
        if (each == stream && !each->destroyed)
            return each;
    }
    emulator_fault("%p is not a live stream", stream);
}

static work *append(cuda_handle stream)
{
    queue *to = queue_of(stream);
    work *made = emulator_allocate(sizeof *made);
    *(to->first ? &to->last->next : &to->first) = made;
    to->last = made;
    to->queued++;
    return made;
}

void emulator_enqueue(cuda_handle stream, void (*run)(void *), const void *argument, size_t bytes)
{
    work *made = append(stream);
    made->run = run;
    REQUIRE(posix_memalign(&made->argument, _Alignof(launch), bytes) == 0,
            "the host has no %zu bytes left", bytes);
    memcpy(made->argument, argument, bytes);
}

static bool is_reached(mark point)
{
    return !point.stream || point.stream->done >= point.count;
}

static queue *pick_stream(bool reshuffle)
{
    queue *best = NULL;
    for (queue *each = streams; each; each = each->next) {
        if (reshuffle && each->first)
            each->priority = draw(1000);
        if (each->first && is_reached(each->first->awaited) &&
            (!best || each->priority > best->priority))
            best = each;
    }
    REQUIRE(best, "the streams wait for each other");
    return best;
}

static void run_first(queue *of)
{
    work *first = of->first;
    if (first->run)
        first->run(first->argument);
    of->first = first->next;
    of->done++;
    free(first->argument);
    free(first);
}

static void finish(queue *stream)
{
    if (!stream->first)
        return;
    fenv_t callers_mode;
    fegetenv(&callers_mode);
    fesetenv(FE_DFL_ENV);
    catch_signals();
    open_device_memory(true);
    for (bool reshuffle = true; stream->first; reshuffle = draw(16) == 0)
        run_first(pick_stream(reshuffle));
    open_device_memory(false);
    release_signals();
    fesetenv(&callers_mode);
}

void finish_all_streams(void)
{
    emulator_count()->waits++;
    for (queue *each = streams; each; each = each->next)
        finish(each);
}

int cuStreamCreate(cuda_handle *stream, unsigned flags)
{
    IN_CONTEXT();
    REQUIRE(flags == CUDA_STREAM_INDEPENDENT, "streams that block are not emulated");
    queue *made = emulator_allocate(sizeof *made);
    made->next = streams;
    *stream = streams = made;
    emulator_count()->live_objects++;
    return 0;
}

int cuStreamDestroy_v2(cuda_handle stream)
{
    IN_CONTEXT();
    REQUIRE(stream, "the default stream was destroyed");
    queue_of(stream)->destroyed = true;
    emulator_count()->live_objects--;
    return 0;
}

int cuStreamSynchronize(cuda_handle stream)
{
    IN_CONTEXT();
    emulator_count()->waits++;
    finish(queue_of(stream));
    return 0;
}

int cuEventCreate(cuda_handle *event, unsigned flags)
{
    IN_CONTEXT();
    REQUIRE(flags == CUDA_EVENT_UNTIMED, "timed events are not emulated");
    *event = emulator_allocate(sizeof(mark));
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
    queue *in = queue_of(stream);
    *(mark *)event = (mark){in, in->queued};
    return 0;
}

int cuStreamWaitEvent(cuda_handle stream, cuda_handle event, unsigned flags)
{
    IN_CONTEXT();
    REQUIRE(event && flags == 0, "a wait for a null event, or with flags");
    append(stream)->awaited = *(mark *)event;
    return 0;
}
