/* isa.c: the instruction sets of this build, and all else that depends on the kind of processor. */
#include "device/cpu/isa.h"

#include <string.h>

#define DECLARE_KERNELS(isa)                                                                       \
    extern const cpu_kernels ar_##isa##_float32, ar_##isa##_float64;                               \
    extern const stream_kernels ar_##isa##_stream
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
    unsigned features[4] = {0};
    __get_cpuid(1, &features[0], &features[1], &features[2], &features[3]);
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           (features[2] & bit_F16C);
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

/* Best first. Each use has a table of its own, so that a static program links only its kernels. */
#if defined(__x86_64__)
#define SETS(X) X(avx512, has_avx512) X(avx2, has_avx2) X(portable, always)
#elif defined(__aarch64__)
#define SETS(X) X(neon, always) X(portable, always)
#else
#define SETS(X) X(portable, always)
#endif

#define CHOICE(isa, is_available) {#isa, is_available},
static const struct {
    const char *name;
    bool (*is_available)(void);
} choices[] = {SETS(CHOICE)};

static anyrnn_status choose(const char *name, int *chosen, text_line *names, anyrnn_error *error)
{
    *chosen = NONE;
    for (int i = 0; i < (int)(sizeof choices / sizeof *choices); i++) {
        if (!choices[i].is_available())
            continue;
        ar_append_text(names, "%s%s", names->text[0] ? " " : "", choices[i].name);
        if (*chosen == NONE && (!name || strcmp(name, choices[i].name) == 0))
            *chosen = i;
    }
    if (*chosen != NONE)
        return ANYRNN_OK;
    return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                   "isa (or ANYRNN_ISA) is \"%s\", expected one that this machine runs: %s", name,
                   names->text);
}

#define FOR_DEVICE(isa, is_available) {#isa, &ar_##isa##_float32, &ar_##isa##_float64},
anyrnn_status ar_choose_isa(const char *name, const instruction_set **chosen, text_line *names,
                            anyrnn_error *error)
{
    static const instruction_set sets[] = {SETS(FOR_DEVICE)};
    int index;
    AR_TRY(choose(name, &index, names, error));
    *chosen = &sets[index];
    return ANYRNN_OK;
}

#define FOR_STREAM(isa, is_available) &ar_##isa##_stream,
anyrnn_status ar_choose_stream_isa(const char **name, const stream_kernels **chosen,
                                   anyrnn_error *error)
{
    static const stream_kernels *const sets[] = {SETS(FOR_STREAM)};
    int index;
    AR_TRY(choose(*name, &index, &(text_line){0}, error));
    *name = choices[index].name;
    *chosen = sets[index];
    return ANYRNN_OK;
}

extern const cpu_kernels ar_compact_float32;
const instruction_set ar_compact_isa = {"portable", &ar_compact_float32, NULL};
