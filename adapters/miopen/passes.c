/* passes.c: inference, and the three calls of training. */
#include "problem.h"

#include <stdatomic.h>
#include <string.h>
#include <time.h>

/* Changes with the reserve's format. */
#define RESERVE_MARK "anyrnn1"

typedef struct pass {
    problem sizes;
    size_t weight_bytes;
    workspace work;
    reserve kept; /* all NULL for inference */
    reserve_header header;
    anyrnn_call call;
} pass;

/* TensorFlow passes cell states for any cell. */
#define CELL_STATE(run, array) ((run)->sizes.key.mode == miopenLSTM ? (array) : NULL)

static miopenStatus_t check_states(const pass *run, const char *h_name, const tensor *h_descriptor,
                                   const void *h, const char *c_name, const tensor *c_descriptor,
                                   const void *c)
{
    TRY(check_state(&run->sizes, h_name, h_descriptor, h));
    return check_state(&run->sizes, c_name, c_descriptor, CELL_STATE(run, c));
}

#define CHECK_STATES(run, h, c) check_states(run, #h "Desc", h##Desc, h, #c "Desc", c##Desc, c)

/* Needs the layer's key to be final. */
static miopenStatus_t prepare(pass *run, const char *w_name, const tensor *w_descriptor, void *work,
                              size_t work_bytes)
{
    const problem *sizes = &run->sizes;
    TRY(measure_weights(&sizes->key, &run->weight_bytes));
    TRY(check_weights(w_name, w_descriptor, sizes->key.type, run->weight_bytes));
    TRY(divide_workspace(sizes, run->weight_bytes, work, work_bytes, &run->work));
    run->call = (anyrnn_call){.size = sizeof run->call,
                              .steps = sizes->steps,
                              .batch = sizes->batch,
                              .parameters = run->work.parameters,
                              .lengths = sizes->is_ragged ? run->work.lengths : NULL,
                              .layout = sizes->is_ragged && !sizes->is_padded ? ANYRNN_PACKED
                                                                              : ANYRNN_TIME_MAJOR};
    return miopenStatusSuccess;
}

/* Runs forward, unless the tape has this call already, and then backward if there are gradients. */
static anyrnn_status run_on(engine *borrowed, pass *run, const void *w,
                            const anyrnn_gradients *gradients, anyrnn_error *error)
{
    const anyrnn_layer *layer = borrowed->layer;
    anyrnn_status status =
        anyrnn_weights_convert(layer, ANYRNN_MIOPEN, w, run->weight_bytes, ANYRNN_PYTORCH,
                               run->work.parameters, run->weight_bytes, error);
    if (status != ANYRNN_OK)
        return status;
    if (!run->kept.header)
        return anyrnn_layer_forward(layer, &run->call, error);

    run->call.input = run->kept.x;
    run->call.initial_hidden = run->kept.hx;
    run->call.initial_cell = CELL_STATE(run, run->kept.cx);
    run->call.training = true;
    run->call.seed = run->header.seed;
    run->call.tape = borrowed->tape;
    if (borrowed->ticket != run->header.ticket)
        status = anyrnn_layer_forward(layer, &run->call, error);
    if (status == ANYRNN_OK && gradients)
        status = anyrnn_layer_backward(layer, &run->call, gradients, error);
    borrowed->ticket = status == ANYRNN_OK ? run->header.ticket : 0;
    borrowed->reserve = status == ANYRNN_OK && !gradients ? run->kept.header : NULL;
    return status;
}

static miopenStatus_t compute(pass *run, const void *w, const anyrnn_gradients *gradients)
{
    engine *borrowed;
    anyrnn_error error;
    memset(run->work.ticket, 0, sizeof run->header.ticket);
    count_lengths(&run->sizes, run->work.lengths);
    TRY(borrow_engine(&run->sizes.key, run->header.ticket, run->kept.header, &borrowed));
    anyrnn_status status = run_on(borrowed, run, w, gradients, &error);
    return_engine(borrowed);
    return translate(status, &error);
}

/* ---- Forward */

static void copy_or_clear(void *destination, const void *source, size_t bytes)
{
    if (source)
        memcpy(destination, source, bytes);
    else
        memset(destination, 0, bytes);
}

/* The count tells this process's calls apart, and the nanoseconds those of others. */
static uint64_t issue_ticket(void)
{
    static _Atomic uint64_t issued;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_nsec << 34 | (atomic_fetch_add(&issued, 1) + 1);
}

