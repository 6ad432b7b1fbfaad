/* trial.c: a problem put to the library, in its type and layout. */
#include "trial.h"

#include <stdio.h>
#include <string.h>

static bool is_same_parameter(const anyrnn_parameter *actual, const reference_parameter *expected)
{
    return actual && strcmp(actual->name, expected->name) == 0 && actual->rank == expected->rank &&
           (size_t)actual->sizes[0] == expected->rows &&
           (size_t)actual->sizes[1] == expected->columns && actual->sizes[2] == 1 &&
           actual->sizes[7] == 1 && (size_t)actual->offset == expected->offset;
}

static bool lists_parameters(const anyrnn_layer *layer, const parameter_table *table)
{
    for (size_t i = 0; i < table->count; i++)
        if (!is_same_parameter(anyrnn_layer_parameter(layer, (int64_t)i), &table->entries[i]))
            return false;
    return !anyrnn_layer_parameter(layer, (int64_t)table->count) &&
           (size_t)anyrnn_layer_parameter_elements(layer) == table->elements;
}

static bool freeze(anyrnn_layer *layer, const layer_problem *problem, test_verdict *verdict)
{
    test_heap heap = {0};
    anyrnn_error error;
    test_buffer parameters =
        buffer_to_read(&heap, problem->spec.options.type, problem->values[PARAMETERS],
                       problem->counts[PARAMETERS]);
    anyrnn_status status = anyrnn_layer_freeze(layer, parameters.data, &error);
    buffer_fill(parameters, NULL); /* the layer must have its own copy */
    heap_release(&heap);
    return verdict_status(verdict, status, &error);
}

anyrnn_layer *trial_create_layer(const layer_problem *problem, anyrnn_device *device,
                                 test_verdict *verdict)
{
    anyrnn_error error;
    anyrnn_layer *layer = NULL;
    anyrnn_status status = anyrnn_layer_create(device, &problem->spec.options, &layer, &error);
    if (!verdict_status(verdict, status, &error))
        return NULL;
    if (!lists_parameters(layer, &problem->parameters))
        verdict_fail(verdict, "the parameters' names, shapes or offsets are not those of layer.h");
    else if (!(problem->spec.features & WITH_FROZEN) || freeze(layer, problem, verdict))
        return layer;
    anyrnn_layer_destroy(layer);
    return NULL;
}

static bool is_sequence(array_role role)
{
    return role == INPUT || role == OUTPUT;
}

static const double *laid_out(layer_trial *trial, array_role role, const double *values)
{
    const layer_problem *problem = trial->problem;
    if (!is_sequence(role))
        return values;
    return sequences_lay_out(&problem->sequences, values, problem->widths[role], &trial->heap);
}

static test_buffer make_buffer(layer_trial *trial, array_role role, const double *values,
                               bool written)
{
    const layer_problem *problem = trial->problem;
    anyrnn_type type = problem->spec.options.type;
    size_t count = is_sequence(role) ? problem->sequences.slot_count * problem->widths[role]
                                     : problem->counts[role];
    if (!values)
        return (test_buffer){0};
    if (!written)
        return buffer_to_read(&trial->heap, type, laid_out(trial, role, values), count);
    return buffer_to_write(&trial->heap, type,
                           role == PARAMETERS ? problem->earlier_gradients : NULL, count);
}

static void list_values(layer_trial *trial)
{
    const layer_problem *problem = trial->problem;
    const void **list = heap_allocate(&trial->heap, problem->parameters.count, sizeof *list);
    for (size_t i = 0; i < problem->parameters.count; i++) {
        const reference_parameter *entry = &problem->parameters.entries[i];
        test_buffer buffer = buffer_to_read(&trial->heap, problem->spec.options.type,
                                            problem->values[PARAMETERS] + entry->offset,
                                            entry->rows * entry->columns);
        list[i] = buffer.data;
    }
    trial->call.parameters = NULL;
    trial->call.parameter_list = list;
}

