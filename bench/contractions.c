/* contractions.c: times Tile's products and convolutions on $ANYRNN_DEVICE, each beside one plain
 * matrix product of as many multiply-adds. That is the very node that anyrnn_matmul makes.
 *
 *   contractions [NAME...]
 */
#include "timing.h"

#include <anyrnn/anyrnn.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_RANK = 4, ROUNDS = 5, GPU_BATCH_FACTOR = 8, GPU_QUEUED_CALLS = 10 };

/* Which operands have the batch as their first axis. A GPU gets a larger one. */
typedef enum batching {
    A_ALONE,
    BOTH,
    BOTH_SUMMED /* it is the depth of the plain product, not its rows */
} batching;

typedef struct problem {
    const char *name, *source;
    int64_t a[MOST_RANK], b[MOST_RANK];
    int64_t rows, depth, columns; /* of the plain product */
    batching batch;
} problem;

#define MATMUL "function (A[M, K], B[K, N]) -> (C) { C[m, n : M, N] = +(A[m, k] * B[k, n]); }"
#define A_TRANSPOSED "function (A[K, M], B[K, N]) -> (C) { C[m, n : M, N] = +(A[k, m] * B[k, n]); }"
#define B_TRANSPOSED "function (A[M, K], B[N, K]) -> (C) { C[m, n : M, N] = +(A[m, k] * B[n, k]); }"
#define BATCHED                                                                                    \
    "function (A[G, M, K], B[G, K, N]) -> (C) {"                                                   \
    "  C[g, m, n : G, M, N] = +(A[g, m, k] * B[g, k, n]); }"
#define ATTENTION                                                                                  \
    "function (Q[G, T, D], K[G, S, D]) -> (C) {"                                                   \
    "  C[g, t, s : G, T, S] = +(Q[g, t, d] * K[g, s, d]); }"
#define CONVOLUTION_1D                                                                             \
    "function (X[N, T, I], K[5, I, O]) -> (Y) {"                                                   \
    "  Y[n, t, o : N, T, O] = +(X[n, t + k - 2, c] * K[k, c, o]); }"
#define CONVOLUTION(stride)                                                                        \
    "function (X[N, H, W, I], K[3, 3, I, O]) -> (Y) {"                                             \
    "  Y[n, h, w, o : N, H / " stride ", W / " stride ", O] ="                                     \
    "    +(X[n, " stride "*h + i - 1, " stride "*w + j - 1, c] * K[i, j, c, o]); }"
#define CHANNELS_FIRST                                                                             \
    "function (X[N, I, H, W], K[O, I, 3, 3]) -> (Y) {"                                             \
    "  Y[n, o, h, w : N, O, H, W] = +(X[n, c, h + i - 1, w + j - 1] * K[o, c, i, j]); }"

static const problem problems[] = {
    {"transposed", A_TRANSPOSED, {1024, 512}, {1024, 512}, 512, 1024, 512, BOTH_SUMMED},
    {"large", MATMUL, {512, 4096}, {4096, 4096}, 512, 4096, 4096, A_ALONE},
    {"large-at", A_TRANSPOSED, {512, 4096}, {512, 4096}, 4096, 512, 4096, BOTH_SUMMED},
    {"large-bt", B_TRANSPOSED, {512, 4096}, {4096, 4096}, 512, 4096, 4096, A_ALONE},
    {"batched", BATCHED, {16, 256, 256}, {16, 256, 256}, 4096, 256, 256, BOTH},
    {"attention", ATTENTION, {32, 200, 128}, {32, 200, 128}, 6400, 128, 200, BOTH},
    {"conv1d", CONVOLUTION_1D, {16, 200, 256}, {5, 256, 256}, 3200, 1280, 256, A_ALONE},
    {"conv64", CONVOLUTION("1"), {4, 56, 56, 64}, {3, 3, 64, 64}, 12544, 576, 64, A_ALONE},
    {"conv256", CONVOLUTION("1"), {16, 14, 14, 256}, {3, 3, 256, 256}, 3136, 2304, 256, A_ALONE},
    {"strided", CONVOLUTION("2"), {16, 28, 28, 128}, {3, 3, 128, 256}, 3136, 1152, 256, A_ALONE},
    {"planar", CHANNELS_FIRST, {8, 128, 28, 28}, {128, 128, 3, 3}, 6272, 1152, 128, A_ALONE},
};

static anyrnn_error error;

static void require(anyrnn_status status)
{
    if (status == ANYRNN_OK)
        return;
    fprintf(stderr, "contractions: %s\n", error.message);
    exit(EXIT_FAILURE);
}

