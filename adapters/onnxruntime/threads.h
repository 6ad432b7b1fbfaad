/* threads.h: runs anyrnn on a session's own threads. They spin between nodes, so threads of ours
 * would have to compete with them. */
#ifndef ONNXRUNTIME_THREADS_H
#define ONNXRUNTIME_THREADS_H

#include "runtime.h"

#include <stdatomic.h>

/* One for each session, starting at zero. */
typedef struct borrowed_threads {
    atomic_int last_seen; /* how many came to the last parallel region */
} borrowed_threads;

/* Makes a device take its threads from the lender below. */
void borrow_threads(anyrnn_device_options *options);

/* Names the lender for this thread's calls of anyrnn, until the next. */
void lend_threads(borrowed_threads *session, const OrtKernelContext *context);

#endif