static miopenStatus_t train(pass *run, const rnn_descriptor *rnn, const void *w)
{
    const problem *sizes = &run->sizes;
    run->header = (reserve_header){.mark = RESERVE_MARK,
                                   .ticket = issue_ticket(),
                                   .seed = sizes->key.dropout > 0 ? draw_seed(rnn->dropout) : 0,
                                   .rows_digest = sizes->rows_digest,
                                   .key = sizes->key,
                                   .steps = sizes->steps,
                                   .batch = sizes->batch,
                                   .is_padded = sizes->is_padded};
    memset(run->kept.header, 0, sizeof run->header);
    memcpy(run->kept.x, run->call.input, sizes->input_bytes);
    copy_or_clear(run->kept.hx, run->call.initial_hidden, sizes->state_bytes);
    copy_or_clear(run->kept.cx, run->call.initial_cell, sizes->state_bytes);
    TRY(compute(run, w, NULL));
    memcpy(run->kept.header, &run->header, sizeof run->header);
    return miopenStatusSuccess;
}

static miopenStatus_t forward(bool trains, miopenHandle_t handle, const rnn_descriptor *rnnDesc,
                              int sequenceLen, const miopenTensorDescriptor_t *xDesc, const void *x,
                              const tensor *hxDesc, const void *hx, const tensor *cxDesc,
                              const void *cx, const tensor *wDesc, const void *w,
                              const miopenTensorDescriptor_t *yDesc, void *y, const tensor *hyDesc,
                              void *hy, const tensor *cyDesc, void *cy, void *workSpace,
                              size_t workSpaceNumBytes, void *reserveSpace,
                              size_t reserveSpaceNumBytes)
{
    pass run = {0};
    REQUIRE(x);
    REQUIRE(w);
    REQUIRE(y);
    TRY(read_problem(handle, rnnDesc, sequenceLen, "xDesc", xDesc, &run.sizes));
    TRY(check_output(&run.sizes, "yDesc", yDesc));
    TRY(CHECK_STATES(&run, hx, cx));
    TRY(CHECK_STATES(&run, hy, cy));
    if (trains) {
        TRY(divide_reserve(&run.sizes, reserveSpace, reserveSpaceNumBytes, &run.kept));
        run.sizes.key.dropout = rnnDesc->dropout ? rnnDesc->dropout->rate : 0;
    }
    TRY(prepare(&run, "wDesc", wDesc, workSpace, workSpaceNumBytes));
    run.call.input = x;
    run.call.initial_hidden = hx;
    run.call.initial_cell = CELL_STATE(&run, cx);
    run.call.output = y;
    run.call.final_hidden = hy;
    run.call.final_cell = CELL_STATE(&run, cy);
    return trains ? train(&run, rnnDesc, w) : compute(&run, w, NULL);
}

miopenStatus_t miopenRNNForwardInference(
    miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, int sequenceLen,
    const miopenTensorDescriptor_t *xDesc, const void *x, miopenTensorDescriptor_t hxDesc,
    const void *hx, miopenTensorDescriptor_t cxDesc, const void *cx, miopenTensorDescriptor_t wDesc,
    const void *w, const miopenTensorDescriptor_t *yDesc, void *y, miopenTensorDescriptor_t hyDesc,
    void *hy, miopenTensorDescriptor_t cyDesc, void *cy, void *workSpace, size_t workSpaceNumBytes)
{
    return forward(false, handle, rnnDesc, sequenceLen, xDesc, x, hxDesc, hx, cxDesc, cx, wDesc, w,
                   yDesc, y, hyDesc, hy, cyDesc, cy, workSpace, workSpaceNumBytes, NULL, 0);
}

miopenStatus_t miopenRNNForwardTraining(
    miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, int sequenceLen,
    const miopenTensorDescriptor_t *xDesc, const void *x, miopenTensorDescriptor_t hxDesc,
    const void *hx, miopenTensorDescriptor_t cxDesc, const void *cx, miopenTensorDescriptor_t wDesc,
    const void *w, const miopenTensorDescriptor_t *yDesc, void *y, miopenTensorDescriptor_t hyDesc,
    void *hy, miopenTensorDescriptor_t cyDesc, void *cy, void *workSpace, size_t workSpaceNumBytes,
    void *reserveSpace, size_t reserveSpaceNumBytes)
{
    return forward(true, handle, rnnDesc, sequenceLen, xDesc, x, hxDesc, hx, cxDesc, cx, wDesc, w,
                   yDesc, y, hyDesc, hy, cyDesc, cy, workSpace, workSpaceNumBytes, reserveSpace,
                   reserveSpaceNumBytes);
}

/* ---- Backward */

/* Takes the dropout and the biases from the forward call: PyTorch's descriptor for the backward
 * call has biases whether or not w does. */
static miopenStatus_t open_reserve(pass *run, void *start, size_t bytes)
{
    problem *sizes = &run->sizes;
    const reserve_header *header = &run->header;
    TRY(divide_reserve(sizes, start, bytes, &run->kept));
    memcpy(&run->header, start, sizeof run->header);
    if (memcmp(header->mark, RESERVE_MARK, sizeof header->mark) != 0 || header->ticket == 0)
        return REFUSE("reserveSpace holds no forward call, expected one that "
                      "miopenRNNForwardTraining has filled");
    sizes->key.has_bias = header->key.has_bias;
    sizes->key.dropout = header->key.dropout;
    if (!same_key(&sizes->key, &header->key) || sizes->is_padded != header->is_padded)
        return REFUSE("reserveSpace is from an RNN of another kind, size or padding mode, expected "
                      "the one in rnnDesc");
    if (sizes->steps != header->steps || sizes->batch != header->batch)
        return REFUSE("reserveSpace is from %d steps of %d rows, expected %d of %d", header->steps,
                      header->batch, sizes->steps, sizes->batch);
    if (sizes->rows_digest != header->rows_digest)
        return REFUSE("reserveSpace is from steps with other numbers of rows, expected those of "
                      "this call");
    return miopenStatusSuccess;
}

