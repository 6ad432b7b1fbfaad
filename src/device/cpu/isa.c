/* isa.c: the instruction sets of this build, and all else that depends on the kind of processor. */
#include "device/cpu/isa.h"

#include <string.h>

#define DECLARE_KERNELS(isa) extern const cpu_kernels ar_##isa##_float32, ar_##isa##_float64
DECLARE_KERNELS(portable);

static bool always(void)
{
    return true;
}

#if defined(__x86_64__)
#include <cpuid.h>
#include <xmmintrin.h>

DECLARE_KERNELS(avx2);
DECLARE_KERNELS(avx512);

/* The builtins also check that the operating system saves the registers. */
static bool has_avx2(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

static bool has_avx512(void)
{
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
}

text_line ar_processor_name(void)
{
    unsigned brand[13] = {0};
    for (size_t i = 0; i < 3; i++)
        __get_cpuid(0x80000002U + (unsigned)i, &brand[4 * i], &brand[4 * i + 1], &brand[4 * i + 2],
                    &brand[4 * i + 3]);
    const char *text = (const char *)brand + strspn((const char *)brand, " ");
    int length = (int)strlen(text);
    while (length > 0 && text[length - 1] == ' ')
        length--;
    text_line name = {0};
    ar_append_text(&name, "%.*s", length, text);
    return length ? name : (text_line){"x86-64 processor"};
}

float_mode ar_enter_kernel_mode(void)
{
    enum { FLUSH_TO_ZERO = 0x8000, EXCEPTIONS_MASKED = 0x1f80, DENORMALS_ARE_ZERO = 0x40 };
    float_mode before = {_mm_getcsr(), 0};
    _mm_setcsr(FLUSH_TO_ZERO | EXCEPTIONS_MASKED | DENORMALS_ARE_ZERO);
    return before;
}

void ar_restore_float_mode(float_mode mode)
{
    _mm_setcsr((unsigned)mode.control);
}

#elif defined(__aarch64__)
DECLARE_KERNELS(neon);

text_line ar_processor_name(void)
{
    return (text_line){"64-bit ARM processor"};
}

float_mode ar_enter_kernel_mode(void)
{
    const uint64_t flush_to_zero = 1 << 24;
    float_mode before;
    __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(before.control), "=r"(before.status));
    __asm__ volatile("msr fpcr, %0" : : "r"(flush_to_zero) : "memory");
    return before;
}

void ar_restore_float_mode(float_mode mode)
{
    __asm__ volatile("msr fpcr, %0\n\tmsr fpsr, %1"
                     :
                     : "r"(mode.control), "r"(mode.status)
                     : "memory");
}

#else
#include <fenv.h>

text_line ar_processor_name(void)
{
    return (text_line){"processor"};
}

/* Standard C has no switch for denormals, so they stay on. */
static _Thread_local fenv_t callers_mode;

float_mode ar_enter_kernel_mode(void)
{
    feholdexcept(&callers_mode);
    fesetround(FE_TONEAREST);
    return (float_mode){0};
}

void ar_restore_float_mode(float_mode mode)
{
    (void)mode;
    fesetenv(&callers_mode);
}
#endif

/* Best first. */
static const instruction_set sets[] = {
#if defined(__x86_64__)
    {"avx512", has_avx512, &ar_avx512_float32, &ar_avx512_float64},
    {"avx2", has_avx2, &ar_avx2_float32, &ar_avx2_float64},
#elif defined(__aarch64__)
    {"neon", always, &ar_neon_float32, &ar_neon_float64},
#endif
    {"portable", always, &ar_portable_float32, &ar_portable_float64},
};

anyrnn_status ar_choose_isa(const char *name, const instruction_set **chosen, text_line *names,
                            anyrnn_error *error)
{
    *chosen = NULL;
    for (size_t i = 0; i < sizeof sets / sizeof *sets; i++) {
        if (!sets[i].is_available())
            continue;
        ar_append_text(names, "%s%s", names->text[0] ? " " : "", sets[i].name);
        if (!*chosen && (!name || strcmp(name, sets[i].name) == 0))
            *chosen = &sets[i];
    }
    if (*chosen)
        return ANYRNN_OK;
    return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                   "isa (or ANYRNN_ISA) is \"%s\", expected one that this machine runs: %s", name,
                   names->text);
}
