/* layer.c: a layer's life: creating, freezing, and keeping its programs. */
#include "layer/layer.h"

#include "base/types.h"
#include "device/device.h"

#include <stdlib.h>

static anyrnn_status set_up(anyrnn_layer *layer, const anyrnn_layer_options *options,
                            anyrnn_error *error)
{
    AR_TRY(ar_read_layer_options(layer, options, error));
    AR_TRY(ar_list_parameters(layer, error));
    layer->programs = calloc(VARIANTS, sizeof *layer->programs);
    return layer->programs ? ANYRNN_OK
                           : AR_NO_MEMORY(error, VARIANTS * sizeof *layer->programs, "a layer");
}

static anyrnn_status keep_if_ok(anyrnn_status status, anyrnn_layer **layer)
{
    if (status != ANYRNN_OK) {
        anyrnn_layer_destroy(*layer);
        *layer = NULL;
    }
    return status;
}

anyrnn_status ar_create_bare_layer(const anyrnn_layer_options *options, anyrnn_layer **layer,
                                   anyrnn_error *error)
{
    *layer = calloc(1, sizeof **layer);
    if (!*layer)
        return AR_NO_MEMORY(error, sizeof **layer, "a layer");
    return keep_if_ok(set_up(*layer, options, error), layer);
}

anyrnn_status anyrnn_layer_create(anyrnn_device *device, const anyrnn_layer_options *options,
                                  anyrnn_layer **layer, anyrnn_error *error)
{
    AR_REQUIRE(error, layer);
    AR_TRY(ar_create_bare_layer(options, layer, error));
    return keep_if_ok(ar_device_acquire(device, &(*layer)->device, error), layer);
}

static void replace_frozen(anyrnn_layer *layer, char *frozen)
{
    for (int i = 0; layer->programs && i < VARIANTS; i++)
        anyrnn_program_destroy(atomic_exchange(&layer->programs[i], NULL));
    free(layer->frozen);
    layer->frozen = frozen;
}

void anyrnn_layer_destroy(anyrnn_layer *layer)
{
    if (!layer || atomic_fetch_sub(&layer->borrowers, 1) > 0)
        return;
    replace_frozen(layer, NULL);
    anyrnn_device_close(layer->device);
    free(layer->programs);
    ar_scope_release(&layer->scope);
    anyrnn_function_destroy(layer->function);
    free(layer);
}

anyrnn_status anyrnn_layer_describe(const anyrnn_layer *layer, anyrnn_layer_info *info,
                                    anyrnn_error *error)
{
    AR_REQUIRE(error, layer);
    anyrnn_layer_info own;
    AR_TRY(ar_read_struct("info", info, &own, sizeof own, error));
    own.output_width = layer->directions * layer->output_width;
    own.hidden_width = layer->state_widths[0];
    own.cell_width = layer->states > 1 ? layer->state_widths[1] : 0;
    ar_write_struct(info, &own, sizeof own);
    return ANYRNN_OK;
}

anyrnn_status anyrnn_layer_freeze(anyrnn_layer *layer, const void *parameters, anyrnn_error *error)
{
    AR_REQUIRE(error, layer);
    AR_TRY(ar_check_on_host(layer->device, "parameters", parameters, error));
    char *copy = NULL;
    if (parameters && layer->parameter_count > 0) {
        int64_t bytes = layer->parameter_elements * ar_type_bytes(layer->options.type);
        copy = (uint64_t)bytes <= SIZE_MAX ? malloc((size_t)bytes) : NULL;
        if (!copy)
            return AR_NO_MEMORY(error, bytes, "the frozen parameters");
        memcpy(copy, parameters, (size_t)bytes);
    }
    replace_frozen(layer, copy);
    return ANYRNN_OK;
}

/* Takes no lock, so a fork can't catch it halfway. If two threads compile at once, one program
 * wins. */
anyrnn_status ar_layer_program(const anyrnn_layer *layer, variant wanted,
                               const anyrnn_program **program, anyrnn_error *error)
{
    _Atomic(anyrnn_program *) *slot =
        &layer->programs[wanted.layout * 4 + wanted.drops * 2 + wanted.has_tape];
    anyrnn_program *kept = atomic_load(slot);
    if (!kept) {
        anyrnn_program *fresh;
        AR_TRY(ar_compile_variant(layer, wanted, &fresh, error));
        if (atomic_compare_exchange_strong(slot, &kept, fresh))
            kept = fresh;
        else
            anyrnn_program_destroy(fresh);
    }
    *program = kept;
    return ANYRNN_OK;
}
