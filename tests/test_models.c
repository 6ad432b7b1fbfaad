/* test_models.c: saving and loading models, the file of format 1, and damaged files. */
#include "base/system.h"
#include "support/harness.h"

#include <dirent.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#ifndef _WIN32
#include <sys/resource.h>
#endif

static char folder[] = "models-XXXXXX";
static const char *const fixture = TEST_FILES "/format1.safetensors";

typedef struct file_image {
    char bytes[8192];
    size_t size;
} file_image;

static file_image image_of(const char *path)
{
    file_image image = {0};
    FILE *file = fopen(path, "rb");
    if (!file)
        fail_test("can't open %s", path);
    image.size = fread(image.bytes, 1, sizeof image.bytes, file);
    assert_true(feof(file));
    fclose(file);
    return image;
}

/* `header` has ' for ". The data is zeros. */
static file_image image_with(const char *header, size_t data_bytes)
{
    uint64_t length = strlen(header);
    file_image image = {.size = sizeof length + length + data_bytes};
    memcpy(image.bytes, &length, sizeof length);
    for (size_t i = 0; i < length; i++)
        image.bytes[sizeof length + i] = (char)(header[i] == '\'' ? '"' : header[i]);
    return image;
}

/* From a copy of the exact size, so that a sanitizer sees any read past it. */
static anyrnn_status try_layer(const file_image *image, const char *name, const char *cell)
{
    char *copy = malloc(image->size + !image->size);
    memcpy(copy, image->bytes, image->size);
    anyrnn_model *model;
    anyrnn_status status = anyrnn_model_load_memory(copy, image->size, &model, &test_error);
    free(copy);
    anyrnn_layer_choice choice = {.size = sizeof choice, .name = name, .cell = cell};
    anyrnn_layer_options options = {.size = sizeof options};
    const void *parameters;
    if (status == ANYRNN_OK)
        status = anyrnn_model_layer(model, &choice, &options, &parameters, &test_error);
    anyrnn_model_destroy(model);
    return status;
}

static anyrnn_model *model_with_text(const char *text)
{
    anyrnn_model *model;
    ASSERT_OK(anyrnn_model_create(&model, &test_error));
    ASSERT_OK(anyrnn_model_add_text(model, "note", text, &test_error));
    return model;
}

static void assert_survives_saving(anyrnn_layer_options saved)
{
    saved.size = sizeof saved;
    saved.type = ANYRNN_FLOAT64;
    anyrnn_layer *layer;
    double values[1024];
    ASSERT_OK(anyrnn_layer_create(NULL, &saved, &layer, &test_error));
    ASSERT_OK(anyrnn_layer_initialize(layer, values, 1, &test_error));
    size_t bytes = (size_t)anyrnn_layer_parameter_elements(layer) * sizeof *values;
    anyrnn_layer_destroy(layer);
    const char *odd = "a.\"b\\\n\xc3\xa9";
    anyrnn_model *model = model_with_text(odd);
    ASSERT_OK(anyrnn_model_add_layer(model, odd, &saved, values, bytes, &test_error));
    ASSERT_OK(anyrnn_model_save(model, "model", &test_error));
    anyrnn_model_destroy(model);

    anyrnn_layer_choice choice = {.size = sizeof choice, .keep_type = 1};
    anyrnn_layer_options loaded = {.size = sizeof loaded};
    const void *parameters;
    ASSERT_OK(anyrnn_model_load("model", &model, &test_error));
    ASSERT_OK(anyrnn_model_layer(model, &choice, &loaded, &parameters, &test_error));
    assert_string_equal(anyrnn_model_layer_name(model, 0), odd);
    assert_string_equal(anyrnn_model_text(model, "note"), odd);
    assert_memory_equal(parameters, values, bytes);
#define SAME(field) (loaded.field == saved.field)
    assert_true(SAME(cell) && SAME(type) && SAME(input_size) && SAME(hidden_size) && SAME(layers) &&
                SAME(direction) && SAME(biases) && SAME(skip_input) && SAME(reset_before) &&
                SAME(peepholes) && SAME(coupled_gates) && SAME(projection_size) && SAME(dropout) &&
                SAME(gate_clip) && SAME(cell_min) && SAME(cell_max) && SAME(activation_count) &&
                SAME(recurrent_dropout));
    for (int64_t i = 0; i < saved.activation_count; i++)
        assert_true(SAME(activations[i].kind) && SAME(activations[i].alpha) &&
                    SAME(activations[i].beta));
    anyrnn_model_destroy(model);
}

