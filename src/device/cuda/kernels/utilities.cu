/* utilities.cu: the kernels that no graph shapes: tables of tokens, and rearranging whole arrays.
 */
typedef double real;
constexpr bool ROUGH = false;
#include "outer.cuh"

#define FOR_EACH_INDEX(n, count)                                                                   \
    for (i64 n = (i64)block_index() * UTILITY_THREADS + thread_index(); n < (count);               \
         n += (i64)block_count() * UTILITY_THREADS)

template <class T> DEVICE real read_as(const typed_array &array, i64 index)
{
    return T::decode(((const typename T::bits *)array.data)[index]);
}

template <class T> DEVICE void write_as(const typed_array &array, i64 index, real x)
{
    ((typename T::bits *)array.data)[index] =
        T::encode(array.adds ? read_as<T>(array, index) + x : x);
}

/* The cases are anyrnn_type's. */
DEVICE real read_element(const typed_array &array, i64 index)
{
    switch (array.data ? array.type : -1) {
    case 0:
        return read_as<float32>(array, index);
    case 1:
        return read_as<float64>(array, index);
    case 2:
        return read_as<float16>(array, index);
    case 3:
        return read_as<bfloat16>(array, index);
    case 4:
        return read_as<int32>(array, index);
    case 5:
        return read_as<int64>(array, index);
    case 6:
        return read_as<boolean>(array, index);
    default:
        return array.number;
    }
}

DEVICE void write_element(const typed_array &array, i64 index, real x)
{
    switch (array.type) {
    case 0:
        return write_as<float32>(array, index, x);
    case 1:
        return write_as<float64>(array, index, x);
    case 2:
        return write_as<float16>(array, index, x);
    default:
        return write_as<bfloat16>(array, index, x);
    }
}

KERNEL(copy_array, UTILITY_THREADS, copy_arguments)
{
    FOR_EACH_INDEX (n, in.count) {
        i64 to = 0, from = 0, rest = n;
        ROLLED
        for (int axis = in.rank - 1; axis >= 0; axis--) {
            i64 index = axis ? rest % in.sizes[axis] : rest;
            rest = axis ? rest / in.sizes[axis] : 0;
            to += index * in.to_strides[axis];
            from += index * in.from_strides[axis];
        }
        write_element(in.to, to, in.counts_up ? n : read_element(in.from, from));
    }
}

KERNEL(reduce_array, WIDE_UTILITY_THREADS, reduce_arguments)
{
    real *parts = (real *)shared_memory();
    int thread = thread_index(), sharers = WIDE_UTILITY_THREADS / in.columns;
    i64 strips = (in.inner + in.columns - 1) / in.columns;
    auto merge = [&](real a, real b) { return in.is_sum ? a + b : do_maximum(a, b); };
    for (i64 strip = block_index(); strip < in.outer * strips; strip += block_count()) {
        i64 outer = strip / strips, column = strip % strips * in.columns + thread % in.columns;
        real merged = in.is_sum ? 0 : by_max::neutral();
        for (i64 k = thread / in.columns; column < in.inner && k < in.length; k += sharers)
            merged =
                merge(merged, read_element(in.from, (outer * in.length + k) * in.inner + column));
        for (int half = WIDE_UTILITY_THREADS / 2; half >= in.columns; half /= 2) {
            if (thread >= half && thread < 2 * half)
                parts[thread] = merged;
            sync_block();
            if (thread < half)
                merged = merge(merged, parts[thread + half]);
        }
        if (thread < in.columns && column < in.inner)
            write_element(in.to, outer * in.inner + column, merged);
        sync_block();
    }
}

DEVICE i64 table_row(const lookup_arguments &in, i64 n)
{
    real index = read_element(in.indices, n);
    return index < 0 ? 0 : index >= in.height ? in.height - 1 : (i64)index;
}

KERNEL(gather_rows, UTILITY_THREADS, lookup_arguments)
{
    FOR_EACH_INDEX (n, in.count * in.width)
        write_element(
            in.rows, n,
            read_element(in.table, table_row(in, n / in.width) * in.width + n % in.width));
}

/* One thread adds all that goes to an element, in order, so the bits repeat. A block finds the rows
 * of its owner a stretch at a time. */
KERNEL(scatter_rows, UTILITY_THREADS, lookup_arguments)
{
    i64 *targets = (i64 *)shared_memory();
    i64 owner = block_index() % in.owners;
    i64 column = block_index() / in.owners * UTILITY_THREADS + thread_index();
    for (i64 first = 0; first < in.count; first += UTILITY_THREADS) {
        i64 target = first + thread_index() < in.count ? table_row(in, first + thread_index()) : -1;
        targets[thread_index()] = target % in.owners == owner ? target : -1;
        sync_block();
        for (int n = 0; column < in.width && n < UTILITY_THREADS; n++)
            if (targets[n] >= 0)
                write_element(in.table, targets[n] * in.width + column,
                              read_element(in.rows, (first + n) * in.width + column));
        sync_block();
    }
}

