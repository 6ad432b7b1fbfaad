/* test_cases.c: the case list, on each instruction set and at several thread counts.
 *
 * To run one case, give its seed: test_cases 123 */
#include "cases/many_devices.h"
#include "support/harness.h"

#include <stdio.h>

static device_list list;

static int open_devices(__attribute__((unused)) void **state)
{
    static const int32_t thread_counts[] = {1, 2, 3, 5};
    for (size_t i = 0; i < COUNT_OF(thread_counts); i++)
        open_each_isa(&list, thread_counts[i]);
    return 0;
}

static int close_all(__attribute__((unused)) void **state)
{
    close_devices(&list);
    return 0;
}

typedef struct numbered_case {
    size_t index;
    char name[24];
} numbered_case;

static void case_matches_the_reference(void **state)
{
    const numbered_case *which = *state;
    check_result results[MOST_DEVICES];
    check_case_run_on_each(list.devices, list.count, false, which->index, results);
    for (size_t i = 0; i < list.count; i++) {
        anyrnn_device_info info = describe_device(list.devices[i]);
        if (!results[i].passed)
            fail_test("%s, on %s with %d threads: %s", results[i].name, info.isa, (int)info.threads,
                      results[i].detail);
    }
}

int main(int argument_count, char **arguments)
{
    test_heap heap = {0};
    size_t count = check_case_count();
    numbered_case *cases = heap_allocate(&heap, count, sizeof *cases);
    struct CMUnitTest *tests = heap_allocate(&heap, count, sizeof *tests);
    size_t chosen = 0;
    for (size_t i = 0; i < count; i++) {
        if (!is_in_this_part(i))
            continue;
        cases[i].index = i;
        snprintf(cases[i].name, sizeof cases[i].name, "%zu", i);
        tests[chosen++] = (struct CMUnitTest){.name = cases[i].name,
                                              .test_func = case_matches_the_reference,
                                              .initial_state = &cases[i]};
    }
    if (argument_count > 1)
        cmocka_set_test_filter(arguments[1]);
    /* The macro in front of this function needs an array of fixed size. */
    int failures = _cmocka_run_group_tests("cases", tests, chosen, open_devices, close_all);
    heap_release(&heap);
    return failures != 0;
}