TEST(every_option_survives_saving)
{
    /* A new option needs a row in src/io/description.c, and a case here. */
    assert_int_equal(sizeof(anyrnn_layer_options),
                     offsetof(anyrnn_layer_options, function) + sizeof(void *));
    assert_survives_saving((anyrnn_layer_options){.input_size = 3,
                                                  .hidden_size = 3,
                                                  .layers = 2,
                                                  .direction = ANYRNN_BIDIRECTIONAL,
                                                  .biases = ANYRNN_RECURRENT_BIAS,
                                                  .skip_input = true,
                                                  .peepholes = true,
                                                  .coupled_gates = true,
                                                  .projection_size = 2,
                                                  .dropout = 0.1,
                                                  .recurrent_dropout = 1e-300,
                                                  .gate_clip = INFINITY,
                                                  .cell_min = -1.0 / 3,
                                                  .cell_max = 0.1 + 0.2});
    for (int kind = ANYRNN_ACTIVATION_SIGMOID; kind <= ANYRNN_ACTIVATION_SOFTPLUS; kind++) {
        anyrnn_activation two[] = {{kind, 1.0 / 6, -0.5}, {kind, 0, 0}};
        assert_survives_saving((anyrnn_layer_options){.cell = 1 + kind % 3,
                                                      .input_size = 2,
                                                      .hidden_size = 3,
                                                      .layers = 1,
                                                      .direction = kind % 2,
                                                      .biases = kind % 4,
                                                      .reset_before = kind % 6 == 0,
                                                      .activations = two,
                                                      .activation_count = kind % 3 ? 1 : 2});
    }
}

/* The file holds an input, and for each layer the output that PyTorch or ONNX Runtime gave. */
TEST(the_file_of_format_1_still_runs)
{
    anyrnn_model *model;
    ASSERT_OK(anyrnn_model_load(fixture, &model, &test_error));
    anyrnn_array x = {.size = sizeof x};
    anyrnn_array expected = x;
    ASSERT_OK(anyrnn_model_tensor(model, "input", &x, &test_error));
    anyrnn_layer_choice choice = {.size = sizeof choice};
    int count = 0;
    for (; (choice.name = anyrnn_model_layer_name(model, count)); count++) {
        anyrnn_layer_options options = {.size = sizeof options};
        anyrnn_layer *layer;
        float y[64];
        anyrnn_call call = {sizeof call, x.sizes[0], x.sizes[1], .input = x.data, .output = y};
        ASSERT_OK(anyrnn_model_layer(model, &choice, &options, &call.parameters, &test_error));
        ASSERT_OK(anyrnn_layer_create(NULL, &options, &layer, &test_error));
        ASSERT_OK(anyrnn_layer_forward(layer, &call, &test_error));
        anyrnn_layer_destroy(layer);
        char name[64];
        snprintf(name, sizeof name, "output_of_%s", choice.name);
        ASSERT_OK(anyrnn_model_tensor(model, name, &expected, &test_error));
        for (int64_t i = 0; i < call.steps * call.batch * expected.sizes[2]; i++)
            assert_true(fabsf(y[i] - ((float *)expected.data)[i]) < 1e-5F);
    }
    assert_int_equal(count, 4);
    anyrnn_model_destroy(model);
}

TEST(every_truncation_is_named_and_no_changed_byte_crashes)
{
    const file_image whole = image_of(fixture);
    file_image image = whole;
    for (image.size = 0; image.size < whole.size; image.size += 3)
        ASSERT_INVALID(try_layer(&image, NULL, NULL), image.size > 9 ? "truncated" : "has only");
    const char *const names[] = {"stack", "variant", "written", "traced"};
    int refused = 0;
    for (size_t at = 0; at < whole.size; at++) {
        image = whole;
        image.bytes[at] = "09\"-.e\0\xff"[at % 9];
        refused += try_layer(&image, names[at % 4], NULL) != ANYRNN_OK;
    }
    assert_true(refused > 1000);
}

