/* check.c: `anyrnn check`: the tests' case list on one device. */
#include "cases.h"
#include "program.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* One line that rewrites itself on a terminal; elsewhere, a line for each tenth. */
static void show_progress(size_t done, size_t count, bool terminal)
{
    if (terminal)
        printf("%zu of %zu cases\r", done, count);
    else if (done * 10 / count != (done - 1) * 10 / count)
        printf("%zu of %zu cases\n", done, count);
    fflush(stdout);
}

int run_check(const arguments *given)
{
    anyrnn_device *device = open_device(&given->device);
    print_device(device);
    bool terminal = isatty(STDOUT_FILENO);
    anyrnn_device_info info = {.size = sizeof info};
    anyrnn_device_describe(device, &info, NULL);
    size_t all = check_case_count() + (is_gpu(device) ? 0 : check_stream_case_count());
    size_t count = (all + given->parts - 1 - given->part) / given->parts;
    size_t failed = 0, unfit = 0;
    for (size_t done = 0; done < count; done++) {
        size_t index = given->part + done * given->parts;
        check_result result;
        if (index < check_case_count())
            check_case_run(device, given->device.tf32, index, &result);
        else
            check_stream_case_run(info.isa, index - check_case_count(), &result);
        if (result.unfit && given->device.schedules) {
            unfit++;
        } else if (!result.passed) {
            failed++;
            printf("FAILED case %zu: %s\n  %s\n", index, result.name, result.detail);
        }
        show_progress(done + 1, count, terminal);
    }
    printf("%zu passed, %zu failed", count - failed - unfit, failed);
    if (given->device.schedules)
        printf(", %zu fit none of the schedules", unfit);
    putchar('\n');
    anyrnn_device_close(device);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
