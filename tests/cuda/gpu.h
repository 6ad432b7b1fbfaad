/* gpu.h: the CUDA driver for the tests' own use: the emulator's, or else the machine's. */
#ifndef TESTS_GPU_H
#define TESTS_GPU_H

#include "emulator/emulator.h"
#include "support/harness.h"
#include "vendor.h"

#define FUNCTION_POINTER(name, parameters) int(*name) parameters; /* NOLINT(bugprone-macro-*) */

typedef struct gpu_driver {
    DRIVER_FUNCTIONS(FUNCTION_POINTER)
    CAPTURE_FUNCTIONS(FUNCTION_POINTER)
    cuda_handle context;
    cuda_handle stream;
    emulator_counts *counts; /* NULL on a real GPU */
} gpu_driver;

extern gpu_driver gpu;

#define ASSERT_CUDA(call) assert_int_equal(call, 0)

/* Loads the driver, unless it is loaded, with a context and a stream. Skips the test if there is no
 * GPU. The context is current only between gpu_enter and gpu_leave. */
void gpu_open(void);
void gpu_enter(void);
void gpu_leave(void);
int gpu_attribute(int attribute);

/* Skips the test, saying why, on a real GPU. */
void needs_emulator(const char *reason);

char *gpu_allocate(size_t bytes);
void gpu_free(char *memory);
/* These two go through gpu.stream. Only a download waits for it. */
void gpu_upload(char *to, const void *from, size_t bytes);
void gpu_download(void *to, const char *from, size_t bytes);

/* Between these two, gpu.stream records its work. The result is for gpu_replay. */
void gpu_begin_capture(void);
cuda_handle gpu_end_capture(void);
void gpu_replay(cuda_handle graph);
void gpu_destroy_graph(cuda_handle graph);

/* Device 0 with these options, whose size and name are set here. */
anyrnn_device *open_gpu(anyrnn_device_options options);

/* Also asserts that the plan has `text` in at least so many lines. */
void assert_solved_with(const char *schedules, layer_case spec, const char *text, int lines);

void *open_library(const char *name);
/* Sets the function pointer at `into`. */
void find_function(void *library, const char *name, void *into);

#endif
