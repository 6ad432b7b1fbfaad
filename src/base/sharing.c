/* sharing.c: lets threads that would wait take pieces of another's work. */
#include "base/sharing.h"

enum { END_UNIT = MOST_PIECES + 1, NO_PIECE = -1 };

static int64_t take_piece(work_offer *offer, bool from_back)
{
    unsigned left = atomic_load_explicit(&offer->left, memory_order_relaxed);
    while (left % END_UNIT < left / END_UNIT)
        if (atomic_compare_exchange_weak(&offer->left, &left,
                                         from_back ? left - END_UNIT : left + 1))
            return from_back ? left / END_UNIT - 1 : left % END_UNIT;
    return NO_PIECE;
}

void ar_do_pieces(work_offer *offer, int64_t count, piece_work *work, const void *context)
{
    if (count > MOST_PIECES) {
        for (int64_t piece = 0; piece < count; piece++)
            work(context, piece, false);
        return;
    }
    offer->work = work;
    offer->context = context;
    unsigned all_helped = atomic_load(&offer->helped) + (unsigned)count;
    atomic_store_explicit(&offer->left, (unsigned)count * END_UNIT, memory_order_release);
    for (int64_t piece; (piece = take_piece(offer, false)) != NO_PIECE; all_helped--)
        work(context, piece, false);
    for (unsigned helped; (helped = atomic_load(&offer->helped)) != all_helped;)
        offer->slept_ns += ar_wait_for_change(&offer->helped, helped, NULL, NULL);
}

/* The work is read only with a piece in hand, which keeps the owner from moving on. */
bool ar_help(void *list)
{
    offer_list *offers = list;
    for (int i = 0; i < offers->count; i++) {
        work_offer *offer = &offers->items[offers->next];
        int64_t piece = take_piece(offer, true);
        if (piece != NO_PIECE) {
            offer->work(offer->context, piece, true);
            ar_advance(&offer->helped);
            return true;
        }
        offers->next = (offers->next + 1) % offers->count;
    }
    return false;
}
