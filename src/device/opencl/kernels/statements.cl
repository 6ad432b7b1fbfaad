/* statements.cl: the statements that the printer writes, in OpenCL's terms.
 *
 * A kernel begins with the constants of its layout. A block takes ROWS rows at a time and one of
 * MEMBERS slices of their columns, which it deals to LANES threads, VECTOR adjacent ones at a time.
 * `own` names a thread's columns of one width, `type` and `run` an array's elements and how many
 * move as one, and `start` a row in that array. */
#include "primitives.cl"

typedef u64 uint64_t;
typedef u32 uint32_t;
typedef int int32_t;
typedef i64 int64_t;
#include "integers.h"
#include "random.h"
#include "tokens.h"

enum schedule { BLOCK };

/* Past the direct arguments, the next is the place of a table of the rest. */
#define NUMBER(index)                                                                              \
    ((index) < DIRECT_ARGUMENTS                                                                    \
         ? in.arrays[least(index, DIRECT_ARGUMENTS)]                                               \
         : AT(u64, locate(memory0,                                                                 \
                          in.arrays[least(index, DIRECT_ARGUMENTS)]))[(index)-DIRECT_ARGUMENTS])
#define ARRAY(index, number) locate(memory##number, NUMBER(index))

typedef struct seat {
    int thread, lane, row, member;
    i64 team, teams;
    bool has_row, works;
} seat;

DEVICE seat seat_of(int threads, int lanes, int rows, int members)
{
    int thread = thread_index();
    bool has_row = rows * lanes == threads || thread < rows * lanes;
    seat at = {thread,
               thread % lanes,
               thread / lanes,
               block_index() % members,
               block_index() / members,
               block_count() / members,
               has_row,
               has_row};
    return at;
}

#define TAKE_SEAT(offices)                                                                         \
    SCAN_ADDRESSES(LOCATE)                                                                         \
    const seat at = seat_of(THREADS, LANES, ROWS, MEMBERS)
#define MEET()
#define LEAVE()

/* ---- Rows. Every thread of a row sees a value of width 1, and the first owns it. */

#define COLUMNS(own, width, slice)                                                                 \
    enum {                                                                                         \
        own##_COUNT =                                                                              \
            (width) == 1 ? 1 : ((slice) + LANES * VECTOR - 1) / (LANES * VECTOR) * VECTOR,         \
        own##_SLICE = (slice)                                                                      \
    };                                                                                             \
    const i64 own##_width = (width), own##_first = at.member * (i64)(slice) + at.lane * VECTOR
