/* streams.h: queues of work, which streams and captured graphs are made of. */
#ifndef EMULATOR_STREAMS_H
#define EMULATOR_STREAMS_H

#include "driver.h"

/* A point in a stream: after `count` pieces of its work. */
typedef struct mark {
    struct queue *stream;
    int64_t count;
} mark;

typedef struct work {
    void (*run)(void *argument); /* NULL for a wait */
    void *argument;
    size_t bytes;
    mark awaited;
    struct work *next;
} work;

typedef struct queue {
    work *first, *last;
    int64_t queued, done;
    uint32_t priority;
    bool destroyed; /* a stream's is never freed, since marks may outlive it */
    struct queue *next;
} queue;

queue *queue_of(cuda_handle stream);
/* Where the stream's next piece of work goes: its own queue, or the graph being captured. */
queue *destination_of(cuda_handle stream);
work *append_work(queue *to, void (*run)(void *), const void *argument, size_t bytes);
void drop_first(queue *of);

#endif