#define TENSOR(name, shape, start, end)                                                            \
    "'" name "':{'dtype':'F32','shape':[" shape "],'data_offsets':[" #start "," #end "]}"
#define RNN TENSOR("weight_ih_l0", "1,1", 0, 4) "," TENSOR("weight_hh_l0", "1,1", 4, 8)
#define DESCRIBED(texts)                                                                           \
    "{'__metadata__':{'anyrnn.format':'1','anyrnn.cell':'rnn_tanh','anyrnn.biases':'none',"        \
    "'anyrnn.input_size':'1'," texts "}," RNN
#define WITH(option, text) DESCRIBED("'anyrnn.hidden_size':'1','anyrnn." option "':'" text "'") "}"

static const struct {
    const char *header;
    size_t data_bytes;
    const char *words;
} damaged[] = {
    {"[1, 2]", 0, "not a safetensors file"},
    {"{'a':", 0, "not valid JSON"},
    {"{} x", 0, "not valid JSON"},
    {"{}", 0, "no recurrent layer among the 0 tensors"},
    {"{'a':3}", 0, "'a' has no dtype"},
    {"{'a':{'dtype':'F32','shape':[1]}}", 4, "no valid data_offsets"},
    {"{'__metadata__':{'a':1}}", 0, "'a' is not a string"},
    {"{'__metadata__':['a']}", 0, "not an object"},
    {"{" TENSOR("a", "-1", 0, 4) "}", 4, "bad shape"},
    {"{" TENSOR("a", "1.5", 0, 4) "}", 4, "bad shape"},
    {"{" TENSOR("a", "2", 0, 4) "}", 4, "4 bytes, which do not fit F32 [2]"},
    {"{" TENSOR("a", "4294967296,4294967296", 0, 0) "}", 0, "do not fit"},
    {"{" TENSOR("a", "250000000000000", 0, 1000000000000000) "}", 4, "truncated"},
    {"{" TENSOR("a", "1", 0, 4) "}", 5, "too long"},
    {"{" TENSOR("a", "1", 4, 8) "}", 8, "leave gaps"},
    {"{" TENSOR("a", "1", 0, 4) "," TENSOR("b", "1", 0, 4) "}", 4, "can't overlap"},
    {"{" TENSOR("a", "1", 0, 4) "," TENSOR("a", "1", 4, 8) "}", 8, "two tensors named 'a'"},
    {"{" TENSOR("a\xe9", "1", 0, 4) "}", 4, "expected UTF-8"},
    {"{" TENSOR("weight_ih_l0", "1,1", 0, 4) "}", 4, "no tensor 'weight_hh_l0'"},
    {"{" RNN "," TENSOR("bias_hh_l0", "1", 8, 12) "}", 12, "no tensor 'bias_ih_l0'"},
    {"{" RNN "," TENSOR("weight_hh_l2", "1,1", 8, 12) "}", 12, "'weight_hh_l2' has no place"},
    {"{" RNN "," TENSOR("a.weight_hh", "1,1", 8, 12) "}", 12, "one of '', 'a'"},
    {DESCRIBED("'anyrnn.hidden_size':'16777216'") "}", 8, "[1, 1], expected [16777216, 1]"},
    {DESCRIBED("'anyrnn.hidden_size':'1'") "," TENSOR("bias_ih_l0", "1", 8, 12) "}", 12,
     "no place"},
    {DESCRIBED("'a':''") "}", 8, "hidden_size is 0"},
    {WITH("layers", "4096"), 8, "no tensor 'weight_ih_l1'"},
    {WITH("layers", "4294967297"), 8, "under 2^31"},
    {WITH("direction", "up"), 8, "one of: forward reverse bidirectional"},
    {WITH("dropout", "0,5"), 8, "expected a number"},
    {WITH("activations", "elu 1"), 8, "expected a number"},
    {WITH("activations", "tanh,"), 8, "an activation is ''"},
    {WITH("peepholes", "true"), 8, "peepholes is set"},
    {WITH("tensors", "weight_ih_l0"), 8, "too short"},
    {WITH("tensors", "weight_ih_l0\\nweight_ih_l0"), 8, "twice"},
    {"{'__metadata__':{'anyrnn.cell':'gru'}}", 0, "lacks anyrnn.format"},
    {"{'__metadata__':{'anyrnn.format':'1','anyrnn.cell':'tile','anyrnn.layers':'4096',"
     "'anyrnn.source':'function (X[N,I],Y[N,H],W[H]) -> (Y\\u0027) {Y\\u0027 = Y;}'}}",
     0, "at least 4096 parameters"},
};

