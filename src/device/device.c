/* device.c: opening devices. The one place that reads the environment. */
#include "device/device.h"

#include "base/threads.h"

#include <stdlib.h>
#include <string.h>

static const device_table *const tables[] = {&ar_cpu_device};
enum { TABLE_COUNT = sizeof tables / sizeof *tables };

const char *anyrnn_device_name(int32_t index)
{
    return index >= 0 && index < TABLE_COUNT ? tables[index]->name : NULL;
}

static const char *environment(const char *name)
{
    const char *text = getenv(name);
    return text && *text ? text : NULL;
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
    AR_TRY(ar_check_range("log", options->log, -1, 1, error));
    if (!options->name)
        options->name = environment("ANYRNN_DEVICE");
    if (!options->isa)
        options->isa = environment("ANYRNN_ISA");
    if (!options->threads)
        AR_TRY(read_integer("ANYRNN_THREADS", 1, MOST_THREADS, &options->threads, error));
    return options->log ? ANYRNN_OK : read_integer("ANYRNN_LOG", 0, 1, &options->log, error);
}

static anyrnn_status find_table(const char *name, const device_table **table, anyrnn_error *error)
{
    text_line names = {0};
    for (int i = 0; i < TABLE_COUNT; i++) {
        *table = tables[i];
        if (!name || strcmp(name, tables[i]->name) == 0)
            return ANYRNN_OK;
        ar_append_text(&names, " %s", tables[i]->name);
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
    AR_TRY(settle_options(options, &settled, error));
    AR_TRY(find_table(settled.name, &table, error));

    anyrnn_device *opened = calloc(1, sizeof *opened);
    if (!opened)
        return AR_NO_MEMORY(error, sizeof *opened, "a device");
    opened->table = table;
    opened->logs = settled.log > 0;
    atomic_init(&opened->references, 1);
    anyrnn_status status = table->open(opened, &settled, error);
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
    ar_write_struct(info, &copy, sizeof copy);
    return ANYRNN_OK;
}

anyrnn_status anyrnn_tape_create(anyrnn_tape **tape, anyrnn_error *error)
{
    AR_REQUIRE(error, tape);
    *tape = calloc(1, sizeof **tape);
    return *tape ? ANYRNN_OK : AR_NO_MEMORY(error, sizeof **tape, "a tape");
}

void anyrnn_tape_destroy(anyrnn_tape *tape)
{
    if (!tape)
        return;
    ar_memory_release(&tape->dimensions);
    ar_memory_release(&tape->saved);
    free(tape);
}
