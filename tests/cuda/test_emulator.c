/* test_emulator.c: the emulator computes what a GPU does, and catches what it claims to.
 *
 * The first tests run on a real GPU as well, which holds the emulator against the hardware. */
#include "gpu.h"
#include "support/child.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EMBED(name, path)                                                                          \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection")
extern const char probes_source[], primitives_source[];
EMBED(probes_source, PROBES);
EMBED(primitives_source, PRIMITIVES);

enum { WORDS = 512, ROUNDS = 8 };

static struct {
    NVRTC_FUNCTIONS(FUNCTION_POINTER)
} nvrtc;
static cuda_handle module;

static void compile_probes(cuda_handle program)
{
    char architecture[48];
    snprintf(architecture, sizeof architecture, "--gpu-architecture=sm_%d%d",
             gpu_attribute(CUDA_MAJOR), gpu_attribute(CUDA_MINOR));
    int failed =
        nvrtc.nvrtcCompileProgram(program, 2, (const char *[]){architecture, "--no-cache"});
    test_heap heap = {0};
    size_t bytes = 0;
    ASSERT_CUDA((failed ? nvrtc.nvrtcGetProgramLogSize : nvrtc.nvrtcGetCUBINSize)(program, &bytes));
    char *result = heap_allocate(&heap, bytes, 1);
    ASSERT_CUDA((failed ? nvrtc.nvrtcGetProgramLog : nvrtc.nvrtcGetCUBIN)(program, result));
    if (failed)
        fail_test("%s", result);
    gpu_enter();
    ASSERT_CUDA(gpu.cuModuleLoadData(&module, result));
    gpu_leave();
    heap_release(&heap);
}

static void load_probes(void)
{
    gpu_open();
    if (module)
        return;
    void *library = open_library("libnvrtc.so.13");
#define FIND(name, parameters) find_function(library, #name, &nvrtc.name);
    NVRTC_FUNCTIONS(FIND)
    cuda_handle program = NULL;
    ASSERT_CUDA(nvrtc.nvrtcCreateProgram(&program, probes_source, "probes.cu", 1,
                                         (const char *[]){primitives_source},
                                         (const char *[]){"primitives.cuh"}));
    compile_probes(program);
    ASSERT_CUDA(nvrtc.nvrtcDestroyProgram(&program));
}

typedef struct probe {
    const char *kernel;
    int flaw;
    uint32_t blocks, threads, shared_bytes; /* 0: 1, 32 and 512 */
    int attribute;                          /* 0, cooperative, or all blocks as one cluster */
    const char *complaint;
} probe;

static void launch_probe(const probe *of, char *memory, cuda_handle stream)
{
    struct {
        char *words;
        int flaw;
    } argument = {memory, of->flaw};
    cuda_launch_attribute attribute = {.id = of->attribute, .values = {1}};
    if (of->attribute == CUDA_LAUNCH_CLUSTER)
        attribute = (cuda_launch_attribute){.id = of->attribute, .values = {of->blocks, 1, 1}};
    cuda_launch_shape shape = {
        .blocks = {of->blocks ? of->blocks : 1, 1, 1},
        .threads = {of->threads ? of->threads : 32, 1, 1},
        .shared_bytes = of->shared_bytes ? of->shared_bytes : 512,
        .stream = stream,
        .attributes = &attribute,
        .attribute_count = of->attribute != 0,
    };
    cuda_handle kernel = NULL;
    gpu_enter();
    ASSERT_CUDA(gpu.cuModuleGetFunction(&kernel, module, of->kernel));
    ASSERT_CUDA(gpu.cuLaunchKernelEx(&shape, kernel, (void *[]){&argument}, NULL));
    gpu_leave();
}

static void run_probe(const probe *of, uint32_t words[WORDS])
{
    load_probes();
    char *memory = gpu_allocate(WORDS * sizeof *words);
    gpu_upload(memory, words, WORDS * sizeof *words);
    launch_probe(of, memory, gpu.stream);
    gpu_download(words, memory, WORDS * sizeof *words);
    gpu_free(memory);
}

/* ---- What is right on any GPU */

TEST(lanes_shuffle)
{
    uint32_t words[WORDS] = {0};
    run_probe(&(probe){.kernel = "shuffles", .threads = 64}, words);
    assert_int_equal(words[0], 31 * 32 / 2);
    for (uint32_t thread = 1; thread < 64; thread++)
        assert_int_equal(words[thread], thread / 32 * 32 + (thread + 1) % 32);
}

/* Small whole numbers, which every type holds. */
static double a_at(int row, int k)
{
    return (row * 7 + k * k * 3) % 17 - 8;
}

static double b_at(int column, int k)
{
    return (column * column * 5 + k * 11) % 19 - 9;
}

