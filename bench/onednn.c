/* onednn.c: times a shape on oneDNN, through its C API. $OMP_NUM_THREADS sets the threads.
 *
 *   onednn CELL INPUT HIDDEN LAYERS DIRECTIONS STEPS BATCH infer|carry|train SECONDS
 *
 * With 0 seconds it makes two calls and writes out its arrays instead, for onednn_peer.py to check.
 * oneDNN chooses the weights' layouts. The weights are reordered into them once for inference and
 * on each call for training; their gradients stay in oneDNN's layout, at no cost.
 */
#include "timing.h"

#include <dnnl.h>
#include <dnnl_debug.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(call) require(call, __LINE__)

enum { WEIGHTS_IH, WEIGHTS_HH, BIAS, PARAMETERS };
enum { HIDDEN, CELL, STATES };
enum { MOST_STAGES = 8, MOST_ARGUMENTS = 20 };

static const int parameter_ids[] = {DNNL_ARG_WEIGHTS_LAYER, DNNL_ARG_WEIGHTS_ITER, DNNL_ARG_BIAS};
static const int gradient_ids[] = {DNNL_ARG_DIFF_WEIGHTS_LAYER, DNNL_ARG_DIFF_WEIGHTS_ITER,
                                   DNNL_ARG_DIFF_BIAS};

/* A primitive with its arguments. */
typedef struct task {
    dnnl_primitive_desc_t plan;
    dnnl_primitive_t primitive;
    dnnl_exec_arg_t arguments[MOST_ARGUMENTS];
    int argument_count;
} task;

/* A recurrent primitive, after the reorders that give it its weights. */
typedef struct pass {
    task reorders[PARAMETERS], main;
} pass;

/* As many layers as one primitive can take. */
typedef struct stage {
    dnnl_memory_t x, y, dx, dy, workspace;
    dnnl_memory_t parameters[PARAMETERS], gradients[PARAMETERS];
    dnnl_memory_t initial[STATES], final[STATES]; /* NULL where not needed */
    pass forward, backward;
    task swapped; /* forward.main with the states' roles exchanged */
} stage;

typedef struct network {
    dnnl_alg_kind_t cell; /* vanilla_lstm, lbr_gru, or a plain RNN's activation */
    int64_t input, hidden, layers, directions, steps, batch;
    bool carried, training, swapped;
    stage stages[MOST_STAGES];
    int64_t stage_count;
} network;

static dnnl_engine_t engine;
static dnnl_stream_t stream;

static void require(dnnl_status_t status, int line)
{
    if (status != dnnl_success) {
        fprintf(stderr, "onednn.c:%d: %s\n", line, dnnl_status2str(status));
        exit(1);
    }
}

/* ---- Memory. The process is short-lived and frees nothing. */

static const_dnnl_memory_desc_t layout_of(const_dnnl_memory_t memory)
{
    const_dnnl_memory_desc_t layout = NULL;
    if (memory)
        REQUIRE(dnnl_memory_get_memory_desc(memory, &layout));
    return layout;
}

static const_dnnl_memory_desc_t any_layout_of(const_dnnl_memory_t memory)
{
    int rank = 0;
    const dnnl_dim_t *sizes = NULL;
    dnnl_memory_desc_t layout = NULL;
    REQUIRE(dnnl_memory_desc_query(layout_of(memory), dnnl_query_ndims_s32, &rank));
    REQUIRE(dnnl_memory_desc_query(layout_of(memory), dnnl_query_dims, (void *)&sizes));
    REQUIRE(dnnl_memory_desc_create_with_tag(&layout, rank, sizes, dnnl_f32, dnnl_format_tag_any));
    return layout;
}

static void *data_of(const_dnnl_memory_t memory)
{
    void *data = NULL;
    REQUIRE(dnnl_memory_get_data_handle(memory, &data));
    return data;
}

static size_t bytes_of(const_dnnl_memory_t memory)
{
    return dnnl_memory_desc_get_size(layout_of(memory));
}

static dnnl_memory_t new_memory(const_dnnl_memory_desc_t layout)
{
    dnnl_memory_t memory = NULL;
    REQUIRE(dnnl_memory_create(&memory, layout, engine, DNNL_MEMORY_ALLOCATE));
    return memory;
}

/* Row-major, with random values from +-`bound`. */
static dnnl_memory_t new_array(int rank, const dnnl_dims_t sizes, float bound)
{
    dnnl_memory_desc_t layout = NULL;
    REQUIRE(dnnl_memory_desc_create_with_strides(&layout, rank, sizes, dnnl_f32, NULL));
    dnnl_memory_t memory = new_memory(layout);
    fill_uniform(data_of(memory), bytes_of(memory) / sizeof(float), bound);
    return memory;
}

