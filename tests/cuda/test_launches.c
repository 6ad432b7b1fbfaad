/* test_launches.c: calls on arrays in device memory: whose memory they use, and what they wait for.
 */
#include "mirror.h"
#include "support/workbench.h"

#include <string.h>

enum {
    UNALIGNED = 1 << 0,
    WITH_WORKSPACE = 1 << 1,
    WITH_ALLOCATOR = 1 << 2,
    LENGTHS_ON_DEVICE = 1 << 3,
    SEED_ON_DEVICE = 1 << 4,
    INFERENCE = 1 << 5,
    ALL_ON_DEVICE = WITH_ALLOCATOR | LENGTHS_ON_DEVICE | SEED_ON_DEVICE
};

/* Hands out one allocation made beforehand, as a framework's caching allocator would. */
typedef struct allocator {
    char *memory;
    int64_t capacity, used, for_tapes;
} allocator;

static void *allocate(void *context, int64_t bytes, bool for_tape)
{
    allocator *from = context;
    if (bytes > from->capacity - from->used)
        return NULL;
    char *start = from->memory + from->used;
    from->used += (bytes + 255) / 256 * 256;
    from->for_tapes += for_tape ? bytes : 0;
    return start;
}

/* A trial with a launch. It points into itself, so it is not copied. */
typedef struct launched {
    layer_problem *problem;
    anyrnn_layer *layer;
    layer_trial trial;
    array_mirror mirror;
    anyrnn_report report;
    anyrnn_launch launch;
    allocator allocator;
    uint64_t seed;
} launched;

static void give_memory(launched *to, unsigned ways)
{
    if (ways & WITH_WORKSPACE) {
        to->launch.workspace_bytes = to->report.scratch_bytes;
        to->launch.workspace =
            to->report.scratch_bytes ? gpu_allocate(to->report.scratch_bytes) : NULL;
    }
    if (ways & WITH_ALLOCATOR) {
        to->allocator.capacity = 4 * (to->report.scratch_bytes + to->report.tape_bytes + 1024);
        to->allocator.memory = gpu_allocate(to->allocator.capacity);
        to->launch.allocate = allocate;
        to->launch.context = &to->allocator;
    }
}

static void prepare(launched *made, layer_case spec, unsigned ways)
{
    anyrnn_device *device = open_gpu((anyrnn_device_options){0});
    *made = (launched){.problem = problem_create(spec),
                       .mirror.unaligned = ways & UNALIGNED,
                       .report.size = sizeof made->report,
                       .launch = {.size = sizeof made->launch, .stream = gpu.stream}};
    made->layer = create_layer(made->problem, device);
    anyrnn_device_close(device);
    made->trial = trial_prepare(made->problem, ways & INFERENCE ? NULL : create_tape());
    mirror_trial(&made->mirror, &made->trial);
    anyrnn_call *call = &made->trial.call;
    call->launch = &made->launch;
    if (ways & LENGTHS_ON_DEVICE)
        call->lengths = mirror_to_read(&made->mirror, call->lengths, spec.batch, sizeof(int64_t));
    if (ways & SEED_ON_DEVICE) {
        made->seed = call->seed++;
        call->seed_at = mirror_to_read(&made->mirror, &made->seed, 1, sizeof made->seed);
    }
    ASSERT_OK(anyrnn_layer_explain(made->layer, call, &made->report, &test_error));
    give_memory(made, ways);
}

static void assert_results(launched *of)
{
    mirror_collect(&of->mirror);
    assert_trial_correct(&of->trial);
}

static void release(launched *old)
{
    mirror_release(&old->mirror);
    anyrnn_layer_destroy(old->layer);
    anyrnn_tape_destroy(old->trial.call.tape);
    gpu_free(old->launch.workspace);
    gpu_free(old->allocator.memory);
    trial_release(&old->trial);
    problem_destroy(old->problem);
}

static void assert_launch_solves(layer_case spec, unsigned ways)
{
    launched call;
    prepare(&call, spec, ways);
    assert_trial_runs(&call.trial, call.layer);
    assert_results(&call);
    release(&call);
}

/* Both directions and two layers, so that any side streams are used. Rows are whole packets. */
static layer_case stacked_case(void)
{
    return (layer_case){.options = {.cell = ANYRNN_GRU,
                                    .input_size = 8,
                                    .hidden_size = 16,
                                    .layers = 2,
                                    .direction = ANYRNN_BIDIRECTIONAL,
                                    .dropout = 0.25},
                        .steps = 6,
                        .batch = 5,
                        .features = WITH_RAGGED,
                        .seed = 1};
}

