/* fuzz_npy.c: any bytes as a .npy file. The reader exits on a bad one, so here `die` jumps back
 * instead, and the reader's file and memory come through calls that remember them. */
#include "fuzz.h"

#include "npy.h"
#include "program.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

enum { MOST_BLOCKS = 4 };

static jmp_buf refusal;
static const uint8_t *contents;
static size_t content_bytes;
static FILE *stream;
static void *blocks[MOST_BLOCKS];

static void **find_block(const void *block)
{
    int at = 0;
    while (at < MOST_BLOCKS - 1 && blocks[at] != block)
        at++;
    expect(blocks[at] == block, "a block that the reader holds, and few of them");
    return &blocks[at];
}

/* CMakeLists.txt puts these four in place of the C library's. */
FILE *fuzz_fopen(__attribute__((unused)) const char *path, const char *mode)
{
    return stream = fmemopen((void *)contents, content_bytes, mode);
}

int fuzz_fclose(FILE *file)
{
    stream = NULL;
    return fclose(file);
}

void *fuzz_realloc(void *block, size_t bytes)
{
    void **place = find_block(block);
    return *place = realloc(block, bytes);
}

void fuzz_free(void *block)
{
    *find_block(block) = NULL;
    free(block);
}

void *allocate(size_t count, size_t size)
{
    expect(count <= content_bytes, "no more elements than the file has bytes");
    return *find_block(NULL) = calloc(count, size);
}

void die(int status, const char *format, ...)
{
    char message[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    expect(status == EXIT_FAILURE && strstr(message, "'fuzzed.npy'"), "a refusal of the file");
    longjmp(refusal, 1);
}

void require(anyrnn_status status, const anyrnn_error *error)
{
    expect_ok(status, error);
}

/* The array has no data if the file was refused. */
static npy_array try_reading(anyrnn_type type)
{
    if (setjmp(refusal)) {
        if (stream)
            fuzz_fclose(stream);
        for (int i = 0; i < MOST_BLOCKS; i++)
            fuzz_free(blocks[i]);
        return (npy_array){0};
    }
    npy_array array = read_npy("fuzzed.npy", type);
    *find_block(array.data) = NULL;
    return array;
}

static void compare_readings(npy_array reals, npy_array flags, npy_array wholes)
{
    expect(flags.data && strcmp(npy_shape_text(&reals).text, npy_shape_text(&flags).text) == 0,
           "one shape for any type");
    uint64_t count = 1;
    for (int axis = 0; axis < reals.rank; axis++)
        count *= (uint64_t)reals.sizes[axis];
    bool are_whole = true;
    for (size_t i = 0; i < count; i++) {
        double real = ((double *)reals.data)[i];
        are_whole &= fabs(real) < 0x1p63 && real == trunc(real);
        expect(((uint8_t *)flags.data)[i] == (real != 0), "true for all but 0");
        expect(!wholes.data || (double)((int64_t *)wholes.data)[i] == real, "the same number");
    }
    expect(are_whole == (wholes.data != NULL), "integers from whole numbers alone");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    contents = data;
    content_bytes = size;
    npy_array reals = try_reading(ANYRNN_FLOAT64);
    if (!reals.data)
        return 0;
    npy_array flags = try_reading(ANYRNN_BOOL);
    npy_array wholes = try_reading(ANYRNN_INT64);
    compare_readings(reals, flags, wholes);
    free(reals.data);
    free(flags.data);
    free(wholes.data);
    free(try_reading(ANYRNN_FLOAT16).data);
    return 0;
}
