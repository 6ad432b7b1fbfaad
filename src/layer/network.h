/* network.h: what the streams of one frozen layer share. */
#ifndef AR_NETWORK_H
#define AR_NETWORK_H

#include "device/cpu/stream.h"
#include "layer/layer.h"

/* The program's inputs are the sequence, and then each layer's states, hidden before cell. */
struct anyrnn_network {
    atomic_int borrowers; /* streams that keep it alive */
    ar_scope scope;
    stream_program program;
    anyrnn_network_info info;
};

#endif