typedef struct contender {
    anyrnn_invoker *invoker;
    anyrnn_tensor *signal; /* reading it waits for the device */
    int queued_calls;
    double seconds;
} contender;

static void bind_new_tensor(anyrnn_device *device, anyrnn_invoker *invoker, const char *name,
                            anyrnn_array array)
{
    size_t count = 1;
    for (int axis = 0; axis < array.rank; axis++)
        count *= (size_t)array.sizes[axis];
    anyrnn_tensor *tensor = NULL;
    require(anyrnn_tensor_create(device, &array, &tensor, &error));
    require(anyrnn_tensor_map(tensor, ANYRNN_OVERWRITE, &array, &error));
    fill_uniform(array.data, count, 1);
    require(anyrnn_tensor_unmap(tensor, &error));
    require(anyrnn_invoker_bind(invoker, name, tensor, &error));
    anyrnn_tensor_destroy(tensor);
}

static contender new_contender(anyrnn_device *device, const char *text,
                               const int64_t *const *shapes)
{
    contender made = {.queued_calls = 1, .seconds = 1e9};
    anyrnn_function *function = NULL;
    require(anyrnn_function_parse(&(anyrnn_source){sizeof(anyrnn_source), .text = text}, &function,
                                  &error));
    require(anyrnn_invoker_create(device, function, &made.invoker, &error));
    anyrnn_array array = {.size = sizeof array};
    require(anyrnn_tensor_create(device, &array, &made.signal, &error));
    for (int i = 0; i < 2; i++) {
        array.sizes = shapes[i];
        for (array.rank = 0; array.rank < MOST_RANK && shapes[i][array.rank] > 0;)
            array.rank++;
        bind_new_tensor(device, made.invoker, anyrnn_function_input(function, i), array);
    }
    const char *output = anyrnn_function_output(function, 0);
    require(anyrnn_invoker_describe(made.invoker, output, &array, &error));
    bind_new_tensor(device, made.invoker, output, array);
    anyrnn_function_destroy(function);
    return made;
}

static void run_and_wait(void *context)
{
    contender *timed = context;
    anyrnn_array mapped = {.size = sizeof mapped};
    for (int i = 0; i < timed->queued_calls; i++)
        require(anyrnn_invoker_run(timed->invoker, &error));
    require(anyrnn_tensor_map(timed->signal, ANYRNN_READ, &mapped, &error));
    require(anyrnn_tensor_unmap(timed->signal, &error));
}

/* The two take turns, and each keeps its best median. */
static void compare(anyrnn_device *device, problem of, bool is_gpu)
{
    int64_t factor = is_gpu ? GPU_BATCH_FACTOR : 1;
    of.a[0] *= factor;
    of.b[0] *= of.batch != A_ALONE ? factor : 1;
    *(of.batch == BOTH_SUMMED ? &of.depth : &of.rows) *= factor;
    const int64_t plain[2][MOST_RANK] = {{of.rows, of.depth}, {of.depth, of.columns}};
    contender both[] = {new_contender(device, of.source, (const int64_t *[]){of.a, of.b}),
                        new_contender(device, MATMUL, (const int64_t *[]){plain[0], plain[1]})};
    for (int turn = 0; turn < 2 * ROUNDS; turn++) {
        contender *timed = &both[turn % 2];
        timed->queued_calls = is_gpu ? GPU_QUEUED_CALLS : 1;
        double seconds =
            median_call_seconds(run_and_wait, timed, is_gpu ? 0.02 : 0.1) / timed->queued_calls;
        timed->seconds = seconds < timed->seconds ? seconds : timed->seconds;
    }
    printf("%-10s %9.0f us   plain %9.0f us   %.2fx\n", of.name, both[0].seconds * 1e6,
           both[1].seconds * 1e6, both[0].seconds / both[1].seconds);
    for (int i = 0; i < 2; i++) {
        anyrnn_invoker_destroy(both[i].invoker);
        anyrnn_tensor_destroy(both[i].signal);
    }
}

int main(int count, char **words)
{
    anyrnn_device *device = NULL;
    anyrnn_device_info info = {.size = sizeof info};
    require(anyrnn_device_open(NULL, &device, &error));
    require(anyrnn_device_describe(device, &info, &error));
    printf("%s: %s\n", info.name, info.description);
    for (size_t p = 0; p < sizeof problems / sizeof *problems; p++) {
        bool is_wanted = count == 1;
        for (int w = 1; w < count; w++)
            is_wanted |= strcmp(words[w], problems[p].name) == 0;
        if (is_wanted)
            compare(device, problems[p], strcmp(info.name, "cpu") != 0);
    }
    anyrnn_device_close(device);
    return 0;
}
