/* test_invoker_errors.c: misuse of functions, tensors and invokers gets a message that names it. */
#include "support/invoking.h"

static const char times[] = "function (A, B) -> (C) { C = A * B; }";

TEST(bad_sources_are_refused)
{
    anyrnn_function *function;
    anyrnn_source source = {sizeof source, NULL, .file = "broken.tile"};
    ASSERT_INVALID(anyrnn_function_parse(NULL, &function, &test_error), "source is NULL");
    ASSERT_INVALID(anyrnn_function_parse(&source, &function, &test_error), "source.text is NULL");
    source.text = times;
    source.length = -1;
    ASSERT_INVALID(anyrnn_function_parse(&source, &function, &test_error), "source.length is -1");
    source.length = sizeof times - 3;
    ASSERT_INVALID(anyrnn_function_parse(&source, &function, &test_error), "broken.tile");
    assert_null(function);
}

static anyrnn_status try_gradient(const anyrnn_function *of, const char *inputs, const char *output,
                                  int64_t keep_results)
{
    anyrnn_function *gradient;
    anyrnn_gradient_options options = {sizeof options, inputs, output, keep_results};
    return anyrnn_function_differentiate(of, &options, &gradient, &test_error);
}

TEST(bad_gradients_are_refused)
{
    anyrnn_function *product = parse_function(times);
    ASSERT_INVALID(try_gradient(NULL, "A", NULL, 0), "function is NULL");
    ASSERT_INVALID(try_gradient(product, "A C", NULL, 0), "no input C, expected one of: A, B");
    ASSERT_INVALID(try_gradient(product, "A", "B", 0), "no output B, expected one of: C");
    ASSERT_INVALID(try_gradient(product, " ", NULL, 0), "no input to differentiate by");
    ASSERT_INVALID(try_gradient(product, "A A", NULL, 0), "dA twice");
    ASSERT_INVALID(try_gradient(product, "A", NULL, 2), "keep_results is 2");
    ASSERT_INVALID(try_gradient(differentiate(product, "A", false), "A", NULL, 1), "dA twice");
}

TEST(bad_compositions_are_refused)
{
    anyrnn_function *f = parse_function(times);
    const short_part plain = {.function = f};
    ASSERT_INVALID(try_composing(NULL, 0, &plain), "count of 0");
    ASSERT_INVALID(try_composing(NULL, PARTS(plain, {0})), "parts[1].function is NULL");
    ASSERT_INVALID(try_composing(NULL, PARTS({f, "A = X", NULL})), "\"A\", expected OWN=OUTER");
    ASSERT_INVALID(try_composing(NULL, PARTS({f, "X=A", NULL})),
                   "names X, expected one of: A, B, C");
    ASSERT_INVALID(try_composing(NULL, PARTS({f, "A=X A=Y", NULL})), "names A twice");
    ASSERT_INVALID(try_composing(NULL, PARTS({f, NULL, "A=C"})),
                   "updates names A, expected one of: C");
    ASSERT_INVALID(try_composing(NULL, PARTS(plain, plain)), "C, which is an output already");
    ASSERT_INVALID(try_composing(NULL, PARTS({f, "C=A", NULL})), "A, which is an input already");
    ASSERT_INVALID(try_composing(NULL, PARTS(plain, {f, NULL, "C=C"})),
                   "updates C, which is a part's");
    ASSERT_INVALID(try_composing(NULL, PARTS({f, NULL, "C=A"}, {f, NULL, "C=A"})),
                   "A a second time");
    ASSERT_INVALID(try_composing("A", 1, &plain), "outputs names A, expected a part's output: C");
    ASSERT_INVALID(try_composing("C C", 1, &plain), "names C twice");
    ASSERT_INVALID(try_composing("", 1, &plain), "no outputs or updates");

    anyrnn_part parts[] = {{sizeof(anyrnn_part), f, "C=D", NULL}, {.function = f}};
    anyrnn_composition both = {sizeof both, parts, 2, NULL};
    ASSERT_INVALID(anyrnn_function_compose(&both, &f, &test_error), "parts[1].size is 0");
}

TEST(functions_that_would_unfold_without_bound_are_refused_at_once)
{
    anyrnn_function *deep = parse_function(times);
    anyrnn_function *wide = deep;
    for (int depth = 0; depth < 128; depth++)
        deep = compose(NULL, PARTS({deep, NULL, NULL}));
    ASSERT_INVALID(try_composing(NULL, PARTS({deep, NULL, NULL})), "nested 129 deep");
    for (int depth = 0; depth < 15; depth++)
        wide = compose(NULL, PARTS({wide, "C=D", NULL}, {wide, "A=D", NULL}));
    ASSERT_INVALID(try_composing(NULL, PARTS({wide, "C=D", NULL}, {wide, "A=D", NULL})),
                   "over 65536 calls");
}

