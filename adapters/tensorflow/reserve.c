/* reserve.c: ties tapes to tensors, and keeps a few for reuse, which spares the page faults. */
#include "reserve.h"

#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#define aligned_alloc(alignment, bytes) _aligned_malloc(bytes, alignment)
#define free_aligned _aligned_free
#else
#define free_aligned free
#endif

enum { MOST_SPARES = 16 };

static const unsigned char mark[MARK_BYTES] = {1, 14, 9, 2, 14, 14, 0, 1};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static reserve *in_use, *spares;
static int spare_count;

static void enter(reserve **list, reserve *space)
{
    space->next = *list;
    space->link = list;
    if (*list)
        (*list)->link = &space->next;
    *list = space;
}

static void leave(reserve *space)
{
    *space->link = space->next;
    if (space->next)
        space->next->link = space->link;
}

static reserve *take_spare(void)
{
    pthread_mutex_lock(&lock);
    reserve *space = spares;
    if (space) {
        leave(space);
        spare_count--;
    }
    pthread_mutex_unlock(&lock);
    return space;
}

static reserve *create_reserve(op_run *run)
{
    reserve *space = aligned_alloc(_Alignof(reserve), sizeof *space);
    if (!space || anyrnn_tape_create(&space->tape, NULL) != ANYRNN_OK) {
        free_aligned(space);
        fail(run, TF_RESOURCE_EXHAUSTED, "no memory for reserve_space");
        return NULL;
    }
    pthread_mutex_init(&space->tape_lock, NULL);
    return space;
}

reserve *acquire_reserve(op_run *run, shared_layer *layer, uint64_t seed)
{
    reserve *space = take_spare();
    if (!space)
        space = create_reserve(run);
    if (!space)
        return NULL;
    for (int digit = 0; digit < SEED_DIGITS; digit++)
        space->contents[digit] = seed >> 4 * digit & 15;
    memcpy(space->contents + SEED_DIGITS, mark, sizeof mark);
    space->layer = retain_layer(layer);
    pthread_mutex_lock(&lock);
    enter(&in_use, space);
    pthread_mutex_unlock(&lock);
    return space;
}

void release_reserve(reserve *space)
{
    pthread_mutex_lock(&lock);
    shared_layer *layer = space->layer;
    space->layer = NULL;
    leave(space);
    bool is_kept = spare_count < MOST_SPARES;
    if (is_kept) {
        enter(&spares, space);
        spare_count++;
    }
    pthread_mutex_unlock(&lock);
    release_layer(layer);
    if (is_kept)
        return;
    anyrnn_tape_destroy(space->tape);
    pthread_mutex_destroy(&space->tape_lock);
    free_aligned(space);
}

static void release_buffer(void *contents, size_t bytes, void *space)
{
    (void)contents, (void)bytes;
    release_reserve(space);
}

bool output_reserve(op_run *run, int index, reserve *space)
{
    TF_DataType type = tf.ExpectedOutputDataType(run->context, index);
    int64_t elements = (int64_t)(sizeof space->contents / tf.DataTypeSize(type));
    TF_Tensor *tensor = tf.NewTensor(type, &elements, 1, space->contents, sizeof space->contents,
                                     release_buffer, space);
    tf.SetOutput(run->context, index, tensor, run->status);
    tf.DeleteTensor(tensor);
    return tf.GetCode(run->status) == TF_OK;
}

/* Gradients come in the reverse order of their forward runs, so the search is short. */
reserve *find_reserve(array tensor, const shared_layer *layer)
{
    pthread_mutex_lock(&lock);
    reserve *space = tensor.bytes == sizeof space->contents ? in_use : NULL;
    while (space && (space->contents != tensor.data || space->layer != layer))
        space = space->next;
    pthread_mutex_unlock(&lock);
    return space;
}

bool read_seed(array tensor, uint64_t *seed)
{
    const unsigned char *contents = tensor.data;
    if (tensor.bytes != SEED_DIGITS + MARK_BYTES ||
        memcmp(contents + SEED_DIGITS, mark, sizeof mark) != 0)
        return false;
    *seed = 0;
    for (int digit = 0; digit < SEED_DIGITS; digit++)
        *seed |= (uint64_t)contents[digit] << 4 * digit;
    return true;
}