static void list_gradients(layer_trial *trial)
{
    const layer_problem *problem = trial->problem;
    size_t count = problem->parameters.count;
    const double *earlier = problem->earlier_gradients;
    test_draws draws = {.seed = problem->spec.seed};
    void **list = heap_allocate(&trial->heap, count, sizeof *list);
    trial->listed_gradients = heap_allocate(&trial->heap, count, sizeof(test_buffer));
    for (size_t i = 0; i < count; i++) {
        if (problem->spec.features & WITH_SPARSE_LIST && draw_chance(&draws, 0.5))
            continue;
        const reference_parameter *entry = &problem->parameters.entries[i];
        trial->listed_gradients[i] =
            buffer_to_write(&trial->heap, problem->spec.options.type,
                            earlier ? earlier + entry->offset : NULL, entry->rows * entry->columns);
        list[i] = trial->listed_gradients[i].data;
    }
    trial->gradients.parameters = NULL;
    trial->gradients.parameter_list = list;
}

static void share_state(layer_trial *trial, array_role initial, array_role final)
{
    test_buffer *buffers = trial->value_buffers;
    if (buffers[initial].data && buffers[final].data) {
        buffer_fill(buffers[final], trial->problem->values[initial]);
        buffers[initial] = buffers[final];
    }
}

static void prepare_forward(layer_trial *trial, anyrnn_tape *tape)
{
    const layer_problem *problem = trial->problem;
    unsigned features = problem->spec.features;
    for (array_role role = 0; role < ARRAY_ROLES; role++)
        if (role != PARAMETERS || !(features & (WITH_FROZEN | WITH_LIST)))
            trial->value_buffers[role] =
                make_buffer(trial, role, problem->values[role], role >= OUTPUT);
    if (features & WITH_STATES_IN_PLACE && !tape) {
        share_state(trial, INITIAL_HIDDEN, FINAL_HIDDEN);
        share_state(trial, INITIAL_CELL, FINAL_CELL);
    }
    void *arrays[ARRAY_ROLES];
    for (array_role role = 0; role < ARRAY_ROLES; role++)
        arrays[role] = trial->value_buffers[role].data;

    const test_sequences *sequences = &problem->sequences;
    trial->call = problem_call(problem, arrays);
    trial->call.layout = sequences->layout;
    trial->call.mask = sequences_lay_out_flags(sequences, sequences->mask, &trial->heap);
    trial->call.reset = sequences_lay_out_flags(sequences, sequences->reset, &trial->heap);
    trial->call.tape = tape;
    if (features & WITH_LIST && !(features & WITH_FROZEN))
        list_values(trial);
}

static void prepare_backward(layer_trial *trial)
{
    const layer_problem *problem = trial->problem;
    bool listed = problem->spec.features & (WITH_LIST | WITH_SPARSE_LIST);
    void *arrays[ARRAY_ROLES];
    for (array_role role = 0; role < ARRAY_ROLES; role++) {
        if (role != PARAMETERS || !listed)
            trial->gradient_buffers[role] =
                make_buffer(trial, role, problem->gradients[role], role < OUTPUT);
        arrays[role] = trial->gradient_buffers[role].data;
    }
    trial->gradients = problem_gradients(problem, arrays);
    if (listed && problem->gradients[PARAMETERS])
        list_gradients(trial);
}

layer_trial trial_prepare(const layer_problem *problem, anyrnn_tape *tape)
{
    layer_trial trial = {.problem = problem};
    prepare_forward(&trial, tape);
    if (tape)
        prepare_backward(&trial);
    return trial;
}

void trial_release(layer_trial *trial)
{
    heap_release(&trial->heap);
}

bool trial_run(const layer_trial *trial, const anyrnn_layer *layer, test_verdict *verdict)
{
    anyrnn_error error;
    anyrnn_status status = anyrnn_layer_forward(layer, &trial->call, &error);
    if (status == ANYRNN_OK && trial->call.tape)
        status = anyrnn_layer_backward(layer, &trial->call, &trial->gradients, &error);
    return verdict_status(verdict, status, &error);
}

