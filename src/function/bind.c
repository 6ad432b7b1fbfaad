/* bind.c: an invoker's life, and binding its names. */
#include "function/invoker.h"

#include <math.h>
#include <stdlib.h>

static anyrnn_status set_up(anyrnn_invoker *invoker, anyrnn_device *device, anyrnn_error *error)
{
    const anyrnn_function *function = invoker->function;
    int inputs = function->inputs.count;
    size_t room = (size_t)inputs + (size_t)ar_result_count(function) + 1;
    invoker->bindings = calloc(room, sizeof *invoker->bindings);
    invoker->forms = calloc(room, sizeof *invoker->forms);
    invoker->numbers = calloc(room, sizeof *invoker->numbers);
    invoker->addresses = calloc(room, sizeof *invoker->addresses);
    invoker->by_address = calloc(room, sizeof(binding *));
    if (!invoker->bindings || !invoker->forms || !invoker->numbers || !invoker->addresses ||
        !invoker->by_address)
        return AR_NO_MEMORY(error, room * sizeof *invoker->bindings, "an invoker");
    AR_TRY(ar_device_acquire(device, &invoker->device, error));

    invoker->binding_count = inputs + function->outputs.count;
    for (int i = 0; i < invoker->binding_count; i++)
        invoker->bindings[i] =
            (binding){i < inputs ? function->inputs.items[i] : function->outputs.items[i - inputs],
                      i < inputs ? USE_READ : USE_OUTPUT};
    for (int i = 0; i < function->updated.count; i++)
        invoker->bindings[function->updated.items[i]].use = USE_UPDATE;
    return ANYRNN_OK;
}

anyrnn_status anyrnn_invoker_create(anyrnn_device *device, const anyrnn_function *function,
                                    anyrnn_invoker **invoker, anyrnn_error *error)
{
    AR_REQUIRE(error, invoker);
    *invoker = NULL;
    AR_REQUIRE(error, function);
    anyrnn_invoker *made = calloc(1, sizeof *made);
    if (!made)
        return AR_NO_MEMORY(error, sizeof *made, "an invoker");
    made->function = ar_function_acquire(function);
    anyrnn_status status = set_up(made, device, error);
    if (status == ANYRNN_OK)
        *invoker = made;
    else
        anyrnn_invoker_destroy(made);
    return status;
}

void anyrnn_invoker_destroy(anyrnn_invoker *invoker)
{
    if (!invoker)
        return;
    for (int i = 0; i < invoker->binding_count; i++) {
        anyrnn_tensor_destroy(invoker->bindings[i].tensor);
        invoker->device->table->free_memory(invoker->device, invoker->bindings[i].staged);
    }
    for (int i = 0; i < MOST_INSTANCES; i++)
        ar_destroy_instance(invoker->instances[i]);
    anyrnn_device_close(invoker->device);
    anyrnn_function_destroy(invoker->function);
    free(invoker->bindings);
    free(invoker->forms);
    free(invoker->numbers);
    free(invoker->addresses);
    free(invoker->by_address);
    free(invoker);
}

/* Also checks that the name can take this kind of thing. */
static anyrnn_status find_binding(anyrnn_invoker *invoker, const char *name, binding_kind kind,
                                  binding **found, anyrnn_error *error)
{
    AR_REQUIRE(error, invoker);
    AR_REQUIRE(error, name);
    const anyrnn_function *function = invoker->function;
    int input = ar_place_in_list(&function->inputs, name);
    int output = input < 0 ? ar_place_in_list(&function->outputs, name) : -1;
    if (input < 0 && output < 0)
        return AR_INVALID(error, "the function has no %s, expected an input (%s) or an output (%s)",
                          name, ar_names_text(&function->inputs).text,
                          ar_names_text(&function->outputs).text);
    *found = &invoker->bindings[input >= 0 ? input : function->inputs.count + output];
    if ((*found)->use == USE_UPDATE && kind != BOUND_TENSOR)
        return AR_INVALID(error, "%s has an update, expected a tensor for it", name);
    if (output >= 0 && kind == BOUND_NUMBER)
        return AR_INVALID(error, "%s is an output, expected a tensor or an array for it", name);
    return ANYRNN_OK;
}