miopenStatus_t miopenRNNBackwardData(
    miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc, int sequenceLen,
    const miopenTensorDescriptor_t *yDesc, const void *y, const miopenTensorDescriptor_t *dyDesc,
    const void *dy, miopenTensorDescriptor_t dhyDesc, const void *dhy,
    miopenTensorDescriptor_t dcyDesc, const void *dcy, miopenTensorDescriptor_t wDesc,
    const void *w, miopenTensorDescriptor_t hxDesc, const void *hx, miopenTensorDescriptor_t cxDesc,
    const void *cx, const miopenTensorDescriptor_t *dxDesc, void *dx,
    miopenTensorDescriptor_t dhxDesc, void *dhx, miopenTensorDescriptor_t dcxDesc, void *dcx,
    void *workSpace, size_t workSpaceNumBytes, void *reserveSpace, size_t reserveSpaceNumBytes)
{
    pass run = {0};
    (void)yDesc, (void)y; /* MIOpen doesn't read them either */
    REQUIRE(dy);
    REQUIRE(w);
    REQUIRE(dx);
    TRY(read_problem(handle, rnnDesc, sequenceLen, "dxDesc", dxDesc, &run.sizes));
    TRY(check_output(&run.sizes, "dyDesc", dyDesc));
    TRY(CHECK_STATES(&run, dhy, dcy));
    TRY(CHECK_STATES(&run, hx, cx));
    TRY(CHECK_STATES(&run, dhx, dcx));
    TRY(open_reserve(&run, reserveSpace, reserveSpaceNumBytes));
    TRY(prepare(&run, "wDesc", wDesc, workSpace, workSpaceNumBytes));
    anyrnn_gradients gradients = {.size = sizeof gradients,
                                  .output = dy,
                                  .final_hidden = dhy,
                                  .final_cell = CELL_STATE(&run, dcy),
                                  .input = dx,
                                  .initial_hidden = dhx,
                                  .initial_cell = CELL_STATE(&run, dcx),
                                  .parameters = run.work.gradient};
    TRY(compute(&run, w, &gradients));
    memcpy(run.work.ticket, &run.header.ticket, sizeof run.header.ticket);
    return miopenStatusSuccess;
}

miopenStatus_t miopenRNNBackwardWeights(miopenHandle_t handle, miopenRNNDescriptor_t rnnDesc,
                                        int sequenceLen, const miopenTensorDescriptor_t *xDesc,
                                        const void *x, miopenTensorDescriptor_t hxDesc,
                                        const void *hx, const miopenTensorDescriptor_t *yDesc,
                                        const void *y, miopenTensorDescriptor_t dwDesc, void *dw,
                                        void *workSpace, size_t workSpaceNumBytes,
                                        const void *reserveSpace, size_t reserveSpaceNumBytes)
{
    pass run = {0};
    (void)y;
    REQUIRE(x);
    REQUIRE(dw);
    TRY(read_problem(handle, rnnDesc, sequenceLen, "xDesc", xDesc, &run.sizes));
    TRY(check_output(&run.sizes, "yDesc", yDesc));
    TRY(check_state(&run.sizes, "hxDesc", hxDesc, hx));
    TRY(open_reserve(&run, (void *)reserveSpace, reserveSpaceNumBytes));
    if (run.header.key.has_bias != (rnnDesc->bias_mode == miopenRNNwithBias))
        return REFUSE("rnnDesc has biasMode %d, expected %d as in the forward call",
                      (int)rnnDesc->bias_mode, run.header.key.has_bias);
    TRY(prepare(&run, "dwDesc", dwDesc, workSpace, workSpaceNumBytes));
    if (memcmp(run.work.ticket, &run.header.ticket, sizeof run.header.ticket) != 0)
        return REFUSE("workSpace has no gradient for this reserveSpace, expected it as "
                      "miopenRNNBackwardData left it");
    engine *borrowed;
    anyrnn_error error;
    TRY(borrow_engine(&run.sizes.key, 0, NULL, &borrowed));
    anyrnn_status status =
        anyrnn_weights_convert(borrowed->layer, ANYRNN_PYTORCH, run.work.gradient, run.weight_bytes,
                               ANYRNN_MIOPEN, dw, run.weight_bytes, &error);
    return_engine(borrowed);
    return translate(status, &error);
}