/* A register with elements `first` and on of a row of a, or of a column of b. */
static uint32_t fragment(anyrnn_type type, double (*at)(int, int), int line, int first)
{
    uint32_t word = 0;
    test_heap heap = {0};
    const double values[] = {at(line, first), at(line, first + 1)};
    memcpy(&word, buffer_to_read(&heap, type, values, 2).data, sizeof word);
    heap_release(&heap);
    return word;
}

static void assert_multiplies(const char *kernel, anyrnn_type type)
{
    int depth = type == ANYRNN_FLOAT32 ? 8 : 16;
    uint32_t words[WORDS] = {0};
    for (int lane = 0; lane < 32; lane++) {
        int first = lane % 4 * depth / 8;
        for (int i = 0; i < 4; i++)
            words[6 * lane + i] =
                fragment(type, a_at, lane / 4 + i % 2 * 8, first + i / 2 * depth / 2);
        for (int i = 0; i < 2; i++)
            words[6 * lane + 4 + i] = fragment(type, b_at, lane / 4, first + i * depth / 2);
    }
    run_probe(&(probe){.kernel = kernel}, words);
    for (int i = 0; i < 4 * 32; i++) {
        int lane = i / 4, row = lane / 4 + i % 4 / 2 * 8, column = lane % 4 * 2 + i % 2;
        double expected = 1;
        for (int k = 0; k < depth; k++)
            expected += a_at(row, k) * b_at(column, k);
        float sum;
        memcpy(&sum, &words[6 * 32 + i], sizeof sum);
        assert_true(sum == expected);
    }
}

TEST(tensor_cores_multiply)
{
    assert_multiplies("try_mma_float16", ANYRNN_FLOAT16);
    if (gpu_attribute(CUDA_MAJOR) >= 8) {
        assert_multiplies("try_mma_bfloat16", ANYRNN_BFLOAT16);
        assert_multiplies("try_mma_tf32", ANYRNN_FLOAT32);
    }
}

#define BLOCK_RING .kernel = "block_ring", .blocks = 4, .threads = 128
#define GRID_RING(count)                                                                           \
    .kernel = "grid_ring", .blocks = (count), .attribute = CUDA_LAUNCH_COOPERATIVE
#define CLUSTER_RING(count)                                                                        \
    .kernel = "cluster_ring", .blocks = (count), .attribute = CUDA_LAUNCH_CLUSTER

static bool ring_is_right(probe ring)
{
    uint32_t words[WORDS] = {0};
    run_probe(&ring, words);
    for (uint32_t i = 0; i < (ring.attribute ? ring.blocks : WORDS); i++) {
        if (words[i] != (ring.attribute ? (i + ROUNDS) % ring.blocks : i % 128) + ROUNDS)
            return false;
    }
    return true;
}

TEST(warps_and_blocks_exchange_words)
{
    assert_true(ring_is_right((probe){BLOCK_RING}));
    assert_true(ring_is_right((probe){GRID_RING(7)}));
    if (gpu_attribute(CUDA_HAS_CLUSTERS))
        assert_true(ring_is_right((probe){CLUSTER_RING(5)}));
}

/* ---- What the emulator catches */

static void needs_strict_judge(void)
{
    needs_emulator("a real GPU may forgive these mistakes, or hang");
    load_probes();
}

TEST(a_missing_wait_gives_wrong_results)
{
    needs_strict_judge();
    assert_false(ring_is_right((probe){BLOCK_RING, .flaw = 1}));
    assert_false(ring_is_right((probe){GRID_RING(7), .flaw = 1}));
    assert_false(ring_is_right((probe){GRID_RING(7), .flaw = 3}));
    assert_false(ring_is_right((probe){CLUSTER_RING(5), .flaw = 3}));
}

TEST(fresh_memory_holds_nan)
{
    needs_strict_judge();
    char *memory = gpu_allocate(16);
    launch_probe(&(probe){.kernel = "read_shared"}, memory, gpu.stream);
    float values[4];
    gpu_download(values, memory, sizeof values);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        assert_true(isnan(values[i]));
    gpu_free(memory);
}

static void run_flawed_probe(void *context)
{
    uint32_t words[WORDS] = {0};
    run_probe(context, words);
}

