/* random.c: Tile's prng_step. The state is hashed to a key, and each element is a hash of the key
 * and its position, so all are drawn at once and every device draws the same. */
#include "tile/values.h"

static node *constant(anyrnn_graph *graph, uint64_t bits)
{
    return ar_exact_number(graph, (int64_t)bits);
}

static node *on_words(anyrnn_graph *graph, int function, node *a, node *b)
{
    return ar_exact(graph, function, ANYRNN_UINT64, a, b, NULL);
}

static node *fold_down(anyrnn_graph *graph, node *words, uint64_t shift)
{
    return on_words(graph, FN_XOR, words,
                    on_words(graph, FN_SHIFT_RIGHT, words, constant(graph, shift)));
}

/* ar_mix64 of each word. */
static node *mix(anyrnn_graph *graph, node *words)
{
    words = on_words(graph, ANYRNN_MULTIPLY, fold_down(graph, words, 30),
                     constant(graph, 0xbf58476d1ce4e5b9U));
    words = on_words(graph, ANYRNN_MULTIPLY, fold_down(graph, words, 27),
                     constant(graph, 0x94d049bb133111ebU));
    return fold_down(graph, words, 31);
}

/* A hash of each word and its place in an array of this shape. An axis at a time, since the strides
 * may not be known before the run. */
static node *mix_with_positions(anyrnn_graph *graph, node *words, const shape *of)
{
    for (int axis = 0; axis < of->rank; axis++) {
        shape along = {of->rank - axis};
        for (int i = 0; i < along.rank; i++)
            along.sizes[i] = i == 0 ? of->sizes[axis] : 1;
        node *positions = ar_tabulate(graph, &(affine){{1}, .constant = 1}, &along, ANYRNN_INT64);
        node *spread =
            on_words(graph, ANYRNN_MULTIPLY, positions, constant(graph, 0x9e3779b97f4a7c15U));
        words = mix(graph, on_words(graph, ANYRNN_ADD, words, spread));
    }
    return words;
}

/* Gives the tuple of the next state and the numbers. */
const tile_value *ar_call_prng_step(const builtin_call *call)
{
    evaluation *run = call->run;
    anyrnn_graph *graph = run->graph;
    const tile_value *state = call->arguments[0];
    if (state->type != ANYRNN_UINT32 || state->shape.rank != 2 || !state->node || ar_scan_of(state))
        REJECT(run, "the state is %s, expected a uint32 matrix such as [3, 2048]",
               ar_value_text(run, state).text);
    shape drawn = ar_read_shape(call);

    node *hashes = mix_with_positions(graph, state->node, &state->shape);
    contraction total = {
        AGGREGATE_SUM, FN_COPY, ANYRNN_UINT64, 2, 1, .operands = {{{{1}}, {{0, 1}}}}};
    node *key = ar_contract(graph, &total, &hashes, NULL, &(shape){0});
    node *next = mix(graph, on_words(graph, FN_XOR, hashes, key));

    const tile_value **members = AR_NEW(graph->scope, const tile_value *, 2);
    members[0] = ar_tensor_value(run, ar_convert(graph, next, ANYRNN_UINT32), ANYRNN_UINT32);
    members[1] = ar_zeros_value(run, &drawn, ANYRNN_FLOAT32);
    if (!ar_is_empty(&drawn)) {
        node *words = mix_with_positions(graph, mix(graph, key), &drawn);
        node *top = on_words(graph, FN_SHIFT_RIGHT, words, constant(graph, 40));
        node *numbers = ar_map(graph, ANYRNN_MULTIPLY, top, ar_number(graph, 0x1p-24), NULL);
        members[1] = ar_tensor_value(run, numbers, ANYRNN_FLOAT32);
    }
    return ar_tuple_value(run, members, 2);
}
