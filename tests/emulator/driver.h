/* driver.h: what the parts of the stand-in driver share with each other and with cuBLAS. */
#ifndef EMULATOR_DRIVER_H
#define EMULATOR_DRIVER_H

#include "emulator.h"
#include "kernel/services.h"
#include "vendor.h"

#include <stdbool.h>

#define EXPORTED __attribute__((visibility("default")))
#define DECLARE_EXPORTED(name, parameters) EXPORTED int name parameters;
DRIVER_FUNCTIONS(DECLARE_EXPORTED)

enum { INVALID_VALUE = 1, NO_DEVICE = 100, INVALID_DEVICE = 101, INVALID_IMAGE = 200 };
enum { NO_BINARY_FOR_GPU = 209, NOT_FOUND = 500 };

/* ---- context.c */

/* The number in the environment variable `name`. */
EXPORTED int64_t emulator_setting(const char *name, int64_t otherwise);
int architecture(void);
int processors(void);
int most_shared_bytes(void);
int largest_cluster(void);
/* From 0 to count - 1, by EMULATOR_SEED. */
uint32_t draw(uint32_t count);
bool capture_is_relaxed(void);

EXPORTED emulator_counts *emulator_count(void);

/* Opens a function that needs a current context, and holds the driver's lock until it returns. */
#define IN_CONTEXT()                                                                               \
    __attribute__((cleanup(emulator_leave), unused)) int held = emulator_enter(__func__)
EXPORTED int emulator_enter(const char *function);
EXPORTED void emulator_leave(const int *held);

/* Zeroed host memory. */
EXPORTED void *emulator_allocate(size_t bytes);

/* ---- faults.c */

EXPORTED _Noreturn void emulator_fault(const char *format, ...)
    __attribute__((format(printf, 1, 2)));
#define REQUIRE(condition, ...) ((condition) ? (void)0 : emulator_fault(__VA_ARGS__))
/* Between these two, a bad address is reported as a fault of the device's work. */
void catch_signals(void);
void release_signals(void);

/* ---- memory.c */

/* Address space that nothing may touch yet. */
char *reserve(size_t bytes);
void protect(char *start, size_t bytes, bool open);
/* Garbage is NaN in every floating-point type, and huge as an integer. */
EXPORTED void emulator_spoil(void *start, size_t bytes);
/* For a margin, which is less than a page. */
bool is_spoiled(const void *start, size_t bytes);
/* Device memory is open only while work runs, so the host can't touch it. */
void open_device_memory(bool open);
/* Faults unless the range lies within one allocation. */
EXPORTED void emulator_require_memory(const char *what, const void *start, size_t bytes);
void describe_address(const void *address, char *text, size_t capacity);

/* ---- streams.c */

/* Queues a call of `run` on a copy of `argument` [bytes]. */
EXPORTED void emulator_enqueue(cuda_handle stream, void (*run)(void *), const void *argument,
                               size_t bytes);
void finish_all_streams(void);

/* ---- capture.c */

/* For what a stream can't record, and for what the thread's capture mode must be relaxed for. */
void forbid_in_capture(const char *what, cuda_handle stream);
void forbid_beside_capture(const char *what);

/* ---- modules.c */

typedef struct loaded_kernel {
    char name[64];
    const kernel_entry *entry; /* NULL in an image from the real compiler */
    int shared_bytes;          /* the most that a launch may ask for */
    bool large_clusters;
    struct loaded_kernel *next;
} loaded_kernel;

/* ---- grid.c */

/* The kernel's argument follows this in memory. */
typedef struct launch {
    _Alignas(64) const loaded_kernel *kernel;
    uint32_t blocks, threads, shared_bytes;
    uint32_t cluster; /* 1 without clusters */
    bool cooperative;
} launch;

void run_grid(const launch *of);

extern const kernel_services services;

#endif
