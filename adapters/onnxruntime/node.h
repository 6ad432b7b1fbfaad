/* node.h: a recurrent node that the provider has taken over. */
#ifndef ONNXRUNTIME_NODE_H
#define ONNXRUNTIME_NODE_H

#include "threads.h"

#define PROVIDER_NAME "AnyrnnExecutionProvider"

/* One for each session. It outlives the session's nodes. */
typedef struct provider {
    OrtEp calls;
    anyrnn_device *device;
    bool is_on_cpu, logs;
    borrowed_threads threads;
} provider;

/* `fused` is the node that the runtime has put in the place of `original`. Even after a failure,
 * `made` is to be destroyed. */
OrtStatus *create_node(provider *owner, const OrtNode *original, const OrtNode *fused,
                       OrtNodeComputeInfo **made);
void destroy_node(OrtNodeComputeInfo *made);

#endif
