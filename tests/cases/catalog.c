/* catalog.c: cases for the ways to call a layer and for its sizes, and the numbering of all. */
#include "catalog.h"

enum { TYPES = 4, LAYOUTS = 3, RANDOM_CASES = 200 };

#define SOURCES (ROLE(INPUT) | ROLE(PARAMETERS) | INITIAL_STATES)
#define RESULTS (ROLE(OUTPUT) | FINAL_STATES)
#define SMALL .steps = 6, .batch = 7

/* Each runs in every layout, on one of the stacks below. */
static const layer_case calls[] = {
    {SMALL},
    {SMALL, .features = WITH_LENGTHS},
    {SMALL, .features = WITH_MASK},
    {SMALL, .features = WITH_RESET},
    {SMALL, .features = WITH_LENGTHS | WITH_RESET},
    {SMALL, .features = WITH_MASK | WITH_RESET},
    {SMALL, .features = WITH_EMPTY_ROWS},
    {SMALL, .features = WITH_EMPTY_ROWS | WITH_RESET | WITH_ACCUMULATE},
    {.steps = 0, .batch = 3},
    {.steps = 0, .batch = 3, .features = WITH_RAGGED, .null_values = INITIAL_STATES},
    {.steps = 3, .batch = 0},
    {.steps = 0, .batch = 0, .features = WITH_RAGGED | WITH_ACCUMULATE},
    {.steps = 1, .batch = 1},
    {.steps = 1, .batch = 9, .features = WITH_RAGGED | WITH_STATES_IN_PLACE},
    {SMALL, .features = WITH_LIST},
    {SMALL, .features = WITH_SPARSE_LIST | WITH_LENGTHS},
    {SMALL, .features = WITH_ACCUMULATE},
    {SMALL, .features = WITH_ACCUMULATE | WITH_LIST | WITH_SPARSE_LIST},
    {SMALL, .features = WITH_FROZEN},
    {SMALL, .features = WITH_FROZEN | WITH_STATES_IN_PLACE | WITH_RAGGED},
    {SMALL, .features = WITH_EVALUATION},
    {SMALL, .null_values = INITIAL_STATES},
    {SMALL, .null_values = ROLE(INITIAL_HIDDEN) | ROLE(FINAL_CELL), .features = WITH_LENGTHS},
    {SMALL, .null_values = ROLE(OUTPUT)},
    {SMALL, .null_values = INITIAL_STATES | FINAL_STATES,
     .null_gradients = INITIAL_STATES | FINAL_STATES},
    {SMALL, .null_values = RESULTS},
    {SMALL, .null_gradients = SOURCES & ~ROLE(INPUT)},
    {SMALL, .null_gradients = SOURCES & ~ROLE(PARAMETERS)},
    {SMALL, .null_gradients = SOURCES & ~ROLE(INITIAL_HIDDEN)},
    {SMALL, .null_gradients = SOURCES & ~ROLE(INITIAL_CELL)},
    {SMALL, .null_gradients = SOURCES},
    {SMALL, .null_gradients = RESULTS & ~ROLE(FINAL_HIDDEN), .features = WITH_LENGTHS},
    {SMALL, .null_gradients = RESULTS & ~ROLE(FINAL_CELL)},
    {SMALL, .null_gradients = RESULTS},
};

static const anyrnn_layer_options call_stacks[LAYOUTS] = {
    {.cell = ANYRNN_LSTM, .layers = 2, .dropout = 0.25},
    {.cell = ANYRNN_LSTM, .layers = 2, .direction = ANYRNN_BIDIRECTIONAL, .projection_size = 6},
    {.cell = ANYRNN_GRU, .layers = 3, .direction = ANYRNN_REVERSE, .dropout = 0.25},
};

#define SIZES(T, N, I, H)                                                                          \
    .steps = (T), .batch = (N), .options.input_size = (I), .options.hidden_size = (H)
