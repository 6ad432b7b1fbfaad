/* problem.c: checks a call's descriptors, and sizes and divides its spaces. */
#include "problem.h"

enum { LINE = 64 }; /* parts start at multiples of this, to keep the alignment of their space */

#define FNV_PRIME 0x100000001b3

static size_t round_up(size_t bytes)
{
    return (bytes + LINE - 1) / LINE * LINE;
}

static miopenStatus_t check_step(const problem *of, label which, const tensor *given, int64_t width,
                                 const char *axes)
{
    int64_t sizes[] = {of->x[which.step]->sizes[0], width};
    return check_tensor(which, given, dense_tensor(of->key.type, 2, sizes), axes);
}

miopenStatus_t read_problem(miopenHandle_t handle, const rnn_descriptor *rnn, int steps,
                            const char *name, const miopenTensorDescriptor_t *x, problem *read)
{
    REQUIRE(handle);
    TRY(check_range("sequenceLen", steps, 1, INT32_MAX));
    REQUIRE_NAMED(name, x);
    *read = (problem){.x = x, .steps = steps};
    TRY(make_key(rnn, (label){name, true, 0}, x[0], &read->key));
    int64_t tokens = 0;
    for (int step = 0; step < steps; step++) {
        label which = {name, true, step};
        TRY(check_type(which, x[step], rnn->type));
        TRY(check_step(read, which, x[step], read->key.input_size, "rows, input size"));
        if (step > 0 && x[step]->sizes[0] > x[step - 1]->sizes[0])
            return REFUSE("%s[%d] has %" PRId64 " rows, expected at most the %" PRId64
                          " of the step before",
                          name, step, x[step]->sizes[0], x[step - 1]->sizes[0]);
        tokens += x[step]->sizes[0];
        read->rows_digest = (read->rows_digest ^ (uint64_t)x[step]->sizes[0]) * FNV_PRIME;
    }
    read->batch = (int)x[0]->sizes[0];
    read->is_ragged = tokens < (int64_t)steps * read->batch;
    read->is_padded = rnn->padding == miopenRNNIOWithPadding;
    int64_t rows = read->is_padded ? (int64_t)steps * read->batch : tokens;
    int64_t state_rows = (int64_t)rnn->layers * read->key.directions * read->batch;
    if (rows > MOST_ELEMENTS / read->key.input_size ||
        state_rows > MOST_ELEMENTS / rnn->hidden_size)
        return REFUSE("%s has %d steps of %d rows, expected an input and states of at most 2^56 "
                      "elements",
                      name, steps, read->batch);
    read->input_bytes = (size_t)(rows * read->key.input_size) * type_bytes(rnn->type);
    read->state_bytes = (size_t)(state_rows * rnn->hidden_size) * type_bytes(rnn->type);
    return miopenStatusSuccess;
}

miopenStatus_t check_output(const problem *of, const char *name, const miopenTensorDescriptor_t *y)
{
    REQUIRE_NAMED(name, y);
    for (int step = 0; step < of->steps; step++)
        TRY(check_step(of, (label){name, true, step}, y[step],
                       (int64_t)of->key.directions * of->key.hidden_size,
                       "the input's rows, directions * hidden size"));
    return miopenStatusSuccess;
}

miopenStatus_t check_state(const problem *of, const char *name, const tensor *state, bool used)
{
    REQUIRE_NAMED(name, state);
    int64_t sizes[] = {(int64_t)of->key.layers * of->key.directions, of->batch,
                       of->key.hidden_size};
    return used ? check_tensor(LABEL(name), state, dense_tensor(of->key.type, 3, sizes),
                               "layers * directions, batch, hidden size")
                : miopenStatusSuccess;
}

/* ---- The spaces */

static size_t workspace_bytes(const problem *of, size_t weight_bytes)
{
    size_t lengths_bytes = ((size_t)of->batch + 1) * sizeof(int64_t); /* with room to align them */
    return LINE + 2 * round_up(weight_bytes) + round_up(lengths_bytes);
}

