/* fuzz.h: what the libFuzzer targets share. */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#include <anyrnn/anyrnn.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Aborts, so that libFuzzer keeps the input. */
static inline void expect(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "Expected %s\n", what);
        abort();
    }
}

/* A call may refuse its input, but must say why, and must not have tried to allocate too much. */
static inline bool is_accepted(anyrnn_status status, anyrnn_error *error)
{
    if (status == ANYRNN_OK)
        return true;
    bool is_refusal = status == ANYRNN_INVALID_ARGUMENT || status == ANYRNN_UNSUPPORTED;
    if (!is_refusal)
        fprintf(stderr, "Status %d: %s\n", (int)status, error->message);
    expect(is_refusal && error->status == status && error->message[0], "a refusal with its cause");
    *error = (anyrnn_error){0}; /* so that the next one must write its own */
    return false;
}

static inline void expect_ok(anyrnn_status status, const anyrnn_error *error)
{
    if (status != ANYRNN_OK)
        fprintf(stderr, "Status %d: %s\n", (int)status, error->message);
    expect(status == ANYRNN_OK, "success");
}

#endif
