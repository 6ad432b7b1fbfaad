/* problem.c: turns a recurrent op's tensors into calls of a layer. */
#include "problem.h"

#include "reserve.h"

#include <stdio.h>
#include <stdlib.h>

bool get_sources(op_run *run, problem *posed)
{
    static const char *const names[] = {"input", "input_h", "input_c"};
    for (int i = 0; i < SOURCES; i++) {
        array source = posed->sources[i] = get_input(run, i);
        if (i < (has_cell_state(run) ? PARAMS : INPUT_C) && source.rank != 3)
            return fail(run, TF_INVALID_ARGUMENT, "%s has rank %d, expected 3", names[i],
                        source.rank);
    }
    return true;
}

void *import_parameters(op_run *run, const problem *posed, array params)
{
    void *parameters = allocate(run, params.bytes);
    if (parameters &&
        succeeded(run, anyrnn_weights_convert(posed->layer->layer, posed->convention, params.data,
                                              params.bytes, ANYRNN_PYTORCH, parameters,
                                              params.bytes, &run->error)))
        return parameters;
    free(parameters);
    return NULL;
}

bool export_parameters(op_run *run, const problem *posed, const void *parameters, array params)
{
    return succeeded(run, anyrnn_weights_convert(posed->layer->layer, ANYRNN_PYTORCH, parameters,
                                                 params.bytes, posed->convention, params.data,
                                                 params.bytes, &run->error));
}

bool pose(op_run *run, const anyrnn_layer_options *options, problem *posed)
{
    const array *sources = posed->sources;
    bool has_cell = has_cell_state(run);
    if (!check_shape(run, "input_h", sources[INPUT_H], posed->results[OUTPUT_H]) ||
        (has_cell && !check_shape(run, "input_c", sources[INPUT_C], posed->results[OUTPUT_C])))
        return false;
    posed->layer = acquire_layer(run, options);
    if (!posed->layer || !check_params(run, posed->layer, "params", sources[PARAMS]))
        return false;
    posed->parameters = import_parameters(run, posed, sources[PARAMS]);
    posed->call.size = sizeof posed->call;
    posed->call.input = sources[INPUT].data;
    posed->call.initial_hidden = sources[INPUT_H].data;
    posed->call.initial_cell = has_cell ? sources[INPUT_C].data : NULL;
    posed->call.parameters = posed->parameters;
    return posed->parameters != NULL;
}

void release_problem(problem *posed)
{
    release_layer(posed->layer);
    free(posed->parameters);
    free(posed->lengths);
}

/* The library takes NULL for an array that is absent or not wanted, as an empty one is here. */
static void *unless_empty(array of)
{
    return of.bytes ? of.data : NULL;
}

bool get_like_results(op_run *run, const problem *posed, int first, const char *suffix,
                      array inputs[RESULTS])
{
    static const char *const stems[] = {"output", "output_h", "output_c"};
    inputs[OUTPUT_C] = SCALAR;
    for (int i = 0; i < (has_cell_state(run) ? RESULTS : OUTPUT_C); i++) {
        char name[32];
        snprintf(name, sizeof name, "%s%s", stems[i], suffix);
        if (!get_shaped_input(run, first + i, name, posed->results[i], &inputs[i]))
            return false;
        inputs[i].data = unless_empty(inputs[i]);
    }
    return true;
}

bool make_outputs(op_run *run, int first, const array *shapes, int count, array *outputs)
{
    for (int i = 0; i < count; i++) {
        bool is_dummy = i == OUTPUT_C && !has_cell_state(run);
        array made = SCALAR;
        if (is_dummy ? !make_dummy_output(run, first + i)
                     : !make_output(run, first + i, shapes[i], &made))
            return false;
        made.data = unless_empty(made);
        outputs[i] = made;
    }
    return true;
}

static bool forward(op_run *run, problem *posed, const reserve *space)
{
    posed->call.tape = space ? space->tape : NULL;
    return succeeded(run, anyrnn_layer_forward(posed->layer->layer, &posed->call, &run->error));
}

bool run_forward(op_run *run, problem *posed)
{
    if (!make_outputs(run, 0, posed->results, RESULTS, posed->results))
        return false;
    posed->call.output = posed->results[OUTPUT].data;
    posed->call.final_hidden = posed->results[OUTPUT_H].data;
    posed->call.final_cell = posed->results[OUTPUT_C].data;
    if (!run->kernel->is_training)
        return make_dummy_output(run, RESERVE_SPACE) && forward(run, posed, NULL);
    reserve *space = acquire_reserve(run, posed->layer, posed->call.seed);
    if (!space)
        return false;
    if (forward(run, posed, space))
        return output_reserve(run, RESERVE_SPACE, space);
    release_reserve(space);
    return false;
}

static bool backward(op_run *run, problem *posed, reserve *space, const anyrnn_gradients *gradients)
{
    posed->call.tape = space->tape;
    pthread_mutex_lock(&space->tape_lock);
    anyrnn_status status =
        anyrnn_layer_backward(posed->layer->layer, &posed->call, gradients, &run->error);
    pthread_mutex_unlock(&space->tape_lock);
    return succeeded(run, status);
}

static bool backward_from(op_run *run, problem *posed, array reserve_space,
                          const anyrnn_gradients *gradients)
{
    reserve *space = find_reserve(reserve_space, posed->layer);
    if (space)
        return backward(run, posed, space, gradients);
    space = acquire_reserve(run, posed->layer, posed->call.seed);
    if (!space)
        return false;
    bool done = forward(run, posed, space) && backward(run, posed, space, gradients);
    release_reserve(space);
    return done;
}

bool run_backward(op_run *run, problem *posed, int first, array reserve_space,
                  array gradients[SOURCES])
{
    array given[RESULTS];
    if (!get_like_results(run, posed, first, "_backprop", given) ||
        !make_outputs(run, 0, posed->sources, SOURCES, gradients))
        return false;
    anyrnn_gradients wanted = {.size = sizeof wanted,
                               .output = given[OUTPUT].data,
                               .final_hidden = given[OUTPUT_H].data,
                               .final_cell = given[OUTPUT_C].data,
                               .input = gradients[INPUT].data,
                               .initial_hidden = gradients[INPUT_H].data,
                               .initial_cell = gradients[INPUT_C].data,
                               .parameters = allocate(run, gradients[PARAMS].bytes)};
    bool done = wanted.parameters && backward_from(run, posed, reserve_space, &wanted) &&
                export_parameters(run, posed, wanted.parameters, gradients[PARAMS]);
    free(wanted.parameters);
    return done;
}
