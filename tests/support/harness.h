/* harness.h: cmocka, and the assertions and devices that every test program needs. */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include "cases/trial.h"
#include "support/mingw.h"

#include <anyrnn/anyrnn.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* Defines a cmocka test that has no use for a state. */
#define TEST(name) static void name(__attribute__((unused)) void **unused_state)

/* As fail_msg, but the compiler and the analyser know that it does not return. */
__attribute__((noreturn, format(printf, 1, 2))) void fail_test(const char *format, ...);

/* For the main thread's calls: ASSERT_OK(anyrnn_tape_create(&tape, &test_error)). */
extern anyrnn_error test_error;

#define ASSERT_OK(status) assert_ok_at(status, __FILE__, __LINE__)
#define ASSERT_PASSED(verdict) assert_passed_at(verdict, __FILE__, __LINE__)
#define ASSERT_REFUSED(status, expected, words)                                                    \
    assert_refused_at(status, expected, words, __FILE__, __LINE__)
#define ASSERT_INVALID(status, words) ASSERT_REFUSED(status, ANYRNN_INVALID_ARGUMENT, words)
#define ASSERT_UNSUPPORTED(status, words) ASSERT_REFUSED(status, ANYRNN_UNSUPPORTED, words)

void assert_ok_at(anyrnn_status status, const char *file, int line);
void assert_passed_at(const test_verdict *verdict, const char *file, int line);
/* `words` must be part of test_error's message. */
void assert_refused_at(anyrnn_status status, anyrnn_status expected, const char *words,
                       const char *file, int line);

/* Skips the test, saying why, in a build with that sanitizer. */
void skip_under_sanitizer(const char *sanitizer, const char *reason);

/* `isa` NULL and `threads` 0 ask for the defaults. */
anyrnn_device *open_cpu(const char *isa, int32_t threads);
anyrnn_device_info describe_device(const anyrnn_device *device);

/* Whether $ANYRNN_DEVICE makes a GPU the default device, and so the one under test. */
bool testing_a_gpu(void);
/* That GPU, or else the CPU. */
anyrnn_device *open_tested_device(int32_t threads);
/* Skips the test, saying why, if a GPU is under test. */
void needs_cpu(const char *reason);
/* Likewise if that GPU is emulated, or is PoCL. */
void needs_hardware(const char *reason);

/* Where they are compiled or emulated, all the examples of a test take too long for one run. With
 * TEST_PART=I/N in the environment, this is true of every Nth example; otherwise of all. */
bool is_in_this_part(size_t example);

enum { MOST_DEVICES = 16 };

typedef struct device_list {
    anyrnn_device *devices[MOST_DEVICES];
    size_t count;
} device_list;

/* Appends a device for each instruction set that this machine runs, the best first. */
void open_each_isa(device_list *list, int32_t threads);
/* The same, unless $ANYRNN_DEVICE names a GPU: then only that. */
void open_tested_devices(device_list *list, int32_t threads);
void close_devices(device_list *list);

anyrnn_tape *create_tape(void);
anyrnn_layer *create_layer(const layer_problem *problem, anyrnn_device *device);

/* Each compares inference and training with the reference. */
void assert_layer_solves(const anyrnn_layer *layer, const layer_problem *problem);
void assert_devices_solve(const layer_problem *problem);

/* trial_run and trial_judge, asserting that they pass. */
void assert_trial_runs(const layer_trial *trial, const anyrnn_layer *layer);
void assert_trial_correct(layer_trial *trial);
void assert_same_bits(const layer_trial *a, const layer_trial *b);

/* Two layers with dropout, lengths, masks and resets, large enough for threads to share by hidden
 * units (wide) or by rows (tall). */
layer_case wide_case(void);
layer_case tall_case(void);
/* A plain LSTM that takes no time. */
layer_case small_case(void);

typedef struct text_count {
    const char *text;
    int lines, matches;
} text_count;

/* A report's `print`, whose context is a text_count. */
void count_text(void *context, const char *line);
/* The lines that hold `text`, in the plan for an inference call of the case's sizes. */
int count_plan_lines(const anyrnn_layer *layer, layer_case spec, const char *text);

#endif
