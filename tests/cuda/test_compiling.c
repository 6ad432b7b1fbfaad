/* test_compiling.c: the real NVRTC compiles the kernels of every schedule, type and architecture.
 *
 * The emulator stands in for each kind of GPU, and runs nothing. */
#include "gpu.h"

#include <layernorm_lstm.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const architectures[] = {"75", "80", "89", "90", "120"};
static const char *const schedules[] = {"block", "cluster", "grid", "steps"};
static const struct {
    anyrnn_type type;
    bool tf32;
} precisions[] = {{ANYRNN_FLOAT32, false},
                  {ANYRNN_FLOAT16, false},
                  {ANYRNN_BFLOAT16, false},
                  {ANYRNN_FLOAT32, true},
                  {ANYRNN_FLOAT64, false}};

/* One phase, two phases, random numbers, and (the last) reductions along a row. */
static const anyrnn_layer_options layers[] = {
    {.cell = ANYRNN_LSTM},
    {.cell = ANYRNN_GRU, .reset_before = true},
    {.cell = ANYRNN_RNN_TANH, .recurrent_dropout = 0.5},
};
enum { CELLS = COUNT_OF(layers) + 1, STEPS = 3, BATCH = 9, WIDTH = 40, ARRAYS = 20 };

/* Enough for any array of these calls. No result is looked at. */
static double arrays[ARRAYS][12 * WIDTH * WIDTH];

static void train_layer(anyrnn_device *device, anyrnn_layer_options options, anyrnn_tape *tape)
{
    options.size = sizeof options;
    options.input_size = options.hidden_size = WIDTH;
    anyrnn_layer *layer = NULL;
    ASSERT_OK(anyrnn_layer_create(device, &options, &layer, &test_error));
    anyrnn_call call = {.size = sizeof call,
                        .steps = STEPS,
                        .batch = BATCH,
                        .input = arrays[0],
                        .parameters = arrays[1],
                        .output = arrays[2],
                        .training = true,
                        .tape = tape};
    anyrnn_gradients gradients = {
        .size = sizeof gradients, .output = arrays[3], .input = arrays[4], .parameters = arrays[5]};
    ASSERT_OK(anyrnn_layer_forward(layer, &call, &test_error));
    ASSERT_OK(anyrnn_layer_backward(layer, &call, &gradients, &test_error));
    anyrnn_layer_destroy(layer);
}

static void train_normed(anyrnn_device *device, anyrnn_type type, anyrnn_tape *tape)
{
    anyrnn_program *program = NULL;
    ASSERT_OK(layernorm_lstm_compile(device, type, WIDTH, WIDTH, true, &program, &test_error));
    void *each[ARRAYS];
    for (int i = 0; i < ARRAYS; i++)
        each[i] = arrays[i];
    anyrnn_run run = {.size = sizeof run,
                      .dimensions = (const int64_t[]){STEPS, BATCH},
                      .inputs = (const void *[]){arrays[0], arrays[1]},
                      .variables = each + 2,
                      .outputs = each + 2 + LAYERNORM_LSTM_VARIABLES,
                      .tape = tape};
    ASSERT_OK(anyrnn_program_run(program, &run, &test_error));
    run.outputs++;
    ASSERT_OK(anyrnn_program_resume(program, &run, &test_error));
    anyrnn_program_destroy(program);
}

static void assert_compiles(const char *schedule, size_t precision, size_t cell)
{
    anyrnn_type type = precisions[precision].type;
    bool tf32 = precisions[precision].tf32;
    anyrnn_device *device = open_gpu((anyrnn_device_options){.schedules = schedule, .tf32 = tf32});
    print_message("%s, %s, %s, cell %zu\n", describe_device(device).isa, schedule,
                  tf32 ? "TF32" : float_type_name(type), cell);
    anyrnn_tape *tape = create_tape();
    int64_t launches = gpu.counts->launches;
    if (cell < COUNT_OF(layers)) {
        anyrnn_layer_options options = layers[cell];
        options.type = type;
        train_layer(device, options, tape);
    } else {
        train_normed(device, type, tape);
    }
    assert_true(gpu.counts->launches > launches);
    anyrnn_tape_destroy(tape);
    anyrnn_device_close(device);
}

static void needs_real_compiler(void)
{
    needs_emulator("it stands in for each architecture");
    int (*version)(int *major, int *minor);
    find_function(open_library("libnvrtc.so.13"), "nvrtcVersion", &version);
    int major = 0, minor = 0;
    ASSERT_CUDA(version(&major, &minor));
    assert_in_range(minor, 0, 99); /* the stand-in's is larger */
    setenv("EMULATOR_DRY", "1", 1);
}

/* A fifth of the list has each schedule on each architecture, and each precision too. */
TEST(every_schedule_and_type_compiles_for_every_architecture)
{
    needs_real_compiler();
    for (size_t a = 0; a < COUNT_OF(architectures); a++) {
        setenv("EMULATOR_ARCH", architectures[a], 1);
        for (size_t s = 0; s < COUNT_OF(schedules); s++) {
            if (strcmp(schedules[s], "cluster") == 0 && !gpu_attribute(CUDA_HAS_CLUSTERS))
                continue;
            for (size_t p = 0; p < COUNT_OF(precisions); p++) {
                if (is_in_this_part(a + s + p))
                    assert_compiles(schedules[s], p, (a + p) % CELLS);
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_schedule_and_type_compiles_for_every_architecture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
