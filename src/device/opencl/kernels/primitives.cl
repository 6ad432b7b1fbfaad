/* primitives.cl: what the shared kernel text asks of a dialect, in OpenCL C 1.2. A block is a
 * work-group, and a thread a work-item. Before this come REAL, and the device's sizes. */
#pragma OPENCL FP_CONTRACT OFF
#ifndef LACKS_FLOAT64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define DEVICE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("unroll")
#define UNROLLED_TWICE _Pragma("unroll 2")
#define ROLLED _Pragma("unroll 1")
/* A processor gains nothing here from longer code, which is slow to compile. */
#ifdef IS_PROCESSOR
#define STREAM_UNROLLED ROLLED
#define STRETCH_UNROLLED ROLLED
#else
#define STREAM_UNROLLED UNROLLED_TWICE
#define STRETCH_UNROLLED UNROLLED
#endif
#define COUNT_TO(i, end)                                                                           \
    UNROLLED                                                                                       \
    for (int i = 0; i < (end); i++)

#define JOINED(a, b) a##b
#define VECTOR_OF(type, count) JOINED(type, count)
typedef REAL real;
typedef VECTOR_OF(REAL, 4) real4;
typedef ushort u16;
typedef uint u32;
typedef ulong u64;

#define thread_index() ((int)get_local_id(0))
#define block_index() ((u32)get_group_id(0))
#define block_count() ((u32)get_num_groups(0))
#define shared_memory() ((SHARED char *)shared)
#define sync_block() barrier(CLK_LOCAL_MEM_FENCE)
#define least(a, b) ((a) < (b) ? (a) : (b))

/* ---- Numbers. The standard leaves the accuracy of the native_ functions open, so none is used. */

#define float_from(bits) as_float((u32)(bits))
#define double_from(bits) as_double((u64)(bits))
/* The standard lets tanh fall short of 1, and PoCL's does. */
#define saturating_tanh(x) (fabs(x) > (sizeof(real) == 4 ? 10 : 20) ? sign(x) : tanh(x))
#define rough_tanh saturating_tanh
#define quick_exp2 exp2
#define quick_reciprocal(x) (1 / (x))
#define quick_root sqrt
#define quick_quotient(a, b) ((a) / (b))

DEVICE float from_float16(u16 bits) { return vload_half(0, (const __private half *)&bits); }

DEVICE u16 to_float16(float x)
{
    u16 bits;
    vstore_half_rte(x, 0, (__private half *)&bits);
    return bits;
}

DEVICE u16 to_bfloat16(float x)
{
    u32 bits = as_uint(x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

#include "arguments.h"
#include "opencl_arguments.h"

#include "elements.h"
#include "functions.h"

/* ---- Kernels take their buffers as memory0, memory1 and so on. They work on a copy of their
 * struct, since PoCL shares that among the threads. */

DEVICE GLOBAL char *locate(GLOBAL char *memory, u64 place)
{
    return place ? memory + ((i64)place - ((i64)1 << PLACE_BIAS_BITS)) : 0;
}

#define LOCATE(number, field) in.field = (uintptr_t)locate(memory##number, in.field);
#define ENTRY(name, threads) __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void name

/* For a fixed kernel, which has SHARED_BYTES of shared memory. */
#define KERNEL(name, threads, type)                                                                \
    DEVICE void name##_body(type in, SHARED real4 *shared);                                        \
    ENTRY(name, threads)                                                                           \
    (type given, GLOBAL char *memory0, GLOBAL char *memory1, GLOBAL char *memory2,                 \
     GLOBAL char *memory3)                                                                         \
    {                                                                                              \
        SHARED real4 shared[SHARED_BYTES / sizeof(real4)];                                         \
        type in = given;                                                                           \
        type##_ADDRESSES(LOCATE) name##_body(in, shared);                                          \
    }                                                                                              \
    DEVICE void name##_body(type in, SHARED real4 *shared)