#define GRU .options.cell = ANYRNN_GRU
#define GRU_BEFORE GRU, .options.reset_before = true
#define TANH .options.cell = ANYRNN_RNN_TANH
#define RELU .options.cell = ANYRNN_RNN_RELU
#define BOTH_WAYS .options.direction = ANYRNN_BIDIRECTIONAL
#define REVERSE .options.direction = ANYRNN_REVERSE
#define LAYERS(count) .options.layers = (count)
#define PROJECTED(size) .options.projection_size = (size)
#define TYPE(name) .options.type = ANYRNN_##name
#define RAGGED .features = WITH_RAGGED

/* The CPU's tiles have up to 6 rows and 4 panels of 16 floats, and a depth of 256. Rows go in
 * groups of 128, and hoisted products take chunks of 64 to 400 tokens. The default is an LSTM. */
static const layer_case sized[] = {
    /* Depth */
    {SIZES(2, 5, 255, 17), GRU},
    {SIZES(2, 6, 256, 16)},
    {SIZES(2, 7, 257, 15), TYPE(FLOAT64)},
    {SIZES(3, 2, 513, 64), TANH, TYPE(BFLOAT16)},
    {SIZES(3, 1, 5, 255), TANH},
    {SIZES(3, 6, 5, 256), TANH, TYPE(FLOAT64)},
    {SIZES(3, 7, 5, 257), TANH, TYPE(FLOAT16)},
    {SIZES(3, 5, 9, 64)},
    {SIZES(3, 4, 9, 86), GRU},
    {SIZES(3, 3, 9, 129), GRU_BEFORE, BOTH_WAYS, LAYERS(2)},
    /* Groups of rows */
    {SIZES(3, 127, 4, 9), GRU},
    {SIZES(3, 128, 4, 8)},
    {SIZES(3, 129, 4, 7), RAGGED},
    {SIZES(4, 257, 3, 5), TANH, BOTH_WAYS, RAGGED, TYPE(FLOAT64)},
    {SIZES(2, 401, 3, 5), GRU, LAYERS(2), .layout = ANYRNN_BATCH_MAJOR},
    /* Chunks of steps */
    {SIZES(63, 1, 4, 9), LAYERS(2)},
    {SIZES(64, 1, 4, 9), GRU, REVERSE, LAYERS(2)},
    {SIZES(65, 1, 4, 9), TANH, LAYERS(4), .features = WITH_MASK | WITH_RESET},
    {SIZES(399, 1, 3, 6), GRU_BEFORE, TYPE(FLOAT64)},
    {SIZES(400, 1, 3, 6), REVERSE, .features = WITH_STATES_IN_PLACE},
    {SIZES(401, 1, 3, 6), BOTH_WAYS, LAYERS(2), .features = WITH_ACCUMULATE},
    {SIZES(290, 3, 5, 17), LAYERS(3), .options.dropout = 0.25, RAGGED},
    {SIZES(150, 7, 5, 12), GRU, LAYERS(2), REVERSE, RAGGED, .layout = ANYRNN_PACKED},
    {SIZES(90, 13, 5, 12), PROJECTED(7), BOTH_WAYS, LAYERS(2), .options.dropout = 0.25, RAGGED,
     .layout = ANYRNN_BATCH_MAJOR},
    {SIZES(130, 9, 8, 16), LAYERS(2), TYPE(FLOAT16), .features = WITH_ACCUMULATE | WITH_LENGTHS},
    {SIZES(130, 9, 8, 16), GRU, BOTH_WAYS, TYPE(BFLOAT16), .layout = ANYRNN_BATCH_MAJOR},
    /* Wide layers, whose hidden units are shared out among threads */
    {SIZES(12, 1, 40, 520)},
    {SIZES(16, 1, 33, 384), GRU, LAYERS(2), .features = WITH_FROZEN | WITH_STATES_IN_PLACE},
    {SIZES(14, 2, 20, 513), GRU_BEFORE, .features = WITH_MASK | WITH_RESET},
    {SIZES(9, 5, 24, 515), PROJECTED(130), RAGGED},
    {SIZES(8, 7, 16, 400), PROJECTED(257), BOTH_WAYS, .options.peepholes = true, RAGGED},
    {SIZES(6, 13, 31, 330), GRU_BEFORE, BOTH_WAYS, RAGGED, .layout = ANYRNN_PACKED},
    {SIZES(4, 40, 17, 300), RAGGED, .layout = ANYRNN_BATCH_MAJOR},
    {SIZES(3, 33, 64, 512), GRU, .features = WITH_ACCUMULATE | WITH_LIST},
    {SIZES(5, 24, 50, 200), BOTH_WAYS, LAYERS(2), .options.dropout = 0.25, RAGGED},
    {SIZES(6, 40, 30, 519), TANH, REVERSE, LAYERS(2), .features = WITH_RESET},
    {SIZES(6, 6, 30, 500), RELU, BOTH_WAYS},
    {SIZES(7, 9, 12, 260), TYPE(FLOAT64), LAYERS(2), RAGGED},
    {SIZES(7, 4, 12, 350), GRU_BEFORE, TYPE(FLOAT64), REVERSE, .features = WITH_RESET},
    {SIZES(6, 8, 320, 320), TYPE(FLOAT16), .options.skip_input = true, RAGGED},
    {SIZES(6, 8, 20, 410), GRU, TYPE(BFLOAT16), BOTH_WAYS, .features = WITH_FROZEN},
    {SIZES(80, 6, 20, 280), GRU, .features = WITH_LENGTHS | WITH_RESET},
    /* Tall batches, whose rows are shared out among threads */
    {SIZES(8, 130, 24, 48)},
    {SIZES(9, 300, 16, 33), GRU, RAGGED, .layout = ANYRNN_BATCH_MAJOR},
    {SIZES(10, 200, 20, 40), GRU_BEFORE, BOTH_WAYS, RAGGED, .layout = ANYRNN_PACKED},
    {SIZES(8, 257, 17, 50), PROJECTED(20), LAYERS(2), .options.dropout = 0.25, RAGGED},
    {SIZES(6, 150, 12, 32), PROJECTED(17), BOTH_WAYS, LAYERS(2), .features = WITH_RESET},
    {SIZES(12, 256, 30, 65), TANH, LAYERS(3), REVERSE, .features = WITH_MASK | WITH_ACCUMULATE},
    {SIZES(8, 190, 16, 31), TYPE(FLOAT64), BOTH_WAYS, .options.peepholes = true, RAGGED},
    {SIZES(8, 140, 16, 48), TYPE(FLOAT16), LAYERS(2), .features = WITH_LENGTHS | WITH_ACCUMULATE},
    {SIZES(8, 270, 16, 32), GRU, TYPE(BFLOAT16), .features = WITH_FROZEN | WITH_STATES_IN_PLACE},
};

size_t catalog_count(void)
{
    return TYPES * catalog_variant_count() + LAYOUTS * COUNT_OF(calls) + COUNT_OF(sized) +
           RANDOM_CASES;
}

static layer_case call_case(size_t call, size_t layout)
{
    layer_case spec = calls[call];
    spec.layout = (anyrnn_layout)layout;
    spec.options = call_stacks[(call + layout) % LAYOUTS];
    spec.options.input_size = 5;
    spec.options.hidden_size = 18;
    return spec;
}

static layer_case unseeded_case(size_t index)
{
    if (index < TYPES * catalog_variant_count())
        return catalog_variant(index / TYPES, (anyrnn_type)(index % TYPES));
    index -= TYPES * catalog_variant_count();
    if (index < LAYOUTS * COUNT_OF(calls))
        return call_case(index / LAYOUTS, index % LAYOUTS);
    index -= LAYOUTS * COUNT_OF(calls);
    if (index < COUNT_OF(sized))
        return sized[index];
    return catalog_random(index - COUNT_OF(sized));
}

layer_case catalog_case(size_t index)
{
    layer_case spec = unseeded_case(index);
    spec.seed = index;
    return spec;
}
