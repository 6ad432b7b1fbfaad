/* invoke.c: finds the program for an invoker's bindings, checks them against it, and runs it. */
#include "function/invoker.h"

#include <stdlib.h>

static bool fits(const function_instance *instance, const anyrnn_invoker *invoker)
{
    size_t count = (size_t)invoker->function->inputs.count;
    return memcmp(instance->inputs, invoker->forms, count * sizeof(array_form)) == 0 &&
           (!instance->numbers ||
            memcmp(instance->numbers, invoker->numbers, count * sizeof(int64_t)) == 0);
}

/* Brings the instance for the bound inputs to the front. */
static anyrnn_status select_instance(anyrnn_invoker *invoker, anyrnn_error *error)
{
    for (int i = 0; i < invoker->function->inputs.count; i++)
        if (invoker->bindings[i].kind == UNBOUND)
            return AR_INVALID(error, "input %s is not bound, expected a tensor, array or number",
                              invoker->bindings[i].name);
    function_instance **kept = invoker->instances;
    function_instance *found = NULL;
    int place = -1;
    while (!found && place < MOST_INSTANCES - 1 && kept[++place])
        if (fits(kept[place], invoker))
            found = kept[place];
    if (!found) {
        AR_TRY(
            ar_create_instance(invoker->function, invoker->forms, invoker->numbers, &found, error));
        ar_destroy_instance(kept[place]);
    }
    memmove(kept + 1, kept, place * sizeof *kept);
    kept[0] = found;
    return ANYRNN_OK;
}

anyrnn_status anyrnn_invoker_describe(anyrnn_invoker *invoker, const char *output,
                                      anyrnn_array *description, anyrnn_error *error)
{
    AR_REQUIRE(error, invoker);
    AR_REQUIRE(error, output);
    const name_list *outputs = &invoker->function->outputs;
    int index = ar_place_in_list(outputs, output);
    if (index < 0)
        return AR_INVALID(error, "the function has no output %s, expected one of: %s", output,
                          ar_names_text(outputs).text);
    AR_TRY(select_instance(invoker, error));
    return ar_write_array("description", description, &invoker->instances[0]->results[index], NULL,
                          error);
}

anyrnn_status anyrnn_invoker_explain(anyrnn_invoker *invoker, anyrnn_report *report,
                                     anyrnn_error *error)
{
    AR_REQUIRE(error, invoker);
    AR_TRY(select_instance(invoker, error));
    function_instance *instance = invoker->instances[0];
    AR_TRY(ar_compile_instance(instance, invoker->device, error));
    if (!instance->program) {
        anyrnn_report copy;
        AR_TRY(ar_read_struct("report", report, &copy, sizeof copy, error));
        copy.scratch_bytes = copy.tape_bytes = 0;
        ar_write_struct(report, &copy, sizeof copy);
        return ANYRNN_OK;
    }
    anyrnn_launch launch = {.size = sizeof launch};
    anyrnn_run run = {.size = sizeof run,
                      .launch = invoker->device->table->is_gpu ? &launch : NULL};
    return anyrnn_program_explain(instance->program, &run, report, error);
}

/* ---- Checks */

/* A tensor counts as the first byte of its struct, where no array can lie. */
static uintptr_t start_of(const binding *bound)
{
    return bound->tensor ? (uintptr_t)bound->tensor : (uintptr_t)bound->host;
}

static uintptr_t end_of(const binding *bound)
{
    return start_of(bound) + (bound->tensor ? 1 : bound->bytes);
}

static int compare_starts(const void *a, const void *b)
{
    uintptr_t first = start_of(*(const binding *const *)a);
    uintptr_t second = start_of(*(const binding *const *)b);
    return (first > second) - (first < second);
}

static anyrnn_status check_overlaps(anyrnn_invoker *invoker, anyrnn_error *error)
{
    size_t count = 0;
    for (int i = 0; i < invoker->binding_count; i++)
        if (invoker->bindings[i].kind != UNBOUND && invoker->bindings[i].bytes > 0)
            invoker->by_address[count++] = &invoker->bindings[i];
    qsort(invoker->by_address, count, sizeof(binding *), compare_starts);
    const binding *furthest[USE_OUTPUT + 1] = {0}; /* of each use, the one that ends last so far */
    for (size_t i = 0; i < count; i++) {
        const binding *next = invoker->by_address[i];
        for (unsigned use = USE_OUTPUT - next->use; use <= USE_OUTPUT; use++) {
            const binding *other = furthest[use];
            if (other && end_of(other) > start_of(next)) /* outputs are listed last */
                return AR_INVALID(
                    error, "%s overlaps %s, expected memory of its own: it is written",
                    (next > other ? next : other)->name, (next > other ? other : next)->name);
        }
        if (!furthest[next->use] || end_of(next) > end_of(furthest[next->use]))
            furthest[next->use] = next;
    }
    return ANYRNN_OK;
}