static anyrnn_status try_tensor(anyrnn_type type, int32_t rank, const int64_t *sizes)
{
    anyrnn_tensor *tensor;
    anyrnn_array contents = {sizeof contents, type, rank, sizes, NULL};
    return anyrnn_tensor_create(shared_device(), &contents, &tensor, &test_error);
}

TEST(bad_tensors_and_mappings_are_refused)
{
    const int64_t huge = INT64_C(1) << 40;
    ASSERT_INVALID(try_tensor((anyrnn_type)13, 0, NULL), "type 13");
    ASSERT_INVALID(try_tensor(ANYRNN_BOOL, ANYRNN_SHAPE(1, 1, 1, 1, 1, 1, 1, 1, 1)), "rank 9");
    ASSERT_INVALID(try_tensor(ANYRNN_BOOL, 2, NULL), "sizes of contents are NULL");
    ASSERT_INVALID(try_tensor(ANYRNN_BOOL, ANYRNN_SHAPE(2, -1)), "size -1 on axis 1");
    ASSERT_INVALID(try_tensor(ANYRNN_BOOL, ANYRNN_SHAPE(huge, 0, huge)), "too large");

    anyrnn_tensor *tensor = create_tensor(ANYRNN_INT8, 0, NULL, NULL);
    anyrnn_array mapped = {.size = sizeof mapped};
    ASSERT_INVALID(anyrnn_tensor_create(NULL, &mapped, &(anyrnn_tensor *){0}, &test_error),
                   "device is NULL");
    ASSERT_INVALID(anyrnn_tensor_map(tensor, (anyrnn_access)2, &mapped, &test_error),
                   "access is 2");
    ASSERT_INVALID(anyrnn_tensor_map(tensor, ANYRNN_READ, NULL, &test_error), "mapped is NULL");
    ASSERT_INVALID(anyrnn_tensor_unmap(tensor, &test_error), "not mapped");
    ASSERT_OK(anyrnn_tensor_map(tensor, ANYRNN_READ, &mapped, &test_error));
    ASSERT_INVALID(anyrnn_tensor_map(tensor, ANYRNN_READ, &mapped, &test_error), "mapped already");
}

TEST(bad_bindings_are_refused)
{
    anyrnn_function *product = parse_function(times);
    anyrnn_invoker *invoker = create_invoker(compose("C", PARTS({product, "C=C", "C=A"})));
    anyrnn_array array = {sizeof array, ANYRNN_FLOAT32, ANYRNN_SHAPE(2), NULL};
    ASSERT_INVALID(anyrnn_invoker_bind(invoker, "D", NULL, &test_error),
                   "no D, expected an input (A, B) or an output (C)");
    ASSERT_INVALID(anyrnn_invoker_describe(invoker, "A", &array, &test_error), "no output A");
    ASSERT_INVALID(anyrnn_invoker_bind_array(invoker, "A", &array, &test_error), "A has an update");
    ASSERT_INVALID(anyrnn_invoker_bind_array(invoker, "B", &array, &test_error),
                   "data of B is NULL");
    ASSERT_INVALID(anyrnn_invoker_bind_number(invoker, "C", ANYRNN_INT8, 1, &test_error),
                   "C is an output");
    const struct {
        anyrnn_type type;
        double number;
    } misfits[] = {{ANYRNN_INT8, 128}, {ANYRNN_INT8, -129}, {ANYRNN_UINT16, -1},
                   {ANYRNN_BOOL, 2},   {ANYRNN_INT32, 0.5}, {ANYRNN_INT64, 0x1p63}};
    for (size_t i = 0; i < sizeof misfits / sizeof *misfits; i++)
        ASSERT_INVALID(anyrnn_invoker_bind_number(invoker, "B", misfits[i].type, misfits[i].number,
                                                  &test_error),
                       "expected a number that");

    anyrnn_invoker *elsewhere;
    anyrnn_tensor *tensor = create_tensor(ANYRNN_FLOAT32, 0, NULL, NULL);
    ASSERT_OK(anyrnn_invoker_create(NULL, product, &elsewhere, &test_error));
    ASSERT_INVALID(anyrnn_invoker_bind(elsewhere, "A", tensor, &test_error),
                   "A is of another device");
    anyrnn_invoker_destroy(elsewhere);
}

#define ASSERT_RUN_REFUSED(words) ASSERT_INVALID(anyrnn_invoker_run(invoker, &test_error), words)