KERNEL(clear_surplus, UTILITY_THREADS, surplus_arguments)
{
    i64 first = in.scan.starts[in.scan.batch];
    FOR_EACH_INDEX (n, (in.scan.tokens - first) * in.width)
        write_element(in.array, (first + n / in.width) * in.pitch + n % in.width, 0);
}

/* Host memory that travels in the launch itself, which a CUDA graph keeps. */
KERNEL(upload_words, UPLOADED_WORDS, upload_arguments)
{
    if (thread_index() < in.count)
        in.to[thread_index()] = in.words[thread_index()];
}

/* ---- Tables of tokens. Lengths that nobody has checked stay within the arrays all the same. */

DEVICE i64 limit_of(const listing_arguments &in, i64 row)
{
    return !in.lengths           ? in.scan.steps
           : in.lengths[row] < 0 ? 0
                                 : least(in.lengths[row], in.scan.steps);
}

DEVICE i64 padded_position(const scan_arguments &scan, i64 time, i64 row)
{
    return scan.is_batch_major ? row * scan.steps + time : time * scan.batch + row;
}

/* The sum of `own` over this thread and those before it. `total` gets that over all. */
DEVICE i64 running_sum(i64 own, i64 &total)
{
    i64 *warp_totals = (i64 *)shared_memory();
    int lane = thread_index() % 32, warp = thread_index() / 32;
    UNROLLED
    for (int back = 1; back < 32; back *= 2) {
        int source = (lane - back) & 31;
        i64 earlier = shuffle((u32)own, source) | (u64)shuffle((u64)own >> 32, source) << 32;
        own += lane >= back ? earlier : 0;
    }
    if (lane == 31)
        warp_totals[warp] = own;
    sync_block();
    total = 0;
    for (int w = 0; w < UTILITY_THREADS / 32; w++) {
        own += w < warp ? warp_totals[w] : 0;
        total += warp_totals[w];
    }
    sync_block();
    return own;
}

/* One block. */
KERNEL(count_tokens, UTILITY_THREADS, listing_arguments)
{
    i64 before = 0, total;
    for (i64 first = 0; first <= in.scan.batch; first += UTILITY_THREADS, before += total) {
        i64 row = first + thread_index();
        i64 limit = row < in.scan.batch ? limit_of(in, row) : 0, length = limit;
        for (i64 time = 0; in.mask && time < limit; time++)
            length -= !in.mask[padded_position(in.scan, time, row)];
        i64 start = before + running_sum(length, total) - length;
        if (row <= in.scan.batch)
            in.scan.starts[row] = least(start, in.scan.tokens);
    }
}

DEVICE i64 rows_longer_than(const listing_arguments &in, i64 time)
{
    i64 longer = 0;
    for (i64 end = in.scan.batch; longer < end;) {
        i64 middle = (longer + end) / 2;
        if (limit_of(in, middle) > time)
            longer = middle + 1;
        else
            end = middle;
    }
    return longer;
}

/* The resets from the token before `time` up to and at it; or, from the row's limit, to the end. */
DEVICE unsigned char gap_before(const listing_arguments &in, i64 row, i64 time, i64 limit)
{
    unsigned char gap = 0;
    for (i64 t = time; t >= 0; t--) {
        if (t < time && (!in.mask || in.mask[padded_position(in.scan, t, row)]))
            break;
        if (t < limit && in.reset[padded_position(in.scan, t, row)])
            gap |= t ? GAP_HAS_RESET : GAP_HAS_FIRST_RESET;
    }
    return gap;
}

/* A block for each row. */
KERNEL(list_tokens, UTILITY_THREADS, listing_arguments)
{
    const scan_arguments &scan = in.scan;
    for (i64 row = block_index(); row < scan.batch; row += block_count()) {
        i64 limit = limit_of(in, row), end = scan.starts[row + 1];
        i64 next_slot = scan.starts[row], next_packed = row, listed, packed = 0;
        for (i64 first = 0; first < limit; first += UTILITY_THREADS) {
            i64 time = first + thread_index(), position = padded_position(scan, time, row);
            bool is_real = time < limit && (!in.mask || in.mask[position]);
            i64 slot = next_slot + running_sum(is_real, listed) - 1;
            if (in.is_packed) {
                i64 rows = rows_longer_than(in, time);
                position = next_packed + running_sum(rows, packed) - rows;
                position = least(position, in.packed_rows - 1);
            }
            if (is_real && slot < end) {
                scan.origins[slot] = {row, time, position};
                scan.gaps[slot + row] = in.reset ? gap_before(in, row, time, limit) : 0;
            }
            next_slot += listed;
            next_packed += packed;
        }
        if (thread_index() == 0)
            scan.gaps[end + row] = in.reset ? gap_before(in, row, limit, limit) : 0;
    }
}
