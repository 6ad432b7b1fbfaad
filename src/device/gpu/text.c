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
    if (index == arguments->count)
        AR_APPEND(out->scope, *arguments, ((gpu_access){view, kind}));
    return ar_format(out->scope, "ARRAY(%d)", index);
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
    ar_print(work->scope, &module.source,
             "typedef %s real;\ntypedef %s counter;\nconstexpr bool ROUGH = %d;\n#include "
             "\"statements.cuh\"\n",
             program->real == ANYRNN_FLOAT64 ? "double" : "float", is_shared ? "long long" : "int",
             program->operand != program->real);
    AR_APPEND(work->scope, work->modules, module);
    return work->modules.count - 1;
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
    ar_print(work->scope, &module->source, "\nKERNEL(k%d, %d, arguments<%d>)\n{\n%s}\n",
             module->kernels, kernel->layout.threads, (int)ar_max(1, kernel->arguments.count),
             body);
    module->kernels++;
}
