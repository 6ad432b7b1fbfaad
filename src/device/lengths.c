/* lengths.c: the checks on a scan's lengths that every device makes. */
#include "base/sizes.h"
#include "device/device.h"

anyrnn_status ar_check_lengths(const device_call *call, const anyrnn_scan *scan,
                               anyrnn_error *error)
{
    const int64_t *lengths = ar_given_input(call, scan->lengths);
    int64_t steps = ar_size_in_run(scan->steps, call->dimensions);
    int64_t batch = ar_element_count(&scan->batch, call->dimensions);
    int64_t total = lengths ? 0 : ar_times(steps, batch);
    for (int64_t row = 0; lengths && row < batch; row++) {
        const char *name = scan->lengths->name;
        if (lengths[row] < 0 || lengths[row] > steps)
            return AR_INVALID(error,
                              "%s[%" PRId64 "] is %" PRId64 ", expected 0 to %" PRId64 " (steps)",
                              name, row, lengths[row], steps);
        if (scan->layout == ANYRNN_PACKED && row > 0 && lengths[row] > lengths[row - 1])
            return AR_INVALID(error,
                              "%s[%" PRId64 "] is %" PRId64 ", expected at most %" PRId64
                              ": packed lengths never increase",
                              name, row, lengths[row], lengths[row - 1]);
        total = ar_plus(total, lengths[row]);
    }
    if (scan->layout != ANYRNN_PACKED || !call->inputs)
        return ANYRNN_OK;
    int64_t given = ar_size_in_run(scan->tokens, call->dimensions);
    if (given != total)
        return AR_INVALID(error,
                          "tokens is %" PRId64 ", expected %" PRId64 " (the sum of the lengths)",
                          given, total);
    return ANYRNN_OK;
}

anyrnn_status ar_match_lengths(const device_call *call, uint64_t digest, anyrnn_error *error)
{
    if (call->part == PART_MAIN)
        call->tape->lengths_digest = digest;
    else if (call->tape->lengths_digest != digest)
        return AR_INVALID(error, "lengths or mask differ from the tape's, expected those of the "
                                 "forward call");
    return ANYRNN_OK;
}