TEST(broken_rules_are_reported)
{
    needs_strict_judge();
    static probe flawed[] = {
        {"shuffles", 1, .complaint = "threads 0 to 4: shuffle"},
        {"write_global", WORDS, .complaint = "byte 2048 of an allocation of 2048"},
        {"write_global", -1, .complaint = "wrote before an allocation"},
        {"read_shared", 128, .complaint = "byte 512 of shared memory is outside"},
        {"write_shared", 3, .shared_bytes = 12, .complaint = "wrote past its 12 bytes"},
        {"write_shared", -1, .complaint = "wrote before its shared memory"},
        {"write_shared", .shared_bytes = 50000, .complaint = "is allowed 49152"},
        {"write_shared", .threads = 64, .complaint = "was compiled for 32"},
        {"move_packet", 6, .complaint = "misaligned"},
        {GRID_RING(7), .flaw = 2, .complaint = "threads 0 to 0: read_counter"},
        {GRID_RING(7), .flaw = 4, .complaint = "before its copies had finished"},
        {GRID_RING(17), .complaint = "the device holds 16"},
        {"grid_ring", .blocks = 2, .complaint = "deadlock"},
        {CLUSTER_RING(9), .complaint = "without the non-portable attribute"},
        {CLUSTER_RING(2), .flaw = 1, .complaint = "which has exited"},
        {CLUSTER_RING(2), .flaw = 2, .complaint = "deadlock"},
    };
    for (size_t i = 0; i < COUNT_OF(flawed); i++)
        assert_child_aborts(run_flawed_probe, &flawed[i], flawed[i].complaint);
}

static void wait_without_context(__attribute__((unused)) void *context)
{
    gpu.cuStreamSynchronize(gpu.stream);
}

static void use_freed_memory(__attribute__((unused)) void *context)
{
    char *memory = gpu_allocate(4);
    gpu_free(memory);
    launch_probe(&(probe){.kernel = "write_global"}, memory, gpu.stream);
    gpu_free(gpu_allocate(4));
}

TEST(misuse_of_the_driver_is_reported)
{
    needs_strict_judge();
    assert_child_aborts(wait_without_context, NULL, "without a current context");
    assert_child_aborts(use_freed_memory, NULL, "freed");
}

static void follow(cuda_handle later, cuda_handle earlier)
{
    cuda_handle event = NULL;
    ASSERT_CUDA(gpu.cuEventCreate(&event, CUDA_EVENT_UNTIMED));
    ASSERT_CUDA(gpu.cuEventRecord(event, earlier));
    ASSERT_CUDA(gpu.cuStreamWaitEvent(later, event, 0));
    ASSERT_CUDA(gpu.cuEventDestroy_v2(event));
}

/* In 20 tries, how often a side stream's write comes between the main one's clearing and reading.
 */
static int count_ordered(bool forks, bool joins)
{
    cuda_handle side = NULL;
    gpu_enter();
    ASSERT_CUDA(gpu.cuStreamCreate(&side, CUDA_STREAM_INDEPENDENT));
    int count = 0;
    for (int attempt = 0; attempt < 20; attempt++) {
        uint32_t word = 0;
        char *memory = gpu_allocate(sizeof word);
        gpu_upload(memory, &word, sizeof word);
        if (forks)
            follow(side, gpu.stream);
        launch_probe(&(probe){.kernel = "write_global"}, memory, side);
        if (joins)
            follow(gpu.stream, side);
        gpu_download(&word, memory, sizeof word);
        gpu_free(memory);
        count += word == 1;
    }
    ASSERT_CUDA(gpu.cuStreamDestroy_v2(side));
    gpu_leave();
    return count;
}

TEST(streams_keep_only_the_order_of_their_events)
{
    needs_strict_judge();
    assert_int_equal(count_ordered(true, true), 20);
    assert_in_range(count_ordered(false, true), 0, 19);
    assert_in_range(count_ordered(true, false), 0, 19);
}

static void leave_stream_unjoined(__attribute__((unused)) void *context)
{
    cuda_handle side = NULL;
    char *memory = gpu_allocate(4);
    gpu_enter();
    ASSERT_CUDA(gpu.cuStreamCreate(&side, CUDA_STREAM_INDEPENDENT));
    gpu_begin_capture();
    follow(side, gpu.stream);
    launch_probe(&(probe){.kernel = "write_global"}, memory, side);
    gpu_end_capture();
}

static void allocate_in_capture(__attribute__((unused)) void *context)
{
    gpu_begin_capture();
    gpu_allocate(4);
}

TEST(what_breaks_a_capture_is_reported)
{
    needs_strict_judge();
    assert_child_aborts(leave_stream_unjoined, NULL, "not joined");
    assert_child_aborts(allocate_in_capture, NULL, "cuMemAlloc during a capture");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lanes_shuffle),
        cmocka_unit_test(tensor_cores_multiply),
        cmocka_unit_test(warps_and_blocks_exchange_words),
        cmocka_unit_test(a_missing_wait_gives_wrong_results),
        cmocka_unit_test(fresh_memory_holds_nan),
        cmocka_unit_test(broken_rules_are_reported),
        cmocka_unit_test(misuse_of_the_driver_is_reported),
        cmocka_unit_test(streams_keep_only_the_order_of_their_events),
        cmocka_unit_test(what_breaks_a_capture_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
