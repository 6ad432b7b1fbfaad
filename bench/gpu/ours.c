/* ours.c: anyrnn as a contender: a layer or the layer-norm graph, launched on device arrays. */
#include "contender.h"

#include "failure.h"
#include "layernorm_lstm.h"
#include "options.h"
#include "program.h"

#include <stdlib.h>

enum { VARIABLES = LAYERNORM_LSTM_VARIABLES, MOST_LOANS = 16 };

typedef struct ours {
    const problem *posed;
    anyrnn_error error;
    anyrnn_report report;
    anyrnn_launch launch;
    anyrnn_tape *tape; /* NULL for inference */

    /* Each call is lent the memory of the last one, so a capture allocates nothing. */
    array loans[MOST_LOANS];
    int loan_count;

    /* Either a layer... */
    anyrnn_layer *layer;
    anyrnn_call call;
    anyrnn_gradients gradients;

    /* ...or a program, with the lists of layernorm_lstm.h. */
    anyrnn_program *program;
    anyrnn_run run, resume;
    int64_t dimensions[2];
    const void *inputs[2];
    void *variables[VARIABLES], *outputs[1], *deferred[1 + VARIABLES];
} ours;

static bool succeeded(const ours *self, anyrnn_status status)
{
    return status == ANYRNN_OK || fail("%s", self->error.message);
}

/* Devices stay open, as they would in an application. NULL on failure. */
static anyrnn_device *device_for(ours *self, const char *schedules)
{
    static struct {
        const char *schedules;
        anyrnn_device *devices[2]; /* without and with TF32 */
    } opened[MOST_SCHEDULE_LISTS];
    static int count;
    int index = 0;
    while (index < count && opened[index].schedules != schedules)
        index++;
    if (index == count)
        opened[count++].schedules = schedules;

    bool tf32 = self->posed->precision->tf32;
    anyrnn_device **device = &opened[index].devices[tf32];
    anyrnn_device_options options = {
        .size = sizeof options, .name = "cuda", .schedules = schedules, .tf32 = tf32};
    if (!*device && !succeeded(self, anyrnn_device_open(&options, device, &self->error)))
        return NULL;
    return *device;
}

static void *lend(void *context, int64_t bytes, bool for_tape)
{
    (void)for_tape;
    ours *self = context;
    if (self->loan_count == MOST_LOANS)
        return NULL;
    array *loan = &self->loans[self->loan_count++];
    if (!loan->data || loan->bytes < bytes)
        *loan = (array){gpu_allocate(bytes ? bytes : 1, POISON), bytes};
    return loan->data;
}

static bool freeze(ours *self)
{
    array parameters = self->posed->parameters;
    void *on_host = allocate(parameters.bytes, 1);
    gpu_copy(on_host, parameters.data, parameters.bytes);
    gpu_wait();
    anyrnn_status status = anyrnn_layer_freeze(self->layer, on_host, &self->error);
    free(on_host);
    return succeeded(self, status);
}

static void describe_layer_call(ours *self)
{
    const problem *posed = self->posed;
    const shape *of = posed->shape;
    self->call = (anyrnn_call){
        .size = sizeof self->call,
        .steps = of->steps,
        .batch = of->batch,
        .input = posed->input.data,
        .output = posed->output.data,
        .parameters = of->training ? posed->parameters.data : NULL,
        .final_hidden = posed->final_hidden.data,
        .final_cell = posed->final_cell.data,
        .lengths = of->ragged ? posed->lengths : NULL,
        .layout = of->ragged ? ANYRNN_PACKED : ANYRNN_TIME_MAJOR,
        .training = of->training,
        .tape = self->tape,
        .launch = &self->launch,
    };
    self->gradients = (anyrnn_gradients){
        .size = sizeof self->gradients,
        .output = posed->output_gradient.data,
        .input = posed->input_gradient.data,
        .parameters = posed->parameter_gradients.data,
    };
}

