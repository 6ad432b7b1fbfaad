/* text.c: the text of kernels, their arguments, and the module that holds them. */
#include "device/gpu/printer.h"

#include <stdarg.h>
#include <stdio.h>

void ar_print(ar_scope *scope, source_text *to, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t added = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (!to->text || to->length + added >= to->capacity) {
        to->capacity = 2 * (to->length + added + 64);
        to->text = memcpy(AR_NEW(scope, char, to->capacity), ar_text(*to), to->length);
    }
    va_start(arguments, format);
    vsnprintf(to->text + to->length, added + 1, format, arguments);
    va_end(arguments);
    to->length += added;
}

const char *ar_kernel_type(anyrnn_type type)
{
    return type == ANYRNN_BOOL ? "boolean" : ar_type_name(type);
}

/* Scratch, the tape and the constants are a buffer each, and so may each of the caller's arrays be.
 * Past the limit those are copied to scratch, as host arrays are. */
static int memory_for(printer *out, gpu_view view, access_kind kind)
{
    const gpu_work *work = out->build->work;
    if (kind >= ACCESS_FLAG || work->arrays.items[view.array].home == HOME_SCRATCH)
        return 0;
    buffer_home home = work->arrays.items[view.array].home;
    if (home == HOME_VARIABLE && work->program->plan->frozen)
        home = HOME_CONSTANTS;
    int key = home <= HOME_OUTPUT ? view.array : -(int)home;
    int_list *memories = &out->kernel->memories;
    int callers = 0;
    for (int i = 0; i < memories->count; i++) {
        if (memories->items[i] == key)
            return 1 + i;
        callers += memories->items[i] >= 0;
    }
    if (key >= 0 && callers == MOST_CALLERS_MEMORIES) {
        work->arrays.items[view.array].is_staged = true;
        return 0;
    }
    AR_APPEND(out->scope, *memories, key);
    return memories->count;
}

const char *ar_argument(printer *out, gpu_view view, access_kind kind)
{
    access_list *arguments = &out->kernel->arguments;
    int index = 0;
    while (index < arguments->count && (arguments->items[index].view.array != view.array ||
                                        arguments->items[index].view.offset != view.offset ||
                                        arguments->items[index].kind != kind))
        index++;
    if (index == MOST_KERNEL_ARGUMENTS)
        AR_RAISE(out->scope, ANYRNN_UNSUPPORTED,
                 "one kernel of this graph needs over %d arrays, expected at most that on a GPU",
                 index);
    bool is_opencl = ar_is_opencl(out->build->work->program);
    if (index == arguments->count) {
        gpu_access added = {view, kind, is_opencl ? memory_for(out, view, kind) : 0};
        AR_APPEND(out->scope, *arguments, added);
    }
    if (!is_opencl)
        return ar_format(out->scope, "ARRAY(%d)", index);
    return kind >= ACCESS_FLAG
               ? ar_format(out->scope, "NUMBER(%d)", index)
               : ar_format(out->scope, "ARRAY(%d, %d)", index, arguments->items[index].memory);
}

int ar_columns(printer *out, int64_t width)
{
    for (int n = 0; n < out->widths.count; n++)
        if (out->widths.items[n] == width)
            return n;
    int n = out->widths.count;
    AR_APPEND(out->scope, out->widths, width);
    AR_PRINT(out, setup, "COLUMNS(c%d, %" PRId64 ", %" PRId64 ");\n", n, width,
             ar_slice_of(&out->kernel->layout, width));
    return n;
}

static int module_for(gpu_work *work, bool is_shared)
{
    for (int m = 0; is_shared && m < work->modules.count; m++)
        if (work->modules.items[m].is_shared)
            return m;
    const gpu_program *program = work->program;
    gpu_module module = {.is_shared = is_shared};
    bool is_rough = program->operand != program->real;
    if (ar_is_opencl(program))
        ar_print(
            work->scope, &module.source,
            "#define REAL %s\ntypedef %s counter;\n#define ROUGH %d\n#include \"statements.cl\"\n",
            ar_real_name(program), is_shared ? "long" : "int", is_rough);
    else
        ar_print(work->scope, &module.source,
                 "typedef %s real;\ntypedef %s counter;\nconstexpr bool ROUGH = %d;\n#include "
                 "\"statements.cuh\"\n",
                 ar_real_name(program), is_shared ? "long long" : "int", is_rough);
    AR_APPEND(work->scope, work->modules, module);
    return work->modules.count - 1;
}

/* From the kernel's name up to its body. */
static void print_heading(const gpu_work *work, const gpu_kernel *kernel, gpu_module *module)
{
    source_text *to = &module->source;
    int count = (int)ar_max(1, kernel->arguments.count);
    int number = module->kernels;
    if (!ar_is_opencl(work->program)) {
        ar_print(work->scope, to, "\nKERNEL(k%d, %d, arguments<%d>)\n{\n", number,
                 kernel->layout.threads, count);
        return;
    }
    ar_print(work->scope, to,
             "\ntypedef struct { scan_arguments scan; u64 arrays[%d]; } arguments%d;\nENTRY(k%d, "
             "%d)(arguments%d given",
             (int)ar_min(count, DIRECT_ARGUMENTS + 1), number, number, kernel->layout.threads,
             number);
    for (int memory = 0; memory <= kernel->memories.count; memory++)
        ar_print(work->scope, to, ", GLOBAL char *memory%d", memory);
    ar_print(work->scope, to, ")\n{\narguments%d in = given;\n", number);
    if (kernel->shared_bytes > 0)
        ar_print(work->scope, to, "SHARED real4 shared[(%d - 1) / sizeof(real4) + 1];\n",
                 kernel->shared_bytes);
}

void ar_finish_kernel(printer *out, const char *body)
{
    gpu_work *work = out->build->work;
    gpu_kernel *kernel = out->kernel;
    kernel->shared_bytes = (int)(out->mailbox_bytes + out->product_bytes);
    for (kernel->source = 0; kernel->source < work->sources.count; kernel->source++)
        if (strcmp(work->sources.items[kernel->source].text, body) == 0)
            return;
    int index = module_for(work, !kernel->is_resident);
    gpu_module *module = &work->modules.items[index];
    AR_APPEND(work->scope, work->sources, ((gpu_source){body, index, module->kernels}));
    print_heading(work, kernel, module);
    ar_print(work->scope, &module->source, "%s}\n", body);
    module->kernels++;
}