/* One by one, so that a large matrix can't hide a wrong bias. */
static void judge_parameters(layer_trial *trial, test_verdict *verdict)
{
    const layer_problem *problem = trial->problem;
    test_buffer whole = trial->gradient_buffers[PARAMETERS];
    if (!whole.data && !trial->listed_gradients)
        return;
    if (whole.data && !buffer_guards_intact(whole))
        verdict_fail(verdict, "gradient of parameters: written outside its elements");
    const double *values = buffer_values(&trial->heap, whole);
    for (size_t i = 0; i < problem->parameters.count; i++) {
        const reference_parameter *entry = &problem->parameters.entries[i];
        test_buffer part = trial->listed_gradients
                               ? trial->listed_gradients[i]
                               : buffer_to_write(&trial->heap, whole.type, values + entry->offset,
                                                 entry->rows * entry->columns);
        if (part.data)
            verdict_compare(verdict, entry->name, RESULT_GRADIENT, part,
                            problem->gradients[PARAMETERS] + entry->offset);
    }
}

/* A norm would forgive a small number where the rule is exactly 0. */
static void judge_skipped_steps(layer_trial *trial, array_role role, test_buffer buffer,
                                test_verdict *verdict)
{
    const test_sequences *sequences = &trial->problem->sequences;
    const double *values = buffer_values(&trial->heap, buffer);
    for (size_t i = 0; i < buffer.count; i++) {
        size_t token = sequences->tokens[i / trial->problem->widths[role]];
        if (values[i] != 0 && !sequences_is_real(sequences, token))
            verdict_fail(verdict, "%s: element %zu is %g at a skipped step, expected 0",
                         role == INPUT ? "gradient of input" : "output", i, values[i]);
    }
}

static void judge_array(layer_trial *trial, array_role role, test_verdict *verdict)
{
    bool is_gradient = role < OUTPUT;
    test_buffer buffer = is_gradient ? trial->gradient_buffers[role] : trial->value_buffers[role];
    if (!buffer.data)
        return;
    const double *expected =
        is_gradient ? trial->problem->gradients[role] : trial->problem->values[role];
    char name[64];
    snprintf(name, sizeof name, "%s%s", array_role_names[role],
             trial->call.tape ? "" : " without a tape");
    verdict_compare(verdict, name, is_gradient ? RESULT_GRADIENT : RESULT_VALUE, buffer,
                    laid_out(trial, role, expected));
    if (is_sequence(role))
        judge_skipped_steps(trial, role, buffer, verdict);
}

void trial_judge(layer_trial *trial, test_verdict *verdict)
{
    /* In the order computed, so that the first failure is nearest to its cause. */
    static const array_role order[] = {OUTPUT,         FINAL_HIDDEN, FINAL_CELL,
                                       INITIAL_HIDDEN, INITIAL_CELL, INPUT};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        judge_array(trial, order[i], verdict);
    judge_parameters(trial, verdict);
}

static void check_call(const layer_problem *problem, const anyrnn_layer *layer, anyrnn_tape *tape,
                       test_verdict *verdict)
{
    layer_trial trial = trial_prepare(problem, tape);
    if (trial_run(&trial, layer, verdict))
        trial_judge(&trial, verdict);
    trial_release(&trial);
}

void trial_check_layer(const layer_problem *problem, const anyrnn_layer *layer,
                       test_verdict *verdict)
{
    check_call(problem, layer, NULL, verdict);
    anyrnn_error error;
    anyrnn_tape *tape = NULL;
    if (verdict_status(verdict, anyrnn_tape_create(&tape, &error), &error))
        check_call(problem, layer, tape, verdict);
    anyrnn_tape_destroy(tape);
}

void trial_check_device(const layer_problem *problem, anyrnn_device *device, test_verdict *verdict)
{
    anyrnn_layer *layer = trial_create_layer(problem, device, verdict);
    if (layer)
        trial_check_layer(problem, layer, verdict);
    anyrnn_layer_destroy(layer);
}
