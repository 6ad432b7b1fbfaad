/* probes.cu: small kernels for test_emulator.c. With `flaw` 0 they are right on any GPU. */
#include "primitives.cuh"

struct probe {
    u32 *words;
    int flaw;
};

/* Thread 0 gets its warp's sum, and the others the index of their lane's right neighbour. */
KERNEL(shuffles, 64, probe)
{
    u32 thread = thread_index(), sum = thread;
    if (in.flaw && thread == 5)
        return;
    for (int mask = 1; mask < 32; mask *= 2)
        sum += shuffle_xor(sum, mask);
    u32 neighbour = shuffle(thread, thread + 1);
    in.words[thread] = thread ? neighbour : sum;
}

/* Each lane has 4 words of a and 2 of b, and gets 4 sums after all those. */
template <typename Product> DEVICE void multiply(u32 *words, Product product)
{
    const u32 *own = words + 6 * thread_index();
    float sums[4] = {1, 1, 1, 1};
    product(sums, packet{{own[0], own[1], own[2], own[3]}}, own[4], own[5]);
    for (int i = 0; i < 4; i++)
        words[6 * 32 + 4 * thread_index() + i] = bits_of(sums[i]);
}

#define MULTIPLY(function)                                                                         \
    KERNEL(try_##function, 32, probe)                                                              \
    {                                                                                              \
        multiply(in.words, [](float(&sums)[4], const packet &a, u32 b0, u32 b1) {                  \
            function(sums, a, b0, b1);                                                             \
        });                                                                                        \
    }

MULTIPLY(mma_float16)
#if __CUDA_ARCH__ >= 800
MULTIPLY(mma_bfloat16)
MULTIPLY(mma_tf32)
#endif

enum { ROUNDS = 8 };

/* The next three pass words round a ring, adding 1 in each round. Here the ring is of warps. */
KERNEL(block_ring, 128, probe)
{
    u32 *shared = (u32 *)shared_memory();
    u32 thread = thread_index(), word = thread;
    for (int round = 0; round < ROUNDS; round++) {
        shared[thread] = word + 1;
        sync_block();
        word = shared[(thread + 32) % 128];
        if (!in.flaw)
            sync_block();
    }
    in.words[128 * block_index() + thread] = word;
}

/* A word for each block, a counter, and two packets for each block. */
KERNEL(grid_ring, 32, probe)
{
    u32 block = block_index(), blocks = block_count(), word = block;
    packet *shared = (packet *)shared_memory();
    if (thread_index() != 0)
        return;
    for (u32 round = 0; round < ROUNDS; round++) {
        packet *posts = (packet *)(in.words + 64) + round % 2 * blocks;
        posts[block] = packet{{word + 1}};
        raise_counter(in.words + 63);
        u32 expected = in.flaw == 1 ? 0 : (round + 1) * blocks + (in.flaw == 2);
        while (read_counter(in.words + 63) < expected) {
        }
        start_copy(shared, posts + (block + 1) % blocks);
        if (in.flaw < 3)
            finish_copies();
        word = shared->words[0];
        if (in.flaw == 3)
            finish_copies();
    }
    in.words[block] = word;
}

#if __CUDA_ARCH__ >= 900
/* The grid is one cluster. */
KERNEL(cluster_ring, 32, probe)
{
    u64 *bell = (u64 *)shared_memory();
    u32 *inbox = (u32 *)(bell + 1);
    u32 block = block_index(), blocks = block_count(), word = block;
    bool leads = thread_index() == 0;
    if (leads)
        create_bell(bell);
    if (in.flaw == 1 && block == 0)
        return;
    for (u32 round = 0; round < ROUNDS; round++) {
        sync_cluster();
        if (leads) {
            send((block + blocks - 1) % blocks, inbox, word + 1, bell);
            arm_bell(bell, in.flaw == 2 ? 8 : 4);
        }
        u32 early = in.flaw == 3 ? *inbox : 0;
        await_bell(bell, round % 2);
        word = in.flaw == 3 ? early : *inbox;
    }
    sync_cluster();
    if (leads)
        in.words[block] = word;
}
#endif

/* These take `flaw` for an index. */
KERNEL(write_global, 32, probe)
{
    in.words[in.flaw] = 1;
}

KERNEL(write_shared, 32, probe)
{
    ((u32 *)shared_memory())[in.flaw] = 1;
}

KERNEL(read_shared, 32, probe)
{
    in.words[0] = ((u32 *)shared_memory())[in.flaw];
}

KERNEL(move_packet, 32, probe)
{
    *(packet *)in.words = *(packet *)(in.words + in.flaw);
}
