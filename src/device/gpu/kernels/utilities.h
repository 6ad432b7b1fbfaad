/* utilities.h: the kernels that no graph shapes: tables of tokens, and rearranging whole arrays.
 * `real` is the widest type that the device has, and the dialect supplies running_sum. */

#define FOR_EACH_INDEX(n, count)                                                                   \
    for (i64 n = (i64)block_index() * UTILITY_THREADS + thread_index(); n < (count);               \
         n += (i64)block_count() * UTILITY_THREADS)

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
        write_element(in.to, to, in.counts_up ? (real)n : read_element(in.from, from));
    }
}

DEVICE real merge(bool is_sum, real a, real b) { return is_sum ? a + b : do_maximum(a, b); }

KERNEL(reduce_array, WIDE_UTILITY_THREADS, reduce_arguments)
{
    SHARED real *parts = (SHARED real *)shared_memory();
    int thread = thread_index(), sharers = WIDE_UTILITY_THREADS / in.columns;
    i64 strips = (in.inner + in.columns - 1) / in.columns;
    for (i64 strip = block_index(); strip < in.outer * strips; strip += block_count()) {
        i64 outer = strip / strips, column = strip % strips * in.columns + thread % in.columns;
        real merged = in.is_sum ? 0 : float_from(0xff800000);
        for (i64 k = thread / in.columns; column < in.inner && k < in.length; k += sharers)
            merged = merge(in.is_sum, merged,
                           read_element(in.from, (outer * in.length + k) * in.inner + column));
        for (int span = WIDE_UTILITY_THREADS / 2; span >= in.columns; span /= 2) {
            if (thread >= span && thread < 2 * span)
                parts[thread] = merged;
            sync_block();
            if (thread < span)
                merged = merge(in.is_sum, merged, parts[thread + span]);
        }
        if (thread < in.columns && column < in.inner)
            write_element(in.to, outer * in.inner + column, merged);
        sync_block();
    }
}

DEVICE i64 table_row(lookup_arguments in, i64 n)
{
    i64 index = !in.indices.data                ? 0
                : in.indices.type == TYPE_int64 ? AT(i64, in.indices.data)[n]
                                                : AT(int, in.indices.data)[n];
    return index < 0 ? 0 : index >= in.height ? in.height - 1 : index;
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
    SHARED i64 *targets = (SHARED i64 *)shared_memory();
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
    i64 first = AT(i64, in.scan.starts)[in.scan.batch];
    FOR_EACH_INDEX (n, (in.scan.tokens - first) * in.width)
        write_element(in.array, (first + n / in.width) * in.pitch + n % in.width, 0);
}

/* ---- Tables of tokens. Lengths that nobody has checked stay within the arrays all the same. */

DEVICE i64 limit_of(listing_arguments in, i64 row)
{
    return !in.lengths ? in.scan.steps
           : AT(const i64, in.lengths)[row] < 0
               ? 0
               : least(AT(const i64, in.lengths)[row], in.scan.steps);
}

DEVICE i64 padded_position(scan_arguments scan, i64 time, i64 row)
{
    return scan.is_batch_major ? row * scan.steps + time : time * scan.batch + row;
}

/* One block. */
KERNEL(count_tokens, UTILITY_THREADS, listing_arguments)
{
    i64 before = 0, total;
    for (i64 first = 0; first <= in.scan.batch; first += UTILITY_THREADS, before += total) {
        i64 row = first + thread_index();
        i64 limit = row < in.scan.batch ? limit_of(in, row) : 0, length = limit;
        for (i64 time = 0; in.mask && time < limit; time++)
            length -= !AT(const unsigned char, in.mask)[padded_position(in.scan, time, row)];
        i64 start = before + running_sum(shared_memory(), length, &total) - length;
        if (row <= in.scan.batch)
            AT(i64, in.scan.starts)[row] = least(start, in.scan.tokens);
    }
}

DEVICE i64 rows_longer_than(listing_arguments in, i64 time)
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
DEVICE unsigned char gap_before(listing_arguments in, i64 row, i64 time, i64 limit)
{
    unsigned char gap = 0;
    for (i64 t = time; t >= 0; t--) {
        if (t < time &&
            (!in.mask || AT(const unsigned char, in.mask)[padded_position(in.scan, t, row)]))
            break;
        if (t < limit && AT(const unsigned char, in.reset)[padded_position(in.scan, t, row)])
            gap |= t ? GAP_HAS_RESET : GAP_HAS_FIRST_RESET;
    }
    return gap;
}

/* A block for each row. */
KERNEL(list_tokens, UTILITY_THREADS, listing_arguments)
{
    for (i64 row = block_index(); row < in.scan.batch; row += block_count()) {
        i64 limit = limit_of(in, row), end = AT(i64, in.scan.starts)[row + 1];
        i64 next_slot = AT(i64, in.scan.starts)[row], next_packed = row, listed, packed = 0;
        for (i64 first = 0; first < limit; first += UTILITY_THREADS) {
            i64 time = first + thread_index(), position = padded_position(in.scan, time, row);
            bool is_real = time < limit && (!in.mask || AT(const unsigned char, in.mask)[position]);
            i64 slot = next_slot + running_sum(shared_memory(), is_real, &listed) - 1;
            if (in.is_packed) {
                i64 rows = rows_longer_than(in, time);
                position = next_packed + running_sum(shared_memory(), rows, &packed) - rows;
                position = least(position, in.packed_rows - 1);
            }
            if (is_real && slot < end) {
                token_origin origin = {row, time, position};
                AT(token_origin, in.scan.origins)[slot] = origin;
                AT(unsigned char, in.scan.gaps)
                [slot + row] = in.reset ? gap_before(in, row, time, limit) : 0;
            }
            next_slot += listed;
            next_packed += packed;
        }
        if (thread_index() == 0)
            AT(unsigned char, in.scan.gaps)
        [end + row] = in.reset ? gap_before(in, row, limit, limit) : 0;
    }
}
