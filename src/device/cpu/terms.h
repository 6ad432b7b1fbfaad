/* terms.h: a contraction's arithmetic on a run of terms at a time. Floats are doubles here. */
#ifndef AR_CPU_TERMS_H
#define AR_CPU_TERMS_H

#include "graph/nest.h"

enum { MOST_TERMS = 256 };

/* Which of the two depends on the contraction's type. */
typedef union term {
    double real;
    int64_t whole;
} term;

/* Elements of an array, `stride` apart. No data means zeros. */
typedef struct element_run {
    char *data;
    anyrnn_type type;
    int64_t first, stride;
} element_run;

/* Converted to `type`. */
void ar_load_terms(term *to, anyrnn_type type, element_run from, int64_t count);
void ar_store_terms(element_run to, const term *from, anyrnn_type type, int64_t count);

/* a = function(a, b, c) */
void ar_combine_terms(int function, anyrnn_type type, term *a, const term *b, const term *c,
                      int64_t count);

#endif