TEST(working_memory_comes_from_a_pool_a_workspace_or_an_allocator)
{
    static const unsigned ways[] = {0, WITH_WORKSPACE, WITH_ALLOCATOR,
                                    WITH_WORKSPACE | WITH_ALLOCATOR};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        assert_launch_solves(stacked_case(), ways[i]);
        assert_launch_solves(stacked_case(), ways[i] | INFERENCE);
    }
}

#define cudaMalloc(to, bytes) (*(to) = gpu_allocate(bytes))

TEST(the_manual_launches_a_call)
{
    launched made;
    prepare(&made, stacked_case(), INFERENCE);
    const anyrnn_layer *layer = made.layer;
    anyrnn_call call = made.trial.call;
    void *stream = gpu.stream;
    anyrnn_error error = {0};
#include "gpu-c-0.inc"
    assert_int_equal(error.status, ANYRNN_OK);
    assert_results(&made);
    gpu_free(launch.workspace);
    release(&made);
}

TEST(arrays_need_only_the_alignment_of_their_elements)
{
    layer_case spec = stacked_case();
    assert_launch_solves(spec, UNALIGNED | ALL_ON_DEVICE);
    spec.options.type = ANYRNN_FLOAT16;
    spec.options.layers = 1;
    spec.features = WITH_LIST | WITH_ACCUMULATE;
    assert_launch_solves(spec, UNALIGNED);
}

TEST(every_way_to_pass_arrays_works)
{
    static const layer_case calls[] = {
        {.layout = ANYRNN_BATCH_MAJOR, .features = WITH_RAGGED | WITH_LIST | WITH_SPARSE_LIST},
        {.layout = ANYRNN_PACKED, .features = WITH_LENGTHS | WITH_RESET},
        {.features = WITH_FROZEN | WITH_STATES_IN_PLACE | WITH_EMPTY_ROWS},
        {.null_values = INITIAL_STATES | FINAL_STATES, .null_gradients = FINAL_STATES},
    };
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        layer_case spec = calls[i];
        spec.options = small_case().options;
        spec.steps = 5;
        spec.batch = 4;
        unsigned ways = spec.layout == ANYRNN_PACKED ? 0 : LENGTHS_ON_DEVICE;
        assert_launch_solves(spec, ways);
        assert_launch_solves(spec, ways | INFERENCE);
    }
}

TEST(the_default_stream_works)
{
    launched call;
    prepare(&call, stacked_case(), 0);
    mirror_collect(&call.mirror); /* waits for the uploads */
    call.launch.stream = NULL;
    assert_trial_runs(&call.trial, call.layer);
    gpu_enter();
    ASSERT_CUDA(gpu.cuStreamSynchronize(NULL));
    gpu_leave();
    assert_results(&call);
    release(&call);
}

TEST(lengths_in_host_memory_are_read_during_the_call)
{
    launched call;
    prepare(&call, stacked_case(), 0);
    int64_t lengths[5];
    memcpy(lengths, call.trial.call.lengths, sizeof lengths);
    call.trial.call.lengths = lengths;
    assert_trial_runs(&call.trial, call.layer);
    lengths[0] = lengths[1] = 7;
    assert_results(&call);
    ASSERT_INVALID(anyrnn_layer_forward(call.layer, &call.trial.call, &test_error), "lengths");
    release(&call);
}

TEST(lengths_in_device_memory_are_clamped)
{
    launched call;
    layer_case spec = stacked_case();
    prepare(&call, spec, 0);
    int64_t wild[5];
    for (size_t row = 0; row < spec.batch; row++) {
        int64_t length = call.trial.call.lengths[row];
        wild[row] = length == 0 ? -3 : length == (int64_t)spec.steps ? INT64_C(1) << 32 : length;
    }
    call.trial.call.lengths = mirror_to_read(&call.mirror, wild, spec.batch, sizeof *wild);
    assert_trial_runs(&call.trial, call.layer);
    assert_results(&call);
    release(&call);
}

static emulator_counts counts_of_a_call(launched *call)
{
    emulator_counts before = *gpu.counts;
    assert_trial_runs(&call->trial, call->layer);
    return (emulator_counts){.waits = gpu.counts->waits - before.waits,
                             .host_copies = gpu.counts->host_copies - before.host_copies,
                             .allocations = gpu.counts->allocations - before.allocations};
}