TEST(a_damaged_file_gets_its_cause)
{
    for (size_t i = 0; i < sizeof damaged / sizeof *damaged; i++) {
        file_image image = image_with(damaged[i].header, damaged[i].data_bytes);
        const char *cell = strstr(damaged[i].header, "tile") ? NULL : "rnn_tanh";
        ASSERT_INVALID(try_layer(&image, NULL, cell), damaged[i].words);
    }
    file_image image = image_with("{}", 0);
    memset(image.bytes, 0xff, 8);
    ASSERT_INVALID(try_layer(&image, NULL, NULL), "claims 18446744073709551615 bytes");
    image = image_with("{" RNN "}", 8);
    ASSERT_INVALID(try_layer(&image, NULL, NULL), "pass rnn_tanh or rnn_relu");
    ASSERT_INVALID(try_layer(&image, "a", NULL), "no layer 'a', expected one of ''");
    image = image_with(WITH("layers", "1"), 8);
    ASSERT_OK(try_layer(&image, NULL, NULL));
    ASSERT_INVALID(try_layer(&image, NULL, "rnn_relu"), "expected rnn_tanh as in the file");
    image = image_with(WITH("info_writer", "a later release"), 8);
    ASSERT_OK(try_layer(&image, NULL, NULL));
    image = image_with(WITH("other.info_origin", "makes no layer"), 8);
    ASSERT_OK(try_layer(&image, NULL, NULL));
    image = image_with(WITH("zoneout", "0.1"), 8);
    ASSERT_UNSUPPORTED(try_layer(&image, NULL, NULL), "'zoneout' is unknown: it needs a newer");
    image = image_with("{'__metadata__':{'anyrnn.format':'2'}}", 0);
    ASSERT_UNSUPPORTED(try_layer(&image, NULL, NULL), "needs a newer anyrnn");
    anyrnn_model *model;
    ASSERT_REFUSED(anyrnn_model_load("none", &model, &test_error), ANYRNN_FILE_FAILED, "No such");
    ASSERT_REFUSED(anyrnn_model_load(".", &model, &test_error), ANYRNN_FILE_FAILED, "regular");
}

TEST(a_tensor_of_an_unknown_type_is_carried_along)
{
    file_image image =
        image_with("{" RNN ",'a':{'dtype':'F8_E4M3','shape':[3],'data_offsets':[8,11]}}", 11);
    anyrnn_model *model;
    anyrnn_array array = {.size = sizeof array};
    ASSERT_OK(anyrnn_model_load_memory(image.bytes, image.size, &model, &test_error));
    ASSERT_OK(anyrnn_model_save(model, "model", &test_error));
    ASSERT_UNSUPPORTED(anyrnn_model_tensor(model, "a", &array, &test_error), "F8_E4M3");
    anyrnn_model_destroy(model);
    image = image_of("model");
    assert_non_null(strstr(image.bytes + sizeof(uint64_t), "F8_E4M3"));
    ASSERT_OK(try_layer(&image, NULL, "rnn_relu"));
}