static dnnl_memory_t new_sequence(const network *net, int64_t width)
{
    return new_array(3, (dnnl_dims_t){net->steps, net->batch, width}, 1);
}

/* ---- Tasks */

static const_dnnl_memory_desc_t wanted_layout(const task *of, int id)
{
    return dnnl_primitive_desc_query_md(of->plan, dnnl_query_exec_arg_md, id);
}

static void bind(task *to, int id, dnnl_memory_t memory)
{
    if (memory)
        to->arguments[to->argument_count++] = (dnnl_exec_arg_t){id, memory};
}

static void execute(const task *what)
{
    if (what->primitive)
        REQUIRE(
            dnnl_primitive_execute(what->primitive, stream, what->argument_count, what->arguments));
}

static task new_reorder(dnnl_memory_t from, dnnl_memory_t to)
{
    task reorder = {0};
    REQUIRE(dnnl_reorder_primitive_desc_create(&reorder.plan, layout_of(from), engine,
                                               layout_of(to), engine, NULL));
    REQUIRE(dnnl_primitive_create(&reorder.primitive, reorder.plan));
    bind(&reorder, DNNL_ARG_FROM, from);
    bind(&reorder, DNNL_ARG_TO, to);
    return reorder;
}

static void reorder_weights(const pass *of)
{
    for (int i = 0; i < PARAMETERS; i++)
        execute(&of->reorders[i]);
}

/* ---- Stages */

static dnnl_rnn_direction_t direction_of(const network *net)
{
    return net->directions == 2 ? dnnl_bidirectional_concat : dnnl_unidirectional_left2right;
}

static void plan_forward(const network *net, stage *of)
{
    dnnl_primitive_desc_t *plan = &of->forward.main.plan;
    dnnl_prop_kind_t kind = net->training ? dnnl_forward_training : dnnl_forward_inference;
    dnnl_rnn_direction_t direction = direction_of(net);
    const_dnnl_memory_desc_t x = layout_of(of->x);
    const_dnnl_memory_desc_t y = layout_of(of->y);
    const_dnnl_memory_desc_t h = layout_of(of->initial[HIDDEN]);
    const_dnnl_memory_desc_t c = layout_of(of->initial[CELL]);
    const_dnnl_memory_desc_t last_h = layout_of(of->final[HIDDEN]);
    const_dnnl_memory_desc_t last_c = layout_of(of->final[CELL]);
    const_dnnl_memory_desc_t ih = any_layout_of(of->parameters[WEIGHTS_IH]);
    const_dnnl_memory_desc_t hh = any_layout_of(of->parameters[WEIGHTS_HH]);
    const_dnnl_memory_desc_t bias = layout_of(of->parameters[BIAS]);
    if (net->cell == dnnl_vanilla_lstm)
        REQUIRE(dnnl_lstm_forward_primitive_desc_create(plan, engine, kind, direction, x, h, c, ih,
                                                        hh, NULL, NULL, bias, y, last_h, last_c, 0,
                                                        NULL));
    else if (net->cell == dnnl_lbr_gru)
        REQUIRE(dnnl_lbr_gru_forward_primitive_desc_create(plan, engine, kind, direction, x, h, ih,
                                                           hh, bias, y, last_h, 0, NULL));
    else
        REQUIRE(dnnl_vanilla_rnn_forward_primitive_desc_create(plan, engine, kind, net->cell,
                                                               direction, x, h, ih, hh, bias, y,
                                                               last_h, 0, 0, 0, NULL));
}

static void plan_backward(const network *net, stage *of)
{
    dnnl_primitive_desc_t *plan = &of->backward.main.plan;
    const_dnnl_primitive_desc_t forward = of->forward.main.plan;
    dnnl_rnn_direction_t direction = direction_of(net);
    unsigned flags = dnnl_rnn_flags_diff_weights_overwrite;
    const_dnnl_memory_desc_t h = layout_of(of->initial[HIDDEN]);
    const_dnnl_memory_desc_t c = layout_of(of->initial[CELL]);
    const_dnnl_memory_desc_t x = layout_of(of->x);
    const_dnnl_memory_desc_t y = layout_of(of->y);
    const_dnnl_memory_desc_t ih = any_layout_of(of->parameters[WEIGHTS_IH]);
    const_dnnl_memory_desc_t hh = any_layout_of(of->parameters[WEIGHTS_HH]);
    const_dnnl_memory_desc_t bias = layout_of(of->parameters[BIAS]);
    if (net->cell == dnnl_vanilla_lstm)
        REQUIRE(dnnl_lstm_backward_primitive_desc_create(
            plan, engine, dnnl_backward, direction, x, h, c, ih, hh, NULL, NULL, bias, y, NULL,
            NULL, x, h, c, ih, hh, NULL, NULL, bias, y, NULL, NULL, flags, forward, NULL));
    else if (net->cell == dnnl_lbr_gru)
        REQUIRE(dnnl_lbr_gru_backward_primitive_desc_create(
            plan, engine, dnnl_backward, direction, x, h, ih, hh, bias, y, NULL, x, h, ih, hh, bias,
            y, NULL, flags, forward, NULL));
    else
        REQUIRE(dnnl_vanilla_rnn_backward_primitive_desc_create(
            plan, engine, dnnl_backward, net->cell, direction, x, h, ih, hh, bias, y, NULL, x, h,
            ih, hh, bias, y, NULL, flags, 0, 0, forward, NULL));
}

