/* node.c: finds a node's tensors, keeps its constants, and answers the runtime's calls. */
#include "node.h"

#include "run.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NOWHERE = -1 };

/* What one run needs to itself. A node keeps as many as have ever run at once. */
typedef struct runner {
    struct runner *next;
    anyrnn_stream *streams[2]; /* with constant weights */
    cell cell;                 /* with others */
} runner;

typedef struct node {
    OrtNodeComputeInfo calls;
    provider *owner;
    char title[256];
    attributes asked;
    int input_places[INPUTS], output_places[OUTPUTS]; /* in the fused node, or NOWHERE */
    tensor constants[INPUTS]; /* `shape` starts an allocation that holds the data too */
    cell frozen;              /* has no layer unless all weights are constant */
    pthread_mutex_t lock;
    runner *idle;
} node;

static OrtStatus *view_tensor(const OrtValue *value, tensor *view)
{
    TRY(ort.GetTensorElementTypeAndShapeDataReference(value, &view->type, &view->shape,
                                                      &view->rank));
    return ort.GetTensorData(value, &view->data);
}

/* The runtime's message names only the fused node, which is in no model. */
static OrtStatus *name_the_node(const node *self, OrtStatus *status)
{
    if (!status)
        return NULL;
    OrtStatus *named =
        failure(ort.GetErrorCode(status), "%s: %s", self->title, ort.GetErrorMessage(status));
    ort.ReleaseStatus(status);
    return named;
}

/* ---- Running */

static OrtStatus *fetch_inputs(const node *self, const OrtKernelContext *context, job *run)
{
    for (int i = 0; i < INPUTS; i++) {
        run->inputs[i] = self->constants[i];
        if (self->input_places[i] == NOWHERE)
            continue;
        const OrtValue *value;
        TRY(ort.KernelContext_GetInput(context, (size_t)self->input_places[i], &value));
        TRY(view_tensor(value, &run->inputs[i]));
    }
    return NULL;
}

static OrtStatus *allocate_outputs(const node *self, OrtKernelContext *context, job *run)
{
    for (int i = 0; i < OUTPUTS; i++) {
        if (self->output_places[i] == NOWHERE)
            continue;
        int64_t shape[MOST_RANK];
        size_t rank =
            output_shape(run->asked, i, run->steps, run->batch, run->cell->widths.hidden, shape);
        OrtValue *value;
        TRY(ort.KernelContext_GetOutput(context, (size_t)self->output_places[i], shape, rank,
                                        &value));
        TRY(ort.GetTensorMutableData(value, &run->outputs[i]));
    }
    return NULL;
}

/* Weights that come with each run may change their sizes too. */
static OrtStatus *load_weights(const node *self, const tensor *inputs, cell *own)
{
    widths sizes;
    TRY(measure_weights(&self->asked, inputs, &sizes));
    if (sizes.input != own->widths.input || sizes.hidden != own->widths.hidden) {
        release_cell(own);
        OrtStatus *status = create_cell(self->owner->device, &self->asked, &sizes, inputs, own);
        if (!status && self->owner->is_on_cpu)
            status = compile_in_place(self->owner->device, &self->asked, own);
        if (status) {
            release_cell(own);
            return status;
        }
    }
    gather_weights(own, inputs);
    return NULL;
}

static OrtStatus *compute_with(const node *self, runner *own, OrtKernelContext *context)
{
    job run = {.asked = &self->asked, .cell = self->frozen.layer ? &self->frozen : &own->cell};
    TRY(fetch_inputs(self, context, &run));
    if (!self->frozen.layer)
        TRY(load_weights(self, run.inputs, &own->cell));
    TRY(measure_sequences(run.asked, &run.cell->widths, run.inputs, &run.steps, &run.batch));
    TRY(allocate_outputs(self, context, &run));
    if (prefers_streams(&run))
        return run_streams(&run, own->streams, self->owner->logs);
    lend_threads(&self->owner->threads, context);
    return run_layer(&run);
}

static OrtStatus *compute(OrtNodeComputeInfo *calls, void *state, OrtKernelContext *context)
{
    (void)state;
    node *self = (node *)calls;
    pthread_mutex_lock(&self->lock);
    runner *own = self->idle;
    self->idle = own ? own->next : NULL;
    pthread_mutex_unlock(&self->lock);
    if (!own)
        own = calloc(1, sizeof *own);
    if (!own)
        return name_the_node(self, NO_MEMORY("a run"));

    OrtStatus *status = compute_with(self, own, context);

    pthread_mutex_lock(&self->lock);
    own->next = self->idle;
    self->idle = own;
    pthread_mutex_unlock(&self->lock);
    return name_the_node(self, status);
}

static OrtStatus *create_no_state(OrtNodeComputeInfo *calls, OrtNodeComputeContext *context,
                                  void **state)
{
    (void)calls, (void)context;
    *state = NULL;
    return NULL;
}

static void release_no_state(OrtNodeComputeInfo *calls, void *state)
{
    (void)calls, (void)state;
}

/* ---- Setting up. A fused node has no absent or constant inputs, no unused outputs and no value
 * twice, so its values are found by name. */

/* Absent ones are NULL. The runtime has checked that a node has no more than these. */
typedef struct values {
    const OrtValueInfo *inputs[INPUTS], *outputs[OUTPUTS];
} values;

