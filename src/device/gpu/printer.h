/* printer.h: writing a kernel's text. It holds only numbers and our own names, never a user's. */
#ifndef AR_GPU_PRINTER_H
#define AR_GPU_PRINTER_H

#include "device/gpu/loop.h"

/* A resident kernel does its loads and stores while a step's first exchange is under way: the
 * *lull*. There it stores what is finished, and fetches what the next step needs. */
typedef struct lull_texts {
    bool has_passed;
    source_text before;        /* the step up to there */
    source_text stores;        /* of values from before it */
    source_text late_stores;   /* of values from after it, one step later */
    source_text holds;         /* keep those until then */
    source_text loads;         /* of values for after it */
    source_text fetches;       /* for the next step */
    source_text announcements; /* to the cache, for some steps on */
} lull_texts;

typedef struct printer {
    const loop_builder *build;
    ar_scope *scope;
    gpu_kernel *kernel;
    bool has_products;
    const gpu_section *section;
    const char *step;        /* the section's, in a kernel for one step */
    source_text setup;       /* before all loops */
    source_text temporaries; /* declared for one token */
    source_text body;        /* for a token `t` */
    source_text totals;      /* hands them in, and starts them again */
    lull_texts lull;
    AR_LIST(int64_t) widths;
    int_list reductions; /* whose parts have not been exchanged yet */
    int names, mailboxes;
    int64_t mailbox_bytes, product_bytes; /* of shared memory, in that order */
} printer;

/* text.c */
void ar_print(ar_scope *scope, source_text *to, const char *format, ...) AR_PRINTF(3, 4);
#define AR_PRINT(out, part, ...) ar_print((out)->scope, &(out)->part, __VA_ARGS__)

static inline const char *ar_text(source_text of)
{
    return of.text ? of.text : "";
}

/* Makes what has been printed the kernel's source. */
void ar_finish_kernel(printer *out, const char *body);
const char *ar_argument(printer *out, gpu_view view, access_kind kind);
const char *ar_kernel_type(anyrnn_type type);
/* The number n of this thread's columns, c<n>. */
int ar_columns(printer *out, int64_t width);

/* statements.c. Value number n is the array v<n>. */
int ar_name(printer *out, int value, source_text *declared_in);
/* Has the section load the value unless it has it. Returns its number. */
int ar_obtain(printer *out, int value);
/* Stores the copies that this section makes. */
void ar_print_copies(printer *out, int value);
void ar_print_items(printer *out);
void ar_print_sinks(printer *out);
void ar_print_initial(printer *out, source_text *to, const plan_step *step, int name,
                      const char *token);
void ar_print_final(printer *out, source_text *to, const plan_step *step);

void ar_print_carry(printer *out, source_text *to, int state, bool stores);

/* exchanges.c */
/* For rows of `filled` bytes, `pitch` apart. */
int ar_add_mailbox(printer *out, int copies, int rows, int64_t filled, int64_t pitch);
/* Threads without rows sit out the arithmetic, but not this. `wait` is the statements that take the
 * delivery. */
void ar_print_delivery(printer *out, int mailbox, const char *wait);
/* The place among `reductions` of the sum that goes with a spread. */
int ar_sum_beside(const printer *out, const gpu_value *spread);
bool ar_reductions_exchange(const printer *out);
void ar_flush_reductions(printer *out);
void ar_print_product(printer *out, const resident_product *product);
void ar_print_packer(const loop_builder *build, const kernel_draft *draft);

/* The block of a product's matrix for one result and term. */
typedef struct matrix_piece {
    gpu_view corner;
    int64_t output_stride, depth_stride;
} matrix_piece;

matrix_piece ar_matrix_piece(const plan_step *product, int result, int term);

/* quads.c. The second prints all up to the collecting, and returns the product's number. */
void ar_print_stored_terms(printer *out, const resident_product *product);
int ar_print_quad_product(printer *out, const resident_product *product);
void ar_print_quad_pieces(printer *out, const gpu_layout *team, const resident_product *product);

#endif