static anyrnn_status check_bindings(anyrnn_invoker *invoker, anyrnn_error *error)
{
    AR_TRY(select_instance(invoker, error));
    int inputs = invoker->function->inputs.count;
    bool has_effect = false;
    for (int i = 0; i < invoker->binding_count; i++) {
        const binding *bound = &invoker->bindings[i];
        if (bound->use == USE_READ || bound->kind == UNBOUND)
            continue;
        has_effect = true;
        const array_form *given = &invoker->forms[i];
        const array_form *needed = i < inputs ? given : &invoker->instances[0]->results[i - inputs];
        if (memcmp(given, needed, sizeof *given) != 0)
            return AR_INVALID(error, "output %s is bound to %s, expected %s", bound->name,
                              ar_form_text(given).text, ar_form_text(needed).text);
    }
    AR_TRY(check_overlaps(invoker, error));
    if (!has_effect)
        return AR_INVALID(error, "no output is bound, expected at least one of: %s",
                          ar_names_text(&invoker->function->outputs).text);
    AR_TRY(ar_compile_instance(invoker->instances[0], invoker->device, error));
    invoker->is_checked = true;
    return ANYRNN_OK;
}

static anyrnn_status check_unmapped(const anyrnn_invoker *invoker, anyrnn_error *error)
{
    for (int i = 0; i < invoker->binding_count; i++) {
        const binding *bound = &invoker->bindings[i];
        if (bound->tensor && atomic_load(&bound->tensor->access) != NOT_MAPPED)
            return AR_INVALID(error, "the tensor for %s is mapped, expected it unmapped",
                              bound->name);
    }
    return ANYRNN_OK;
}

/* ---- Running */

static anyrnn_status stage(anyrnn_device *device, binding *bound, anyrnn_error *error)
{
    if (bound->staged_capacity < bound->bytes) {
        device->table->free_memory(device, bound->staged);
        bound->staged = NULL;
        bound->staged_capacity = 0;
        AR_TRY(device->table->allocate(device, bound->bytes, &bound->staged, error));
        bound->staged_capacity = bound->bytes;
    }
    if (bound->use == USE_READ && !bound->is_staged)
        AR_TRY(device->table->copy_in(device, bound->staged, bound->host, bound->bytes, error));
    bound->is_staged = bound->kind == BOUND_NUMBER;
    return ANYRNN_OK;
}

static anyrnn_status find_address(anyrnn_device *device, binding *bound, void **address,
                                  anyrnn_error *error)
{
    bool needs_copy = bound->host && device->table->is_gpu;
    if (needs_copy)
        AR_TRY(stage(device, bound, error));
    *address = bound->tensor ? bound->tensor->memory : needs_copy ? bound->staged : bound->host;
    return ANYRNN_OK;
}

static anyrnn_tensor *updated_tensor(const anyrnn_invoker *invoker, int update)
{
    return invoker->bindings[invoker->function->updated.items[update]].tensor;
}

/* The program's inputs, then its outputs. */
static anyrnn_status list_addresses(anyrnn_invoker *invoker, anyrnn_error *error)
{
    anyrnn_device *device = invoker->device;
    const array_form *forms = invoker->instances[0]->inputs; /* the results follow them */
    void **next = invoker->addresses;
    for (int i = 0; i < invoker->binding_count; i++)
        if (ar_form_bytes(&forms[i]) > 0)
            AR_TRY(find_address(device, &invoker->bindings[i], next++, error));
    for (int i = 0; i < invoker->function->updated.count; i++) {
        anyrnn_tensor *tensor = updated_tensor(invoker, i);
        if (tensor->bytes == 0)
            continue;
        if (!tensor->spare)
            AR_TRY(device->table->allocate(device, tensor->bytes, &tensor->spare, error));
        *next++ = tensor->spare;
    }
    return ANYRNN_OK;
}

/* The updates come last, so that a run that fails makes none and can be repeated. */
static anyrnn_status deliver_results(anyrnn_invoker *invoker, anyrnn_error *error)
{
    anyrnn_device *device = invoker->device;
    for (int i = 0; device->table->is_gpu && i < invoker->binding_count; i++) {
        const binding *bound = &invoker->bindings[i];
        if (bound->use == USE_OUTPUT && bound->kind == BOUND_ARRAY && bound->bytes > 0)
            AR_TRY(
                device->table->copy_out(device, bound->host, bound->staged, bound->bytes, error));
    }
    for (int i = 0; i < invoker->function->updated.count; i++) {
        anyrnn_tensor *tensor = updated_tensor(invoker, i);
        char *old = tensor->memory;
        tensor->memory = tensor->spare;
        tensor->spare = old;
    }
    return ANYRNN_OK;
}

anyrnn_status anyrnn_invoker_run(anyrnn_invoker *invoker, anyrnn_error *error)
{
    AR_REQUIRE(error, invoker);
    if (!invoker->is_checked)
        AR_TRY(check_bindings(invoker, error));
    AR_TRY(check_unmapped(invoker, error));
    const function_instance *instance = invoker->instances[0];
    if (!instance->program)
        return ANYRNN_OK;
    AR_TRY(list_addresses(invoker, error));
    anyrnn_launch launch = {.size = sizeof launch};
    anyrnn_run run = {.size = sizeof run,
                      .inputs = (const void *const *)invoker->addresses,
                      .outputs = invoker->addresses + instance->input_count,
                      .launch = invoker->device->table->is_gpu ? &launch : NULL};
    AR_TRY(anyrnn_program_run(instance->program, &run, error));
    return deliver_results(invoker, error);
}
