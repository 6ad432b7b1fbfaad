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
    return ar_format(out->scope, "in.arrays[%d]", index);
}

int ar_columns(printer *out, int64_t width)
{
    for (int n = 0; n < out->widths.count; n++)
        if (out->widths.items[n] == width)
            return n;
    int n = out->widths.count;
    AR_APPEND(out->scope, out->widths, width);
    AR_PRINT(out, setup, "typedef columns<L, %" PRId64 ", %" PRId64 "> C%d;\nconst C%d c%d(at);\n",
             width, ar_slice_of(&out->kernel->layout, width), n, n, n);
    return n;
}

void ar_finish_kernel(printer *out, const char *frame)
{
    gpu_work *work = out->build->work;
    gpu_kernel *kernel = out->kernel;
    kernel->shared_bytes = (int)(out->mailbox_bytes + out->product_bytes);
    gpu_source made = {frame, kernel->layout.threads, (int)ar_max(1, kernel->arguments.count),
                       kernel->shared_bytes};
    kernel->source = 0;
    while (kernel->source < work->sources.count &&
           strcmp(work->sources.items[kernel->source].text, frame) != 0)
        kernel->source++;
    if (kernel->source == work->sources.count)
        AR_APPEND(work->scope, work->sources, made);
}

const char *ar_print_module(const gpu_work *work)
{
    const gpu_program *program = work->program;
    source_text module = {0};
    ar_print(work->scope, &module,
             "typedef %s real;\nconstexpr bool ROUGH = %d;\n#include \"product.cuh\"\n",
             program->real == ANYRNN_FLOAT64 ? "double" : "float",
             program->operand != program->real);
    for (int i = 0; i < work->sources.count; i++) {
        const gpu_source *source = &work->sources.items[i];
        ar_print(work->scope, &module, "\nKERNEL(k%d, %d, arguments<%d>)\n{\n%s}\n", i,
                 source->threads, source->argument_count, source->text);
    }
    return module.text;
}
