/* emulator.h: a CUDA device on a CPU, made of stand-ins for the driver, cuBLAS and NVRTC.
 *
 *   LD_LIBRARY_PATH=build/emulator:build/emulator/compiler build/anyrnn check --device cuda
 *
 * g++ compiles the kernels, and their threads run as fibers. Whatever CUDA leaves open is decided
 * against the caller, and a broken rule prints "emulator: ..." and aborts. The environment sets:
 *
 *   EMULATOR_ARCH          the compute capability: 90
 *   EMULATOR_PROCESSORS    multiprocessors: 16
 *   EMULATOR_SHARED_BYTES  the most shared memory for a block: as on real devices of that kind
 *   EMULATOR_CLUSTER       the largest cluster, or 0 for none: 16 from sm_90 up
 *   EMULATOR_MEMORY_BYTES  device memory: 4 GiB
 *   EMULATOR_DEVICES       0 or 1: 1
 *   EMULATOR_SEED          picks the order of streams, blocks, warps and lanes: 1
 *   EMULATOR_DRY           1: accept the real NVRTC's images, and run no kernel or product.
 *                          It must be given --no-cache: its cache needs a real driver
 *   EMULATOR_TRACE         1: a line on standard error for each kernel and product as it runs
 *   EMULATOR_KEEP          a folder: keep sources and images there, compiled for a debugger
 *
 * Not modelled: the weak memory order, limits on registers, and that kernels can't read the host's
 * memory. */
#ifndef EMULATOR_H
#define EMULATOR_H

#include <stdint.h>

/* What the tests use of the driver beyond the library's vendor.h, in the same form. */
#define CAPTURE_FUNCTIONS(X)                                                                       \
    X(cuStreamBeginCapture_v2, (cuda_handle stream, int mode))                                     \
    X(cuStreamEndCapture, (cuda_handle stream, cuda_handle * graph))                               \
    X(cuGraphInstantiateWithFlags, (cuda_handle * runnable, cuda_handle graph, uint64_t flags))    \
    X(cuGraphLaunch, (cuda_handle runnable, cuda_handle stream))                                   \
    X(cuGraphExecDestroy, (cuda_handle runnable))                                                  \
    X(cuGraphDestroy, (cuda_handle graph))

/* What the driver has been asked so far. Tests get it from `emulator_count`, by dlsym. */
typedef struct emulator_counts {
    int64_t launches, cluster_launches, cooperative_launches;
    int64_t waits;       /* calls that make the host wait for the device */
    int64_t host_copies; /* to or from the host's memory */
    int64_t allocations;
    int64_t live_objects; /* allocations, modules, pools, streams, events and cuBLAS handles */
} emulator_counts;

#endif
