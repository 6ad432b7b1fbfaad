/* sizes.h: arithmetic on sizes. Sums and products stick at AR_TOO_LARGE, so that one check at the
 * end of a calculation finds an overflow anywhere in it. */
#ifndef AR_SIZES_H
#define AR_SIZES_H

#include <stdint.h>

#define AR_TOO_LARGE ((int64_t)1 << 60)

static inline int64_t ar_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t ar_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t ar_plus(int64_t a, int64_t b)
{
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? AR_TOO_LARGE : ar_min(sum, AR_TOO_LARGE);
}

static inline int64_t ar_times(int64_t a, int64_t b)
{
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? AR_TOO_LARGE : ar_min(product, AR_TOO_LARGE);
}

static inline int64_t ar_divide_up(int64_t size, int64_t unit)
{
    return (size + unit - 1) / unit;
}

static inline int64_t ar_round_up(int64_t size, int64_t unit)
{
    return ar_divide_up(size, unit) * unit;
}

static inline int64_t ar_common_divisor(int64_t a, int64_t b)
{
    return b == 0 ? ar_max(a, -a) : ar_common_divisor(b, a % b);
}

/* Takes `bytes` of some memory after the `used` ones, and returns where they start. */
static inline int64_t ar_claim(int64_t *used, int64_t bytes, int64_t alignment)
{
    int64_t offset = *used;
    *used = ar_plus(offset, ar_round_up(bytes, alignment));
    return offset;
}

typedef struct span {
    int64_t first, count;
} span;

/* Share number `index` when `total` things are dealt out evenly in order, the larger shares first.
 */
static inline span ar_share(int64_t total, int64_t index, int64_t shares)
{
    if (shares <= 1)
        return (span){0, total};
    int64_t each = total / shares;
    int64_t extra = total % shares;
    return (span){index * each + ar_min(index, extra), each + (index < extra)};
}

#endif