static OrtStatus *list_values(const OrtNode *of, values *listed)
{
    *listed = (values){0};
    TRY(ort.Node_GetInputs(of, listed->inputs, INPUTS));
    return ort.Node_GetOutputs(of, listed->outputs, OUTPUTS);
}

static OrtStatus *find_place(const OrtValueInfo *wanted, const OrtValueInfo *const *list, int count,
                             int *place)
{
    *place = NOWHERE;
    for (int i = 0; wanted && i < count && list[i]; i++) {
        const char *wanted_name, *name;
        TRY(ort.GetValueInfoName(wanted, &wanted_name));
        TRY(ort.GetValueInfoName(list[i], &name));
        if (strcmp(name, wanted_name) == 0)
            *place = i;
    }
    return NULL;
}

static OrtStatus *find_constant(const OrtValueInfo *input, const OrtValue **constant)
{
    bool is_constant = false;
    *constant = NULL;
    if (input)
        TRY(ort.ValueInfo_IsConstantInitializer(input, &is_constant));
    return is_constant ? ort.ValueInfo_GetInitializerValue(input, constant) : NULL;
}

static OrtStatus *keep_constant(const OrtValue *value, tensor *kept)
{
    tensor view;
    size_t bytes;
    TRY(view_tensor(value, &view));
    TRY(ort.GetTensorSizeInBytes(value, &bytes));
    int64_t *copy = malloc((view.rank + 1) * sizeof *copy + bytes);
    if (!copy)
        return NO_MEMORY("a constant");
    for (size_t i = 0; i < view.rank; i++)
        copy[i] = view.shape[i];
    if (bytes)
        memcpy(copy + view.rank, view.data, bytes);
    *kept = (tensor){view.type, view.rank, copy, copy + view.rank};
    return NULL;
}

static bool is_weight(int input)
{
    return input == IN_W || input == IN_R || input == IN_B || input == IN_P;
}

static OrtStatus *freeze_weights(node *self, const OrtValue *const *constants)
{
    tensor weights[INPUTS] = {0};
    for (int i = 0; i < INPUTS; i++)
        if (constants[i] && is_weight(i))
            TRY(view_tensor(constants[i], &weights[i]));
    widths sizes;
    TRY(measure_weights(&self->asked, weights, &sizes));
    TRY(create_cell(self->owner->device, &self->asked, &sizes, weights, &self->frozen));
    bool for_streams = self->owner->is_on_cpu && may_stream(&self->frozen, &self->asked);
    return freeze_cell(&self->frozen, &self->asked, weights, for_streams);
}

static OrtStatus *bind_inputs(node *self, const values *original, const values *fused)
{
    const OrtValue *constants[INPUTS];
    bool can_freeze = true;
    for (int i = 0; i < INPUTS; i++) {
        TRY(find_constant(original->inputs[i], &constants[i]));
        const OrtValueInfo *variable = constants[i] ? NULL : original->inputs[i];
        TRY(find_place(variable, fused->inputs, INPUTS, &self->input_places[i]));
        if (variable && self->input_places[i] == NOWHERE)
            return failure(ORT_FAIL, "input %d is neither constant nor passed by the runtime", i);
        can_freeze &= !(variable && is_weight(i));
    }
    for (int i = 0; i < INPUTS; i++)
        if (constants[i] && !(can_freeze && is_weight(i)))
            TRY(keep_constant(constants[i], &self->constants[i]));
    return can_freeze ? freeze_weights(self, constants) : NULL;
}

static OrtStatus *set_up(node *self, const OrtNode *original, const OrtNode *fused)
{
    const char *operator_name, *name;
    TRY(ort.Node_GetOperatorType(original, &operator_name));
    TRY(ort.Node_GetName(original, &name));
    snprintf(self->title, sizeof self->title, "%s node '%.200s'", operator_name, name);
    TRY(read_attributes(original, &self->asked));
    values before, after;
    TRY(list_values(original, &before));
    TRY(list_values(fused, &after));
    for (int i = 0; i < OUTPUTS; i++)
        TRY(find_place(before.outputs[i], after.outputs, OUTPUTS, &self->output_places[i]));
    return bind_inputs(self, &before, &after);
}

OrtStatus *create_node(provider *owner, const OrtNode *original, const OrtNode *fused,
                       OrtNodeComputeInfo **made)
{
    node *self = malloc(sizeof *self);
    *made = (OrtNodeComputeInfo *)self;
    if (!self)
        return NO_MEMORY("a node");
    *self = (node){.calls = {ORT_VERSION, create_no_state, compute, release_no_state},
                   .owner = owner,
                   .lock = PTHREAD_MUTEX_INITIALIZER};
    return name_the_node(self, set_up(self, original, fused));
}

void destroy_node(OrtNodeComputeInfo *made)
{
    node *self = (node *)made;
    while (self->idle) {
        runner *own = self->idle;
        self->idle = own->next;
        anyrnn_stream_destroy(own->streams[0]);
        anyrnn_stream_destroy(own->streams[1]);
        release_cell(&own->cell);
        free(own);
    }
    for (int i = 0; i < INPUTS; i++)
        free((void *)self->constants[i].shape);
    release_cell(&self->frozen);
    pthread_mutex_destroy(&self->lock);
    free(self);
}
