/* mirror.c: copies of host arrays in device memory. */
#include "mirror.h"

#include <string.h>

enum { ALIGNMENT = 256, GUARD_BYTE = 0x3C };

static void upload(const mirrored_array *array)
{
    char guard[ALIGNMENT];
    memset(guard, GUARD_BYTE, sizeof guard);
    gpu_upload(array->memory, guard, array->lead);
    gpu_upload(array->memory + array->lead, array->host, array->bytes);
}

static void *add_array(array_mirror *mirror, void *host, size_t count, size_t element_bytes,
                       bool written)
{
    if (!host)
        return NULL;
    mirrored_array *array = mirror->arrays;
    while (array < mirror->arrays + mirror->count && array->host != host)
        array++;
    if (array == mirror->arrays + mirror->count) {
        assert_true(++mirror->count <= MOST_MIRRORED);
        *array = (mirrored_array){.host = host,
                                  .lead = mirror->unaligned ? element_bytes : ALIGNMENT,
                                  .bytes = count * element_bytes};
        array->memory = gpu_allocate(array->lead + array->bytes);
        upload(array);
    }
    array->written |= written;
    return array->memory + array->lead;
}

void *mirror_to_read(array_mirror *mirror, const void *host, size_t count, size_t element_bytes)
{
    return add_array(mirror, (void *)host, count, element_bytes, false);
}

void *mirror_to_write(array_mirror *mirror, test_buffer host)
{
    return add_array(mirror, host.data, host.count, float_type_bytes(host.type), true);
}

void mirror_refresh(const array_mirror *mirror)
{
    for (size_t i = 0; i < mirror->count; i++)
        upload(&mirror->arrays[i]);
}

void mirror_collect(const array_mirror *mirror)
{
    test_heap heap = {0};
    for (const mirrored_array *array = mirror->arrays; array < mirror->arrays + mirror->count;
         array++) {
        char *found = heap_allocate(&heap, array->lead + array->bytes, 1);
        gpu_download(found, array->memory, array->lead + array->bytes);
        for (size_t i = 0; i < array->lead; i++)
            assert_int_equal(found[i], GUARD_BYTE);
        if (array->written)
            memcpy(array->host, found + array->lead, array->bytes);
        else
            assert_memory_equal(array->host, found + array->lead, array->bytes);
    }
    heap_release(&heap);
}

void mirror_release(array_mirror *mirror)
{
    while (mirror->count > 0)
        gpu_free(mirror->arrays[--mirror->count].memory);
}

static void *mirror_buffer(array_mirror *mirror, test_buffer host, bool written)
{
    return add_array(mirror, host.data, host.count, float_type_bytes(host.type), written);
}

static void mirror_lists(array_mirror *mirror, layer_trial *trial)
{
    const parameter_table *table = &trial->problem->parameters;
    size_t element_bytes = float_type_bytes(trial->problem->spec.options.type);
    const void **values = heap_allocate(&trial->heap, table->count, sizeof *values);
    void **gradients = heap_allocate(&trial->heap, table->count, sizeof *gradients);
    for (size_t i = 0; i < table->count; i++) {
        size_t count = table->entries[i].rows * table->entries[i].columns;
        if (trial->call.parameter_list)
            values[i] = mirror_to_read(mirror, trial->call.parameter_list[i], count, element_bytes);
        if (trial->listed_gradients)
            gradients[i] = mirror_to_write(mirror, trial->listed_gradients[i]);
    }
    if (trial->call.parameter_list)
        trial->call.parameter_list = values;
    if (trial->listed_gradients)
        trial->gradients.parameter_list = gradients;
}

void mirror_trial(array_mirror *mirror, layer_trial *trial)
{
    void *values[ARRAY_ROLES], *gradients[ARRAY_ROLES];
    for (array_role role = 0; role < ARRAY_ROLES; role++) {
        values[role] = mirror_buffer(mirror, trial->value_buffers[role], role >= OUTPUT);
        gradients[role] = mirror_buffer(mirror, trial->gradient_buffers[role], role < OUTPUT);
    }
    anyrnn_call host = trial->call;
    size_t tokens = host.steps * host.batch;
    trial->call = problem_call(trial->problem, values);
    trial->call.layout = host.layout;
    trial->call.tape = host.tape;
    trial->call.parameter_list = host.parameter_list;
    trial->call.mask = mirror_to_read(mirror, host.mask, tokens, 1);
    trial->call.reset = mirror_to_read(mirror, host.reset, tokens, 1);
    trial->gradients = problem_gradients(trial->problem, gradients);
    mirror_lists(mirror, trial);
}