TEST(a_launch_waits_for_nothing)
{
    needs_emulator("it counts the calls that wait");
    static const unsigned ways[] = {ALL_ON_DEVICE, WITH_ALLOCATOR, INFERENCE};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        launched call;
        prepare(&call, stacked_case(), ways[i]);
        assert_int_equal(counts_of_a_call(&call).waits, 0);
        assert_results(&call);
        release(&call);
    }
    launched call;
    prepare(&call, stacked_case(), 0);
    assert_trial_runs(&call.trial, call.layer); /* enlarges the tape's own memory */
    assert_int_equal(counts_of_a_call(&call).waits, 0);
    assert_results(&call);
    release(&call);
}

TEST(a_launch_keeps_to_the_memory_that_it_is_given)
{
    needs_emulator("it counts allocations and copies");
    static const unsigned ways[] = {ALL_ON_DEVICE, WITH_WORKSPACE | INFERENCE | LENGTHS_ON_DEVICE |
                                                       SEED_ON_DEVICE};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        launched call;
        prepare(&call, stacked_case(), ways[i]);
        emulator_counts counts = counts_of_a_call(&call);
        assert_int_equal(counts.allocations, 0);
        assert_int_equal(counts.host_copies, 0);
        assert_in_range(call.allocator.for_tapes, !(ways[i] & INFERENCE), call.report.tape_bytes);
        release(&call);
    }
}

/* Replaces the problem's data, lengths and seed with others of the same sizes. */
static void redraw(launched *call)
{
    layer_problem *problem = call->problem;
    int64_t *lengths = problem->sequences.lengths;
    for (size_t row = 0; row < problem->spec.batch; row++)
        lengths[row] = (lengths[row] + 1) / 2;
    problem->spec.seed++;
    call->seed = problem_call(problem, (void *[ARRAY_ROLES]){0}).seed;
    problem_solve(problem);
    mirror_refresh(&call->mirror);
}

TEST(a_captured_call_follows_the_lengths_and_seed_of_each_replay)
{
    launched call;
    prepare(&call, stacked_case(), ALL_ON_DEVICE);
    gpu_begin_capture(); /* the first call, which has everything still to prepare */
    assert_trial_runs(&call.trial, call.layer);
    cuda_handle graph = gpu_end_capture();
    for (int replay = 0; replay < 2; replay++) {
        gpu_replay(graph);
        assert_results(&call);
        redraw(&call);
    }
    gpu_destroy_graph(graph);
    assert_trial_runs(&call.trial, call.layer);
    assert_results(&call);
    release(&call);
}

TEST(a_frozen_layer_can_be_captured)
{
    launched call;
    layer_case spec = stacked_case();
    spec.features = WITH_FROZEN | WITH_LENGTHS;
    prepare(&call, spec, WITH_WORKSPACE | INFERENCE);
    gpu_begin_capture();
    assert_trial_runs(&call.trial, call.layer);
    cuda_handle graph = gpu_end_capture();
    gpu_replay(graph);
    assert_results(&call);
    gpu_destroy_graph(graph);
    release(&call);
}

TEST(calls_on_two_streams_share_a_layer)
{
    launched first, second;
    layer_case spec = stacked_case();
    prepare(&first, spec, WITH_ALLOCATOR);
    spec.seed++;
    prepare(&second, spec, 0);
    mirror_collect(&second.mirror); /* waits for the uploads */
    gpu_enter();
    ASSERT_CUDA(gpu.cuStreamCreate(&second.launch.stream, CUDA_STREAM_INDEPENDENT));
    assert_trial_runs(&first.trial, first.layer);
    assert_trial_runs(&second.trial, first.layer);
    ASSERT_CUDA(gpu.cuStreamSynchronize(second.launch.stream));
    ASSERT_CUDA(gpu.cuStreamDestroy_v2(second.launch.stream));
    gpu_leave();
    assert_results(&first);
    assert_results(&second);
    release(&first);
    release(&second);
}

