/* invoking.c: short forms of function.h's calls that assert their success. */
#include "invoking.h"

enum { MOST_OBJECTS = 256 };

static anyrnn_device *device;
static struct made_object {
    anyrnn_function *function;
    anyrnn_invoker *invoker;
    anyrnn_tensor *tensor;
} objects[MOST_OBJECTS];
static size_t object_count;

static struct made_object *next_object(void)
{
    assert_true(object_count < MOST_OBJECTS);
    objects[object_count] = (struct made_object){0};
    return &objects[object_count++];
}

/* In the order of their making, so each is destroyed before its users. */
int release_objects(void **unused)
{
    (void)unused;
    anyrnn_device_close(device);
    for (size_t i = 0; i < object_count; i++) {
        anyrnn_function_destroy(objects[i].function);
        anyrnn_invoker_destroy(objects[i].invoker);
        anyrnn_tensor_destroy(objects[i].tensor);
    }
    device = NULL;
    object_count = 0;
    return 0;
}

anyrnn_device *shared_device(void)
{
    if (!device)
        device = open_tested_device(0);
    return device;
}

anyrnn_function *keep_function(anyrnn_function *function)
{
    return next_object()->function = function;
}

anyrnn_function *parse_function(const char *text)
{
    anyrnn_function *function;
    anyrnn_source source = {.size = sizeof source, .text = text};
    ASSERT_OK(anyrnn_function_parse(&source, &function, &test_error));
    return keep_function(function);
}

anyrnn_function *differentiate(const anyrnn_function *function, const char *inputs,
                               bool keep_results)
{
    anyrnn_function *gradient;
    anyrnn_gradient_options options = {sizeof options, inputs, NULL, keep_results};
    ASSERT_OK(anyrnn_function_differentiate(function, &options, &gradient, &test_error));
    return keep_function(gradient);
}

anyrnn_status try_composing(const char *outputs, int64_t count, const short_part *parts)
{
    anyrnn_part full[MOST_OBJECTS];
    for (int64_t i = 0; i < count; i++)
        full[i] = (anyrnn_part){sizeof *full, parts[i].function, parts[i].wires, parts[i].updates};
    anyrnn_composition composition = {sizeof composition, full, count, outputs};
    return anyrnn_function_compose(&composition, &next_object()->function, &test_error);
}

anyrnn_function *compose(const char *outputs, int64_t count, const short_part *parts)
{
    ASSERT_OK(try_composing(outputs, count, parts));
    return objects[object_count - 1].function;
}

anyrnn_invoker *create_invoker(const anyrnn_function *function)
{
    anyrnn_invoker **invoker = &next_object()->invoker;
    ASSERT_OK(anyrnn_invoker_create(shared_device(), function, invoker, &test_error));
    return *invoker;
}

anyrnn_tensor *create_tensor(anyrnn_type type, int32_t rank, const int64_t *sizes, const void *data)
{
    anyrnn_tensor **tensor = &next_object()->tensor;
    anyrnn_array contents = {sizeof contents, type, rank, sizes, (void *)data};
    ASSERT_OK(anyrnn_tensor_create(shared_device(), &contents, tensor, &test_error));
    return *tensor;
}

anyrnn_tensor *bind_input(anyrnn_invoker *invoker, const char *name, anyrnn_type type, int32_t rank,
                          const int64_t *sizes, const void *data)
{
    anyrnn_tensor *tensor = create_tensor(type, rank, sizes, data);
    ASSERT_OK(anyrnn_invoker_bind(invoker, name, tensor, &test_error));
    return tensor;
}

anyrnn_tensor *bind_output(anyrnn_invoker *invoker, const char *name)
{
    anyrnn_array needed = {.size = sizeof needed};
    ASSERT_OK(anyrnn_invoker_describe(invoker, name, &needed, &test_error));
    return bind_input(invoker, name, needed.type, needed.rank, needed.sizes, NULL);
}

void invoke(anyrnn_invoker *invoker)
{
    ASSERT_OK(anyrnn_invoker_run(invoker, &test_error));
}

size_t bytes_of_type(anyrnn_type type)
{
    static const size_t bytes[] = {4, 8, 2, 2, 4, 8, 1, 1, 2, 1, 2, 4, 8};
    return bytes[type];
}

void assert_holds(anyrnn_tensor *tensor, anyrnn_type type, const void *expected, size_t bytes)
{
    anyrnn_array mapped = {.size = sizeof mapped};
    ASSERT_OK(anyrnn_tensor_map(tensor, ANYRNN_READ, &mapped, &test_error));
    assert_int_equal(mapped.type, type);
    size_t held = bytes_of_type(type);
    for (int axis = 0; axis < mapped.rank; axis++)
        held *= (size_t)mapped.sizes[axis];
    assert_int_equal(held, bytes);
    assert_memory_equal(mapped.data, expected, bytes);
    ASSERT_OK(anyrnn_tensor_unmap(tensor, &test_error));
}