TEST(bad_invocations_are_refused_and_leave_the_invoker_usable)
{
    anyrnn_invoker *invoker = create_invoker(parse_function(times));
    anyrnn_tensor *a = bind_input(invoker, "A", ANYRNN_FLOAT32, ANYRNN_SHAPE(2), (float[]){2, 3});
    ASSERT_RUN_REFUSED("input B is not bound");
    bind_input(invoker, "B", ANYRNN_FLOAT32, ANYRNN_SHAPE(3), NULL);
    ASSERT_RUN_REFUSED("[3]");
    float memory[3] = {4, 5};
    anyrnn_array array = {sizeof array, ANYRNN_FLOAT32, ANYRNN_SHAPE(2), memory};
    ASSERT_OK(anyrnn_invoker_bind_array(invoker, "B", &array, &test_error));
    ASSERT_RUN_REFUSED("no output is bound");
    bind_input(invoker, "C", ANYRNN_FLOAT32, ANYRNN_SHAPE(1, 2), NULL);
    ASSERT_RUN_REFUSED("output C is bound to float32 [1, 2], expected float32 [2]");
    bind_input(invoker, "C", ANYRNN_INT32, ANYRNN_SHAPE(2), NULL);
    ASSERT_RUN_REFUSED("output C is bound to int32 [2], expected float32 [2]");
    ASSERT_OK(anyrnn_invoker_bind(invoker, "C", a, &test_error));
    ASSERT_RUN_REFUSED("C overlaps A");
    array.data = memory + 1;
    ASSERT_OK(anyrnn_invoker_bind_array(invoker, "C", &array, &test_error));
    ASSERT_RUN_REFUSED("C overlaps B");

    anyrnn_tensor *c = bind_output(invoker, "C");
    invoke(invoker);
    ASSERT_OK(anyrnn_tensor_map(c, ANYRNN_READ, &array, &test_error));
    ASSERT_RUN_REFUSED("the tensor for C is mapped");
    ASSERT_OK(anyrnn_tensor_unmap(c, &test_error));
    invoke(invoker);
    ASSERT_FLOATS(c, 8, 15);
}

TEST(bad_updates_are_refused)
{
    anyrnn_invoker *invoker =
        create_invoker(compose(NULL, PARTS({parse_function(times), NULL, "C=A C=B"})));
    anyrnn_tensor *a = bind_input(invoker, "A", ANYRNN_FLOAT32, ANYRNN_SHAPE(2), NULL);
    bind_input(invoker, "B", ANYRNN_FLOAT32, 0, NULL, NULL);
    ASSERT_RUN_REFUSED("the update of B has shape [2], expected []");
    ASSERT_OK(anyrnn_invoker_bind(invoker, "B", a, &test_error));
    ASSERT_RUN_REFUSED("B overlaps A");
}

static anyrnn_status try_applying(const anyrnn_function *function, int64_t width, int32_t count)
{
    anyrnn_graph *graph;
    ASSERT_OK(anyrnn_graph_create(ANYRNN_FLOAT32, &graph, &test_error));
    anyrnn_value *inputs[] = {anyrnn_variable(graph, "a", ANYRNN_SHAPE(2)),
                              width ? anyrnn_variable(graph, "b", 1, &width) : NULL};
    anyrnn_value *output = inputs[0];
    anyrnn_apply(graph, function, inputs, count, &output, 1);
    assert_null(output);
    anyrnn_status status = anyrnn_graph_status(graph, &test_error);
    anyrnn_graph_destroy(graph);
    return status;
}

TEST(bad_applications_fail_the_graph)
{
    anyrnn_function *product = parse_function(times);
    ASSERT_INVALID(try_applying(NULL, 2, 2), "function is NULL");
    ASSERT_INVALID(try_applying(product, 2, 1), "count of 1, expected 2: A, B");
    ASSERT_INVALID(try_applying(product, 0, 2), "inputs[1] (B) is NULL");
    ASSERT_INVALID(try_applying(product, 3, 2), "[3]");
    ASSERT_INVALID(try_applying(compose("C", PARTS({product, "C=C", "C=A"})), 2, 2), "updates A");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        INVOKING_TEST(bad_sources_are_refused),
        INVOKING_TEST(bad_gradients_are_refused),
        INVOKING_TEST(bad_compositions_are_refused),
        INVOKING_TEST(functions_that_would_unfold_without_bound_are_refused_at_once),
        INVOKING_TEST(bad_tensors_and_mappings_are_refused),
        INVOKING_TEST(bad_bindings_are_refused),
        INVOKING_TEST(bad_invocations_are_refused_and_leave_the_invoker_usable),
        INVOKING_TEST(bad_updates_are_refused),
        INVOKING_TEST(bad_applications_fail_the_graph),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
