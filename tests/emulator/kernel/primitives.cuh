/* primitives.cuh: stands in for the library's file of this name, where each function is described.
 */
#pragma once

#include "maths.cuh"
#include "services.h"

#define DEVICE inline
#define UNROLLED
#define UNROLLED_TWICE
#define INLINED
#define ROLLED
#define EXPORTED __attribute__((visibility("default")))
#define KERNEL(name, threads, type) EMULATED_KERNEL(name, threads, type)
#define EMULATED_KERNEL(name, threads, type)                                                       \
    static void name(const type &in);                                                              \
    static void enter_##name(const void *in)                                                       \
    {                                                                                              \
        name(*(const type *)in);                                                                   \
    }                                                                                              \
    extern "C" EXPORTED const kernel_entry kernel_##name = {enter_##name, sizeof(type), threads};  \
    static void name(const type &in)

typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;

struct alignas(16) packet {
    u32 words[4];
};

extern "C" {
EXPORTED kernel_services emulator;
EXPORTED int emulated_architecture = __CUDA_ARCH__ / 10;

struct source_place {
    const char *file;
    u32 line;
};

/* g++ calls this under -fsanitize=alignment. */
void __ubsan_handle_type_mismatch_v1_abort(void *place, void *address)
{
    const source_place *at = (const source_place *)place;
    emulator.fault("%s:%u: the address %p is misaligned for its type", at->file, at->line, address);
}
}

DEVICE int thread_index()
{
    return emulator.place()->thread;
}

DEVICE u32 block_index()
{
    return emulator.place()->block;
}

DEVICE u32 block_count()
{
    return emulator.place()->blocks;
}

DEVICE char *shared_memory()
{
    return emulator.place()->shared;
}

DEVICE void sync_block()
{
    emulator.sync_block();
}

DEVICE u32 shuffle(u32 word, int lane)
{
    return emulator.shuffle(word, lane);
}

DEVICE u32 shuffle_xor(u32 word, int mask)
{
    return emulator.shuffle(word, thread_index() ^ mask);
}

DEVICE void prefetch(const void *)
{
}

/* ---- Numbers */

DEVICE u32 bits_of(float x)
{
    return __builtin_bit_cast(u32, x);
}

DEVICE u64 bits_of(double x)
{
    return __builtin_bit_cast(u64, x);
}

DEVICE float float_from(u32 bits)
{
    return __builtin_bit_cast(float, bits);
}

DEVICE double double_from(u64 bits)
{
    return __builtin_bit_cast(double, bits);
}

DEVICE float from_float16(u16 half)
{
    return emulator.from_float16(half);
}

DEVICE u16 to_float16(float x)
{
    return emulator.to_float16(x);
}

DEVICE u16 to_bfloat16(float x)
{
    return emulator.to_bfloat16(x);
}

#if __CUDA_ARCH__ >= 800
DEVICE u32 to_tf32(float x)
{
    return emulator.to_tf32(x);
}
#endif

DEVICE float rough_tanh(float x)
{
    return emulator.rough_tanh(x);
}

DEVICE float quick_exp2(float x)
{
    return emulator.quick_exp2(x);
}

DEVICE float quick_reciprocal(float x)
{
    return emulator.quick_reciprocal(x);
}

DEVICE float quick_quotient(float a, float b)
{
    return (float)(a * (1 + 0x1p-23) / b); /* off in the last place, as the real one may be */
}

DEVICE float quick_root(float x)
{
    return (float)(sqrt((double)x) * (1 + 0x1p-23));
}

/* ---- Tensor cores */

DEVICE void mma_float16(float (&sums)[4], const packet &a, u32 b0, u32 b1)
{
    emulator.mma(MMA_FLOAT16, sums, a.words, b0, b1);
}

#if __CUDA_ARCH__ >= 800
DEVICE void mma_bfloat16(float (&sums)[4], const packet &a, u32 b0, u32 b1)
{
    emulator.mma(MMA_BFLOAT16, sums, a.words, b0, b1);
}

DEVICE void mma_tf32(float (&sums)[4], const packet &a, u32 b0, u32 b1)
{
    emulator.mma(MMA_TF32, sums, a.words, b0, b1);
}
#endif

/* ---- Across a cooperative grid */

DEVICE void raise_counter(u32 *global)
{
    emulator.raise_counter(global);
}

DEVICE u32 read_counter(const u32 *global)
{
    return emulator.read_counter(global);
}

DEVICE void publish(u64 *global, u64 value)
{
    emulator.publish(global, value);
}

DEVICE u64 poll(const u64 *global)
{
    return *(const volatile u64 *)global;
}

DEVICE void yield()
{
    emulator.yield();
}

DEVICE void start_copy(packet *shared, const packet *global)
{
    emulator.start_copy(shared, global);
}

DEVICE void finish_copies()
{
    emulator.finish_copies();
}

/* ---- Within a cluster */

#if __CUDA_ARCH__ >= 900
DEVICE void sync_cluster()
{
    emulator.sync_cluster();
}

DEVICE void create_bell(u64 *bell)
{
    emulator.create_bell(bell);
}

DEVICE void arm_bell(u64 *bell, u32 bytes)
{
    emulator.arm_bell(bell, bytes);
}

DEVICE void await_bell(u64 *bell, u32 parity)
{
    emulator.await_bell(bell, parity);
}

DEVICE void send(int member, packet *to, const packet &value, u64 *bell)
{
    emulator.send(member, to, &value, sizeof value, bell);
}

DEVICE void send(int member, u32 *to, u32 value, u64 *bell)
{
    emulator.send(member, to, &value, sizeof value, bell);
}
#endif
