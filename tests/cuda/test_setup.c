/* test_setup.c: machines that lack something, and the cache of compiled kernels.
 *
 * Each call runs in a child, as a new process would. A real driver does not survive a fork, so the
 * parent never loads one. The linker routes dlopen and dlsym through this file. */
#include "gpu.h"
#include "support/child.h"

#include <dlfcn.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- Between the library and the loader */

typedef int compile_function(cuda_handle program, int count, const char *const *options);

static const char *missing_library;
static compile_function *real_compile;
static _Atomic int compilations;
static bool compiler_fails;

static int counted_compile(cuda_handle program, int count, const char *const *options)
{
    compilations++;
    if (compiler_fails)
        return real_compile(program, 1, (const char *[]){"--gpu-architecture=none"});
    return real_compile(program, count, options);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
void *__real_dlopen(const char *name, int flags);
void *__real_dlsym(void *library, const char *name);

void *__wrap_dlopen(const char *name, int flags)
{
    bool missing = name && missing_library && strstr(name, missing_library);
    return __real_dlopen(missing ? "libabsent.so" : name, flags);
}

void *__wrap_dlsym(void *library, const char *name)
{
    void *found = __real_dlsym(library, name);
    if (!found || strcmp(name, "nvrtcCompileProgram") != 0)
        return found;
    real_compile = (compile_function *)found;
    return (void *)counted_compile;
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* ---- Each test has an empty folder, with the cache in it. */

static char folder[PATH_MAX / 2], cache[PATH_MAX];

static int create_folder(__attribute__((unused)) void **state)
{
    const char *parent = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/anyrnn-XXXXXX", parent ? parent : P_tmpdir);
    if (!mkdtemp(folder))
        return -1;
    snprintf(cache, sizeof cache, "%s/new/cache", folder);
    return setenv("ANYRNN_CACHE", cache, 1);
}

static int remove_entry(const char *name, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(name);
}

static int remove_folder(__attribute__((unused)) void **state)
{
    unsetenv("EMULATOR_ARCH");
    return nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void say_which_gpu(__attribute__((unused)) void *context)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (driver)
        fputs(dlsym(driver, "emulator_count") ? "emulated" : "real", stdout);
}

static void needs_driver(bool emulated)
{
    child_output found = run_in_child(say_which_gpu, NULL);
    if (!*found.out || (emulated && strcmp(found.out, "emulated") != 0)) {
        print_message("Needs %s\n", emulated ? "the emulator, to change the device" : "a driver");
        skip();
    }
}

static layer_case plain_case(void)
{
    layer_case spec = small_case();
    spec.options.cell = ANYRNN_RNN_TANH;
    return spec;
}

/* Opens the device and runs inference, as far as that goes. */
static anyrnn_status infer(const char *cache_option)
{
    anyrnn_device_options options = {.size = sizeof options, .name = "cuda", .cache = cache_option};
    layer_problem *problem = problem_create(plain_case());
    layer_trial trial = trial_prepare(problem, NULL);
    anyrnn_device *device = NULL;
    anyrnn_layer *layer = NULL;
    anyrnn_status status = anyrnn_device_open(&options, &device, &test_error);
    if (status == ANYRNN_OK)
        status = anyrnn_layer_create(device, &problem->spec.options, &layer, &test_error);
    if (status == ANYRNN_OK)
        status = anyrnn_layer_forward(layer, &trial.call, &test_error);
    if (status == ANYRNN_OK)
        assert_trial_correct(&trial);
    anyrnn_layer_destroy(layer);
    anyrnn_device_close(device);
    trial_release(&trial);
    problem_destroy(problem);
    return status;
}

/* ---- What is missing */

static void assert_error_says(const char *words)
{
    if (!strcasestr(test_error.message, words))
        fail_test("\"%s\" lacks \"%s\"", test_error.message, words);
}

/* `context` has the library's name, and what people call it. */
static void go_without(void *context)
{
    const char **names = context;
    missing_library = names[0];
    assert_int_equal(infer(NULL), ANYRNN_UNSUPPORTED);
    assert_error_says(names[1]);
    assert_error_says("install");
    layer_problem *problem = problem_create(plain_case());
    assert_layer_solves(create_layer(problem, open_cpu(NULL, 1)), problem);
}

TEST(no_driver)
{
    run_in_child(go_without, (const char *[]){"libcuda.", "driver"});
}

TEST(no_nvrtc_or_cublas)
{
    needs_driver(false);
    run_in_child(go_without, (const char *[]){"libnvrtc.", "NVRTC"});
    run_in_child(go_without, (const char *[]){"libcublas.", "cuBLAS"});
}

static void hide_devices(__attribute__((unused)) void *context)
{
    setenv("EMULATOR_DEVICES", "0", 1);
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    assert_true(!anyrnn_device_name(1) || !strstr(anyrnn_device_name(1), "cuda"));
    assert_int_not_equal(infer(NULL), ANYRNN_OK);
    assert_error_says("cuda");
}

static void list_devices(__attribute__((unused)) void *context)
{
    assert_string_equal(anyrnn_device_name(1), "cuda:0");
    anyrnn_device_info info = describe_device(open_gpu((anyrnn_device_options){0}));
    char isa[32];
    snprintf(isa, sizeof isa, "sm_%d%d", gpu_attribute(CUDA_MAJOR), gpu_attribute(CUDA_MINOR));
    assert_string_equal(info.name, "cuda:0");
    assert_string_equal(info.isa, isa);
    assert_int_equal(info.threads, gpu_attribute(CUDA_PROCESSORS));

    static const char *const wrong[] = {"cuda:99", "cuda:-1", "cuda:", "cuda:0x", "cudax"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        anyrnn_device_options options = {.size = sizeof options, .name = wrong[i]};
        anyrnn_device *device = NULL;
        assert_int_not_equal(anyrnn_device_open(&options, &device, &test_error), ANYRNN_OK);
        assert_error_says(wrong[i]);
    }
}

TEST(only_the_devices_that_exist_are_listed_and_opened)
{
    needs_driver(false);
    run_in_child(list_devices, NULL);
    run_in_child(hide_devices, NULL);
}

static void use_old_device(__attribute__((unused)) void *context)
{
    setenv("EMULATOR_ARCH", "61", 1);
    assert_int_equal(infer(NULL), ANYRNN_UNSUPPORTED);
}

TEST(a_device_that_is_too_old_is_refused)
{
    needs_driver(true);
    run_in_child(use_old_device, NULL);
}

static void break_compiler(__attribute__((unused)) void *context)
{
    compiler_fails = true;
    assert_int_equal(infer(NULL), ANYRNN_DEVICE_FAILED);
    assert_error_says("NVRTC");
    compiler_fails = false;
    ASSERT_OK(infer(NULL));
}

TEST(a_failure_of_the_compiler_is_reported)
{
    needs_driver(false);
    run_in_child(break_compiler, NULL);
}

static anyrnn_status train(const layer_trial *trial, anyrnn_layer *layer)
{
    const layer_problem *problem = trial->problem;
    anyrnn_status status = anyrnn_layer_freeze(layer, problem->values[PARAMETERS], &test_error);
    if (status == ANYRNN_OK)
        status = anyrnn_layer_forward(layer, &trial->call, &test_error);
    if (status == ANYRNN_OK)
        status = anyrnn_layer_backward(layer, &trial->call, &trial->gradients, &test_error);
    return status;
}

/* Raises the limit until all fits, so that one allocation after another is the first to fail. */
static void run_out_of_memory(__attribute__((unused)) void *context)
{
    layer_case spec = plain_case();
    spec.options.type = ANYRNN_FLOAT64;
    spec.features = WITH_FROZEN | WITH_LENGTHS;
    layer_problem *problem = problem_create(spec);
    gpu_open();
    int64_t objects = gpu.counts->live_objects;
    anyrnn_device *device = open_gpu((anyrnn_device_options){0});
    anyrnn_layer *layer = NULL;
    ASSERT_OK(anyrnn_layer_create(device, &problem->spec.options, &layer, &test_error));
    layer_trial trial = trial_prepare(problem, create_tape());
    int failures = 0;
    for (long limit = 1;; limit += limit / 4 + 1, failures++) {
        char text[32];
        snprintf(text, sizeof text, "%ld", limit);
        setenv("EMULATOR_MEMORY_BYTES", text, 1);
        anyrnn_status status = train(&trial, layer);
        if (status == ANYRNN_OK)
            break;
        ASSERT_REFUSED(status, ANYRNN_OUT_OF_MEMORY, "memory");
    }
    assert_true(failures > 0);
    assert_trial_correct(&trial);
    anyrnn_tape_destroy(trial.call.tape);
    anyrnn_layer_destroy(layer);
    anyrnn_device_close(device);
    assert_int_equal(gpu.counts->live_objects, objects);
}

TEST(running_out_of_memory_is_reported_and_leaks_nothing)
{
    needs_driver(true);
    run_in_child(run_out_of_memory, NULL);
}

/* ---- The cache */

static void infer_and_count(void *cache_option)
{
    ASSERT_OK(infer(cache_option));
    printf("%d", (int)compilations);
}

static long compilations_of_a_process(char *cache_option)
{
    child_output output = run_in_child(infer_and_count, cache_option);
    assert_string_equal(output.err, "");
    return strtol(output.out, NULL, 10);
}

static glob_t cached_files(void)
{
    char pattern[PATH_MAX + 2];
    snprintf(pattern, sizeof pattern, "%s/*", cache);
    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    return found;
}

TEST(a_later_process_compiles_nothing)
{
    needs_driver(false);
    long compiled = compilations_of_a_process(NULL);
    glob_t files = cached_files();
    assert_true(compiled > 0);
    assert_int_equal(files.gl_pathc, compiled);
    globfree(&files);
    assert_int_equal(compilations_of_a_process(NULL), 0);
    assert_int_equal(compilations_of_a_process(folder), compiled); /* the option comes first */
    assert_int_equal(compilations_of_a_process(folder), 0);
}

TEST(another_architecture_or_compiler_has_its_own_entries)
{
    needs_driver(true);
    assert_true(compilations_of_a_process(NULL) > 0);
    setenv("EMULATOR_KEEP", folder, 1); /* changes the compiler's version */
    long by_other_compiler = compilations_of_a_process(NULL);
    unsetenv("EMULATOR_KEEP");
    assert_true(by_other_compiler > 0);
    setenv("EMULATOR_ARCH", "80", 1);
    assert_true(compilations_of_a_process(NULL) > 0);
    unsetenv("EMULATOR_ARCH");
    assert_int_equal(compilations_of_a_process(NULL), 0);
}

typedef enum damage { EMPTIED, CUT_SHORT, ONE_BIT_FLIPPED, DAMAGES } damage;

static void damage_file(const char *name, damage kind)
{
    struct stat status;
    assert_int_equal(stat(name, &status), 0);
    if (kind != ONE_BIT_FLIPPED) {
        assert_int_equal(truncate(name, kind == EMPTIED ? 0 : status.st_size - 1), 0);
        return;
    }
    FILE *file = fopen(name, "r+b");
    if (!file)
        fail_test("can't open %s", name);
    fseek(file, status.st_size / 2, SEEK_SET);
    int byte = fgetc(file);
    fseek(file, status.st_size / 2, SEEK_SET);
    fputc(byte ^ 1, file);
    assert_int_equal(fclose(file), 0);
}

TEST(a_damaged_entry_is_compiled_again_and_replaced)
{
    needs_driver(false);
    long compiled = compilations_of_a_process(NULL);
    glob_t files = cached_files();
    for (damage kind = 0; kind < DAMAGES; kind++) {
        for (size_t i = 0; i < files.gl_pathc; i++)
            damage_file(files.gl_pathv[i], kind);
        assert_int_equal(compilations_of_a_process(NULL), compiled);
    }
    assert_int_equal(compilations_of_a_process(NULL), 0);
    globfree(&files);
}

/* Permissions would not stop root, but a file in the folder's place does. */
TEST(a_cache_that_cannot_be_written_costs_only_time)
{
    needs_driver(false);
    char obstacle[PATH_MAX];
    snprintf(obstacle, sizeof obstacle, "%s/new", folder);
    FILE *file = fopen(obstacle, "w");
    if (!file)
        fail_test("can't create %s", obstacle);
    fclose(file);
    assert_true(compilations_of_a_process(NULL) > 0);
    assert_true(compilations_of_a_process(NULL) > 0);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, create_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(no_driver),
        IN_FOLDER(no_nvrtc_or_cublas),
        IN_FOLDER(only_the_devices_that_exist_are_listed_and_opened),
        IN_FOLDER(a_device_that_is_too_old_is_refused),
        IN_FOLDER(a_failure_of_the_compiler_is_reported),
        IN_FOLDER(running_out_of_memory_is_reported_and_leaks_nothing),
        IN_FOLDER(a_later_process_compiles_nothing),
        IN_FOLDER(another_architecture_or_compiler_has_its_own_entries),
        IN_FOLDER(a_damaged_entry_is_compiled_again_and_replaced),
        IN_FOLDER(a_cache_that_cannot_be_written_costs_only_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
