/* faults.c: reports a broken rule or a bad address, with the thread to blame, and aborts. */
#include "grid.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static const int caught[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
enum { CAUGHT_COUNT = sizeof caught / sizeof *caught };
static struct sigaction previous[CAUGHT_COUNT];

void emulator_fault(const char *format, ...)
{
    fflush(stdout);
    fputs("emulator: ", stderr);
    if (running)
        fprintf(stderr, "kernel %s, block %u, thread %d: ", running_launch->kernel->name,
                running->place.block, running->place.thread);
    va_list values;
    va_start(values, format);
    vfprintf(stderr, format, values);
    va_end(values);
    fputc('\n', stderr);
    abort();
}

static void report_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    REQUIRE(number != SIGFPE, "an integer was divided by zero");
    REQUIRE(number != SIGILL, "a trap, or a function that ended without its return");
    if (running) {
        ptrdiff_t offset = (char *)info->si_addr - running->place.shared;
        REQUIRE(labs(offset) > SHARED_REACH, "byte %td of shared memory is outside the launch's %u",
                offset, running_launch->shared_bytes);
    }
    char text[200];
    describe_address(info->si_addr, text, sizeof text);
    emulator_fault("bad access at %s", text);
}

void catch_signals(void)
{
    struct sigaction action = {.sa_sigaction = report_signal, .sa_flags = SA_SIGINFO};
    for (int i = 0; i < CAUGHT_COUNT; i++)
        sigaction(caught[i], &action, &previous[i]);
}

void release_signals(void)
{
    for (int i = 0; i < CAUGHT_COUNT; i++)
        sigaction(caught[i], &previous[i], NULL);
}
