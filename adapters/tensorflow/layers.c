/* layers.c: a list of layers, the most recently used first, all on the default device. */
#include "layers.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

/* A search over hyperparameters would otherwise keep every layer that it has tried. */
enum { MOST_LAYERS = 256 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static anyrnn_device *device;
static shared_layer *first;

/* Compares the options that the ops can set. */
static bool same_options(const anyrnn_layer_options *a, const anyrnn_layer_options *b)
{
    bool same = a->cell == b->cell && a->type == b->type && a->input_size == b->input_size &&
                a->hidden_size == b->hidden_size && a->projection_size == b->projection_size &&
                a->layers == b->layers && a->direction == b->direction && a->biases == b->biases &&
                a->skip_input == b->skip_input && a->reset_before == b->reset_before &&
                a->dropout == b->dropout && a->recurrent_dropout == b->recurrent_dropout &&
                a->activation_count == b->activation_count;
    for (int i = 0; same && i < a->activation_count; i++) {
        anyrnn_activation f = a->activations[i], g = b->activations[i];
        same = f.kind == g.kind && f.alpha == g.alpha && f.beta == g.beta;
    }
    return same;
}

shared_layer *retain_layer(shared_layer *layer)
{
    atomic_fetch_add(&layer->users, 1);
    return layer;
}

void release_layer(shared_layer *layer)
{
    if (!layer || atomic_fetch_sub(&layer->users, 1) > 1)
        return;
    anyrnn_program_destroy(layer->second_derivatives[0]);
    anyrnn_program_destroy(layer->second_derivatives[1]);
    anyrnn_layer_destroy(layer->layer);
    free(layer);
}

static shared_layer *create_layer(op_run *run, const anyrnn_layer_options *options)
{
    if (!device && !succeeded(run, anyrnn_device_open(NULL, &device, &run->error)))
        return NULL;
    shared_layer *made = allocate(run, sizeof *made);
    if (!made)
        return NULL;
    *made = (shared_layer){.device = device, .options = *options, .users = 1};
    for (int i = 0; i < options->activation_count; i++)
        made->activations[i] = options->activations[i];
    made->options.activations = made->activations;
    if (succeeded(run, anyrnn_layer_create(device, options, &made->layer, &run->error)) &&
        succeeded(run, anyrnn_weights_bytes(made->layer, ANYRNN_PYTORCH, &made->parameter_bytes,
                                            &run->error)))
        return made;
    release_layer(made);
    return NULL;
}

/* Takes the layer out of the list. If it isn't there and the list is full, drops the last one. */
static shared_layer *unlist(const anyrnn_layer_options *options)
{
    shared_layer **link = &first;
    for (int count = 1; *link; link = &(*link)->next, count++) {
        shared_layer *each = *link;
        if (same_options(&each->options, options)) {
            *link = each->next;
            return each;
        }
        if (count == MOST_LAYERS) {
            *link = NULL;
            release_layer(each);
            break;
        }
    }
    return NULL;
}

shared_layer *acquire_layer(op_run *run, const anyrnn_layer_options *options)
{
    pthread_mutex_lock(&lock);
    shared_layer *found = unlist(options);
    if (!found)
        found = create_layer(run, options);
    if (found) {
        found->next = first;
        first = retain_layer(found);
    }
    pthread_mutex_unlock(&lock);
    return found;
}

bool size_cudnn_options(op_run *run, int64_t layers, int64_t input_size, int64_t units,
                        anyrnn_layer_options *options)
{
    const kernel *node = run->kernel;
    if (layers < 1 || layers > INT32_MAX)
        return fail(run, TF_INVALID_ARGUMENT, "num_layers is %" PRId64 ", expected 1 to 4096",
                    layers);
    if (node->num_proj && node->options.cell != ANYRNN_LSTM)
        return fail(run, TF_INVALID_ARGUMENT,
                    "num_proj is %" PRId64 ", expected 0: only an LSTM has a projection",
                    node->num_proj);
    if (node->num_proj < 0 || (node->num_proj > units && units > 0))
        return fail(run, TF_INVALID_ARGUMENT,
                    "num_proj is %" PRId64 ", expected 0 to %" PRId64 " (num_units)",
                    node->num_proj, units);
    *options = node->options;
    options->layers = (int32_t)layers;
    options->input_size = input_size;
    options->hidden_size = units;
    options->projection_size = node->num_proj == units ? 0 : node->num_proj;
    options->skip_input =
        node->input_mode == SKIP_INPUT || (node->input_mode == AUTO_SELECT && input_size == units);
    return true;
}

bool check_params(op_run *run, const shared_layer *layer, const char *name, array params)
{
    return check_shape(run, name, params, SHAPE(anyrnn_layer_parameter_elements(layer->layer)));
}
