/* device.c: opening devices. The one place that reads the environment. */
#include "device/device.h"

#include "base/system.h"
#include "base/threads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const device_table *const tables[] = {&ar_cpu_device, &ar_cuda_device, &ar_opencl_device};
enum { TABLE_COUNT = sizeof tables / sizeof *tables };

const char *anyrnn_device_name(int32_t index)
{
    for (int kind = 0; kind < TABLE_COUNT && index >= 0; kind++)
        for (int ordinal = 0; tables[kind]->name_device(ordinal); ordinal++)
            if (index-- == 0)
                return tables[kind]->name_device(ordinal);
    return NULL;
}

static const char *environment(const char *name)
{
    const char *text = ar_getenv(name);
    return text && *text ? text : NULL;
}

const char *ar_default_isa(void)
{
    return environment("ANYRNN_ISA");
}

static anyrnn_status read_integer(const char *name, long low, long high, int32_t *value,
                                  anyrnn_error *error)
{
    const char *text = environment(name);
    if (!text)
        return ANYRNN_OK;
    char *end;
    long number = strtol(text, &end, 10);
    if (*end != '\0' || number < low || number > high)
        return AR_INVALID(error, "%s is \"%s\", expected %ld to %ld", name, text, low, high);
    *value = (int32_t)number;
    return ANYRNN_OK;
}

static anyrnn_status settle_options(const anyrnn_device_options *given,
                                    anyrnn_device_options *options, anyrnn_error *error)
{
    *options = (anyrnn_device_options){0};
    if (given)
        AR_TRY(ar_read_struct("options", given, options, sizeof *options, error));
    AR_TRY(ar_check_range("threads", options->threads, 0, MOST_THREADS, error));
    AR_TRY(ar_check_range("openmp_spins", options->openmp_spins, 0, 1, error));
    AR_TRY(ar_check_range("log", options->log, -1, 1, error));
    AR_TRY(ar_check_range("tf32", options->tf32, 0, 1, error));
    if (!options->name)
        options->name = environment("ANYRNN_DEVICE");
    if (!options->threads)
        AR_TRY(read_integer("ANYRNN_THREADS", 1, MOST_THREADS, &options->threads, error));
    return options->log ? ANYRNN_OK : read_integer("ANYRNN_LOG", 0, 1, &options->log, error);
}

/* The folder that the system has for caches. NULL if there is none. */
static const char *default_cache(char *path)
{
    const char *caches = environment(ON_WINDOWS ? "LOCALAPPDATA" : "XDG_CACHE_HOME");
    const char *home = caches ? caches : environment("HOME");
    const char *below = caches ? "" : ON_MACOS ? "/Library/Caches" : "/.cache";
    bool fits = home && snprintf(path, PATH_BYTES, "%s%s/anyrnn", home, below) < PATH_BYTES;
    return fits ? path : NULL;
}

/* The options of one kind of device. `path` may come to hold the cache's. */
static anyrnn_status settle_for_kind(const device_table *table, anyrnn_device_options *options,
                                     char *path, anyrnn_error *error)
{
    const char *foreign = table->is_gpu ? options->isa : options->schedules;
    if (foreign)
        return AR_INVALID(error, "%s is \"%s\", expected NULL: the device is %s",
                          table->is_gpu ? "isa" : "schedules", foreign, table->name);
    if (!options->isa)
        options->isa = ar_default_isa();
    if (!options->schedules)
        options->schedules = environment("ANYRNN_SCHEDULES");
    if (!options->cache || !*options->cache)
        options->cache = environment("ANYRNN_CACHE");
    if (!options->cache)
        options->cache = default_cache(path);
    return ANYRNN_OK;
}

/* A GPU's name may end in a colon and its number. */
static bool is_named(const device_table *table, const char *name, int *ordinal)
{
    size_t length = strlen(table->name);
    if (strncmp(name, table->name, length) != 0)
        return false;
    const char *rest = name + length;
    size_t digits = *rest == ':' && table->is_gpu ? strspn(rest + 1, "0123456789") : 0;
    *ordinal = digits > 0 && digits < 9 ? (int)strtol(rest + 1, NULL, 10) : 0;
    return *rest == '\0' || (digits > 0 && digits < 9 && rest[1 + digits] == '\0');
}

