/* invoking.h: short forms of function.h's calls that assert their success. What they make lasts
 * until `release_objects`, so that a test reads as its steps alone. */
#ifndef TESTS_INVOKING_H
#define TESTS_INVOKING_H

#include "harness.h"

/* Defines a test's entry, with its teardown. */
#define INVOKING_TEST(name) cmocka_unit_test_teardown(name, release_objects)
int release_objects(void **unused);

/* The tested one. */
anyrnn_device *shared_device(void);

anyrnn_function *keep_function(anyrnn_function *function);
anyrnn_function *parse_function(const char *text);
anyrnn_function *differentiate(const anyrnn_function *function, const char *inputs,
                               bool keep_results);

typedef struct short_part {
    const anyrnn_function *function;
    const char *wires, *updates;
} short_part;

/* Spells the two arguments `count, parts`. */
#define PARTS(...)                                                                                 \
    (int64_t)(sizeof((short_part[]){__VA_ARGS__}) / sizeof(short_part)),                           \
        ((const short_part[]){__VA_ARGS__})
anyrnn_function *compose(const char *outputs, int64_t count, const short_part *parts);
anyrnn_status try_composing(const char *outputs, int64_t count, const short_part *parts);

anyrnn_invoker *create_invoker(const anyrnn_function *function);
/* `data` may be NULL for zeros. */
anyrnn_tensor *create_tensor(anyrnn_type type, int32_t rank, const int64_t *sizes,
                             const void *data);
/* These two return a new tensor, the second of the type and shape that the invoker asks for. */
anyrnn_tensor *bind_input(anyrnn_invoker *invoker, const char *name, anyrnn_type type, int32_t rank,
                          const int64_t *sizes, const void *data);
anyrnn_tensor *bind_output(anyrnn_invoker *invoker, const char *name);
void invoke(anyrnn_invoker *invoker);

size_t bytes_of_type(anyrnn_type type);
/* The tensor has this type and exactly these bytes. */
void assert_holds(anyrnn_tensor *tensor, anyrnn_type type, const void *expected, size_t bytes);
#define ASSERT_HOLDS(tensor, type, element, ...)                                                   \
    assert_holds(tensor, type, (const element[]){__VA_ARGS__}, sizeof((element[]){__VA_ARGS__}))
#define ASSERT_FLOATS(tensor, ...) ASSERT_HOLDS(tensor, ANYRNN_FLOAT32, float, __VA_ARGS__)

#endif