static void rebind(anyrnn_invoker *invoker, binding *bound, binding_kind kind,
                   const array_form *form, void *host)
{
    invoker->forms[bound - invoker->bindings] = *form;
    invoker->numbers[bound - invoker->bindings] = NO_NUMBER;
    invoker->is_checked = false;
    anyrnn_tensor_destroy(bound->tensor);
    bound->tensor = NULL;
    bound->kind = kind;
    bound->bytes = ar_form_bytes(form);
    bound->host = host;
    bound->is_staged = false;
}

anyrnn_status anyrnn_invoker_bind(anyrnn_invoker *invoker, const char *name, anyrnn_tensor *tensor,
                                  anyrnn_error *error)
{
    binding *bound;
    AR_TRY(find_binding(invoker, name, BOUND_TENSOR, &bound, error));
    if (!tensor) {
        rebind(invoker, bound, UNBOUND, &(array_form){0}, NULL);
        return ANYRNN_OK;
    }
    if (tensor->device != invoker->device)
        return AR_INVALID(error,
                          "the tensor for %s is of another device (%s), expected the same "
                          "anyrnn_device as the invoker's (%s)",
                          name, tensor->device->info.name, invoker->device->info.name);
    atomic_fetch_add(&tensor->references, 1);
    rebind(invoker, bound, BOUND_TENSOR, &tensor->form, NULL);
    bound->tensor = tensor;
    return ANYRNN_OK;
}

anyrnn_status anyrnn_invoker_bind_array(anyrnn_invoker *invoker, const char *name,
                                        const anyrnn_array *array, anyrnn_error *error)
{
    binding *bound;
    array_form form;
    void *data;
    AR_TRY(find_binding(invoker, name, BOUND_ARRAY, &bound, error));
    AR_REQUIRE(error, array);
    AR_TRY(ar_read_array(name, array, &form, &data, error));
    if (!data && ar_form_bytes(&form) > 0)
        return AR_INVALID(error, "the data of %s is NULL, expected %s", name,
                          ar_form_text(&form).text);
    AR_TRY(ar_check_on_host(invoker->device, name, data, error));
    rebind(invoker, bound, BOUND_ARRAY, &form, data);
    return ANYRNN_OK;
}

static bool holds_exactly(anyrnn_type type, double number)
{
    int bits = ar_integer_bits(type) - !ar_is_unsigned(type);
    double limit = ldexp(1, bits);
    return number == floor(number) && number < limit &&
           number >= (ar_is_unsigned(type) ? 0 : -limit);
}

static void store_integer(char *to, int64_t bytes, double number)
{
    uint64_t bits = number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number;
    const void *narrowed[] = {[1] = &(uint8_t){(uint8_t)bits},
                              [2] = &(uint16_t){(uint16_t)bits},
                              [4] = &(uint32_t){(uint32_t)bits},
                              [8] = &bits};
    memcpy(to, narrowed[bytes], (size_t)bytes);
}

anyrnn_status anyrnn_invoker_bind_number(anyrnn_invoker *invoker, const char *name,
                                         anyrnn_type type, double number, anyrnn_error *error)
{
    binding *bound;
    AR_TRY(find_binding(invoker, name, BOUND_NUMBER, &bound, error));
    AR_TRY(ar_check_range("type", type, ANYRNN_FLOAT32, ANYRNN_UINT64, error));
    if (!ar_is_float(type) && !holds_exactly(type, number))
        return AR_INVALID(error, "%s is %.17g, expected a number that %s holds", name, number,
                          ar_type_name(type));
    rebind(invoker, bound, BOUND_NUMBER, &(array_form){type}, bound->number);
    if (ar_is_float(type))
        ar_store(bound->host, type, 0, number);
    else
        store_integer(bound->host, bound->bytes, number);
    if (type == ANYRNN_INT32)
        invoker->numbers[bound - invoker->bindings] = (int64_t)number;
    return ANYRNN_OK;
}