TEST(a_program_updates_its_variables_in_device_memory)
{
    anyrnn_device *device = open_gpu((anyrnn_device_options){0});
    workbench bench = workbench_open(ANYRNN_FLOAT32);
    operand x = workbench_input(&bench, -1, 1, ANYRNN_SHAPE(3, 8));
    operand sum = workbench_variable(&bench, -1, 1, ANYRNN_SHAPE(3, 8));
    anyrnn_update update = {sum.value, anyrnn_add(bench.graph, sum.value, x.value)};
    anyrnn_program_options options = {
        .size = sizeof options, .updates = &update, .update_count = 1};
    anyrnn_program *program = NULL;
    ASSERT_OK(anyrnn_program_compile(device, bench.graph, &options, &program, &test_error));

    workbench_run bound = workbench_bind(&bench);
    array_mirror mirror = {.unaligned = true};
    const void *input = mirror_to_read(&mirror, bound.run.inputs[0], x.count, sizeof(float));
    void *variable = mirror_to_write(&mirror, bound.variables[0]);
    anyrnn_launch launch = {.size = sizeof launch, .stream = gpu.stream};
    anyrnn_run run = {
        .size = sizeof run, .inputs = &input, .variables = &variable, .launch = &launch};
    for (int step = 0; step < 3; step++)
        ASSERT_OK(anyrnn_program_run(program, &run, &test_error));
    mirror_collect(&mirror);
    for (size_t i = 0; i < sum.count; i++)
        sum.data[i] += 3 * x.data[i];
    test_verdict verdict = {0};
    verdict_compare(&verdict, "variable", RESULT_VALUE, bound.variables[0], sum.data);
    ASSERT_PASSED(&verdict);

    mirror_release(&mirror);
    heap_release(&bound.heap);
    anyrnn_program_destroy(program);
    workbench_close(&bench);
    anyrnn_device_close(device);
}

TEST(wrong_launches_are_refused)
{
    launched call;
    prepare(&call, stacked_case(), WITH_WORKSPACE);
    const anyrnn_call *forward = &call.trial.call;
    anyrnn_launch right = call.launch;
    call.launch.workspace_bytes = 256;
    ASSERT_INVALID(anyrnn_layer_forward(call.layer, forward, &test_error), "workspace");
    call.launch = right;
    call.launch.workspace = (char *)right.workspace + 16;
    ASSERT_INVALID(anyrnn_layer_forward(call.layer, forward, &test_error), "workspace");
    call.launch = right;
    call.launch.allocate = allocate;
    call.launch.context = &call.allocator; /* which has nothing */
    ASSERT_REFUSED(anyrnn_layer_forward(call.layer, forward, &test_error), ANYRNN_OUT_OF_MEMORY,
                   "bytes");
    call.launch = right;

    anyrnn_device *cpu = open_cpu(NULL, 1);
    anyrnn_layer *on_cpu = create_layer(call.problem, cpu);
    assert_int_not_equal(anyrnn_layer_forward(on_cpu, forward, &test_error), ANYRNN_OK);
    assert_non_null(strstr(test_error.message, "launch"));
    anyrnn_layer_destroy(on_cpu);
    anyrnn_device_close(cpu);

    assert_trial_runs(&call.trial, call.layer);
    assert_results(&call);
    release(&call);
}

TEST(packed_lengths_must_be_in_host_memory)
{
    launched call;
    layer_case spec = small_case();
    spec.layout = ANYRNN_PACKED;
    spec.features = WITH_LENGTHS;
    prepare(&call, spec, 0);
    anyrnn_call *forward = &call.trial.call;
    forward->lengths = mirror_to_read(&call.mirror, forward->lengths, spec.batch, sizeof(int64_t));
    ASSERT_INVALID(anyrnn_layer_forward(call.layer, forward, &test_error), "lengths");
    release(&call);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(working_memory_comes_from_a_pool_a_workspace_or_an_allocator),
        cmocka_unit_test(the_manual_launches_a_call),
        cmocka_unit_test(arrays_need_only_the_alignment_of_their_elements),
        cmocka_unit_test(every_way_to_pass_arrays_works),
        cmocka_unit_test(the_default_stream_works),
        cmocka_unit_test(lengths_in_host_memory_are_read_during_the_call),
        cmocka_unit_test(lengths_in_device_memory_are_clamped),
        cmocka_unit_test(a_launch_waits_for_nothing),
        cmocka_unit_test(a_launch_keeps_to_the_memory_that_it_is_given),
        cmocka_unit_test(a_captured_call_follows_the_lengths_and_seed_of_each_replay),
        cmocka_unit_test(a_frozen_layer_can_be_captured),
        cmocka_unit_test(calls_on_two_streams_share_a_layer),
        cmocka_unit_test(a_program_updates_its_variables_in_device_memory),
        cmocka_unit_test(wrong_launches_are_refused),
        cmocka_unit_test(packed_lengths_must_be_in_host_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