#define COUNT_OF(own) own##_COUNT
#define OFFSET(i) ((i) / VECTOR * LANES * VECTOR + (i) % VECTOR)
#define OWNED(own, i) (own##_first + OFFSET(i))
#define OWNS(own, i)                                                                               \
    ((own##_SLICE % (LANES * VECTOR) == 0 && (i64)MEMBERS * own##_SLICE == own##_width) ||         \
     OWNED(own, i) < own##_width)
#define SEEN(own, i) (own##_width == 1 ? 0 : OWNED(own, i))
#define SEES(own, i) (own##_width == 1 || OWNS(own, i))

#define EACH(value) COUNT_TO (i, (int)(sizeof(value) / sizeof(real)))
#define EACH_RUN(own, run)                                                                         \
    UNROLLED                                                                                       \
    for (int i = 0; i < own##_COUNT; i += (run))

DEVICE bool moves_as_one(int type, int run)
{
    return type == TYPE_float32 && sizeof(real) == 4 && run == 4;
}

/* Gives zeros if the run is not there. */
DEVICE void read_run(real *to, int type, int run, GLOBAL const char *array, i64 index,
                     bool is_there)
{
    if (moves_as_one(type, run)) {
        real4 all = is_there ? *(GLOBAL const real4 *)(AT(const real, array) + index) : (real4)0;
        to[0] = all.x, to[1] = all.y, to[2] = all.z, to[3] = all.w;
        return;
    }
    COUNT_TO (j, 8)
        if (j < run)
            to[j] = is_there ? read_number(type, array, index + j) : 0;
}

DEVICE void write_run(const real *from, int type, int run, GLOBAL char *array, i64 index)
{
    if (moves_as_one(type, run)) {
        *(GLOBAL real4 *)(AT(real, array) + index) = (real4)(from[0], from[1], from[2], from[3]);
        return;
    }
    COUNT_TO (j, 8)
        if (j < run)
            write_number(type, array, index + j, from[j]);
}

#define LOAD_AS(type, run, value, array, start, own, is_there)                                     \
    EACH_RUN (own, run)                                                                            \
    read_run(value + i, type, run, array, (start) + SEEN(own, i), (is_there) && SEES(own, i))
#define LOAD(type, run, value, array, start, own, is_there)                                        \
    LOAD_AS(TYPE_##type, run, value, array, start, own, is_there)

#define STORE(type, run, array, start, value, own, is_there)                                       \
    EACH_RUN (own, run)                                                                            \
        if ((is_there) && OWNS(own, i))                                                            \
    write_run(value + i, TYPE_##type, run, array, (start) + OWNED(own, i))

/* To an array that the caller may leave out, or have added to. */
#define OUTPUT(type, run, array, adds, start, value, own, is_there)                                \
    EACH_RUN (own, run) {                                                                          \
        real sum[run];                                                                             \
        bool writes = (is_there) && (array) && OWNS(own, i);                                       \
        read_run(sum, TYPE_##type, run, array, (start) + OWNED(own, i), writes && (adds));         \
        COUNT_TO (j, run)                                                                          \
            sum[j] = (adds) ? sum[j] + value[i + j] : value[i + j];                                \
        if (writes)                                                                                \
            write_run(sum, TYPE_##type, run, array, (start) + OWNED(own, i));                      \
    }

/* Fills the columns from `first` up to `end` with a stored row's, from `start` on. */
#define LOAD_COLUMNS(type, value, first, end, array, start, own, is_there)                         \
    EACH (value)                                                                                   \
        if ((is_there) && SEES(own, i) && SEEN(own, i) >= (first) && SEEN(own, i) < (end))         \
    value[i] = read_number(TYPE_##type, array, (start) + SEEN(own, i) - (first))

#define DRAW(value, seed, stream, row, first_column, own)                                          \
    EACH (value)                                                                                   \
    value[i] =                                                                                     \
        ar_random_uniform(ar_random_row_key((seed) ? *AT(const u64, seed) : 0, stream, row),       \
                          (u32)((first_column) + SEEN(own, i)))

#define FETCHED(row, type, run, own)                                                               \
    enum { row##_TYPE = TYPE_##type, row##_RUN = (run) };                                          \
    real row[own##_COUNT]
#define FETCH(row, array, start, own, is_there)                                                    \
    LOAD_AS(row##_TYPE, row##_RUN, row, array, start, own, is_there)
#define ANNOUNCE(row, array, start, own, is_there)
#define UNPACK(row, value)                                                                         \
    EACH (value)                                                                                   \
    value[i] = row[i]

/* ---- Exchanges. A mailbox has copies that take turns, since one may still be being read. */

#define MAILBOX(box, place, bytes, copies, rows, filled, pitch)                                    \
    enum { box##_PLACE = (place), box##_BYTES = (bytes), box##_COPIES = (copies) };                \
    int box##_turn = 0;                                                                            \
    SHARED real *box
#define OUTBOX(box) ((SHARED real *)(shared_memory() + box##_PLACE + box##_turn * box##_BYTES))
#define POST(box) sync_block()
#define WAIT(box) (box = OUTBOX(box), box##_turn = (box##_turn + 1) % box##_COPIES)

/* ---- Reductions. Each lane has a part, and merges them all in the same order as the others. */

enum { by_sum, by_max };

DEVICE real neutral(int by) { return by == by_sum ? 0 : -INFINITY; }
DEVICE real merge(int by, real a, real b) { return by == by_sum ? a + b : do_maximum(a, b); }

#define REDUCE(by, part, value, own)                                                               \
    part[0] = neutral(by);                                                                         \
    EACH (value)                                                                                   \
    part[0] = merge(by, part[0], OWNS(own, i) ? value[i] : neutral(by))

/* For a row too long for registers. Subtotals keep the rounding error from growing with it. */
DEVICE real reduce_stored(int by, int type, GLOBAL const char *array, i64 start, i64 width,
                          int lane, int lanes)
{
    real merged = neutral(by);
    for (i64 first = 0; first < width; first += 256 * lanes) {
        real part = neutral(by);
        for (i64 column = first + lane; column < least(first + 256 * lanes, width); column += lanes)
            part = merge(by, part, read_number(type, array, start + column));
        merged = merge(by, merged, part);
    }
    return merged;
}

#define REDUCE_STORED(by, part, type, array, start, width, is_there)                               \
    part[0] = (is_there) ? reduce_stored(by, TYPE_##type, array, start, width, at.lane, LANES) : 0

DEVICE real merge_parts(int by, SHARED const real *parts, int count)
{
    if (count % 4 != 0)
        return merge(by, parts[0], parts[1]); /* lanes are a power of 2 */
    real4 merged = neutral(by);
    for (int n = 0; n < count / 4; n++) {
        real4 more = ((SHARED const real4 *)parts)[n];
        merged = (real4)(merge(by, merged.x, more.x), merge(by, merged.y, more.y),
                         merge(by, merged.z, more.z), merge(by, merged.w, more.w));
    }
    return merge(by, merge(by, merged.x, merged.y), merge(by, merged.z, merged.w));
}

#define PUT_PART(box, reduction, part) OUTBOX(box)[(reduction)*ROWS * LANES + at.thread] = part[0]
#define MERGE_PARTS(by, merged, box, reduction)                                                    \
    merged[0] = merge_parts(by, box + ((reduction)*ROWS + at.row) * LANES, LANES)

#include "recurrent.cl"
