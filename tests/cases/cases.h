/* cases.h: the case list, which holds a device against the float64 reference. */
#ifndef TESTS_CASES_H
#define TESTS_CASES_H

#include <anyrnn/anyrnn.h>

typedef struct check_result {
    char name[200];
    bool passed;
    bool unfit;        /* all that went wrong is that a call fits none of the device's schedules */
    char detail[1100]; /* the worst errors, or why it failed, with the seed */
} check_result;

size_t check_case_count(void);

/* Runs case number `index`, which is below check_case_count(), forward and backward. `tf32` says
 * that the device was opened with that option. */
void check_case_run(anyrnn_device *device, bool tf32, size_t index, check_result *result);

/* The cases of streams, which take an instruction set in place of a device. */
size_t check_stream_case_count(void);
void check_stream_case_run(const char *isa, size_t index, check_result *result);

#endif
