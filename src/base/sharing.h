/* sharing.h: lets threads that would wait take pieces of another's work.
 *
 * Processors differ in speed, by design or because of their neighbours, so equal shares don't end
 * together. An owner takes its pieces from the front, and helpers take them from the back. */
#ifndef AR_SHARING_H
#define AR_SHARING_H

#include "base/threads.h"

typedef void piece_work(const void *context, int64_t piece, bool is_helper);

/* One for each thread, all zero to begin with. */
typedef struct work_offer {
    _Alignas(CACHE_LINE) atomic_uint left; /* the first piece, and above it the end */
    atomic_uint helped;                    /* rises by one for each piece that a helper finishes */
    piece_work *work;
    const void *context;
    int64_t slept_ns; /* by the owner, for helpers */
} work_offer;

enum { MOST_PIECES = 0xffff };

/* Returns when all pieces are done. */
void ar_do_pieces(work_offer *offer, int64_t count, piece_work *work, const void *context);

/* Some threads' offers, as one of them sees them. */
typedef struct offer_list {
    work_offer *items;
    int count, next;
} offer_list;

/* An idle_work: does one piece of any offer in the list. */
bool ar_help(void *list);

#endif