TEST(a_refused_layer_adds_nothing)
{
    anyrnn_model *model = model_with_text("");
    float values[4] = {0};
    anyrnn_layer_options rnn = {sizeof rnn, ANYRNN_RNN_TANH, .input_size = 1, .hidden_size = 1};
    anyrnn_array array = {.size = sizeof array, .data = values};
    ASSERT_OK(anyrnn_model_add_tensor(model, "a.bias_hh_l0", &array, &test_error));
    ASSERT_INVALID(anyrnn_model_add_layer(model, "a", &rnn, values, 16, &test_error),
                   "two tensors");
    ASSERT_INVALID(anyrnn_model_add_layer(model, "b", &rnn, values, 12, &test_error),
                   "expected 16");
    ASSERT_INVALID(anyrnn_model_add_layer(model, "b", &rnn, NULL, 0, &test_error), "no tensor");
    rnn.biases = ANYRNN_NO_BIAS;
    ASSERT_INVALID(anyrnn_model_add_layer(model, "a", &rnn, values, 8, &test_error),
                   "'a.bias_hh_l0' has no place");
    ASSERT_INVALID(anyrnn_model_add_text(model, "a", "\xed\xa0\x80", &test_error), "UTF-8");
    assert_null(anyrnn_model_tensor_name(model, 1));
    assert_null(anyrnn_model_text_name(model, 1));
    assert_null(anyrnn_model_layer_name(model, 0));
    anyrnn_model_destroy(model);
}

static int count_files(void)
{
    DIR *list = opendir(".");
    int count = -2;
    while (list && readdir(list))
        count++;
    if (list)
        closedir(list);
    return count;
}

TEST(a_save_replaces_a_file_of_any_name)
{
    static const char name[] = "mod\xc3\xa8le \xe6\xa8\xa1\xe5\x9e\x8b";
    static const char *const texts[] = {"old, with a \r\n and a \x1a", "new"};
    int before = count_files();
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        anyrnn_model *model = model_with_text(texts[i]);
        ASSERT_OK(anyrnn_model_save(model, name, &test_error));
        ASSERT_REFUSED(anyrnn_model_save(model, "none/a", &test_error), ANYRNN_FILE_FAILED,
                       "No such");
        anyrnn_model_destroy(model);
        ASSERT_OK(anyrnn_model_load(name, &model, &test_error));
        assert_string_equal(anyrnn_model_text(model, anyrnn_model_text_name(model, 0)), texts[i]);
        anyrnn_model_destroy(model);
        assert_int_equal(count_files(), before + 1);
    }
    assert_true(ar_is_same_file(name, name));
    assert_false(ar_is_same_file(name, fixture));
    assert_int_equal(ar_unlink(name), 0);
}

#ifndef _WIN32 /* which has no limit on a file's size */
TEST(a_failed_save_leaves_the_old_file_whole)
{
    anyrnn_model *old = model_with_text("old");
    anyrnn_model *new = model_with_text("new, and too long for a disk that is as full as this one");
    ASSERT_OK(anyrnn_model_save(old, "model", &test_error));
    assert_int_equal(chmod("model", 0640) | symlink("model", "link"), 0);
    file_image before = image_of("model");

    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){before.size, usual.rlim_max});
    anyrnn_status status = anyrnn_model_save(new, "link", &test_error);
    setrlimit(RLIMIT_FSIZE, &usual);
    ASSERT_REFUSED(status, ANYRNN_FILE_FAILED, "can't write 'link': File too large");
    file_image after = image_of("model");
    assert_int_equal(after.size, before.size);
    assert_memory_equal(after.bytes, before.bytes, before.size);
    assert_int_equal(count_files(), 2);

    struct stat facts;
    ASSERT_OK(anyrnn_model_save(new, "link", &test_error));
    assert_int_equal(stat("model", &facts) | unlink("link"), 0);
    assert_true((size_t)facts.st_size > before.size && (facts.st_mode & 0777) == 0640);
    anyrnn_model_destroy(old);
    anyrnn_model_destroy(new);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_option_survives_saving),
        cmocka_unit_test(the_file_of_format_1_still_runs),
        cmocka_unit_test(every_truncation_is_named_and_no_changed_byte_crashes),
        cmocka_unit_test(a_damaged_file_gets_its_cause),
        cmocka_unit_test(a_tensor_of_an_unknown_type_is_carried_along),
        cmocka_unit_test(a_refused_layer_adds_nothing),
        cmocka_unit_test(a_save_replaces_a_file_of_any_name),
#ifndef _WIN32
        cmocka_unit_test(a_failed_save_leaves_the_old_file_whole),
#endif
    };
    if (!mkdtemp(folder) || chdir(folder) != 0)
        return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    unlink("model");
    return failures || chdir("..") != 0 || rmdir(folder) != 0;
}
