/* variants.c: a program's work for each kind of call that it has met, made and compiled on demand.
 */
#include "device/gpu/call.h"

#include <stdio.h>
#include <stdlib.h>

static bool serves(const gpu_work *work, gpu_variant variant)
{
    size_t scans = (size_t)work->program->plan->graph->scans.count;
    return work->variant.part == variant.part && work->variant.is_plain == variant.is_plain &&
           memcmp(work->variant.scans, variant.scans, scans * sizeof *variant.scans) == 0;
}

static anyrnn_status make_work(loaded_work *made, const gpu_program *program, gpu_variant variant,
                               anyrnn_error *error)
{
    if (setjmp(made->scope.escape))
        return ar_scope_status(&made->scope, error);
    const gpu_work *work = made->work = ar_make_work(&made->scope, program, variant);
    made->modules = AR_NEW(&made->scope, loaded_module, work->modules.count);
    for (int m = 0; m < work->modules.count; m++)
        made->modules[m].source = work->modules.items[m].source.text;
    made->kernels = AR_NEW(&made->scope, void *, work->sources.count);
    for (int j = 0; j < work->jobs.count; j++)
        made->uses_lane[work->jobs.items[j].lane] = true;
    return ANYRNN_OK;
}

static void destroy_work(const gpu_driver *driver, loaded_work *work)
{
    for (int i = 0; work->kernels && driver->release_kernel && i < work->work->sources.count; i++)
        if (work->kernels[i])
            driver->release_kernel(work->kernels[i]);
    for (int m = 0; work->modules && m < work->work->modules.count; m++)
        if (work->modules[m].handle && !work->modules[m].is_borrowed)
            driver->unload_module(work->modules[m].handle);
    ar_scope_release(&work->scope);
    free(work);
}

static anyrnn_status add_work(executable *compiled, gpu_variant variant, anyrnn_error *error)
{
    loaded_work *made = calloc(1, sizeof *made);
    if (!made)
        return AR_NO_MEMORY(error, sizeof *made, "a schedule");
    anyrnn_status status = make_work(made, &compiled->program, variant, error);
    if (status != ANYRNN_OK) {
        destroy_work(compiled->device->driver, made);
        return status;
    }
    made->next = compiled->variants;
    compiled->variants = made;
    return ANYRNN_OK;
}

/* Variants that differ only in their chunks, for one, have the same kernels. */
static void borrow_module(const executable *compiled, loaded_module *module)
{
    for (const loaded_work *other = compiled->variants; other; other = other->next)
        for (int m = 0; !module->handle && m < other->work->modules.count; m++)
            if (other->modules[m].handle && strcmp(other->modules[m].source, module->source) == 0)
                *module = (loaded_module){module->source, other->modules[m].handle, true};
}

static anyrnn_status load_kernels(const executable *compiled, loaded_work *work,
                                  anyrnn_error *error)
{
    const gpu_device *device = compiled->device;
    for (int m = 0; m < work->work->modules.count; m++)
        borrow_module(compiled, &work->modules[m]);
    AR_TRY(device->driver->load_modules(device, work->modules, work->work->modules.count, error));
    for (int i = 0; i < work->work->sources.count; i++) {
        const gpu_source *source = &work->work->sources.items[i];
        char name[16];
        snprintf(name, sizeof name, "k%d", source->number);
        if (!work->kernels[i])
            AR_TRY(device->driver->find_kernel(device, work->modules[source->module].handle, name,
                                               &work->kernels[i], error));
    }
    work->is_loaded = true;
    return ANYRNN_OK;
}

static anyrnn_status find_locked(executable *compiled, gpu_variant variant, bool to_run,
                                 const loaded_work **found, anyrnn_error *error)
{
    loaded_work *work = compiled->variants;
    while (work && !serves(work->work, variant))
        work = work->next;
    if (!work) {
        AR_TRY(add_work(compiled, variant, error));
        work = compiled->variants;
    }
    *found = work;
    return to_run && !work->is_loaded ? load_kernels(compiled, work, error) : ANYRNN_OK;
}

anyrnn_status ar_find_work(executable *compiled, gpu_variant variant, bool to_run,
                           const loaded_work **found, anyrnn_error *error)
{
    pthread_mutex_lock(&compiled->lock);
    anyrnn_status status = find_locked(compiled, variant, to_run, found, error);
    pthread_mutex_unlock(&compiled->lock);
    return status;
}

executable *ar_gpu_compile(anyrnn_device *device, ar_scope *scope, const plan *of)
{
    executable *compiled = AR_NEW(scope, executable, 1);
    compiled->owner = device;
    compiled->device = device->state;
    compiled->program = ar_gpu_program(scope, of, &compiled->device->target);
    pthread_mutex_init(&compiled->lock, NULL);
    return compiled;
}

void ar_gpu_destroy(executable *compiled)
{
    const gpu_driver *driver = compiled->device->driver;
    int saved;
    bool has_entered = driver->enter(compiled->device, &saved, NULL) == ANYRNN_OK;
    for (loaded_work *work = compiled->variants, *next; work; work = next) {
        next = work->next;
        destroy_work(driver, work);
    }
    if (has_entered)
        driver->leave(compiled->device, saved);
    compiled->owner->table->free_memory(compiled->owner, compiled->constants);
    pthread_mutex_destroy(&compiled->lock);
}
