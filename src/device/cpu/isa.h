/* isa.h: the instruction sets of this build, and which of them the processor runs. */
#ifndef AR_CPU_ISA_H
#define AR_CPU_ISA_H

#include "device/cpu/stream.h"

typedef struct instruction_set {
    const char *name;
    const cpu_kernels *float32, *float64;
} instruction_set;

/* Finds the one called `name`, or the best if that is NULL. Lists the available ones in `names`. */
anyrnn_status ar_choose_isa(const char *name, const instruction_set **chosen, text_line *names,
                            anyrnn_error *error);

/* Likewise, and points `name` at a string that lasts. */
anyrnn_status ar_choose_stream_isa(const char **name, const stream_kernels **chosen,
                                   anyrnn_error *error);
/* The least code that runs a float32 plan, for work that is done once. */
extern const instruction_set ar_compact_isa;

text_line ar_processor_name(void);

/* Kernels round to nearest, trap nothing, and treat denormals as zero, which some processors are
 * very slow at otherwise. Returns the thread's mode as it was, exception flags included. */
typedef struct float_mode {
    uint64_t control, status;
} float_mode;

float_mode ar_enter_kernel_mode(void);
void ar_restore_float_mode(float_mode mode);

#endif