static anyrnn_status find_table(const char *name, const device_table **table, int *ordinal,
                                anyrnn_error *error)
{
    text_line names = {0};
    for (int i = 0; i < TABLE_COUNT; i++) {
        *table = tables[i];
        if (is_named(tables[i], name ? name : tables[0]->name, ordinal))
            return ANYRNN_OK;
        ar_append_text(&names, " %s%s", tables[i]->name, tables[i]->is_gpu ? "[:number]" : "");
    }
    return AR_FAIL(error, ANYRNN_UNSUPPORTED,
                   "the device name (or ANYRNN_DEVICE) is \"%s\", expected one of:%s", name,
                   names.text);
}

anyrnn_status anyrnn_device_open(const anyrnn_device_options *options, anyrnn_device **device,
                                 anyrnn_error *error)
{
    AR_REQUIRE(error, device);
    *device = NULL;
    anyrnn_device_options settled;
    const device_table *table;
    int ordinal;
    char cache[PATH_BYTES];
    AR_TRY(settle_options(options, &settled, error));
    AR_TRY(find_table(settled.name, &table, &ordinal, error));
    AR_TRY(settle_for_kind(table, &settled, cache, error));

    anyrnn_device *opened = calloc(1, sizeof *opened);
    if (!opened)
        return AR_NO_MEMORY(error, sizeof *opened, "a device");
    opened->table = table;
    opened->logs = settled.log > 0;
    atomic_init(&opened->references, 1);
    anyrnn_status status = table->open(opened, &settled, ordinal, error);
    if (status == ANYRNN_OK)
        *device = opened;
    else
        free(opened);
    return status;
}

anyrnn_status ar_device_acquire(anyrnn_device *given, anyrnn_device **device, anyrnn_error *error)
{
    if (!given)
        return anyrnn_device_open(NULL, device, error);
    atomic_fetch_add(&given->references, 1);
    *device = given;
    return ANYRNN_OK;
}

void anyrnn_device_close(anyrnn_device *device)
{
    if (!device || atomic_fetch_sub(&device->references, 1) > 1)
        return;
    device->table->close(device);
    free(device);
}

anyrnn_status anyrnn_device_describe(const anyrnn_device *device, anyrnn_device_info *info,
                                     anyrnn_error *error)
{
    AR_REQUIRE(error, device);
    anyrnn_device_info copy;
    AR_TRY(ar_read_struct("info", info, &copy, sizeof copy, error));
    copy = device->info;
    copy.size = info->size;
    copy.log = device->logs;
    ar_write_struct(info, &copy, sizeof copy);
    return ANYRNN_OK;
}

anyrnn_status ar_check_on_host(const anyrnn_device *device, const char *name, const void *array,
                               anyrnn_error *error)
{
    if (device->table->is_gpu && device->table->holds(array))
        return AR_INVALID(error, "%s is in device memory, expected host memory", name);
    return ANYRNN_OK;
}

anyrnn_status anyrnn_tape_create(anyrnn_tape **tape, anyrnn_error *error)
{
    AR_REQUIRE(error, tape);
    *tape = calloc(1, sizeof **tape);
    return *tape ? ANYRNN_OK : AR_NO_MEMORY(error, sizeof **tape, "a tape");
}

void ar_release_device_tape(anyrnn_tape *tape)
{
    if (tape->owner)
        tape->owner->table->free_memory(tape->owner, tape->owned);
    anyrnn_device_close(tape->owner);
    tape->owner = NULL;
    tape->on_device = tape->owned = NULL;
}

void anyrnn_tape_destroy(anyrnn_tape *tape)
{
    if (!tape)
        return;
    ar_release_device_tape(tape);
    ar_memory_release(&tape->dimensions);
    ar_memory_release(&tape->saved);
    free(tape);
}
