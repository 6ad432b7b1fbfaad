/* engines.c: the pool of engines, and the handles that keep it and the device open. */
#include "engines.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    MOST_ENGINES = 64,
    MOST_AWAITED = 16 /* tapes of one kind of layer that wait for their backward call */
};

struct miopenHandle {
    miopenAcceleratorQueue_t stream;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int handle_count;
static anyrnn_device *device;
static engine *idle; /* the most recently used first */

static miopenStatus_t open_device(void)
{
    anyrnn_error error;
    return device ? miopenStatusSuccess
                  : translate(anyrnn_device_open(NULL, &device, &error), &error);
}

static void destroy_engines(engine *first)
{
    for (engine *next; first; first = next) {
        next = first->next;
        anyrnn_tape_destroy(first->tape);
        anyrnn_layer_destroy(first->layer);
        free(first);
    }
}

static miopenStatus_t create_engine(const layer_key *key, engine **created)
{
    TRY(open_device());
    CREATE(created);
    engine *made = *created;
    made->key = *key;
    anyrnn_error error;
    anyrnn_layer_options options = options_of(key);
    anyrnn_status status = anyrnn_layer_create(device, &options, &made->layer, &error);
    if (status == ANYRNN_OK)
        status = anyrnn_weights_bytes(made->layer, ANYRNN_MIOPEN, &made->weight_bytes, &error);
    if (status == ANYRNN_OK)
        status = anyrnn_tape_create(&made->tape, &error);
    if (status != ANYRNN_OK)
        destroy_engines(made);
    return translate(status, &error);
}

/* NULL if a new one would be better. */
static engine **choose(const layer_key *key, uint64_t ticket, const void *reserve)
{
    engine **spare = NULL, **oldest = NULL;
    int alike = 0;
    for (engine **link = &idle; *link; link = &(*link)->next) {
        const engine *each = *link;
        if (!same_key(&each->key, key))
            continue;
        if (ticket && each->ticket == ticket)
            return link;
        /* A reserve that is filled again has no more use for its last tape. */
        if ((!spare && !each->reserve) || (reserve && each->reserve == reserve))
            spare = link;
        oldest = link;
        alike++;
    }
    return spare ? spare : !reserve || alike >= MOST_AWAITED ? oldest : NULL;
}

miopenStatus_t borrow_engine(const layer_key *key, uint64_t ticket, const void *reserve,
                             engine **borrowed)
{
    miopenStatus_t status = miopenStatusSuccess;
    pthread_mutex_lock(&lock);
    engine **link = choose(key, ticket, reserve);
    if (link) {
        *borrowed = *link;
        *link = (*link)->next;
    } else {
        status = create_engine(key, borrowed);
    }
    pthread_mutex_unlock(&lock);
    return status;
}

void return_engine(engine *borrowed)
{
    pthread_mutex_lock(&lock);
    borrowed->next = idle;
    idle = borrowed;
    engine **link = &idle;
    for (int kept = 0; *link && kept < MOST_ENGINES; kept++)
        link = &(*link)->next;
    engine *excess = *link;
    *link = NULL;
    pthread_mutex_unlock(&lock);
    destroy_engines(excess);
}

miopenStatus_t measure_weights(const layer_key *key, size_t *bytes)
{
    engine *borrowed;
    TRY(borrow_engine(key, 0, NULL, &borrowed));
    *bytes = borrowed->weight_bytes;
    return_engine(borrowed);
    return miopenStatusSuccess;
}

miopenStatus_t miopenCreateWithStream(miopenHandle_t *handle, miopenAcceleratorQueue_t stream)
{
    CREATE(handle);
    (*handle)->stream = stream;
    pthread_mutex_lock(&lock);
    handle_count++;
    miopenStatus_t status = open_device();
    pthread_mutex_unlock(&lock);
    if (status != miopenStatusSuccess) {
        miopenDestroy(*handle);
        *handle = NULL;
    }
    return status;
}

miopenStatus_t miopenCreate(miopenHandle_t *handle)
{
    return miopenCreateWithStream(handle, NULL);
}

miopenStatus_t miopenDestroy(miopenHandle_t handle)
{
    pthread_mutex_lock(&lock);
    if (handle && --handle_count == 0) {
        destroy_engines(idle);
        anyrnn_device_close(device);
        idle = NULL;
        device = NULL;
    }
    pthread_mutex_unlock(&lock);
    free(handle);
    return miopenStatusSuccess;
}

miopenStatus_t miopenSetStream(miopenHandle_t handle, miopenAcceleratorQueue_t streamID)
{
    REQUIRE(handle);
    handle->stream = streamID;
    return miopenStatusSuccess;
}

miopenStatus_t miopenGetStream(miopenHandle_t handle, miopenAcceleratorQueue_t *streamID)
{
    REQUIRE(handle);
    REQUIRE(streamID);
    *streamID = handle->stream;
    return miopenStatusSuccess;
}
