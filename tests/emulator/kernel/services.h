/* services.h: what passes between an emulated kernel and the driver. It is C and C++, and includes
 * nothing, to keep compiling quick. */
#ifndef EMULATOR_SERVICES_H
#define EMULATOR_SERVICES_H

/* A module exports one for each kernel, as kernel_NAME. */
typedef struct kernel_entry {
    void (*run)(const void *argument);
    unsigned argument_bytes, most_threads;
} kernel_entry;

typedef struct thread_place {
    int thread;
    unsigned block, blocks;
    char *shared;
} thread_place;

enum mma_type { MMA_FLOAT16, MMA_BFLOAT16, MMA_TF32 };

/* The driver fills in each module's copy, `emulator`. */
typedef struct kernel_services {
    const thread_place *(*place)(void);
    void (*sync_block)(void);
    void (*sync_cluster)(void);
    unsigned (*shuffle)(unsigned word, int lane);
    void (*mma)(enum mma_type type, float *sums, const unsigned *a, unsigned b0, unsigned b1);

    void (*raise_counter)(unsigned *global);
    unsigned (*read_counter)(const unsigned *global);
    void (*publish)(unsigned long long *global, unsigned long long value);
    void (*yield)(void);
    void (*start_copy)(void *shared, const void *global);
    void (*finish_copies)(void);

    void (*create_bell)(void *bell);
    void (*arm_bell)(void *bell, unsigned bytes);
    void (*await_bell)(void *bell, unsigned parity);
    void (*send)(int member, void *to, const void *value, unsigned bytes, void *bell);

    float (*from_float16)(unsigned short half);
    unsigned short (*to_float16)(float x);
    unsigned short (*to_bfloat16)(float x);
    unsigned (*to_tf32)(float x);
    float (*rough_tanh)(float x);
    float (*quick_exp2)(float x);
    float (*quick_reciprocal)(float x);

    void (*fault)(const char *format, ...);
} kernel_services;

#endif
