/* roomy_machine.c: shows the library a machine with many processors that is never crowded.
 *
 * The CPU device uses no more threads than it has processors, and for a while gives up sharing a
 * step among threads once they have had to wait. On a small or busy machine, tests of those
 * schedules would then pass without running them. The linker's --wrap sends two calls here. */
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

enum { PROCESSORS = 16, SECONDS_PER_READING = 5 };

#ifdef _WIN32
static int roomy_affinity(__attribute__((unused)) void *process, uintptr_t *mask, uintptr_t *all)
{
    *mask = *all = (1 << PROCESSORS) - 1;
    return 1;
}

/* In place of the import table's entry. */
__typeof__(roomy_affinity) *affinity_entry __asm__("__imp_GetProcessAffinityMask") = roomy_affinity;
#else
int roomy_affinity(pid_t process, size_t size, cpu_set_t *mask) __asm__("__wrap_sched_getaffinity");

int roomy_affinity(__attribute__((unused)) pid_t process, size_t size, cpu_set_t *mask)
{
    CPU_ZERO_S(size, mask);
    for (size_t processor = 0; processor < PROCESSORS; processor++)
        CPU_SET_S(processor, size, mask);
    return 0;
}
#endif

int hasty_clock(clockid_t clock, struct timespec *now) __asm__("__wrap_clock_gettime");

/* Every period is over by the next reading: no retreat lasts, and no thread spins for long. */
int hasty_clock(__attribute__((unused)) clockid_t clock, struct timespec *now)
{
    static atomic_long seconds;
    /* Relaxed, or the thread sanitizer would take each reading for synchronisation. */
    *now = (struct timespec){
        .tv_sec = atomic_fetch_add_explicit(&seconds, SECONDS_PER_READING, memory_order_relaxed)};
    return 0;
}