/* Creates a planned pass, and binds what forward and backward both take. */
static void create_pass(const stage *of, pass *planned)
{
    task *main_task = &planned->main;
    REQUIRE(dnnl_primitive_create(&main_task->primitive, main_task->plan));
    bind(main_task, DNNL_ARG_SRC_LAYER, of->x);
    bind(main_task, DNNL_ARG_DST_LAYER, of->y);
    bind(main_task, DNNL_ARG_WORKSPACE, of->workspace);
    for (int i = 0; i < PARAMETERS; i++) {
        dnnl_memory_t weights = of->parameters[i];
        const_dnnl_memory_desc_t wanted = wanted_layout(main_task, parameter_ids[i]);
        if (!dnnl_memory_desc_equal(wanted, layout_of(weights))) {
            weights = new_memory(wanted);
            planned->reorders[i] = new_reorder(of->parameters[i], weights);
        }
        bind(main_task, parameter_ids[i], weights);
    }
    reorder_weights(planned);
}

static void bind_states(task *to, dnnl_memory_t *initial, dnnl_memory_t *final)
{
    bind(to, DNNL_ARG_SRC_ITER, initial[HIDDEN]);
    bind(to, DNNL_ARG_SRC_ITER_C, initial[CELL]);
    bind(to, DNNL_ARG_DST_ITER, final[HIDDEN]);
    bind(to, DNNL_ARG_DST_ITER_C, final[CELL]);
}

static void create_forward(const network *net, stage *of)
{
    plan_forward(net, of);
    if (net->training)
        of->workspace = new_memory(wanted_layout(&of->forward.main, DNNL_ARG_WORKSPACE));
    create_pass(of, &of->forward);
    of->swapped = of->forward.main;
    bind_states(&of->forward.main, of->initial, of->final);
    bind_states(&of->swapped, of->final, of->initial);
}

static void create_backward(const network *net, stage *of)
{
    task *backward = &of->backward.main;
    plan_backward(net, of);
    create_pass(of, &of->backward);
    bind_states(backward, of->initial, of->final);
    bind(backward, DNNL_ARG_DIFF_SRC_ITER, new_memory(layout_of(of->initial[HIDDEN])));
    if (of->initial[CELL])
        bind(backward, DNNL_ARG_DIFF_SRC_ITER_C, new_memory(layout_of(of->initial[CELL])));
    bind(backward, DNNL_ARG_DIFF_SRC_LAYER, of->dx);
    bind(backward, DNNL_ARG_DIFF_DST_LAYER, of->dy);
    for (int i = 0; i < PARAMETERS; i++) {
        of->gradients[i] = new_memory(wanted_layout(backward, gradient_ids[i]));
        bind(backward, gradient_ids[i], of->gradients[i]);
    }
}

static void create_stage(const network *net, stage *of, const stage *below)
{
    int64_t layers = net->layers / net->stage_count;
    int64_t directions = net->directions;
    int64_t hidden = net->hidden;
    int64_t input = below ? directions * hidden : net->input;
    int64_t gates = net->cell == dnnl_vanilla_lstm ? 4 : net->cell == dnnl_lbr_gru ? 3 : 1;
    int64_t biases = gates + (net->cell == dnnl_lbr_gru);
    float bound = 1 / sqrtf((float)hidden);

    of->x = below ? below->y : new_sequence(net, input);
    of->dx = below ? below->dy : new_sequence(net, input);
    of->y = new_sequence(net, directions * hidden);
    of->dy = new_sequence(net, directions * hidden);
    of->parameters[WEIGHTS_IH] =
        new_array(5, (dnnl_dims_t){layers, directions, input, gates, hidden}, bound);
    of->parameters[WEIGHTS_HH] =
        new_array(5, (dnnl_dims_t){layers, directions, hidden, gates, hidden}, bound);
    of->parameters[BIAS] = new_array(4, (dnnl_dims_t){layers, directions, biases, hidden}, bound);
    const dnnl_dims_t state = {layers, directions, net->batch, hidden};
    for (int i = 0; i < (net->cell == dnnl_vanilla_lstm ? 2 : 1); i++) {
        /* Without an initial state, oneDNN 3.13 gets the recurrent weights' gradient wrong. */
        of->initial[i] = net->carried || net->training ? new_array(4, state, 0) : NULL;
        of->final[i] = net->carried ? new_array(4, state, 0) : NULL;
    }
    create_forward(net, of);
    if (net->training)
        create_backward(net, of);
}

