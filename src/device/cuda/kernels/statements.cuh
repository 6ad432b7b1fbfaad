/* statements.cuh: the statements that the printer writes, in CUDA's terms.
 *
 * A kernel begins with the constants of its layout. `own` names a thread's columns of one width,
 * `type` and `run` an array's elements and how many move as one, and `start` a row in that array.
 */
#pragma once
#include "product.cuh"

#include "elements.h"

#define ARRAY(index) in.arrays[index]

template <i64... NUMBERS> struct layout {
    static constexpr i64 ALL[] = {NUMBERS...};
    enum {
        SCHEDULE = ALL[0],
        THREADS = ALL[1],
        LANES = ALL[2],
        VECTOR = ALL[3],
        ROWS = ALL[4],
        MEMBERS = ALL[5],
        MAILBOX_BYTES = ALL[6],
        OFFICE_BYTES = ALL[7],
        TAGS = ALL[8]
    };
};

#define TAKE_SEAT(offices)                                                                         \
    typedef layout<SCHEDULE, THREADS, LANES, VECTOR, ROWS, MEMBERS, MAILBOX_BYTES, OFFICE_BYTES,   \
                   TAGS>                                                                           \
        L;                                                                                         \
    const seat<L> at;                                                                              \
    channel<L> team(at, offices)
#define MEET() team.meet()
#define LEAVE() team.leave(at)

/* ---- Rows */

#define COLUMNS(own, width, slice)                                                                 \
    typedef columns<L, width, slice> own##_type;                                                   \
    const own##_type own(at)
#define COUNT_OF(own) own##_type::COUNT

#define LOAD(type, run, value, array, start, own, is_there)                                        \
    load<type, run>(value, array, start, own, is_there)
#define STORE(type, run, array, start, value, own, is_there)                                       \
    store<type, run>(array, start, value, own, is_there)
#define OUTPUT(type, run, array, adds, start, value, own, is_there)                                \
    output<type, run>(array, adds, start, value, own, is_there)
#define LOAD_COLUMNS(type, value, first, end, array, start, own, is_there)                         \
    load_columns<type>(value, first, end, array, start, own, is_there)
#define DRAW(value, seed, stream, row, first_column, own)                                          \
    draw(value, seed, stream, row, first_column, own)

#define FETCHED(row, type, run, own) fetched<type, run, own##_type> row
#define FETCH(row, array, start, own, is_there) row.fetch(array, start, own, is_there)
#define ANNOUNCE(row, array, start, own, is_there) row.announce(array, start, own, is_there)
#define UNPACK(row, value) row.unpack(value)

/* ---- Reductions and exchanges */

#define REDUCE(by, part, value, own) part[0] = reduce_in_warp<by, L>(value, own)
#define SPREAD(part, sum, value, extra, own) part[0] = spread_in_warp(sum[0], value, extra, own, at)
#define REDUCE_STORED(by, part, type, array, start, width, is_there)                               \
    part[0] = reduce_stored_in_warp<by, type>(array, start, width, at, is_there)

#define MAILBOX(box, place, bytes, copies, rows, filled, pitch)                                    \
    mailbox<L, place, bytes, copies, rows, filled, pitch> box(team)
#define POST(box) box.post()
#define WAIT(box) box.wait()
#define PUT_PART(box, reduction, part) put_part(box, reduction, part[0], at)
#define MERGE_PARTS(by, merged, box, reduction) merged[0] = merge_parts<by>(box, reduction, at)
#define MERGE_SPREADS(merged, box, reduction, total, sum, own)                                     \
    merged[0] = merge_spreads<own##_type>(box, reduction, total[0], sum, at)

#define PUT_TERMS(type, box, start, own, ...) put_terms<type>(box, start, own, at, __VA_ARGS__)
#define MULTIPLY(product, box) product.multiply(box)
#define COLLECT(product, value, result, own) product.collect(value, result, own, at)
