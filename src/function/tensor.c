/* tensor.c: creating and mapping tensors, and the caller's descriptions of arrays. */
#include "function/tensor.h"

#include <stdlib.h>

text_line ar_form_text(const array_form *of)
{
    text_line line = {0};
    ar_append_text(&line, "%s %s", ar_type_name((anyrnn_type)of->type),
                   ar_shape_text(NULL, &of->shape).text);
    return line;
}

anyrnn_status ar_read_array(const char *name, const anyrnn_array *given, array_form *form,
                            void **data, anyrnn_error *error)
{
    anyrnn_array array;
    AR_TRY(ar_read_struct(name, given, &array, sizeof array, error));
    if ((unsigned)array.type > ANYRNN_UINT64)
        return AR_INVALID(error, "%s has type %d, expected 0 to %d", name, (int)array.type,
                          ANYRNN_UINT64);
    if (array.rank < 0 || array.rank > MOST_AXES)
        return AR_INVALID(error, "%s has rank %d, expected 0 to %d", name, array.rank, MOST_AXES);
    if (array.rank > 0 && !array.sizes)
        return AR_INVALID(error, "the sizes of %s are NULL, expected %d", name, array.rank);
    *form = (array_form){array.type, {array.rank}};
    for (int axis = 0; axis < array.rank; axis++) {
        form->shape.sizes[axis] = array.sizes[axis];
        if (array.sizes[axis] < 0)
            return AR_INVALID(error, "%s has size %" PRId64 " on axis %d, expected 0 or more", name,
                              array.sizes[axis], axis);
    }
    if (ar_times(ar_product_of_fixed_sizes(&form->shape), sizeof(double)) == AR_TOO_LARGE)
        return AR_INVALID(error, "%s is %s, which is too large, expected under 2^57 elements", name,
                          ar_form_text(form).text);
    *data = array.data;
    return ANYRNN_OK;
}

anyrnn_status ar_write_array(const char *name, anyrnn_array *to, const array_form *form, void *data,
                             anyrnn_error *error)
{
    anyrnn_array array;
    AR_TRY(ar_read_struct(name, to, &array, sizeof array, error));
    array = (anyrnn_array){array.size, (anyrnn_type)form->type, (int32_t)form->shape.rank,
                           form->shape.sizes, data};
    ar_write_struct(to, &array, sizeof array);
    return ANYRNN_OK;
}

static anyrnn_status fill(anyrnn_tensor *tensor, const void *data, anyrnn_error *error)
{
    anyrnn_device *device = tensor->device;
    size_t bytes = (size_t)tensor->bytes;
    if (bytes == 0)
        return ANYRNN_OK;
    AR_TRY(ar_check_on_host(device, "contents.data", data, error));
    AR_TRY(device->table->allocate(device, tensor->bytes, &tensor->memory, error));
    if (!device->table->is_gpu) {
        if (data)
            memcpy(tensor->memory, data, bytes);
        else
            memset(tensor->memory, 0, bytes);
        return ANYRNN_OK;
    }
    void *zeros = data ? NULL : calloc(bytes, 1);
    if (!data && !zeros)
        return AR_NO_MEMORY(error, bytes, "a tensor's zeros");
    anyrnn_status status =
        device->table->copy_in(device, tensor->memory, data ? data : zeros, tensor->bytes, error);
    free(zeros);
    return status;
}

anyrnn_status anyrnn_tensor_create(anyrnn_device *device, const anyrnn_array *contents,
                                   anyrnn_tensor **tensor, anyrnn_error *error)
{
    AR_REQUIRE(error, tensor);
    *tensor = NULL;
    AR_REQUIRE(error, device);
    array_form form;
    void *data;
    AR_TRY(ar_read_array("contents", contents, &form, &data, error));
    anyrnn_tensor *made = calloc(1, sizeof *made);
    if (!made)
        return AR_NO_MEMORY(error, sizeof *made, "a tensor");
    atomic_init(&made->references, 1);
    atomic_init(&made->access, NOT_MAPPED);
    made->form = form;
    made->bytes = ar_form_bytes(&form);
    anyrnn_status status = ar_device_acquire(device, &made->device, error);
    if (status == ANYRNN_OK)
        status = fill(made, data, error);
    if (status == ANYRNN_OK)
        *tensor = made;
    else
        anyrnn_tensor_destroy(made);
    return status;
}

void anyrnn_tensor_destroy(anyrnn_tensor *tensor)
{
    if (!tensor || atomic_fetch_sub(&tensor->references, 1) > 1)
        return;
    tensor->device->table->free_memory(tensor->device, tensor->memory);
    tensor->device->table->free_memory(tensor->device, tensor->spare);
    anyrnn_device_close(tensor->device);
    free(tensor->mirror);
    free(tensor);
}

static anyrnn_status open_mapping(anyrnn_tensor *tensor, anyrnn_access access, anyrnn_array *mapped,
                                  anyrnn_error *error)
{
    anyrnn_device *device = tensor->device;
    if (!device->table->is_gpu || tensor->bytes == 0)
        return ar_write_array("mapped", mapped, &tensor->form, tensor->memory, error);
    tensor->mirror = malloc((size_t)tensor->bytes);
    if (!tensor->mirror)
        return AR_NO_MEMORY(error, tensor->bytes, "a tensor's mapping");
    if (access == ANYRNN_READ)
        AR_TRY(
            device->table->copy_out(device, tensor->mirror, tensor->memory, tensor->bytes, error));
    return ar_write_array("mapped", mapped, &tensor->form, tensor->mirror, error);
}

static void close_mapping(anyrnn_tensor *tensor)
{
    free(tensor->mirror);
    tensor->mirror = NULL;
    atomic_store(&tensor->access, NOT_MAPPED);
}

anyrnn_status anyrnn_tensor_map(anyrnn_tensor *tensor, anyrnn_access access, anyrnn_array *mapped,
                                anyrnn_error *error)
{
    AR_REQUIRE(error, tensor);
    AR_TRY(ar_check_range("access", access, ANYRNN_READ, ANYRNN_OVERWRITE, error));
    if (!atomic_compare_exchange_strong(&tensor->access, &(int){NOT_MAPPED}, (int)access))
        return AR_INVALID(error, "the tensor is mapped already, expected it unmapped");
    anyrnn_status status = open_mapping(tensor, access, mapped, error);
    if (status != ANYRNN_OK)
        close_mapping(tensor);
    return status;
}

anyrnn_status anyrnn_tensor_unmap(anyrnn_tensor *tensor, anyrnn_error *error)
{
    AR_REQUIRE(error, tensor);
    int access = atomic_load(&tensor->access);
    if (access == NOT_MAPPED)
        return AR_INVALID(error, "the tensor is not mapped, expected a call of anyrnn_tensor_map");
    anyrnn_status status = ANYRNN_OK;
    if (access == ANYRNN_OVERWRITE && tensor->mirror)
        status = tensor->device->table->copy_in(tensor->device, tensor->memory, tensor->mirror,
                                                tensor->bytes, error);
    close_mapping(tensor);
    return status;
}
