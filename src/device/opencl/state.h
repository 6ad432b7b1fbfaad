/* state.h: the OpenCL device. All its work goes through one in-order queue, since the standard
 * leaves it undefined what happens when two queues write to one buffer. */
#ifndef AR_OPENCL_STATE_H
#define AR_OPENCL_STATE_H

#include "device/gpu/call.h"
#include "device/opencl/vendor.h"

#include "device/opencl/kernels/opencl_arguments.h"

/* ---- loader.c */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration */
#define DECLARE_FUNCTION(result, name, parameters) result(*name) parameters;
typedef struct opencl_functions {
    OPENCL_FUNCTIONS(DECLARE_FUNCTION)
} opencl_functions;
#undef DECLARE_FUNCTION

/* There once a device has been found. */
extern opencl_functions ar_opencl;

/* Of all platforms' devices, GPUs first. NULL past the last. */
const char *ar_opencl_name(int ordinal);
/* The context is shared by the whole process, and lasts as long. */
anyrnn_status ar_opencl_find(int ordinal, opencl_handle *device, opencl_handle *context,
                             anyrnn_error *error);

anyrnn_status ar_check_opencl(int result, const char *function, anyrnn_error *error);
#define AR_OPENCL(error, name, ...) ar_check_opencl(ar_opencl.name(__VA_ARGS__), #name, error)

/* ---- The device */

/* A module of fixed text, which is loaded when it is first needed. */
typedef struct fixed_module {
    struct fixed_module *next;
    text_line source;
    opencl_handle program, kernels[UTILITY_COUNT];
} fixed_module;

typedef struct opencl_device {
    gpu_device gpu;
    opencl_handle handle, context, queue;
    bool is_processor, has_float64;
    int64_t largest_buffer;
    text_line description, version;
    text_line identity; /* of the compiler, for the cache */

    pthread_mutex_t lock; /* held throughout a call, since kernels keep their arguments */
    char *scratch;
    int64_t scratch_bytes;
    fixed_module *fixed;
} opencl_device;

static inline opencl_device *ar_opencl_of(const gpu_call *run)
{
    return (opencl_device *)run->device;
}

/* ---- memory.c: buffers have made-up addresses, so that arrays can lie anywhere within them. */

memory_kind ar_opencl_kind_of(const void *pointer);
anyrnn_status ar_opencl_allocate(gpu_device *device, int64_t bytes, const char *purpose,
                                 char **memory, anyrnn_error *error);
void ar_opencl_free(char *memory);
/* Both are zero for NULL. See opencl_arguments.h. */
opencl_handle ar_buffer_of(const char *address);
uint64_t ar_place_of(const char *address);

anyrnn_status ar_opencl_copy_in(anyrnn_device *device, char *to, const void *from, int64_t bytes,
                                anyrnn_error *error);
anyrnn_status ar_opencl_copy_out(anyrnn_device *device, void *to, const char *from, int64_t bytes,
                                 anyrnn_error *error);
anyrnn_status ar_opencl_upload(const gpu_call *run, const placed_array *array, anyrnn_error *error);
anyrnn_status ar_opencl_download(const gpu_call *run, const placed_array *array,
                                 anyrnn_error *error);
/* Has read the bytes when it returns, but waits for nothing. `to` has room for whole pieces. */
enum { PIECE_BYTES = 128 };
anyrnn_status ar_upload_in_pieces(const opencl_device *device, char *to, const void *from,
                                  int64_t bytes, anyrnn_error *error);

/* ---- compiler.c. A source may include any of the files. */

extern const embedded_files ar_opencl_files;
anyrnn_status ar_opencl_load_modules(const gpu_device *device, loaded_module *modules, int count,
                                     anyrnn_error *error);
anyrnn_status ar_opencl_find_kernel(const gpu_device *device, void *module, const char *name,
                                    void **kernel, anyrnn_error *error);
/* `number` tells the kernel from the others of its source. */
anyrnn_status ar_find_fixed_kernel(opencl_device *device, const text_line *source, int number,
                                   const char *name, opencl_handle *kernel, anyrnn_error *error);
void ar_release_fixed_modules(opencl_device *device);

/* ---- launch.c */

/* The size of a fixed kernel's arguments, and where they have addresses. */
enum { FIXED_MEMORIES = 4, MOST_ADDRESSES = 6 };
typedef struct argument_form {
    size_t bytes;
    struct {
        bool is_there;
        int memory;
        size_t offset;
    } addresses[MOST_ADDRESSES];
} argument_form;

/* For a list like SCAN_ADDRESSES, where `listed` is the type. */
#define LIST_ADDRESS(memory, field) {true, memory, offsetof(listed, field)},

anyrnn_status ar_launch_fixed(const opencl_device *device, opencl_handle kernel,
                              const argument_form *form, const void *arguments, int64_t blocks,
                              int threads, anyrnn_error *error);
anyrnn_status ar_opencl_launch_kernel(const gpu_call *run, int lane, const gpu_kernel *kernel,
                                      int64_t blocks, kernel_arguments *arguments,
                                      anyrnn_error *error);
anyrnn_status ar_opencl_launch_utility(const gpu_call *run, int lane, utility_launch launch,
                                       anyrnn_error *error);
int64_t ar_opencl_workspace_bytes(const gpu_call *run, const gpu_job *job, bool is_step);
anyrnn_status ar_opencl_queue_jobs(const gpu_call *run, anyrnn_error *error);
anyrnn_status ar_opencl_run(gpu_call *run, anyrnn_error *error);

/* ---- products.c */

int64_t ar_partials_bytes(const gpu_call *run, const gpu_job *job);
anyrnn_status ar_opencl_multiply(const product_call *call, span rows, anyrnn_error *error);

#endif
