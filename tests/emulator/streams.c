/* streams.c: work waits until the host asks for it, and then some streams run as far ahead of the
 * others as their events allow. */
#include "streams.h"

#include <fenv.h>
#include <stdlib.h>
#include <string.h>

static queue default_stream;
static queue *streams = &default_stream;

queue *queue_of(cuda_handle stream)
{
    if (!stream)
        return &default_stream;
    for (queue *each = streams; each; each = each->next) {
        if (each == stream && !each->destroyed)
            return each;
    }
    emulator_fault("%p is not a live stream", stream);
}

work *append_work(queue *to, void (*run)(void *), const void *argument, size_t bytes)
{
    work *made = emulator_allocate(sizeof *made);
    *made = (work){.run = run, .bytes = bytes};
    if (argument) {
        REQUIRE(posix_memalign(&made->argument, _Alignof(launch), bytes) == 0,
                "the host has no %zu bytes left", bytes);
        memcpy(made->argument, argument, bytes);
    }
    *(to->first ? &to->last->next : &to->first) = made;
    to->last = made;
    to->queued++;
    return made;
}

void drop_first(queue *of)
{
    work *first = of->first;
    of->first = first->next;
    of->done++;
    free(first->argument);
    free(first);
}

void emulator_enqueue(cuda_handle stream, void (*run)(void *), const void *argument, size_t bytes)
{
    append_work(destination_of(stream), run, argument, bytes);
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
    if (of->first->run)
        of->first->run(of->first->argument);
    drop_first(of);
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
    forbid_beside_capture("a wait for the device");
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
    forbid_in_capture("a wait", stream);
    forbid_beside_capture("a wait for a stream");
    emulator_count()->waits++;
    finish(queue_of(stream));
    return 0;
}
