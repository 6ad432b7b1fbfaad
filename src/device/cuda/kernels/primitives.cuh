/* primitives.cuh: all that kernels take from CUDA beyond plain C++ and the C maths functions. The
 * tests swap this one file for another, and run the same kernels on a CPU. */
#pragma once

#define DEVICE __device__ __forceinline__
#define UNROLLED _Pragma("unroll")
#define UNROLLED_TWICE _Pragma("unroll 2")
#define INLINED __attribute__((always_inline)) /* for lambdas */
#define ROLLED _Pragma("unroll 1")
/* A kernel takes one struct, `in`. Grids and blocks have one dimension. */
#define KERNEL(name, threads, type)                                                                \
    extern "C" __global__ void __launch_bounds__(threads, 1) name(const __grid_constant__ type in)

typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;

struct alignas(16) packet {
    u32 words[4];
};

DEVICE int thread_index() { return threadIdx.x; }

DEVICE u32 block_index() { return blockIdx.x; }

DEVICE u32 block_count() { return gridDim.x; }

/* The block's dynamic shared memory. Kernels have no other. */
DEVICE char *shared_memory()
{
    extern __shared__ __align__(128) char bytes[];
    return bytes;
}

DEVICE void sync_block() { __syncthreads(); }

/* The word of another lane. All 32 take part. */
DEVICE u32 shuffle(u32 word, int lane) { return __shfl_sync(~0U, word, lane); }

DEVICE u32 shuffle_xor(u32 word, int mask) { return __shfl_xor_sync(~0U, word, mask); }

/* A hint, which may name any address. */
DEVICE void prefetch(const void *global) { asm volatile("prefetch.global.L2 [%0];" ::"l"(global)); }

/* ---- Numbers */

DEVICE u32 bits_of(float x) { return __float_as_uint(x); }

DEVICE u64 bits_of(double x) { return __double_as_longlong(x); }

DEVICE float float_from(u32 bits) { return __uint_as_float(bits); }

DEVICE double double_from(u64 bits) { return __longlong_as_double(bits); }

DEVICE float from_float16(u16 half)
{
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(half));
    return x;
}

/* The three roundings go to the nearest. */
DEVICE u16 to_float16(float x)
{
    u16 half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
    return half;
}

DEVICE u16 to_bfloat16(float x)
{
#if __CUDA_ARCH__ >= 800
    u16 half;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half) : "f"(x));
    return half;
#else
    u32 bits = bits_of(x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

#if __CUDA_ARCH__ >= 800
DEVICE u32 to_tf32(float x)
{
    u32 bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
    return bits;
}
#endif

/* Good to 2^-11. */
DEVICE float rough_tanh(float x)
{
    asm("tanh.approx.f32 %0, %0;" : "+f"(x));
    return x;
}

/* These two are good to a unit or two in the last place, and flush denormals to 0. */
DEVICE float quick_exp2(float x)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

DEVICE float quick_reciprocal(float x)
{
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

/* Good to two units in the last place over the whole range, and has no branch. */
DEVICE float quick_quotient(float a, float b)
{
    asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

/* Likewise. */
DEVICE float quick_root(float x)
{
    asm("sqrt.approx.f32 %0, %0;" : "+f"(x));
    return x;
}

/* ---- Tensor cores: sums [16, 8] += a b, in the fragments of PTX's mma.m16n8k16, or for TF32 of
 * mma.m16n8k8. All 32 lanes take part. */

#define MMA(shape_and_types)                                                                       \
    asm("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "      \
        "{%0, %1, %2, %3};"                                                                        \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                               \
        : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "r"(b0), "r"(b1))

#if __CUDA_ARCH__ >= 800
DEVICE void mma_float16(float (&sums)[4], const packet &a, u32 b0, u32 b1)
{
    MMA("m16n8k16.row.col.f32.f16.f16.f32");
}

DEVICE void mma_bfloat16(float (&sums)[4], const packet &a, u32 b0, u32 b1)
{
    MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
}

DEVICE void mma_tf32(float (&sums)[4], const packet &a, u32 b0, u32 b1)
{
    MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
}
#else
DEVICE void mma_float16(float (&sums)[4], const packet &a, u32 b0, u32 b1)
{
    UNROLLED
    for (int half = 0; half < 2; half++)
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
            "{%0, %1, %2, %3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(a.words[2 * half]), "r"(a.words[2 * half + 1]), "r"(half ? b1 : b0));
}
#endif

/* ---- Across a cooperative grid */

DEVICE u32 shared_address(const void *shared) { return (u32)__cvta_generic_to_shared(shared); }

/* Adds 1, after all that this thread has written or has seen written. */
DEVICE void raise_counter(u32 *global)
{
    asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(global) : "memory");
}

/* For polling. What was written before the count was raised can be read afterwards. */
DEVICE u32 read_counter(const u32 *global)
{
    u32 count;
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(count) : "l"(global) : "memory");
    return count;
}

/* These two move 8 bytes as one, past the L1 cache, in no order with other accesses. */
DEVICE void publish(u64 *global, u64 value)
{
    asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(global), "l"(value) : "memory");
}

DEVICE u64 poll(const u64 *global)
{
    u64 value;
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(global) : "memory");
    return value;
}

/* Between polls that were in vain. The hardware lets other threads run unasked. */
DEVICE void yield() {}

/* Copies past the L1 cache. The packet is there after this thread's finish_copies. */
DEVICE void start_copy(packet *shared, const packet *global)
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared)),
                 "l"(global)
                 : "memory");
#else
    *(uint4 *)shared = __ldcg((const uint4 *)global);
#endif
}

DEVICE void finish_copies()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

/* ---- Within a cluster. A *bell* is an mbarrier in shared memory that expects one arrival: its
 * phase ends once it has been armed for some bytes and that many have been sent with it. */

#if __CUDA_ARCH__ >= 900
DEVICE void sync_cluster()
{
    asm volatile("barrier.cluster.arrive.aligned;\nbarrier.cluster.wait.aligned;" ::: "memory");
}

DEVICE void create_bell(u64 *bell)
{
    asm volatile(
        "mbarrier.init.shared::cta.b64 [%0], 1;\nfence.mbarrier_init.release.cluster;" ::"r"(
            shared_address(bell))
        : "memory");
}

DEVICE void arm_bell(u64 *bell, u32 bytes)
{
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(bell)),
        "r"(bytes)
        : "memory");
}

/* Returns once the phase of this parity has ended. The first phase has parity 0. */
DEVICE void await_bell(u64 *bell, u32 parity)
{
    asm volatile("{\n.reg .pred rung;\nagain:\n"
                 "mbarrier.try_wait.parity.shared::cta.b64 rung, [%0], %1;\n"
                 "@!rung bra again;\n}" ::"r"(shared_address(bell)),
                 "r"(parity)
                 : "memory");
}

DEVICE u32 address_in(int member, const void *shared)
{
    u32 address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;"
        : "=r"(address)
        : "r"(shared_address(shared)), "r"(member));
    return address;
}

/* Both addresses are in this block's shared memory, and stand for the same places in `member`'s. */
DEVICE void send(int member, packet *to, const packet &value, u64 *bell)
{
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], "
                 "{%1, %2, %3, %4}, [%5];" ::"r"(address_in(member, to)),
                 "r"(value.words[0]), "r"(value.words[1]), "r"(value.words[2]), "r"(value.words[3]),
                 "r"(address_in(member, bell))
                 : "memory");
}

DEVICE void send(int member, u32 *to, u32 value, u64 *bell)
{
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(
            address_in(member, to)),
        "r"(value), "r"(address_in(member, bell))
        : "memory");
}
#endif