/* The same with and without biases: PyTorch goes backward with a descriptor that has them. */
static size_t reserve_bytes(const problem *of)
{
    return round_up(sizeof(reserve_header)) + round_up(of->input_bytes) +
           2 * round_up(of->state_bytes);
}

static miopenStatus_t check_space(const problem *of, const char *name, const void *start,
                                  size_t given, size_t needed)
{
    if (given < needed)
        return FAIL(miopenStatusUnknownError, "%sNumBytes is %zu, expected at least %zu", name,
                    given, needed);
    REQUIRE_NAMED(name, start);
    if ((uintptr_t)start % type_bytes(of->key.type))
        return REFUSE("%s is %p, expected a multiple of %zu", name, start,
                      type_bytes(of->key.type));
    return miopenStatusSuccess;
}

void count_lengths(const problem *of, int64_t *lengths)
{
    int64_t row = 0;
    for (int step = of->steps - 1; step >= 0; step--)
        for (; row < of->x[step]->sizes[0]; row++)
            lengths[row] = step + 1;
}

miopenStatus_t divide_workspace(const problem *of, size_t weight_bytes, void *start, size_t bytes,
                                workspace *parts)
{
    TRY(check_space(of, "workSpace", start, bytes, workspace_bytes(of, weight_bytes)));
    char *gradient = (char *)start + LINE;
    char *parameters = gradient + round_up(weight_bytes);
    char *lengths = parameters + round_up(weight_bytes);
    lengths += -(uintptr_t)lengths % sizeof(int64_t);
    *parts = (workspace){start, gradient, parameters, (int64_t *)lengths};
    return miopenStatusSuccess;
}

miopenStatus_t divide_reserve(const problem *of, void *start, size_t bytes, reserve *parts)
{
    TRY(check_space(of, "reserveSpace", start, bytes, reserve_bytes(of)));
    char *x = (char *)start + round_up(sizeof(reserve_header));
    char *hx = x + round_up(of->input_bytes);
    *parts = (reserve){start, x, hx, hx + round_up(of->state_bytes)};
    return miopenStatusSuccess;
}

miopenStatus_t miopenGetRNNWorkspaceSize(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                         int sequenceLen, const miopenTensorDescriptor_t *xDesc,
                                         size_t *numBytes)
{
    REQUIRE(numBytes);
    problem read;
    size_t weight_bytes;
    TRY(read_problem(handle, rnnDesc, sequenceLen, "xDesc", xDesc, &read));
    TRY(measure_weights(&read.key, &weight_bytes));
    *numBytes = workspace_bytes(&read, weight_bytes);
    return miopenStatusSuccess;
}

miopenStatus_t miopenGetRNNTrainingReserveSize(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                               int sequenceLen,
                                               const miopenTensorDescriptor_t *xDesc,
                                               size_t *numBytes)
{
    REQUIRE(numBytes);
    problem read;
    TRY(read_problem(handle, rnnDesc, sequenceLen, "xDesc", xDesc, &read));
    *numBytes = reserve_bytes(&read);
    return miopenStatusSuccess;
}

miopenStatus_t miopenGetRNNInputTensorSize(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                           int seqLen, miopenTensorDescriptor_t *xDesc,
                                           size_t *numBytes)
{
    REQUIRE(numBytes);
    problem read;
    TRY(read_problem(handle, rnnDesc, seqLen, "xDesc", xDesc, &read));
    *numBytes = read.input_bytes;
    return miopenStatusSuccess;
}

miopenStatus_t miopenGetRNNHiddenTensorSize(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                            int seqLen, miopenTensorDescriptor_t *xDesc,
                                            size_t *numBytes)
{
    REQUIRE(numBytes);
    problem read;
    TRY(read_problem(handle, rnnDesc, seqLen, "xDesc", xDesc, &read));
    *numBytes = read.state_bytes;
    return miopenStatusSuccess;
}