/* ---- The whole network */

static void call_network(void *context)
{
    network *net = context;
    for (int64_t i = 0; i < net->stage_count; i++) {
        const stage *each = &net->stages[i];
        if (net->training)
            reorder_weights(&each->forward);
        execute(net->swapped ? &each->swapped : &each->forward.main);
    }
    for (int64_t i = net->stage_count - 1; net->training && i >= 0; i--) {
        reorder_weights(&net->stages[i].backward);
        execute(&net->stages[i].backward.main);
    }
    REQUIRE(dnnl_stream_wait(stream));
    net->swapped = net->carried && !net->swapped;
}

/* Writes part `index` of `parts` equal ones, along the first axis. */
static void write_part(const_dnnl_memory_t array, int64_t index, int64_t parts)
{
    size_t bytes = bytes_of(array) / parts;
    fwrite((const char *)data_of(array) + index * bytes, 1, bytes, stdout);
}

/* Writes x, y, dx and dy, then each layer's parameters, each followed by its gradient if any. */
static void write_arrays(const network *net)
{
    const stage *first = &net->stages[0];
    const stage *last = &net->stages[net->stage_count - 1];
    const const_dnnl_memory_t sequences[] = {first->x, last->y, first->dx, last->dy};
    for (int i = 0; i < 4; i++)
        write_part(sequences[i], 0, 1);
    int64_t depth = net->layers / net->stage_count;
    for (int64_t layer = 0; layer < net->layers; layer++) {
        const stage *of = &net->stages[layer / depth];
        for (int i = 0; i < PARAMETERS; i++) {
            write_part(of->parameters[i], layer % depth, depth);
            if (!net->training)
                continue;
            dnnl_memory_t plain = new_memory(layout_of(of->parameters[i]));
            task reorder = new_reorder(of->gradients[i], plain);
            execute(&reorder);
            REQUIRE(dnnl_stream_wait(stream));
            write_part(plain, layer % depth, depth);
        }
    }
}

static void read_shape(network *net, char **words)
{
    net->cell = strcmp(words[0], "lstm") == 0       ? dnnl_vanilla_lstm
                : strcmp(words[0], "gru") == 0      ? dnnl_lbr_gru
                : strcmp(words[0], "rnn_relu") == 0 ? dnnl_eltwise_relu
                                                    : dnnl_eltwise_tanh;
    int64_t *sizes[] = {&net->input,      &net->hidden, &net->layers,
                        &net->directions, &net->steps,  &net->batch};
    for (int i = 0; i < 6; i++)
        *sizes[i] = strtoll(words[1 + i], NULL, 10);
    net->carried = strcmp(words[7], "carry") == 0;
    net->training = strcmp(words[7], "train") == 0;
    /* A primitive's layers have one width, and don't join their directions until the last. */
    net->stage_count = net->directions == 1 && net->input == net->hidden ? 1 : net->layers;
}

int main(int count, char **words)
{
    static network net;
    if (count == 10)
        read_shape(&net, words + 1);
    if (net.stage_count < 1 || net.stage_count > MOST_STAGES) {
        fputs("usage: onednn CELL INPUT HIDDEN LAYERS(1-8) DIRECTIONS STEPS BATCH JOB SECONDS\n",
              stderr);
        return 2;
    }
    REQUIRE(dnnl_engine_create(&engine, dnnl_cpu, 0));
    REQUIRE(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));
    for (int64_t i = 0; i < net.stage_count; i++)
        create_stage(&net, &net.stages[i], i > 0 ? &net.stages[i - 1] : NULL);

    double seconds = strtod(words[9], NULL);
    if (seconds > 0) {
        const dnnl_version_t *version = dnnl_version();
        printf("%g %d.%d.%d\n", median_call_seconds(call_network, &net, seconds), version->major,
               version->minor, version->patch);
    } else {
        call_network(&net);
        call_network(&net);
        write_arrays(&net);
    }
    return 0;
}
