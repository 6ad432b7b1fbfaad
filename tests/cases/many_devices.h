/* many_devices.h: a case on several devices for the price of one run of the reference. */
#ifndef TESTS_MANY_DEVICES_H
#define TESTS_MANY_DEVICES_H

#include "cases.h"

/* As check_case_run, for `devices` [count] and `results` [count]. */
void check_case_run_on_each(anyrnn_device *const *devices, size_t count, bool tf32, size_t index,
                            check_result *results);

#endif
