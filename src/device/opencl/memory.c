/* memory.c: buffers, their made-up addresses, and copies to and from them.
 *
 * An address is four set bits, which no host's pointer starts with, the buffer's slot, and a place.
 */
#include "device/opencl/state.h"

enum { PLACE_BITS = PLACE_BIAS_BITS + 1, SLOTS = 1 << (60 - PLACE_BITS), MARK = 15 };
static const uint64_t place_bias = (uint64_t)1 << PLACE_BIAS_BITS;

static _Atomic(opencl_handle) buffers[SLOTS];

static uint64_t slot_of(const void *address)
{
    return ((uint64_t)(uintptr_t)address >> PLACE_BITS) % SLOTS;
}

opencl_handle ar_buffer_of(const char *address)
{
    return (uint64_t)(uintptr_t)address >> 60 == MARK ? buffers[slot_of(address)] : NULL;
}

uint64_t ar_place_of(const char *address)
{
    return (uintptr_t)address % (2 * place_bias);
}

static size_t offset_of(const char *address)
{
    return ar_place_of(address) - place_bias;
}

memory_kind ar_opencl_kind_of(const void *pointer)
{
    return ar_buffer_of(pointer) ? MEMORY_ON_DEVICE : MEMORY_UNKNOWN;
}

/* NULL if there is no free slot. */
static char *give_address(opencl_handle buffer)
{
    static atomic_uint next;
    for (int tries = 0; tries < SLOTS; tries++) {
        uint64_t slot = atomic_fetch_add(&next, 1) % SLOTS;
        uintptr_t address = (uint64_t)MARK << 60 | slot << PLACE_BITS | place_bias;
        if (atomic_compare_exchange_strong(&buffers[slot], &(opencl_handle){NULL}, buffer))
            return (char *)address; /* NOLINT(performance-no-int-to-ptr): never followed */
    }
    return NULL;
}

anyrnn_status ar_opencl_allocate(gpu_device *device, int64_t bytes, const char *purpose,
                                 char **memory, anyrnn_error *error)
{
    const opencl_device *opencl = (opencl_device *)device;
    *memory = NULL;
    if (bytes == 0)
        return ANYRNN_OK;
    if (bytes > opencl->largest_buffer)
        return AR_FAIL(error, ANYRNN_OUT_OF_MEMORY,
                       "out of memory on the device: %" PRId64
                       " bytes for %s, expected at most %" PRId64
                       " in one buffer; use fewer steps or a smaller batch",
                       bytes, purpose, opencl->largest_buffer);
    int result = 0;
    opencl_handle buffer = ar_opencl.clCreateBuffer(opencl->context, OPENCL_MEM_READ_WRITE,
                                                    (size_t)bytes, NULL, &result);
    AR_TRY(ar_check_opencl(result, "clCreateBuffer", error));
    *memory = give_address(buffer);
    if (*memory)
        return ANYRNN_OK;
    ar_opencl.clReleaseMemObject(buffer);
    return AR_FAIL(error, ANYRNN_OUT_OF_MEMORY,
                   "out of memory on the device: %d buffers are in use, and %s needs another",
                   SLOTS, purpose);
}

/* The driver keeps the buffer for as long as queued work needs it. */
void ar_opencl_free(char *memory)
{
    if (memory)
        ar_opencl.clReleaseMemObject(atomic_exchange(&buffers[slot_of(memory)], NULL));
}

/* ---- Copies */

static anyrnn_status write_bytes(const opencl_device *device, char *to, const void *from,
                                 int64_t bytes, bool waits, anyrnn_error *error)
{
    return AR_OPENCL(error, clEnqueueWriteBuffer, device->queue, ar_buffer_of(to), waits,
                     offset_of(to), (size_t)bytes, from, 0, NULL, NULL);
}

static anyrnn_status read_bytes(const opencl_device *device, void *to, const char *from,
                                int64_t bytes, bool waits, anyrnn_error *error)
{
    return AR_OPENCL(error, clEnqueueReadBuffer, device->queue, ar_buffer_of(from), waits,
                     offset_of(from), (size_t)bytes, to, 0, NULL, NULL);
}

static anyrnn_status copy_bytes(const opencl_device *device, char *to, const char *from,
                                int64_t bytes, anyrnn_error *error)
{
    return AR_OPENCL(error, clEnqueueCopyBuffer, device->queue, ar_buffer_of(from),
                     ar_buffer_of(to), offset_of(from), offset_of(to), (size_t)bytes, 0, NULL,
                     NULL);
}

anyrnn_status ar_opencl_copy_in(anyrnn_device *device, char *to, const void *from, int64_t bytes,
                                anyrnn_error *error)
{
    return write_bytes(device->state, to, from, bytes, true, error);
}

anyrnn_status ar_opencl_copy_out(anyrnn_device *device, void *to, const char *from, int64_t bytes,
                                 anyrnn_error *error)
{
    return read_bytes(device->state, to, from, bytes, true, error);
}

/* A fill is the one command that copies its bytes at once. */
anyrnn_status ar_upload_in_pieces(const opencl_device *device, char *to, const void *from,
                                  int64_t bytes, anyrnn_error *error)
{
    for (int64_t done = 0; done < bytes; done += PIECE_BYTES) {
        char piece[PIECE_BYTES] = {0};
        memcpy(piece, (const char *)from + done, (size_t)ar_min(PIECE_BYTES, bytes - done));
        AR_TRY(AR_OPENCL(error, clEnqueueFillBuffer, device->queue, ar_buffer_of(to), piece,
                         sizeof piece, offset_of(to + done), sizeof piece, 0, NULL, NULL));
    }
    return ANYRNN_OK;
}

anyrnn_status ar_opencl_upload(const gpu_call *run, const placed_array *array, anyrnn_error *error)
{
    if (ar_buffer_of(array->host))
        return copy_bytes(ar_opencl_of(run), array->address, array->host, array->bytes, error);
    if (run->call->launch)
        return ar_upload_in_pieces(ar_opencl_of(run), array->address, array->host, array->bytes,
                                   error);
    return write_bytes(ar_opencl_of(run), array->address, array->host, array->bytes, false, error);
}

anyrnn_status ar_opencl_download(const gpu_call *run, const placed_array *array,
                                 anyrnn_error *error)
{
    if (ar_buffer_of(array->host))
        return copy_bytes(ar_opencl_of(run), array->host, array->address, array->bytes, error);
    return read_bytes(ar_opencl_of(run), array->host, array->address, array->bytes, false, error);
}