static bool create_layer(ours *self, anyrnn_device *device)
{
    const shape *of = self->posed->shape;
    anyrnn_error *error = &self->error;
    anyrnn_layer_options options = {
        .size = sizeof options,
        .cell = of->kind->cell,
        .type = self->posed->precision->type,
        .input_size = of->input,
        .hidden_size = of->hidden,
        .layers = (int32_t)of->layers,
        .direction = of->directions == 2 ? ANYRNN_BIDIRECTIONAL : ANYRNN_FORWARD,
    };
    describe_layer_call(self);
    return succeeded(self, anyrnn_layer_create(device, &options, &self->layer, error)) &&
           (of->training || freeze(self)) &&
           succeeded(self, anyrnn_layer_explain(self->layer, &self->call, &self->report, error));
}

static bool call_layer(void *state)
{
    ours *self = state;
    self->loan_count = 0;
    anyrnn_status status = anyrnn_layer_forward(self->layer, &self->call, &self->error);
    if (status == ANYRNN_OK && self->tape)
        status = anyrnn_layer_backward(self->layer, &self->call, &self->gradients, &self->error);
    return succeeded(self, status);
}

static void describe_program_run(ours *self)
{
    const problem *posed = self->posed;
    self->dimensions[0] = posed->shape->steps;
    self->dimensions[1] = posed->shape->batch;
    self->inputs[0] = posed->input.data;
    self->inputs[1] = posed->output_gradient.data;
    self->outputs[0] = posed->output.data;
    self->deferred[0] = posed->input_gradient.data;
    for (int i = 0; i < VARIABLES; i++) {
        self->variables[i] = problem_parameter(posed, posed->parameters, i).data;
        if (self->tape)
            self->deferred[1 + i] = problem_parameter(posed, posed->parameter_gradients, i).data;
    }
    self->resume = self->run = (anyrnn_run){
        .size = sizeof self->run,
        .dimensions = self->dimensions,
        .inputs = self->inputs,
        .variables = self->variables,
        .outputs = self->outputs,
        .tape = self->tape,
        .launch = &self->launch,
    };
    self->resume.outputs = self->deferred;
}

static bool create_program(ours *self, anyrnn_device *device)
{
    const shape *of = self->posed->shape;
    describe_program_run(self);
    anyrnn_status status =
        layernorm_lstm_compile(device, self->posed->precision->type, of->input, of->hidden,
                               of->training, &self->program, &self->error);
    if (status == ANYRNN_OK)
        status = anyrnn_program_explain(self->program, &self->run, &self->report, &self->error);
    return succeeded(self, status);
}

static bool call_program(void *state)
{
    ours *self = state;
    self->loan_count = 0;
    anyrnn_status status = anyrnn_program_run(self->program, &self->run, &self->error);
    if (status == ANYRNN_OK && self->tape)
        status = anyrnn_program_resume(self->program, &self->resume, &self->error);
    return succeeded(self, status);
}

static void collect(void *state)
{
    (void)state;
}

/* The report's figures, unless a call asked for more. */
static int64_t working_bytes(const void *state)
{
    const ours *self = state;
    int64_t lent = 0;
    for (int i = 0; i < self->loan_count; i++)
        lent += self->loans[i].bytes;
    int64_t kept = self->report.tape_bytes;
    return self->report.scratch_bytes + (lent > kept ? lent : kept);
}

static void destroy(void *state)
{
    ours *self = state;
    anyrnn_layer_destroy(self->layer);
    anyrnn_program_destroy(self->program);
    anyrnn_tape_destroy(self->tape);
    free(self);
}

bool our_contender(const problem *posed, const char *schedules, contender *made)
{
    bool normed = posed->shape->kind->normed;
    ours *self = allocate(1, sizeof *self);
    *made = (contender){self, normed ? call_program : call_layer, collect, working_bytes, destroy};
    self->posed = posed;
    self->report.size = sizeof self->report;
    self->launch = (anyrnn_launch){
        .size = sizeof self->launch, .stream = gpu_stream(), .allocate = lend, .context = self};
    if (posed->shape->training && !succeeded(self, anyrnn_tape_create(&self->tape, &self->error)))
        return false;
    anyrnn_device *device = device_for(self, schedules);
    if (!device || !(normed ? create_program : create_layer)(self, device))
        return false;
    self->launch.workspace_bytes = self->report.scratch_bytes;
    self->launch.workspace = gpu_allocate(self->report.scratch_bytes, POISON);
    return true;
}
