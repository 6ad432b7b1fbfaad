/* faults.c: decides which request fails, and judges what the library makes of that. */
#include "faults.h"

#include <stdio.h>
#include <string.h>

atomic_long things_held, bytes_held;

static unsigned refused_kinds;
static long first_refused; /* from 1; 0 for none */
static bool is_lasting;
/* The library's own threads make requests too. */
static atomic_bool is_in_call, has_refused_in_call;
static atomic_long requests;
static long failed_calls;

bool is_refused(unsigned kind)
{
    if (!is_in_call || !(kind & refused_kinds))
        return false;
    long number = ++requests;
    if (number != first_refused && !(is_lasting && number > first_refused))
        return false;
    has_refused_in_call = true;
    return true;
}

bool gives_up(void)
{
    return is_lasting;
}

void begin_call(void)
{
    test_error = (anyrnn_error){0};
    has_refused_in_call = false;
    is_in_call = true;
}

anyrnn_status end_call(anyrnn_status status, const char *call)
{
    is_in_call = false;
    if (status == ANYRNN_OK)
        return status;
    bool is_disk = refused_kinds == OF_DISK;
    if (!has_refused_in_call || status != test_error.status ||
        status != (is_disk ? ANYRNN_FILE_FAILED : ANYRNN_OUT_OF_MEMORY) ||
        !strstr(test_error.message, is_disk ? "No space left" : "out of memory"))
        fail_test("with request %ld refused, %s gave status %d and \"%s\"", first_refused, call,
                  (int)status, test_error.message);
    failed_calls++;
    return status;
}

/* Returns whether the scenario got as far as that request. */
static bool run_refusing(long request, bool lasts, void (*scenario)(void), void (*clean_up)(void))
{
    long held = things_held;
    first_refused = request;
    is_lasting = lasts;
    requests = 0;
    scenario();
    is_in_call = lasts; /* destroying must need nothing */
    clean_up();
    is_in_call = false;
    if (things_held != held)
        fail_test("with request %ld refused%s, %ld things leaked", request,
                  lasts ? " and all after it" : "", things_held - held);
    return requests >= request;
}

long refuse_each_in_turn(unsigned kinds, void (*scenario)(void), void (*clean_up)(void))
{
    clean_up(); /* after an earlier test that failed halfway */
    refused_kinds = kinds;
    failed_calls = 0;
    long request = 1;
    for (; run_refusing(request, false, scenario, clean_up); request++)
        run_refusing(request, true, scenario, clean_up);
    print_message("%ld requests refused in turn; %ld calls failed\n", request - 1, failed_calls);
    assert_true(request > 1);
    return failed_calls;
}
